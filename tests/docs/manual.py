"""The manual's pages and the code samples in them."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(.*?)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def quick_start_of(page):
    """The section that quick_start.py runs; empty if there is none."""
    return page.read_text().partition("## Quick start\n")[2].partition("\n## ")[0]


def blocks(page):
    """Each fenced block outside the quick start, as its language and its text."""
    return BLOCK.findall(page.read_text().replace(quick_start_of(page), ""))


def samples(page, language):
    return [text for marked, text in blocks(page) if marked == language]


def pages_with(language):
    return [page for page in PAGES if samples(page, language)]


def run(*command, cwd, **variables):
    """The output of a command that must succeed, with `variables` added to its environment."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=240
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_page(page, language, interpreter, folder):
    program = folder / f"sample.{language.split()[0].replace('python', 'py')}"
    program.write_text("\n".join(samples(page, language)))
    run(interpreter, program, cwd=folder)
