"""Arguments as users write them."""

import ctypes

import numpy as np
import pytest
import tensorspan as ts
import torch


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("pytorch", "torch"),
        ("Torch", "torch"),
        ("trch", "torch"),
        ("np", "numpy"),
        ("tf", "tensorflow"),
        ("pyarrow", "arrow"),
        ("PaddlePaddle", "paddle"),
    ],
)
def test_a_mistyped_framework_names_what_was_meant(name, meant):
    with pytest.raises(ValueError, match=f'did you mean "{meant}"'):
        ts.to(np.zeros(1), name)


@pytest.mark.parametrize("name", ["cuda", "cpu", "gpu:0"])
def test_a_device_is_not_a_framework(name):
    with pytest.raises(ValueError, match=f'"{name}" is a device'):
        ts.to(np.zeros(1), name)


def test_numpys_bools_and_integers_are_accepted():
    x = np.zeros(2)
    assert not np.shares_memory(ts.to(x, "numpy", copy=np.True_), x)
    assert np.shares_memory(ts.to(x, "numpy", copy=np.False_), x)
    assert ts.empty(np.array(3), "uint8").shape == ts.empty(torch.tensor(3), "uint8").shape == (3,)
    assert ts.empty(np.array([2, 3]), "uint8").shape == (2, 3)
    with pytest.raises(TypeError, match="shape must be an int or a sequence"):
        ts.empty(np.array(2.5), "uint8")


def test_the_frameworks_device_objects():
    import jax
    import paddle

    places = paddle.CPUPlace(), paddle.ones([1]).place
    for device in (*places, torch.device("cpu"), torch.device("cpu", 0), jax.devices("cpu")[0]):
        assert ts.empty(1, "uint8", device).device == "cpu"
        assert ts.to(np.ones(1), "torch", device=device).tolist() == [1]
    with pytest.raises(ValueError, match='unknown device "meta"'):
        ts.empty(1, "uint8", torch.device("meta"))
    with pytest.raises(TypeError, match="device must be a str or a framework's device"):
        ts.empty(1, "uint8", 0)


def test_an_unknown_dlpack_flag_is_ignored_only_in_a_newer_minor_version():
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    def flagged(minor):
        capsule = np.arange(2).__dlpack__(max_version=(1, 0))
        address = get_pointer(capsule, b"dltensor_versioned")
        ctypes.c_uint32.from_address(address + 4).value = minor
        ctypes.c_uint64.from_address(address + 24).value = 1 << 9
        return capsule

    assert ts.to(flagged(9), "numpy").tolist() == [0, 1]
    with pytest.raises(ValueError, match="unknown bits"):
        ts.view(flagged(3))
