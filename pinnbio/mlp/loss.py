"""A recipe's whole loss for a batch of MLPs, and its gradient.

Autograd differentiates the loss terms by the networks' outputs and by the parameters. The networks' own backward pass
carries that on to their weights.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pinnbio.mlp import shape_terms, terms
from pinnbio.mlp.batch import Batch
from pinnbio.mlp.network import Passes, dropout_factors
from pinnbio.mlp.probes import Probe, Probes, Response
from pinnbio.problem.gates import Gate
from pinnbio.problem.space import values_at
from pinnbio.recipe import Recipe, Term
from pinnbio.shapes import Floats

# How each kind of term is built. A group is not here, since it only adds up the terms within it.
BUILDERS: dict[str, Callable[[Term, Batch], tuple[Probe, terms.Loss]]] = {
    "data": terms.data,
    "physics": terms.physics,
    "initial": terms.initial,
    "target": terms.target,
    "synthetic": terms.synthetic,
    "monotone": shape_terms.monotone,
    "gradient": shape_terms.gradient,
    "late": shape_terms.late,
    "falling": shape_terms.falling,
    "match": shape_terms.match,
}


@dataclass(frozen=True)
class Evaluation:
    """What one pass found for all members [B]."""

    total: Tensor
    watched: Tensor  # the loss that early stopping follows
    r2: Tensor
    plausible: Tensor  # whether the curves pass the gates
    record: Tensor  # [columns, B] the terms' losses, `total`, `watched`, then the parameters


def _ramp(term: Term, epochs: int) -> Floats:
    """Return the share of its full weight that a term has in each epoch."""
    if not term.ramp:
        return np.ones(epochs)
    progress = ((np.arange(epochs) / epochs - term.ramp_after) / term.ramp).clip(0, 1)
    return term.ramp_from + (1 - term.ramp_from) * progress


class _Weighting:
    """The weights of a recipe's terms in each epoch, given their full weights by name."""

    def __init__(self, recipe: Recipe, full: Mapping[str, float]) -> None:
        self._terms = recipe.terms
        self._own = {name: full.get(name, 1.0) * _ramp(term, recipe.epochs) for name, term in recipe.terms.items()}

    def in_total(self, name: str) -> Floats:
        """Return a term's weights [epochs] in the total loss, which include those of its group."""
        group = self._terms[name].within
        return self._own[name] * self._own[group] if group else self._own[name]

    def with_groups(self, losses: Mapping[str, Floats], epochs: np.ndarray) -> dict[str, Floats]:
        """Add each group's weighted sum to the terms' losses at these epochs, in the recipe's order."""
        every = {name: losses.get(name, np.zeros(len(epochs))) for name in self._terms}
        for name, term in self._terms.items():
            if term.within and name in losses:
                every[term.within] += self._own[name][epochs] * losses[name]
        return every


