"""`device=` and `copy=` in to(), copy() and __dlpack__, and the protocols of GPU memory."""

import ctypes
import itertools
import weakref

import numpy as np
import pytest
import tensorspan as ts

DEVICES = {"cpu": (1, 0), "pinned": (3, 0), "cuda:0": (2, 0), "cuda:1": (2, 1)}
VALUES = np.arange(6, dtype="float32").reshape(2, 3)


def hand_over_by_to(tensor, device, **options):
    return ts.to(tensor, "tensorspan", device=device, **options)


def hand_over_by_dlpack(tensor, device, **options):
    return ts.view(tensor.__dlpack__(max_version=(1, 3), dl_device=DEVICES[device], **options))


def download(tensor):
    return ts.to(tensor, "numpy", device="cpu").tolist()


@pytest.mark.parametrize("hand_over", [hand_over_by_to, hand_over_by_dlpack])
@pytest.mark.parametrize(("source", "target"), list(itertools.product(DEVICES, repeat=2)))
def test_naming_another_device_allows_the_copy(fake, hand_over, source, target):
    tensor = ts.copy(VALUES, source)
    can_share = source == target or (source, target) == ("pinned", "cpu")
    for options in ({}, {"copy": None}, {"copy": True}):
        result = hand_over(tensor, target, **options)
        assert (result.device, download(result)) == (target, VALUES.tolist())
        assert (result.data_ptr == tensor.data_ptr) == (can_share and not options.get("copy"))
    if can_share:
        assert hand_over(tensor, target, copy=False).data_ptr == tensor.data_ptr
    else:
        with pytest.raises(BufferError, match=f"on device {source}.*{target}"):
            hand_over(tensor, target, copy=False)


def test_a_host_framework_does_not_imply_a_download(fake):
    tensor = fake.busy()
    with pytest.raises(BufferError, match=r"cuda:0.*copy=None"):
        ts.to(tensor, "numpy")
    assert set(ts.to(tensor, "numpy", copy=None).tolist()) == {7}


def test_plain_cuda_is_the_sources_gpu(fake):
    tensor = ts.copy(VALUES, "cuda:1")
    assert hand_over_by_to(tensor, "cuda").data_ptr == tensor.data_ptr
    assert ts.copy(tensor, "cuda").device == ts.copy(tensor).device == "cuda:1"
    assert ts.copy(VALUES, "cuda").device == "cuda:0"


@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
def test_naming_the_same_gpu_allows_no_copy(fake, device):
    memory = ts.empty(16, "uint8", "cuda:1")
    interface = memory.__cuda_array_interface__ | {"typestr": "<f4", "shape": (3,), "strides": (5,)}
    between_items = type("Array", (), {"__cuda_array_interface__": interface})()
    with pytest.raises(BufferError, match="stride"):
        ts.to(between_items, "python", device=device)


def test_a_gpu_that_is_not_there(fake):
    with pytest.raises((ValueError, RuntimeError), match="7"):
        ts.empty(1, "int8", "cuda:7")


@pytest.mark.parametrize("device", DEVICES)
def test_each_device_has_its_protocols(fake, device):
    tensor = ts.copy(VALUES, device)
    on_gpu = device.startswith("cuda")
    assert tensor.__dlpack_device__() == DEVICES[device]
    assert hasattr(tensor, "__cuda_array_interface__") == on_gpu
    for take in (memoryview, np.asarray):
        if on_gpu:
            with pytest.raises(BufferError, match=r"GPU memory|cuda"):
                take(tensor)
        else:
            assert take(tensor).tolist() == VALUES.tolist()


def test_cuda_array_interface_fields(fake):
    tensor = ts.copy(VALUES, "cuda")
    assert tensor.__cuda_array_interface__ == {
        "shape": (2, 3),
        "strides": None,
        "typestr": "<f4",
        "data": (tensor.data_ptr, False),
        "version": 2,
    }
    assert ts.empty((2, 0), "int8", "cuda").__cuda_array_interface__["data"] == (0, False)


def test_version_2_waits_and_version_3_names_the_stream(fake):
    tensor = fake.busy()
    interface = ts.view(tensor, cai_version=3).__cuda_array_interface__
    assert (interface["version"], interface["stream"]) == (3, tensor.stream.cuda_stream)
    assert fake.peek(tensor) == 0
    assert "stream" not in tensor.__cuda_array_interface__
    assert fake.peek(tensor) == 7


def test_memory_lent_by_the_interface_outlasts_close(fake):
    """A consumer of the interface holds the Tensor object, and nothing else."""
    memory = ts.empty(16, "uint8", "cuda")
    array = type("Array", (), {"__cuda_array_interface__": memory.__cuda_array_interface__})()
    tensor, owner = ts.view(array), weakref.ref(array)
    del array
    assert tensor.__cuda_array_interface__["data"][0] == memory.data_ptr
    tensor.close()
    ts.collect(wait=True)
    assert owner() is not None
    assert not hasattr(tensor, "__cuda_array_interface__")
    del tensor
    ts.collect(wait=True)
    assert owner() is None


@pytest.mark.parametrize("take", [memoryview, np.asarray, np.from_dlpack])
def test_the_host_waits_for_work_on_pinned_memory(fake, take):
    assert set(take(fake.busy("pinned")).tolist()) == {7}


def test_a_failure_of_the_driver_is_a_runtime_error(fake):
    tensor = fake.busy()
    fake.library.fake_cuda_fail_call(ctypes.c_int64(1), 999)
    with pytest.raises(RuntimeError, match="CUDA"):
        tensor.stream.synchronize()
