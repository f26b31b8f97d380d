"""What every format is opened as, and the formats that store their own column types."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet
import pyreadstat

from forwhom.files import notation

HEAD_ROWS = 1_000
Chunk = list[pd.Series]

STATISTICAL: dict[str, Any] = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}


@dataclass(frozen=True)
class Source:
    """A table whose cells are still as they were stored.

    `chunks(positions, size)` yields those columns, about `size` rows at a time. Labels are listed
    under the stored names. `decimal` is the mark that the first rows show, and `layout` says
    where in the file the table was found.
    """

    names: Sequence[Any]
    chunks: Callable[[Sequence[int], int | None], Iterator[Chunk]]
    labels: Mapping[Any, str | None] = field(default_factory=dict)
    value_labels: Mapping[Any, Mapping[Any, str]] = field(default_factory=dict)
    decimal: str | None = None
    layout: str = ""


def open_frame(frame: pd.DataFrame) -> Source:
    bare = pd.DataFrame(frame).reset_index(drop=True)

    def chunks(positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        yield [bare.iloc[:, j] for j in positions]

    typed = [cell for cell in bare.head(100).to_numpy(object).flat if isinstance(cell, str)]
    mark = notation.decimal_mark(pd.Series(typed, dtype="string"))
    labels, value_labels = (frame.attrs.get(key, {}) for key in ("labels", "value_labels"))
    return Source(list(frame.columns), chunks, labels, value_labels, mark)


def open_parquet(path: Path) -> Source:
    schema = pyarrow.parquet.read_schema(path)

    def chunks(positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        names = [schema.names[j] for j in positions]
        with pyarrow.parquet.ParquetFile(path) as file:
            for part in file.iter_batches(size, columns=names) if size else [file.read(names)]:
                yield [part[name].to_pandas(date_as_object=False) for name in names]

    stored = (schema.pandas_metadata or {}).get("attributes", {})
    return Source(schema.names, chunks, stored.get("labels", {}), stored.get("value_labels", {}))


def open_statistical(path: Path, encoding: str | None) -> Source:
    """Stata, SPSS or SAS. The library turns every declared missing code into a gap."""
    read = STATISTICAL[path.suffix.lower()]
    options = {"encoding": encoding} if encoding and read is not pyreadstat.read_por else {}
    about = read(path, metadataonly=True, **options)[1]

    def chunks(positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        names = [about.column_names[j] for j in positions]
        for offset in count(0, size or 0):
            part = read(path, usecols=names, row_offset=offset, row_limit=size or 0, **options)[0]
            if len(part):
                yield [part[name] for name in names]
            if size is None or len(part) < size:
                return

    value_labels = about.variable_value_labels
    # SAS keeps value labels in a catalog of their own.
    for catalog in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
        if read is pyreadstat.read_sas7bdat and catalog.is_file():
            formats = pyreadstat.read_sas7bcat(catalog, encoding)[1].value_labels
            value_labels = {k: formats.get(each, {}) for k, each in about.variable_to_label.items()}
    return Source(about.column_names, chunks, about.column_names_to_labels, value_labels)
