"""No fit: the solver at the model file's own values, scored against the data."""

from collections.abc import Sequence

import numpy as np

from pinnbio.ode.formulas import SolverError
from pinnbio.optimize.member import Member, Run
from pinnbio.optimize.objective import Objective
from pinnbio.problem.problem import Problem


def _scored(problem: Problem, seed: int) -> Member:
    """A start that the model file states stands, even where a fit would take it from the measurements."""
    model = problem.model
    stated = model.nominal_values()
    own = [
        name in problem.starts or slot in model.levels
        for name, (slot, _) in zip(model.parameters, model.origins, strict=True)
    ]
    values = np.where(own, problem.space.start, stated)
    try:
        score = Objective(problem).score(values[model.searched], rtol=1e-11)
    except SolverError as error:
        return Member(problem, seed, detail=str(error))
    return Member(problem, seed, "ok", parameters=values, score=score, value=score.nll)


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    return [_scored(problem, run.settings.seeds.first) for problem in problems]
