"""The options of forwhom predict."""

from pydantic import Field

from forwhom.files.reading import Reading
from forwhom.study.options import Names, Text


class PredictOptions(Reading):
    id: Names = Field(
        [], description="Columns to copy to the output. By default, those named like identifiers."
    )
    horizon: float | None = Field(
        None,
        gt=0,
        allow_inf_nan=False,
        description="For a hazard model: give the risk this far ahead.",
    )
    origin: Text | None = Field(
        None, description="Column of entry dates, from which a hazard model's dates count."
    )
