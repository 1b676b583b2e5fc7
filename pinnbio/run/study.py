"""The way through: from a problem to members, and from members to a result."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from typing import Any

import pandas as pd

from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.functions import smoothed
from pinnbio.analysis.group import Group
from pinnbio.analysis.lodo import Folds
from pinnbio.analysis.rows import labelled, stacked
from pinnbio.analysis.tables import COLUMNS, member_section
from pinnbio.checkpoints import Checkpoints, Shard, ShareDone
from pinnbio.methods import METHODS
from pinnbio.ode.integrate import compile_rates
from pinnbio.optimize.member import Member, Run
from pinnbio.optimize.search import is_heavy
from pinnbio.parallel import cores, in_waves, one_thread, parallel_map
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.run.planning import Plan
from pinnbio.settings import Settings

Progress = Callable[[str, float], None]  # hears a stage's name and a share of that stage's work
Findings = dict[str, Any]
Chunk = Sequence[tuple[Plan, Folds]]

MEMBERS = {"cpu": 200, "cuda": 20_000}  # of each method that are held at once, and between two checkpoints
MANY_GROUPS = 2000  # past which a run keeps no networks, histories or profiles, and fewer curves
COMPACTED = 500  # groups whose findings become tables together


def _members(name: str, problems: Sequence[Problem], run: Run) -> list[list[Member]]:
    """For each problem. The main method's best member chooses how smooth an unknown function is."""
    members = [list(own) for _, own in groupby(METHODS[name].fit(problems, run), lambda member: member.problem)]
    return smoothed(members) if run.widen and problems[0].model.functions and METHODS[name].fitted else members


def _study(chunk: Chunk, progress: Progress, checkpoints: Checkpoints) -> list[Findings]:
    """Each method fits every group and fold of the chunk in one batch. Then each group is judged."""
    first, seconds = chunk[0][0], dict[str, float]()
    settings = first.settings.model_copy(update={"device": first.device})
    ensembles: list[dict[str, list[Ensemble]]] = [{} for _ in chunk]  # on all the data, then on each fold
    used: dict[tuple[int, str], Problem] = {}  # with the smoothness that the main method chose
    for name in settings.methods[: 1 if checkpoints.shard and first.problem.model.functions else None]:
        method, began = METHODS[name], time.perf_counter()
        jobs = [
            (place, used.get((place, one.fold), one))
            for place, (_, folds) in enumerate(chunk)
            for one in (folds.problem, *folds.problems(method.solved))
        ]
        own = {problem: chunk[place][0].settings for place, problem in jobs}
        run = Run(settings, partial(progress, name), checkpoints, name, name == settings.method, own)
        with suppress(ShareDone):
            for (place, _), members in zip(jobs, _members(name, list(own), run), strict=True):
                ensemble = Ensemble(method, members, settings.paper.min_r2 if name == "paper" else None)
                ensembles[place].setdefault(name, []).append(ensemble)
                used[place, ensemble.problem.fold] = ensemble.problem
        seconds[name] = (time.perf_counter() - began) / len(chunk)
    if checkpoints.shard:
        raise ShareDone

    def judge(place: int) -> Findings:
        (plan, folds), found = chunk[place], ensembles[place]
        fits, fold_fits = (
            {name: own[0] for name, own in found.items()},
            [one for own in found.values() for one in own[1:]],
        )
        return Group(plan.settings, folds, fits, fold_fits).findings(seconds, brief=len(plan.groups) > MANY_GROUPS)

    findings = []
    for found in parallel_map(judge, range(len(chunk)), partial(compile_rates, first.problem.model.search)):
        findings.append(found)
        progress("limits", 1 / len(chunk))
    return findings


def _findings(plans: Sequence[Plan], progress: Progress, kept: Checkpoints, shard: Shard | None) -> Iterator[Findings]:
    """Of every group in turn. Many chunks get a core each, and few get every core in turn.

    A shard takes a share of the groups or, if there is only one, of the members.
    """
    groups, first = [(plan, folds) for plan in plans for folds in plan.groups], plans[0]
    costly = bool(first.problem.model.functions) or is_heavy(first.groups[0].problem)
    members = first.settings.seeds.count * (1 + len(first.groups[0].held)) * (5 if costly else 1)
    size = max(MEMBERS[first.device] // max(members, 10), len(plans), 2)
    apart = first.device == "cpu" and len(groups) / (shard or (0, 1))[1] >= 2 * cores() * size
    kept.shard, by_members = (shard, None) if len(groups) > 1 else (None, shard)

    def work(places: range) -> list[Findings]:
        def advance(stage: str, share: float) -> None:
            if not apart:
                progress(stage, share * len(places) / len(groups))

        with one_thread(), kept.within(f"from{places.start}to{places.stop}", by_members) as inner:
            return _study([(groups[one][0], groups[one][1].copied()) for one in places], advance, inner)

    run_all = partial(in_waves, prepare=partial(compile_rates, first.problem.model.search)) if apart else map
    for found in kept.through("groups", [*range(0, len(groups), size), len(groups)], work, run_all):
        progress("groups", apart * (len(first.settings.methods) + 1) / len(groups))
        yield found


def _merged_notes(plan: Plan, notes: Sequence[Sequence[str]]) -> list[str]:
    """Groups whose notes begin alike share a line."""
    if not plan.problem.layout.each:
        return list(notes[0])
    alike: dict[str, list[str]] = {}
    for folds, own in zip(plan.groups, notes, strict=True):
        for note in own:
            alike.setdefault(" ".join(re.findall(r"[^\W\d]+", note)[:5]), []).append(f"{folds.problem.name}: {note}")
    return [*plan.skipped, *(f"In {len(own)} of {len(plan.groups)} groups, such as {own[0]}" for own in alike.values())]


def _assemble(plan: Plan, findings: Iterator[Findings]) -> Result:
    """From the findings of the plan's groups, in order."""
    frames: dict[str, list[pd.DataFrame]] = {name: [] for name in COLUMNS}
    notes: list[list[str]] = []
    networks, answered = dict[str, Any](), False
    while chunk := list(islice(findings, min(COMPACTED, len(plan.groups) - len(notes)))):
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
    tables = {}
    for name in COLUMNS:
        own = frames.pop(name)
        tables[name] = pd.concat([one for one in own if len(one)] or own[:1], ignore_index=True)
    members, count = tables["members"], len(plan.problem.layout.each)
    tables["members"] = members[[*members.columns[:count], *sorted(members.columns[count:], key=member_section)]]
    return Result(plan.problem, plan.settings, plan.device, tables, _merged_notes(plan, notes), networks, answered)


def carry_out(
    plans: Sequence[Plan], progress: Progress = lambda *_: None, checkpoints: Checkpoints | None = None
) -> Iterator[Result]:
    """Each plan's result. They train as one batch, so they may differ only in their seeds, starts and loss weights."""
    findings = _findings(plans, progress, checkpoints or Checkpoints(), None)
    return (_assemble(plan, findings) for plan in plans)


def do_share(plan: Plan, shard: Shard, progress: Progress, checkpoints: Checkpoints) -> None:
    """Leave one shard's work in the checkpoints."""
    with suppress(ShareDone):
        for _ in _findings([plan], lambda stage, share: progress(stage, share * shard[1]), checkpoints, shard):
            pass


def fit(problem: Problem, settings: Settings | None = None, progress: Progress = lambda *_: None) -> Result:
    """Fit the main method and the baselines to every group and fold, and judge the answer."""
    return next(carry_out([Plan.of(problem, settings or Settings())], progress))
