"""Rows that are not people: copies, visits and stacked imputations."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.core.questions import ask, note
from forwhom.files.cells import GAPS, level_text
from forwhom.files.columns import ID_NAME, PERSON_NAME

COPY = "copy of another row"
Repeats = Literal["drop", "keep"] | None

_KEPT = "Every row was taken to be a different person, as the options say."
_FEWEST_COPIES = 5
_TIMES_CHANCE = 4
_FEWEST_PEOPLE = 10
_COLUMNS_TRIED = 20
_SLIPS = 0.01  # real files have a few mistyped identifiers, which move no result


def exact_copies(table: pd.DataFrame, id: str | None) -> np.ndarray:
    """Which rows repeat an earlier one, provided that they cannot be people who are alike."""
    hashes = _hashes(table)
    copies = pd.Series(np.sum(hashes, axis=0)).duplicated().to_numpy()
    is_named = id or any(PERSON_NAME.search(name) for name in table.columns)
    if not is_named and _by_chance([each[~copies] for each in hashes]) > max(
        (~copies).sum() / 100, 1
    ):
        raise InputError(
            "--repeats drop cannot tell copies from people who are alike, since the columns have "
            "too few values. Name the identifier with --id, or remove the copies at their source."
        )
    return copies


def check_repeats(
    table: pd.DataFrame,
    treatment: str,
    outcome: str,
    covariates: Sequence[str],
    id: str | None = None,
    cluster: str | None = None,
    repeats: Repeats = None,
) -> None:
    """Ask about rows that repeat a person, unless the options say what to do with them."""
    if repeats == "keep":
        note(_KEPT)
        return
    table = table[table[treatment].notna() | table[outcome].notna()]
    found = (name for name in table.columns if _names_people(table, name, covariates))
    for name in [id] if id else found:
        person = _people(table[name])
        if not (surplus := _surplus(person)):
            continue
        if not id and not _is_many(surplus, len(person)):
            note(f"A few values of {name!r} stand twice. Each row was taken to be a person.")
            continue
        if _is_split(person, table[treatment].notna(), table[outcome].notna()):
            ask(
                f"{_several_rows(table[name], person)}, and {treatment!r} and {outcome!r} stand "
                "in different rows, as in an export with a row for each visit. Make one row for "
                f"each person, with the final {outcome!r}. To use only the rows that have "
                f"{treatment!r}, as they are, add --repeats keep."
            )
        elif cluster and _is_nested(person, table[cluster]):
            note(f"People have several rows, by {name!r}. Counts of people are counts of rows.")
        elif cluster and not id:
            continue  # they may be numbered afresh in each cluster
        else:
            ask(
                f"{_several_rows(table[name], person)}. {_drop_if_offered(repeats)}If they are "
                f"visits or imputations, keep one for each person, or add --cluster {name}. If "
                "they are different people, add --repeats keep."
            )
        return
    if not id:
        used = list(dict.fromkeys([treatment, outcome, *covariates, *filter(None, [cluster])]))
        seen = table.loc[table[outcome].notna(), used]
        if not check_copied_rows(seen, repeats) and not cluster:
            _check_baselines(seen.drop(columns=outcome), treatment, outcome)


def _check_baselines(table: pd.DataFrame, treatment: str, outcome: str) -> None:
    """Ask about rows that differ in the outcome alone, as a person's two eyes do."""
    # People who are alike by chance show it by getting different treatments, unless one is rare.
    if not len(table) or (table[treatment].value_counts(normalize=True) ** 2).sum() >= 0.9:
        return
    hashes = _hashes(table)
    _, first, counts = np.unique(np.sum(hashes, axis=0), return_index=True, return_counts=True)
    surplus = len(table) - len(counts)
    if surplus >= len(table) / 10 and _is_unexplained(int((counts > 1).sum()), hashes, first):
        ask(
            f"{surplus:,} of {len(table):,} rows repeat another's treatment and covariates, "
            f"whatever their {outcome!r}, which chance does not explain. If they are one person's "
            "visits, or one clinic's patients, name the column that says whose with --cluster. If "
            "they are unrelated people, add --repeats keep."
        )


def check_index(labels: pd.Index) -> None:
    """The same for an identifier that stands in a frame's index, where no option can name it."""
    for name in (each for each in labels.names if PERSON_NAME.search(str(each))):
        series = pd.Series(labels.get_level_values(name))
        if _is_many(_surplus(person := _people(series)), len(labels)):
            ask(
                f"{_several_rows(series, person)}. If they are visits or imputations, keep one for "
                f"each person, or call reset_index() and add --cluster {name}. If they are "
                "different people, add --repeats keep."
            )


def check_unnamed_people(
    table: pd.DataFrame,
    others: Sequence[str],
    covariates: Sequence[str],
    cluster: str | None,
    repeats: Repeats,
) -> None:
    """The same for follow-up with no --id, where a person may well have several rows."""
    if repeats == "keep":
        note(_KEPT)
        return
    for name in table.columns:
        if cluster or not _names_people(table, name, covariates):
            continue
        if _is_many(_surplus(person := _people(table[name])), len(table)):
            ask(
                f"{_several_rows(table[name], person)}. If they are one person's, add --id {name}. "
                "If they are different people, add --repeats keep."
            )
            return
    check_copied_rows(table[list(dict.fromkeys([*others, *covariates]))], repeats)


