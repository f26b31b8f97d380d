"""The paper as a Word file, with real tables and editable text."""

import io
import zipfile
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.shared import Inches, Mm, Pt, RGBColor

from forwhom.report import style
from forwhom.report.blocks import Bullets, Heading, Paragraph
from forwhom.report.layout import Document, SetFigure, SetTable
from forwhom.report.svg import as_xml_text

_WIDTH = 6.6  # inches between the margins, which fits both A4 and Letter
# Name, the style that it is based on, points, colour, and the space before and after.
_STYLES = (
    ("Normal", None, 10.5, style.INK, 0, 6),
    ("Title", None, 20, style.INK, 0, 8),
    ("Heading 1", None, 13, style.BLUE, 14, 4),
    ("Heading 2", None, 10.5, style.INK, 8, 2),
    ("Caption", None, 9.5, style.INK, 8, 3),
    ("Note", "Normal", 8, style.GREY, 3, 8),
    ("Cell", "Normal", 8.5, style.INK, 1, 1),
)


def to_docx(document: Document) -> bytes:
    file = _blank(document)
    _write(file.add_paragraph(style="Title"), document.title)
    for name, value in document.facts.items():
        _write(file.add_paragraph(style="Cell"), value, f"{name}:")
    _write(file.add_heading(level=1), "Answers")
    for question, answers in document.answers.items():
        _write(file.add_paragraph(), " ".join(answers), question)
    for section in document.sections.values():
        _write(file.add_heading(level=1), section.title)
        for block in section.blocks:
            _add(file, block)
    _write(file.add_paragraph(style="Note"), document.footer)
    saved = io.BytesIO()
    file.save(saved)
    return _undated(saved)


def _blank(document: Document) -> Any:
    file = docx.Document()
    file.core_properties.title = as_xml_text(document.title)[:255]
    file.core_properties.author = file.core_properties.comments = ""
    page = file.sections[0]
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(21)
    for name, base, points, colour, before, after in _STYLES:
        own = file.styles.add_style(name, file.styles[base].type) if base else file.styles[name]
        own.font.name, own.font.size = "Calibri", Pt(points)
        own.font.color.rgb = RGBColor.from_string(colour[1:])
        layout = own.paragraph_format
        layout.space_before, layout.space_after, layout.line_spacing = Pt(before), Pt(after), 1.05
    file.styles["Caption"].paragraph_format.keep_with_next = True
    return file


def _write(paragraph: Any, text: str, lead: str = "") -> None:
    if lead:
        paragraph.add_run(as_xml_text(f"{lead} ")).bold = True
    paragraph.add_run(as_xml_text(text))


def _add(file: Any, block: Any) -> None:
    match block:
        case Heading():
            _write(file.add_heading(level=2), block.text)
        case Paragraph():
            kind = "Note" if block.kind == "note" else None
            _write(file.add_paragraph(style=kind), block.text, block.lead)
        case Bullets():
            for item in block.items:
                _write(file.add_paragraph(style="List Bullet"), item)
        case SetFigure():
            _write(file.add_paragraph(style="Caption"), f"{block.label}. {block.caption}")
            file.add_picture(io.BytesIO(block.png), width=Inches(min(block.width, _WIDTH)))
            _write(file.add_paragraph(style="Note"), block.note)
        case SetTable():
            _write(file.add_paragraph(style="Caption"), f"{block.label}. {block.caption}")
            _add_table(file, block)
            _write(file.add_paragraph(style="Note"), " ".join(block.notes))


def _add_table(file: Any, shown: SetTable) -> None:
    table, cell_style = file.add_table(0, len(shown.headings), "Table Grid"), file.styles["Cell"]
    for column, width in zip(table.columns, _widths(shown), strict=True):
        column.width = Inches(width)
    for k, texts in enumerate([shown.headings, *shown.rows]):
        row = table.add_row()
        if k == 0:  # repeated on each page
            row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        for cell, text, is_number in zip(row.cells, texts, shown.numeric, strict=True):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = cell_style.style_id  # by name, each cell would search the styles
            paragraph.add_run(as_xml_text(text.strip())).bold = k == 0 or None
            if is_number:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            elif text.startswith(" "):
                paragraph.paragraph_format.left_indent = Pt(10)


def _widths(shown: SetTable) -> list[float]:
    """In inches, by how much each column has to say."""
    columns = zip(shown.headings, *shown.rows, strict=True)
    needs = [min(max(9, len(head) // 2, *map(len, cells)), 60) for head, *cells in columns]
    return [_WIDTH * each / sum(needs) for each in needs]


def _undated(saved: io.BytesIO) -> bytes:
    """The same study gives the same bytes, which the times in a zip file would spoil."""
    again = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(again, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED, 1)
    return again.getvalue()
