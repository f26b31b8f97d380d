"""Cohorts in which a marker prompts treatment and treatment lowers the marker, with known risks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from forwhom.data.random_parts import SHAPES

THRESHOLD = 140  # of `sbp`, in the strategy that waits for it
# The treatment of a period, from its number, the usual choice, and whether sbp has been high yet.
type Plan = Callable[[int, np.ndarray, np.ndarray], Any]
PLANS: dict[str, Plan] = {
    "never": lambda period, usual, high: False,
    "always": lambda period, usual, high: True,
    "within 3": lambda period, usual, high: usual if period < 2 else True,
    f"when sbp >= {THRESHOLD}": lambda period, usual, high: high,
    "as treated": lambda period, usual, high: usual,
}


@dataclass(frozen=True)
class FeedbackCohort:
    """A population whose strengths of confounding, feedback and effect are drawn from `seed`.

    `effect` is "random", "none" (treatment changes nothing), or "subgroup" (it helps only those
    with diabetes). With `bent`, the marker acts on treatment and on risk through random curves.
    With `switching`, treatment is chosen afresh in every period.
    `noise` counts further covariates that change and act on nothing.
    """

    seed: int
    n_periods: int = 8
    effect: str = "random"
    bent: bool = False
    competing: bool = False
    switching: bool = False
    noise: int = 0

    @property
    def options(self) -> dict[str, Any]:
        """The options of `emulate` for the table."""
        roles = {"id": "id", "start": "start", "stop": "stop", "event": "event"}
        chosen = {"treatment": "treated", "covariates": "all", "better": "lower", "cause": 1}
        return {**roles, **chosen, "horizon": self.n_periods}

    def table(self, n: int) -> pd.DataFrame:
        """Start-stop rows of `n` people. Loss to follow-up depends on the marker and treatment."""
        rng, followed, parts = np.random.default_rng([self.seed, 1]), np.ones(n, bool), []
        for k, (columns, hazard, rival, loss) in enumerate(self._live(rng, n, PLANS["as treated"])):
            draw = rng.random(n)
            event = np.select([draw < hazard, draw < hazard + rival], [1, 2]).astype(np.int8)
            columns |= {f"noise{j}": rng.normal(size=n) for j in range(self.noise)}
            frame = {"id": np.arange(n), "start": k, "stop": k + 1, "event": event, **columns}
            parts.append(pd.DataFrame(frame)[followed])
            followed &= (event == 0) & (rng.random(n) > loss)
        return pd.concat(parts).sort_values(["id", "start"], ignore_index=True)

    def records(self, n: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """The same people as a clinic would keep them, with a visit every 90 days.

        The tables are of people, of their measurements, and of their prescriptions.
        """
        rows, rng = self.table(n), np.random.default_rng([self.seed, 3])
        entered = pd.Timestamp(2020, 1, 1) + pd.to_timedelta(rng.integers(730, size=n), "D")
        rows["date"] = entered[rows.id] + pd.to_timedelta(90 * rows.start.to_numpy(), "D")
        last = rows.groupby("id").last()
        days = np.where(last.event > 0, rng.integers(1, 91, n), 90)
        people = last[["age", "diabetes"]].assign(
            entered=entered, left=last.date + pd.to_timedelta(days, "D"), stroke=last.event
        )
        labs = rows.melt(["id", "date"], ["sbp", "kidney_disease"], "test")
        drugs = rows.loc[rows.treated == 1, ["id", "date"]].assign(days=90)
        return people.reset_index(), labs, drugs.reset_index(drop=True)

    def risk(self, strategy: str, n: int = 40_000) -> np.ndarray:
        """The true risk by the end of each period, to within about 0.001."""
        rng, alive, risks = np.random.default_rng([self.seed, 2]), np.ones(n), []
        for _, hazard, rival, _ in self._live(rng, n, PLANS[strategy]):
            risks.append(np.mean(alive * hazard))
            alive *= 1 - hazard - rival
        return np.cumsum(risks)

    def _live(self, rng: np.random.Generator, n: int, plan: Plan) -> Iterator[tuple[Any, ...]]:
        """Each period's covariates and treatment, and the chances of the two events and of loss."""
        draw = np.random.default_rng([self.seed, 0])
        prompt, harm, memory, lowering = draw.uniform([0.5, 0.4, 0.5, 0.3], [1.0, 0.9, 0.85, 0.7])
        first, later, stopping, rate = draw.uniform([-0.8, -2.6, -3, -0.9], [0, -1.8, -2.2, 0])
        direct, curves = draw.uniform(-0.5, 0.1), draw.choice(np.array(SHAPES[1:]), 2)
        age, diabetes, marker = rng.normal(size=n), rng.random(n) < 0.35, rng.normal(size=n)
        responds = np.where(self.effect == "subgroup", diabetes, self.effect == "random")
        direct = -1.0 if self.effect == "subgroup" else direct
        treated, high, ill = np.zeros((3, n), bool)
        for k in range(self.n_periods):
            sbp = np.round(132 + 15 * marker, 1)
            high = high | (sbp >= THRESHOLD)
            bends = [0.6 * self.bent * curve(marker) for curve in curves]
            urge = prompt * marker + bends[0] + 0.4 * ill + 0.2 * age
            chance = np.where(
                treated, expit(urge / 2 - stopping), expit(urge + (later if k else first))
            )
            chance = expit(0.7 + urge / 2) if self.switching else chance
            treated = np.broadcast_to(plan(k, rng.random(n) < chance, high), n)
            odds = harm * marker + bends[1] + 0.5 * ill + 0.3 * age + 0.3 * diabetes
            hazard = expit(rate - np.log(2 * self.n_periods) + odds + direct * responds * treated)
            rival = self.competing * (1 - hazard) * expit(-4 + 0.6 * age + 0.3 * marker)
            loss = expit(-1.8 - np.log(self.n_periods) + 0.4 * marker - 0.3 * treated)
            columns = {
                "treated": treated * 1,
                "age": np.round(62 + 9 * age),
                "diabetes": diabetes * 1,
            }
            yield columns | {"sbp": sbp, "kidney_disease": ill * 1}, hazard, rival, loss
            ill = ill | (rng.random(n) < expit(-3 + 0.6 * marker))
            shock = np.sqrt(1 - memory**2) * rng.normal(size=n)
            marker = memory * marker + 0.1 * age + shock - lowering * responds * treated
