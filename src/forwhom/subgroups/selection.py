"""The winner's curse: how much a rule's difference owes to its having been picked."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from forwhom.core.design import Design
from forwhom.subgroups.evidence import RULES, SHRINK, Evidence, candidates
from forwhom.subgroups.residuals import Residuals

RIVAL_SHAPES = 30


@dataclass(frozen=True, eq=False)
class Selection:
    """A picked rule's z, too large by about `excess`. It is the sum of `terms`, scaled."""

    excess: float
    terms: np.ndarray

    @classmethod
    def of(cls, members: np.ndarray, residuals: Residuals, excess: float) -> Selection:
        terms = residuals.u * residuals.freed(members * 1.0)
        return cls(excess, np.sign(terms.sum()) * terms)

    def bias(self, influence: np.ndarray, design: Design) -> float:
        """Of any estimate, through the part of its error that it shares with the z."""
        own = self.terms / np.where(design.weights > 0, design.weights, np.inf)
        covariance = design.covariance(np.column_stack([own, influence]))
        return float(self.excess * covariance[0, 1] / (np.sqrt(covariance[0, 0]) or 1.0))


def excess_of_winner(evidence: Evidence, contrasts: list[Residuals], alpha: float) -> float:
    """What the winner's z owes to beating its rivals, and then to passing the test.

    The first is Stein's covariance of a choice with the noise. It is 0 where one rule holds all the
    belief, and grows as belief spreads over rules with different people. The second is the mean of
    a normal that is cut off at the smallest z that would have passed.
    """
    columns, scores, logs = [], [], []
    for shape in evidence.likeliest(RULES)[:RIVAL_SHAPES]:
        if found := candidates(shape, contrasts[shape.contrast]):
            centred = found.sums.by_block - found.sums.by_block.mean(axis=0)
            lengths = np.linalg.norm(centred, axis=0)
            columns.append(centred * np.sign(found.sums.z) / np.where(lengths > 0, lengths, np.inf))
            scores.append(abs(found.sums.z))
            logs.append(found.log_posterior + evidence.log_prior(shape))
    directions, z = np.hstack(columns), np.concatenate(scores)
    belief = special.softmax(np.concatenate(logs))
    likeness = (directions @ belief) @ directions
    rivals, size = SHRINK * belief @ (z * (1 - likeness)), belief @ z
    total = evidence.total(RULES)
    margin = np.log(max(total[0] / np.quantile(total, 1 - alpha), 1.0))
    clearance = size - np.sqrt(max(size**2 - 2 * margin / SHRINK, 0.0))
    passing = np.exp(-(clearance**2) / 2) / np.sqrt(2 * np.pi) / special.ndtr(clearance)
    return float(min(rivals + passing, size / 2))
