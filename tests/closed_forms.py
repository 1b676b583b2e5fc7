"""Models that are hard to solve but whose solutions are known, for the tests of the engine and of its check."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import erf, wrightomega

from pinnbio import load_problem
from scripts.bench.lab_problems import oral_curve, oral_model
from scripts.bench.problems import chain_curve, chain_model, model_of


@dataclass(frozen=True)
class Known:
    """A model of the observable y, and its solution as a function of the times and the parameters."""

    model: dict
    times: object
    solution: Callable
    inputs: dict = field(default_factory=dict)  # columns of the table

    def problem(self):
        return load_problem(self.model, pd.DataFrame({"time": self.times, "y": 1.0, **self.inputs}))

    def expected(self, parameters=None):
        given = self.model["parameters"].values() if parameters is None else parameters
        return self.solution(np.array(self.times, dtype=float), *given)


def one_state(rate, initial, parameters, **more):
    return model_of({"x": rate}, [initial], parameters, {"y": "x"}) | more


def boluses(t, when, k, read_after=False):
    """Return what is left at the times t of one unit given at each of the times `when`."""
    elapsed = t[:, None] - np.asarray(when)
    given = elapsed >= 0 if read_after else elapsed > 1e-9
    return (given * np.exp(-k * elapsed.clip(0))).sum(axis=1)


def windows(t, begins, width, k):
    """Return the solution of x' = -k x, plus 1 within each window."""
    elapsed = (t[:, None] - np.asarray(begins)).clip(0)
    return ((np.exp(-k * (elapsed - width).clip(0)) - np.exp(-k * elapsed)) / k).sum(axis=1)


def gaussian(t, centre, width, k):
    """Return the solution of x' = exp(-((t - centre)/width)^2) - k x."""
    area = width * np.sqrt(np.pi) / 2 * (1 + erf((t - centre) / width - k * width / 2))
    return area * np.exp((k * width / 2) ** 2 - k * (t - centre))


def refilled(t, k, level):
    """Return a decay from 10 that is set back to 10 whenever it falls to `level`."""
    return 10 * np.exp(-k * (t % (np.log(10 / level) / k)))


def bouncing(t, g, kept):
    """Return the height of a ball dropped from 10."""
    fall = np.sqrt(20 / g)
    speeds = g * fall * kept ** np.arange(1, 40)
    bounces = fall + np.append(0, np.cumsum(2 * speeds / g))
    latest = np.searchsorted(bounces, t) - 1
    flight = t - bounces[latest]
    return np.where(t < fall, 10 - g * t**2 / 2, speeds[latest] * flight - g * flight**2 / 2)


def thermostat(t, power):
    """Return x' = power - t/2 below 1, and -t/2 above it: it rises to 1, stays while the power suffices, and falls."""
    rising = power * t - t**2 / 4
    return np.where(t < 2 * power, np.minimum(rising, 1), 1 - (t - 2 * power) ** 2 / 4)


def grazed(t, w, level):
    """Return the time that sin(w t) has spent above `level`, for times at which it is not."""
    return np.floor(w * t / (2 * np.pi) + 0.75) * 2 * np.arccos(level) / w


DAYS = 24 * np.arange(101)
HOUR_A_DAY = np.cos(np.pi / 24)
SPRING = {"x": "w*v", "v": "-w*x"}
LONG = [4, 8, 48, 168, 336, 720]

