"""The options of a study: the command's, `fw.analyze`'s and the study file's are the same."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class AnalyzeOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    treatment: str
    outcome: str
    better: Literal["lower", "higher"]
    covariates: list[str]
    exclude: list[str] = []
    categorical: list[str] = []
    treated: str | None = None
    control: str | None = None
    dose: bool = False
    event: str | None = None
    time: str | None = None
    horizon: float | None = Field(None, gt=0)
    weights: str | None = None
    cluster: str | None = None
    strata: str | None = None
    target: Literal["all", "treated", "untreated", "overlap"] | None = None
    propensity: float | str | None = None
    modifiers: list[str] = []
    groups: list[str] = []
    correction: Literal["romano-wolf", "holm", "bonferroni"] = "romano-wolf"
    budget: float | None = Field(None, gt=0, le=1)
    cost: float | dict[str, float] = 0.0
    test_after: str | None = None
    min_cell: int = Field(11, ge=0)
    seed: int = Field(0, ge=0)
    jobs: int = -1
