"""A saved model applied to a file of new people, a part at a time, so that any size will do."""

import copy
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from sklearn.base import BaseEstimator

from forwhom.cohort.codes import find_new_codes, question
from forwhom.cohort.fitting import UnfamiliarValuesWarning
from forwhom.core.atomic import check_replaceable, replacing
from forwhom.core.errors import InputError
from forwhom.core.model_file import load
from forwhom.core.progress import announce
from forwhom.core.questions import ask, asking, noting
from forwhom.core.signatures import takes_options
from forwhom.data.features import Column, Features, encode
from forwhom.files.cells import Hints, level_text
from forwhom.files.columns import ID_NAME, numbers, require_columns, settled
from forwhom.files.reading import values_for
from forwhom.files.table import Table, check_matched
from forwhom.study.predict_options import PredictOptions
from forwhom.study.study_file import checksum
from forwhom.study.table_file import check_format, write_parts

CHUNK_CELLS = 2_000_000
# The last two columns of the output. They also tell an earlier output from a file of the user's.
FLAGS = ["unseen_categories", "out_of_range"]
_WHAT = "an output of forwhom predict"

type Chunk = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]  # identifiers, covariates and flags


@dataclass
class Predicted:
    """The rows answered, and for each column those that the model is least sure to suit."""

    rows: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    out_of_range: Counter[str] = field(default_factory=Counter)
    notes: tuple[str, ...] = ()

    def summary(self) -> str:
        lines = [f"Predicted {self.rows:,} rows."]
        for counts, fault, consequence in (
            (self.unseen, "Unseen categories", "They were treated as missing"),
            (self.out_of_range, "Values out of the training range", "These are extrapolation"),
        ):
            found = ", ".join(f"{count:,} in {name}" for name, count in (+counts).most_common())
            lines.append(f"{fault}: {found}. {consequence}." if found else f"{fault}: none.")
        return "\n".join([*lines, *self.notes])


@takes_options(PredictOptions)
def predict(
    model: Any, source: Any, out: str | os.PathLike, *, overwrite: bool = False, **options: Any
) -> Predicted:
    """Write one row of answers for each row of a table, which may be larger than memory.

    Parameters
    ----------
    model : estimator or path
        A fitted model, or a file from `save`.
    source : DataFrame or path
        The new people. Columns are matched by name.
    out : path
        The .csv or .parquet file to write. Earlier predictions there are replaced, unless they
        have been edited.
    overwrite : bool
        Whether to replace predictions that have been edited, too.

    Returns
    -------
    Predicted
        The count of `rows`, of `unseen` categories and of values `out_of_range`, and any `notes`.

    Examples
    --------
    >>> import forwhom as fw, pandas as pd, tempfile
    >>> people = pd.DataFrame({"age": range(30, 90)})
    >>> model = fw.RegressionForest(10).fit(people, people["age"] / 10)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fw.predict(model, people[:3], f"{folder}/predictions.csv").rows
    3
    """
    chosen, path = PredictOptions.parse(options), Path(out).expanduser()
    check_format(path)
    is_replaceable = partial(_is_replaceable, overwrite=overwrite)
    check_replaceable(path, is_replaceable, _WHAT)
    model = model if isinstance(model, BaseEstimator) else load(model)
    if (chosen.horizon or chosen.origin) and not hasattr(model, "predict_table"):
        raise InputError("--horizon and --origin apply only to a hazard model. Leave them out.")
    if chosen.origin:
        model = copy.copy(model)
        model.roles_ = replace(model.roles_, origin=chosen.origin)
        model.time_columns_ += (chosen.origin,)
    counts = Predicted()
    parts = _parts(model, source, chosen, counts)
    with noting() as notes:
        if (first := next(parts, None)) is None:
            raise InputError(
                "The table has column names but no rows. Check the export that made it."
            )
        with replacing(path, is_replaceable, _WHAT) as file:
            write_parts(file, chain([first], parts), path.suffix)
    with replacing(_receipt(path), Path.is_file, "a checksum") as file:
        file.write(checksum(path).encode())
    counts.notes = tuple(notes)
    return counts


def _parts(
    model: Any, source: Any, options: PredictOptions, counts: Predicted
) -> Iterator[pd.DataFrame]:
    for names, people, flags in _whole_histories(model, _chunks(model, source, options, counts)):
        with warnings.catch_warnings(action="ignore", category=UnfamiliarValuesWarning):  # counted
            answers = _answers(model, people, options.horizon)
        if clash := [name for name in names if name in [*answers, *FLAGS]]:
            raise InputError(
                f"The output has a column {clash[0]!r} of its own. Choose another --id."
            )
        yield pd.concat([names, answers, flags], axis=1)


