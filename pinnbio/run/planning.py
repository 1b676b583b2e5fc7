"""What a run will fit. Whatever can be refused is refused here, before any work or any file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pinnbio.analysis.findings import Finding
from pinnbio.analysis.lodo import Folds
from pinnbio.device import choose_device
from pinnbio.errors import InputError
from pinnbio.methods import METHODS
from pinnbio.mlp.regression import can_train
from pinnbio.optimize.units import with_units
from pinnbio.population.checks import check_settings, check_stated, check_subjects
from pinnbio.problem.checks import check
from pinnbio.problem.groups import hold_out, split, with_starts
from pinnbio.problem.problem import Problem
from pinnbio.run.dry_run import check_doses, may_shrink_at_zero, without_impossible
from pinnbio.settings import Settings

WORTH_A_GPU = 500  # members of nn that the kernels could train. With fewer, a GPU takes too long to start.


def _device(settings: Settings, groups: Sequence[Problem]) -> str:
    """Return the device of a run. Unasked, pinn gets no GPU, which would take only a part of its work, on one core."""
    methods = settings.methods
    are_many = len(groups) * settings.seeds.count >= WORTH_A_GPU
    for_nn = "nn" in methods and (are_many or not all(can_train(group, settings.nn) for group in groups))
    may_use_gpu = settings.device == "cuda" or "paper" in methods or for_nn
    return choose_device(settings.device if may_use_gpu else "cpu").name


def _prepared(group: Problem, settings: Settings, drops_zeros: bool) -> tuple[Folds, list[Finding]]:
    """Return a group as it will be fitted, with what was found on the way, or raise why it cannot be fitted."""
    check(group)
    if group.layout.is_population:
        check_subjects(group, METHODS[settings.method].fitted)
    check_doses(group)
    group, findings = without_impossible(group, drops_zeros)
    if findings or settings.holdout:
        group = hold_out(group, settings.holdout)
        check(group)
    return Folds(with_units(group), settings.lodo or None), findings


@dataclass(frozen=True)
class Skipped:
    """A group that cannot be fitted."""

    problem: Problem
    reason: str
    place: int  # the number of fitted groups that come before it in the table


@dataclass(frozen=True, eq=False)
class Plan:
    problem: Problem
    settings: Settings
    device: str
    groups: list[Folds] = field(default_factory=list)
    findings: list[list[Finding]] = field(default_factory=list)  # for each of the groups
    skipped: list[Skipped] = field(default_factory=list)

    @classmethod
    def of(cls, problem: Problem, settings: Settings, rivals: Sequence[Problem] = ()) -> "Plan":
        """Plan the fit of every group that can be fitted. Only if there is none is a group's fault an error.

        A model that will be ranked against `rivals` leaves out the exact zeros that any of them has to.
        """
        if METHODS[settings.method].fitted and not problem.model.search.parameters:
            raise InputError("No parameter affects an observable, so there is nothing to fit. Check the formulas.")
        if settings.figures.colour_by is not None:  # A wrong name is refused now, and not after the fit.
            problem.table.column(settings.figures.colour_by, "figures.colour_by")
        check_settings(problem, settings)
        if problem.layout.is_population:  # No other method fits a population in another way.
            settings = settings.model_copy(update={"baselines": []})
        if problem.layout.is_population and not METHODS[settings.method].fitted and not settings.starts:
            check_stated(problem.model)
        for name in settings.methods:
            METHODS[name].check(problem)
        groups = split(problem)
        if settings.starts:
            groups = with_starts(groups, Path(settings.starts))
        plan = cls(problem, settings, _device(settings, groups))
        drops_zeros = METHODS[settings.method].fitted and any(map(may_shrink_at_zero, [problem, *rivals]))
        for group in groups:
            try:
                folds, findings = _prepared(group, settings, drops_zeros)
            except InputError as error:
                plan.skipped.append(Skipped(group, str(error), len(plan.groups)))
                if len(plan.skipped) == len(groups):
                    raise
            else:
                plan.groups.append(folds)
                plan.findings.append(findings)
        return plan

    def fitted_groups(self) -> list[Problem]:
        return [folds.problem for folds in self.groups]
