"""The time column: numbers, dates or clock times, as the time that has passed in the model's unit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pinnbio.data.numbers import flagged, is_missing, is_number, is_reading
from pinnbio.data.table import Table
from pinnbio.errors import InputError
from pinnbio.model import dates
from pinnbio.model.spec import ModelSpec
from pinnbio.shapes import Floats

STEADY = ["inf", "infinity", "\N{INFINITY}", "steady"]  # the time of a measurement at the steady state


@dataclass(frozen=True)
class Times:
    """The times of some lines, in the model's unit."""

    elapsed: Floats  # NaN where the cell is missing
    origin: str = ""  # the date or the clock time that is time 0
    minutes_first: bool = False  # whether a time such as 1:30 was read as m:ss
    are_times_of_day: bool = False  # whether they are clock times within one day, from a clock time as the start


def is_time(cell: str) -> bool:
    """Return whether a cell could stand in the time column."""
    return is_reading(cell) or dates.is_clock(cell) or dates.is_date(cell) or cell.lower() in STEADY


def read_times(table: Table, column: int | None, lines: pd.Index, spec: ModelSpec, groups: list[int]) -> Times:
    """Read the times of these lines. Without an `initial_time`, dates count from the first in each group."""
    if column is None:
        return Times(np.full(len(lines), spec.origin))
    cells = table.cells[column].loc[lines]
    steady = flagged(cells, lambda cell: cell.lower() in STEADY)
    timed = ~steady & ~flagged(cells, is_missing)
    times = _TimeColumn(table, column, cells[timed], spec).read(groups)
    elapsed = np.where(steady, np.inf, np.nan)
    elapsed[timed] = times.elapsed
    return replace(times, elapsed=elapsed)


class _TimeColumn:
    """The cells of a time column that are neither missing nor at the steady state."""

    def __init__(self, table: Table, column: int, cells: pd.Series, spec: ModelSpec) -> None:
        self._table = table
        self._column = column
        self._cells = cells
        self._spec = spec
        self._distinct: list[str] = cells.unique().tolist()

    def read(self, groups: list[int]) -> Times:
        if not self._distinct:
            return Times(np.empty(0))
        first = self._distinct[0]
        if self._table.options.date_format or (dates.is_date(first) and not is_number(first)):
            return self._dates(groups)
        if all(map(dates.is_clock, self._distinct)):
            return self._clock_times()
        # Beside a date, numbers may be a spreadsheet's serial dates. A simulation's are known to be elapsed times.
        if isinstance(self._spec.initial_time, str) and self._table.simulated_column is None:
            raise InputError(
                f"initial_time is '{self._spec.initial_time}', but the times are numbers. Make it a number."
            )
        header = self._table.headers[self._column]
        dates.check_header_unit(header, self._spec, with_bare_words=not self._table.options.first_rules)
        return Times(self._table.numbers(self._column, self._cells.index))

    def _fault(self, cell: str, reason: str) -> InputError:
        return self._table.fault(self._column, self._cells.index[self._cells == cell][0], reason)

    def _no_origin(self, kind: str, example: str) -> InputError:
        return InputError(
            f"The times in {self._table.origin} are {kind}. Say when they start, as in initial_time: {example}."
        )

    def _dates(self, groups: list[int]) -> Times:
        seconds = self._cells.map(dates.read_dates(self._distinct, self._fault, self._table.options.date_format))
        given = self._spec.initial_time
        if isinstance(given, str) and not dates.is_clock(given):
            origin = dates.moment(given, "initial_time")
        elif given is not None:
            raise self._no_origin("dates", "2024-03-01")
        elif groups:
            origin = seconds.groupby([self._table.cells[column] for column in groups]).transform("min")
        else:
            origin = seconds.min()
        spelled = dates.spell(float(np.min(origin)), clock=False) if np.ptp(origin) == 0 else "each group's first date"
        return Times(np.asarray(seconds - origin, dtype=float) / dates.unit_seconds(self._spec), spelled)

    def _clock_times(self) -> Times:
        unit = dates.unit_seconds(self._spec, clock=True)
        minutes_first = self._has_minutes_first(unit)
        seconds = self._clock_seconds(minutes_first)
        given = self._spec.initial_time
        if isinstance(given, str) and dates.is_clock(given):
            origin = dates.moment(given, "initial_time", minutes_first)
        elif isinstance(given, float) or (given is None and seconds.min() == 0):
            origin = 0.0
        else:
            raise self._no_origin("clock times", "'08:00', or 0 if they are durations")
        are_times_of_day = isinstance(given, str) and bool(seconds.max() < dates.DAY)
        return Times((seconds - origin) / unit, dates.spell(origin, clock=True), minutes_first, are_times_of_day)

    def _clock_seconds(self, minutes_first: bool) -> Floats:
        seconds = {cell: dates.clock_seconds(cell, minutes_first) for cell in self._distinct}
        return np.asarray(self._cells.map(seconds), dtype=float)

    def _has_minutes_first(self, unit: float) -> bool:
        """Return whether times such as 1:30 are m:ss, or refuse them if nothing shows which they are."""
        options = self._table.options
        if options.clock or options.first_rules:
            return options.clock == "m:ss"
        short = list(filter(dates.is_short_clock, self._distinct))
        times_of_day = isinstance(self._spec.initial_time, str) or any(cell[-1].isalpha() for cell in self._distinct)
        if times_of_day or not any(map(dates.clock_seconds, short)):
            return False
        if len(short) < len(self._distinct):
            # Instruments go on from 58:30 to 1:00:00, and people from 8:30 to 9:15:30. One reading keeps the order.
            as_hours = self._disorder(minutes_first=False)
            as_minutes = self._disorder(minutes_first=True)
            if as_hours != as_minutes:
                return as_minutes < as_hours
        elif unit >= dates.HOUR:
            return False
        raise self._fault(
            next(filter(dates.clock_seconds, short)),
            "could be hours and minutes, or minutes and seconds. Say which, with table.clock=h:mm or table.clock=m:ss.",
        )

    def _disorder(self, minutes_first: bool) -> int:
        """Return how many steps between rows go against the direction that most of them take."""
        steps = np.diff(self._clock_seconds(minutes_first))
        return int(min((steps < 0).sum(), (steps > 0).sum()))
