"""The default network's least-squares problem for a batch of members, and its Gauss-Newton equations.

A member's unknowns are its output weights [E, X, H], which give states over their scales, and its coordinates [K].
E counts the pieces of all its experiments. A piece starts where the one before it ends, after any jump.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy
from sympy import Expr

from pinnbio.collocation.formulas import Formulas
from pinnbio.collocation.layer import Layer
from pinnbio.collocation.segments import Segment
from pinnbio.collocation.targets import Targets
from pinnbio.device import Array, Device
from pinnbio.model.equations import Equations, Sparse
from pinnbio.model.primitives import switch
from pinnbio.shapes import Floats, padded

TERMS = ("data", "physics", "initial")
RESCALE = 3.0  # the most that a scale changes in one step


@dataclass(frozen=True)
class Normal:
    """JᵀJ and Jᵀr in blocks. `border` and `corner` carry the gradient as one more column."""

    weights: Array  # [B, E, X*H, X*H] the lower triangle, with the damping
    border: Array  # [B, E, X*H, slots + 1]
    corner: Array  # [B, E, slots, slots + 1]
    # A piece's block with the one before it is `links` [B, experiments, pieces, X*H, X] times `ends` [X*H, X]ᵀ.
    links: Array | None
    ends: Array
    binding: Array | None  # [B, E, slots] the coordinate in each slot, if slots have several
    damping: Array  # [B]
    terms: Array  # [B, 3] the unweighted loss terms
    roughness: Array  # [B] the part of the physics term that varies too fast for any network of this width to remove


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
    """Some of the system's expressions with their Jacobian."""

    def __init__(self, equations: Equations, values: Sequence[Expr], device: Device) -> None:
        self.partials = partials = equations.rate_jacobian if values is equations.rates else equations.partials(values)
        self._device, self._shape = device, (len(values), len(equations.states) + len(equations.parameters) + 1)
        self._places = [*((i, -1) for i in range(len(values))), *partials]
        self._values = Formulas(equations, values, device.xp).each
        self._both = Formulas(equations, [*values, *partials.values()], device.xp).each

    def values(self, t: Array, x: Array, p: Array, c: Array) -> Array:
        dense = self._device.zeros(self._shape[0], *x.shape[1:])
        for place, value in enumerate(self._values(t, *x, *p, *c)):
            dense[place] = value
        return dense

    def linearise(self, t: Array, x: Array, p: Array, c: Array) -> Array:
        """[count, X + K + 1, B, E, points]: the derivatives by states and by parameters, then the value."""
        dense = self._device.zeros(*self._shape, *x.shape[1:])
        for place, value in zip(self._places, self._both(t, *x, *p, *c), strict=True):
            dense[place] = value
        return dense


def _ordered(array: Array, *axes: int) -> Array:
    return array.transpose(axes) if isinstance(array, np.ndarray) else array.permute(axes)


def _merged(array: Array, axis: int) -> Array:
    """With an axis and the next as one."""
    return array.reshape(*array.shape[:axis], -1, *array.shape[axis + 2 :])


def _coupled(groups: Sequence[set[int]]) -> list[tuple[int, int]]:
    """The pairs of states, in the lower triangle, that share a residual."""
    return sorted({(i, j) for group in groups for i in group for j in group if i >= j})


