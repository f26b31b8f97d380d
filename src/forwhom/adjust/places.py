"""Adjusting for hospitals, practices and any other category with many levels.

Learners cannot do it. Folds keep clusters whole, so no model has seen the cluster that it predicts
for, and a category of a thousand levels is shrunk to nothing. So each place gets an effect of its
own on top of the learners' predictions, from the other people in that place. Where places differ in
whom they treat, their effects on the outcome are not shrunk at all, and people are in effect
compared within places.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from forwhom.adjust.crossfit import calibration
from forwhom.cohort.cohort import Cohort, Treatment
from forwhom.cohort.indicators import MAX_LEVELS
from forwhom.core.design import Design
from forwhom.core.least_squares import solve_normal
from forwhom.core.seeds import generator
from forwhom.data.features import Column, Features

FEW_LEVELS = 12  # a category with no more is left to the learners
COMMON_LEVEL = 30  # people, for the learners to see a level of a larger category
LEAST_WITHIN = 0.15  # of the treatment's variance; with less, the cluster all but decides it
DIFFERS, MATCHED = 1.64, -2.5  # z of the spread of treatment between places
FOLDS, SWEEPS = 10, 6
CLUSTER, STRATUM = "(cluster)", "(stratum)"


class Spread(NamedTuple):
    """The variance of places' true effects, and its z. Both are negative for matched sets."""

    variance: float
    z: float


class Place(NamedTuple):
    """A covariate by its name, `CLUSTER` or `STRATUM`, and if its rate of treatment `differs`."""

    name: str
    codes: np.ndarray
    differs: bool


