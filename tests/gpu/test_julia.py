"""The Julia package's tests that need only one GPU, on a real one."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"]).resolve()
PACKAGE = Path(__file__).resolve().parents[2] / "bindings" / "julia"


@pytest.mark.skipif(not shutil.which("julia"), reason="needs `julia` on the PATH")
def test_streams_views_and_a_kernel():
    carried, samples = BUILD / "lib" / "lua_tests", BUILD / "lib" / "samples"
    libraries = filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(carried)])
    environment = os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "TENSORSPAN_LIB_DIR": str(BUILD / "lib"),
        "TENSORSPAN_BRIDGE_PATH": str(carried),
        "TENSORSPAN_TVM_FFI": str(samples / "libtvm_ffi.so"),
        "SAMPLES": str(samples),
    }
    # Compiling a call could take longer than the stall that the call must not wait for.
    julia = ["julia", "--startup-file=no", "--compiled-modules=no", "--compile=min", "-O0"]
    files = ["views", "libraries", "streams"]
    command = [*julia, f"--project={PACKAGE}", PACKAGE / "test" / "runtests.jl", *files]
    subprocess.run(command, env=environment, check=True, timeout=240)
