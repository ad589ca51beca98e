"""clang_tidy.py BUILD: runs clang-tidy once on each C file that a build tree compiles."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def tidy(database: str, source: str) -> bool:
    command = ["clang-tidy", "--quiet", "-p", database, "--extra-arg=-Wno-error", source]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main(build: Path) -> int:
    # A file that several targets compile has several entries, and clang-tidy would run them all.
    entries = {
        entry["file"]: entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if entry["file"].endswith(".c") and not Path(entry["file"]).is_relative_to(build)
    }
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(list(entries.values())))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = list(pool.map(lambda source: tidy(database, source), entries))
    print(f"clang-tidy passed {sum(results)} of {len(results)} files")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
