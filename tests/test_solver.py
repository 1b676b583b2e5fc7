import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.stats import poisson

from pinnbio import configure, load_problem
from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.objective import Objective
from scripts.bench.problems import model_of
from tests.helpers import assert_gradient_is_right, estimates, fitted


def solution(model, times):
    """The observable at the start values."""
    problem = load_problem(model, pd.DataFrame({"time": times, **dict.fromkeys(model["observables"], 0.0)}))
    return Objective(problem).score(problem.searched.start).predicted


def test_renin_against_its_matrix_exponential():
    problem = configure()[0]
    ic50, h, synth, deg, translate, secrete = problem.searched.start

    def secreted(dose):
        matrix = np.zeros((4, 4))
        matrix[0, 0], matrix[0, 3] = -deg, synth / (1 + (dose / ic50) ** h)
        matrix[1, :2], matrix[2, 1] = (translate, -2 * secrete), secrete
        return (expm(24 * matrix) @ [synth / deg, translate * synth / (2 * secrete * deg), 0, 1])[2]

    expected = [secreted(dose) / secreted(0) for dose in (0, 0.3, 3, 30)]
    np.testing.assert_allclose(Objective(problem).score(problem.searched.start).predicted, expected, rtol=1e-7)


@pytest.mark.parametrize("model", ["renin", "amino_acid", "tumor"])
def test_sensitivities_against_finite_differences(model):
    assert_gradient_is_right(configure(f"model={model}")[0])


def test_stiff_kinetics_against_radau():
    rates = {"A": "-a*A + c*B*C", "B": "a*A - c*B*C - b*B^2", "C": "b*B^2"}
    times = np.logspace(-4, 4, 9)
    found = solution(model_of(rates, [1, 0, 0], {"a": 0.04, "b": 3e7, "c": 1e4}, {"B": "B"}), times)

    def robertson(_, y):
        return [-0.04 * y[0] + 1e4 * y[1] * y[2], 0.04 * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]

    expected = solve_ivp(robertson, (0, 1e4), [1, 0, 0], "Radau", times, rtol=1e-10, atol=1e-16).y[1]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_tiny_state_beside_a_huge_one():
    model = model_of({"big": "0", "tiny": "1e-24*big*cos(k*t)"}, [1e12, 0], {"k": 3}, {"y": "tiny"})
    times = np.arange(1.0, 30)
    np.testing.assert_allclose(solution(model, times), 1e-12 * np.sin(3 * times) / 3, atol=1e-19)


def test_a_short_pulse_is_not_stepped_over():
    model = model_of({"y": "where(500 < t < 500.01, k, 0)"}, [0], {"k": 100}, {"y": "y"})
    np.testing.assert_allclose(solution(model, [400, 1000]), [0, 1], atol=1e-6)


def test_the_time_of_a_switch_is_estimated():
    time = np.arange(1.0, 15)
    model = model_of({"y": "where(t < onset, 0, -k*y)"}, [1], {"onset": 3, "k": 1}, {"y": "y"})
    result = fitted(model, pd.DataFrame({"time": time, "y": np.exp(-0.3 * (time - 4.6).clip(0))}), seeds=10)
    assert estimates(result) == pytest.approx({"onset": 4.6, "k": 0.3}, rel=1e-4)


def test_a_blow_up_is_an_error():
    with pytest.raises(SolverError):
        solution(model_of({"y": "k*y^2"}, [1], {"k": 1}, {"y": "y"}), [0.5, 2])


def test_a_logarithm_keeps_its_accuracy_over_twenty_decades():
    time = np.arange(21.0)
    model = model_of({"X": "-k*X"}, ["X0"], {"k": 1, "X0": 1e8}, {"y": "log10(X)"})
    result = fitted(model, pd.DataFrame({"time": time, "y": 9 - time}))
    assert estimates(result) == pytest.approx({"k": np.log(10), "X0": 1e9}, rel=1e-5)
    assert result.metrics["ode_mismatch"][0] < 1e-6


def test_a_state_grows_back_from_a_deep_trough():
    model = model_of({"y": "k*(t - 5)*y"}, [1], {"k": 3}, {"y": "y"})
    np.testing.assert_allclose(solution(model, [2, 5, 8, 10])[-1], 1, rtol=1e-5)


def test_a_long_transit_chain():
    rates = {"x0": "-k*x0"} | {f"x{i}": f"k*(x{i - 1} - x{i})" for i in range(1, 12)}
    time = np.linspace(0.5, 14, 28)
    table = pd.DataFrame({"time": time, "y": 100 * poisson.pmf(11, 2 * time)})
    result = fitted(model_of(rates, ["A", *[0] * 11], {"k": 1, "A": 30}, {"y": "x11"}), table)
    assert estimates(result) == pytest.approx({"k": 2, "A": 100}, rel=1e-5)
