"""The kinds of loss term that recipes are built from. Each gives its probe, and its loss [B] from a reading of it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pinnbio.collocation.formulas import Formulas, library
from pinnbio.errors import InputError, suggest
from pinnbio.mlp.probes import Batch, Probe, Reading
from pinnbio.problem.gates import at_lower, next_lower
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe, Term
from pinnbio.shapes import GRID_TIMES, Floats

Loss = Callable[[Reading, Tensor], Tensor]  # of a reading and the parameters [P, B, 1]
LOG_SIZE = 3.0  # relative errors over this are about as large as absolute ones over a curve's peak
EARLY, LATE = 0.15, 0.3  # the shares of the time span that a `late` term compares


@dataclass(frozen=True)
class Context:
    batch: Batch
    recipe: Recipe
    pilots: Mapping[Problem, Floats]  # [E, T, O] curves for synthetic targets

    def state(self, term: Term) -> int:
        states = self.batch.model.states
        if term.state not in states:
            raise InputError(f"A loss term names '{term.state}', which is no state. {suggest(str(term.state), states)}")
        return states.index(term.state)

    def curves(self, term: Term) -> Callable[[Tensor], Tensor]:
        """From states on the grid to the term's state [B, E, T], in units of its scale."""
        state, batch = self.state(term), self.batch
        return lambda x: batch.on_grid(x[state] / batch.surrogate.scale[state])

    def mean_excess(self, term: Term) -> Callable[[Tensor], Tensor]:
        """The mean squared positive part of [B, E, T], over the experiments that the term does not skip."""
        counted = self.batch.each(lambda problem: 1.0 - problem.at(problem.data.experiments, term.skip))
        share = counted / counted.sum(1, keepdim=True).clamp_min(1)
        return lambda values: (values.relu().square().mean(-1) * share).sum(1)


def _sizes(problem: Problem) -> Floats:
    """Each observable's largest measurement [O]."""
    sizes = np.zeros(len(problem.model.observables))
    np.maximum.at(sizes, problem.data.observable, np.abs(problem.data.value))
    return np.where(sizes > 0, sizes, 1.0)


def squared_error(context: Context, validating: bool) -> Loss:
    """The weighted mean over the measurements that are fitted, or over the recipe's `validation` share of them."""

    def counted(problem: Problem) -> Floats:
        times, rank = np.unique(problem.data.time, return_inverse=True)
        # Spread evenly, and never the first time, which anchors the curve.
        watched = np.diff(np.floor(np.arange(len(times) + 1) * context.recipe.validation)).astype(bool)[rank]
        return (watched == validating) / max(np.mean(watched == validating), 1e-9)

    def precision(problem: Problem) -> Floats:
        measured, noise = problem.data, problem.noise
        sd = np.where(noise.counted, np.sqrt(1 + np.abs(measured.value)), np.nan_to_num(measured.sd, nan=1))
        if not context.recipe.scaled:
            return 1 / sd / len(measured) ** 0.5
        # Scaled, a stated SD weighs rows within an observable, and leaves the balance between the terms alone.
        weight = sd**-2.0
        weight *= (np.bincount(measured.observable) / np.bincount(measured.observable, weight).clip(1e-300))[
            measured.observable
        ]
        return np.sqrt(weight / len(measured)) / np.where(noise.logged, LOG_SIZE, _sizes(problem)[measured.observable])

    batch = context.batch
    weight = batch.measured(lambda problem: precision(problem) * np.sqrt(counted(problem)))
    return lambda reading, _: (batch.residuals(reading) * weight).square().sum(1)


def data(_: Term, context: Context) -> tuple[Probe, Loss]:
    """The negative log-likelihood of n measurements is about n/2 times its logarithm, and priors enter likewise."""
    batch, error = context.batch, squared_error(context, validating=False)
    if not (batch.model.spec.uses("prior") and batch.surrogate.equations.parameters):
        return batch.data, error

    def priors(problem: Problem) -> Floats:
        given = [parameter.prior for parameter in problem.model.parameters.values()]
        return np.array(
            [(one.centre, 1 / one.sd, one.logged, "laplace" in one.kind) if one else (1, 0, 0, 0) for one in given],
            float,
        )

    (centre, precision, logged, pointed), count = batch.each(priors).permute(2, 1, 0), batch.present.sum(1)

    def loss(reading: Reading, p: Tensor) -> Tensor:
        z = precision * torch.where(
            logged > 0, library(torch)["log"](p[..., 0] / centre.where(logged > 0, 1)), p[..., 0] - centre
        )
        return error(reading, p) * (1 + torch.where(pointed > 0, 2 * z.abs(), z.square()).sum(0) / count)

    return batch.data, loss


