"""Rust on a real GPU: the programs of tests/hosts/rust, and torch feeding a Rust process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tensorspan as ts

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU that torch can use", allow_module_level=True)

sys.path.append(str(Path(__file__).parents[1] / "hosts"))
from feed import exchange, peer  # noqa: E402

PROGRAMS = Path(os.environ["TENSORSPAN_BUILD_DIR"], "bin")
SPIN_CYCLES = 100_000_000  # about 50 ms


def test_streams():
    subprocess.run([PROGRAMS / "rust_streams"], check=True, timeout=120)


def test_cudarc_to_torch_and_back_and_a_kernel():
    ptx = PROGRAMS.parent / "lib" / "samples" / "saxpy.ptx"
    environment = os.environ | {"TENSORSPAN_PYTHON": sys.executable}
    command = [PROGRAMS / "rust_cudarc", ptx, "--torch"]
    subprocess.run(command, check=True, timeout=120, env=environment)


@pytest.mark.parametrize("shared", [False, True])
def test_a_busy_torch_producer_feeds_a_rust_consumer(shared):
    shape = (512, 1024)
    ramp = torch.arange(shape[0] * shape[1], dtype=torch.float32, device="cuda").reshape(shape)
    torch.cuda.synchronize()
    with (
        peer([PROGRAMS / "rust_receiver", "--gpu"]) as channel,
        torch.cuda.stream(torch.cuda.Stream()),
    ):
        for start in range(10):
            if shared:
                batch = ts.to(channel.empty(shape, "float32", "cuda:0"), "torch")
            else:
                batch = torch.empty(shape, device="cuda")
            batch.fill_(-1)
            torch.cuda._sleep(SPIN_CYCLES)
            torch.add(ramp, start, out=batch)
            assert ts.view(batch).shared == shared
            exchange(channel, [batch], start)
