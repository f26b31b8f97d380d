"""The options that settle how a file is read. Every command has them, under these names."""

import difflib
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from forwhom.core.errors import InputError


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | int | float) else given


class Reading(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    sheet: str | None = Field(None, description="The workbook's sheet: its name, or its number.")
    header_row: int | None = Field(None, ge=1, description="The row of the column names, from 1.")
    encoding: str | None = Field(None, description="The text's encoding, such as cp1250.")
    delimiter: str | None = Field(None, description="The character between fields, or 'tab'.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="How to read 01/02/2024.")
    latest_year: list[str] = Field(
        [], description="The latest that a two-digit year can be: 2025, or dob=2005 for one column."
    )
    duplicates: Literal["first", "last"] | None = Field(
        None, description="Which to use of several columns with the same name."
    )
    missing: list[str] = Field(
        [], description="Further codes for a missing value: -99, or age=999 for one column."
    )
    real: list[str] = Field([], description="Values that only look like such codes: age=99.")
    recode: list[str] = Field([], description="Replace a value in one column: 'crp:<5=2.5'.")
    # Checked on the field, since a study's own version of it splits a text at its commas.
    categorical: Annotated[list[str], BeforeValidator(_as_list)] = Field(
        [], description="Columns to treat as categories."
    )
    numeric: list[str] = Field([], description="Labelled or ordered columns to treat as numbers.")
    dates: list[str] = Field([], description="Columns whose numbers are a spreadsheet's dates.")
    label: dict[str, str] = Field(
        {}, description="A column's name in the report, with any unit: 'los=stay (days)'."
    )

    @field_validator("missing", "real", "recode", "latest_year", "numeric", "dates", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return _as_list(given)

    @field_validator("label", mode="before")
    @classmethod
    def _as_mapping(cls, given: Any) -> Any:
        given = [given] if isinstance(given, str) else given
        if not isinstance(given, list | tuple):
            return given
        pairs = [str(text).partition("=") for text in given]
        if not all(name.strip() and label.strip() for name, _, label in pairs):
            raise ValueError("Write it as COLUMN=LABEL")
        return {name.strip(): label for name, _, label in pairs}

    def also_read(self) -> list[str | re.Pattern | None]:
        """The columns that these options need, beyond those that a study asks for."""
        return []

    def kind_of(self, name: str) -> Literal["number", "category", "text"] | None:
        """What the options say that a column is. A study's own options may say so, too."""
        if name in self.numeric:
            return "number"
        return "category" if name in self.categorical else None

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """Check the options, and name the first fault in an `InputError`. None is the default."""
        try:
            return cls.model_validate({k: v for k, v in options.items() if v is not None})
        except ValidationError as error:
            faults = sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            raise InputError(cls._explain(faults[0])) from None

    @classmethod
    def _explain(cls, fault: Any) -> str:
        reason = fault["msg"].removeprefix("Value error, ").replace("Input", "It").rstrip(".")
        if not fault["loc"]:
            return f"{reason}."
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            near = difflib.get_close_matches(name.removeprefix("n_"), cls.model_fields, n=1)
            choices = f"Choose from: {', '.join(cls.model_fields)}."
            return (
                f"There is no option {name!r}. {f'Did you mean {near[0]!r}?' if near else choices}"
            )
        flag, meaning = f"--{name.replace('_', '-')}", cls.model_fields[name].description or ""
        if fault["type"] == "missing":
            return f"The option {flag} is required. {meaning}".strip()
        return f"The option {flag} cannot be {fault['input']!r:.60}. {reason}. {meaning}".strip()


def by_column(entries: Iterable[str], names: Collection[str]) -> dict[str | None, list[str]]:
    """The values of entries such as "age=999" by column. A bare value is under None, for all."""
    found: dict[str | None, list[str]] = {}
    several = re.compile(r"[^,=]+=[^,=]+(,[^,=]+=[^,=]+)+")  # in Python, as on the command line
    for entry in (
        e for text in entries for e in (text.split(",") if several.fullmatch(text) else [text])
    ):
        # A column's name may have an equals sign of its own.
        name = max((n for n in names if entry.startswith(f"{n}=")), key=len, default=None)
        name = name or entry.partition("=")[0]
        value = entry[len(name) + 1 :].strip()
        if value and name.strip() not in ("", "<", ">"):
            found.setdefault(name.strip(), []).append(value)
        else:
            found.setdefault(None, []).append(entry.strip())
    return found


def values_for(name: str, entries: Iterable[str]) -> list[str]:
    """The values that such entries give one column."""
    found = by_column(entries, [name])
    return [*found.get(None, ()), *found.get(name, ())]


def as_flags(option: str, name: str, values: Iterable[str]) -> str:
    """What to type in order to give `option` these values of one column."""
    entries = (f"{name}={value}" for value in values)
    return f"{option} " + shlex.quote(",".join(f'"{e}"' if "," in e else e for e in entries))
