"""Every block fenced as `python` in the manual runs, in order, on its own page."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import forwhom as fw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in examples(page):
        exec(compile(block, page.name, "exec"), names)
    pyplot.close("all")


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in fw.__all__ if f"`fw.{name}" not in reference] == []
    assert all(getattr(fw, name).__doc__ for name in fw.__all__)
