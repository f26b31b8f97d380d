"""The way from a command to a study's output folder."""

import shutil
import textwrap
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

import forwhom
from forwhom.cli.common import progress
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.study.study_file import StudyFile
lazy from forwhom.core.model_file import check_model_path
lazy from forwhom.study.output import reserved

# The modules of each study's options, and its class there. The study is study.<name>.<name>.
_OPTIONS = {
    "analyze": ("options", "AnalyzeOptions"),
    "scan": ("scan_options", "ScanOptions"),
    "hazard": ("hazard_options", "HazardOptions"),
    "emulate": ("emulate_options", "EmulateOptions"),
}


def run_study(
    command: str,
    file: Path,
    options: dict[str, Any],
    out: Path,
    save_model: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Refuse whatever can be refused at once, then run the study and write it out."""
    if command not in _OPTIONS:
        raise InputError(f"There is no study {command!r}. Choose from: {', '.join(_OPTIONS)}.")
    module, name = _OPTIONS[command]
    checked = getattr(import_module(f"forwhom.study.{module}"), name).parse(options)
    if save_model is not None:
        _check_model_path(command, save_model, out)

    with progress(), reserved(out, StudyFile.of(command, checked, file), overwrite):
        result = getattr(import_module(f"forwhom.study.{command}"), command)(file, **options)
        model = save_model and result.model  # A study without one is refused before any writing.
        result.save(out, overwrite)
    _show(result.summary())
    typer.echo(f"\nReport: {out / 'report.html'}")
    if save_model is not None:
        forwhom.save(model, save_model)
        typer.echo(f"Model:  {save_model}")


def _show(summary: str) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    for line in summary.splitlines():
        indent = line[: len(line) - len(line.lstrip())]
        typer.echo(textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False))


def _check_model_path(command: str, path: Path, out: Path) -> None:
    if command in ("scan", "emulate"):
        raise InputError(f"forwhom {command} fits no model to save. Leave out --save-model.")
    check_model_path(path)
    if out.resolve() in path.resolve().parents:
        advice = "The model will be in the output folder. Take it out before you share the folder."
        warnings.warn(advice, ForwhomWarning, stacklevel=1)
