"""What forwhom 0.1 claims of each pickled study. Run with its `src` on PYTHONPATH."""

import pickle
import sys
from pathlib import Path

from forwhom.effects.heterogeneity import variation_test
from forwhom.study import policies, prepare, scans
from forwhom.study.options import AnalyzeOptions


def claims(table, options, members, with_policies):
    options = AnalyzeOptions.parse(options)
    whole = prepare.adjust(table, options).whole
    test = variation_test(whole.scores, whole.cohort.features, seed=options.seed, n_jobs=1)
    found = {"detected": test.p_value < 0.05}
    if members is None:
        return found
    stage, truth = prepare.split(table, options, whole), members[whole.cohort.rows]
    masks = [f.rule.mask(whole.modifiers) for f in scans.run(stage).findings if f.confirmed]
    found["named"] = any((m & truth).sum() >= 0.7 * (m | truth).sum() for m in masks)
    if with_policies:
        advice = policies.run(prepare.with_effect_models(stage)).comparison.recommended
        found["recommended"] = advice is not None
    return found


if __name__ == "__main__":
    for name in sys.stdin:
        path = Path(name.strip())
        path.write_bytes(pickle.dumps(claims(**pickle.loads(path.read_bytes()))))
        print("done", flush=True)
