"""The multi-start search of `pinn` and `nls`, which widens by itself while its members disagree.

Members are fitted in chunks. Those of a chunk share what they find, and nothing else bears on a member. Chunks depend
on the problem alone, so results do not depend on the other groups, on the cores, or on where a run was broken off.
"""

from collections.abc import Callable, Sequence
from itertools import chain

from pinnbio.optimize.finishing import finished
from pinnbio.optimize.member import Advance, Member, Run, Saved
from pinnbio.optimize.shooting import shoot
from pinnbio.optimize.starts import Start, first_starts
from pinnbio.optimize.widening import goes_on, later_starts
from pinnbio.parallel import cores
from pinnbio.problem.problem import Problem

Chunk = Sequence[Start]
FitChunks = Callable[[Sequence[Chunk], Run, Advance], list[list[Member]]]  # a member for each start

HEAVY = 50  # equations in all experiments, with their sensitivities, from which one descent takes milliseconds
CHUNK = 16  # members: the default ten are one chunk, and a large ensemble still has many for its shards
# Members between two checkpoints. A GPU needs many at once, and each core needs a few so that none waits long.
BATCH = {"cpu": 1000, "cuda": 20_000}
HEAVY_BATCH_PER_CORE = 8
FIRST_ROUND_SHARE = 0.7  # of the progress bar. Each later round has that share of the rest.


def is_heavy(problem: Problem) -> bool:
    search = problem.model.search
    return len(search.states) * (1 + len(search.dynamic)) * len(problem.data.experiments) >= HEAVY


def _chunks(starts: Sequence[Start]) -> list[Chunk]:
    """Cut the starts of one problem's round."""
    return [starts[first : first + CHUNK] for first in range(0, len(starts), CHUNK)]


def shoot_once(chunks: Sequence[Chunk], run: Run) -> list[list[Member]]:
    """Shoot from these starts, unless an earlier method of the run has shot from the very same."""
    keys = [(chunk[0].problem, chunk[0].seed, chunk[0].best, len(chunk)) for chunk in chunks]
    new = [place for place, key in enumerate(keys) if key not in run.shot]
    run.shot.update(zip([keys[place] for place in new], shoot([chunks[place] for place in new]), strict=True))
    return [run.shot[key] for key in keys]


def _round(fit_chunks: FitChunks, chunks: Sequence[Chunk], run: Run, name: str, share: float) -> list[Member]:
    """Fit one round's chunks, each of which is the least work that a checkpoint or a shard holds."""
    if is_heavy(chunks[0][0].problem):
        batch = HEAVY_BATCH_PER_CORE * cores()
    else:
        batch = BATCH["cuda" if run.settings.device == "cuda" else "cpu"]
    at_hand: dict[int, list[Member]] = {}

    def work(places: range) -> list[list[Saved]]:
        def advance(part: float) -> None:
            run.advance(part * share * len(places) / len(chunks))

        at_hand.update(zip(places, fit_chunks(chunks[places.start : places.stop], run, advance), strict=True))
        return [[member.saved() for member in at_hand[place]] for place in places]

    cuts = [*range(0, len(chunks), max(batch // len(chunks[0]), 1)), len(chunks)]
    kept = list(run.checkpoints.through(name, cuts, work))
    for place, saved in enumerate(kept):
        if place not in at_hand:
            at_hand[place] = [Member.restored(chunks[place][0].problem, one) for one in saved]
    return list(chain.from_iterable(at_hand[place] for place in range(len(chunks))))


def search(fit_chunks: FitChunks, problems: Sequence[Problem], run: Run) -> list[Member]:
    """Return the members of each problem in turn."""
    members: dict[Problem, list[Member]] = {problem: [] for problem in problems}
    starts = [first_starts(problem, run.of(problem).seeds) for problem in problems]
    number = 0
    while starts:
        chunks = [chunk for own in starts for chunk in _chunks(own)]
        share = FIRST_ROUND_SHARE * (1 - FIRST_ROUND_SHARE) ** number if run.widen else 1.0
        for member in _round(fit_chunks, chunks, run, f"{run.name}-{number}", share):
            members[member.problem].append(member)
        searched = [own[0].problem for own in starts] if run.widen else []
        in_doubt = [problem for problem in searched if goes_on(members[problem], run.of(problem).seeds)]
        starts = [later_starts(members[problem], run.of(problem).seeds) for problem in in_doubt]
        number += 1
    return list(chain.from_iterable(finished(list(members.values()), run.polished)))
