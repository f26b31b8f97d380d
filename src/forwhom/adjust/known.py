"""Chances of treatment that are given, as in a trial, and whether the data bear them out."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from forwhom.cohort.cohort import Treatment
from forwhom.core.design import Design
from forwhom.core.errors import InputError

UNLIKELY, LEAST_GAP = 0.001, 0.02  # a p-value, and a difference in the share of an arm


def is_known(model: Any) -> bool:
    """Whether this is chances of treatment, and no learner."""
    first = model[0] if isinstance(model, list | tuple) else model
    return isinstance(first, Real) or hasattr(first, "__array__")


def is_per_person(model: Any, treatment: Treatment) -> bool:
    return is_known(model) and np.shape(model)[:1] == treatment.values.shape


def known_propensity(chance: np.ndarray, treatment: Treatment) -> np.ndarray:
    """People by arms."""
    n, n_arms = len(treatment.values), len(treatment.arms)
    if n_arms == 2 and chance.shape in ((), (n,)):
        chance = np.stack([1 - chance, chance], axis=-1)
    elif chance.shape == () and abs(chance * n_arms - 1) < 0.02:  # such as 0.33 for each of three
        chance = np.full(n_arms, 1 / n_arms)
    if chance.shape not in ((n_arms,), (n, n_arms)) or not np.allclose(chance.sum(axis=-1), 1):
        raise InputError(
            "A known propensity is the chance of treatment: one number, or one for each person. "
            f"With several arms, give a chance for each of {treatment.arms}, adding up to 1."
        )
    if not ((chance > 0) & (chance < 1)).all():
        raise InputError(
            "A known propensity must be above 0 and below 1, with no gaps. Correct it."
        )
    return np.broadcast_to(chance, (n, n_arms)).copy()


def check_chances(propensity: np.ndarray, treatment: Treatment, design: Design) -> None:
    """Refuse a trial's stated chances if the arms' sizes contradict them.

    They are tested in everyone, in each stratum, and on each side of their own mean.
    """
    weights, everyone = design.weights, np.zeros(len(design), np.intp)
    for arm in range(len(treatment.arms) - 1, 0, -1):
        chance, had = propensity[:, arm], treatment.values == arm
        sides = (chance > chance.mean() + 1e-9).astype(np.intp)
        by_unit = np.bincount(design.clusters, weights * (had - chance))
        null = np.bincount(design.clusters, weights**2 * chance * (1 - chance))
        parts = {"": everyone, " in one stratum": design.strata, " in part of the study": sides}
        for where, codes in parts.items():
            size, stated, found = (np.bincount(codes, weights * v) for v in (1, chance, had))
            of_unit = np.zeros(len(null), np.intp)
            of_unit[design.clusters] = codes
            # People who were assigned together vary by more than chance alone would make them.
            spread = by_unit**2 if design.is_clustered else null
            variance = np.bincount(of_unit, np.maximum(spread, null), len(size))
            p = 2 * special.ndtr(-abs(found - stated) / np.sqrt(variance.clip(min=1e-12)))
            is_off = (p < UNLIKELY / len(size)) & (abs(found - stated) > LEAST_GAP * size)
            if (is_off := is_off & (np.minimum(stated, size - stated) >= 5)).any():
                k = np.where(is_off, size, 0).argmax()
                raise InputError(
                    f"--propensity gives {treatment.name!r} = {treatment.arms[arm]!r} a chance of "
                    f"{stated[k] / size[k]:.0%}{where}, but {found[k] / size[k]:.0%} had it, which "
                    "is too far off to be chance. Give the chance that was really used, as a "
                    "column if it differed between people, or leave it out to have it estimated."
                )
