"""The way through: members, gates, the answer, its uncertainty and its validation."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from pinnbio.analysis import curves, notes, tables
from pinnbio.analysis.ensemble import TIE, Ensemble
from pinnbio.analysis.lodo import Folds
from pinnbio.analysis.wald import Wald
from pinnbio.device import choose_device
from pinnbio.methods import METHODS, nls
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.solver.integrate import SolverError

Progress = Callable[[str, float], None]  # hears a method's name and a share of that method's work


@dataclass(frozen=True)
class Result:
    """A finished study. Its tables are those of a run's folder, and each is computed when it is first read."""

    problem: Problem
    settings: Settings
    device: str
    fits: dict[str, Ensemble]  # on all the data, by method
    folds: Folds
    fold_fits: list[Ensemble]
    seconds: dict[str, float]

    @cached_property
    def answer(self) -> Ensemble | None:
        """The main method's ensemble. For `pinn`, a solver-based baseline's instead if its accepted fit is better."""
        main = self.fits[self.settings.method]
        rivals = [fit for fit in self.fits.values() if fit.method.solved] if self.settings.method == "pinn" else [main]
        accepted = [fit for fit in rivals if fit.accepted]
        return next((fit for fit in accepted if fit.nll <= min(other.nll for other in accepted) + TIE), None)

    @cached_property
    def _wald(self) -> Wald | None:
        answer = self.answer
        if answer is None or answer.parameters is None or self.settings.intervals == "none":
            return None
        parameters: np.ndarray | None = answer.parameters
        if not answer.method.solved:  # a network's parameters are no optimum, and sensitivities mean nothing there
            parameters = nls.best(self.problem).parameters
        try:
            return None if parameters is None else Wald(self.problem, parameters)
        except SolverError:
            return None

    @cached_property
    def parameters(self) -> pd.DataFrame:
        return tables.parameters_table(self.answer, self._wald)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        table = pd.DataFrame([tables.metrics_row(fit, self.seconds[name]) for name, fit in self.fits.items()])
        compared = self.lodo[self.lodo["compared"].astype(bool)].astype({"error": float})
        return table.assign(lodo_error=table["method"].map(compared.groupby("method")["error"].mean(skipna=False)))

    @cached_property
    def members(self) -> pd.DataFrame:
        return tables.members_table([*self.fits.values(), *self.fold_fits])

    @cached_property
    def lodo(self) -> pd.DataFrame:
        return self.folds.table(self.fold_fits)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._curves(curves.time_courses)

    @property
    def dose(self) -> str | None:
        """The condition that the dose response runs along: the one left out, or else the one with the most levels."""
        levels = [len(np.unique(column)) for column in self.problem.data.setting.T]
        if max(levels, default=0) < 2:
            return None
        return self.settings.lodo or self.problem.model.conditions[int(np.argmax(levels))]

    @cached_property
    def dose_response(self) -> pd.DataFrame:
        if self.dose is None:
            return pd.DataFrame(columns=curves.COLUMNS)
        return self._curves(partial(curves.dose_response, condition=self.dose))

    def _curves(self, table: Callable[[Ensemble, Wald | None], pd.DataFrame]) -> pd.DataFrame:
        parts = [table(fit, self._wald if fit is self.answer else None) for fit in self.fits.values() if fit.chosen]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=curves.COLUMNS)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        return tables.residuals_table(list(self.fits.values()))

    @cached_property
    def ensemble(self) -> pd.DataFrame:
        return tables.spread_table(list(self.fits.values()))

    @cached_property
    def losses(self) -> pd.DataFrame:
        return tables.losses_table(list(self.fits.values()))

    @cached_property
    def notes(self) -> list[str]:
        """What to distrust."""
        return [
            *notes.on_members(self.fits[self.settings.method], self.answer),
            *notes.on_fit(self.metrics, self.answer),
            *notes.on_parameters(self.parameters, self.answer, self._wald),
            *notes.on_folds(self.lodo, self.settings.method),
        ]


def fit(problem: Problem, settings: Settings | None = None, progress: Progress = lambda *_: None) -> Result:
    """Fit the main method and the baselines, each to all the data and to every fold, in one batch."""
    settings = settings or Settings()
    device, folds = choose_device(settings.device), Folds(problem, settings.lodo or None)
    fits, fold_fits, seconds = {}, [], {}
    for name in settings.methods:
        method, began = METHODS[name], time.perf_counter()
        problems = [problem, *(folds.compared if method.solved else folds.all)]
        members = method.fit(problems, settings, partial(progress, name))
        seconds[str(name)] = time.perf_counter() - began
        min_r2 = settings.paper.min_r2 if name == "paper" else None
        first, *rest = (Ensemble(method, [one for one in members if one.problem is part], min_r2) for part in problems)
        fits[str(name)] = first
        fold_fits += rest
    return Result(problem, settings, device.type, fits, folds, fold_fits, seconds)
