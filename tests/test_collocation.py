import numpy as np
import pytest

from pinnbio import configure, load_problem
from pinnbio.collocation.layer import Layer
from pinnbio.collocation.normal import Assembler
from pinnbio.collocation.residuals import Collocation
from pinnbio.collocation.step import damped_step
from pinnbio.collocation.targets import Targets
from tests.test_experiments import CASES


@pytest.mark.parametrize("name", ["renin", "amino_acid", "sir", "repeats", "per"])
def test_the_step_against_a_dense_jacobian_from_differences(name, arrays):
    problem = load_problem(*CASES[name]()[:2]) if name in CASES else configure(f"model={name}")[0]
    targets, layer, put = Targets(problem), Layer(16, arrays), arrays.put
    states, count, segments = len(problem.model.search.states), len(problem.model.searched), len(targets.segments)
    collocation = Collocation([targets], np.linspace(1, 2, states)[None], layer)
    curves = 1 + np.random.default_rng(0).random((1, segments, states, layer.points))
    weights, q = curves @ arrays.get(layer.value) / layer.points, np.full((1, count), 0.1)

    def residuals(flat):
        parts = collocation.residuals(put(flat[:-count].reshape(1, *weights.shape)), put(flat[None, None, -count:]))
        factors = (1, 0.7 / (segments * layer.points), 10 / segments)
        return np.concatenate([arrays.get(part).ravel() * f**0.5 for part, f in zip(parts, factors, strict=True)])

    flat, damping = np.append(weights, q), 1e3
    jacobian = np.array([residuals(flat + step) - residuals(flat - step) for step in 1e-5 * np.eye(len(flat))]).T / 2e-5
    diagonal = np.append(np.full(weights.size, damping / segments), np.full(count, damping))
    expected = -np.linalg.solve(jacobian.T @ jacobian + np.diag(diagonal), jacobian.T @ residuals(flat))
    expected /= max(np.abs(expected[-count:]).max(), 1)

    normal = Assembler(collocation).assemble(put(weights), put(q), put([[1, 0.7, 10]]), put([damping]))
    step = np.append(*map(arrays.get, damped_step(normal, put(q), put(q - 100), put(q + 100), arrays)))
    np.testing.assert_allclose(step, expected, rtol=1e-6, atol=1e-9)
