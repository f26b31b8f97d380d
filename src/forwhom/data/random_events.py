"""Random studies of a time to event, or of counts over exposure, with known truth.

As with `random_studies`, published figures come from seeds of `FIRST_SEALED_SEED` and above.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import expit

from forwhom.core.seeds import generator
from forwhom.data.random_parts import random_covariates, random_function, standardised

FAMILIES = ("competing", "late_entry", "ties", "early_effect", "exposure")
HORIZON = 24  # months, in each of which the hazards are even
_POPULATION = 20_000


@dataclass(frozen=True, eq=False)
class EventStudy:
    """`forwhom.analyze(table, **options)` analyses it. `truth` is the population's, by name."""

    family: str
    table: pd.DataFrame
    options: dict[str, Any]
    truth: dict[str, Any]


def random_event_study(seed: int, family: str | None = None, n: int | None = None) -> EventStudy:
    """Treatment and censoring follow the covariates. Time zero is always sound."""
    rng, family = generator(seed, "event study"), family or FAMILIES[seed % len(FAMILIES)]
    n = n or int(np.exp(rng.uniform(np.log(500), np.log(2000))))
    table, x = random_covariates(rng, max(_POPULATION, 3 * n), int(rng.integers(3, 7)))
    shared = random_function(rng, x, 2, bent=0.4, paired=0.1)

    def predictor(low: float, high: float) -> np.ndarray:
        own = random_function(rng, x, 2, bent=0.4, paired=0.1)
        size = rng.choice([-1, 1]) * rng.uniform(low, high)
        return size * standardised(shared + 0.7 * own).clip(-3, 3)

    treated = rng.random(len(x)) < expit(rng.uniform(-0.7, 0.3) + predictor(0.2, 0.8))
    prognosis, rival, leaving = predictor(0.3, 0.8), predictor(0.2, 0.6), predictor(0.1, 0.5)
    effect = rng.uniform(-0.7, 0.3) + rng.choice([0, 0.25]) * x[:, 0]
    lost = rng.exponential(HORIZON / rng.uniform(0.1, 0.6) / np.exp(leaving + 0.2 * treated))
    options = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": list(table)}
    table = table.assign(w=treated.astype(int))
    if family == "exposure":
        months = np.minimum(lost + 0.1, rng.uniform(6, HORIZON, len(x)))
        rates = rng.uniform(0.02, 0.2) * np.exp(prognosis + np.outer([0, 1], effect))
        frailty = rng.gamma(shape := rng.uniform(1, 5), 1 / shape, len(x))
        counts = rng.poisson(np.where(treated, rates[1], rates[0]) * frailty * months)
        base, rate = rates.mean(axis=1)
        truth = {"average": rate - base, "rate_ratio": rate / base}
        table = table.assign(y=counts, months=months)[:n]
        return EventStudy(family, table, options | {"exposure": "months"}, truth)
    hazards = _hazards(rng, family, prognosis, rival, effect)
    return _followed(rng, family, table, hazards, lost, n, options)


def _hazards(
    rng: np.random.Generator,
    family: str,
    prognosis: np.ndarray,
    rival: np.ndarray,
    effect: np.ndarray,
) -> np.ndarray:
    """Arms by causes by people by months."""
    months = np.arange(HORIZON + 1) / HORIZON
    event, other = (rng.uniform(0.2, 0.9) * np.diff(months ** rng.uniform(0.7, 1.8)) for _ in "ab")
    by_month = np.zeros(HORIZON)
    if family == "early_effect":  # an early ratio of 0.1 to 0.4, and none later
        effect, by_month[: rng.integers(2, 9)] = 0 * effect, np.log(rng.uniform(0.1, 0.4))
    competes = family == "competing" or (family != "early_effect" and rng.random() < 0.5)
    event, other = np.outer(np.exp(prognosis), event), np.outer(np.exp(rival), 0.6 * other)
    with_treatment = event * np.outer(np.exp(effect), np.exp(by_month))
    both = np.array([[event, other], [with_treatment, other * np.exp(rng.uniform(-0.3, 0.5))]])
    return both[:, : 1 + competes]


