"""A report as one HTML file that needs no network, with its tables and figures as files."""

import re
from typing import Any

import jinja2
import pandas as pd

from forwhom.core.progress import announce
from forwhom.core.version import VERSION
from forwhom.report.blocks import Block, Figure, Folded, Paragraph, Report, Section, Table, by_name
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
_TEMPLATES.filters["unbroken"] = lambda text: re.sub(r"\bp ([=<>]) ", "p\u00a0\\1\u00a0", text)
_PARAGRAPH_LETTERS = 600  # past this, the methods start a new paragraph
_NUMERIC = re.compile(r"[<>−+]?[\d∞].{0,32}|[*–]?|Reference|Not estimable")


def render(report: Report, disclosure: Disclosure) -> dict[str, str]:
    """The text of report.html, tables/*.csv and figures/*.svg, by path."""
    files: dict[str, str] = {}
    tables, figures = [], []
    for number, (name, table) in enumerate(report.named(Table).items(), start=1):
        frame = disclosure.table(table)
        files[f"tables/{name}.csv"] = to_csv(frame)
        tables.append({"id": f"table-{name}", "number": number, **_cells(table, frame)})
    to_draw = report.named(Figure)
    for number, (name, figure) in enumerate(to_draw.items(), start=1):
        svg = files[f"figures/{name}.svg"] = to_svg(figure, name)
        figures.append({"id": f"figure-{name}", "number": number, "svg": svg})
        announce("Drawing figures", number, len(to_draw))
    prepared = {Table: iter(tables), Figure: iter(figures)}

    def item(block: Block) -> dict[str, Any]:
        content = next(prepared[type(block)]) if isinstance(block, Table | Figure) else {}
        if isinstance(block, Folded):
            content = {"inner": list(map(item, block.blocks))}
        return {"kind": type(block).__name__.lower(), "block": block, **content}

    sections = by_name([*report.sections, *_methods(report)])
    html = _TEMPLATES.get_template("report.html").render(
        report=report,
        sections=[(name, each, list(map(item, each.blocks))) for name, each in sections.items()],
        min_cell=disclosure.min_cell,
        version=VERSION,
    )
    return {"report.html": html, **files}


def _methods(report: Report) -> list[Section]:
    paragraphs, said = [""], set()
    for section in report.sections:
        new = [text for text in dict.fromkeys(section.methods) if text not in said]
        said.update(new)
        if new and len(paragraphs[-1]) > _PARAGRAPH_LETTERS:
            paragraphs.append("")
        paragraphs[-1] = " ".join([paragraphs[-1], *new]).strip()
    if not said:
        return []
    paragraphs[-1] += f" Analyses used forwhom {VERSION}."
    advice = (
        "Written to be pasted into a paper. Add how the people were chosen and how each variable "
        "was measured. The file study.toml, beside this report, records every option."
    )
    blocks = [*map(Paragraph, paragraphs), Paragraph(advice, kind="note")]
    return [Section("methods", "Methods", blocks)]


def _cells(table: Table, frame: pd.DataFrame) -> dict[str, Any]:
    columns = [column_text(list(cells), name in table.counts) for name, cells in frame.items()]
    return {
        "headings": [str(name).replace("95% CI", "95%\u00a0CI") for name in frame.columns],
        "numeric": [j > 0 and all(map(_NUMERIC.fullmatch, each)) for j, each in enumerate(columns)],
        "rows": list(zip(*columns, strict=True)),
        "has_hidden": any(HIDDEN in each for each in columns),
    }
