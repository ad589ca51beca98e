"""Sends tensors over a channel to a program in another language, and checks its answers.

The program gets a socket's path as its last argument. In each message the metadata is a number, and
every tensor counts up from it in row-major order. The program checks that, reverses the items in
place, and sends the tensors back with each one's device, type and shape as it saw them.
"""

import argparse
import contextlib
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorspan as ts

PATIENCE = 120


@contextlib.contextmanager
def peer(command: Sequence[str | Path]) -> Iterator[ts.Channel]:
    """A channel to the program, which must end well once that is closed."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/feed.sock"
        with ts.listen(path) as listener, subprocess.Popen([*command, path]) as process:
            try:
                with listener.accept(timeout=PATIENCE) as channel:
                    yield channel
                assert process.wait(PATIENCE) == 0
            finally:
                process.kill()


def download(tensor: object) -> np.ndarray:
    return np.asarray(ts.copy(tensor, "cpu"))


def counting(start: int, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    return np.arange(start, start + np.prod(shape, dtype=int), dtype=dtype).reshape(shape)


def exchange(channel: ts.Channel, tensors: Sequence[object], start: int) -> None:
    channel.send(tensors, meta=str(start).encode(), timeout=PATIENCE)
    answers, seen = channel.recv(timeout=PATIENCE)
    views = [ts.view(tensor) for tensor in tensors]
    assert seen.decode() == "; ".join(f"{v.device} {v.dtype} {list(v.shape)}" for v in views)
    for view, answer in zip(views, answers, strict=True):
        sent = counting(start, view.shape, view.dtype)
        np.testing.assert_array_equal(download(answer), np.flip(sent))
        np.testing.assert_array_equal(download(view), np.flip(sent) if view.shared else sent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    with peer(options.command) as channel:
        for start in range(5):
            in_place = channel.empty((64, 64), "float32", options.device)
            ts.copy(counting(start, (64, 64), "float32"), out=in_place)
            tensors = [
                in_place,
                np.asfortranarray(counting(start, (2, 3), "int64")),
                ts.copy(counting(start, (3, 2), "float32"), options.device),
                ts.copy(counting(start, (300, 500), "float32"), options.device),
                ts.copy(counting(start, (40, 50), "int64"), options.device, shared=True),
            ]
            exchange(channel, tensors, start)


if __name__ == "__main__":
    main()
