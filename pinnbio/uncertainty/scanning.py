"""Reading a peak, a crossing or an area off a curve that can be evaluated at any times.

Each search starts from a scan of the whole window, and divides only the cells that could still change its answer.
Every round is one call of the curve, and so one solve.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pinnbio.shapes import Flags, Floats

Curve = Callable[[Floats], Floats]

CELLS = 257  # of the first scan. A prime, so that the scan does not keep step with a daily rhythm.
# After the start and after each jump, a curve may move on any scale. These shares of the window look at all of them.
SOON_AFTER = np.geomspace(1e-8, 1 / CELLS, 12, endpoint=False)
PARTS = 32  # that a cell is divided into. On a smooth curve that gains three digits a round.
MOST_CELLS = 1024  # divided in one round, the most doubtful first
MOST_ROUNDS = 12  # six take a cell down to an instant, and the rest are for curves with more cells than that
TOLERANCE = 1e-9  # of the curve's range, or of its area
ROUNDING = 1e-13  # of the curve's size: the least doubt that dividing can remove
INSTANT = 1e-10  # of the window's largest time: a cell this narrow holds a jump, and is not divided
# Doubling the step of a second difference multiplies it by 4 on a smooth curve, by 2 at a corner and by 1 at a jump.
SMOOTH_GROWTH = (3.9, 4.1)
STEEP = 1e3  # times the slope of a line across the whole curve: a slope that counts as a jump
CAUTION = 4.0  # how far the curve may stray from a chord, over what its curvature at the cell's ends suggests
# The weights of two rules for the mean over a cell, at five even times. Their difference shows the error.
BOOLE = np.array([7, 32, 12, 32, 7]) / 90
SIMPSON = np.array([1, 4, 2, 4, 1]) / 12


@dataclass(frozen=True)
class Readout:
    """A number read off a curve. A small change in the curve at `times` changes it by `weights` times that change.

    If it `is_sharp`, it rests on a jump or a corner, and the weights hold only while that stays where it is.
    """

    value: float
    times: Floats = field(default_factory=lambda: np.empty(0))
    weights: Floats = field(default_factory=lambda: np.empty(0))
    is_sharp: bool = False


@dataclass(frozen=True)
class Window:
    """A span of time, and the times at which the curve is known to jump or to turn."""

    start: float
    end: float
    jumps: Floats

    @property
    def span(self) -> float:
        return self.end - self.start

    @property
    def instant(self) -> float:
        return INSTANT * max(abs(self.start), abs(self.end))

    @property
    def landmarks(self) -> Floats:
        inside = self.jumps[(self.jumps >= self.start) & (self.jumps <= self.end)]
        return np.union1d(inside, [self.start, self.end])

    def scan(self) -> Floats:
        """Return the times of the first scan, which has both sides of each jump."""
        sides = self.instant * np.array([-0.25, 0.25])
        near = self.landmarks[:, None] + np.append(sides, self.span * SOON_AFTER)
        even = np.linspace(self.start, self.end, CELLS + 1)
        return np.union1d(even, near.clip(self.start, self.end))

    def rounded(self, time: float) -> float:
        """Return the time of the jump or of the end that is within an instant of this time, or else this time."""
        nearest = self.landmarks[np.abs(self.landmarks - time).argmin()]
        return float(nearest if abs(nearest - time) <= self.instant else time)


def _divided(starts: Floats, widths: Floats) -> Floats:
    """Return the starts [cells, PARTS] of the parts of these cells."""
    return starts[:, None] + widths[:, None] * np.arange(PARTS) / PARTS


def _most_doubtful(doubt: Floats, eligible: Flags) -> Flags:
    ranked = np.argsort(-np.where(eligible, doubt, 0), kind="stable")
    chosen = np.zeros(len(doubt), dtype=bool)
    chosen[ranked[:MOST_CELLS]] = True
    return chosen & eligible


def _doubt(times: Floats, values: Floats, window: Window) -> Floats:
    """Return how far the curve may stray from its chord in each cell, judged by second divided differences."""
    widths = np.diff(times)
    is_instant = widths <= window.instant
    bends = np.abs(np.diff(np.diff(values) / widths)) / (widths[:-1] + widths[1:])
    bends[is_instant[:-1] | is_instant[1:]] = 0  # a jump says nothing of the curvature beside it
    bend_at_ends = np.maximum(np.append(0, bends), np.append(bends, 0))
    return np.asarray(CAUTION * bend_at_ends * widths**2 / 4)


def _resolved(curve: Curve, window: Window, matters: Callable[[Floats, Floats], Flags]) -> tuple[Floats, Floats]:
    """Return times and values that leave no doubt in the cells that matter, by branch and bound.

    `matters` takes the values so far and the doubt in each cell.
    """
    times = window.scan()
    values = curve(times)
    for _ in range(MOST_ROUNDS):
        doubt = _doubt(times, values, window)
        allowed = TOLERANCE * np.ptp(values) + ROUNDING * np.abs(values).max()
        chosen = _most_doubtful(doubt, matters(values, doubt) & (doubt > allowed))
        if not chosen.any():
            break
        added = _divided(times[:-1][chosen], np.diff(times)[chosen])[:, 1:].ravel()
        times, first = np.unique(np.append(times, added), return_index=True)
        values = np.append(values, curve(added))[first]
    return times, values


def _may_hold_peak(values: Floats, doubt: Floats) -> Flags:
    return np.asarray(np.maximum(values[:-1], values[1:]) + doubt >= values.max())


def _highest(curve: Curve, window: Window) -> tuple[float, float, Readout]:
    """Return the value and the time of the highest sample, and the reading of the peak's own time."""
    times, values = _resolved(curve, window, _may_hold_peak)
    best = int(values.argmax())
    time = float(times[best])
    width = np.diff(times[max(best - 1, 0) : best + 2]).min()
    step = 4 * width  # wide enough to hold the peak, and to see the curvature above rounding
    is_inside = window.start <= time - 2 * step and time + 2 * step <= window.end
    vertex = _vertex(curve, time, step) if is_inside else None
    if vertex is None:
        return float(values[best]), time, Readout(window.rounded(time), is_sharp=True)
    return float(values[best]), time, vertex


