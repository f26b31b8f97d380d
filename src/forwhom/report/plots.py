"""`result.plot()`: the report's figure of any result, on matplotlib axes."""

import pkgutil
from collections.abc import Callable
from functools import cache, singledispatch
from importlib import import_module
from pathlib import Path
from typing import Any

lazy from matplotlib import pyplot

from forwhom.core.errors import ForwhomError, InputError
from forwhom.report.blocks import Figure, Report
from forwhom.report.style import journal


@singledispatch
def _draw(result: Any, ax: Any, **options: Any) -> Any:
    raise ForwhomError(f"{type(result).__name__} has no figure. Use to_frame() for its table.")


def draws(kind: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register `function(result, ax, **options)` as the figure of this kind of result."""
    return _draw.register(kind)


@cache
def _register_all() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")


def plot(result: Any, ax: Any = None, **options: Any) -> Any:
    """Draw on `ax`, or on a new pyplot figure, and return the axes."""
    _register_all()
    return _on_axes(lambda ax: _draw(result, ax, **options), ax)


def plot_figure(report: Report, name: str, ax: Any = None) -> Any:
    """Draw one of a report's figures, named as its file in figures/ is."""
    figures = report.named(Figure)
    if name not in figures:
        raise InputError(f"There is no figure {name!r}. Choose from: {', '.join(figures)}.")
    figure = figures[name]
    return _on_axes(figure.draw, ax, (figure.width, figure.height + 0.2))


def _on_axes(draw: Callable[[Any], Any], ax: Any = None, size: Any = (6.8, 3.6)) -> Any:
    """Run a drawing in the report's style. One made of panels returns the list of their axes."""
    # Outside the style's block: the first figure starts a notebook's display, whose settings the
    # end of that block would undo.
    figure = pyplot.figure(figsize=size, layout="constrained") if ax is None else ax.figure
    with journal():
        ax = figure.add_subplot() if ax is None else ax
        others = [each for each in figure.axes if each is not ax]
        draw(ax)
    return ax if ax in figure.axes else [each for each in figure.axes if each not in others]
