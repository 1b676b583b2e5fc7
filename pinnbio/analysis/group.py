"""One group's fits: which of them is the answer, and the tables and notes that follow."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from pinnbio.analysis import curves, notes, tables
from pinnbio.analysis.ensemble import TIE, Ensemble
from pinnbio.analysis.lodo import Folds
from pinnbio.analysis.wald import Wald
from pinnbio.methods import nls
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.solver.integrate import SolverError

MOST_OPTIMA = 6


@dataclass(frozen=True)
class GroupResult:
    problem: Problem
    settings: Settings
    folds: Folds
    fits: dict[str, Ensemble] = field(default_factory=dict)  # on all the group's data, by method
    fold_fits: list[Ensemble] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    @cached_property
    def answer(self) -> Ensemble | None:
        """The main method's ensemble. For `pinn`, a solver-based baseline's instead if its accepted fit is better."""
        main = self.fits[self.settings.method]
        rivals = [fit for fit in self.fits.values() if fit.method.solved] if self.settings.method == "pinn" else [main]
        accepted = [fit for fit in rivals if fit.accepted]
        return next((fit for fit in accepted if fit.nll <= min(other.nll for other in accepted) + TIE), None)

    @property
    def shown(self) -> str:
        """The method whose curves stand for the group."""
        return self.answer.method.name if self.answer else self.settings.method

    @cached_property
    def _optima(self) -> list[Wald]:
        """The answer's optimum, then any others that fit as well and lie outside its limits."""
        answer, optima = self.answer, list[Wald]()
        if answer is None or answer.parameters is None or self.settings.intervals == "none":
            return optima
        solved = [fit for fit in (answer, *self.fits.values()) if fit.method.solved and fit.accepted]
        # A network's parameters are no optimum, and sensitivities mean nothing there.
        members = [member for fit in solved for member in fit.chosen] or [nls.best(self.problem)]
        best = answer.nll if answer.method.solved else min(member.nll for member in members)
        for member in members:
            if (values := member.parameters) is None or abs(member.nll - best) > TIE or len(optima) == MOST_OPTIMA:
                continue
            if not any(optimum.covers(values) for optimum in optima):
                with suppress(SolverError):
                    optima.append(Wald(self.problem, values))
        return optima

    @cached_property
    def parameters(self) -> pd.DataFrame:
        return tables.parameters_table(self.answer, self._optima)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        table = pd.DataFrame([tables.metrics_row(fit, self.seconds[name]) for name, fit in self.fits.items()])
        if self.lodo.empty:
            return table.assign(lodo_error=np.nan)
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
        return self._curves(partial(curves.time_courses, until=self.settings.until))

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
        parts = [
            table(fit, self._optima[0] if self._optima and fit is self.answer else None)
            for fit in self.fits.values()
            if fit.chosen
        ]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=curves.COLUMNS)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        return tables.residuals_table(list(self.fits.values()))

    @cached_property
    def ensemble(self) -> pd.DataFrame:
        return tables.spread_table(list(self.fits.values()))

    @cached_property
    def history(self) -> pd.DataFrame:
        return tables.history_table(list(self.fits.values()))

    @cached_property
    def snapshots(self) -> pd.DataFrame:
        parts = [
            part
            for fit in self.fits.values()
            if fit.chosen and fit.chosen[0].snapshots
            for part in curves.snapshots(fit)
        ]
        return pd.concat(parts) if parts else pd.DataFrame(columns=[*curves.COLUMNS[:5], "epoch"])

    @cached_property
    def notes(self) -> list[str]:
        """What to distrust."""
        return [
            *notes.on_members(self.fits[self.settings.method], self.answer),
            *notes.on_data(self.answer),
            *notes.on_fit(self.metrics, self.answer),
            *notes.on_parameters(self.parameters, self.answer, self._optima),
            *notes.on_folds(self.lodo, self.settings.method),
        ]
