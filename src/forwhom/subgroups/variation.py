"""The one verdict on whether the effect varies, and the subgroups that go with it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.scores import Contrast, Linearized, Scores, Target
from forwhom.cohort.fitting import chosen_columns, one_per_row
from forwhom.cohort.rules import Rule
from forwhom.core.errors import InputError
from forwhom.core.estimate import ALPHA, Estimate
from forwhom.core.multiplicity import less_bias
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.data.features import Features
from forwhom.files.reading import Reading
from forwhom.files.table import read_table
from forwhom.subgroups.additive import AdditiveModel
from forwhom.subgroups.naming import Cut
from forwhom.subgroups.search import Pattern, Pick, Search, Settings
from forwhom.subgroups.selection import Selection


@dataclass(frozen=True)
class Ratios:
    """The risk ratio in a subgroup and in the rest, and the p-value of their being equal."""

    inside: Estimate
    rest: Estimate
    p_value: float

    @property
    def differ(self) -> bool:
        return self.p_value < ALPHA


@dataclass(frozen=True, eq=False, repr=False)
class Subgroup(Result):
    """People in whom the effect differs from everyone else's.

    Attributes
    ----------
    rule
        Who they are. `str(rule)` says it in words.
    share, people, total
        Their weighted share of the target population, and their number, of all with an outcome.
    effect, effect_in_rest, difference
        Corrected for the rule having been picked, with intervals that allow for the search.
    p_value
        Allows for the whole search.
    contrast
        Which arm is set against the reference, from 0 for the first.
    cuts
        Where each number is cut, and how sure that is.
    is_gradual
        Whether a steady change along the rule's covariates fits as well as its cuts.
    ratios
        For a risk, the same comparison as ratios.
    opposite
        The rule for everyone else, where one condition can say it.
    """

    rule: Rule
    share: float
    people: int
    total: int
    effect: Estimate
    effect_in_rest: Estimate
    difference: Estimate
    p_value: float
    contrast: int = 0
    cuts: tuple[Cut, ...] = ()
    is_gradual: bool = False
    ratios: Ratios | None = None
    opposite: Rule | None = None
    selection: Selection | None = None
    reading: Reading = field(default_factory=lambda: Reading.parse({}))

    def members(self, table: Any) -> np.ndarray:
        """Who meets the rule.

        Parameters
        ----------
        table
            A frame, or the path of a file, with the rule's columns, read as the study's was.

        Returns
        -------
        A boolean for each row.
        """
        columns = tuple(condition.column for condition in self.rule.conditions)
        if not isinstance(table, Features | np.ndarray):
            names = [column.name for column in columns]
            table = read_table(table, _for_columns(self.reading, names), names)
        elif isinstance(table, np.ndarray):
            table = Features.of(table)
        return self.rule.mask(Features.like(columns, table))

    def facing(self, sign: int) -> Subgroup | None:
        """These people or the rest: whichever have the higher effect, or for -1 the lower."""
        if self.difference.estimate * sign > 0:
            return self
        if self.opposite is None:
            return None
        ratios = self.ratios
        return replace(
            self,
            rule=self.opposite,
            opposite=self.rule,
            share=1 - self.share,
            people=self.total - self.people,
            effect=self.effect_in_rest,
            effect_in_rest=self.effect,
            difference=self.difference.scaled(-1),
            cuts=tuple(replace(cut, above=not cut.above) for cut in self.cuts),
            ratios=ratios and Ratios(ratios.rest, ratios.inside, ratios.p_value),
        )

    def to_frame(self) -> pd.DataFrame:
        row: dict[str, Any] = {"rule": str(self.rule), "share": self.share}
        for name, each in (("effect", self.effect), ("effect_in_rest", self.effect_in_rest)):
            row |= {name: each.estimate, f"{name}_lower": each.lower, f"{name}_upper": each.upper}
        return pd.DataFrame([row | {"p_value": self.p_value}])


@dataclass(frozen=True, eq=False, repr=False)
class VariationTest(Result):
    """Whether the effect varies, and for whom.

    Attributes
    ----------
    p_value
        Of an effect that is the same for everyone, allowing for all that was tried.
    subgroups
        Those confirmed; empty if there is none.
    pattern
        The likeliest form of the variation, if any is confirmed.
    detectable
        For each contrast, the difference in a quarter of the people that would be found four times
        in five. Smaller ones could well be missed. None where it exceeds the outcome's range.
    models
        For each contrast, a smooth model of the effect.
    """

    p_value: float
    subgroups: tuple[Subgroup, ...]
    pattern: Pattern | None
    detectable: tuple[float | None, ...]
    models: tuple[AdditiveModel, ...]

    @property
    def confirmed(self) -> bool:
        return self.p_value < ALPHA

    def to_frame(self) -> pd.DataFrame:
        verdict = pd.DataFrame({"p_value": [self.p_value]}, ["the effect is the same for everyone"])
        rows = [each.to_frame().set_index("rule") for each in self.subgroups]
        return pd.concat([verdict, *rows]).rename_axis(None)


def variation_test(
    scores: Scores,
    X: Any,
    modifiers: Any = None,
    *,
    target: Target = "all",
    min_cell: int = 11,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> VariationTest:
    """Search everyone for differences in the effect, and pay for the search.

    Rules of one and two conditions, trends and smooth models are all tried, and the whole search
    is repeated on null replicates for one p-value.

    Parameters
    ----------
    scores
        Doubly robust scores, such as a fitted model's `scores_`. Several arms are searched at once.
    X
        The covariates, with a row for each score.
    modifiers
        The names of those along which the effect may vary. By default, all.
    target
        The population whose effects are reported for subgroups.
    min_cell
        No rule names a level, or parts a group, of fewer people than this.
    seed, n_jobs
        The same seed gives the same numbers on any number of threads.

    Examples
    --------
    >>> import forwhom as fw
    >>> from forwhom.data import simulate
    >>> table = simulate.study("step", 2000, p=4)
    >>> X = table.filter(regex="^x")
    >>> scores = fw.CausalForest(50).fit(X, table["y"], table["w"]).scores_
    >>> fw.variation_test(scores, X).confirmed
    True
    """
    check_row_order(scores=scores, X=X)
    if not isinstance(scores, Scores):
        raise InputError(
            f"This needs scores, such as a fitted model's scores_, not {scores!r:.60}."
        )
    features = Features.of(X)
    one_per_row(scores.outcome, features, "scores")
    along = chosen_columns(features, modifiers, "modifiers")
    return search_everyone(scores, along, target, Settings(min_cell, seed=seed, n_jobs=n_jobs))


@serial_blas()
def search_everyone(
    scores: Scores, features: Features, target: Target, settings: Settings
) -> VariationTest:
    search, contrasts = Search.of(scores, features, settings), scores.contrasts()
    subgroups = tuple(
        measured(pick, contrasts[pick.contrast], features, target) for pick in search.picks()
    )
    pattern = search.pattern if search.p_value < ALPHA else None
    sizes = zip(search.detectable(), contrasts, strict=True)
    detectable = tuple(size if size < own.effect_bounds[1] else None for size, own in sizes)
    return VariationTest(search.p_value, subgroups, pattern, detectable, search.models())


def measured(pick: Pick, scores: Contrast, features: Features, target: Target) -> Subgroup:
    """A rule's effects among these people, corrected by the pick's selection if it has one."""
    design, inside, selection = scores.design, pick.rule.mask(features), pick.selection

    def estimate(found: Linearized, sides: list[np.ndarray], unseen: bool = True) -> Estimate:
        variance = design.covariance(found[1])[0, 0]
        variance += sum(scores.unseen_events(side) for side in sides) if unseen else 0.0
        df = min(scores.degrees_of_freedom(side) for side in sides)
        bias = selection.bias(found[1], design) if selection else 0.0
        return less_bias(found[0], np.sqrt(variance), bias, df)

    def compared(own: Linearized, rest: Linearized, unseen: bool) -> list[Estimate]:
        parts = (own, [inside]), (rest, [~inside])
        difference = (own[0] - rest[0], own[1] - rest[1]), [inside, ~inside]
        return [estimate(found, sides, unseen) for found, sides in (*parts, difference)]

    effects = [scores.linearized(target, side) for side in (inside, ~inside)]
    own, rest, difference = compared(effects[0], effects[1], unseen=True)
    own_log, rest_log = (scores.log_ratio(target, side) for side in (inside, ~inside))
    logs = compared(own_log, rest_log, unseen=False) if own_log and rest_log else None
    return Subgroup(
        pick.rule,
        float(np.average(inside, weights=design.weights * _population(scores, target))),
        int(np.sum(inside & scores.observed)),
        int(scores.observed.sum()),
        own.within(*scores.effect_bounds),
        rest.within(*scores.effect_bounds),
        difference,
        pick.p_value,
        pick.contrast,
        pick.cuts,
        pick.is_gradual,
        Ratios(logs[0].exp(), logs[1].exp(), logs[2].p_value) if logs else None,
        pick.opposite,
        selection,
    )


def _population(scores: Any, target: Target) -> np.ndarray | float:
    return 1.0 if target == "all" else scores.target_weights(target)[1]


def _for_columns(reading: Reading, names: list[str]) -> Reading:
    """The ways of reading that concern these columns, so that a table need have no others."""
    named = {entry: entry.partition("=")[0].strip() for entry in reading.missing if "=" in entry}
    own = {
        "missing": [e for e in reading.missing if named.get(e, "") in (*names, "", "<", ">")],
        "recode": [entry for entry in reading.recode if entry.partition(":")[0].strip() in names],
        "categorical": [name for name in reading.categorical if name in names],
        "numeric": [name for name in reading.numeric if name in names],
        "label": {},
    }
    return reading.model_copy(update=own)
