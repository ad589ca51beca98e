"""A LoD on its way to another process: by channel, descriptor, queue and pickle."""

import copy
import errno
import os
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import tensorspan as ts
from processes import descriptors, holds, receive
from wire import memfd


def sequences(rows, levels=2, shared=True):
    lod = [[0, 1]] * (levels - 2) + [[0, rows + 1], [0, *range(rows + 1)]]
    return ts.copy(np.full((rows, 2), 3, np.uint8), shared=shared).with_lod(lod)


def by_descriptor(tensor):
    fd, description = ts.to_fd(tensor)
    try:
        assert len(description) <= 2048
        ts.from_fd(fd, description)  # opening does not use it up
        return ts.from_fd(fd, description)
    finally:
        os.close(fd)


def by_channel(tensor, **options):
    sender, receiver = ts.Channel.pair()
    with sender, receiver:
        sender.send([tensor], **options)
        return receive(receiver)


def out_of_band(tensor):
    buffers = []
    return pickle.loads(pickle.dumps(tensor, 5, buffer_callback=buffers.append), buffers=buffers)


WAYS = {
    "channel": (by_channel, True),
    "snapshot": (lambda tensor: by_channel(tensor, copy=True), False),
    "descriptor": (by_descriptor, True),
    "queue": (lambda tensor: ForkingPickler.loads(ForkingPickler.dumps(tensor)), True),
    "pickle": (lambda tensor: pickle.loads(pickle.dumps(tensor, 2)), False),
    "out of band": (out_of_band, True),
    "deepcopy": (copy.deepcopy, False),
}


@pytest.mark.parametrize(("rows", "levels"), [(3, 2), (0, 2), (0, 300), (50_000, 3)])
@pytest.mark.parametrize("way", WAYS)
def test_a_lod_of_any_length_and_depth_survives(way, rows, levels):
    move, shares = WAYS[way]
    tensor = sequences(rows, levels)
    arrived = move(tensor)
    assert arrived.lod == tensor.lod and len(arrived.lod) == levels and arrived.shape == (rows, 2)
    if rows:
        assert holds(arrived, 3) and (arrived.data_ptr == tensor.data_ptr) == shares


def test_every_length_near_the_size_of_a_description_opens_and_leaks_nothing():
    before = descriptors()
    for rows in range(215, 240):
        assert by_descriptor(sequences(rows)).lod[1][-1] == rows
    assert descriptors() == before


def test_the_same_items_under_different_lods_are_not_tied(ends):
    plain = ts.view(np.arange(3))
    tree = {"a": plain.with_lod([[0, 1, 3]]), "b": plain.with_lod([[0, 2, 3]]), "c": plain}
    ends[0].send(tree)
    arrived, _ = ends[1].recv(0)
    assert [leaf.lod for leaf in arrived.values()] == [[[0, 1, 3]], [[0, 2, 3]], []]


def test_a_long_description_needs_its_own_descriptor():
    fd, description = ts.to_fd(sequences(1000))
    os.close(fd)
    with memfd() as file, pytest.raises(OSError, match="carrier") as raised:
        ts.from_fd(file.fileno(), description)
    assert raised.value.errno == errno.EPROTO


def test_a_pickle_with_a_malformed_lod_is_refused():
    load, (*fields, _) = sequences(3).__reduce_ex__(4)
    with pytest.raises(ValueError, match=r"lod\[0\]"):
        load(*fields, [[0, 4]])
