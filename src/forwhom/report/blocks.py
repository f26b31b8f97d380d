"""What a report is made of. All text is plain: markup in it is shown, never obeyed."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

import pandas as pd


@dataclass(frozen=True)
class Heading:
    """A subheading within a section."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """`lead` is set in bold before the text. A note is small print, and a warning is boxed."""

    text: str
    lead: str = ""
    kind: Literal["text", "note", "warning"] = "text"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True, eq=False)
class Table:
    """Also written to tables/<id>.csv. Cells are text, numbers, `Estimate`s or None.

    The frame's index is not shown. A first cell that starts with spaces is indented. A
    `folded` table, of detail that a figure sums up, goes to the supplement.

    Four fields guard small counts. `counts` are the columns that count people, whose
    totals are taken to be known. `out_of` maps a count to the column that it is a part of, such as
    events to people. `adds_up` names counts tied by a sum along each row. `derived` maps a column,
    such as a percentage, to the counts that it would give away.
    """

    id: str
    caption: str
    frame: pd.DataFrame
    note: str = ""
    counts: Sequence[str] = ()
    out_of: Mapping[str, str] = field(default_factory=dict)
    adds_up: Sequence[str] = ()
    derived: Mapping[str, Sequence[str]] = field(default_factory=dict)
    folded: bool = False


@dataclass(frozen=True, eq=False)
class Figure:
    """Also written to figures/<id>.svg. `draw(ax)` runs only when the report is rendered.

    Sizes are in inches. The caption is a short title, and the note says how to read the figure.
    """

    id: str
    caption: str
    draw: Callable[[Any], Any]
    note: str = ""
    height: float = 2.6
    width: float = 6.8


@dataclass(frozen=True, eq=False)
class Folded:
    """Detail for the analyst, or what was not confirmed. It goes to the supplement."""

    title: str
    blocks: Sequence[Block]


Block = Heading | Paragraph | Bullets | Table | Figure | Folded


class Question(StrEnum):
    """What a reader asks of a study, in the order of the answers."""

    WORKS = "Does it work?"
    FOR_WHOM = "For whom?"
    WHOM_TO_TREAT = "Whom to treat?"
    HARM = "At what harm?"
    TRUST = "How far to trust it?"


@dataclass(frozen=True, eq=False)
class Section:
    """`answers` go to the top of the paper, under their `question` or else under the title.

    `methods` go into the Methods of the paper or, if the section is `detail`, of the supplement.
    """

    id: str
    title: str
    blocks: Sequence[Block]
    answers: Sequence[str] = ()
    methods: Sequence[str] = ()
    question: Question | None = None
    detail: bool = False


@dataclass(frozen=True, eq=False)
class Report:
    """The title is the study's question. `facts` are the few named values set beneath it."""

    title: str
    sections: Sequence[Section]
    facts: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Report in {len(self.sections)} sections: {self.title}>"

    def named[Named: (Table, Figure)](self, kind: type[Named]) -> dict[str, Named]:
        """The tables, or the figures, under the names of their files."""
        blocks = unfolded(block for section in self.sections for block in section.blocks)
        return by_name([block for block in blocks if isinstance(block, kind)])

    def answers(self) -> dict[str, list[str]]:
        """Each question that the study answers, with its sentences."""
        found: dict[str, list[str]] = {}
        for section in self.sections:
            found.setdefault(section.question or section.title, []).extend(section.answers)
        order = sorted([*Question, *found], key=lambda each: each == Question.TRUST)
        return {str(each): list(dict.fromkeys(found[each])) for each in order if found.get(each)}

    def summary(self) -> str:
        """The question and its answers, as plain text."""
        answers = (f"{question}\n  {' '.join(each)}" for question, each in self.answers().items())
        return "\n\n".join([self.title, *answers])


def unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from unfolded(block.blocks) if isinstance(block, Folded) else [block]


def by_name[Named: (Table, Figure, "Section")](items: Sequence[Named]) -> dict[str, Named]:
    """Distinct names fit for files and links, though ids may hold a user's own words."""
    named: dict[str, Named] = {}
    for item in items:
        stem = re.sub(r"[^a-z0-9_]+", "-", item.id.lower()).strip("-")[:80] or "untitled"
        name, copies = stem, 1
        while name in named:
            copies += 1
            name = f"{stem}-{copies}"
        named[name] = item
    return named
