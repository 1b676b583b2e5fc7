"""A second solution, by other integrators than the one that fits use, to check reported curves against."""

import numpy as np
from scipy.integrate import solve_ivp

from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.solver.integrate import SolverError, solver_of


def independent_curves(problem: Problem, parameters: Floats, times: Floats, settings: Floats) -> Floats:
    """The observables [E, T, O], by Runge-Kutta: DOP853, or Radau where LSODA met stiffness."""
    equations, p = problem.model.search, parameters[problem.model.searched]
    solver, curves = solver_of(equations), []
    for c in settings[:, None]:
        first = solver.solve(p, c, times, float(np.abs(problem.data.value).max()) or 1.0)
        rates, arguments = solver.rates(False).bind(p, c, p, solver.size)
        with np.errstate(all="ignore"):
            second = solve_ivp(
                lambda t, z, rates=rates, arguments=arguments: np.array(rates(np.ascontiguousarray(z), t, *arguments)),
                (times[0], times[-1]),
                first.z[0, 0, 0],
                method="Radau" if first.stiff else "DOP853",
                t_eval=times,
                rtol=1e-7 if first.stiff else 1e-9,
                atol=1e-11 * first.size[0],
                max_step=(times[-1] - times[0]) / 100 if solver.forced else np.inf,
            )
        if not second.success:
            raise SolverError(second.message)
        curves.append(solver.outputs(times, second.y.T, p, c))
    return np.array(curves)
