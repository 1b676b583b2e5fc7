"""Training a batch of MLPs: Adam, then L-BFGS if the recipe asks. On a GPU, one CUDA graph holds Adam's whole epoch."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnbio.mlp.adam import Adam
from pinnbio.mlp.lbfgs import LBFGS
from pinnbio.mlp.monitor import Monitor
from pinnbio.mlp.network import ALIGNMENT
from pinnbio.mlp.objective import Objective
from pinnbio.shapes import Floats

BLOCK = 25  # epochs between the host's visits, which bring random numbers and look for members that have stopped
WARM_UP = 3  # epochs run eagerly before a graph is captured


class Trainer:
    """`starts` [B, P] are the ODE parameters' coordinates. `flat` [B, N] holds the members' values after `run`."""

    def __init__(self, objective: Objective, seeds: Sequence[int], starts: Floats) -> None:
        self.objective, self.recipe = objective, objective.recipe
        recipe, like, members = self.recipe, objective.weights, len(seeds)
        drawn = {seed: objective.architecture.draw(seed) for seed in set(seeds)}
        padding = np.zeros((members, -starts.shape[1] % ALIGNMENT))
        self.flat = like.new_tensor(np.hstack([[drawn[seed] for seed in seeds], starts, padding]))
        share = recipe.parameter_rate / recipe.learning_rate
        self._adam = Adam(self.flat.clone(), objective.ode.start, share, recipe.weight_decay, recipe.clip)

        distinct = {seed: place for place, seed in enumerate(dict.fromkeys(seeds))}
        self._seeds = [seed + recipe.sampling_offset for seed in distinct]
        self._stream = torch.tensor([distinct[seed] for seed in seeds], device=like.device)
        self._random = like.new_empty(len(distinct), BLOCK, objective.draws)
        self._epoch = torch.zeros(1, dtype=torch.long, device=like.device)
        self._record = like.new_zeros(recipe.epochs + recipe.lbfgs, objective.columns, members)
        self._snapshots: dict[int, Tensor] = {}
        self.monitor = Monitor(recipe, members, like)
        self._streams = [np.random.default_rng([seed, 2]) for seed in self._seeds]
        self._rounds = 0  # Adam's epochs, then the rounds of L-BFGS
        self._search: LBFGS | None = None

    def step(self) -> None:
        """One epoch of Adam."""
        objective, adam = self.objective, self._adam
        random = self._random.index_select(1, self._epoch % BLOCK)[self._stream, 0]
        seen = objective(adam.values, random, objective.weights.index_select(0, self._epoch), adam.gradient)
        rate = self.monitor.update(seen.total, seen.watched, seen.r2, seen.plausible)
        self._record.index_copy_(0, self._epoch, seen.record[None])
        self._epoch += 1
        adam.step(objective.gather(rate), self._epoch[0])
        objective.project(adam.values)

    def _tensors(self) -> dict[str, Tensor]:
        """All that training changes. The names are those of the attributes that hold it."""
        owners = {"": self, "adam.": self._adam, "monitor.": self.monitor} | (
            {"lbfgs.": self._search} if self._search else {}
        )
        tensors = {prefix + name: value for prefix, owner in owners.items() for name, value in vars(owner).items()}
        return {name: value for name, value in tensors.items() if isinstance(value, Tensor)} | {
            "active": self.objective.active
        }

    def state(self) -> dict[str, Any]:
        """What `restore` needs to go on to the same numbers. It holds between any two of `run`'s yields."""
        return {
            "tensors": {name: tensor.cpu().numpy().copy() for name, tensor in self._tensors().items()},
            "streams": [stream.bit_generator.state for stream in self._streams],
            "snapshots": [(epoch, values.cpu().numpy()) for epoch, values in self._snapshots.items()],
            "rounds": self._rounds,
            "pairs": self._search and [[part.cpu().numpy() for part in pair] for pair in self._search.pairs],
            "frozen": [scales.cpu().numpy() for scales in (self.objective.batch.frozen or {}).values()],
        }

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, device=self.flat.device)

        if state["pairs"] is not None:
            self._search = self._start_lbfgs()
            self._search.pairs.extend(tuple(map(tensor, pair)) for pair in state["pairs"])  # type: ignore[misc]
            for scales, saved in zip((self.objective.batch.frozen or {}).values(), state["frozen"], strict=True):
                scales.copy_(tensor(saved))
        owners = {"": self, "adam": self._adam, "monitor": self.monitor, "lbfgs": self._search}
        for name, array in state["tensors"].items():
            owner, _, attribute = name.rpartition(".")
            setattr(self.objective if name == "active" else owners[owner], attribute, tensor(array))
        for stream, saved in zip(self._streams, state["streams"], strict=True):
            stream.bit_generator.state = saved
        self._snapshots, self._rounds = {epoch: tensor(values) for epoch, values in state["snapshots"]}, state["rounds"]

    @torch.no_grad()
    def run(self) -> Iterator[float]:
        """Train to the end, yielding each share of the work that is done."""
        done = 0
        for _ in chain([None], self._run_adam(), self._run_lbfgs()):
            yield (self._rounds - done) / len(self._record)
            done = self._rounds

    def _run_adam(self) -> Iterator[None]:
        objective, epochs, on_gpu, step = self.objective, self.recipe.epochs, self.flat.is_cuda, self.step
        capture_at, streams = self._rounds + WARM_UP, self._streams
        while (first := self._rounds) < epochs:
            numbers = [stream.random(self._random.shape[1:], dtype=np.float32) for stream in streams]
            self._random.copy_(torch.from_numpy(np.array(numbers)))
            last = min(first + BLOCK, epochs)
            for epoch in range(first, last):
                if epoch in self.recipe.snapshots:
                    self._snapshots[epoch] = self.flat.index_copy(0, objective.active, self._adam.values)
                if on_gpu and epoch == capture_at:
                    step = _captured(self.step)
                step()
            running = objective.gather(self.monitor.ending) == 0
            self._rounds = last if running.any() else epochs
            if self._rounds == epochs:
                self.flat[objective.active] = self._adam.values
            elif not (on_gpu or running.all()):  # a graph's shapes are fixed, so on a GPU stopped members idle
                self.flat[objective.active] = self._adam.values
                objective.active = objective.active[running]
                self._adam.keep(running)
            yield

    def _start_lbfgs(self) -> LBFGS:
        """A line search needs one fixed function: the last weights, and the same random points and rate scales."""
        objective = self.objective
        objective.active, objective.batch.frozen = torch.arange(len(self.flat), device=self.flat.device), {}
        numbers = [np.random.default_rng([seed, 3]).random(objective.draws, dtype=np.float32) for seed in self._seeds]
        random = self.flat.new_tensor(np.array(numbers))[self._stream]

        def evaluate(values: Tensor) -> tuple[Tensor, Tensor]:
            gradient = torch.zeros_like(values)
            seen = objective(values, random, objective.weights[-1:], gradient)
            self._tried = seen.record
            return seen.total, gradient

        search = LBFGS(evaluate, self.flat, objective.project)
        self._current: Tensor = self._tried
        return search

    def _run_lbfgs(self) -> Iterator[None]:
        while self._rounds < len(self._record):
            self._search = self._search or self._start_lbfgs()
            moved = self._search.step()
            self._record[self._rounds] = self._current = self._tried.where(moved, self._current)
            self.flat, self._rounds = self._search.values, self._rounds + 1
            yield

    def snapshots(self) -> dict[int, Tensor]:
        """The values before each of the recipe's `snapshots`. An epoch that was never reached has the last ones."""
        return {epoch: self._snapshots.get(epoch, self.flat).cpu() for epoch in self.recipe.snapshots}

    def histories(self, parameters: Sequence[Sequence[str]]) -> list[tuple[dict[str, Floats], ...]]:
        """For each member, its losses and its parameters over the epochs that it ran, and then over L-BFGS."""
        record, polish = self._record.permute(2, 0, 1).cpu().numpy(), slice(self.recipe.epochs, None)
        return [
            self.objective.history(
                member, np.concatenate([own[:epochs], own[polish]], dtype=float), epochs, parameters[member]
            )
            for member, (own, epochs) in enumerate(zip(record, self.monitor.epochs.tolist(), strict=True))
        ]


def _captured(step: Callable[[], None]) -> Callable[[], None]:
    """`step` as a CUDA graph. Capturing records it without running it."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay
