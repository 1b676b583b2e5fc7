"""What `paper` and `nn` share: training MLPs in batches, and turning each into a member."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Protocol

import numpy as np

from pinnbio.device import Device, batches, halving
from pinnbio.mlp.architecture import Architecture
from pinnbio.mlp.scaling import Scaling
from pinnbio.model.equations import Equations
from pinnbio.ode.curves import Curves, predicted
from pinnbio.optimize.member import Member, Run, Saved
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe
from pinnbio.shapes import GRID_TIMES, Floats

FLOAT_BYTES = 4


@dataclass(frozen=True, eq=False)
class NetworkJob:
    """One network to train."""

    problem: Problem
    seen: Problem  # the problem as the recipe observes it
    equations: Equations
    seed: int
    start: Floats  # the coordinates of the ODE parameters, if it has any
    scaling: Scaling
    term_weights: Mapping[str, float] = field(default_factory=dict)

    @property
    def shape(self) -> Hashable:
        """What networks must share to train in one batch."""
        return self.equations, len(self.seen.data.experiments), len(self.start)

    def parameters(self, architecture: Architecture, flat: np.ndarray) -> Floats:
        """Return the values of the ODE parameters, if it has any, from the network's flat vector."""
        q = flat[architecture.size : architecture.size + len(self.start)].astype(float)
        return self.seen.space.values(q) if len(q) else q

    def memory(self, recipe: Recipe) -> int:
        """Estimate the bytes that its hidden layers take in training: a row for each value and tangent, and weights."""
        measurements = len(self.seen.data)
        experiments = len(self.seen.data.experiments)
        rows = measurements
        for term in recipe.terms.values():
            if term.kind == "physics":
                points = {"random": term.points, "even": term.points * experiments, "data": measurements}
                rows += 2 * points[term.at]
        if any(term.state for term in recipe.terms.values()):
            rows += 2 * GRID_TIMES * experiments
        return FLOAT_BYTES * recipe.width * recipe.depth * (rows + 3 * recipe.width)


def train_in_batches(
    jobs: Sequence[NetworkJob],
    recipe: Recipe,
    run: Run,
    device: Device,
    train: Callable[[list[NetworkJob], str], list[Saved]],
) -> list[Saved]:
    """Train the jobs in as few batches as fit on the device, and return their outcomes in order.

    `train` takes a batch and a key for its checkpoints. An outcome has the plain values that `member_of` reads.
    """
    alike = list(batches(jobs, lambda job: job.shape, lambda job: job.memory(recipe), device.budget))
    ordered = [job for batch in alike for job in batch]

    def train_places(places: Sequence[int]) -> list[Saved]:
        return train([ordered[place] for place in places], f"{run.name}-{places[0]}-{len(places)}")

    batch_ends = list(accumulate(map(len, alike)))
    outcomes = list(run.checkpoints.through(run.name, batch_ends, partial(halving, device, train_places)))
    outcome_of = dict(zip(ordered, outcomes, strict=True))
    return [outcome_of[job] for job in jobs]


class Network(Protocol):
    """One job's network, as a function of its flat vector. It is evaluated in float64 on the CPU."""

    architecture: Architecture

    def curves(self, flat: np.ndarray) -> Curves:
        """Return the network's curves. States that it lacks are NaN."""

    def thinned(self, flat: np.ndarray) -> list[Curves]:
        """Return its curves in passes with dropout, if it was trained with that."""


def member_of(job: NetworkJob, recipe: Recipe, network: Network, outcome: Saved) -> Member:
    problem = job.problem
    flat = outcome["flat"]
    ending = outcome["ending"]
    history = outcome["history"]
    epochs = len(history["total"]) - recipe.lbfgs
    if ending == "diverged" or not np.isfinite(flat).all():
        return Member(problem, job.seed, "diverged", f"the loss was not finite in epoch {epochs}", history=history)
    curves = network.curves(flat)
    score = problem.noise.score(predicted(problem, curves, problem.data))
    arrays = {}
    for depth, (weights, biases) in enumerate(network.architecture.layers(flat[None])):
        arrays[f"weight_{depth}"] = weights[0]
        arrays[f"bias_{depth}"] = biases[0]
    return Member(
        problem,
        job.seed,
        status="ok",
        detail="" if ending == "completed" else f"stopped in epoch {epochs}: {ending}",
        parameters=problem.adopt(job.seen, job.parameters(network.architecture, flat)) if len(job.start) else None,
        score=score,
        value=score.nll,
        network=curves,
        seen=job.seen,
        history=history,
        trace=outcome["trace"],
        snapshots={epoch: network.curves(values) for epoch, values in outcome["earlier"]},
        thinned=network.thinned(flat),
        weights=arrays | vars(job.scaling),
    )
