"""Runs each column of docs/languages.md as a program, and compares the languages' results.

After each row, a program sends this process the result, with its strides as the metadata.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import tensorspan as ts

BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"])
PAGE = Path(__file__).parents[2] / "docs/languages.md"
ROWS = [line.strip("| ").split(" | ") for line in PAGE.read_text().splitlines() if "` | `" in line]
SAXPY = "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)"
PATIENCE = 120

# For each language, its program around the rows, and one row.
PYTHON = (
    """
import sys, numpy, onnxruntime, tensorspan as ts
path, library, model, SAXPY = sys.argv[1:]
channel = ts.connect(path)
ROWS
""",
    """
x, y = ts.view(numpy.float32([[1, 2, 3], [4, 5, 6]])), ts.view(numpy.zeros((2, 3), "float32"))
STEPS result = VALUE
channel.send([result], meta=" ".join(map(str, result.strides)).encode())
""",
)
LUA = (
    """
local ts = require "tensorspan"
local path, library, model, SAXPY = ...
local channel, py = ts.connect(path), ts.py
local numpy = py.numpy
ROWS
""",
    """do
local x = ts.tensor({{1, 2, 3}, {4, 5, 6}}, "float32")
local y = ts.tensor({{0, 0, 0}, {0, 0, 0}}, "float32")
STEPS local result = VALUE
channel:send({result}, {meta = table.concat(result.strides, " ")})
end
""",
)
JULIA = (
    """
import Tensorspan as ts
path, library, model, SAXPY = ARGS
channel, py = ts.connect(path), ts.python()
ROWS
""",
    """
x, y = ts.copy(Float32[1 2 3; 4 5 6]), ts.copy(zeros(Float32, 2, 3))
STEPS result = VALUE
ts.send(channel, result; meta=join(ts.byte_strides(result), " "))
""",
)
RUST = (
    """
use tensorspan::*;
#[allow(non_snake_case, unused_variables)]
fn main() -> Result<()> {
    let [path, library, model, signature] = [1, 2, 3, 4].map(|i| std::env::args().nth(i).unwrap());
    let (channel, SAXPY) = (Channel::connect(path)?, signature.as_str());
    let numpy = Python::start()?.import("numpy")?;
    ROWS
    Ok(())
}
""",
    """
let x = Tensor::from_vec(vec![1f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
let y = Tensor::from_vec(vec![0f32; 6], &[2, 3])?;
STEPS let result: Tensor = VALUE;
let strides: Vec<_> = result.strides().iter().map(isize::to_string).collect();
channel.send(&[result], strides.join(" ").as_bytes())?;
""",
)
LANGUAGES = {"py": PYTHON, "lua": LUA, "jl": JULIA, "rs": RUST}


def write_program(suffix, folder):
    (program, row), column = LANGUAGES[suffix], 1 + list(LANGUAGES).index(suffix)
    rows = []
    for cells in ROWS:
        # The last step is the value. In Julia a semicolon also comes before keywords.
        steps, value = re.fullmatch(r"`(.*; (?!\w+=))?(.*)`", cells[column]).groups("")
        rows.append(row.replace("STEPS ", steps).replace("VALUE", value))
    path = folder / f"abilities.{suffix}"
    path.write_text(program.replace("ROWS", "".join(rows)))
    return path


def command_for(program):
    if program.suffix == ".rs":
        dependencies = BUILD / "cargo/debug/deps"
        crate = max(dependencies.glob("libtensorspan-*.rlib"), key=os.path.getmtime)
        rustc = [Path(os.environ["CARGO"]).with_name("rustc"), "--edition=2021", program]
        rustc += [f"--extern=tensorspan={crate}", "-L", dependencies, "-L", BUILD / "lib"]
        rustc += [f"-Clink-arg=-Wl,-rpath,{BUILD}/lib", "-o", program.with_suffix("")]
        subprocess.run(rustc, check=True)
        return [program.with_suffix("")]
    julia = [
        os.environ["JULIA"],
        "-O0",
        "--startup-file=no",
        f"--project={PAGE.parents[1]}/bindings/julia",
    ]
    return [
        *{".py": [sys.executable], ".lua": [BUILD / "lua"], ".jl": julia}[program.suffix],
        program,
    ]


def serve(channel):
    for job, *_ in ROWS:
        if job == "Send a tree":
            channel.send(channel.recv(PATIENCE)[0])
        if job == "Push and pull":
            kept = [ts.empty((2, 3), "float32")]
            channel.pull(kept, timeout=PATIENCE)
            channel.push(kept, timeout=PATIENCE)
        (result,), strides = channel.recv(PATIENCE)
        yield job, result.device, result.dtype, result.shape, strides, result.lod, result.tobytes()


@functools.cache
def results_in(suffix):
    with tempfile.TemporaryDirectory() as name, ts.listen(path := f"{name}/socket") as listener:
        command = command_for(write_program(suffix, Path(name)))
        arguments = path, BUILD / "lib/samples/saxpy.so", BUILD / "tiny.onnx", SAXPY
        with (
            subprocess.Popen([*command, *arguments]) as process,
            listener.accept(PATIENCE) as channel,
        ):
            results = list(serve(channel))
        assert process.returncode == 0
    return results


@pytest.mark.parametrize("suffix", ["lua", "jl", "rs"])
def test_a_language_gives_pythons_results(suffix):
    assert len(ROWS) >= 17 and all(len(cells) == 5 for cells in ROWS)
    assert results_in(suffix) == results_in("py")
