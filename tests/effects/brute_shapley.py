"""Shapley values by their definition: every coalition, and every background row."""

from dataclasses import replace
from math import comb

import numpy as np

from forwhom.data.features import Features


def brute_shapley(model, X, background):
    people, others = (Features.like(model.columns_, each) for each in (X, background))
    n, p = people.values.shape
    worth = np.empty((2**p, n))
    for coalition in range(2**p):
        mixed = np.where(coalition >> np.arange(p) & 1, people.values[:, None], others.values)
        effects = model.predict(replace(people, values=mixed.reshape(-1, p)))
        worth[coalition] = effects.reshape(n, -1).mean(axis=1)
    values = np.zeros((n, p))
    for coalition, j in np.ndindex(2**p, p):
        if not coalition >> j & 1:
            gain = worth[coalition | 1 << j] - worth[coalition]
            values[:, j] += gain / (p * comb(p - 1, coalition.bit_count()))
    return values
