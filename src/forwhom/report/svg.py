"""A report's figure as SVG, with its text kept as text, and as a picture for print."""

import io
import re
import warnings
from functools import cache

import matplotlib.figure
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from forwhom.report.blocks import Figure
from forwhom.report.style import FONT_SIZE, journal

PRINT_DPI = 300
_LINE = 1.25 * FONT_SIZE / 72
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def draw(figure: Figure, name: str, for_print: bool = False) -> tuple[str, bytes]:
    """The whole SVG file and, `for_print`, a PNG. Ids start with `name`, to share a page."""
    text, picture = io.StringIO(), io.BytesIO()
    with journal(), warnings.catch_warnings():
        # The reader's browser draws the text, with fonts that matplotlib may lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = matplotlib.figure.Figure((figure.width, figure.height))
        figure.draw(canvas.add_subplot())
        _set_margins(canvas)
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        canvas.savefig(text, format="svg", metadata=blank)
        if for_print:
            canvas.savefig(picture, format="png", dpi=PRINT_DPI, pil_kwargs={"compress_level": 2})
    svg = as_xml_text(text.getvalue())
    svg = re.sub(r"<[^>]*>", lambda tag: _own_ids(tag[0], name), svg[svg.index("<svg") :])
    return svg, picture.getvalue()


def as_xml_text(text: str) -> str:
    """Without the characters that no XML file can hold."""
    return _NOT_XML.sub("", text)


def _own_ids(tag: str, prefix: str) -> str:
    if tag.startswith("<g id="):
        return re.sub(r' id="[^"]*"', "", tag)
    return re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{prefix}-", tag)


def _set_margins(canvas: matplotlib.figure.Figure) -> None:
    """Make room for the labels. A layout engine would draw everything twice to learn as much."""
    left, right, bottom, top = map(max, zip(*map(_margins, canvas.axes), strict=True))
    width, height = canvas.get_size_inches()
    canvas.subplots_adjust(
        left=min(left / width, 0.5),
        right=1 - min(right / width, 0.35),
        bottom=min(bottom / height, 0.5),
        top=1 - min(top / height, 0.35),
    )


def _margins(ax: Axes) -> tuple[float, float, float, float]:
    """The inches needed to the left of the axes, to the right, below and above."""
    if not ax.axison:
        return 0.03, 0.03, 0.03, 0.03
    y_labels, x_labels = (
        axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
        for axis in (ax.yaxis, ax.xaxis)
    )
    left = 0.2 + max(map(_width, y_labels), default=0) + _height(ax.get_ylabel())
    beside = [_width(text.get_text()) + 0.2 for text in ax.texts if _is_beside(text, ax)]
    bottom = 0.16 + max(map(_height, x_labels), default=0) + _height(ax.get_xlabel())
    if (first := next(iter(ax.get_xticklabels()), None)) and first.get_rotation():
        bottom += max(map(_width, x_labels)) * (1 if first.get_rotation() == 90 else 0.72)
    top = 0.1 + max(
        _height(ax.get_title("left")), _LINE if any(_is_above(text, ax) for text in ax.texts) else 0
    )
    if key := ax.get_legend():
        top = max(top, 0.1 + (key.get_window_extent().y1 - ax.bbox.y1) / ax.figure.dpi)
    return left, max([0.22, *beside]), bottom, top


def _is_beside(text: Text, ax: Axes) -> bool:
    across = (ax.transAxes, ax.get_yaxis_transform())
    return text.get_transform() in across and text.get_position()[0] > 1


def _is_above(text: Text, ax: Axes) -> bool:
    upwards = (ax.transAxes, ax.get_xaxis_transform())
    return text.get_transform() in upwards and text.get_position()[1] >= 1


def _height(text: str) -> float:
    return _LINE * len(text.splitlines())


def _width(text: str) -> float:
    return max((sum(map(_letter_width, line)) for line in text.splitlines()), default=0.0)


@cache
def _letter_width(letter: str) -> float:
    if ord(letter) >= 0x2E80:  # East Asian scripts, whose letters are square
        return FONT_SIZE / 72
    font = font_manager.FontProperties(size=FONT_SIZE)
    framed, frame = (
        text_to_path.get_text_width_height_descent(text, font, False)[0]
        for text in (f"|{letter}|", "||")
    )
    return (framed - frame) / 72
