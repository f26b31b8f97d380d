"""forwhom analyze."""

from typing import Any

from forwhom.cli.common import File, Out, Overwrite, SaveModel, with_options
from forwhom.cli.studies import run_study
from forwhom.study.options import AnalyzeOptions


@with_options(AnalyzeOptions)
def command(
    file: File,
    out: Out,
    options: dict[str, Any],
    save_model: SaveModel = None,
    overwrite: Overwrite = False,
) -> None:
    """Estimate a treatment's effect, find who benefits, and write the report.

    Name as covariates only what was known before treatment. For example:

    \b
      forwhom analyze patients.csv --treatment statin --outcome stroke --better lower \\
          --covariates age,sex,smoker --out results
    """
    run_study("analyze", file, options, out, save_model, overwrite)
