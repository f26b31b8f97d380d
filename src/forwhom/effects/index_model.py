"""One prognostic index, and a curve of it in each arm: the effect as a function of baseline risk.

The mean outcome in arm a is `level[a] + slope[a] * (exp(bend[a] * s) - 1) / bend[a]`, where s is
a linear index of variance one. A bend of zero is a straight line, so the model spans additive and
multiplicative effects, and both arms' outcomes inform the one index.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

MAX_STEPS = 25
BEND_SD = 0.5


@dataclass(frozen=True, eq=False)
class IndexModel:
    """`curves` holds the levels, slopes and bends of the two arms; `reach` the index's range."""

    direction: np.ndarray
    curves: np.ndarray
    reach: tuple[float, float]

    def arms(self, matrix: np.ndarray) -> np.ndarray:
        """The mean outcome of each row in each arm."""
        index = np.clip(matrix @ self.direction, *self.reach)
        level, slope, bend = self.curves
        return level + slope * _bent(index, bend)


def _bent(index: np.ndarray, bend: np.ndarray) -> np.ndarray:
    return index[:, None] * exprel(np.clip(index[:, None] * bend, -30, 30))


def fit_index(
    matrix: np.ndarray, y: np.ndarray, treatment: np.ndarray, weights: np.ndarray
) -> IndexModel:
    """Penalised least squares by Gauss-Newton steps, on standardised columns."""
    matrix, (n, p) = matrix.astype(float), matrix.shape
    centre, unit = y.mean(), y.std() or 1.0
    y, root = (y - centre) / unit, np.sqrt(weights / weights.mean())
    arms = np.column_stack([1 - treatment, treatment])
    spread = matrix.T @ matrix / n + 1e-6 * np.eye(p)

    def unit_length(theta: np.ndarray) -> np.ndarray:
        theta[:p] /= np.sqrt(theta[:p] @ spread @ theta[:p]) or 1.0
        return theta

    def errors(theta: np.ndarray) -> np.ndarray:
        level, slope, bend = theta[p:].reshape(3, 2)
        return root * (y - np.sum(arms * (level + slope * _bent(matrix @ theta[:p], bend)), axis=1))

    linear = np.column_stack([matrix, arms]) * root[:, None]
    ridge = np.diag(np.append(np.full(p, p), [1e-3, 1e-3]))
    start = np.linalg.solve(linear.T @ linear + ridge, linear.T @ (root * y))
    size = np.sqrt(start[:p] @ spread @ start[:p])
    theta = unit_length(np.append(start, [size, size, 0, 0]))
    residual = errors(theta)
    for _ in range(MAX_STEPS):
        noise = max(residual @ residual / max(n - p - 5, n / 2), 1e-8)
        # A column's prior variance is half an equal share and half its own: few columns may lead.
        prior = np.append((1 / p + theta[:p] ** 2) / 2, [100, 100, 1, 1, BEND_SD**2, BEND_SD**2])
        penalty = noise / prior
        jacobian = _jacobian(matrix, arms, theta) * root[:, None]
        normal = jacobian.T @ jacobian + np.diag(penalty)
        lengthening = spread @ theta[:p]
        normal[:p, :p] += 1e4 * n * np.outer(lengthening, lengthening)
        step = np.linalg.solve(normal, jacobian.T @ residual - penalty * theta)
        loss = residual @ residual + penalty @ theta**2
        for length in 0.5 ** np.arange(6):
            tried = unit_length(theta + length * step)
            left = errors(tried)
            if (gain := loss - left @ left - penalty @ tried**2) > 0:
                theta, residual = tried, left
                break
        if not gain > 0.05 * noise:
            break
    index = matrix @ theta[:p]
    curves = theta[p:].reshape(3, 2) * [[unit], [unit], [1]] + [[centre], [0], [0]]
    # The sharper the bend, the less far it is trusted beyond the people it was fitted to.
    margin = 1 / (1 + np.max(curves[2] ** 4))
    return IndexModel(theta[:p], curves, (index.min() - margin, index.max() + margin))


def _jacobian(matrix: np.ndarray, arms: np.ndarray, theta: np.ndarray) -> np.ndarray:
    index = matrix @ theta[:-6]
    _, slope, bend = theta[-6:].reshape(3, 2)
    curve = _bent(index, bend)
    steepness = np.sum(arms * slope * (1 + bend * curve), axis=1, keepdims=True)
    bending = slope * (_bent(index, bend + 1e-6) - curve) / 1e-6
    return np.hstack([matrix * steepness, arms, arms * curve, arms * bending])
