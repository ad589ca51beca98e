"""Uploads, with Paddle relabelled on the fake driver, where a missing wait reads stale data."""

import gc
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorspan as ts

sys.path += [
    str(Path(__file__).parents[1] / folder) for folder in ("conformance", "bridges", "paddle")
]

import paddle
import relabel
import work
from batches import assert_returns_to, holdings, sample

relabel.install()
paddle.device.Stream = lambda device: relabel.Stream()
paddle.seed = lambda seed: None  # a worker calls it, and it would seed each GPU
gc.freeze()


@pytest.fixture(autouse=True)
def nothing_is_left_or_misused():
    yield
    gc.collect()
    assert ts.collect(wait=True) == 0
    assert count("misuses") == 0


def count(what):
    return relabel.driver.fake_cuda_count(what.encode())


def read(tensor):
    """The values, as Paddle's next kernel would see them."""
    paddle.device.current_stream().synchronize()
    return tensor.numpy()


class Samples(paddle.io.Dataset):
    def __len__(self):
        return 200

    def __getitem__(self, index):
        return sample(index)


def test_a_loaders_batches_go_up_from_registered_memory():
    batches = ts.prefetch(
        paddle.io.DataLoader(Samples(), batch_size=2, num_workers=2), device="gpu"
    )
    list(ts.prefetch([np.ones(1)], "paddle", device="gpu"))  # the driver's own set-up
    before, registered = holdings(), count("cuMemHostRegister")
    for index, batch in enumerate(batches):
        assert work.place_of(batch["image"]) == "Place(gpu:0)"
        assert np.array_equal(read(batch["image"])[1], sample(2 * index + 1)["image"])
        assert batch["rest"][0][0] == f"name {2 * index}"
    assert index == 99 and 0 < count("cuMemHostRegister") - registered < 50
    assert ts.collect(wait=True) == 0
    assert_returns_to(before)


def test_the_next_upload_is_queued_on_another_stream_while_a_batch_is_in_use():
    pinned = ts.empty(1 << 16, "uint8", "pinned")
    made = []

    def refill():
        for value in range(1, 6):
            np.asarray(pinned)[:] = value
            made.append(value)
            yield pinned

    batches = iter(ts.prefetch(refill(), "paddle", device="cuda"))
    for value, batch in enumerate(batches, 1):
        assert (read(batch) == value).all()
        if value < 5:
            # The consumer's stream has finished, and has not had to wait for the next upload.
            assert made[-1] == value + 1 and not batches._ahead.queued[0].stream.query()


def test_an_error_in_the_next_batch_comes_after_this_one():
    def source():
        yield np.ones(2)
        raise KeyError("the second")

    batches = iter(ts.prefetch(source(), "paddle", device="cuda", dtype="float32"))
    assert read(next(batches)).tolist() == [1, 1]
    with pytest.raises(KeyError, match="the second"):
        next(batches)
    assert list(batches) == []


def test_a_framework_with_no_streams_to_choose():
    batches = list(ts.prefetch([ts.view(np.full(4, 3))] * 2, device="cuda:1"))
    assert [batch.device for batch in batches] == ["cuda:1"] * 2
    assert np.asarray(ts.copy(batches[1], "cpu")).tolist() == [3] * 4
