"""What was learnt in reading a table, and a count of all that was left out of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pinnbio.data.subjects import Subjects


@dataclass(frozen=True)
class Account:
    """Each row, column and cell of the file that holds anything is used, or is counted once in `left_out`."""

    left_out: Mapping[str, int] = field(default_factory=dict)  # how many cells, rows or columns, by reason
    origin: str = ""  # the date or the clock time that is time 0
    unmeasured: tuple[tuple[str, ...], ...] = ()  # the labels of groups that have rows but no measurement
    subjects: Subjects = field(default_factory=Subjects)
    rows: int = 0  # of data in the file
    minutes_first: bool = False  # whether a time such as 1:30 was read as m:ss
