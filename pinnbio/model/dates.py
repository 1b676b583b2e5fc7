"""Dates and clock times, as the time that has passed since an origin."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache

from dateutil import parser

from pinnbio.errors import InputError, suggest
from pinnbio.model.spec import ModelSpec

HOUR = 3600
DAY = 24 * HOUR
_YEAR = 365.25 * DAY
_UNIT_NAMES = {
    1e-6: "us µs microsecond",
    1e-3: "ms millisecond",
    1: "s sec second",
    60: "min minute",
    HOUR: "h hr hour",
    DAY: "d day",
    7 * DAY: "w wk week",
    _YEAR / 12: "mo month",
    _YEAR: "y yr year",
}
UNITS = [names.split()[-1] for names in _UNIT_NAMES.values()]
_SECONDS = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names.split()}

_CLOCK = re.compile(
    r"(?:(?P<days>\d+) days?,? )?(?P<first>\d+):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?"
    r"(?P<fraction>[.,]\d+)?\s*(?P<half>[ap]m)?",
    re.IGNORECASE,
)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.]) ?\d{1,2}\2 ?(\d{1,4})(?!\d)")
_MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|^\d{4}-\d\d$", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?")
_DATE_WITH_CENTURY = re.compile(r"\d{4}-\d\d?-\d|\d\d?([-/.])\d\d?\1\d{4}")
_EPOCH = datetime(2000, 1, 1)  # Dates are kept as seconds from here.
_ANOTHER_YEAR = datetime(2004, 1, 1)  # A date that changes with this default has no year. Both are leap years.


def is_date(text: str) -> bool:
    return bool(_NUMERIC_DATE.search(text) or (_MONTH.search(text) and re.search(r"\d", text)))


def is_clock(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text))


def seconds_in(unit: str) -> float | None:
    """Return the length of a unit of time, or None if the word is no such unit."""
    unit = unit.lower().strip()
    return _SECONDS.get(unit, _SECONDS.get(unit.removesuffix("s")))


def _seconds_in_header(header: str, with_bare_words: bool) -> float | None:
    """Return the length of the unit in a header such as "Time (min)" or, `with_bare_words`, "Days" or "time_h"."""
    in_brackets = re.search(r"[(\[](.*)[)\]]\s*$", header)
    if in_brackets:
        return seconds_in(in_brackets[1])
    is_only_a_letter = len(header) == 1
    return seconds_in(re.split(r"[\s_.,/]+", header)[-1]) if with_bare_words and not is_only_a_letter else None


def check_header_unit(header: str, spec: ModelSpec, with_bare_words: bool) -> None:
    """Refuse a time column whose header names another unit than the model's."""
    in_table = _seconds_in_header(header, with_bare_words)
    in_model = seconds_in(spec.time_unit)
    if in_table and in_model and in_table != in_model:
        raise InputError(
            f"The column '{header}' is in another unit than the model's time_unit, '{spec.time_unit}'. "
            "Convert the times, or write the model in that unit and change 'time_unit'."
        )


def unit_seconds(spec: ModelSpec, clock: bool = False) -> float:
    """Return the length of the model's time unit. Dates count in days if it has none."""
    if clock and not spec.time_unit:
        raise InputError("The times are clock times. Say in which unit the model counts them, as in 'time_unit: h'.")
    unit = spec.time_unit.lower().strip() or "day"
    seconds = seconds_in(unit)
    if seconds is None:
        raise InputError(f"Dates cannot be counted in the time_unit '{spec.time_unit}'. {suggest(unit, UNITS)}")
    return seconds


def _clock_parts(text: str) -> re.Match[str]:
    parts = _CLOCK.fullmatch(text)
    assert parts is not None
    return parts


def is_short_clock(text: str) -> bool:
    """Return whether a clock time is like 1:30, which may be hours and minutes, or minutes and seconds."""
    parts = _clock_parts(text)
    return not any(parts[name] for name in ("days", "third", "fraction", "half"))


def clock_seconds(text: str, minutes_first: bool = False) -> float:
    """Return the seconds of a clock time, which may run past 24 hours.

    1:30 is read as h:mm, or with `minutes_first` as m:ss. Only seconds have a fraction, so 1:30.5 is always m:ss.
    """
    parts = _clock_parts(text)
    fraction = float((parts["fraction"] or "0").replace(",", "."))
    first = int(parts["first"])
    second = int(parts["second"])
    if parts["third"] is None and (parts["fraction"] or (minutes_first and is_short_clock(text))):
        return 60 * first + second + fraction
    if parts["half"]:
        first %= 12
        if parts["half"].lower() == "pm":
            first += 12
    return int(parts["days"] or 0) * DAY + first * HOUR + 60 * second + int(parts["third"] or 0) + fraction


