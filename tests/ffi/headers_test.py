"""The table of the core's functions says what the headers declare: the same functions, with the
same types and the same parameter names."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LIB = Path(os.environ["TENSORSPAN_BUILD_DIR"]) / "lib"

C_TYPES = {
    "void": "void",
    "status": "int32_t",
    "i32": "int32_t",
    "u32": "uint32_t",
    "i64": "int64_t",
    "u64": "uint64_t",
    "f64": "double",
    "stream": "tspan_stream",
    "dtype": "tspan_dtype",
    "str": "char*",
    "u8": "(?:void|char)",
    "ptr": "void*",
    "object": "void*",
    "error": "tspan_error*",
} | {kind: f"tspan_{kind}*" for kind in ("tensor", "bridge", "channel", "listener", "message")}
PARAMETER = re.compile(r"(?:(out|own|mut) )?(\w+)(?:<(\w+)>)?\??(?:\[(\w*)\])?(?: (\w+))?")


class Info(ctypes.Structure):
    _fields_ = (
        ("counts", ctypes.c_int32 * 4),
        ("parameters", ctypes.c_void_p * 2),
        ("name", ctypes.c_char_p),
        ("signature", ctypes.c_char_p),
    )


def read_table():
    library = ctypes.CDLL(LIB / "libtensorspan_ffi.so")
    library.tspan_ffi_describe.restype = ctypes.POINTER(Info)
    for index in range(library.tspan_ffi_count(None)):
        function = ctypes.c_void_p()
        assert library.tspan_ffi_at(None, index, ctypes.byref(function), None) == 0
        info = library.tspan_ffi_describe(function).contents
        yield info.name.decode(), info.signature.decode()


def read_headers():
    for header in set(ROOT.glob("abi/*.h")) - {ROOT / "abi/tensorspan_ffi.h"}:
        for result, name, parameters in re.findall(
            r"^TSPAN_API ([^;(]*?)(\w+)\(([^;]*)\);", header.read_text(), re.MULTILINE
        ):
            if name != "tspan_bridge_entry":  # a plugin's, not the core's
                yield name, (result, [] if parameters == "void" else parameters.split(","))


TABLE = list(read_table())
HEADERS = dict(read_headers())


def patterns(parameter):
    """For each C parameter that this one stands for, a pattern of its type and name."""
    mode, kind, detail, count, name = PARAMETER.fullmatch(parameter).groups()
    c_type = C_TYPES[kind]
    if detail:
        c_type = detail if detail.endswith("_fn") else detail + "*"
    if mode == "out" or count is not None:
        c_type += "*"
    # A bare ptr also stands for an array of pointers that the function fills.
    arrays = r"|\w+\*\*" if parameter.startswith("ptr ") else ""
    yield "(?:" + c_type.replace("*", r"\*") + arrays + ")" + (name or "(?:error)?")
    if count in ("", "i32"):
        yield C_TYPES[count or "i64"] + r"\w+"


def agrees(signature, declaration):
    result, parameters = re.fullmatch(r"(.*?)\((.*)\)", signature).groups()
    listed = [result, *filter(None, parameters.split(", "))]
    wanted = [(text, pattern) for text in listed for pattern in patterns(text)]
    declared = [declaration[0], *declaration[1]]
    return len(wanted) == len(declared) and all(
        re.fullmatch(pattern, re.sub(r"\bconst\b|\bstruct\b|\s", "", c_text))
        # Lua's strings are passed as these, so the function must not write to them.
        and ("*" not in c_text or not text.startswith(("u8", "str ")) or "const" in c_text)
        for (text, pattern), c_text in zip(wanted, declared, strict=True)
    )


def test_the_table_the_headers_and_the_library_have_the_same_functions():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", LIB / "libtensorspan.so"])
    exported = re.findall(r" T (\w+)", symbols.decode())
    assert sorted(name for name, _ in TABLE) == sorted(HEADERS) == sorted(exported)


@pytest.mark.parametrize(("name", "signature"), TABLE, ids=[name for name, _ in TABLE])
def test_a_signature_is_its_declaration(name, signature):
    assert agrees(signature, HEADERS[name])


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("tspan_stream_query", "stream stream", "i64 stream"),
        ("tspan_stream_query", "out i32", "i32"),
        ("tspan_stream_query", ", error", ""),
        ("tspan_stream_query", "status", "void"),
        ("tspan_tensor_copy_into", "source, tensor destination", "destination, tensor source"),
        ("tspan_tensor_empty", "[i32]", "[]"),
        ("tspan_tensor_copy", "tspan_request", "tspan_owner"),
        ("tspan_report", "mut u8", "u8"),
    ],
)
def test_a_mistake_would_be_seen(name, right, wrong):
    assert not agrees(dict(TABLE)[name].replace(right, wrong), HEADERS[name])
