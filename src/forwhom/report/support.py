"""Who speaks for each strategy, period by period, and how well the weights balance them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from forwhom.adjust.balance import BALANCED
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Question, Section, Table
from forwhom.report.numbers import listing, percent
from forwhom.report.plots import draws
from forwhom.report.protocol import Protocol
from forwhom.report.trust import Check
from forwhom.strategies.risks import StrategyCurves
from forwhom.strategies.support import Support

_FEW_WITHOUT_CHANCE, _THIN = 0.02, 30


@draws(Support)
def draw_one(support: Support, ax: Any) -> None:
    draw_support([support], ax)


def draw_support(supports: Sequence[Support], ax: Any, time: str = "Time", step: int = 1) -> None:
    counts, balance = style.panels(ax, 2, columns=2)
    for each, color in zip(supports, style.ARMS * len(supports), strict=False):
        frame, name = _rounded(each, step), style.wrap(each.plan.strategy.name, 20, 1)
        line: dict[str, Any] = {"color": color, "marker": ".", "markersize": 4}
        counts.plot(frame["effective"], label=name, **line)
        counts.plot(frame["followers"], linestyle=":", **line)
        balance.plot(frame["imbalance_after"], **line)
        balance.plot(frame["imbalance_before"], linestyle=":", **line)
    balance.axhline(BALANCED, color=style.GREY, linewidth=0.7)
    counts.set(xlabel=time, ylabel="People at risk who keep to it", ylim=(0, None))
    balance.set(xlabel=time, ylabel="Largest standardised difference", ylim=(0, None))
    style.legend(counts)


def section(protocol: Protocol, curves: StrategyCurves) -> Section:
    supports, terms = protocol.scorer.support[:-1], protocol.terms
    step, concerns = _step(protocol), [c for each in supports for c in _concerns(each, protocol)]
    rows: dict[str, Any] = {terms.time: supports[0].ends}
    for each in supports:
        frame, name = _rounded(each, step), each.plan.strategy.name
        for column, heading in (("followers", "people"), ("effective", "effective")):
            rows[f"{name}: {heading}"] = [n or f"under {step}" for n in frame[column].tolist()]
        rows[f"{name}: imbalance"] = frame["imbalance_after"].round(2).to_numpy()
    as_treated, observed = list(curves.risks.values())[-1][-1], curves.observed[-1]
    check = (
        f"With treatment left as it was, the estimated risk is {percent(as_treated.estimate, 1)}, "
        f"and the risk observed is {percent(observed, 1)}. These should be close: they part only "
        "as far as those who were lost differed from those who stayed."
    )
    blocks: list[Block] = [
        Paragraph(
            "People speak for a strategy until they depart from it, and are weighted to stand for "
            f"those like them who did depart. {check}"
        ),
        *(Paragraph(concern, kind="warning") for concern in concerns),
        Figure(
            "support",
            "Who speaks for each strategy",
            lambda ax: draw_support(supports, ax, terms.time, step),
            "Dotted lines are before weighting, and solid lines after: on the left, the number of "
            "equally weighted people who would be worth as much. On the right, those who keep to "
            "the strategy are set against everyone who would be at risk under it. Chance alone "
            "makes that difference grow as they become few.",
        ),
        Table(
            "support",
            "People and balance in each period",
            pd.DataFrame(rows),
            f"Counts are rounded down to multiples of {step}." if step > 1 else "",
            folded=True,
        ),
    ]
    return Section("support", "Who speaks for each strategy?", blocks, concerns, (), Question.TRUST)


def check(protocol: Protocol) -> Check:
    name, supports = "People who keep to each strategy", protocol.scorer.support[:-1]
    if concerns := [c for each in supports for c in _concerns(each, protocol)]:
        return Check(name, "Limited", " ".join(concerns), "a strategy is poorly supported")
    return Check(name, "Good", "They are enough, and weighting makes them like the others.")


def entries(protocol: Protocol) -> dict[str, Any]:
    return {
        each.plan.strategy.name: {
            "restarts": each.ends[[k - 1 for k in each.plan.restarts]],
            "periods": _rounded(each, _step(protocol)).reset_index().to_dict("records"),
        }
        for each in protocol.scorer.support[:-1]
    }


def _step(protocol: Protocol) -> int:
    """Exact counts would show, from one period to the next, what happened to a few people."""
    least = protocol.terms.disclosure.min_cell
    return -(-least // 5) * 5 if least > 1 else 1


def _rounded(support: Support, step: int) -> pd.DataFrame:
    frame = support.to_frame().round(2)
    counts = ["followers", "effective"]
    return frame.assign(**(frame[counts] // step * step).astype(int))


def _concerns(support: Support, protocol: Protocol) -> list[str]:
    name, plan, found = f"“{support.plan.strategy.name}”", support.plan, []
    if plan.restarts:
        found.append(
            f"Too few people kept to {name} beyond "
            f"{protocol.terms.moment(support.ends[plan.restarts[0] - 1])}, so its later risk is "
            "pieced together from people who kept to it for shorter stretches. That is right only "
            "if the models of the outcome are, and no subgroups were sought."
        )
    if (share := support.without_chance[-1]) > _FEW_WITHOUT_CHANCE:
        found.append(
            f"{percent(share)} of people had next to no chance of keeping to {name}, and their "
            "risk under it is the models' guess."
        )
    if support.effective.min() < _THIN:
        found.append(
            f"In some periods {name} rests on the equivalent of fewer than {_THIN} people, so its "
            "interval may be too narrow."
        )
    if support.unbalanced:
        found.append(f"Weighting left {name} unbalanced in {listing(support.unbalanced, 3)}.")
    return found
