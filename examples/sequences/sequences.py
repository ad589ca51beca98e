"""Paddle workers send variable-length sequences to their parent by descriptor, with no copy.

A batch is one tensor of word vectors. Its LoD has two levels: which sentences make each document,
and which words make each sentence. A worker computes the batch in shared memory and passes the
descriptor over a plain Unix socket. The parent gets a Paddle tensor over the same pages, with the
same LoD.
"""

import itertools
import multiprocessing
import os
import socket

import numpy as np
import paddle
import tensorspan as ts

WORKERS = 2
BATCHES = 10  # from each worker
DOCUMENTS = 4  # in a batch
FEATURES = 64  # for a word
MESSAGE_BYTES = 1 << 16  # far more than a description with this LoD


def draw_lod(worker: int, batch: int) -> list[list[int]]:
    random = np.random.default_rng([worker, batch])
    sentences = np.cumsum([0, *random.integers(1, 6, DOCUMENTS)])
    words = np.cumsum([0, *random.integers(3, 30, sentences[-1])])
    return [sentences.tolist(), words.tolist()]


def produce(connection: socket.socket, worker: int) -> None:
    for batch in range(BATCHES):
        lod = draw_lod(worker, batch)
        memory = ts.empty((lod[-1][-1], FEATURES), "float32", shared=True)
        words: paddle.Tensor = ts.to(memory, "paddle")
        for number, (start, end) in enumerate(itertools.pairwise(lod[-1])):
            words[start:end] = number  # Paddle writes straight into the shared pages
        words.get_tensor().set_lod(lod)

        descriptor, description = ts.to_fd(words)
        socket.send_fds(connection, [description], [descriptor])
        os.close(descriptor)

        connection.recv(1)
        assert words.sum() == 0, "the parent's write shows here, so nothing was copied"


def consume(connection: socket.socket, worker: int, batch: int) -> int:
    description, (descriptor,), _, _ = socket.recv_fds(connection, MESSAGE_BYTES, 1)
    words: paddle.Tensor = ts.to(ts.from_fd(descriptor, description), "paddle")
    os.close(descriptor)

    lod = words.get_tensor().lod()
    assert lod == draw_lod(worker, batch)
    means = [words[start:end].mean().item() for start, end in itertools.pairwise(lod[-1])]
    assert np.allclose(means, range(len(means)))

    words.zero_()
    connection.send(b"\0")
    return len(means)


def main() -> None:
    context = multiprocessing.get_context("spawn")
    connections, workers = [], []
    for worker in range(WORKERS):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            workers.append(context.Process(target=produce, args=(theirs, worker)))
            workers[-1].start()
        connections.append(ours)
    sentences = sum(
        consume(connection, worker, batch)
        for batch in range(BATCHES)
        for worker, connection in enumerate(connections)
    )
    for process in workers:
        process.join()
        assert process.exitcode == 0
    print(f"Paddle pooled {sentences} sentences from {WORKERS} workers, in the pages they wrote")


if __name__ == "__main__":
    main()
