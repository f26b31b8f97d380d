"""The options of `forwhom emulate`. Nothing heavy is imported, so that `--help` is instant."""

from typing import Literal

from pydantic import Field

from forwhom.study.hazard_options import SpellOptions
from forwhom.study.options import ForWhomOptions, Names, Text


class EmulateOptions(SpellOptions, ForWhomOptions):
    treatment: Text = Field(description="Column that says whether a person is treated in a row.")
    better: Literal["lower", "higher"] = Field(description="Which way the event's risk is better.")
    treated: Text | None = Field(
        None, description="The value that means treated, unless it is 1, true or yes."
    )
    strategies: Names = Field(
        ["never", "always"],
        description="What to compare, the reference first: never, always, 'within 90' to start "
        "within that time, or 'when sbp >= 140' to start once that holds.",
    )
    horizon: float | None = Field(
        None, gt=0, description="Compare risks this long after time zero. Chosen if not given."
    )
    period: float | None = Field(
        None, gt=0, description="The time from one decision to the next. Chosen if not given."
    )
    eligible: str | None = Field(
        None, description="Time zero is when this rule first holds: 'age >= 40 and sbp >= 130'."
    )
