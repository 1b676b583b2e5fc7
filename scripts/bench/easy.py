"""A whole fit of an easy problem in process, without intervals, beside lmfit with odeint from as many starts."""

import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import log

import lmfit
import numpy as np
from scipy.integrate import odeint

from pinnbio import configure, fit
from pinnbio.optimize.starts import first_values
from pinnbio.shapes import Floats

ROUNDS = 5
MODELS: dict[str, tuple[Callable[..., Sequence[float]], list[float]]] = {  # rates and initial values
    "tumor": (lambda x, alpha, K: [alpha * x * log(K / abs(x))], [1]),
    "gene": (lambda m, p, k_m, gamma_m, k_p, gamma_p: [50 * k_m - gamma_m * m, k_p * m - gamma_p * p], [1, 1]),
    "sir": (lambda s, i, _, beta, gamma: [-(new := beta * s * i), new - gamma * i, gamma * i], [0.99, 0.01, 0]),
}


def _lmfit(model: str, times: Floats, values: Floats, starts: Sequence[Floats]) -> Floats:
    """The best estimates, by MINPACK on logarithms."""
    (rates, initial), fits = MODELS[model], []

    def residuals(logs: lmfit.Parameters) -> Floats:
        p = np.exp([one.value for one in logs.values()]).tolist()
        curves = odeint(lambda x, _: rates(*x.tolist(), *p), initial, np.append(0, times))[1:]
        return np.asarray(np.nan_to_num(curves - values, nan=1e6).clip(-1e6, 1e6))

    for start in starts:
        logs = lmfit.create_params(**{f"p{place}": log(value) for place, value in enumerate(start)})
        with warnings.catch_warnings(action="ignore"):
            fits.append(lmfit.minimize(residuals, logs))
    return np.exp(list(min(fits, key=lambda one: one.chisqr).params.valuesdict().values()))


def _timed(work: Callable[[], Floats], truth: Sequence[float]) -> tuple[float, str]:
    """The first call generates and imports code, and is given apart."""
    seconds = []
    for _ in range(1 + ROUNDS):
        began, found = time.perf_counter(), work()
        seconds.append(time.perf_counter() - began)
    median = statistics.median(seconds[1:])
    return median, f"{median:.3f} s ({seconds[0]:.3f} at first)" + ", WRONG" * (not np.allclose(found, truth, 1e-3, 0))


def _ours(*overrides: str) -> Callable[[], Floats]:
    problem, settings = configure(*overrides, "intervals=none")
    return lambda: fit(problem, settings).parameters["estimate"].to_numpy()[: len(problem.model.parameters)]


def run() -> Iterator[str]:
    for model in MODELS:
        problem, config = configure(f"model={model}")
        truth, data = [float(config.simulate.truth[name]) for name in problem.model.parameters], problem.data
        starts = [first_values(problem, config.seeds, seed) for seed in config.seeds.all]
        theirs, line = _timed(
            partial(_lmfit, model, data.times, data.value.reshape(len(data.times), -1), starts), truth
        )
        yield f"{model:6}lmfit: {line}"
        for name, more in (("pinn with its nls baseline", []), ("pinn alone", ["baselines=[]"])):
            ours, line = _timed(_ours(f"model={model}", *more), truth)
            yield f"{model:6}{name}: {line}, ratio {theirs / ours:.2g}"
