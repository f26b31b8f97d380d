"""The Stanford heart transplant table. Its terms are in the notice in `datasets`."""

from pathlib import Path
from typing import Any

import pandas as pd

HEART = Path(__file__).with_name("datasets") / "stanford_heart.parquet"
HEART_STUDY: dict[str, Any] = {
    "id": "id",
    "start": "start",
    "stop": "stop",
    "event": "event",
    "covariates": ["age", "year", "surgery", "transplant"],
}
HEART_TRIAL: dict[str, Any] = {
    **HEART_STUDY,
    "treatment": "transplant",
    "covariates": ["age", "year", "surgery"],
    "better": "lower",
    "strategies": ["never", "within 30"],
    "horizon": 90,
}


def stanford_heart() -> pd.DataFrame:
    """172 start-stop rows of 103 people accepted for a heart transplant (Crowley and Hu, 1977).

    Times are days since acceptance, `event` is death, and `transplant` turns to "yes" at a
    person's operation. Labels are in `attrs["labels"]`.
    """
    return pd.read_parquet(HEART)
