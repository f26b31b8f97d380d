"""A table with a row for each person or spell, written as CSV or Parquet."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from forwhom.core.errors import InputError
from forwhom.report.tables import as_text

_WRITERS = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"--out is {path}. Name a file that ends in .csv or .parquet.")


def write_parts(file: BinaryIO, parts: Iterable[pd.DataFrame], suffix: str) -> None:
    """Write at least one part, all with the same columns."""
    is_csv = suffix.lower() == ".csv"
    frames = (_harmless(part) if is_csv else part for part in parts)
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with _WRITERS[suffix.lower()](file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _harmless(part: pd.DataFrame) -> pd.DataFrame:
    """With no text that a spreadsheet would run as a formula."""
    part = part.rename(columns=as_text)
    for name, cells in part.select_dtypes(["string", "category"]).items():
        part[name] = cells = cells.astype("string")
        risky = ~cells.str.match(r"\w|-?[\d.]+$|$").fillna(True)
        part.loc[risky, name] = cells[risky].map(as_text)
    return part