class Collocation:
    """Members of one model with equally many experiments and pieces. Everything that comes from data is per member."""

    def __init__(self, targets: Sequence[Targets], scale: Floats, layer: Layer) -> None:
        self.layer, device, model = layer, layer.device, targets[0].problem.model
        self.device, self._xp = device, device.xp
        equations = model.collocated
        self.states = states = len(equations.states)
        self._pieces, whole = targets[0].segments_per_experiment, targets[0].segments[0].is_whole
        entering = equations if whole else _entering(equations)
        self._rates, self._outputs = (
            _Part(equations, equations.rates, device),
            _Part(equations, equations.outputs, device),
        )
        self._initial = _Part(entering, entering.initial, device)

        distinct = {one: place for place, one in enumerate(dict.fromkeys(targets))}
        owner = device.put([distinct[one] for one in targets])
        slots = max(one.time.shape[1] for one in distinct)

        def per_member(array: Callable[[Targets], object]) -> Array:
            return device.put([array(one) for one in distinct])[owner]

        def per_piece(array: Callable[[Segment, Floats], object]) -> Array:
            """From a piece and its measured times."""
            return per_member(lambda one: list(map(array, one.segments, padded(one.time, slots))))

        self.scale = device.put(scale).T[..., None, None]  # [X, B, 1, 1]
        self._t = per_piece(lambda piece, _: piece.times(layer.grid))
        self._pace = per_piece(lambda piece, _: piece.warp.pace(layer.grid))
        self._time = per_piece(lambda _, times: times)
        self._seen = per_piece(lambda piece, times: layer.at(piece.warp.position(times)))  # [B, E, T, H]
        some = slice(None if equations.inputs else 1)
        self._c = _ordered(per_piece(lambda piece, _: piece.conditions_at(piece.times(layer.grid[some]))), 3, 0, 1, 2)
        self._c_seen = _ordered(per_piece(lambda piece, times: piece.conditions_at(times[some])), 3, 0, 1, 2)
        flags = per_piece(lambda piece, _: np.array([] if whole else [piece.is_first, *piece.jump_counts], float))
        self._c_entry = device.xp.concatenate([self._c[..., :1], _ordered(flags, 2, 0, 1)[..., None]])
        # An equilibrated experiment starts wherever its data say, since its initial values only lead there.
        self._tied = per_piece(lambda piece, _: [float(not (piece.is_first and equations.pre_equilibration))])
        self._value = _ordered(per_member(lambda one: padded(one.value, slots)), 2, 0, 1, 3)
        weight = per_member(lambda one: padded(one.weight, slots) * (np.arange(slots) < one.time.shape[1]))
        self._weight = _ordered(weight, 2, 0, 1, 3)
        self._unmeasured = self._weight == 0
        self._unit = per_member(lambda one: one.problem.searched.unit)
        self._signed = per_member(lambda one: one.problem.searched.signed)
        self._hidden = per_member(lambda one: one.sizes == 0)
        self._any_hidden = not all(one.sizes.all() for one in distinct)
        self._experiments, self._binding = self._time.shape[1], None
        self._earlier = device.put(np.roll(range(self._experiments), 1))
        self._shares = device.put([1, 1 / (self._experiments * layer.points), 1 / self._experiments])
        if model.spec.uses("per"):
            self._binding = per_member(
                lambda one: one.problem.model.binding(equations, one.problem.data.experiments).repeat(self._pieces, 0)
            )

        def touched(partials: Sparse, row: int) -> set[int]:
            return {j for i, j in partials if i == row and j < states}

        physics = _coupled([touched(equations.rate_jacobian, i) | {i} for i in range(states)])
        self._pairs = tuple(device.put(physics).T)
        self._data_pairs = _coupled([touched(self._outputs.partials, i) for i in range(len(equations.outputs))])
        self._direct = set(equations.outputs) <= set(equations.states)  # the data's blocks then never change
        self._data_blocks: list[Array] = []
        self._ends = device.put(np.kron(np.eye(states), device.get(layer.value[-1:]).T))

    def keep(self, members: Array) -> None:
        """Drop all but these."""
        for name in ("_t", "_pace", "_time", "_seen", "_tied", "_unit", "_signed", "_hidden", "_binding"):
            setattr(self, name, None if (array := getattr(self, name)) is None else array[members])
        for name in ("scale", "_c", "_c_seen", "_c_entry", "_value", "_weight", "_unmeasured"):
            setattr(self, name, getattr(self, name)[:, members])
        self._data_blocks = [block[members] for block in self._data_blocks]

    def rescale(self, weights: Array, running: Array) -> Array:
        """Let each hidden state's scale follow its curve, which could otherwise shrink to evade the physics."""
        if not self._any_hidden:
            return weights
        size = self._xp.amax(abs(weights @ self.layer.value.T), (1, 3)).clip(1 / RESCALE, RESCALE)
        size = self._xp.where(self._hidden & running[:, None], size, 1.0)
        self.scale = self.scale * size.T[..., None, None]
        return weights / size[:, None, :, None]

    def _by_slot(self, q: Array, signed: Callable[[Array], Array]) -> Array:
        """[slots, S, B, E or 1, 1]: the values by sinh, or their slopes by cosh, of S candidates for each member."""
        values = self._unit * self._xp.where(self._signed, signed(q), self._xp.exp(q))
        if self._binding is None:
            return _ordered(values, 2, 0, 1)[..., None, None]
        members = self.device.put(range(q.shape[1]))[:, None, None]
        return _ordered(values[:, members, self._binding], 3, 0, 1, 2)[..., None]

    def _curves(self, weights: Array) -> tuple[Array, Array, Array]:
        """[X, S, B, E, points]: scaled states and their slopes on the grid, and scaled states at the data."""
        by_state = _ordered(weights, 3, 0, 1, 2, 4)
        flat, shape = by_state.reshape(-1, self.layer.width), (*by_state.shape[:-1], -1)
        seen = _ordered(weights @ self._seen.mT, 3, 0, 1, 2, 4)
        return (flat @ self.layer.value.T).reshape(shape), (flat @ self.layer.rate.T).reshape(shape), seen

    def _terms(self, *residuals: Array) -> Array:
        sums = [self._xp.einsum("i...jk,i...jk->...", part, part)[..., None] for part in residuals]
        return self._xp.concatenate(sums, -1) * self._shares

    def terms(self, weights: Array, q: Array) -> Array:
        """The unweighted loss terms [S, B, 3] of S candidates for each member."""
        return self._terms(*self._residuals(weights, q))

    def _residuals(self, weights: Array, q: Array) -> tuple[Array, Array, Array]:
        value, rate, seen = self._curves(weights)
        p, scale = self._by_slot(q, self._xp.sinh), self.scale[:, None]
        x = value * scale
        physics = rate - self._rates.values(self._t, x, p, self._c) * (self._pace / scale)
        data = self._outputs.values(self._time, seen * scale, p, self._c_seen) - self._value[:, None]
        entry = self._initial.values(self._t[..., :1], x[..., self._earlier, -1:], p, self._c_entry)
        data = self._xp.where(self._unmeasured[:, None], 0, data * self._weight[:, None])
        return data, physics, (value[..., :1] - entry / scale) * self._tied

    def _jacobians(self, weights: Array, q: Array) -> tuple[Array, Array, Array]:
        """Each holds a term's derivatives by the scaled states' values and by q, then its residuals."""
        n, scale = self.states, self.scale
        value, rate, seen = (part[:, 0] for part in self._curves(weights[None]))
        p, slope = (self._by_slot(q[None], signed)[:, 0] for signed in (self._xp.sinh, self._xp.cosh))
        x, chain = value * scale, self.device.zeros(n + len(slope) + 1, *slope.shape[1:])
        chain[:n], chain[n:-1], chain[-1] = scale, slope, 1

        data = self._outputs.linearise(self._time, seen * scale, p, self._c_seen)
        data[:, -1] -= self._value
        data = self._xp.where(self._unmeasured[:, None], 0, data * chain * self._weight[:, None])
        physics = self._rates.linearise(self._t, x, p, self._c)
        physics *= chain
        physics *= (-self._pace / scale)[:, None]
        physics[:, -1] += rate
        initial = self._initial.linearise(self._t[..., :1], x[..., self._earlier, -1:], p, self._c_entry)
        initial *= chain / -scale[:, None]
        initial[:, -1] += value[..., :1]
        return data, physics, initial * self._tied

    def linearise(self, weights: Array, q: Array, emphasis: Array, damping: Array) -> Normal:
        """The normal equations under the terms' weights `emphasis` [B, 3], assembled without forming J."""
        n, layer, xp = self.states, self.layer, self._xp
        data, physics, initial = parts = self._jacobians(weights, q)
        terms = self._terms(*(part[:, -1] for part in parts))
        roughness = (self._times(physics[:, -1], layer.roughening) ** 2).sum((0, 2, 3)) * self._shares[1]
        _, on_physics, on_initial = (emphasis * self._shares).T[..., None, None]
        pulled, entered = physics * on_physics, initial * on_initial

        def gram(first: Array, second: Array) -> Array:
            """Products of columns, summed over the residuals at each point."""
            return xp.einsum("ri...,rj...->ij...", first, second)

        by_physics, by_data, by_initial = gram(pulled[:, :n], physics), gram(data[:, :n], data), gram(entered, initial)
        border = self._times(by_physics[:, n:], layer.value) + self._times(pulled[:, n:], layer.rate)
        border += entered[:, n:] * layer.value[0]
        border = _ordered(border, 2, 3, 0, 1, 4)
        border += (_merged(_ordered(by_data[:, n:], 2, 3, 0, 1, 4), 2) @ self._seen).reshape(border.shape)
        corner = _ordered(by_initial[n:-1, n:, ..., 0], 2, 3, 0, 1)
        for first, second in ((pulled, physics), (data, data)):
            rows, columns = (_merged(_ordered(part[:, n:], 2, 3, 1, 0, 4), 3) for part in (first, second))
            corner += rows[:, :, :-1] @ columns.mT

        i, j = self._pairs
        matrix = self.device.zeros(*weights.shape, n, layer.width)
        blocks = _ordered(matrix, 2, 4, 0, 1, 3, 5)  # a view, [X, X, B, E, H, H]
        blocks[i, j] = layer.products(by_physics[i, j], pulled[i, j], pulled[j, i])
        own = on_physics[..., None] * layer.stiffness + (on_initial * self._tied)[..., None] * layer.anchor
        own += (damping / self._experiments)[:, None, None, None] * layer.identity
        for state in range(n):
            blocks[state, state] += own
        if not (self._direct and self._data_blocks):
            self._data_blocks = [(self._seen.mT * by_data[pair][:, :, None]) @ self._seen for pair in self._data_pairs]
        for pair, block in zip(self._data_pairs, self._data_blocks, strict=True):
            blocks[pair] += block
        links = None
        if self._pieces > 1:  # a piece's first residuals also depend on the end of the piece before it
            later, end = xp.roll(by_initial[:n], -1, -2), layer.value[-1]
            blocks += later[:, :n, ..., None] * (end[:, None] * end)
            border += _ordered(later[:, n:], 2, 3, 0, 1, 4) * end
            links = _ordered(entered[:, :n] * layer.value[0], 2, 3, 0, 4, 1)
            links = links.reshape(len(q), -1, self._pieces, n * layer.width, n)
        matrix, border = _merged(_merged(matrix, 4), 2), _merged(border.mT, 2)
        return Normal(matrix, border, corner, links, self._ends, self._binding, damping, terms, roughness)

    @staticmethod
    def _times(array: Array, matrix: Array) -> Array:
        """As one product of matrices, which is faster than many."""
        return (array.reshape(-1, len(matrix)) @ matrix).reshape(*array.shape[:-1], -1)
