"""The Fisher information about a fit's parameters: what its data hold, and what a further sample would add."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pinnbio.ode.curves import solved_curves, windowed
from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.objective import Objective
from pinnbio.problem.families import FAMILIES
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, grid_rows
from pinnbio.tasks.settings import Design
from pinnbio.uncertainty.curves import gradients
from pinnbio.uncertainty.measurement import noise_scales
from pinnbio.uncertainty.quantities import quantities
from pinnbio.uncertainty.wald import Wald

# A vague prior keeps the information invertible. Under it, a parameter that nothing determines has this relative SD.
VAGUE_SD = 30.0
# A signed parameter may lie near 0, where its own size says nothing of its scale, so its prior is weaker still.
SIGNED_PRIOR_WEIGHT = 1e-6
# A state that has never been measured has no known noise. Its SD is taken to be this share of its peak.
STATE_NOISE = 0.1


@dataclass(frozen=True)
class Information:
    """The information at one plausible set of parameters, each measured in units of its own size."""

    known: Floats  # [P, P] from the priors and the data so far
    gains: Floats  # [candidates, P, P] from each sample that could be taken
    targets: Floats  # [targets, P] the relative gradients of the quantities that the design is for


def information_at(
    wald: Wald, values: Floats, wanted: Design, times: Floats, experiments: Floats | None
) -> Information | None:
    """Return the information at the parameters `values` [P], or None if the model cannot be solved there.

    The candidates are each of the `times` in each of the `experiments`. Without `experiments`, a candidate is one time
    in all of the problem's own experiments.
    """
    problem = wald.problem
    size = np.where(problem.space.signed, np.maximum(np.abs(values), problem.space.unit), values)
    time, conditions = grid_rows(times, problem.data.experiments if experiments is None else experiments)
    try:
        slopes = gradients(problem, values, time, conditions) * size
        weights = _weights(wald, values, time, conditions)
        known = _known_information(wald, values, size, with_data=not wanted.new)
    except SolverError:
        return None

    gains = _gains(problem, slopes, weights, wanted.measure)
    if experiments is None:
        gains = gains.reshape(-1, len(times), *gains.shape[1:]).sum(axis=0)
    targets = _relative_gradients(problem, values, size, wanted.parameters)
    return Information(known, gains.reshape(-1, *known.shape), targets)


def _known_information(wald: Wald, values: Floats, size: Floats, with_data: bool) -> Floats:
    """Return the information [P, P] of the vague prior, the model's own priors and, if wanted, the data so far."""
    problem = wald.problem
    searched = problem.model.searched
    point = Objective(problem).at(problem.coordinates(values), expected=True)

    # The Jacobian factor has a row for each measurement, and ends with the rows of the priors.
    factor = np.zeros_like(wald.jacobian)
    factor[:, searched] = point.jacobian_factor * (size / problem.space.slope(values))[searched]
    # The noise is the one that the fit found, and not that of the residuals at these other values.
    factor[: len(wald.scale)] *= (point.score.scale / wald.scale)[:, None]
    if not with_data:
        factor = factor[len(factor) - len(problem.priors) :]

    vague = np.diag(np.where(problem.space.signed, SIGNED_PRIOR_WEIGHT, 1) / VAGUE_SD**2)
    return np.asarray(vague + factor.T @ factor)


def _weights(wald: Wald, values: Floats, time: Floats, conditions: Floats) -> Floats:
    """Return one over the SD [R, V] that a measurement of each variable would have, in the variable's own unit."""
    problem = wald.problem
    model = problem.model
    scales = noise_scales(wald, problem, time, conditions)
    curves = windowed(problem, partial(solved_curves, problem, values))(time, conditions)
    with np.errstate(all="ignore"):
        weights = np.ones_like(curves) / (STATE_NOISE * np.abs(curves).max(axis=0))
        for place, observable in enumerate(model.spec.observables.values()):
            variable = len(model.states) + place
            curve = curves[:, variable]
            weights[:, variable] = np.sqrt(FAMILIES[observable.noise].information(curve, scales[:, place]))
            if observable.logged:
                weights[:, variable] /= curve
    return weights


def _gains(problem: Problem, slopes: Floats, weights: Floats, measure: list[str]) -> Floats:
    """Return the information [R, kinds, P, P] of each kind of sample at each row, from the slopes [R, V, P].

    Each variable of `measure` is a kind of sample. Without any, there is one kind, which gives every observable.
    """
    model = problem.model
    with np.errstate(all="ignore"):
        weighted = np.nan_to_num(slopes * weights[..., None], posinf=0, neginf=0)
    if measure:
        variables = [model.variable(name) for name in measure]
        by_kind = weighted[:, variables, None]
    else:
        by_kind = weighted[:, None, len(model.states) :]
    return np.asarray(np.einsum("rkvp,rkvq->rkpq", by_kind, by_kind))


def _relative_gradients(problem: Problem, values: Floats, size: Floats, names: list[str]) -> Floats:
    """Return the gradient [names, P] of each named parameter or definition, over its own value."""
    by_name = {quantity.name: quantity for quantity in quantities(problem)}
    rows = []
    for name in names:
        value, gradient = by_name[name].at(values)
        rows.append(gradient * size / (abs(value) or 1))
    return np.array(rows)
