"""The output folders of earlier versions can be run again, where they are."""

import json
import shutil
from pathlib import Path

import pytest

from forwhom.cli import main

STORED = Path(__file__).parents[1] / "stored" / "studies"


@pytest.mark.parametrize("command", ["analyze", "hazard", "scan"])
def test_a_format_1_study_runs_and_says_that_another_version_made_it(command, tmp_path, capsys):
    folder = shutil.copytree(STORED / "0.1", tmp_path / "copy") / command
    assert main(["run", str(folder / "study.toml")]) == 0
    assert "first run with forwhom 0.1.0" in " ".join(capsys.readouterr().err.split())
    assert json.loads((folder / "results.json").read_text("utf-8"))["command"] == command
    assert (folder / "report.html").is_file()
