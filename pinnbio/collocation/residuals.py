"""The default network's least-squares problem for a batch of members.

A member's unknowns are its output weights [E, X, H], which give its states in units of their scales, and its
coordinates q [K]. Its residuals are of three terms: the distance from the data, the defect of the equations at the
collocation points, and the distance of each segment's start from where it should be. That is the initial value, or
else where the segment before it ends, after any jump.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy

from pinnbio.collocation.batch import Batch
from pinnbio.collocation.formulas import linearised_on
from pinnbio.collocation.layer import Layer
from pinnbio.collocation.targets import Targets
from pinnbio.device import Array
from pinnbio.model.equations import Equations
from pinnbio.model.primitives import switch
from pinnbio.problem.space import slope_at, values_at
from pinnbio.shapes import Floats

MAX_RESCALING = 3.0  # of a scale in one step, so that one wild curve cannot throw it far off


class Terms(NamedTuple):
    """An array for each term of the loss."""

    data: Array
    physics: Array
    initial: Array


TERMS = Terms._fields


@lru_cache(maxsize=64)
def _with_segment_starts(equations: Equations) -> Equations:
    """Return equations whose `initial` gives a segment's first state from the last one of the segment before it.

    Further conditions say whether the segment starts from the initial values, how often each jump starts it, and
    what the jumps of dose records read.
    """
    is_first, *jump_counts = sympy.symbols(f"e:{1 + len(equations.jumps)}", real=True)
    before = {x: switch(is_first, value, x) for x, value in zip(equations.states, equations.initial, strict=True)}
    after = dict(before)
    record_numbers: list[sympy.Symbol] = []
    for count, jump in zip(jump_counts, equations.jumps, strict=True):
        own = {}
        if jump.route:
            own = {column: sympy.Symbol(f"{column}_{count}", real=True) for column in equations.record_columns}
        record_numbers += own.values()
        for state, value in jump.xreplace(own).changes:
            after[state] += count * (value - state).xreplace(before)
    conditions = (*equations.conditions, is_first, *jump_counts, *record_numbers)
    return replace(equations, conditions=conditions, initial=tuple(after.values()))


class Collocation:
    """The residuals of members of one model, whose states start with the scales `scale` [B, X].

    The axis S counts candidates for each member's next weights and coordinates.
    """

    def __init__(self, targets: Sequence[Targets], scale: Floats, layer: Layer) -> None:
        device = layer.device
        self.layer = layer
        self.device = device
        self.batch = Batch(targets, layer)
        self.equations = targets[0].problem.model.collocated
        self.scale = device.put(scale).T[..., None, None]  # [X, B, 1, 1]

        starts = self.equations if self.batch.is_whole else _with_segment_starts(self.equations)
        self.rates = linearised_on(device, self.equations, self.equations.rates)
        self.outputs = linearised_on(device, self.equations, self.equations.outputs)
        self._starts = linearised_on(device, starts, starts.initial)

        segments = self.batch.segments
        self._previous_segment = device.put(np.roll(range(segments), 1))
        # These make each term a mean. The data's own weights already do.
        self.normalisers = device.put([1, 1 / (segments * layer.points), 1 / segments])

    def keep(self, members: Array) -> None:
        """Drop all but these members."""
        self.batch.keep(members)
        self.scale = self.scale[:, members]

    def unscaled(self, weights: Array) -> Array:
        """Return the weights [B, E, X, H] in the states' own units."""
        return weights * self.scale[..., 0, 0].T[:, None, :, None]

    def rescale(self, weights: Array, members: Array) -> Array:
        """Let the hidden states' scales follow their curves in the flagged members [B], and return the new weights.

        A hidden state could otherwise shrink to evade the physics.
        """
        if not self.batch.any_hidden:
            return weights
        xp = self.device.xp
        peak = xp.amax(abs(weights @ self.layer.value.T), (1, 3))
        factor = xp.where(self.batch.hidden & members[:, None], peak.clip(1 / MAX_RESCALING, MAX_RESCALING), 1.0)
        self.scale = self.scale * factor.T[..., None, None]
        return weights / factor[:, None, :, None]

    def _by_slot(self, values: Array) -> Array:
        """Lay out values [S, B, K] of the coordinates as formulas take their parameters [slots, S, B, E or 1, 1]."""
        device = self.device
        if self.batch.binding is None:
            return device.permute(values, 2, 0, 1)[..., None, None]
        members = device.put(range(values.shape[1]))[:, None, None]
        return device.permute(values[:, members, self.batch.binding], 3, 0, 1, 2)[..., None]

    def _curves(self, weights: Array) -> tuple[Array, Array, Array]:
        """Return the scaled states and their slopes on the grid, then the states at the data [X, S, B, E, points]."""
        by_state = self.device.permute(weights, 3, 0, 1, 2, 4)
        flat = by_state.reshape(-1, self.layer.width)
        value = (flat @ self.layer.value.T).reshape(*by_state.shape[:-1], -1)
        slope = (flat @ self.layer.slope.T).reshape(value.shape)
        at_data = self.device.permute(weights @ self.batch.data_neurons.mT, 3, 0, 1, 2, 4)
        return value, slope, at_data

    def _start_arguments(self, x: Array, p: Array) -> tuple[Array, Array, Array, Array]:
        """Return the arguments of the formulas for the segments' starts, given the states `x` on the grid."""
        return self.batch.grid_time[..., :1], x[..., self._previous_segment, -1:], p, self.batch.start_conditions

    def residuals(self, weights: Array, q: Array) -> Terms:
        """Return each term's residuals [O or X, S, B, E, points], at weights [S, B, E, X, H] and q [S, B, K]."""
        batch = self.batch
        xp = self.device.xp
        value, slope, at_data = self._curves(weights)
        p = self._by_slot(values_at(q, batch.unit, batch.signed, xp))
        scale = self.scale[:, None]
        x = value * scale

        errors = self.outputs.values(batch.data_time, at_data * scale, p, batch.data_conditions) - batch.value[:, None]
        rates = self.rates.values(batch.grid_time, x, p, batch.grid_conditions)
        starts = self._starts.values(*self._start_arguments(x, p))
        return Terms(
            data=xp.where(batch.unmeasured[:, None], 0, errors * batch.weight[:, None]),
            physics=slope - rates * (batch.time_slope / scale),
            initial=(value[..., :1] - starts / scale) * batch.tied,
        )

    def losses(self, residuals: Sequence[Array]) -> Array:
        """Return the unweighted loss [..., B, 3] of each term, from its residuals."""
        xp = self.device.xp
        sums = [xp.einsum("i...jk,i...jk->...", term, term)[..., None] for term in residuals]
        return xp.concatenate(sums, -1) * self.normalisers

    def jacobians(self, weights: Array, q: Array) -> Terms:
        """Return each term's columns [O or X, X + slots + 1, B, E, points], at weights [B, E, X, H] and q [B, K].

        The columns are the derivatives of its formulas by the scaled states and by q, then its residuals. They leave
        out the curve's own slope in the physics and its own value at a start, which do not depend on the model.
        """
        batch = self.batch
        xp = self.device.xp
        scale = self.scale
        value, slope, at_data = (curves[:, 0] for curves in self._curves(weights[None]))
        x = value * scale
        parameters = values_at(q[None], batch.unit, batch.signed, xp)
        p = self._by_slot(parameters)[:, 0]
        p_by_q = self._by_slot(slope_at(parameters, batch.unit, batch.signed, xp))[:, 0]
        chain = self.device.zeros(len(scale) + len(p) + 1, *p.shape[1:])  # the chain rule's factor on each column
        chain[: len(scale)] = scale
        chain[len(scale) : -1] = p_by_q
        chain[-1] = 1

        data = self.outputs.linearise(batch.data_time, at_data * scale, p, batch.data_conditions)
        data[:, -1] -= batch.value
        data = xp.where(batch.unmeasured[:, None], 0, data * chain * batch.weight[:, None])

        physics = self.rates.linearise(batch.grid_time, x, p, batch.grid_conditions)
        physics *= chain
        physics *= (-batch.time_slope / scale)[:, None]
        physics[:, -1] += slope

        initial = self._starts.linearise(*self._start_arguments(x, p))
        initial *= chain / -scale[:, None]
        initial[:, -1] += value[..., :1]
        return Terms(data, physics, initial * batch.tied)
