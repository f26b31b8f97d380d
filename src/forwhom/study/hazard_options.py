"""The options of `forwhom hazard`. Nothing heavy is imported, so that `--help` is instant."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from forwhom.study.options import Names, Options, Text, split_names


def _numbers(value: Any) -> Any:
    if isinstance(value, str):
        return split_names(value)
    return [value] if isinstance(value, int | float) else value


def _pairs(value: Any) -> Any:
    """Pairs of names, as text such as "sbp:bmi" or as tuples."""
    if isinstance(value, str):
        return split_names(value)
    if not isinstance(value, list | tuple):
        return value
    return [":".join(map(str, each)) if isinstance(each, list | tuple) else each for each in value]


class SpellOptions(Options):
    """The layout of a table of follow-up."""

    stop: Text = Field(
        description="Column of the time at which a row ends. With --visit, the end of follow-up."
    )
    event: Text = Field(description="Column that says whether an event happened at --stop.")
    id: Text | None = Field(None, description="Column that says whose row it is.")
    start: Text | None = Field(None, description="Column of the time at which a row begins.")
    visit: Text | None = Field(
        None, description="Instead of --start: column of visit times. Values hold until the next."
    )
    origin: Text | None = Field(
        None, description="Column of each subject's time zero, such as the date of birth."
    )
    cause: Text | None = Field(
        None, description="The value of --event to model, unless it is 1, true or yes."
    )
    censored: Text | None = Field(
        None, description="The value that means no event, unless it is 0. Others are competing."
    )


class HazardOptions(SpellOptions):
    covariates: Names = Field(
        description="Columns that may bear on the risk: names, patterns such as 'lab_*', or 'all'."
    )
    horizon: float | None = Field(None, gt=0, description="Judge forecasts of risk this far ahead.")
    landmarks: Annotated[list[float], BeforeValidator(_numbers)] = Field(
        [], description="Times from which those forecasts are made."
    )
    interactions: Annotated[list[str], BeforeValidator(_pairs)] = Field(
        [], description="Pairs to draw and check, such as sbp:bmi,sbp:sex,sbp:time."
    )
    algorithm: Literal["regularised", "published"] = Field(
        "regularised", description="'published' is BoXHED, with its one-standard-error rule."
    )
    quantiles: Literal["plain", "weighted"] = Field(
        "plain", description="Whether candidate cuts are weighted by time at risk."
    )
    max_depth: int | None = Field(None, ge=1, le=8, description="Tree depth. Tuned if not given.")
    n_trees: int | None = Field(None, ge=0, description="Number of trees. Tuned if not given.")
