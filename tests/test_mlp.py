import numpy as np
import pytest
import torch

from pinnbio import Settings, configure, fit, load_problem
from pinnbio.methods.paper import prepare
from pinnbio.mlp.architecture import Architecture
from pinnbio.mlp.kernels.rules import ENDINGS
from pinnbio.mlp.lbfgs import LBFGS
from pinnbio.mlp.monitor import Monitor
from pinnbio.mlp.network import Passes
from pinnbio.mlp.training import trainer_for
from pinnbio.optimize.member import Run
from pinnbio.recipe import Training
from scripts.bench.plain_renin import PlainRenin
from tests.helpers import estimates, fitted


@pytest.mark.parametrize("activation", ["tanh", "gelu", "sigmoid", "relu"])
def test_both_passes_against_autograd(activation):
    torch.manual_seed(0)
    architecture = Architecture([2, 7, 7, 3], activation)
    flat, rows, error = (
        torch.randn(2, *shape, dtype=torch.float64) for shape in [(architecture.size,), (8, 2), (8, 3)]
    )
    passes, gradient = Passes(architecture, 2, 5, 3, flat), torch.zeros_like(flat)
    outputs = passes.forward(flat, rows)
    passes.backward(flat, error, gradient)

    def network(h):
        *hidden, last = architecture.layers(flat)
        for weight, bias in hidden:
            h = getattr(torch.nn.functional, activation)(h @ weight + bias)
        return h @ last[0] + last[1]

    flat.requires_grad_()
    tangents = torch.autograd.functional.jvp(network, rows[:, 2:5], rows[:, 5:], create_graph=True)[1]
    expected = torch.cat([network(rows[:, :5]), tangents], dim=1)
    torch.testing.assert_close(outputs, expected)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, flat, error)[0])


def test_the_renin_recipe_against_plain_pytorch():
    """The same losses and the same Adam steps, at an epoch in which every ramp is under way."""
    problem, settings = configure("method=paper", "seeds=1")
    jobs, pilots = prepare([problem], Run(settings))
    trainer = trainer_for(jobs, settings.paper, pilots, torch.empty(0, dtype=torch.float64))
    plain = PlainRenin(torch.tensor(pilots[jobs[0].seen][..., 0]))
    trainer.loss.weights[:5] = trainer.loss.weights[300].clone()
    architecture = trainer.loss.architecture
    with torch.no_grad():
        trainer.adam.values[:, : architecture.size] += 0.01  # or the output is exactly 0 at the origin
        plain.log_parameters += torch.tensor(jobs[0].start)
        for layer, (weight, bias) in zip(plain.layers, architecture.layers(trainer.adam.values), strict=True):
            layer.weight.copy_(weight[0].T)
            layer.bias.copy_(bias[0, 0])
    trainer.random.uniform_(generator=torch.Generator().manual_seed(0))
    for epoch in range(5):
        initial, synthetic, physics = (part.view(2, -1) for part in trainer.random[0, epoch].split([256, 48, 1024]))
        collocation = torch.stack([48 * physics[0], 0.01 * 3000 ** physics[1]])
        noise = 0.03 * torch.special.ndtri(synthetic[1])
        loss = plain.loss(300, collocation, 30 * initial[1], (484 * synthetic[0]).long(), noise)
        plain.descend(loss)
        with torch.no_grad():
            trainer.step()
        assert trainer.record[epoch, 10, 0].item() == pytest.approx(loss.item(), rel=1e-4)
    moved = plain.log_parameters.detach().numpy() - np.log(problem.space.start)
    np.testing.assert_allclose(trainer.adam.values[0, architecture.size :][:10], moved, atol=1e-7)


def test_each_member_stops_by_its_own_rule():
    training = Training(halve_after=2, stopping={"implausible": 4, "degraded": 3, "after": 6})
    monitor = Monitor(training, 4, torch.empty(0))
    for epoch in range(8):
        loss = torch.tensor([1.0, torch.nan if epoch == 2 else 0.5**epoch, 0.5**epoch, 0.5**epoch])
        rate = monitor.update(loss, loss, torch.tensor([0, 0, 0, -epoch / 10]), torch.tensor([True, True, False, True]))
    assert [ENDINGS[code] for code in monitor.ending] == ["completed", "diverged", "implausible", "degraded"]
    assert monitor.epochs.tolist() == [8, 3, 4, 6]
    assert rate.tolist() == pytest.approx([training.learning_rate / 4, 0, 0, 0])


