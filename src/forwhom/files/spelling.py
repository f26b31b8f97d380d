"""Which spellings are one value. Case means nothing in Yes and yes, but it does in Aa and aa."""

import re
import unicodedata
from collections.abc import Iterable

_SHORT_WORDS = {"yes", "no", "low", "old", "men", "man", "boy", "new", "non", "nil", "pos", "neg"}
_INITIALS = ({"f", "m"}, {"n", "y"}, {"f", "t"})


def spelling_key(text: str) -> str:
    """What spellings of one value share. Pairs of alleles have only one spelling."""
    text = unicodedata.normalize("NFKC", text).removesuffix(".")
    return text if re.fullmatch(r"(?i)(?:(\w)[/|]?\1 ?)+", text) else text.casefold()


def alike(levels: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for level in dict.fromkeys(levels):
        groups.setdefault(spelling_key(level), []).append(level)
    return groups


def merges(levels: Iterable[str]) -> dict[str, str]:
    """For each spelling that can only mean the same as an earlier one, that earlier one."""
    groups = alike(levels)
    are_initials = any(groups.keys() <= pair for pair in _INITIALS)
    return {
        other: first
        for first, *others in groups.values()
        if others and (are_initials or _differ_in_words([first, *others]))
        for other in others
    }


def words_in(text: str) -> tuple[str, ...]:
    """Runs of letters that are too long, or too familiar, to be a code."""
    runs = re.findall(r"\b[^\W\d_]+\b", unicodedata.normalize("NFKC", text))
    return tuple(
        run
        for run in runs
        if (len(run) > 3 or run.lower() in _SHORT_WORDS)
        and run in (run.lower(), run.upper(), run.title())
    )


def _differ_in_words(spellings: list[str]) -> bool:
    """Spellings that differ only outside their words, as in Allele A and Allele a, mean to."""
    forms = {unicodedata.normalize("NFKC", each).removesuffix(".") for each in spellings}
    words = {words_in(form) for form in forms}
    return () not in words and len(words) == len(forms)
