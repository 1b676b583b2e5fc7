"""Trains MLPs on a few measurements alone, in the kernels and without torch.

The steps are those of `trainer`, to rounding. With so few rows, torch spends its time in moving each weight through
memory ten times in an epoch, and importing it takes longer than this whole training.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from pinnbio.compiled.rows import run_rows
from pinnbio.device import CPU
from pinnbio.mlp.architecture import ALIGNMENT, Architecture
from pinnbio.mlp.jobs import NetworkJob, member_of, train_in_batches
from pinnbio.mlp.kernels.batch import Regressions, Table, train_regressions
from pinnbio.mlp.kernels.layers import Layer
from pinnbio.mlp.kernels.rules import ENDINGS
from pinnbio.mlp.scaling import InputMap, logged_inputs, residual_weights
from pinnbio.ode.assembly import padded
from pinnbio.ode.curves import Curves
from pinnbio.optimize.member import Member, Run, Saved
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe, Training
from pinnbio.shapes import Floats

MOST_ROWS = 64  # of a table, beyond which torch's products of matrices are quicker


def can_train(problem: Problem, training: Training) -> bool:
    """Tell whether the kernels can train this network on this problem's measurements. Torch can train any."""
    stopping = training.stopping
    is_plain_network = training.activation == "tanh" and training.output in ("linear", "softplus")
    has_extras = training.lbfgs or training.dropout or training.validation or training.snapshots
    has_further_rules = stopping.implausible or stopping.degraded
    if not is_plain_network or has_extras or has_further_rules:
        return False
    seen = problem.observing(training.observables)
    spec = seen.model.spec
    has_plain_residuals = not (spec.uses("increments") or spec.uses("logged") or seen.noise.censored.any())
    return has_plain_residuals and len(seen.data) <= MOST_ROWS


class _Network:
    """A `Network` that the kernels can train."""

    def __init__(self, job: NetworkJob, training: Training) -> None:
        self._job = job
        self._is_softplus = training.output == "softplus"
        scaling = job.scaling
        self.architecture = Architecture.of(training, len(scaling.low), len(scaling.scale))
        with np.errstate(all="ignore"):
            self._input_map = InputMap(training, scaling.low, scaling.high, logged_inputs(job.seen, training), np)

    @np.errstate(all="ignore")
    def inputs(self, time: Floats, conditions: Floats) -> Floats:
        return np.ascontiguousarray(self._input_map(np.column_stack([time, conditions])))

    def curves(self, flat: np.ndarray) -> Curves:
        scaling = self._job.scaling

        def evaluate(time: Floats, conditions: Floats) -> Floats:
            *hidden_layers, (last_weights, last_biases) = self.architecture.layers(flat[None].astype(float))
            rows = self.inputs(time, conditions)
            for weights, biases in hidden_layers:
                rows = np.tanh(rows @ weights[0] + biases[0])
            outputs = rows @ last_weights[0] + last_biases[0]
            if self._is_softplus:
                outputs = np.logaddexp(0, outputs)
            curves = np.full((len(time), len(self._job.problem.model.variables)), np.nan)
            curves[:, -len(scaling.scale) :] = scaling.offset + scaling.scale * outputs
            return curves

        return evaluate

    def thinned(self, flat: np.ndarray) -> list[Curves]:
        return []


def _table(job: NetworkJob, network: _Network, training: Training) -> Table:
    data = job.seen.data
    return Table(
        rows=len(data),
        inputs=network.inputs(data.time, data.conditions),
        observable=data.observable.astype(np.int64),
        offset=job.scaling.offset[data.observable],
        scale=job.scaling.scale[data.observable],
        measured=np.array(job.seen.noise.measured),
        weight=residual_weights(job.seen, training.scaled),
    )


def _layers(architecture: Architecture) -> tuple[list[Layer], int]:
    """Return the layers, and the room that one row's activations take."""
    firsts = [0, *accumulate(padded(size, ALIGNMENT) for size in architecture.sizes)]
    layers = []
    for depth, (inputs, outputs) in enumerate(pairwise(architecture.sizes)):
        weights, biases = architecture.blocks[depth]
        places = {"first_input": firsts[depth], "first_output": firsts[depth + 1]}
        layers.append(Layer(inputs=inputs, outputs=outputs, weights=weights.start, biases=biases.start, **places))
    return layers, firsts[-1]


def _train(jobs: Sequence[NetworkJob], networks: Sequence[_Network], training: Training) -> list[Saved]:
    architecture = networks[0].architecture
    layers, stride = _layers(architecture)
    drawn = {seed: architecture.draw(seed) for seed in {job.seed for job in jobs}}
    flat = np.array([drawn[job.seed] for job in jobs])
    losses = np.zeros((len(jobs), training.epochs))
    epochs = np.zeros(len(jobs), dtype=np.int64)
    endings = np.zeros_like(epochs)
    regressions = Regressions(
        layers=layers,
        layer_count=len(layers),
        length=architecture.size,
        stride=stride,
        is_softplus=training.output == "softplus",
        most_epochs=training.epochs,
        learning_rate=training.learning_rate,
        weight_decay=training.weight_decay,
        clip=training.clip,
        halve_after=training.halve_after,
        stalled_after=training.stopping.stalled or training.epochs + 1,
        tables=[_table(job, network, training) for job, network in zip(jobs, networks, strict=True)],
        flat=flat,
        losses=losses,
        epochs=epochs,
        endings=endings,
    )
    run_rows(train_regressions, regressions, len(jobs), is_small=False)
    outcomes = []
    for member, ending in enumerate(endings):
        history = dict.fromkeys(("data", "total"), losses[member, : epochs[member]])
        outcomes.append(
            {"flat": flat[member], "earlier": [], "ending": ENDINGS[ending], "history": history, "trace": {}}
        )
    return outcomes


def train_all(jobs: Sequence[NetworkJob], recipe: Recipe, run: Run) -> list[Member]:
    """Train jobs that `can_train` allows, and return their members in order."""
    networks = {job: _Network(job, recipe) for job in jobs}

    def train(batch: list[NetworkJob], _: str) -> list[Saved]:
        outcomes = _train(batch, [networks[job] for job in batch], recipe)
        run.advance(len(batch) / len(jobs))
        return outcomes

    outcomes = train_in_batches(jobs, recipe, run, CPU, train)
    return [member_of(job, recipe, networks[job], outcome) for job, outcome in zip(jobs, outcomes, strict=True)]
