"""The fixed list of problems with several optima, shared by the benchmark and the tests. Each starts at its answer."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sympy
from scipy.integrate import solve_ivp
from scipy.special import gammainc

from pinnbio import Problem, load_problem
from pinnbio.configuration import CONF
from pinnbio.shapes import Floats
from pinnbio.user_files import read_yaml

ARRIVED = 0.02  # in log-likelihood: a fit this close to the best known one has arrived
PREDATION = {"x": "a*x - b*x*y", "y": "d*x*y - c*y"}
PINENE = {
    "pinene": "-(k1 + k2)*pinene",
    "dipentene": "k1*pinene",
    "alloocimene": "k2*pinene - (k3 + k4)*alloocimene + k5*dimer",
    "pyronene": "k3*alloocimene",
    "dimer": "k4*alloocimene - k5*dimer",
}


class NoReferenceData(Exception):
    """A published data set is needed, but is not at hand."""


def reference_file(name: str, folder: str = "data") -> Path:
    root = os.environ.get("PINNBIO_REFERENCE_DATA")
    if not root:
        raise NoReferenceData("PINNBIO_REFERENCE_DATA does not name the folder of reference data")
    return Path(root, folder, name).absolute()


def chosen(names: Sequence[str]) -> list[str]:
    """Return all these problems, or those that PINNBIO_BENCH_PROBLEMS names, with semicolons between them."""
    return os.environ.get("PINNBIO_BENCH_PROBLEMS", ";".join(names)).split(";")


def model_of(
    rates: Mapping[str, str], initial: Sequence[object], parameters: Mapping[str, Any], observables: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the mapping that a model file with these entries holds."""
    states = {name: {"rate": rate, "initial": x0} for (name, rate), x0 in zip(rates.items(), initial, strict=True)}
    return {"states": states, "parameters": parameters, "observables": observables}


def solved(
    rates: Mapping[str, str], initial: Sequence[float], values: Mapping[str, float], times: Floats
) -> pd.DataFrame:
    """Return the states at these times, with a column `time`. SciPy solves them, so no data depend on our solver."""
    symbols = {name: sympy.Symbol(name) for name in [*rates, *values]}
    formulas = [sympy.sympify(rate, locals=symbols) for rate in rates.values()]
    derivative = sympy.lambdify(list(symbols.values()), formulas)
    solution = solve_ivp(
        lambda _, states: derivative(*states, *values.values()),
        (0, times[-1]),
        initial,
        method="LSODA",
        t_eval=times,
        rtol=1e-12,
        atol=1e-14,
    )
    return pd.DataFrame(solution.y.T, columns=list(rates)).assign(time=times)


def simulated(
    rates: Mapping[str, str],
    initial: Sequence[float],
    truth: Mapping[str, float],
    seen: Sequence[str],
    grid: tuple[float, int],
    noise: float,
) -> Callable[[], Problem]:
    """Return a builder of a problem sampled on `grid` (span, count), with an SD of `noise` times each curve's own."""

    def build() -> Problem:
        span, count = grid
        times = np.linspace(0, span, count + 1)[1:]
        clean = solved(rates, initial, truth, times)[list(seen)].to_numpy()
        errors = noise * clean.std(axis=0) * np.random.default_rng(0).normal(size=clean.shape)
        table = pd.DataFrame(clean + errors, columns=list(seen)).assign(time=times)
        return load_problem(model_of(rates, initial, truth, {name: name for name in seen}), table)

    return build


def _lynx_hare() -> Problem:
    starts = {"a": 0.5, "b": 0.027, "c": 0.85, "d": 0.025, "x0": 34, "y0": 4}
    model = model_of(PREDATION, ["x0", "y0"], starts, {"hare": "x", "lynx": "y"})
    return load_problem(model, reference_file("eco_lynx_hare.csv"), {"variable": "species", "value": "pelts"})


def _pinene() -> Problem:
    starts = {"k1": 5.9e-5, "k2": 3e-5, "k3": 2e-5, "k4": 2.7e-4, "k5": 4e-5}
    model = model_of(PINENE, [100, 0, 0, 0, 0], starts, {name: {"value": name, "sd": "pooled"} for name in PINENE})
    return load_problem(model, reference_file("kin_pinene.csv"), {"variable": "species"})


