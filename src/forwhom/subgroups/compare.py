"""The effect in each of several groups, and whether it differs between them."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.average import risk_ratio
from forwhom.adjust.scores import Scores
from forwhom.cohort.fitting import one_per_row
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.multiplicity import Correction, correct, joint_test
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.data.features import Features
from forwhom.subgroups.ranges import Grouping, by_column, by_rank

# With less than this, a group's spread says too little about its error for an interval to hold.
MIN_PER_ARM, MIN_CLUSTERS = 10, 5

QUARTILES = ("lowest quarter", "second quarter", "third quarter", "highest quarter")


@dataclass(frozen=True)
class Group:
    """`size` counts people with an outcome. A group too small to judge has no `effect`.

    `means` are its outcomes if untreated and if treated, and `ratio` is that of two risks.
    """

    label: str
    size: int
    effect: Estimate | None = None
    means: tuple[Estimate, ...] = ()
    ratio: Estimate | None = None


@dataclass(frozen=True)
class Contrast:
    """The `first` group's effect less the `second`'s. Only `corrected_p` is corrected."""

    first: str
    second: str
    difference: Estimate
    corrected_p: float


@dataclass(frozen=True, eq=False, repr=False)
class GroupEffects(Result):
    """`p_value` tests that the effect is the same in all groups, and `ratio_p_value` that the risk
    ratio is. Each is None where fewer than two groups can be judged.
    """

    name: str
    groups: tuple[Group, ...]
    p_value: float | None
    ratio_p_value: float | None
    contrasts: tuple[Contrast, ...]
    correction: Correction

    @property
    def effects(self) -> dict[str, Estimate]:
        return {group.label: group.effect for group in self.groups if group.effect}

    def to_frame(self) -> pd.DataFrame:
        sizes = pd.Series({group.label: group.size for group in self.groups}, name="people")
        return pd.concat([sizes, estimates_frame(self.effects)], axis=1).rename_axis(self.name)

    def contrasts_frame(self) -> pd.DataFrame:
        pairs = {f"{each.first} - {each.second}": each.difference for each in self.contrasts}
        return estimates_frame(pairs).assign(corrected_p=[c.corrected_p for c in self.contrasts])


@serial_blas()
def group_effects(
    scores: Scores, groups: Any, correction: Correction = "romano-wolf", seed: int = 0
) -> GroupEffects:
    """Effects by a column with one value for each person. Numbers are cut into ranges."""
    column = Features.of(one_per_row(groups, scores.values, "groups").to_frame())
    return compare_groups(scores, by_column(column, column.names[0]), correction, seed)


@serial_blas()
def effects_by_baseline_risk(
    scores: Scores, correction: Correction = "romano-wolf", seed: int = 0, min_size: int = 11
) -> GroupEffects:
    """Effects by quarter of the outcome expected without treatment, from others' outcomes alone."""
    ranked = (scores.expected[:, 0], scores.folds, scores.design.weights, seed)
    grouping = by_rank("Baseline risk", QUARTILES, *ranked)
    return compare_groups(scores, grouping, correction, seed, min_size)


def compare_groups(
    scores: Scores,
    grouping: Grouping,
    correction: Correction = "romano-wolf",
    seed: int = 0,
    min_size: int = 11,
) -> GroupEffects:
    """The grouping must owe nothing to these people's outcomes."""
    arms, is_risk = arm_members(scores), scores.kind == "binary" and not scores.is_dose
    masks = {
        k: where
        for k in range(len(grouping.labels))
        if _can_judge(scores, where := grouping.codes == k, arms, min_size)
    }
    means = [[scores.arm_mean(arm, where=where) for arm in (0, 1)] for where in masks.values()]
    df = np.array([scores.degrees_of_freedom((0, 1), where) for where in masks.values()])
    values = np.array([treated[0] - base[0] for base, treated in means])
    covariance = _covariance(scores, [treated[1] - base[1] for base, treated in means])
    covariance += np.diag([scores.unseen_events((0, 1), where) for where in masks.values()])

    sizes = np.bincount(grouping.codes[scores.observed] + 1, minlength=len(grouping.labels) + 1)
    groups = [Group(*pair) for pair in zip(grouping.labels, sizes[1:].tolist(), strict=True)]
    for j, (k, where) in enumerate(masks.items()):
        effect = Estimate.from_se(values[j], np.sqrt(covariance[j, j]), df[j])
        levels = [scores.estimate(*means[j][arm], (arm,), where) for arm in (0, 1)]
        groups[k] = Group(
            groups[k].label,
            groups[k].size,
            effect.within(*scores.effect_bounds),
            () if scores.is_dose else tuple(levels),
            risk_ratio(scores, where=where) if is_risk else None,
        )
    with_ratio = [j for j, k in enumerate(masks) if groups[k].ratio]
    ratios = [means[j] for j in with_ratio]
    log_ratios = np.log([treated[0] / base[0] for base, treated in ratios])
    errors = _covariance(scores, [one[1] / one[0] - base[1] / base[0] for base, one in ratios])
    labels = [grouping.labels[k] for k in masks]
    return GroupEffects(
        grouping.name,
        tuple(groups),
        _all_equal(scores, values, covariance, df),
        _all_equal(scores, log_ratios, errors, df[with_ratio]),
        _contrasts(labels, values, covariance, df, correction, seed),
        correction,
    )


def arm_members(scores: Scores) -> np.ndarray:
    """Who is in each of the two arms. For a dose, who got less than expected and who got more."""
    surprise = scores.residuals()[1]
    return np.array([surprise < 0, surprise > 0]) & (scores.design.weights > 0) & scores.observed


def _can_judge(scores: Scores, where: np.ndarray, arms: np.ndarray, min_size: int) -> bool:
    design = scores.design
    n_clusters = design.count_clusters(where & (design.weights > 0))
    per_arm, size = (arms & where).sum(axis=1).min(), (where & scores.observed).sum()
    return bool(per_arm >= MIN_PER_ARM and size >= min_size and n_clusters >= MIN_CLUSTERS)


def _covariance(scores: Scores, influences: list[np.ndarray]) -> np.ndarray:
    return scores.design.covariance(np.transpose(influences)) if influences else np.empty((0, 0))


def _all_equal(
    scores: Scores, values: np.ndarray, covariance: np.ndarray, df: np.ndarray
) -> float | None:
    if len(values) < 2:
        return None
    steps = np.diff(np.eye(len(values)), axis=0)
    # As in Welch's test, it is the small groups that limit how well the variances are known.
    welch = len(steps) + len(df) ** 2 / (3 * np.sum(1 / df))
    pooled = min(welch, scores.design.degrees_of_freedom())
    return joint_test(steps @ values, steps @ covariance @ steps.T, pooled)


def _contrasts(
    labels: list[str],
    values: np.ndarray,
    covariance: np.ndarray,
    df: np.ndarray,
    correction: Correction,
    seed: int,
) -> tuple[Contrast, ...]:
    if len(labels) < 2:
        return ()
    earlier, later = np.transpose(list(combinations(range(len(labels)), 2)))
    pairs = np.eye(len(labels))[later] - np.eye(len(labels))[earlier]
    joint = pairs @ covariance @ pairs.T
    parts = pairs @ values, np.sqrt(np.diag(joint).clip(min=0)), np.minimum(df[earlier], df[later])
    differences = [Estimate.from_se(*each) for each in zip(*parts, strict=True)]
    corrected = correct([each.p_value for each in differences], joint, correction, seed)
    rows = zip(later, earlier, differences, corrected.tolist(), strict=True)
    return tuple(Contrast(labels[a], labels[b], difference, p) for a, b, difference, p in rows)
