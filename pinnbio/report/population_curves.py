"""Figures of a population's curves: the typical subject's in each arm, and single subjects' own."""

from collections.abc import Mapping
from itertools import cycle, product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnbio.analysis.curves import COLUMNS, axis_of
from pinnbio.analysis.individuals import CURVE_COLUMNS
from pinnbio.analysis.residuals import RESIDUAL_COLUMNS
from pinnbio.analysis.rows import condition_headers
from pinnbio.model.model import Model
from pinnbio.population.arms import Arms
from pinnbio.report.abscissa import Abscissa
from pinnbio.report.colouring import Levels, Look
from pinnbio.report.curves import Curves, by_experiment, scale_logarithmically, state_panels, variable_label
from pinnbio.report.groups import evenly_chosen
from pinnbio.report.panel import Panel
from pinnbio.report.population_subjects import measured_subjects, subject_names
from pinnbio.report.rivals import RIVAL_DASHES
from pinnbio.report.style import (
    BLUE,
    DISTINCT,
    GREY,
    MOST_PANELS,
    distinct_colours,
    grid_columns,
    panels,
    plain,
    set_name,
    shortened,
)
from pinnbio.report.text import cell
from pinnbio.result import Result

SMALL_PANEL = (2.6, 2.2)  # inches
KEY_DIGITS = 12  # of a condition, which survive being written to a table and read back


def _key(levels: Levels) -> tuple[str, ...]:
    return tuple(cell(level, KEY_DIGITS) for level in levels)


def arms_of(result: Result) -> Arms:
    """Return the arms of a fit without `each`."""
    (problem,) = result.fitted_groups()
    return Arms(problem, axis_of(problem))


def _by_arm(
    model: Model, arms: Arms, table: pd.DataFrame, columns: list[str], axis: str | None
) -> dict[int, pd.DataFrame]:
    """Split a table's rows by arm. They get the conditions of their arm's typical experiment, but for the `axis`."""
    if not model.conditions:
        return {0: table}
    headers = condition_headers(model.conditions, columns)
    written = pd.DataFrame(dict(zip(headers, model.written(arms.experiments), strict=True)))
    others = [header for header, name in zip(headers, model.conditions, strict=True) if name != axis]
    if not others:
        return {0: table}
    arm_of = dict(zip(map(_key, written[others].to_numpy(object)), arms.arm.tolist(), strict=True))
    numbers = np.array([arm_of.get(_key(levels), -1) for levels in table[others].to_numpy(object)])
    return {
        arm: table[numbers == arm].assign(**written[others].iloc[experiment].to_dict())
        for arm, experiment in enumerate(arms.typical[:MOST_PANELS])
    }


def typical_curves(result: Result) -> Figure | None:
    """Draw each arm's measurements, under its typical subject's curve and the population's range."""
    if result.predictions.empty:
        return None
    model = result.problem.model
    arms = arms_of(result)
    axis = axis_of(result.problem)
    tables = _by_arm(model, arms, result.predictions, COLUMNS, axis)
    residuals = _by_arm(model, arms, result.residuals, RESIDUAL_COLUMNS, axis)
    of_arms = {arm: Curves(result, table, residuals[arm]) for arm, table in tables.items()}
    shown = [(name, arm) for name, arm in product(model.observables, of_arms) if of_arms[arm].has("observable", name)]
    shown = shown[:MOST_PANELS]
    if not shown:
        return None
    figure, all_axes = panels(len(shown), grid_columns(len(shown)))
    for axes, (name, arm) in zip(all_axes, shown, strict=True):
        curves = of_arms[arm]
        curves.draw(axes, "observable", name, dict.fromkeys(curves.experiments, Look(BLUE, "typical subject")))
        set_name(axes, arms.name(arm))
    return figure


def typical_states(result: Result) -> Figure | None:
    """Draw the typical subject's hidden states, with a colour for each arm."""
    if result.predictions.empty or not result.problem.model.states:
        return None
    model = result.problem.model
    arms = arms_of(result)
    looks: dict[Levels, Look] = {}
    tables = _by_arm(model, arms, result.predictions, COLUMNS, axis=None)
    for (arm, table), colour in zip(tables.items(), distinct_colours(len(tables)), strict=True):
        label = plain(shortened(arms.name(arm))) or "typical subject"
        looks |= dict.fromkeys(by_experiment(model, table, COLUMNS), Look(colour, label))
    return state_panels(result, pd.concat(tables.values()), looks)


