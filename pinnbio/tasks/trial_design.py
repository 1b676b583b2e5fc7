"""The design of a simulated trial: its new subjects, and when and under what each of them is sampled."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import axis_of
from pinnbio.data.measurements import Measurements
from pinnbio.data.values import stated_sd
from pinnbio.errors import InputError
from pinnbio.population.arms import Arms
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints, distinct_rows, rows_of
from pinnbio.tasks.scenario import combined
from pinnbio.tasks.settings import Simulation
from pinnbio.tasks.simulate import blank_measurements, check_row_count


@dataclass(frozen=True)
class Trial:
    """`data` has a blank measurement of every observable in each sample, with the observable varying fastest.

    Its subjects are the new ones, counted from 0. Only the measurements that are `taken` belong to the design.
    """

    data: Measurements
    taken: Flags
    changed: list[str]  # the conditions whose levels the plan gives


def stated_scales(study: Problem, lines: Ints) -> Floats:
    """Return the scales [lines, O] of the noise that the model file or the table's columns state, or else NaN."""
    scales = np.full((len(lines), len(study.model.observables)), np.nan)
    for place, (name, observable) in enumerate(study.model.spec.observables.items()):
        header = observable.noise_column
        if header is None or study.table.find(header) is not None:
            scales[:, place] = stated_sd(study.table, name, observable, pd.Index(lines))
    return scales


def _own_samples(study: Problem, is_measured: bool) -> Trial:
    """Return the study's own design. If it is not `measured`, each of its rows samples every observable."""
    data = study.data
    count = len(study.model.observables)
    keys = np.column_stack([data.subject, data.conditions, data.instants])
    _, alike = distinct_rows(np.column_stack([keys, data.observable]))
    order = alike.argsort(kind="stable")
    repeat = np.empty(len(data), dtype=np.intp)  # which tells measurements apart that are alike in all else
    repeat[order] = np.arange(len(data)) - alike[order].searchsorted(alike[order])
    _, first, sample = np.unique(np.column_stack([keys, repeat]), axis=0, return_index=True, return_inverse=True)

    samples = data[first.repeat(count)]
    blank = Measurements.blank(samples.time, samples.conditions, np.tile(np.arange(count), len(first)))
    places = sample.ravel() * count + data.observable
    blank.sd[places] = data.sd
    blank.since[places] = data.since
    if not is_measured:
        blank.sd[:] = stated_scales(study, samples.line[::count]).ravel()
    taken = np.full(len(blank), not is_measured)
    taken[places] = True
    return Trial(replace(blank, subject=samples.subject, order=samples.order), taken, [])


def _on_grid(study: Problem, times: Floats) -> Trial:
    """Return the design in which each of the study's subjects is sampled at these times in each of its experiments."""
    pairs, _ = distinct_rows(np.column_stack([study.data.subject, study.data.conditions]))
    blank = blank_measurements(study.model, times, pairs[:, 1:])
    subject = pairs[:, 0].astype(np.intp).repeat(len(times) * len(study.model.observables))
    return Trial(replace(blank, subject=subject), np.ones(len(blank), dtype=bool), [])


def _patterns(study: Problem, design: Trial, count: int | None) -> list[Ints]:
    """Return the rows of the design that each new subject follows. The study's arms keep their shares."""
    codes, subject = np.unique(design.data.subject, return_inverse=True)
    by_subject = rows_of(subject)
    if count is None or count == len(codes):
        return by_subject
    arm = np.zeros(len(codes), dtype=np.intp)
    arm[codes.searchsorted(study.data.subject)] = Arms(study, axis_of(study)).arm[study.data.experiment]
    evenly = ((np.arange(count) + 0.5) * len(codes) / count).astype(int)
    return [by_subject[place] for place in arm.argsort(kind="stable")[evenly]]


def _subject_count(study: Problem, plan: Simulation) -> int | None:
    """Return how many subjects each arm of the plan has, or None for as many as the study has."""
    counts = list(plan.subjects.values())
    if len(counts) > 1:
        raise InputError("A population's simulate.subjects is one column with a count, as in simulate.subjects.id=50.")
    if not counts and not study.account.subjects:
        raise InputError(
            "A model with random effects needs subjects to draw. Add simulate.subjects.id=50, or a table of the "
            "design with data=PATH.csv subjects=COLUMN."
        )
    return counts[0] if counts else None


def _level_sets(study: Problem, plan: Simulation) -> tuple[list[str], list[Floats]]:
    """Return the conditions that the plan sets, and for each arm the levels [n, conditions] that a subject has.

    A subject goes through all occasions, and all doses of a dose response. Any other level has subjects of its own.
    """
    model = study.model
    names = list(plan.conditions)
    within = [name for name in names if name in model.spec.occasion_columns or name == axis_of(study)]
    if within and study.doses:
        raise InputError(
            f"The table gives the doses, so it must give {within[0]} too. Drop simulate.conditions.{within[0]}."
        )
    combined(model, study.data.experiments[:1], plan.conditions, "simulate.conditions")  # which refuses wrong levels
    between = [name for name in names if name not in within]
    columns = [model.condition(name) for name in names]
    sets = []
    for levels in product(*(plan.conditions[name] for name in between)):
        own = plan.conditions | {name: [level] for name, level in zip(between, levels, strict=True)}
        sets.append(combined(model, study.data.experiments[:1], own, "simulate.conditions")[:, columns])
    return names, sets


def trial_of(study: Problem, plan: Simulation, times: Floats | None, is_measured: bool) -> Trial:
    """Return the trial whose subjects are treated like the study's, but for the plan's conditions and any `times`."""
    names, level_sets = _level_sets(study, plan)
    columns = [study.model.condition(name) for name in names]
    if names:  # Experiments that differ only in what the plan sets would be repeats of each other.
        data = study.data
        others = np.column_stack([data.subject, np.delete(data.conditions, columns, axis=1)])
        _, first, group = np.unique(others, axis=0, return_index=True, return_inverse=True)
        is_kept = data.experiment == data.experiment[first][group.ravel()]
        study = replace(study, data=data[is_kept])
    design = _own_samples(study, is_measured) if times is None else _on_grid(study, times)
    count = _subject_count(study, plan)
    samples_each = len(design.data) / len(study.model.observables) / len(np.unique(design.data.subject))
    if count:
        check_row_count(count * samples_each * sum(map(len, level_sets)))

    patterns = _patterns(study, design, count)
    rows = []
    levels = []
    for level_set, pattern in product(level_sets, patterns):
        rows.append(np.tile(pattern, len(level_set)))
        levels.append(level_set.repeat(len(pattern), axis=0))
    every_row = np.concatenate(rows)
    data = design.data[every_row]
    data.conditions[:, columns] = np.concatenate(levels)
    subject = np.arange(len(rows)).repeat(list(map(len, rows)))
    return Trial(replace(data, subject=subject), design.taken[every_row], names)
