"""Gaps in a confounder: the people who have it stand in for those who lack it.

Taking a gap as one more level is right if the value was never taken, for then it cannot have
driven treatment. If it drove treatment and was lost, it leaves those people confounded. The data
cannot tell the two apart, but in both the people who have the value can be compared fairly. That
costs precision, so it is done only for the columns that are seen to confound.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from forwhom.adjust.crossfit import choose_folds
from forwhom.adjust.exclusions import Exclusion, Lack, Need, exclusion, is_poor
from forwhom.adjust.linear import strength_of_ties
from forwhom.adjust.nuisance import CrossFitter
from forwhom.adjust.places import treatment_terms
from forwhom.cohort.checks import MIN_CLUSTERS
from forwhom.cohort.cohort import Cohort, Outcome
from forwhom.cohort.indicators import Indicators
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.least_squares import solve_normal
from forwhom.core.seeds import derive, sample_rows
from forwhom.data.features import Column, Features
from forwhom.files.columns import require_columns

CLEAR = 0.05  # the p-value under which a column is tied to the treatment, and to the outcome
TOLERATED = 0.3  # standard errors of confounding that the other columns' gaps may carry together
MOST_CONTROLS, MOST_WORK, LEAST_ROWS = 60, 5e6, 10_000  # work is rows times columns with gaps
LEAST_MEASURED = 50  # people with a column, for its confounding to be measured


@dataclass(frozen=True, eq=False)
class StandIns:
    """The confounders whose gaps call for stand-ins, and who is `lacking` any of them.

    `weights` are 0 for those people, and larger for the like people who stand in for them. They
    include any sampling weights. The `unmatched` have nobody to stand in, and count for nothing.
    """

    columns: tuple[str, ...]
    lacking: np.ndarray
    weights: np.ndarray
    unmatched: Exclusion | None

    def applied_to(self, cohort: Cohort) -> Cohort:
        design = replace(cohort.design, weights=self.weights / self.weights.mean())
        return replace(cohort, design=design)


def stand_ins(
    cohort: Cohort, never_taken: Collection[str] = (), seed: int = 0, n_jobs: int | None = -1
) -> StandIns | None:
    """None if no gap matters. In a column that was `never_taken`, a gap is just a level."""
    require_columns(cohort.features.names, never_taken)
    names = [name for name in cohort.features.names if name not in never_taken]
    columns = _confounders_with_gaps(cohort, names, seed)
    return _weighed(cohort, columns, seed, n_jobs) if columns else None


def _confounders_with_gaps(cohort: Cohort, names: list[str], seed: int) -> list[str]:
    """The columns whose gaps could hide confounding that matters, the worst first.

    Each one taken leaves fewer people and a larger error, beside which the rest matter less.
    """
    features, weights = cohort.features, cohort.design.weights
    gaps = {name: gap for name in names if (gap := np.isnan(features[name])).any()}
    if not gaps:
        return []
    carried, complete, chosen = _carried(cohort, list(gaps), seed), weights > 0, []
    while carried and complete.any():
        risk = {k: size * _exposure(gaps[k], weights * complete) for k, size in carried.items()}
        if sum(risk.values()) < TOLERATED:
            break
        chosen.append(worst := max(risk, key=risk.__getitem__))
        complete = complete & ~gaps[worst]
        del carried[worst]
    return chosen


def _exposure(gap: np.ndarray, weights: np.ndarray) -> float:
    """What turns the confounding that a column carries into the harm that its gaps may do.

    The root of their number bounds the bias, in standard errors, of the average and of the gap as
    a subgroup. It is discounted as gaps become the rule: stand-ins then cost most of the study, and
    a value that few people have, such as a second diagnosis, is seldom one that was lost.
    """
    lacking = weights @ gap
    return float(np.sqrt(lacking) * max(1 - lacking / weights.sum(), 0) ** 1.5)


def _weighed(cohort: Cohort, columns: list[str], seed: int, n_jobs: int | None) -> StandIns:
    """Weigh the people who have these `columns` by their chance of that, given all else known."""
    features, design = cohort.features, cohort.design
    lacking = np.isnan(features.select(columns).values).any(axis=1)
    _check_enough(cohort, columns, ~lacking)
    others = features.select([name for name in features.names if name not in columns])
    others = others if others.columns else Features((Column("", ""),), np.zeros((len(design), 1)))
    seed = derive(seed, "gaps")
    fitter = CrossFitter.of(
        others, cohort.treatment, design, choose_folds(design, seed), seed, n_jobs
    )
    chance = fitter.chance_recorded(~lacking)[:, 0]
    need = Need(chance, ~lacking, np.ones(len(chance), bool))
    weights = design.weights * ~lacking / chance.clip(min=need.limit(design.weights))
    unmatched = None
    if is_poor([need], design.weights):
        described = fitter.places.describing(others, ~lacking, "have it")
        unmatched = exclusion(described, [need], design.weights, Lack.COVARIATE)
        weights *= ~unmatched.people
        _check_enough(cohort, columns, weights > 0)
    return StandIns(tuple(columns), lacking, weights, unmatched)


def _check_enough(cohort: Cohort, columns: list[str], complete: np.ndarray) -> None:
    used, arms = complete & cohort.outcome.observed, range(len(cohort.treatment.arms))
    counts = [cohort.design.count_clusters(used & (cohort.treatment.values == k)) for k in arms]
    if used.sum() < LEAST_MEASURED or min(counts, default=MIN_CLUSTERS) < MIN_CLUSTERS:
        listed = ",".join(columns)
        raise InputError(
            f"The covariates {listed!r} are tied to both treatment and outcome, and too few people "
            "have all of them for a fair comparison. If a gap means that nobody measured the "
            f"value, so that it cannot have guided treatment, add --never-taken {listed!r}. If "
            "values were lost, recover them, or give up adjusting for one with --exclude."
        )


def _carried(cohort: Cohort, names: list[str], seed: int) -> dict[str, float]:
    """How far leaving out each column moves the effect among those who have it, if it clearly does.

    The unit is the standard error that one person would give.
    """
    rows = np.flatnonzero(cohort.outcome.observed & (cohort.design.weights > 0))
    rows = rows[sample_rows(len(rows), max(int(MOST_WORK / len(names)), LEAST_ROWS), seed)]
    features, design = cohort.features.take(rows), cohort.design.take(rows)
    doses = treatment_terms(cohort.treatment, cohort.treatment.values[rows])
    targets = np.column_stack([doses, _as_number(cohort.outcome.take(rows))])
    controls, source = _controls(features, targets)
    found = {}
    for name in names:
        has = ~np.isnan(features[name])
        if has.sum() >= LEAST_MEASURED:
            own = _shapes(features.select([name]).take(has))
            others = controls[has][:, source != features.position(name)][:, : has.sum() // 5]
            if size := _shift(targets[has], own[:, : has.sum() // 5], others, design.take(has)):
                found[name] = size
    return found


def _as_number(outcome: Outcome) -> np.ndarray:
    """A time to event becomes its log-rank score: the event, less the hazard lived through."""
    if outcome.time is None:
        return outcome.values
    _, place, counts = np.unique(outcome.time, return_inverse=True, return_counts=True)
    event = (outcome.values == 1) & (outcome.time <= (outcome.horizon or np.inf))
    return event - np.cumsum(np.bincount(place, event) / counts[::-1].cumsum()[::-1])[place]


def _controls(features: Features, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms most tied to treatment or outcome, and the column that each comes from."""
    indicators = Indicators.fit(features)
    plain = indicators.transform(features)
    ties = sum(strength_of_ties(plain, each) / (each.var() or 1) for each in targets.T)
    kept = np.argsort(-ties, kind="stable")[:MOST_CONTROLS]
    return plain[:, kept], indicators.source[kept]


