"""How long the command takes to start, to draw its report, and to run the demo's first study."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import pandas as pd
from harness import publish, timed

import forwhom as fw
from forwhom.data import examples
from forwhom.report.blocks import Figure


def command(*arguments):
    subprocess.run([sys.executable, "-m", "forwhom", *arguments], check=True, capture_output=True)


def main():
    study = fw.analyze(examples.NHEFS, **examples.NHEFS_STUDY)  # compiles, if that is still to do
    n_figures = len(study.report.named(Figure))
    with tempfile.TemporaryDirectory() as out:
        steps = {
            "forwhom --help": lambda: command("--help"),
            "forwhom analyze --help": lambda: command("analyze", "--help"),
            f"writing the NHEFS outputs, with {n_figures} figures": lambda: study.save(out),
            "the whole NHEFS study, from the command": lambda: command("run", out),
        }
        rows = [(step, timed(function, repeats=3)[1]) for step, function in steps.items()]
        rows.append(("forwhom demo", timed(lambda: command("demo", "--out", f"{out}/demo"))[1]))
        for step, arguments in {
            "the NHEFS study": ["run", out],
            "forwhom demo": ["demo", "--out", f"{out}/demo"],
        }.items():
            with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
                rows.append(
                    (f"{step}, with nothing compiled", timed(partial(command, *arguments))[1])
                )
    publish("report_speed", pd.DataFrame(rows, columns=["step", "seconds"]))


if __name__ == "__main__":
    main()
