"""GPU tensors between processes, on a real card."""

import os
import pickle
import signal

import numpy as np
import pytest
import share_peers as peers
import tensorspan as ts
from share_peers import COUNT, PATIENCE, holds, on_gpu, peer, receive, values

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU that torch can use", allow_module_level=True)

SPIN_CYCLES = 20_000_000  # about 10 ms


@pytest.fixture(scope="module")
def mirror():
    """What another process sees of some tensors."""

    def reflect(*tensors, meanwhile=lambda: None, **options):
        channel.send(tensors, **options)
        meanwhile()
        return [np.asarray(tensor) for tensor in channel.recv(PATIENCE)[0]]

    with peer(peers.return_on_the_cpu) as (channel, _):
        yield reflect


@pytest.mark.parametrize("killed", [False, True])
def test_data_arrives_after_its_sender_has_gone(killed):
    with peer(peers.send_and_end, killed, exitcode=-signal.SIGKILL * killed) as (channel, process):
        process.join(PATIENCE)
        (snapshot, shared), _ = channel.recv(0)
    assert ts.to(snapshot, "torch").sum().item() == COUNT
    assert holds(shared, 2)


def test_a_forwarded_tensor_is_not_changed_by_later_sends():
    with peer(peers.send_on_request) as (a, _), peer(peers.keep_until_told, 1) as (c, _):
        a.send([], meta=b"\1")
        c.send([receive(a)], copy=False)
        for value in range(2, 20):
            a.send([], meta=bytes([value]))
            assert holds(receive(a), value)
        c.send([])


def test_nothing_of_a_neighbour_in_the_allocators_block_is_visible():
    first, second = (torch.full((64,), v, dtype=torch.uint8, device="cuda") for v in (1, 2))
    assert abs(second.data_ptr() - first.data_ptr()) < 2 << 20
    with peer(peers.return_the_whole_segment) as (channel, _):
        channel.send([second])
        segment = np.asarray(receive(channel))
    assert (segment[:64] == 2).all() and not segment[64:].any()


def test_a_receiver_that_sees_no_gpu_gets_an_error_and_the_next_message():
    with peer(peers.see_no_gpu) as (channel, _):
        channel.send([on_gpu(1)])
        channel.send([np.arange(3)])
        (tensor,), complaint = channel.recv(PATIENCE)
    assert np.asarray(tensor).tolist() == [0, 1, 2]
    assert b"GPU" in complaint or b"DEVICE" in complaint


def test_layouts_types_and_devices_mix_in_one_message(mirror):
    cube = torch.arange(96 * 64 * 64, device="cuda", dtype=torch.float32).reshape(96, 64, 64)
    tensors = [cube, cube.permute(2, 0, 1), cube[3, ::2, 5], cube[0, 0, 7], cube[:0]]
    tensors += [cube[0] > 9, cube[1].to(torch.int16), cube[2].cpu(), cube[3].cpu().pin_memory()]
    for seen, tensor in zip(mirror(*tensors), tensors, strict=True):
        np.testing.assert_array_equal(seen, tensor.cpu().numpy(), strict=True)


@pytest.mark.parametrize("shared", [False, True])
def test_a_send_waits_for_work_on_the_senders_stream(mirror, shared):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = ts.to(on_gpu(0, shared=shared), "torch")
        for value in range(1, 20):
            torch.cuda._sleep(SPIN_CYCLES)
            tensor.fill_(value)
            assert (mirror(tensor, copy=False if shared else None)[0] == value).all()


def test_a_segment_is_not_recycled_under_a_slow_reader():
    addresses = set()
    with peer(peers.send_on_request) as (channel, _), torch.cuda.stream(torch.cuda.Stream()):
        results = []
        for value in range(1, 30):
            channel.send([], meta=bytes([value]))
            tensor = ts.to(receive(channel), "torch")
            addresses.add(tensor.data_ptr())
            torch.cuda._sleep(SPIN_CYCLES)
            results.append(tensor.clone())
            del tensor
            if value % 3 == 0:
                torch.cuda.synchronize()
        assert all((result == value).all() for value, result in enumerate(results, 1))
    # A release can find torch's streams busy again, and so wait for the next three's synchronize.
    assert len(addresses) <= 7


def test_both_sides_see_writes_by_channel_and_by_multiprocessing():
    matrix = ts.to(on_gpu(0, shared=True), "torch").reshape(-1, 4)
    argument = on_gpu(0, shared=True)
    with peer(peers.fill, argument) as (channel, _):
        channel.send([matrix[:, 1]], copy=False)
    assert (matrix == torch.tensor([0, 9, 0, 0], device="cuda")).all()
    assert holds(argument, 9)


