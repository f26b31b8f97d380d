"""A user's rule, written as text: "age >= 60 and ward = A|C; crp > 100".

People who meet any clause are treated. With several arms a clause starts with its arm, as in
"B if age >= 60", and the first that fits decides. Nothing in the text is run as code.
"""

import numpy as np

from forwhom.cohort.written import meets_rule
from forwhom.core.errors import InputError
from forwhom.data.features import Features


def follow_rule(text: str, features: Features, arms: tuple[str, ...]) -> np.ndarray:
    """Each person's arm, as a position. A missing value meets no condition."""
    chosen = np.zeros(len(features), np.intp)
    for clause in reversed(text.strip().strip(";").split(";")):
        arm, said, conditions = (part.strip() for part in clause.rpartition(" if "))
        if (said or len(arms) > 2) and arm not in arms:
            raise InputError(
                f"The rule's clause {clause.strip()!r} does not name an arm. Start it with one of "
                f"{', '.join(arms)}, as in '{arms[-1]} if age >= 60'."
            )
        chosen[meets_rule(conditions, features)] = arms.index(arm) if arm else 1
    return chosen
