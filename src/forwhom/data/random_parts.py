"""Random covariates and random functions of them, from which random studies are built."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

SHAPES: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    np.positive,
    np.abs,
    np.tanh,
    np.sin,
    lambda v: (v > 0.7) * 1.0,
    lambda v: v.clip(min=0),
)
_KINDS = {"normal": 0.35, "skewed": 0.15, "uniform": 0.1, "scale": 0.1, "flag": 0.2, "text": 0.1}


def standardised(values: np.ndarray) -> np.ndarray:
    """With mean 0 and standard deviation 1, or all 0 if the values do not vary."""
    return (values - values.mean()) / (values.std() or 1.0)


def random_covariates(rng: np.random.Generator, n: int, p: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Correlated columns `x0`, `x1`, ... of mixed kinds, and each as a standardised number.

    Random functions take the numbers, which the table determines. The first two columns are
    always continuous. Each level of a text column stands for a number of its own.
    """
    loadings = rng.uniform(0, 0.7) * rng.normal(size=(2, p))
    latent = rng.normal(size=(n, p)) + rng.normal(size=(n, 2)) @ loadings
    kinds = ["normal", "normal", *rng.choice(list(_KINDS), p - 2, p=list(_KINDS.values()))]
    made = [_column(rng, kind, standardised(latent[:, j])) for j, kind in enumerate(kinds)]
    table = pd.DataFrame({f"x{j}": shown for j, (shown, _) in enumerate(made)})
    return table, np.column_stack([standardised(number) for _, number in made])


def _column(rng: np.random.Generator, kind: str, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The column as recorded, and the number through which it acts."""
    match kind:
        case "skewed":
            return np.exp(rng.uniform(0.4, 1.0) * z), z
        case "uniform":
            values = 100 * special.ndtr(z)
        case "scale":
            values = np.ceil(rng.integers(3, 11) * special.ndtr(z))
        case "flag":
            values = (special.ndtr(z) < rng.uniform(0.1, 0.6)) * 1.0
        case "text":
            levels = rng.integers(3, 9)
            codes = (levels * special.ndtr(z)).astype(int).clip(max=levels - 1)
            return rng.permutation(list("abcdefgh"))[codes], rng.normal(size=levels)[codes]
        case _:
            values = rng.uniform(0, 100) + rng.uniform(1, 15) * z
    return values, values


def random_terms(
    rng: np.random.Generator, x: np.ndarray, count: int, bent: float = 1.0, paired: float = 0.3
) -> np.ndarray:
    """People by `count` standardised terms, each a shape in one column or a product of two.

    `bent` is the chance that a column enters by one of `SHAPES` and not as it is, and `paired`
    the chance that a term has two columns.
    """
    terms = []
    for size in 1 + (rng.random(count) < paired):
        columns = rng.choice(x.shape[1], size, replace=False)
        shapes = rng.integers(len(SHAPES), size=size) * (rng.random(size) < bent)
        factors = [SHAPES[shape](x[:, j]) for shape, j in zip(shapes, columns, strict=True)]
        terms.append(standardised(np.prod(factors, axis=0)))
    return np.column_stack(terms)


def random_function(
    rng: np.random.Generator, x: np.ndarray, count: int, bent: float = 1.0, paired: float = 0.3
) -> np.ndarray:
    """A standardised sum of `random_terms`, with random sizes and signs."""
    sizes = rng.uniform(0.3, 1, count) * rng.choice([-1, 1], count)
    return standardised(random_terms(rng, x, count, bent, paired) @ sizes)


def random_subgroup(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Who meets a rule of one or two thresholds that holds for 15% to 50% of the people."""
    while True:
        members = np.ones(len(x), bool)
        for j in rng.choice(x.shape[1], rng.integers(1, 3), replace=False):
            values = rng.choice([-1, 1]) * x[:, j]
            members &= values > np.quantile(values, rng.uniform(0.2, 0.85))
        if 0.15 <= members.mean() <= 0.5:
            return members
