"""The engine against closed forms and SciPy, and what its results must not depend on."""

import re

import numpy as np
import pytest

from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.objective import Objective
from scripts.bench.problems import model_of
from tests import helpers
from tests.closed_forms import KNOWN, Known, chain, one_state, refilled
from tests.random_models import SPAN, RandomModel

SEEDS = (0, 1, 2, 3, 4, 5, 6, 42, 78)  # the last two have a reset in a stiff model, and a slide that a pulse ends
TIGHT = 1e-10  # a tolerance of the solver at which its errors are far below those of a real mistake


def sampler_at(problem, times):
    return Sampler.grid(problem, problem.model.search, np.array(times, dtype=float), problem.data.experiments)


def linearised(problem, times):
    """Return the observables [T, O] at the starts, and their derivatives [T, O, K] by the starts' logarithms."""
    start = problem.searched.start
    return sampler_at(problem, times).linearise(start, start, TIGHT)


def differences(solution, start, step):
    """Return the derivatives [..., K] of a function by its arguments' logarithms, by central differences."""
    factors = np.exp(step * np.eye(len(start)))
    return np.stack([solution(start * factor) - solution(start / factor) for factor in factors], axis=-1) / (2 * step)


def assert_close(found, expected, share):
    """Allow an error of this share of the largest expected value."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("name", KNOWN)
def test_values_against_closed_forms(name):
    known = KNOWN[name]
    problem = known.problem()
    assert_close(sampler_at(problem, known.times).values(problem.searched.start)[:, 0], known.expected(), 1e-5)


@pytest.mark.parametrize("name", KNOWN)
def test_sensitivities_against_closed_forms(name):
    known = KNOWN[name]
    problem = known.problem()
    values, derivatives = linearised(problem, known.times)
    assert_close(values[:, 0], known.expected(), 1e-6)
    expected = differences(known.expected, problem.searched.start, 1e-7)
    size = max(np.abs(expected).max(), np.abs(values).max())
    np.testing.assert_allclose(derivatives[:, 0], expected, rtol=0, atol=1e-5 * size)


@pytest.mark.parametrize("name", KNOWN)
def test_a_loose_tolerance_misses_nothing(name):
    """A search solves loosely. It may lose digits, but no pulse, switch or trough."""
    known = KNOWN[name]
    problem = known.problem()
    assert_close(sampler_at(problem, known.times).values(problem.searched.start, 1e-5)[:, 0], known.expected(), 2e-2)


def test_an_event_in_a_stiff_model_wherever_it_falls():
    """The event comes at every phase of the solver's steps, also just before a sample."""
    rates = {"fast": "1e6*(1 - fast)", "x": "-k*x*fast"}
    model = model_of(rates, [0.999, 10], {"k": 0.3}, {"y": "x"}) | {"events": [{"when": "x < 4", "set": {"x": "10"}}]}
    times = np.array([5.0, 30])
    rates_of_decay = np.linspace(0.1, 0.9, 200)
    found = sampler_at(Known(model, times, None).problem(), times).batch(rates_of_decay[:, None], rtol=1e-7).values
    assert_close(found[..., 0], refilled(times, rates_of_decay[:, None], 4), 1e-4)


def test_a_steady_state_that_is_approached_like_1_over_t():
    model = model_of({"x": "-k*x^2", "z": "k*x^2"}, [1, 0], {"k": 0.5}, {"y": "z"})
    problem = Known(model, [2, np.inf], None).problem()
    assert_close(sampler_at(problem, [2, np.inf]).values(problem.searched.start)[:, 0], [0.5, 1], 1e-5)


