"""What can be checked of the GPU's code without a GPU."""

from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pinnbio import InputError, Settings, configure, fit, load_problem
from pinnbio.device import TORCH_CPU, Gpu
from pinnbio.methods import paper
from pinnbio.mlp import formulas
from pinnbio.mlp.graph import WARM_UP, GraphedStep
from pinnbio.mlp.trainer import Trainer
from pinnbio.mlp.training import trainer_for
from pinnbio.optimize.member import Run
from pinnbio.report.findings import notes
from pinnbio.run import planning
from pinnbio.shapes import GRID_TIMES
from tests.test_experiments import CASES
from tests.test_network_doses import timed_by_a_column


class HostOperations(TorchDispatchMode):
    """Collects the operations that take or give a tensor on the host."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if any(isinstance(one, torch.Tensor) and one.is_cpu for one in tree_leaves([args, kwargs, result])):
            self.found.append(operation)
        return result


@pytest.fixture
def formulas_may_import(monkeypatch):
    """A dispatch mode imports a module from the frame of each operation, and generated code has no `__import__`."""
    generate = formulas._generated

    def with_import(*arguments):
        function = generate(*arguments)
        monkeypatch.setitem(function.__builtins__, "__import__", __import__)
        return function

    monkeypatch.setattr(formulas, "_generated", with_import)


@pytest.mark.usefixtures("formulas_may_import")
@pytest.mark.parametrize("case", ["renin", "infusions", "linear input", "per", "increments", "timed"])
def test_an_epoch_never_exchanges_a_value_with_the_host(case, monkeypatch):
    """A CUDA graph can capture neither direction. Tensors on the meta device hold no values, so reading one raises."""
    if case == "renin":
        problem, settings = configure("method=paper", "seeds=2", "paper.dropout=0.1", "paper.validation=0.3")
        monkeypatch.setattr(paper, "pilot_curves", lambda _: np.ones((4, GRID_TIMES, 1)))
    else:
        problem = timed_by_a_column() if case == "timed" else load_problem(*CASES[case]()[:2])
        settings = Settings(seeds=2, paper={"activation": "gelu", "stopping": {"stalled": 5}})
    jobs, pilots = paper.prepare([problem], Run(settings))
    trainer = trainer_for(jobs, settings.paper, pilots, torch.empty(0, device="meta"))
    with torch.no_grad(), HostOperations() as on_host:
        trainer.step()
    assert on_host.found == []
    assert trainer.adam.values.is_meta


def test_a_graph_is_warmed_up_and_captured_on_one_side_stream(monkeypatch):
    events = []

    def stream(name):
        return SimpleNamespace(name=name, wait_stream=lambda other: events.append(f"{name} waits for {other.name}"))

    current = [stream("main")]

    @contextmanager
    def using(stream):
        current.append(stream)
        yield
        current.pop()

    @contextmanager
    def capturing(graph, stream):
        events.append("capture")
        with using(stream):
            yield

    simulated = SimpleNamespace(
        Stream=lambda: stream("side"),
        current_stream=lambda: current[-1],
        stream=using,
        graph=capturing,
        CUDAGraph=lambda: SimpleNamespace(replay=lambda: events.append("replay")),
    )
    monkeypatch.setattr(torch, "cuda", simulated)
    step = GraphedStep(lambda: events.append(f"step on {current[-1].name}"))
    for _ in range(WARM_UP + 2):
        step()
    warm_up = ["side waits for main", "step on side", "main waits for side"]
    assert events == [*warm_up * WARM_UP, "capture", "step on side", "replay", "replay"]


SHORT = {
    "seeds": 2,
    "pinn": {"networks": "always"},
    "baselines": ["paper"],  # for which `auto` takes the GPU
    "intervals": "none",
    "paper": {"epochs": 60, "width": 8},
    "nn": {"epochs": 60, "width": 8},
}
ILLEGAL_ACCESS = RuntimeError("CUDA error: an illegal memory access was encountered\nCompile with TORCH_USE_CUDA_DSA.")


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.fixture
def simulated_gpu(monkeypatch):
    """PyTorch finds a GPU, whose arrays are in truth on the CPU."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=2**30))
    monkeypatch.setattr(Gpu, "put", lambda _, values: TORCH_CPU.put(values))
    return monkeypatch


def assert_the_cpu_took_over(problem, method, cause):
    result = fit(problem, Settings(method=method, device="auto", **SHORT))
    on_cpu = fit(problem, Settings(method=method, device="cpu", **SHORT))
    pd.testing.assert_frame_equal(result.parameters, on_cpu.parameters)
    assert result.device == "cpu"
    (further,) = set(notes(result)) - set(notes(on_cpu))
    assert f"The GPU failed, so the CPU did its work: {cause}." in further


@pytest.mark.parametrize("method", ["pinn", "paper", "nn"])
@pytest.mark.parametrize(
    ("owner", "name", "error", "cause"),
    [
        (torch.cuda, "get_device_properties", RuntimeError("The driver is too old."), "The driver is too old"),
        (Gpu, "put", torch.OutOfMemoryError(), "one network alone does not fit in its memory"),
    ],
    ids=["driver", "memory"],
)
def test_a_gpu_that_cannot_start_hands_over_to_the_cpu(decay, simulated_gpu, method, owner, name, error, cause):
    simulated_gpu.setattr(owner, name, raising(error))
    assert_the_cpu_took_over(load_problem(*decay), method, cause)


def test_a_gpu_that_fails_in_training_hands_over_to_the_cpu(decay, simulated_gpu):
    step = Trainer.step
    epochs = count()

    def fail_once(trainer):
        if next(epochs) == 40:
            raise ILLEGAL_ACCESS
        step(trainer)

    simulated_gpu.setattr(Trainer, "step", fail_once)
    assert_the_cpu_took_over(load_problem(*decay), "paper", "CUDA error: an illegal memory access was encountered")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"method": "pinn", "seeds": 50_000}, "cpu"),
        ({"method": "pinn", "device": "cuda"}, "cuda"),
        ({"method": "paper"}, "cuda"),
        ({"method": "nn"}, "cpu"),
        ({"method": "nn", "seeds": 1000}, "cuda"),
        ({"method": "nn", "nn": {"dropout": 0.1}}, "cuda"),
    ],
)
def test_a_gpu_is_taken_where_it_pays(decay, simulated_gpu, given, expected):
    assert planning.Plan.of(load_problem(*decay), Settings(**given)).device == expected


def test_a_gpu_that_was_asked_for_is_not_replaced(decay, simulated_gpu):
    simulated_gpu.setattr(Gpu, "put", raising(ILLEGAL_ACCESS))
    with pytest.raises(InputError, match=r"^The GPU failed: CUDA error: an illegal .* encountered\. Use device=cpu\.$"):
        fit(load_problem(*decay), Settings(method="paper", device="cuda", **SHORT))


def test_a_forward_solve_hands_over_too(command, simulated_gpu, caplog):
    simulated_gpu.setattr(Gpu, "put", raising(ILLEGAL_ACCESS))
    run = command("model=tumor", "task=solve", "method=paper", "paper.epochs=5", "seeds=1", "report=false")
    assert np.isfinite(run.table("predictions")["value"]).all()
    assert "The GPU failed, so the CPU takes over: CUDA error" in caplog.text
