"""Peers of another release. We send the very bytes that the real release 1.0 was given."""

import errno
import json
import pickle

import numpy as np
import pytest
import stored
import tensorspan as ts
from stored import LOD, MESSAGES, SAMPLES
from wire import memfd

READ_BY_1_0 = json.loads((SAMPLES / "read_by_1.0.0.json").read_text())
NEW = ["lod", "tree"]


@pytest.mark.parametrize("name", MESSAGES)
def test_a_message_is_sent_as_it_is_stored(name):
    assert stored.write(name) == stored.path_of(name).read_bytes()


@pytest.mark.parametrize("name", [name for name in MESSAGES if name not in NEW])
def test_release_1_0_reads_what_uses_nothing_new_as_we_do(name):
    assert READ_BY_1_0[name].startswith("b'meta'") and stored.summary(name) == READ_BY_1_0[name]


@pytest.mark.parametrize("name", NEW)
def test_release_1_0_refuses_the_rest_by_its_version(name):
    assert READ_BY_1_0[name].startswith(f"[Errno {errno.EPROTO}]")
    assert "it has version 2" in READ_BY_1_0[name]


def test_the_tree_of_release_1_1_still_opens():
    tree, meta = stored.read("tree")
    assert repr(tree[7]) == repr(stored.tree()[7]) and meta == b"meta"
    assert np.asarray(tree["w"]).tolist() == [0, 1, 2] and tree["tied"][0] is tree["w"]


def test_the_lod_of_release_1_1_still_opens():
    with memfd(np.arange(6, dtype=np.int16)) as file:
        described = ts.from_fd(file.fileno(), (SAMPLES / "version2.description").read_bytes())
    pickled = pickle.loads((SAMPLES / "format2_protocol4.pickle").read_bytes())
    for tensor in (stored.read("lod")[0][0], described, pickled):
        assert tensor.lod == LOD and np.asarray(tensor).tolist() == [[0, 1], [2, 3], [4, 5]]


def test_a_pickle_without_a_lod_has_format_1():
    assert ts.view(np.ones(2)).__reduce_ex__(4)[1][0] == 1
