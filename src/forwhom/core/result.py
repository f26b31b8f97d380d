"""What every result offers: a table, a short display and, where one exists, a figure."""

from html import escape
from typing import Any

import pandas as pd

lazy from forwhom.report.plots import plot

SHOWN_ROWS = 30
_digits = "{:.4g}".format


class Result:
    """Base of the frozen result dataclasses. Declare them with `repr=False, eq=False`."""

    def to_frame(self) -> pd.DataFrame:
        """The result as a table."""
        raise NotImplementedError

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the report's figure of this result and return the matplotlib axes."""
        return plot(self, ax, **options)

    def __repr__(self) -> str:
        table = self.to_frame().to_string(float_format=_digits, max_rows=SHOWN_ROWS, max_cols=20)
        return f"{type(self).__name__}\n{table}"

    def _repr_html_(self) -> str:
        return html_table(type(self).__name__, self.to_frame())


def html_table(title: str, frame: pd.DataFrame) -> str:
    """A notebook's display of a table. A long one loses its middle."""
    with pd.option_context("display.max_colwidth", None):
        table = frame.to_html(float_format=_digits, max_rows=SHOWN_ROWS, max_cols=20, border=0)
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{table}</div>'
