"""What can be checked of the GPU's code without a GPU."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pinnbio import Settings, configure, load_problem
from pinnbio.collocation import formulas
from pinnbio.methods import paper
from pinnbio.mlp.graph import WARM_UP, GraphedStep
from pinnbio.mlp.jobs import trainer_for
from pinnbio.optimize.member import Run
from pinnbio.shapes import GRID_TIMES
from tests.test_experiments import CASES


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
@pytest.mark.parametrize("case", ["renin", "infusions", "linear input", "per", "increments"])
def test_an_epoch_never_exchanges_a_value_with_the_host(case, monkeypatch):
    """A CUDA graph can capture neither direction. Tensors on the meta device hold no values, so reading one raises."""
    if case == "renin":
        problem, settings = configure("method=paper", "seeds=2", "paper.dropout=0.1", "paper.validation=0.3")
        monkeypatch.setattr(paper, "pilot_curves", lambda _: np.ones((4, GRID_TIMES, 1)))
    else:
        problem = load_problem(*CASES[case]()[:2])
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
