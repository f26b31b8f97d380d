"""The effect in each of several groups, and whether it differs between them."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import ArmScores
from forwhom.adjust.scores import Contrast, Scores, Target, one_contrast
from forwhom.cohort.fitting import one_per_row
from forwhom.core.estimate import ALPHA, Estimate, estimates_frame
from forwhom.core.multiplicity import Correction, correct, joint_test
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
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
class GroupDifference:
    """The `first` group's effect less the `second`'s. Only `corrected_p` is corrected."""

    first: str
    second: str
    difference: Estimate
    corrected_p: float


@dataclass(frozen=True, eq=False, repr=False)
class GroupEffects(Result):
    """`p_value` tests that the effect is the same in all groups, and `ratio_p_value` that the risk
    ratio is. Each is None where fewer than two groups can be judged. `trend` is the change in the
    effect from one group to the next, where three or more have an order.
    """

    name: str
    groups: tuple[Group, ...]
    p_value: float | None
    ratio_p_value: float | None
    contrasts: tuple[GroupDifference, ...]
    correction: Correction
    trend: Estimate | None = None

    @property
    def either_p_value(self) -> float | None:
        """Of any difference or a trend, allowing for the two tests by Simes's rule."""
        if self.p_value is None or self.trend is None:
            return self.p_value
        smaller, larger = sorted((self.p_value, self.trend.p_value))
        return min(2 * smaller, larger)

    @property
    def ratios_differ(self) -> bool:
        return self.ratio_p_value is not None and self.ratio_p_value < ALPHA

    @property
    def effects(self) -> dict[str, Estimate]:
        return {group.label: group.effect for group in self.groups if group.effect}

    @property
    def has_ratios(self) -> bool:
        return any(group.ratio for group in self.groups)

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
    """Effects by a column with one value for each person. Numbers are cut into ranges.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    groups : array
        Each person's group.
    correction : {"romano-wolf", "holm", "bonferroni"}, default "romano-wolf"
        How p-values allow for their number.
    seed : int, default 0
        The same seed gives the same numbers.

    Returns
    -------
    GroupEffects
        Each group's effect, and their contrasts.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> len(fw.group_effects(scores, X["x0"] > 0.5).to_frame())
    2
    """
    check_row_order(scores=scores, groups=groups)
    column = Features.of(one_per_row(groups, one_contrast(scores).effect, "groups").to_frame())
    return compare_groups(scores, by_column(column, column.names[0]), correction, seed)


@serial_blas()
def effects_by_baseline_risk(
    scores: Scores,
    correction: Correction = "romano-wolf",
    seed: int = 0,
    min_size: int = 11,
    target: Target = "all",
) -> GroupEffects:
    """Effects by quarter of the outcome expected without treatment, from others' outcomes alone.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    correction : {"romano-wolf", "holm", "bonferroni"}, default "romano-wolf"
        How p-values allow for their number.
    seed : int, default 0
        The same seed gives the same numbers.
    min_size : int, default 11
        The fewest people for whom an effect is given.
    target : {"all", "treated", "untreated", "overlap"}, default "all"
        The population that the effect is for.

    Returns
    -------
    GroupEffects
        Each quarter's effect, and their contrasts.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> len(fw.effects_by_baseline_risk(scores).to_frame())
    4
    """
    baseline, weights = one_contrast(scores).baseline, scores.design.weights
    grouping = by_rank("Baseline risk", QUARTILES, baseline, scores.folds, weights, seed)
    return compare_groups(scores, grouping, correction, seed, min_size, target)


def compare_groups(
    scores: Scores,
    grouping: Grouping,
    correction: Correction = "romano-wolf",
    seed: int = 0,
    min_size: int = 11,
    target: Target = "all",
) -> GroupEffects:
    """The grouping must owe nothing to these people's outcomes."""
    scores = one_contrast(scores)
    arms = arm_members(scores)
    masks = {
        k: where
        for k in range(len(grouping.labels))
        if can_judge(scores, where := grouping.codes == k, arms, min_size)
    }
    effects = [scores.linearized(target, where) for where in masks.values()]
    df = np.array([scores.degrees_of_freedom(where) for where in masks.values()])
    values = np.array([value for value, _ in effects])
    covariance = _covariance(scores, [influence for _, influence in effects])
    covariance += np.diag([scores.unseen_events(where) for where in masks.values()])

    sizes = np.bincount(grouping.codes[scores.observed] + 1, minlength=len(grouping.labels) + 1)
    groups = [Group(*pair) for pair in zip(grouping.labels, sizes[1:].tolist(), strict=True)]
    for j, (k, where) in enumerate(masks.items()):
        effect = Estimate.from_se(values[j], np.sqrt(covariance[j, j]), df[j])
        groups[k] = Group(
            groups[k].label,
            groups[k].size,
            effect.within(*scores.effect_bounds),
            scores.levels(target, where),
            scores.ratio(target, where),
        )
    found = (scores.log_ratio(target, where) for where in masks.values())
    ratios = {j: each for j, each in enumerate(found) if each}
    log_ratios = np.array([value for value, _ in ratios.values()])
    errors = _covariance(scores, [influence for _, influence in ratios.values()])
    labels = [grouping.labels[k] for k in masks]
    return GroupEffects(
        grouping.name,
        tuple(groups),
        _all_equal(scores, values, covariance, df),
        _all_equal(scores, log_ratios, errors, df[list(ratios)]),
        _contrasts(labels, values, covariance, df, correction, seed),
        correction,
        _trend(np.array([k for k in masks if k < grouping.n_ordered]), values, covariance, df),
    )


def arm_members(scores: Contrast) -> np.ndarray:
    """Who is in each of the two arms. For a dose, who got less than expected and who got more."""
    if isinstance(scores, ArmScores):
        sides = scores.own_arm.T
    else:
        surprise = scores.residuals()[1]
        sides = np.array([surprise < 0, surprise > 0])
    return sides & (scores.design.weights > 0) & scores.observed


def can_judge(scores: Scores, where: np.ndarray, arms: np.ndarray, min_size: int) -> bool:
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


def _trend(
    places: np.ndarray, values: np.ndarray, covariance: np.ndarray, df: np.ndarray
) -> Estimate | None:
    """The slope through the first groups, at these `places`, each counting by its precision."""
    n = len(places)
    if n < 3 or not (variances := np.diag(covariance)[:n]).all():
        return None
    pull = (places - np.average(places, weights=1 / variances)) / variances
    pull /= pull @ places
    return Estimate.from_se(
        pull @ values[:n], np.sqrt(pull @ covariance[:n, :n] @ pull), df[:n].min()
    )


def _contrasts(
    labels: list[str],
    values: np.ndarray,
    covariance: np.ndarray,
    df: np.ndarray,
    correction: Correction,
    seed: int,
) -> tuple[GroupDifference, ...]:
    if len(labels) < 2:
        return ()
    earlier, later = np.transpose(list(combinations(range(len(labels)), 2)))
    pairs = np.eye(len(labels))[later] - np.eye(len(labels))[earlier]
    joint = pairs @ covariance @ pairs.T
    parts = pairs @ values, np.sqrt(np.diag(joint).clip(min=0)), np.minimum(df[earlier], df[later])
    differences = [Estimate.from_se(*each) for each in zip(*parts, strict=True)]
    corrected = correct([each.p_value for each in differences], joint, correction, seed)
    rows = zip(later, earlier, differences, corrected.tolist(), strict=True)
    return tuple(
        GroupDifference(labels[a], labels[b], difference, p) for a, b, difference, p in rows
    )
