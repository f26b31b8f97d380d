"""The peer's side of `harness.peer`: arrays in from a file, and an answer out as JSON."""

import json
import sys
import time
from pathlib import Path

import numpy as np


def timed(function, repeats=1):
    """The result of `function()`, and the median of its wall-clock seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def peak_megabytes():
    """This process's largest resident size so far (Linux)."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def serve(function):
    """Call `function` with the caller's arguments, and write the dict that it gives."""
    folder = Path(sys.argv[1])
    with np.load(folder / "arguments.npz") as arrays:
        arguments = {name: each if each.ndim else each.item() for name, each in arrays.items()}
    answer = function(**arguments) | {"peak_mb": peak_megabytes()}
    (folder / "answer.json").write_text(json.dumps(answer, default=lambda array: array.tolist()))
