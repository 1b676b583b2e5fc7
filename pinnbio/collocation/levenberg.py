"""Trains a batch of default networks by Levenberg-Marquardt.

Members step together, but each has its own damping and its own place among the physics weights. In each step the
kernels write the normal equations, the device solves them, and the kernels move each member.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinnbio.collocation.code import code_of
from pinnbio.collocation.elimination import is_small, solve_experiments, solve_in_kernels, solve_in_torch
from pinnbio.collocation.kernels.batch import advance_networks
from pinnbio.collocation.kernels.levenberg import FIRST_DAMPING
from pinnbio.collocation.kernels.normal import ENDS
from pinnbio.collocation.kernels.structs import TERM_COUNT, Training
from pinnbio.collocation.layer import Layer
from pinnbio.collocation.tables import tables_of
from pinnbio.collocation.targets import Targets
from pinnbio.compiled.rows import run_rows
from pinnbio.device import CPU, Device
from pinnbio.shapes import Floats

TERMS = ("data", "physics", "initial")


@dataclass(frozen=True)
class Trained:
    """One member's trained network."""

    weights: Floats  # [E, X, H] in the states' own units
    q: Floats
    history: Floats  # [steps + 1, 3] the terms' losses before each step and after the last
    roughness: float  # if the network was too narrow for more physics weight, and else 0

    @property
    def loss(self) -> float:
        """The last unweighted loss, which is infinite if it is not a number."""
        total = float(self.history[-1].sum())
        return np.inf if np.isnan(total) else total


@dataclass(frozen=True)
class Members:
    """Members of one model with equally many experiments and segments. Training changes their arrays in place."""

    targets: Sequence[Targets]
    weights: Floats  # [B, E, X, H] in units of the scales
    scale: Floats  # [B, X]
    q: Floats
    low: Floats  # [B, K] the bounds on q
    high: Floats


class Trainer:
    """The training of one batch through the rising physics weights."""

    def __init__(self, members: Members, layer: Layer, physics_weights: Floats, device: Device) -> None:
        first = members.targets[0]
        count, segments, states, width = members.weights.shape
        self._members = members
        self._layer = layer
        self._solve = partial(solve_in_kernels, layer) if device == CPU else partial(solve_in_torch, device, layer)
        code = code_of(first.problem.model.collocated, first.segments[0].is_whole)
        self._is_small = is_small(count * segments, states * width)
        tables = {targets: tables_of(targets, layer) for targets in dict.fromkeys(members.targets)}
        self._tables = [tables[targets] for targets in members.targets]

        # Members with fewer sampling times than others are padded with zeros.
        most_times = max(own.times for own in tables.values())
        data_neurons = np.zeros((count, segments, most_times * width))
        for member, own in enumerate(self._tables):
            data_neurons[member, :, : own.times * width] = own.data_neurons

        slots = code.slots
        factor_count = ENDS + 3 * layer.points + most_times
        self._experiments = segments // first.segments_per_experiment
        by_segment = (count * self._experiments, first.segments_per_experiment)
        self._data_neurons = data_neurons.reshape(*by_segment, most_times, width)
        self._factors = np.empty((*by_segment, states, states, factor_count))
        self._border = np.empty((*by_segment, slots + 1, states, width))
        self._links = np.empty((*by_segment, states, states))
        self._solved = np.empty_like(self._border)
        self._is_running = np.zeros(count, dtype=np.int64)
        self._history = np.zeros((count, len(physics_weights) + 1, TERM_COUNT))
        self.training = Training(
            code=code,
            neurons=layer.neurons,
            tables=self._tables,
            segments=segments,
            segments_per_experiment=first.segments_per_experiment,
            coordinates=members.q.shape[1],
            low=members.low,
            high=members.high,
            levels=len(physics_weights),
            physics_weights=physics_weights,
            weights=members.weights.reshape(count, -1),
            scale=members.scale,
            q=members.q,
            damping=np.full(count, FIRST_DAMPING),
            level=np.zeros(count, dtype=np.int64),
            spent=np.zeros(count, dtype=np.int64),
            steps=np.zeros(count, dtype=np.int64),
            is_running=self._is_running,
            history=self._history.reshape(count, -1),
            roughness=np.zeros(count),
            factor_count=factor_count,
            factors=self._factors.reshape(count, -1),
            border=self._border.reshape(count, -1),
            corner=np.empty((count, segments * slots * (slots + 1))),
            links=self._links.reshape(count, -1),
            solved=self._solved.reshape(count, -1),
        )

    def advance(self) -> None:
        """Take the steps that have been solved for, and write the normal equations of the members that go on."""
        run_rows(advance_networks, self.training, len(self._is_running), self._is_small)

    def solve(self) -> None:
        is_wanted = self._is_running.repeat(self._experiments)
        self._solved[...] = solve_experiments(
            self._solve, self._layer, is_wanted, self._data_neurons, self._factors, self._border, self._links
        )

    @np.errstate(all="ignore")
    def run(self) -> list[Trained]:
        """Train all members to their ends."""
        self.advance()
        while self._is_running.any():
            self.solve()
            self.advance()
        training = self.training
        members = self._members
        weights = members.weights * members.scale[:, None, :, None]
        return [
            Trained(weights[row], members.q[row], history[: training.steps[row] + 1], float(training.roughness[row]))
            for row, history in enumerate(self._history)
        ]
