"""The loss terms that tie a network to the data, the equations and the parameters.

Each kind of term is a function that returns its probe, and its loss as a function of the response there.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pinnbio.errors import InputError, suggest
from pinnbio.mlp.batch import Batch, pick_at_random
from pinnbio.mlp.formulas import Formulas, log_of_size
from pinnbio.mlp.probes import TIME_INPUT, Probe, Response
from pinnbio.mlp.scaling import observable_sizes, residual_weights
from pinnbio.model.distributions import Distribution
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Term
from pinnbio.shapes import Floats

Loss = Callable[[Response, Tensor], Tensor]  # from a response and the parameters [P, B, 1] to the losses [B]

LEAST_ERF = -1 + 1e-7  # the next float32 above -1, whose inverse error function is infinite


def _row_shares(problem: Problem, validation: float, validating: bool) -> Floats:
    """Return factors [R] with a mean of 1, which pick the rows that are watched for validation, or else the rest.

    The watched times are spread evenly, and never include the first, which anchors the curve.
    """
    times, rank = np.unique(problem.data.time, return_inverse=True)
    watched_so_far = np.floor(np.arange(len(times) + 1) * validation)
    is_watched = (np.diff(watched_so_far) > 0)[rank]
    chosen = is_watched if validating else ~is_watched
    return chosen / (chosen.mean() or 1.0)


def squared_error(batch: Batch, validating: bool) -> Loss:
    """Return the weighted mean square over the measurements that are fitted, or over those for validation."""
    recipe = batch.recipe

    def weights_of(problem: Problem) -> Floats:
        return residual_weights(problem, recipe.scaled) * np.sqrt(_row_shares(problem, recipe.validation, validating))

    weights = batch.per_row(weights_of)
    return lambda response, _: (batch.residuals(response) * weights).square().sum(1)


def _prior_table(problem: Problem) -> Floats:
    """Return each parameter's prior [P, 4]: its centre, 1 / SD, whether on a log scale, and whether Laplace's."""
    none = (1, 0, 0, 0)
    priors = [parameter.prior for parameter in problem.model.parameters.values()]
    rows = [
        (one.centre, 1 / one.sd, one.logged, "laplace" in one.kind) if isinstance(one, Distribution) else none
        for one in priors
    ]
    return np.array(rows, dtype=float)


def data(_: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise the squared residuals, and the parameters' distance from their priors.

    The negative log-likelihood of n measurements is about n/2 times the logarithm of their mean square. So a prior
    enters as a factor on that, of 1 + 2/n times its negative log-density.
    """
    error = squared_error(batch, validating=False)
    if not (batch.model.spec.uses("prior") and batch.surrogate.equations.parameters):
        return batch.data, error
    centre, precision, logged, laplace = batch.per_member(_prior_table).permute(2, 1, 0)
    is_logged = logged > 0
    is_laplace = laplace > 0
    measurements = batch.present.sum(1)

    def loss(response: Response, p: Tensor) -> Tensor:
        log_ratio = log_of_size(p[..., 0] / centre.where(is_logged, 1))
        z = precision * torch.where(is_logged, log_ratio, p[..., 0] - centre)
        return error(response, p) * (1 + torch.where(is_laplace, 2 * z.abs(), z.square()).sum(0) / measurements)

    return batch.data, loss


