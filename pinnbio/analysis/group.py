"""One group's fits: which of them is the answer, and the tables and notes that follow."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from pinnbio.analysis import curves, functions, notes, tables
from pinnbio.analysis.diagnostics import Diagnostics
from pinnbio.analysis.ensemble import SAME_FIT, Ensemble, distance_from_start
from pinnbio.analysis.lodo import Folds, mean_errors
from pinnbio.analysis.rows import Part, from_records, stacked
from pinnbio.methods import PROFILE, nls
from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.member import TIE, Member, refined
from pinnbio.optimize.shooting import Shooting
from pinnbio.settings import Settings
from pinnbio.uncertainty.assessment import Assessment, assess, exchanges
from pinnbio.uncertainty.wald import Wald

MAX_IMPROVEMENTS = 6  # times that the profiles start over from a better optimum


class Group:
    """`fits` are on all the group's data, by method, with the main one first."""

    def __init__(
        self, settings: Settings, folds: Folds, fits: Mapping[str, Ensemble], fold_fits: Sequence[Ensemble]
    ) -> None:
        self._settings, self._folds, self._fits, self._fold_fits = settings, folds, dict(fits), fold_fits
        self._main = next(iter(fits.values()))
        self._answer = self._best_method()
        self._wald: Wald | None = None
        self._found: Assessment | None = None
        if self._answer is not None and self._answer.parameters is not None and self._answer.method.fitted:
            with suppress(SolverError):
                self._assess(self._answer)

    def _best_method(self) -> Ensemble | None:
        """The main method. For `pinn`, a solver-based baseline instead if its accepted fit is better."""
        rivals = (
            [fit for fit in self._fits.values() if fit.method.solved]
            if self._main.method.name == "pinn"
            else [self._main]
        )
        accepted = [fit for fit in rivals if fit.accepted]
        return next((fit for fit in accepted if fit.value <= min(other.value for other in accepted) + TIE), None)

    def _adopt(self, member: Member) -> bool:
        """Make an optimum that no member reached the answer, if it passes the gates."""
        if accepted := bool((ensemble := Ensemble(PROFILE, [member])).accepted):
            self._fits[PROFILE.name] = self._answer = ensemble
        return accepted

    def _assess(self, answer: Ensemble) -> None:
        settings, problem, solved = self._settings, answer.problem, answer.method.solved
        if settings.intervals == "none":
            self._wald = Wald(problem, answer.parameters) if solved and answer.parameters is not None else None
            return
        rivals = [member for fit in self._fits.values() if fit.method.solved for member in fit.accepted]
        # A network's parameters are no optimum, and sensitivities mean nothing there.
        best = answer.chosen[0] if solved else min(rivals or [nls.best(problem)], key=lambda member: member.value)
        if swapped := list(exchanges(best)):
            rivals += (swapped := Ensemble(PROFILE, swapped).accepted)
        for member in swapped if solved else ():
            nearer = (
                member.value < best.value + SAME_FIT and distance_from_start(member) < distance_from_start(best) - 0.05
            )
            if (member.value < best.value - TIE or nearer) and self._adopt(member):
                rivals, best = [*rivals, best], member
        for _ in range(MAX_IMPROVEMENTS):
            if best.parameters is None:
                return
            self._wald = Wald(problem, best.parameters)
            self._found = assess(self._wald, best, rivals, settings, seek=True)
            if self._found.better is None:
                return
            better = refined(Member(problem, best.seed), Shooting(problem), self._found.better)
            if not (better.value < best.value and (not solved or self._adopt(better))):
                break
            best = better
        if best.parameters is not None:
            self._wald = Wald(problem, best.parameters)
            self._found = assess(self._wald, best, rivals, settings, seek=False)

    def _own_wald(self, fit: Ensemble) -> Wald | None:
        """For the bands of this method's curves."""
        return self._wald if fit is self._answer and self._found is not None else None

    def _metrics(self, seconds: Mapping[str, float], lodo: list[Part]) -> list[dict[str, Any]]:
        errors = mean_errors(stacked(lodo), None)["all"] if lodo else {}
        records, checked = [], list[tuple[Ensemble, float]]()
        for name, fit in self._fits.items():
            # Methods that reach one optimum have one curve, which needs one check.
            same = [gap for other, gap in checked if fit.method.solved and other.method.solved and _agree(fit, other)]
            checked.append((fit, same[0] if same else curves.ode_mismatch(fit)))
            record = tables.metrics_record(fit, seconds.get(name, 0.0), checked[-1][1], self._wald)
            records.append(record | {"lodo_error": errors.get(name, np.nan)})
        return records

    def findings(self, seconds: Mapping[str, float], brief: bool = False) -> dict[str, Any]:
        """The tables' parts, the notes and the networks, as plain values and arrays.

        If `brief`, the bulky ones are left out: the networks, their history, and all curves but the answer's.
        """
        answer, found, fits, everyone = (
            self._answer,
            self._found,
            list(self._fits.values()),
            [*self._fits.values(), *self._fold_fits],
        )
        drawn = [fit for fit in fits if fit.chosen and not (brief and fit is not (answer or self._main))]
        diagnostics = Diagnostics(self._wald) if self._wald and answer and answer.method.solved else None
        lodo, estimates = self._folds.parts(self._fold_fits), tables.parameter_records(answer, found)
        metrics, dose = self._metrics(seconds, lodo), curves.response_condition(self._main.problem, self._settings.lodo)
        values = None if answer is None else answer.parameters
        parts = {
            "parameters": from_records(estimates),
            "metrics": from_records(metrics),
            "members": [part for fit in everyone for part in tables.member_parts(fit)],
            "predictions": [
                part
                for fit in drawn
                for part in curves.time_courses(fit, self._own_wald(fit), self._settings.until, brief)
            ],
            "dose_response": [
                part for fit in drawn if dose for part in curves.dose_response(fit, self._own_wald(fit), dose)
            ],
            "lodo": lodo,
            "residuals": [
                part for fit in drawn for part in tables.residual_parts(fit, diagnostics if fit is answer else None)
            ],
            "ensemble": [part for fit in fits for part in tables.spread_parts(fit)],
            "history": [part for fit in fits if not brief for part in tables.history_parts(fit)],
            "snapshots": [part for fit in drawn for part in curves.snapshots(fit)],
            "profiles": tables.profile_parts(found) if found and not brief else [],
            "optima": tables.optimum_parts(found) if found else [],
            "diagnostics": from_records(list(map(asdict, diagnostics.checks)) if diagnostics else []),
            "noise": tables.noise_parts(self._wald) if self._wald and diagnostics else [],
            "functions": functions.parts(answer.problem, values, self._own_wald(answer))
            if answer and values is not None
            else [],
            "coefficients": tables.coefficient_parts(answer.problem, values) if answer and values is not None else [],
        }
        said = [
            *notes.on_members(self._main, answer, self._settings.seeds.count),
            *notes.on_data(self._main.problem),
            *notes.on_fit(metrics, answer),
            *notes.on_residuals(diagnostics, self._main.problem),
            *notes.on_parameters(estimates, answer, found),
            *notes.on_folds(lodo, self._main.method.name),
        ]
        networks = {} if brief else tables.network_arrays(everyone)
        return {"tables": parts, "notes": said, "networks": networks, "answered": answer is not None}


def _agree(one: Ensemble, other: Ensemble) -> bool:
    return (
        one.parameters is not None
        and other.parameters is not None
        and np.allclose(one.parameters, other.parameters, rtol=1e-4, atol=0)
    )
