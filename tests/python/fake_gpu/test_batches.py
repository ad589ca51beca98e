"""Trees, views and non-blocking copies, where a missing wait always shows."""

import ctypes

import pytest
import tensorspan as ts


def test_gpu_is_another_name_for_cuda(fake):
    assert ts.empty(1, "uint8", "gpu:1").device == "cuda:1"
    assert ts.empty(1, "uint8", "gpu").device == "cuda:0"


def test_closing_a_view_of_a_view_orders_the_producer(fake):
    source, consumer = fake.busy(), fake.stream()
    part = ts.view(source, stream=consumer).reshape((4, 4)).slice(0, 0, 1)
    fake.fill(part, 9)
    part.close()
    assert ts.copy(source, "cpu").tobytes() == bytes([9] * 4 + [7] * 12)


def test_a_tree_is_copied_after_each_leafs_stream(fake):
    tree = {"a": fake.busy(), "b": [fake.busy(), fake.busy("pinned")]}
    for device in ("cpu", "cuda:1"):
        got = ts.copy(tree, device, dtype="int16", stream=None)
        assert {leaf.tobytes() for leaf in (got["a"], *got["b"])} == {b"\7\0" * 16}


def test_a_non_blocking_download_is_ordered_for_whoever_takes_it(fake):
    source = fake.busy()
    waits = fake.count("host waits")
    single = ts.copy(source, "pinned", non_blocking=True)
    (leaf,) = ts.copy([source], "pinned", non_blocking=True)
    assert fake.count("host waits") == waits and not single.stream.query()
    del source
    assert bytes(memoryview(single)) == bytes(memoryview(leaf)) == b"\7" * 16


def test_from_address_finds_the_gpu_and_keeps_the_stream(fake):
    source = fake.busy()
    tensor = ts.from_address(
        source.data_ptr, 4, "uint8", device="cuda", owner=source, stream=source.stream
    )
    del source
    assert tensor.device == "cuda:0" and tensor.tobytes() == b"\7" * 4
    host = ctypes.create_string_buffer(4)
    with pytest.raises(ValueError, match="does not know `address`"):
        ts.from_address(ctypes.addressof(host), 4, "uint8", device="cuda")
