"""What a prediction is asked for: its groups, doses, conditions and times."""

from dataclasses import dataclass, replace

import numpy as np

from pinnbio.analysis.curves import CURVE_TIMES, along_axis, with_jumps
from pinnbio.errors import InputError
from pinnbio.model.spec import ModelSpec
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.shapes import Floats, grid_rows
from pinnbio.tasks.new_table import NewTable, planned_in
from pinnbio.tasks.scenario import combined
from pinnbio.tasks.settings import Prediction


@dataclass(frozen=True)
class Request:
    """One group of a fit, and what is to be predicted for it."""

    fitted: Problem
    estimates: Floats  # [P]
    planned: Problem | None = None  # its rows in a table of the times, conditions and inputs to predict for


def requests_in(table: NewTable | None, result: Result, measured: bool = False) -> list[Request]:
    """Pair each fitted group with its own rows of any table, or with all of them if the table names no groups."""
    if table is None:
        return [Request(problem, estimates) for problem, estimates in result.answers]
    planned_groups = planned_in(result.problem, table, measured)
    shared = [place for place, name in enumerate(result.problem.layout.each) if name in planned_groups[0].layout.each]

    answers_by_labels: dict[tuple[str, ...], list[tuple[Problem, Floats]]] = {}
    for problem, estimates in result.answers:
        labels = list(problem.labels.values())
        key = tuple(labels[place] for place in shared)
        answers_by_labels.setdefault(key, []).append((problem, estimates))

    requests = []
    for planned in planned_groups:
        key = tuple(planned.labels.values())
        if key not in answers_by_labels:
            raise InputError(f"The fit has no estimates for {planned.name}. Remove its rows, or correct its label.")
        requests += [Request(problem, estimates, planned) for problem, estimates in answers_by_labels[key]]
    return requests


def scenario_of(request: Request, wanted: Prediction) -> Problem:
    """Return the fitted problem with the doses and the inputs that the prediction is for."""
    problem = request.fitted
    planned = request.planned
    if planned and problem.model.spec.subjects and not problem.model.spec.records:
        problem = replace(problem, model=planned.model)  # which has the labels of the table's own subjects
    if planned and planned.doses is not None:
        if wanted.doses is not None:
            raise InputError("The table has dose records, and predict.doses gives doses too. Drop one of the two.")
        assert planned.model.spec.records is not None
        problem = replace(problem.with_schedules(planned.model.spec.records, planned.model.labels), doses=planned.doses)
    elif wanted.doses is not None:
        records = problem.model.spec.records
        if records and not (planned or problem.inputs):  # Nothing but their conditions tells the subjects apart now.
            problem = problem.with_schedules(records.model_copy(update={"schedules": []}), problem.model.labels)
        problem = replace(problem, doses=None)
        spec = problem.model.spec.model_dump(exclude_unset=True) | {"doses": wanted.doses}
        problem = problem.with_spec(ModelSpec.parse(spec, "predict.doses"))
    if planned:
        problem = replace(problem, inputs=planned.inputs)
    unfitted = np.setdiff1d(problem.model.searched, request.fitted.model.searched)
    if problem.model.spec.dosing and len(unfitted):
        name = list(problem.model.parameters)[unfitted[0]]
        raise InputError(f"These doses need '{name}', about which the fit says nothing. Fit a table with such doses.")
    return problem


def _rows(problem: Problem, request: Request, wanted: Prediction) -> tuple[Floats, Floats]:
    planned = request.planned
    known = (planned or problem).data.experiments
    experiments = combined(problem.model, known, wanted.conditions, "predict.conditions")
    if wanted.times:
        return grid_rows(np.unique(wanted.times), experiments)
    if planned and wanted.until is None and not wanted.conditions:
        rows = np.unique(np.column_stack([planned.data.conditions, planned.data.instants]), axis=0)
        return rows[:, -1], rows[:, :-1]
    if problem.model.spec.is_timeless and wanted.conditions:
        return grid_rows(np.array([problem.model.initial_time]), experiments)
    if problem.model.spec.is_timeless:
        return along_axis(problem)

    if wanted.until is not None:
        end = wanted.until
    elif planned:
        end = planned.data.times.max()
    else:
        end = problem.horizon
    times = np.linspace(problem.model.initial_time, end, CURVE_TIMES)
    return with_jumps(problem, request.estimates, times, experiments)


def rows_to_predict(problem: Problem, request: Request, wanted: Prediction) -> tuple[Floats, Floats]:
    """Return the time [R] and the conditions [R, C] of each row of the prediction."""
    time, conditions = _rows(problem, request, wanted)
    if time.min() < problem.model.initial_time:
        raise InputError(
            f"The time {time.min():g} lies before the initial time {problem.model.initial_time:g}. Choose later ones."
        )
    return time, conditions


def stated_times(time: Floats, sampled: Problem | None) -> Floats:
    """Return the times as a table states them. A sample that follows a dose at its time was solved an instant later."""
    if sampled is None:
        return time
    stated = dict(zip(sampled.data.instants.tolist(), sampled.data.time.tolist(), strict=True))
    return np.array([stated.get(instant, instant) for instant in time.tolist()])


def explain_failure(problem: Problem, request: Request, time: Floats, conditions: Floats) -> None:
    """Solve again for the observables alone, and pass the solver's reason for failing on to the user."""
    model = problem.model
    try:
        Sampler(problem, model.search, time, conditions).values(request.estimates[model.searched])
    except SolverError as error:
        whose = f" for {request.fitted.name}" if request.fitted.name else ""
        raise InputError(f"There is no prediction{whose}: {error}.") from None
