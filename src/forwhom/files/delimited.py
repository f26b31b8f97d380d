"""Delimited text, which may be compressed."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from forwhom.core.errors import InputError
from forwhom.files import notation
from forwhom.files.header import Header, filled, refuse_totals
from forwhom.files.reading import Reading
from forwhom.files.source import HEAD_ROWS, Chunk, Source

BLOCK_BYTES = 4 << 20
_SAMPLED_BYTES = 32 << 20
# Among more encodings than these, a table's few accents are too little to go by.
_ENCODINGS = {"ascii": "UTF-8", "utf-8": "UTF-8", "utf-8-sig": "UTF-8", "cp1252": "Windows-1252"}
_ENCODINGS |= {"utf-16": "UTF-16", "utf-16-le": "UTF-16LE", "utf-16-be": "UTF-16BE"}


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        names = [name for name in names if not name.endswith("/")]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unzip it and name the table.")
        return archive.open(names[0])


OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def _bytes(path: Path) -> Any:
    opener = OPENERS.get(path.suffix.lower())
    return opener(path) if opener else path.open("rb")


def open_text(path: Path, reading: Reading, sought: Collection[str]) -> Source:
    encoding = reading.encoding or _encoding(path)
    with io.TextIOWrapper(_bytes(path), encoding) as text:
        lines = list(islice(text, HEAD_ROWS + (reading.header_row or 0)))
        is_whole = not text.read(1)
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    delimiter = _delimiter(lines, reading.delimiter)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    header = Header.find(rows, reading.header_row, sought)
    body = [row for row in rows[header.last + 1 :] if filled(row)]
    names = _names(rows[header.names], body, path)
    layout = _Layout(path, encoding, delimiter, ends[header.last], len(names))
    notes = header.notes
    if not reading.encoding and encoding == "Windows-1252":
        notes.append("The file was read as Windows-1252. If accents look wrong, set --encoding.")
    return Source(
        names,
        layout.chunks if body or not is_whole else lambda positions, size: iter(()),
        notes={"": notes},
        decimal=notation.decimal_mark(body),
        semicolons=delimiter == ";",
        is_typed=False,
        layout=f"fields separated by {delimiter!r}, {header.layout}, encoding {encoding}",
    )


def _encoding(path: Path) -> str:
    with _bytes(path) as stream:
        sample = stream.read(_SAMPLED_BYTES)
    found = chardet.detect(
        sample,
        max_bytes=_SAMPLED_BYTES,
        include_encodings=_ENCODINGS,
        prefer_superset=False,
        compat_names=False,
    )["encoding"]
    if found is None:
        raise InputError(
            f"{path} could not be read as text. If it is text, name its --encoding. If not, give "
            "its name the ending of its format."
        )
    return _ENCODINGS[found]


def _names(header: list[str], body: list[list[str]], path: Path) -> list[str]:
    """A name for each field of the rows, which may be empty."""
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(header)
    if filled(header[width:]) or width - len(header) > 1:
        raise InputError(
            f"The header of {path} has {len(header)} fields, but its rows have {width}. "
            "Name the header with --header-row, or the separator with --delimiter."
        )
    if width > len(header) and any(row[-1].strip() for row in body):
        return ["", *header]  # R's write.table gives its row names no heading
    return [*header, ""][:width]


def _delimiter(lines: list[str], given: str | None) -> str:
    """The separator that gives the most rows of one width."""
    if given is not None:
        given = "\t" if given in ("tab", "\\t") else given
        if len(given) != 1 or not given.isascii() or given in '"\r\n':
            raise InputError(f"--delimiter is {given!r}. Give one character such as ';', or 'tab'.")
        return given

    def agreeing(delimiter: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter))
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max("\t;|,", key=agreeing)


class _Layout:
    """Where the cells of a delimited file are."""

    def __init__(self, path: Path, encoding: str, delimiter: str, skip: int, width: int) -> None:
        self.path, self.encoding, self.delimiter = path, encoding, delimiter
        self.skip, self.width = skip, width

    def chunks(self, positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        """Every cell as text, so that no chunk decides a column's type."""
        first = None
        for batch in self._batches():
            if len(batch := _without_empty_rows(batch)):
                first = batch.column(0)
                self._refuse_swallowed_rows(batch)
                yield [pd.Series(pd.arrays.ArrowExtensionArray(batch[j])) for j in positions]
        if first is not None:
            refuse_totals(first[-20:].to_pylist())

    def _refuse_swallowed_rows(self, batch: pa.RecordBatch) -> None:
        """A stray quote makes one cell of all the rows up to the next, and no row looks ragged."""
        for column in batch.columns:
            if not (np.frombuffer(column.buffers()[2] or b"", np.uint8) == ord("\n")).any():
                continue
            cells = pc.utf8_rtrim_whitespace(column)
            lines, marks = (pc.count_substring(cells, c).to_numpy() for c in ("\n", self.delimiter))
            if (whole_rows := (lines > 0) & (marks == lines * (self.width - 1))).any():
                raise InputError(
                    f"A quote in {self.path} is not closed, and runs over the rows that follow: "
                    f"{cells[int(whole_rows.argmax())].as_py()[:60]!r}. Close or delete it."
                )

    def _batches(self) -> Iterator[pa.RecordBatch]:
        ragged = []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f' \t\x1a"{self.delimiter}'):
                return "skip"
            ragged.append(row)
            return "error"

        names = [str(j) for j in range(self.width)]
        with _bytes(self.path) as stream:
            try:
                yield from pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,
                        block_size=BLOCK_BYTES,
                        skip_rows=self.skip,
                        column_names=names,
                        encoding=self.encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.delimiter,
                        newlines_in_values=True,
                        invalid_row_handler=on_ragged,
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
            except pa.ArrowInvalid as error:
                if not ragged:
                    raise
                raise InputError(
                    f"Row {ragged[0].number} of {self.path} has {ragged[0].actual_columns} "
                    f"fields where the others have {self.width}: {ragged[0].text[:60]!r}. "
                    f"Correct or delete that row. A value that holds {self.delimiter!r} "
                    "needs quotes, with no space before them."
                ) from error


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = np.ones(len(batch), bool)
    for column in batch.columns:
        empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        if not empty.any():
            return batch
    return batch.filter(~empty)