class RecipeLoss:
    """A member's values are its network's weights, then the coordinates of its `parameters` ODE parameters.

    Only the `active` members pass through their networks. The loss terms hold data for all, and see zeros for the rest.
    """

    def __init__(self, batch: Batch, full_weights: Sequence[Mapping[str, float]], parameters: int) -> None:
        """`full_weights` are each member's weights of the terms, by name."""
        recipe = batch.recipe
        like = batch.surrogate.scale
        self.batch = batch
        self.recipe = recipe
        self.architecture = batch.surrogate.architecture
        self._members = len(batch.problems)
        self.active = torch.arange(self._members, device=like.device)

        self._terms = {
            name: BUILDERS[term.kind](term, batch) for name, term in recipe.terms.items() if term.kind != "group"
        }
        distinct = {tuple(full.items()): full for full in full_weights}
        weightings = {key: _Weighting(recipe, full) for key, full in distinct.items()}
        self._weightings = [weightings[tuple(full.items())] for full in full_weights]
        by_member = [[weighting.in_total(name) for name in self._terms] for weighting in self._weightings]
        self.weights = like.new_tensor(np.array(by_member).T)  # [epochs, terms, B]
        self.record_columns = len(self._terms) + 2 + parameters

        self._validation = terms.squared_error(batch, validating=True) if recipe.validation else None
        self._total_squares = batch.per_member(lambda problem: problem.noise.measured.var() * len(problem.data))
        self._gates = []
        if recipe.stopping.implausible is not None:
            self._gates = [Gate(spec, batch.problems, batch.device) for spec in batch.model.spec.gates.values()]

        probes = [batch.data, *(probe for probe, _ in self._terms.values())]
        if self._gates:
            probes.append(batch.grid)
        self._probes = Probes(probes, batch.surrogate)
        self._passes = Passes(self.architecture, self._members, self._probes.points, self._probes.tangents, like)
        # The uniform numbers that one member needs for one evaluation.
        self.draws = self._probes.draws + (self.architecture.hidden_neurons if recipe.dropout else 0)

        self._coordinates = slice(self.architecture.size, self.architecture.size + parameters)
        self._unit = batch.per_member(lambda problem: problem.space.unit[:parameters])
        self._signed = batch.per_member(lambda problem: problem.space.signed[:parameters])
        bounds = batch.per_member(lambda problem: np.array(problem.space.bounds)[:, :parameters])
        self._low, self._high = bounds.unbind(1)

    def of_active(self, values: Tensor) -> Tensor:
        """Pick the active members from values for all."""
        return values if len(self.active) == self._members else values[self.active]

    def _for_all(self, values: Tensor) -> Tensor:
        """Extend values for the active members to all, with zeros."""
        if len(values) == self._members:
            return values
        return values.new_zeros(self._members, *values.shape[1:]).index_copy_(0, self.active, values)

    def project(self, values: Tensor) -> None:
        """Move the active members' coordinates back within their bounds, in place."""
        values[:, self._coordinates].clamp_(self.of_active(self._low), self.of_active(self._high))

    def __call__(self, values: Tensor, random: Tensor, weights: Tensor, gradient: Tensor) -> Evaluation:
        """Evaluate the active members' `values`, and write their `gradient`.

        `random` are uniform numbers [B, draws], and `weights` [1, terms, B] those of the terms.
        """
        for_probes, for_dropout = random.tensor_split([self._probes.draws], dim=1)
        dropout = None
        if self.recipe.dropout:
            dropout = dropout_factors(self.architecture, self.of_active(for_dropout), self.recipe.dropout, values)
        flat = values if dropout is None else values * dropout
        placements = self._probes.place(for_probes)
        rows = self._passes.forward(flat, self.of_active(self._probes.input_rows(placements)))

        outputs = self._for_all(rows).requires_grad_()
        q = self._for_all(values[:, self._coordinates]).clone().requires_grad_()
        with torch.enable_grad():
            p = values_at(q, self._unit, self._signed, torch).T[..., None]
            responses = self._probes.responses(placements, outputs, p)
            losses = torch.stack([loss(responses[probe], p) for probe, loss in self._terms.values()])
            total = (weights[0] * losses).sum(0)
            by_outputs, by_q = torch.autograd.grad(total.sum(), (outputs, q), materialize_grads=True)

        self._passes.backward(flat, self.of_active(by_outputs).contiguous(), gradient)
        # Parameters that are held must not count in the norm by which the gradient is clipped.
        gradient[:, self._coordinates] = self.of_active(by_q) if self.recipe.parameter_rate > 0 else 0
        if dropout is not None:
            gradient *= dropout
        return self._evaluation(losses, total.detach(), responses, p)

    def _evaluation(self, losses: Tensor, total: Tensor, responses: Mapping[Probe, Response], p: Tensor) -> Evaluation:
        batch = self.batch
        at_data = responses[batch.data]
        r2 = 1 - batch.residuals(at_data).square().sum(1) / self._total_squares
        if self._gates:
            curves = batch.on_grid(batch.outputs(responses[batch.grid]))
            plausible = torch.stack([gate(curves) for gate in self._gates]).amax(0) <= 0
        else:
            plausible = torch.ones_like(r2, dtype=torch.bool)
        watched = self._validation(at_data, p) if self._validation else total
        record = torch.cat([losses, total[None], watched[None], p[..., 0]])
        return Evaluation(total, watched, r2, plausible, record)

    def history(self, member: int, record: Floats, epochs: int) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Return a member's losses and its parameters by name, from its `record` [rounds, columns].

        The first `epochs` rounds are Adam's. The others are those of L-BFGS, which has the last epoch's weights.
        """
        count = len(self._terms)
        total, watched, *parameters = record[:, count:].T
        rounds = np.arange(len(record))
        of_terms = dict(zip(self._terms, record[:, :count].T, strict=True))
        losses = self._weightings[member].with_groups(of_terms, np.where(rounds < epochs, rounds, -1))
        losses["total"] = total
        if self._validation:
            losses["validation"] = watched
        names = self.batch.problems[member].model.parameters if parameters else ()
        return losses, dict(zip(names, parameters, strict=True))
