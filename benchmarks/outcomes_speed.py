"""Five outcomes in one study, beside one. Every output is written."""

import tempfile

import pandas as pd
from harness import publish, timed

import forwhom as fw
from forwhom.data import examples

TABLE = examples.nhefs()
TABLE = TABLE.assign(
    **{f"gain_{k}": TABLE["wt82_71"].sample(frac=1, random_state=k).array for k in range(3)}
)


def study(outcomes):
    with tempfile.TemporaryDirectory() as folder:
        fw.analyze(TABLE, **examples.NHEFS_STUDY | {"outcome": outcomes}).save(folder)


if __name__ == "__main__":
    study("wt82_71")
    one, five = (
        timed(lambda o=o: study(o), 2)[1] for o in ("wt82_71", "wt82_71,death,gain_0,gain_1,gain_2")
    )
    publish("outcomes", pd.DataFrame([{"one_outcome_s": one, "five_s": five, "ratio": five / one}]))
