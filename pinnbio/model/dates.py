"""Dates and clock times, as the time that has passed since an origin."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache

from dateutil import parser

from pinnbio.errors import InputError, suggest
from pinnbio.model.spec import ModelSpec

_UNITS = {
    1e-6: "us µs microsecond",
    1e-3: "ms millisecond",
    1: "s sec second",
    60: "min minute",
    3600: "h hr hour",
    86400: "d day",
    7 * 86400: "w wk week",
    365.25 * 86400 / 12: "mo month",
    365.25 * 86400: "y yr year",
}
SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}

_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*([ap]m)?", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.]) ?\d{1,2}\2 ?(\d{1,4})(?!\d)")
_MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|^\d{4}-\d\d$", re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?")
_DEFAULT = datetime(2000, 1, 1)
_NO_YEAR = datetime(2004, 1, 1)


def is_date(text: str) -> bool:
    return bool(_NUMERIC_DATE.search(text) or (_MONTH.search(text) and re.search(r"\d", text)))


def is_clock(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text))


def _seconds(unit: str) -> float | None:
    unit = unit.lower().strip()
    return SECONDS.get(unit, SECONDS.get(unit.removesuffix("s")))


def check_header_unit(header: str, spec: ModelSpec) -> None:
    stated = re.search(r"[(\[](.*)[)\]]\s*$", header)
    if stated and (theirs := _seconds(stated[1])) and (ours := _seconds(spec.time_unit)) and theirs != ours:
        raise InputError(
            f"The column '{header}' is in another unit than the model's time_unit, '{spec.time_unit}'. "
            "Convert the times, or write the model in that unit and change 'time_unit'."
        )


def unit_seconds(spec: ModelSpec, clock: bool = False) -> float:
    """The length of the model's time unit."""
    if clock and not spec.time_unit:
        raise InputError("The times are clock times. Say in which unit the model counts them, as in 'time_unit: h'.")
    unit = spec.time_unit.lower().strip() or "day"
    if (seconds := _seconds(unit)) is None:
        known = [names.split()[-1] for names in _UNITS.values()]
        raise InputError(f"Dates cannot be counted in the time_unit '{spec.time_unit}'. {suggest(unit, known)}")
    return seconds


def clock_seconds(text: str) -> float:
    """h:mm or h:mm:ss, which may run past 24 hours."""
    found = _CLOCK.fullmatch(text)
    assert found is not None
    days, hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups()[:4])
    if found[5]:
        hours = hours % 12 + 12 * (found[5].lower() == "pm")
    return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds).total_seconds()


def _date_seconds(text: str, day_first: bool) -> float | None:
    """None if the text is no date with its day and month in that order."""
    numeric = _NUMERIC_DATE.search(text)
    year_first = bool(re.match(r"\d{4}", numeric[1] if numeric else text))
    try:
        date, again = (
            parser.parse(text, default=one, dayfirst=day_first and not year_first) for one in (_DEFAULT, _NO_YEAR)
        )
    except (ValueError, OverflowError):
        return None
    if date != again or (numeric and not year_first and int(numeric[1]) != (date.day if day_first else date.month)):
        return None  # the parser supplies a missing year, and swaps a day and a month that do not fit
    return (date.replace(tzinfo=None) - (date.utcoffset() or timedelta()) - _DEFAULT).total_seconds()


def read_dates(texts: list[str], fault: Callable[[str, str], InputError]) -> dict[str, float]:
    """The seconds of each of a column's distinct dates. `fault` makes the error for a text and a reason."""
    dotted = all("." in text[:3] for text in texts)  # nobody writes month.day.year
    orders = (True,) if dotted or all(_ISO.fullmatch(text) for text in texts) else (True, False)
    readings = [{text: _date_seconds(text, day_first) for text in texts} for day_first in orders]
    whole = [reading for reading in readings if None not in reading.values()]
    if not whole:
        nearest = min(readings, key=lambda reading: list(reading.values()).count(None))
        text = next(text for text, seconds in nearest.items() if seconds is None)
        raise fault(text, "is not a whole date in the style of the others. Write the dates as 2024-03-01.")
    for text in texts:
        if whole[0][text] != whole[-1][text]:
            raise fault(text, "could have the day or the month first. Write the dates as 2024-03-01.")
    return {text: float(seconds or 0) for text, seconds in whole[0].items()}


@cache
def moment(text: str, key: str) -> float:
    """The seconds of a date or a clock time that a model file or a setting gives under `key`."""
    if is_clock(text):
        return clock_seconds(text)
    return read_dates([text], lambda _, reason: InputError(f"{key}: '{text}' {reason}"))[text]


def spell(seconds: float, clock: bool) -> str:
    if clock:
        return str(timedelta(seconds=round(seconds)))
    return (_DEFAULT + timedelta(seconds=seconds)).isoformat(" ").removesuffix(" 00:00:00")


def elapsed_or_formula(text: str, spec: ModelSpec) -> str:
    """A dose's time. A date becomes a number, since as a formula it would be a subtraction."""
    if not (is_clock(text) or re.match(r"\d{4}-\d\d?-\d|\d\d?([-/.])\d\d?\1\d{4}", text)):
        return text
    if not isinstance(spec.initial_time, str):
        raise InputError(f"The time '{text}' needs an 'initial_time' of the same kind to count from. Add one.")
    return repr((moment(text, "time") - moment(spec.initial_time, "initial_time")) / unit_seconds(spec, is_clock(text)))
