"""Dates and durations: as people type them, and as statistical programs count them."""

import datetime
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_EITHER_WAY = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})\b"
_SHORT_YEAR = (
    rf"(?i)^(\d{{1,2}}(?:[-/.]\d{{1,2}}[-/.]|[-/ ]?{_MONTH}[-/ ]?))(\d{{2}})((?:[ T].*)?)$"
)
DATE = (
    r"(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})"
    rf"|\d{{1,2}}[-/ ]?{_MONTH}[-/ ]?(?:\d{{4}}|\d{{2}})|{_MONTH} \d{{1,2}},? \d{{4}})"
    r"(?:[ T]\d{1,2}:\d{2}.*)?"
)
_LATEST_YEAR = 2068
_SECONDS = {"ms": 0.001, "s": 1, "D": 86_400}
_YEAR = 365.25 * _SECONDS["D"]


def looks_like_date(text: pd.Series) -> np.ndarray:
    return text.str.fullmatch(DATE, case=False).to_numpy(bool, na_value=False)


def typed_dates(
    text: pd.Series, order: str | None, latest_year: int | None, name: str
) -> tuple[np.ndarray, list[str]]:
    """NaT where the text is no date, and notes. Day and month come in the order that it shows."""
    text, notes = _with_centuries(text.where(looks_like_date(text)), latest_year, name)
    first, second = (text.str.extract(_EITHER_WAY)[k].astype(float) for k in (0, 1))
    shown = {"dmy": first > 12, "mdy": second > 12}
    fitting = [each for each, rows in shown.items() if rows.any()]
    if order is None and len(fitting) != 1 and (unclear := (first - second).abs() > 0).any():
        raise InputError(
            f"The column {name!r} has dates such as {text[unclear].iloc[0]!r}, which could have "
            "the day or the month first. Say which with --date-order dmy or --date-order mdy."
        )
    day_first = (order or (*fitting, "mdy")[0]) == "dmy"
    if order is None and fitting:
        notes.append(f"Dates in {name!r} have the {'day' if day_first else 'month'} first.")
    text = text.mask(shown["mdy" if day_first else "dmy"])
    text = text.str.replace(_EITHER_WAY, r"\2/\1/\3" if day_first else r"\1/\2/\3", regex=True)
    found = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return found.dt.tz_localize(None).to_numpy("datetime64[us]"), notes


def _with_centuries(text: pd.Series, latest: int | None, name: str) -> tuple[pd.Series, list[str]]:
    """Today's date decides only whether to ask, never which year is meant."""
    parts = text.str.extract(_SHORT_YEAR).dropna()
    if parts.empty:
        return text, []
    last = latest or _LATEST_YEAR
    years = last - (last - parts[1].astype("int64")) % 100
    if latest is None and years.max() > (this_year := datetime.date.today().year) + 1:
        raise InputError(
            f"The column {name!r} has dates such as {text[years.idxmax()]!r}, which could be in "
            f"{years.max() - 100} or in {years.max()}. Name the latest year that it can hold: "
            f"--latest-year {name}={this_year} for the past, or --latest-year {name}={last}."
        )
    whole = (parts[0] + years.astype("string") + parts[2]).reindex(text.index).fillna(text)
    return whole, [f"Two-digit years in {name!r} were taken to lie from {last - 99} to {last}."]


@dataclass(frozen=True)
class Clock:
    """A stored number counts `unit`s from the day `origin`. Without one, it is a duration.

    A unit is "ms", "s" or "D", or a number of such periods in a year.
    """

    origin: str | None
    unit: str | int

    def times(self, counts: np.ndarray, name: str, or_missing: bool = False) -> np.ndarray:
        """A count that no calendar holds is refused, or with `or_missing` is no time."""
        per_year = self.unit if isinstance(self.unit, int) else _YEAR / _SECONDS[self.unit]
        year = counts / per_year + int((self.origin or "5000")[:4])
        wild = (year < 1) | (year > 10_001)
        if wild.any() and not or_missing:
            raise InputError(
                f"The column {name!r} is stored as times, but {counts[wild][0]:.15g} is thousands "
                f"of years away. Make it missing with --missing {name}={counts[wild][0]:.15g}, "
                f"or keep the column's numbers with --numeric {name}."
            )
        counts = np.where(wild, np.nan, counts)
        if isinstance(self.unit, int):
            return self._starts_of_periods(counts, self.unit)
        elapsed = np.round(counts * _SECONDS[self.unit] * 1e6).astype("timedelta64[us]")
        return elapsed if self.origin is None else np.datetime64(self.origin, "us") + elapsed

    def _starts_of_periods(self, counts: np.ndarray, per_year: int) -> np.ndarray:
        years, periods = np.floor(counts / per_year), np.floor(counts) % per_year
        months = 12 * years + (periods * 12 / per_year if per_year <= 12 else 0)
        start = np.datetime64(self.origin, "M") + months.astype("timedelta64[M]")
        weeks = (periods * (per_year > 12)).astype("timedelta64[W]")
        return start.astype("datetime64[us]") + weeks


SPREADSHEET = Clock("1899-12-30", "D")


def could_be_serial(values: np.ndarray) -> bool:
    """Whether these are a spreadsheet's numbers for dates from 1995 to 2035."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=0)
    return bool(34_700 <= low < high <= 49_674) and len(np.unique(values[values % 1 == 0])) >= 10


_1960, _1582 = "1960-01-01", "1582-10-14"
# Each program's display formats, less their widths. The first pattern that fits decides.
_CLOCKS = {
    "Stata": {
        "%-?t[cC][HhMmSsAaPp:._]*[HhM][HhMmSsAaPp:._]*": Clock(None, "ms"),
        "%-?t[cC].*": Clock(_1960, "ms"),
        "%-?t?d.*": Clock(_1960, "D"),
        **{f"%-?t{k}.*": Clock(_1960, n) for k, n in {"w": 52, "m": 12, "q": 4, "h": 2}.items()},
    },
    "SPSS": {
        "[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR": Clock(_1582, "s"),
        "[DM]?TIME": Clock(None, "s"),
    },
    "SAS": {
        "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM.*|EURDFDT"
        "|(B|E|IS)8601(D[TNZX]|LX)": Clock(_1960, "s"),
        "TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIM.*|(B|E|IS)8601(T[MZX]|LZ)": Clock(None, "s"),
        "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|WEEKDAT[EX]|WORDDAT[EX]"
        "|JULIAN|JULDAY|DAY|DOWNAME|WEEKDAY|WEEK[UVW]|MONNAME|MONTH|QTRR?|YEAR|NLDATE.*"
        "|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|(B|E|IS)8601DA": Clock(_1960, "D"),
    },
}


def clock_of(program: str, display: str | None) -> Clock | None:
    """How a column with this display format counts time, if it does."""
    display = (display or "") if program == "Stata" else format_name(display or "")
    return next((c for each, c in _CLOCKS[program].items() if re.fullmatch(each, display)), None)


def format_name(display: str) -> str:
    """A SAS or SPSS format without its width. No format's own name ends in a digit."""
    return display.upper().rstrip("0123456789. ")
