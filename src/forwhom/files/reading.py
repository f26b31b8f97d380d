"""The options that settle how a file is read. Every command has them, under these names."""

import difflib
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from forwhom.core.errors import InputError


class Reading(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    sheet: str | None = Field(None, description="The workbook's sheet: its name, or its number.")
    header_row: int | None = Field(None, ge=1, description="The row of the column names, from 1.")
    encoding: str | None = Field(None, description="The text's encoding, if not UTF-8: cp1252.")
    delimiter: str | None = Field(None, description="The character between fields, or 'tab'.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="How to read 01/02/2024.")
    duplicates: Literal["first", "last"] | None = Field(
        None, description="Which to use of several columns with the same name."
    )
    missing: list[str] = Field(
        [], description="Further codes for a missing value: -99, or age=999 for one column."
    )
    recode: list[str] = Field([], description="Replace a value in one column: 'crp:<5=2.5'.")
    categorical: list[str] = Field([], description="Columns to treat as categories.")
    numeric: list[str] = Field([], description="Labelled columns to treat as their numeric codes.")
    label: dict[str, str] = Field(
        {}, description="A column's name in the report, with any unit: 'los=stay (days)'."
    )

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

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """Check the options, and name the first fault in an `InputError`."""
        try:
            return cls.model_validate(dict(options))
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
