"""No value changes in reading: spellings, codes, numbers, dates and durations."""

import datetime
import decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import forwhom as fw
from forwhom.core.errors import InputError
from forwhom.core.questions import noting
from forwhom.files import limits, statistical
from forwhom.files.columns import settled
from forwhom.files.dates import Clock, clock_of


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def column(cells, delimiter="\t", beside="1", **options):
    """These cells, saved as text and read back."""
    pd.DataFrame({"n": beside, "x": cells}).to_csv("t.csv", sep=delimiter, index=False)
    return values("t.csv", **options)


def values(source, name="x", **options):
    return [None if pd.isna(v) else v for v in settled(fw.read_table(source, **options)[name])]


@pytest.mark.parametrize(
    "cells",
    [
        ["A/A", "A/a", "a/a"],
        ["AABB", "aabb", "Aabb", "AaBb"],
        ["Allele A", "Allele a"],
        ["cde", "CDE"],
        ["aB3k", "Ab3K", "zQ9p", "zq9P"],
        [case(f"pat{a}{b}") for a in "abcde" for b in "abcde" for case in (str.lower, str.upper)],
        ["1", "1,2", "1,10", "2,3"],
        ["1,2,3", "2", "1,3"],
        [str(2**60 + 1), str(2**60 + 2), "7", "8", "9", None],
        ["0x1F", "0x20"],
    ],
)
def test_what_may_differ_stays_apart(cells):
    assert column(cells) == cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Former smoker", "Former smoker", "FORMER SMOKER", "former smoker."], ["Former smoker"]),
        (["F", "M", "F", "M", "f", "m"], ["F", "M"]),
    ],
)
def test_spellings_of_one_word_are_merged_and_noted(cells, expected):
    with noting() as notes:
        assert sorted(set(column(cells))) == expected
    assert notes == ["Spellings of one word in 'x' were merged."]


def test_codes_stay_as_they_are_written():
    codes = ["038.9", "38.9", "250.1", "250.10"]
    assert column(codes, categorical=["x"]) == codes
    assert column(["007", "7"], categorical=["x"]) == ["007", "7"]
    assert column(codes, categorical=["x"], missing="x=250.1")[2:] == [None, "250.10"]
    assert column(["AA", "Aa", "aa"], recode="x:aa=rare") == ["AA", "Aa", "rare"]


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [(["1.056", "2.330"], ";"), (["1.056", "285"], "\t"), (["1,2", "3"], "\t")],
)
def test_a_mark_that_nothing_settles_gets_a_question(cells, delimiter):
    with pytest.raises(InputError, match=f"'{cells[0]}'.*decimal.*categorical"):
        column(cells, delimiter)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.056", "285"], {"decimal": ","}, [1056, 285]),
        (["1.056", "285"], {"decimal": "."}, [1.056, 285]),
        (["1.056", "285"], {"beside": "22,5"}, [1056, 285]),
        (["1.056", "0.93"], {}, [1.056, 0.93]),
        (["1,5", "2,5"], {"beside": "22,5"}, [1.5, 2.5]),
        (["1,5", "<1", "0,5"], {"recode": "x:<1=0.25"}, [1.5, 0.25, 0.5]),
        (["22,5", "99,9"], {"missing": "99.9"}, [22.5, None]),
        (["$1200", "-$40", "NA"], {}, [1200, -40, None]),
        (["12%", "7,5 %"], {}, [12, 7.5]),
    ],
)
def test_amounts_in_a_file_with_semicolons(cells, options, expected):
    assert column(cells, ";", **options) == expected


def test_two_digit_years_follow_the_manual_or_get_a_question():
    assert [day.year for day in column(["31/01/69", "01/02/24"])] == [1969, 2024]
    with pytest.raises(InputError, match=r"'23/08/68'.*1968 or in 2068.*--latest-year"):
        column(["23/08/68", "19/09/01"])
    for latest, years in [("x=2020", [1968, 2001]), (2000, [1968, 1901]), (2068, [2068, 2001])]:
        assert [day.year for day in column(["23AUG68", "19/09/01"], latest_year=latest)] == years


