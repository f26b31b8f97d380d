"""Who meets a rule written as text: "age >= 60 and ward = A|C; crp > 100".

A row meets the rule if it meets any clause. Nothing in the text is run as code.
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
_DATE = re.compile(r"^(\d{4})-(\d\d)-(\d\d)$")  # compared as the number 20200331
_EXAMPLE = "as in 'age >= 60 and ward = A|C', with ';' between alternatives"


def meets_rule(text: str, features: Features) -> np.ndarray:
    """Whether each row meets the rule. A missing value meets no condition."""
    met = [np.all([_meets(part, features) for part in clause], axis=0) for clause in _parse(text)]
    return np.any(met, axis=0)


def rule_columns(text: str) -> list[str]:
    """The columns that the rule names."""
    return list(dict.fromkeys(name for clause in _parse(text) for name, _, _ in clause))


def criteria(text: str) -> list[str]:
    """The conditions that a row must all meet. A rule with alternatives is one criterion."""
    first, *others = _parse(text)
    return [text.strip()] if others else [" ".join(condition) for condition in first]


def _parse(text: str) -> list[list[tuple[str, ...]]]:
    """Each clause's conditions, as a column, a comparison and the values."""
    # An "and" inside a level's name is followed by no comparison of its own.
    between = r"\s+and\s+(?=(?:(?!\sand\s)[^<>=])*[<>=])"
    clauses = text.strip().strip(";").split(";")
    return [[_condition(part) for part in re.split(between, clause)] for clause in clauses]


def _condition(text: str) -> tuple[str, ...]:
    if not (match := _CONDITION.fullmatch(text)):
        raise InputError(f"The rule's condition {text!r} cannot be read. Write it {_EXAMPLE}.")
    return match.groups()


def _meets(condition: tuple[str, ...], features: Features) -> np.ndarray:
    name, sign, wanted = condition
    column, values = features.column(name), features[name]
    if column.is_nominal and sign[0] in "<>":
        raise InputError(f"The levels of {name!r} have no order. Use = or != in the rule.")
    targets = []
    for each in (part.strip(" '\"") for part in wanted.split("|")):
        if column.levels is None:
            targets.append(pd.to_numeric(_DATE.sub(r"\1\2\3", each), errors="coerce"))
        else:
            targets.append(column.levels.index(each) if each in column.levels else np.nan)
        if np.isnan(targets[-1]):
            needs = f"one of {', '.join(column.levels[:12])}" if column.levels else "a number"
            raise InputError(f"The rule compares {name!r} with {each!r}. Give {needs}, {_EXAMPLE}.")
    found = np.any([_COMPARISONS[sign](values, target) for target in targets], axis=0)
    return ~found & ~np.isnan(values) if sign == "!=" else found
