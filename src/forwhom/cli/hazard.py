"""forwhom hazard."""

from typing import Any

from forwhom.cli.common import File, Out, Overwrite, SaveModel, with_options
from forwhom.cli.studies import run_study
from forwhom.study.hazard_options import HazardOptions


@with_options(HazardOptions)
def command(
    file: File,
    out: Out,
    options: dict[str, Any],
    save_model: SaveModel = None,
    overwrite: Overwrite = False,
) -> None:
    """Model the risk of an event over time, with covariates that change.

    For example, with a row for each stretch of a person's follow-up:

    \b
      forwhom hazard visits.csv --id patient --start start --stop stop --event died \\
          --covariates age,bilirubin,albumin --out results
    """
    run_study("hazard", file, options, out, save_model, overwrite)
