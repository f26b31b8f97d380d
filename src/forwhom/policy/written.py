"""A user's rule, written as text: "age >= 60 and ward = A|C; crp > 100".

People who meet any clause are treated. With several arms a clause starts with its arm, as in
"B if age >= 60", and the first that fits decides. Nothing in the text is run as code.
"""

import operator
import re

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.data.features import Features

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.eq,  # and then turned round
}
_CONDITION = re.compile(r"\s*(.+?)\s*(<=|>=|==|!=|<|>|=)\s*(.+?)\s*")
_EXAMPLE = "as in 'age >= 60 and ward = A|C', with ';' between alternatives"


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
        # An "and" inside a level's name is followed by no comparison of its own.
        parts = re.split(r"\s+and\s+(?=(?:(?!\sand\s)[^<>=])*[<>=])", conditions)
        meets = np.all([_meets(part, features) for part in parts], axis=0)
        chosen[meets] = arms.index(arm) if arm else 1
    return chosen


def _meets(text: str, features: Features) -> np.ndarray:
    if not (match := _CONDITION.fullmatch(text)):
        raise InputError(f"The rule's condition {text!r} cannot be read. Write it {_EXAMPLE}.")
    name, sign, wanted = match.groups()
    column, values = features.column(name), features[name]
    if column.is_nominal and sign[0] in "<>":
        raise InputError(f"The levels of {name!r} have no order. Use = or != in the rule.")
    targets = []
    for each in (part.strip(" '\"") for part in wanted.split("|")):
        if column.levels is None:
            targets.append(pd.to_numeric(each, errors="coerce"))
        else:
            targets.append(column.levels.index(each) if each in column.levels else np.nan)
        if np.isnan(targets[-1]):
            needs = f"one of {', '.join(column.levels[:12])}" if column.levels else "a number"
            raise InputError(f"The rule compares {name!r} with {each!r}. Give {needs}, {_EXAMPLE}.")
    found = np.any([_COMPARISONS[sign](values, target) for target in targets], axis=0)
    return ~found & ~np.isnan(values) if sign == "!=" else found
