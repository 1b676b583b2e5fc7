"""Priors on definitions, as a density of the parameters.

Each takes the place of one parameter's weak prior, with the Jacobian of that change of variables, so that the
definition has just the prior that is stated. If all its parameters have their own, it is a further factor.
"""

from dataclasses import replace

import numpy as np
from sympy import S

from pinnbio.problem.laws import laws_struct, log_densities
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.posterior.priors import BoundedPrior, Source
from pinnbio.uncertainty.quantities import Definition

DEPENDENT = 1e-8  # the share of a gradient that is left by rounding, once other definitions have explained it
BOUNDED_RANK = 1e-3  # Bounds are knowledge too, so a parameter with both gives way only if no other can.


def _replaced_parameters(problem: Problem, gradients: Floats) -> dict[int, int]:
    """Return the parameter that each definition stands in for, by Gaussian elimination on their gradients [N, P]."""
    space = problem.space
    has_no_prior = np.array([one.prior is None for one in problem.model.parameters.values()])
    rank = np.where(np.isfinite(space.high - space.low), BOUNDED_RANK, 1.0)
    rows = np.nan_to_num(gradients) * has_no_prior
    sizes = np.abs(rows).max(axis=1, initial=0)
    replaced = {}
    for number, row in enumerate(rows):
        effects = np.where(np.abs(row) > DEPENDENT * sizes[number], np.abs(row), 0)
        if effects.any():
            place = int((rank * effects).argmax())
            replaced[number] = place
            rows[number + 1 :] -= np.outer(rows[number + 1 :, place] / row[place], row)
    return replaced


def _derivative(definition: Definition, place: int) -> Definition:
    """Return a definition's derivative by one of the parameters [P]."""
    model = definition.problem.model
    derived = definition.derived
    (binding,) = model.binding(model.full, derived.conditions[None])
    slots = np.flatnonzero(binding == place)
    formula = derived.formula.diff(model.full.parameters[slots[0]]) if len(slots) else S.Zero
    return replace(definition, derived=replace(derived, formula=formula))


class DefinedPriors:
    """The joint density that a problem's priors on definitions give its parameters."""

    def __init__(self, problem: Problem, estimates: Floats) -> None:
        self._definitions = [Definition(name, "", problem, one) for name, one in problem.priors.definitions.items()]
        self.priors: dict[str, BoundedPrior] = {}
        for definition in self._definitions:
            law = problem.model.spec.priors[definition.derived.name]
            low = max(definition.bounds[0], law.support[0])
            self.priors[definition.name] = BoundedPrior(law, Source.MODEL, low, law.support[1])
        self._laws = laws_struct([prior.law for prior in self.priors.values()])
        self._constant = -sum(prior.log_mass for prior in self.priors.values())

        gradients = np.reshape([one.at(estimates)[1] for one in self._definitions], (len(self.priors), len(estimates)))
        replaced = _replaced_parameters(problem, gradients * problem.space.slope(estimates))
        self.replaced = list(replaced.values())  # places among the parameters
        self._jacobian = [[_derivative(self._definitions[row], place) for place in self.replaced] for row in replaced]

    def __len__(self) -> int:
        return len(self._definitions)

    def _log_determinant(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the logarithm [B] of the Jacobian's determinant, and its gradient [B, P] by Jacobi's formula."""
        entries = [[entry.at_each(parameters) for entry in row] for row in self._jacobian]
        matrices = np.moveaxis(np.array([[value for value, _ in row] for row in entries]), -1, 0)
        gradients = np.array([[gradient for _, gradient in row] for row in entries])
        log_determinant = np.linalg.slogdet(matrices).logabsdet
        matrices[~np.isfinite(log_determinant)] = np.eye(len(entries))
        return log_determinant, np.einsum("bji,ijbp->bp", np.linalg.inv(matrices), gradients)

    def at(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the log-density [B] at the parameters [B, P], and its gradient [B, P] by their values."""
        found = [definition.at_each(parameters) for definition in self._definitions]
        log_density, slopes = log_densities(self._laws, np.column_stack([values for values, _ in found]))
        total = log_density.sum(axis=1) + self._constant
        gradient = np.einsum("bn,nbp->bp", slopes, np.array([gradients for _, gradients in found]))
        if not self.replaced:
            return total, gradient
        log_determinant, its_gradient = self._log_determinant(parameters)
        return total + log_determinant, gradient + its_gradient
