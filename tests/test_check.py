"""The independent solution behind `ode_mismatch`, against closed forms."""

import numpy as np
import pytest

from pinnbio.ode.check import mismatches
from pinnbio.ode.check.stacks import Case
from scripts.bench.problems import model_of
from tests.closed_forms import KNOWN, Known, chain, one_state
from tests.helpers import by_scipy
from tests.random_models import RandomModel


def mismatch(problem, parameters, times, experiments, reported):
    return mismatches([Case(problem, parameters, times, experiments)], [reported])[0]


def arguments(known):
    problem = known.problem()
    return problem, problem.space.start, np.array(known.times, dtype=float), problem.data.experiments


@pytest.mark.parametrize("name", KNOWN)
def test_a_right_curve_passes(name):
    assert mismatch(*arguments(KNOWN[name]), KNOWN[name].expected()[None, :, None]) < 1e-6


def test_a_curve_that_missed_a_pulse_fails():
    known = KNOWN["an event in a narrow window"]
    missed = known.expected([0, 0.05])
    gap = np.abs(missed - known.expected()).max() / missed.max()
    assert mismatch(*arguments(known), missed[None, :, None]) == pytest.approx(gap, rel=1e-6)


def test_a_long_chain():
    known = chain(200)
    np.testing.assert_allclose(by_scipy(*arguments(known)).ravel(), known.expected(), atol=1e-6)


def test_a_model_without_a_solution_is_not_checked():
    blow_up = Known(one_state("k*x^2", 1, {"k": 1}), [0.5, 2], None)
    assert np.isnan(mismatch(*arguments(blow_up), np.ones((1, 2, 1))))


def test_chaos_is_no_mismatch():
    rates = {"x": "s*(v - x)", "v": "x*(28 - z) - v", "z": "x*v - 8/3*z"}
    lorenz = Known(model_of(rates, [-8, 7, 27], {"s": 10}, {"y": "x"}), np.linspace(1, 60, 60), None)
    problem, parameters, times, settings = arguments(lorenz)
    nearly_the_same = by_scipy(problem, parameters * (1 + 1e-12), times, settings)
    assert np.isnan(mismatch(problem, parameters, times, settings, nearly_the_same))


def test_a_stiff_model_that_restarts_with_its_fast_states_settled():
    model = RandomModel(9)
    problem = model.problem()
    given = (problem, problem.space.start, model.times, problem.data.experiments)
    np.testing.assert_allclose(by_scipy(*given, careful=True), by_scipy(*given), atol=1e-6, equal_nan=False)


def test_regrowth_from_1e_minus_54_is_followed():
    deep = Known(
        one_state("k*(t - 5)*x", 1, {"k": 10}), [2, 5, 8, 10], KNOWN["a state that grows back from 1e-16"].solution
    )
    assert mismatch(*arguments(deep), deep.expected()[None, :, None]) < 1e-6