def _collocation_points(term: Term, batch: Batch) -> tuple[Probe, Tensor]:
    """Return the probe at which the physics is checked, and each point's share of the mean."""
    surrogate = batch.surrogate
    if term.at == "data":
        present = batch.present.repeat(1, batch.data.points // batch.rows)
        return replace(batch.data, along=TIME_INPUT), present / present.sum(1, keepdim=True)
    share = surrogate.scale.new_full((1, 1), 1 / term.points)
    if term.at == "even":
        return batch.even(term.points, along=TIME_INPUT), share / batch.experiments

    length = surrogate.high - surrogate.low
    least_logged = {1 + batch.model.condition(name): least for name, (least, _) in batch.recipe.log_inputs.items()}

    def locate(random: Tensor) -> Tensor:
        places = surrogate.low + length * random
        for row, least in least_logged.items():
            places[row] = least * (surrogate.high[row] / least) ** random[row]
        return places

    return batch.scattered(term.points, locate, along=TIME_INPUT), share


def _rate_scales(batch: Batch) -> Callable[[Response], Tensor]:
    """Return a function for how fast each state can change [X, B, points].

    That is its own size per unit of time, plus the absolute sum of its row of the Jacobian times the states' sizes.
    """
    surrogate = batch.surrogate
    scale = surrogate.scale
    states = len(scale)
    partials = {cell: value for cell, value in surrogate.equations.rate_jacobian.items() if cell[1] < states}
    jacobian = Formulas(surrogate.equations, list(partials.values()))
    row, column = torch.tensor(list(partials), dtype=torch.long, device=scale.device).view(-1, 2).T
    sum_by_row = (torch.arange(states, device=scale.device)[:, None] == row).to(scale.dtype)
    span = (surrogate.high - surrogate.low)[TIME_INPUT]
    slowest = scale / span if batch.recipe.scaled else scale

    @torch.no_grad()
    def rate_scales(response: Response) -> Tensor:
        return slowest + torch.tensordot(sum_by_row, jacobian(*response.arguments).abs() * scale[column], 1)

    return rate_scales


def physics(term: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise the ODE's residuals, each divided by its state's rate scale.

    Without that, the fastest reaction takes all of the clipped gradient.
    """
    equations = batch.surrogate.equations
    rates = Formulas(equations, equations.rates)
    rate_scales = _rate_scales(batch)
    probe, share = _collocation_points(term, batch)

    def scales_at(response: Response) -> Tensor:
        if batch.frozen_scales is None:
            return rate_scales(response)
        if probe not in batch.frozen_scales:
            batch.frozen_scales[probe] = rate_scales(response)
        return batch.frozen_scales[probe]

    def loss(response: Response, _: Tensor) -> Tensor:
        residuals = (response.dx - rates(*response.arguments)) / scales_at(response)
        return (residuals.square().mean(0) * share).sum(1)

    return probe, loss


def initial(term: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise the distance from the initial values, over the range of the conditions."""
    surrogate = batch.surrogate
    initial_values = Formulas(surrogate.equations, surrogate.equations.initial)
    length = surrogate.high - surrogate.low
    length[TIME_INPUT] = 0

    def loss(response: Response, _: Tensor) -> Tensor:
        distance = (response.x - initial_values(*response.arguments)) / surrogate.scale
        return distance.square().mean((0, 2))

    points = term.points if batch.model.conditions else 1
    return batch.scattered(points, lambda random: surrogate.low + length * random), loss


def target(term: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise the parameters' distance from the term's `values`."""
    names = list(batch.model.parameters)
    unknown = [name for name in term.values if name not in names and name not in batch.model.spec.parameters]
    if unknown:
        raise InputError(
            f"A loss term has a target for '{unknown[0]}', which is no parameter. {suggest(unknown[0], names)}"
        )
    wanted = batch.per_member(lambda _: [term.values.get(name, 0.0) for name in names]).T
    has_target = batch.per_member(lambda _: [name in term.values for name in names]).T

    def loss(_: Response, p: Tensor) -> Tensor:
        return ((p[..., 0] - wanted) * has_target).square().sum(0)

    return batch.data, loss


def synthetic(term: Term, batch: Batch) -> tuple[Probe, Loss]:
    """Penalise the distance from noisy points on the pilot fit's curves, which are drawn anew in each epoch.

    A point's first random number picks its place on the grid, and the others give each observable's noise.
    """
    pilot = batch.per_member(lambda problem: batch.pilots[problem].reshape(batch.grid.points, -1)).permute(2, 0, 1)
    grid_places = batch.grid.locate(pilot[:0])
    size = batch.per_member(observable_sizes).T[..., None] if batch.recipe.scaled else 1.0

    def loss(response: Response, _: Tensor) -> Tensor:
        noise = term.noise * math.sqrt(2) * torch.erfinv((2 * response.random[1:] - 1).clamp_min(LEAST_ERF))
        distance = (batch.observables(response) - pick_at_random(pilot, response.random[0])) / size
        return (distance - noise).square().mean((0, 2))

    return Probe(term.points, lambda random: pick_at_random(grid_places, random[0]), draws=1 + len(pilot)), loss
