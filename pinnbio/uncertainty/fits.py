"""Batches of fits, each with a target: the quantity whose confidence limit is sought."""

from dataclasses import dataclass, replace

import numpy as np

from pinnbio.shapes import Flags, Floats, Ints, Rows


@dataclass
class Fits(Rows):
    """Points [B] in the searched coordinates [K]. Where the solver failed, the objective is infinite."""

    q: Floats  # [B, K]
    objective: Floats  # the negative log-likelihood, plus any priors
    gradient: Floats  # [B, K]
    curvature: Floats  # [B, K, K] by Gauss and Newton
    converged: Flags  # whether the descent that led here ended at its minimum
    target: Floats  # the target's value
    target_gradient: Floats  # [B, K]

    @property
    def sharpness(self) -> Floats:
        """The sum [B] of each fit's curvatures, which its narrowest direction dominates."""
        return np.asarray(self.curvature.trace(axis1=1, axis2=2))

    def with_target(self, target: Floats, gradient: Floats) -> "Fits":
        return replace(self, target=target, target_gradient=gradient)


@dataclass
class Scales(Rows):
    """The scale on which each target is moved: log(value / unit), or asinh(value / unit) if it is `signed`."""

    signed: Flags
    unit: Floats

    def position(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.signed, np.arcsinh(values / self.unit), np.log(values / self.unit))

    def value(self, position: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.unit * np.where(self.signed, np.sinh(position), np.exp(position))

    def slope(self, values: Floats) -> Floats:
        """Return the derivative of the values by their positions."""
        return np.where(self.signed, np.hypot(values, self.unit), values)


@dataclass
class Pulls(Rows):
    """Requests for the best fit with a target held at a position on its scale, give or take the `slack`."""

    target: Ints  # its number
    start: Floats  # [B, K]
    position: Floats
    slack: Floats  # the SD of a quadratic penalty, for a target that cannot be held exactly
    signed: Flags
    unit: Floats

    @property
    def scales(self) -> Scales:
        return Scales(self.signed, self.unit)


def advanced(position: Floats, step: Floats, signed: Flags) -> Floats:
    """Return the position after a first-order step. A signed value moves linearly, so that it can cross zero."""
    with np.errstate(all="ignore"):
        return np.where(signed, np.arcsinh(np.sinh(position) + np.cosh(position) * step), position + step)


def step_between(position: Floats, goal: Floats, signed: Flags) -> Floats:
    """Return the first-order step that `advanced` turns into this `goal`."""
    with np.errstate(all="ignore"):
        return np.where(signed, (np.sinh(goal) - np.sinh(position)) / np.cosh(position), goal - position)
