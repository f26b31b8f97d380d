"""The marginal hazard ratio: Cox's equation, solved on the adjusted curves of two arms.

It is thereby robust to confounding and to censoring as the curves are, and it compares everyone
treated with everyone untreated. Each stretch of time counts by how many were followed in it.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import optimize

from forwhom.adjust.scores import Linearized
from forwhom.adjust.survival_curves import Incidence, RiskPath
from forwhom.core.design import Design
from forwhom.core.estimate import ALPHA, Estimate

FEWEST_EVENTS = 10  # in each half of follow-up, for the halves to be compared
_WIDEST, _NUDGE = 8.0, 1e-7


@dataclass(frozen=True, eq=False)
class HazardRatio:
    """Of the event, among those who have had none of any kind, up to the horizon.

    `halves` are the ratios before and after the time `split`, and `p_value` tests their equality.
    """

    adjusted: Estimate
    crude: Estimate | None
    split: float | None = None
    halves: tuple[Estimate, ...] = ()
    p_value: float | None = None

    @property
    def is_changing(self) -> bool:
        return self.p_value is not None and self.p_value < ALPHA


def hazard_ratio(
    incidence: Incidence, own: RiskPath, every: RiskPath, arm: int, sampled: Design
) -> HazardRatio | None:
    """`own` is the event's path and `every` that of any event. None if an arm had no event."""
    scores, exits, times = (
        incidence.scores.contrast(arm),
        incidence.exits,
        incidence.forecasts.times,
    )
    design, pair, members = scores.design, [0, arm], scores.own_arm.T
    had = incidence.counted(own.causes)
    events = np.array([np.sort(exits.time[had & m]).searchsorted(times, "right") for m in members])
    risks = np.array([own.means[pair], every.means[pair]])
    stretches = pairwise(np.append(0, times))
    present = [members @ (design.weights * exits.person_time(a, b)) / (b - a) for a, b in stretches]
    followed = np.transpose(present) / _at_risk(risks[1])

    def solve(counted: np.ndarray) -> Linearized | None:
        if (found := _solve(risks, followed * counted)) is None:
            return None
        paths = zip((own, every), found[1].astype(np.float32), strict=True)
        parts = (slopes[k] @ path.influence[pair[k]] for path, slopes in paths for k in (0, 1))
        return found[0], np.sum(list(parts), axis=0, dtype=float)

    def interval(value: float, influence: np.ndarray) -> Estimate:
        se = np.sqrt(design.covariance(influence)[0, 0])
        return Estimate.from_se(value, se, scores.degrees_of_freedom())

    if not events[:, -1].all() or (whole := solve(times > 0)) is None:
        return None
    adjusted, crude = interval(*whole).exp(), exits.hazard_ratio(scores.received, sampled)
    k = int(abs(events.sum(axis=0) - events[:, -1].sum() / 2).argmin())
    counts = np.array([events[:, k], events[:, -1] - events[:, k]])
    early, late = solve(times <= times[k]), solve(times > times[k])
    if not (early and late and counts.all() and counts.sum(axis=1).min() >= FEWEST_EVENTS):
        return HazardRatio(adjusted, crude)
    change = interval(late[0] - early[0], late[1] - early[1])
    halves = interval(*early).exp(), interval(*late).exp()
    return HazardRatio(adjusted, crude, float(times[k]), halves, change.p_value)


def _at_risk(any_event: np.ndarray) -> np.ndarray:
    """Mean survival over each stretch, at an even hazard: the logarithmic mean of its two ends."""
    after = (1 - any_event).clip(min=1e-3)
    before = np.column_stack([np.ones(len(after)), after[:, :-1]])
    fall = np.log(before / after)
    return after * np.divide(np.expm1(fall), fall, out=np.ones_like(fall), where=fall != 0)


def _solve(risks: np.ndarray, followed: np.ndarray) -> tuple[float, np.ndarray] | None:
    """The log hazard ratio, and its slope in each of `risks`: two paths by two arms by times."""

    def score(log_ratio: float, risks: np.ndarray) -> float:
        events, at_risk = followed * np.diff(risks[0], prepend=0), followed * _at_risk(risks[1])
        treated = at_risk[1] * np.exp(log_ratio)
        return events[1].sum() - events.sum(axis=0) @ (treated / (at_risk[0] + treated + 1e-300))

    if not score(-_WIDEST, risks) > 0 > score(_WIDEST, risks):
        return None
    root = optimize.brentq(score, -_WIDEST, _WIDEST, (risks,))
    at_root, nudges = score(root, risks), _NUDGE * np.eye(risks.size).reshape(-1, *risks.shape)
    slopes = np.reshape([score(root, risks + each) - at_root for each in nudges], risks.shape)
    return root, slopes / (at_root - score(root + _NUDGE, risks))
