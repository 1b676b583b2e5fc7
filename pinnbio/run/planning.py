"""What a study will fit. Whatever can be refused is refused here, before any work or any file."""

from dataclasses import dataclass
from pathlib import Path

from pinnbio.analysis.lodo import Folds
from pinnbio.device import choose_device
from pinnbio.errors import InputError
from pinnbio.methods import METHODS
from pinnbio.problem.checks import check
from pinnbio.problem.groups import hold_out, split, with_starts
from pinnbio.problem.problem import Problem
from pinnbio.run.dry_run import check_doses, without_impossible
from pinnbio.settings import Settings

WORTH_A_GPU = 20_000  # members of pinn. With fewer, starting a GPU takes much of the time that it would save.


def _device(settings: Settings, groups: int) -> str:
    many = "pinn" in settings.methods and groups * settings.seeds.count >= WORTH_A_GPU
    wanted = settings.device == "cuda" or many or not all(METHODS[name].solved for name in settings.methods)
    return choose_device(settings.device if wanted else "cpu").name


@dataclass(frozen=True)
class Plan:
    problem: Problem
    settings: Settings
    device: str
    groups: list[Folds]
    remarks: list[list[str]]  # for each group
    skipped: list[str]  # why, for each group that cannot be fitted

    @classmethod
    def of(cls, problem: Problem, settings: Settings) -> "Plan":
        if METHODS[settings.method].fitted and not problem.model.search.parameters:
            raise InputError("No parameter affects an observable, so there is nothing to fit. Check the formulas.")
        for name in settings.methods:
            METHODS[name].check(problem)
        groups = split(problem)
        plan = cls(problem, settings, _device(settings, len(groups)), [], [], [])
        for group in with_starts(groups, Path(settings.starts)) if settings.starts else groups:
            try:
                check(group)
                check_doses(group)
                group, remarks = without_impossible(group)
                if remarks or settings.holdout:
                    check(group := hold_out(group, settings.holdout))
                plan.groups.append(Folds(group, settings.lodo or None))
                plan.remarks.append(remarks)
            except InputError as error:
                plan.skipped.append(f"Not fitted: {group.name}. {error}")
                if len(plan.skipped) == len(groups):
                    raise
        return plan
