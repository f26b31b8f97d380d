import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate
from forwhom.report.blocks import Report, Section, Table
from forwhom.report.disclosure import Count
from forwhom.study.options import AnalyzeOptions
from forwhom.study.output import reserved, write_output
from forwhom.study.study_file import StudyFile

REQUIRED = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": ["a", "b"]}


def study_of(source=None, **options):
    return StudyFile.of("analyze", AnalyzeOptions.parse(REQUIRED | options), source)


def write(out, *tables, results=None, study=None, overwrite=False):
    blocks = [Table(name, name, pd.DataFrame({"all": [" ".join(tables)]})) for name in tables]
    report = Report(" ".join(tables), [Section("one", "One", blocks)])
    write_output(out, report, results or {}, study or study_of(), overwrite)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_results_are_strict_json_without_small_counts(tmp_path):
    effect = Estimate.from_se(1, 0.5)
    results = {"n": Count(40), "few": Count(3), "x": np.array([np.nan, np.inf, 1]), "e": effect}
    write(tmp_path, "a", results=results)
    assert json.loads((tmp_path / "results.json").read_text()) == {
        "format": 1,
        "command": "analyze",
        "n": 40,
        "few": None,
        "x": [None, None, 1.0],
        "e": effect.to_dict(),
    }


def test_a_rerun_replaces_its_own_files_and_leaves_the_users(tmp_path):
    write(tmp_path, "old", "kept")
    for name in ("notes.txt", "tables/mine.csv"):
        (tmp_path / name).write_text("mine")
    write(tmp_path, "kept", "new")
    assert sorted(p.stem for p in (tmp_path / "tables").iterdir()) == ["kept", "mine", "new"]
    assert "kept new" in (tmp_path / "tables/kept.csv").read_text("utf-8")
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "results.json", "study.toml", "tables/a.csv"])
@pytest.mark.parametrize("was_ours", [False, True])
def test_a_file_that_the_user_wrote_or_edited_is_never_overwritten(tmp_path, name, was_ours):
    if was_ours:
        write(tmp_path, "a")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=Path(name).name):
        write(tmp_path, "a")
    assert contents(tmp_path) == before


def test_a_different_study_replaces_the_first_only_with_overwrite(tmp_path):
    out, data = tmp_path / "out", tmp_path / "people.csv"
    data.write_text("w,y\n")
    write(out, "a", study=study_of(data))
    write(out, "a", study=study_of(shutil.copy(data, tmp_path / "moved.csv"), jobs=3))
    before, other_options = contents(out), study_of(data, seed=1)
    data.write_text("w,y\n1,2\n")
    for other in (other_options, study_of(data)):
        with pytest.raises(InputError, match=r"other data or options.*overwrite"):
            write(out, "b", study=other)
    assert contents(out) == before
    (out / "report.html").write_text("edited")
    write(out, "b", study=other_options, overwrite=True)
    assert "seed = 1" in (out / "study.toml").read_text()


def test_two_frames_are_told_apart_by_their_results(tmp_path):
    write(tmp_path, "a", results={"x": 1})
    write(tmp_path, "a", results={"x": 1})
    with pytest.raises(InputError, match="other data or options"):
        write(tmp_path, "a", results={"x": 2})


def test_overwrite_spares_a_file_of_the_users_own(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="not written by forwhom"):
        write(tmp_path, "a", overwrite=True)


def test_a_second_run_is_refused_while_the_first_holds_the_folder(tmp_path):
    with reserved(tmp_path, study_of()), ThreadPoolExecutor() as pool:
        with pytest.raises(InputError, match="Another run"):
            pool.submit(write, tmp_path, "b", overwrite=True).result()
        write(tmp_path, "a")
    assert [path.name for path in tmp_path.glob(".*")] == [".forwhom.json"]


def test_files_are_staged_where_they_get_the_folders_access(tmp_path, monkeypatch):
    modes, move = set(), Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda a, b: modes.add(a.parent.stat().st_mode) or move(a, b)
    )
    write(tmp_path / "out", "a")
    assert modes == {(tmp_path / "out").stat().st_mode}


def test_a_bad_folder_is_refused_before_any_work(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for out in (tmp_path, tmp_path / "report.html", tmp_path / "report.html" / "inner"):
        with pytest.raises(InputError, match="--out"), reserved(out, study_of()):
            pass
    with reserved(tmp_path / "new" / "inner", study_of()):
        pass
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("has_results", [True, False])
@pytest.mark.parametrize(
    ("step", "fault", "raised"),
    [
        ("write_bytes", OSError(errno.ENOSPC, "No space left on device"), InputError),
        ("replace", OSError(errno.EACCES, "Permission denied"), InputError),
        ("replace", KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failure_at_any_step_changes_nothing(
    tmp_path, monkeypatch, has_results, step, fault, raised
):
    if has_results:
        write(tmp_path / "out", "old", "kept")
    before, real = contents(tmp_path), getattr(Path, step)
    for failing in count():
        calls = count()

        def flaky(*arguments, failing=failing, calls=calls):
            if next(calls) == failing:
                raise fault
            return real(*arguments)

        monkeypatch.setattr(Path, step, flaky)
        try:
            write(tmp_path / "out", "kept", "new")
        except raised:
            assert contents(tmp_path) == before
        else:
            break
    assert failing >= 6


def test_a_study_file_round_trips_and_moves_with_its_project(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "people.csv").write_text("w,y\n")
    options = {"covariates": ['a "b"', "é,f"], "cost": {"A": 0.1}, "treated": 1, "horizon": 1 / 3}
    study = study_of(project / "people.csv", **options)
    write(project / "out", "a", study=study)
    assert str(tmp_path) not in (project / "out/study.toml").read_text("utf-8")
    moved = Path(shutil.move(project, tmp_path / "moved"))
    again = StudyFile.read(moved / "out/study.toml")
    assert AnalyzeOptions.parse(again.options) == AnalyzeOptions.parse(REQUIRED | options)
    assert again.verified_data() == (moved / "people.csv").resolve()
    (moved / "people.csv").write_text("w,y\n1,2\n")
    with pytest.raises(InputError, match=r"has changed.*--data"):
        again.verified_data()


def test_a_study_of_a_frame_says_how_to_repeat_it():
    with pytest.raises(InputError, match=r"came from Python.*--data"):
        study_of(pd.DataFrame()).verified_data()


def test_an_edited_study_file_is_kept_by_the_run_that_it_describes(tmp_path):
    write(tmp_path, "a")
    path = tmp_path / "study.toml"
    edited = path.read_text().replace("seed = 0", "seed = 7  # asked for in review")
    path.write_text(edited)
    write(tmp_path, "b", study=study_of(seed=7))
    assert path.read_text() == edited
    with pytest.raises(InputError, match=r"study\.toml"):
        write(tmp_path, "b", study=study_of(seed=8))


@pytest.mark.parametrize(
    ("text", "message"),
    [("format = 99", "newer"), ("seed = 1", "out of place"), ("a,b\n1,2", "not a study file")],
)
def test_a_faulty_study_file_is_explained(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        StudyFile.read(tmp_path / "study.toml")
