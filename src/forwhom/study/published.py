"""What every finished study offers, given its report."""

import os
from pathlib import Path
from typing import Any

from forwhom.report.blocks import Report
from forwhom.report.plots import plot_figure
from forwhom.study.output import write_output
from forwhom.study.study_file import StudyFile


class Published:
    """A subclass supplies `source`, `report` and `to_dict`. Declare it with `repr=False`."""

    source: StudyFile

    @property
    def report(self) -> Report:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """What results.json holds, before small counts are withheld."""
        raise NotImplementedError

    def save(self, out: str | os.PathLike) -> Path:
        """Write the output folder, which holds aggregates only."""
        return write_output(out, self.report, self.to_dict(), self.source)

    def plot(self, name: str, ax: Any = None) -> Any:
        """One of the report's figures, by the name of its file, as matplotlib axes."""
        return plot_figure(self.report, name, ax)

    def summary(self) -> str:
        return self.report.summary()

    def __repr__(self) -> str:
        return self.summary()
