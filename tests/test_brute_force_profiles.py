"""Limits and bands against a brute-force search in SciPy, which shares no code with them. All data are simulated."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from scipy.integrate import odeint

from pinnbio import Settings, fit, load_problem
from scripts.bench.problems import model_of

EDGE = 16  # of the search, in the logarithm of a parameter over its true value
CROWD = 20
STEPS = 1200
SIGNED = {"start": 1, "bounds": [None, None]}


@dataclass
class Case:
    model: dict
    truth: dict[str, float]
    curves: Callable  # from the times and the parameters to each variable, with the observable y first
    times: list[float]
    band_times: list[float]
    noise: str = "normal"
    sd: float = 0.1
    stated: bool = True
    definitions: dict[str, Callable] = field(default_factory=dict)
    signed: tuple[str, ...] = ()
    detection_limit: float = -np.inf
    other_starts: tuple[dict[str, float], ...] = ()


def oral(t, ka, ke, V):
    blood = 100 * ka * t * np.exp(-min(ka, ke) * t) * special.exprel(-abs(ka - ke) * t)
    return {"y": blood / V, "blood": blood}


def epidemic(t, beta, gamma):
    def rates(logs, _):
        return [-beta * np.exp(logs[1]) / 763, beta * np.exp(logs[0]) / 763 - gamma]

    states = np.exp(odeint(rates, np.log([762, 1]), [0, *t], rtol=1e-10, atol=1e-10)[1:])
    return {"y": states[:, 1], "S": states[:, 0]}


def decay(t, k, x0):
    return {"y": x0 * np.exp(-k * t)}


ORAL = model_of(
    {"gut": "-ka*gut", "blood": "ka*gut - ke*blood"}, [100, 0], {"ka": 1, "ke": 0.1, "V": 10}, {"y": "blood/V"}
)
DECAY = model_of({"x": "-k*x"}, ["x0"], {"k": 1, "x0": 10}, {"y": "x"})
CASES = {
    "five noisy points": Case(
        model_of({"x": "k*(top - x)"}, [0], {"k": 1, "top": 1}, {"y": "x"}) | {"definitions": {"slope": "k*top"}},
        {"k": 0.4, "top": 10},
        lambda t, k, top: {"y": -top * np.expm1(-k * t)},
        [1, 2, 4, 6, 9],
        [0.3, 3, 9, 30],
        sd=0.5,
        stated=False,
        definitions={"slope": lambda k, top: k * top},
    ),
    "tumour": Case(
        model_of({"x": "a*x*log(K/x)"}, ["x0"], {"a": 1, "K": 10, "x0": 1}, {"y": "x"}),
        {"a": 0.15, "K": 100, "x0": 1},
        lambda t, a, K, x0: {"y": K * (x0 / K) ** np.exp(-a * t)},
        [5, 10, 15, 20, 25, 30, 35],
        [1, 7, 22, 60],
        "lognormal",
        stated=False,
    ),
    "culture before its plateau": Case(
        model_of({"x": "r*x*(1 - x/K)"}, ["x0"], {"r": 1, "K": 1, "x0": 0.02}, {"y": "x"}),
        {"r": 0.6, "K": 3, "x0": 0.01},
        lambda t, r, K, x0: {"y": K / (1 + (K / x0 - 1) * np.exp(-r * t))},
        [1, 2, 3, 4, 5, 6],
        [0.5, 5.5, 8, 12],
        "lognormal",
    ),
    "near a bound": Case(
        model_of({"A": "-k*A", "B": "k*A - loss*B"}, [10, 0], {"k": 1, "loss": 0.1}, {"y": "B"}),
        {"k": 0.5, "loss": 0.002},
        lambda t, k, loss: {"y": oral(t, k, loss, 10)["y"], "A": 10 * np.exp(-k * t)},
        [1, 2, 3, 5, 7, 10],
        [0.5, 4, 10, 40],
        sd=0.4,
    ),
    "across zero, in large units": Case(
        model_of({"x": "u - k*x"}, [1e9], {"u": SIGNED, "k": 1}, {"y": "x"}) | {"definitions": {"rest": "u/k"}},
        {"u": 1e7, "k": 0.3},
        lambda t, u, k: {"y": u / k + (1e9 - u / k) * np.exp(-k * t)},
        [1, 2, 3, 4, 6, 8],
        [0.5, 5, 12, 30],
        sd=4e7,
        definitions={"rest": lambda u, k: u / k},
        signed=("u",),
    ),
    "swapped rates": Case(
        ORAL | {"definitions": {"CL": "ke*V"}},
        {"ka": 1.2, "ke": 0.2, "V": 20},
        oral,
        [0.25, 0.5, 1, 2, 4, 6, 8, 12],
        [0.1, 1.5, 7, 24],
        "lognormal",
        stated=False,
        definitions={"CL": lambda ka, ke, V: ke * V},
        other_starts=({"ka": 0.2, "ke": 1.2, "V": 3.3},),
    ),
    "a spike before the first sample": Case(
        model_of({"gut": "-ka*gut", "blood": "ka*gut - ke*blood"}, [100, 0], {"ka": 1, "ke": 0.1}, {"y": "blood/20"}),
        {"ka": 2, "ke": 0.3},
        lambda t, ka, ke: oral(t, ka, ke, 20),
        [3, 4, 6, 8, 12],
        [0.05, 0.4, 1.5, 14],
        sd=0.25,
        other_starts=({"ka": 0.5, "ke": 0.35},),
    ),
    "small counts": Case(DECAY, {"k": 0.4, "x0": 8}, decay, [0, 1, 2, 3, 4, 6, 8], [0.5, 3, 8, 16], "poisson"),
    "censored": Case(
        DECAY, {"k": 0.4, "x0": 20}, decay, [0, 2, 4, 6, 8, 10, 12], [1, 5, 9, 14], "lognormal", 0.3, detection_limit=2
    ),
    "early epidemic": Case(
        model_of({"S": "-beta*S*I/763", "I": "beta*S*I/763 - gamma*I"}, [762, 1], {"beta": 1, "gamma": 0.5}, {"y": "I"})
        | {"definitions": {"R0": "beta/gamma"}},
        {"beta": 1.3, "gamma": 0.15},
        epidemic,
        [1, 2, 3, 4, 5],
        [4.5, 7, 14],
        "poisson",
        definitions={"R0": lambda beta, gamma: beta / gamma},
    ),
}


class BruteForce:
    """Works in the logarithm of each parameter over its true value, or in their ratio less 1 if it is signed."""

    def __init__(self, case, seed):
        self.case = case
        self.times = np.array(case.times, dtype=float)
        random = np.random.default_rng(seed)
        true = case.curves(self.times, **case.truth)["y"]
        draws = {
            "normal": lambda: random.normal(true, case.sd),
            "lognormal": lambda: true * random.lognormal(0, case.sd, len(true)),
            "poisson": lambda: random.poisson(true),
        }
        self.y = draws[case.noise]()
        self.reach = np.array([np.inf if name in case.signed else EDGE for name in case.truth])
        starts = [np.log(np.divide(list(start.values()), list(case.truth.values()))) for start in case.other_starts]
        starts.append(np.zeros(len(case.truth)))
        optima = [self.optimum(x + random.normal(0, 0.3, (5, len(x)))) for x in starts]
        spare = len(true) - len(case.truth)
        from_f = len(true) * np.log1p(stats.f.ppf(0.95, 1, spare) / spare)
        self.level = min(one.fun for one in optima) + (stats.chi2.ppf(0.95, 1) if case.stated else from_f)
        self.accepted = [self.wander(one.x, random) for one in optima if one.fun < self.level]

    def optimum(self, starts):
        bounds = optimize.Bounds(-self.reach, self.reach)
        descents = [optimize.minimize(self.deviance, x, method="L-BFGS-B", bounds=bounds) for x in starts]
        return min(descents, key=lambda descent: np.nan_to_num(descent.fun, nan=np.inf))

    def wander(self, x, random):
        """Return the fits that a crowd meets, which spreads from `x` in random steps and never leaves the accepted."""
        crowd = np.tile(x, (CROWD, 1))
        met = [x]
        for member in np.resize(np.arange(CROWD), STEPS):
            first, second = crowd[random.choice(CROWD, 2, replace=False)]
            trial = crowd[member] + random.uniform(0, 1.5) * (first - second) + random.normal(0, 0.01, len(x))
            if (np.abs(trial) < self.reach).all() and self.deviance(trial) < self.level:
                crowd[member] = trial
                met.append(trial)
        return np.array(met)

    def values(self, x):
        truth = self.case.truth.items()
        return {
            name: true * (1 + z if name in self.case.signed else np.exp(z))
            for (name, true), z in zip(truth, x, strict=True)
        }

    def deviance(self, x):
        case = self.case
        mean = case.curves(self.times, **self.values(x))["y"]
        if case.noise == "poisson":
            return 2 * np.sum(mean - special.xlogy(self.y, mean))
        scale = np.log if case.noise == "lognormal" else np.asarray
        residuals = (scale(np.maximum(self.y, case.detection_limit)) - scale(mean)) / case.sd
        if not case.stated:
            return len(mean) * np.log(residuals @ residuals)
        return np.where(self.y < case.detection_limit, -2 * special.log_ndtr(residuals), residuals**2).sum()

    def lowest(self, cost, cost_range, start, spread):
        """Return the accepted fit of least cost. Steps are scaled down, since SLSQP's first ones are too bold."""
        unit = spread / 10
        bounds = optimize.Bounds((-self.reach - start) / unit, (self.reach - start) / unit)
        accepted = {"type": "ineq", "fun": lambda z: self.level - self.deviance(start + unit * z)}
        search = optimize.minimize(
            lambda z: 100 * cost(start + unit * z) / cost_range,
            0 * start,
            method="SLSQP",
            bounds=bounds,
            constraints=accepted,
            tol=1e-6,
        )
        return start + unit * search.x

    def extremes(self, quantity):
        """Return the least and the largest value of a function of the parameters, over the accepted fits."""
        scale = np.asarray if self.case.signed else np.log
        for sign, number in product((1, -1), range(len(self.accepted))):

            def cost(x, sign=sign):
                return sign * scale(quantity(**self.values(x)))

            fits = self.accepted[number]
            costs = np.array([cost(x) for x in fits])
            # A parameter that has run off towards 0 hardly comes back, so two starts are fits nearer to the truth.
            distances = np.abs(fits).max(axis=1)
            starts = {np.where(distances < most, costs, np.inf).argmin() for most in (np.inf, 3, 1)}
            for start in fits[sorted(starts)]:
                x = self.lowest(cost, np.ptp(costs), start, fits.std(axis=0))
                if self.deviance(x) < self.level + 1e-3:  # Later searches may start from here.
                    self.accepted[number] = np.vstack([self.accepted[number], x])
        found = [quantity(**self.values(x)) for x in np.vstack(self.accepted)]
        return min(found), max(found)

    def fitted(self):
        case = self.case
        observable = {"value": case.model["observables"]["y"], "noise": case.noise}
        if case.stated and case.noise != "poisson":
            observable["sd"] = case.sd
        cells = np.where(self.y < case.detection_limit, f"<{case.detection_limit}", self.y.astype(str))
        problem = load_problem(
            case.model | {"observables": {"y": observable}}, pd.DataFrame({"time": self.times, "y": cells})
        )
        return fit(problem, Settings(method="nls", baselines=[], seeds=4, until=max(case.band_times)))


