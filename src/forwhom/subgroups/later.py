"""Search the earlier people, and let the later ones alone decide."""

from dataclasses import replace

import numpy as np

from forwhom.adjust.scores import Contrast, Scores
from forwhom.core.estimate import ALPHA
from forwhom.core.parallel import serial_blas
from forwhom.core.regression import least_squares
from forwhom.data.features import Features
from forwhom.subgroups.compare import arm_members, can_judge
from forwhom.subgroups.search import Search, Settings
from forwhom.subgroups.variation import Subgroup, VariationTest, measured

type People = tuple[Scores, Features]


@serial_blas()
def search_then_confirm(earlier: People, later: People, settings: Settings) -> VariationTest:
    """The best rule and the smooth model share the 5%, each tested in the direction found.

    Further rules are tested in turn until one fails. No effect needs correcting for the search.
    """
    search, (scores, features) = Search.of(earlier[0], earlier[1], settings), later
    contrasts, models, cost = scores.contrasts(), search.models(), 2 / settings.share
    subgroups: list[Subgroup] = []
    p_values: list[float] = []
    for pick in search.picks(at_least_one=True):
        own, inside = contrasts[pick.contrast], pick.rule.mask(features)
        arms = arm_members(own)
        if not all(can_judge(own, side, arms, settings.min_cell) for side in (inside, ~inside)):
            break
        found = measured(replace(pick, selection=None), own, features, "all")
        p_values.append(cost * found.difference.scaled(np.sign(pick.z)).p_above_zero())
        if max(p_values) >= ALPHA:
            break
        subgroups.append(replace(found, p_value=max(p_values)))
    smooth = [_ranks(own, m.predict(features)) for own, m in zip(contrasts, models, strict=True)]
    p_value = min([1.0, *p_values[:1], cost * len(smooth) * min(smooth)])
    return VariationTest(p_value, tuple(subgroups), None, (), models)


def _ranks(scores: Contrast, predicted: np.ndarray) -> float:
    """The one-sided p-value of the effect rising with the predictions."""
    y, w = scores.residuals()
    terms = np.column_stack([w, w * (predicted - predicted.mean())])
    slope = least_squares(terms, y, scores.design, ("mean", "slope"), w != 0).estimates.get("slope")
    return slope.p_above_zero() if slope and slope.se > 0 and np.ptp(predicted) > 0 else 1.0
