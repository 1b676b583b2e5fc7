"""Adding times to curves wherever straight lines between their rows would visibly miss them, as at a dose's peak."""

from collections.abc import Callable

import numpy as np

from pinnbio.shapes import Floats, Ints

VISIBLE = 0.005  # of a curve's range: a gap between the curve and its drawn line that is about a pixel
FLAT = 1e-4  # of a curve's size, within which its range is only the solver's error
AT_A_JUMP = 1e-6  # of its time: a step this short holds a jump, which no halving can smooth
MOST_HALVINGS = 6  # of the step between two times, which finds a peak that comes minutes after a daily dose
CHECKED = np.array([0.25, 0.5, 0.75])  # shares of a step. An S-shaped curve crosses its chord in the middle.

# From the times [R], conditions [R, C] and subjects' codes [R] of some rows to the curves [R, N] there.
Curves = Callable[[Floats, Floats, Ints], Floats]


def _ranges(values: Floats, curve: Ints) -> Floats:
    """Return for each row the ranges [R, N] of the values of its curve."""
    firsts = curve.searchsorted(np.arange(curve[-1] + 1))
    highest = np.fmax.reduceat(values, firsts)
    lowest = np.fmin.reduceat(values, firsts)
    return np.asarray(highest - lowest + FLAT * np.abs(highest))[curve]


def with_bends(
    curves_at: Curves, time: Floats, conditions: Floats, codes: Ints, most_added: int
) -> tuple[Floats, Floats, Ints]:
    """Return these rows and up to `most_added` more, by halving the steps whose lines miss their curves most.

    The rows of each curve must come together, in the order of time.
    """
    values = curves_at(time, conditions, codes)
    begins_curve = (np.diff(codes) != 0) | np.diff(conditions, axis=0).any(axis=1) | (np.diff(time) <= 0)
    curve = np.append(0, begins_curve.cumsum())
    steps = np.flatnonzero(~begins_curve)  # that are in doubt, each by the row at which it begins
    for _ in range(MOST_HALVINGS):
        steps = steps[time[steps + 1] - time[steps] > AT_A_JUMP * np.abs(time[steps + 1])]
        if not len(steps) or not most_added:
            break
        inside = time[steps] + CHECKED[:, None] * (time[steps + 1] - time[steps])
        owners = np.tile(steps, len(CHECKED))
        exact = curves_at(inside.ravel(), conditions[owners], codes[owners]).reshape(*inside.shape, -1)
        with np.errstate(all="ignore"):
            drawn = values[steps] + CHECKED[:, None, None] * (values[steps + 1] - values[steps])
            miss = np.nan_to_num(np.abs(exact - drawn) / _ranges(values, curve)[steps]).max(axis=(0, 2))
        worst = np.argsort(-miss, kind="stable")[:most_added]
        chosen = np.sort(worst[miss[worst] > VISIBLE])
        most_added -= len(chosen)

        halved = steps[chosen]
        middle = len(CHECKED) // 2
        time = np.insert(time, halved + 1, inside[middle, chosen])
        values = np.insert(values, halved + 1, exact[middle, chosen], axis=0)
        conditions = np.insert(conditions, halved + 1, conditions[halved], axis=0)
        codes = np.insert(codes, halved + 1, codes[halved])
        curve = np.insert(curve, halved + 1, curve[halved])
        first_halves = halved + np.arange(len(halved))
        steps = np.union1d(first_halves, first_halves + 1)
    return time, conditions, codes
