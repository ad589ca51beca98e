"""A real Ray cluster and a real Dask cluster carry Tensors, each on the loopback interface only."""

import os

import numpy as np
import pytest
import tensorspan as ts

PATIENCE = 120  # seconds; only a failing test waits this long
BFLOAT16_ONE = 0x3F80


def make_weights():
    """A large tensor, a strided one, and one of a type that NumPy has no name for."""
    large = np.arange(1 << 20, dtype=np.float32).reshape(1024, 1024)
    bits = np.full((4, 8), BFLOAT16_ONE, np.uint16)
    return {
        "large": ts.view(large),
        "strided": ts.view(large[:6:2, :4].T),
        "bfloat16": ts._native.reinterpret(bits, bits.shape, "bfloat16"),
    }


def make_task():
    def double(weights):  # a local function travels by value
        large = np.asarray(weights["large"])
        return {**weights, "large": ts.view(2 * large), "pid": os.getpid()}

    return double


def check(result):
    sent = make_weights()
    assert result.pop("pid") != os.getpid()
    assert [(t.shape, t.dtype) for t in result.values()] == [
        (t.shape, t.dtype) for t in sent.values()
    ]
    assert np.array_equal(result["large"], 2 * np.asarray(sent["large"]))
    assert np.array_equal(result["strided"], sent["strided"])
    bits = ts._native.reinterpret(result["bfloat16"], (4, 8), "uint16")
    assert (np.asarray(bits) == BFLOAT16_ONE).all()


@pytest.fixture
def ray(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # where it writes a token
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on Linux too: loopback only
    import ray

    # With the dashboard and usage reports both off, Ray still starts the dashboard's process, which
    # asks the clouds' metadata addresses where it runs. Tasks and objects do not need it.
    monkeypatch.setattr(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
    ray.init("local", num_cpus=1, num_gpus=0, include_dashboard=False, object_store_memory=80 << 20)
    yield ray
    ray.shutdown()


def test_ray(ray):
    stored = ray.put(make_weights())
    check(ray.get(ray.remote(make_task()).remote(stored), timeout=PATIENCE))

    # The items went out of band, so every get is a view of Ray's object store.
    first, second = (ray.get(stored)["large"] for _ in range(2))
    assert first.data_ptr == second.data_ptr and first.readonly


def test_dask(tmp_path):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # its plain HTTP server cannot be turned off
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path,
        ) as cluster,
        Client(cluster) as client,
    ):
        scattered = client.scatter(make_weights())
        check(client.submit(make_task(), scattered).result(PATIENCE))
