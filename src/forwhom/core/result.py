"""What every result offers: a table, a readable repr and, where one exists, a figure."""

from typing import Any

import pandas as pd


class Result:
    """Base of the frozen result dataclasses. Declare them with `repr=False, eq=False`."""

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the report's figure of this result and return the matplotlib axes."""
        from forwhom.report.plots import plot

        return plot(self, ax, **options)

    def __repr__(self) -> str:
        table = self.to_frame().to_string(float_format="{:.4g}".format, max_rows=30)
        return f"{type(self).__name__}\n{table}"
