"""Risk against response: whether those most at risk are also those whom treatment helps most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from forwhom.adjust.models import fit_learner
from forwhom.adjust.scores import Scores, one_contrast
from forwhom.cohort.cohort import is_binary
from forwhom.cohort.fitting import TableEstimator, chosen_columns, one_per_row
from forwhom.cohort.order import row_order
from forwhom.core.auc import linearized_auc
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate, critical_value, estimates_frame
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.seeds import RandomState, to_seed
from forwhom.data.features import Features
from forwhom.effects.comparison import Agreement
from forwhom.effects.curves import area_difference, linearized_area
from forwhom.effects.stepwise import select_stepwise
from forwhom.files.columns import numbers


class RiskModel(TableEstimator):
    """L2-penalised logistic regression of a 0/1 outcome, or ridge regression of an amount.

    Parameters
    ----------
    factors : str or list of str, optional
        The columns to read. By default, all.
    stepwise : bool, default False
        Whether to choose among them. `selected_` then has the choice.
    random_state : int, default 0
        The same seed gives the same numbers.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> model = fw.RiskModel(["x0", "x1"]).fit(people, people["y"] > 0)
    >>> model.predict(people).shape
    (300,)
    """

    def __init__(
        self,
        factors: Sequence[str] | None = None,
        *,
        stepwise: bool = False,
        random_state: RandomState = 0,
    ) -> None:
        self.factors = factors
        self.stepwise = stepwise
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, *, sample_weight: Any = None, cluster: Any = None, strata: Any = None
    ) -> Self:
        """People whose `y` is missing are not learnt from."""
        check_row_order(X=X, sample_weight=sample_weight, cluster=cluster, strata=strata)
        features, seed = Features.of(X), to_seed(self.random_state)
        target = numbers(one_per_row(y, X, "y"))
        if not (seen := ~np.isnan(target)).any():
            raise InputError("y is missing for everyone. Give the outcome to predict.")
        design = Design.of(len(target), sample_weight, cluster, strata)
        features = self._choose_order(chosen_columns(features, self.factors, "factors"))
        order = row_order(features, [design.weights, strata, cluster, target])
        order = order[seen[order]]
        features, design, target = features.take(order), design.take(order), target[order]
        self.selected_ = features.names
        if self.stepwise:
            self.selected_ = select_stepwise(features, target, design, seed)
        kind = "linear" if self.selected_ else "constant"
        with serial_blas():
            self.model_ = fit_learner(kind, features.select(self.selected_), target, design, seed)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The chance of the event, or the expected amount."""
        features = self._new_rows(X)
        with serial_blas():
            return self.model_.predict(features.select(self.selected_))


@serial_blas()
def auroc(y: Any, predicted: Any, design: Design | None = None) -> Estimate:
    """The chance that someone with the event is ranked above someone without, ties counting half.

    The error is DeLong's under the design, the interval is made on the logit scale, and the p-value
    tests a half. People whose `y` is missing are left out.

    Parameters
    ----------
    y : array
        Outcomes of 0 and 1.
    predicted : array
        Each person's predicted risk.
    design : Design, optional
        The weights, clusters and strata, such as `scores.design`.

    Returns
    -------
    Estimate
        The area under the ROC curve.

    Examples
    --------
    >>> fw.auroc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).estimate
    0.75
    """
    check_row_order(y=y, predicted=predicted, design=design)
    y, predicted = np.asarray(y, float), np.asarray(predicted, float)
    design, seen = design or Design.of(len(y)), ~np.isnan(y)
    if y.shape != predicted.shape or not np.isfinite(predicted).all():
        raise InputError("Give one finite prediction for each outcome.")
    if not is_binary(y[seen]) or len(np.unique(y[seen & (design.weights > 0)])) < 2:
        raise InputError("An AUROC needs outcomes of 0 and 1, and some of each.")
    area, influence = linearized_auc(predicted, y == 1, y == 0, design)
    excess, df = design.estimate(area - 0.5, influence, seen), design.degrees_of_freedom(seen)
    inside = np.clip(area, 1e-9, 1 - 1e-9)
    margin = critical_value(df) * excess.se / (inside * (1 - inside))
    lower, upper = expit(logit(inside) + np.array([-margin, margin])).tolist()
    p_value = excess.p_value if np.ptp(predicted) > 0 else 1.0
    return Estimate(area, excess.se, min(lower, area), max(upper, area), p_value)


@dataclass(frozen=True, eq=False, repr=False)
class RiskAgainstResponse(Result):
    """The Qini of ranking `by_effect` and `by_risk`, and the paired `difference` between them.

    `correlation` is between predicted risk and predicted benefit, or None if either is flat.
    """

    by_effect: Estimate
    by_risk: Estimate
    difference: Estimate
    correlation: float | None

    def to_frame(self) -> pd.DataFrame:
        names = ("by_effect", "by_risk", "difference")
        return estimates_frame({name: getattr(self, name) for name in names})


@serial_blas()
def risk_against_response(
    scores: Scores, effect: Any, outcome: Any, better: Literal["lower", "higher"]
) -> RiskAgainstResponse:
    """Compare two orders of treating: best predicted `effect`, and worst predicted `outcome`.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    effect : array
        Each person's predicted effect, from a model of other people.
    outcome : array
        Each person's predicted outcome. For a time to event, their event-free time.
    better : {"lower", "higher"}
        Which way the outcome is better. For a time to event it speaks of the event, as in
        `analyze`.

    Returns
    -------
    RiskAgainstResponse
        The Qini of each order, and their paired difference.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> found = fw.risk_against_response(scores, people["tau"], X["x2"], better="higher")
    """
    check_row_order(scores=scores, effect=effect, outcome=outcome)
    scores = one_contrast(scores)
    sign, design = scores.benefit_sign(better), scores.design
    rankings = {"benefit": sign * np.asarray(effect, float), "risk": -sign * np.asarray(outcome)}
    benefit = sign * scores.effect
    areas = [design.estimate(*linearized_area(benefit, r, design)) for r in rankings.values()]
    difference = area_difference(benefit, rankings["benefit"], rankings["risk"], design)
    matrix = Agreement.of(rankings, design).correlations
    correlation = float(matrix.iloc[0, 1]) if len(matrix) == 2 else None
    return RiskAgainstResponse(areas[0], areas[1], difference, correlation)


def better_ranking(
    comparisons: Sequence[RiskAgainstResponse], alpha: float
) -> Literal["effect", "risk"] | None:
    """Ranking by effect must beat every risk model, and loses if any one clearly beats it."""
    gaps = [each.difference for each in comparisons]
    if all(each.estimate > 0 and each.p_value < alpha for each in gaps):
        return "effect"
    loses = any(each.estimate < 0 and each.p_value < alpha / len(gaps) for each in gaps)
    return "risk" if loses else None
