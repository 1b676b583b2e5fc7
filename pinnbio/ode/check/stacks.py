"""SciPy's curves for many problems. Experiments that stop at the same times are stacked, and integrated as one.

Nearly all the cost of a small solve is Python's, in the calls of the rates, and a stack shares those calls.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnbio.data.doses import Doses
from pinnbio.ode.check.experiment import Experiment
from pinnbio.ode.check.system import CannotCheck, System, system_of
from pinnbio.ode.check.walk import observed_curves
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, places_by

LEAST_STACK = 12  # experiments. For fewer, NumPy's arrays are slower than Python's own numbers.
MOST_STACKED_STATES = 5000  # past which a stack saves no more time, and its banded Jacobian only grows


class Case(NamedTuple):
    """A problem at its parameters [P], with the rising times [T] and the experiments [E, C] to solve it at."""

    problem: Problem
    parameters: Floats
    times: Floats
    experiments: Floats


class _Solution:
    """A case with its observables [E, T, O], as its experiments are solved."""

    def __init__(self, case: Case) -> None:
        model = case.problem.model
        self.case = case
        self.system = system_of(model.search, model.initial_time)
        self.values = case.parameters[model.searched][model.binding(model.search, case.experiments)]  # [E, slots]
        self.curves = np.empty((len(case.experiments), len(case.times), len(model.observables)))
        self.has_failed = False
        self.steady_states: dict[tuple[float, ...], Floats] = {}


_Entry = tuple[_Solution, int]  # one of its experiments


def _regimen(doses: Doses) -> Hashable:
    """Return all that some dose records do, in a form that can be compared."""
    numbers = [doses.time, doses.state, doses.amount, doses.pace, doses.interval, doses.count, doses.reset]
    return np.column_stack([*numbers, doses.columns]).tobytes(), tuple(doses.route)


def _stack_of(entry: _Entry) -> Hashable:
    """Return a key that the experiments of one stack share."""
    solution, place = entry
    case = solution.case
    doses = case.problem.doses_in(case.experiments[place]) if case.problem.doses else None
    if not solution.system.can_stack or (doses is not None and doses.steady.any()):
        return entry
    return solution.system, case.times.tobytes(), None if doses is None else _regimen(doses)


def _experiment(entry: _Entry) -> Experiment:
    solution, place = entry
    case = solution.case
    experiment = Experiment.of(case.problem, solution.system, solution.values[place], case.experiments[place])
    return replace(experiment, steady_states=solution.steady_states)


def _solve_alone(entry: _Entry, careful: bool) -> None:
    solution, place = entry
    case = solution.case
    if solution.has_failed:
        return
    try:
        outputs = observed_curves(_experiment(entry), case.times, case.problem.typical, careful)
    except CannotCheck:
        solution.has_failed = True
    else:
        solution.curves[place] = outputs[:, : solution.curves.shape[2]]


def _solve_as_one(entries: Sequence[_Entry]) -> None:
    stack = replace(
        _experiment(entries[0]),
        parameters=np.array([solution.values[place] for solution, place in entries]),
        conditions=np.array([solution.case.experiments[place] for solution, place in entries]),
    )
    typical = np.array([solution.case.problem.typical for solution, _ in entries])
    first, _ = entries[0]
    outputs = observed_curves(stack, first.case.times, typical, careful=False)
    for (solution, place), own in zip(entries, outputs.swapaxes(0, 1), strict=True):
        solution.curves[place] = own[:, : solution.curves.shape[2]]


def _solve_stack(entries: Sequence[_Entry], system: System) -> None:
    """Solve experiments that can be stacked. A stack that fails or is too large is halved."""
    if len(entries) < LEAST_STACK:
        for entry in entries:
            _solve_alone(entry, careful=False)
        return
    if len(entries) * len(system.equations.states) <= MOST_STACKED_STATES:
        with suppress(CannotCheck):
            _solve_as_one(entries)
            return
    middle = len(entries) // 2
    _solve_stack(entries[:middle], system)
    _solve_stack(entries[middle:], system)


def independent_curves(cases: Sequence[Case], careful: bool = False) -> list[Floats]:
    """Return each case's observables [E, T, O], which are NaN throughout if SciPy finds no solution.

    A `careful` solution is slower. It follows states down to 1e-100 of their size, from where they may grow back.
    """
    solutions = [_Solution(case) for case in cases]
    entries = [(solution, place) for solution in solutions for place in range(len(solution.curves))]
    if careful:
        for entry in entries:
            _solve_alone(entry, careful)
    else:
        for places in places_by(map(_stack_of, entries)).values():
            first, _ = entries[places[0]]
            _solve_stack([entries[place] for place in places], first.system)
    for solution in solutions:
        if solution.has_failed:
            solution.curves[:] = np.nan
    return [solution.curves for solution in solutions]
