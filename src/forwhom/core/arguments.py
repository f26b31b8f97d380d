"""Checks of the whole numbers that estimators take as settings."""

from math import inf
from numbers import Integral
from typing import Any

from forwhom.core.errors import InputError


def check_count(name: str, value: Any, low: int = 1, high: float = inf) -> None:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        allowed = f"from {low} to {high}" if high < inf else f"of {low} or more"
        raise InputError(f"{name} is {value!r}. Give a whole number {allowed}.")
