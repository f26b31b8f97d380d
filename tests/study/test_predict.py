"""forwhom predict and forwhom describe."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import pyreadstat
import pytest
from stored.models.make import COVARIATES, KINDS, people

import forwhom as fw
from forwhom.cli import main
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.files import delimited
from forwhom.study import predict as predicting

TABLE = people()
NEW = people(120, seed=1)[["ward", "crp", "patient_id", "age", "change"]]
NEW = NEW.assign(crp=NEW["crp"].clip(1, 20))


@pytest.fixture(scope="module")
def forest():
    return KINDS["causal_forest"](TABLE)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, forest):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(predicting, "CHUNK_CELLS", 160)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    fw.save(forest, "model.fw")
    NEW.to_csv("new.csv", index=False)
    return tmp_path


def written():
    as_text = pyarrow.csv.ConvertOptions(column_types={"patient_id": "string"})
    return pyarrow.csv.read_csv("out.csv", convert_options=as_text).to_pandas()


@pytest.mark.parametrize(
    "name", ["new.csv", "new.parquet", "new.dta", "new.sav", "new.xpt", "new.xlsx", "german.txt"]
)
def test_the_command_gives_the_models_own_answers_from_any_file(name, forest):
    NEW.to_parquet("new.parquet")
    NEW.to_excel("new.xlsx", index=False)
    NEW.to_csv("german.txt", sep=";", decimal=",", index=False)
    pyreadstat.write_sav(NEW, "new.sav")
    pyreadstat.write_xport(NEW, "new.xpt")
    pyreadstat.write_dta(NEW.rename(columns={"age": "AGE"}), "new.dta")
    assert main(["predict", "model.fw", name, "--out", "out.csv"]) == 0
    expected = forest.predict_interval(NEW)
    assert list(written()) == ["patient_id", *expected, "unseen_categories", "out_of_range"]
    assert written()["patient_id"].tolist() == NEW["patient_id"].tolist()
    pd.testing.assert_frame_equal(written()[list(expected)], expected, check_exact=True)


def test_the_file_is_answered_a_part_at_a_time(forest, monkeypatch):
    sizes, answer = [], predicting._answers
    monkeypatch.setattr(
        predicting, "_answers", lambda m, rows, h: sizes.append(len(rows)) or answer(m, rows, h)
    )
    fw.predict(forest, "new.csv", "out.parquet", id="change")
    assert max(sizes) < 40
    assert pd.read_parquet("out.parquet")["change"].astype(float).tolist() == NEW["change"].tolist()


def test_a_chunks_types_do_not_depend_on_what_it_holds():
    codes = ["007", "250.1", "250.10", "V57"]
    table = TABLE.assign(ward=pd.Categorical(np.resize(codes, len(TABLE))))
    model = fw.RegressionForest(20).fit(table[COVARIATES], table["ward"].cat.codes)
    new = NEW.assign(ward=np.repeat(codes, 30), crp=NEW["crp"].where(NEW.index > 80))
    new.to_csv("new.csv", index=False)
    assert not +fw.predict(model, "new.csv", "out.csv").unseen
    expected = model.predict(new.astype({"ward": "category"}))
    np.testing.assert_array_equal(written()["estimate"], expected)


def test_unseen_categories_and_values_out_of_range_are_counted(capsys):
    new = NEW.drop(columns="patient_id")
    new.loc[[3, 110], "ward"], new.loc[4, "ward"], new.loc[5, "ward"] = "South", None, " EAST"
    new.loc[[3, 50, 60], "age"] = [120, 5, 95]
    new.to_csv("new.csv", index=False)
    assert main(["predict", "model.fw", "new.csv", "--out", "out.csv"]) == 0
    said, flags = capsys.readouterr().out, written().set_index("row")
    assert "Unseen categories: 2 in ward." in said
    assert "training range: 3 in age." in said
    assert flags.query("unseen_categories > 0").index.tolist() == [4, 111]
    assert flags.query("out_of_range > 0").index.tolist() == [4, 51, 61]
    assert flags.notna().all(axis=None)


def test_a_policy_gives_action_and_rule_and_text_stays_text():
    tree = fw.PolicyTree(1).fit(TABLE[["age"]], pd.DataFrame({"wait": 1, "=go": TABLE["effect"]}))
    fw.predict(tree, pd.DataFrame({"id": ["=1+1", "-7"], "age": [40, 80]}), "out.csv")
    assert written()[["id", "action"]].to_numpy().tolist() == [["'=1+1", "wait"], ["-7", "'=go"]]
    assert written()["rule"][0].startswith("age is under 6")


def test_a_hazard_model_takes_each_rows_time_and_a_horizon():
    model, new = KINDS["hazard"](TABLE), NEW.assign(start=np.linspace(0, 1, len(NEW)))
    new.to_csv("new.csv", index=False)
    fw.predict(model, "new.csv", "out.csv", horizon=0.5)
    expected = model.predict_table(new, 0.5)
    pd.testing.assert_frame_equal(written()[list(expected)], expected, check_dtype=False)


def test_a_hazard_model_counts_dates_from_their_origin():
    model, days = KINDS["hazard"](TABLE), np.where(NEW.index < 60, NEW.index % 2, np.nan)
    entry = pd.Timestamp("2020-01-30")
    NEW.assign(entry=entry, start=entry + pd.to_timedelta(days, "D")).to_csv("new.csv")
    fw.predict(model, "new.csv", "out.csv", origin="entry", horizon=0.5)
    expected = model.predict_table(NEW.assign(start=days), 0.5)
    pd.testing.assert_frame_equal(written()[list(expected)], expected, check_dtype=False)


def test_the_training_file_gets_a_warning(forest):
    with pytest.warns(ForwhomWarning, match="training rows"):
        fw.predict(forest, TABLE, "out.csv")


def test_a_fault_late_in_the_file_names_its_row_and_keeps_the_earlier_output(folder):
    fw.predict("model.fw", "new.csv", "out.csv")
    before, files = written(), set(folder.iterdir())
    NEW.assign(crp=NEW["crp"].astype(object).mask(NEW.index == 99, "<5")).to_csv("new.csv")
    with pytest.raises(InputError, match="data row 100 has '<5'"):
        fw.predict("model.fw", "new.csv", "out.csv")
    pd.testing.assert_frame_equal(written(), before)
    assert set(folder.iterdir()) == files
    assert fw.predict("model.fw", "new.csv", "out.csv", recode=["crp:<5=2.5"]).rows == len(NEW)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.fw new.csv --out new.csv", "is not an output of forwhom predict"),
        ("model.fw new.csv --out out.xlsx", "ends in .csv or .parquet"),
        ("model.fw new.csv --out out.csv --id patient", "Did you mean 'patient_id'"),
        ("model.fw new.csv --out out.csv --horizon 2", "only to a hazard model"),
        ("model.fw short.csv --out out.csv", "no column 'crp'"),
        ("model.fw empty.csv --out out.csv", "no rows"),
        ("new.csv model.fw --out out.csv", "not a forwhom model"),
    ],
)
def test_faults(arguments, message, capsys, folder):
    NEW.drop(columns="crp").to_csv("short.csv")
    NEW[:0].to_csv("empty.csv")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["predict", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("edit", [lambda text: text + "P9,,,,,,\n", lambda text: "note," + text])
def test_edited_predictions_are_replaced_only_with_overwrite(edit, folder):
    command = ["predict", "model.fw", "new.csv", "--out", "out.csv"]
    assert main(command) == main(command) == 0
    (folder / "out.csv").write_text(edited := edit((folder / "out.csv").read_text()))
    assert main(command) == 2
    assert (folder / "out.csv").read_text() == edited
    assert main([*command, "--overwrite"]) == 0
    assert main([*command[:-1], "new.csv", "--overwrite"]) == 2


def test_a_code_in_new_rows_gets_a_question(forest):
    new = NEW.assign(age=NEW["age"].mask(NEW.index == 77, 999))
    with pytest.raises(InputError, match=r"'age' has '999'.*missing.*real"):
        fw.predict(forest, new, "out.csv")
    assert fw.predict(forest, new, "out.csv", real="age=999").out_of_range["age"] == 1
    assert "counted as missing" in fw.predict(forest, new, "out.csv", missing="999").summary()
    with pytest.raises(InputError, match="never has the value '99'"):
        fw.predict(forest, NEW, "out.csv", missing="age=99")


def test_long_identifiers_stay_apart_beside_a_gap(forest):
    ids = [2**60 + 1, 2**60 + 2, None]
    table = pyarrow.Table.from_pandas(NEW[:3].drop(columns="patient_id"))
    pyarrow.parquet.write_table(table.append_column("patient_id", [ids]), "new.parquet")
    fw.predict(forest, "new.parquet", "out.csv")
    assert written()["patient_id"].tolist()[:2] == [str(each) for each in ids[:2]]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_sigterm_leaves_no_predictions_behind(folder):
    script = (
        "import os, signal, forwhom.study.predict as p, forwhom.cli as cli;"
        "p.write_parts = lambda file, *_: (file.write(b'x'), os.kill(os.getpid(), signal.SIGTERM));"
        "cli.start()"
    )
    before = set(folder.iterdir())
    command = [sys.executable, "-c", script, "predict", "model.fw", "new.csv", "--out", "out.csv"]
    assert subprocess.run(command, capture_output=True).returncode == 143
    assert set(folder.iterdir()) == before


def test_describe_shows_how_each_column_was_read(capsys):
    table = NEW.assign(seen="2020-01-31", lab=["<5", *range(119)], none=None)
    table.assign(age=NEW["age"].mask(NEW.index < 3, 999)).to_csv("new.csv", sep=";", index=False)
    found = fw.describe("new.csv")
    kinds = ["category", "number", "identifier", "number", "number", "date", "unclear", "empty"]
    assert found["read as"].tolist() == kinds
    assert found.loc["crp", "missing"] == NEW["crp"].isna().sum()
    assert "--missing age=999" in found.loc["age", "note"]
    assert main(["describe", "new.csv", "--missing", "999"]) == 0
    said = capsys.readouterr().out
    assert "120 rows, 8 columns, fields separated by ';'" in said
    assert "--recode 'lab:<5=VALUE'" in said
    assert "'999' was counted as missing" in said
    assert "--missing age" not in said
