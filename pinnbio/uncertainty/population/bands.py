"""The 95% bands of a population's curves: of the typical curve, of the subjects' own, and of new measurements."""

import numpy as np

from pinnbio.population.draws import even_normals, quantiles
from pinnbio.population.kernels.subject import ARCSINH, LINEAR
from pinnbio.population.predictions import SIMULATION_TOLERANCE
from pinnbio.population.unknowns import Unknowns
from pinnbio.population.variables import Variables
from pinnbio.shapes import Floats
from pinnbio.uncertainty.curves import largest_sizes
from pinnbio.uncertainty.freedom import TAILS
from pinnbio.uncertainty.measurement import SIDES, drawn_measurements
from pinnbio.uncertainty.population.wald import FARTHEST, PopulationWald

GRADIENT_TOLERANCE = 1e-6  # of the solver, which leaves a band's width right to far less than shows
MOST_GRADIENTS = 2**22  # numbers at once. With `per`, both the rows and the unknowns grow with the levels.


def typical_band(wald: PopulationWald, variables: Variables, values: Floats) -> Floats:
    """Return the linear limits [2, R, V] of the typical subject's curves `values`, with NaN where there is none.

    If no parameter is signed, a curve that is never negative gets its band on a log scale, as the parameters do.
    Where the half-width exceeds the curve itself, the band widens only in proportion, and not exponentially.
    """
    unknowns = wald.unknowns
    gradients = variables.gradients(unknowns, wald.theta, GRADIENT_TOLERANCE).reshape(values.size, -1)
    is_solved = np.isfinite(gradients).all(axis=1)
    half_widths: Floats = np.full(values.size, np.nan)
    for rows in np.array_split(np.flatnonzero(is_solved), 1 + gradients.size // MOST_GRADIENTS):
        half_widths[rows] = wald.half_widths(gradients[rows])
    half_widths = half_widths.reshape(values.shape)

    size = largest_sizes(values)
    is_positive = np.nan_to_num(values).min(axis=0) >= -GRADIENT_TOLERANCE * size
    is_signed = np.isin(unknowns.links.link[unknowns.is_free[unknowns.typical]], [LINEAR, ARCSINH]).any()
    half_widths = np.where(half_widths <= FARTHEST * size, half_widths, np.nan)
    limits = values + SIDES[..., None] * half_widths
    if is_signed:
        return limits
    reach = np.maximum(values, half_widths)
    share = np.divide(half_widths, reach, out=np.zeros_like(reach), where=reach > 0)
    relative = values + reach * np.expm1(SIDES[..., None] * share)
    return np.where(is_positive, np.maximum(relative, np.minimum(values, 0)), limits)


def drawn_subjects(unknowns: Unknowns, theta: Floats, count: int) -> Floats:
    """Return the parameters [count, 1, P] of new subjects, each on one new occasion."""
    effects = even_normals(count, 1 + len(unknowns.effects))[:, 1:]  # The first axis is for the noise.
    return unknowns.individuals(theta, effects @ unknowns.factor(theta).T)[:, None]


def ranges(variables: Variables, parameters: Floats, scales: Floats, normals: Floats) -> tuple[Floats, Floats]:
    """Return the limits [2, R, V] of the curves with these parameters [B, S, P], and then of their measurements.

    `scales` [O] or [B, O] are those of the noise, and `normals` [B] are standard draws for it.
    """
    outputs = variables.at(parameters, SIMULATION_TOLERANCE)
    curves = np.ascontiguousarray(outputs[..., : variables.count].transpose(1, 2, 0))
    of_curves = quantiles(curves, TAILS)
    of_measurements = of_curves.copy()
    noise_scales = variables.noise_scales(outputs, scales)
    for place, observable in enumerate(variables.problem.model.spec.observables.values()):
        variable = variables.first_observable + place
        measured = drawn_measurements(observable, curves[:, variable], noise_scales[..., place].T, normals)
        of_measurements[:, :, variable] = quantiles(measured, TAILS)
    of_measurements[0] = np.minimum(of_measurements[0], of_curves[0])
    of_measurements[1] = np.maximum(of_measurements[1], of_curves[1])
    return of_curves, of_measurements
