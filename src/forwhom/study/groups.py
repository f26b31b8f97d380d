"""Groups: those named in advance, quarters of baseline risk, and those that a tree finds."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from forwhom.core.estimate import ALPHA
from forwhom.core.multiplicity import holm
from forwhom.core.seeds import derive
from forwhom.effects.causal_forest import CausalForest
from forwhom.report import discovered as discovered_report
from forwhom.report import groups as report
from forwhom.report.blocks import Section
from forwhom.report.wording import Wording
from forwhom.study.analysis import Analysis, is_split
from forwhom.study.leading import leading_modifiers, searched_columns, thinned
from forwhom.study.options import AnalyzeOptions
from forwhom.study.part import for_each_contrast
from forwhom.study.stage import Sample, Stage
from forwhom.subgroups.causal_tree import CausalTree, causal_tree
from forwhom.subgroups.compare import GroupEffects, compare_groups, effects_by_baseline_risk
from forwhom.subgroups.profiles import EffectProfile, effect_along
from forwhom.subgroups.ranges import by_column

MOST_COLUMNS = 50
FOREST_ROWS, FOREST_TREES = 20_000, 1000


@dataclass(frozen=True, eq=False)
class Groups:
    """`named` is by column, and `corrected_p` allows for the number of columns.

    A study too small to split has no `tree` and no `profiles`.
    """

    named: dict[str, GroupEffects]
    corrected_p: dict[str, float]
    baseline_risk: GroupEffects
    alpha: float
    tree: CausalTree | None = None
    profiles: tuple[EffectProfile, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        named = {
            name: {**report.as_dict(each), "corrected_p": self.corrected_p[name]}
            for name, each in self.named.items()
        }
        tree = self.tree and {
            **report.as_dict(self.tree.leaves),
            "rules": [str(rule) for rule, _ in self.tree.root.leaves()],
            "confirmed": self.tree.p_value < self.alpha,
            "recurrence": [vars(each) for each in self.tree.recurrence],
        }
        return {"named": named, "baseline_risk": report.as_dict(self.baseline_risk), "tree": tree}

    def sections(self, wording: Wording) -> list[Section]:
        named = list(self.named.values()), list(self.corrected_p.values())
        sections = [report.section(*named, self.baseline_risk, self.alpha, wording)]
        if self.tree:
            sections.append(
                discovered_report.section(self.tree, self.profiles, self.alpha, wording)
            )
        return sections


def in_advance(sample: Sample, options: AnalyzeOptions, alpha: float = ALPHA) -> Groups:
    """The groups that need no search, and so no split."""
    settings = options.correction, derive(options.seed, "groups"), options.min_cell
    columns = sample.cohort.groups
    named = {
        name: compare_groups(
            sample.scores, by_column(columns, name, min_size=options.min_cell), *settings
        )
        for name in columns.names
    }
    corrected = holm([1.0 if each.p_value is None else each.p_value for each in named.values()])
    baseline = effects_by_baseline_risk(sample.scores, *settings)
    return Groups(named, dict(zip(named, corrected.tolist(), strict=True)), baseline, alpha)


def run(stage: Stage) -> Groups:
    known = in_advance(stage.whole, stage.options, stage.alpha)
    return replace(known, tree=find_tree(stage), profiles=_profiles(stage))


def find_tree(stage: Stage) -> CausalTree:
    options, seed = stage.options, stage.seed("causal tree")
    found, held = thinned(stage.discovery, seed), stage.confirmation
    return causal_tree(
        (searched_columns(stage, found, MOST_COLUMNS), found.scores),
        (held.modifiers, held.scores),
        min_per_arm=max(25, len(found.scores) // 200),
        min_size=options.min_cell,
        correction=options.correction,
        seed=seed,
        n_jobs=options.jobs,
    )


def _profiles(stage: Stage) -> tuple[EffectProfile, ...]:
    """Along each of the two leading modifiers, and across both."""
    held, options, seed = stage.confirmation, stage.options, stage.seed("profiles")
    varied = (n for n in leading_modifiers(stage) if len(np.unique(held.modifiers[n])) > 1)
    names = list(islice(varied, 2))
    few = thinned(held, seed, FOREST_ROWS)
    forest = CausalForest(
        FOREST_TREES, min_leaf=5 + len(few.scores) // 500, n_jobs=options.jobs, random_state=seed
    ).fit_scores(few.modifiers, few.scores)
    settings: dict[str, Any] = {"predict": forest.predict_interval, "min_size": options.min_cell}
    chosen = [[name] for name in names] + [names] * (len(names) == 2)
    profiles = (effect_along(held.scores, held.modifiers, *each, **settings) for each in chosen)
    return tuple(profile for profile in profiles if len(profile.averages.effects) > 1)


def _run_part(analysis: Analysis) -> Groups:
    if is_split(analysis):
        return run(analysis.stage)
    return in_advance(analysis.sample, analysis.options, analysis.alpha)


PART = for_each_contrast(
    "groups", _run_part, lambda each: is_split(each) or bool(each.options.groups)
)
