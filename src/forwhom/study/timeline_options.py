"""The options of `forwhom timeline`. Nothing heavy is imported, so that `--help` is instant."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat

from forwhom.files.reading import Reading
from forwhom.study.options import Names, Text, split_names


def _ages(value: Any) -> Any:
    """One age, or one for each measurement: a mapping, or text such as "sbp=365,hdl=730"."""
    if isinstance(value, str) and "=" in value:
        pairs = (each.rpartition("=") for each in split_names(value))
        return {name.strip(): age for name, _, age in pairs}
    return value


class TimelineOptions(Reading):
    id: Text = Field(description="Column that says whose row it is, in every table.")
    stop: Text = Field(description="Column of the time at which each person's follow-up ends.")
    event: Text = Field(description="Column that says how follow-up ended.")
    entry: Text | None = Field(
        None, description="Column of the time at which follow-up begins, if not 0."
    )
    censored: Text | None = Field(None, description="The value that means no event, if not 0.")
    time: Names = Field(
        [], description="Columns of the records' times. Each table uses the one that it has."
    )
    name: Names = Field([], description="Columns that say what each record is, such as the test.")
    value: Names = Field([], description="Columns of measured values, if a table has others too.")
    end: Names = Field([], description="Columns of the times at which episodes end.")
    supply: Names = Field([], description="Columns of how long episodes last: the days' supply.")
    gap: float = Field(
        0.0, ge=0, allow_inf_nan=False, description="How long an episode counts past its end."
    )
    max_age: Annotated[PositiveFloat | dict[str, PositiveFloat] | None, BeforeValidator(_ages)] = (
        Field(None, description="How long a measurement holds: 365, or sbp=365,hdl=730.")
    )
    categorical: Names = Field([], description="Columns whose numbers are codes for categories.")
    keep: Names = Field([], description="The names of the records to use, if not all.")
