"""False claims, power, coverage and stability of the search, beside 0.1 and Bonferroni.

It runs the parts of `analyze` that make the summary's claims, and none of the supporting detail.
Each study's result is kept in --cache, so a run can be stopped, resumed or shared among processes.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
from harness import publish
from search_designs import NULLS, PLANTED, null_study, planted_study

from forwhom.cohort.indicators import each_term
from forwhom.data.random_studies import FIRST_SEALED_SEED
from forwhom.study import for_whom, policies, prepare
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions
from forwhom.study.part import run_parts

RESEEDED, WITH_POLICIES = 10, 10  # of each planted family's studies


def analysed(study, seed):
    options = AnalyzeOptions.parse(study.options | {"seed": seed, "jobs": 1})
    analysis = Analysis(options, prepare.adjust(study.table, options))
    analysis = run_parts((for_whom.PART, policies.PART), analysis)
    comparison = analysis.found["policies"] and analysis.found["policies"].comparison
    return analysis.sample, analysis.found["verdict"], bool(comparison and comparison.recommended)


def bonferroni(sample):
    """The doubly robust scores against each covariate and level in turn, with robust errors."""
    p_values = []
    for scores in sample.scores.contrasts():
        design = scores.design
        effect = design.linearize(scores.effect)[1]
        for _, values in each_term(sample.modifiers):
            term = design.linearize(values)[1]
            if spread := np.mean(design.weights * term**2):
                slope = np.mean(design.weights * term * effect) / spread
                p_values.append(
                    design.estimate(slope, term * (effect - slope * term) / spread).p_value
                )
    return min(p_values) * len(p_values) < 0.05


def of_null(family, seed):
    sample, verdict, recommended = analysed(null_study(family, seed), seed)
    if verdict is None:
        return {}
    claimed = verdict.confirmed or bool(verdict.subgroups) or recommended
    return {"any false claim": claimed, "Bonferroni": bonferroni(sample)}


def of_planted(family, seed):
    study = planted_study(family, seed)
    sample, verdict, recommended = analysed(study, seed)
    found = {"detected": verdict.confirmed, "Bonferroni": bonferroni(sample)}
    effect, masks = (
        study.effect[sample.cohort.rows],
        [g.members(sample.modifiers) for g in verdict.subgroups],
    )
    if study.members is not None:
        truth = study.members[sample.cohort.rows]
        found["named"] = any((m & truth).sum() >= 0.7 * (m | truth).sum() for m in masks)
        found["recommended"] = recommended
    found["subgroups"] = []
    for group, inside in zip(verdict.subgroups, masks, strict=True):
        naive, own, rest = (
            sample.scores.average(where=inside),
            effect[inside].mean(),
            effect[~inside].mean(),
        )
        scale = np.sign(group.difference.estimate) / naive.se
        found["subgroups"].append(
            {
                "covers the subgroup’s effect": group.effect.lower <= own <= group.effect.upper,
                "covers the effect in the rest": group.effect_in_rest.lower
                <= rest
                <= group.effect_in_rest.upper,
                "uncorrected, covers the subgroup’s effect": naive.lower <= own <= naive.upper,
                "bias, in standard errors": scale * (group.effect.estimate - own),
                "uncorrected bias, in standard errors": scale * (naive.estimate - own),
            }
        )
    if seed % FIRST_SEALED_SEED < RESEEDED:
        found["differs"] = analysed(study, seed + 1)[1].confirmed != verdict.confirmed
    return found


class Released:
    """Version 0.1, in a process of its own."""

    def __init__(self, source, folder):
        self.path, script = (
            folder / f"{os.getpid()}.pickle",
            Path(__file__).parent / "peers" / "released_search.py",
        )
        self.process = subprocess.Popen(
            [sys.executable, script],
            env=os.environ | {"PYTHONPATH": str(source), "PYTHONSAFEPATH": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, family, seed):
        study = planted_study(family, seed)
        task = {"table": study.table, "options": study.options | {"seed": seed, "jobs": 1}}
        task |= {
            "members": study.members,
            "with_policies": seed % FIRST_SEALED_SEED < WITH_POLICIES,
        }
        self.path.write_bytes(pickle.dumps(task))
        print(self.path, file=self.process.stdin, flush=True)
        if not self.process.stdout.readline():
            raise RuntimeError("Version 0.1 stopped.")
        return pickle.loads(self.path.read_bytes())


def gathered(name, one, families, seeds, folder):
    rows = []
    for seed in seeds:
        for k, family in enumerate(families):
            path = folder / f"{name}-{k}-{seed}.json"
            if not path.exists():
                path.write_text(json.dumps(one(family, seed), default=float))
            rows.append({"family": family, "seed": seed, **json.loads(path.read_text())})
    return pd.DataFrame(rows)


def rates(rows, columns):
    return rows[columns].astype(float).groupby(rows["family"], sort=False).mean()


def publish_nulls(rows):
    rows = pd.concat([rows, rows.assign(family="all")]).dropna()
    table = rates(rows, ["any false claim", "Bonferroni"])
    publish(
        "search_null_calibration", table.assign(studies=rows["family"].value_counts()).reset_index()
    )


def publish_planted(ours, released):
    rows = ours.merge(released, on=["family", "seed"], suffixes=("", " by 0.1"))
    strong = rows["family"].map(lambda family: PLANTED[family][1] == 4.5) & rows["named"].notna()
    both = pd.concat([rows, rows[strong].assign(family="all subgroups at 4.5")])
    table = rates(both, ["detected", "detected by 0.1", "Bonferroni", "named", "named by 0.1"])
    table = table.round(2).assign(studies=both["family"].value_counts())
    publish("search_power_calibration", table.reset_index())
    paired = rows.dropna(subset="recommended by 0.1")
    measures = {
        **dict(pd.DataFrame([each for found in rows["subgroups"] for each in found]).items()),
        "a rule is recommended": paired["recommended"],
        "a rule is recommended by 0.1": paired["recommended by 0.1"],
        "a second seed changes the verdict": rows["differs"].dropna(),
    }
    lines = [
        (name, v.astype(float).mean(), v.astype(float).sem(), len(v))
        for name, v in measures.items()
    ]
    columns = ["measure", "value", "monte_carlo_se", "out_of"]
    publish("search_answer_calibration", pd.DataFrame(lines, columns=columns))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, help="the src folder of version 0.1")
    parser.add_argument("--nulls", type=int, default=91, help="studies in each family")
    parser.add_argument("--planted", type=int, default=30, help="studies in each family")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEALED_SEED)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--only", choices=["null", "planted", "released"], help="fill the cache")
    args = parser.parse_args()
    folder = args.cache or Path(mkdtemp())
    folder.mkdir(exist_ok=True)
    nulls, planted = (
        range(args.first_seed, args.first_seed + n) for n in (args.nulls, args.planted)
    )
    runs = {"null": (of_null, NULLS, nulls), "planted": (of_planted, PLANTED, planted)}
    if args.released:
        runs["released"] = (Released(args.released, folder), PLANTED, planted)
    found = {
        name: gathered(name, one, families, seeds, folder)
        for name, (one, families, seeds) in runs.items()
        if args.only in (None, name)
    }
    if not args.only:
        publish_nulls(found["null"])
        if args.released:
            publish_planted(found["planted"], found["released"])


if __name__ == "__main__":
    main()
