"""The kernels that train `nn` on small tables, against torch."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pinnbio import Settings, configure, load_problem
from pinnbio.methods import nn
from pinnbio.mlp import regression
from pinnbio.optimize.member import Run
from scripts.bench.problems import model_of


def two_observables():
    # Even times would make some first gradients 0, and Adam would then follow the signs of their rounding errors.
    time = np.array([0, 0.5, 1, 2, 3, 4.5, 7])
    table = pd.DataFrame({"time": time, "a": 50 * np.exp(-0.3 * time), "b": 1 - np.exp(-0.3 * time)})
    return load_problem(model_of({"A": "-k*A", "B": "k*A/50"}, [50, 0], {"k": 1}, {"a": "A", "b": "B"}), table)


def both_ways(problem, settings, monkeypatch):
    assert regression.can_train(problem, settings.nn)
    in_kernels = nn.fit([problem], Run(settings))
    monkeypatch.setattr(regression, "MOST_ROWS", 0)
    return zip(in_kernels, nn.fit([problem], Run(settings)), strict=True)


def assert_same_member(ours, torchs):
    assert (ours.status, ours.detail) == (torchs.status, torchs.detail)
    assert ours.history.keys() == torchs.history.keys()
    assert ours.weights.keys() == torchs.weights.keys()
    np.testing.assert_allclose(ours.history["total"], torchs.history["total"], rtol=1e-3)
    for name, array in torchs.weights.items():
        np.testing.assert_allclose(ours.weights[name], array, atol=1e-4)
    data = ours.problem.data
    places = (data.time + 0.5, data.conditions)
    np.testing.assert_allclose(ours.curves(*places), torchs.curves(*places), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "training",
    [
        {"width": 21, "depth": 2, "clip": 1e-3, "weight_decay": 0.1},
        {"width": 16, "depth": 1, "clip": 1e3, "output": "softplus"},
        {"width": 8, "depth": 1, "learning_rate": 0.3, "halve_after": 1, "stopping": {"stalled": 4}},
    ],
)
def test_the_kernels_take_the_steps_that_torch_takes(training, monkeypatch):
    settings = Settings(seeds=3, device="cpu", nn={"epochs": 40, **training})
    pairs = list(both_ways(two_observables(), settings, monkeypatch))
    for ours, torchs in pairs:
        assert_same_member(ours, torchs)
    assert any("stalled" in ours.detail for ours, _ in pairs) == ("stopping" in training)


def test_the_renin_baseline_takes_the_steps_that_torch_takes(monkeypatch):
    problem, settings = configure("seeds=2", "device=cpu", "nn.epochs=30", "nn.width=32")
    for ours, torchs in both_ways(problem, settings, monkeypatch):
        assert_same_member(ours, torchs)


def test_a_network_that_diverges_is_recorded():
    settings = Settings(seeds=1, device="cpu", nn={"epochs": 40, "width": 8, "learning_rate": 1e38})
    (member,) = nn.fit([two_observables()], Run(settings))
    assert member.status == "diverged"
    assert len(member.history["total"]) < 40


def test_the_renin_study_never_imports_torch():
    program = """
import sys
from pinnbio import configure, fit
result = fit(*configure("seeds=1", "lodo=false", "intervals=none", "baselines=[nn]", "nn.epochs=5"))
print(*result.metrics["method"], "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["pinn", "nn", "False"]
