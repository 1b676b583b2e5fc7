"""Plausibility gates: checks on a member's curves that the model file asks for."""

from collections.abc import Sequence

import numpy as np

from pinnbio.device import CPU, Array, Device
from pinnbio.model.entries import GateSpec
from pinnbio.problem.problem import Problem
from pinnbio.shapes import GRID_TIMES, Floats, Ints

SOLVER_ERROR = 1e-7  # as a share of a curve's size. It must not fail a state that truly stays at its limit.
WINDOW_SLACK = 1e-9  # relative: rounding must not drop a time that lies on the edge of a window


def next_lower(experiments: Floats, condition: int) -> Ints:
    """Return for each experiment the one that differs only by the next lower level of a condition, or else itself."""
    others = np.delete(experiments, condition, axis=1)
    order = np.lexsort([experiments[:, condition], *others.T])
    earlier = order[:-1]
    later = order[1:]
    comparable = (others[later] == others[earlier]).all(axis=1)
    lower = np.arange(len(experiments))
    lower[later[comparable]] = earlier[comparable]
    return lower


class Gate:
    """One gate, for members whose problems have equally many experiments. It works in NumPy and in torch.

    A gate's excess is how far the worst point lies past its limit, so a member passes at 0 or less.
    """

    def __init__(self, spec: GateSpec, problems: Sequence[Problem], device: Device = CPU) -> None:
        model = problems[0].model
        self.spec = spec
        self._device = device
        if spec.of is None:
            self._variables = slice(len(model.states))
        else:
            variable = model.variable(spec.of)
            self._variables = slice(variable, variable + 1)
        skipped = [problem.at(problem.data.experiments, spec.skip) for problem in problems]
        self._skipped = device.put(skipped)[..., None]

        times = np.array([problem.times(GRID_TIMES) for problem in problems])[:, None]  # [B, 1, T]
        self._time_step = device.put(times[..., 1:2] - times[..., :1])
        if spec.window is not None:
            in_window = times >= times[..., -1:] - spec.window * (1 + WINDOW_SLACK)
            self._in_window = device.put(in_window)
            self._window_times = device.put(in_window.sum(-1, keepdims=True))
        if spec.condition is not None:
            condition = model.condition(spec.condition)
            lower = [next_lower(problem.data.experiments, condition) for problem in problems]
            self._lower = device.put(lower)[..., None]

    def __call__(self, curves: Array) -> Array:
        """Return each member's excess [B], from all variables on the grid [V, B, E, T]."""
        xp = self._device.xp
        y = curves[self._variables]
        size = xp.amax(abs(y), (-2, -1))[..., None, None]
        if self.spec.kind == "slope":
            size = size / self._time_step
        excess = self._excess_at_points(y) - SOLVER_ERROR * size
        return xp.amax(xp.where(self._skipped, -np.inf, excess), (0, 2, 3))

    def _excess_at_points(self, y: Array) -> Array:
        spec = self.spec
        xp = self._device.xp
        match spec.kind:
            case "range" if spec.max is None:
                return spec.min - y
            case "range" if spec.min is None:
                return y - spec.max
            case "range":
                return xp.maximum(spec.min - y, y - spec.max)
            case "slope":
                return abs(xp.diff(y)) / self._time_step - spec.max
            case "steadiness":
                deviation = y - self._window_mean(y)
                return self._window_mean(deviation**2) ** 0.5 - spec.max
            case "falling":
                return y[..., -1:] - y[..., :1] - spec.tolerance
            case "monotone":
                rise = y - self._device.take_along(y, self._lower, -2)
                wrong_way = rise if spec.direction == "decreasing" else -rise
                return wrong_way - spec.tolerance

    def _window_mean(self, y: Array) -> Array:
        return (y * self._in_window).sum(-1)[..., None] / self._window_times

    def excess(self, curves: Floats) -> float:
        """Return the excess of one member's curves [E, T, V]."""
        with np.errstate(all="ignore"):
            return float(self(curves.transpose(2, 0, 1)[:, None])[0])

    def reason(self, excess: float) -> str:
        """Say how a member with this excess fails."""
        spec = self.spec
        name = spec.of or "a state"
        if np.isnan(excess):
            return f"{name} is not finite"
        limit = spec.tolerance if spec.max is None else spec.max
        reached = excess + limit
        match spec.kind:
            case "range" if spec.max is None:
                return f"{name} falls below {spec.min:g} by {excess:.3g}"
            case "range" if spec.min is None:
                return f"{name} exceeds {spec.max:g} by {excess:.3g}"
            case "range":
                return f"{name} leaves [{spec.min:g}, {spec.max:g}] by {excess:.3g}"
            case "slope":
                return f"the slope of {name} reaches {reached:.3g}, over {limit:g}"
            case "steadiness":
                return f"{name} still varies at the end, by an SD of {reached:.3g}, over {limit:g}"
            case "falling":
                return f"{name} ends {reached:.3g} above its start, over {limit:g}"
            case "monotone":
                way = "rises" if spec.direction == "decreasing" else "falls"
                return f"{name} {way} by {reached:.3g} with {spec.condition}, over {limit:g}"
