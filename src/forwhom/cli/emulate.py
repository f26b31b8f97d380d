"""forwhom emulate."""

from typing import Any

from forwhom.cli.common import File, Out, Overwrite, with_options
from forwhom.cli.studies import run_study
from forwhom.study.emulate_options import EmulateOptions


@with_options(EmulateOptions)
def command(file: File, out: Out, options: dict[str, Any], overwrite: Overwrite = False) -> None:
    """Compare strategies of a treatment that starts and stops, and find for whom they work.

    It reads the layouts that hazard reads, and what timeline writes. For example:

    \b
      forwhom emulate rows.parquet --id patient --start start --stop stop --event died \\
          --treatment statin --covariates age,ldl,sbp --better lower --horizon 1800 \\
          --strategies 'never,always,when ldl >= 4' --out results
    """
    run_study("emulate", file, options, out, overwrite=overwrite)
