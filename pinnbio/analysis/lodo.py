"""Cross-validation: leaving out one level of a condition, some subjects, or some times, in turn.

The setting's name, `lodo`, stands for "leave one dose out". A fold is the problem without what is left out.
"""

from collections.abc import Container, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.rows import Part
from pinnbio.data.measurements import Measurements
from pinnbio.errors import InputError, suggest
from pinnbio.ode.curves import predicted
from pinnbio.problem.problem import ALL_DATA, Problem
from pinnbio.shapes import Flags, Floats

# The names of the baseline that uses no model, which interpolates where times are left out.
PLAIN_MEAN = "mean"
INTERPOLATION = "interpolation"

COLUMNS = ["method", "held_out", "observed", "predicted", "error", "observable", "time", "compared", "accepted"]
MOST_FOLDS = 10  # of subjects or times. With more of them, every tenth is left out together.
MOST_NAMED = 3  # levels in a fold's name


def _levels(problem: Problem, key: str) -> np.ndarray:
    """Return each measurement's level [R] of what is left out."""
    model = problem.model
    data = problem.data
    replicates = problem.layout.replicates
    if key in model.conditions:
        return model.written(data.conditions)[model.condition(key)]
    if key == "time" and model.spec.is_timeless:
        raise InputError(f"lodo=time needs a model in which time has a part. {suggest(key, model.conditions)}")
    if key == "time":
        return data.time
    column = problem.table.find(key)
    if column in [problem.table.column(name, problem.layout.subjects_key) for name in replicates]:
        return problem.table.cells[column].loc[data.line].to_numpy()
    known = suggest(key, [*model.conditions, "time", *replicates])
    raise InputError(f"lodo={key} names no condition of the model, nor time, nor the subjects' column. {known}")


def _fold_name(levels: Sequence[str | float]) -> str:
    words = [level if isinstance(level, str) else f"{level:.15g}" for level in levels[:MOST_NAMED]]
    if len(levels) > MOST_NAMED:
        words.append("...")
    name = " ".join(words)
    return f"level {name}" if name == ALL_DATA else name


def _interpolated(series: Measurements, times: Floats) -> Floats:
    """Return the straight lines between a series' means at its own times, read at other times."""
    own_times, rank = np.unique(series.time, return_inverse=True)
    means = np.bincount(rank, series.value) / np.bincount(rank)
    return np.asarray(np.interp(times, own_times, means))


