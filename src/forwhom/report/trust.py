"""How far to trust it: a short table with a plain verdict in each row."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from forwhom.adjust.balance import BALANCED, Balance
from forwhom.adjust.conventional import Conventional
from forwhom.adjust.overlap import Overlap
from forwhom.cohort.cohort import Cohort
from forwhom.core.estimate import Estimate
from forwhom.effects.negative_controls import NegativeControls
from forwhom.effects.sensitivity import Sensitivity
from forwhom.report.blocks import Block, Question, Section, Table
from forwhom.report.numbers import decimals_for, listing, number, p_phrase
from forwhom.report.population import population
from forwhom.report.wording import Wording

TRIAL = "The findings rest on the treatment having been assigned at random, as stated."


class Check(NamedTuple):
    """`concern` is a clause for the answers, where the check gives cause for one."""

    name: str
    verdict: str
    detail: str
    concern: str = ""


def section(checks: Sequence[Check], caveat: str, more: Sequence[Block] = ()) -> Section:
    frame = pd.DataFrame([each[:3] for each in checks], columns=["Check", "Verdict", "Why"])
    answers = [caveat]
    if concerns := [each.concern for each in checks if each.concern]:
        answers.append(f"Be wary: {'; '.join(concerns)}.")
    else:
        answers.append("None of the checks that could be made gave cause for concern.")
    blocks = [Table("trust", "The checks, and what each found", frame), *more]
    return Section("trust", "How far to trust it", blocks, answers, question=Question.TRUST)


def overlap_check(overlap: Overlap, is_trimmed: bool, outside: str, is_trial: bool) -> Check:
    why = f"For {outside} people there was no one to compare with."
    if is_trimmed:
        concern = "the findings are not for everyone in the file"
        return Check("Overlap", "Limited", f"{why} They are left out.", concern)
    if overlap.poor:
        concern = "the estimate is partly extrapolation"
        return Check("Overlap", "Poor", f"{why} They are kept, as asked.", concern)
    if overlap.thin:
        concern = "the estimate is partly extrapolation"
        return Check("Overlap", "Thin", f"{why} They are many of those asked about.", concern)
    why = "By design." if is_trial else "People who were alike had different treatments."
    return Check("Overlap", "Good", why)


def balance_check(balance: Balance, is_trial: bool, wording: Wording) -> Check:
    names = balance.unbalanced_covariates(wording.disclosure.min_cell)
    if not names:
        return Check("Balance", "Good", f"Every {balance.measure} is under {BALANCED}.")
    why = f"The {balance.measure} is {BALANCED} or more for {listing(names, 3)}"
    if is_trial:
        return Check("Balance", "Chance differences", f"{why}. The estimate is adjusted for them.")
    concern = f"adjustment left some imbalance in {listing(names, 3)}"
    return Check("Balance", "Imperfect", f"{why}, so the outcome's model must make up.", concern)


def gaps_check(cohort: Cohort, has_stand_ins: bool, wording: Wording) -> Check:
    no_outcome, gaps = int((~cohort.outcome.observed).sum()), np.isnan(cohort.features.values)
    parts = []
    if no_outcome:
        parts.append(f"The outcome is missing for {wording.count(no_outcome)} people")
    if n_columns := int(gaps.any(axis=0).sum()):
        which = "a confounder among them" if has_stand_ins else "none shown to bias the estimate"
        parts.append(
            f"{n_columns} of the covariates {'has' if n_columns == 1 else 'have'} gaps, {which}"
        )
    if not parts:
        return Check("Gaps", "None", "No outcome or covariate is missing.")
    why = f"{'. '.join(parts)}. Allowing for gaps assumes that what was recorded explains them."
    if no_outcome > 0.2 * len(cohort):
        return Check("Gaps", "Many", why, "many outcomes are missing")
    return Check("Gaps", "Allowed for", why, "a confounder has gaps" * has_stand_ins)


def size_check(effects: Sequence[Estimate], wording: Wording, is_withheld: bool) -> Check:
    """Where a small count of events is withheld, a precise error would tell the total."""
    least, digits = max(each.detectable for each in effects), 1 if is_withheld else 2
    least = float(f"{least:.1g}") if is_withheld else least
    amount = wording.amount(least, decimals_for(least * wording.scale, digits))
    why = "A true effect of this size would be found four times in five. A smaller may be missed."
    return Check("Smallest detectable effect", amount, why)


def controls_check(found: NegativeControls | None, names: list[str], wording: Wording) -> Check:
    name = "Negative controls"
    if found is None:
        return Check(name, "Not checked", "No outcome was named that treatment cannot affect.")
    if not found.alarms:
        why = f"No effect is shown on {listing(names, 3, 'or')} ({p_phrase(found.p_value)})."
        return Check(name, "Passed", why)
    shown = listing(wording.doubted_by, 3)
    why = f"An effect appears on {shown} ({p_phrase(found.p_value)}), where there can be none."
    return Check(name, "Failed", why, "a negative control shows that bias remains")


def confounding_check(results: Sequence[Sensitivity], is_trial: bool, is_withheld: bool) -> Check:
    name = "Hidden confounding"
    if is_trial:
        return Check(name, "None", "Treatment was assigned at random.")
    if not (clear := [each for each in results if each.effect.excludes_zero and each.e_values]):
        return Check(name, "Possible", "It could hide an effect, as well as make one up.")
    if is_withheld:  # the E-value is the risk ratio, which with the difference gives both risks
        return Check(name, "Possible", "The E-value is withheld, since it would give a count away.")
    e_value = min(each.e_values.estimate for each in clear if each.e_values)
    why = (
        "Something unmeasured, linked to both treatment and outcome by risk ratios of "
        f"{number(e_value, 1)}, could explain the effect away (the E-value)."
    )
    for worst in (b for each in clear for b in each.benchmarks if b.explains_effect):
        concern = f"a hidden confounder as strong as {worst.label} could explain the effect"
        return Check(name, "Could explain it", f"{why} So could one like {worst.label}.", concern)
    return Check(name, "Possible", why)


def conventional_check(found: Sequence[Mapping[str, Conventional]], wording: Wording) -> Check:
    name, methods = "Conventional estimates", list(dict.fromkeys(m for each in found for m in each))
    if not methods:
        return Check(name, "Not checked", "There are too many covariates for these few people.")
    differ = [m for m in methods if not all(each[m].agrees for each in found if m in each)]
    if not differ:
        return Check(name, "Agree", f"The answer by {listing(methods)} is much the same.")
    why = (
        f"The answer by {listing(differ)} differs from ours by more than chance. Those methods "
        "allow only for straight-line effects of the covariates, so the result turns on the models."
    )
    return Check(name, "Differ", why, f"the answer by {listing(differ)} differs")


def conventional_table(
    found: Sequence[Mapping[str, Conventional]], wording: Wording
) -> list[Table]:
    rows = [
        [
            f"{method.capitalize()}{wording.for_arm(arm)}, in {population(each.target, wording)}",
            wording.scaled(each.estimate),
            wording.scaled(each.ours),
            each.agrees,
        ]
        for arm, own in enumerate(found, start=1)
        for method, each in own.items()
    ]
    note = (
        "Regression is least squares on the covariates' main terms. Weighting and matching (to the "
        "nearest, with replacement) use a logistic propensity, which their intervals take as known."
    )
    frame = pd.DataFrame(rows, columns=["Method", wording.effect_heading, "Ours (95% CI)", "Agree"])
    return [Table("conventional", "Conventional estimates", frame, note, folded=True)] * bool(rows)
