"""The options that settle how a file is read. Every command has them, under these names."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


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
