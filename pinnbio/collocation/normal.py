"""The Gauss-Newton normal equations of the collocation problem, assembled without forming its Jacobian J.

A residual depends on the weights only through the states at its own point. So each block of JᵀJ is a sum over the
points of a product of two neurons times a product of two derivatives by states.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pinnbio.collocation.residuals import Collocation, Terms
from pinnbio.device import Array
from pinnbio.model.equations import Sparse


@dataclass(frozen=True)
class NormalEquations:
    """JᵀJ and Jᵀr in blocks, for each member and segment. `border` and `corner` carry Jᵀr as their last column."""

    weights: Array  # [B, E, X*H, X*H] weights with weights: the lower triangle, with the damping
    border: Array  # [B, E, X*H, slots + 1] weights with parameters
    corner: Array  # [B, E, slots, slots + 1] parameters with parameters
    # A segment's block with the one before it is `links` [B, experiments, segments, X*H, X] times `ends` [X*H, X]ᵀ.
    links: Array | None
    ends: Array
    binding: Array | None  # [B, E, slots] the coordinate in each slot, if slots have several
    damping: Array  # [B]
    losses: Array  # [B, 3] of the terms, unweighted
    roughness: Array  # [B] the part of the physics loss that varies too fast for any network of this width to remove


def _merge_axes(array: Array, axis: int) -> Array:
    """Return the array with an axis and the next as one."""
    return array.reshape(*array.shape[:axis], -1, *array.shape[axis + 2 :])


def _times_matrix(array: Array, matrix: Array) -> Array:
    """Return `array @ matrix`, as one product of matrices, which is faster than a stack of them."""
    return (array.reshape(-1, len(matrix)) @ matrix).reshape(*array.shape[:-1], -1)


def _states_in(partials: Sparse, row: int, states: int) -> set[int]:
    """Return the states on which one expression depends."""
    return {column for own_row, column in partials if own_row == row and column < states}


def _coupled_pairs(groups: Iterable[set[int]]) -> list[tuple[int, int]]:
    """Return the pairs of states, in the lower triangle, that share a residual."""
    return sorted({(i, j) for group in groups for i in group for j in group if i >= j})


@dataclass(frozen=True)
class _Products:
    """The terms' columns [rows, X + slots + 1, B, E, points], and what several blocks need of them."""

    columns: Terms
    weighted: Terms  # the columns times their term's weight
    # For each term, weighted column i times column j, summed over the residuals at each point [i, j, B, E, points].
    # For the data and the physics, i counts only the states.
    gram: Terms


