"""Our own declarations of DLPack and of ONNX Runtime's C API agree with the real headers."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DLPACK = ROOT / "abi/fallback/dlpack/dlpack.h"
ONNXRUNTIME = ROOT / "bridges/onnxruntime/api.h"
REAL = {
    DLPACK: Path(os.environ["DLPACK_INCLUDE_DIR"], "dlpack/dlpack.h"),
    ONNXRUNTIME: Path(os.environ["ONNXRUNTIME_INCLUDE_DIR"], "onnxruntime_c_api.h"),
}
# Later releases change these.
GROWING = {"DLPACK_MINOR_VERSION", "sizeof(OrtAllocator)"}


def field_facts(struct, name, c_type):
    yield f"offsetof({struct}, {name})"
    yield f"__builtin_types_compatible_p(__typeof__((({struct} *)0)->{name}), {c_type})"


def facts(text):
    """C expressions for each constant, size, offset and field type that a header declares."""
    text = " ".join(re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL).split())
    yield from re.findall(r"#define (\w+) \d", text)
    yield from re.findall(r"(\w+) = \d", text)
    yield from (f"sizeof({name})" for name in re.findall(r"\d } (\w+);", text))
    for body, struct in re.findall(r"typedef struct \w* ?{(.*?); } (\w+);", text):
        yield f"sizeof({struct})"
        for field in body.split(";"):
            name = re.search(r"(?<=\(\*)\w+|\w+$", field)
            yield from field_facts(struct, name[0], field[: name.start()] + field[name.end() :])
    for result, name, parameters in re.findall(r"ORT_MEMBER\(\d+, (.*?), (\w+), (.*?)\);", text):
        yield from field_facts("OrtApi", name, f"{result} (*)({parameters})")


def evaluate(expressions, header, folder):
    lines = "".join(f'printf("%ld\\n", (long)({expression}));\n' for expression in expressions)
    source = f'#include <stddef.h>\n#include <stdio.h>\n#include "{header}"\nint main() {{{lines}}}'
    subprocess.run(["cc", "-xc", "-", "-o", folder / "facts"], input=source, text=True, check=True)
    values = subprocess.check_output(folder / "facts").split()
    return dict(zip(expressions, values, strict=True))


def differences(ours, real, folder):
    expressions = sorted(set(facts(ours.read_text())) - GROWING)
    assert len(expressions) > 100
    expected, found = (evaluate(expressions, header, folder) for header in (real, ours))
    return [expression for expression in expressions if found[expression] != expected[expression]]


@pytest.mark.parametrize("ours", REAL, ids=["dlpack", "onnxruntime"])
def test_ours_agree_with_the_real_header(ours, tmp_path):
    assert not ours.samefile(REAL[ours])
    assert differences(ours, REAL[ours], tmp_path) == []


@pytest.mark.parametrize(
    ("ours", "right", "wrong", "name"),
    [
        (DLPACK, "uint64_t byte_offset", "int64_t byte_offset", "byte_offset"),
        (DLPACK, "kDLBool = 6", "kDLBool = 7", "kDLBool"),
        (ONNXRUNTIME, "(192,", "(191,", "HasValue"),
    ],
)
def test_a_wrong_declaration_is_found(ours, right, wrong, name, tmp_path):
    changed = tmp_path / "changed.h"
    changed.write_text(ours.read_text().replace(right, wrong))
    (difference,) = differences(changed, REAL[ours], tmp_path)
    assert name in difference
