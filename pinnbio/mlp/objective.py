"""A recipe's loss for a batch of MLPs, and its gradient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pinnbio.device import TorchDevice
from pinnbio.mlp.network import Passes
from pinnbio.mlp.probes import Probes
from pinnbio.mlp.terms import KINDS, Context, schedule, squared_error
from pinnbio.problem.gates import Gate
from pinnbio.recipe import Recipe, Term
from pinnbio.shapes import Floats


@dataclass(frozen=True)
class Evaluation:
    """Each is over all members [B]. `record` [columns, B] has the terms, `total`, `watched` and the parameters."""

    total: Tensor
    watched: Tensor  # the loss that early stopping follows
    r2: Tensor
    plausible: Tensor
    record: Tensor


def _weights(recipe: Recipe, terms: Mapping[str, Term], loss: Mapping[str, float]) -> tuple[Floats, Floats]:
    """The terms' weights [terms, epochs], and how they add up to each name in the recipe [terms, names, epochs]."""
    own = {name: loss.get(name, 1.0) * schedule(term, recipe.epochs) for name, term in recipe.terms.items()}
    weights = [own[name] * (own[term.within] if term.within else 1) for name, term in terms.items()]
    shares = [[own[a] * (term.within == b) + (a == b) for b in recipe.terms] for a, term in terms.items()]
    return np.array(weights), np.array(shares)


class Objective:
    """A member's values are its weights, then its ODE parameters' coordinates. Only `active` members are computed."""

    def __init__(self, context: Context, losses: Sequence[Mapping[str, float]], parameters: int) -> None:
        """`losses` are each member's weights of the terms."""
        self.batch, self.recipe = batch, recipe = context.batch, context.recipe
        like, self.architecture = batch.surrogate.scale, batch.surrogate.architecture
        self._members = len(batch.problems)
        self.active = torch.arange(self._members, device=like.device)
        terms = {name: term for name, term in recipe.terms.items() if term.kind != "group"}
        self._terms = [KINDS[term.kind](term, context) for term in terms.values()]
        alike = {tuple(loss.items()): loss for loss in losses}
        self._weighing = [list(alike).index(tuple(loss.items())) for loss in losses]
        weights, self._shares = zip(*(_weights(recipe, terms, loss) for loss in alike.values()), strict=True)
        self.weights = like.new_tensor(np.array(weights)[self._weighing].T)  # [epochs, terms, B]
        self.columns = len(terms) + 2 + parameters

        gated, device = recipe.stopping.implausible is not None, TorchDevice(like.device.type)
        self._gates = [Gate(gate, batch.problems, device) for gate in batch.model.spec.gates.values() if gated]
        probes = [batch.data, *(probe for probe, _ in self._terms), *([batch.grid] if self._gates else [])]
        self._probes = Probes(probes, batch.surrogate)
        self._passes = Passes(self.architecture, self._members, self._probes.points, self._probes.tangents, like)
        self.draws = self._probes.draws + (recipe.depth * recipe.width if recipe.dropout else 0)
        self._validation = squared_error(context, validating=True) if recipe.validation else None
        self._variation = batch.each(lambda problem: problem.noise.measured.var() * len(problem.data))

        self.ode = slice(self.architecture.size, self.architecture.size + parameters)
        self._unit = batch.each(lambda problem: problem.space.unit[:parameters])
        self._signed = batch.each(lambda problem: problem.space.signed[:parameters])
        self._low, self._high = batch.each(lambda problem: np.array(problem.space.bounds)[:, :parameters]).unbind(1)

    def _spread(self, values: Tensor) -> Tensor:
        """From the active members to all, since the loss terms hold data for all."""
        if len(values) == self._members:
            return values
        return values.new_zeros(self._members, *values.shape[1:]).index_copy_(0, self.active, values)

    def gather(self, values: Tensor) -> Tensor:
        return values if len(self.active) == self._members else values[self.active]

    def project(self, values: Tensor) -> None:
        values[:, self.ode].clamp_(self.gather(self._low), self.gather(self._high))

    def __call__(self, values: Tensor, random: Tensor, weights: Tensor, gradient: Tensor) -> Evaluation:
        """Evaluate with the uniform numbers [B, draws] and the terms' `weights` [1, terms, B], and write `gradient`."""
        batch, (numbers, units) = self.batch, random.tensor_split([self._probes.draws], dim=1)
        mask = self.architecture.dropout(self.gather(units), self.recipe.dropout, values) if units.numel() else None
        used = values if mask is None else values * mask
        rows, read = self._probes.locate(numbers)
        outputs = self._spread(self._passes.forward(used, self.gather(rows))).requires_grad_()
        q = self._spread(values[:, self.ode]).clone().requires_grad_()
        with torch.enable_grad():
            p = (self._unit * torch.where(self._signed, q.sinh(), q.exp())).T[..., None]
            readings = read(outputs, p)
            losses = torch.stack([loss(readings[probe], p) for probe, loss in self._terms])
            total = (weights[0] * losses).sum(0)
            by_output, by_q = torch.autograd.grad(total.sum(), (outputs, q), materialize_grads=True)
        self._passes.backward(used, self.gather(by_output).contiguous(), gradient)
        gradient[:, self.ode] = self.gather(by_q) * (self.recipe.parameter_rate > 0)
        if mask is not None:
            gradient *= mask

        total, data = total.detach(), readings[batch.data]
        r2 = 1 - batch.residuals(data).square().sum(1) / self._variation
        plausible = torch.ones_like(r2, dtype=torch.bool)
        if self._gates:
            curves = batch.on_grid(batch.outputs(readings[batch.grid]))
            plausible = torch.stack([gate(curves) for gate in self._gates]).amax(0) <= 0
        watched = self._validation(data, p) if self._validation else total
        return Evaluation(total, watched, r2, plausible, torch.cat([losses, total[None], watched[None], p[..., 0]]))

    def history(
        self, member: int, record: Floats, epochs: int, parameters: Sequence[str]
    ) -> tuple[dict[str, Floats], ...]:
        """One member's losses and parameters from its `record` [rounds, columns], whose first `epochs` are Adam's."""
        count, rounds = len(self._terms), np.arange(len(record))
        shares = self._shares[self._weighing[member]][..., np.where(rounds < epochs, rounds, -1)]
        losses = dict(zip(self.recipe.terms, np.einsum("et,tne->ne", record[:, :count], shares), strict=True))
        losses |= {"total": record[:, count]} | ({"validation": record[:, count + 1]} if self._validation else {})
        return losses, dict(zip(parameters, record[:, count + 2 :].T, strict=False))
