"""Where the report answers each item of STROBE, and what is left to the authors."""

from collections.abc import Sequence

import pandas as pd

from forwhom.report.blocks import Block, Paragraph, Section, Table

# By item number: its topic in our own words, the sections that bear on it, and what they lack.
_ITEMS = {
    1: ("Summary", "answers", "A title and an abstract that name the design"),
    2: ("Why the study was done", "", "All of it"),
    3: ("The question", "title", "Which hypotheses were fixed in advance"),
    4: ("Design", "protocol methods", "The kind of study"),
    5: ("Where and when", "", "All of it"),
    6: ("Who could take part", "protocol participants people follow-up", "How they were found"),
    7: ("Variables", "protocol methods", "How each was defined"),
    8: ("Measurement", "", "All of it"),
    9: ("Guards against bias", "trust methods", "Those built into the design"),
    10: ("Size", "trust", "Why the study is this size"),
    11: ("Handling of numbers", "methods notes", "Any grouping done beforehand"),
    12: ("Analysis", "methods", ""),
    13: ("Flow of people", "participants people follow-up", "Steps before this file was made"),
    14: ("Who they were", "participants follow-up", ""),
    15: ("Outcomes seen", "participants survival follow-up", ""),
    16: ("Main estimates", "average people survival risks rates hazard-ratios", ""),
    17: ("Further analyses", "for-whom policies outcomes sensitivity performance", ""),
    18: ("Main findings", "answers", "How they bear on the aims"),
    19: ("Limits", "trust assumptions limits", "The likely direction and size of each bias"),
    20: ("Meaning", "", "All of it"),
    21: ("To whom it carries over", "", "All of it"),
    22: ("Funding", "", "All of it"),
}


def checklist_section(sections: Sequence[Section]) -> Section:
    places = {"title": "Title", "answers": "Answers", "methods": "Methods"}
    for section in reversed(sections):
        places[section.id] = section.title + " (supplement)" * section.detail
    rows = []
    for number, (topic, ids, lacking) in _ITEMS.items():
        found = "; ".join(places[each] for each in ids.split() if each in places)
        rows.append(
            [f"{number}. {topic}", found or "–", (lacking or "–") if found else "All of it"]
        )
    frame = pd.DataFrame(rows, columns=["STROBE item", "Where to look", "For the authors to write"])
    text = (
        "The numbers are those of the STROBE checklist, whose own wording you should consult. This "
        "table only points to material. It does not show that a paper meets the guideline."
    )
    blocks: list[Block] = [
        Paragraph(text),
        Table("checklist", "Material for each item of STROBE", frame),
    ]
    return Section("checklist", "Writing it up", blocks, detail=True)
