"""Who responds: the learners compared, uplift, risk against response, explanation, stress tests."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from forwhom.cohort.roles import choose_columns
from forwhom.core.estimate import Estimate
from forwhom.core.result import Result
from forwhom.effects.causal_forest import CausalForest
from forwhom.effects.comparison import Agreement, LearnerComparison, compare_learners
from forwhom.effects.learners import DMLLearner, DRLearner
from forwhom.effects.risk import (
    RiskAgainstResponse,
    RiskModel,
    auroc,
    better_ranking,
    risk_against_response,
)
from forwhom.effects.shapley import Explanation, explain
from forwhom.effects.stress import Repeats
from forwhom.effects.uplift import Uplift, uplift
from forwhom.report import responders as report
from forwhom.report.blocks import Section
from forwhom.report.wording import Wording
from forwhom.study import stress
from forwhom.study.analysis import is_split
from forwhom.study.leading import thinned
from forwhom.study.part import for_each_contrast
from forwhom.study.stage import Stage

STACK, STEPWISE = "Stack", "Stepwise DML"
# The learners beside the stack are there for comparison, and read no more cells than this.
RIVAL_CELLS = 1_500_000
BOOTSTRAP_ROWS = 40_000_000
EXPLAINED_PREDICTIONS, EXPLANATION_DRAWS = 40_000, 4


@dataclass(frozen=True, eq=False)
class Risk:
    """A risk model of the discovery people, judged on the confirmation people."""

    factors: tuple[str, ...]
    auroc: Estimate | None
    against_response: RiskAgainstResponse

    def to_dict(self) -> dict[str, Any]:
        return {"factors": self.factors, "auroc": self.auroc, **vars(self.against_response)}


@dataclass(frozen=True, eq=False, repr=False)
class Responders(Result):
    """Everything here was fitted on the discovery people and judged on the confirmation people.

    `predictions` are each learner's effects for the latter, and `selected` the stepwise modifiers.
    `by_learner` has each one's uplift and Shapley values, if they were asked for.
    """

    learners: LearnerComparison
    predictions: dict[str, np.ndarray]
    stack_weights: dict[str, float]
    selected: tuple[str, ...]
    uplift: Uplift
    risks: dict[str, Risk]
    agreement: Agreement
    explanation: Explanation
    placebos: Repeats | None
    splits: Repeats | None
    left_out: stress.LeftOut | None
    labels: dict[str, str]
    alpha: float
    by_learner: dict[str, tuple[Uplift, Explanation]]

    @property
    def best_ranking(self) -> Literal["effect", "risk"] | None:
        return better_ranking([each.against_response for each in self.risks.values()], self.alpha)

    def to_frame(self) -> pd.DataFrame:
        return self.learners.to_frame()

    def to_dict(self) -> dict[str, Any]:
        learners = self.learners
        return {
            "qini": learners.qini[STACK],
            "learners": {
                name: {"qini": qini, "corrected_p_value": learners.corrected[name]}
                for name, qini in learners.qini.items()
            },
            "stack_weights": self.stack_weights,
            "stepwise_modifiers": self.selected,
            "auuc": self.uplift.auuc,
            "risk_models": self.risks,
            "correlations": self.agreement.correlations.to_dict(),
            "importance": self.explanation.importance.to_dict(),
            "stress": {
                "trimmed_auuc": {
                    form: {f"{share:g}": each for share, each in areas.items()}
                    for form, areas in self.uplift.trimmed.items()
                },
                "placebos": self.placebos and self.placebos.summary(),
                "splits": self.splits and self.splits.summary(),
                "left_out": self.left_out,
            },
        }

    def sections(self, wording: Wording) -> list[Section]:
        return report.sections(self, STACK, wording)


def run(stage: Stage, labels: pd.Index | None = None) -> Responders:
    """`stage` is one arm against the reference, and `labels` the index of the user's table."""
    options, judged, model = stage.options, stage.confirmation, stage.effect_models[0]
    better = judged.cohort.outcome.better
    work: dict[str, Any] = {"n_jobs": options.jobs, "random_state": stage.seed("responders")}
    left_out = stress.left_out(stage, options.leave_out) if options.leave_out else None
    models = {STACK: model, **_rivals(stage, work)}
    predictions = {name: each.predict(judged.modifiers) for name, each in models.items()}
    outcomes, risks = _risks(stage, predictions[STACK], better)
    benefits = {name: stage.benefit_sign * each for name, each in predictions.items()}
    dangers = {f"{name} risk": -stage.benefit_sign * each for name, each in outcomes.items()}
    draws = int(np.clip(BOOTSTRAP_ROWS // len(judged.cohort), 200, 2000))
    comparing = {"correction": options.correction, "random_state": work["random_state"]}

    def examined(name: str) -> tuple[Uplift, Explanation]:
        curves = uplift(judged.scores, predictions[name], better, draws=draws, **work)
        return curves, _explanation(stage, models[name], labels, work)

    details = {name: examined(name) for name in (models if options.each_learner else [STACK])}
    return Responders(
        compare_learners(judged.scores, predictions, better, **comparing),
        predictions,
        model.weights_,
        tuple(models[STEPWISE].selected_),
        details[STACK][0],
        risks,
        Agreement.of(benefits | dangers, judged.scores.design),
        details[STACK][1],
        stress.placebos(stage) if options.stress else None,
        stress.fresh_splits(stage) if options.stress else None,
        left_out,
        {column.name: column.label for column in judged.cohort.features.columns},
        stage.alpha,
        details if options.each_learner else {},
    )


def _rivals(stage: Stage, work: dict[str, Any]) -> dict[str, Any]:
    count = max(RIVAL_CELLS // len(stage.discovery.modifiers.columns), 10_000)
    sample = thinned(stage.discovery, stage.seed("rivals"), count)
    n_trees = int(np.clip(4_000_000 // len(sample.cohort), 100, 500))
    rivals = {
        "DML": DMLLearner("ridge", **work),
        "DR learner": DRLearner("ridge", **work),
        "Causal forest": CausalForest(n_trees, **work),
        STEPWISE: DMLLearner("ridge", stepwise=True, **work),
    }
    return {name: each.fit_scores(sample.modifiers, sample.scores) for name, each in rivals.items()}


def _risks(
    stage: Stage, effect: np.ndarray, better: Literal["lower", "higher"]
) -> tuple[dict[str, np.ndarray], dict[str, Risk]]:
    """Each risk model's predicted outcomes, and how it fares. A dose has no one to put first."""
    learn, judged = stage.discovery.cohort, stage.confirmation
    if not learn.treatment.arms:
        return {}, {}
    factors = choose_columns(learn.features.names, stage.options.risk_factors or ["all"], (), ())
    target = learn.outcome.values if learn.outcome.time is None else stage.discovery.scores.outcome
    design = {"sample_weight": learn.design.weights, "cluster": learn.design.clusters}
    seen, outcomes, risks = judged.cohort.outcome.values, {}, {}
    has_auroc = judged.scores.is_risk and np.nanmin(seen) < np.nanmax(seen)
    for name, model in {"Base": RiskModel(factors), "Stepwise": RiskModel(stepwise=True)}.items():
        model.set_params(random_state=stage.seed("risk")).fit(learn.features, target, **design)
        outcomes[name] = model.predict(judged.cohort.features)
        risks[name] = Risk(
            tuple(model.selected_),
            auroc(seen, outcomes[name], judged.scores.design) if has_auroc else None,
            risk_against_response(judged.scores, effect, outcomes[name], better),
        )
    return outcomes, risks


def _explanation(
    stage: Stage, model: Any, labels: pd.Index | None, work: dict[str, Any]
) -> Explanation:
    per_person = 2 * EXPLANATION_DRAWS * len(stage.confirmation.modifiers.columns)
    count = int(np.clip(EXPLAINED_PREDICTIONS // per_person, 150, 500))
    sample = thinned(stage.confirmation, stage.seed("explained"), count)
    weights = sample.scores.design.weights
    found = explain(model, sample.modifiers, sample_weight=weights, draws=EXPLANATION_DRAWS, **work)
    rows = sample.cohort.rows
    return replace(found, values=found.values.set_axis(rows if labels is None else labels[rows]))


PART = for_each_contrast("responders", lambda each: run(each.stage, each.labels), is_split)
