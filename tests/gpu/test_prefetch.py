"""prefetch to a card."""

import numpy as np
import pytest
import tensorspan as ts

torch = pytest.importorskip("torch", reason="needs torch for CUDA")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU"),
    pytest.mark.usefixtures("no_release_is_left"),
]

CYCLES = 4_000_000  # about 2 ms
COUNT, ITEMS = 240, 1 << 18


def make_loader(**options):
    images = torch.arange(COUNT, dtype=torch.float32)[:, None].expand(COUNT, ITEMS)
    dataset = torch.utils.data.TensorDataset(images, torch.arange(COUNT))
    return torch.utils.data.DataLoader(dataset, 4, shuffle=True, **{"num_workers": 4} | options)


@pytest.mark.parametrize("options", [{}, {"num_workers": 0, "pin_memory": True}], ids=str)
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_slow_consumer_reads_every_batch_right(options, own_stream):
    seen = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for images, labels in ts.prefetch(make_loader(**options), device="cuda"):
            torch.cuda._sleep(CYCLES)
            seen.append(torch.where((images == labels[:, None]).all(1), labels, -1))
        assert sorted(torch.cat(seen).tolist()) == list(range(COUNT))


def test_batches_are_torchs_own_memory_of_the_type_asked_for():
    before = torch.cuda.memory_allocated()
    kept = list(ts.prefetch(make_loader(), device=torch.device("cuda"), dtype=torch.bfloat16))
    assert torch.cuda.memory_allocated() - before >= COUNT * ITEMS * 2
    for images, labels in kept:
        assert (images.dtype, labels.dtype) == (torch.bfloat16, torch.int64)
        assert (images == labels[:, None]).all()


def test_a_pinned_batch_is_not_recycled_under_the_users_own_upload():
    right = []
    for images, labels in ts.prefetch(make_loader(pin_memory=True)):
        assert images.is_pinned() and labels.is_pinned()
        torch.cuda._sleep(CYCLES)
        images, labels = (tensor.to("cuda", non_blocking=True) for tensor in (images, labels))
        right.append((images == labels[:, None]).all())
    assert torch.stack(right).all()


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_a_source_may_refill_its_pinned_memory(framework):
    pinned = ts.empty(1 << 22, "int32", "pinned")

    def refill():
        for value in range(20):
            np.asarray(pinned)[:] = value
            yield {"x": pinned}

    batches = ts.prefetch(refill(), framework, device="cuda")
    extremes = [(batch["x"].min(), batch["x"].max()) for batch in batches]
    assert [(int(low), int(high)) for low, high in extremes] == [(n, n) for n in range(20)]
