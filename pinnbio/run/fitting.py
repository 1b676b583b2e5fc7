"""Fitting some groups together: each method fits all their folds in one batch, and then each group is judged."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby

from pinnbio.analysis.diagnostics import Diagnostics, diagnostics_of
from pinnbio.analysis.ensemble import LEAST_MEMBERS, Ensemble
from pinnbio.analysis.findings import Finding, Kind
from pinnbio.analysis.flatness import is_plainly_noise
from pinnbio.analysis.group import Group
from pinnbio.analysis.lodo import Folds
from pinnbio.analysis.tables import Outputs, outputs_of
from pinnbio.checkpoints import Checkpoints, ShareDone
from pinnbio.device import falling_back_to_cpu
from pinnbio.methods import METHODS, Method
from pinnbio.optimize.member import Member, Run
from pinnbio.problem.problem import Problem
from pinnbio.run.answer import Verdict, linearise
from pinnbio.run.planning import Plan
from pinnbio.run.smoothing import smoothed
from pinnbio.settings import Settings
from pinnbio.shapes import places_by

Progress = Callable[[str, float], None]  # hears a stage's name and a share of that stage's work

MANY_GROUPS = 2000  # past which a run keeps no networks, histories or profiles, and fewer curves, to fit in memory
JUDGING = 0.5  # the share of the progress bar's last stage that goes to the limits. The rest goes to bands and tables.


@dataclass
class _GroupFits:
    """A group's ensembles, as the methods finish."""

    plan: Plan
    folds: Folds
    fits: dict[str, Ensemble] = field(default_factory=dict)  # to all its data, by method
    fold_fits: list[Ensemble] = field(default_factory=list)
    # By fold. Later methods take the smoothness of unknown functions that the main method chose.
    fitted: dict[str, Problem] = field(default_factory=dict)

    @cached_property
    def search_settings(self) -> Settings:
        """The plan's settings, but with a short search if the data are plainly noise.

        Members never agree on noise, and each descends for long, so an empty well would cost as much as a hundred.
        """
        settings = self.plan.settings
        if not is_plainly_noise(self.folds.problem):
            return settings
        seeds = settings.seeds.model_copy(update={"count": min(settings.seeds.count, LEAST_MEMBERS), "widen": 0})
        return settings.model_copy(update={"seeds": seeds})

    def problems(self, method: Method) -> list[Problem]:
        """Return what a method fits: all the data, and then each fold."""
        problems = [self.folds.problem, *self.folds.problems(method.solved)]
        return [self.fitted.get(problem.fold, problem) for problem in problems]

    def add(self, ensemble: Ensemble) -> None:
        if ensemble.method.name in self.fits:
            self.fold_fits.append(ensemble)
        else:
            self.fits[ensemble.method.name] = ensemble
        self.fitted[ensemble.problem.fold] = ensemble.problem


def _members(method: Method, problems: Sequence[Problem], run: Run, is_main: bool) -> list[list[Member]]:
    """Return each problem's members."""
    members = method.fit(problems, run)
    by_problem = [list(own) for _, own in groupby(members, key=lambda member: member.problem)]
    if is_main and method.fitted and problems[0].model.functions:
        return [smoothed(own) for own in by_problem]
    return by_problem


def _fit(method: Method, groups: Sequence[_GroupFits], progress: Progress, shared: Run, device: str) -> None:
    """Add this method's ensembles to every group. Methods share the checkpoints and descents of `shared`."""
    settings = groups[0].plan.settings.model_copy(update={"device": device})
    owners = {problem: group for group in groups for problem in group.problems(method)}
    is_main = method.name == settings.method
    own_settings = {problem: group.search_settings for problem, group in owners.items()}
    advance = partial(progress, method.name)
    run = replace(shared, settings=settings, advance=advance, name=method.name, widen=is_main, own=own_settings)
    min_r2 = settings.paper.min_r2 if method.name == "paper" else None
    for group, members in zip(owners.values(), _members(method, list(owners), run, is_main), strict=True):
        group.add(Ensemble(method, members, min_r2))


def _diagnostics(verdicts: Sequence[Verdict]) -> dict[Verdict, Diagnostics]:
    """Test the residuals of the answers whose curves are the solver's."""
    walds = {one: one.wald for one in verdicts if one.wald and one.answer and one.answer.method.solved}
    return dict(zip(walds, diagnostics_of(list(walds.values())), strict=True))


