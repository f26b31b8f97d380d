"""A saved model applied to a file of new people, a part at a time, so that any size will do."""

import copy
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.base import BaseEstimator

from forwhom.cohort.checks import ID_NAME
from forwhom.cohort.fitting import UnfamiliarValuesWarning
from forwhom.core.atomic import check_replaceable, replacing
from forwhom.core.errors import InputError
from forwhom.core.model_file import load
from forwhom.core.progress import announce
from forwhom.data.features import Column, Features, encode
from forwhom.files.cells import level_text, tidy
from forwhom.files.columns import numbers, require_columns
from forwhom.files.table import Table
from forwhom.report.tables import as_text
from forwhom.study.predict_options import PredictOptions

CHUNK_CELLS = 2_000_000
# The last two columns of the output. They also tell an earlier output from a file of the user's.
FLAGS = ["unseen_categories", "out_of_range"]
_WHAT = "an output of forwhom predict"
_WRITERS = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}


@dataclass
class Predicted:
    """The rows answered, and for each column those that the model is least sure to suit."""

    rows: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    out_of_range: Counter[str] = field(default_factory=Counter)

    def summary(self) -> str:
        lines = [f"Predicted {self.rows:,} rows."]
        for counts, fault, consequence in (
            (self.unseen, "Unseen categories", "They were treated as missing"),
            (self.out_of_range, "Values out of the training range", "These are extrapolation"),
        ):
            found = ", ".join(f"{count:,} in {name}" for name, count in (+counts).most_common())
            lines.append(f"{fault}: {found}. {consequence}." if found else f"{fault}: none.")
        return "\n".join(lines)


def predict(model: Any, source: Any, out: str | os.PathLike, **options: Any) -> Predicted:
    """Write one row of answers for each row of `source`. `model` is fitted, or a saved file."""
    chosen, path = PredictOptions.parse(options), Path(out).expanduser()
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"--out is {path}. Name a file that ends in .csv or .parquet.")
    check_replaceable(path, _is_ours, _WHAT)
    model = model if isinstance(model, BaseEstimator) else load(model)
    if (chosen.horizon or chosen.origin) and not hasattr(model, "predict_table"):
        raise InputError("--horizon and --origin apply only to a hazard model. Leave them out.")
    if chosen.origin:
        model = copy.copy(model)
        model.roles_ = replace(model.roles_, origin=chosen.origin)
        model.time_columns_ += (chosen.origin,)
    counts = Predicted()
    parts = _parts(model, source, chosen, counts)
    if (first := next(parts, None)) is None:
        raise InputError("The table has column names but no rows. Check the export that made it.")
    tables = (_for_file(part, path) for part in chain([first], parts))
    with (
        replacing(path, _is_ours, _WHAT) as file,
        _WRITERS[path.suffix.lower()](file, _for_file(first, path).schema) as writer,
    ):
        for table in tables:
            writer.write_table(table)
    return counts


def _parts(
    model: Any, source: Any, options: PredictOptions, counts: Predicted
) -> Iterator[pd.DataFrame]:
    table = Table(source, options, [column.name for column in model.columns_])
    stored = {column: _stored_name(column.name, table.names) for column in model.columns_}
    ids = options.id or _identifiers(model, [n for n in table.names if n not in stored.values()])
    times = _time_columns(model, table.names)
    require_columns(table.names, [*stored.values(), *ids, *filter(None, [options.origin])])
    table.choose([*stored.values(), *ids, *times.values()])
    for chunk in table.chunks(CHUNK_CELLS // len(table.positions)):
        announce("Predicting")
        features, flags = _encoded(table, chunk, stored, counts)
        people = features.to_frame()
        for name, found in times.items():
            people[name] = tidy(chunk[found], replace(table.hints(found), rows_before=counts.rows))
        if people[list(times)].isna().all().any():  # gaps alone do not say that they are dates
            people[list(times)] = np.nan
        names = pd.DataFrame({name: _verbatim(chunk[name]) for name in ids})
        if not ids:
            names = pd.DataFrame({"row": counts.rows + 1 + np.arange(len(features))})
        counts.rows += len(features)
        with warnings.catch_warnings(action="ignore", category=UnfamiliarValuesWarning):  # counted
            answers = _answers(model, people, options.horizon)
        yield pd.concat([names, answers, flags], axis=1)


def _stored_name(name: str, names: Sequence[str]) -> str:
    """The file's name for a model's column. SAS and SPSS change the case of names."""
    alike = {each for each in names if each.casefold() == name.casefold()}
    return alike.pop() if len(alike) == 1 else name


def _identifiers(model: Any, names: Sequence[str]) -> list[str]:
    return [n for n in names if n == getattr(model, "id_column_", None) or ID_NAME.search(n)]


def _time_columns(model: Any, names: Sequence[str]) -> dict[str, str]:
    known = {name: _stored_name(name, names) for name in getattr(model, "time_columns_", ())}
    return {name: found for name, found in known.items() if found in names}


def _encoded(
    table: Table, chunk: dict[str, pd.Series], stored: dict[Column, str], counts: Predicted
) -> tuple[Features, pd.DataFrame]:
    """The model says what type each column has, never the cells that a chunk happens to hold."""
    n_rows = len(next(iter(chunk.values())))
    values, flags = np.empty((n_rows, len(stored)), order="F"), np.zeros((2, n_rows), int)
    for j, (column, name) in enumerate(stored.items()):
        hints = replace(table.hints(name), rows_before=counts.rows)
        cells = tidy(
            chunk[name], replace(hints, kind="number" if column.levels is None else "text")
        )
        cells.attrs = table.attrs
        if column.levels is None:
            values[:, j], (low, high) = numbers(cells), column.span or (np.inf, -np.inf)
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


def _for_file(part: pd.DataFrame, path: Path) -> pa.Table:
    if part.columns.has_duplicates:
        name = part.columns[part.columns.duplicated()][0]
        raise InputError(f"The output has a column {name!r} of its own. Choose another --id.")
    if path.suffix.lower() == ".csv":
        part = part.rename(columns=as_text)
        for name, cells in part.select_dtypes("string").items():
            risky = ~cells.str.match(r"\w|-?[\d.]+$|$").fillna(True)
            part.loc[risky, name] = cells[risky].map(as_text)
    return pa.Table.from_pandas(part, preserve_index=False).replace_schema_metadata()


def _is_ours(path: Path) -> bool:
    try:
        if path.suffix.lower() == ".parquet":
            return pyarrow.parquet.read_schema(path).names[-2:] == FLAGS
    except pa.ArrowException:
        return False
    with path.open("rb") as file:
        return file.readline(1 << 16).endswith('"{}","{}"\n'.format(*FLAGS).encode())
