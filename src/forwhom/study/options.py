"""A study's options, the same in the command, in Python and in the study file."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_serializer,
    model_validator,
)

from forwhom.files.reading import Reading
lazy from forwhom.cohort.time_zero import START_NAME
lazy from forwhom.files.columns import ID_NAME


def _text(value: Any) -> Any:
    """A column's name or value as text, so that 1, 1.0 and "1" all mean the same."""
    if hasattr(value, "item"):  # a numpy scalar
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, int | float) else value


def split_names(text: str) -> list[str]:
    """Names with commas between them. A name that has a comma of its own goes in double quotes."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _names(value: Any) -> Any:
    """Any collection of names, or one text that lists them."""
    if isinstance(value, str):
        return split_names(value)
    if value is None:
        return []
    if not isinstance(value, Iterable):
        return [_text(value)]
    # A set's order changes from run to run, and the numbers would change with it.
    return sorted(map(_text, value)) if isinstance(value, set) else list(map(_text, value))


def _costs(value: Any) -> Any:
    """One cost, or one for each arm: a mapping, or text such as "A=1,B=2.5"."""
    if isinstance(value, str) and "=" in value:
        return {a.strip(): cost for a, _, cost in (each.rpartition("=") for each in _names(value))}
    return {_text(k): v for k, v in value.items()} if isinstance(value, Mapping) else value


def _cuts(value: Any) -> Any:
    """A mapping of columns to their cuts, or text such as "age=50,65,bmi=30"."""
    if isinstance(value, Mapping):
        return {_text(name): _names(cuts) for name, cuts in value.items()}
    found: dict[str, list[str]] = {}
    for entry in (part for text in _names(value) for part in split_names(str(text))):
        name, _, cut = (each.strip() for each in entry.rpartition("="))
        if not name and not found:
            raise ValueError("Write it as COLUMN=A,B")
        found.setdefault(name or list(found)[-1], []).append(cut)
    return found


def _chance(value: Any) -> Any:
    """A number typed as text is a probability, not a column."""
    is_number = isinstance(value, str) and value.replace(".", "", 1).isdecimal()
    return float(value) if is_number else value


def _listed(value: Any) -> Any:
    """One value for each outcome, as the text that the command takes."""
    if not isinstance(value, list | tuple):
        return _text(value)
    texts = ("none" if each is None else str(_text(each)) for each in value)
    return ",".join(f'"{each}"' if "," in each and len(value) > 1 else each for each in texts)


Listed = Annotated[str, BeforeValidator(_listed)]
Text = Annotated[str, BeforeValidator(_text)]
Names = Annotated[list[str], BeforeValidator(_names)]


class Options(Reading):
    """What every kind of study shares. A field's description is its line in `--help`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    covariates: Names = Field(
        description="Columns to adjust for: names, patterns such as 'lab_*', or 'all'."
    )
    exclude: Names = Field([], description="Columns to leave out of the covariates.")
    categorical: Names = Field([], description="Columns whose numbers are codes for categories.")
    weights: Text | None = Field(None, description="Column of sampling weights.")
    cluster: Text | None = Field(None, description="Column of clusters, such as hospitals.")
    strata: Text | None = Field(None, description="Column of a survey's strata.")
    repeats: Literal["drop", "keep"] | None = Field(
        None, description="Drop rows that are exact copies, or keep every row as a person."
    )
    min_cell: int = Field(11, ge=0, description="The smallest count of people that is shown.")
    seed: int = Field(0, ge=0, description="The same seed gives the same numbers.")
    jobs: int = Field(-1, description="Threads to use, or -1 for every core.")

    @field_validator("modifiers", mode="before", check_fields=False)
    @classmethod
    def _not_empty(cls, value: Any) -> Any:
        if not (names := _names(value)):
            raise ValueError("Name at least one column, or leave it out for all")
        return names

    @model_serializer(mode="wrap")
    def _without_empty_modifiers(self, dump: Any) -> dict[str, Any]:
        """So that what is dumped can be parsed again."""
        return {name: each for name, each in dump(self).items() if name != "modifiers" or each}

    @field_validator("missing", "real", "numeric", "recode", "latest_year", mode="before")
    @classmethod
    def _as_texts(cls, value: Any) -> Any:
        return _names([value] if isinstance(value, str) else value)

    def also_read(self) -> list[str | re.Pattern | None]:
        """Whatever may tell people apart. An exact copy is one in every column of the file."""
        id = getattr(self, "id", None)
        return [id, "all" if self.repeats == "drop" else None if id else ID_NAME]

    def kind_of(self, name: str) -> Literal["number", "category", "text"] | None:
        """As the names of people and places, 007 and 7 differ."""
        if name == getattr(self, "id", None):
            return "text"
        return "category" if name in (self.cluster, self.strata) else super().kind_of(name)


