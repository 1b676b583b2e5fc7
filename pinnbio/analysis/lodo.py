"""Leaving out one level of a condition at a time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pinnbio.analysis.ensemble import Ensemble
from pinnbio.errors import InputError, suggest
from pinnbio.methods.member import predicted
from pinnbio.problem.measurements import Measurements
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

PLAIN_MEAN = "mean"
COLUMNS = ["method", "held_out", "observed", "predicted", "error", "observable", "time", "compared", "accepted"]


class Folds:
    """A control is no fold for a method that divides by it. Methods are compared on the folds that all of them have."""

    def __init__(self, problem: Problem, condition: str | None) -> None:
        self.problem, self.condition = problem, condition
        self.compared: list[Problem] = []
        self.all: list[Problem] = []
        if condition is None:
            return
        if condition not in problem.model.conditions:
            known = suggest(condition, problem.model.conditions)
            raise InputError(
                f"lodo={condition} names no condition of the model. Set lodo=false or a condition. {known}"
            )
        levels = np.unique(problem.data.setting[:, problem.model.condition(condition)]).tolist()
        controls = {observable.relative_to.get(condition) for observable in problem.model.spec.observables.values()}
        self.all = [problem.without(condition, level) for level in levels]
        self.compared = [fold for fold, level in zip(self.all, levels, strict=True) if level not in controls]
        for fold, level in zip(self.all, levels, strict=True):
            if not (fold.data.time > problem.model.initial_time).any():
                raise InputError(f"Without {condition} = {level:g}, nothing is left to fit. Set lodo=false.")

    def _held_out(self, fold: Problem) -> tuple[float, Measurements]:
        assert fold.held_out is not None
        condition, level = fold.held_out
        return level, self.problem.data[self.problem.at(self.problem.data.setting, {condition: level})]

    def _rows(self, method: str, fold: Problem, guess: Floats, accepted: int | None) -> pd.DataFrame:
        level, held = self._held_out(fold)
        names = np.array(self.problem.model.observables)[held.observable]
        values = [method, level, held.value, guess, np.abs(guess - held.value), names, held.time]
        return pd.DataFrame(dict(zip(COLUMNS, [*values, fold in self.compared, accepted], strict=True)))

    def table(self, ensembles: Sequence[Ensemble]) -> pd.DataFrame:
        """A row for each method and held-out measurement, given the ensembles of the folds."""
        parts = []
        for ensemble in ensembles:
            held = self._held_out(ensemble.problem)[1]
            values = predicted(self.problem, ensemble.predict, held)
            parts.append(self._rows(ensemble.method.name, ensemble.problem, values, len(ensemble.accepted)))
        for fold in self.all:
            if any(ensemble.problem is fold for ensemble in ensembles):
                parts.append(self._rows(PLAIN_MEAN, fold, self._plain_mean(fold), None))
        return (
            pd.concat(parts, ignore_index=True).astype({"accepted": "Int64"})
            if parts
            else pd.DataFrame(columns=COLUMNS)
        )

    def _plain_mean(self, fold: Problem) -> Floats:
        """The mean of the other levels at the same time, among experiments alike in the other conditions if any are."""
        held, kept = self._held_out(fold)[1], fold.data
        others = np.array(fold.model.conditions) != self.condition
        guess = np.full(len(held), np.nan)
        for experiment, observable in set(zip(held.experiment, held.observable, strict=True)):
            rows = (held.experiment == experiment) & (held.observable == observable)
            usable = kept[kept.observable == observable]
            alike = (usable.setting == held.experiments[experiment])[:, others].all(axis=1)
            usable = usable[alike] if alike.any() else usable
            if len(usable):
                means = pd.Series(usable.value).groupby([usable.experiment, usable.time]).mean()
                curves = [
                    np.interp(held.time[rows], one.index.get_level_values(1), one) for _, one in means.groupby(level=0)
                ]
                guess[rows] = np.mean(curves, axis=0)
        return guess


def mean_errors(lodo: pd.DataFrame) -> pd.DataFrame:
    """Mean absolute errors on the compared folds, with a row per method and a column per observable."""
    errors = lodo[lodo["compared"].astype(bool)].astype({"error": float}).groupby(["method", "observable"], sort=False)
    return errors["error"].mean(skipna=False).unstack(sort=False)
