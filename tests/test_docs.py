"""Every Python block of the manual runs, and every link leads somewhere."""

import re
import sys
from dataclasses import fields
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, urlsplit

import pytest

import framemr as fm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\S*).*\n(?P<code>(?s:.*?))^ *```$", re.M)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def python_blocks(page):
    """Compiled so that a traceback shows the page's own lines."""
    text = page.read_text(encoding="utf-8")
    for fence in FENCE.finditer(text):
        if fence["language"] == "python":
            above = "\n" * text.count("\n", 0, fence.start("code"))
            code = re.sub(f"(?m)^{fence['indent']}", "", fence["code"])
            yield compile(above + code, str(page), "exec")


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def settings_restored():
    with fm.options() as now:
        before = {setting.name: getattr(now, setting.name) for setting in fields(now)}
    with fm.options(**before):
        yield


@each_page
def test_the_code_runs(page, tmp_path, monkeypatch, settings_restored):
    monkeypatch.chdir(tmp_path)
    # As in a script, where pickle finds the page's classes in __main__.
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    for block in python_blocks(page):
        exec(block, vars(script))


@each_page
def test_relative_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for link in map(urlsplit, re.findall(r"\]\(([^)\s]+)", text)):
        if link.scheme:
            continue
        target = page.parent / unquote(link.path) if link.path else page
        has_anchor = link.fragment and target.suffix == ".md"
        if not target.exists() or (has_anchor and link.fragment not in anchors(target)):
            broken.append(link.geturl())
    assert broken == []
