"""The way through: from a problem to members, and from members to a result."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.group import GroupResult
from pinnbio.analysis.lodo import Folds
from pinnbio.device import choose_device
from pinnbio.errors import InputError
from pinnbio.methods import METHODS
from pinnbio.methods.member import Member
from pinnbio.problem.groups import hold_out, split, with_starts
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings

Progress = Callable[[str, float], None]  # hears a method's name and a share of that method's work


class _Table:
    """The groups' tables of one name, stacked, each row after its group's labels."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, result: "Result", _: type) -> pd.DataFrame:
        parts = [getattr(group, self._name) for group in result.groups]
        table = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        labels = pd.DataFrame([group.problem.labels for group in result.groups], index=range(len(parts)))
        labels = labels.loc[labels.index.repeat(list(map(len, parts)))].reset_index(drop=True)
        labels = labels.rename(columns=lambda name: f"each.{name}" if name in table else name)
        result.__dict__[self._name] = table = pd.concat([labels, table], axis=1)
        return table


@dataclass
class Result:
    """A finished study. Its tables are those of a run's folder, and each is computed when it is first read."""

    problem: Problem
    settings: Settings
    device: str
    groups: list[GroupResult]  # one, unless the problem has `each`
    skipped: list[str]  # why, for each group that could not be fitted

    parameters = _Table()
    metrics = _Table()
    members = _Table()
    lodo = _Table()
    predictions = _Table()
    dose_response = _Table()
    residuals = _Table()
    ensemble = _Table()
    history = _Table()
    snapshots = _Table()

    @property
    def has_answer(self) -> bool:
        return any(group.answer for group in self.groups)

    @cached_property
    def notes(self) -> list[str]:
        """What to distrust. Groups with the same note, but for its numbers, share a line."""
        if not self.problem.layout.each:
            return self.groups[0].notes
        alike: dict[str, list[str]] = {}
        for group in self.groups:
            for note in group.notes:
                alike.setdefault(re.sub(r"\b\d[\d.e+-]*", "", note), []).append(f"{group.problem.name}: {note}")
        counted = [f"In {len(notes)} of {len(self.groups)} groups, such as {notes[0]}" for notes in alike.values()]
        return [*self.skipped, *counted]


def plan(problem: Problem, settings: Settings) -> tuple[list[Folds], list[str]]:
    """Each group with its folds, and why any group is skipped. Whatever can be refused is refused here."""
    choose_device(settings.device)
    groups, planned, skipped = split(problem), [], []
    for group in with_starts(groups, Path(settings.starts)) if settings.starts else groups:
        try:
            group = hold_out(group, settings.holdout)
            group.check()
            planned.append(Folds(group, settings.lodo or None))
        except InputError as error:
            skipped.append(f"Not fitted: {group.name}. {error}")
            if len(skipped) == len(groups):
                raise
    return planned, skipped


def fit(problem: Problem, settings: Settings | None = None, progress: Progress = lambda *_: None) -> Result:
    """Fit the main method and the baselines, each to every group and fold in one batch."""
    settings = settings or Settings()
    planned, skipped = plan(problem, settings)
    groups = [GroupResult(folds.problem, settings, folds) for folds in planned]
    for name in settings.methods:
        method, began = METHODS[name], time.perf_counter()
        parts = [[folds.problem, *(folds.compared if method.solved else folds.all)] for folds in planned]
        members: dict[Problem, list[Member]] = {one: [] for part in parts for one in part}
        for member in method.fit(list(members), settings, partial(progress, name)):
            members[member.problem].append(member)
        seconds, min_r2 = time.perf_counter() - began, settings.paper.min_r2 if name == "paper" else None
        for group, part in zip(groups, parts, strict=True):
            group.fits[name], *rest = (Ensemble(method, members[one], min_r2) for one in part)
            group.fold_fits.extend(rest)
            group.seconds[name] = seconds / len(groups)
    return Result(problem, settings, choose_device(settings.device).type, groups, skipped)
