"""Trains a batch of MLPs by Adam, and then by L-BFGS if the recipe asks for it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnbio.mlp.adam import Adam
from pinnbio.mlp.architecture import ALIGNMENT
from pinnbio.mlp.graph import GraphedStep
from pinnbio.mlp.lbfgs import LBFGS, Pair
from pinnbio.mlp.loss import RecipeLoss
from pinnbio.mlp.monitor import RUNNING, Monitor
from pinnbio.mlp.randomness import Purpose, generator
from pinnbio.shapes import Floats

# Epochs between the host's visits, which bring random numbers and look for members that have stopped. A GPU waits
# during each visit, and stopped members are computed in vain until the next.
BLOCK = 25


def _copied(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy().copy()


def _state_of(owner: "Trainer | Adam | Monitor | LBFGS") -> dict[str, np.ndarray]:
    return {name: _copied(getattr(owner, name)) for name in owner.STATE}


class Trainer:
    """Trains members from their seeds and their ODE parameters' coordinates `starts` [B, P].

    After `run`, `flat` [B, N] holds their values. A round is an epoch of Adam, or one trial point of L-BFGS.
    """

    STATE = ("flat", "epoch", "record")  # its own tensors that training changes

    def __init__(self, loss: RecipeLoss, seeds: Sequence[int], starts: Floats) -> None:
        recipe = loss.recipe
        like = loss.weights
        self.loss = loss
        self.recipe = recipe
        distinct_seeds = {seed: place for place, seed in enumerate(dict.fromkeys(seeds))}

        drawn = {seed: loss.architecture.draw(seed) for seed in distinct_seeds}
        padding = np.zeros((len(seeds), -starts.shape[1] % ALIGNMENT))
        self.flat = like.new_tensor(np.hstack([[drawn[seed] for seed in seeds], starts, padding]))
        parameter_share = recipe.parameter_rate / recipe.learning_rate
        self.adam = Adam(self.flat.clone(), loss.architecture.size, parameter_share, recipe.weight_decay, recipe.clip)
        self.monitor = Monitor(recipe, len(seeds), like)
        self._lbfgs: LBFGS | None = None

        # Members with one seed, such as its folds, share their random numbers.
        self._sampling_seeds = [seed + recipe.sampling_offset for seed in distinct_seeds]
        self._seed_of_member = torch.tensor([distinct_seeds[seed] for seed in seeds], device=like.device)
        self._generators = [generator(seed, Purpose.ADAM_POINTS) for seed in self._sampling_seeds]
        self.random = like.new_empty(len(distinct_seeds), BLOCK, loss.draws)

        self._rounds = 0
        self.epoch = like.new_zeros(1, dtype=torch.long)  # counted on the device, where a CUDA graph can advance it
        self.record = like.new_zeros(recipe.epochs + recipe.lbfgs, loss.record_columns, len(seeds))
        self._snapshots: dict[int, Tensor] = {}

    @torch.no_grad()
    def run(self) -> Iterator[float]:
        """Train to the end, and yield each share of the work as it is done, first that which `restore` brought."""
        total = len(self.record)
        yield self._rounds / total
        step = GraphedStep(self.step) if self.flat.is_cuda else self.step
        while self._rounds < total:
            before = self._rounds
            if self._rounds < self.recipe.epochs:
                self._adam_block(step)
            else:
                self._lbfgs_round()
            yield (self._rounds - before) / total

    def step(self) -> None:
        """Do one epoch of Adam. It meets the conditions of a `GraphedStep`."""
        random = self.random.index_select(1, self.epoch % BLOCK)[self._seed_of_member, 0]
        weights = self.loss.weights.index_select(0, self.epoch)
        found = self.loss(self.adam.values, random, weights, self.adam.gradient)
        rate = self.monitor.update(found.total, found.watched, found.r2, found.plausible)
        self.record.index_copy_(0, self.epoch, found.record[None])
        self.epoch += 1
        self.adam.step(self.loss.of_active(rate), self.epoch[0])
        self.loss.project(self.adam.values)

    def _adam_block(self, step: Callable[[], None]) -> None:
        """Do a block of epochs, and drop the members that have stopped."""
        loss = self.loss
        numbers = [one.random((BLOCK, loss.draws), dtype=np.float32) for one in self._generators]
        self.random.copy_(torch.from_numpy(np.array(numbers)))
        end = min(self._rounds + BLOCK, self.recipe.epochs)
        for epoch in range(self._rounds, end):
            if epoch in self.recipe.snapshots:
                self._snapshots[epoch] = self.flat.index_copy(0, loss.active, self.adam.values)
            step()
        self.flat[loss.active] = self.adam.values

        running = loss.of_active(self.monitor.ending) == RUNNING
        self._rounds = end if running.any() else self.recipe.epochs
        # A graph's shapes are fixed, so on a GPU the members that have stopped stay, and idle.
        if not (self.flat.is_cuda or running.all()):
            loss.active = loss.active[running]
            self.adam.keep(running)

    def _start_lbfgs(self) -> LBFGS:
        """Set up L-BFGS for all members. Its line search needs one fixed function.

        So it keeps the terms' last weights, one draw of the random points, and the rate scales that it starts with.
        """
        loss = self.loss
        loss.active = torch.arange(len(self.flat), device=self.flat.device)
        loss.batch.frozen_scales = {}
        generators = [generator(seed, Purpose.LBFGS_POINTS) for seed in self._sampling_seeds]
        numbers = np.array([one.random(loss.draws, dtype=np.float32) for one in generators])
        random = self.flat.new_tensor(numbers)[self._seed_of_member]

        def evaluate(values: Tensor) -> tuple[Tensor, Tensor]:
            gradient = torch.zeros_like(values)
            found = loss(values, random, loss.weights[-1:], gradient)
            self._last_tried = found.record
            return found.total, gradient

        return LBFGS(evaluate, self.flat, loss.project)

    def _lbfgs_round(self) -> None:
        """Try one point for each member. One that does not move repeats its record."""
        if self._lbfgs is None:
            self._lbfgs = self._start_lbfgs()
            unmoved = self._last_tried
        else:
            unmoved = self.record[self._rounds - 1]
        moved = self._lbfgs.step()
        self.record[self._rounds] = self._last_tried.where(moved, unmoved)
        self.flat = self._lbfgs.values
        self._rounds += 1

    def state(self) -> dict[str, Any]:
        """Return what `restore` needs to go on to the same numbers. It can be asked for whenever `run` yields."""
        state = {
            "rounds": self._rounds,
            "trainer": _state_of(self),
            "adam": _state_of(self.adam),
            "monitor": _state_of(self.monitor),
            "active": _copied(self.loss.active),
            "generators": [one.bit_generator.state for one in self._generators],
            "snapshots": [(epoch, _copied(values)) for epoch, values in self._snapshots.items()],
        }
        if self._lbfgs is not None:
            state["lbfgs"] = _state_of(self._lbfgs)
            state["pairs"] = [[_copied(part) for part in pair] for pair in self._lbfgs.pairs]
            state["scales"] = [_copied(scales) for scales in self._frozen_scales()]
        return state

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        """Take up a training where its `state` was saved, which may have been on another device."""

        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, device=self.flat.device)

        def assign(owner: object, arrays: dict[str, np.ndarray]) -> None:
            for name, array in arrays.items():
                setattr(owner, name, tensor(array))

        self._rounds = state["rounds"]
        assign(self, state["trainer"])
        assign(self.adam, state["adam"])
        assign(self.monitor, state["monitor"])
        self.loss.active = tensor(state["active"])
        for one, saved in zip(self._generators, state["generators"], strict=True):
            one.bit_generator.state = saved
        self._snapshots = {epoch: tensor(values) for epoch, values in state["snapshots"]}
        if "lbfgs" in state:
            self._lbfgs = self._start_lbfgs()
            assign(self._lbfgs, state["lbfgs"])
            self._lbfgs.pairs.extend(Pair(*map(tensor, pair)) for pair in state["pairs"])
            for scales, saved in zip(self._frozen_scales(), state["scales"], strict=True):
                scales.copy_(tensor(saved))

    def _frozen_scales(self) -> list[Tensor]:
        return list((self.loss.batch.frozen_scales or {}).values())

    def snapshots(self) -> dict[int, Tensor]:
        """Return the values before each of the recipe's `snapshots`. An epoch that was never reached has the last."""
        return {epoch: self._snapshots.get(epoch, self.flat).cpu() for epoch in self.recipe.snapshots}

    def histories(self) -> list[tuple[dict[str, Floats], dict[str, Floats]]]:
        """Return each member's losses and parameters, over the epochs that it ran and then the rounds of L-BFGS."""
        records = self.record.permute(2, 0, 1).cpu().numpy()
        histories = []
        for member, epochs in enumerate(self.monitor.epochs.tolist()):
            rounds = np.concatenate([records[member, :epochs], records[member, self.recipe.epochs :]], dtype=float)
            histories.append(self.loss.history(member, rounds, epochs))
        return histories