def _followed(
    rng: np.random.Generator,
    family: str,
    table: pd.DataFrame,
    hazards: np.ndarray,
    lost: np.ndarray,
    n: int,
    options: dict[str, Any],
) -> EventStudy:
    size, people = len(table), np.arange(len(table))
    own = hazards[table["w"].to_numpy(), :, people]
    total, draw = own.sum(axis=1), rng.exponential(size=size)
    month = (total.cumsum(axis=1) < draw[:, None]).sum(axis=1).clip(max=HORIZON - 1)
    time = month + 1 - (total.cumsum(axis=1)[people, month] - draw) / total[people, month]
    cause = 1 + (rng.random(size) * total[people, month] > own[people, 0, month])
    visits, entry = 0, np.zeros(size)
    if family == "ties":  # most times are those of visits, and a few are exact
        visits = int(rng.choice([2, 4, 6]))
        time, lost = (
            np.where(rng.random(size) < 0.03, t, visits * np.ceil(t / visits)) for t in (time, lost)
        )
    if family == "late_entry":
        is_late = rng.random(size) < expit(
            rng.uniform(0, 1.5) + 0.3 * standardised(table["x1"].to_numpy())
        )
        entry = is_late * rng.uniform(0, rng.uniform(0.3, 0.8) * HORIZON, size)
        table, options = table.assign(entry=entry), options | {"entry": "entry"}
    lost = (entry + lost).clip(max=HORIZON)
    table = table.assign(y=cause * (time <= lost), months=np.minimum(time, lost))[time > entry][:n]
    options |= {"time": "months", "horizon": HORIZON, "event": 1, "censored": 0}
    return EventStudy(family, table.reset_index(drop=True), options, _truth(hazards, table, visits))


def _truth(hazards: np.ndarray, table: pd.DataFrame, visits: int) -> dict[str, Any]:
    total = hazards.sum(axis=1)
    at_risk = np.exp(total - total.cumsum(axis=2)) * -np.expm1(-total) / total
    steps, at_risk = (hazards * at_risk[:, None]).mean(axis=2), at_risk.mean(axis=1)
    ends = np.arange(1.0, HORIZON + 1)
    when = 0.03 * (ends - 0.5) + 0.97 * visits * np.ceil(ends / visits) if visits else ends - 0.5
    risks, lost = steps.sum(axis=2), steps[:, 0] @ (HORIZON - when)
    competes = hazards.shape[1] > 1
    truth = {
        "average": (lost[1] - lost[0]) * (1 if competes else -1),
        "reference": risks[0, 0],
        "difference": risks[1, 0] - risks[0, 0],
        "ratio": risks[1, 0] / risks[0, 0],
        "hazard_ratio": _hazard_ratio(steps[:, 0], at_risk, table),
        "curve": (np.append(0, ends), np.append(0, steps[0].sum(axis=0).cumsum()), visits),
    }
    return truth | ({"competing": risks[1, 1] - risks[0, 1]} if competes else {})


def _hazard_ratio(events: np.ndarray, at_risk: np.ndarray, table: pd.DataFrame) -> float:
    """What Cox's regression would tend to on the population's curves, with this follow-up."""
    middles, entry = np.arange(HORIZON) + 0.5, np.asarray(table.get("entry", 0.0))
    present = (table["months"].to_numpy()[:, None] > middles) & (entry[..., None] < middles)
    counts = np.array([present[table["w"] == arm].sum(axis=0) for arm in (0, 1)])
    expected = counts * events / at_risk

    def score(ratio: float) -> float:
        share = counts[1] * ratio / (counts[0] + counts[1] * ratio)
        return expected[1].sum() - expected.sum(axis=0) @ share

    return optimize.brentq(score, 1e-3, 1e3)
