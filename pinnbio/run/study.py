"""The way through a run: its groups are cut into chunks, fitted, kept in checkpoints, and joined into results."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from pinnbio.analysis.lodo import Folds
from pinnbio.analysis.tables import Outputs
from pinnbio.checkpoints import Checkpoints, Shard, ShareDone
from pinnbio.methods import METHODS
from pinnbio.optimize.search import is_heavy
from pinnbio.parallel import one_thread
from pinnbio.result import Result
from pinnbio.run.assembly import assemble
from pinnbio.run.fitting import Progress, fit_chunk
from pinnbio.run.planning import Plan
from pinnbio.run.workers import here_until_long, in_workers

MEMBERS = {"cpu": 500, "cuda": 20_000}  # of each method that are held at once, and between two checkpoints
LEAST_MEMBERS_PER_GROUP = 10  # Judging a group costs about as much as fitting this many members.
UNASSESSED = 4  # times as many groups are fitted together without intervals, which take most of the time and memory
MOST_MEASUREMENTS = 100_000  # of the groups that are fitted together, since each takes a few kilobytes meanwhile
COSTLY = 5  # a member of a large model, or of one with unknown functions, counts as this many


def no_progress(stage: str, share: float) -> None:
    """Ignore a report of progress."""


def _chunk_size(plans: Sequence[Plan]) -> int:
    """Return how many groups are fitted together. It never depends on the machine, and so neither do the results."""
    plan = plans[0]
    folds = plan.groups[0]
    if plan.problem.layout.is_population:
        return 1
    members = plan.settings.seeds.count * (1 + len(folds.held))
    if plan.problem.model.functions or is_heavy(folds.problem):
        members *= COSTLY
    size = MEMBERS[plan.device] // max(members, LEAST_MEMBERS_PER_GROUP)
    is_quick = all(METHODS[name].solved for name in plan.settings.methods) and plan.settings.intervals == "none"
    if is_quick and plan.device == "cpu":
        size *= UNASSESSED
    size = min(size, MOST_MEASUREMENTS * len(plan.groups) // len(plan.problem.data))
    return max(size, len(plans), 2)


@dataclass(frozen=True)
class _Work:
    """Fits the groups at some places, and returns their outputs as plain values."""

    groups: Sequence[tuple[Plan, Folds]]
    checkpoints: Checkpoints
    member_shard: Shard | None
    progress: Progress

    def __call__(self, places: range) -> list[dict[str, Any]]:
        def advance(stage: str, share: float) -> None:
            self.progress(stage, share * len(places) / len(self.groups))

        chunk = self.groups[places.start : places.stop]
        with one_thread(), self.checkpoints.within(f"from{places.start}to{places.stop}", self.member_shard) as inner:
            return [output.saved() for output in fit_chunk(chunk, advance, inner)]

    def spread(self, chunks: Sequence[range]) -> Iterator[list[dict[str, Any]]]:
        """Yield each chunk's outputs. A run on the CPU that proves long moves to worker processes."""
        plan, _ = self.groups[0]
        here = here_until_long if plan.device == "cpu" else map
        done = 0
        for outputs in here(self, chunks):
            done += 1
            yield outputs
        rest = chunks[done:]
        stages = len(plan.settings.methods) + 1
        for places, outputs in zip(rest, in_workers(replace(self, progress=no_progress), rest), strict=False):
            self.progress("groups", stages * len(places) / len(self.groups))
            yield outputs


def _outputs(
    plans: Sequence[Plan], progress: Progress, checkpoints: Checkpoints, shard: Shard | None
) -> Generator[Outputs, None, None]:
    """Yield the groups' outputs in turn. A shard takes a share of the groups or, if there is one, of its members."""
    groups = [(plan, folds) for plan in plans for folds in plan.groups]
    if len(groups) > 1:
        checkpoints.shard = shard
    work = _Work(groups, checkpoints, shard if len(groups) == 1 else None, progress)
    cuts = [*range(0, len(groups), _chunk_size(plans)), len(groups)]
    for saved in checkpoints.through("groups", cuts, work, lambda _, chunks: work.spread(chunks)):
        yield Outputs.restored(saved)


def carry_out(
    plans: Sequence[Plan], progress: Progress = no_progress, checkpoints: Checkpoints | None = None
) -> Iterator[Result]:
    """Yield each plan's result. They train as one batch, so they may differ only in data, seeds, starts and loss."""
    with closing(_outputs(plans, progress, checkpoints or Checkpoints(), None)) as outputs:  # which ends any workers
        for plan in plans:
            yield assemble(plan, outputs)


def do_share(plan: Plan, shard: Shard, progress: Progress, checkpoints: Checkpoints) -> None:
    """Leave one shard's work in the checkpoints."""
    _, shards = shard

    def advance(stage: str, share: float) -> None:
        progress(stage, share * shards)

    with suppress(ShareDone):
        for _ in _outputs([plan], advance, checkpoints, shard):
            pass
