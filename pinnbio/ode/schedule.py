"""The schedule of some experiments, as arrays: their samples, and the records of all that happens at a known time.

A record is a dose, a timed event, a corner of an input, a reset or a steady state. It has a kind, a rank, and a row of
numbers that begins with its time. A jump's record names a `Jump` of the equations, whose formulas say when it happens
and what it does, and may read the rest of the row as `Equations.record_columns`. Samples and records that share a time
are taken in the order of their ranks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sympy import Expr

from pinnbio.data.inputs import Signal
from pinnbio.model.equations import Equations, free_symbols
from pinnbio.ode.kernels.structs import CORNER, EARLIER_DOSE, INPUT_NUMBERS, JUMP, STEADY, Schedule
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, distinct_rows

# A reset cancels the doses whose ranks are lower than its own, from 0 up. That leaves out all that a model file gives.
CORNER_RANK = -3
STEADY_RANK = -2
EVENT_RANK = -1
SAMPLE_RANK = 0
DOSE_RANK = 2**40


@dataclass(frozen=True)
class Records:
    """Arrays over records."""

    kind: Ints
    jump: Ints  # a place among the equations' jumps, which their inputs follow
    rank: Ints
    numbers: Floats  # [records, width]

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> "Records":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.kind)


def record_width(equations: Equations) -> int:
    return 1 + max(len(equations.record_columns), INPUT_NUMBERS)


@lru_cache(maxsize=256)
def _model_records(equations: Equations, origin: float) -> Records:
    """Return the records of the model file's own doses and timed events, which every experiment has."""
    timed = [(place, jump) for place, jump in enumerate(equations.jumps) if jump.trigger is None]
    rows = [(EARLIER_DOSE, place, DOSE_RANK) for place, jump in timed if jump.steady]
    if rows:
        rows.insert(0, (STEADY, 0, STEADY_RANK))
    rows += [(JUMP, place, EVENT_RANK if jump.seen else DOSE_RANK) for place, jump in timed]
    kinds, jumps, ranks = np.array(rows, dtype=np.int64).reshape(-1, 3).T.copy()
    return Records(kinds, jumps, ranks, np.full((len(rows), record_width(equations)), origin))


def _corners(equations: Equations, place: int, signal: Signal) -> Records:
    """Return an input's records. Each has a time, a level, a slope, and the time from which that slope counts."""
    corners = np.flatnonzero(signal.is_corner)
    numbers = np.zeros((1 + len(corners), record_width(equations)))
    numbers[0, :2] = (-np.inf, signal.values[0])
    for column, values in enumerate([signal.times, signal.values, signal.slopes, signal.times]):
        numbers[1:, column] = values[corners]
    count = len(numbers)
    return Records(
        np.full(count, CORNER), np.full(count, len(equations.jumps) + place), np.full(count, CORNER_RANK), numbers
    )


def _records(problem: Problem, equations: Equations, conditions: Floats) -> Records:
    """Return the records of the experiment with these conditions [C]."""
    signals = problem.signals(conditions) if equations.inputs else []
    corners = [_corners(equations, place, signal) for place, signal in enumerate(signals)]
    return Records.joined([_model_records(equations, problem.model.initial_time), *corners])


@lru_cache(maxsize=256)
def _relative_states(equations: Equations, relative_outputs: tuple[Expr, ...]) -> Ints:
    relative = equations.magnified | free_symbols(relative_outputs)
    return np.array([state in relative for state in equations.states], dtype=np.int64)


def _is_relative(problem: Problem, equations: Equations) -> Ints:
    """Return 1 for each state that an output magnifies, or whose measurements may be as exact as it is small."""
    model = problem.model
    outputs = [
        output
        for output, observable in zip(model.search.outputs, model.spec.observables.values(), strict=False)
        if observable.logged or observable.sd_formula or (isinstance(observable.sd, str) and observable.sd != "pooled")
    ]
    return _relative_states(equations, tuple(outputs))


def _distinct_samples(experiment: Ints, time: Floats, rank: Ints) -> tuple[Ints, Ints]:
    """Return a row for each distinct sample, in the order in which they are taken, and each row's sample."""
    order = np.lexsort((rank, time, experiment))
    is_new = np.ones(len(order), dtype=bool)
    is_new[1:] = False
    for key in (experiment[order], time[order], rank[order]):
        is_new[1:] |= key[1:] != key[:-1]
    sample = np.empty(len(order), dtype=np.int64)
    sample[order] = is_new.cumsum() - 1
    return order[is_new], sample


def schedule_of(
    problem: Problem, equations: Equations, time: Floats, conditions: Floats, rank: Ints | None = None
) -> tuple[Schedule, Ints]:
    """Return the schedule of samples at these times [R] and conditions [R, C], and each row's sample in it."""
    model = problem.model
    experiments, experiment = distinct_rows(conditions)
    rank = np.full(len(time), SAMPLE_RANK) if rank is None else rank
    rows, sample = _distinct_samples(experiment, time, rank)
    own_records = [_records(problem, equations, one) for one in experiments]
    records = Records.joined(own_records or [_model_records(equations, model.initial_time)])
    counts = [len(own) for own in own_records]
    schedule = Schedule(
        experiments=len(experiments),
        origin=model.initial_time,
        time_scale=problem.horizon - model.initial_time,
        typical_size=problem.typical,
        is_relative=_is_relative(problem, equations),
        conditions=np.ascontiguousarray(experiments, dtype=float),
        binding=model.binding(equations, experiments),
        first_sample=experiment[rows].searchsorted(np.arange(len(experiments) + 1)),
        sample_time=time[rows].astype(float, copy=False),
        sample_rank=rank[rows],
        sample_experiment=experiment[rows],
        first_record=np.array([0, *counts]).cumsum(),
        most_records=max(counts, default=0),
        record_kind=records.kind,
        record_jump=records.jump,
        record_rank=records.rank,
        record_width=record_width(equations),
        record_numbers=records.numbers,
    )
    return schedule, sample