class Folds:
    """A problem, with the measurements that each of its folds leaves out. Without a `key`, there are no folds.

    A control that an observable is relative to is not left out for the solver-based methods, because its fold change is
    1 by definition. Methods are compared on the folds that all of them have.
    """

    def __init__(self, problem: Problem, key: str | None) -> None:
        self.problem = problem
        self.key = key
        self.held: dict[str, Flags] = {}  # by the fold's name
        self._controls: set[str] = set()
        if key is not None:
            self._levels = _levels(problem, key)
            self._divide(key)

    def _divide(self, key: str) -> None:
        model = self.problem.model
        levels = np.unique(self._levels).tolist()
        if key == "time":
            levels = [time for time in levels if time > model.initial_time]
        # A subject with its own doses or inputs is an experiment too, and yet no condition.
        is_condition = key in model.spec.with_records(None).experiment_columns and key not in model.spec.subjects
        count = len(levels) if is_condition else min(len(levels), MOST_FOLDS)
        controls = {observable.relative_to.get(key) for observable in model.spec.observables.values()}
        for first in range(count):
            together = levels[first::count]
            name = _fold_name(together)
            self.held[name] = np.isin(self._levels, together)
            self._check(name)
            if together[0] in controls:
                self._controls.add(name)

    def _check(self, fold: str) -> None:
        """Refuse a fold that cannot be fitted, or that could not predict what it leaves out."""
        model = self.problem.model
        data = self.problem.data
        kept = data[~self.held[fold]]
        has_course = model.spec.is_timeless or (kept.time > model.initial_time).any()
        if not (kept and has_course):
            raise InputError(f"Without {self.key} = {fold}, nothing is left to fit. Set lodo=false.")
        for per in {slot.per for slot in model.slots.values() if slot.per}:
            column = model.condition(per)
            if not np.isin(data.conditions[:, column], kept.conditions[:, column]).all():
                raise InputError(
                    f"Without {self.key} = {fold}, a level of {per} has no data for its own parameters. Use lodo=time."
                )

    @property
    def baseline(self) -> str:
        """The name under which lodo.csv has the predictions that use no model."""
        return INTERPOLATION if self.key == "time" else PLAIN_MEAN

    def copied(self) -> "Folds":
        """Return the same folds with a problem of their own, so that what a fit caches there is freed after it."""
        folds = copy(self)
        folds.problem = replace(self.problem, data=replace(self.problem.data))
        return folds

    def problems(self, solved: bool) -> list[Problem]:
        """Return the folds of a method whose curves are, or are not, the solver's."""
        skipped = self._controls if solved else set()
        return [self.problem.without(held, name) for name, held in self.held.items() if name not in skipped]

    def parts(self, ensembles: Sequence[Ensemble]) -> list[Part]:
        """Return a row of lodo.csv for each method and held-out measurement, given the ensembles of the folds."""
        parts = []
        for ensemble in ensembles:
            fold = ensemble.problem.fold
            values = predicted(self.problem, ensemble.predict, self.problem.data[self.held[fold]])
            parts.append(self.part(ensemble.method.name, fold, values, len(ensemble.accepted)))
        return parts + self.baseline_parts({ensemble.problem.fold for ensemble in ensembles})

    def baseline_parts(self, fitted: Container[str]) -> list[Part]:
        """Return the rows of the baseline that uses no model, for the folds that were fitted."""
        parts = []
        for fold, held in self.held.items():
            if fold in fitted:
                values = self._without_model(self.problem.data[held], self.problem.data[~held])
                parts.append(self.part(self.baseline, fold, values, np.nan))
        return parts

    def part(self, method: str, fold: str, values: Floats, accepted: float) -> Part:
        """Return the rows of a method that predicts these values for what a fold leaves out."""
        held = self.held[fold]
        data = self.problem.data[held]
        everywhere = self.problem.data.value.copy()
        everywhere[held] = values
        return {
            "method": method,
            "held_out": self._levels[held],
            "observed": data.value,
            "predicted": values,
            "error": np.abs(self.problem.noise.residuals(everywhere))[held],
            "observable": [self.problem.model.observables[place] for place in data.observable],
            "time": data.time,
            "compared": fold not in self._controls,
            "accepted": accepted,
        }

    def _without_model(self, held: Measurements, kept: Measurements) -> Floats:
        """Predict by the mean of the kept experiments at the same time, interpolating where they lack that time.

        Only those that are alike in the other conditions count, if there are any.
        """
        other_conditions = np.array([name != self.key for name in self.problem.model.conditions], dtype=bool)
        values = np.full(len(held), np.nan)
        for experiment, observable in set(zip(held.experiment, held.observable, strict=True)):
            usable = kept[kept.observable == observable]
            if not usable:
                continue
            alike = (usable.conditions == held.experiments[experiment])[:, other_conditions].all(axis=1)
            if alike.any():
                usable = usable[alike]
            rows = (held.experiment == experiment) & (held.observable == observable)
            series = [usable[usable.experiment == one] for one in range(len(usable.experiments))]
            values[rows] = np.mean([_interpolated(one, held.time[rows]) for one in series], axis=0)
        return values


def mean_errors(lodo: pd.DataFrame, by: str | None = "observable") -> pd.DataFrame:
    """Return the mean absolute errors on the compared folds, with a row per method.

    There is a column for each value of `by`, or else the one column `all`.
    """
    compared = lodo[lodo["compared"].astype(bool)]
    compared = compared.astype({"error": float}).assign(all="all")
    errors = compared.groupby(["method", by or "all"], sort=False)["error"].mean(skipna=False)
    return errors.unstack(sort=False)
