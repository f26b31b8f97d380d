"""forwhom describe."""

from typing import Any

import typer

from forwhom.cli.common import File, with_options
from forwhom.files.reading import Reading
lazy from forwhom.study.describe import describe


@with_options(Reading)
def command(file: File, options: dict[str, Any]) -> None:
    """Show how each column of a file is read: as a number, a category or a date.

    Under the table is what may need an option, such as text among numbers. The same options work
    in every other command.
    """
    found = describe(file, **options)
    size = f"{found.attrs['rows']:,} rows, {len(found):,} columns"
    typer.echo(f"{file}: {', '.join(filter(None, [size, found.attrs['layout']]))}\n")
    width = min(max(6, *map(len, found.index)), 30)
    typer.echo(f"{'Column':{width}}  {'Read as':10}  {'Missing':>9}  Values")
    counts = found["missing"].astype(object).map(lambda n: f"{n:,}", na_action="ignore").fillna("")
    for (name, row), missing in zip(found.iterrows(), counts, strict=True):
        label = f"  [{row['label']}]" if row["label"] else ""
        line = f"{name:{width}}  {row['read as']:10}  {missing:>9}  {row['values']}{label}"
        typer.echo(line.rstrip())
    for note in found.attrs["notes"]:
        typer.echo(f"\n{note}")
    for name, note in found["note"][found["note"] != ""].items():
        typer.echo(f"\n{name}: {note}")