_CYCLE = {"a": 1.5, "b": 1, "c": 3, "d": 1}
PROBLEMS: dict[str, Callable[[], Problem]] = {
    "Lotka-Volterra": simulated(PREDATION, [1, 1], _CYCLE, "xy", (10, 40), 0.05),
    "Lotka-Volterra, prey only": simulated(PREDATION, [1, 1], _CYCLE, "x", (10, 40), 0.05),
    "Lorenz": simulated(
        {"x": "s*(y - x)", "y": "x*(r - z) - y", "z": "x*y - b*z"},
        [-8, 7, 27],
        {"s": 10, "r": 28, "b": 8 / 3},
        "xyz",
        (3, 60),
        0.02,
    ),
    "Goodwin": simulated(
        {"m": "a/(1 + z^10) - b*m", "p": "m - c*p", "z": "p - c*z"},
        [0.1, 0.2, 2.5],
        {"a": 1, "b": 0.1, "c": 0.15},
        "mz",
        (120, 40),
        0.05,
    ),
    "Brusselator": simulated(
        {"x": "a - (b + 1)*x + c*x^2*y", "y": "b*x - c*x^2*y"}, [1, 1], {"a": 1, "b": 3, "c": 1}, "xy", (20, 40), 0.05
    ),
    "FitzHugh-Nagumo": simulated(
        {"V": "c*(V - V^3/3 + R)", "R": "-(V - a + b*R)/c"}, [-1, 1], {"a": 0.2, "b": 0.2, "c": 3}, "V", (20, 40), 0.05
    ),
    "lynx and hare (measured)": _lynx_hare,
    "SIR": simulated(
        {"S": "-b*S*I", "I": "b*S*I - g*I", "R": "g*I"}, [0.99, 0.01, 0], {"b": 0.5, "g": 0.05}, "SIR", (100, 120), 0
    ),
    "pinene (measured)": _pinene,
}
EASY = ("SIR", "pinene (measured)")  # which have one optimum

# Written after the method was tuned, and never used to tune it.
UNTUNED: dict[str, Callable[[], Problem]] = {
    "Rössler": simulated(
        {"x": "-y - z", "y": "x + a*y", "z": "b + z*(x - c)"},
        [1, -5, 0.1],
        {"a": 0.2, "b": 0.2, "c": 4},
        "xyz",
        (25, 60),
        0.03,
    ),
    "Lengyel-Epstein": simulated(
        {"u": "a - u - c*u*v/(1 + u^2)", "v": "b*u*(1 - v/(1 + u^2))"},
        [1, 3],
        {"a": 10, "b": 2, "c": 4},
        "uv",
        (20, 50),
        0.05,
    ),
    "Schnakenberg": simulated(
        {"u": "g*(a - u + u^2*v)", "v": "g*(b - u^2*v)"}, [0.5, 1.5], {"a": 0.1, "b": 0.7, "g": 1}, "u", (35, 50), 0.05
    ),
    "Hastings-Powell": simulated(
        {
            "x": "x*(1 - x) - a*x*y/(1 + 3*x)",
            "y": "a*x*y/(1 + 3*x) - b*y*z/(1 + 2*y) - c*y",
            "z": "b*y*z/(1 + 2*y) - d*z",
        },
        [0.6, 0.3, 8],
        {"a": 5, "b": 0.1, "c": 0.4, "d": 0.01},
        "xyz",
        (60, 50),
        0.05,
    ),
    "May-Leonard": simulated(
        {"x": "r*x*(1 - x - a*y - b*z)", "y": "r*y*(1 - y - a*z - b*x)", "z": "r*z*(1 - z - a*x - b*y)"},
        [0.6, 0.3, 0.1],
        {"r": 1, "a": 0.5, "b": 1.5},
        "xy",
        (70, 40),
        0.05,
    ),
    "Wilson-Cowan": simulated(
        {"E": "r*(1/(1 + exp(2 - a*E + b*I)) - E)", "I": "r*(1/(1 + exp(5 - c*E)) - I)"},
        [0.2, 0.1],
        {"r": 1, "a": 14, "b": 10, "c": 10},
        "EI",
        (25, 50),
        0.05,
    ),
    "pendulum": simulated({"x": "v", "v": "-g*sin(x) - d*v"}, [2, 0], {"g": 4, "d": 0.1}, "x", (15, 40), 0.05),
}


SEVEN_TIMES = np.array([0, 30, 60, 90, 150, 240, 360.0])  # the amino-acid paper's, in minutes


def meal_model(noise: str) -> dict[str, Any]:
    model = read_yaml(CONF / "model" / "amino_acid.yaml")
    model["observables"]["C"]["noise"] = noise
    return model


def meal_curve(t: Floats, rate: float, area: float, target: float, delta: float) -> Floats:
    """Return the amino-acid model's closed form."""
    return target - delta * np.expm1(-rate * t) + area * rate**3 * t**2 * np.exp(-rate * t) / 2


def chain_model(length: int) -> dict[str, Any]:
    """Return a transit chain of this many states. The first starts with the dose A, and the last collects it."""
    flows = [f"{length}*k*x{place}" for place in range(length - 1)]
    gains = ["0", *flows]
    losses = [*flows, "0"]
    rates = {f"x{place}": f"{gains[place]} - {losses[place]}" for place in range(length)}
    return model_of(rates, ["A"] + ["0"] * (length - 1), {"k": 1, "A": 3}, {"y": f"x{length - 1}"})


def chain_curve(t: Floats, length: int, rate: float, dose: float) -> Floats:
    """Return the closed form of `chain_model`, which is an Erlang distribution function."""
    return np.asarray(dose * gammainc(length - 1, length * rate * t))
