"""Groups: those named in advance, quarters of baseline risk, and those that a tree finds."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.result import Result
from forwhom.core.seeds import derive
from forwhom.effects.causal_forest import CausalForest
from forwhom.report import discovered as discovered_report
from forwhom.report import groups as report
from forwhom.report.blocks import Section
from forwhom.report.wording import Wording
from forwhom.study.analysis import Analysis
from forwhom.study.leading import leading_modifiers, searched_columns, thinned
from forwhom.study.part import for_each_contrast
from forwhom.study.stage import Stage
from forwhom.subgroups.causal_tree import CausalTree, causal_tree
from forwhom.subgroups.compare import GroupEffects, effects_by_baseline_risk
from forwhom.subgroups.profiles import EffectProfile, effect_along

MOST_COLUMNS = 50
FOREST_ROWS, FOREST_TREES = 20_000, 1000


@dataclass(frozen=True, eq=False, repr=False)
class Groups(Result):
    """`named` is by column, and `corrected_p` allows for all else in the verdict.

    A study too small to split has no `tree` and no `profiles`.
    """

    named: dict[str, GroupEffects]
    corrected_p: dict[str, float]
    baseline_risk: GroupEffects
    tree: CausalTree | None = None
    profiles: tuple[EffectProfile, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        tables = [*self.named.values(), self.baseline_risk]
        return pd.concat([each.to_frame() for each in tables], keys=[each.name for each in tables])

    def to_dict(self) -> dict[str, Any]:
        named = {
            name: {**report.as_dict(each), "corrected_p": self.corrected_p[name]}
            for name, each in self.named.items()
        }
        tree = self.tree and {
            **report.as_dict(self.tree.leaves),
            "rules": [str(rule) for rule, _ in self.tree.root.leaves()],
            "recurrence": [vars(each) for each in self.tree.recurrence],
        }
        return {"named": named, "baseline_risk": report.as_dict(self.baseline_risk), "tree": tree}

    def sections(self, wording: Wording) -> list[Section]:
        sections = [report.named_section(list(self.named.values()), wording)] if self.named else []
        sections.append(report.baseline_section(self.baseline_risk, wording))
        if self.tree:
            sections.append(discovered_report.section(self.tree, self.profiles, wording))
        return sections


def run(analysis: Analysis) -> Groups:
    options, scores = analysis.options, analysis.sample.scores
    own = [each for each in analysis.found["verdict"].named if each.contrast + 1 == analysis.arm]
    baseline = effects_by_baseline_risk(
        scores,
        options.correction,
        derive(options.seed, "groups"),
        options.min_cell,
        analysis.target,
    )
    named = {each.name: each.effects for each in own}
    groups = Groups(named, {each.name: each.corrected_p for each in own}, baseline)
    if analysis.split is None:
        return groups
    return replace(groups, tree=find_tree(analysis.stage), profiles=_profiles(analysis.stage))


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


PART = for_each_contrast("groups", run, lambda each: each.found["verdict"] is not None)
