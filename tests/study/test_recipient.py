"""Plays someone who is handed an output folder, and tries to learn what it hides."""

import csv
import io
import json
import re
import zipfile
from itertools import product

import numpy as np
import pandas as pd
import pytest

import forwhom as fw

SECRETS = ("Zebra ward", "Quagga unit")


def small_study(seed):
    """A trial or not, in which the treated arm has a few events, and a few people of one kind."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(220, 420))
    drug = (rng.random(n) < rng.uniform(0.35, 0.6)) * 1
    table = pd.DataFrame(
        {
            "drug": drug,
            "age": rng.normal(60, 10, n).round(1),
            "ward": rng.choice(["East", "West"], n).astype(object),
            "blood": rng.choice(["A", "B", "O"], n).astype(object),
            "died": (rng.random(n) < 0.25) * (1 - drug),
            "days": rng.uniform(20, 340, n).round(3),
        }
    )
    treated, untreated = (rng.permutation(np.flatnonzero(drug == k)) for k in (1, 0))
    table.loc[treated[: rng.integers(2, 10)], "died"] = 1
    table.loc[[treated[-1], untreated[-1]], "ward"] = SECRETS
    table.loc[[*treated[10 : 10 + rng.integers(1, 9)], *untreated[:25]], "blood"] = "AB"
    return table


def texts_of(folder):
    found = {}
    for path in (each for each in folder.rglob("*") if each.is_file()):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                found[path.name] = b"".join(map(archive.read, archive.namelist())).decode("latin-1")
        else:
            found[path.name] = path.read_text("utf-8-sig")
    return found


def table_one(texts):
    """By row, the counts of the untreated, the treated and everyone. None where hidden."""

    def count(cell):
        return None if cell == "*" else int(cell.split()[0].replace(",", ""))

    rows = list(csv.reader(io.StringIO(texts["characteristics.csv"])))[1:]
    is_counts = re.compile(r"\*|[\d,]+( \([\d.]+\))?")
    return {r[0]: [*map(count, r[1:])] for r in rows if all(map(is_counts.fullmatch, r[1:]))}


def exact_numbers(texts):
    """Every figure with enough digits to tell one count from the next."""
    pages = (text for name, text in texts.items() if name.endswith((".csv", ".json")))
    return np.array([float(x) for text in pages for x in re.findall(r"-?\d+\.\d{4,}", text)] or [9])


def possible_events(texts):
    """The treated arm's counts of events that agree with all that is printed."""
    rows, results = table_one(texts), json.loads(texts["results.json"])
    n0, n1, _ = rows["People"]
    shown = next((v for k, v in rows.items() if k.startswith("Outcome")), [None] * 3)
    crude, average = results["crude"], results["average"]
    possible = set()
    for e0, e1 in product(range(n0 + 1), range(1, 11)):
        gap = e1 / n1 - e0 / n0
        agrees = all(
            told in (None, own) for told, own in zip(shown, (e0, e1, e0 + e1), strict=True)
        )
        agrees &= crude is None or abs(gap - crude["estimate"]) < 1e-9
        # A shrewd recipient takes the adjusted effect for the crude one, to its last digit.
        agrees &= abs(gap - average["estimate"]) < 0.02
        possible |= {e1} if agrees else set()
    return possible


def possible_rare_group(texts):
    """The counts of treated people with blood AB that agree with Table 1 and with balance."""
    rows, balance = table_one(texts), json.loads(texts["results.json"])["balance"]
    assert not [each for each in balance if each["term"].startswith("blood")]
    assert "blood" not in texts.get("correlations.svg", "") + texts.get("balance.svg", "")
    levels = [rows[name] for name in ("A", "AB", "B", "O") if name in rows]
    hidden = [row for row in levels if row[1] is None]
    left = rows["People"][1] - sum(row[1] or 0 for row in levels)
    assert rows["AB"][1] is None and (rows["AB"][0] is None or rows["AB"][2] is None)
    return {k for k in range(1, 11) if len(hidden) > 1 and k <= left}


@pytest.mark.parametrize("seed", range(8))
def test_no_hidden_count_is_fixed_and_no_rare_label_appears(seed, tmp_path):
    table = small_study(seed)
    options = [{}, {"groups": "ward,blood"}, {"propensity": round(table["drug"].mean(), 2)}]
    options += [{"time": "days", "horizon": 250, "treated_at_start": True}]
    study = fw.analyze(
        table,
        treatment="drug",
        outcome="died",
        better="lower",
        covariates="age,ward,blood",
        jobs=1,
        **options[seed % 4],
    )
    study.save(tmp_path)
    if not study.too_small:
        fw.save(study.model, tmp_path / "model.fw")
    texts = texts_of(tmp_path)
    assert not [name for name, text in texts.items() if any(each in text for each in SECRETS)]
    assert len(possible_rare_group(texts)) > 3
    if seed % 4 < 3:
        assert len(possible_events(texts)) > 3
    risks = table.groupby("drug")["died"].mean()
    telling = [risks[1], risks[0], risks[1] - risks[0], table["died"].mean()]
    telling += list(table.loc[table["died"] == 1, "days"])
    assert not np.isclose(exact_numbers(texts)[:, None], telling, rtol=0, atol=1e-7).any()
    assert "--min-cell 0" in texts["report.html"]


def test_without_a_least_count_everything_is_shown(tmp_path):
    table = small_study(0)
    roles = {"treatment": "drug", "outcome": "died", "better": "lower", "covariates": "age,ward"}
    texts = texts_of(fw.analyze(table, **roles, min_cell=0, jobs=1).save(tmp_path))
    assert possible_events(texts) == {table.loc[table["drug"] == 1, "died"].sum()}
    assert SECRETS[0] in texts["report.html"]
