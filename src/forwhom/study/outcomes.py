"""The outcomes after the first: their averages, and their effects where the first one's differs."""

from dataclasses import dataclass, replace

from forwhom.core.estimate import Estimate
from forwhom.effects.several_outcomes import CorrectedEffects, change_under, effect_within
from forwhom.report import outcomes as report
from forwhom.report.blocks import Section
from forwhom.report.withheld import coarse, coarse_p
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part
from forwhom.study.policies import recommended_arms
from forwhom.study.withholding import has_few_events


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`within` has, for each further outcome, its effect in each subgroup and in the rest."""

    effects: CorrectedEffects
    within: dict[str, list[tuple[Estimate | None, Estimate | None]]]
    under_rule: dict[str, Estimate]


def run(analysis: Analysis) -> Outcomes:
    effects = {
        (name, arm): each.effect.adjusted
        for name, own in analysis.outcomes.items()
        for arm, each in enumerate(own.found["averages"], start=1)
    }
    others, policies = analysis.others, analysis.found["policies"]
    samples = {name: own.adjusted.targeted for name, own in others.items()}
    arms = {name: policies and recommended_arms(policies, each) for name, each in samples.items()}
    return Outcomes(
        CorrectedEffects.of(effects),
        {name: _within(analysis, own) for name, own in others.items()},
        {n: change_under(samples[n].scores, each) for n, each in arms.items() if each is not None},
    )


def _subgroups(analysis: Analysis) -> tuple:
    verdict = analysis.found["verdict"]
    return verdict.subgroups if verdict else ()


def _within(primary: Analysis, own: Analysis) -> list[tuple[Estimate | None, Estimate | None]]:
    found, least = [], primary.options.min_cell
    for subgroup in _subgroups(primary):
        inside = subgroup.rule.mask(own.sample.cohort.features)
        scores = own.sample.scores.contrasts()[subgroup.contrast]
        effect, rest = (
            effect_within(scores, rows, own.target, least) for rows in (inside, ~inside)
        )
        found.append((effect, rest))
    return found


def sections(found: Outcomes, analysis: Analysis) -> list[Section]:
    words = {name: own.wording for name, own in analysis.outcomes.items()}
    subgroups = [(str(each.rule), each.contrast + 1) for each in _subgroups(analysis)]
    primary = analysis.options.outcome
    thin = {name for name, own in analysis.outcomes.items() if has_few_events(own)}
    rounded = {k: coarse(e) if k[0] in thin else e for k, e in found.effects.effects.items()}
    within = {name: each for name, each in found.within.items() if not thin & {name, primary}}
    corrected = {k: coarse_p(p) if k[0] in thin else p for k, p in found.effects.corrected.items()}
    effects = replace(found.effects, effects=rounded, corrected=corrected)
    return [report.section(effects, subgroups, within, found.under_rule, words)]


def own_entries(found: Outcomes, name: str, analysis: Analysis) -> Entries:
    """What one outcome gains from being one of several."""
    p_value = found.effects.corrected[name, 1]
    p_value = coarse_p(p_value) if has_few_events(analysis.outcomes[name]) else p_value
    entries: dict[str, object] = {"corrected_p_value": p_value}
    if name in found.within:
        pairs = zip(_subgroups(analysis), found.within[name], strict=True)
        entries["subgroups"] = [
            {"rule": str(each.rule), "effect": effect, "effect_in_rest": rest}
            for each, (effect, rest) in pairs
        ]
        entries["change_under_rule"] = found.under_rule.get(name)
    return entries


PART = Part("outcomes", run, sections, applies=lambda analysis: bool(analysis.others))