def _judged(fitted: _GroupFits, verdict: Verdict, diagnostics: Diagnostics | None, seconds: dict[str, float]) -> Group:
    return Group(
        settings=fitted.plan.settings,
        folds=fitted.folds,
        fits=verdict.fits,
        fold_fits=fitted.fold_fits,
        seconds=seconds,
        answer=verdict.answer,
        wald=verdict.wald,
        diagnostics=diagnostics,
        assessment=verdict.assessment,
        is_flat=verdict.is_flat,
        posterior=verdict.posterior,
        left_open=verdict.left_open,
    )


def _fit_populations(
    chunk: Sequence[tuple[Plan, Folds]], progress: Progress, checkpoints: Checkpoints
) -> list[Outputs]:
    from pinnbio.run.population import fit_population  # Other fits need not pay for importing it.

    def advance(stage: str, share: float) -> None:
        progress(stage, share / len(chunk))

    outputs = []
    for place, (plan, folds) in enumerate(chunk):
        with checkpoints.within(f"population{place}", checkpoints.shard) as own:
            outputs.append(fit_population(folds.copied(), plan.settings, advance, own, len(plan.groups) > MANY_GROUPS))
    return outputs


def _fit_every_method(
    groups: Sequence[_GroupFits], progress: Progress, checkpoints: Checkpoints
) -> tuple[dict[str, float], list[Finding]]:
    """Add all ensembles to the groups. Return the seconds that each method took for a group, and any GPU's failure."""
    plan = groups[0].plan
    methods = plan.settings.methods
    if checkpoints.shard and plan.problem.model.functions:  # The baselines need the smoothness of all shards' best.
        methods = methods[:1]
    shared = Run(plan.settings, checkpoints=checkpoints)
    seconds: dict[str, float] = {}
    gpu_failures: list[Finding] = []
    for name in methods:
        began = time.perf_counter()
        fit_on = partial(_fit, METHODS[name], groups, progress, shared)
        device = "cpu" if gpu_failures else plan.device
        with suppress(ShareDone):
            _, cause = falling_back_to_cpu(fit_on, device, may_fall_back=plan.settings.device == "auto")
            if cause:
                gpu_failures.append(Finding(Kind.GPU_FAILED, details={"cause": cause}))
        seconds[name] = (time.perf_counter() - began) / len(groups)
    if checkpoints.shard:
        raise ShareDone
    return seconds, gpu_failures


def _judge(
    groups: Sequence[_GroupFits], seconds: dict[str, float], progress: Progress, checkpoints: Checkpoints
) -> list[Group]:
    """Choose each group's answer, find its confidence intervals, and test its residuals."""

    def advance_draws(share: float) -> None:
        progress("draws", share * JUDGING / len(groups))

    verdicts = [Verdict(group.fits, group.plan.settings) for group in groups]
    linearise(verdicts, groups[0].plan.settings)
    for number, (group, verdict) in enumerate(zip(groups, verdicts, strict=True)):
        verdict.assess(Run(group.plan.settings, advance_draws, checkpoints, name=f"posterior{number}"))
        if verdict.posterior is None:
            progress("limits", JUDGING / len(groups))
    diagnostics = _diagnostics(verdicts)
    pairs = zip(groups, verdicts, strict=True)
    return [_judged(group, verdict, diagnostics.get(verdict), seconds) for group, verdict in pairs]


def fit_chunk(chunk: Sequence[tuple[Plan, Folds]], progress: Progress, checkpoints: Checkpoints) -> list[Outputs]:
    """Return the groups' outputs in turn, with those of different plans apart.

    A shard of the members leaves them in the checkpoints, and raises `ShareDone`.
    """
    if chunk[0][0].problem.layout.is_population:
        return _fit_populations(chunk, progress, checkpoints)
    groups = [_GroupFits(plan, folds.copied()) for plan, folds in chunk]
    seconds, gpu_failures = _fit_every_method(groups, progress, checkpoints)
    judged = _judge(groups, seconds, progress, checkpoints)

    def advance(count: int, share: float) -> None:
        progress("limits", (1 - JUDGING) * share * count / len(groups))

    found = []
    for plan, places in places_by(group.plan for group in groups).items():
        brief = len(plan.groups) > MANY_GROUPS
        outputs = outputs_of([judged[place] for place in places], brief, partial(advance, len(places)))
        for findings in outputs.findings:
            findings.extend(gpu_failures)
        found.append(outputs)
    return found
