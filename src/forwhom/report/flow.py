"""Participant flow: from the rows of the table to the people behind the estimate."""

from dataclasses import dataclass, field
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from forwhom.report import style
from forwhom.report.blocks import Figure
from forwhom.report.disclosure import Count, Counts, Disclosure
from forwhom.report.wording import Wording

_STEP, _LINE = 0.5, 0.16  # inches: a box with its arrow, and a line of text


@dataclass(frozen=True)
class Flow:
    """`n` people have a treatment and an outcome, and `no_counterpart` of them were then set aside.

    `arms` counts the people described in the report, and `set_aside` the others by arm. Some lack
    a confounder and are `represented` by others. Since `n` is public, a total is hidden
    whenever a small count lies between it and `n`.
    """

    left_out: tuple[tuple[str, int], ...]
    no_outcome: int
    n: int
    no_counterpart: int
    arms: dict[str, int]
    set_aside: dict[str, int] = field(default_factory=dict)
    represented: int = 0

    def totals(self, disclosure: Disclosure) -> list[tuple[int, bool]]:
        """Rows read, and people with a treatment: a floor for each, and whether it is exact."""

        def total(parts: list[int]) -> tuple[int, bool]:
            shown = [count for count in parts if not disclosure.is_small(count)]
            return sum(shown), len(shown) == len(parts)

        eligible = [self.n, self.no_outcome]
        return [total([*eligible, *(count for _, count in self.left_out)]), total(eligible)]

    def to_dict(self, disclosure: Disclosure) -> dict[str, Any]:
        rows, is_exact = self.totals(disclosure)[0]
        return {
            "rows": rows if is_exact else None,
            "left_out": {reason: Count(count) for reason, count in self.left_out},
            "outcome_missing": Count(self.no_outcome),
            "without_counterpart": Count(self.no_counterpart, self.n),
            "without_counterpart_by_arm": Counts(self.set_aside),
            "represented_by_others": Count(self.represented, self.n),
            "arms": Counts(self.arms),
        }


def flow_sentences(flow: Flow, wording: Wording) -> str:
    rows = _total_text(*flow.totals(wording.disclosure)[0])
    text = f"The table had {rows} rows, and {wording.count(flow.n)} people had both a recorded "
    text += "treatment and a recorded outcome."
    if not flow.left_out and not flow.no_outcome:
        text = f"All {wording.count(flow.n)} people had a recorded treatment and outcome."
    if reasons := [f"{wording.count(count)} ({reason})" for reason, count in flow.left_out]:
        text += f" Left out before these were counted: {'; '.join(reasons)}."
    if flow.no_outcome:
        text += (
            f" The outcome was missing for {wording.count(flow.no_outcome)} others. People like "
            "them count for more in the estimate, so that it stands for them too."
        )
    if flow.no_counterpart:
        text += f" Poor overlap left out {wording.count(flow.no_counterpart, flow.n)}."
    if flow.represented:
        return (
            f"{text} A confounder was missing for {wording.count(flow.represented, flow.n)}. Like "
            "people who have it count for more in the estimate, so that it stands for them too."
        )
    return text if flow.no_counterpart else f"{text} Nobody was left out for a missing covariate."


def flow_figure(flow: Flow, wording: Wording) -> Figure:
    steps = _steps(flow, wording)
    hidden = wording.disclosure.hidden(list(flow.arms.values()))
    arms = [
        f"{style.wrap(arm, 84 // len(flow.arms) - 2, 2)}\n{'(hidden)' if hide else f'{count:,}'}"
        for (arm, count), hide in zip(flow.arms.items(), hidden, strict=True)
    ]
    height = sum(_STEP + _LINE * len(aside) for _, aside in steps) + (0.85 if arms else 0.0)
    return Figure(
        "flow", "Participant flow", lambda ax: _draw(ax, steps, arms, height), "", height + 0.06
    )


def _total_text(floor: int, is_exact: bool) -> str:
    return f"{floor:,}" if is_exact else f"more than {floor:,}"


def _steps(flow: Flow, wording: Wording) -> list[tuple[str, list[str]]]:
    """Each box of the main line, and the lines of the box that branches off below it."""
    rows, eligible = (_total_text(*each) for each in flow.totals(wording.disclosure))
    reasons = [f"{wording.count(count)} left out: {reason}" for reason, count in flow.left_out]
    no_outcome = [
        f"{wording.count(flow.no_outcome)} without an outcome,",
        "allowed for by weighting",
    ]
    steps = [(f"{rows} rows in the table", reasons)] if reasons else []
    if flow.no_outcome:
        steps.append((f"{eligible} people with a recorded treatment", no_outcome))
    analysed = f"{wording.count(flow.n)} people with a treatment and an outcome"
    if not flow.no_counterpart:
        return [*steps, (analysed, [])]
    aside = [f"{wording.count(flow.no_counterpart, flow.n)} left out for poor overlap"]
    if wording.disclosure.is_small(flow.no_counterpart):
        return [*steps, (analysed, [*aside, "(counted below)"])]
    if not wording.disclosure.hidden(list(flow.set_aside.values())).any():
        aside += [f"{style.wrap(arm, 28, 1)}: {count:,}" for arm, count in flow.set_aside.items()]
    if flow.represented:
        aside.append(f"{wording.count(flow.represented)} represented by others")
    kept = sum(flow.arms.values()) or flow.n - flow.no_counterpart - flow.represented
    return [*steps, (analysed, aside), (f"{wording.count(kept)} who could be compared", [])]


def _draw(ax: Axes, steps: list[tuple[str, list[str]]], arms: list[str], height: float) -> None:
    def box(x: float, y: float, text: str, align: str = "center", shade: str = style.PALE) -> None:
        frame = {"boxstyle": "square,pad=0.55", "fc": shade, "ec": style.GREY, "lw": 0.6}
        ax.text(x, y, text, ha=align, va="center", bbox=frame)

    ax.set(xlim=(0, 1), ylim=(height, 0))
    ax.set_axis_off()
    middle = 0.4 if any(aside for _, aside in steps) and len(arms) < 4 else 0.5
    y, lines = 0.2, []
    for k, (text, aside) in enumerate(steps):
        box(middle, y, text.capitalize())
        below = y + _STEP + _LINE * len(aside)
        if aside:
            lines.append([(middle, (y + below) / 2), (middle + 0.1, (y + below) / 2)])
            words = "\n".join(aside)
            box(
                middle + 0.1,
                (y + below) / 2,
                words[0].upper() + words[1:],
                "left",
                "white",
            )
        if arms or k < len(steps) - 1:
            lines.append([(middle, y), (middle, below - (0.15 if k == len(steps) - 1 else 0))])
        y = below
    for k, text in enumerate(arms):
        x = middle + (k - (len(arms) - 1) / 2) * min(0.38, 2 * middle / len(arms))
        lines.append([(middle, y - 0.15), (x, y - 0.15), (x, y + 0.25)])
        box(x, y + 0.25, text)
    ax.add_collection(LineCollection(lines, colors=style.GREY, linewidths=0.8), autolim=False)
