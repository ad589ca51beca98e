"""The manual's pages and the code samples in them."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    """Each fenced block, as its language and its text."""
    return re.findall(r"^```(.*?)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def samples(page, language):
    return [text for marked, text in blocks(page) if marked == language]


def pages_with(language):
    return [page for page in PAGES if samples(page, language)]


def run(*command, cwd, env=None):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stdout + result.stderr


def run_page(page, language, interpreter, folder):
    program = folder / f"sample.{language.split()[0].replace('python', 'py')}"
    program.write_text("\n".join(samples(page, language)))
    run(interpreter, program, cwd=folder)
