"""The options of a scan, the same in the command, in Python and in the study file."""

from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from forwhom.study.options import EffectOptions, Names

_CHOICES = {
    "method": ("effect", "cass", "mcass", "wcass"),
    "propensity_models": ("logistic", "boosted", "forest"),
}


class ScanOptions(EffectOptions):
    treatment: Names = Field(min_length=1, description="Columns of one or more treatments.")
    method: Names = Field(
        ["effect"],
        min_length=1,
        description="One or more of: effect (where the effect differs); cass, mcass and wcass "
        "(where the treated fare unusually, whatever the reason).",
    )
    towards: Literal["harm", "benefit", "both"] | None = Field(
        None, description="What to look for. By default both for effect, and harm for the others."
    )
    modifiers: Names = Field([], description="Covariates that rules may use. By default, all.")
    penalty: float | None = Field(
        None,
        ge=0,
        description="More gives shorter rules. By default 1.5 for effect, and 0 for the others.",
    )
    min_size: int = Field(1, ge=1, description="The fewest people in a subgroup that is searched.")
    replicates: int = Field(
        999, ge=19, description="Null scans behind a p-value of cass, mcass or wcass."
    )
    propensity_models: Names = Field(
        list(_CHOICES["propensity_models"]),
        min_length=1,
        description="Models to compare: logistic, boosted, forest.",
    )
    choose_by: Literal["balance", "upi"] = Field(
        "balance", description="Use the model with the best balance, or the highest UPI."
    )

    @field_validator("treatment", "method", "propensity_models")
    @classmethod
    def _known_and_once(cls, names: list[str], info: ValidationInfo) -> list[str]:
        choices = _CHOICES.get(info.field_name or "", names)
        if unknown := [name for name in names if name not in choices]:
            raise ValueError(f"There is no {unknown[0]!r}")
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _enough_replicates(self) -> Self:
        needed = 20 * len(self.treatment) * (2 if self.towards == "both" else 1) - 1
        if self.method != ["effect"] and self.replicates < needed:
            raise ValueError(
                f"With {self.replicates} replicates, no corrected p-value could reach 0.05. "
                f"Set --replicates to {needed} or more"
            )
        return self
