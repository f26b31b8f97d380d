"""forwhom run."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from forwhom.cli.common import Overwrite, SaveModel
from forwhom.cli.studies import run_study
from forwhom.core.errors import ForwhomWarning
from forwhom.study.study_file import StudyFile
lazy from forwhom.study.output import is_untouched


def command(
    study_file: Annotated[
        Path, typer.Argument(metavar="STUDY.toml", help="A study file, or the folder with it.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write here, not beside the study file.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Analyse this, not the file recorded.")
    ] = None,
    save_model: SaveModel = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Threads to use, which changes no number.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Repeat a study from its study.toml. The same data give the same numbers."""
    path = study_file / "study.toml" if study_file.is_dir() else study_file
    study = StudyFile.read(path)
    file = data or study.verified_data()
    for reason in study.differences(file):
        warnings.warn(f"{reason} The numbers may differ.", ForwhomWarning, stacklevel=1)
    options = study.options | ({} if jobs is None else {"jobs": jobs})
    out = out or path.parent
    # A study may renew its own results, such as after its data were corrected.
    is_renewal = path.resolve() == out.resolve() / "study.toml" and study.is_about(file)
    overwrite = overwrite or (is_renewal and is_untouched(out))
    run_study(study.command, file, options, out, save_model, overwrite)
