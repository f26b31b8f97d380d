"""Figures of the covariates: their distributions in each arm, and their correlations."""

from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from forwhom.adjust.balance import Balance
from forwhom.adjust.description import summarise
from forwhom.cohort.cohort import Cohort
from forwhom.cohort.rules import as_levels_if_few
from forwhom.data.features import Column
from forwhom.report import style
from forwhom.report.blocks import Figure
from forwhom.report.diagrams import heat_map
from forwhom.report.numbers import number
from forwhom.report.wording import Wording

MOST_DISTRIBUTIONS, MOST_LEVELS, MOST_CORRELATED = 3, 5, 20


def distributions_figure(cohort: Cohort, balance: Balance, wording: Wording) -> Figure | None:
    """The covariates that differed most between the arms, before and after weighting."""
    if (weights := balance.weights) is None:
        return None
    arm = cohort.treatment.values.astype(np.intp)
    balance = balance.without_rare(wording.disclosure.min_cell)
    encoded = (as_levels_if_few(c, cohort.features[c.name]) for c in _by_imbalance(cohort, balance))
    fit_to_show = (each for each in encoded if _has_enough(*each, arm, wording))
    if not (chosen := list(islice(fit_to_show, MOST_DISTRIBUTIONS))):
        return None

    def draw(ax: Axes) -> None:
        axes = style.panels(ax, 2 * len(chosen), columns=2)
        for k, (column, values) in enumerate(chosen):
            pair = axes[2 * k : 2 * k + 2]
            for each, weight in zip(pair, (cohort.design.weights, weights), strict=True):
                drawing = _draw_densities if column.levels is None else _draw_shares
                drawing(each, column, values, arm, weight, wording)
            for each, stage in zip(pair, ("before", "after"), strict=True):
                each.set_title(f"{style.wrap(column.label, 34, 1)}, {stage}")
                each.set_ylim(0, max(other.dataLim.y1 for other in pair) * 1.04)
        style.legend(axes[0])

    note = "The covariates that differed most. After weighting, the arms should look alike."
    caption = "Covariate distributions, before and after weighting"
    return Figure("covariate-distributions", caption, draw, note, 0.6 + 1.4 * len(chosen))


def _by_imbalance(cohort: Cohort, balance: Balance) -> list[Column]:
    """Covariates, by their largest difference before weighting."""
    by_label = {column.label: column for column in cohort.features.columns}
    order = np.argsort(-abs(balance.before).max(axis=1, initial=0), kind="stable")
    labels = (balance.covariates[k] for k in order if not balance.terms[k].endswith(": missing"))
    return [by_label[label] for label in dict.fromkeys(labels) if label in by_label]


def _has_enough(column: Column, values: np.ndarray, arm: np.ndarray, wording: Wording) -> bool:
    """Whether anything is left to compare once small counts are withheld."""
    counts = summarise(column, values, arm, len(wording.arms), np.ones(len(arm))).counts[:, :-1]
    if column.levels is None:
        return bool(counts[0].min() >= max(wording.disclosure.min_cell, 1))
    return bool(wording.disclosure.shown_levels(counts, MOST_LEVELS).sum() > 1)


def _draw_densities(
    ax: Axes, _: Column, values: np.ndarray, arm: np.ndarray, weights: np.ndarray, wording: Wording
) -> None:
    arms = [(arm == k) & ~np.isnan(values) for k in range(len(wording.arms))]
    edges, counts = wording.disclosure.histogram([values[rows] for rows in arms], 14)
    for k, rows in enumerate(arms):
        mass = np.histogram(values[rows].clip(*edges[[0, -1]]), edges, weights=weights[rows])[0]
        style.histogram(ax, edges, mass * (counts[k] > 0), style.ARMS[k], wording.arms[k])


def _draw_shares(
    ax: Axes,
    column: Column,
    values: np.ndarray,
    arm: np.ndarray,
    weights: np.ndarray,
    wording: Wording,
) -> None:
    n_arms = len(wording.arms)
    summary = summarise(column, values, arm, n_arms, weights)
    kept = wording.disclosure.shown_levels(summary.counts[:, :-1], MOST_LEVELS)
    shares = (100 * summary.mass / summary.mass.sum(axis=0))[kept]
    names = np.array([*(column.levels or ()), "missing"], object)[kept]
    for k, name in enumerate(wording.arms):
        x = np.arange(len(names)) + (k + 0.5) * 0.7 / n_arms - 0.35
        color, label = style.ARMS[k], style.wrap(name, 26, 1)
        ax.bar(x, shares[:, k], 0.64 / n_arms, fc=(color, 0.35), ec=color, lw=1, label=label)
    width = 48 // max(len(names), 1)
    ax.set_xticks(range(len(names)), [style.wrap(name, width, 2) for name in names], size=7.5)
    ax.yaxis.set_major_formatter("{x:g}%")


def correlations_figure(correlations: pd.DataFrame) -> Figure | None:
    """A heat map of the lower triangle. Of many covariates, the most correlated are kept."""
    if len(correlations) < 3:
        return None
    strength = abs(correlations.to_numpy() - np.eye(len(correlations))).max(axis=0)
    kept = np.sort(np.argsort(-strength, kind="stable")[:MOST_CORRELATED])
    shown = correlations.iloc[kept, kept]
    note = (
        "Blue is positive and orange negative. Columns are numbered as the rows are. Covariates "
        "that are closely correlated can stand in for each other in rankings and subgroups."
    )
    if len(shown) < len(correlations):
        note += f" The {len(shown)} most correlated of {len(correlations)} are shown."
    height = style.rows_height(len(shown), 0.21) - 0.3
    return Figure(
        "correlations",
        "Correlations between the variables",
        lambda ax: _draw_heat(shown, ax),
        note,
        height,
    )


def _draw_heat(correlations: pd.DataFrame, ax: Axes) -> None:
    n, values = len(correlations), correlations.to_numpy()
    lower = np.where(np.tri(n, k=-1), values, np.nan)[:, :-1]
    least, places = (0.3, 1) if n > 12 else (0.0, 2)
    texts = [[number(r, places) if abs(r) >= least else "" for r in row] for row in lower]
    names = [f"{name} [{k}]" for k, name in enumerate(correlations, start=1)]
    heat_map(ax, lower, texts, names, [f"[{k}]" for k in range(1, n)], (style.ORANGE, style.BLUE))
