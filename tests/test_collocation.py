import numpy as np
import pytest
import torch

from pinnbio import configure
from pinnbio.networks.collocation import Collocation
from pinnbio.networks.layer import Layer
from pinnbio.networks.levenberg import _step
from pinnbio.networks.targets import Targets


@pytest.mark.parametrize("model", ["renin", "amino_acid", "sir"])
def test_the_step_against_a_dense_jacobian_from_autograd(model, device):
    problem = configure(f"model={model}")[0]
    states, count, experiments = (
        len(problem.model.search.states),
        len(problem.model.searched),
        len(problem.data.experiments),
    )
    layer = Layer(16, torch.device(device))
    collocation = Collocation([Targets(problem)], np.linspace(1, 2, states)[None], layer)
    random = torch.Generator().manual_seed(0)
    curves = 1 + torch.rand(1, experiments, states, layer.points, dtype=torch.float64, generator=random).to(device)
    weights, q = curves @ layer.value / layer.points, curves.new_full((1, count), 0.1)

    def residuals(flat):
        parts = collocation._residuals(flat[:-count].view_as(weights)[None], flat[None, None, -count:])
        factors = (1, 0.7 / (experiments * layer.points), 10 / experiments)
        return torch.cat([part.flatten() * factor**0.5 for part, factor in zip(parts, factors, strict=True)])

    flat, damping = torch.cat([weights.flatten(), q[0]]), 1e3
    jacobian = torch.func.jacrev(residuals)(flat)
    diagonal = torch.cat([torch.full_like(weights.flatten(), damping / experiments), torch.full_like(q[0], damping)])
    expected = -torch.linalg.solve(jacobian.T @ jacobian + diagonal.diag(), jacobian.T @ residuals(flat))
    expected /= expected[-count:].abs().max().clamp_min(1)

    normal = collocation.linearise(weights, q, q.new_tensor([[1, 0.7, 10]]))
    dw, dq = _step(normal, q.new_tensor([damping]), q, q - 100, q + 100)
    torch.testing.assert_close(torch.cat([dw.flatten(), dq[0]]), expected, rtol=1e-6, atol=1e-9)
