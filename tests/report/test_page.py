import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import docx
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from forwhom.adjust.average import AverageEffect
from forwhom.adjust.balance import Balance
from forwhom.core.errors import ForwhomError
from forwhom.core.estimate import Estimate
from forwhom.core.result import Result
from forwhom.report import style
from forwhom.report.blocks import Figure, Folded, Paragraph, Question, Report, Section, Table
from forwhom.report.disclosure import Disclosure
from forwhom.report.page import render
from forwhom.report.plots import plot_figure
from forwhom.report.scans_published import _draw_overlap

EFFECT = Estimate.from_se(-1.5, 0.25)
LABELS = ["<b>bold</b> & co", "$5 to $10", "=A1+B1", 'id="x" url(#y)', "年齢", "a\x07b"]


def report_about(label):
    table = Table(label, label, pd.DataFrame({label: [label], "Effect (95% CI)": [EFFECT]}), label)
    figure = Figure(label, label, lambda ax: style.forest(ax, {label: EFFECT}, label), label)
    folded = Folded(label, [replace(figure)])
    section = Section(label, label, [Paragraph(label, label), table, figure, folded], [label])
    return Report(label, [section], {label: label})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", LABELS)
def test_a_label_stays_text_in_every_format(label):
    files = render(report_about(label), Disclosure())
    assert all(re.fullmatch(r"(\w+/)?[\w-]+\.\w+", name) for name in files)
    assert "<b>bold" not in files["report.html"]
    drawings = [text for name, text in files.items() if name.endswith(".svg")]
    assert len(drawings) == 2
    assert files["report.html"].count("<svg") == files["supplement.html"].count("<svg") == 1
    word = docx.Document(io.BytesIO(files["report.docx"]))
    assert word.tables[0].cell(1, 0).text == word.paragraphs[0].text == label.replace("\x07", "")
    assert (
        word.tables[0].cell(1, 1).text == "−1.50 (−1.99 to −1.01)" and len(word.inline_shapes) == 1
    )
    assert label.replace("\x07", "") in ElementTree.fromstring(drawings[0]).itertext()
    (text,) = (text for name, text in files.items() if name.endswith(".csv"))
    heading, row = csv.reader(io.StringIO(text))
    assert heading[0] == row[0] == (f"'{label}" if label.startswith("=") else label)
    assert [float(cell) for cell in row[1:]] == pytest.approx([-1.5, EFFECT.lower, EFFECT.upper])


def test_figures_that_share_a_page_share_no_id_and_repeat_exactly():
    html = render(report_about("age"), Disclosure())["report.html"]
    ids = re.findall(r' id="([^"]+)"', html)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([^")]+)', html)) <= set(ids)
    assert html == render(report_about("age"), Disclosure())["report.html"]


def test_drawing_neither_obeys_nor_changes_the_users_settings():
    plain = render(report_about("age"), Disclosure())
    with matplotlib.rc_context({"font.size": 30, "axes.grid": True, "savefig.bbox": "tight"}):
        before, figures = dict(matplotlib.rcParams), pyplot.get_fignums()
        assert render(report_about("age"), Disclosure()) == plain
        assert dict(matplotlib.rcParams) == before
        assert pyplot.get_fignums() == figures


def test_a_result_draws_on_the_axes_given():
    ax = matplotlib.figure.Figure().add_subplot()
    assert AverageEffect("all", EFFECT, {"all": EFFECT}).plot(ax) is ax
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), [[-1.5, 0]])
    with pytest.raises(ForwhomError, match="to_frame"):
        Result().plot(ax)


def test_a_reports_figure_is_reachable_by_its_name():
    ax = plot_figure(report_about("age"), "age-2")
    assert ax.get_xlabel() == "age"
    pyplot.close(ax.figure)
    with pytest.raises(ForwhomError, match="age, age-2"):
        plot_figure(report_about("age"), "sex")


def test_a_long_love_plot_keeps_what_is_still_unbalanced():
    before, after = np.full((40, 1), 0.4), np.full((40, 1), 0.01)
    before[-1], after[-1] = 0.05, 0.12
    terms, sizes = tuple(f"x{k}" for k in range(40)), np.array([500, 500])
    ax = Balance(terms, ("a", "b"), before, after, sizes, sizes, np.full(40, 500)).plot()
    assert ax.get_yticklabels()[0].get_text() == "x39"
    pyplot.close(ax.figure)


def test_long_methods_come_in_paragraphs_that_say_nothing_twice():
    steps = [f"Step {k} was {'very ' * 70}long." for k in range(4)]
    sections = [Section(f"s{k}", "Part", [], methods=[steps[0], steps[k]]) for k in range(4)]
    html = render(Report("Why?", sections), Disclosure())["report.html"]
    paragraphs = re.findall(r'<p class="text">(.*?)</p>', html)
    assert [re.findall(r"Step (\d)", each) for each in paragraphs] == [["0", "1"], ["2", "3"]]


def test_detail_goes_to_the_supplement_and_answers_gather_under_their_question():
    def table(name, **more):
        return Table(name, name, pd.DataFrame({"a": [name]}), **more)

    sections = [
        Section("t", "Trust", [table("aside")], ["Not far."], ["Checked."], Question.TRUST, True),
        Section(
            "a",
            "Average",
            [table("main"), table("more", folded=True)],
            ["Yes."],
            ["Fitted."],
            Question.WORKS,
        ),
        Section("b", "Curves", [], ["Early on."], question=Question.WORKS),
    ]
    report = Report("Why?", sections)
    assert report.answers() == {
        "Does it work?": ["Yes.", "Early on."],
        Question.TRUST: ["Not far."],
    }
    files = render(report, Disclosure())
    captions = r"<b>(Table S?\d)\.</b> (\w+)"
    assert re.findall(captions, files["report.html"]) == [("Table 1", "main")]
    assert re.findall(captions, files["supplement.html"]) == [
        ("Table S1", "aside"),
        ("Table S2", "more"),
    ]
    assert "Checked." not in files["report.html"] and "Fitted." not in files["supplement.html"]
    assert {f"tables/{name}.csv" for name in ("aside", "main", "more")} <= set(files)


def test_rounding_an_overlap_never_shows_a_small_count():
    figure, ax = pyplot.subplots()
    _draw_overlap(np.array([0, 0, 4, 10, 11, 14, 16, 1234]), ax, Disclosure())
    assert [text.get_text() for text in ax.texts[3:]] == ["0", *"****", "20", "1,230"]
    pyplot.close(figure)