def test_a_chain_of_500_states():
    known = chain(500)
    problem = known.problem()
    values, derivatives = linearised(problem, known.times)
    assert_close(values[:, 0], known.expected(), 1e-6)
    assert_close(derivatives[:, 0], differences(known.expected, problem.searched.start, 1e-6), 1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_models_against_scipy(seed):
    model = RandomModel(seed)
    problem = model.problem()
    start = problem.searched.start

    def by_scipy(parameters):
        return helpers.by_scipy(problem, parameters, model.times, problem.data.experiments, careful=True)[0]

    assert_close(sampler_at(problem, model.times).values(start), by_scipy(start), 1e-6)
    # One random direction sees every parameter, at the cost of two solutions.
    direction = np.random.default_rng(seed).normal(size=len(start))
    expected = differences(lambda factor: by_scipy(start * factor**direction), np.ones(1), 1e-6)
    assert_close(linearised(problem, model.times)[1] @ direction, expected[..., 0], 1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_models_against_finite_differences(seed):
    model = RandomModel(seed)
    problem = model.problem()
    sampler = sampler_at(problem, model.times)
    expected = differences(lambda parameters: sampler.values(parameters, 1e-12), problem.searched.start, 1e-6)
    assert_close(linearised(problem, model.times)[1], expected, 1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_units_do_not_matter(seed):
    model = RandomModel(seed)
    values, derivatives = linearised(model.problem(), model.times)
    time_unit, *state_units = 10 ** np.random.default_rng(seed).uniform(-9, 9, 5)
    other = RandomModel(seed, time_unit, state_units)
    other_values, other_derivatives = linearised(other.problem(), model.times * time_unit)
    assert_close(other_values / other.units, values, 1e-6)
    assert_close(other_derivatives / np.array(other.units)[:, None], derivatives, 1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_horizon_and_the_other_times_do_not_matter(seed):
    model = RandomModel(seed)
    problem = model.problem()
    values, derivatives = linearised(problem, model.times)
    crowded = np.concatenate([model.times, np.linspace(0, SPAN, 500), [30 * SPAN]])
    more_values, more_derivatives = linearised(problem, crowded)
    assert_close(more_values[: len(values)], values, 1e-7)
    assert_close(more_derivatives[: len(values)], derivatives, 1e-5)
    assert_close(linearised(problem, model.times[-1:])[0], values[-1:], 1e-7)


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_a_result_does_not_depend_on_earlier_calls(seed):
    problem = RandomModel(seed).problem()
    centre = problem.searched.centre
    points = centre + np.random.default_rng(seed).normal(0, 1, (8, len(centre)))
    objective = Objective(problem)
    first = objective.at(centre, 1e-5)
    forwards = [objective.value(point, 1e-5) for point in points]
    backwards = [objective.value(point, 1e-5) for point in points[::-1]]
    assert forwards == backwards[::-1]
    np.testing.assert_array_equal(objective.at(centre, 1e-5).gradient, first.gradient)


@pytest.mark.parametrize(
    ("model", "time", "cause"),
    [
        (one_state("k*x^2", 1, {"k": 0.4}), 2.5, "grow|infinit|finite"),
        (one_state("log(k - t)", 1, {"k": 3}), 3, "finite|number"),
        (one_state("-k", 7, {"k": 2}, events=[{"when": "x < 0", "set": {"x": "log(x - 1)"}}]), 3.5, "event"),
    ],
)
def test_a_failure_says_where_and_why(model, time, cause):
    problem = Known(model, [1, 10], None).problem()
    with pytest.raises(SolverError, match=cause) as failure:
        sampler_at(problem, [1, 10]).values(problem.searched.start)
    numbers = [float(number) for number in re.findall(r"\d+\.?\d*", str(failure.value))]
    assert pytest.approx(time, rel=0.01) in numbers


def test_our_own_limit_is_not_blamed_on_the_model():
    """A thousand million periods have a solution, but are more than anyone would wait for."""
    problem = KNOWN["400 periods between two samples"].problem()
    with pytest.raises(SolverError, match="limit") as failure:
        sampler_at(problem, [1e9]).values(problem.searched.start)
    assert "finite" not in str(failure.value)
