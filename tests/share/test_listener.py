"""Channels between processes that share only a path."""

import errno
import os
import select
import signal
import stat
import tempfile
from pathlib import Path

import pytest
import tensorspan as ts
from processes import NOBODY, PATIENCE, child, die, filled, holds, receive, run

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder, "socket")


def send_one(path):
    ts.connect(path).send([filled(1)])


def test_a_client_connects_sends_and_exits_before_it_is_accepted(path):
    with ts.listen(path) as listener:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        with pytest.raises(TimeoutError):
            listener.accept(0.01)
        run(send_one, path)
        assert select.select([listener], [], [], 0)[0]
        assert holds(receive(listener.accept()), 1)
    assert not path.exists()
    with pytest.raises(FileNotFoundError):
        ts.connect(path)


def test_both_sides_take_max_bytes(path):
    with ts.listen(path, max_bytes=1) as listener:
        for end in [ts.connect(path, max_bytes=1), listener.accept()]:
            end.send([filled(1)])
            with pytest.raises(TimeoutError):
                end.send([filled(2)], timeout=0)


def test_the_socket_of_a_killed_listener_does_not_block_a_restart(path):
    run(lambda: (ts.listen(path), die()), exitcode=-signal.SIGKILL)
    with pytest.raises(ConnectionRefusedError):
        ts.connect(path)
    with ts.listen(path) as listener:
        send_one(path)
        assert holds(receive(listener.accept(PATIENCE)), 1)


def test_a_live_listener_or_another_file_is_left_alone(path):
    with ts.listen(path) as listener:
        with pytest.raises(OSError) as raised:
            ts.listen(path)
        assert raised.value.errno == errno.EADDRINUSE
        run(listener.close)  # a forked child does not remove its parent's file
        assert path.exists()
        with pytest.raises(TimeoutError):
            listener.accept(0)
    path.write_text("precious")
    with pytest.raises(OSError):
        ts.listen(path)
    assert path.read_text() == "precious"


@pytest.mark.parametrize("bad", ["", "x" * 108, "a\0b"])
def test_an_impossible_path_is_refused(bad):
    for function in (ts.listen, ts.connect):
        with pytest.raises(ValueError):
            function(bad)


@as_root
def test_another_user_is_turned_away_even_if_the_file_admits_them(path):
    def intrude():
        os.setuid(NOBODY)
        with pytest.raises(EOFError):
            ts.connect(path, any_user=True).recv(PATIENCE)

    with ts.listen(path) as listener:
        path.chmod(0o666)
        with child(intrude):
            assert select.select([listener], [], [], PATIENCE)[0]
            with pytest.raises(TimeoutError):
                listener.accept(0)


@as_root
def test_two_users_connect_if_both_agree(path):
    def visit():
        os.setuid(NOBODY)
        with pytest.raises(PermissionError, match="any_user=True"):
            ts.connect(path)
        ts.connect(path, any_user=True).send([filled(1)])

    with ts.listen(path, any_user=True) as listener:
        run(visit)
        with pytest.raises(EOFError):
            listener.accept().recv()
        assert holds(receive(listener.accept()), 1)