def test_a_pickle_goes_by_value_and_comes_back_on_the_gpu():
    tensor = ts.view(torch.arange(6.0, device="cuda").reshape(2, 3).T)
    for protocol in (4, 5):
        loaded = pickle.loads(pickle.dumps(tensor, protocol))
        assert loaded.device == "cuda:0" and values(loaded).tolist() == [[0, 3], [1, 4], [2, 5]]


def test_memory_and_descriptors_return():
    def send_and_drop(count):
        sender, receiver = ts.Channel.pair(max_bytes=8 * size)
        for _ in range(count):
            sender.send([source, sender.empty(size, "uint8", "cuda")], timeout=0)
            sender.send([ts.empty(size, "uint8", "cuda", shared=True)], timeout=0)
            receiver.recv(), receiver.recv()
        sender.close()
        receiver.close()
        assert ts.collect(wait=True) == 0
        return len(os.listdir("/proc/self/fd")), torch.cuda.mem_get_info()[0]

    size = 512 << 20
    source = torch.ones(size, dtype=torch.uint8, device="cuda")
    descriptors, free = send_and_drop(1)
    descriptors_after, free_after = send_and_drop(30)
    assert descriptors_after == descriptors
    assert free - free_after < 4 * size  # other processes may use the card too


def test_a_send_during_a_graph_capture_is_refused_and_the_graph_replays():
    sender, _receiver = ts.Channel.pair()
    tensor = torch.zeros(4, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor += 1
        with pytest.raises(RuntimeError, match="capture"):
            sender.send([tensor])
    graph.replay()
    assert tensor.tolist() == [1] * 4


@pytest.mark.parametrize("shared", [False, True])
def test_a_non_blocking_send_does_not_wait_and_is_read_right(mirror, shared):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        tensor = ts.to(on_gpu(0, shared=shared), "torch").fill_(0)
        mirror(tensor)  # the first send allocates, which can wait for the GPU
        still_busy = []
        for value in range(1, 51):
            torch.cuda._sleep(2 * SPIN_CYCLES)
            tensor.fill_(value)

            def meanwhile():
                still_busy.append(not stream.query())
                if not shared:
                    tensor.fill_(-1)

            assert (mirror(tensor, meanwhile=meanwhile, non_blocking=True)[0] == value).all()
    assert sum(still_busy) >= 45  # a loaded host can be slower than the GPU


def test_non_blocking_trees_keep_their_order_among_other_messages():
    sender, receiver = ts.Channel.pair()
    weight = torch.zeros(512, 512, device="cuda")
    for step in range(6):
        torch.cuda._sleep(SPIN_CYCLES)
        weight.fill_(step)
        tree = {"step": step, "w": weight, "tied": weight.detach(), "rows": list(weight.T[:40])}
        sender.send(tree if step % 2 else {"step": step}, non_blocking=step != 4)
    sender.close()
    for step in range(6):
        tree, _ = receiver.recv(0)
        assert tree["step"] == step
        if step % 2:
            assert tree["w"] is tree["tied"]
            assert all(holds(leaf, step) for leaf in (tree["w"], *tree["rows"]))


def test_a_worker_that_returns_still_delivers_and_one_that_is_killed_hangs_nothing():
    with (
        peer(peers.send_behind_work, False) as (returning, _),
        peer(peers.send_behind_work, True, exitcode=-signal.SIGKILL) as (killed, _),
    ):
        assert holds(receive(returning), 1) and holds(receive(returning), 2)
        assert holds(receive(killed), 1)
        with pytest.raises(EOFError):
            receive(killed)
    torch.cuda.synchronize()


@pytest.mark.parametrize("own_stream", [False, True])
def test_a_pinned_segment_is_not_recycled_under_an_upload(own_stream):
    sender, receiver = ts.Channel.pair()
    receiver.pin_memory()
    results, addresses = [], set()
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for value in range(12):
            sender.send([np.full(COUNT, value, np.float32)])
            batch = ts.to(receive(receiver), "torch")
            assert batch.is_pinned()
            addresses.add(batch.data_ptr())
            torch.cuda._sleep(SPIN_CYCLES)
            results.append(batch.to("cuda", non_blocking=True))
            del batch
            if value % 3 == 2:
                torch.cuda.synchronize()
                ts.collect(wait=True)
        assert all((result == value).all() for value, result in enumerate(results))
    assert len(addresses) <= 3