def physics(term: Term, context: Context) -> tuple[Probe, Loss]:
    """Each residual is divided by its state's rate scale: 1 per unit of time, plus its row of the Jacobian.

    Without that, the fastest reaction takes all of the clipped gradient.
    """
    surrogate, model = context.batch.surrogate, context.batch.model
    equations, scale = surrogate.equations, surrogate.scale
    partials = {place: value for place, value in equations.rate_jacobian.items() if place[1] < len(scale)}
    rates, jacobian = Formulas(equations, equations.rates, torch), Formulas(equations, list(partials.values()), torch)
    row, column = torch.tensor(list(partials), dtype=torch.long, device=scale.device).view(-1, 2).T
    rows = (torch.arange(len(scale), device=scale.device)[:, None] == row).to(scale.dtype)
    low, length = surrogate.low, surrogate.high - surrogate.low
    slowest = scale / length[0] if context.recipe.scaled else scale
    logged = {1 + model.condition(name): least for name, (least, _) in context.recipe.log_inputs.items()}

    def locate(random: Tensor) -> Tensor:
        places = low + length * random
        for place, least in logged.items():
            places[place] = least * (surrogate.high[place] / least) ** random[place]
        return places

    batch, probe = context.batch, context.batch.scattered(term.points, locate, along=0)
    share = scale.new_full((1, 1), 1 / term.points)
    if term.at == "even":
        probe, share = batch.even(term.points, along=0), share / batch.experiments
    elif term.at == "data":
        present = batch.present.repeat(1, batch.data.points // batch.rows)
        probe, share = replace(batch.data, along=0), present / present.sum(1, keepdim=True)

    def loss(reading: Reading, p: Tensor) -> Tensor:
        kept = {} if batch.frozen is None else batch.frozen
        if probe not in kept:
            with torch.no_grad():
                kept[probe] = slowest + torch.tensordot(rows, jacobian(*reading.arguments).abs() * scale[column], 1)
        return (((reading.dx - rates(*reading.arguments)) / kept[probe]).square().mean(0) * share).sum(1)

    return probe, loss


def initial(term: Term, context: Context) -> tuple[Probe, Loss]:
    surrogate = context.batch.surrogate
    values = Formulas(surrogate.equations, surrogate.equations.initial, torch)
    length = surrogate.high - surrogate.low
    length[0] = 0

    def loss(reading: Reading, p: Tensor) -> Tensor:
        wanted = values(*reading.arguments)
        return ((reading.x - wanted) / surrogate.scale).square().mean((0, 2))

    points = term.points if context.batch.model.conditions else 1
    return context.batch.scattered(points, lambda random: surrogate.low + length * random), loss


def target(term: Term, context: Context) -> tuple[Probe, Loss]:
    names = list(context.batch.model.parameters)
    for name in term.values.keys() - set(names) - context.batch.model.spec.parameters.keys():
        raise InputError(f"A loss term has a target for '{name}', which is no parameter. {suggest(name, names)}")
    wanted = context.batch.each(lambda _: [term.values.get(name, 0.0) for name in names]).T
    chosen = context.batch.each(lambda _: [name in term.values for name in names]).T
    return context.batch.data, lambda _, p: ((p[..., 0] - wanted) * chosen).square().sum(0)


def synthetic(term: Term, context: Context) -> tuple[Probe, Loss]:
    """Noisy points on the pilot fit's curves, drawn anew in each epoch."""
    batch = context.batch
    pilot = batch.each(lambda problem: context.pilots[problem].reshape(batch.grid.points, -1)).permute(2, 0, 1)
    grid = batch.grid.locate(pilot)
    size = batch.each(_sizes).T[..., None] if context.recipe.scaled else 1.0

    def pick(values: Tensor, random: Tensor) -> Tensor:
        index = (random[0] * batch.grid.points).long().clamp_max(batch.grid.points - 1)
        return values.gather(2, index.expand(len(values), -1, -1))

    def loss(reading: Reading, p: Tensor) -> Tensor:
        noise = term.noise * math.sqrt(2) * torch.erfinv((2 * reading.random[1:] - 1).clamp_min(-1 + 1e-7))
        gap = (batch.observables(reading) - pick(pilot, reading.random)) / size
        return (gap - noise).square().mean((0, 2))

    return Probe(term.points, lambda random: pick(grid, random), draws=1 + len(pilot)), loss


def monotone(term: Term, context: Context) -> tuple[Probe, Loss]:
    """A rise from one level of a condition to the next, with `emphasis` times more at the last measured time."""
    batch, curves, condition = context.batch, context.curves(term), context.batch.model.condition(str(term.condition))
    lower = batch.each(lambda problem: next_lower(problem.data.experiments, condition))

    def weights(problem: Problem) -> Floats:
        weight = np.full(GRID_TIMES, 1 / GRID_TIMES)
        weight[np.abs(problem.times(GRID_TIMES) - problem.data.time.max()).argmin()] += term.emphasis
        pairs = next_lower(problem.data.experiments, condition) != np.arange(batch.experiments)
        return weight / max(pairs.sum(), 1)

    weight = batch.each(weights)[:, None]

    def loss(reading: Reading, _: Tensor) -> Tensor:
        y = curves(reading.x)
        return ((y - at_lower(y, lower)).relu().square() * weight).sum((1, 2))

    return batch.grid, loss


def gradient(term: Term, context: Context) -> tuple[Probe, Loss]:
    """A positive derivative by a condition."""
    curves, excess = context.curves(term), context.mean_excess(term)
    return context.batch.grid, lambda reading, _: excess(curves(reading.dx))


def late(term: Term, context: Context) -> tuple[Probe, Loss]:
    """A late mean above the early mean."""
    curves, excess = context.curves(term), context.mean_excess(term)

    def loss(reading: Reading, _: Tensor) -> Tensor:
        y = curves(reading.x)
        return excess(
            (y[..., -int(LATE * GRID_TIMES) :].mean(-1) - y[..., : int(EARLY * GRID_TIMES)].mean(-1))[..., None]
        )

    return context.batch.grid, loss


def falling(term: Term, context: Context) -> tuple[Probe, Loss]:
    """A rise from one time of the grid to the next."""
    curves, excess = context.curves(term), context.mean_excess(term)
    return context.batch.grid, lambda reading, _: excess(curves(reading.x).diff())


def match(term: Term, context: Context) -> tuple[Probe, Loss]:
    """The distance, at `times`, from the last value measured at the highest level of a condition in the fold."""
    batch, state, condition = context.batch, context.state(term), context.batch.model.condition(str(term.condition))

    def anchor(problem: Problem) -> Floats:
        seen = problem.measured(problem.model.full.states[state])
        if not len(seen):
            raise InputError(f"A match term needs '{term.state}' to be an observable. Set it in paper.observables.")
        seen = seen[(seen.conditions == seen.conditions[seen.conditions[:, condition].argmax()]).all(axis=1)]
        value = seen.value[seen.time == seen.time.max()].mean()
        return np.array([[value, time, *seen.conditions[0]] for time in term.times])

    anchors, scale = batch.each(anchor), batch.surrogate.scale[state]
    value = anchors[..., 0]
    return batch.fixed(anchors[..., 1:]), lambda reading, _: ((reading.x[state] - value) / scale).square().sum(1)


KINDS: dict[str, Callable[[Term, Context], tuple[Probe, Loss]]] = {
    kind.__name__: kind
    for kind in (data, physics, initial, target, synthetic, monotone, gradient, late, falling, match)
}


def schedule(term: Term, epochs: int) -> Floats:
    """The share [epochs] of its weight that a term has."""
    if not term.ramp:
        return np.ones(epochs)
    progress = ((np.arange(epochs) / epochs - term.ramp_after) / term.ramp).clip(0, 1)
    return term.ramp_from + (1 - term.ramp_from) * progress