@pytest.mark.parametrize(
    ("suffix", "display", "stored", "expected"),
    [
        ("dta", "%tdnn/dd/CCYY", 21915, "2020-01-01"),
        ("dta", "%-tdDD_Mon_YY", -1, "1959-12-31"),
        ("dta", "%tcCCYY.NN.DD_HH:MM", 86_400_000 * 1.5, "1960-01-02 12:00"),
        ("dta", "%tm", 721, "2020-02-01"),
        ("dta", "%tq", -1, "1959-10-01"),
        ("dta", "%tw", 53, "1961-01-08"),
        ("dta", "%tcHH:MM", 174_600_000, pd.Timedelta(hours=48.5)),
        ("sav", "MOYR8", 86_400, "1582-10-15"),
        ("sav", "DTIME11", 174_600, pd.Timedelta(hours=48.5)),
        ("xpt", "MONYY7.", 21915, "2020-01-01"),
        ("xpt", "DTDATE9.", 86_400, "1960-01-02"),
        ("xpt", "TIME8.", 174_600, pd.Timedelta(hours=48.5)),
    ],
)
def test_the_display_format_says_what_a_number_counts(suffix, display, stored, expected):
    write = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}.get(
        suffix, pyreadstat.write_xport
    )
    table = pd.DataFrame({"x": [stored, np.nan], "n": 1})
    write(table, f"t.{suffix}", variable_format={"x": display})
    expected = pd.Timestamp(expected) if isinstance(expected, str) else expected
    assert values(f"t.{suffix}") == [expected, None]
    assert values(f"t.{suffix}", numeric="x") == [stored, None]


def test_dates_that_lost_their_format():
    cells = [str(43831 + 30 * k) for k in range(12)]
    with pytest.raises(InputError, match=r"43831.*--dates x.*--numeric x"):
        column(cells)
    assert column(cells, dates="x")[0] == pd.Timestamp("2020-01-01")
    assert column(cells, numeric="x")[0] == 43831


def test_formats_that_are_no_times():
    others = [("Stata", "%9.0g"), ("Stata", "%ty"), ("SPSS", "WKDAY9"), ("SAS", "DAYSF3.")]
    assert [clock_of(program, display) for program, display in others] == [None] * 4
    assert clock_of("SAS", "e8601da10.") == Clock("1960-01-01", "D")


def test_far_dates_neither_wrap_nor_crash():
    table = pd.DataFrame({"x": [1.37e10, 6.3e12]})
    pyreadstat.write_sav(table, "t.sav", variable_format={"x": "DATETIME20"})
    assert "'x' is stored as times" in fw.describe("t.sav").loc["x", "note"]
    assert values("t.sav", missing="x=6300000000000")[1] is None
    days = [datetime.datetime(2020, 1, 1), datetime.datetime(9999, 12, 31)]
    pq.write_table(
        pa.table({"x": days}), "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    pyreadstat.write_dta(pd.DataFrame({"x": [day.date() for day in days]}), "t.dta")
    pd.DataFrame({"n": 1, "x": days}).to_csv("t.csv", index=False)
    for name in ("t.parquet", "t.dta", "t.csv"):
        assert values(name) == days
        assert "x=9999-12-31" in fw.describe(name).loc["x", "note"]
        assert values(name, missing="x=9999-12-31") == [days[0], None]


def test_a_code_in_single_precision_is_found_and_one_that_is_absent_is_an_error():
    pd.DataFrame({"x": np.float32([99.9, 24.5])}).to_stata("t.dta", write_index=False)
    assert values("t.dta", missing="x=99.9") == [None, 24.5]
    for option in ({"missing": "x=99"}, {"missing": "-9"}, {"recode": "x:<5=2.5"}):
        with pytest.raises(InputError, match=f"has the value.*{next(iter(option))}"):
            fw.read_table("t.dta", **option)


def test_sas_labels_are_found_whatever_the_width_of_the_format(monkeypatch, tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"x": [1, 2]}), "t.xpt", variable_format={"x": "SEXF8."})
    (tmp_path / "formats.sas7bcat").touch()
    catalog = pyreadstat.metadata_container()  # no library writes a catalog
    catalog.value_labels = {"SEXF": {1.0: "Male", 2.0: "Female"}}
    monkeypatch.setattr(statistical.pyreadstat, "read_sas7bcat", lambda *_: (None, catalog))
    assert values("t.xpt") == ["Male", "Female"]


