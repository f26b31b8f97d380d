"""Weights for the members of a stack, from their held-out effects."""

import numpy as np

from forwhom.core.design import Design

# The share of the loss that is the members' own, not the blend's. It keeps two wild members from
# being rewarded for cancelling each other (Q-aggregation).
OWN_LOSS = 0.3
LEAST_SHARE = 0.01  # a smaller one is not worth its time at prediction


def blend_effects(
    effects: np.ndarray, y: np.ndarray, w: np.ndarray, prior: np.ndarray, design: Design
) -> tuple[np.ndarray, float]:
    """Shares of the columns of `effects`, and the constant to add, under the loss (y - effect w)^2.

    The loss counts as a log-likelihood and `prior` as a Dirichlet distribution, so the shares stay
    near the prior where the data are too weak to tell the members apart.
    """
    pull = design.weights * w / np.sum(design.weights * w * w)
    average, means = pull @ y, (pull * w) @ effects
    terms, rest = effects - means, y - average * w
    terms *= w[:, None]
    gram = np.array([(design.weights * term) @ terms for term in terms.T])
    cross = (design.weights * rest) @ terms
    own = gram.diagonal()
    left = rest - terms[:, np.argmin(own - 2 * cross)]
    # The noise as the design sees it: clusters and uneven weights or variances all raise it.
    variances = np.array([design.covariance(len(y) * term * left)[0, 0] for term in terms.T])
    varied = own > 1e-12 * (design.weights @ rest**2)
    noise = np.median(variances[varied] / own[varied]) if varied.any() else 0.0
    noise = max(noise, 1e-9 * own.max()) or 1.0
    shares = _mode((1 - OWN_LOSS) * gram / noise, (cross - OWN_LOSS * own / 2) / noise, prior)
    shares = np.where(shares < LEAST_SHARE, 0.0, shares) / shares[shares >= LEAST_SHARE].sum()
    return shares, float(average - means @ shares)


def _mode(gram: np.ndarray, cross: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Minimise a'Ga / 2 - c'a - sum(prior log a) over shares a that sum to 1, by Newton steps."""
    shares = prior / prior.sum()
    for _ in range(200):
        gradient = gram @ shares - cross - prior / shares
        curvature = gram + np.diag(prior / shares**2)
        free, tie = np.linalg.solve(curvature, np.column_stack([-gradient, np.ones(len(prior))])).T
        step = free - tie * free.sum() / tie.sum()
        shares = shares + step / max(1, (-step / shares).max() / 0.9)
        if abs(step).max() < 1e-9:
            break
    return shares / shares.sum()
