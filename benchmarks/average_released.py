"""The headline of version 0.1 for each pickled study in a folder. Run it with 0.1 on the path."""

import json
import pickle
import sys
import warnings
from pathlib import Path

from forwhom.study import averages, prepare
from forwhom.study.options import AnalyzeOptions

warnings.simplefilter("ignore", FutureWarning)  # of libraries newer than that version
for path in sorted(Path(sys.argv[1]).glob("*.pickle")):
    table, given = pickle.loads(path.read_bytes())
    options = AnalyzeOptions.parse(given)
    adjusted = prepare.adjust(table, options)
    found = averages.run(adjusted, options)[0].effect.adjusted
    rows = adjusted.whole.cohort.rows.tolist() if adjusted.is_trimmed else None
    print(json.dumps({"seed": options.seed, "rows": rows, **found.to_dict()}), flush=True)
