# /// script
# requires-python = ">=3.11"
# dependencies = ["aif360"]
# ///
"""AIF360's `bias_scan` on a table of text, with no penalty."""

import pandas as pd
from aif360.detectors import bias_scan
from exchange import serve, timed


def measure(X, y, expected, restarts):
    X, y, expected = (
        pd.DataFrame(X, dtype=object).add_prefix("x"),
        pd.Series(y),
        pd.Series(expected),
    )
    options = {"favorable_value": 1, "overpredicted": False, "num_iters": restarts}
    (_, score), seconds = timed(lambda: bias_scan(X, y, expected, **options))
    return {"score": score, "seconds": seconds}


serve(measure)
