"""Every block fenced as `python` runs in order on its page, in today's and the released manual."""

import re
import subprocess
from pathlib import Path

import pytest
from matplotlib import pyplot

import forwhom as fw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASE = "007d56d"  # 0.1.0
# The changelog's upgrade steps, as a pattern and its replacement. No released block needs one yet.
UPGRADE_STEPS = {}


def examples(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def git(*arguments):
    """Its output, or nothing where git or the release's commit is absent."""
    try:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True).stdout.decode()
    except OSError:
        return ""


def released(page):
    text = git("show", page)
    for pattern, replacement in UPGRADE_STEPS.items():
        text = re.sub(pattern, replacement, text)
    return examples(text)


TODAY = {page.name: blocks for page in PAGES if (blocks := examples(page.read_text("utf-8")))}
RELEASED = git("grep", "-l", "^```python", RELEASE, "--", "README.md", "docs").split()
# A page whose examples have not changed needs to run only once.
ALL = TODAY | {
    page: blocks for page in RELEASED if (blocks := released(page)) not in TODAY.values()
}


@pytest.mark.parametrize("page", ALL)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in ALL[page]:
        exec(compile(block, page, "exec"), names)
    pyplot.close("all")


def test_the_released_manual_is_among_them():
    if not git("cat-file", "-t", RELEASE):
        pytest.skip(f"needs git and the release's commit, {RELEASE}")
    assert sum(len(released(page)) for page in RELEASED) == 48


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in fw.__all__ if f"`fw.{name}" not in reference] == []
    assert all(getattr(fw, name).__doc__ for name in fw.__all__)
