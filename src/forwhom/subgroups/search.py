"""One search of everyone: does the effect vary, and which rules say for whom?"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from forwhom.adjust.scores import Scores
from forwhom.cohort.rules import Rule
from forwhom.core.estimate import ALPHA
from forwhom.core.seeds import derive, generator
from forwhom.data.features import Features
from forwhom.subgroups import naming
from forwhom.subgroups.additive import AdditiveModel
from forwhom.subgroups.axes import axes_of
from forwhom.subgroups.compare import MIN_CLUSTERS
from forwhom.subgroups.evidence import (
    RULES,
    Conjunction,
    Evidence,
    Searcher,
    Shape,
    candidates,
    members_of,
)
from forwhom.subgroups.residuals import Residuals
from forwhom.subgroups.selection import Selection, excess_of_winner

BLOCKS, REPLICATES, LATER_REPLICATES = 200, 1999, 499
MOST_SUBGROUPS, MOST_CONDITIONS, MOST_ROUNDS, TRIED_SHAPES = 4, 4, 6, 5
PENALTY = 1.5
MINOR = 0.1  # a subgroup with less than this share of the first one's z squared is left unsaid
POWER = 0.8
# The fitted models' errors tie blocks together a little, which changing signs cannot imitate. A
# search of thousands of rules feels that, so the replicates are made this much noisier.
MODEL_ERROR = 1.02


@dataclass(frozen=True)
class Settings:
    """`share` is the part of the 5% that this search may spend, and its p-values allow for that.

    A higher `penalty` gives shorter rules.
    """

    min_cell: int = 11
    min_size: int = 1
    penalty: float = PENALTY
    share: float = 1.0
    seed: int = 0
    n_jobs: int | None = -1


@dataclass(frozen=True, eq=False)
class Pick:
    """A rule that the search chose for one contrast. `z` is its members' lead over the others.

    It `is_gradual` if trends along its covariates fit as well as its cuts do.
    """

    contrast: int
    cells: Conjunction
    members: np.ndarray
    z: float
    p_value: float
    excess: float
    is_gradual: bool
    cuts: tuple[naming.Cut, ...] = ()
    selection: Selection | None = None

    @property
    def rule(self) -> Rule:
        return Rule(tuple(axis.condition(kept) for axis, kept in self.cells.items()))

    @property
    def opposite(self) -> Rule | None:
        cells = naming.complement(self.cells)
        return None if cells is None else replace(self, cells=cells).rule

    @property
    def terms(self) -> list[np.ndarray]:
        """What later rounds take as known."""
        trends = [axis.trend[axis.cells] for axis in self.cells] if self.is_gradual else []
        return [self.members * 1.0, *trends]


@dataclass(frozen=True)
class Pattern:
    """The likeliest form of the variation: its `kind`, and the covariates of a simple one."""

    kind: str
    contrast: int
    covariates: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Search:
    """The state of a search. `Search.of(...)` weighs everything once, and `picks` names rules."""

    searcher: Searcher
    contrasts: list[Residuals]
    evidence: Evidence
    settings: Settings = field(default_factory=Settings)

    @classmethod
    def of(cls, scores: Scores, features: Features, settings: Settings) -> Search:
        design, seed = scores.design, settings.seed
        axes = axes_of(features, settings.min_cell)
        dealt = design.folds(min(BLOCKS, design.n_clusters), derive(seed, "blocks"))
        blocks = np.unique(dealt, return_inverse=True)[1]
        signs = generator(seed, "signs").choice([-1, 1], (REPLICATES + 1, blocks.max() + 1))
        signs = (MODEL_ERROR * signs).astype(np.float32)
        signs[0] = 1
        searcher = Searcher(axes, signs, settings.n_jobs)
        least = max(settings.min_size, settings.min_cell)
        contrasts = [Residuals.of(each, axes, blocks, least) for each in scores.contrasts()]
        return cls(searcher, contrasts, searcher.weigh(contrasts, [], gradual=True), settings)

    @property
    def p_value(self) -> float:
        return self._allowing(self.evidence.p_value())

    @property
    def pattern(self) -> Pattern | None:
        if not (shapes := self.evidence.likeliest()):
            return None
        best = shapes[0]
        named = () if best.kind in ("baseline", "dense", "smooth") else best.axes
        return Pattern(best.kind, best.contrast, tuple(axis.column.label for axis in named))

    def detectable(self) -> tuple[float, ...]:
        """For each contrast, the difference in a quarter of the people that `POWER` needs."""
        z = self.evidence.luckiest_z(ALPHA * self.settings.share) + special.ndtri(POWER)
        errors = (
            np.sqrt(r.variance.sum() / (3 / 16)) / r.information.sum() for r in self.contrasts
        )
        return tuple(float(z * each) for each in errors)

    def models(self) -> tuple[AdditiveModel, ...]:
        """For each contrast, a smooth model of the effect."""
        return tuple(
            AdditiveModel.fit(self.searcher.ranked(r), r.slopes, r.information, r.blocks)
            for r in self.contrasts
        )

    def picks(self, at_least_one: bool = False) -> list[Pick]:
        """Rule after rule, each tested given those before it, until a test fails.

        A round is reached only if all before it found something, so the 5% covers them all.
        """
        picks: list[Pick] = []
        evidence, p_value = self.evidence, self.p_value
        quicker = replace(self.searcher, signs=self.searcher.signs[: LATER_REPLICATES + 1])
        for _ in range(MOST_ROUNDS):
            p_value = max(p_value, self._allowing(evidence.p_value(RULES)))
            if p_value >= ALPHA and (picks or not at_least_one):
                break
            pick = self._pick(evidence, picks, p_value)
            if pick is None or any(pick.z**2 < MINOR * each.z**2 for each in picks):
                break
            picks = self._joined(picks, pick)
            if len(picks) == MOST_SUBGROUPS:
                break
            evidence = quicker.weigh(self._given(picks), self._within(picks), gradual=False)
        return [self._finished(pick, picks) for pick in picks]

    def _allowing(self, p_value: float) -> float:
        return min(p_value / self.settings.share, 1.0)

    @property
    def _price(self) -> float:
        """What a condition must add to z squared. More covariates give luck more chances."""
        return 2 * np.log(max(len(self.searcher.axes), 2)) + 2 * self.settings.penalty

    def _given(self, picks: list[Pick]) -> list[Residuals]:
        terms = [
            [t for p in picks if p.contrast == k for t in p.terms]
            for k in range(len(self.contrasts))
        ]
        pairs = zip(self.contrasts, terms, strict=True)
        return [residuals.given(own) if own else residuals for residuals, own in pairs]

    def _within(self, picks: list[Pick]) -> list[Shape]:
        return [
            Shape("within", pick.contrast, (axis,), tuple(pick.cells.items()))
            for pick in picks
            if len(pick.cells) < MOST_CONDITIONS
            for axis in self.searcher.axes
            if axis not in pick.cells
        ]

    def _pick(self, evidence: Evidence, earlier: list[Pick], p_value: float) -> Pick | None:
        contrasts = self._given(earlier)
        for shape in evidence.likeliest(RULES)[:TRIED_SHAPES]:
            residuals = contrasts[shape.contrast]
            found = candidates(shape, residuals)
            assert found is not None
            best = np.float32(found.log_posterior).argmax()
            own = {axis: sets[best] for axis, sets in zip(shape.axes, found.sets, strict=True)}
            cells = naming.refined(dict(shape.within) | own, residuals, list(own))
            if not shape.within:
                cells = naming.simplified(cells, residuals, self._price)
            pick = self._described(shape.contrast, cells, residuals, p_value)
            if _spans_clusters(pick.members, residuals):
                alpha = ALPHA * self.settings.share
                excess = excess_of_winner(evidence, contrasts, alpha)
                return replace(pick, excess=excess)
        return None

    def _described(
        self, contrast: int, cells: Conjunction, residuals: Residuals, p_value: float
    ) -> Pick:
        cells = self._facing(cells, residuals)
        members = members_of(cells, len(residuals.y))
        z = residuals.z(members)
        return Pick(contrast, cells, members, z, p_value, 0.0, _is_gradual(cells, z, residuals))

    def _facing(self, cells: Conjunction, residuals: Residuals) -> Conjunction:
        """The smaller of a rule and its opposite or, of two halves, that with the larger effect."""
        opposite = naming.complement(cells)
        if opposite is None or not naming.is_large(opposite, residuals):
            return cells
        members = members_of(cells, len(residuals.y))
        if abs((share := np.average(members, weights=residuals.design.weights)) - 0.5) > 0.02:
            return cells if share < 0.5 else opposite
        outside, inside = np.bincount(members, residuals.slopes) / np.bincount(
            members, residuals.information
        )
        return cells if abs(inside) >= abs(outside) else opposite

    def _joined(self, picks: list[Pick], new: Pick) -> list[Pick]:
        """With the new rule, which takes the place of any earlier one that only stood in for it."""
        for old in picks:
            others = [each for each in picks if each is not old]
            left = self._given([*others, new])[old.contrast]
            if old.contrast == new.contrast and left.z(old.members) ** 2 < self._price:
                residuals = self._given(others)[new.contrast]
                cells = naming.refined(new.cells, residuals)
                cells = naming.simplified(cells, residuals, self._price)
                heir = self._described(new.contrast, cells, residuals, new.p_value)
                heir = replace(heir, excess=max(old.excess, new.excess))
                if _spans_clusters(heir.members, residuals):
                    return [heir if each is old else each for each in picks]
        return [*picks, new]

    def _finished(self, pick: Pick, picks: list[Pick]) -> Pick:
        residuals = self._given([each for each in picks if each is not pick])[pick.contrast]
        selection = Selection.of(pick.members, residuals, pick.excess)
        return replace(pick, cuts=naming.cuts_of(pick.cells, residuals), selection=selection)


def _spans_clusters(members: np.ndarray, residuals: Residuals) -> bool:
    design, informs = residuals.design, residuals.arms.any(axis=0)
    return (
        min(design.count_clusters(informs & side) for side in (members, ~members)) >= MIN_CLUSTERS
    )


def _is_gradual(cells: Conjunction, z: float, residuals: Residuals) -> bool:
    """Placing a cut adds about 2 to z squared by luck, which the trends are allowed."""
    graded = [axis for axis in cells if axis.is_ordered and axis.n_values > 3]
    if not graded:
        return False
    explained = 2.0 * len(graded)
    for axis, kept in cells.items():
        term = (axis.trend if axis in graded else kept * 1.0)[axis.cells]
        explained += residuals.z(term) ** 2
        residuals = residuals.given([*residuals.known.T[1:], term])
    return bool(explained >= z**2)
