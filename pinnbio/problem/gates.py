"""Plausibility gates: checks on a member's curves that the model file asks for."""

from collections.abc import Sequence

import numpy as np

from pinnbio.device import CPU, Array, Device
from pinnbio.model.spec import GateSpec
from pinnbio.problem.problem import Problem
from pinnbio.shapes import GRID_TIMES, Floats, Ints

ROUNDING = 1e-7  # of a curve's size: the solver's error, which must not fail a state that stays at 0


def next_lower(settings: Floats, condition: int) -> Ints:
    """For each experiment, the one that differs only by the next lower level of a condition, or else itself."""
    others = np.delete(settings, condition, axis=1)
    order = np.lexsort([settings[:, condition], *others.T])
    lower = np.arange(len(settings))
    follows = (others[order[1:]] == others[order[:-1]]).all(axis=1)
    lower[order[1:][follows]] = order[:-1][follows]
    return lower


def at_lower(curves: Array, lower: Array) -> Array:
    """`curves` [..., B, E, T] at the experiments `lower` [B, E]."""
    if isinstance(curves, np.ndarray):
        return np.take_along_axis(curves, np.broadcast_to(lower[..., None], curves.shape), -2)
    return curves.gather(-2, lower[..., None].expand_as(curves))


class Gate:
    """One gate, for members whose problems have equally many experiments."""

    def __init__(self, spec: GateSpec, problems: Sequence[Problem], device: Device = CPU) -> None:
        self._xp, per_member = device.xp, device.put
        self.spec, model = spec, problems[0].model
        first = 0 if spec.of is None else model.variable(spec.of)
        self._variables = slice(first, len(model.states) if spec.of is None else first + 1)
        self._skipped = per_member([problem.at(problem.data.experiments, spec.skip) for problem in problems])[..., None]
        times = np.array([problem.times(GRID_TIMES) for problem in problems])[:, None]
        self._step = per_member(times[..., 1:2] - times[..., :1])
        window = times >= times[..., -1:] - (spec.window or 0) * (1 + 1e-9)
        self._window, self._count = per_member(window), per_member(window.sum(-1, keepdims=True))
        if spec.condition is not None:
            condition = model.condition(spec.condition)
            self._lower = per_member([next_lower(problem.data.experiments, condition) for problem in problems])

    def __call__(self, curves: Array) -> Array:
        """How far [B] the worst point of `curves` [V, B, E, T] lies past the limit. A member passes at 0 or less."""
        spec, y, xp = self.spec, curves[self._variables], self._xp
        match spec.kind:
            case "range":
                beyond = [sign * (y - limit) for sign, limit in ((-1, spec.min), (1, spec.max)) if limit is not None]
                excess = xp.maximum(beyond[0], beyond[-1])
            case "slope":
                excess = abs(xp.diff(y)) / self._step - (spec.max or 0)
            case "steadiness":
                centred = y - (y * self._window).sum(-1)[..., None] / self._count
                excess = ((centred**2 * self._window).sum(-1)[..., None] / self._count) ** 0.5 - (spec.max or 0)
            case "falling":
                excess = y[..., -1:] - y[..., :1] - spec.tolerance
            case "monotone":
                rise = y - at_lower(y, self._lower)
                excess = (rise if spec.direction == "decreasing" else -rise) - spec.tolerance
        size = xp.amax(abs(y), (-2, -1))[..., None, None] / (self._step if spec.kind == "slope" else 1)
        return xp.amax(xp.where(self._skipped, -np.inf, excess - ROUNDING * size), (0, 2, 3))

    def excess(self, curves: Floats) -> float:
        """The same for one member's curves [E, T, V]."""
        with np.errstate(all="ignore"):
            return float(self(curves.transpose(2, 0, 1)[:, None])[0])

    def reason(self, excess: float) -> str:
        spec, name = self.spec, self.spec.of or "a state"
        if np.isnan(excess):
            return f"{name} is not finite"
        low, high = ("" if limit is None else f"{limit:g}" for limit in (spec.min, spec.max))
        limits = f"leaves [{low}, {high}]" if low and high else f"falls below {low}" if low else f"exceeds {high}"
        way = "rises" if spec.direction == "decreasing" else "falls"
        return {
            "range": f"{name} {limits} by {excess:.3g}",
            "slope": f"the slope of {name} reaches {excess + (spec.max or 0):.3g}, over {high}",
            "steadiness": f"{name} still varies at the end, by an SD of {excess + (spec.max or 0):.3g}, over {high}",
            "falling": f"{name} ends {excess + spec.tolerance:.3g} above its start, over {spec.tolerance:g}",
            "monotone": f"{name} {way} by {excess + spec.tolerance:.3g} with {spec.condition}, over {spec.tolerance:g}",
        }[spec.kind]
