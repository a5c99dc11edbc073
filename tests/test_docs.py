"""The Python blocks of each page run top to bottom, in one namespace and a folder with only `examples`."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)


def pages(wanted):
    return [pytest.param(page, id=page.name) for page in PAGES if wanted in page.read_text("utf-8")]


@pytest.mark.parametrize("page", pages("```python"))
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # A traceback then names the page's own line.
        exec(compile(padding + block[1], str(page), "exec"), namespace)


@pytest.mark.parametrize("page", pages("]("))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", FENCED.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", pages("]("))
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#([^)]+)", FENCED.sub("", page.read_text("utf-8")))
    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))] == []
