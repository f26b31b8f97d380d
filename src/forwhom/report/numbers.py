"""Numbers as a journal prints them."""

import math
from collections.abc import Iterable

from forwhom.core.estimate import Estimate


def decimals_for(size: float, figures: int = 3) -> int:
    """The decimal places that give a number of this size so many significant figures."""
    if size == 0 or not math.isfinite(size):
        return 0
    return min(max(figures - 1 - math.floor(math.log10(abs(size))), 0), 10)


def decimals_of(*estimates: Estimate) -> int:
    """The decimal places that the precision of these estimates supports."""
    margins = sorted((e.upper - e.lower) / 2 for e in estimates if e.upper > e.lower)
    sizes = margins or [abs(e.estimate) for e in estimates] or [0.0]
    return decimals_for(sizes[(len(sizes) - 1) // 2], 2)


def number(value: float, decimals: int | None = None) -> str:
    """Three significant figures by default, with a true minus sign and no negative zero."""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    places = decimals_for(value) if decimals is None else decimals
    return f"{value:z,.{places}f}".replace("-", "−")


def percent(share: float, decimals: int = 0) -> str:
    """A share as "12%". Only none and all read as 0% and 100%."""
    least = 10.0**-decimals
    if 0 < 100 * share < least:
        return f"<{number(least, decimals)}%"
    if 100 - least < 100 * share < 100 - 1e-9:
        return f">{number(100 - least, decimals)}%"
    return f"{number(100 * share, decimals)}%"


def limits(estimate: Estimate, decimals: int | None = None) -> str:
    """Such as "2.4 to 4.5"."""
    places = decimals_of(estimate) if decimals is None else decimals
    return f"{number(estimate.lower, places)} to {number(estimate.upper, places)}"


def interval(estimate: Estimate, decimals: int | None = None) -> str:
    """Such as "3.4 (2.4 to 4.5)"."""
    places = decimals_of(estimate) if decimals is None else decimals
    return f"{number(estimate.estimate, places)} ({limits(estimate, places)})"


def p_value(p: float) -> str:
    """Such as "0.23" or "<0.001", for a table. Rounding never carries it across 0.05."""
    if p < 0.001:
        return "<0.001"
    if 0.0495 <= p < 0.05:
        return "0.049"
    return ">0.99" if p > 0.99 else f"{p:.{3 if p < 0.0995 else 2}f}"


def p_phrase(p: float) -> str:
    """Such as "p = 0.23" or "p < 0.001", for a sentence."""
    text = p_value(p)
    return f"p {text[0]} {text[1:]}" if text[0] in "<>" else f"p = {text}"


def listing(items: Iterable[str], most: int | None = None, last: str = "and") -> str:
    """Such as "a, b and c", or with `most`, "a, b and 5 others"."""
    words = list(items)
    if most is not None and len(words) > most + 1:
        words[most:] = [f"{len(words) - most} others"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