class Assembler:
    """Builds a problem's normal equations. It skips the blocks of states that share no residual."""

    def __init__(self, problem: Collocation) -> None:
        self._problem = problem
        self._batch = problem.batch
        self._layer = problem.layer
        self._device = problem.device
        equations = problem.equations
        self._states = len(equations.states)

        in_rates = [_states_in(problem.rates.partials, row, self._states) | {row} for row in range(self._states)]
        in_outputs = [_states_in(problem.outputs.partials, row, self._states) for row in range(len(equations.outputs))]
        self._physics_pairs = tuple(self._device.put(_coupled_pairs(in_rates)).T)
        self._data_pairs = _coupled_pairs(in_outputs)
        # If only states themselves are measured, the data's blocks never change.
        self._data_is_linear = set(equations.outputs) <= set(equations.states)
        self._data_blocks: list[Array] = []
        last_neurons = self._device.get(self._layer.value[-1:]).T
        self._ends = self._device.put(np.kron(np.eye(self._states), last_neurons))

    def keep(self, members: Array) -> None:
        """Drop all but these members, here and in the problem."""
        self._problem.keep(members)
        self._data_blocks = [block[members] for block in self._data_blocks]

    def assemble(self, weights: Array, q: Array, term_weights: Array, damping: Array) -> NormalEquations:
        """Return the normal equations at this damping [B] and these terms' weights [B, 3]. The data's is 1."""
        problem = self._problem
        columns = problem.jacobians(weights, q)
        _, on_physics, on_initial = (term_weights * problem.normalisers).T[..., None, None]
        products = self._products(columns, on_physics, on_initial)

        matrix = self._device.zeros(*weights.shape, self._states, self._layer.width)
        blocks = self._device.permute(matrix, 2, 4, 0, 1, 3, 5)  # a view, [X, X, B, E, H, H]
        self._add_physics_blocks(blocks, products)
        self._add_diagonal_blocks(blocks, on_physics, on_initial, damping)
        self._add_data_blocks(blocks, products)
        border = self._border(products)
        links = None
        if self._batch.segments_per_experiment > 1:
            self._add_segment_ends(blocks, border, products)
            links = self._links(products)

        unresolved = _times_matrix(columns.physics[:, -1], self._layer.remainder)
        return NormalEquations(
            weights=_merge_axes(_merge_axes(matrix, 4), 2),
            border=_merge_axes(border.mT, 2),
            corner=self._corner(products),
            links=links,
            ends=self._ends,
            binding=self._batch.binding,
            damping=damping,
            losses=problem.losses([term[:, -1] for term in columns]),
            roughness=(unresolved**2).sum((0, 2, 3)) * problem.normalisers[1],
        )

    def _products(self, columns: Terms, on_physics: Array, on_initial: Array) -> _Products:
        def gram(first: Array, second: Array) -> Array:
            return self._device.xp.einsum("ri...,rj...->ij...", first, second)

        weighted = Terms(columns.data, columns.physics * on_physics, columns.initial * on_initial)
        grams = Terms(
            data=gram(weighted.data[:, : self._states], columns.data),
            physics=gram(weighted.physics[:, : self._states], columns.physics),
            initial=gram(weighted.initial, columns.initial),
        )
        return _Products(columns, weighted, grams)

    def _add_physics_blocks(self, blocks: Array, products: _Products) -> None:
        """Fill empty blocks with the parts of the physics that depend on the rates' Jacobian."""
        i, j = self._physics_pairs
        weighted = products.weighted.physics
        blocks[i, j] = self._layer.products(products.gram.physics[i, j], weighted[i, j], weighted[j, i])

    def _add_diagonal_blocks(self, blocks: Array, on_physics: Array, on_initial: Array, damping: Array) -> None:
        """Add what is the same for every state: its own slope in the physics, its own start, and the damping."""
        layer = self._layer
        on_start = on_initial * self._batch.tied
        block = on_physics[..., None] * layer.slope_products + on_start[..., None] * layer.start_products
        block += (damping / self._batch.segments)[:, None, None, None] * layer.identity
        for state in range(self._states):
            blocks[state, state] += block

    def _add_data_blocks(self, blocks: Array, products: _Products) -> None:
        neurons = self._batch.data_neurons
        if not (self._data_is_linear and self._data_blocks):
            gram = products.gram.data
            self._data_blocks = [(neurons.mT * gram[pair][:, :, None]) @ neurons for pair in self._data_pairs]
        for pair, block in zip(self._data_pairs, self._data_blocks, strict=True):
            blocks[pair] += block

    def _border(self, products: _Products) -> Array:
        """Return the products [B, E, X, slots + 1, H] of the weights' columns with the parameters' and residuals."""
        layer = self._layer
        permute = self._device.permute
        rest = slice(self._states, None)
        border = _times_matrix(products.gram.physics[:, rest], layer.value)
        border += _times_matrix(products.weighted.physics[:, rest], layer.slope)
        border += products.weighted.initial[:, rest] * layer.value[0]
        border = permute(border, 2, 3, 0, 1, 4)
        of_data = _merge_axes(permute(products.gram.data[:, rest], 2, 3, 0, 1, 4), 2)
        border += (of_data @ self._batch.data_neurons).reshape(border.shape)
        return border

    def _corner(self, products: _Products) -> Array:
        """Return the products [B, E, slots, slots + 1] of the parameters' columns with each other and the residuals."""
        permute = self._device.permute
        rest = slice(self._states, None)

        def by_column(term: Array) -> Array:
            return _merge_axes(permute(term[:, rest], 2, 3, 1, 0, 4), 3)

        corner = permute(products.gram.initial[self._states : -1, rest, ..., 0], 2, 3, 0, 1)
        corner += by_column(products.weighted.physics)[:, :, :-1] @ by_column(products.columns.physics).mT
        corner += by_column(products.weighted.data)[:, :, :-1] @ by_column(products.columns.data).mT
        return corner

    def _add_segment_ends(self, blocks: Array, border: Array, products: _Products) -> None:
        """Add what a segment's weights do, through its end, to the start of the next segment."""
        of_next = self._device.xp.roll(products.gram.initial[: self._states], -1, -2)
        end = self._layer.value[-1]
        blocks += of_next[:, : self._states, ..., None] * (end[:, None] * end)
        border += self._device.permute(of_next[:, self._states :], 2, 3, 0, 1, 4) * end

    def _links(self, products: _Products) -> Array:
        """Return the products of each segment's weights, through its start, with the states at the end before it."""
        links = products.weighted.initial[:, : self._states] * self._layer.value[0]
        links = self._device.permute(links, 2, 3, 0, 4, 1)
        unknowns = self._states * self._layer.width
        return links.reshape(len(links), -1, self._batch.segments_per_experiment, unknowns, self._states)
