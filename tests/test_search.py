"""Each rule of the search, on a problem that needs it. All tables are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from pinnbio import Settings, configure, load_problem
from pinnbio.methods import nls
from pinnbio.methods.paper import pilot_curves
from pinnbio.optimize.member import TIE, Run
from pinnbio.optimize.nearest import nearest_to_start
from scripts.bench.problems import model_of
from tests.helpers import fitted, row

TIME = np.arange(1.0, 13)
NOISE = np.random.default_rng(0).normal(size=len(TIME))


@pytest.mark.parametrize("start", [0, 1])
def test_a_signed_parameter_gives_the_same_answer_in_any_units(start):
    def inflow(size):
        signed = {"start": start, "bounds": [None, None]}
        model = model_of({"x": "a - k*x"}, [10 * size], {"k": 0.2, "a": signed}, {"y": "x"})
        table = pd.DataFrame({"time": TIME, "y": size * (-1 + 11 * np.exp(-0.3 * TIME) + 0.1 * NOISE)})
        return row(fitted(model, table), "a")[["estimate", "low", "high"]].to_numpy(float) / size

    expected = inflow(1.0)
    assert expected[1] < -0.3 < expected[2]
    for size in (1e9, 1e15) if start else (1e-12, 1e9, 1e15):
        assert inflow(size) == pytest.approx(expected, rel=1e-3)


def test_an_exact_zero_cannot_shrink_an_sd_formula():
    observable = {"value": "x", "sd_formula": "a + b*y"}
    model = model_of({"x": "s - k*x"}, [0], {"s": 1, "k": 1, "a": 0.2, "b": 0.2}, {"y": observable})
    table = pd.DataFrame({"time": TIME, "y": 10 * -np.expm1(-0.3 * TIME) * (1 + 0.05 * NOISE)})
    with_zero = fitted(model, pd.concat([pd.DataFrame({"time": [0.0], "y": [0.0]}), table]))
    assert with_zero.metrics["nll"][0] == pytest.approx(fitted(model, table).metrics["nll"][0], abs=TIE)


def test_the_nearest_of_equally_good_fits_against_scipy():
    """The data tell only the product of a and b."""
    y = np.exp(-0.3 * TIME) + 0.02 * NOISE
    model = model_of({"x": "-a*b*x"}, [1], {"a": 2, "b": 5}, {"y": {"value": "x", "sd": 0.02}})
    problem = load_problem(model, pd.DataFrame({"time": TIME, "y": y}))

    def misfit(q):
        return np.sum((np.exp(-10 * np.exp(q.sum()) * TIME) - y) ** 2) / (2 * 0.02**2)

    least = minimize(misfit, [-1, -2], method="Nelder-Mead", options={"xatol": 1e-10, "fatol": 1e-12})
    tie = {"type": "ineq", "fun": lambda q: least.fun + TIE - misfit(q)}
    expected = minimize(lambda q: q @ q, least.x, constraints=tie, tol=1e-12).x
    for first in (0, 100):
        members = nls.fit([problem], Run(Settings(seeds={"first": first})))
        assert nearest_to_start(members) == pytest.approx([2, 5] * np.exp(expected), rel=1e-5)


def test_the_renin_pilot_does_not_depend_on_where_descents_end(monkeypatch):
    problem, settings = configure()
    seen = problem.observing(settings.paper.observables)
    expected = pilot_curves(seen)
    other_seeds = Run(Settings(seeds={"first": 500, "count": 6, "spread": 30}), widen=True)
    monkeypatch.setattr(nls, "reference_members", lambda problem: nls.fit([problem], other_seeds))
    np.testing.assert_allclose(pilot_curves(seen), expected, atol=1e-4)
