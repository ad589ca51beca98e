"""Channels in an event loop."""

import asyncio
import errno
import random

import pytest
import tensorspan as ts
from processes import PATIENCE, descriptors, filled, holds, peer


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


@pytest.fixture
def narrow():
    before = descriptors()
    sender, receiver = ts.Channel.pair(max_bytes=1)
    with sender, receiver:
        yield sender, receiver
    assert descriptors() <= before


def echo(channel):
    for _ in range(20):
        tree, meta = channel.recv(PATIENCE)
        channel.send(tree, meta=meta)


def test_tasks_send_in_order_and_wake_with_no_timer(monkeypatch):
    monkeypatch.setattr("tensorspan._asyncio.SLICE", 2 * PATIENCE)

    async def main(channel):
        sends = [channel.send_async({"x": filled(n)}, meta=bytes([n])) for n in range(20)]
        sending = asyncio.gather(*sends)
        for value in range(20):
            tree, meta = await channel.recv_async()
            assert holds(tree["x"], value) and meta == bytes([value])
        await sending

    with peer(echo, max_bytes=1) as channel:
        run(main(channel))


def test_a_cancelled_call_has_moved_nothing(narrow):
    sender, receiver = narrow
    chance = random.Random(0)
    cancelled = {"send": 0, "recv": 0}

    async def insist(name, call):
        while True:
            task = asyncio.create_task(call())
            for _ in range(chance.randrange(5)):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                return task.result()
            cancelled[name] += 1

    async def send():
        for step in range(200):
            await insist("send", lambda step=step: sender.send_async({"step": step}))

    async def main():
        sending = asyncio.create_task(send())
        steps = [(await insist("recv", receiver.recv_async))[0]["step"] for _ in range(200)]
        await sending
        return steps

    assert run(main()) == list(range(200))
    assert min(cancelled.values()) > 20
    with pytest.raises(TimeoutError):
        receiver.recv(0)


def test_several_tasks_wait_on_one_end_and_hear_of_the_peers_end(narrow):
    async def main():
        waiting = asyncio.gather(
            *(narrow[1].recv_async() for _ in range(3)), return_exceptions=True
        )
        for value in range(2):
            await narrow[0].send_async([value])
        narrow[0].close()
        return sorted(map(repr, await waiting))

    first, second, last = run(main())
    assert (first, second) == ("([0], b'')", "([1], b'')") and last.startswith("EOFError")


def test_closing_an_end_ends_its_waits(narrow):
    async def main():
        narrow[0].send([1])
        calls = narrow[0].send_async([2]), narrow[0].recv_async()
        waiting = asyncio.gather(*calls, return_exceptions=True)
        await asyncio.sleep(0.01)
        narrow[0].close()
        return await waiting

    assert [error.errno for error in run(main())] == [errno.EBADF] * 2


def test_a_listener_accepts(tmp_path):
    async def main(listener):
        accepting = asyncio.create_task(listener.accept_async())
        await asyncio.sleep(0.01)
        await ts.connect(tmp_path / "s").send_async({"a": 1})
        return await (await accepting).recv_async()

    with ts.listen(tmp_path / "s") as listener:
        assert run(main(listener)) == ({"a": 1}, b"")
