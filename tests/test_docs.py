"""Runs each page's Python examples, top to bottom, and follows its links."""

import re
from pathlib import Path

import pytest

import fastread

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
IMPORT = re.compile(r"^(?:import|from) (\w+)", re.MULTILINE)


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text()
    for package in IMPORT.findall("".join(EXAMPLE.findall(text))):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        lines_before = "\n" * text.count("\n", 0, example.start(1))  # for true line numbers
        exec(compile(lines_before + example[1], str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_lists_the_public_names():
    page = (ROOT / "docs" / "reference.md").read_text()
    listed = re.findall(r"^::: fastread\.(\w+)$", page, re.MULTILINE)
    assert sorted(listed) == sorted(fastread.__all__)


def test_the_files_that_the_architecture_names_exist():
    page = (ROOT / "docs" / "architecture.md").read_text()
    names = re.findall(r"`([\w/]+\.(?:py|pyx|pxi|h|cpp))`", page)
    files = [str(path) for top in ("src", "csrc", "tests") for path in (ROOT / top).rglob("*")]
    assert [name for name in names if not any(file.endswith(f"/{name}") for file in files)] == []
