"""Codes that are not values: 9, -999 or "Refused" where an amount or an answer belongs."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.core.questions import ask
from forwhom.files.cells import level_text, listed
from forwhom.files.columns import settled, value_labels
from forwhom.files.reading import as_flags, values_for

WEIGHTS = (7, 8, 9)  # never codes in that role, since a design may have weights of 1, 2 and 8
_LONG_CODE = re.compile(r"-?(9{2,}[0-9]|7{3,}|8{3,}|6{3,}|9{2,}\.9+|8{2,}\.8+|9\.99+)")
_NINES = re.compile(r"-99|-?(9{3,}|9{2,}\.9+)")
_SHORT_CODE = re.compile(r"-?(9[789]|77|88)|[789]|-[1-9]")
_NO_ANSWER = re.compile(
    r"(?i)\b(missing|refus|declined|unknown|unsure|undetermined|inapplicable|no (answer|data|resp)"
    r"|(do ?n.?t|not) (know|sure|appl|answ|record|ask|report|stated|avail|ascert|assess)"
    r"|prefer not|(unk|dk|nk)$|unbekannt|inconnu|desconocid|no sabe|onbekend)"
)
# These leave an outcome open, but may be an arm, a covariate's level or a way to be censored.
_NO_RESULT = re.compile(
    r"(?i)\b(lost$|loss? to|lost to|ltfu?\b|pending|indeterminate|inconclusive|equivocal|uncertain"
    r"|unclear|withdr[ae]w|not (done|tested|measured|evalu|determ))|^(\W+|n\.[ad]\.?)$"
)
_NO_YES = (
    *({"no", "yes"}, {"false", "true"}, {"n", "y"}, {"f", "t"}, {"negative", "positive"}),
    *({"nein", "ja"}, {"nee", "ja"}, {"nej", "ja"}, {"non", "oui"}, {"no", "sí"}, {"não", "sim"}),
)
_NEIGHBOURS = 5
_SURPRISE = 15  # empty steps before a value, times the people who show that the gap is no chance
_DATES = np.datetime64("1850"), np.datetime64("2200")


def screen_codes(
    table: pd.DataFrame,
    amounts: Collection[str],
    answers: Collection[str] = (),
    real: Sequence[str] = (),
    meant: Mapping[Any, Collection] | None = None,
    id: str | None = None,
    final: str | None = None,
) -> pd.DataFrame:
    """Ask about the codes in these columns, and carry on as if they were missing.

    In `answers`, which are treatments and outcomes, words and categories are screened too. Among
    `amounts` they need not be, since a covariate's "Unknown" is a level of its own. `real` is the
    option of that name, and `meant` holds the values of each column that other options name.
    With an `id`, a value counts once for each person, on however many rows it stands.
    `final` is an outcome with no follow-up time, in which "Lost" cannot be taken for censoring.
    """
    screened = {}
    for name in dict.fromkeys([*answers, *amounts]):
        try:
            series = settled(table[name])
        except InputError as fault:
            ask(str(fault))
            continue
        named = [level_text(each) for each in (meant or {}).get(name, ()) if each is not None]
        exempt = [*values_for(name, real), *named]
        codes = find_codes(series, exempt)
        if codes and id:
            codes = find_codes(series[~table.duplicated([id, name]).to_numpy()], exempt)
        if not codes and name in answers:
            codes = _non_answers(series, exempt, name == final)
        if codes:
            ask(question(series, codes, name not in answers))
            screened[name] = series.mask(series.isin(list(codes.values())))
        if name in answers:
            _ask_about_spellings(screened.get(name, series), exempt)
    return table.assign(**screened) if screened else table


def telling_words(series: pd.Series) -> list[str]:
    """The values that are words, except those that mean no answer or have another spelling."""
    words = pd.Series([v for v in series.dropna().unique() if isinstance(v, str)], dtype=str)
    words = words[~words.str.casefold().duplicated(keep=False)]
    return [each for each in words if each[:1].isalpha() and not _NO_ANSWER.search(each)]


def find_codes(series: pd.Series, exempt: Collection[str] = ()) -> dict[str, object]:
    """The likely codes among numbers or dates, each under the text that names it in an option."""
    if series.dtype.kind == "M":
        days = series.dropna().to_numpy("datetime64[us]")
        far = series.dropna()[(days < _DATES[0]) | (days >= _DATES[1])]
        found: dict[str, object] = {str(day.date()): day for day in far.unique()}
    elif series.dtype.kind in "iuf":
        values, counts = np.unique(series.dropna().to_numpy(float), return_counts=True)
        codes = {*_outlying(values, counts), *_heaped(values, counts), *_isolated(values, counts)}
        codes |= set(_labelled(values, value_labels(series)))
        found = {number_text(code): code for code in sorted(codes)}
    else:
        return {}
    return _except(found, exempt, value_labels(series))


def find_new_codes(
    series: pd.Series, span: tuple[float, float], exempt: Collection[str]
) -> dict[str, object]:
    """The likely codes in new rows, which may be too few to show what is usual by themselves."""
    (low, high), labels = span, value_labels(series)
    values = np.unique(series.dropna().to_numpy(float))
    margin = (high - low) / 2
    outside = values[
        (values < low - margin) | (values > high + margin) | ((values < 0) & (low >= 0))
    ]
    codes = {*(each for each in outside if looks_like_code(each, low)), *_labelled(values, labels)}
    return _except({number_text(code): code for code in sorted(codes)}, exempt, labels)


def question(series: pd.Series, codes: Mapping[str, object], may_be_category: bool = False) -> str:
    name, labels = str(series.name), value_labels(series)
    shown = [f"{code} ({labels[code]!r})" if code in labels else repr(code) for code in codes]
    rest = series[~series.isin(list(codes.values()))].dropna()
    if 0 < rest.nunique() <= 8 and rest.dtype.kind != "M":
        among = f", beside {listed([level_text(each) for each in sorted(rest.unique())])}"
    else:
        among = ", unlike its other values"
    scale = not may_be_category or series.dtype.kind == "M" or rest.nunique() > 20
    return (
        f"The column {name!r} has {', '.join(shown[:8])}{among}. If that means no answer, make it "
        f"a gap in the table, or read it with {as_flags('--missing', name, codes)}. If it is a "
        f"real value, add {as_flags('--real', name, codes)}."
        + ("" if scale else f" If the numbers are categories, add --categorical {name}.")
    )


def number_text(value: float) -> str:
    """A number as it was typed, even if single precision has turned 99.9 into 99.90000153."""
    if value.is_integer() or abs(value) > 1e30 or float(np.float32(value)) != value:
        return level_text(value)
    return str(np.float32(value))


def looks_like_code(value: float, lowest: float) -> bool:
    """-1 to -6 can be codes only in a column whose `lowest` real value is not negative."""
    text = number_text(value)
    if _LONG_CODE.fullmatch(text):
        return True
    return bool(_SHORT_CODE.fullmatch(text)) and (lowest >= 0 or not -7 < value < 0)


def _outlying(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """Values that look like codes, at either end and set apart from the rest."""
    lowest = next((v for v in values if v >= 0 or not looks_like_code(v, 0)), 0)
    found: list[float] = []
    for step in (1, -1):
        ordered, people = values[::step], counts[::step]
        beyond: list[float] = []
        for cut in range(len(ordered) - 1, 1, -1):
            if not looks_like_code(ordered[cut], lowest):
                break
            if _is_set_apart(ordered[: cut + 1], people[: cut + 1]):
                beyond = list(ordered[cut:])
        found += beyond
    return found


def _is_set_apart(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the last value lies further out than a long tail would put it."""
    *spacings, gap = np.abs(np.diff(values[-_NEIGHBOURS - 2 :]))
    if 0 < values[-1] < 10 and (values % 1).any() and len(values) < 4 * _NEIGHBOURS:
        return False  # such as doses of 0.5, 2 and 8
    is_straggler = counts[-1] < 3 and len(values) > 5 and counts[-2] <= max(counts.max() / 10, 2)
    if (
        is_straggler
        and values[-1] * values[-2] > 0
        and not _NINES.fullmatch(number_text(values[-1]))
    ):
        # True outliers land on 88 or 998 now and then, above all at the end of a long tail.
        median = values[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
        is_skewed = abs(values[-2] - median) > 2 * abs(median - values[0])
        return bool(gap > (25 if is_skewed else 5) * np.ptp(values[:-1]))
    # Where the steps are even, a crowd on the last of them shows that the scale ends there.
    at_end = counts[-2] if np.allclose(spacings, spacings[0]) else 1
    empty_steps = gap / np.mean(spacings) - 1
    if empty_steps <= 1:  # a count's thin tail often skips one
        return bool(empty_steps > 0.5 and at_end >= 2 * _SURPRISE)
    return bool(empty_steps * min(counts[-1], 5) * at_end >= _SURPRISE)


def _heaped(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """Long codes that many people share, amid values that few do."""
    if len(values) < 4 * _NEIGHBOURS:
        return []
    candidates = np.flatnonzero(counts >= 10)
    return [
        values[k]
        for k in candidates
        if _NINES.fullmatch(number_text(values[k]))
        and counts[k] >= 10 * np.median(counts[max(k - _NEIGHBOURS, 0) : k + _NEIGHBOURS + 1])
    ]


def _isolated(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """A heap of any number, far from all others: a blood pressure of 0, or 555 beside 0 and 1."""
    if len(values) < 3:
        return []
    found, is_scale = [], len(values) >= 4 * _NEIGHBOURS
    # A cap on a long tail makes a heap too, so one at the top needs the wider gap.
    for end, rest, spans in ((0, slice(1, None), 1 / 3), (-1, slice(-1), 1)):
        gap = np.abs(values[rest] - values[end]).min()
        is_far = gap > (spans if is_scale else 20) * np.ptp(values[rest])
        if is_far and _NEIGHBOURS <= counts[end] <= counts.sum() / 5:
            found.append(values[end])
    return found


def _labelled(values: np.ndarray, labels: Mapping[str, str]) -> list[float]:
    """Amounts with a label that is no amount. "85 or older" is one."""
    codes = pd.to_numeric(pd.Series(list(labels), dtype=object), errors="coerce").to_numpy(float)
    lowest = values[~np.isin(values, codes)].min(initial=np.inf)
    return [
        code
        for code, label in zip(codes, labels.values(), strict=True)
        if code in values
        and (
            _NO_ANSWER.search(label)
            or (not 0 < code < 10 and looks_like_code(code, lowest) and not re.search(r"\d", label))
        )
    ]


def _non_answers(series: pd.Series, exempt: Collection[str], is_final: bool) -> dict[str, object]:
    """Categories that say nothing, or that stand beside a yes and a no."""
    if not isinstance(series.dtype, pd.CategoricalDtype):
        is_scale = is_final and series.dropna().isin(range(-1, 11)).all()
        is_odd = is_scale and set(series.dropna().unique()) >= {-1, 0, 1}
        return _except({"-1": -1}, exempt, value_labels(series)) if is_odd else {}
    levels = [str(level) for level in series.dropna().unique().sort_values()]
    folded = {level.casefold() for level in levels}
    pair = next((pair for pair in _NO_YES if pair < folded), folded)
    words = {each: each.replace("_", " ") for each in levels}
    odd = {each for each in levels if _NO_ANSWER.search(words[each]) or each.casefold() not in pair}
    if is_final and len(levels) > 2:
        odd |= {each for each in levels if _NO_RESULT.search(words[each])}
    code_of = {label: code for code, label in value_labels(series).items()}
    unlabelled = series.astype(object).where(~series.isin(list(code_of)))
    odd |= set(find_codes(pd.to_numeric(unlabelled, errors="coerce").astype(float)))
    if code_of or sum(each[:1].isalpha() for each in levels) >= max(len(levels) - 1, 2):
        # such as a 9 among words, or one that the file's labels leave out
        bare = (each for each in levels if each not in code_of)
        odd |= {each for each in bare if _LONG_CODE.fullmatch(each) or _SHORT_CODE.fullmatch(each)}
    return _except({level: level for level in levels if level in odd}, exempt, code_of)


def _except(
    found: dict[str, object], exempt: Collection[str], other_name: Mapping[str, str]
) -> dict[str, object]:
    """A value may be exempted by its code or by its label, in any case."""
    folded = {each.casefold().removesuffix(".0") for each in exempt}
    return {
        text: value
        for text, value in found.items()
        if folded.isdisjoint({text.casefold(), other_name.get(text, text).casefold()})
    }


def _ask_about_spellings(series: pd.Series, exempt: Collection[str]) -> None:
    """The reader keeps "ICU" and "icu" apart, which would make two arms, or lose events."""
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return
    name, first = series.name, dict[str, str]()
    for level in map(str, series.value_counts().loc[lambda n: n > 0].index):
        usual = first.setdefault(level.casefold(), level)
        if usual != level and not {usual, level} <= set(exempt):
            ask(
                f"The column {name!r} has both {usual!r} and {level!r}. If they are the same, add "
                f"--recode '{name}:{level}={usual}'. If they differ, add "
                f"{as_flags('--real', str(name), [usual, level])}."
            )
