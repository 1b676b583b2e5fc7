"""Ensembles and assessments as the rows of a run's tables."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pinnbio.analysis import curves, functions, lodo
from pinnbio.analysis.diagnostics import Diagnostics
from pinnbio.analysis.ensemble import LEAST_MEMBERS, Ensemble
from pinnbio.analysis.rows import Part, condition_headers, from_records
from pinnbio.ode.curves import Curves, predicted
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.assessment import Assessment
from pinnbio.uncertainty.quantities import Interval, Quantity, quantities
from pinnbio.uncertainty.wald import Wald

METRICS = ["n", "rss", "nll", "rmse", "mae", "r2", "aic", "bic", "members", "accepted", "ode_mismatch"]
COLUMNS = {  # those that each table has even without rows
    "parameters": ["parameter", "estimate", "se", "low", "high", "verdict", "source", "unit", "note"],
    "metrics": ["method", *METRICS],
    "members": ["method", "fold", "seed", "status", "accepted", "rss", "nll", "chosen", "reason"],
    "predictions": curves.COLUMNS,
    "lodo": lodo.COLUMNS,
    "residuals": ["method", "observable", "time", "observed", "sd", "predicted", "residual", "ode", "set"],
    "ensemble": ["method", "parameter", "members", "mean", "sd"],
    "history": ["method", "seed", "kind", "name", "step", "value"],
    "dose_response": curves.COLUMNS,
    "snapshots": [*curves.COLUMNS[:5], "epoch"],
    "profiles": ["parameter", "optimum", "value", "rise", "threshold"],
    "optima": ["optimum", "nll", "parameter", "estimate"],
    "diagnostics": ["test", "observable", "statistic", "p", "verdict"],
    "noise": ["observable", "noise", "scale", "estimated"],
    "functions": functions.COLUMNS,
    "coefficients": ["parameter", "estimate", "function", "roughness"],
}
RESIDUAL_COLUMNS = [*COLUMNS["residuals"], "limit", "standardised", "outlier"]
HISTORY_ROWS = 200  # kept per member


def _test_error(problem: Problem, curves: Curves) -> dict[str, float]:
    if not problem.test:
        return {}
    return {"test_rmse": float(np.sqrt(np.mean((predicted(problem, curves, problem.test) - problem.test.value) ** 2)))}


def _note(quantity: Quantity, values: Floats, found: Assessment | None) -> str:
    """What holds an estimate, if the data do not."""
    problem, (value, gradient) = quantity.problem, quantity.at(values)
    if not quantity.reaches_data:
        return "no_path"
    if isinstance(quantity.source, int):
        near = np.isclose(value, [quantity.space.low[0], quantity.space.high[0]], rtol=1e-3, atol=0).any()
        if near or (found is not None and found.wald.pinned[quantity.source]):
            return "on_bound"
    if found is not None and problem.priors:
        shares = found.wald.shares(gradient)[-len(problem.priors.at(found.wald.point.q)[2]) :]
        stated, smoothing = map(np.sum, np.split(shares, [len(problem.priors.stated)]))
        return "from_prior" if stated > 0.5 else "from_smoothing" if smoothing > 0.5 else ""
    return ""


def parameter_records(answer: Ensemble | None, found: Assessment | None) -> list[dict[str, Any]]:
    if answer is None or answer.parameters is None:
        return []
    records = []
    for place, quantity in enumerate(found.quantities if found else quantities(answer.problem)):
        limits, se = found.intervals[place] if found else Interval(), np.nan
        if found is not None:
            value, gradient = quantity.at(found.wald.parameters)
            se = float(found.wald.se(gradient, np.array(0 if isinstance(quantity.source, int) else abs(value))))
        head = [
            quantity.name,
            quantity.at(answer.parameters)[0],
            se,
            limits.low,
            limits.high,
            limits.verdict * bool(found),
        ]
        cells = [*head, answer.method.name, quantity.unit, _note(quantity, answer.parameters, found)]
        records.append(dict(zip(COLUMNS["parameters"], cells, strict=True)))
    return records


def profile_parts(found: Assessment) -> list[Part]:
    parts = []
    for quantity, optimum, profile in found.profiles:
        threshold = found.wald.freedom(quantity.at(found.wald.parameters)[1]).threshold
        values, rises = ([entry[column] for entry in profile.path] for column in (0, 1))
        parts.append(dict(zip(COLUMNS["profiles"], [quantity.name, optimum, values, rises, threshold], strict=True)))
    return parts


def optimum_parts(found: Assessment) -> list[Part]:
    optima = [(found.wald.point.score.nll, found.wald.parameters), *((one.nll, one.parameters) for one in found.others)]
    names = [one.name for one in found.quantities]
    return [
        dict(zip(COLUMNS["optima"], [rank, nll, names, [one.at(values)[0] for one in found.quantities]], strict=True))
        for rank, (nll, values) in enumerate(optima if found.others else ())
        if values is not None
    ]


def noise_parts(wald: Wald) -> list[Part]:
    observable, estimated, records = wald.problem.data.observable, np.concatenate([[], *wald.pools]), []
    for place, (name, spec) in enumerate(wald.problem.model.spec.observables.items()):
        if len(rows := np.flatnonzero(observable == place)):
            own = bool(np.isin(rows, estimated).any())
            scale = (
                np.nan
                if spec.noise == "poisson" or (own and not wald.available)
                else float(np.median(wald.scale[rows]))
            )
            records.append(dict(zip(COLUMNS["noise"], [name, spec.noise, scale, own], strict=True)))
    return from_records(records)


def coefficient_parts(problem: Problem, values: Floats) -> list[Part]:
    names, parts = list(problem.model.parameters), []
    for function in problem.model.functions:
        places = problem.model.coefficients(function)
        cells = [[names[place] for place in places], values[places], function, problem.priors.roughness[function]]
        parts.append(dict(zip(COLUMNS["coefficients"], cells, strict=True)))
    return parts


def metrics_record(ensemble: Ensemble, seconds: float, mismatch: float, wald: Wald | None) -> dict[str, Any]:
    problem, score, n = ensemble.problem, ensemble.score, len(ensemble.problem.data)
    row = {"method": ensemble.method.name, **dict.fromkeys(METRICS, np.nan), "seconds": seconds}
    row |= {"n": n, "members": len(ensemble.members), "accepted": len(ensemble.accepted)}
    row |= {"exploratory": ensemble.exploratory, **dict.fromkeys(["k", "aicc", "chi2"], np.nan)}
    if score is None:
        return row
    rss, nll, noise = float(score.residuals @ score.residuals), score.nll, problem.noise
    k = np.nan if ensemble.parameters is None else float(len(problem.model.searched) + len(noise.pools))
    if problem.model.functions and wald is not None:  # smoothing leaves a function less freedom than it has knots
        k = wald.fitted + len(noise.pools)
    row |= {"rss": rss, "nll": nll, "rmse": np.sqrt(rss / n), "mae": np.abs(score.residuals).mean(), "k": k}
    row |= {"r2": noise.r_squared(score.residuals), "aic": 2 * (nll + k), "bic": 2 * nll + k * np.log(n)}
    sd = np.where(noise.counted, noise.sd(score.predicted, score.scale), score.scale)
    row |= {
        "aicc": 2 * (nll + k * n / (n - k - 1)) if n > k + 1 else np.nan,
        "chi2": np.square(score.residuals / sd).sum(),
    }
    return row | {"ode_mismatch": mismatch} | _test_error(problem, ensemble.curves)


def member_parts(ensemble: Ensemble) -> list[Part]:
    columns, problem, records = COLUMNS["members"], ensemble.problem, []
    names = [f"parameter.{name}" if name in columns else name for name in problem.model.parameters]
    chosen = {member.seed for member in ensemble.chosen}
    for member, said in zip(ensemble.members, ensemble.judgements, strict=True):
        reasons = [f"{check}: {reason}" for check, reason in said.reasons.items()]
        reasons += [member.detail] if member.status == "ok" and member.detail else []
        fit = [np.nan] * 2 if member.score is None else [member.score.residuals @ member.score.residuals, member.nll]
        head = [ensemble.method.name, problem.fold, member.seed, member.status, said.accepted]
        row = dict(zip(columns, [*head, *fit, member.seed in chosen, "; ".join(reasons)], strict=True))
        row |= _test_error(problem, member.curves) if member.status == "ok" else {}
        row |= {f"gate.{name}": passed for name, passed in said.gates.items()}
        row |= {f"loss.{name}": values[-1] for name, values in member.history.items()}
        for prefix, values in (("before.", member.before), ("", member.parameters)):
            row |= (
                {}
                if values is None
                else {prefix + name: value for name, value in zip(names, values.tolist(), strict=True)}
            )
        records.append(row)
    return from_records(records)


def member_section(column: str) -> int:
    """The order of the columns in members.csv."""
    starts = [column in (*COLUMNS["members"], "test_rmse"), *map(column.startswith, ("gate.", "loss.", "before."))]
    return [*starts, True].index(True)


def spread_parts(ensemble: Ensemble) -> list[Part]:
    """How far the chosen members agree. This describes the search, and is no interval."""
    model = ensemble.problem.model
    values = np.array([member.parameters for member in ensemble.chosen if member.parameters is not None])
    if ensemble.exploratory or len(values) < LEAST_MEMBERS:
        return []
    places = model.searched[model.named[model.searched]]
    names, values = [list(model.parameters)[place] for place in places], values[:, places]
    cells = [ensemble.method.name, names, len(values), values.mean(axis=0), values.std(axis=0, ddof=1)]
    return [dict(zip(COLUMNS["ensemble"], cells, strict=True))]


def residual_parts(ensemble: Ensemble, diagnostics: Diagnostics | None) -> list[Part]:
    problem, model, parts = ensemble.problem, ensemble.problem.model, []
    for name, data in (("fit", problem.data), ("test", problem.test)):
        if data and ensemble.score is not None:
            fit = ensemble.score.predicted if name == "fit" else predicted(problem, ensemble.curves, data)
            ode = predicted(problem, partial(curves.ode_curves, ensemble), data)
            names = [model.observables[place] for place in data.observable.tolist()]
            cells = [ensemble.method.name, names, data.time, data.value, data.sd, fit, data.value - fit, ode, name]
            part: Part = dict(zip(COLUMNS["residuals"], cells, strict=True))
            part |= zip(
                condition_headers(model.conditions, RESIDUAL_COLUMNS), model.written(data.conditions), strict=True
            )
            judged = diagnostics if name == "fit" else None
            part["limit"] = [("", "above", "below")[int(side)] for side in data.censoring.tolist()]
            part["standardised"], part["outlier"] = (
                (judged.standardised, judged.outliers) if judged else (np.nan, False)
            )
            parts.append(part)
    return parts


def history_parts(ensemble: Ensemble) -> list[Part]:
    """Loss terms and parameters during training. Of a group, only the first member's are kept, at fewer steps."""
    parts, grouped = [], bool(ensemble.problem.labels)
    for member in ensemble.members[: 1 if grouped else None]:
        for kind, named in (("loss", member.history), ("parameter", member.trace)):
            for name, values in named.items():
                count = min(len(values), HISTORY_ROWS // (5 if grouped else 1))
                steps = np.linspace(0, len(values) - 1, count).round().astype(int)
                cells = [ensemble.method.name, member.seed, kind, name, steps, values[steps]]
                parts.append(dict(zip(COLUMNS["history"], cells, strict=True)))
    return parts


def network_arrays(ensembles: Sequence[Ensemble]) -> dict[str, np.ndarray]:
    """By METHOD/FOLD/SEED/NAME."""
    arrays: dict[str, np.ndarray] = {}
    for ensemble in ensembles:
        for member in filter(lambda member: member.weights, ensemble.members):
            parameters = member.parameters if member.before is None else member.before
            own = {**member.weights, **({} if parameters is None else {"parameters": parameters})}
            arrays |= {
                f"{ensemble.method.name}/{ensemble.problem.fold}/{member.seed}/{name}": one for name, one in own.items()
            }
    return arrays
