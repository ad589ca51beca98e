"""tensorspan.hpp compiles with no warning, and works."""

import os
import subprocess
from pathlib import Path

import tensorspan as ts

SOURCE = Path(__file__).with_name("wrappers.cpp")
LIB = Path(os.environ["TENSORSPAN_BUILD_DIR"], "lib")
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wold-style-cast")
STRICT += ("-Werror", f"-I{ts.get_include()}")


def test_it_runs_under_the_sanitizers(tmp_path):
    # ONNX Runtime needs the libstdc++ that lies beside it.
    runtime = Path(os.environ["TENSORSPAN_ONNXRUNTIME"]).parent
    link = (f"-L{LIB}", f"-Wl,-rpath,{LIB}:{runtime}", "-ltensorspan")
    sanitize = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    subprocess.run(
        ["g++", "-std=c++17", *STRICT, *sanitize, SOURCE, *link], cwd=tmp_path, check=True
    )
    subprocess.run([tmp_path / "a.out"], cwd=tmp_path, check=True)


def test_clang_and_a_later_standard_have_no_warning():
    subprocess.run(["clang++", "-std=c++20", *STRICT, "-fsyntax-only", SOURCE], check=True)
