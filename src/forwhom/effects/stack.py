"""The default model of individual effects: many learners, blended by how well each predicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from forwhom.adjust.crossfit import blend_weights
from forwhom.adjust.linear import PREDICTED_ROWS, row_blocks
from forwhom.adjust.scores import Contrast
from forwhom.core.parallel import parallel_map, serial_blas
from forwhom.core.seeds import RandomState, derive, generator, to_seed
from forwhom.data.features import Features
from forwhom.effects import members
from forwhom.effects.base import EffectModel, Effects
from forwhom.effects.blend import blend_effects
from forwhom.effects.members import Evidence, People, Standardiser
from forwhom.forest.grow import Binned, Grown, grow

# Where the data cannot tell the members apart, the blend leans on those that vary least on noise.
PRIOR = {
    "constant": 0.5,
    "splines": 0.5,
    "forest": 0.5,
    "index": 0.15,
    "residual splines": 0.15,
    "DML": 0.1,
    "DR": 0.05,
    "boosted": 0.05,
    "T-learner": 0.05,
    "X-learner": 0.1,
}
TRAINING_CELLS = 3_000_000  # a member other than the forest reads a sample of at most this size
EVERYONE = -1  # the "fold" that holds nobody out, whose members predict for new rows


@dataclass(frozen=True, eq=False)
class Panel:
    """Members that were fitted to the same people."""

    standardiser: Standardiser
    members: dict[str, Any]

    def people(self, features: Features) -> People:
        return People(features, self.standardiser.transform(members.as_ordinal(features)))


class EffectStack(EffectModel):
    """The most accurate individual effects that we can offer, without intervals.

    It blends a constant, a causal forest, linear DML and DR learners, a boosted learner, T- and
    X-learners, sampled splines and a curve of baseline risk. `weights_` has their shares, chosen
    on held-out predictions. Under a constant effect the blend is nearly flat.
    """

    def __init__(
        self,
        *,
        modifiers: Sequence[str] | None = None,
        propensity_model: Any = None,
        outcome_model: Any = None,
        n_jobs: int | None = -1,
        random_state: RandomState = 0,
    ) -> None:
        self.modifiers = modifiers
        self.propensity_model = propensity_model
        self.outcome_model = outcome_model
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each modifier's share of the squared change in predictions when it is shuffled."""
        return np.mean([m.importances_ for m in self.arm_models_.values() or [self]], axis=0)

    def _fit(self, features: Features, scores: Contrast) -> Effects:
        evidence, self.unit_ = Evidence.of(scores)
        work = _CrossFit(features, scores, evidence, to_seed(self.random_state), self.n_jobs)
        with serial_blas():
            work.add_plug_ins()
            work.add_direct()
            forest = work.add_forest()
            names = list(work.effects)
            effects = np.array([work.effects.pop(name) for name in names]).T
            prior = np.array([PRIOR[name] for name in names])
            y, w = work.evidence.y, work.evidence.w
            shares, self.offset_ = blend_effects(effects, y, w, prior, scores.design)
            held_out = (effects @ shares + self.offset_) / self.unit_
        self.weights_ = dict(zip(names, shares.tolist(), strict=True))
        panel = work.panels[EVERYONE]
        used = {name: member for name, member in panel.members.items() if self.weights_[name]}
        self.panel_ = replace(panel, members=used)
        self.trees_ = forest.trees if self.weights_["forest"] else None
        self.importances_ = self._importances(features.take(work.order[:200]))
        return held_out, None

    def _predict(self, features: Features) -> Effects:
        def block(some: Features) -> np.ndarray:
            people, total = self.panel_.people(some), np.full(len(some), self.offset_)
            for name, member in self.panel_.members.items():
                total += self.weights_[name] * member.effect(people)
            return total

        effect = np.concatenate(parallel_map(block, row_blocks(features), self.n_jobs))
        if self.trees_ is not None:
            effect += self.weights_["forest"] * self.trees_.predict(features, self.n_jobs).estimate
        return effect / self.unit_, None

    def _importances(self, sample: Features) -> np.ndarray:
        """`sample` is in random order, so a column moved by one row is a shuffled one."""
        n, p = sample.values.shape
        sample = sample.take(np.arange(min(n, max(20, 100_000 // p**2))))
        values = np.tile(sample.values, (p + 1, 1, 1))
        for j in range(p):
            values[j + 1, :, j] = np.roll(sample.values[:, j], 1)
        effects = self._predict(replace(sample, values=values.reshape(-1, p)))[0].reshape(p + 1, -1)
        change = np.mean((effects[1:] - effects[0]) ** 2, axis=1)
        return change / (change.sum() or 1.0)


class _CrossFit:
    """Fits the members without each fold in turn, and gathers their held-out `effects`."""

    def __init__(
        self,
        features: Features,
        scores: Contrast,
        evidence: Evidence,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.features, self.scores, self.evidence = features, scores, evidence
        self.seed, self.n_jobs = seed, n_jobs
        # In random order, the first so many rows are a fair sample.
        self.order = generator(seed, "order").permutation(np.flatnonzero(evidence.weights))
        self.folds = [EVERYONE, *np.unique(scores.folds)]
        self.panels: dict[int, Panel] = {}
        self.effects = {"constant": np.zeros(len(features))}

    def add_plug_ins(self) -> None:
        """Their outcomes also sharpen the residuals, from which the other members learn."""
        fitted = parallel_map(self._plug_ins, self.folds, self.n_jobs, "Modelling effects")
        self.panels = dict(zip(self.folds, fitted, strict=True))
        names, e = list(fitted[0].members), self.evidence
        self.effects |= self._held_out(names, lambda member, people, _: member.effect(people))
        untreated = self._held_out(
            [name for name in names if name != "X-learner"],
            lambda member, people, rows: member.untreated(people, e.chance[rows]),
        )
        as_treated = [base + e.treatment * self.effects[name] for name, base in untreated.items()]
        means = [base + e.chance * self.effects[name] for name, base in untreated.items()]
        own = e.outcome - self.scores.outcome_errors()
        shares = blend_weights(np.column_stack([own, *as_treated]), e.outcome, e.weights)
        mean = shares @ np.array([e.outcome - e.y, *means])
        self.evidence = e._replace(y=np.where(e.weights > 0, e.outcome - mean, 0.0))

    def add_direct(self) -> None:
        fitted = parallel_map(self._direct, self.folds, self.n_jobs, "Modelling effects")
        for fold, more in zip(self.folds, fitted, strict=True):
            self.panels[fold].members.update(more)
        self.effects |= self._held_out(fitted[0], lambda member, people, _: member.effect(people))

    def add_forest(self) -> Grown:
        n = len(self.features)
        grown = grow(
            Binned.of(self.features),
            self.evidence.y,
            self.scores.design,
            treatment=self.evidence.w,
            where=self.evidence.weights > 0,
            n_trees=int(np.clip(30_000_000 // n, 100, 500)),
            min_leaf=int(np.clip(n // 300, 5, max(15, n // 5000))),
            seed=derive(self.seed, "forest"),
            n_jobs=self.n_jobs,
        )
        self.effects["forest"] = grown.out_of_bag(self.n_jobs).estimate
        return grown

    def _training(self, fold: int) -> tuple[Features, Evidence]:
        rows = self.order[self.scores.folds[self.order] != fold]
        rows = rows if len(rows) else self.order  # both arms of a contrast sit in this one fold
        rows = rows[: max(TRAINING_CELLS // len(self.features.columns), 5000)]
        return self.features.take(rows), self.evidence.take(rows)

    def _plug_ins(self, fold: int) -> Panel:
        features, evidence = self._training(fold)
        panel = Panel(Standardiser.fit(members.as_ordinal(features), evidence), {})
        people, seed = panel.people(features), derive(self.seed, "plug-ins", fold + 1)
        fitted = members.fit_plug_ins(people, evidence, seed)
        if self.scores.arms:
            fitted["T-learner"] = members.fit_arms(people, evidence, seed)
            fitted["X-learner"] = members.fit_imputed(people, evidence, fitted["splines"], seed)
        return replace(panel, members=fitted)

    def _direct(self, fold: int) -> dict[str, Any]:
        features, evidence = self._training(fold)
        seed = derive(self.seed, "direct", fold + 1)
        return members.fit_direct(self.panels[fold].people(features), evidence, seed)

    def _held_out(self, names: Any, answer: Any) -> dict[str, np.ndarray]:
        """`answer(member, people, rows)` for everyone, from the members that did not see them."""
        found = {name: np.empty(len(self.features)) for name in names}

        def block(rows: np.ndarray) -> list[np.ndarray]:
            panel = self.panels[self.scores.folds[rows[0]]]
            people = panel.people(self.features.take(rows))
            return [answer(panel.members[name], people, rows) for name in names]

        folds = (np.flatnonzero(self.scores.folds == fold) for fold in self.folds[1:])
        tasks = [p for rows in folds for p in np.array_split(rows, len(rows) // PREDICTED_ROWS + 1)]
        for rows, answers in zip(tasks, parallel_map(block, tasks, self.n_jobs), strict=True):
            for name, values in zip(names, answers, strict=True):
                found[name][rows] = values
        return found
