"""prefetch around torch's DataLoader, and around other iterables."""

import collections
import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest
import tensorspan as ts
import torch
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
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

gc.freeze()  # or each collection would walk all that torch has imported


class Samples(Dataset):
    def __init__(self, failure=None):
        self.failure = failure

    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        if self.failure:
            fail_at_ten(index, self.failure)
        return sample(index) | {"noise": torch.rand(2)}


class Stream(IterableDataset):
    """Its workers end at different times."""

    def __iter__(self):
        worker = torch.utils.data.get_worker_info().id
        return (sample(index) for index in range(100 * worker, 100 * worker + 5 + 9 * worker))


def any_object(samples):
    images = default_collate([each["image"] for each in samples])
    labelled = torch.ones(2)
    labelled.note = "an attribute"
    return Record(
        images=images,
        views=[images[:, :, 1:], images.contiguous(memory_format=torch.channels_last)],
        arrays=(samples[0]["mask"], np.array(["text"]), np.arange(3, dtype=">i4"), np.zeros(0)),
        unusual=[labelled, torch.ones(2, requires_grad=True), torch.tensor([1j]).conj()],
        rest=collections.UserDict(nothing=None, size=images.shape, set={1}),
    )


def epochs(loader, count=2):
    torch.manual_seed(1)
    np.random.seed(1)
    return [(describe(batch), torch.rand(()).item()) for _ in range(count) for batch in loader]


CASES = {
    "shuffled": {"shuffle": True},
    "drop_last": {"drop_last": True, "prefetch_factor": 1},
    "iterable": {"dataset": Stream()},
    "persistent": {"shuffle": True, "persistent_workers": True},
    "persistent iterable": {"dataset": Stream(), "persistent_workers": True, "drop_last": True},
    "no workers": {"shuffle": True, "num_workers": 0},
    "no batching": {"batch_size": None},
    "no tensors": {"collate_fn": len},
    "any object": {"collate_fn": any_object, "batch_size": 11},
}


def make_loader(**options):
    return DataLoader(**{"dataset": Samples(), "batch_size": 4, "num_workers": 2} | options)


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_the_batches_are_the_loaders_own(options):
    loader = make_loader(**options)
    before = dict(vars(loader))
    assert epochs(ts.prefetch(loader)) == epochs(make_loader(**options))
    assert vars(loader) == before


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_each_start_method(method):
    loader = make_loader(shuffle=True, num_workers=1, multiprocessing_context=method)
    assert epochs(ts.prefetch(loader), 1) == epochs(make_loader(shuffle=True, num_workers=1), 1)


def test_a_custom_batch_keeps_layouts_attributes_and_identity():
    def collate(samples):
        batch = any_object(samples)
        batch.again = batch.images
        return batch

    batch = next(iter(ts.prefetch(make_loader(collate_fn=collate, sampler=range(4, 8)))))
    assert batch.again is batch.images and is_in_our_memory(batch.images.data_ptr())
    assert batch.views[1].is_contiguous(memory_format=torch.channels_last)
    assert batch.unusual[1].requires_grad


def test_more_arrays_than_a_message_holds():
    loader = make_loader(dataset=[0], collate_fn=lambda _: list(np.arange(4200)[:, None]))
    assert [np.concatenate(batch).tolist() for batch in ts.prefetch(loader)] == [[*range(4200)]]


def test_it_has_the_loaders_length_and_attributes():
    loader = make_loader(shuffle=True)
    batches = ts.prefetch(loader)
    assert len(batches) == 6 and batches.sampler is loader.sampler
    with pytest.raises(TypeError):
        len(ts.prefetch(make_loader(dataset=Stream())))


def test_memory_is_recycled_but_never_under_a_kept_batch():
    images = torch.arange(400.0)[:, None].expand(400, 8192)
    kept, addresses = {}, set()
    for index, batch in enumerate(ts.prefetch(make_loader(dataset=images, batch_size=2))):
        assert is_in_our_memory(batch.data_ptr())
        addresses.add(batch.data_ptr())
        if index % 25 == 0:
            kept[index] = batch[1]
    assert len(addresses) < len(kept) + 16
    assert all((row == 2 * index + 1).all() for index, row in kept.items())


@pytest.mark.parametrize("dtype", [None, "float16"])
def test_a_workers_exception_reaches_the_loop_which_can_go_on(dtype):
    batches = iter(ts.prefetch(make_loader(dataset=Samples("raise")), dtype=dtype))
    assert [next(batches)["pair"].left[0] for _ in range(2)] == [0, 4]
    with pytest.raises(KeyError, match="sample ten is missing"):
        next(batches)
    assert [batch["pair"].left[0] for batch in batches] == [12, 16, 20]


