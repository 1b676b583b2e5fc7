"""The figures of a comparison: the rival models over the data, and their scores."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS
from pinnbio.analysis.residuals import RESIDUAL_COLUMNS
from pinnbio.analysis.rows import condition_headers
from pinnbio.report.abscissa import Abscissa
from pinnbio.report.bars import bar_panels
from pinnbio.report.colouring import Levels, describe_levels
from pinnbio.report.curves import Curves, by_experiment
from pinnbio.report.groups import SOME_PANELS, evenly_chosen, room_for
from pinnbio.report.panel import Panel
from pinnbio.report.roster import Roster
from pinnbio.report.style import (
    MOST_CURVES,
    MOST_PANELS,
    NAME_LENGTH,
    distinct_colours,
    grid_columns,
    panels,
    plain,
    set_name,
    shortened,
)
from pinnbio.result import Result

RIVAL_DASHES = ("-", "--", "-.", ":")  # which tell the models apart in print, and where their curves coincide


def scores(ranking: pd.DataFrame) -> Figure:
    """Draw the criteria in comparison.csv."""
    criteria = {
        "AICc above the best": ranking["aicc"] - ranking["aicc"].min(),
        "BIC above the best": ranking["bic"] - ranking["bic"].min(),
        "held-out error": ranking["held_out_error"],
    }
    if "held_out_nll" in ranking:
        left_out = ranking["held_out_nll"]
        criteria["left-out \N{MINUS SIGN}log L above the best"] = left_out - left_out.min()
    return bar_panels(list(ranking["model"]), criteria, distinct_colours(len(ranking)))


class _Rival:
    """One model's curves and the measurements, from which a panel takes those of one group and one experiment."""

    def __init__(self, result: Result, roster: Roster, conditions: Sequence[str]) -> None:
        self.result = result
        self._roster = roster
        self._conditions = conditions
        self._curves = result.answer_rows("predictions")
        self._residuals = result.answer_rows("residuals")

    def part(self, group: int, levels: Levels) -> Curves:
        """Return one group's rows at these levels of the conditions by which the panels are split."""
        curves = self._rows(self._curves, COLUMNS, group, levels)
        return Curves(self.result, curves, self._rows(self._residuals, RESIDUAL_COLUMNS, group, levels))

    def _rows(self, table: pd.DataFrame, columns: list[str], group: int, levels: Levels) -> pd.DataFrame:
        is_chosen = self._roster.numbers(table) == group
        for header, level in zip(condition_headers(self._conditions, columns), levels, strict=True):
            is_chosen &= (table[header] == level).to_numpy()
        return table[is_chosen]


def _experiments(results: Sequence[Result]) -> tuple[list[str], list[Levels]]:
    """Return the conditions that all models have and their levels, if there is room for a panel for each of those."""
    best = results[0]
    model = best.problem.model
    shared = [name for name in model.conditions if all(name in one.problem.model.conditions for one in results)]
    shared = [name for name in shared if name != Abscissa(best.problem).condition]
    if not shared or best.problem.layout.each:
        return [], [()]
    levels = best.residuals[condition_headers(shared, RESIDUAL_COLUMNS)].drop_duplicates()
    if not 1 < len(levels) <= SOME_PANELS or len(levels) * len(model.observables) > MOST_PANELS:
        return [], [()]
    return shared, list(levels.itertuples(index=False, name=None))


def over_the_data(results: Mapping[str, Result]) -> Figure | None:
    """Draw every model's curves over the measurements, given the fits from the best. Of many groups, it draws some."""
    colours = dict(zip(results, distinct_colours(len(results)), strict=True))
    answered = {name: result for name, result in results.items() if result.has_answer}
    if not answered:
        return None
    best = next(iter(answered.values()))
    model = best.problem.model
    roster = Roster(best)
    conditions, experiments = _experiments(list(answered.values()))
    rivals = {name: _Rival(result, roster, conditions) for name, result in answered.items()}

    shown = []
    for group in evenly_chosen(np.flatnonzero(roster.has_answer), room_for(roster)):
        for levels in experiments:
            parts = {name: rival.part(group, levels) for name, rival in rivals.items()}
            title = roster.fitting_name(group, NAME_LENGTH) or describe_levels(model, conditions, levels)
            leading = next(iter(parts.values()))
            measured = [name for name in model.observables if leading.measured("observable", name) is not None]
            shown += [(title, name, parts) for name in measured if leading.has("observable", name)]
    shown = shown[:MOST_PANELS]
    if not shown:
        return None

    figure, all_axes = panels(len(shown), grid_columns(len(shown)))
    for axes, (title, observable, parts) in zip(all_axes, shown, strict=True):
        for (name, curves), dash in zip(parts.items(), cycle(RIVAL_DASHES)):
            _draw_rival(axes, curves, observable, color=colours[name], linestyle=dash, label=plain(shortened(name)))
        _draw_measurements(axes, next(iter(parts.values())), observable)
        set_name(axes, title)
    return figure


def _draw_rival(axes: Axes, curves: Curves, observable: str, **look: object) -> None:
    if not curves.has("observable", observable):
        return
    experiments = by_experiment(curves.result.problem.model, curves.rows("observable", observable), COLUMNS)
    for curve in list(experiments.values())[:MOST_CURVES]:
        axes.plot(curve["time"], curve["value"])[0].set(**look)


def _draw_measurements(axes: Axes, curves: Curves, observable: str) -> None:
    measured = curves.measured("observable", observable)
    assert measured is not None
    has_bars = not curves.is_logged("observable", observable)
    Panel(axes, has_limits=False).points(measured["time"], measured, "black", "measured", has_bars)
    curves.label_and_scale(axes, "observable", observable)
