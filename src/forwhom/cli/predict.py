"""forwhom predict."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forwhom.cli.common import File, progress, with_options
from forwhom.study.predict_options import PredictOptions
lazy from forwhom.study.predict import predict


@with_options(PredictOptions)
def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from --save-model.")],
    file: File,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    options: dict[str, Any],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace predictions that have been edited.")
    ] = False,
) -> None:
    """Apply a saved model to new people, and write one row of answers for each.

    Columns are matched by name, and the file may be larger than memory. Categories that the model
    never saw, and values outside its training range, are counted. For example:

    \b
      forwhom predict model.fw new.csv --id patient --out effects.csv
    """
    with progress():
        predicted = predict(model, file, out, overwrite=overwrite, **options)
    typer.echo(f"{predicted.summary()}\n\nPredictions: {out}")
