"""Time and peak memory as the table grows, for each command and for the forest alone.

Each run is a process of its own on two threads. A command reads a Parquet file and writes its whole
output, so its time includes starting up.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import publish, timed

from forwhom.data import simulate, simulate_hazards

ROLES = ["--treatment", "w", "--outcome", "y", "--better", "lower", "--covariates", "x*"]
SPELLS = [
    "--id",
    "id",
    "--start",
    "start",
    "--stop",
    "stop",
    "--event",
    "event",
    "--covariates",
    "x*",
]
FOREST = """
import sys, forwhom as fw
from forwhom.data import simulate
t = simulate.study("smooth", int(sys.argv[1]))
found = fw.CausalForest(100, n_jobs=2).fit(t.filter(like="x"), t["y"], t["w"]).effects_
assert (found["estimate"] - t["tau"]).std() < 0.15
"""


def many_levels(n):
    table, rng = simulate.study("binary", n, p=10), np.random.default_rng(0)
    return table.assign(
        **{f"x{k}": rng.integers(0, k, n).astype(str) + "a" for k in (50, 300, 2000)}
    )


def spells(n):
    few = simulate_hazards.follow_up("synergy", 1000, 17)
    return simulate_hazards.follow_up("synergy", n * 1000 // len(few), 17)


CASES = {
    "analyze, survey, 9,052 x 12": lambda: simulate.study("survey", 9052),
    "analyze, 100,000 x 30": lambda: simulate.study("unrelated", 100_000, p=30),
    "analyze, 1,000,000 x 30": lambda: simulate.study("unrelated", 1_000_000, p=30),
    "analyze, 10,000 x 500": lambda: simulate.study("unrelated", 10_000, p=500),
    "analyze, 20,000 x 13 with up to 2,000 levels": lambda: many_levels(20_000),
    "scan, 100,000 x 20": lambda: simulate.study("binary", 100_000),
    "scan, 1,000,000 x 20": lambda: simulate.study("binary", 1_000_000),
    "hazard, 100,000 x 20": lambda: spells(100_000),
    "hazard, 1,000,000 x 20": lambda: spells(1_000_000),
    "forest of 100 trees, 1,000,000 x 20": lambda: 1_000_000,
    "forest of 100 trees, 10,000,000 x 20": lambda: 10_000_000,
}


def run(arguments):
    """The process's peak megabytes."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *map(str, arguments)], **quiet) as process:
        log = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(log.decode())
    return usage.ru_maxrss / 1024


def measure(name, folder):
    command, path = name.partition(",")[0], folder / "table.parquet"
    if command.startswith("forest"):
        return timed(lambda: run(["-c", FOREST, CASES[name]()]))
    # Written by another process, or the table would count in the child's inherited peak.
    run([__file__, "--write", name, path])
    roles = SPELLS if command == "hazard" else ROLES
    return timed(
        lambda: run(["-m", "forwhom", command, path, *roles, "--jobs", 2, "--out", folder / "out"])
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        sys.exit(CASES[args.write[0]]().to_parquet(args.write[1]))
    rows = []
    for case in (name for name in CASES if args.only in name):
        with tempfile.TemporaryDirectory() as scratch:
            peak, seconds = measure(case, Path(scratch))
        rows.append({"case": case, "seconds": seconds, "peak_mb": peak})
        print(rows[-1], flush=True)
    if not args.only:
        publish("scale_speed", pd.DataFrame(rows))
