"""False alarms, coverage and power of the causal tree and the policy trees."""

import argparse
from functools import partial
from itertools import repeat

import numpy as np
import pandas as pd
from harness import publish, simulate
from scipy import special

from forwhom.data import simulate as designs
from forwhom.study import for_whom, groups, policies, prepare
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions
from forwhom.study.part import run_parts
from forwhom.subgroups.causal_tree import causal_tree
from forwhom.subgroups.compare import effects_by_baseline_risk, group_effects

POPULATION = 50_000


def continuous(n, seed):
    """Nie and Wager's set-up C: strong confounding, and an effect of 1 for everyone."""
    table = designs.study("constant", n, seed, p=6)
    midpoint = 2 * np.logaddexp(0, table["x0"] + table["x1"] + table["x2"])
    return table.assign(untreated=midpoint - 0.5)


def survey(n, seed):
    """A confounded risk that treatment lowers by 5 points, with weights and clusters of 20."""
    rng = np.random.default_rng(seed)
    cluster = np.arange(n) // 20
    x, shared = rng.normal(size=(6, n)), rng.normal(size=(2, cluster[-1] + 1))[:, cluster]
    x[0] = 0.8 * x[0] + 0.6 * shared[0]
    risk = 0.08 + 0.6 * special.expit(-0.8 + x[0] + 0.5 * x[2] + 0.6 * shared[1])
    w = rng.random(n) < special.expit(0.6 * x[0] - 0.4 * x[1])
    table = pd.DataFrame({f"x{j}": values for j, values in enumerate(x)})
    outcome = {"w": w * 1, "y": (rng.random(n) < risk - 0.05 * w) * 1, "untreated": risk}
    return table.assign(**outcome, tau=-0.05, cluster=cluster, weight=rng.uniform(0.5, 2, n))


SCENARIOS = {
    "constant effect": (continuous, {"better": "higher"}),
    "constant risk difference, clusters and weights": (
        survey,
        {"better": "lower", "cluster": "cluster", "weights": "weight"},
    ),
}


def options_for(seed, **options):
    roles = {"treatment": "w", "outcome": "y", "covariates": "x*", "target": "all"}
    return AnalyzeOptions.parse({**roles, "seed": seed, "jobs": 1, **options})


def covers(estimates, truths):
    held = [
        each.lower <= truth <= each.upper for each, truth in zip(estimates, truths, strict=False)
    ]
    return np.mean(held) if held else np.nan


def null_study(scenario, seed):
    draw, settings = SCENARIOS[scenario]
    table, everyone = draw(1200, seed), draw(POPULATION, 10**6 + seed)
    effect, untreated = everyone["tau"].iloc[0], everyone["untreated"].mean()
    # Pruning leaves few trees to test on noise, so judge the leaves of a policy tree as well.
    options = options_for(seed, cost=abs(effect), **settings)
    adjusted = prepare.adjust(table, options)
    stage = prepare.with_effect_models(prepare.split(table, options, adjusted.whole))
    analysis = run_parts((for_whom.PART, policies.PART), Analysis(options, adjusted, split=stage))
    tree, tied = groups.find_tree(stage), analysis.found["policies"]
    held, forced = stage.confirmation, tied.trees["Tree of depth 2"]
    leaves = group_effects(held.scores, forced.apply(held.modifiers))
    shares = np.array([each.predict(everyone).mean() for each in tied.trees.values()])
    rules = [tied.comparison[name] for name in tied.trees]
    return {
        "false alarm: leaf contrasts": tree.p_value < 0.05,
        "false alarm: contrasts of a policy tree’s leaves": any(
            c.corrected_p < 0.05 for c in leaves.contrasts
        ),
        "false alarm: baseline risk": effects_by_baseline_risk(stage.whole.scores).p_value < 0.05,
        "coverage: leaves": covers(tree.leaves.effects.values(), repeat(effect)),
        "coverage: a policy tree’s leaves": covers(leaves.effects.values(), repeat(effect)),
        "coverage: policy values": covers([r.value for r in rules], untreated + shares * effect),
        "coverage: policy gains": covers([r.gain for r in rules if r.gain.se > 0], repeat(0.0)),
    }


def varied_study(design, seed):
    table, options = designs.study(design, 4000, seed), options_for(seed, better="higher")
    stage = prepare.split(table, options, prepare.adjust(table, options).whole)
    found, held = stage.discovery, stage.confirmation
    samples = (found.modifiers, found.scores), (held.modifiers, held.scores)
    tree = causal_tree(*samples, seed=seed, n_jobs=1)
    used = [node.conditions[0].column.name for _, node in tree.root.walk() if node.children]
    everyone = designs.study(design, POPULATION, 10**6 + seed)
    truths = everyone["tau"].groupby(tree.apply(everyone)).mean()
    judged = [
        (group.effect, truths[k]) for k, group in enumerate(tree.leaves.groups) if group.effect
    ]
    return {
        "power: leaf contrasts": tree.p_value < 0.05,
        "tree splits on both true modifiers": {"x0", "x1"} <= set(used),
        "share of splits on a true modifier": np.mean([name in ("x0", "x1") for name in used]),
        "coverage: leaves": covers(*zip(*judged, strict=True)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400, help="a quarter as many test power")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    runs = {f"{name}, 1,200 rows": (partial(null_study, name), 1) for name in SCENARIOS}
    runs |= {f"{name}, 4,000 rows": (partial(varied_study, name), 4) for name in ("step", "trial")}
    tables = {name: simulate(one, args.studies // n, args.jobs) for name, (one, n) in runs.items()}
    publish("subgroups_calibration", pd.concat(tables, names=["scenario"]).reset_index(level=0))


if __name__ == "__main__":
    main()