def test_a_batch_that_cannot_be_pickled_raises():
    with pytest.raises((AttributeError, pickle.PicklingError), match=r"pickle|local object"):
        list(ts.prefetch(make_loader(collate_fn=lambda _: lambda: 0)))


def test_a_workers_death_reaches_the_loop():
    before = holdings()
    # pytest.raises would keep torch's iterator in a cycle, from which it takes 10 s to stop.
    try:
        outcome = list(ts.prefetch(make_loader(dataset=Samples("die"))))
    except RuntimeError as error:
        outcome = str(error)
    assert "DataLoader worker" in outcome
    assert_returns_to(before)


@pytest.mark.parametrize("persistent", [False, True])
def test_an_early_break_leaves_nothing(persistent):
    before = holdings()
    # Its small batches fill the channels' sockets.
    loader = make_loader(
        dataset=torch.arange(4000.0)[:, None].expand(4000, 1000),
        prefetch_factor=200,
        persistent_workers=persistent,
    )
    batches = ts.prefetch(loader)
    for _ in range(2):
        for index, batch in enumerate(batches):
            assert batch[0, 0] == 4 * index
            if index == 2:
                break
    del batch
    if persistent:
        del batches
    assert_returns_to(before)


def test_a_framework_and_a_type():
    def collate(samples):
        return collections.UserDict(default_collate(samples), text=np.array(["a"]))

    batch = next(iter(ts.prefetch(make_loader(collate_fn=collate), "numpy", dtype="float16")))
    assert type(batch) is collections.UserDict and batch["rest"][0][1] == "name 1"
    assert np.array_equal(batch["image"][1], sample(1)["image"].astype("float16"))
    assert batch["pair"].left.dtype == np.int64 and batch["text"][0] == "a"


def test_a_subclass_that_iterates_in_its_own_way_keeps_its_state():
    class Counting(DataLoader):
        epochs = 0

        def __iter__(self):
            self.epochs += 1
            return super().__iter__()

    loader = Counting(range(4), num_workers=1)
    assert [int(batch) for batch in ts.prefetch(loader)] == [0, 1, 2, 3] and loader.epochs == 1


def test_any_other_iterable():
    trees = [{"x": np.arange(3.0), "name": "a"}, "no tensor", torch.ones(2)]
    assert all(a is b for a, b in zip(ts.prefetch(trees), trees, strict=True))
    first, second, third = ts.prefetch(iter(trees), "torch", dtype="float32")
    assert describe(first) == describe({"x": torch.arange(3.0), "name": "a"})
    assert second == "no tensor" and third.data_ptr() == trees[2].data_ptr()


def test_what_is_no_tensor_is_left_as_it_is():
    others = [np.True_, np.float32(1), bytearray(b"text"), np.zeros(2, "i4,f4")]
    ((tensor, *arrived),) = ts.prefetch([[np.ones(2), *others]], "torch")
    assert torch.is_tensor(tensor) and list(map(id, arrived)) == list(map(id, others))


def test_flipped_and_broadcast_arrays_arrive_row_major():
    arrays = [np.arange(6).reshape(2, 3)[::-1], np.broadcast_to(np.arange(3), (2, 3))]
    (batch,) = ts.prefetch(make_loader(collate_fn=lambda _: arrays, batch_size=SAMPLES))
    assert all(each.flags.c_contiguous for each in batch) and np.array_equal(batch, arrays)


@pytest.mark.parametrize("dtype", [None, "float16"])
def test_it_stands_in_for_the_loader(dtype):
    loader = make_loader()
    batches = ts.prefetch(loader, dtype=dtype)
    assert len(iter(batches)) == len(loader)
    batches.collate_fn = len
    assert next(iter(batches)) == 4
    assert ts.prefetch(each for each in ()) and not ts.prefetch([])


def test_mistakes_are_reported_before_any_worker_starts():
    with pytest.raises(TypeError, match="loader must be iterable, not int"):
        ts.prefetch(3)
    with pytest.raises(ValueError, match="tpu"):
        ts.prefetch(make_loader(), device="tpu")
    with pytest.raises(ValueError, match="torch"):
        ts.prefetch([], "pytorch")
    with pytest.raises(ValueError, match="float17"):
        ts.prefetch([], dtype="float17")


def test_it_is_imported_on_first_use():
    program = (
        "import sys, tensorspan as ts\n"
        "assert not any('prefetch' in name for name in sys.modules)\n"
        "assert list(ts.prefetch([1])) == [1] and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