class _OwnCurves:
    """The curves and the measurements of a fit's single subjects."""

    def __init__(self, result: Result) -> None:
        problem = result.problem
        self._model = problem.model
        self._abscissa = Abscissa(problem)
        curves = self._abscissa.as_time(result.individual_curves, CURVE_COLUMNS)
        self.curves = dict(iter(curves.groupby([subject_names(problem, curves), "observable"], sort=False)))
        names = measured_subjects(problem, result.residuals)
        is_listed = names.isin([subject for subject, _ in self.curves])
        points = self._abscissa.as_time(result.residuals[is_listed], RESIDUAL_COLUMNS)
        self.points = dict(iter(points.groupby([names[is_listed], "observable"], sort=False)))

    def chosen(self) -> list[tuple[str, str]]:
        """Return the pairs of a subject and an observable that get a panel: all of one subject's, or none."""
        subjects = list(dict.fromkeys(subject for subject, _ in self.curves))
        room = max(MOST_PANELS // len(self._model.observables), 1)
        places = evenly_chosen(np.arange(len(subjects)), room)
        pairs = product([subjects[place] for place in places], self._model.observables)
        return [pair for pair in pairs if pair in self.points][:MOST_PANELS]

    def experiments(self, pair: tuple[str, str]) -> dict[Levels, pd.DataFrame]:
        return by_experiment(self._model, self.curves[pair], CURVE_COLUMNS)

    def draw(self, axes: Axes, pair: tuple[str, str]) -> None:
        """Draw one subject's curves and measurements, with a colour for each of its experiments."""
        points = by_experiment(self._model, self.points[pair], RESIDUAL_COLUMNS)
        for (levels, curve), colour in zip(self.experiments(pair).items(), cycle(DISTINCT)):
            axes.plot(curve["time"], curve["population"], "--", color=colour, linewidth=1)
            axes.plot(curve["time"], curve["value"], color=colour)
            if levels in points:
                Panel(axes, has_limits=False).points(points[levels]["time"], points[levels], colour, bars=False)
        axes.plot([], [], color=GREY, label="subject's own curve")
        axes.plot([], [], "--", color=GREY, linewidth=1, label="typical subject")

    def finish(self, axes: Axes, pair: tuple[str, str]) -> None:
        subject, name = pair
        points = self.points[pair]
        axes.set(xlabel=self._abscissa.label, ylabel=variable_label(self._model, "observable", name))
        self._abscissa.scale(axes, points["time"].to_numpy(float))
        if self._model.spec.observables[name].logged:
            scale_logarithmically(axes, pd.concat([points["observed"], points["predicted"], points["population"]]))
        set_name(axes, subject)


def individual_fits(result: Result) -> Figure | None:
    """Draw some subjects, each in a panel of its own."""
    if result.individual_curves.empty:
        return None
    own = _OwnCurves(result)
    shown = own.chosen()
    figure, all_axes = panels(len(shown), grid_columns(len(shown)), SMALL_PANEL)
    for axes, pair in zip(all_axes, shown, strict=True):
        own.draw(axes, pair)
        own.finish(axes, pair)
    return figure


def rival_fits(results: Mapping[str, Result]) -> Figure | None:
    """Draw some subjects' own curves by each of several models, given the fits from the best."""
    colours = dict(zip(results, distinct_colours(len(results)), strict=True))
    rivals = {name: _OwnCurves(result) for name, result in results.items() if not result.individual_curves.empty}
    if not rivals:
        return None
    best = next(iter(rivals.values()))
    shown = best.chosen()
    figure, all_axes = panels(len(shown), grid_columns(len(shown)), SMALL_PANEL)
    for axes, pair in zip(all_axes, shown, strict=True):
        for (name, rival), dash in zip(rivals.items(), cycle(RIVAL_DASHES)):
            if pair not in rival.curves:
                continue
            for curve in rival.experiments(pair).values():
                axes.plot(curve["time"], curve["value"], dash, color=colours[name], label=plain(shortened(name)))
        points = best.points[pair]
        Panel(axes, has_limits=False).points(points["time"], points, "black", "measured", bars=False)
        best.finish(axes, pair)
    return figure
