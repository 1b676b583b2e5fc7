import numpy as np

from pinnbio import Settings, fit, load_problem
from pinnbio.ode.check.stacks import Case, independent_curves
from pinnbio.optimize.objective import Objective


def fitted(model, table, columns=None, **settings):
    """A small `pinn` ensemble with no baseline to lean on."""
    return fit(load_problem(model, table, columns), Settings(**{"baselines": [], "seeds": 4, **settings}))


def by_scipy(problem, parameters, times, experiments, careful=False):
    """The check's observables [E, T, O]."""
    return independent_curves([Case(problem, parameters, times, experiments)], careful)[0]


def estimates(result):
    return dict(result.parameters[["parameter", "estimate"]].to_numpy())


def row(result, parameter):
    return result.parameters.set_index("parameter").loc[parameter]


def assert_gradient_is_right(problem):
    """Against central differences of the value."""
    objective, q = Objective(problem), problem.searched.centre + 0.1
    steps = 1e-4 * np.eye(len(q))
    differences = (
        np.array([objective.value(q + step, 1e-12) - objective.value(q - step, 1e-12) for step in steps]) / 2e-4
    )
    np.testing.assert_allclose(objective.at(q, 1e-11).gradient, differences, atol=1e-5 * np.abs(differences).max())
