"""Users' kernels on a card: every framework, busy streams, graphs, jit and compile."""

import ctypes
import importlib.util
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorspan as ts

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU that torch can use", allow_module_level=True)
cupy = pytest.importorskip("cupy")
jax = pytest.importorskip("jax")

SAMPLES = Path(os.environ["TENSORSPAN_BUILD_DIR"], "lib", "samples")
EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "kernel"
SAXPY = "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)"
SCALE = "void(dim<i32> n, f32 factor, array<f32, n> x, out array<f32, n> y)"
LAUNCH = {"grid": 4, "block": 256}
COUNT = 1000
SPIN_CYCLES = 20_000_000  # about 10 ms

pytestmark = pytest.mark.usefixtures("no_release_is_left")


@pytest.fixture(scope="module")
def saxpy():
    return ts.load(SAMPLES / "saxpy.ptx").kernel("saxpy", SAXPY)


@pytest.fixture(scope="module")
def scale():
    return ts.load(SAMPLES / "kernels.ptx").kernel("scale", SCALE)


@pytest.fixture(scope="module")
def tvm_module():
    if not importlib.util.find_spec("tvm_ffi"):
        ctypes.CDLL(SAMPLES / "libtvm_ffi.so")
    module = ts.load(SAMPLES / "tvm_module.so")
    module.function("load_kernel")((SAMPLES / "saxpy.ptx").read_text())
    return module


def spin(handle):
    with torch.cuda.stream(torch.cuda.ExternalStream(handle)):
        torch.cuda._sleep(SPIN_CYCLES)


def test_the_example_serves_every_framework(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", SAMPLES / "saxpy.so", SAMPLES / "saxpy.ptx"])
    runpy.run_path(str(EXAMPLE / "use_saxpy.py"))
    assert capsys.readouterr().out.count("cuda: ") == 3


@pytest.mark.parametrize("name", ["torch", "cupy", "jax"])
def test_an_output_is_the_frameworks(scale, name):
    x = ts.to(np.arange(6, dtype="float32"), name, device="cuda")
    y = scale(2, scale(3, x[::2], **LAUNCH), **LAUNCH)
    assert (type(y), y.tolist()) == (type(x), [0, 12, 24])


@pytest.mark.parametrize("kind", ["ours", "tvm"])
def test_two_busy_streams_with_no_host_wait(saxpy, tvm_module, kind):
    function, launch = (saxpy, LAUNCH) if kind == "ours" else (tvm_module.function("saxpy"), {})
    first, second = cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()
    with first, torch.cuda.stream(second):
        x, y = cupy.zeros(COUNT, "float32"), torch.zeros(COUNT, device="cuda")
        for value in range(51):  # the first round loads the kernels, which may wait
            for _ in range(1 + value % 2):
                spin(first.ptr)
            for _ in range(2 - value % 2):
                spin(second.cuda_stream)
            x.fill(value)
            y.fill_(1)
            function(2.0, x, y, **launch)
            assert value == 0 or not (first.done or second.query())
            x.fill(-1)
            assert (y.cpu() == 2 * value + 1).all()


def test_a_tvm_function_allocates_from_torch(tvm_module):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(COUNT, device="cuda")
        torch.cuda._sleep(SPIN_CYCLES)
        before = torch.cuda.memory_allocated()
        y = tvm_module.function("clone")(x.fill_(3))
        assert torch.cuda.memory_allocated() > before
        assert (y.cpu() == 3).all()


def test_torch_captures_it(saxpy, scale):
    x, total = torch.ones(COUNT, device="cuda"), torch.zeros(COUNT, device="cuda")
    offset = cupy.ones(COUNT, "float32")
    geometry = ts.load(SAMPLES / "kernels.ptx").kernel("geometry", "void(mut array<u32, 6>)")
    sizes = torch.empty(6, dtype=torch.uint32, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.graph(graph):
        y = scale(2, x, **LAUNCH)
        saxpy(1, y, total, **LAUNCH)
        saxpy(1, y, offset, **LAUNCH)
        geometry(sizes, grid=(1, 2, 3), block=(4, 5, 6))
    for value in (1, 10):
        x.fill_(value)
        graph.replay()
    assert (total[-1].item(), y[-1].item(), offset[-1].item()) == (22, 20, 23)
    assert sizes.cpu().tolist() == [1, 2, 3, 4, 5, 6]


def test_cupy_captures_it(saxpy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.ones(COUNT, "float32"), cupy.zeros(COUNT, "float32")
        stream.begin_capture()
        saxpy(2, x, y, **LAUNCH)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert y[-1].item() == 4


def test_jit_runs_it_on_xlas_stream(saxpy, scale):
    @jax.jit
    def step(matrix, value):
        for _ in range(8):
            matrix = jax.numpy.matmul(matrix, matrix, precision="highest")
        total = jax.new_ref(matrix[0])
        saxpy(1, scale(2, matrix[1] + value, **LAUNCH), total, **LAUNCH)
        return scale(value, total[...], **LAUNCH) + 1

    zeros = jax.numpy.zeros((2048, 2048))
    for value in range(10):
        assert (np.asarray(step(zeros, float(value))) == 2 * value * value + 1).all()


def test_compile_runs_it_on_the_current_stream(saxpy, scale):
    def step(x, y):
        saxpy(2, x + 1, y, grid=(x.numel() + 255) // 256, block=256)
        return scale(3, y, **LAUNCH) - 1

    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    with torch.cuda.stream(torch.cuda.Stream()):
        for count in (10, 300, 700):
            x, y = torch.zeros(count, device="cuda"), torch.ones(count, device="cuda")
            torch.cuda._sleep(SPIN_CYCLES)
            assert (compiled(x.fill_(1), y) == 14).all() and (y == 5).all()


def test_limits_and_signatures_are_checked(saxpy):
    x = torch.ones(4, device="cuda")
    saxpy(1, x, x, grid=1, block=4, shared_bytes=64 << 10)
    with pytest.raises(ValueError, match="bytes of shared memory"):
        saxpy(1, x, x, grid=1, block=4, shared_bytes=1 << 20)
    with pytest.raises(ValueError, match=r"the block \(2048, 1, 1\)"):
        saxpy(1, x, x, grid=1, block=2048)
    library = ts.load(SAMPLES / "saxpy.ptx")
    with pytest.raises(ValueError, match="has 8 bytes, not 4"):
        library.kernel("saxpy", SCALE)(1, x, **LAUNCH)
    with pytest.raises(ValueError, match="has 4 parameters, not 1"):
        library.kernel("saxpy", "void(i64)")(1, **LAUNCH)
    with pytest.raises(ValueError, match='no kernel "absent"'):
        library.kernel("absent", SAXPY)
    assert x.tolist() == [2] * 4


@pytest.mark.parametrize("kind", ["cubin", "fatbin"])
def test_compiled_images(kind, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    path = tmp_path / f"saxpy.{kind}"
    command = ["nvcc", f"-{kind}", "-arch=sm_{}{}".format(*torch.cuda.get_device_capability())]
    subprocess.run([*command, EXAMPLE / "saxpy.cu", "-o", path], check=True, timeout=60)
    x = torch.ones(4, device="cuda")
    ts.load(path).kernel("saxpy", SAXPY)(2, x, x, **LAUNCH)
    assert x.tolist() == [3] * 4
