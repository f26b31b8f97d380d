"""forwhom demo."""

from pathlib import Path

import typer

from forwhom.cli.common import Out, Overwrite
from forwhom.cli.studies import run_study
lazy from forwhom.data import examples, heart


def command(out: Out = Path("forwhom-demo"), overwrite: Overwrite = False) -> None:
    """Run three example studies on public data that come with forwhom.

    The first asks how quitting smoking changes weight, in the NHANES I Epidemiologic Follow-up
    Study. The second, in the subfolder "hazard", models a risk that changes over time. The third,
    in "emulate", asks what an early heart transplant does, without the bias of immortal time.
    """
    typer.echo(
        "An example from Hernán and Robins, Causal Inference: What If, on NCHS data. Its only\n"
        "outcome is weight, so it is no guide to whether anyone should quit smoking.\n"
    )
    run_study("analyze", examples.NHEFS, examples.NHEFS_STUDY, out, overwrite=overwrite)
    typer.echo()
    run_study("hazard", heart.HEART, heart.HEART_STUDY, out / "hazard", overwrite=overwrite)
    typer.echo()
    run_study("emulate", heart.HEART, heart.HEART_TRIAL, out / "emulate", overwrite=overwrite)
