"""The simulated experiments on which coverage is measured. The list was fixed before the first run.

True curves come from closed forms or from SciPy, so none depends on our solver.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from pinnbio.shapes import Floats
from scripts.bench.problems import SEVEN_TIMES, meal_curve, meal_model, model_of, solved

Curves = Mapping[str, Floats]
Noise = Callable[[np.random.Generator, Floats, Floats], Floats]  # measurements [N, T] at the times, of true values

SIGNED = {"start": 0.1, "bounds": [None, None]}
SCHOOL = {"S": "-beta*S*I/763", "I": "beta*S*I/763 - gamma*I"}


@dataclass(frozen=True)
class Design:
    """Bands are judged for the first of the `curves`, at the sampled time `inside` and at the later time `beyond`."""

    model: dict[str, Any]
    truth: dict[str, float]
    curves: Callable[[Floats], Curves]
    noise: Noise
    times: Floats
    inside: float
    beyond: float
    subjects: int = 1  # Each row of the noise is one subject's.
    detection_limit: float = -np.inf


def normal(sd: float, proportional: float = 0) -> Noise:
    return lambda random, _, values: random.normal(values, np.hypot(sd, proportional * values))


def lognormal(sd: float) -> Noise:
    return lambda random, _, values: values * random.lognormal(0, sd, values.shape)


def counts(dispersion: float = 0) -> Noise:
    def draw(random: np.random.Generator, _: Floats, values: Floats) -> Floats:
        factor = random.gamma(dispersion**-2, dispersion**2, values.shape) if dispersion else 1
        return random.poisson(values * factor).astype(float)

    return draw


def _differing_subjects(random: np.random.Generator, times: Floats, values: Floats) -> Floats:
    """Give each subject its own size and its own growth rate, besides 10% of noise."""
    size = random.normal(0, 0.3, (len(values), 1))
    rate = random.normal(0, 0.04, (len(values), 1))
    return np.asarray(values * np.exp(size + rate * times + random.normal(0, 0.1, values.shape)))


def _seen(noise: str, **values: str) -> dict[str, object]:
    return {name: {"value": value, "noise": noise} for name, value in values.items()}


def _epidemic() -> Design:
    rates = {"S": "-beta*S*I", "I": "beta*S*I - gamma*I", "R": "gamma*I"}
    initial = [0.99, 0.01, 0]
    truth = {"beta": 0.5, "gamma": 0.05}
    model = model_of(rates, initial, {"beta": 1, "gamma": 0.1}, _seen("lognormal", I="I", S="S", R="R"))

    def curves(times: Floats) -> Curves:
        states = solved(rates, initial, truth, times)
        return {name: states[name].to_numpy() for name in "ISR"}

    model["definitions"] = {"R0": "beta/gamma"}
    return Design(model, truth | {"R0": 10}, curves, lognormal(0.1), np.linspace(5, 50, 10), 20, 70)


def _outbreak(days: int, dispersion: float) -> Design:
    truth = {"beta": 1.7, "gamma": 0.45}
    noise = "negative_binomial" if dispersion else "poisson"
    model = model_of(SCHOOL, [762, 1], {"beta": 1, "gamma": 0.5}, _seen(noise, cases="I"))
    model["definitions"] = {"R0": "beta/gamma"}

    def curves(times: Floats) -> Curves:
        return {"cases": solved(SCHOOL, [762, 1], truth, times)["I"].to_numpy()}

    return Design(model, truth | {"R0": 1.7 / 0.45}, curves, counts(dispersion), np.arange(1.0, days + 1), 4, days + 6)


def _tumour() -> Design:
    model = model_of({"X": "alpha*X*log(K/X)"}, ["X0"], {"alpha": 1, "K": 10, "X0": 1}, _seen("lognormal", X="X"))
    truth = {"alpha": 0.15, "K": 100, "X0": 1}
    times = np.linspace(5, 35, 7)
    return Design(model, truth, lambda t: {"X": 100 * 0.01 ** np.exp(-0.15 * t)}, lognormal(0.1), times, 20, 50)


def _meal() -> Design:
    truth = {"lambda": 0.03, "AUC": 20000.0, "C_target": 120.0, "C_delta": -15.0}

    def curves(times: Floats) -> Curves:
        return {"C": meal_curve(times, *truth.values())}

    return Design(meal_model("lognormal"), truth, curves, lognormal(0.1), SEVEN_TIMES, 90, 480)


def _young_culture() -> Design:
    model = model_of({"N": "r*N*(1 - N/K)"}, ["N0"], {"r": 1, "K": 1, "N0": 0.02}, _seen("lognormal", od="N"))
    model["definitions"] = {"doubling_time": "log(2)/r"}
    truth = {"r": 0.6, "K": 1.5, "N0": 0.01, "doubling_time": np.log(2) / 0.6}

    def curves(times: Floats) -> Curves:
        return {"od": 1.5 / (1 + 149 * np.exp(-0.6 * times))}

    return Design(model, truth, curves, lognormal(0.08), np.linspace(0.5, 6, 12), 3, 12)


def _near_a_bound() -> Design:
    rates = {"A": "-k*A", "B": "k*A - loss*B"}
    model = model_of(rates, [10, 0], {"k": 1, "loss": 0.1}, {"product": "B"})

    def curves(times: Floats) -> Curves:
        return {"product": 10 * 0.5 / (0.5 - 0.004) * (np.exp(-0.004 * times) - np.exp(-0.5 * times))}

    return Design(model, {"k": 0.5, "loss": 0.004}, curves, normal(0.4), np.arange(1.0, 11), 5, 30)


def _near_zero() -> Design:
    model = model_of({"N": "net*N"}, ["N0"], {"net": SIGNED, "N0": 50}, {"N": "N"})
    model["definitions"] = {"first_change": "net*N0"}
    truth = {"net": 0.005, "N0": 100, "first_change": 0.5}
    return Design(model, truth, lambda t: {"N": 100 * np.exp(0.005 * t)}, normal(8), np.arange(8.0), 3, 20)


def _oral_curve(times: Floats) -> Curves:
    return {"conc": 100 / 20 * 1.2 / (1.2 - 0.2) * (np.exp(-0.2 * times) - np.exp(-1.2 * times))}


def _oral_model(observable: object, **parameters: object) -> dict[str, Any]:
    rates = {"gut": "-ka*gut", "blood": "ka*gut - ke*blood"}
    model = model_of(rates, [100, 0], {"ka": 1, "ke": 0.1, "V": 10, **parameters}, {"conc": observable})
    return model | {"definitions": {"CL": "ke*V"}}


def _swapped_rates() -> Design:
    truth = {"ka": 1.2, "ke": 0.2, "V": 20, "CL": 4}
    times = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12])
    return Design(
        _oral_model({"value": "blood/V", "noise": "lognormal"}), truth, _oral_curve, lognormal(0.1), times, 2, 24
    )


def _combined_error() -> Design:
    """Bounds rule out the swap, which has a design of its own."""
    observable = {"value": "blood/V", "sd_formula": "sqrt(add^2 + (prop*blood/V)^2)"}
    rates = {"ka": {"start": 1, "bounds": [0.5, None]}, "ke": {"start": 0.1, "bounds": [0, 0.5]}}
    model = _oral_model(observable, add=0.1, prop=0.1, **rates)
    truth = {"ka": 1.2, "ke": 0.2, "V": 20, "CL": 4, "add": 0.08, "prop": 0.1}
    times = np.repeat([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 16, 20, 24], 3)
    return Design(model, truth, _oral_curve, normal(0.08, 0.1), times, 2, 30)


def _decay(noise: str, start: float) -> tuple[dict[str, Any], dict[str, float], Callable[[Floats], Curves]]:
    model = model_of({"x": "-k*x"}, ["x0"], {"k": 0.2, "x0": 10}, _seen(noise, y="x"))
    model["definitions"] = {"half_life": "log(2)/k"}
    truth = {"k": 0.4, "x0": start, "half_life": np.log(2) / 0.4}
    return model, truth, lambda t: {"y": start * np.exp(-0.4 * t)}


def _unknown_function() -> Design:
    def rates(time: float, states: Floats) -> list[float]:
        secretion = 0.5 + 1.5 * np.exp(-(((time - 7) / 3) ** 2))
        return [secretion - 0.4 * states[0], 0.4 * states[0]]

    def curves(times: Floats) -> Curves:
        states = solve_ivp(rates, (0, times[-1]), [1, 0], "DOP853", times, rtol=1e-10, atol=1e-12).y
        return {"plasma": states[0], "urine": states[1]}

    observables = _seen("lognormal", plasma="A", urine="B")
    model = model_of({"A": "u - k*A", "B": "k*A"}, [1, 0], {"k": 0.2}, observables)
    model |= {"functions": {"u": {"of": "t", "start": 1, "knots": 12}}, "definitions": {"half_life": "log(2)/k"}}
    truth = {"k": 0.4, "half_life": np.log(2) / 0.4}
    return Design(model, truth, curves, lognormal(0.08), np.arange(1.0, 21), 10, 22)


def _pooled_subjects() -> Design:
    model = model_of({"V": "r*V"}, ["V0"], {"r": 0.1, "V0": 10}, _seen("lognormal", volume="V"))
    model["definitions"] = {"doubling_time": "log(2)/r"}
    truth = {"r": 0.2, "V0": 50, "doubling_time": np.log(2) / 0.2}
    times = np.arange(0.0, 16, 2)
    return Design(model, truth, lambda t: {"volume": 50 * np.exp(0.2 * t)}, _differing_subjects, times, 4, 20, 10)


DESIGNS = {
    "whole epidemic": _epidemic(),
    "tumour": _tumour(),
    "amino acid": _meal(),
    "early epidemic": _outbreak(days=5, dispersion=0),
    "overdispersed counts": _outbreak(days=14, dispersion=0.2),
    "culture before its plateau": _young_culture(),
    "near a bound": _near_a_bound(),
    "signed near zero": _near_zero(),
    "swapped rates": _swapped_rates(),
    "small counts": Design(*_decay("poisson", 8), counts(), np.arange(9.0), 3, 12),
    "censored": Design(*_decay("lognormal", 20), lognormal(0.25), np.arange(12.0), 3, 14, detection_limit=1),
    "combined error": _combined_error(),
    "pooled subjects": _pooled_subjects(),
    "unknown function": _unknown_function(),
}
