"""A report as files: two pages that need no network, a Word file, and each table and figure."""

import re

import jinja2

from forwhom.report.blocks import Report
from forwhom.report.disclosure import Disclosure
from forwhom.report.layout import Document, SetFigure, SetTable, lay_out
from forwhom.report.word import to_docx

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("forwhom.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["unbroken"] = lambda text: re.sub(r"\bp ([=<>]) ", "p\u00a0\\1\u00a0", text)


def render(report: Report, disclosure: Disclosure) -> dict[str, str | bytes]:
    """The content of every file, by path."""
    paper, supplement = lay_out(report, disclosure)
    files: dict[str, str | bytes] = {
        "report.html": _html(paper, "supplement.html", "The supplement →"),
        "supplement.html": _html(supplement, "report.html", "← The report"),
        "report.docx": to_docx(paper),
    }
    for block in [*paper.blocks(), *supplement.blocks()]:
        if isinstance(block, SetTable):
            files[f"tables/{block.name}.csv"] = block.csv
        elif isinstance(block, SetFigure):
            files[f"figures/{block.name}.svg"] = block.svg
    return files


def _html(document: Document, other_file: str, other_title: str) -> str:
    template = _TEMPLATES.get_template("report.html")
    return template.render(document=document, other=(other_file, other_title))