def test_typed_columns_keep_their_values():
    ids = [2**60 + 1, 2**60 + 2, None]
    assert values(pl.DataFrame({"x": ids})) == [str(ids[0]), str(ids[1]), None]
    amounts = [decimal.Decimal("1.056"), decimal.Decimal("285.000")]
    assert values(pa.table({"x": amounts})) == [1.056, 285]


def test_an_ordered_category_as_a_scale():
    order = pd.CategoricalDtype(["None", "Unknown", "Mild", "Moderate", "Severe"], ordered=True)
    table = pd.DataFrame({"x": pd.Series(["Severe", "None", "Unknown", "Mild"], dtype=order)})
    assert values(table, numeric="x", missing="Unknown") == [4, 1, None, 2]
    assert "2 ('Unknown')" in fw.describe(table, numeric="x").loc["x", "note"]


def test_merged_cells_and_durations_in_a_workbook():
    book = openpyxl.Workbook()
    stays = [datetime.timedelta(hours=48.5), "NA", datetime.time(6)]
    for row in [
        ["Audit"],
        ["site", "age", "x"],
        *zip(["A", None, "B"], [50, 51, 52], stays, strict=True),
    ]:
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("A3:A4")
    book.save("t.xlsx")
    assert values("t.xlsx", "site") == ["A", "A", "B"]
    assert values("t.xlsx") == [stays[0], None, pd.Timedelta(hours=6)]


def test_a_first_patient_with_words_for_numbers_is_no_heading(tmp_path):
    (tmp_path / "t.csv").write_text("x,crp,sex\nrefused,unknown,F\n1,2,F\n3,4,M\n5,6,F\n")
    assert len(fw.read_table("t.csv")) == 4


def test_parquet_past_the_limits_is_refused_unread(monkeypatch):
    pd.DataFrame({"x": range(4)}).to_parquet("t.parquet")
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    monkeypatch.delattr(pq.ParquetFile, "read")
    with pytest.raises(InputError, match="more than 3 rows"):
        fw.read_table("t.parquet")


def random_table(rng):
    n = int(rng.integers(5, 60))
    words = ["Zürich", "Leeds", "St. Mary's", 'the "Annexe"', "a, b; c", "None", "µ-ward", "A/a"]
    first = pd.Timestamp("1900-03-01")
    kinds = {
        "whole": lambda: rng.integers(-(10 ** rng.integers(1, 10)), 10**3, n).astype(float),
        "real": lambda: rng.normal(size=n) * 10.0 ** rng.integers(-6, 9),
        "rounded": lambda: rng.normal(50, 30, n).round(2),
        "word": lambda: rng.choice(words, n).astype(object),
        "day": lambda: first + pd.to_timedelta(rng.integers(0, 60_000, n), "D"),
        "moment": lambda: first + pd.to_timedelta(rng.integers(0, 5 * 10**9, n), "s"),
    }
    chosen = rng.choice(list(kinds), rng.integers(1, 7))
    table = pd.DataFrame({f"{kind}{j}"[-8:]: kinds[kind]() for j, kind in enumerate(chosen)})
    gaps = (rng.random(table.shape) < 0.2) & (np.arange(n) > 2)[:, None]
    return table.mask(gaps).assign(row=np.arange(n) + 0.25)


FORMATS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "txt": lambda table, path: table.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "csv.gz": lambda t, path: t.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252"),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("seed", range(6))
def test_a_random_typed_table_comes_back_from_every_format(seed, suffix):
    table = random_table(np.random.default_rng([seed, *suffix.encode()]))
    FORMATS[suffix](table, f"t.{suffix}")
    found = fw.read_table(f"t.{suffix}")
    assert list(found) == list(table)
    for name, cells in table.items():
        read = found[name].astype(cells.dtype)
        pd.testing.assert_series_equal(read, cells, rtol=1e-14, atol=0)


def test_one_categorical_column_may_be_named_without_a_list():
    table = fw.read_table(pd.DataFrame({"dx": ["250.1", "250.10"]}), categorical="dx")
    assert table["dx"].tolist() == ["250.1", "250.10"]