def check_copied_rows(table: pd.DataFrame, repeats: Repeats = None) -> bool:
    """Whether more rows are alike in every column than chance allows. If so, it asks."""
    hashes = _hashes(table)
    _, first, counts = np.unique(np.sum(hashes, axis=0), return_index=True, return_counts=True)
    if (repeated := int((counts > 1).sum())) < _FEWEST_COPIES:
        return False
    if len(counts) >= 24 and (times := int(np.gcd.reduce(counts))) > 1:
        fault = f"Every row stands {'twice' if times == 2 else f'{times} times'}"
    elif _is_unexplained(repeated, hashes, first):
        fault = f"{len(table) - len(counts):,} of {len(table):,} rows are copies of others"
    else:
        return False
    ask(
        f"{fault}, in all {table.shape[1]} columns in use, which chance does not explain. "
        f"{_drop_if_offered(repeats)}If they are one person's rows, name that column with "
        "--cluster (and --id, in a study). If they are different people, add --repeats keep."
    )
    return True


def _drop_if_offered(repeats: Repeats) -> str:
    if repeats == "drop":
        return "They differ in some other column, so they were not dropped. "
    return "If they are exact copies, remove them, as a study does with --repeats drop. "


def _several_rows(series: pd.Series, person: np.ndarray) -> str:
    counts = np.bincount(person)
    example = level_text(series.iloc[int(np.argmax(person == counts.argmax()))])
    return (
        f"In the identifier {series.name!r}, {(counts > 1).sum():,} of {len(counts):,} values "
        f"have several rows ({example!r} has {counts.max():,})"
    )


def _people(series: pd.Series) -> np.ndarray:
    """A number for each person. A row with no identifier is a person of its own."""
    person = pd.factorize(series.mask(series.isin(GAPS)) if series.dtype.kind in "OU" else series)[
        0
    ]
    person[person < 0] = person.max(initial=-1) + 1 + np.arange((person < 0).sum())
    return person


def _surplus(person: np.ndarray) -> int:
    return len(person) - person.max(initial=-1) - 1


def _is_many(surplus: int, n_rows: int) -> bool:
    return surplus >= max(_FEWEST_COPIES, _SLIPS * n_rows)


def _names_people(table: pd.DataFrame, name: str, covariates: Sequence[str]) -> bool:
    """A hospital's identifier repeats too, but the covariates change from row to row within it."""
    if not ID_NAME.search(name) or table[name].nunique() < _FEWEST_PEOPLE:
        return False
    may_be_group = name.casefold().startswith(("case", "study"))  # a matched set, or a trial
    if PERSON_NAME.search(name) and not may_be_group:
        return True
    if any(PERSON_NAME.search(each) and table[each].is_unique for each in table.columns):
        return False
    if PERSON_NAME.search(name) and len(table) <= 20 * table[name].nunique():
        return True
    person = _people(table[name])
    if not (others := [each for each in covariates[:_COLUMNS_TRIED] if each != name]):
        return False
    rows = np.argsort(person, kind="stable")
    if not (same := np.diff(person[rows]) == 0).any():
        return False
    steady = [(np.diff(each[rows])[same] == 0).mean() for each in _hashes(table[others])]
    return bool(same.sum() >= _FEWEST_PEOPLE and np.mean(steady) > 0.98)


def _is_split(person: np.ndarray, has_treatment: pd.Series, has_outcome: pd.Series) -> bool:
    """Whether most of those with several rows have an outcome in a row with no treatment."""
    split = (np.bincount(person, has_outcome & ~has_treatment) > 0) & (
        np.bincount(person, has_treatment) > 0
    )
    return bool(split.sum() > (np.bincount(person) > 1).sum() / 2)


def _is_nested(person: np.ndarray, cluster: pd.Series) -> bool:
    return bool(cluster.groupby(person).nunique().max() <= 1)


def _hashes(table: pd.DataFrame) -> list[np.ndarray]:
    """For each column, numbers that add up to a fingerprint of each row, in any order of rows."""
    hashed = (pd.util.hash_pandas_object(cells, index=False) for _, cells in table.items())
    return [pd.util.hash_array(each.to_numpy() + np.uint64(j)) for j, each in enumerate(hashed)]


def _is_unexplained(repeated: int, hashes: list[np.ndarray], distinct: np.ndarray) -> bool:
    return _is_beyond(repeated, _by_chance(hashes)) and _is_beyond(
        repeated, _by_near_misses([each[distinct] for each in hashes])
    )


def _is_beyond(repeated: int, expected: float) -> bool:
    return repeated >= _FEWEST_COPIES + _TIMES_CHANCE * expected


def _by_chance(hashes: list[np.ndarray]) -> int:
    """How many different rows would repeat if the columns had nothing to do with each other."""
    rng = np.random.default_rng(0)
    shuffled = sum(rng.permutation(np.sort(each)) for each in hashes)
    return int((np.unique(shuffled, return_counts=True)[1] > 1).sum())


def _by_near_misses(hashes: list[np.ndarray]) -> float:
    """The same, judged from the distinct rows that differ in one column only.

    Columns that go together make more rows alike than `_by_chance` allows. But people who match
    by chance come with many who nearly match, and copies do not.
    """
    rows, expected = np.sum(hashes, axis=0), 0.0
    agree = [((np.unique(each, return_counts=True)[1] / len(rows)) ** 2).sum() for each in hashes]
    # Columns of two or three even values bear most on this, so start from the likeliest to agree.
    telling = [j for j in np.argsort(agree)[::-1] if agree[j] < 0.9]
    for j in telling[:_COLUMNS_TRIED]:
        near_misses = len(rows) - len(np.unique(rows - hashes[j]))
        expected = max(expected, near_misses * agree[j] / (1 - agree[j]))
    return expected
