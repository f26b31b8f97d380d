"""Who was studied: the flow of participants, and Table 1."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from forwhom.adjust.description import Summary, summarise_cohort
from forwhom.cohort.cohort import Cohort
from forwhom.report.blocks import Block, Paragraph, Section, Table
from forwhom.report.disclosure import HIDDEN, Disclosure
from forwhom.report.flow import Flow, flow_figure, flow_sentences
from forwhom.report.numbers import decimals_for, number
from forwhom.report.wording import Wording

MOST_LEVELS = 12
_FLAGS = (("0", "1"), ("no", "yes"), ("false", "true"))


def participants_section(flow: Flow, table: Table, wording: Wording) -> Section:
    has_steps = flow.left_out or flow.no_outcome or flow.no_counterpart or flow.arms
    figures = [flow_figure(flow, wording)] if has_steps else []
    blocks: list[Block] = [Paragraph(flow_sentences(flow, wording)), *figures, table]
    return Section("participants", "Participants", blocks)


def characteristics_table(
    summaries: Sequence[Summary], groups: Sequence[str], is_weighted: bool, disclosure: Disclosure
) -> Table:
    """Table 1. If a group is small, so that its every cell is, only the total column is kept."""
    sizes = summaries[0].counts.sum(axis=0)
    by_group = len(groups) > 1 and not disclosure.is_small(sizes).any()
    shown = slice(None) if by_group else slice(-1, None)
    rows = [["People", *(HIDDEN if disclosure.is_small(n) else f"{n:,}" for n in sizes[shown])]]
    for summary in summaries:
        describe = _number_rows if summary.column.levels is None else _level_rows
        rows += describe(summary, shown, disclosure)
    note = "People with a recorded outcome. Values are count (%) or mean (standard deviation)."
    if any(summary.quartiles is not None for summary in summaries):
        note += " Skewed numbers are median [quartiles]."
    if is_weighted:
        note += " All but the counts use the sampling weights."
    has_gaps = any(summary.counts[-1].any() for summary in summaries)
    note += (
        " Missing values are counted under their variable."
        if has_gaps
        else " No value was missing."
    )
    headings = ["Characteristic", *[*groups, "All"][shown]]
    frame = pd.DataFrame(rows, columns=_distinct(headings))
    return Table("characteristics", "Characteristics of the participants", frame, note)


def covariates_table(
    cohort: Cohort,
    group: np.ndarray,
    groups: Sequence[str],
    names: tuple[str, str],
    wording: Wording,
) -> Table:
    """For the supplement: the covariates by any grouping. `names` are its id and its caption."""
    summaries = summarise_cohort(cohort, group, len(groups), wording.outcome)
    covariates, is_weighted = summaries[: len(cohort.features.columns)], cohort.design.is_weighted
    table = characteristics_table(covariates, groups, is_weighted, wording.disclosure)
    return replace(table, id=names[0], caption=names[1], folded=True)


def _distinct(headings: list[str]) -> list[str]:
    return [f"{each} " if each in headings[:k] else each for k, each in enumerate(headings)]


def _number_rows(summary: Summary, shown: slice, disclosure: Disclosure) -> list[list[str]]:
    counts, mass = summary.counts[:, shown], summary.mass[:, shown]
    # A mean of a few is hidden, and with it the others, from which the overall mean would yield it.
    hide = disclosure.is_small(counts[0])
    hide[:-1] |= hide.any()
    cells = zip(_typical(summary)[shown], counts[0], hide, strict=True)
    rows = [[summary.column.label, *(HIDDEN if h else text if n else "–" for text, n, h in cells)]]
    if counts[1].any():
        rows.append(["  missing", *_count_cells(counts, mass, disclosure)[1]])
    return rows


def _typical(summary: Summary) -> list[str]:
    if summary.quartiles is None:
        places = decimals_for(summary.deviations[-1] or summary.means[-1])
        moments = zip(summary.means, summary.deviations, strict=True)
        texts = [f"{number(mean, places)} ({number(sd, places)})" for mean, sd in moments]
        is_year = 1850 < summary.means[-1] < 2100 and summary.deviations[-1] < 40
        return [text.replace(",", "") for text in texts] if is_year else texts
    places = decimals_for(abs(summary.quartiles[-1]).max(), 2)
    cuts = ([number(value, places) for value in each] for each in summary.quartiles)
    return [f"{median} [{low} to {high}]" for low, median, high in cuts]


def _level_rows(summary: Summary, shown: slice, disclosure: Disclosure) -> list[list[str]]:
    label, levels = summary.column.label, summary.column.levels or ()
    is_flag = tuple(map(str.casefold, levels)) in _FLAGS
    parts = [(level, [k]) for k, level in enumerate(levels)]
    if not is_flag:
        parts = _pooled(levels, summary.counts[:-1, -1], disclosure)
    if summary.counts[-1].any():
        parts.append(("missing", [len(levels)]))
    counts, mass = (
        np.array([each[rows, shown].sum(axis=0) for _, rows in parts])
        for each in (summary.counts, summary.mass)
    )
    cells = _count_cells(counts, mass, disclosure)
    rows = [[f"  {name}", *row] for (name, _), row in zip(parts, cells, strict=True)]
    if is_flag:
        return [[f"{label} = 1" if levels[1] == "1" else label, *cells[1]], *rows[2:]]
    return [[label, *[""] * counts.shape[1]], *rows]


def _pooled(
    levels: tuple[str, ...], totals: np.ndarray, disclosure: Disclosure
) -> list[tuple[str, list[int]]]:
    """Each row's name and levels. A common level may join the rare, to hide how few they are."""
    named = disclosure.shown_levels(totals[:, None], MOST_LEVELS)
    parts = [(levels[k], [int(k)]) for k in np.flatnonzero(named)]
    if not (pool := np.flatnonzero(~named & (totals > 0)).tolist()):
        return parts
    common = [levels[k] for k in pool if not disclosure.is_small(totals[k])]
    if len(common) != 1:
        return [*parts, ("other values", pool)]
    return [*parts, (common[0] if len(pool) == 1 else f"{common[0]}, or rarer", pool)]


def _count_cells(counts: np.ndarray, mass: np.ndarray, disclosure: Disclosure) -> list[list[str]]:
    """Counts with percentages, for rows that between them hold everyone."""
    has_groups = counts.shape[1] > 1
    hide = (
        disclosure.hidden_grid(counts) if has_groups else disclosure.hidden(counts[:, 0])[:, None]
    )
    shares = 100 * mass / np.maximum(mass.sum(axis=0), 1e-300)
    return [
        [HIDDEN if h else f"{n:,} ({share:.1f})" for n, share, h in zip(*row, strict=True)]
        for row in zip(counts, shares, hide, strict=True)
    ]
