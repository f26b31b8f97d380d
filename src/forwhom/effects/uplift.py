"""The responder paper's uplift curves, and the area under them (AUUC) with a bootstrap interval.

With people in order of predicted benefit, the curve at k is k times the benefit among the first k.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import ArmScores
from forwhom.adjust.scores import Contrast, Scores, one_contrast
from forwhom.core.arguments import check_count
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.jit import kernel
from forwhom.core.parallel import parallel_map, serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.seeds import RandomState, generator, to_seed
from forwhom.effects.curves import MIN_PEOPLE, POINTS, linearized_area

FORMS = ("doubly robust", "inverse probability", "unadjusted")
TRIMS = (0.3, 0.4)
DRAWS_PER_TASK = 50


@dataclass(frozen=True, eq=False, repr=False)
class Uplift(Result):
    """Everything is signed so that more is better. A dose has only the doubly robust form.

    `curves` and `auuc` are totals over the `n` people, so they grow with the study. `qini` is the
    doubly robust area per person. `trimmed[form][share]` leaves out the curve before that share.
    """

    n: int
    shares: np.ndarray
    curves: dict[str, np.ndarray]
    auuc: dict[str, Estimate]
    trimmed: dict[str, dict[float, Estimate]]
    qini: Estimate
    draws: int

    def to_frame(self) -> pd.DataFrame:
        rows = {f"AUUC, {form}": each for form, each in self.auuc.items()}
        for form, areas in self.trimmed.items():
            rows |= {f"AUUC from {share:g}, {form}": each for share, each in areas.items()}
        return estimates_frame({"Qini per person": self.qini, **rows})


@serial_blas()
def uplift(
    scores: Scores,
    predicted: Any,
    better: Literal["lower", "higher"],
    *,
    draws: int = 2000,
    n_jobs: int | None = -1,
    random_state: RandomState = 0,
) -> Uplift:
    """Judge `predicted` effects, which must come from a model of other people, on these scores.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    predicted : array
        Each person's predicted effect, from a model of other people.
    better : {"lower", "higher"}
        Which way the outcome is better. For a time to event it speaks of the event, as in
        `analyze`.
    draws : int, default 2000
        The number of bootstrap draws.
    n_jobs : int, default -1
        Threads to use, or -1 for every core. It changes no number.
    random_state : int, default 0
        The same seed gives the same numbers.

    Returns
    -------
    Uplift
        The uplift curves, their AUUC and the Qini.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> fw.uplift(scores, people["tau"], better="higher", draws=200).n
    300
    """
    check_row_order(scores=scores, predicted=predicted)
    scores = one_contrast(scores)
    check_count("draws", draws, 2)
    sign, design, seed = scores.benefit_sign(better), scores.design, to_seed(random_state)
    priority = sign * np.asarray(predicted, float)
    qini = design.estimate(*linearized_area(sign * scores.effect, priority, design))
    order = np.argsort(-priority, kind="stable")
    ends = np.append(np.diff(priority[order]) != 0, True)
    terms, starts = _terms(scores, sign)[order], np.array([0.0, *TRIMS])

    def some_draws(first: int) -> list[np.ndarray]:
        rng, count = generator(seed, "uplift", first), min(DRAWS_PER_TASK, draws - first)
        redrawn = (design.resample(rng)[order] for _ in range(count))
        return [_areas(_curves(weights, terms, ends), starts, len(order)) for weights in redrawn]

    points = _curves(design.weights[order], terms, ends)
    areas = _areas(points, starts, len(order))
    drawn = parallel_map(some_draws, range(0, draws, DRAWS_PER_TASK), n_jobs)
    errors, df = np.concatenate(drawn).std(axis=0, ddof=1), design.degrees_of_freedom()
    shares = np.linspace(0, 1, int(np.clip(len(order) // MIN_PEOPLE, 1, POINTS)) + 1)
    curves, auuc, trimmed = {}, {}, {}
    for k, form in enumerate(FORMS[: 1 + terms[:, 1:].any() * 2]):
        curves[form] = np.interp(shares * len(order), points[:, 3], points[:, k])
        auuc[form], *rest = (
            Estimate.from_se(*e, df) for e in zip(areas[k], errors[k], strict=True)
        )
        trimmed[form] = dict(zip(TRIMS, rest, strict=True))
    return Uplift(len(order), shares, curves, auuc, trimmed, qini, draws)


def _terms(scores: Contrast, sign: int) -> np.ndarray:
    """The score; then for each ratio form and each arm, a weighted outcome and its weight."""
    terms = np.zeros((len(scores), 9))
    terms[:, 0] = sign * scores.effect
    if isinstance(scores, ArmScores):
        own = scores.own_arm[:, ::-1]
        terms[:, 2::2] = np.hstack([own / scores.propensity[:, ::-1], own])
        terms[:, 1::2] = terms[:, 2::2] * (sign * scores.outcome)[:, None]
    return terms


@kernel
def _curves(weights, terms, ends):  # type: ignore[no-untyped-def]
    """The three curves and k, at zero and wherever a run of ties `ends`.

    A ratio form is zero until both arms have appeared.
    """
    points, sums = np.zeros((len(weights) + 1, 4)), np.zeros(9)
    k, last = 0.0, 0
    for i in range(len(weights)):
        k += weights[i]
        for j in range(9):
            sums[j] += weights[i] * terms[i, j]
        if ends[i] and k > points[last, 3]:
            last += 1
            points[last, 0], points[last, 3] = sums[0], k
            for form in (1, 2):
                at = 4 * form - 3
                if sums[at + 1] > 0 and sums[at + 3] > 0:
                    points[last, form] = k * (sums[at] / sums[at + 1] - sums[at + 2] / sums[at + 3])
    return points[: last + 1]


@kernel
def _areas(points, starts, n):  # type: ignore[no-untyped-def]
    """Forms by starts: the area between each curve and its baseline, for a study of n people."""
    areas, total = np.zeros((3, len(starts))), max(points[-1, 3], 1e-300)
    for form in range(3):
        slope = points[-1, form] / total
        area, s = 0.0, len(starts) - 1
        for i in range(len(points) - 1, 0, -1):
            left, right = points[i - 1, 3], points[i, 3]
            before, after = points[i - 1, form] - slope * left, points[i, form] - slope * right
            while s >= 0 and starts[s] * total >= left:
                part = right - starts[s] * total
                areas[form, s] = area + part * (
                    after + (before - after) * part / (right - left) / 2
                )
                s -= 1
            area += (before + after) * (right - left) / 2
        for s in range(len(starts)):
            areas[form, s] *= n / total**2
        # The paper's formula sums the curve at whole people, which adds half the average effect.
        areas[form, 0] += slope / 2
    return areas
