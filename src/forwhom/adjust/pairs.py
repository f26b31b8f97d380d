"""Columns that matter together and not apart, which trees and main effects seldom find."""

from collections.abc import Sequence

import numpy as np

SCREENED_ROWS, SCREENED_COLUMNS = 4000, 500


def product_strength(table: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """For every two centred rows of `table`, the squared z of their product with the residuals."""
    table = table.astype(np.float32)
    scaled = table * (residuals / (abs(residuals).max() or 1)).astype(np.float32)
    return (scaled @ table.T) ** 2 / (scaled**2 @ table.T**2).clip(min=1e-20)


def clear_pairs(strength: np.ndarray, source: Sequence[int] | np.ndarray) -> np.ndarray:
    """Pairs of different `source` whose strength noise would seldom reach, the strongest first."""
    is_clear = strength > 2 * np.log(1.5 * len(strength) ** 2 + 1)
    pairs = np.argwhere(is_clear & np.less.outer(source, source))
    return pairs[np.argsort(-strength[tuple(pairs.T)], kind="stable")]
