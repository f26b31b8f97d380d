"""The forwhom command."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

from forwhom.core.errors import ForwhomError, ForwhomWarning, InputError
from forwhom.core.flags import naming_flags
from forwhom.core.version import VERSION
lazy from forwhom.cli.common import EachFlagOnce, with_scheduler

# Each is the `command` of the module of that name, which is imported only when it is called for.
COMMANDS = {
    "demo": "Run three example studies on public data.",
    "analyze": "Estimate a treatment's effect, and find who benefits.",
    "scan": "Search for subgroups that respond unusually.",
    "hazard": "Model risk over time, with covariates that change.",
    "emulate": "Compare strategies of a treatment that starts and stops.",
    "timeline": "Join people and their dated records into start-stop rows.",
    "predict": "Apply a saved model to new people.",
    "describe": "Show how each column of a file is read.",
    "run": "Repeat a study from its study.toml.",
}
INPUT_FAULT, INTERRUPTED = 2, 130
_SIGNALLED = 128  # a shell reports this plus the number of the signal


def start() -> NoReturn:
    """The installed command."""
    for name in ("SIGTERM", "SIGHUP"):  # nohup has chosen to ignore the second
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _stop)
    status = main()
    if status > _SIGNALLED:
        os._exit(status)  # all is tidied away, and a task in hand is not worth waiting for
    sys.exit(status)


def _stop(number: int, frame: Any) -> NoReturn:
    """Unwind as Ctrl-C does, so that no half-written file of patients' rows stays behind."""
    raise SystemExit(_SIGNALLED + number)


@naming_flags()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with warnings.catch_warnings(action="always", category=ForwhomWarning):
            warnings.showwarning = partial(_show_warning, set())
            _app(arguments[0])(arguments, prog_name="forwhom")
    except ForwhomError as error:
        typer.echo(f"Error: {error}", err=True)
        return INPUT_FAULT if isinstance(error, InputError) else 1
    except MemoryError:
        typer.echo("Error: out of memory. Use fewer rows or covariates, or fewer --jobs.", err=True)
        return 1
    except (KeyboardInterrupt, SystemExit) as stop:
        status = int(getattr(stop, "code", INTERRUPTED) or 0)
        if status > _SIGNALLED:
            typer.echo("Stopped. No output was left half written.", err=True)
        return status
    return 0


def _app(chosen: str) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_forwhom)
    for name, summary in COMMANDS.items():
        if name == chosen:
            app.command(name, cls=EachFlagOnce, short_help=summary)(_load(name))
        else:
            app.command(name, short_help=summary)(lambda: None)
    return app


def _load(name: str) -> Callable[..., None]:
    command = import_module(f"forwhom.cli.{name}").command
    return command if name in ("demo", "describe", "timeline") else with_scheduler(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"forwhom {VERSION}")
        raise typer.Exit


def _forwhom(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """What works, for whom, and when: from a table of patients to a report."""


def _show_warning(
    seen: set[str], message: Any, category: type[Warning], *where: Any, **more: Any
) -> None:
    """Each is shown once, though every fold of every model may raise it."""
    label = "Note" if issubclass(category, ForwhomWarning) else category.__name__
    if (text := f"{label}: {message}") not in seen:
        typer.echo(text, err=True)
    seen.add(text)
