"""A checked launch of a CUDA saxpy on two small torch tensors, beside torch's own add_."""

import tensorspan as ts
from calls import SAMPLES, SAXPY
from timing import duration, race, table


def row(name: str) -> list[str]:
    import torch

    saxpy = ts.load(SAMPLES / "saxpy.ptx").kernel("saxpy", SAXPY)
    x, y = torch.ones(256, device="cuda"), torch.ones(256, device="cuda")
    rivals = {
        "ours": lambda: saxpy(1.0, x, y, grid=1, block=256),
        "torch": lambda: y.add_(x),
    }
    ours, theirs = race(rivals, calls=500, rounds=31, settle=torch.cuda.synchronize).values()
    return [name, duration(ours), duration(theirs), f"{theirs / ours:.2f}x"]


def main() -> None:
    import torch

    rows = [row("On the default stream")]
    with torch.cuda.stream(torch.cuda.Stream()):
        rows.append(row("On a side stream"))
    table("Launches", ["Launch", "tensorspan", "torch's add_", "Speed"], rows)


if __name__ == "__main__":
    main()
