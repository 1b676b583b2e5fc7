"""Finding a table's header among the titles and settings above it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pinnbio.data.names import spelled_among
from pinnbio.data.numbers import is_number
from pinnbio.model.dates import is_clock, is_date, seconds_in

SEARCHED_ROWS = 100  # An instrument's preamble is shorter, and `table.header_row` reaches any row.

_LETTER = re.compile(r"[^\W\d_]")
_TIME_WITH_UNIT = re.compile(r"(?P<before>[^\W\d_]*)[ =_]*(?P<number>-?[\d.,]+) ?(?P<after>[^\W\d_]*)")


class Header(NamedTuple):
    """A row that could be the header."""

    named: int  # how many of the wanted columns it names
    width: int  # how many of its cells are filled
    row: int  # counted from 0

    @property
    def score(self) -> tuple[int, int]:
        return self.named, self.width


def time_in_header(header: str) -> tuple[str, str] | None:
    """Return the time that a header such as "600", "0:10:00", "24 h" or "Day 3" gives, and its unit if it has one."""
    if is_number(header) or is_clock(header):
        return header, ""
    found = _TIME_WITH_UNIT.fullmatch(header)
    if found and is_number(found["number"]):
        before = "" if found["before"].lower() in ("t", "time") else found["before"]
        unit = before or found["after"]
        if not (before and found["after"]) and (not unit or seconds_in(unit)):
            return found["number"], unit
    return (header, "") if is_date(header) else None


def _could_be_times(cells: list[str]) -> bool:
    """Return whether most of a row's cells after the first are times."""
    filled = list(filter(None, cells[1:]))
    times = sum(time_in_header(cell) is not None for cell in filled)
    return times >= max(1, len(filled) / 2)


@dataclass(frozen=True)
class HeaderSearch:
    """What tells the header from other rows."""

    wanted: Sequence[str]  # the headers that the model could use
    across: str | None = None
    stated_row: int | None = None  # counted from 1

    @property
    def rows_needed(self) -> int:
        return self.stated_row or SEARCHED_ROWS

    def best(self, rows: Sequence[list[str]]) -> Header:
        """Return the row that names the most wanted columns. Among equals, it is the first of the fullest."""
        top = [[cell.strip() for cell in row] for row in rows[: self.rows_needed]] or [[]]
        if self.stated_row:
            return self._judged(top[-1], len(top) - 1)
        candidates = [self._judged(cells, row) for row, cells in enumerate(top)]
        if self.across == "time":
            return self._first_with_times(candidates, top)
        return max(candidates, key=lambda candidate: candidate.score)

    def _judged(self, cells: list[str], row: int) -> Header:
        words = [cell for cell in cells if cell in self.wanted or _LETTER.search(cell)]
        named = len(spelled_among(self.wanted, words))
        return Header(named, sum(map(bool, cells)), row)

    @staticmethod
    def _first_with_times(candidates: list[Header], top: list[list[str]]) -> Header:
        """Return the first row of times. Its corner may be empty, so it may have fewer cells than the rows under it."""
        widest = max(candidate.width for candidate in candidates)
        full = [candidate for candidate in candidates if 2 * candidate.width >= widest]
        most_named = max(candidate.named for candidate in full)
        timed = [one for one in full if one.named == most_named and _could_be_times(top[one.row])]
        if not timed:
            return Header(0, 0, max(full, key=lambda candidate: candidate.score).row)
        above = candidates[timed[0].row - 1]
        if timed[0].row and not most_named and above.width >= timed[0].width:
            return Header(0, 0, above.row)  # Those numbers are the first values, under a header of words.
        return timed[0]
