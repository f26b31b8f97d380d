"""Time and memory at size: python benchmarks/emulate_scale.py timeline|emulate [SIZE ...]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import peak_megabytes, publish, timed

import forwhom as fw
from forwhom.data.simulate_feedback import FeedbackCohort


def timeline(n_records=10_000_000):
    """Five tests in no order, 50 records a person, from a CSV file."""
    rng, n = np.random.default_rng(0), n_records // 50
    people = pd.DataFrame({"id": range(n), "days": 3650, "died": rng.integers(2, size=n)})
    labs = {
        "id": rng.integers(n, size=n_records),
        "day": rng.integers(-365, 3650, n_records),
        "test": pd.Categorical.from_codes(rng.integers(5, size=n_records), list("abcde")),
        "value": rng.normal(100, 15, n_records).round(1),
    }
    roles = {"id": "id", "stop": "days", "event": "died", "time": "day", "name": "test"}
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(labs).to_csv(path := Path(folder, "labs.csv"), index=False)
        jobs = {
            "pandas: read and sort": lambda: pd.read_csv(path).sort_values(["id", "day"]),
            "forwhom: read and join": lambda: fw.timeline(people, measurements=path, **roles),
        }
        rows = [(name, n_records, *_seconds(job)) for name, job in jobs.items()]
    publish("timeline-speed", pd.DataFrame(rows, columns=["work", "records", *_SECONDS]))


def emulate(*sizes):
    """24 periods and 20 covariates. The peak includes the table, which is held in memory."""
    cohort, rows = FeedbackCohort(0, 24, noise=16), []
    fw.emulate(FeedbackCohort(0, 3).table(1000), **FeedbackCohort(0, 3).options)
    for n in sorted(sizes or (20_000, 200_000)):
        table = cohort.table(n)
        seconds = _seconds(lambda table=table: fw.emulate(table, **cohort.options, jobs=1))
        rows.append((n, len(table), *seconds, peak_megabytes() / 1024))
    publish("emulate-scale", pd.DataFrame(rows, columns=["people", "rows", *_SECONDS, "peak GB"]))


_SECONDS = "seconds", "CPU seconds"


def _seconds(job):
    start = time.process_time()
    return timed(job)[1], time.process_time() - start


if __name__ == "__main__":
    {"timeline": timeline, "emulate": emulate}[sys.argv[1]](*map(int, sys.argv[2:]))
