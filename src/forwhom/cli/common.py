"""What the commands share: flags made from an options model, and progress on the terminal."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from rich import progress as bars
from rich.console import Console
from typer.core import TyperCommand

from forwhom.core.cluster import connected
from forwhom.core.errors import InputError
from forwhom.core.progress import listening
from forwhom.core.signatures import choices_of, ordered_fields
from forwhom.files.reading import Reading
from forwhom.study.options import split_names

Command = Callable[..., None]
# Lists whose items are free text, which keeps its commas.
_ONE_AT_A_TIME = ("recode", "label")

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, TSV, Excel, Parquet, Stata, SPSS or SAS.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report and its files.")]
SaveModel = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Keep the fitted model, for forwhom predict.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a different study, or edited outputs, there.")
]
_Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler to send the work, and so the data, to."),
]


class EachFlagOnce(TyperCommand):
    """Of two values for one option, the library would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            takes_one = not (option.multiple or getattr(option, "is_flag", False))
            if takes_one and given.count(option) > 1:
                raise InputError(f"{option.opts[0]} is given twice. It takes one value: keep one.")
        return super().parse_args(ctx, args)


def with_options(model: type[BaseModel]) -> Callable[[Command], Command]:
    """Give a command a flag for each of the model's fields. Those used arrive in `options`."""
    fields = model.model_fields

    def decorate(function: Command) -> Command:
        @wraps(function)
        def command(**given: Any) -> None:
            typed = {name: given.pop(name) for name in fields}
            options = {k: _value(k, each) for k, each in typed.items() if each not in (None, [])}
            function(**given, options=options)

        own = [
            each.replace(kind=each.KEYWORD_ONLY)
            for each in inspect.signature(function).parameters.values()
            if each.name != "options"
        ]
        flags = [_flag(name, field) for name, field in ordered_fields(model).items()]
        return _declare(command, sorted([*flags, *own], key=_place))

    return decorate


def with_scheduler(function: Command) -> Command:
    """Give a command --scheduler. Where work runs changes no number, so it is no study option."""

    @wraps(function)
    def command(scheduler: str | None, **given: Any) -> None:
        with connected(scheduler):
            function(**given)

    kind = inspect.Parameter.KEYWORD_ONLY
    flag = inspect.Parameter("scheduler", kind, default=None, annotation=_Scheduler)
    return _declare(command, [*inspect.signature(function).parameters.values(), flag])


def _declare(command: Command, parameters: list[inspect.Parameter]) -> Command:
    """typer reads a command's flags from its signature."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def _place(parameter: inspect.Parameter) -> tuple[bool, bool]:
    return parameter.default is not parameter.empty, parameter.name in Reading.model_fields


def _value(name: str, typed: Any) -> Any:
    """A list may be given at once or by repeating the flag."""
    if isinstance(typed, list) and name not in _ONE_AT_A_TIME:
        return [each for text in typed for each in split_names(text)]
    return typed


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values other than numbers stay text here, and the model checks them."""
    kinds = [field.annotation, *get_args(field.annotation)]
    choices = [str(choice) for choice in choices_of(field)]
    text, flag = field.description or "", f"--{name.replace('_', '-')}"
    kind: Any = str
    metavar = "|".join(choices) or ("COL" if text.startswith("Column") else "VALUE")
    if get_origin(field.annotation) in (list, dict):
        kind, metavar = list[str], "VALUE" if name in _ONE_AT_A_TIME else "A,B"
    elif set(kinds[1:] or kinds) <= {int, float, type(None)}:
        kind, metavar = int if int in kinds else float, "N"
    elif field.annotation is bool:
        kind, flag = bool, f"{flag}/--no-{flag[2:]}" if field.default else flag
    if not field.is_required() and field.default not in (None, [], {}) and kind is not bool:
        default = ",".join(field.default) if isinstance(field.default, list) else field.default
        text += f"  [default: {default}]"
    option = typer.Option(flag, help=text, metavar=None if kind is bool else metavar)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() else None,
        annotation=Annotated[kind | None, option],
    )


@contextmanager
def progress() -> Iterator[None]:
    """Show the step in hand, with its time left. In a log, each step gets one line."""
    console = Console(stderr=True)
    display = bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=5,
        disable=not console.is_interactive,
    )
    task, seen = display.add_task("Starting", total=None), set()

    def show(label: str, done: int, total: int) -> None:
        current = display.tasks[0]
        if label != current.description or done < current.completed:
            display.reset(task, description=label)
        display.update(task, completed=done, total=total)
        if not console.is_interactive and label not in seen:
            typer.echo(label, err=True)
        seen.add(label)

    with display, listening(show):
        yield
