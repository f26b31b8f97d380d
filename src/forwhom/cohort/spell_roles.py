"""Which column of a table of follow-up is which."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from forwhom.core.errors import InputError


@dataclass(frozen=True)
class SpellRoles:
    """Which column is which. The names are those of the command's options."""

    stop: str
    event: str
    id: str | None = None
    start: str | None = None
    visit: str | None = None
    origin: str | None = None
    cause: Any = None
    censored: Any = None
    covariates: Sequence[str] = ("all",)
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weights: str | None = None
    cluster: str | None = None
    strata: str | None = None
    real: Sequence[str] = ()
    repeats: Literal["drop", "keep"] | None = None

    @property
    def begins(self) -> str | None:
        """The column that says from when a row holds."""
        return self.visit or self.start

    @property
    def columns(self) -> list[str]:
        """The columns that have a role other than covariate."""
        times = self.begins, self.stop, self.origin
        design = self.weights, self.cluster, self.strata
        return [name for name in (self.id, *times, self.event, *design) if name]

    @classmethod
    def of(cls, named: Mapping[str, Any], columns: Collection[str]) -> SpellRoles:
        """Columns called "id" and "start" take those roles if no others were named."""
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in named if name not in known]:
            raise InputError(f"There is no option {unknown[0]!r}. Choose from: {', '.join(known)}.")
        given = {name: value for name, value in named.items() if value is not None}
        for name in {"covariates", "exclude", "categorical", "real"} & set(given):
            names = [given[name]] if isinstance(given[name], str) else given[name]
            given[name] = tuple(map(str, names))
        if "start" in given and "visit" in given:
            raise InputError("Give --start for start-stop rows or --visit for visits, not both.")
        usual = ["id"] if "visit" in given else ["id", "start"]
        chosen: dict[str, Any] = {name: name for name in usual if name in columns} | given
        roles = cls(**chosen)
        if roles.visit and not roles.id:
            raise InputError("--visit needs --id, the column that says whose visit each row is.")
        return roles
