"""A table gives the same values however it was saved, or a message that settles the doubt."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forwhom.core.errors import InputError
from forwhom.data.features import Features
from forwhom.files import limits
from forwhom.files.columns import numbers, settled
from forwhom.files.reading import Reading
from forwhom.files.table import read_table

CLEAN = """\
age,crp,site,smoker,seen
61,1.5,Zürich,yes,2020-01-31
47,,Leeds,no,2020-02-03
70,1200.25,Leeds,yes,2021-12-01
55,-0.5,Zürich,yes,2020-07-14
"""
EXPECTED = {
    "age": [61, 47, 70, 55],
    "crp": [1.5, None, 1200.25, -0.5],
    "site": ["Zürich", "Leeds", "Leeds", "Zürich"],
    "smoker": ["yes", "no", "yes", "yes"],
    "seen": list(pd.to_datetime(["2020-01-31", "2020-02-03", "2021-12-01", "2020-07-14"])),
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines()


def cells(table):
    return {name: [None if pd.isna(v) else v for v in settled(table[name])] for name in table}


def with_dates(form):
    text = CLEAN
    for day in EXPECTED["seen"]:
        text = text.replace(f"{day:%Y-%m-%d}", day.strftime(form))
    return text


@pytest.fixture
def read(tmp_path):
    def read_text(text, used=None, name="table.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(tmp_path / name, Reading(**options), used)

    return read_text


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "points between thousands": SEMICOLONS.replace("1200", "1.200"),
    "no-break spaces between thousands": SEMICOLONS.replace("1200", "1\u00a0200"),
    "commas between thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    **{each: CLEAN.encode(each) for each in ["cp1252", "utf-16", "utf-16-le", "utf-16-be"]},
    "labels under the names": CLEAN.replace("\n", "\nAge?,CRP (mg/L),Site,Smoker?,Seen on\n", 1),
    "units under the names": CLEAN.replace("\n", "\nyears,mg/L,,,\n", 1),
    "Qualtrics": CLEAN.replace("\n", "\na,b,c,d,e\n" + '"{""ImportId"":""Q""}",' * 4 + "x\n", 1),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Audit, spring 2020\n\n" + CLEAN,
    "title in a full-width row": "Audit,,,,\n,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n47", "\n\n,,,,\n  \n47") + ",,,,\n\n",
    "line break in a name": CLEAN.replace("crp", '"crp\n"'),
    "stray spaces": CLEAN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "trailing separators": "\n".join([LINES[0], *(line + "," for line in LINES[1:])]),
    "row names": "\n".join([LINES[0], *(f"{k},{line}" for k, line in enumerate(LINES[1:]))]),
    "Yes beside yes": CLEAN.replace("yes", "Yes", 1),
    "separate accents": CLEAN.replace("ü", "u\u0308", 1),
    "typographic minus": CLEAN.replace("-0.5", "−0.5"),
    **{f"gap {code}": CLEAN.replace(",,", f",{code},") for code in ["NA", "N/A", ".", "?", "#N/A"]},
    **{f: with_dates(f) for f in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d%b%Y"]},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(read, variant):
    assert cells(read(VARIANTS[variant])) == EXPECTED


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_text(tmp_path, suffix):
    path = tmp_path / f"TABLE.CSV.{suffix.upper()}"
    if suffix == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("table.csv", CLEAN)
    else:
        path.write_bytes({"gz": gzip, "bz2": bz2, "xz": lzma}[suffix].compress(CLEAN.encode()))
    assert cells(read_table(path)) == EXPECTED


WRITERS = {
    "xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda table, path: table.to_parquet(path),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_reads_as_the_clean_file_and_is_refused_when_cut_short(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](pd.DataFrame(EXPECTED), str(path))
    assert cells(read_table(path)) == EXPECTED
    assert cells(read_table(path, used=["s*", "age"])).keys() == {"age", "site", "smoker", "seen"}
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="could not be read"):
        read_table(path)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_frames_are_tidied_as_files_are(kind):
    rows = [line.split(";") for line in SEMICOLONS.replace("yes", " YES", 1).splitlines()]
    frame = kind({f"{name} ": list(values) for name, *values in zip(*rows, strict=True)})
    assert cells(read_table(frame)) == EXPECTED


def test_a_frame_keeps_every_row_and_is_left_as_it_was():
    frame = pd.DataFrame({"a": ["1", None, "NA"], 7: [None, None, "x"]}, index=[5, 5, 2])
    before = frame.copy()
    assert cells(read_table(frame)) == {"a": [1, None, None], "7": [None, None, "x"]}
    pd.testing.assert_frame_equal(frame, before)


AMBIGUOUS = [
    (CLEAN.replace(",1.5", ",<5"), r"'crp'.*row 1.*'<5'.*--recode", {"recode": ["crp:<5=1.5"]}),
    (CLEAN.replace(",,", ",refused,"), r"'refused'.*--missing", {"missing": ["crp=Refused"]}),
    (
        "\n".join([LINES[0] + ",age", *(line + ",0" for line in LINES[1:])]),
        "1 and 6 are both named 'age'.*--duplicates",
        {"duplicates": "first"},
    ),
]


@pytest.mark.parametrize(("text", "message", "option"), AMBIGUOUS)
def test_a_doubt_is_named_with_the_option_that_settles_it(read, text, message, option):
    with pytest.raises(InputError, match=message):
        cells(read(text))
    assert cells(read(text, **option)) == EXPECTED


def test_a_date_that_could_be_either_way_round(read):
    text = "n,day\n1,01/02/2024\n2,03/04/2024\n"
    with pytest.raises(InputError, match=r"01/02/2024.*--date-order"):
        cells(read(text))
    assert read(text, date_order="dmy")["day"].dt.month.tolist() == [2, 4]
    assert read(text, date_order="mdy")["day"].dt.month.tolist() == [1, 3]
    with pytest.raises(InputError, match=r"holds dates.*'31/02/2024'"):
        cells(read(text + "3,31/02/2024\n"))


def test_a_comma_that_could_be_either_mark(read):
    text = "n;cost\n1;1,234\n2;5,678\n"
    with pytest.raises(InputError, match=r"'1,234'.*--decimal"):
        cells(read(text))
    assert read(text, decimal=",")["cost"].tolist() == [1.234, 5.678]
    assert read(text, decimal=".")["cost"].tolist() == [1234, 5678]
    assert read("bmi;cost\n22,5;1.234\n30,1;999\n", ["cost"])["cost"].tolist() == [1234, 999]


def test_another_encoding_is_noticed_far_down_the_file(read):
    text = "n,site\n" + "1,Leeds\n" * 40_000 + "2,Łódź\n"
    table = read(text.replace("Łódź", "Zürich").encode("cp1252"))
    assert table["site"].iloc[-1] == "Zürich"
    assert "Windows-1252" in table.attrs["layout"]
    assert read(text.encode("cp1250"), encoding="cp1250")["site"].iloc[-1] == "Łódź"
    with pytest.raises(InputError, match="--encoding"):
        read(text.encode("cp1250"), encoding="utf-8")


@pytest.mark.parametrize("odd", ["<0.5", "12 mg", "(3.1)", "1..2", "none", "120/80", "-"])
def test_a_numeric_column_never_becomes_categories_in_silence(odd):
    frame = pd.DataFrame({"crp": [*map(str, np.linspace(0, 9, 500)), odd]})
    for table in (frame, read_table(frame)):
        with pytest.raises(InputError, match=r"'crp' holds numbers.*row 501"):
            Features.of(table)
    assert (
        len(Features.of(read_table(frame, Reading(categorical=["crp"]))).columns[0].levels) == 501
    )


def test_one_unit_on_every_amount_is_dropped_and_two_units_are_refused():
    doses = [f"{k}.5 mg" for k in range(30)]
    assert read_table(pd.DataFrame({"dose": doses}))["dose"].tolist() == list(np.arange(30) + 0.5)
    with pytest.raises(InputError, match="holds numbers"):
        Features.of(pd.DataFrame({"dose": [*doses, "1 g"]}))


@pytest.mark.parametrize(
    "levels",
    [
        ["None", ">7", "Norm"],
        ["0", "1", "2", "3+"],
        ["AA", "Aa", "aa"],
        ["[0-10)", "[10-20)"],
        ["10 mg", "20 mg"],
        ["123456789012345678901", "123456789012345678902"],
    ],
)
def test_these_are_categories(read, levels):
    table = read("\n".join(["n,value", *(f"1,{level}" for level in levels)]))
    assert set(Features.of(table).column("value").levels) == set(levels)


def test_columns_that_are_not_used_cannot_stop_a_study(read):
    text = "age,note,note,crp,day\n61,a,b,<5,01/02/2020\n47,c,d,3,03/04/2020\n"
    assert cells(read(text, ["age"])) == {"age": [61, 47]}
    assert numbers(read(text, ["age", "crp", "day"])["age"]).tolist() == [61, 47]


def test_a_person_with_gaps_in_every_used_column_still_counts(read):
    assert cells(read("id,age\n1,61\n2,\n,\n3,47\n", ["age"])) == {"age": [61, None, 47]}


def test_missing_codes_for_every_column_and_for_one(read):
    table = read("age,pain\n-9,99\n99,-9.0\n", missing=["-9", "pain=99"])
    assert cells(table) == {"age": [None, 99], "pain": [None, None]}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "no rows"),
        ("a,b", {}, "no rows"),
        (CLEAN + "61,1.5\n", {}, "Row 6 .* has 2 fields"),
        (CLEAN.replace("Zürich", '"'), {}, "quote .* is not closed"),
        (CLEAN.replace("2020-02", '"2020-02'), {}, "quote .* is not closed"),
        (CLEAN + "Total,1201.25,,,\n", {}, "sum up"),
        (CLEAN, {"used": ["smokr"]}, "Did you mean 'smoker'"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        (CLEAN, {"header_row": 40}, "only 5 rows"),
        (CLEAN, {"delimiter": "::"}, "one character"),
        (CLEAN, {"recode": ["crp"]}, "COLUMN:OLD=NEW"),
        (CLEAN, {"name": "table.rds"}, "does not read .rds"),
        (CLEAN, {"name": "table.xlsx"}, "could not be read"),
        (gzip.compress(CLEAN.encode())[:-20], {"name": "table.csv.gz"}, "could not be read"),
    ],
)
def test_faults_in_a_file(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_the_sheet_is_the_one_that_has_the_columns(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["Audit"]}).to_excel(book, sheet_name="About", index=False)
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="2020", index=False)
        pd.DataFrame({"age": [1], "bmi": [2]}).to_excel(book, sheet_name="2021", index=False)
    assert len(read_table(path, used=["age", "crp"])) == 4
    with pytest.raises(InputError, match=r"'2020', '2021'.*--sheet"):
        read_table(path, used=["age"])
    assert [len(read_table(path, Reading(sheet=each))) for each in ("2021", 2)] == [1, 4]


@pytest.fixture
def labelled(tmp_path):
    table = pd.DataFrame({"health": [1, 2, 9, 3, 1, 2], "age": [30, 41, 85, 52, 999, 63]})
    pyreadstat.write_sav(
        table,
        tmp_path / "survey.sav",
        column_labels={"health": "Self-rated health"},
        variable_value_labels={
            "health": {1: "Poor", 2: "Fair", 3: "Good", 9: "No answer"},
            "age": {85: "85 or older", 999: "Refused"},
        },
        missing_ranges={"health": [9]},
    )
    return tmp_path / "survey.sav"


def test_labels_and_declared_missing_codes(labelled):
    features = Features.of(read_table(labelled, Reading(missing=["Refused"])))
    health, age = features.columns
    assert (health.label, health.levels) == ("Self-rated health", ("Poor", "Fair", "Good"))
    assert age.levels is None
    np.testing.assert_equal(features["health"], [0, 1, np.nan, 2, 0, 1])
    np.testing.assert_equal(features["age"], [30, 41, 85, 52, np.nan, 63])


def test_reading_a_table_twice_changes_nothing():
    frame = pd.DataFrame({"stage": [0, 1, 2]})
    frame.attrs["value_labels"] = {"stage": {0: "1", 1: "2", 2: "3"}}
    once = read_table(frame)
    assert cells(once) == cells(read_table(once)) == {"stage": ["1", "2", "3"]}
    assert cells(read_table(once, Reading(numeric=["stage"]))) == {"stage": [0, 1, 2]}


def test_a_label_of_the_users_outranks_the_files(labelled):
    table = read_table(labelled, Reading.parse({"label": ["health=health, 1 = poor", "age=years"]}))
    assert table.attrs["labels"] == {"health": "health, 1 = poor", "age": "years"}
    with pytest.raises(InputError, match="COLUMN=LABEL"):
        Reading.parse({"label": "health"})


def test_a_labelled_scale_can_be_its_codes(labelled):
    codes = [1, 2, np.nan, 3, 1, 2]
    np.testing.assert_equal(numbers(read_table(labelled)["health"]), codes)
    table = read_table(labelled, Reading(numeric=["health"]), ["health"])
    np.testing.assert_equal(Features.of(table)["health"], codes)


def test_new_rows_match_by_label_spelling_or_code(labelled):
    columns = Features.of(read_table(labelled, used=["health"])).columns
    for new in (["Good", " poor", "Superb", None], [3.0, 1.0, 7.0, np.nan]):
        found = Features.like(columns, pd.DataFrame({"health": new}))
        np.testing.assert_equal(found["health"], [2, 0, np.nan, np.nan])


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="5,001 columns"):
        Features.of(np.zeros((2, limits.MAX_COLUMNS + 1)))
    with pytest.raises(InputError, match="5,001 categories"):
        Features.of(pd.DataFrame({"code": [f"c{k}" for k in range(limits.MAX_LEVELS + 1)]}))
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        read(CLEAN)


@given(
    st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, marks):
    path = tmp_path_factory.mktemp("numbers") / "table.txt"
    table = pd.DataFrame({"half": 0.5, "value": values})
    table.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    assert read_table(path)["value"].tolist() == values


@given(st.text('ab1.,;"\n\r\t -/\0é', max_size=60))
def test_any_text_is_a_table_or_a_clear_error(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("text") / "table.csv"
    path.write_bytes(text.encode())
    try:
        assert len(Features.of(read_table(path))) > 0
    except InputError as error:
        assert str(error).endswith((".", "?"))
