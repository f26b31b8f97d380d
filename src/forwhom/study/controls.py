"""Negative controls: outcomes on which a sound analysis finds no effect."""

from forwhom.core.estimate import Estimate
from forwhom.effects.negative_controls import NegativeControls, judge_controls
from forwhom.report.blocks import Section
from forwhom.report.controls import section
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part


def run(analysis: Analysis) -> NegativeControls:
    scores = {
        (name, arm): contrast
        for name, own in analysis.controls.items()
        for arm, contrast in enumerate(own.sample.scores.contrasts(), start=1)
    }
    return judge_controls(scores, analysis.target)


def _calibrated(found: NegativeControls, analysis: Analysis) -> Estimate | None:
    ratio = analysis.found["averages"][0].effect.ratio
    return found.null.calibrate(ratio) if found.null and ratio else None


def sections(found: NegativeControls, analysis: Analysis) -> list[Section]:
    words = {name: own.wording for name, own in analysis.controls.items()}
    return [section(found, _calibrated(found, analysis), words)]


def entries(found: NegativeControls, analysis: Analysis) -> Entries:
    return {
        "negative_controls": {
            "p_value": found.p_value,
            "alarms": found.alarms,
            "effects": found.to_frame().reset_index().to_dict("records"),
            "calibrated_ratio": _calibrated(found, analysis),
        }
    }


PART = Part("controls", run, sections, entries, lambda analysis: bool(analysis.controls))
