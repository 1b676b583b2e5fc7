"""What a study will fit. Whatever can be refused is refused here, before any work or any file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pinnbio.analysis.lodo import Folds
from pinnbio.errors import InputError
from pinnbio.methods import METHODS
from pinnbio.problem.checks import check
from pinnbio.problem.equations import free_symbols
from pinnbio.problem.groups import hold_out, split, with_starts
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.solver.formulas import SolverError
from pinnbio.solver.sampler import Sampler


def _first_jumps(problem: Problem) -> np.ndarray:
    """The time [R] of the first dose or event in each measurement's experiment, where no parameter moves it."""
    model, data = problem.model, problem.data
    first, search = np.full(len(data), model.initial_time), model.search
    if search.jumps and not free_symbols(part for jump in search.jumps for part in jump.timing) & {
        *search.parameters,
        *search.states,
    }:
        for block, course in Sampler(problem, search, data.time, data.setting).courses(problem.searched.start):
            try:
                first[block.rows] = min(course.timetable(block.times[np.isfinite(block.times)]), default=np.inf)
            except SolverError as error:
                raise InputError(f"The doses cannot be given: {error}. Check them and their columns.") from None
    return first


def _without_impossible(problem: Problem) -> tuple[Problem, list[str]]:
    """Before anything has happened, a model may be 0 whatever its parameters. On a log scale, that fits no value."""
    data, space = problem.data, problem.searched
    early = (data.time <= _first_jumps(problem)) & problem.noise.logged & (not problem.model.full.before)
    if not early.any():
        return problem, []
    sampler = Sampler(problem, problem.model.search, *data[early].places)
    try:
        values = [data[early].pick(sampler.values(space.values(space.centre + shift))) for shift in (0, 0.3)]
    except SolverError:
        return problem, []
    early[early] = ~np.any(values, axis=0)
    note = f"Left out {early.sum()} measurement(s) where the model must be 0, which no noise on a log scale explains."
    return (replace(problem, data=data[~early]), [note]) if early.any() else (problem, [])


@dataclass(frozen=True)
class Plan:
    problem: Problem
    settings: Settings
    groups: list[Folds]
    remarks: list[list[str]]  # for each group
    skipped: list[str]  # why, for each group that cannot be fitted

    @classmethod
    def of(cls, problem: Problem, settings: Settings) -> "Plan":
        if METHODS[settings.method].fitted and not problem.model.search.parameters:
            raise InputError("No parameter affects an observable, so there is nothing to fit. Check the formulas.")
        for name in settings.methods:
            METHODS[name].check(problem)
        if settings.device == "cuda":
            from pinnbio.device import choose_device

            choose_device(settings.device)
        plan, groups = cls(problem, settings, [], [], []), split(problem)
        for group in with_starts(groups, Path(settings.starts)) if settings.starts else groups:
            try:
                check(group)
                group, remarks = _without_impossible(group)
                if remarks or settings.holdout:
                    check(group := hold_out(group, settings.holdout))
                plan.groups.append(Folds(group, settings.lodo or None))
                plan.remarks.append(remarks)
            except InputError as error:
                plan.skipped.append(f"Not fitted: {group.name}. {error}")
                if len(plan.skipped) == len(groups):
                    raise
        return plan
