"""A peak that no sample sees is reported only as far as the data ask for it. All tables are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

from pinnbio.optimize.member import TIE
from scripts.bench.problems import model_of
from tests.helpers import estimates, fitted

TIME = np.array([0.0, 30, 60, 90, 150, 180])
MEAL = model_of(
    {"gut": "-k*gut", "peak": "k*(gut - peak)"},
    ["size", 0],
    {"k": 0.02, "size": 100, "base": 100},
    {"y": "base + peak"},
)


def curve(time, k, size, base):
    return base + size * k * time * np.exp(-k * time)


def highest(result):
    return curve(np.linspace(0, 180, 2000), **estimates(result)).max()


@pytest.mark.parametrize("method", ["pinn", "nls", "de"])
def test_one_high_sample_does_not_raise_an_endless_peak(method):
    """The sum of squares falls for ever towards that of the other samples around their mean."""
    y = np.array([100.0, 200, 90, 110, 105, 95])
    result = fitted(MEAL, pd.DataFrame({"time": TIME, "y": y}), method=method, seeds=10)
    others = np.delete(y, 1)
    least = np.square(others - others.mean()).sum()
    gap = len(y) / 2 * np.log(result.metrics["rss"][0] / least)
    assert TIE / 2 < gap < TIE
    assert highest(result) < 200 * y.max()


def test_a_hidden_peak_that_the_data_determine_stays():
    y = curve(TIME, 0.15, 20_000, 100) + np.array([0.5, -0.3, 0.2, 0.4, -0.6, -0.1])
    result = fitted(MEAL, pd.DataFrame({"time": TIME, "y": y}))
    expected = least_squares(lambda q: curve(TIME, *np.exp(q)) - y, np.log([0.15, 20_000, 100]), xtol=1e-14).x
    assert highest(result) > 5 * y.max()
    assert [estimates(result)[name] for name in ("k", "size", "base")] == pytest.approx(np.exp(expected), rel=1e-5)
