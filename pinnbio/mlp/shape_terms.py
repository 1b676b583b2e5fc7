"""The loss terms that ask one state's curves for a plausible shape. They are built like those in `terms`."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from pinnbio.errors import InputError, suggest
from pinnbio.mlp.batch import Batch
from pinnbio.mlp.probes import Probe, Response
from pinnbio.mlp.terms import Loss
from pinnbio.problem.gates import next_lower
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Term
from pinnbio.shapes import GRID_TIMES, Floats

# A `late` term compares the first 15% of the time span with the last 30%.
EARLY_TIMES = int(0.15 * GRID_TIMES)
LATE_TIMES = int(0.3 * GRID_TIMES)


def _state_of(term: Term, batch: Batch) -> int:
    states = batch.model.states
    if term.state not in states:
        raise InputError(f"A loss term names '{term.state}', which is no state. {suggest(str(term.state), states)}")
    return states.index(term.state)


def _curves_of(term: Term, batch: Batch) -> Callable[[Tensor], Tensor]:
    """Return a function from all states on the grid to the term's state [B, E, T], in units of its scale."""
    state = _state_of(term, batch)
    return lambda x: batch.on_grid(x[state] / batch.surrogate.scale[state])


def _mean_excess(term: Term, batch: Batch) -> Callable[[Tensor], Tensor]:
    """Return a function for the mean squared positive part of [B, E, T], in experiments that the term does not skip."""
    counted = batch.per_member(lambda problem: 1.0 - problem.at(problem.data.experiments, term.skip))
    share = counted / counted.sum(1, keepdim=True).clamp_min(1)
    return lambda values: (values.relu().square().mean(-1) * share).sum(1)


def monotone(term: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise a rise from one level of a condition to the next, `emphasis` times more at the last measured time."""
    curves_of = _curves_of(term, batch)
    condition = batch.model.condition(str(term.condition))

    def lower_experiments(problem: Problem) -> np.ndarray:
        return next_lower(problem.data.experiments, condition)

    def time_weights(problem: Problem) -> Floats:
        weights = np.full(GRID_TIMES, 1 / GRID_TIMES)
        last_measured = np.abs(problem.times(GRID_TIMES) - problem.data.time.max()).argmin()
        weights[last_measured] += term.emphasis
        pairs = (lower_experiments(problem) != np.arange(batch.experiments)).sum()
        return weights / max(pairs, 1)

    lower = batch.per_member(lower_experiments)[..., None]
    weights = batch.per_member(time_weights)[:, None]

    def loss(response: Response, _: Tensor) -> Tensor:
        curves = curves_of(response.x)
        rise = curves - batch.device.take_along(curves, lower, -2)
        return (rise.relu().square() * weights).sum((1, 2))

    return batch.grid, loss


def gradient(term: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise a positive derivative by a condition."""
    curves_of = _curves_of(term, batch)
    mean_excess = _mean_excess(term, batch)
    return batch.grid, lambda response, _: mean_excess(curves_of(response.dx))


def late(term: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise a late mean above the early mean."""
    curves_of = _curves_of(term, batch)
    mean_excess = _mean_excess(term, batch)

    def loss(response: Response, _: Tensor) -> Tensor:
        curves = curves_of(response.x)
        rise = curves[..., -LATE_TIMES:].mean(-1) - curves[..., :EARLY_TIMES].mean(-1)
        return mean_excess(rise[..., None])

    return batch.grid, loss


def falling(term: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise a rise from one time of the grid to the next."""
    curves_of = _curves_of(term, batch)
    mean_excess = _mean_excess(term, batch)
    return batch.grid, lambda response, _: mean_excess(curves_of(response.x).diff())


def match(term: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise the distance, at `times`, from the last value measured at the fold's highest level of a condition."""
    state = _state_of(term, batch)
    condition = batch.model.condition(str(term.condition))

    def values_and_places(problem: Problem) -> Floats:
        measured = problem.measured(problem.model.full.states[state])
        if not len(measured):
            raise InputError(f"A match term needs '{term.state}' to be an observable. Set it in paper.observables.")
        highest = measured.conditions[measured.conditions[:, condition].argmax()]
        measured = measured[(measured.conditions == highest).all(axis=1)]
        value = measured.value[measured.time == measured.time.max()].mean()
        return np.array([[value, time, *highest] for time in term.times])

    table = batch.per_member(values_and_places)
    wanted = table[..., 0]
    scale = batch.surrogate.scale[state]

    def loss(response: Response, _: Tensor) -> Tensor:
        return ((response.x[state] - wanted) / scale).square().sum(1)

    return Probe.fixed(table[..., 1:]), loss