def disagreements(case, seed):
    """Yield each limit's name and its distance from the brute-force one, as a share of the interval's width."""
    brute = BruteForce(case, seed)
    result = brute.fitted()
    ours = result.parameters.set_index("parameter")
    parameters = {name: lambda name=name, **values: values[name] for name in case.truth}
    for quantity in parameters.values():  # A first round finds the far ends of the accepted fits.
        brute.extremes(quantity)
    for name, quantity in (parameters | case.definitions).items():
        limits = np.array(brute.extremes(quantity))
        true = quantity(**case.truth)
        is_open = (np.abs(np.log(np.abs(limits / true))) > EDGE - 6) & (name not in case.signed)
        found = ours.loc[name, ["low", "high"]].to_numpy(float)
        width = np.ptp(limits) if not is_open[1] else limits[0]
        yield name, np.where(is_open, ~np.isnan(found), np.abs(found - limits) / width).max()

    curves = result.answer_rows("predictions")
    for variable in case.curves(brute.times, **case.truth):
        own = curves[curves["variable"] == variable]
        for wanted in case.band_times:
            time, low, high = own[["time", "low", "high"]].iloc[np.abs(own["time"] - wanted).argmin()]
            limits = brute.extremes(
                lambda time=time, variable=variable, **values: case.curves(np.array([time]), **values)[variable][0]
            )
            yield f"{variable}({time:g})", np.abs(np.subtract([low, high], limits)).max() / np.ptp(limits)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::scipy.integrate.ODEintWarning")
@pytest.mark.parametrize("name", CASES)
def test_limits_and_bands_agree_within_two_percent_of_their_width(name):
    gaps = dict(disagreements(CASES[name], seed=1))
    assert {quantity: gap for quantity, gap in gaps.items() if not gap < 0.02} == {}
