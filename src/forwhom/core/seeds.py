"""Independent random streams that depend on the seed alone, never on threads or order."""

import numpy as np

from forwhom.core.errors import InputError

RandomState = int | np.random.RandomState | np.random.Generator | None


def to_seed(random_state: RandomState) -> int:
    """One integer from whatever scikit-learn accepts as `random_state`."""
    if isinstance(random_state, int | np.integer):
        if random_state < 0:
            raise InputError(f"The seed is {random_state}. Give a whole number of 0 or more.")
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(2**31))


def derive(seed: int, *path: str | int) -> int:
    """The seed of one named part of the work, such as `derive(seed, "fold", 3)`."""
    key = [int.from_bytes(part.encode()) if isinstance(part, str) else int(part) for part in path]
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0] >> 1)


def generator(seed: int, *path: str | int) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *path))


def sample_rows(n: int, most: int, seed: int) -> np.ndarray:
    """Positions in order: all `n`, or `most` of them at random."""
    if n <= most:
        return np.arange(n)
    return np.sort(generator(seed, "rows").choice(n, most, replace=False))
