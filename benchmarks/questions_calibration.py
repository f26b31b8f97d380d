"""How often a sound table gets a needless question, and how often a planted fault gets one.

Only the cohort is built, which is where every such question is asked.
"""

import argparse

import numpy as np
import pandas as pd
from harness import publish, simulate

import forwhom as fw
from forwhom.core.questions import noting
from forwhom.data.random_studies import FIRST_SEALED_SEED, random_study
from forwhom.study.options import AnalyzeOptions
from forwhom.study.prepare import cohort_of


def amounts(table):
    numbers = table.filter(regex="^(x|y$)").select_dtypes("number")
    return [name for name in numbers if numbers[name].nunique() > 20]


def standardised(values):
    return (values - values.mean()) / values.std()


def coarse(table, rng):
    """A few covariates, as bands, counts or whole years, and an outcome in whole numbers."""
    table = table.drop(columns=list(table.filter(regex="^x"))[rng.integers(1, 7) :])
    for name in amounts(table):
        z = standardised(table[name])
        forms = [
            z.rank(pct=True).mul(rng.integers(2, 8)).apply(np.ceil) - 1,
            np.floor(np.exp(0.6 * z.clip(upper=5))),
            (60 + 11 * z).round().clip(18),
        ]
        table[name] = forms[rng.integers(3)]
    return table


def with_outliers(table, rng):
    """Long tails in whole numbers, as in costs and stays, and three values far beyond them."""
    for name in amounts(table):
        z = standardised(table[name]).clip(upper=5)
        table[name] = np.exp(rng.uniform(0.5, 5) + rng.uniform(0.4, 1) * z).round()
        far = rng.choice(len(table), rng.integers(4), replace=False)
        table.loc[far, name] = (table[name].max() * rng.uniform(1.5, 20, len(far))).round()
    return table


def with_code(table, rng):
    """In 1% to 10% of the outcomes, the nearest run of nines beyond them, or its negative."""
    code = 10 ** np.ceil(np.log10(2 * table["y"].abs().max() + 1)) - 1
    rows = rng.choice(len(table), int(len(table) * rng.uniform(0.01, 0.1)) + 1, replace=False)
    table.loc[rows, "y"] = code * rng.choice([1, -1])
    return table


def with_copies(table, rng):
    """5% to 100% of the rows stand twice."""
    return pd.concat([table, table.sample(frac=rng.uniform(0.05, 1), random_state=rng)])


def with_rounded_outcome(table, rng):
    step = table["y"].std() * rng.uniform(0.05, 1)
    return table.assign(x99=(table["y"] / step).round())


SOUND = {
    "as generated": lambda table, rng: table,
    "coarse": coarse,
    "long tails and true outliers": with_outliers,
}
FAULTY = {
    "a code among the outcomes": with_code,
    "copied rows": with_copies,
    "the outcome, rounded, as a covariate": with_rounded_outcome,
}


def question(table, options):
    chosen = AnalyzeOptions.parse({**options, "covariates": ["x*"]})
    try:
        with noting():
            cohort_of(fw.read_table(table, chosen), chosen)
    except fw.InputError as error:
        return str(error)
    return None


def one_study(seed):
    study, rng = random_study(seed), np.random.default_rng(seed)
    fault = list(FAULTY)[rng.integers(len(FAULTY))]
    asked = {}
    for name, change in {**SOUND, fault: FAULTY[fault]}.items():
        asked[name] = bool(text := question(change(study.table.copy(), rng), study.options))
        if asked[name] == (name in SOUND):
            print(f"Seed {seed}, {name}: {text or 'no question'}"[:200], flush=True)
    return dict.fromkeys([*SOUND, *FAULTY]) | asked


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--studies", type=int, default=600)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEALED_SEED)
    given = parser.parse_args()
    rates = simulate(lambda k: one_study(given.first_seed + k), given.studies, given.jobs)
    rates = rates.rename(columns={"measure": "table", "value": "share_with_a_question"})
    rates.insert(1, "should_be", [int(name in FAULTY) for name in rates["table"]])
    if given.first_seed >= FIRST_SEALED_SEED:
        publish("questions_calibration", rates)
    else:
        print(rates)
