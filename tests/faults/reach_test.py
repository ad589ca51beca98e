"""The sweep keeps up with the library: a new operation or system call has to join it."""

import os
import re
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"])

# These only compute, so there is nothing in them to fail.
PURE_OPERATIONS = r"tspan_(dtype_|device_name|device_parse|option_|stream_to_cuda)"

# These cannot fail as they are used, run before main, or only give something back.
UNSWEPT_CALLS = r"""
    _|ffi_|tspan_|mem|st[rp]|v?s?n?f?printf|stderr|sig|pthread_(?!create)|alphasort|qsort|clock_|close
    |dl(addr|close|error|sym)|get(auxval|e?uid|pid|pagesize)|realpath|secure_getenv|sysconf|sched_yield
    |nanosleep|eventfd_|dl_iterate_phdr
"""


def test_every_operation_that_can_fail_has_a_scenario():
    headers = "".join(path.read_text() for path in (HERE.parents[1] / "abi").glob("*.h"))
    operations = set(re.findall(r"TSPAN_API int32_t (\w+)\([^;]*tspan_error \*error\);", headers))
    scenarios = "".join(path.read_text() for path in HERE.glob("*.c"))
    assert len(operations) > 40
    missing = operations - set(re.findall(r"(tspan_\w+)\(", scenarios)) - {"tspan_bridge_entry"}
    assert [name for name in missing if not re.match(PURE_OPERATIONS, name)] == []


def test_every_call_that_can_fail_is_wrapped():
    def symbols(option, path):
        listing = subprocess.check_output(["nm", *option.split(), "-j", BUILD / path], text=True)
        return {line.partition("@")[0] for line in listing.split()}

    used = symbols("-Du", "lib/libtensorspan.so") | symbols("-Du", "lib/libtensorspan_ffi.so")
    defined = symbols("--defined-only", "bin/test_faults_sweep")
    assert "malloc" in used
    unwrapped = [name for name in used if f"__wrap_{name}" not in defined]
    assert [name for name in unwrapped if not re.match(UNSWEPT_CALLS, name, re.VERBOSE)] == []