def _whole_histories(model: Any, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The chunks as they come, or all as one if a row's answer rests on rows anywhere else."""
    for chunk in chunks:
        _, people, _ = chunk
        if getattr(model, "id_column_", None) in people and model.looks_back(people):
            parts = zip(chunk, *chunks, strict=True)
            names, people, flags = (pd.concat(each, ignore_index=True) for each in parts)
            chunk = names, people, flags
        yield chunk


def _chunks(model: Any, source: Any, options: PredictOptions, counts: Predicted) -> Iterator[Chunk]:
    table = Table(source, options, [column.name for column in model.columns_])
    stored = {column: _stored_name(column.name, table.names) for column in model.columns_}
    ids = options.id or _identifiers(model, [n for n in table.names if n not in stored.values()])
    times = _time_columns(model, table.names)
    require_columns(table.names, [*stored.values(), *ids, *filter(None, [options.origin])])
    person = _person_column(model, table.names, options)
    table.choose([*stored.values(), *ids, *times.values(), *filter(None, [person])])
    used = [*stored.values(), *times.values()]
    table.changes = {k: each for k, each in table.changes.items() if k is None or k in used}
    for chunk in table.chunks(CHUNK_CELLS // len(table.positions)):
        announce("Predicting")
        features, flags = _encoded(table, chunk, stored, counts)
        people = features.to_frame()
        for name, found in times.items():
            people[name] = _tidied(table, chunk[found], counts)
        if people[list(times)].isna().all().any():  # gaps alone do not say that they are dates
            people[list(times)] = np.nan
        if person:
            people[model.id_column_] = _verbatim(chunk[person])
        names = pd.DataFrame({name: _verbatim(chunk[name]) for name in ids})
        if not ids:
            names = pd.DataFrame({"row": counts.rows + 1 + np.arange(len(features))})
        counts.rows += len(features)
        yield names, people, flags
    if counts.rows:
        check_matched([table])


def _tidied(table: Table, cells: pd.Series, counts: Predicted, kind: Any = None) -> pd.Series:
    hints = replace(table.hints(str(cells.name)), kind=kind, rows_before=counts.rows)
    cells = table.tidy(cells, hints)
    cells.attrs = table.attrs
    return settled(cells, Hints(kind))


def _stored_name(name: str, names: Sequence[str]) -> str:
    """The file's name for a model's column. SAS and SPSS change the case of names."""
    alike = {each for each in names if each.casefold() == name.casefold()}
    return alike.pop() if len(alike) == 1 else name


def _identifiers(model: Any, names: Sequence[str]) -> list[str]:
    return [n for n in names if n == getattr(model, "id_column_", None) or ID_NAME.search(n)]


def _person_column(model: Any, names: Sequence[str], options: PredictOptions) -> str | None:
    """For a model of follow-up, the column that says whose row it is: its own, or else --id."""
    if (known := getattr(model, "id_column_", None)) is None:
        return None
    if (name := _stored_name(known, names)) in names:
        return name
    return options.id[0] if len(options.id) == 1 else None


def _time_columns(model: Any, names: Sequence[str]) -> dict[str, str]:
    known = {name: _stored_name(name, names) for name in getattr(model, "time_columns_", ())}
    return {name: found for name, found in known.items() if found in names}


@asking()
def _encoded(
    table: Table, chunk: dict[str, pd.Series], stored: dict[Column, str], counts: Predicted
) -> tuple[Features, pd.DataFrame]:
    """The model says what type each column has, never the cells that a chunk happens to hold."""
    n_rows = len(next(iter(chunk.values())))
    values, flags = np.empty((n_rows, len(stored)), order="F"), np.zeros((2, n_rows), int)
    for j, (column, name) in enumerate(stored.items()):
        cells = _tidied(table, chunk[name], counts, "number" if column.levels is None else "text")
        if column.levels is None:
            values[:, j], (low, high) = numbers(cells), column.span or (np.inf, -np.inf)
            real = values_for(name, table.reading.real)
            if column.span and (codes := find_new_codes(cells, column.span, real)):
                ask(question(cells, codes))
            flags[1] += (odd := (values[:, j] < low) | (values[:, j] > high))
            counts.out_of_range[name] += int(odd.sum())
        else:
            values[:, j] = encode(cells, column)
            flags[0] += (odd := np.isnan(values[:, j]) & cells.notna().to_numpy())
            counts.unseen[name] += int(odd.sum())
    return Features(tuple(stored), values), pd.DataFrame(flags.T, columns=FLAGS)


def _verbatim(cells: pd.Series) -> pd.Series:
    """An identifier as text, with its leading zeros."""
    if cells.dtype.kind in "fO" and not isinstance(cells.dtype, pd.ArrowDtype | pd.StringDtype):
        cells = cells.astype(object).map(level_text, na_action="ignore")
    return cells.astype("string")


def _answers(model: Any, people: pd.DataFrame, horizon: float | None) -> pd.DataFrame:
    if hasattr(model, "predict_table"):
        return model.predict_table(people, horizon)
    if hasattr(model, "rules_"):
        leaves = model.rules_.to_frame()[["action", "rule"]].astype("string")
        return leaves.iloc[model.apply(people)].reset_index(drop=True)
    if not hasattr(model, "predict_interval"):
        return pd.DataFrame({"estimate": model.predict(people)})
    answers = getattr(model, "predict_frame", model.predict_interval)(people)
    if answers.columns.nlevels > 1:
        answers.columns = [f"{arm}: {figure}" for arm, figure in answers.columns]
    return answers


def _receipt(path: Path) -> Path:
    """Where the checksum of an output is kept, by which a later run sees that it was edited."""
    return path.with_name(f".{path.name}.sha256")


def _is_replaceable(path: Path, overwrite: bool) -> bool:
    if not _has_predictions(path):
        return False
    receipt = _receipt(path)
    if overwrite or (receipt.is_file() and receipt.read_bytes() == checksum(path).encode()):
        return True
    raise InputError(
        f"{path} may have been edited since forwhom wrote it, so it was left alone. "
        "Choose another --out, or add --overwrite."
    )


def _has_predictions(path: Path) -> bool:
    try:
        if path.suffix.lower() == ".parquet":
            return set(FLAGS) <= set(pyarrow.parquet.read_schema(path).names)
    except pa.ArrowException:
        return False
    with path.open("rb") as file:
        header = file.readline(1 << 16)
    return _receipt(path).is_file() or all(name.encode() in header for name in FLAGS)
