"""The one verdict: groups named in advance and the search of everyone, with one 5% between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import FEW_EVENTS
from forwhom.adjust.scores import Scores, Target
from forwhom.cohort.cohort import Cohort
from forwhom.core.estimate import ALPHA
from forwhom.core.multiplicity import Correction, holm
from forwhom.core.result import Result
from forwhom.data.features import Features
from forwhom.subgroups.compare import GroupEffects, compare_groups, effects_by_baseline_risk
from forwhom.subgroups.later import search_then_confirm
from forwhom.subgroups.ranges import Grouping
from forwhom.subgroups.search import Settings
from forwhom.subgroups.variation import Subgroup, VariationTest, search_everyone

NAMED_SHARE = 0.5


@dataclass(frozen=True)
class Least:
    """The smallest study that a method can take. Events are counted, and non-events too.

    An arm too thin to expect a few events cannot show for whom their risk changes. The events of
    an amount are its values other than zero.
    """

    people: int
    per_arm: int
    events: int
    clusters: int
    clusters_per_arm: int

    def unmet_by(self, cohort: Cohort) -> str | None:
        outcome, received, design = cohort.outcome, cohort.treatment.values, cohort.design
        arms = [received == arm for arm in range(len(cohort.treatment.arms))]
        seen = outcome.observed
        thinnest = min((np.mean(arm[seen]) for arm in arms), default=1.0) if seen.any() else 0.0
        counts = outcome.counts or {"non-zero outcomes": int((outcome.values[seen] != 0).sum())}
        needs = [
            (seen.sum(), self.people, "people with an outcome"),
            *((np.sum(arm & seen), self.per_arm, "people in an arm") for arm in arms),
            *((count, self.events, what) for what, count in outcome.counts.items()),
            *(
                (n * thinnest, FEW_EVENTS, f"expected {what} in its smallest arm")
                for what, n in counts.items()
            ),
            (design.n_clusters, self.clusters, "clusters"),
            *(
                (design.count_clusters(a), self.clusters_per_arm, "clusters in an arm")
                for a in arms
            ),
        ]
        return next((f"fewer than {n} {what}" for count, n, what in needs if count < n), None)


TO_SEARCH = Least(people=80, per_arm=25, events=20, clusters=10, clusters_per_arm=5)


@dataclass(frozen=True)
class Named:
    """One column's groups in one contrast. `corrected_p` allows for all else in the verdict."""

    name: str
    contrast: int
    effects: GroupEffects
    corrected_p: float

    @property
    def differs(self) -> bool:
        return self.corrected_p < ALPHA


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Result):
    """Whether the effect varies, and for whom. A study that is too small has no `search`.

    `by_baseline` has the effects by quarter of baseline risk, if that is how they vary. With
    `on_later_people`, the search saw only the earlier ones.
    """

    search: VariationTest | None
    named: tuple[Named, ...] = ()
    by_baseline: GroupEffects | None = None
    on_later_people: bool = False

    @property
    def p_value(self) -> float | None:
        tested = [each.corrected_p for each in self.named if each.effects.p_value is not None]
        return min([self.search.p_value, *tested] if self.search else tested, default=None)

    @property
    def confirmed(self) -> bool:
        return self.p_value is not None and self.p_value < ALPHA

    @property
    def subgroups(self) -> tuple[Subgroup, ...]:
        return self.search.subgroups if self.search else ()

    @property
    def alike(self) -> tuple[Named, ...]:
        """The named columns that nothing, named or searched, shows to matter in any contrast."""
        found = {each.effects.name for each in self.named if each.differs}
        found |= {c.column.label for each in self.subgroups for c in each.rule.conditions}
        if self.search and self.search.pattern:
            found |= set(self.search.pattern.covariates)
        tested = (each for each in self.named if each.effects.p_value is not None)
        return tuple(each for each in tested if each.effects.name not in found)

    def to_frame(self) -> pd.DataFrame:
        verdict = pd.DataFrame({"p_value": [self.p_value]}, ["the effect is the same for everyone"])
        rows = [each.to_frame().set_index("rule") for each in self.subgroups]
        return pd.concat([verdict, *rows]).rename_axis(None)


def reach_verdict(
    scores: Scores,
    modifiers: Features | None,
    named: Mapping[str, Grouping],
    target: Target = "all",
    settings: Settings | None = None,
    correction: Correction = "romano-wolf",
    split: tuple[tuple[Scores, Features], tuple[Scores, Features]] | None = None,
) -> Verdict:
    """Without `modifiers` nothing is searched.

    A `split` has the earlier people, then the later, whose weights already follow the target.
    """
    settings, contrasts = settings or Settings(), scores.contrasts()
    effects = {
        (name, k): compare_groups(own, groups, correction, settings.seed, settings.min_cell, target)
        for name, groups in named.items()
        for k, own in enumerate(contrasts)
    }
    tested = {key: p for key, each in effects.items() if (p := each.either_p_value) is not None}
    share = 0.0 if not tested else 1.0 if modifiers is None else NAMED_SHARE
    adjusted = np.minimum(holm(list(tested.values())) / (settings.share * share or 1.0), 1.0)
    corrected = dict(zip(tested, adjusted.tolist(), strict=True))
    groups = tuple(
        Named(n, k, each, corrected.get((n, k), 1.0)) for (n, k), each in effects.items()
    )
    if modifiers is None:
        return Verdict(None, groups)
    settings = replace(settings, share=settings.share * (1 - share))
    if split:
        return Verdict(search_then_confirm(split[0], split[1], settings), groups, None, True)
    search, by_baseline = search_everyone(scores, modifiers, target, settings), None
    if search.pattern and search.pattern.kind == "baseline":
        own = contrasts[search.pattern.contrast]
        by_baseline = effects_by_baseline_risk(
            own, correction, settings.seed, settings.min_cell, target
        )
    return Verdict(search, groups, by_baseline)
