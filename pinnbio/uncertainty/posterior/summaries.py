"""A summary, such as a curve's peak, at each of many draws.

Reading each curve on its own takes milliseconds. So all are solved on one grid, and read off that if a few exact
readings show that the grid is fine enough.
"""

import numpy as np

from pinnbio.ode.sampler import Sampler
from pinnbio.shapes import Floats
from pinnbio.uncertainty.freedom import TAILS
from pinnbio.uncertainty.quantities import Summary

PARTS = 4  # that each cell of the exact reader's first scan is divided into
RTOL = 1e-8  # of the solver, whose error is then far below the grid's
DRAWS_AT_ONCE = 500  # whose curves take a few megabytes
CHECKED = 24  # draws that are read exactly, spread evenly over the ranks, and so with both extremes
GRID_ERROR = 0.005  # of the width of the central 95%: about a fiftieth of an SD, and less than the draws' own error


def _time_of_peak(times: Floats, curves: Floats) -> Floats:
    """Return the top of the parabola through each curve's highest point and its neighbours."""
    highest = curves.argmax(axis=1)
    places = highest.clip(1, len(times) - 2)[:, None] + np.arange(-1, 2)
    near = times[places]
    before, after = (np.diff(np.take_along_axis(curves, places, axis=1)) / np.diff(near)).T
    top = (near[:, 0] + near[:, 1]) / 2 + (near[:, 2] - near[:, 0]) / 2 * before / (before - after)
    return np.where((highest == places[:, 1]) & np.isfinite(top), top, times[highest])


def _first_root(times: Floats, curves: Floats) -> Floats:
    has_reached = curves * np.sign(curves[:, :1]) <= 0
    first = has_reached.argmax(axis=1)
    before, after = np.take_along_axis(curves, first[:, None] + np.array([-1, 0]), axis=1).T
    crossing = times[first - 1] + (times[first] - times[first - 1]) * before / (before - after)
    return np.select([first > 0, has_reached[:, 0]], [crossing, times[0]], np.nan)


def _read(kind: str, times: Floats, curves: Floats) -> Floats:
    if kind == "area":
        return np.asarray(np.trapezoid(curves, times))
    if kind == "time_of_max":
        return _time_of_peak(times, curves)
    if kind == "time_of":
        return _first_root(times, curves)
    return np.asarray(curves.min(axis=1) if kind == "min" else curves.max(axis=1))  # A `value` has one time.


def _on_grid(summary: Summary, parameters: Floats) -> Floats:
    """Return a summary's values [N] at the parameters [N, P], read off curves on one fixed grid."""
    problem = summary.problem
    summarised = summary.summarised
    scan = summary.reader.first_scan(parameters[0])
    times = np.unique(np.interp(np.arange(PARTS * len(scan)) / PARTS, np.arange(len(scan)), scan))
    sampler = Sampler.grid(problem, summarised.equations, times, summarised.conditions[None])
    own = parameters[:, problem.model.places(summarised.equations)]
    found = []
    for first in range(0, len(own), DRAWS_AT_ONCE):
        curves = sampler.batch(own[first : first + DRAWS_AT_ONCE], rtol=RTOL).values[..., 0]
        with np.errstate(all="ignore"):
            found.append(np.where(np.isfinite(curves).all(axis=1), _read(summarised.spec.kind, times, curves), np.nan))
    return np.concatenate(found)


def summary_draws(summary: Summary, parameters: Floats) -> Floats:
    """Return a summary's values [N] at the parameters [N, P], with NaN where it has none."""
    values = _on_grid(summary, parameters)
    checked = np.argsort(values)[np.linspace(0, len(values) - 1, CHECKED).astype(int)]
    exact = np.array([summary.reader.value(parameters[draw]) for draw in checked])
    known = values[np.isfinite(values)]
    width = np.ptp(np.quantile(known, TAILS)) if len(known) else 0.0
    if np.allclose(values[checked], exact, rtol=100 * RTOL, atol=GRID_ERROR * width, equal_nan=True):
        return values
    return np.array([summary.reader.value(own) for own in parameters])
