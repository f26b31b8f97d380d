# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["pystreed"]
# ///
"""STreeD's optimal tree, from one ready-made indicator for each cut."""

import numpy as np
from exchange import serve, timed
from pystreed import STreeDInstanceCostSensitiveClassifier


def measure(X, rewards, depth, repeats):
    cuts = np.column_stack([x <= v for x in X.T for v in np.unique(x)[:-1]]).astype(np.int32)
    costs = rewards.max(axis=1, keepdims=True) - rewards  # it minimises costs of zero or more

    def fit():
        return STreeDInstanceCostSensitiveClassifier(max_depth=depth).fit(cuts, costs)

    model, seconds = timed(fit, repeats)
    return {"actions": model.predict(cuts), "seconds": seconds}


serve(measure)
