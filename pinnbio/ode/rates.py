"""What LSODA calls: the rates of several experiments, each followed by its sensitivities, and their Jacobian."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from pinnbio.model.equations import Equations
from pinnbio.ode import compiler
from pinnbio.ode.codegen import FLOATS, define, statements
from pinnbio.ode.course import Course, Stretch
from pinnbio.shapes import Floats

# Compiling takes about as long as this many lines take to interpret, so at worst it doubles the time spent here.
LINES_WORTH_COMPILING, LINES_WORTH_LOADING = 1.5e7, 5e6

_ARGUMENTS = "z, clock, rows, out"  # a row holds an experiment's numbers, in the order of `Rates.bind`


def _loop(equations: Equations, width: int, body: list[str]) -> list[str]:
    """`body` for each experiment, whose part of z is `width` long and starts at o."""
    named = [*equations.parameters, *equations.conditions]
    drifting = equations.conditions[len(equations.conditions) - len(equations.inputs) :]
    head = ["a = rows[e]", f"o = e*{width}", "t = a[0] if clock < a[0] else a[1] if clock > a[1] else clock"]
    head += [f"{symbol} = z[o + {i}]" for i, symbol in enumerate(equations.states)]
    head += [f"{symbol} = a[{2 + i}]" for i, symbol in enumerate(named)]
    head += [f"{symbol} += a[{2 + len(named) + i}]*(t - a[0])" for i, symbol in enumerate(drifting)]
    return ["for e in range(len(rows)):", *(f"    {line}" for line in head + body)]


def _rates(equations: Equations, sensitivities: bool) -> list[str]:
    n, blocks = len(equations.states), 1 + len(equations.dynamic) * sensitivities
    partials = equations.rate_jacobian if sensitivities else {}
    lines, values = statements([*equations.rates, *partials.values()])
    lines += [f"out[o + {i}] = {value}" for i, value in enumerate(values[:n])]
    lines += [f"d{i}_{j} = {value}" for (i, j), value in zip(partials, values[n:], strict=True)]
    if sensitivities:
        lines += [f"for s in range(o + {n}, o + {n * blocks}, {n}):"]
        for i in range(n):
            terms = [f"d{i}_{j}*z[s + {j}]" for row, j in partials if row == i and j < n]
            lines += [f"    out[s + {i}] = {' + '.join(terms) or '0.0'}"]
        slopes = 2 + len(equations.parameters) + len(equations.conditions) + len(equations.inputs)
        block = {n + place: 1 + rank for rank, place in enumerate(equations.dynamic)}
        lines += [f"out[o + {n * block[j] + i}] += d{i}_{j}*a[{slopes + j - n}]" for i, j in partials if j >= n]
    return _loop(equations, n * blocks, lines)


def _band(equations: Equations, sensitivities: bool, upper: int) -> list[str]:
    """The Jacobian in banded form. It omits how sensitivities depend on states: Newton's method still converges."""
    n, blocks = len(equations.states), 1 + len(equations.dynamic) * sensitivities
    partials = {place: value for place, value in equations.rate_jacobian.items() if place[1] < n}
    lines, values = statements(list(partials.values()))
    lines += [f"d{i}_{j} = {value}" for (i, j), value in zip(partials, values, strict=True)]
    lines += [f"for s in range(o, o + {n * blocks}, {n}):", "    pass"]
    lines += [f"    out[{i - j + upper}, s + {j}] = d{i}_{j}" for i, j in partials]
    return _loop(equations, n * blocks, lines)


class _Function:
    """Interpreted at first, and compiled by Numba once the run has shown that this repays. Both round alike."""

    def __init__(self, source: list[str], lines: int, output_axes: int) -> None:
        self._source, self._lines, self._output_axes, self._lines_run = source, lines, output_axes, 0
        self._interpreted = define(_ARGUMENTS, source, FLOATS)
        self._compiled: Callable[..., Any] | None = None

    def bind(self, rows: Floats, out: Floats) -> Callable[[Floats, float], Any]:
        """The function of (z, t) that fills and returns something like `out`."""
        if (compiled := self._compiled) is not None:

            def fast(z: Floats, t: float) -> Floats:
                compiled(z, t, rows, out)
                return out  # Numba takes longer to return an array than to fill it

            return fast
        function, row_lists, target = self._interpreted, rows.tolist(), out.tolist() if out.ndim == 1 else out

        def interpreted(z: Floats, t: float) -> Any:
            try:
                function(z.tolist(), t, row_lists, target)
            except ArithmeticError:  # NumPy's floats give inf or NaN here, as compiled code does
                function(z, np.float64(t), rows, out)
                return out
            return target

        return interpreted

    @cached_property
    def _threshold(self) -> float:
        return LINES_WORTH_LOADING if compiler.is_cached(_ARGUMENTS, self._source) else LINES_WORTH_COMPILING

    def count(self, calls: int) -> None:
        """Note that it was evaluated for this many experiments."""
        self._lines_run += calls * self._lines
        if self._compiled is None and self._lines_run > LINES_WORTH_LOADING and self._lines_run > self._threshold:
            self.compile()

    def compile(self) -> None:
        self._compiled = self._compiled or compiler.compiled(_ARGUMENTS, self._source, self._output_axes)


class Rates:
    def __init__(self, equations: Equations, sensitivities: bool) -> None:
        self._equations, self._sensitivities = equations, sensitivities
        states, source = len(equations.states), _rates(equations, sensitivities)
        self._blocks = 1 + len(equations.dynamic) * sensitivities
        self.function = _Function(source, len(source) + 3 * states * (self._blocks - 1), 1)
        offsets = [0, *(i - j for i, j in equations.rate_jacobian if j < states)]
        self.lower, self.upper = max(offsets), -min(offsets)

    @cached_property
    def jacobian(self) -> _Function:
        source = _band(self._equations, self._sensitivities, self.upper)
        return _Function(source, len(source) * (1 + 2 * self._blocks), 2)

    def bind(self, course: Course, stretch: Stretch) -> tuple[Callable[[Floats, float], Any], ...]:
        """The rates and their Jacobian, as functions of (z, t)."""
        p, count = course.p, len(course.p)
        clock, drift = (
            np.full((count, 2), stretch.inside),
            np.full((count, len(stretch.drift)), stretch.drift),
        )
        rows = np.concatenate([clock, p, stretch.c, drift, p if course.slope is None else course.slope], axis=1)
        out = np.empty(count * self._blocks * len(self._equations.states))

        def jacobian(z: Floats, t: float) -> Any:
            self.jacobian.count(count)
            return self.jacobian.bind(rows, np.zeros((self.lower + self.upper + 1, len(out))))(z, t)

        return self.function.bind(rows, out), jacobian
