"""However a table was saved, every command gives the clean file's results."""

import json
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from stored.models.make import KINDS, people

import forwhom as fw
from forwhom.cli import main

TABLE = people(220).round(3).drop(columns=["effect", "arm"])
TABLE["treated"] = TABLE["treated"].map({1: "yes", 0: "no"})
EFFECT = "--treatment treated --outcome change --better higher"
COMMANDS = {
    "analyze": f"analyze FILE {EFFECT} --cluster ward_round",  # too few clusters to search
    "scan": f"scan FILE {EFFECT} --propensity-models logistic",
    "hazard": "hazard FILE --id patient_id --start start --stop stop --event died --n-trees 3",
}
TABLE["ward_round"] = TABLE.index % 8


def continental():
    typed = TABLE.assign(
        treated=TABLE["treated"].mask(TABLE.index < 9, TABLE["treated"].str.title())
    )
    typed = typed.assign(ward=" " + TABLE["ward"], notes="<5").rename(columns={"age": "age "})
    lines = typed.to_csv(sep=";", decimal=",", na_rep="N/A", index=False).splitlines()
    text = "\r\n".join(["Audit, 2020", "", *lines[:9], ";" * 10, *lines[9:], ""])
    Path("audit.csv").write_bytes(text.encode("utf-8-sig"))
    return "audit.csv"


def spss():
    wards = {1: "East", 2: "North", 3: "West"}
    coded = TABLE.assign(
        treated=TABLE["treated"].map({"yes": 1, "no": 2}),
        ward=TABLE["ward"].map({label: code for code, label in wards.items()}),
        crp=TABLE["crp"].fillna(-9),
    )
    labels = {"treated": {1: "yes", 2: "no"}, "ward": wards}
    pyreadstat.write_sav(
        coded, "audit.sav", variable_value_labels=labels, missing_ranges={"crp": [-9]}
    )
    return "audit.sav"


def workbook():
    with pd.ExcelWriter("audit.xlsx") as book:
        pd.DataFrame({"About": ["An audit"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Patients", startrow=2, na_rep="?")
    return "audit.xlsx"


def answers(command, file):
    if command == "predict":
        assert main(["predict", "model.fw", file, "--out", "out.csv"]) == 0
        return pd.read_csv("out.csv").to_dict()
    words = COMMANDS[command].replace("FILE", file).split()
    assert (
        main([*words, "--covariates", "age,crp,ward", "--jobs", "1", "--out", file + ".out"]) == 0
    )
    results = json.loads(Path(f"{file}.out/results.json").read_text(encoding="utf-8"))
    return results | {"notes": None}  # they say which spellings were taken for one


@pytest.mark.parametrize("command", [*COMMANDS, "predict"])
def test_the_same_results_from_each_variant(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fw.save(KINDS["causal_forest"](people(seed=1)), "model.fw")
    TABLE.to_csv("clean.csv", index=False)
    expected = answers(command, "clean.csv")
    for variant in (continental, spss, workbook):
        assert answers(command, variant()) == expected, variant.__name__
