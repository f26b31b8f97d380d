"""Public data that come with forwhom. Their terms are in the notices in `datasets`."""

from pathlib import Path
from typing import Any

import pandas as pd

NHEFS = Path(__file__).with_name("datasets") / "nhefs.parquet"
NHEFS_COVARIATES = [
    *("sex", "race", "age", "education"),
    *("smokeintensity", "smokeyrs", "exercise", "active", "wt71"),
]
NHEFS_STUDY: dict[str, Any] = {
    "treatment": "qsmk",
    "outcome": "wt82_71",
    "better": "lower",
    "covariates": NHEFS_COVARIATES,
    "groups": ["sex", "exercise"],
}


def nhefs() -> pd.DataFrame:
    """1,629 smokers examined in 1971 and again in 1982, with labels in `attrs["labels"]`.

    `qsmk` is 1 for those who quit in between, `wt82_71` is their weight gain in kg, and `death`
    is 1 for a death by 1992. `NHEFS_COVARIATES` were all recorded in 1971.
    """
    return pd.read_parquet(NHEFS)
