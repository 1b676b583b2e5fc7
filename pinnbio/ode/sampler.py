"""A model's outputs at scattered points: the measurements, or a grid of times and experiments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from pinnbio.compiled.rows import run_rows
from pinnbio.data.inputs import with_inputs
from pinnbio.model.equations import Equations
from pinnbio.ode.failures import solver_error
from pinnbio.ode.formulas import SolverError, formulas_of
from pinnbio.ode.kernels import status
from pinnbio.ode.kernels.batch import Solves, Timings, solve_rows, time_rows
from pinnbio.ode.kernels.structs import JUMP, Schedule
from pinnbio.ode.schedule import Records, schedule_of
from pinnbio.ode.system import system_of
from pinnbio.ode.timetable import Timetable, timetable_of
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, grid_rows

TOLERANCE = 1e-9  # of all that is reported
SMALL_BATCH = 2000  # rows times samples times states, below which other threads cost more than they save


@dataclass(frozen=True)
class Solutions:
    """The outputs for many sets of parameters [B]. Those of a set that could not be solved are NaN."""

    values: Floats  # [B, R, outputs]
    derivatives: Floats  # [B, R, outputs, slots], where there are no slots unless slopes were given
    failures: Floats  # [B, FAILURE_NUMBERS]
    steps: Ints


@lru_cache(maxsize=128)
def _seeing_states(equations: Equations) -> Equations:
    return replace(equations, outputs=equations.states)


def _solved(
    equations: Equations, schedules: Sequence[Schedule], owner: Ints, p: Floats, slope: Floats | None, rtol: float
) -> tuple[Floats, Floats, Ints]:
    """Solve for each set of parameters [B] on the schedule that is its `owner`.

    Return the kernels' results [B, samples, outputs, stride], the failures and the steps. What failed is NaN.
    """
    struct = system_of(equations, sensitivities=slope is not None).struct
    count = len(p)
    samples = max(len(np.asarray(schedule.sample_time)) for schedule in schedules)
    results = np.zeros((count, samples, struct.output_count, struct.stride))
    failures = np.zeros((count, status.FAILURE_NUMBERS))
    steps = np.zeros(count, dtype=np.int64)
    job = Solves(
        system=struct,
        schedules=schedules,
        schedule_of_row=owner,
        tolerance=rtol,
        values=np.ascontiguousarray(p, dtype=float),
        slopes=np.ascontiguousarray(p if slope is None else slope, dtype=float),
        results=results.reshape(count, samples * struct.output_count * struct.stride),
        failures=failures,
        steps=steps,
    )
    run_rows(solve_rows, job, count, is_small=count == 1 or count * samples * struct.states < SMALL_BATCH)
    results[failures[:, 0] != status.OK] = np.nan
    return results, failures, steps


class Sampler:
    """Every output of `equations` at the rows `time` [R] and `conditions` [R, C].

    Parameters `p` are those of the model that the equations take, in the model's order. A result depends on its
    arguments alone. The methods that take one set of parameters raise `SolverError` where the solver fails.
    """

    def __init__(self, problem: Problem, equations: Equations, time: Floats, conditions: Floats) -> None:
        self.equations = equations
        self.time = time
        self.conditions = conditions
        self.schedule, self.sample = schedule_of(problem, equations, time, conditions)
        self.experiments = np.asarray(self.schedule.conditions)
        self._model = problem.model
        self._signals = [problem.signals(one) for one in self.experiments] if equations.inputs else []

    @classmethod
    def grid(cls, problem: Problem, equations: Equations, times: Floats, experiments: Floats) -> "Sampler":
        """Return a sampler whose rows reshape to [E, T]."""
        return cls(problem, equations, *grid_rows(times, experiments))

    @cached_property
    def experiment(self) -> Ints:
        """Each row's place [R] among the `experiments`."""
        return np.asarray(self.schedule.sample_experiment)[self.sample]

    @cached_property
    def binding(self) -> Ints:
        """Which parameter fills each slot [R, slots]."""
        return np.asarray(self.schedule.binding)[self.experiment]

    def error(self, failure: Floats) -> SolverError:
        return solver_error(self._model, self.equations, self.experiments, failure)

    def _solve(self, equations: Equations, p: Floats, slope: Floats | None, rtol: float) -> Solutions:
        owner = np.zeros(len(p), dtype=np.int64)
        results, failures, steps = _solved(equations, [self.schedule], owner, p, slope, rtol)
        results = results.take(self.sample, axis=1)
        columns = system_of(equations, sensitivities=slope is not None).columns
        return Solutions(results[..., 0], results.take(columns, axis=-1), failures, steps)

    def _solve_one(self, equations: Equations, p: Floats, slope: Floats | None, rtol: float) -> Solutions:
        solutions = self._solve(equations, p[None], None if slope is None else slope[None], rtol)
        if solutions.failures[0, 0] != status.OK:
            raise self.error(solutions.failures[0])
        return solutions

    def batch(self, p: Floats, slope: Floats | None = None, rtol: float = TOLERANCE) -> Solutions:
        """Solve for many sets of parameters [B, parameters] on all cores, with derivatives if they have slopes."""
        return self._solve(self.equations, p, slope, rtol)

    def derivatives_at(self, p: Floats, slope: Floats, rtol: float, places: tuple[Ints, Ints, Ints]) -> Floats:
        """Return `batch(p, slope, rtol).derivatives[places]` without copying the others, which may be far more."""
        sets, rows, outputs = places
        results, _, _ = _solved(self.equations, [self.schedule], np.zeros(len(p), dtype=np.int64), p, slope, rtol)
        columns = system_of(self.equations, sensitivities=True).columns
        return results[sets, self.sample[rows], outputs].take(columns, axis=-1)

    def values(self, p: Floats, rtol: float = TOLERANCE) -> Floats:
        """Return the outputs [R, outputs]."""
        return self._solve_one(self.equations, p, None, rtol).values[0]

    def states(self, p: Floats, rtol: float = TOLERANCE) -> Floats:
        """Return the states [R, X]."""
        return self._solve_one(_seeing_states(self.equations), p, None, rtol).values[0]

    def linearise(self, p: Floats, slope: Floats, rtol: float = TOLERANCE) -> tuple[Floats, Floats]:
        """Return the outputs, and their derivatives [R, outputs, slots] by coordinates in which d p / d q = `slope`."""
        solutions = self._solve_one(self.equations, p, slope, rtol)
        return solutions.values[0], solutions.derivatives[0]

    def by_parameter(self, derivatives: Floats, count: int) -> Floats:
        """Turn derivatives [rows, ..., slots] of the first rows into those by all `count` parameters."""
        if count == derivatives.shape[-1]:
            return derivatives
        spread_out = np.zeros((*derivatives.shape[:-1], count))
        places = self.binding[: len(derivatives)].reshape(len(derivatives), *[1] * (derivatives.ndim - 2), -1)
        np.put_along_axis(spread_out, places, derivatives, axis=-1)
        return spread_out

    @cached_property
    def _arguments(self) -> Floats:
        """Each row's conditions and inputs [R, C + inputs]."""
        if not self._signals:
            return self.conditions
        arguments = np.empty((len(self.time), len(self.equations.conditions)))
        for experiment, signals in enumerate(self._signals):
            rows = self.experiment == experiment
            arguments[rows] = with_inputs(self.experiments[experiment], signals, self.time[rows])
        return arguments

    def initial(self, p: Floats) -> Floats:
        """Return each row's initial states [R, X], by their formulas alone."""
        blank = np.zeros((len(self.time), len(self.equations.states)))
        formulas = formulas_of(self.equations, self.equations.initial)
        return formulas(self._model.initial_time, blank, p[self.binding], self._arguments)

    def outputs(self, states: Floats, p: Floats) -> Floats:
        """Return the outputs [R, outputs] at any states [R, X], by their formulas alone."""
        return formulas_of(self.equations, self.equations.outputs)(self.time, states, p[self.binding], self._arguments)

    @cached_property
    def _finite_samples(self) -> list[Floats]:
        """Each experiment's initial time, then its finite samples."""
        first_sample = np.asarray(self.schedule.first_sample)
        samples = np.split(np.asarray(self.schedule.sample_time), first_sample[1:-1])
        return [np.append(self.schedule.origin, times[np.isfinite(times)]) for times in samples]

    def _timed_records(self, p: Floats) -> list[tuple[Records, Floats]]:
        """Return each experiment's records, with their first times, periods and counts [records, 3]."""
        schedule = self.schedule
        first_record = np.asarray(schedule.first_record)
        samples = self._finite_samples
        timings = np.zeros((first_record[-1], 3))
        failures = np.zeros((len(samples), status.FAILURE_NUMBERS))
        system = system_of(self.equations, sensitivities=False)
        job = Timings(
            system=system.struct,
            schedule=schedule,
            values=np.ascontiguousarray(p, dtype=float),
            ends=np.array([times[-1] for times in samples]),
            timings=timings,
            failures=failures,
        )
        run_rows(time_rows, job, len(samples), is_small=True)
        if failures[:, 0].any():
            raise self.error(failures[failures[:, 0].argmax()])
        arrays = (schedule.record_kind, schedule.record_jump, schedule.record_rank, schedule.record_numbers)
        records = Records(*map(np.asarray, arrays))
        return [(records[own], timings[own]) for own in map(slice, first_record[:-1], first_record[1:])]

    def timings(self, p: Floats) -> list[tuple[Floats, Ints]]:
        """Return each experiment's records of timed jumps.

        They are given by their first times, periods and counts [records, 3], and their places in `equations.jumps`.
        """
        return [(timings[own.kind == JUMP], own.jump[own.kind == JUMP]) for own, timings in self._timed_records(p)]

    def timetables(self, p: Floats) -> list[Timetable]:
        """Return all that happens to the states at a known time in each experiment, up to its last finite sample."""
        timed = zip(self._timed_records(p), self._finite_samples, strict=True)
        return [timetable_of(records, timings, samples) for (records, timings), samples in timed]

    def jumps(self, p: Floats) -> list[tuple[Floats, Ints]]:
        """Return the times of each experiment's timetable, and the kinds of record that act at them."""
        return [(timetable.time, timetable.records.kind) for timetable in self.timetables(p)]


def values_of_each(samplers: Sequence[Sampler], p: Sequence[Floats], rtol: float = TOLERANCE) -> list[Floats | None]:
    """Return each sampler's outputs [R, outputs] at its own parameters, or None where the solver fails.

    The samplers share their equations, and are solved as one batch.
    """
    values = np.zeros((len(p), max(map(len, p))))
    for row, own in enumerate(p):
        values[row, : len(own)] = own
    schedules = [sampler.schedule for sampler in samplers]
    results, failures, _ = _solved(samplers[0].equations, schedules, np.arange(len(p)), values, None, rtol)
    solved = zip(samplers, results[..., 0], (failures[:, 0] == status.OK).tolist(), strict=True)
    return [outputs.take(sampler.sample, axis=0) if is_solved else None for sampler, outputs, is_solved in solved]