def test_the_generic_recipe_finds_a_users_parameters(decay, device):
    result = fitted(*decay, method="paper", seeds=3, device=device, paper={"epochs": 1200, "width": 24})
    assert estimates(result) == pytest.approx({"k": 0.3, "y0": 5}, rel=0.02)
    assert result.metrics["ode_mismatch"][0] < 0.02


def test_the_plain_network_interpolates(decay, device):
    result = fitted(*decay, method="nn", seeds=3, device=device, nn={"epochs": 600})
    curve = result.predictions
    np.testing.assert_allclose(curve["value"], 5 * np.exp(-0.3 * curve["time"]), atol=0.1)
    assert result.parameters.empty


def test_the_paper_method_fits_renin_and_says_that_it_solves_no_ode(device):
    result = fit(*configure("method=paper", "lodo=false", "baselines=[]", f"device={device}"))
    metrics = result.metrics.iloc[0]
    assert metrics["r2"] > 0.7
    assert metrics["accepted"] >= 1
    assert metrics["ode_mismatch"] > 1
    assert any("not a solution of the ODE" in note for note in result.notes)
    assert not (result.parameters["verdict"] == "identified").any()


def test_lbfgs_takes_each_member_down_its_own_valley():
    steepness = torch.tensor([1, 100, 1e4], dtype=torch.float64)

    def minimise(members):
        def rosenbrock(values):
            x, y = (values := values.clone().requires_grad_()).T
            loss = (1 - x) ** 2 + steepness[members] * (y - x**2) ** 2
            return loss.detach(), torch.autograd.grad(loss.sum(), values)[0]

        search = LBFGS(rosenbrock, steepness.new_tensor([[-1.2, 1]] * len(members)), lambda _: None)
        return torch.stack([(search.step(), search.values)[1] for _ in range(500)])

    together = minimise([0, 1, 2])
    torch.testing.assert_close(together[-1], torch.ones(3, 2, dtype=torch.float64), atol=1e-4, rtol=0)
    torch.testing.assert_close(together[:20, 1], minimise([1])[:20, 0])


def test_dropout_spreads_the_curves_and_its_gradient_is_right(decay):
    settings = Settings(method="paper", seeds=1, baselines=[], paper={"epochs": 50, "width": 16, "dropout": 0.3})
    problem = load_problem(*decay)
    assert (fit(problem, settings).predictions.eval("high - low") > 0.01).all()
    recipe = settings.paper.model_copy(update={"terms": {"data": settings.paper.terms["data"]}})
    trainer = trainer_for(prepare([problem], Run(settings))[0], recipe, {}, torch.empty(0, dtype=torch.float64))
    objective, values, gradient = trainer.loss, trainer.flat, torch.zeros_like(trainer.flat)
    torch.manual_seed(0)
    random, step = torch.rand(1, objective.draws, dtype=torch.float64), 1e-6 * torch.randn_like(values)
    with torch.no_grad():
        ahead, behind, _ = (
            objective(values + sign * step, random, objective.weights[:1], gradient).total for sign in (1, -1, 0)
        )
    assert (ahead - behind).item() / 2 == pytest.approx((gradient * step).sum().item(), rel=1e-5)


def test_validation_points_are_watched_and_not_fitted(decay):
    model, table = decay
    table.loc[[3, 7], "y"] += 2  # every fourth time
    recipe = {"epochs": 1000, "width": 24, "validation": 0.25}
    result = fitted(model, table, method="paper", seeds=2, paper=recipe)
    assert estimates(result) == pytest.approx({"k": 0.3, "y0": 5}, rel=0.03)
    assert result.members["loss.validation"].tolist() == pytest.approx([(2 / 5) ** 2] * 2, rel=0.1)


def test_a_training_goes_on_to_the_same_numbers_from_any_saved_state(decay):
    recipe = {
        "epochs": 75,
        "lbfgs": 4,
        "width": 8,
        "snapshots": [30],
        "learning_rate": 0.03,
        "stopping": {"stalled": 8},
    }
    settings = Settings(seeds=4, paper=recipe)
    jobs, _ = prepare([load_problem(*decay)], Run(settings))
    whole = trainer_for(jobs, settings.paper, {}, torch.empty(0))
    states = [whole.state() for _ in whole.run()]
    assert any(0 < len(state["active"]) < 4 for state in states)  # some members stopped before the others
    for state in states:
        resumed = trainer_for(jobs, settings.paper, {}, torch.empty(0))
        resumed.restore(state)
        assert sum(resumed.run()) == pytest.approx(1)
        assert torch.equal(resumed.flat, whole.flat)
        assert torch.equal(resumed.record, whole.record)
        assert torch.equal(resumed.snapshots()[30], whole.snapshots()[30])
