"""What a time to event, or a count over exposure, adds to the average effect."""

from typing import cast

from forwhom.adjust.events import Events, events
from forwhom.adjust.exits import Exits
from forwhom.adjust.rates import Rates
from forwhom.adjust.response import Rate, TimeLost
from forwhom.adjust.survival_curves import Incidence
from forwhom.core.estimate import Estimate
from forwhom.core.seeds import derive
from forwhom.report import follow_up, survival
from forwhom.report.blocks import Section
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part, by_contrast


def _has(response: type, analysis: Analysis) -> bool:
    scorer = analysis.adjusted.scorer
    return isinstance(scorer.response, response) and bool(scorer.people.treatment.arms)


def _events(analysis: Analysis) -> Events:
    scorer, kept, sample = analysis.adjusted.scorer, analysis.adjusted.kept, analysis.sample
    forecasts = cast(TimeLost, scorer.response).forecasts.take(kept)
    features, exits = scorer.fitter.features.take(kept), Exits.of(sample.cohort.outcome)
    seed = derive(analysis.options.seed, "curves")
    incidence = Incidence.of(features, sample.scores, forecasts, exits, seed)
    return events(sample.cohort, incidence, analysis.target, seed)


def _sections(found: Events, analysis: Analysis) -> list[Section]:
    is_late = bool(found.follow_up.entries.any())
    return survival.sections(found, analysis.wording, analysis.options.horizon is None, is_late)


def _entries(found: Events, analysis: Analysis) -> Entries:
    curves = found.survival
    differences = dict(zip(curves.arms[1:], curves.at_horizon, strict=True))
    each = by_contrast([each.to_dict() for each in found.comparisons], analysis)
    return {"survival": {"horizon": curves.times[-1], "at_horizon": differences}, **each}


def _rates(analysis: Analysis) -> tuple[Rates, ...]:
    outcome, contrasts = analysis.sample.cohort.outcome, analysis.sample.scores.contrasts()
    return tuple(Rates.of(each, outcome, analysis.target) for each in contrasts)


def own_ratio(analysis: Analysis) -> Estimate | None:
    """One contrast's ratio of risks at the horizon, or of rates, where the study has either."""
    k = (analysis.arm or 1) - 1
    if found := analysis.found.get("survival"):
        return found.comparisons[k].risk.ratio
    return rates[k].ratio if (rates := analysis.found.get("rates")) else None


SURVIVAL = Part("survival", _events, _sections, _entries, lambda each: _has(TimeLost, each))
RATES = Part(
    "rates",
    _rates,
    lambda found, analysis: [follow_up.rates_section(found, analysis.wording)],
    lambda found, analysis: by_contrast([{"rate": e, "ratio": e.ratio} for e in found], analysis),
    lambda analysis: _has(Rate, analysis),
)
