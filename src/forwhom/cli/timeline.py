"""forwhom timeline."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forwhom.cli.common import Overwrite, progress, with_options
from forwhom.study.timeline_options import TimelineOptions
lazy from forwhom.study.timeline import summary, timeline


def _tables(meaning: str) -> Any:
    return typer.Option(metavar="[NAME=]FILE", help=f"{meaning} Repeat it for more tables.")


@with_options(TimelineOptions)
def command(
    people: Annotated[Path, typer.Argument(metavar="PEOPLE", help="A table with a row a person.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    options: dict[str, Any],
    measurements: Annotated[list[str] | None, _tables("Values that hold until the next.")] = None,
    events: Annotated[list[str] | None, _tables("Diagnoses, which switch a flag on.")] = None,
    episodes: Annotated[list[str] | None, _tables("Prescriptions, which start and end.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Join people and long tables of their records into start-stop rows, for hazard and emulate.

    Values from before entry become the baseline. Values are carried forward, and never back. A
    table that holds one kind of record needs no --name if it is given as NAME=FILE. For example:

    \b
      forwhom timeline people.csv --id patient --entry entered --stop left --event died \\
          --measurements labs.csv --episodes statin=prescriptions.csv \\
          --time date --name test --supply days --gap 30 --out rows.parquet
    """
    with progress():
        rows = timeline(
            people,
            measurements=measurements,
            events=events,
            episodes=episodes,
            out=out,
            overwrite=overwrite,
            **options,
        )
    typer.echo(f"{summary(rows)}\n\nRows: {out}")
