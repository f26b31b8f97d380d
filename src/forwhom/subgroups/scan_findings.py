"""What a scan found, and the effect in its subgroup."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from forwhom.adjust.scores import Contrast, Scores
from forwhom.cohort.rules import Rule
from forwhom.core.estimate import ALPHA, Estimate
from forwhom.core.multiplicity import holm
from forwhom.core.result import Result
from forwhom.data.features import Features
from forwhom.subgroups.compare import compare_groups
from forwhom.subgroups.ranges import Grouping
from forwhom.subgroups.scan_published import Excess
from forwhom.subgroups.variation import Subgroup

Towards = Literal["harm", "benefit"]
# A subgroup needs enough of the rarer arm to be confirmed, and small ones are mostly luck.
LEAST_OF_RARER_ARM, LEAST_SHARE, AMPLE_SIZE = 40, 0.04, 2000


@dataclass(frozen=True)
class HeldOut:
    """A rule's effect among its `people`, of the `total` with an outcome who judged it.

    For a published scan they had no part in the search. The effect scan corrects for it instead.
    The effect in the `rest`, and the `difference` from it, are None if the rest are too few.
    """

    rule: Rule
    people: int
    total: int
    effect: Estimate
    rest: Estimate | None = None
    difference: Estimate | None = None


@dataclass(frozen=True)
class Unusual:
    """A published scan of all the treated: its score, its test, and the excess risk it found.

    `held_out` is the excess of the discovery people's subgroup among the confirmation people.
    """

    score: float
    p_value: float
    subgroup: Excess | None
    everyone: Excess | None
    passed_over: int
    held_out: Excess | None


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Result):
    """One scan of one treatment in one direction. P-values are corrected for the number of scans.

    For a published scan, `p_value` says whether the subgroup's outcomes are unusual, which
    baseline risk alone can cause. `confirmed` also needs the held-out effect's `effect_p_value`.
    """

    treatment: str
    method: str
    towards: Towards
    rule: Rule | None
    held_out: HeldOut | None
    unusual: Unusual | None = None
    p_value: float = 1.0
    effect_p_value: float = 1.0

    @property
    def effect(self) -> Estimate | None:
        return self.held_out.effect if self.held_out else None

    @property
    def effect_rule(self) -> str | None:
        """The subgroup that `effect` and `confirmed` are about. A published scan's may differ."""
        return str(self.held_out.rule) if self.held_out else None

    @property
    def is_unusual(self) -> bool:
        return self.p_value <= ALPHA

    @property
    def confirmed(self) -> bool:
        return max(self.p_value, self.effect_p_value) <= ALPHA

    def to_frame(self) -> pd.DataFrame:
        row = {name: getattr(self, name) for name in ("treatment", "method", "towards")}
        row["rule"] = str(self.rule) if self.rule else None
        row["effect_rule"] = self.effect_rule
        for name in ("estimate", "lower", "upper"):
            row[name] = getattr(self.effect, name, np.nan)
        return pd.DataFrame([{**row, "p_value": self.p_value, "confirmed": self.confirmed}])


def sign_of(towards: Towards, benefit_sign: int) -> int:
    return benefit_sign if towards == "benefit" else -benefit_sign


def effect_findings(
    treatment: str, subgroups: Sequence[Subgroup], directions: Sequence[Towards], benefit_sign: int
) -> tuple[Finding, ...]:
    """The search's subgroups by direction, the best first. A direction with none has no rule."""
    findings = []
    for each in subgroups:
        for towards in sorted(
            directions, key=lambda t: -sign_of(t, benefit_sign) * each.difference.estimate
        ):
            if own := each.facing(sign_of(towards, benefit_sign)):
                judged = HeldOut(
                    own.rule, own.people, own.total, own.effect, own.effect_in_rest, own.difference
                )
                findings.append(
                    Finding(
                        treatment,
                        "effect",
                        towards,
                        own.rule,
                        judged,
                        None,
                        own.p_value,
                        own.p_value,
                    )
                )
    empty = [t for t in directions if all(each.towards != t for each in findings)]
    return (*findings, *(Finding(treatment, "effect", towards, None, None) for towards in empty))


def testable_size(scores: Contrast) -> int:
    """The fewest discovery people for a subgroup that the confirmation people can judge."""
    n = len(scores)
    rarer = min((np.sum(scores.received == arm) for arm in range(len(scores.arms))), default=n)
    enough = min(LEAST_OF_RARER_ARM * n / max(rarer, 1), n / 3)
    return int(max(enough, min(LEAST_SHARE * n, AMPLE_SIZE)))


def corrected(
    findings: Sequence[Finding], benefit_sign: int, n_comparisons: int
) -> tuple[Finding, ...]:
    """Holm's correction over a published scan's directions, then Bonferroni's over the treatments.

    A direction in which the discovery people gave no rule is no test. The best comes first.
    """

    def adjusted(raw: list[float | None]) -> np.ndarray:
        p_values, tested = np.ones(len(raw)), np.array([p is not None for p in raw], bool)
        p_values[tested] = holm([p for p in raw if p is not None]) * n_comparisons
        return np.minimum(p_values, 1.0)

    def claimed(finding: Finding) -> float | None:
        """A scan claims benefit or harm, which its 95% interval must then bear out."""
        sign, effect = sign_of(finding.towards, benefit_sign), finding.effect
        return min(2 * effect.scaled(sign).p_above_zero(), 1.0) if effect else None

    effects = adjusted([claimed(each) for each in findings])
    scans = adjusted([each.unusual.p_value if each.unusual else None for each in findings])
    done = [
        replace(each, p_value=float(scan), effect_p_value=float(effect))
        for each, scan, effect in zip(findings, scans, effects, strict=True)
    ]
    return tuple(sorted(done, key=lambda each: (each.p_value, each.rule is None)))


def confirm(rule: Rule, features: Features, scores: Scores, min_size: int) -> HeldOut | None:
    """Measure a rule that these people had no part in. None if it holds too few to judge."""
    inside = rule.mask(features)
    grouping = Grouping("Scan", ("rest", "subgroup"), inside.astype(np.intp))
    groups = compare_groups(scores, grouping, "holm", min_size=min_size)
    people, total = int(inside[scores.observed].sum()), int(scores.observed.sum())
    if "subgroup" not in groups.effects:
        return None
    if not groups.contrasts:
        return HeldOut(rule, people, total, groups.effects["subgroup"])
    effects, difference = groups.effects, groups.contrasts[0].difference
    return HeldOut(rule, people, total, effects["subgroup"], effects["rest"], difference)
