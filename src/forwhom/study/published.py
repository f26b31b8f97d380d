"""What every finished study offers, given its report."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any

import pandas as pd

from forwhom.core.questions import noting
from forwhom.core.result import html_table
from forwhom.report.blocks import Bullets, Figure, Question, Report, Section
from forwhom.report.checklist import checklist_section
from forwhom.report.plots import plot_figure
from forwhom.study.output import write_output
from forwhom.study.study_file import StudyFile


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Noted:
    notes: tuple[str, ...] = ()


def keeps_notes[**P, S: _Noted](run: Callable[P, S]) -> Callable[P, S]:
    """Decorate the function that runs a study, so that its result has the `notes` of the run."""

    @wraps(run)
    def noted(*arguments: P.args, **options: P.kwargs) -> S:
        with noting() as notes:
            study = run(*arguments, **options)
        return replace(study, notes=tuple(notes))

    return noted


class Published(_Noted):
    """A subclass supplies `source`, `report` and `to_dict`. Declare it with `repr=False`."""

    source: StudyFile

    @property
    def report(self) -> Report:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """What results.json holds, before small counts are withheld."""
        raise NotImplementedError

    def save(self, out: str | os.PathLike, overwrite: bool = False) -> Path:
        """Write the output folder, which holds aggregates only.

        Parameters
        ----------
        out : path
            The folder. It may hold this same study already.
        overwrite : bool
            Whether to replace a different study there, or outputs that have been edited.
        """
        results = {**self.to_dict(), "notes": self.notes}
        return write_output(out, self._complete_report(), results, self.source, overwrite)

    def plot(self, name: str | None = None, ax: Any = None) -> Any:
        """One of the report's figures as matplotlib axes. With no name, a list of them."""
        if name is None:
            return list(self.report.named(Figure))
        return plot_figure(self.report, name, ax)

    def summary(self) -> str:
        """The question and its answers, as plain text."""
        return self._complete_report().summary()

    def _complete_report(self) -> Report:
        sections = list(self.report.sections)
        if notes := self.notes:
            title, blocks = "What was assumed?", [Bullets(notes)]
            sections.append(Section("notes", title, blocks, notes, (), Question.TRUST, detail=True))
        return replace(self.report, sections=[*sections, checklist_section(sections)])

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        answers = {name: " ".join(each) for name, each in self._complete_report().answers().items()}
        return html_table(self.report.title, pd.DataFrame({"": answers}))

    def __getstate__(self) -> dict[str, Any]:
        """The cached report holds drawing functions, which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "report"}
