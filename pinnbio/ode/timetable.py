"""One experiment's records written out in order, for what must know when the states jump without solving for them."""

from dataclasses import dataclass

import numpy as np

from pinnbio.ode.kernels.interpolant import SAME_TIME
from pinnbio.ode.kernels.structs import CORNER, EARLIER_DOSE, RECORD_TIME, RESET, STEADY
from pinnbio.ode.schedule import DOSE_RANK, SAMPLE_RANK, Records
from pinnbio.shapes import Flags, Floats, Ints


@dataclass(frozen=True)
class Timetable:
    """Each jump, reset and steady state, in order. One at a sample's time has that very time."""

    time: Floats
    records: Records  # the one that acts at each time

    @property
    def is_seen(self) -> Flags:
        """Whether a curve has already jumped at that very time: after an event, or a dose from an earlier row."""
        rank = self.records.rank
        return (rank < SAMPLE_RANK) | ((rank < DOSE_RANK) & (self.time > self.records.numbers[:, RECORD_TIME]))


def timetable_of(records: Records, timings: Floats, samples: Floats) -> Timetable:
    """Return what happens up to the last of the rising `samples`, given each record's first time, period and count."""
    first, period, count = timings.T.copy()
    count[records.kind == CORNER] = 0
    # Of the doses before a steady state, only those count that a lag or a long infusion has kept waiting.
    earlier = records.kind == EARLIER_DOSE
    delay = first[earlier] - records.numbers[earlier, RECORD_TIME]
    count[earlier] = delay // np.where(period[earlier] > 0, period[earlier], np.inf)
    first[earlier] -= count[earlier] * period[earlier]
    used = np.flatnonzero(count > 0)

    time, which = _repeats(first[used], period[used], count[used], samples)
    order = np.lexsort((records.rank[used[which]], time))
    due = records[used[which][order]]
    ends_doses = np.isin(due.kind, [RESET, STEADY])
    cancelled_below = np.maximum.accumulate(np.where(ends_doses, due.rank, 0))
    stands = (due.rank < 0) | (due.rank >= cancelled_below)
    return Timetable(time[order][stands], due[stands])


def _repeats(first: Floats, period: Floats, count: Floats, samples: Floats) -> tuple[Floats, Ints]:
    """Return every time of some records up to the last of the rising `samples`, and whose each is."""
    slack = SAME_TIME * np.abs(samples).max()
    within = (samples[-1] + slack - first) // np.where(period > 0, period, np.inf) + 1
    counts = np.minimum(count, within).clip(0).astype(np.intp)
    which = np.arange(len(first)).repeat(counts)
    number = np.arange(len(which)) - (counts.cumsum() - counts)[which]
    times = first[which] + period[which] * number
    nearest = samples[samples.searchsorted(times - slack).clip(max=len(samples) - 1)]
    return np.where(np.abs(nearest - times) <= slack, nearest, times), which