@dataclass(frozen=True, eq=False)
class Places:
    """`each` place has effects of its own, the coarsest first. The learners see `features`.

    `units` are what was assigned a treatment: clusters where those decide it, and otherwise people.
    """

    each: tuple[Place, ...]
    features: Features
    treatment: Treatment
    design: Design
    units: np.ndarray
    seed: int

    @classmethod
    def of(cls, features: Features, treatment: Treatment, design: Design, seed: int = 0) -> Self:
        units, doses = _units(treatment, design), treatment_terms(treatment, treatment.values)
        if design.strata.any() and not _is_covariate(design.strata, features):
            levels = tuple(map(str, range(design.strata.max() + 1)))
            features = _with(features, Column(STRATUM, "stratum", levels), design.strata * 1.0)
        named = {c.name: _codes(features[c.name]) for c in features.columns if _has_many(c)}
        if design.is_clustered:
            named = {k: v for k, v in named.items() if not _same(v, design.clusters)}
            named[CLUSTER] = design.clusters
        features, found = _for_learners(features, design), []
        for name, codes in sorted(named.items(), key=lambda each: each[1].max()):
            if _are_matched_sets(codes, units, doses, design.weights):
                # Within a matched set, the chance of an arm is that arm's share of the set.
                for k, share in enumerate(_means(codes, doses, design.weights).T):
                    features = _with(features, Column(f"({name}, {k})", name), share.round(9))
            elif not _same(codes, units):
                found.append(Place(name, codes, _differs(codes, units, doses, design.weights)))
        return cls(tuple(found), features, treatment, design, units, seed)

    def chance(self, predicted: np.ndarray, happened: np.ndarray) -> np.ndarray:
        """Held-out chances, people by settings, moved by how each person's places differ.

        The first setting is the people as they are.
        """
        if not self.each:
            return predicted
        log_odds, weights = logit(predicted.clip(1e-4, 1 - 1e-4)), self.design.weights
        start = log_odds[:, 0]

        def working(effect: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
            chance = expit(start + effect)
            return happened - chance, chance * (1 - chance)

        errors, information = working(0.0)
        spreads = (_spread(p.codes, self.units, errors, information, weights) for p in self.each)
        penalties = [1 / max(each.variance, 1e-9) for each in spreads]
        effect = self._held_out(working, penalties, weights, longest_step=1.5)
        if np.ptp(effect) < 1e-4:
            return predicted
        level, slopes = calibration(np.array([start, effect]), happened, weights, [(1, 2), (0, 2)])
        return expit(level + slopes[0] * log_odds + slopes[1] * effect[:, None])

    def shift(self, errors: np.ndarray) -> np.ndarray:
        """What each person's places add to an amount, given its held-out `errors` (NaN if none)."""
        if not self.each:
            return np.zeros(len(errors))
        weights = self.design.weights * ~np.isnan(errors)
        errors, ones = np.nan_to_num(errors), np.ones(len(errors))
        total = np.average(errors**2, weights=weights) or 1.0
        penalties = []
        for place in self.each:
            share = _spread(place.codes, self.units, errors, ones, weights).variance / total
            penalties.append(1e-6 if place.differs else 1 / np.clip(share, 1e-9, 0.99) - 1)
        return self._held_out(lambda effect: (errors - effect, ones), penalties, weights, np.inf)

    def expected(
        self, predicted: np.ndarray, errors: np.ndarray, settings: np.ndarray
    ) -> np.ndarray:
        """`predicted` outcomes, people by settings of the treatment, with the places' effects.

        Learners that saw no places credit the treatment with some of their effect. Comparing
        people within places takes that back.
        """
        if not self.each:
            return predicted
        weights = self.design.weights * ~np.isnan(errors)
        doses = treatment_terms(self.treatment, self.treatment.values)
        slopes, centre = np.zeros(doses.shape[1]), np.average(doses, axis=0, weights=weights)
        if differing := [place.codes for place in self.each if place.differs]:
            within = doses
            for codes in differing * (SWEEPS if len(differing) > 1 else 1):
                within = within - _means(codes, within, weights)
            weighted = within.T * weights
            square = weighted @ within + 1e-9 * weights.sum() * np.diag(doses.var(axis=0))
            slopes = solve_normal(square, weighted @ np.nan_to_num(errors))
        shift = self.shift(errors - (doses - centre) @ slopes)
        by_setting = (treatment_terms(self.treatment, settings) - centre) @ slopes
        return predicted + shift[:, None] + by_setting

    def describing(self, features: Features, happened: np.ndarray, what: str) -> Features:
        """Columns for rules that a person can read: each place becomes its share who did `what`."""
        described = features.select([c.name for c in features.columns if not _has_many(c)])
        places = {place.name: place.codes for place in (*self.each, *self.of_design.values())}
        for name, codes in places.items():
            label = f"the share in their {name.strip('()')} who {what}"
            shares = _means(codes, happened[:, None] * 1.0, np.ones(len(codes)))[:, 0]
            described = _with(described, Column(name, label), shares)
        return described if described.columns else features

    @property
    def of_design(self) -> dict[str, Place]:
        """The cluster and the stratum, by role, where they are adjusted for as places."""
        found = {place.name: place for place in self.each}
        if STRATUM in self.features.names and STRATUM not in found:
            doses = treatment_terms(self.treatment, self.treatment.values)
            differs = _differs(self.design.strata, self.units, doses, self.design.weights)
            found[STRATUM] = Place(STRATUM, self.design.strata, differs)
        return {name.strip("()"): found[name] for name in (CLUSTER, STRATUM) if name in found}

    def _held_out(
        self,
        working: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
        penalties: list[float],
        weights: np.ndarray,
        longest_step: float,
    ) -> np.ndarray:
        """Each person's places' effects, by Newton's method on the people of the other folds."""
        folds, found = self._folds(), np.zeros(len(weights))
        is_one_step = len(self.each) == 1 and np.isinf(longest_step)
        for fold in np.unique(folds):
            learn, total = weights * (folds != fold), np.zeros(len(weights))
            effects = [np.zeros(place.codes.max() + 1) for place in self.each]
            for _ in range(1 if is_one_step else SWEEPS):
                for (_, codes, _), effect, penalty in zip(
                    self.each, effects, penalties, strict=True
                ):
                    errors, information = working(total)
                    slope = np.bincount(codes, learn * errors) - penalty * effect
                    step = slope / (np.bincount(codes, learn * information) + penalty)
                    step = step.clip(-longest_step, longest_step)
                    effect += step
                    total += step[codes]
            found[folds == fold] = total[folds == fold]
        return found

    def _folds(self) -> np.ndarray:
        """Units are dealt out within the finest places, so that each keeps most of its people."""
        place = np.zeros(self.units.max() + 1, np.intp)
        place[self.units] = self.each[-1].codes
        order = np.lexsort([generator(self.seed, "places").random(len(place)), place])
        return (np.argsort(order) % FOLDS)[self.units]


def treatment_terms(treatment: Treatment, values: np.ndarray) -> np.ndarray:
    """These treatments as columns: an indicator for each arm but the first, or the dose."""
    column = np.asarray(values, float)[:, None]
    return (column == np.arange(1, len(treatment.arms))) * 1.0 if treatment.arms else column


def with_matched_sets(cohort: Cohort) -> Cohort:
    """Strata that are matched sets, such as pairs, become the clusters.

    Their members were given different arms on purpose, so the variation within a set says nothing
    about chance. It is the sets' differences that vary, as in a paired test.
    """
    design, doses = cohort.design, treatment_terms(cohort.treatment, cohort.treatment.values)
    if design.strata.any() and _are_matched_sets(
        design.strata, design.clusters, doses, design.weights
    ):
        sets = replace(design, clusters=design.strata, strata=np.zeros_like(design.strata))
        return replace(cohort, design=sets)
    return cohort


def _units(treatment: Treatment, design: Design) -> np.ndarray:
    people, weights = np.arange(len(design)), design.weights
    if not design.is_clustered:
        return people
    doses = treatment_terms(treatment, treatment.values)
    within = weights @ (doses - _means(design.clusters, doses, weights)) ** 2
    total = weights @ (doses - np.average(doses, axis=0, weights=weights)) ** 2
    free = 1 - design.n_clusters / len(design)  # the share that chance alone would leave within
    return design.clusters if within.sum() < LEAST_WITHIN * free * total.sum() else people


def _spread(
    codes: np.ndarray,
    units: np.ndarray,
    errors: np.ndarray,
    information: np.ndarray,
    weights: np.ndarray,
) -> Spread:
    """By the method of moments, from the products of different units' errors within a place."""
    cell = pd.factorize(codes * (units.max() + 1) + units)[0]
    place = np.zeros(cell.max() + 1, np.intp)
    place[cell] = codes

    def products(values: np.ndarray) -> float:
        return float(np.sum(np.bincount(place, values) ** 2) - values @ values)

    sums = np.bincount(cell, weights * errors)
    pairs, noise = products(np.bincount(cell, weights * information)), 2 * products(sums**2)
    if place.max() + 1 == len(place) or min(pairs, noise) <= 0:
        return Spread(0.0, 0.0)
    return Spread(products(sums) / pairs, products(sums) / np.sqrt(noise))


def _treatment_spreads(
    codes: np.ndarray, units: np.ndarray, doses: np.ndarray, weights: np.ndarray
) -> list[Spread]:
    """For each of the treatment's terms, with the variance as a share of the term's own."""
    centred = doses - np.average(doses, axis=0, weights=weights)
    standard = centred / np.sqrt(np.average(centred**2, axis=0, weights=weights)).clip(min=1e-300)
    return [_spread(codes, units, each, np.ones(len(codes)), weights) for each in standard.T]


def _differs(codes: np.ndarray, units: np.ndarray, doses: np.ndarray, weights: np.ndarray) -> bool:
    return any(each.z > DIFFERS for each in _treatment_spreads(codes, units, doses, weights))


def _are_matched_sets(
    codes: np.ndarray, units: np.ndarray, doses: np.ndarray, weights: np.ndarray
) -> bool:
    """Whether the places are small, and more alike in treatment than chance would make them."""
    spreads = _treatment_spreads(codes, units, doses, weights)
    return any(each.variance < -0.05 and each.z < MATCHED for each in spreads)


def _means(codes: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each person, the mean of each column in their place."""
    sizes = np.bincount(codes, weights).clip(min=1e-300)
    return np.column_stack([np.bincount(codes, weights * each) / sizes for each in values.T])[codes]


def _for_learners(features: Features, design: Design) -> Features:
    """Large categories keep only their common levels, and a copy of the clusters keeps none."""
    values = features.values
    for j, column in enumerate(features.columns):
        if not column.is_nominal:
            continue
        codes = _codes(values[:, j])
        is_cluster = design.is_clustered and _same(codes, design.clusters)
        if is_cluster or _has_many(column):
            counts = np.bincount(codes)
            rank = np.argsort(np.argsort(-counts, kind="stable"))
            common = (counts >= COMMON_LEVEL) & (rank < MAX_LEVELS) & (not is_cluster)
            values = values.copy(order="F") if values is features.values else values
            values[~common[codes], j] = np.nan
    return replace(features, values=values)


def _has_many(column: Column) -> bool:
    return column.is_nominal and len(column.levels or ()) > FEW_LEVELS


def _codes(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two sets of codes part people in the same way."""
    return one.max() == other.max() and np.array_equal(_codes(one), _codes(other))


def _is_covariate(codes: np.ndarray, features: Features) -> bool:
    return any(c.is_nominal and _same(_codes(features[c.name]), codes) for c in features.columns)


def _with(features: Features, column: Column, values: np.ndarray) -> Features:
    if not np.ptp(values):
        return features
    return features.join(Features((column,), values[:, None]))
