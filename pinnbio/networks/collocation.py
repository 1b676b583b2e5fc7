"""The default network's least-squares problem for a batch of members, and its Gauss-Newton equations.

A member's unknowns are its output weights [E, X, H], which give states over their scales, and its coordinates [K].
E counts the pieces of all its experiments. A piece starts where the one before it ends, after any jump.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy
import torch
from sympy import Expr
from torch import Tensor

from pinnbio.networks.formulas import Formulas
from pinnbio.networks.layer import Layer
from pinnbio.networks.pieces import Piece
from pinnbio.networks.targets import Targets
from pinnbio.problem.equations import Equations, Sparse
from pinnbio.problem.primitives import switch
from pinnbio.shapes import Floats, padded

TERMS = ("data", "physics", "initial")
RESCALE = 3.0  # the most that a scale changes in one step


@dataclass(frozen=True)
class Normal:
    """JᵀJ and Jᵀr in blocks. `border` and `corner` carry the gradient as one more column."""

    weights: Tensor  # [B, E, X*H, X*H], lower triangle
    links: Tensor | None  # [B, experiments, pieces, X*H, X*H] each piece's block with the one before it
    border: Tensor  # [B, E, X*H, slots + 1]
    corner: Tensor  # [B, E, slots, slots + 1]
    binding: Tensor | None  # [B, E, slots] the coordinate in each slot, if slots have several
    terms: Tensor  # [B, 3] the unweighted loss terms


@lru_cache(maxsize=64)
def _entering(equations: Equations) -> Equations:
    """`initial` becomes a piece's first state, given the last one of the piece before it.

    The further conditions say whether it is its experiment's first piece, and how often each jump starts it.
    """
    first, *fired = sympy.symbols(f"e:{1 + len(equations.jumps)}", real=True)
    before = {x: switch(first, value, x) for x, value in zip(equations.states, equations.initial, strict=True)}
    after = dict(before)
    for times, jump in zip(fired, equations.jumps, strict=True):
        for state, value in jump.changes:
            after[state] += times * (value - state).xreplace(before)
    return replace(equations, conditions=(*equations.conditions, first, *fired), initial=tuple(after.values()))


@lru_cache(maxsize=256)
class _Part:
    """Some of the system's expressions, alone or with their Jacobian."""

    def __init__(self, equations: Equations, values: Sequence[Expr], device: torch.device) -> None:
        self.partials = partials = equations.rate_jacobian if values is equations.rates else equations.partials(values)
        self.count, self.columns = len(values), len(equations.states) + len(equations.parameters) + 1
        self.values = Formulas(equations, values)
        self._both = Formulas(equations, [*values, *partials.values()])
        places = [(i + 1) * self.columns - 1 for i in range(self.count)] + [i * self.columns + j for i, j in partials]
        self._places = torch.tensor(places, device=device)

    def linearise(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> Tensor:
        """[count, X + K + 1, B, E, points]: the derivatives by states and by parameters, then the value."""
        entries = self._both(t, x, p, c)
        dense = entries.new_zeros(self.count * self.columns, *entries.shape[1:])
        return dense.index_copy_(0, self._places, entries).unflatten(0, (self.count, self.columns))


def _gram(jacobian: Tensor, rows: int) -> Tensor:
    """The products of the first `rows` columns with every column, summed over the residuals at each point."""
    total = jacobian[0, :rows, None] * jacobian[0]
    for residual in jacobian[1:]:
        total.addcmul_(residual[:rows, None], residual)
    return total


def _coupled(groups: Sequence[set[int]]) -> list[tuple[int, int]]:
    """The pairs of states, in the lower triangle, that share a residual."""
    return sorted({(i, j) for group in groups for i in group for j in group if i >= j})


class Collocation:
    """Members of one model with equally many experiments and pieces. Everything that comes from data is per member."""

    def __init__(self, targets: Sequence[Targets], scale: Floats, layer: Layer) -> None:
        self.layer, device, model = layer, layer.value.device, targets[0].problem.model
        equations = model.collocated
        self.states = states = len(equations.states)
        self._pieces, whole = targets[0].per_experiment, targets[0].pieces[0].whole
        entering = equations if whole else _entering(equations)
        self._rates, self._outputs = (
            _Part(equations, equations.rates, device),
            _Part(equations, equations.outputs, device),
        )
        self._initial = _Part(entering, entering.initial, device)

        distinct = {one: place for place, one in enumerate(dict.fromkeys(targets))}
        owner = torch.tensor([distinct[one] for one in targets], device=device)
        slots = max(one.time.shape[1] for one in distinct)

        def per_member(array: Callable[[Targets], object]) -> Tensor:
            return torch.as_tensor(np.array([array(one) for one in distinct]), device=device)[owner]

        def per_piece(array: Callable[[Piece, Floats], object]) -> Tensor:
            """From a piece and its measured times."""
            return per_member(lambda one: list(map(array, one.pieces, padded(one.time, slots))))

        self.scale = torch.as_tensor(scale, device=device).T[..., None, None]  # [X, B, 1, 1]
        self._t = per_piece(lambda piece, _: piece.times(layer.grid))
        self._pace = per_piece(lambda piece, _: piece.warp.pace(layer.grid))
        self._time = per_piece(lambda _, times: times)
        self._seen = per_piece(lambda piece, times: layer.at(piece.warp.position(times)))  # [B, E, T, H]
        some = slice(None if equations.inputs else 1)
        self._c = per_piece(lambda piece, _: piece.conditions(piece.times(layer.grid[some]))).permute(3, 0, 1, 2)
        self._c_seen = per_piece(lambda piece, times: piece.conditions(times[some])).permute(3, 0, 1, 2)
        flags = per_piece(lambda piece, _: np.array([] if whole else [piece.first, *piece.fired], float))
        self._c_entry = torch.cat([self._c[..., :1], flags.permute(2, 0, 1)[..., None]])
        # An equilibrated experiment starts wherever its data say, since its initial values only lead there.
        self._tied = per_piece(lambda piece, _: [float(not (piece.first and equations.before))])
        self._value = per_member(lambda one: padded(one.value, slots)).permute(2, 0, 1, 3)
        weight = per_member(lambda one: padded(one.weight, slots) * (np.arange(slots) < one.time.shape[1]))
        self._weight = weight.permute(2, 0, 1, 3)
        self._unit = per_member(lambda one: one.problem.searched.unit)
        self._signed = per_member(lambda one: one.problem.searched.signed)
        self._hidden = per_member(lambda one: one.sizes == 0)
        self._experiments, self._binding = self._time.shape[1], None
        if model.spec.uses("per"):
            binding = per_member(lambda one: one.problem.model.binding(equations, one.problem.data.experiments))
            self._binding = binding.repeat_interleave(self._pieces, dim=1)

        def touched(partials: Sparse, row: int) -> set[int]:
            return {j for i, j in partials if i == row and j < states}

        physics = _coupled([touched(equations.rate_jacobian, i) | {i} for i in range(states)])
        self._pairs = torch.tensor(physics, device=device).T
        self._data_pairs = _coupled([touched(self._outputs.partials, i) for i in range(len(equations.outputs))])
        self._direct = set(equations.outputs) <= set(equations.states)  # the data's blocks then never change
        self._data_blocks: list[Tensor] = []
        self._stiffness = layer.rate.T @ layer.rate
        self._anchor = torch.outer(layer.value[0], layer.value[0])

    def rescale(self, weights: Tensor, running: Tensor) -> Tensor:
        """Let each hidden state's scale follow its curve, which could otherwise shrink to evade the physics."""
        size = (weights @ self.layer.value.T).abs().amax((1, 3)).clamp(1 / RESCALE, RESCALE)
        size = size.where(self._hidden & running[:, None], 1.0)
        self.scale = self.scale * size.T[..., None, None]
        return weights / size[:, None, :, None]

    def _parameters(self, q: Tensor) -> tuple[Tensor, Tensor]:
        """The values and their slopes by q, each [slots, ..., B, E or 1, 1]."""
        grown = q.exp()
        value, slope = (self._unit * torch.where(self._signed, f(q), grown) for f in (torch.sinh, torch.cosh))
        return self._by_slot(value), self._by_slot(slope)

    def _by_slot(self, values: Tensor) -> Tensor:
        if (binding := self._binding) is None:
            return values.movedim(-1, 0)[..., None, None]
        picked = values.gather(-1, binding.flatten(1).expand(*values.shape[:-1], -1))
        return picked.unflatten(-1, binding.shape[1:]).movedim(-1, 0)[..., None]

    def _curves(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[X, ..., B, E, points]: scaled states and their slopes on the grid, and scaled states at the data."""
        layer = self.layer
        value, rate, seen = weights @ layer.value.T, weights @ layer.rate.T, weights @ self._seen.mT
        return value.movedim(-2, 0), rate.movedim(-2, 0), seen.movedim(-2, 0)

    def _terms(self, data: Tensor, physics: Tensor, initial: Tensor) -> Tensor:
        sums = [part.square().sum((0, -2, -1)) for part in (data, physics, initial)]
        counts = (1, self._experiments * self.layer.points, self._experiments)
        return torch.stack([total / count for total, count in zip(sums, counts, strict=True)], dim=-1)

    def terms(self, weights: Tensor, q: Tensor) -> Tensor:
        """The unweighted loss terms [S, B, 3] of S candidates for each member."""
        return self._terms(*self._residuals(weights, q))

    def roughness(self, weights: Tensor, q: Tensor) -> Tensor:
        """The part [B] of the physics loss that varies too fast for any network of this width to remove."""
        physics = self._residuals(weights[None], q[None])[1]
        return (physics - physics @ self.layer.smoothing).square().sum(0)[0].mean((-2, -1))

    def _residuals(self, weights: Tensor, q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        value, rate, seen = self._curves(weights)
        p, scale, c = self._parameters(q)[0], self.scale[:, None], self._c
        x = value * scale
        physics = rate - self._rates.values(self._t, x, p, c) * (self._pace / scale)
        data = (self._outputs.values(self._time, seen * scale, p, self._c_seen) - self._value[:, None]) * self._weight[
            :, None
        ]
        initial = (
            value[..., :1] - self._initial.values(self._t[..., :1], x[..., -1:].roll(1, -2), p, self._c_entry) / scale
        )
        return data.masked_fill_(self._weight[:, None] == 0, 0), physics, initial * self._tied

    def linearise(self, weights: Tensor, q: Tensor, emphasis: Tensor) -> Normal:
        """The normal equations under the terms' weights `emphasis` [B, 3], assembled without forming J."""
        n, layer, scale, c = self.states, self.layer, self.scale, self._c
        value, rate, seen = self._curves(weights)
        p, slope = self._parameters(q)
        x, chain = (
            value * scale,
            torch.cat([scale.expand(-1, *slope.shape[1:]), slope, slope.new_ones(1, *slope.shape[1:])]),
        )

        # Each array holds a residual's derivatives by the scaled states' values and by q, then the residual itself.
        physics = self._rates.linearise(self._t, x, p, c).mul_(chain).mul_((-self._pace / scale)[:, None])
        physics[:, -1] += rate
        data = self._outputs.linearise(self._time, seen * scale, p, self._c_seen).mul_(chain)
        data[:, -1] -= self._value
        data.mul_(self._weight[:, None]).masked_fill_(self._weight[:, None] == 0, 0)
        initial = self._initial.linearise(self._t[..., :1], x[..., -1:].roll(1, -2), p, self._c_entry)
        initial.mul_(chain).div_(-scale[:, None])[:, -1] += value[..., :1]
        initial *= self._tied
        terms = self._terms(data[:, -1], physics[:, -1], initial[:, -1])

        on_physics = emphasis[:, 1, None, None] / (self._experiments * layer.points)
        on_initial = emphasis[:, 2, None, None] / self._experiments
        rows = physics.shape[1] - 1
        physics_gram, data_gram = _gram(physics, rows).mul_(on_physics), _gram(data, rows)
        physics *= on_physics

        border = physics_gram[:n, n:] @ layer.value + physics[:, n:] @ layer.rate
        border += initial[:, n:] * (on_initial * layer.value[0])
        border = border.permute(2, 3, 0, 1, 4) + (
            data_gram[:n, n:].permute(2, 3, 0, 1, 4).flatten(2, 3) @ self._seen
        ).unflatten(2, (n, -1))
        initial_gram = _gram(initial, rows).mul_(on_initial)[..., 0]
        corner = physics_gram[n:, n:].sum(-1) + data_gram[n:, n:].sum(-1) + initial_gram[n:, n:]

        i, j = self._pairs
        neurons, slopes = layer.value.T.contiguous(), layer.rate.T.contiguous()
        mixed = (physics_gram[i, j][..., None, :] * neurons).addcmul_(physics[i, j][..., None, :], slopes)
        products = mixed.flatten(0, -2) @ layer.value
        products.addmm_(torch.mul(physics[j, i][..., None, :], neurons, out=mixed).flatten(0, -2), layer.rate)
        matrix = weights.new_zeros(*weights.shape, n, layer.width)
        blocks = matrix.permute(2, 4, 0, 1, 3, 5)  # a view, [X, X, B, E, H, H]
        blocks[i, j] = products.view(*mixed.shape[:-1], layer.width)
        own = on_physics[..., None] * self._stiffness + (on_initial * self._tied)[..., None] * self._anchor
        blocks.diagonal().add_(own[..., None])
        if not (self._direct and self._data_blocks):
            self._data_blocks = [
                (self._seen.mT * data_gram[pair][:, :, None]) @ self._seen for pair in self._data_pairs
            ]
        for pair, block in zip(self._data_pairs, self._data_blocks, strict=True):
            blocks[pair].add_(block)
        links = None
        if self._pieces > 1:  # a piece's first residuals also depend on the end of the piece before it
            earlier, end = initial_gram[:n].roll(-1, -1), layer.value[-1]
            blocks += earlier[:, :n, ..., None, None] * torch.outer(end, end)
            border += earlier[:, n:].permute(2, 3, 0, 1)[..., None] * end
            links = torch.einsum("ijbe,h,g->beihjg", (initial[:, :n] * on_initial)[..., 0], layer.value[0], end)
            links = links.flatten(2, 3).flatten(3).unflatten(1, (-1, self._pieces))
        matrix, border = matrix.flatten(2, 3).flatten(3), border.mT.flatten(2, 3)
        return Normal(matrix, links, border, corner.permute(2, 3, 0, 1), self._binding, terms)
