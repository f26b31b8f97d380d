from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forwhom.core.errors import InputError
from forwhom.study.options import AnalyzeOptions

REQUIRED = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": ["a"]}


@pytest.mark.parametrize(
    ("name", "given", "understood"),
    [
        *[("treated", one, "1") for one in (1, 1.0, np.int64(1), "1")],
        ("event", np.True_, "True"),
        ("covariates", "a, b", ["a", "b"]),
        ("covariates", '"a, b",c', ["a, b", "c"]),
        ("covariates", pd.Index(["b", "a"]), ["b", "a"]),
        ("covariates", {"b", "a"}, ["a", "b"]),
        ("covariates", range(2), ["0", "1"]),
        ("groups", None, []),
        ("missing", -99, ["-99"]),
        ("recode", "crp:<0,5=0,25", ["crp:<0,5=0,25"]),
        ("propensity", "0.5", 0.5),
        ("propensity", "chance", "chance"),
        ("cost", "A=1,B=2.5", {"A": 1.0, "B": 2.5}),
        ("cost", {2: 1}, {"2": 1.0}),
        ("seed", np.int64(3), 3),
    ],
)
def test_natural_values_are_understood(name, given, understood):
    assert getattr(AnalyzeOptions.parse(REQUIRED | {name: given}), name) == understood


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (REQUIRED | {"covariate": ["a"]}, "Did you mean 'covariates'"),
        (REQUIRED | {"better": "less"}, "'lower' or 'higher'"),
        (REQUIRED | {"budget": 30}, "--budget cannot be 30"),
        (REQUIRED | {"horizon": float("inf")}, "--horizon"),
        (REQUIRED | {"treatment": pd.Series([0, 1])}, "--treatment"),
        (REQUIRED | {"weights": np.ones(3)}, "--weights"),
        ({"treatment": "w", "outcome": "y", "covariates": "a"}, "--better is required"),
    ],
)
def test_a_fault_names_its_option(options, message):
    with pytest.raises(InputError, match=message):
        AnalyzeOptions.parse(options)


def test_the_manual_has_every_option():
    docs = Path(__file__).parents[2] / "docs"
    text = "".join((docs / page).read_text("utf-8") for page in ("options.md", "input.md"))
    flags = (f"--{name.replace('_', '-')}" for name in AnalyzeOptions.model_fields)
    assert [flag for flag in flags if flag not in text] == []
