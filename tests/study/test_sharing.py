"""A whole study's output folder, from data with awkward labels and a few of everything."""

import csv
import json
import re
import socket
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import forwhom as fw

ROWS, NO_OUTCOME, NO_TREATMENT = 1_517, 4, 3
N = ROWS - NO_OUTCOME - NO_TREATMENT
OUTLIER, RARE_LEVEL = 987_654.0, "Ward of three"
AGE, WARD, DRUG = "<i>age</i> $x^2$", "=ward", "@drug & co"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng = np.random.default_rng(0)
    age, ward = rng.normal(60, 10, ROWS), rng.choice(["-east", "+west", "$1 to $5"], ROWS)
    drug = 1.0 * (rng.random(ROWS) < 0.5)
    pain = drug * np.where(age > 60, -3, 1) + rng.normal(size=ROWS)
    table = pd.DataFrame({AGE: age, WARD: ward, DRUG: drug, "pain": pain, "crp": rng.random(ROWS)})
    table.loc[: NO_OUTCOME - 1, "pain"] = table.loc[10 : 9 + NO_TREATMENT, DRUG] = np.nan
    table.loc[20:22, WARD], table.loc[30, "crp"], table.loc[40:44, "crp"] = (
        RARE_LEVEL,
        OUTLIER,
        np.nan,
    )
    roles = {"treatment": DRUG, "outcome": "pain", "better": "lower", "groups": [WARD]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
        return fw.analyze(table, **roles, covariates="all").save(tmp_path_factory.mktemp("out"))


def tables(folder):
    for path in folder.glob("tables/*.csv"):
        yield list(csv.reader(path.read_text("utf-8-sig").splitlines()))


def counts_in(value, key=""):
    if isinstance(value, dict):
        return [n for name, each in value.items() for n in counts_in(each, f"{key}/{name}")]
    if isinstance(value, list):
        return [n for each in value for n in counts_in(each, key)]
    return [value] if type(value) is int and re.search("people|events|flow|/n$", key) else []


def test_no_count_is_small_or_a_few_away_from_n(folder):
    results = json.loads((folder / "results.json").read_text("utf-8"))
    assert results["n"] == N
    assert results["heterogeneity"]["p_value"] < 0.01  # so that every section has findings to show
    lists = [counts_in(results)]
    for heading, *rows in tables(folder):
        for j in (j for j, name in enumerate(heading) if name in ("People", "Events")):
            lists.append([int(row[j]) for row in rows if row[j].isdigit()])
    assert len(lists) > 3
    for counts in lists:
        assert [n for n in [*counts, sum(counts)] if 0 < n < 11 or 0 < abs(n - N) < 11] == []


def test_nobody_can_be_picked_out_by_a_value(folder):
    for path in [folder / "report.html", folder / "results.json", *folder.glob("*/*")]:
        assert not re.search(rf"987,?654\b|{RARE_LEVEL}", path.read_text("utf-8")), path.name


def test_labels_stay_text(folder):
    html = (folder / "report.html").read_text("utf-8")
    assert "<i>" not in html
    assert "&lt;i&gt;age" in html
    drawn = {
        text
        for path in folder.glob("figures/*")
        for text in ElementTree.parse(path).getroot().itertext()
    }
    assert AGE in drawn
    cells = [cell for rows in tables(folder) for row in rows for cell in row]
    assert f"'{WARD}" in cells
    assert [cell for cell in cells if re.match(r"\s*([=+@]|-\D)", cell)] == []
