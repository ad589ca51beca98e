"""prefetch around Paddle's DataLoader."""

import gc
import threading

import numpy as np
import paddle
import pytest
import tensorspan as ts
from batches import (
    SAMPLES,
    Record,
    assert_returns_to,
    describe,
    fail_at_ten,
    holdings,
    is_in_our_memory,
    sample,
)
from paddle.io import DataLoader, Dataset, IterableDataset

gc.freeze()  # or each collection would walk all that Paddle has imported


class Samples(Dataset):
    def __init__(self, failure=None, length=SAMPLES):
        self.failure = failure
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if self.failure:
            fail_at_ten(index, self.failure)
        return sample(index) | {"bits": np.ones(2, "uint16")}


class Stream(IterableDataset):
    def __iter__(self):
        worker = paddle.io.get_worker_info().id
        return (sample(index) for index in range(100 * worker, 100 * worker + 5 + 9 * worker))


def any_object(samples):
    masks = np.stack([each["mask"] for each in samples])
    return masks[:, ::2], (np.array(1.5), None), Record(masks=masks, count=len(samples))


def epochs(loader):
    paddle.seed(1)
    np.random.seed(1)
    return [describe(batch) for _ in range(2) for batch in loader]


CASES = {
    "shuffled": {"shuffle": True},
    "drop_last": {"drop_last": True, "use_shared_memory": False},
    "iterable": {"dataset": Stream()},
    "persistent": {"shuffle": True, "persistent_workers": True},
    "no workers": {"shuffle": True, "num_workers": 0},
    "no batching": {"batch_size": None},
    "any object": {"collate_fn": any_object},
}


def make_loader(**options):
    return DataLoader(**{"dataset": Samples(), "batch_size": 4, "num_workers": 2} | options)


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_the_batches_are_the_loaders_own(options):
    loader, alone = make_loader(**options), make_loader(**options)
    before = dict(vars(loader))
    assert epochs(ts.prefetch(loader)) == epochs(alone)
    assert vars(loader) == before
    if alone._iterator:
        alone._iterator._try_shutdown_all()


def test_samples_that_are_paddle_tensors():
    """With these, Paddle's own workers can crash."""
    loader = make_loader(dataset=paddle.io.TensorDataset([paddle.arange(8)]))
    assert [batch.tolist() for (batch,) in ts.prefetch(loader)] == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_memory_is_recycled_but_never_under_a_kept_batch():
    batches = ts.prefetch(make_loader(dataset=Samples(length=200), batch_size=2))
    assert len(batches) == 100
    kept, addresses = {}, set()
    for index, batch in enumerate(batches):
        assert is_in_our_memory(batch["mask"].data_ptr())
        addresses.add(batch["mask"].data_ptr())
        if index % 20 == 0:
            kept[index] = batch["mask"]
    assert len(addresses) < 2 * (len(kept) + 16)
    assert all((masks.numpy()[1] == 2 * index + 1).all() for index, masks in kept.items())


@pytest.mark.parametrize("failure", ["raise", "die"])
def test_a_workers_failure_reaches_the_loop(failure, monkeypatch):
    monkeypatch.setattr(threading, "excepthook", lambda _: None)  # pytest's keeps the traceback
    before = holdings()
    with pytest.raises((SystemError, RuntimeError), match=r"queue is killed|DataLoader process"):
        list(ts.prefetch(make_loader(dataset=Samples(failure), timeout=0.2)))
    assert_returns_to(before)


@pytest.mark.parametrize("options", [{}, {"persistent_workers": True}, {"num_workers": 0}], ids=str)
def test_an_early_break_leaves_nothing(options):
    before = holdings()
    batches = ts.prefetch(make_loader(dataset=Samples(length=400), timeout=0.2, **options))
    for _ in range(2):
        for index, batch in enumerate(batches):
            assert int(batch["pair"][0][0]) == 4 * index
            if index == 2:
                break
    del batch
    if "persistent_workers" in options:
        del batches
    assert_returns_to(before)


def test_a_framework_and_a_type():
    batch = next(iter(ts.prefetch(make_loader(), "numpy", dtype="float64")))
    assert batch["image"].dtype == np.float64 and batch["mask"].dtype == np.uint8
    assert np.array_equal(batch["image"][1], sample(1)["image"])