def _since_epoch(date: datetime) -> float:
    in_utc = date.replace(tzinfo=None) - (date.utcoffset() or timedelta())
    return (in_utc - _EPOCH).total_seconds()


def _date_seconds(text: str, day_first: bool, year_first: bool = False) -> float | None:
    """Return the seconds of a date, or None if the text is no whole date with its parts in that order."""
    if len(_DATE_WITH_CENTURY.findall(text)) > 1:  # The parser would take the end of a range for a time of day.
        return None
    numeric = _NUMERIC_DATE.search(text)
    year_first = year_first or bool(re.match(r"\d{4}", numeric[1] if numeric else text))
    order = {"dayfirst": day_first and not year_first, "yearfirst": year_first}
    try:
        date = parser.parse(text, default=_EPOCH, **order)
        lacks_year = not numeric and date != parser.parse(text, default=_ANOTHER_YEAR, **order)
        seconds = _since_epoch(date)  # which fails if part of a range of dates was taken for a time zone
    except (ValueError, OverflowError):
        return None
    # The parser swaps a day and a month that do not fit the order asked for.
    swapped = numeric and not year_first and int(numeric[1]) != (date.day if day_first else date.month)
    return None if lacks_year or swapped else seconds


def _in_format(text: str, date_format: str) -> float | None:
    """Return the seconds of a date that is written as `table.date_format` says, or else None."""
    if "%" in date_format:
        try:
            return _since_epoch(datetime.strptime(text, date_format))
        except (ValueError, re.error):
            return None
    order = "".join(dict.fromkeys(re.findall("[dmy]", date_format.lower())))
    if order not in ("dmy", "mdy", "ymd"):
        raise InputError(
            f"table.date_format: '{date_format}' is no format. Give d/m/y, m/d/y, y/m/d or one like %d%m%Y."
        )
    return _date_seconds(text, day_first=order == "dmy", year_first=order == "ymd")


def read_dates(
    texts: list[str], fault: Callable[[str, str], InputError], date_format: str | None = None
) -> dict[str, float]:
    """Return the seconds of each of a column's distinct dates. `fault` makes the error for a text and a reason."""
    if date_format:
        readings = [{text: _in_format(text, date_format) for text in texts}]
    else:
        dotted = all("." in text[:3] for text in texts)  # Nobody writes month.day.year.
        orders = [True] if dotted or all(map(_ISO_DATE.fullmatch, texts)) else [True, False]
        readings = [{text: _date_seconds(text, day_first) for text in texts} for day_first in orders]
    whole = [reading for reading in readings if None not in reading.values()]
    if not whole:
        nearest = min(readings, key=lambda reading: list(reading.values()).count(None))
        text = next(text for text, seconds in nearest.items() if seconds is None)
        style = f"of table.date_format={date_format}" if date_format else "of the others"
        raise fault(text, f"is not a whole date in the style {style}. Write the dates as 2024-03-01.")
    doubtful = [text for text in texts if whole[0][text] != whole[-1][text]]
    if doubtful:
        remedy = "Write the dates as 2024-03-01, or for a table give table.date_format=d/m/y or m/d/y."
        raise fault(doubtful[0], f"could have the day or the month first. {remedy}")
    return {text: seconds for text, seconds in whole[0].items() if seconds is not None}


@cache
def moment(text: str, key: str, minutes_first: bool = False) -> float:
    """Return the seconds of a date or a clock time that a model file or a setting gives under `key`."""
    if is_clock(text):
        return clock_seconds(text, minutes_first)
    return read_dates([text], lambda _, reason: InputError(f"{key}: '{text}' {reason}"))[text]


def spell(seconds: float, clock: bool) -> str:
    """Return a moment as a clock time or a date."""
    if clock:
        return str(timedelta(seconds=round(seconds)))
    return (_EPOCH + timedelta(seconds=seconds)).isoformat(" ").removesuffix(" 00:00:00")


def elapsed_or_formula(text: str, spec: ModelSpec) -> str:
    """Return a dose's time as a formula. A date becomes a number, since as a formula it would be a subtraction."""
    if not (is_clock(text) or _DATE_WITH_CENTURY.match(text)):
        return text
    if not isinstance(spec.initial_time, str):
        raise InputError(f"The time '{text}' needs an 'initial_time' of the same kind to count from. Add one.")
    seconds = moment(text, "time") - moment(spec.initial_time, "initial_time")
    return repr(seconds / unit_seconds(spec, is_clock(text)))
