"""No fit: the solver at the model file's own values, scored against the data."""

from collections.abc import Sequence

from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.member import Member, Run
from pinnbio.optimize.objective import Objective
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

REFERENCE_TOLERANCE = 1e-11  # one solve is cheap, and its values are compared with other programs'


def stated_values(problem: Problem) -> Floats:
    """Return the values [P] to score. One that the model file states stands, even where a fit would replace it."""
    model = problem.model
    values = problem.space.start.copy()
    nominal = model.nominal_values()
    for place, name in enumerate(model.parameters):
        slot, _ = model.origins[place]
        if name not in problem.starts and slot not in model.control_levels:
            values[place] = nominal[place]
    return values


def _scored(problem: Problem, seed: int) -> Member:
    values = stated_values(problem)
    try:
        score = Objective(problem).score(values[problem.model.searched], REFERENCE_TOLERANCE)
    except SolverError as error:
        return Member(problem, seed, detail=str(error), route="start")
    return Member(problem, seed, "ok", route="start", parameters=values, score=score, value=score.nll, solves=1)


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    return [_scored(problem, run.settings.seeds.first) for problem in problems]
