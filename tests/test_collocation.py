"""The default network's kernels, against a dense Jacobian from differences of plain NumPy residuals."""

import numpy as np
import pandas as pd
import pytest

from pinnbio import configure, load_problem
from pinnbio.collocation.code import with_segment_starts
from pinnbio.collocation.elimination import solve_in_kernels, solve_in_torch
from pinnbio.collocation.layer import Layer
from pinnbio.collocation.levenberg import Members, Trainer
from pinnbio.collocation.targets import Targets
from pinnbio.device import CPU, TORCH_CPU
from pinnbio.ode.formulas import formulas_of
from scripts.bench.problems import model_of
from tests.test_experiments import CASES

PHYSICS_WEIGHT = 0.7
INITIAL_WEIGHT = 10


def residuals_of(targets, layer, scale, weights, q):
    """Return the residuals of the data, the physics and the starts, whose squares add up to each term's loss."""
    problem = targets.problem
    equations = problem.model.collocated
    count = len(targets.segments)
    data, physics, starts = [], [], []
    last = np.zeros((1, len(scale)))
    for place, segment in enumerate(targets.segments):
        p = problem.searched.values(q)[problem.model.binding(equations, segment.conditions[None])]
        times = targets.time[place]
        x = layer.at(segment.warp.position(times)) @ weights[place].T * scale
        outputs = formulas_of(equations, equations.outputs)(times, x, p, segment.conditions_at(times))
        data.append(((outputs.T - targets.value[place]) * targets.weight[place]).ravel())

        times = segment.times(layer.grid)
        conditions = segment.conditions_at(times)
        x = layer.value @ weights[place].T * scale
        rates = formulas_of(equations, equations.rates)(times, x, p, conditions)
        defects = layer.slope @ weights[place].T - rates * segment.warp.time_slope(layer.grid)[:, None] / scale
        physics.append(defects.ravel() / (count * layer.points) ** 0.5)

        start = segment.start
        extended = equations if segment.is_whole else with_segment_starts(equations)
        flags = [] if segment.is_whole else [start.is_initial, *start.jump_counts, *start.record_numbers]
        first = formulas_of(extended, extended.initial)(times[0], last, p, np.append(conditions[0], flags)[None])
        starts.append((x[0] - first[0]) / scale / count**0.5)
        last = x[-1:]
    return [np.concatenate(term) for term in (data, physics, starts)]


@pytest.mark.parametrize(
    ("name", "width"), [("renin", 16), ("amino_acid", 16), ("sir", 21), ("repeats", 16), ("per", 37)]
)
def test_the_step_against_a_dense_jacobian_from_differences(name, width, arrays):
    problem = load_problem(*CASES[name]()[:2]) if name in CASES else configure(f"model={name}")[0]
    targets = Targets(problem)
    layer = Layer(width)
    states = len(problem.model.search.states)
    count = len(problem.model.searched)
    segments = len(targets.segments)
    scale = np.linspace(1, 2, states)
    curves = 1 + np.random.default_rng(0).random((segments, states, layer.points))
    weights = curves @ layer.value / layer.points
    q = np.full(count, 0.1)

    def terms(flat):
        return residuals_of(targets, layer, scale, flat[:-count].reshape(weights.shape), flat[-count:])

    def residuals(flat):
        data, physics, starts = terms(flat)
        return np.concatenate([data, physics * PHYSICS_WEIGHT**0.5, starts * INITIAL_WEIGHT**0.5])

    flat = np.append(weights, q)
    damping = 1e3
    jacobian = np.array([residuals(flat + step) - residuals(flat - step) for step in 1e-5 * np.eye(len(flat))]).T / 2e-5
    diagonal = np.append(np.full(weights.size, damping / segments), np.full(count, damping))
    expected = -np.linalg.solve(jacobian.T @ jacobian + np.diag(diagonal), jacobian.T @ residuals(flat))
    expected /= max(np.abs(expected[-count:]).max(), 1)

    members = Members([targets], weights[None].copy(), scale[None], q[None].copy(), q[None] - 100, q[None] + 100)
    trainer = Trainer(members, layer, np.array([PHYSICS_WEIGHT]), arrays)
    trainer.training.damping[0] = damping
    (network,) = trainer.run()
    moved = np.append(members.weights, members.q)
    np.testing.assert_allclose(moved - flat, expected, rtol=1e-6, atol=1e-9)
    losses = [[term @ term for term in terms(point)] for point in (flat, moved)]
    np.testing.assert_allclose(network.history, losses, rtol=1e-9)


def test_a_curve_below_zero_has_the_logarithm_of_its_size():
    model = model_of({"V": "a*V*log(K/V)"}, [1], {"a": 0.5, "K": 10}, {"V": "V"})
    problem = load_problem(model, pd.DataFrame({"time": [1.0, 2, 3, 4], "V": [2.5, 4.3, 6, 7.3]}))
    targets = Targets(problem)
    layer = Layer(16)
    weights = np.full((1, 1, 1, layer.points), -2.0) @ layer.value / layer.points
    q = np.zeros((1, 2))
    members = Members([targets], weights, np.ones((1, 1)), q, q - 100, q + 100)
    (network,) = Trainer(members, layer, np.array([PHYSICS_WEIGHT]), CPU).run()
    defects = 0.5 * 2 * np.log(10 / 2) * targets.segments[0].warp.time_slope(layer.grid)
    assert network.history[0, 1] == pytest.approx(np.mean(defects**2), rel=1e-4)


def test_a_matrix_that_is_not_positive_definite_spoils_only_its_own_solution():
    layer = Layer(16)
    factors = np.zeros((2, 1, 1, 2 + 3 * layer.points + 1))
    factors[:, 0, 0, 2 : 2 + layer.points] = np.array([[-1], [1]]) / layer.points
    sides = np.random.default_rng(0).random((2, 3, 1, 16))
    arguments = (layer, np.ones(2, dtype=np.int64), np.zeros((2, 1, 16)), factors, sides)
    for solutions in (solve_in_kernels(*arguments), solve_in_torch(TORCH_CPU, *arguments)):
        assert np.isnan(solutions[0]).all()
        np.testing.assert_allclose(solutions[1], sides[1], rtol=1e-6)
