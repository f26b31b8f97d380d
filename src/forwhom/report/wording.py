"""The study's own words: its arms, its outcome and units, and what counts as benefit."""

import re
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

from forwhom.cohort.cohort import Cohort, Kind, Outcome
from forwhom.core.estimate import Estimate
from forwhom.report.disclosure import Disclosure
from forwhom.report.numbers import decimals_of, limits, listing, number

_UNITS = (
    r"[kmµn]?g|lbs?|[kcm]?m|[md]?l|mm ?Hg|bpm|kcal|IU|%|\$|£|€|USD|EUR|GBP|dollars|euros"
    r"|(?:minute|hour|day|week|month|year|point|unit)s|[^\W\d]+/[\w/.]+"
)
_NO, _YES = ("0", "no", "false"), ("1", "yes", "true")
_NOUNS = {"status": "the event", "event": "the event", "died": "death", "dead": "death"}


def split_unit(label: str) -> tuple[str, str]:
    """A label such as "weight gain (kg)", as its name and its unit."""
    match = re.fullmatch(rf"(.+?)\s*[(\[]({_UNITS})[)\]]", label, re.IGNORECASE)
    return (match[1], match[2]) if match else (label, "")


class Terms(NamedTuple):
    """How one kind of outcome is spoken of. Pairs are for a bad outcome, and for a good one."""

    measure: tuple[str, str]
    subject: str = "{outcome}"
    better: tuple[str, str] = ("lower", "higher")
    baseline: tuple[str, str] = ("the outcome expected at baseline",) * 2
    total: tuple[str, str] | None = None
    if_arm: str = "Mean if {arm}"
    scale: float = 1.0


_TERMS = {
    "continuous": Terms(("mean {outcome}",) * 2),
    "binary": Terms(
        ("risk of {outcome}", "chance of {outcome}"),
        baseline=("baseline risk", "the outcome expected at baseline"),
        total=("Events prevented", "Events gained"),
        if_arm="If {arm}, %",
        scale=100.0,
    ),
    "time": Terms(("time free of {outcome}{until}",) * 2, "time to {outcome}", ("less", "more")),
    "competing": Terms(
        ("time lost to {outcome}{until}", "time since {outcome}{until}"),
        "the risk of {outcome}",
        ("less", "more"),
    ),
    "rate": Terms(("rate of {outcome}",) * 2, "the rate of {outcome}", if_arm="Rate if {arm}"),
}


