"""ts.prefetch around a torch DataLoader, against the same loader alone.

The first table's datasets decode nothing, so it shows the transport's cost and is an upper bound on
the gain. Its workers have already started. The second table is a whole training loop.
"""

import io
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorspan as ts
import torch
from timing import race, table
from torch.utils.data import DataLoader, Dataset


class Repeated(Dataset[Any]):
    def __init__(self, sample: object) -> None:
        self.sample = sample

    def __len__(self) -> int:
        return 1 << 30

    def __getitem__(self, index: int) -> object:
        return self.sample, index


REFILL_SECONDS = 0.4
TOKENS = {"ids": torch.arange(512), "mask": torch.ones(512, dtype=torch.int64)}

# A sample, the batch size, and the batches that each worker gives in a turn.
JOBS = {
    "64 float32 images of 3x224x224": (torch.rand(3, 224, 224), 64, 4),
    "64 uint8 images of 224x224x3": (torch.ones(224, 224, 3, dtype=torch.uint8), 64, 12),
    "16 sequences of 512 tokens": (TOKENS, 16, 100),
}


def make_loader(job: str, workers: int, **options: Any) -> DataLoader[Any]:
    sample, batch_size, _ = JOBS[job]
    return DataLoader(Repeated(sample), batch_size, num_workers=workers, **options)


def rates(
    loaders: Mapping[str, Iterable[Any]],
    job: str,
    workers: int,
    rounds: int,
    settle: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """Batches a second. The clock stands still for those that were made in another's turn, and a
    turn begins when the last loader's workers and pinning thread have filled their queues."""
    elapsed = 0.0
    count = workers * JOBS[job][2]

    def rival(batches: Iterator[Any]) -> Callable[[], None]:
        def run() -> None:
            nonlocal elapsed
            time.sleep(REFILL_SECONDS)
            for _ in itertools.islice(batches, 2 * workers + 1):
                pass
            settle()
            start = time.perf_counter()
            for _ in itertools.islice(batches, count):
                pass
            settle()
            elapsed += time.perf_counter() - start

        return run

    rivals = {name: rival(iter(loader)) for name, loader in loaders.items()}
    times = race(rivals, rounds=rounds, clock=lambda: elapsed)
    return {name: count / seconds for name, seconds in times.items()}


def transport_row(job: str) -> list[str]:
    loader = make_loader(job, 2)
    ours, alone = rates({"ours": ts.prefetch(loader), "alone": loader}, job, 2, rounds=7).values()
    return [job, f"{ours:,.0f}", f"{alone:,.0f}", f"{ours / alone:.1f}x"]


class Photos(Dataset[Any]):
    """JPEG files of 500x375, decoded, cropped and scaled as for ImageNet."""

    def __init__(self, count: int) -> None:
        from PIL import Image

        self.count = count
        noise = np.random.default_rng(0).integers(0, 256, (47, 63, 3), np.uint8)
        self.file = io.BytesIO()
        Image.fromarray(noise).resize((500, 375)).save(self.file, "JPEG", quality=90)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        from PIL import Image

        left = int(torch.randint(125, ()))
        image = Image.open(io.BytesIO(self.file.getvalue()))
        pixels = np.array(image.resize((224, 224), box=(left, 0, left + 375, 375)))
        return torch.from_numpy(pixels).permute(2, 0, 1).contiguous() / 255, index % 10


def training_row() -> list[str]:
    nn = torch.nn
    model = nn.Sequential(
        *(nn.Conv2d(3, 32, 8, stride=8), nn.ReLU(), nn.Conv2d(32, 64, 3, stride=2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    photos = Photos(1024)
    loader = DataLoader(photos, 64, shuffle=True, num_workers=2)

    def train(batches: Iterable[Any]) -> None:
        for images, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

    rivals = {"ours": lambda: train(ts.prefetch(loader)), "alone": lambda: train(loader)}
    ours, alone = (len(photos) / seconds for seconds in race(rivals, rounds=3).values())
    return ["A two-layer CNN", f"{ours:,.0f}", f"{alone:,.0f}", f"{ours / alone:.2f}x"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    header = ["ts.prefetch", "The loader alone", "Faster by"]
    table("Batches a second from 2 workers", ["Batch", *header], map(transport_row, JOBS))
    title = "Images a second in whole epochs of training on JPEG files, with 2 workers"
    table(title, ["Model", *header], [training_row()])
