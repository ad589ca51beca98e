"""Every sample in the manual runs, and every link leads somewhere."""

import os
import re
import sys
import sysconfig
from pathlib import Path

import pytest
from manual import PAGES, ROOT, blocks, pages_with, run, run_page, samples

BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"])

# Languages that another test runs, and the one page from which it takes them.
RUN_ELSEWHERE = {"julia": "julia.md", "rust": "rust.md", "toml": "rust.md", "cmake": "c-api.md"}


def name(page):
    return page.name


@pytest.mark.parametrize("page", pages_with("python"), ids=name)
def test_python(page, tmp_path):
    run_page(page, "python", sys.executable, tmp_path)


@pytest.mark.parametrize("interpreter", ["lua", "luajit"])
@pytest.mark.parametrize("page", pages_with("lua"), ids=name)
def test_lua(page, interpreter, tmp_path):
    run_page(page, "lua", BUILD / interpreter, tmp_path)


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, language) for language in ("c", "cpp") for page in pages_with(language)],
    ids=lambda value: getattr(value, "name", value),
)
def test_c(page, language, tmp_path):
    source = tmp_path / f"sample.{language}"
    compiler = {"c": ["cc"], "cpp": ["c++", "-std=c++17", "-Wextra"]}[language]
    compiler += ["-Wall", "-Werror", "-Wno-unused-function", source, f"-I{ROOT}/abi"]
    compiler += [f"-I{os.environ['DLPACK_INCLUDE_DIR']}", f"-I{ROOT}/bindings/python/include"]
    compiler.append(f"-I{sysconfig.get_path('include')}")
    linker = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-ltensorspan", "-ltensorspan_ffi"]
    for text in samples(page, language):
        source.write_text(text)
        if "int main(" in text:
            run(*compiler, *linker, cwd=tmp_path)
            run(tmp_path / "a.out", cwd=tmp_path)
        else:
            run(*compiler, "-c", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_sample_goes_unrun(page):
    others = {marked.partition(",")[0] for marked, _ in blocks(page)} - {
        "python",
        "python gpu",
        "lua",
        "c",
        "cpp",
        "sh",
        "text",
    }
    assert [marked for marked in others if RUN_ELSEWHERE.get(marked) != page.name] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