@dataclass(frozen=True)
class Wording:
    """`Wording.of(cohort)` for a report. `NEUTRAL` is for a result plotted alone.

    Every method takes effects as they are estimated, treated minus untreated in the outcome's own
    units, and scales risks to percentage points itself.
    """

    treatment: str = "treatment"
    arms: tuple[str, ...] = ("Untreated", "Treated")
    outcome: str = "outcome"
    kind: Kind = "continuous"
    benefit_sign: int = 1
    outcome_unit: str = ""
    dose_unit: str = ""
    horizon: float | None = None
    disclosure: Disclosure = field(default_factory=Disclosure)
    is_one_of_several: bool = False
    people: str = "everyone"  # whom the findings are for, as in "in everyone"
    comparable: str = "everyone"  # the same, had no target been named
    competing: tuple[str, ...] = ()
    doubted_by: tuple[str, ...] = ()  # negative controls that show an effect

    unlike: ClassVar[str] = "the groups"
    adjusting: ClassVar[str] = "Weighting by the propensity score"
    effect_name: ClassVar[str] = "Effect"

    @staticmethod
    def of(cohort: Cohort, min_cell: int = 11) -> Wording:
        treatment, outcome = cohort.treatment, cohort.outcome
        name, unit = split_unit(outcome.label)
        if outcome.event is not None:
            name, unit = _event_name(outcome, outcome.event), _time_unit(outcome.time_label or "")
        if outcome.time is not None:
            unit = unit or "time units"
        if outcome.exposure is not None:
            per = _time_unit(outcome.time_label or "").removesuffix("s")
            unit = f"per person-{per}" if per else f"per unit of {outcome.time_label}"
        label, dose_unit = split_unit(treatment.label)
        kind, label = (DoseWording, label) if treatment.is_dose else (Wording, treatment.label)
        return kind(
            label,
            _arm_names(treatment.label, treatment.arms),
            name,
            outcome.kind,
            outcome.benefit_sign,
            unit,
            dose_unit,
            outcome.horizon,
            Disclosure(min_cell),
            competing=tuple(_event_name(outcome, each) for each in outcome.competing),
        )

    def contrast(self, arm: int, reference: int = 0) -> Wording:
        several = self.is_one_of_several or self.has_several
        return replace(self, arms=(self.arms[reference], self.arms[arm]), is_one_of_several=several)

    def titled(self, title: str) -> str:
        """A section's title, which names its comparison if the report has several."""
        return (
            f"{title} ({self.treated} against {self.control})" if self.is_one_of_several else title
        )

    @property
    def has_several(self) -> bool:
        """Whether these are the words of more than one contrast."""
        return len(self.arms) > 2

    def for_arm(self, arm: int) -> str:
        """Such as " for aspirin", where a reader could not tell which arm is meant."""
        return f" for {self.arms[arm]}" if self.has_several else ""

    @property
    def terms(self) -> Terms:
        return _TERMS[self.kind]

    @property
    def is_good(self) -> bool:
        """Which of a pair of `Terms` applies."""
        return self.benefit_sign > 0

    @property
    def question(self) -> str:
        outcome = self.terms.subject.format(outcome=self.outcome)
        return f"How does {self.cause} affect {outcome}, and for whom?"

    @property
    def cause(self) -> str:
        if self.has_several:
            return f"the choice of {self.treatment}"
        is_plain = self.arms == Wording.arms
        return self.treatment if is_plain else f"{self.treated}, compared with {self.control},"

    @property
    def untreated(self) -> str:
        return f"in the arm “{self.control}”"

    @property
    def meaning(self) -> str:
        """What an effect is, for under a table."""
        order = f"{'each arm' if self.has_several else self.treated} minus {self.control}"
        order = order.lower() if self.arms == Wording.arms else order
        return (
            f"Differences are {order}. The overlap population counts most those people who were "
            "about as likely to have one arm as the other."
        )

    @property
    def control(self) -> str:
        return self.arms[0]

    @property
    def treated(self) -> str:
        return self.arms[1]

    @property
    def comparison(self) -> str:
        """What has the effect: "aspirin", "A rather than B" or "each extra mg of aspirin"."""
        if self.has_several:
            return f"{listing(self.arms[1:])}, each against {self.control},"
        if self.arms == Wording.arms:
            return self.treatment
        return f"{self.treated} rather than {self.control}"

    @property
    def measure(self) -> str:
        """What is affected: "risk of stroke", "mean weight" or "time free of stroke"."""
        until = f" in the first {self.moment(self.horizon)}" if self.horizon else ""
        return self.terms.measure[self.is_good].format(outcome=self.outcome, until=until)

    def moment(self, time: float) -> str:
        """Such as "5 years" or, without a unit, "time 5"."""
        return f"{time:,g} {self.outcome_unit}" if self.outcome_unit else f"time {time:,g}"

    @property
    def no_advice(self) -> str:
        """Why no rule is recommended, where less of the event may mean that people die first."""
        if self.is_good or not self.competing:
            return ""
        return (
            f"No rule is recommended on {self.outcome} alone, which is also avoided when "
            f"{listing(self.competing, last='or')} comes first. To choose whom to treat, count "
            "every event, with --event any."
        )

    @property
    def scale(self) -> float:
        return self.terms.scale

    @property
    def level_unit(self) -> str:
        return "%" if self.kind == "binary" else self.outcome_unit

    @property
    def unit(self) -> str:
        """The unit of an effect, which is empty where the labels give none."""
        return "percentage points" if self.level_unit == "%" else self.level_unit

    @property
    def effect_label(self) -> str:
        """For an axis: "Difference in risk of stroke, percentage points"."""
        return _with_unit(f"Difference in {self.measure}", self.unit)

    @property
    def effect_heading(self) -> str:
        """For a column of `scaled` effects: "Effect, kg (95% CI)"."""
        return f"{_with_unit(self.effect_name, self.unit)} (95% CI)"

    @property
    def level_label(self) -> str:
        """For an axis or a column of one arm's outcomes: "Risk of stroke, %"."""
        return _with_unit(self.measure[0].upper() + self.measure[1:], self.level_unit)

    def scaled(self, estimate: Estimate) -> Estimate:
        """The estimate in the units shown, for a table's cell or a figure."""
        return estimate.scaled(self.scale)

    def amount(self, value: float, decimals: int | None = None) -> str:
        """Such as "3.44 kg" or "2.10 percentage points"."""
        return f"{number(value * self.scale, decimals)} {self.unit}".rstrip()

    def effect(self, estimate: Estimate) -> str:
        """Such as "−3.4 kg (95% CI −4.5 to −2.4)"."""
        shown = self.scaled(estimate)
        return f"{self.amount(estimate.estimate, decimals_of(shown))} (95% CI {limits(shown)})"

    def change(self, estimate: Estimate) -> str:
        """Such as "lowers mean weight by 3.4 kg (95% CI 2.4 to 4.5)"."""
        if not estimate.excludes_zero:
            return f"changes {self.measure} by {self.effect(estimate)}"
        verb, sign = ("raise", 1) if estimate.estimate > 0 else ("lower", -1)
        verb = f"appears to {verb}" if self.doubted_by else f"{verb}s"
        return f"{verb} {self.measure} by {self.effect(estimate.scaled(sign))}"

    def direction(self, value: float) -> str:
        """Whether an effect of this sign is "benefit" or "harm"."""
        return "benefit" if value * self.benefit_sign > 0 else "harm"

    def verdict(self, estimate: Estimate) -> str:
        """Such as "a benefit", "a harm" or "no clear benefit or harm", by the interval."""
        if self.doubted_by:
            return (
                "a result that may be bias, since the same analysis finds an effect on "
                f"{listing(self.doubted_by, 3)}, where there can be none"
            )
        if self.no_advice:
            change = "a fall" if estimate.estimate < 0 else "a rise"
            change = change if estimate.excludes_zero else "no clear change"
            return f"{change}, to be weighed with {listing(self.competing)}"
        if not estimate.excludes_zero:
            return "no clear benefit or harm"
        return f"a {self.direction(estimate.estimate)}"

    def count(self, count: int, of: int | None = None) -> str:
        return self.disclosure.count(count, of)


