"""The way through: from a problem to members, and from members to a result."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import pandas as pd

from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.functions import smoothed
from pinnbio.analysis.group import Group
from pinnbio.analysis.lodo import Folds
from pinnbio.analysis.rows import labelled, stacked
from pinnbio.analysis.tables import COLUMNS, member_section
from pinnbio.checkpoints import Checkpoints
from pinnbio.methods import METHODS
from pinnbio.methods.member import Member, Run
from pinnbio.methods.search import is_heavy
from pinnbio.parallel import spread
from pinnbio.planning import Plan
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.settings import Settings
from pinnbio.solver.integrate import compile_rates

Progress = Callable[[str, float], None]  # hears a stage's name and a share of that stage's work
Findings = dict[str, Any]

CHUNK = 250  # groups and folds whose members are held at once, and between two checkpoints
MANY_GROUPS = 2000  # past which a run keeps no networks, histories or profiles, and fewer curves


def _members(name: str, problems: Sequence[Problem], run: Run) -> list[list[Member]]:
    """For each problem. The main method's best member chooses how smooth an unknown function is."""
    members = [list(own) for _, own in groupby(METHODS[name].fit(problems, run), lambda member: member.problem)]
    return smoothed(members) if run.widen and problems[0].model.functions and METHODS[name].fitted else members


def study_chunk(
    plan: Plan, chunk: Sequence[Folds], key: str, progress: Progress, checkpoints: Checkpoints
) -> list[Findings]:
    """Each method fits every group and fold of the chunk in one batch. Then each group is judged."""
    settings, seconds = plan.settings, dict[str, float]()
    ensembles: list[dict[str, list[Ensemble]]] = [{} for _ in chunk]  # on all the data, then on each fold
    used: dict[tuple[int, str], Problem] = {}  # with the smoothness that the main method chose
    for name in settings.methods:
        method, began = METHODS[name], time.perf_counter()
        jobs = [
            (place, used.get((place, one.fold), one))
            for place, folds in enumerate(chunk)
            for one in (folds.problem, *folds.problems(method.solved))
        ]
        run = Run(settings, partial(progress, name), checkpoints, f"{key}-{name}", widen=name == settings.method)
        for (place, _), members in zip(jobs, _members(name, [problem for _, problem in jobs], run), strict=True):
            ensemble = Ensemble(method, members, settings.paper.min_r2 if name == "paper" else None)
            ensembles[place].setdefault(name, []).append(ensemble)
            used[place, ensemble.problem.fold] = ensemble.problem
        seconds[name] = (time.perf_counter() - began) / len(chunk)

    def judge(place: int) -> Findings:
        fits, folds = (
            {name: own[0] for name, own in ensembles[place].items()},
            [one for own in ensembles[place].values() for one in own[1:]],
        )
        return Group(settings, chunk[place], fits, folds).findings(seconds, brief=len(plan.groups) > MANY_GROUPS)

    findings = []
    for found in spread(judge, range(len(chunk)), partial(compile_rates, plan.problem.model.search)):
        findings.append(found)
        progress("limits", 1 / len(chunk))
    return findings


def _merged_notes(plan: Plan, notes: Sequence[Sequence[str]]) -> list[str]:
    """Groups whose notes begin alike share a line."""
    if not plan.problem.layout.each:
        return list(notes[0])
    alike: dict[str, list[str]] = {}
    for folds, own in zip(plan.groups, notes, strict=True):
        for note in own:
            alike.setdefault(" ".join(re.findall(r"[^\W\d]+", note)[:5]), []).append(f"{folds.problem.name}: {note}")
    return [*plan.skipped, *(f"In {len(own)} of {len(plan.groups)} groups, such as {own[0]}" for own in alike.values())]


def assemble(plan: Plan, chunks: Iterable[Sequence[Findings]]) -> Result:
    """`chunks` hold the findings of the plan's groups in order. Each becomes compact tables before the next is made."""
    frames: dict[str, list[pd.DataFrame]] = {name: [] for name in COLUMNS}
    notes: list[list[str]] = []
    networks, answered = dict[str, Any](), False
    for chunk in chunks:
        labels = [folds.problem.labels for folds in plan.groups[len(notes) : len(notes) + len(chunk)]]
        for name, columns in COLUMNS.items():
            parts = [
                labelled(part, own) for found, own in zip(chunk, labels, strict=True) for part in found["tables"][name]
            ]
            frames[name].append(stacked(parts, list(labelled(dict.fromkeys(columns), labels[0]))))
        for found in chunk:
            networks |= {f"{len(notes)}/{name}": array for name, array in found["networks"].items()}
            notes.append([*plan.remarks[len(notes)], *found["notes"]])
            answered |= found["answered"]
    tables = {
        name: pd.concat([one for one in own if len(one)] or own[:1], ignore_index=True) for name, own in frames.items()
    }
    members, count = tables["members"], len(plan.problem.layout.each)
    tables["members"] = members[[*members.columns[:count], *sorted(members.columns[count:], key=member_section)]]
    device = (
        "cuda"
        if "torch" in sys.modules and plan.settings.device != "cpu" and sys.modules["torch"].cuda.is_initialized()
        else "cpu"
    )
    return Result(plan.problem, plan.settings, device, tables, _merged_notes(plan, notes), networks, answered)


def carry_out(plan: Plan, progress: Progress = lambda *_: None, checkpoints: Checkpoints | None = None) -> Result:
    kept, costly = checkpoints or Checkpoints(), bool(plan.problem.model.functions) or is_heavy(plan.groups[0].problem)
    size = max(CHUNK // (1 + len(plan.groups[0].held)) // (10 if costly else 1), 4)

    def findings(first: int) -> list[Findings]:
        chunk, key = plan.groups[first : first + size], f"groups{first}"

        def advance(stage: str, share: float) -> None:
            progress(stage, share * len(chunk) / len(plan.groups))

        found: list[Findings] = kept.remembered(key, partial(study_chunk, plan, chunk, key, advance, kept))
        return found

    return assemble(plan, map(findings, range(0, len(plan.groups), size)))


def fit(problem: Problem, settings: Settings | None = None, progress: Progress = lambda *_: None) -> Result:
    """Fit the main method and the baselines to every group and fold, and judge the answer."""
    return carry_out(Plan.of(problem, settings or Settings()), progress)
