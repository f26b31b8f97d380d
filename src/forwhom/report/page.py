"""A report as one HTML file that needs no network, with its tables and figures as files."""

import re
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import jinja2

from forwhom.core.progress import announce
from forwhom.report.blocks import Block, Figure, Paragraph, Report, Section, Table
from forwhom.report.disclosure import HIDDEN, Disclosure
from forwhom.report.svg import to_svg
from forwhom.report.tables import column_text, to_csv

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("forwhom.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_NUMERIC = re.compile(r"[<>−*]?[\d∞]|[*–]$|$")


def render(report: Report, disclosure: Disclosure) -> dict[str, str]:
    """The text of report.html, tables/*.csv and figures/*.svg, by path."""
    sections = [*report.sections, *_methods(report)]
    n_figures = sum(isinstance(block, Figure) for each in sections for block in each.blocks)
    press = _Press(disclosure, n_figures)
    html = _TEMPLATES.get_template("report.html").render(
        report=report,
        sections=[
            (press.unique("", each.id), each, [press.set(block) for block in each.blocks])
            for each in sections
        ],
        min_cell=disclosure.min_cell,
        version=version("forwhom"),
    )
    return {"report.html": html, **press.files}


def _methods(report: Report) -> list[Section]:
    sentences = dict.fromkeys(text for section in report.sections for text in section.methods)
    if not sentences:
        return []
    text = " ".join([*sentences, f"Analyses used forwhom {version('forwhom')}."])
    advice = (
        "Written to be pasted into a paper. Add how the people were chosen and how each variable "
        "was measured. The file study.toml, beside this report, records every option."
    )
    return [Section("methods", "Methods", [Paragraph(text), Paragraph(advice, kind="note")])]


@dataclass
class _Press:
    """Numbers the tables and figures as they come, and keeps their files."""

    disclosure: Disclosure
    n_figures: int
    files: dict[str, str] = field(default_factory=dict)
    taken: set[tuple[str, str]] = field(default_factory=lambda: {("", "answers")})

    def unique(self, kind: str, name: str) -> str:
        """A name fit for a file or a link, though it may come from a user's column."""
        stem = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:80] or "untitled"
        name, copies = stem, 1
        while (kind, name) in self.taken:
            copies += 1
            name = f"{stem}-{copies}"
        self.taken.add((kind, name))
        return name

    def set(self, block: Block) -> dict[str, Any]:
        kind = type(block).__name__.lower()
        if not isinstance(block, Table | Figure):
            return {"kind": kind, "block": block}
        name = self.unique(kind, block.id)
        number = sum(each == kind for each, _ in self.taken)
        if isinstance(block, Table):
            content = self._table(block, name)
        else:
            content = {"svg": to_svg(block, name)}
            self.files[f"figures/{name}.svg"] = content["svg"]
            announce("Drawing figures", number, self.n_figures)
        return {"kind": kind, "block": block, "id": f"{kind}-{name}", "number": number, **content}

    def _table(self, table: Table, name: str) -> dict[str, Any]:
        frame = self.disclosure.table(table)
        self.files[f"tables/{name}.csv"] = to_csv(frame)
        columns = [column_text(list(cells), c in table.counts) for c, cells in frame.items()]
        return {
            "headings": list(frame.columns),
            "numeric": [j > 0 and all(map(_NUMERIC.match, c)) for j, c in enumerate(columns)],
            "rows": list(zip(*columns, strict=True)),
            "has_hidden": any(HIDDEN in cells for cells in columns),
        }
