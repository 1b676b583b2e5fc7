"""A second solution, by other integrators than the one that fits use, to check reported curves against."""

from functools import partial

import numpy as np
from scipy.integrate import solve_ivp

from pinnbio.ode.course import Course, Stretch
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.integrate import Trajectory, first_sizes, rates_of, solve
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats


def _runge_kutta(course: Course, first: Trajectory, state: Floats, times: Floats, stretch: Stretch) -> Floats:
    """DOP853, or Radau where LSODA met stiffness."""
    rates = rates_of(course.equations, False).bind(course, stretch)[0]
    stiff, forced = first.stiff or stretch.resting, course.equations.forced and not stretch.resting
    with np.errstate(all="ignore"):
        second = solve_ivp(
            lambda t, z: np.array(rates(np.ascontiguousarray(z), t)),
            (times[0], times[-1]),
            state.ravel(),
            method="Radau" if stiff else "DOP853",
            t_eval=times[1:],
            rtol=1e-7 if stiff else 1e-8,
            atol=1e-11 * first.size.ravel(),
            max_step=(times[-1] - times[0]) / 100 if forced else np.inf,
        )
    if not second.success:
        raise SolverError(second.message)
    return np.asarray(second.y.T.reshape(-1, *state.shape))


def independent_curves(problem: Problem, parameters: Floats, times: Floats, settings: Floats) -> Floats:
    """The observables [E, T, O]."""
    model, curves = problem.model, []
    p = parameters[model.searched]
    for conditions in settings[:, None]:
        sampler = Sampler.grid(problem, model.search, times, conditions)
        ((block, course),) = sampler.courses(p)
        z = course.follow(
            partial(_runge_kutta, course, solve(course, block.times, first_sizes(course, problem))), block.times
        )
        curves.append(sampler.outputs(z[block.place][:, 0], p)[:, : len(model.observables)])
    return np.array(curves)
