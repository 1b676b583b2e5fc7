"""The CPU time of a likelihood with its gradient, in whichever `pinnbio` the working folder holds.

Arguments: which that is, "release" or "current", and then those of a command. The last line printed is JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from pinnbio import Problem, configure

POINTS = 256
SCATTER = 0.1  # the SD of the points' logarithms around the nominal values
CHECKED_POINTS = 8
LARGEST_ERROR = 1e-6  # of a prediction, over the largest one
LARGEST_GRADIENT_ERROR = 1e-4  # over the gradient's largest entry
TOLERANCES = np.logspace(-3, -10, 29)
EXACT = 1e-12
SECONDS = 1.0  # that each timing runs for at least


def _error(found: Any, exact: Any) -> float:
    return float(np.abs(found - exact).max() / np.abs(exact).max())


def _loosest_tolerance(objective: Any, points: Any) -> float:
    """Return the loosest tolerance that is accurate enough. Two solvers mean different things by one number."""
    exact = [objective.at(point, EXACT) for point in points]

    def is_accurate(rtol: float, point: Any, truth: Any) -> bool:
        found = objective.at(point, rtol)
        return (
            _error(found.score.predicted, truth.score.predicted) < LARGEST_ERROR
            and _error(found.gradient, truth.gradient) < LARGEST_GRADIENT_ERROR
        )

    return next(rtol for rtol in TOLERANCES.tolist() if all(map(is_accurate, [rtol] * len(points), points, exact)))


def _seconds_per_point(evaluate_all: Callable[[], object]) -> float:
    """Return the least of several passes, the first of which may compile."""
    passes: list[float] = []
    while len(passes) < 3 or sum(passes[1:]) < SECONDS:
        began = time.process_time()
        evaluate_all()
        passes.append(time.process_time() - began)
    return min(passes) / POINTS


def _objective(version: str, problem: Problem) -> Any:
    if version == "current":
        return import_module("pinnbio.optimize.objective").Objective(problem)
    # The release interprets a model's rates until it has called them millions of times. It is timed at its best.
    import_module("pinnbio.solver.integrate").compile_rates(problem.model.search)
    return import_module("pinnbio.solver.objective").Objective(problem)


def main(version: str, *command: str) -> None:
    problem, _ = configure(*command)
    objective = _objective(version, problem)
    nominal = [one.start if one.nominal is None else one.nominal for one in problem.model.parameters.values()]
    centre = problem.coordinates(np.array(nominal))
    points = np.random.default_rng(0).normal(centre, SCATTER, (POINTS, len(centre))).clip(*problem.searched.bounds)
    rtol = _loosest_tolerance(objective, points[:CHECKED_POINTS])
    found = {
        "rtol": rtol,
        "value": objective.at(points[0], EXACT).value,
        "single": _seconds_per_point(lambda: [objective.at(point, rtol) for point in points]),
    }
    if version == "current":
        found["batch"] = _seconds_per_point(lambda: objective.batch(points, rtol))
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
