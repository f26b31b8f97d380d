"""A simulated cohort of surgical patients, some of whom get a drug against nausea."""

import numpy as np
import pandas as pd
from scipy.special import expit


def anaesthesia(n: int = 2000, seed: int = 0) -> pd.DataFrame:
    """No real patient is in it, and it says nothing about the real drug.

    Young women and non-smokers are most at risk of `nausea`, and most often get `dexamethasone`.
    But it works best after an epidural or a short operation, and in the old. `tau` is its true
    effect on the risk.
    """
    rng = np.random.default_rng(seed)
    age = rng.normal(59, 18, n).clip(18, 95).round()
    hours = np.exp(rng.normal(0.9, 0.5, n)).round(1)
    shares = [0.48, 0.75, 0.2, 0.3, 0.25, 0.11]
    female, nonsmoker, history, opioids, epidural, emergency = (rng.random((n, 6)) < shares).T * 1
    years = (age - 59) / 18
    risk = -2.2 + 0.9 * female + 0.5 * nonsmoker + 0.8 * history + 0.6 * opioids - 0.3 * years
    risk += 0.3 * np.log(hours)
    treated = rng.random(n) < expit(0.4 + 0.8 * risk - 0.8 * emergency)
    relief = 1.8 * epidural + 1.3 * (hours <= 2) + 0.4 * years.clip(min=0)
    without, with_ = expit(risk), expit(risk - relief)
    return pd.DataFrame(
        {
            "operated": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 152, n), "D"),
            "age": age,
            "female": female,
            "nonsmoker": nonsmoker,
            "past_nausea": history,
            "opioids": opioids,
            "planned_hours": hours,
            "epidural": epidural,
            "emergency": emergency,
            "bmi": np.where(rng.random(n) < 0.05, np.nan, rng.normal(24, 4, n).round(1)),
            "surgery": rng.choice(["abdominal", "chest", "head and neck", "orthopaedic"], n),
            "dexamethasone": treated * 1,
            "nausea": (rng.random(n) < np.where(treated, with_, without)) * 1,
            "tau": with_ - without,
        }
    )
