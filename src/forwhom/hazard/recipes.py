"""The ways in which a hazard may be boosted, and the settings among which each chooses."""

from dataclasses import dataclass

from forwhom.hazard.trees import Growth


@dataclass(frozen=True)
class Recipe:
    """A `regularised` recipe stops a run that stalls, and blends its folds with simpler models.

    `doubt` is the held-out log-likelihood by which the booster must beat proportional hazards to
    get as much weight. A recipe without it is not blended with them.
    """

    growth: Growth
    depths: tuple[int, ...]
    counts: tuple[int, ...]
    regularised: bool = True
    from_curves: bool = True
    with_products: bool = False
    n_folds: int = 5
    patience: int = 40
    doubt: float = 0.0


PUBLISHED = Recipe(
    Growth(), (1, 2, 3, 4, 5), tuple(range(50, 301, 50)), regularised=False, from_curves=False
)
REGULARISED = Recipe(
    Growth(0.1, 20.0, 7.0, 2), (1, 2, 4), tuple(range(0, 1001, 5)), with_products=True, doubt=3.0
)
QUICK = Recipe(Growth(0.2, 10.0, 5.0, 4), (2,), tuple(range(0, 151, 5)), n_folds=3, patience=10)