def _vertex(curve: Curve, time: float, step: float) -> Readout | None:
    """Return the time of the top of a parabola through three close points, or None if the peak is not smooth."""
    times = time + step * np.arange(-2, 3)
    first, before, middle, after, last = curve(times)
    rise = (after - before) / 2
    bend = before - 2 * middle + after
    if not abs(rise) < -bend:
        return None
    growth = (first - 2 * middle + last) / bend
    if not SMOOTH_GROWTH[0] < growth < SMOOTH_GROWTH[1]:
        return None
    weights = step * (rise * np.array([1, -2, 1]) / bend - np.array([-0.5, 0, 0.5])) / bend
    return Readout(float(time - step * rise / bend), times[1:-1], weights)


def peak(curve: Curve, window: Window) -> Readout:
    """Return the largest value. At a smooth peak the curve is level, so a shift in its time changes nothing."""
    value, sampled_time, top = _highest(curve, window)
    time = sampled_time if top.is_sharp else top.value
    return Readout(value, np.array([time]), np.ones(1), top.is_sharp)


def time_of_peak(curve: Curve, window: Window) -> Readout:
    """Return the time of the largest value."""
    _, _, top = _highest(curve, window)
    return top


def _may_hold_first_root(values: Floats, doubt: Floats) -> Flags:
    heights = values * np.sign(values[0])
    is_ahead = np.minimum.accumulate(heights[:-1]) > 0
    return np.asarray(is_ahead & (np.minimum(heights[:-1], heights[1:]) <= doubt))


def first_root(curve: Curve, window: Window) -> Readout:
    """Return the first time at which the curve reaches 0, from either side, or NaN if it never does."""
    times, values = _resolved(curve, window, _may_hold_first_root)
    reached = np.flatnonzero(values * np.sign(values[0]) <= 0)
    if not len(reached):
        return Readout(np.nan)
    if reached[0] == 0:
        return Readout(window.start)
    ends = [reached[0] - 1, reached[0]]
    before, after = values[ends]
    width = float(np.ptp(times[ends]))
    share = before / (before - after)
    time = window.rounded(times[ends[0]] + share * width)
    if width <= window.instant:
        return Readout(time, is_sharp=True)
    weights = np.array([1 - share, share]) * width / (before - after)
    return Readout(time, times[ends], weights)


def area(curve: Curve, window: Window) -> Readout:
    """Return the integral, by adaptive quadrature: Boole's rule, with Simpson's rule as its check."""
    edges = window.scan()
    starts = edges[:-1]
    widths = np.diff(edges)
    total = 0.0
    allowed = None
    is_sharp = False
    all_times = []
    all_weights = []
    for rounds_left in reversed(range(MOST_ROUNDS)):
        times = np.minimum(starts[:, None] + widths[:, None] * np.linspace(0, 1, len(BOOLE)), window.end)
        values = curve(times.ravel()).reshape(times.shape)
        if allowed is None:
            allowed = TOLERANCE * float(widths @ np.abs(values) @ BOOLE)
        slopes = np.ptp(values, axis=1) / widths
        is_sharp = is_sharp or bool(slopes.max() * window.span > STEEP * np.abs(values).max())
        doubt = widths * np.abs(values @ (BOOLE - SIMPSON))
        chosen = _most_doubtful(doubt, (doubt > allowed) & (widths > window.instant) & (rounds_left > 0))
        weights = widths[~chosen, None] * BOOLE
        total += float((weights * values[~chosen]).sum())
        all_times.append(times[~chosen].ravel())
        all_weights.append(weights.ravel())
        if not chosen.any():
            break
        starts = _divided(starts[chosen], widths[chosen]).ravel()
        widths = (widths[chosen] / PARTS).repeat(PARTS)
    return Readout(total, np.concatenate(all_times), np.concatenate(all_weights), is_sharp)
