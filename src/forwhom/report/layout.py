"""A report set as two documents: the paper, which a clinician reads, and its supplement."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from forwhom.core.progress import announce
from forwhom.core.version import VERSION
from forwhom.report.blocks import (
    Block,
    Figure,
    Folded,
    Heading,
    Paragraph,
    Report,
    Section,
    Table,
    by_name,
)
from forwhom.report.disclosure import HIDDEN, Disclosure
from forwhom.report.svg import draw
from forwhom.report.tables import column_text, to_csv

_PARAGRAPH_LETTERS = 600  # past this, the methods start a new paragraph
_NUMERIC = re.compile(r"[<>−+]?[\d∞].{0,32}|[*–]?|Reference|Not estimable")
_ADVICE = (
    "Written to be pasted into a paper. Add how the people were chosen and how each variable was "
    "measured. The file study.toml, beside this report, records every option."
)


@dataclass(frozen=True)
class SetTable:
    """A table as it is shown, with small counts hidden. `name` is that of its file."""

    name: str
    label: str
    caption: str
    headings: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]
    notes: list[str]
    csv: str


@dataclass(frozen=True)
class SetFigure:
    """A figure that has been drawn. Only those of the paper have a `png`."""

    name: str
    label: str
    caption: str
    note: str
    width: float
    svg: str
    png: bytes


@dataclass(frozen=True)
class Document:
    """The blocks of its `sections` are text, `SetTable`s and `SetFigure`s."""

    kicker: str
    title: str
    facts: Mapping[str, str]
    answers: Mapping[str, list[str]]
    sections: Mapping[str, Section]
    footer: str

    def blocks(self) -> Iterator[Any]:
        return (block for section in self.sections.values() for block in section.blocks)


def lay_out(report: Report, disclosure: Disclosure) -> tuple[Document, Document]:
    """The paper and the supplement. Each table and figure stands in just one of them."""
    main = [each for each in report.sections if not each.detail]
    detail = [each for each in report.sections if each.detail]
    paper = [replace(each, blocks=[b for b in each.blocks if not _is_detail(b)]) for each in main]
    supplement = [
        replace(each, blocks=_opened([b for b in each.blocks if each.detail or _is_detail(b)]))
        for each in report.sections
    ]
    paper += _methods("Methods", main, [], f" Analyses used forwhom {VERSION}.", _ADVICE)
    supplement += _methods("Further methods", detail, main)
    setter, footer = _Setter(report, disclosure), _footer(disclosure)
    return (
        Document(
            "Study report", report.title, report.facts, report.answers(), setter.set(paper), footer
        ),
        Document("Supplement", report.title, {}, {}, setter.set(supplement, "S"), footer),
    )


def _is_detail(block: Block) -> bool:
    return isinstance(block, Folded) or (isinstance(block, Table) and block.folded)


def _opened(blocks: Sequence[Block]) -> list[Block]:
    return [
        inner
        for block in blocks
        for inner in (
            [Heading(block.title), *_opened(block.blocks)] if isinstance(block, Folded) else [block]
        )
    ]


def _methods(
    title: str, sections: list[Section], earlier: list[Section], closing: str = "", advice: str = ""
) -> list[Section]:
    paragraphs, said = [""], {text for section in earlier for text in section.methods}
    for section in sections:
        new = [text for text in dict.fromkeys(section.methods) if text not in said]
        said.update(new)
        if new and len(paragraphs[-1]) > _PARAGRAPH_LETTERS:
            paragraphs.append("")
        paragraphs[-1] = " ".join([paragraphs[-1], *new]).strip()
    if not paragraphs[0]:
        return []
    paragraphs[-1] += closing
    notes = [Paragraph(advice, kind="note")] if advice else []
    return [Section("methods", title, [*map(Paragraph, paragraphs), *notes])]


def _footer(disclosure: Disclosure) -> str:
    counts = "Small counts are not hidden: check before sharing."
    if disclosure.min_cell > 1:
        counts = f"Counts from 1 to {disclosure.min_cell - 1} are hidden."
    return f"Made with forwhom {VERSION}. {counts} CI means confidence interval."


class _Setter:
    """Numbers and draws tables and figures, under the names that the whole report gives them."""

    def __init__(self, report: Report, disclosure: Disclosure) -> None:
        tables, figures = report.named(Table), report.named(Figure)
        self.names = {id(block): name for name, block in [*tables.items(), *figures.items()]}
        self.disclosure, self.n_figures, self.drawn = disclosure, len(figures), count(1)

    def set(self, sections: list[Section], prefix: str = "") -> dict[str, Section]:
        tables, figures = count(1), count(1)

        def one(block: Block) -> Any:
            if isinstance(block, Table):
                return self._table(block, f"Table {prefix}{next(tables)}")
            if isinstance(block, Figure):
                return self._figure(block, f"Figure {prefix}{next(figures)}", not prefix)
            return block

        return by_name([replace(s, blocks=list(map(one, s.blocks))) for s in sections if s.blocks])

    def _table(self, table: Table, label: str) -> SetTable:
        frame, notes = self.disclosure.table(table), [table.note] if table.note else []
        columns = [column_text(list(cells), name in table.counts) for name, cells in frame.items()]
        if any(HIDDEN in each for each in columns):
            notes.append(
                f"{HIDDEN} Hidden: it concerns fewer than {self.disclosure.min_cell} people, or "
                "would let such a count be worked out."
            )
        return SetTable(
            self.names[id(table)],
            label,
            table.caption,
            [str(name).replace("95% CI", "95%\u00a0CI") for name in frame.columns],
            [j > 0 and all(map(_NUMERIC.fullmatch, each)) for j, each in enumerate(columns)],
            list(zip(*columns, strict=True)),
            notes,
            to_csv(frame),
        )

    def _figure(self, figure: Figure, label: str, for_print: bool) -> SetFigure:
        name = self.names[id(figure)]
        svg, png = draw(figure, name, for_print)
        announce("Drawing figures", next(self.drawn), self.n_figures)
        return SetFigure(name, label, figure.caption, figure.note, figure.width, svg, png)