class DoseWording(Wording):
    unlike = "people on different doses"
    adjusting = "Adjustment"
    effect_name = "Effect per unit"

    def contrast(self, arm: int, reference: int = 0) -> Wording:
        return self

    @property
    def cause(self) -> str:
        return f"the dose of {self.treatment}"

    @property
    def untreated(self) -> str:
        return "at a dose of zero"

    @property
    def meaning(self) -> str:
        return f"The change in {self.measure} with {self.comparison}."

    @property
    def comparison(self) -> str:
        return f"each extra {self.dose_unit.removesuffix('s') or 'unit'} of {self.treatment}"

    @property
    def effect_label(self) -> str:
        return _with_unit(f"Difference in {self.measure} for {self.comparison}", self.unit)


NEUTRAL = Wording()


def as_noun(event: str) -> str:
    """The name of an event, or of its column, to fit "risk of ..."."""
    return _NOUNS.get(event.casefold(), event)


def _event_name(outcome: Outcome, level: str) -> str:
    """A kind of event that has a word of its own needs no column's name."""
    if level.casefold() in _YES and not outcome.competing:
        return as_noun(outcome.label)
    if outcome.time is not None and re.search(r"[^\W\d]{3}", level):
        return "any event" if level == "any" else as_noun(level)
    return f"{outcome.label} = {level}"


def _time_unit(label: str) -> str:
    """From "follow-up (days)", or from a name such as "days_to_death"."""
    named = re.search(r"(?<![a-z])(hours|days|weeks|months|years)(?![a-z])", label.lower())
    return split_unit(label)[1] or (named[0] if named else "")


def _with_unit(text: str, unit: str) -> str:
    return f"{text}, {unit}" if unit else text


def _arm_names(label: str, arms: tuple[str, ...]) -> tuple[str, ...]:
    """Codes say nothing alone, so they get the column's name."""
    if len(arms) == 2 and arms[0].casefold() in _NO and arms[1].casefold() in _YES:
        return Wording.arms
    is_coded = all(re.fullmatch(r"[-\d.]+|\w", arm) or arm.casefold() in _NO + _YES for arm in arms)
    return tuple(f"{label} = {arm}" for arm in arms) if is_coded else arms
