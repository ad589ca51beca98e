"""Worker processes feed batches of sentences to a Paddle or torch model, with no copy.

    python workers.py [paddle|torch]

The workers use only NumPy. A batch is every sentence's words end to end, and the offsets at which
the sentences start (Paddle's LoD) travel as the message's metadata.
"""

import importlib
import multiprocessing
import selectors
import sys
from collections.abc import Iterator

import numpy as np
import tensorspan as ts

WORKERS = 2
BATCHES = 20  # from each worker
SENTENCES = 32  # in a batch
FEATURES = 128  # for a word


def produce(channel: ts.Channel, seed: int) -> None:
    random = np.random.default_rng(seed)
    for _ in range(BATCHES):
        offsets = np.cumsum([0, *random.integers(5, 40, SENTENCES)])
        # Filled in place, in memory that the consumer has finished with.
        words = ts.to(channel.empty((offsets[-1], FEATURES), "float32"), "numpy")
        random.random(dtype=np.float32, out=words)
        # Small and ordinary, so it goes as a snapshot inside the message.
        labels = np.add.reduceat(words.sum(axis=1), offsets[:-1])
        channel.send([words, labels], meta=offsets.tobytes())
    # The worker may exit now. What it has sent still arrives.


def batches() -> Iterator[tuple[list[ts.Tensor], bytes]]:
    """Every worker's messages, as they come."""
    context = multiprocessing.get_context("spawn")
    with selectors.DefaultSelector() as selector:
        for seed in range(WORKERS):
            ours, theirs = ts.Channel.pair(max_bytes=2 << 20)  # how far a worker may run ahead
            with theirs:  # closed here, so that the worker's exit is the end of the channel
                context.Process(target=produce, args=(theirs, seed)).start()
            selector.register(ours, selectors.EVENT_READ, ours)
        while selector.get_map():
            for key, _ in selector.select():
                try:
                    yield key.data.recv()
                except EOFError:
                    selector.unregister(key.data)


def main(name: str = "paddle") -> None:
    framework = importlib.import_module(name)
    count = 0
    for tensors, meta in batches():
        words, labels = (ts.to(tensor, name) for tensor in tensors)
        lengths = np.diff(np.frombuffer(meta, np.int64)).tolist()
        scores = framework.stack([sentence.sum() for sentence in framework.split(words, lengths)])
        assert framework.allclose(scores, labels, rtol=1e-4)
        assert words.data_ptr() == tensors[0].data_ptr
        count += 1
    assert count == WORKERS * BATCHES
    print(f"{name} scored {count} batches from {WORKERS} workers, in the memory that they wrote")


if __name__ == "__main__":
    main(*sys.argv[1:])
