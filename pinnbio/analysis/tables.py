"""Ensembles as the rows of a run's tables."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import condition_columns, ode_curves, ode_mismatch
from pinnbio.analysis.ensemble import LEAST_MEMBERS, Ensemble, r_squared
from pinnbio.analysis.wald import Interval, Wald, definition
from pinnbio.methods.member import Curves, predicted
from pinnbio.problem.problem import Problem

PARAMETER_COLUMNS = ["parameter", "estimate", "se", "low", "high", "verdict", "source", "unit"]
METRIC_COLUMNS = ["n", "rss", "nll", "rmse", "mae", "r2", "aic", "bic", "members", "accepted", "ode_mismatch"]
MEMBER_COLUMNS = ["method", "fold", "seed", "status", "accepted", "rss", "nll", "chosen", "reason"]
HISTORY_ROWS = 200  # kept per member


def fold_name(problem: Problem) -> str:
    return "all" if problem.held_out is None else f"{problem.held_out[1]:.15g}"


def _test_error(problem: Problem, curves: Curves) -> dict[str, float]:
    if not problem.test:
        return {}
    return {"test_rmse": float(np.sqrt(np.mean((predicted(problem, curves, problem.test) - problem.test.value) ** 2)))}


def parameters_table(answer: Ensemble | None, optima: Sequence[Wald]) -> pd.DataFrame:
    """The limits cover all the `optima` that fit equally well."""
    if answer is None or answer.parameters is None:
        return pd.DataFrame(columns=PARAMETER_COLUMNS)
    model, values = answer.problem.model, answer.parameters
    units = {name: one.unit for name, one in model.parameters.items()}
    units |= {name: model.spec.units.get(name, "") for name in model.derived}
    estimates = [*values, *(definition(answer.problem, formula, values)[0] for formula in model.derived.values())]
    rows = []
    for place, ((name, unit), estimate) in enumerate(zip(units.items(), estimates, strict=True)):
        found = reduce(or_, [optimum.intervals[place] for optimum in optima] or [Interval()])
        verdict = found.verdict if optima else ""
        rows.append((name, estimate, found.se, found.low, found.high, verdict, answer.method.name, unit))
    return pd.DataFrame(rows, columns=PARAMETER_COLUMNS)


def metrics_row(ensemble: Ensemble, seconds: float) -> dict[str, Any]:
    problem, residuals, n = ensemble.problem, ensemble.residuals, len(ensemble.problem.data)
    row = {"method": ensemble.method.name, **dict.fromkeys(METRIC_COLUMNS, np.nan), "seconds": seconds}
    row |= {"n": n, "members": len(ensemble.members), "accepted": len(ensemble.accepted)}
    if residuals is not None:
        rss, nll = float(residuals @ residuals), ensemble.nll
        fitted = np.nan if ensemble.parameters is None else len(problem.model.searched) + len(problem.noise.groups)
        row |= {"rss": rss, "nll": nll, "rmse": np.sqrt(rss / n), "mae": np.abs(residuals).mean()}
        row |= {"r2": r_squared(problem, residuals), "aic": 2 * (nll + fitted), "bic": 2 * nll + fitted * np.log(n)}
        row["ode_mismatch"] = ode_mismatch(ensemble)
        row |= _test_error(problem, ensemble.curves)
    return row | {"exploratory": ensemble.exploratory}


def members_table(ensembles: Sequence[Ensemble]) -> pd.DataFrame:
    rows = []
    for ensemble in ensembles:
        names = [f"parameter.{name}" if name in MEMBER_COLUMNS else name for name in ensemble.problem.model.parameters]
        chosen = {member.seed for member in ensemble.chosen}
        for member, said in zip(ensemble.members, ensemble.judgements, strict=True):
            reasons = [f"{check}: {reason}" for check, reason in said.reasons.items()]
            reasons += [member.detail] if member.status == "ok" and member.detail else []
            fit = [np.nan] * 2 if member.residuals is None else [member.residuals @ member.residuals, member.nll]
            head = [ensemble.method.name, fold_name(ensemble.problem), member.seed, member.status, said.accepted]
            row = dict(zip(MEMBER_COLUMNS, [*head, *fit, member.seed in chosen, "; ".join(reasons)], strict=True))
            row |= _test_error(member.problem, member.curves) if member.status == "ok" else {}
            row |= {f"gate.{name}": passed for name, passed in said.gates.items()}
            row |= {f"loss.{name}": values[-1] for name, values in member.history.items()}
            for prefix, values in (("before.", member.before), ("", member.parameters)):
                row |= (
                    {} if values is None else {prefix + name: value for name, value in zip(names, values, strict=True)}
                )
            rows.append(row)
    table = pd.DataFrame(rows)

    def section(column: str) -> int:
        starts = [
            column in (*MEMBER_COLUMNS, "test_rmse"),
            *map(column.startswith, ("gate.", "loss.", "before.")),
            True,
        ]
        return starts.index(True)

    return table[sorted(table.columns, key=section)]


def spread_table(ensembles: Sequence[Ensemble]) -> pd.DataFrame:
    """How far the chosen members agree. This describes the search, and is no interval."""
    rows = []
    for ensemble in ensembles:
        model = ensemble.problem.model
        values = np.array([member.parameters for member in ensemble.chosen if member.parameters is not None])
        if not ensemble.exploratory and len(values) >= LEAST_MEMBERS:
            for place, name in enumerate(model.parameters):
                if place in model.searched:
                    column = values[:, place]
                    rows.append((ensemble.method.name, name, len(column), column.mean(), column.std(ddof=1)))
    return pd.DataFrame(rows, columns=["method", "parameter", "members", "mean", "sd"])


def residuals_table(ensembles: Sequence[Ensemble]) -> pd.DataFrame:
    problem, parts = ensembles[0].problem, []
    columns = ["method", "observable", "time", "observed", "sd", "predicted", "residual", "ode", "set"]
    for ensemble in ensembles:
        for name, data in (("fit", problem.data), ("test", problem.test)):
            if data and ensemble.residuals is not None:
                fit = data.value + ensemble.residuals if name == "fit" else predicted(problem, ensemble.curves, data)
                ode = predicted(problem, partial(ode_curves, ensemble), data)
                names = np.array(problem.model.observables)[data.observable]
                values = [ensemble.method.name, names, data.time, data.value, data.sd, fit, data.value - fit, ode, name]
                settings = dict(zip(condition_columns(problem, columns), data.setting.T, strict=True))
                parts.append(pd.DataFrame(dict(zip(columns, values, strict=True)) | settings))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


def history_table(ensembles: Sequence[Ensemble]) -> pd.DataFrame:
    """Loss terms and parameters during training. Of a group, only the first member's are kept, at fewer steps."""
    columns, rows = ["method", "seed", "kind", "name", "step", "value"], []
    for ensemble in ensembles:
        grouped = bool(ensemble.problem.labels)
        for member in ensemble.members[: 1 if grouped else None]:
            for kind, named in (("loss", member.history), ("parameter", member.trace)):
                for name, values in named.items():
                    steps = np.linspace(0, len(values) - 1, min(len(values), HISTORY_ROWS // (5 if grouped else 1)))
                    head = (ensemble.method.name, member.seed, kind, name)
                    rows += [(*head, step, values[step]) for step in steps.round().astype(int).tolist()]
    return pd.DataFrame(rows, columns=columns)
