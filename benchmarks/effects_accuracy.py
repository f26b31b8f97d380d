"""The error of individual effects, and the coverage of their intervals, on sealed random studies.

Every method gives held-out effects for the study's own people, at its defaults. Answers are kept
in `--folder`, so a run that was stopped carries on. Empty the folder after changing the code.
"""

import argparse
import json
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import geometric_mean, publish
from joblib import Parallel, delayed

import forwhom as fw
from forwhom.data.random_studies import FIRST_SEALED_SEED, random_study

GRF_TREES = 500
MODELS = {"stack": fw.EffectStack, "forest": fw.CausalForest}


def rmse(found, study):
    return float(np.sqrt(np.mean((found - study.truth["effect"].to_numpy()) ** 2)))


def our_errors(study):
    """`unit` is the standard error of a trial's average, which puts all studies on one scale."""
    warnings.simplefilter("ignore", fw.ForwhomWarning)
    table, options, truth = study.table, study.options, study.truth
    roles = {"sample_weight": "weights", "cluster": "cluster", "strata": "strata"}
    design = {name: table[options[role]] for name, role in roles.items() if role in options}
    noise = table["y"] - truth["untreated"] - table["w"] * truth["effect"]
    found = {"family": study.family, "effect": study.effect, "outcome": study.outcome}
    found["unit"] = 2 * noise.sem()
    for name, kind in MODELS.items():
        model = kind(propensity_model=options.get("propensity"), n_jobs=1)
        effects = model.fit(study.covariates, table["y"], table["w"], **design).effects_
        found[name] = rmse(effects["estimate"].to_numpy(), study)
        found[f"{name}_covers"] = truth["effect"].between(effects["lower"], effects["upper"]).mean()
        found[f"{name}_width"] = (effects["upper"] - effects["lower"]).mean()
        if name == "stack":
            found["constant"] = rmse(model.scores_.average().estimate, study)
    return found


def ours(seed, folder):
    if not (file := folder / f"{seed}.json").exists():
        file.write_text(json.dumps(our_errors(random_study(seed))))
    return json.loads(file.read_text())


def grf_table(study):
    """grf takes no strata, so they are a covariate. Categories become indicators."""
    table, options, X = study.table, study.options, study.covariates
    if "strata" in options:
        X = X.assign(x_stratum=table[options["strata"]].astype(str))
    given = pd.get_dummies(X, dtype=int).assign(y=table["y"], w=table["w"])
    if "cluster" in options:
        given["cluster"] = pd.factorize(table[options["cluster"]])[0]
    if "weights" in options:
        given["weights"] = table[options["weights"]]
    if "propensity" in options:
        given["propensity"] = options["propensity"]
    return given


def grf_errors(seeds, folder):
    """The variance that grf itself ascribes to having only so many trees is taken off its error."""
    answers = {seed: folder / f"{seed}.csv.{GRF_TREES}" for seed in seeds}
    if wanted := [seed for seed, file in answers.items() if not file.exists()]:
        files = [folder / f"{seed}.csv" for seed in wanted]
        for seed, file in zip(wanted, files, strict=True):
            grf_table(random_study(seed)).to_csv(file, index=False, float_format="%.7g")
        script = Path(__file__).with_name("effects_grf.R")
        subprocess.run(["Rscript", script, str(GRF_TREES), *files], check=True)
    errors = {}
    for seed, file in answers.items():
        excess, *effects = np.loadtxt(file)
        errors[seed] = np.sqrt(rmse(np.array(effects), random_study(seed)) ** 2 - excess)
    return pd.Series(errors, dtype=float)


def accuracy(rows):
    beside_grf = rows.dropna(subset="grf")
    return {
        "studies": len(rows),
        "over_constant": over(rows, "stack", "constant"),
        "over_forest": over(rows, "stack", "forest"),
        "studies_with_grf": len(beside_grf),
        "over_grf": over(beside_grf, "stack", "grf"),
        "typical_over_forest": geometric_mean(rows["stack"] / rows["forest"]),
        "typical_over_grf": geometric_mean(beside_grf["stack"] / beside_grf["grf"]),
        "forest_over_grf": over(beside_grf, "forest", "grf"),
    }


def calibration(rows):
    found = {"studies": len(rows)}
    for name in MODELS:
        found[f"{name}_covers"] = rows[f"{name}_covers"].mean()
        found[f"{name}_width_over_rmse"] = over(rows, f"{name}_width", name)
    return found


def over(rows, one, other):
    return (rows[one] / rows["unit"]).mean() / (rows[other] / rows["unit"]).mean()


def by_kind(rows, summary):
    kinds = {"all": rows} | dict(list(rows.groupby("family", sort=False)))
    for column in ("effect", "outcome"):
        kinds |= {f"{name} {column}": some for name, some in rows.groupby(column)}
    return pd.DataFrame([{"kind": name, **summary(some)} for name, some in kinds.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--studies", type=int, default=600)
    parser.add_argument("--grf-studies", type=int, help="run grf on only the first so many")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEALED_SEED)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    seeds = range(args.first_seed, args.first_seed + args.studies)
    rows = pd.DataFrame(Parallel(args.jobs)(delayed(ours)(s, args.folder) for s in seeds), seeds)
    rows["grf"] = grf_errors(seeds[: args.grf_studies], args.folder)
    show = publish if args.first_seed >= FIRST_SEALED_SEED else lambda _, table: print(table)
    show("effects_accuracy", by_kind(rows, accuracy))
    show("effects_calibration", by_kind(rows, calibration))
