"""Runs a page's section "Quick start" as a reader would, in an empty folder.

| Block | Is |
| --- | --- |
| `sh` | typed into one shell, which lasts for the whole section. Every command must succeed |
| `text` | the end of what the `sh` block before it prints |
| any other | saved under the name that the paragraph before it gives: "Save this as `app.c`:" |

The shell's `TENSORSPAN_SOURCE` is a git repository of the sources.
"""

import os
import re
import shlex
import shutil
import subprocess

from manual import BLOCK, ROOT, quick_start_of, run

# A reader has no build of tensorspan at hand.
HIDDEN = re.compile(r"TENSORSPAN_.*|PYTHONPATH|LD_LIBRARY_PATH|PKG_CONFIG_PATH|LUA_C?PATH")


def make_repository(folder):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *author, "commit", "-q", "--no-gpg-sign", "-m", "Test", cwd=folder)
    return folder


def translate(section, logs):
    """The section as a shell script, and the text that some files in `logs` must end with."""
    script, expected, start, log = ["set -eo pipefail"], {}, 0, None
    for number, block in enumerate(BLOCK.finditer(section)):
        (language, text), prose = block.groups(), section[start : block.start()].strip()
        start = block.end()
        if language == "sh":
            log = logs / f"{number}.txt"
            script.append(f"{{\n{text}}} >{shlex.quote(str(log))}")
        elif language == "text":
            expected[log] = text
        else:
            name = re.search(r"\bas\s+`([^`]+)`", prose.rpartition("\n\n")[2])
            assert name, f"the paragraph before this block does not name its file:\n{text}"
            script.append(f"printf %s {shlex.quote(text)} >{shlex.quote(name[1])}")
    assert expected, "a quick start ends in output, which a `text` block shows"
    return "\n".join(script), expected


def run_quick_start(page, folder, source, **variables):
    """Runs it in folder/empty, which it returns. `variables` are added to the environment."""
    (folder / "empty").mkdir()
    script, expected = translate(quick_start_of(page), folder)
    environment = {name: value for name, value in os.environ.items() if not HIDDEN.fullmatch(name)}
    environment |= {"TENSORSPAN_SOURCE": source, **variables}
    result = subprocess.run(
        ["bash", "-c", script],
        cwd=folder / "empty",
        env={name: str(value) for name, value in environment.items()},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        timeout=550,
    )
    printed = "".join(log.read_text()[-3000:] for log in sorted(folder.glob("*.txt")))
    assert result.returncode == 0, printed + result.stderr
    for log, text in expected.items():
        assert f"\n{log.read_text()}".endswith(f"\n{text}"), f"{printed}\nshould end with\n{text}"
    return folder / "empty"
