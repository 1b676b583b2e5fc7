"""An experiment's dose records and steady doses, written out as single actions for the check."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from pinnbio.data.doses import Doses, Steady
from pinnbio.model.dosing import Route
from pinnbio.model.equations import Jump
from pinnbio.shapes import Floats, Ints

OF_THE_MODEL = -1  # in place of the row of a dose record


@dataclass(frozen=True)
class Series:
    """A jump at `count` times, `every` so long from `first`."""

    jump: Jump
    first: float
    every: float
    count: float
    numbers: list[float]  # what its formulas read as the `record_columns`
    row: int = OF_THE_MODEL


class Start(Enum):
    RESET = "reset"
    STEADY = "steady"
    ADDED = "added"


@dataclass(frozen=True)
class FreshStart:
    """The states return to their initial values, and then go to the steady state under the `earlier` doses, if any.

    Those have repeated for ever before their first times. One that has a period of 0 starts a constant infusion.
    """

    kind: Start
    time: float
    earlier: list[Series]
    row: int = OF_THE_MODEL


Action = Series | FreshStart


def record_numbers(doses: Doses, row: int, sign: float = 1.0) -> list[float]:
    """Return what a record's formulas read. The end of a constant infusion has its rate with the other sign."""
    own = [doses.time[row], doses.amount[row], sign * doses.pace[row], doses.interval[row], doses.count[row]]
    return [*map(float, own), *doses.columns[row].tolist()]


def is_constant(doses: Doses, row: int) -> bool:
    return doses.route[row] in (Route.CONSTANT, Route.MODEL_CONSTANT)


def fresh_starts(doses: Doses, row: int, earlier: list[Series]) -> list[FreshStart]:
    """Return what a record does before its own dose."""
    time = float(doses.time[row])
    starts = [FreshStart(Start.RESET, time, [], row)] if doses.reset[row] else []
    if doses.steady[row]:
        kind = Start.ADDED if doses.steady[row] == Steady.ADDED else Start.STEADY
        starts.append(FreshStart(kind, time, earlier, row))
    return starts


def periods_ahead(series: Series, time: float) -> int:
    """Return how many of a steady series' earlier doses are still to come at this time, because they are delayed."""
    return int((series.first - time) // series.every) if series.every else 0


def rows_before(doses: Doses | None, times: Floats) -> tuple[Ints, Floats]:
    """Return how many records come before each sample, and the samples' times without the steps that say so."""
    counts = np.zeros(len(times), dtype=np.intp)
    plain = times.copy()
    threshold = -np.inf
    if doses is None:
        return counts, plain
    for time in doses.time.tolist():
        threshold = np.nextafter(threshold, np.inf) if time <= threshold else time
        counts += times > threshold
        plain[times == np.nextafter(threshold, np.inf)] = time
    return counts, plain