def _shapes(single: Features) -> np.ndarray:
    """One complete column as its levels, or as a line that bends at the median."""
    plain = Indicators.fit(single, drop_first=True).transform(single)
    if single.columns[0].levels is not None:
        return plain
    plain = plain.clip(*np.quantile(plain, [0.005, 0.995]))
    return np.column_stack([plain, abs(plain - np.median(plain))])


def _shift(targets: np.ndarray, own: np.ndarray, others: np.ndarray, design: Design) -> float:
    """`targets` are the treatment's terms and then the outcome, and `own` the column's terms."""
    table = np.column_stack([others, own, targets])
    table -= np.average(table, axis=0, weights=design.weights)
    gram, k, n_targets = (table.T * design.weights) @ table, others.shape[1], targets.shape[1]

    def beyond(count: int) -> np.ndarray:
        """The targets' sums of squares and products, once the first terms are allowed for."""
        ties = gram[:count, -n_targets:]
        return gram[-n_targets:, -n_targets:] - ties.T @ solve_normal(gram[:count, :count], ties)

    short, long = beyond(k), beyond(k + own.shape[1])
    if not own.shape[1] or (long.diagonal() <= 1e-9 * gram.diagonal()[-n_targets:]).any():
        return 0.0
    n = len(table) / np.mean(design.weights**2)
    gains = (short.diagonal() / long.diagonal() - 1) * (n - len(gram))
    is_tied = stats.chi2.sf(gains, own.shape[1]) < CLEAR
    if not (is_tied[:-1].any() and is_tied[-1]):
        return 0.0
    without, with_ = (solve_normal(each[:-1, :-1], each[:-1, -1]) for each in (short, long))
    noise = max(long[-1, -1] - with_ @ long[:-1, -1], 1e-9 * long[-1, -1])
    return float(np.max(abs(without - with_) * np.sqrt(long.diagonal()[:-1] / noise)))
