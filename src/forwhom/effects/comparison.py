"""Several models' predictions, judged on the same held-out people."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from forwhom.adjust.scores import Scores, one_contrast
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import ALPHA, Estimate, estimates_frame
from forwhom.core.multiplicity import Correction, correct
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.seeds import RandomState, to_seed
from forwhom.effects.curves import linearized_area


@dataclass(frozen=True, eq=False, repr=False)
class Agreement(Result):
    """Pearson correlations between predictions. One that is the same for everyone has none."""

    correlations: pd.DataFrame

    @classmethod
    def of(cls, predictions: Mapping[str, np.ndarray], design: Design) -> Agreement:
        varied = {name: each for name, each in predictions.items() if np.ptp(each) > 0}
        centred = np.array([design.linearize(each)[1] for each in varied.values()])
        centred = centred.reshape(len(varied), len(design))
        products = centred * design.weights @ centred.T
        sizes = np.sqrt(products.diagonal())
        matrix = np.clip(products / np.outer(sizes, sizes), -1, 1)
        return cls(pd.DataFrame(matrix, list(varied), list(varied)))

    def to_frame(self) -> pd.DataFrame:
        return self.correlations


@dataclass(frozen=True, eq=False, repr=False)
class LearnerComparison(Result):
    """Each model's Qini per person, and its two-sided p-value `corrected` for their number."""

    qini: dict[str, Estimate]
    corrected: dict[str, float]
    agreement: Agreement

    def finds_responders(self, name: str, alpha: float = ALPHA) -> bool:
        return self.qini[name].estimate > 0 and self.corrected[name] < alpha

    def to_frame(self) -> pd.DataFrame:
        return estimates_frame(self.qini).assign(corrected_p_value=pd.Series(self.corrected))


@serial_blas()
def compare_learners(
    scores: Scores,
    predictions: Mapping[str, Any],
    better: Literal["lower", "higher"],
    *,
    correction: Correction = "romano-wolf",
    random_state: RandomState = 0,
) -> LearnerComparison:
    """Judge several models' predicted effects on the same people, allowing for their number.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    predictions : dict
        Named effects for the people of `scores`, from models of other people.
    better : {"lower", "higher"}
        Which way the outcome is better. For a time to event it speaks of the event, as in
        `analyze`.
    correction : {"romano-wolf", "holm", "bonferroni"}, default "romano-wolf"
        How p-values allow for their number.
    random_state : int, default 0
        The same seed gives the same numbers.

    Returns
    -------
    LearnerComparison
        Each model's Qini, and how far the models agree.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> rivals = {"truth": people["tau"], "guess": X["x4"]}
    >>> list(fw.compare_learners(scores, rivals, better="higher").qini)
    ['truth', 'guess']
    """
    check_row_order(scores=scores, predictions=predictions)
    scores = one_contrast(scores)
    if not predictions:
        raise InputError("Give at least one model's predictions.")
    sign, design = scores.benefit_sign(better), scores.design
    named = {name: np.asarray(each, float) for name, each in predictions.items()}
    areas = [linearized_area(sign * scores.effect, sign * each, design) for each in named.values()]
    qini = {name: design.estimate(*area) for name, area in zip(named, areas, strict=True)}
    covariance = design.covariance(np.column_stack([influence for _, influence in areas]))
    p_values = [each.p_value for each in qini.values()]
    corrected = correct(p_values, covariance, correction, to_seed(random_state)).tolist()
    agreement = Agreement.of(named, design)
    return LearnerComparison(qini, dict(zip(named, corrected, strict=True)), agreement)
