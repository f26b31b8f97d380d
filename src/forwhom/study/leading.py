"""What a search may narrow itself to, from the discovery people alone."""

from dataclasses import replace
from itertools import compress

import numpy as np

from forwhom.core.seeds import sample_rows
from forwhom.data.features import Features
from forwhom.study.stage import Sample, Stage

SEARCHED_ROWS = 100_000


def leading_modifiers(stage: Stage) -> list[str]:
    """The modifiers, those that the discovery models lean on most first."""
    names = stage.discovery.modifiers.names
    importance = np.sum([model.feature_importances_ for model in stage.effect_models], axis=0)
    return [names[j] for j in np.argsort(-importance, kind="stable")]


def searched_columns(stage: Stage, sample: Sample, most: int) -> Features:
    """The leading modifiers. A rare level counts as missing, so that no rule can name it."""
    features, columns = sample.modifiers.select(leading_modifiers(stage)[:most]), []
    for column, values in zip(features.columns, features.values.T, strict=True):
        if column.levels is not None:
            sizes = np.bincount(values[~np.isnan(values)].astype(int), minlength=len(column.levels))
            common = compress(column.levels, sizes >= stage.options.min_cell)
            column = replace(column, levels=tuple(common))
        columns.append(column)
    return Features.like(tuple(columns), features)


def thinned(sample: Sample, seed: int, most: int = SEARCHED_ROWS) -> Sample:
    """Everyone or, where more people would cost time and barely change a small tree, a sample."""
    if len(sample.scores) <= most:
        return sample
    return sample.take(sample_rows(len(sample.scores), most, seed))
