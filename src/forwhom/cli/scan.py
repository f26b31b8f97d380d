"""forwhom scan."""

from typing import Any

from forwhom.cli.common import File, Out, Overwrite, with_options
from forwhom.cli.studies import run_study
from forwhom.study.scan_options import ScanOptions


@with_options(ScanOptions)
def command(file: File, out: Out, options: dict[str, Any], overwrite: Overwrite = False) -> None:
    """Search for subgroups in which one or more treatments act differently, and test them.

    Name as covariates only what was known before treatment. For example:

    \b
      forwhom scan patients.csv --treatment statin,aspirin --outcome stroke --better lower \\
          --covariates age,sex,smoker --out results
    """
    run_study("scan", file, options, out, overwrite=overwrite)
