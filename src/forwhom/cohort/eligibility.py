"""Who may be in the study, by a written rule, with each criterion counted."""

from dataclasses import replace

import numpy as np
import pandas as pd

from forwhom.cohort.written import criteria, meets_rule, rule_columns
from forwhom.core.design import Design
from forwhom.data.features import Features
from forwhom.files.columns import require_columns


def ineligible(table: pd.DataFrame, rule: str) -> dict[str, np.ndarray]:
    """For each criterion, the rows that do not meet it. A missing value meets none."""
    names = rule_columns(rule)
    require_columns(table.columns, names)
    named = table[names]
    for name in named.select_dtypes(["datetime", "datetimetz"]):
        named[name] = named[name].dt.strftime("%Y%m%d").astype(float)
    features = Features.of(named)
    return {f"did not meet {each}": ~meets_rule(each, features) for each in criteria(rule)}


def as_domain(
    design: Design, survey: pd.DataFrame, rows: np.ndarray, cluster: str | None, strata: str | None
) -> Design:
    """The `design` of some `rows` of a survey, with the clusters that hold none of them.

    Whether a cluster has anyone eligible is chance too, and the variance must count it.
    """
    stratum = pd.factorize(survey[strata])[0] if strata else np.zeros(len(survey), np.intp)
    unit = pd.factorize(survey[cluster])[0] if cluster else np.arange(len(survey))
    units = pd.Series(unit).where(unit >= 0).groupby(stratum).transform("nunique").to_numpy()
    present = np.bincount(design.cluster_strata)[design.strata]
    return replace(design, empty_clusters=units[rows].astype(np.intp) - present)
