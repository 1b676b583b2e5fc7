"""Sobol indices: the share of an output's variance that each parameter causes, alone and with the others."""

import numpy as np
import pandas as pd
from scipy import stats

from pinnbio.analysis.rows import condition_headers
from pinnbio.errors import InputError, suggest
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.member import Advance
from pinnbio.problem.problem import Problem
from pinnbio.settings import Seeds
from pinnbio.shapes import Floats
from pinnbio.tasks.settings import Sensitivity

COLUMNS = ["variable", "time", "parameter", "first", "total", "range_low", "range_high"]


def sobol(problem: Problem, plan: Sensitivity, seeds: Seeds, advance: Advance) -> pd.DataFrame:
    """Parameters are log-uniform in their ranges, or uniform where a range includes 0."""
    model, space, settings = problem.model, problem.space, problem.data.experiments
    names, variables = list(model.parameters), plan.of or model.observables
    for name in plan.ranges.keys() - set(names):
        raise InputError(f"sensitivity.ranges: '{name}' is no parameter. {suggest(name, names)}")
    defaults = np.column_stack([space.values(limit) for limit in space.box(seeds.spread)])
    ranges = np.array([plan.ranges.get(name, default) for name, default in zip(names, defaults, strict=True)])
    time = problem.data.times.max(initial=-np.inf) if plan.time is None else plan.time
    if time <= model.initial_time or (ranges[:, 0] >= ranges[:, 1]).any():
        raise InputError(
            "task=sensitivity needs a time after the initial one, and seeds.spread or ranges above nothing."
        )
    equations = model.full.reaching([model.full.outputs[model.variable(name)] for name in variables])
    reaching = model.places(equations).tolist()
    if not reaching:
        raise InputError(f"No parameter affects {', '.join(variables)}. Choose others with sensitivity.of=[...].")
    windows = [problem.windows.get(model.variable(name) - len(model.states)) for name in variables]
    earlier = np.array([time if window is None else max(time - window, model.initial_time) for window in windows])
    times, counted = np.unique([*earlier, time]), np.array([window is not None for window in windows])
    sampler = Sampler.grid(problem, equations, times, settings)

    def output(p: Floats) -> Floats:
        advance(1 / (plan.samples * (len(reaching) + 2)))
        try:
            values = sampler.values(p, rtol=1e-7).reshape(len(settings), len(times), -1)
            values = values[:, -1] - counted * values[:, times.searchsorted(earlier), np.arange(len(variables))]
            if np.isfinite(values).all():
                return np.asarray(values.ravel())
        except SolverError:
            pass
        where = ", ".join(f"{names[place]} = {value:.3g}" for place, value in zip(reaching, p, strict=True))
        raise InputError(f"The model has no finite solution at {where}. Narrow sensitivity.ranges or seeds.spread.")

    def outputs(samples: Floats) -> Floats:
        values = np.array([output(p) for p in samples.T]).T
        # An output that only the solver's error moves has no indices. SciPy needs two outputs to keep its shapes.
        flat = np.ptp(values, axis=1, keepdims=True) <= 1e-6 * np.abs(values).max(axis=1, keepdims=True)
        return np.vstack([np.where(flat, 0, values), np.zeros(len(samples.T))])

    laws = [
        stats.loguniform(low, high) if low > 0 else stats.uniform(low, high - low) for low, high in ranges[reaching]
    ]
    laws += [stats.uniform()] * (len(laws) == 1)  # and two parameters
    with np.errstate(all="ignore"):
        result = stats.sobol_indices(
            func=lambda x: outputs(x[: len(reaching)]), n=plan.samples, dists=laws, rng=seeds.first
        )
    indices = np.zeros((2, len(settings), len(variables), len(names)))
    found = np.array([result.first_order, result.total_order])[:, :-1, : len(reaching)]
    indices[..., reaching] = found.reshape(2, len(settings), len(variables), -1)
    headers = condition_headers(model.conditions, COLUMNS)
    return pd.DataFrame(
        {
            "variable": variables[v],
            **dict(zip(headers, (column[e] for column in model.written(settings)), strict=True)),
            "time": time,
            "parameter": names[p],
        }
        | dict(zip(COLUMNS[3:], [*indices[:, e, v, p], *ranges[p]], strict=True))
        for e, v, p in np.ndindex(indices.shape[1:])
    )
