"""Cross-validation: leaving out one level of a condition, some subjects, or some times, in turn."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.rows import Part
from pinnbio.data.measurements import Measurements
from pinnbio.errors import InputError, suggest
from pinnbio.ode.curves import predicted
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats

PLAIN_MEAN = "mean"
COLUMNS = ["method", "held_out", "observed", "predicted", "error", "observable", "time", "compared", "accepted"]
MOST_FOLDS = 10  # of subjects or times. With more of them, every tenth is left out together.


def _levels(problem: Problem, key: str) -> np.ndarray:
    """Each measurement's level [R] of what is left out."""
    model, data, replicates = problem.model, problem.data, problem.layout.replicates
    if key in model.conditions:
        return model.written(data.conditions)[model.condition(key)]
    if key == "time":
        return data.time
    column = problem.table.find(key)
    if column in [problem.table.column(name, "replicates") for name in replicates]:
        return problem.table.cells[column].loc[data.line].to_numpy()
    known = suggest(key, [*model.conditions, "time", *replicates])
    raise InputError(f"lodo={key} names no condition of the model, nor time, nor the column of replicates. {known}")


class Folds:
    """A control is no fold for a method that divides by it. Methods are compared on the folds that all of them have."""

    def __init__(self, problem: Problem, key: str | None) -> None:
        self.problem, self.key = problem, key
        self.held: dict[str, Flags] = {}  # by the fold's name
        self._controls: set[str] = set()
        if key is None:
            return
        model, self._levels = problem.model, _levels(problem, key)
        levels = [level for level in np.unique(self._levels).tolist() if key != "time" or level > model.initial_time]
        count = len(levels) if key in model.conditions else min(len(levels), MOST_FOLDS)
        controls = {observable.relative_to.get(key) for observable in model.spec.observables.values()}
        for together in (levels[first::count] for first in range(count)):
            name = " ".join(level if isinstance(level, str) else f"{level:.15g}" for level in together[:3]) + " ..." * (
                len(together) > 3
            )
            self.held[name] = held = np.isin(self._levels, together)
            self._controls |= {name} if together[0] in controls else set()
            kept = problem.data[~held]
            if not (kept.time > model.initial_time).any():
                raise InputError(f"Without {key} = {name}, nothing is left to fit. Set lodo=false.")
            for per in {slot.per for slot in model.slots.values() if slot.per}:
                if not np.isin(
                    problem.data.conditions[:, model.condition(per)], kept.conditions[:, model.condition(per)]
                ).all():
                    raise InputError(
                        f"Without {key} = {name}, a level of {per} has no data for its own parameters. Use lodo=time."
                    )

    def copied(self) -> "Folds":
        """With a problem of its own, so that what a fit caches there is freed after it."""
        folds = copy(self)
        folds.problem = replace(self.problem, data=replace(self.problem.data))
        return folds

    def problems(self, solved: bool) -> list[Problem]:
        """The folds of a method whose curves are, or are not, the solver's."""
        return [
            self.problem.without(held, name)
            for name, held in self.held.items()
            if not (solved and name in self._controls)
        ]

    def _part(self, method: str, fold: str, guess: Floats, accepted: float) -> Part:
        held, noise = self.held[fold], self.problem.noise
        data, everywhere = self.problem.data[held], self.problem.data.value.copy()
        everywhere[held] = guess
        error, names = (
            np.abs(noise.residuals(everywhere))[held],
            [self.problem.model.observables[one] for one in data.observable],
        )
        values = [
            method,
            self._levels[held],
            data.value,
            guess,
            error,
            names,
            data.time,
            fold not in self._controls,
            accepted,
        ]
        return dict(zip(COLUMNS, values, strict=True))

    def parts(self, ensembles: Sequence[Ensemble]) -> list[Part]:
        """A row for each method and held-out measurement, given the ensembles of the folds."""
        parts = []
        for ensemble in ensembles:
            fold = ensemble.problem.fold
            values = predicted(self.problem, ensemble.predict, self.problem.data[self.held[fold]])
            parts.append(self._part(ensemble.method.name, fold, values, len(ensemble.accepted)))
        for fold, held in self.held.items():
            if any(ensemble.problem.fold == fold for ensemble in ensembles):
                parts.append(
                    self._part(
                        PLAIN_MEAN, fold, self._plain_mean(self.problem.data[held], self.problem.data[~held]), np.nan
                    )
                )
        return parts

    def _plain_mean(self, held: Measurements, kept: Measurements) -> Floats:
        """The mean of the rest at the same time, among experiments alike in the other conditions if any are."""
        others, guess = (
            np.array([name != self.key for name in self.problem.model.conditions], bool),
            np.full(len(held), np.nan),
        )
        for experiment, observable in set(zip(held.experiment, held.observable, strict=True)):
            rows = (held.experiment == experiment) & (held.observable == observable)
            usable = kept[kept.observable == observable]
            alike = (usable.conditions == held.experiments[experiment])[:, others].all(axis=1)
            usable, curves = usable[alike] if alike.any() else usable, []
            for own in (usable[usable.experiment == one] for one in range(len(usable.experiments) if usable else 0)):
                times, rank = np.unique(own.time, return_inverse=True)
                curves.append(np.interp(held.time[rows], times, np.bincount(rank, own.value) / np.bincount(rank)))
            guess[rows] = np.mean(curves, axis=0) if curves else np.nan
        return guess


def mean_errors(lodo: pd.DataFrame, by: str | None = "observable") -> pd.DataFrame:
    """Mean absolute errors on the compared folds, with a row per method and a column per observable, or just one."""
    compared = lodo[lodo["compared"].astype(bool)].astype({"error": float}).assign(all="all")
    return compared.groupby(["method", by or "all"], sort=False)["error"].mean(skipna=False).unstack(sort=False)
