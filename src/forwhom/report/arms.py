"""Several arms set against each other."""

from typing import Any

import pandas as pd

from forwhom.adjust.arms import ArmComparison
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Question, Section, Table
from forwhom.report.numbers import listing, p_phrase, p_value
from forwhom.report.plots import draws
from forwhom.report.wording import Wording


@draws(ArmComparison)
def draw_arms(result: ArmComparison, ax: Any, wording: Wording | None = None) -> None:
    wording = wording or Wording(arms=result.arms)
    means = dict(zip(wording.arms, map(wording.scaled, result.means), strict=True))
    style.forest(ax, means, wording.level_label, null=None, colors=style.ARMS)


def section(result: ArmComparison, wording: Wording) -> Section:
    names, method = wording.arms, result.correction.title()
    pairs = pd.DataFrame(
        {
            "Arm": [names[arm] for arm, _ in result.pairs],
            "Against": [names[other] for _, other in result.pairs],
            wording.effect_heading: [wording.scaled(each) for each in result.pairs.values()],
            "Corrected p": [p_value(p) for p in result.corrected],
        }
    )
    blocks: list[Block] = [
        Figure(
            "arm-means",
            "The outcome if everyone had each treatment",
            lambda ax: draw_arms(result, ax, wording),
            "Adjusted for the covariates, with 95% intervals.",
            style.rows_height(len(names)),
        ),
        Table(
            "arm-pairs",
            "Every pair of arms",
            pairs,
            f"Intervals stand alone. The p-values allow for all {len(pairs)} pairs ({method}). "
            f"That all arms are alike: {p_phrase(result.p_value)}.",
        ),
    ]
    methods = [f"All pairs of arms were compared, with the {method} correction."]
    return Section(
        "arms",
        "The arms compared",
        blocks,
        [_verdict(result, wording)],
        methods,
        Question.WORKS,
        detail=True,
    )


def _verdict(result: ArmComparison, wording: Wording) -> str:
    beaten: dict[str, list[str]] = {}
    for better, worse in result.clear_pairs(wording.benefit_sign):
        beaten.setdefault(wording.arms[better], []).append(wording.arms[worse])
    ranked = sorted(beaten.items(), key=lambda pair: -len(pair[1]))
    clear = [f"{arm} does better than {listing(others)}" for arm, others in ranked]
    found = "; ".join(clear) if clear else "no arm is shown to do better than another"
    return f"Allowing for the number of comparisons, {found}."
