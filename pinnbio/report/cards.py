"""The page's card for each group: a sketch of its fit, its estimates, and what to distrust in it."""

from itertools import islice

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import COLUMNS
from pinnbio.analysis.residuals import RESIDUAL_COLUMNS
from pinnbio.report.abscissa import Abscissa
from pinnbio.report.page import Card
from pinnbio.report.text import cell
from pinnbio.result import Labels, Result
from pinnbio.shapes import Floats

MOST_CARDS = 2000  # with more, a browser is slow to open and search the page
MOST_POINTS = 100  # in a sketch, which is only that many units wide
WIDTH = 100  # of the box of a sketch, as page.html draws it
HEIGHT = 50
ESTIMATE_COLUMNS = ["parameter", "estimate", "low", "high", "verdict"]
FLAGS = {"pattern": "lack of fit", "size": "residuals too large", "outlier": "outlier"}  # by the test that failed


def cards(result: Result) -> list[Card]:
    """Return a card for each of the first groups. Its sketch shows the first observable."""
    name = result.problem.model.observables[0]
    label_count = len(result.problem.layout.each)
    abscissa = Abscissa(result.problem)
    curves = abscissa.as_time(result.answer_rows("predictions"), COLUMNS)
    curves = _by_group(curves[(curves["kind"] == "observable") & (curves["variable"] == name)], label_count)
    measured = abscissa.as_time(result.answer_rows("residuals"), RESIDUAL_COLUMNS)
    measured = _by_group(measured[measured["observable"] == name], label_count)
    failed_tests = _by_group(result.diagnostics[result.diagnostics["verdict"] == "flagged"], label_count)

    found = []
    for labels, estimates in list(result.by_group("parameters").items())[:MOST_CARDS]:
        title = ", ".join(f"{header} {label}" for header, label in zip(result.label_columns, labels, strict=True))
        rows, flags = _estimates_and_flags(estimates)
        if labels in failed_tests:
            flags += [FLAGS[test] for test in failed_tests[labels]["test"].unique()]
        lines: list[str] = []
        points = ""
        if labels in curves and labels in measured:
            lines, points = _sketch(curves[labels], measured[labels], abscissa)
        found.append(Card(title, rows, "; ".join(flags), lines, points))
    return found


def _estimates_and_flags(estimates: pd.DataFrame) -> tuple[list[tuple[str, str, str]], list[str]]:
    """Return a card's rows, and the flags of those estimates that the data do not identify."""
    rows = []
    flags = []
    for parameter, value, low, high, verdict in estimates[ESTIMATE_COLUMNS].to_numpy():
        if np.isnan(value):
            continue
        rows.append((parameter, cell(value), _interval(low, high) if verdict else ""))
        if verdict not in ("", "identified"):
            flags.append(f"{parameter} {verdict.replace('_', ' ')}")
    if not rows:
        flags.append("no answer")
    return rows, flags


def _by_group(table: pd.DataFrame, label_count: int) -> dict[Labels, pd.DataFrame]:
    """Split a table by the labels in its first columns, keeping only the groups that have a card."""
    if table.empty:
        return {}
    return dict(islice(table.groupby(list(table.columns[:label_count]), sort=False), MOST_CARDS))


def _interval(low: float, high: float) -> str:
    """Return a confidence interval in words. A limit that the data do not set is NaN."""
    if np.isnan(low) and np.isnan(high):
        return "no limits"
    if np.isnan(high):
        return f"above {cell(low, 3)}"
    if np.isnan(low):
        return f"below {cell(high, 3)}"
    return f"{cell(low, 3)} to {cell(high, 3)}"


def _sketch(curves: pd.DataFrame, measured: pd.DataFrame, abscissa: Abscissa) -> tuple[list[str], str]:
    """Return the points of an SVG polyline for each experiment's curve, and an SVG path of the measurements."""
    line = np.column_stack([abscissa.positions(curves["time"].to_numpy(float)), curves["value"].to_numpy(float)])
    dots = np.column_stack([abscissa.positions(measured["time"].to_numpy(float)), measured["observed"].to_numpy(float)])
    dots = dots[np.isfinite(dots[:, 0])][:: 1 + len(dots) // MOST_POINTS]  # a steady state has no time
    both = np.vstack([line, dots])
    both = both[np.isfinite(both).all(axis=1)]
    if not len(both):
        return [], ""
    corner = both.min(axis=0)
    size = np.ptp(both, axis=0)
    size[size == 0] = 1

    def in_box(points: Floats) -> list[list[float]]:
        share = np.nan_to_num((points - corner) / size).clip(0, 1)
        return list((share * [WIDTH, -HEIGHT] + [0, HEIGHT]).tolist())  # SVG's y runs downwards

    # Time starts again with each experiment.
    experiments = np.split(line, 1 + np.flatnonzero(np.diff(line[:, 0]) < 0))
    polylines = [" ".join(f"{x:.1f},{y:.1f}" for x, y in in_box(curve)) for curve in experiments]
    return polylines, "".join(f"M{x:.1f} {y:.1f}h0" for x, y in in_box(dots))
