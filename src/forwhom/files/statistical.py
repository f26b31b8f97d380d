"""Stata, SPSS and SAS files. The library turns every declared missing code into a gap."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pyreadstat

from forwhom.files.dates import clock_of, format_name
from forwhom.files.source import Chunk, Source

STATISTICAL: dict[str, tuple[str, Any]] = {
    ".dta": ("Stata", pyreadstat.read_dta),
    ".sav": ("SPSS", pyreadstat.read_sav),
    ".zsav": ("SPSS", pyreadstat.read_sav),
    ".por": ("SPSS", pyreadstat.read_por),
    ".sas7bdat": ("SAS", pyreadstat.read_sas7bdat),
    ".xpt": ("SAS", pyreadstat.read_xport),
}


def open_statistical(path: Path, encoding: str | None) -> Source:
    program, read = STATISTICAL[path.suffix.lower()]
    # The library knows only some formats of dates, and drops the days of a duration.
    options: dict[str, Any] = {"disable_datetime_conversion": True}
    if encoding and read is not pyreadstat.read_por:
        options["encoding"] = encoding
    about = read(path, metadataonly=True, **options)[1]

    def chunks(positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        names = [about.column_names[j] for j in positions]
        for offset in count(0, size or 0):
            part = read(path, usecols=names, row_offset=offset, row_limit=size or 0, **options)[0]
            if len(part):
                yield [part[name] for name in names]
            if size is None or len(part) < size:
                return

    displays = about.original_variable_types
    value_labels = about.variable_value_labels
    if program == "SAS":
        value_labels = _from_catalog(path, displays, encoding)
    return Source(
        about.column_names,
        chunks,
        about.column_names_to_labels,
        value_labels,
        clocks={name: clock_of(program, display) for name, display in displays.items()},
        n_rows=about.number_rows,
    )


def _from_catalog(path: Path, displays: Mapping[str, str | None], encoding: str | None) -> dict:
    """SAS keeps value labels in a file of their own, under the names of the columns' formats."""
    for catalog in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalog.is_file():
            stored = pyreadstat.read_sas7bcat(catalog, encoding)[1].value_labels
            formats = {format_name(name): labels for name, labels in stored.items()}
            return {k: formats.get(format_name(each or ""), {}) for k, each in displays.items()}
    return {}