class EffectOptions(Options):
    """What every study of a treatment's effect shares."""

    outcome: Text = Field(description="Column of the outcome: an amount, or an event.")
    better: Literal["lower", "higher"] = Field(description="Which way the outcome is better.")
    treated: Text | None = Field(
        None, description="The value that means treated, unless it is 1, true or yes."
    )
    control: Text | None = Field(
        None, description="The reference arm, which others are set against."
    )
    event: Text | None = Field(
        None, description="The outcome's value that means the event, unless it is 1, true or yes."
    )
    id: Text | None = Field(None, description="Column that says whose row it is.")


class ForWhomOptions(Options):
    """What the search, the named groups and the policies take, in any study that has them."""

    modifiers: Names = Field([], description="Covariates along which the effect may vary.")
    groups: Names = Field([], description="Columns that name subgroups chosen in advance.")
    cuts: Annotated[dict[str, list[float]], BeforeValidator(_cuts)] = Field(
        {}, description="Where to cut a number into named groups: age=50,65."
    )
    correction: Literal["romano-wolf", "holm", "bonferroni"] = Field(
        "romano-wolf", description="How p-values allow for testing many groups."
    )
    budget: float | None = Field(
        None, gt=0, le=1, description="The largest share of people to treat, such as 0.3."
    )
    cost: Annotated[float | dict[str, float], BeforeValidator(_costs)] = Field(
        0.0, description="The cost of treating, in the outcome's units. By arm: A=1,B=2."
    )
    rule: str | None = Field(
        None, description="A rule of your own to value: 'age >= 60 and ward = A|C; crp > 100'."
    )

    @model_validator(mode="after")
    def _cut_columns_are_groups(self) -> Self:
        self.groups.extend(name for name in self.cuts if name not in self.groups)
        return self


class AnalyzeOptions(EffectOptions, ForWhomOptions):
    outcome: Listed = Field(
        description="Column of the outcome: an amount or an event. Of several, the first leads."
    )
    better: Listed = Field(  # type: ignore[assignment]
        description="Which way is better: lower or higher. One for all outcomes, or one each."
    )
    event: Listed | None = EffectOptions.model_fields["event"]  # type: ignore[assignment]
    treatment: Text = Field(description="Column of the treatment.")
    dose: bool = Field(False, description="The treatment is an amount, not a choice of arms.")
    eligible: str | None = Field(
        None, description="Who may be in the study, as a rule: 'age >= 18 and nodes > 0'."
    )
    negative_controls: Names = Field(
        [], description="Outcomes that the treatment cannot affect, as a check for bias."
    )
    time: Listed | None = Field(None, description="Column of follow-up time, for a time to event.")
    horizon: float | None = Field(None, gt=0, description="Count event-free time up to here.")
    censored: Listed | None = Field(
        None, description="The outcome's value that means no event. Any others compete with it."
    )
    entry: Listed | None = Field(
        None, description="Column of the time at which people came under observation."
    )
    exposure: Listed | None = Field(
        None, description="Column of time at risk, for an outcome that counts events."
    )
    treated_at_start: bool = Field(
        False, description="Treatment was settled at time zero, however few the early events."
    )
    target: Literal["all", "treated", "untreated", "overlap"] | None = Field(
        None, description="Whose average effect is the headline. Everyone's, if overlap allows."
    )
    propensity: Annotated[float | str | None, BeforeValidator(_chance)] = Field(
        None, description="A trial's known chance of treatment: a number or a column."
    )
    never_taken: Names = Field(
        [], description="Covariates whose gaps mean not measured, rather than lost."
    )
    test_after: str | None = Field(
        None, description="COLUMN=VALUE: discover on earlier people, and confirm on later ones."
    )
    risk_factors: Names = Field([], description="Covariates of the base risk model, if not all.")
    each_learner: bool = Field(
        False, description="Give uplift and Shapley values for every learner, not just the stack."
    )
    stress: int = Field(
        0, ge=0, description="Repeats of the slow stress tests: placebos and fresh splits."
    )
    leave_out: Text | None = Field(
        None, description="COLUMN=VALUE: repeat the ranking's test without these people."
    )

    @field_validator("better")
    @classmethod
    def _lower_or_higher(cls, value: str) -> str:
        if not set(split_names(value) or [""]) <= {"lower", "higher"}:
            raise ValueError("It should be 'lower' or 'higher'")
        return value

    def also_read(self) -> list[str | re.Pattern | None]:
        """And whatever may show that rows are stretches of follow-up."""
        return [*super().also_read(), START_NAME if self.time else None]
