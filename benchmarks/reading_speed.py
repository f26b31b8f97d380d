"""Reading a million rows by 30 columns, and predicting for them, each in a process of its own."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import peak_megabytes, publish, timed

import forwhom as fw
from forwhom.data import simulate

ROWS = 1_000_000


def write(folder):
    table = simulate.study("trial", ROWS, p=24).drop(columns="tau").round(4)
    for j in range(4):
        table[f"x{24 + j}"] = np.random.default_rng(j).choice(["north", "south", "east"], ROWS)
    pyarrow.csv.write_csv(pa.Table.from_pandas(table), folder / "table.csv")
    pyarrow.parquet.write_table(pa.Table.from_pandas(table), folder / "table.parquet")
    few = table[:5000]
    forest = fw.CausalForest(100).fit(few.filter(like="x"), few["y"], few["w"])
    fw.save(forest, folder / "model.fw")


def measure(folder, task, name):
    read_table, predict, path = fw.read_table, fw.predict, folder / name
    tasks = {
        "read": lambda: read_table(path),
        "predict, 100 trees": lambda: predict(folder / "model.fw", path, folder / "out.csv"),
    }
    seconds = timed(tasks[task])[1]
    return {"task": task, "file": name, "seconds": seconds, "peak_megabytes": peak_megabytes()}


if __name__ == "__main__":
    fresh = {"mp_context": multiprocessing.get_context("spawn"), "max_tasks_per_child": 1}
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, **fresh) as pool:
        pool.submit(write, Path(scratch)).result()
        rows = [
            pool.submit(measure, Path(scratch), task, name).result()
            for task in ("read", "predict, 100 trees")
            for name in ("table.csv", "table.parquet")
        ]
    publish("reading_speed", pd.DataFrame(rows))