KNOWN = {
    "an hour's pulse each day": Known(
        one_state(f"where(cos(2*pi*(t - peak)/24) > {HOUR_A_DAY}, A, 0) - k*x", 0, {"A": 5, "k": 0.05, "peak": 6}),
        LONG,
        lambda t, A, k, peak: A * windows(t, DAYS + peak - 0.5, 1, k),
    ),
    "a daily pulse by the remainder": Known(
        one_state("where(mod(t, 24) < width, A, 0) - k*x", 0, {"A": 5, "k": 0.05, "width": 0.1}),
        [5, 50, 500, 1000],
        lambda t, A, k, width: A * windows(t, DAYS, width, k),
    ),
    "a daily event": Known(
        one_state(
            "-k*x",
            0,
            {"A": 5, "k": 0.005},
            events=[{"when": f"cos(2*pi*(t - 8)/24) > {HOUR_A_DAY}", "set": {"x": "x + A"}}],
        ),
        [*LONG, 1440, 2400],
        lambda t, A, k: A * boluses(t, DAYS + 7.5, k),
    ),
    "a daily event by the remainder": Known(
        one_state("-k*x", 0, {"k": 0.02}, events=[{"when": "mod(t, 24) < 1", "set": {"x": "x + 1"}}]),
        [0, 24, 30, 72],
        lambda t, k: boluses(t, DAYS, k, read_after=True),
    ),
    "an event in a narrow window": Known(
        one_state("-k*x", 20, {"A": 50, "k": 0.05}, events=[{"when": "40.3 < t < 40.31", "set": {"x": "x + A"}}]),
        [10, 50, 100],
        lambda t, A, k: 20 * np.exp(-k * t) + A * boluses(t, [40.3], k),
    ),
    "a window in a clock": Known(
        model_of({"age": "1", "x": "where(41 < age < 41.1, 2, 0) - k*x"}, [0, 20], {"k": 0.02}, {"y": "x"}),
        [10, 50, 100],
        lambda t, k: 20 * np.exp(-k * t) + 2 * windows(t, [41], 0.1, k),
    ),
    "a window in a state": Known(
        model_of({"N": "r*N", "x": "where(abs(N - 50) < 0.1, 1, 0)"}, [1, 0], {"r": 0.1}, {"y": "x"}),
        [10, 50, 100],
        lambda t, r: (t > 40) * np.log(50.1 / 49.9) / r,
    ),
    "a window within one comparison": Known(
        model_of({"N": "r*N", "x": "where((N - 50)^2 < 0.01, 1, 0)"}, [1, 0], {"r": 0.1}, {"y": "x"}),
        [10, 50, 100],
        lambda t, r: (t > 40) * np.log(50.1 / 49.9) / r,
    ),
    "peaks that graze a threshold": Known(
        model_of(SPRING | {"z": "where(x > level, 1, 0)"}, [0, 1, 0], {"w": 1, "level": 0.99}, {"y": "z"}),
        [3, 10, 60],
        grazed,
    ),
    "a narrow Gaussian pulse": Known(
        one_state("A*exp(-((t - c)/w)^2) - k*x", 0, {"A": 100, "c": 13.9, "w": 0.03, "k": 0.01}),
        [4, 16, 96, 500],
        lambda t, A, c, w, k: A * gaussian(t, c, w, k),
    ),
    "a narrow pulse in an input": Known(
        one_state("A*exp(-((u - c)/0.01)^2)", 1, {"A": 10, "c": 3}, inputs={"u": "linear"}),
        [0, 10, 20],
        lambda t, A, _: 1 + A * 0.002 * np.sqrt(np.pi) * t,
        {"u": [0, 5, 0]},
    ),
    "an event just after the start": Known(
        one_state("-k*x", 1, {"k": 0.2}, events=[{"when": "t > 0", "set": {"x": "x + 1"}}]),
        [0, 1],
        lambda t, k: np.exp(-k * t) + boluses(t, [0], k),
    ),
    "a narrow tent": Known(
        one_state("A*max(0, 1 - abs(t - c)/0.01)", 1, {"A": 100, "c": 77.7}),
        [50, 100, 1000],
        lambda t, A, c: 1 + 0.01 * A * (t > c),
    ),
    "a staircase": Known(one_state("k*floor(t/2)", 0, {"k": 3}), [1, 5, 9], lambda t, k: k * np.array([0, 4, 16])),
    "sliding along a switch": Known(
        one_state("where(x < level, k, -k)", 0, {"k": 1.2, "level": 5}),
        np.arange(1, 13),
        lambda t, k, level: np.minimum(k * t, level),
    ),
    "sliding that ends": Known(
        one_state("where(x < 1, power, 0) - t/2", 0, {"power": 2}), [0.3, 1, 3, 5, 8], thermostat
    ),
    "sliding along a moving switch": Known(
        one_state("where(x < 1 + a*t, k, -k)", 0, {"k": 2, "a": 0.5}),
        [0.5, 1, 4, 9],
        lambda t, k, a: np.minimum(k * t, 1 + a * t),
    ),
    "a store that runs empty": Known(
        one_state("where(x > 0, -k, 0)", 10, {"k": 1.5}, doses=[{"time": 12, "state": "x", "amount": 6}]),
        [2, 6, 8, 13, 20],
        lambda t, k: np.where(t <= 12, 10 - k * t, 6 - k * (t - 12)).clip(0),
    ),
    "an event that holds at the start": Known(
        one_state("-k*x", 1, {"k": 0.2, "A": 4}, events=[{"when": "t >= 0", "set": {"x": "x + A"}}]),
        [0, 1, 5],
        lambda t, k, A: (1 + A) * np.exp(-k * t),
    ),
    "samples at a dose and at an event": Known(
        one_state(
            "-k*x",
            0,
            {"k": 0.2},
            doses=[{"time": 0.1, "every": 0.1, "count": 3, "state": "x", "amount": 1}],
            events=[{"time": 1, "set": {"x": "x + 1"}}, {"when": "t >= 2", "set": {"x": "x + 1"}}],
        ),
        [0.1, 0.3, 1, 2, 3],
        lambda t, k: boluses(t, [0.1, 0.2, 0.3], k) + boluses(t, [1, 2], k, read_after=True),
    ),
    "events that fire together": Known(
        one_state(
            "k",
            0,
            {"k": 1.1},
            events=[{"when": "t > 2", "set": {"x": "x + 1"}}, {"when": "t > 2", "set": {"x": "3*x"}}],
        ),
        [1, 3],
        lambda t, k: np.where(t < 2, k * t, 3 * (2 * k + 1) + k * (t - 2)),
    ),
    "an event that sets off another": Known(
        model_of({"x": "k", "z": "k*z"}, [0, 0], {"k": 1.1}, {"y": "z"})
        | {"events": [{"when": "x > 10", "set": {"z": "1"}}, {"when": "x > 2", "set": {"x": "20"}}]},
        [1, 3, 4],
        lambda t, k: (k * t > 2) * np.exp(k * t - 2),
    ),
    "a refill at a threshold": Known(
        one_state("-k*x", 10, {"k": 0.3, "level": 4}, events=[{"when": "x < level", "set": {"x": "10"}}]),
        [1, 5, 20, 100],
        refilled,
    ),
    "a bouncing ball": Known(
        model_of({"x": "v", "v": "-g"}, [10, 0], {"g": 9.81, "kept": 0.8}, {"y": "x"})
        | {"events": [{"when": "x < 0", "set": {"v": "-kept*v"}}]},
        [1, 2, 5, 9],
        bouncing,
    ),
    "75 oral doses": Known(
        oral_model(every=8, count=75) | {"observables": {"y": "central/V"}},
        np.linspace(1, 620, 30),
        lambda t, ka, CL, V: oral_curve(t, 8 * np.arange(75), ka, CL, V),
    ),
    "infusions with a lag and a duration": Known(
        one_state(
            "-k*x",
            0,
            {"k": 0.2, "lag": 0.7, "lasts": 1.6},
            doses=[{"time": "lag", "duration": "lasts", "every": 6, "count": 4, "state": "x", "amount": 10}],
        ),
        [0.5, 1, 3, 7, 19, 30],
        lambda t, k, lag, lasts: 10 / lasts * windows(t, lag + 6 * np.arange(4), lasts, k),
    ),
    "a held input": Known(
        one_state("u - k*x", 0, {"k": 0.1}, inputs={"u": "hold"}),
        [0, 30, 30.01, 60],
        lambda t, k: 7 * windows(t, [30], 0.01, k),
        {"u": [0, 7, 0, 0]},
    ),
    "a switch in a linear input": Known(
        one_state("where(u > level, k, 0)", 0, {"k": 2, "level": 9.9}, inputs={"u": "linear"}),
        [0, 10, 20, 30],
        lambda t, k, level: k * (10 - level) * np.array([0, 1, 2, 2]),
        {"u": [0, 10, 0, 0]},
    ),
    "a start from the steady state": Known(
        one_state("s*(1 - 0.75*drug) - k*x", 0, {"s": 3, "k": 0.02}, conditions=["drug"])
        | {"equilibrate": {"at": {"drug": 0}}},
        [0, 10, 100],
        lambda t, s, k: s / k * (0.25 + 0.75 * np.exp(-k * t)),
        {"drug": 1},
    ),
    "a stiff state that tracks a sine": Known(
        one_state("-fast*(x - sin(w*t)) + w*cos(w*t)", 0, {"fast": 1e7, "w": 2}),
        [1, 5, 20],
        lambda t, _, w: np.sin(w * t),
    ),
    "a state that grows back from 1e-16": Known(
        one_state("k*(t - 5)*x", 1, {"k": 3}), [2, 5, 8, 10], lambda t, k: np.exp(k * t * (t / 2 - 5))
    ),
    "a tiny state beside a huge one": Known(
        model_of({"big": "-0.01*big", "x": "1e-24*big*k"}, [1e12, 0], {"k": 3}, {"y": "x"}),
        [1, 10, 300],
        lambda t, k: -1e-10 * k * np.expm1(-0.01 * t),
    ),
    "an elimination that saturates until the drug is gone": Known(
        one_state("-V*x/(K + x)", 100, {"V": 10, "K": 1e-6}),
        [2, 8, 12, 30],
        lambda t, V, K: K * wrightomega((100 - V * t) / K + np.log(100 / K)),
    ),
    "a switch at the time of a dose": Known(
        one_state("where(t > on, 1, 0) - k*x", 0, {"k": 0.1, "on": 2}, doses=[{"time": 2, "state": "x", "amount": 3}]),
        [1, 3, 9],
        lambda t, k, on: windows(t, [on], np.inf, k) + 3 * boluses(t, [2], k),
    ),
    "two switches at one time": Known(
        one_state("where(t > a, 1, 0) + where(t > b, 3, 0) - k*x", 0, {"k": 0.1, "a": 2, "b": 2}),
        [1, 3, 9],
        lambda t, k, a, b: windows(t, [a], np.inf, k) + 3 * windows(t, [b], np.inf, k),
    ),
    "a rate that is infinite at the start": Known(
        one_state("-b/s*(t/s)^(b - 1)*x", 100, {"b": 0.7, "s": 2}),
        [0.5, 3, 12],
        lambda t, b, s: 100 * np.exp(-((t / s) ** b)),
    ),
    "a ratio that is guarded against 0/0": Known(
        model_of(
            {"a": "where(t > 2, 1, 0)", "b": "where(t > 2, k, 0)", "x": "where(a + b > 0, a/(a + b), 0)"},
            [0, 0, 0],
            {"k": 0.7},
            {"y": "x"},
        ),
        [1, 3, 9],
        lambda t, k: (t - 2).clip(0) / (1 + k),
    ),
    "sliding that a switch in time ends": Known(
        one_state("where(x < 1, a, 0) - k*x + where(t > on, 5, 0)", 0, {"a": 2, "k": 0.5, "on": 4}),
        [2, 5, 8],
        lambda t, _, k, on: 5 / k + (1 - 5 / k) * np.exp(-k * (t - on).clip(0)),
    ),
    "a narrow Lorentzian pulse": Known(
        one_state("A/(1 + ((t - 333)/w)^2)", 0, {"A": 300, "w": 0.001}),
        [100, 500, 1000],
        lambda t, A, w: w * A * (np.arctan((t - 333) / w) + np.arctan(333 / w)),
    ),
    "a steady dose with a slow elimination": Known(
        one_state("-k*x", 0, {"k": 0.002}, doses=[{"time": 0, "every": 12, "state": "x", "amount": 1, "steady": True}]),
        [1, 6, 11],
        lambda t, k: np.exp(-k * t) / -np.expm1(-12 * k),
    ),
    "400 periods between two samples": Known(
        model_of(SPRING, [0, 1], {"w": 2 * np.pi}, {"y": "x"}), [0.2, 400.3], lambda t, w: np.sin(w * t)
    ),
}


def chain(length):
    return Known(chain_model(length), [0.8, 0.95, 1, 1.05, 2], lambda t, k, A: chain_curve(t, length, k, A))
