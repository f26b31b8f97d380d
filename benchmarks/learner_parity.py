"""EconML's and DoubleML's answers on one simulated study, stored for the tests to compare with.

Both sides get the same folds and the same unpenalised or fixed-penalty models. It rewrites
tests/stored/learners.json.
"""

import json
import sys
from pathlib import Path

from harness import peer

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from effects.parity_study import parity_study  # noqa: E402

if __name__ == "__main__":
    X, y, w, folds, new = parity_study()
    answers = peer("econml_doubleml_parity", X=X, y=y, w=w, folds=folds, new=new)
    del answers["peak_mb"]
    (TESTS / "stored" / "learners.json").write_text(json.dumps(answers, indent=1) + "\n")
