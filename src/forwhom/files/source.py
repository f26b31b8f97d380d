"""What every format is opened as, and the formats that hold typed columns: frames and Parquet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet

from forwhom.files import notation
from forwhom.files.columns import from_arrow
from forwhom.files.dates import Clock

HEAD_ROWS = 1_000
Chunk = list[pd.Series]


@dataclass(frozen=True)
class Source:
    """A table whose cells are still as they were stored.

    `chunks(positions, size)` yields those columns, about `size` rows at a time. Labels, clocks and
    `notes` are listed under the stored names, and notes on the whole file under "". `decimal` is
    the mark that the first rows show, and `layout` says where in the file the table was found.
    Text and workbooks are not `is_typed`: their dates may have lost their format.
    """

    names: Sequence[Any]
    chunks: Callable[[Sequence[int], int | None], Iterator[Chunk]]
    labels: Mapping[Any, str | None] = field(default_factory=dict)
    value_labels: Mapping[Any, Mapping[Any, str]] = field(default_factory=dict)
    clocks: Mapping[Any, Clock | None] = field(default_factory=dict)
    notes: Mapping[Any, Sequence[str]] = field(default_factory=dict)
    n_rows: int | None = None
    decimal: str | None = None
    semicolons: bool = False
    is_typed: bool = True
    layout: str = ""


def open_frame(frame: pd.DataFrame) -> Source:
    bare = pd.DataFrame(frame).reset_index(drop=True)

    def chunks(positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        yield [bare.iloc[:, j] for j in positions]

    return Source(
        list(frame.columns),
        chunks,
        labels=frame.attrs.get("labels", {}),
        value_labels=frame.attrs.get("value_labels", {}),
        notes=notes if isinstance(notes := frame.attrs.get("assumed"), Mapping) else {},
        n_rows=len(frame),
        decimal=notation.decimal_mark(bare.head(100).to_numpy(object).tolist()),
    )


def open_parquet(path: Path) -> Source:
    def opened() -> Any:
        # Nanoseconds end in 2262, and the year 9999 would wrap around to 1816.
        return pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit="us")

    with opened() as file:
        schema, n_rows = file.schema_arrow, file.metadata.num_rows

    def chunks(positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        names = [schema.names[j] for j in positions]
        with opened() as file:
            for part in file.iter_batches(size, columns=names) if size else [file.read(names)]:
                yield [from_arrow(part[name]) for name in names]

    stored = (schema.pandas_metadata or {}).get("attributes", {})
    labels, value_labels = (stored.get(key, {}) for key in ("labels", "value_labels"))
    return Source(schema.names, chunks, labels, value_labels, n_rows=n_rows)
