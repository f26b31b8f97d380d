"""A simulated health survey, shaped like that of Duong and others (2024). No one is real."""

import numpy as np
import pandas as pd
from scipy.special import expit

EDUCATION = ("no qualification", "certificate", "diploma", "degree")
REGIONS = ("city", "inner regional", "outer regional or remote")
LABELS = {
    "age": "age",
    "area": "area advantage decile",
    "income": "income decile",
    "hours": "weekly work hours",
    "drinks": "sugary drinks a week",
    "diet": "meets diet guideline",
    "bmi": "BMI (kg/m2)",
}


def health_survey(n: int = 9052, seed: int = 0) -> pd.DataFrame:
    """Adults' `exercise` and `bmi`, nine covariates, and each person's true `effect`.

    Exercise lowers BMI by about 1.1 on average: more in women and in advantaged areas, and less
    with sugary drinks. People who exercise would be leaner anyway.
    """
    rng = np.random.default_rng(seed)
    advantage, female = rng.normal(size=n), rng.random(n) < 0.53

    def graded(n_levels: int) -> np.ndarray:
        return (expit(1.3 * (advantage + rng.normal(size=n))) * n_levels).astype(int)

    age = 20 + 5 * rng.binomial(12, rng.beta(2, 2.4, n))
    area, income, education = 1 + graded(10), 1 + graded(10), graded(4)
    hours = np.where(rng.random(n) < expit((62 - age) / 6), rng.choice([15, 25, 38, 40, 50], n), 0)
    drinks = rng.poisson(4, n) * (rng.random(n) < expit(-0.3 - 0.4 * advantage))
    diet = rng.random(n) < expit(-1 + 0.3 * advantage + 0.4 * female)
    lean = 0.1 * (area - 5.5) + 0.15 * (education - 1.5) - 0.018 * (age - 47) + 0.4 * diet
    exercise = rng.random(n) < expit(-0.5 + lean - 0.3 * female)
    effect = -0.4 - 1.0 * female - 1.7 * (area >= 7) + 1.2 * (drinks > 0)
    bmi = 28.6 - 1.4 * lean + 0.1 * drinks - 0.5 * female + effect * exercise
    table = pd.DataFrame(
        {
            "age": age,
            "sex": np.where(female, "female", "male"),
            "education": pd.Categorical.from_codes(education, EDUCATION, ordered=True),
            "income": income,
            "area": area,
            "region": rng.choice(REGIONS, n, p=[0.62, 0.2, 0.18]),
            "hours": hours,
            "drinks": drinks,
            "diet": np.where(diet, "yes", "no"),
            "exercise": exercise * 1,
            "bmi": (bmi + 1.2 * (rng.gamma(14, size=n) - 14)).round(1),
            "effect": effect,
        }
    )
    table.attrs["labels"] = dict(LABELS)
    return table
