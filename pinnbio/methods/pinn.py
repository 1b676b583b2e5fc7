"""The default method: networks find the basins that shooting misses, and a descent through the solver finds each floor.

Shooting costs a tenth of a network or less. So by default every member shoots first, and networks are trained only if
that leaves the best fit in doubt. With `pinn.networks=always` the networks come first, and shooting last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations

import numpy as np

from pinnbio.collocation.attempts import USUAL_WIDTH, Stage, attempt, stages_of
from pinnbio.collocation.levenberg import TERMS
from pinnbio.device import CPU, Device, choose_device
from pinnbio.model.equations import TIME, Equations, free_symbols
from pinnbio.optimize.member import AGREEMENT, TIE, Advance, Member, Run, best_of
from pinnbio.optimize.misfit import FAIR_FIT, PATTERN, misfit_of
from pinnbio.optimize.search import CHUNK, Chunk, is_heavy, search, shoot_once
from pinnbio.optimize.shooting import shoot
from pinnbio.optimize.starts import Start
from pinnbio.problem.problem import Problem
from pinnbio.settings import PinnSettings

# A network's cost grows with the cube of its output weights in one experiment. Past the first number it costs more
# than hundreds of descents, and is trained only on request. Past the second it is not widened.
MOST_AFFORDABLE_WEIGHTS = 512
MOST_WEIGHTS = 1024
MOST_AFFORDABLE_BYTES = 12 * 2**20  # of one network, which then takes about a second, as with many subjects' doses
RESOLVED = 1e-6  # a roughness below which a wider network has nothing to add
# The unexplained share of the variance below which a fit is convincing by itself, since no false optimum comes that
# close. A fair fit is convincing if its residuals look like noise, or if two networks have led to it.
CLOSE_FIT = 0.003
SCOUTS = 2  # networks that look for an oscillation in what seems to be noise
LARGE_SCOUTS = 3  # networks that show whether more are worth their cost in a large model
SAME_VALUE = 1e-3  # in log-likelihood: a later try must gain this much to replace an earlier one


@dataclass(eq=False)
class _Tries:
    """One member's tries, each a descent from its start or from one of its networks."""

    start: Start
    members: list[Member] = field(default_factory=list)
    stage: Stage | None = None

    @property
    def value(self) -> float:
        return min((member.value for member in self.members), default=np.inf)

    def next_width(self, widths: Sequence[int]) -> int | None:
        """Return the width of its next network, if any. A wider one follows one that was too narrow.

        Any other first network is followed by one more, from another guess at the hidden states.
        """
        assert self.stage is not None
        attempts = self.stage.attempts
        if not attempts:
            return self.stage.first_width(widths)
        width = attempts[-1].weights.shape[-1]
        wider = [one for one in widths if width < one <= MOST_WEIGHTS / len(self.stage.guess.scale)]
        if wider and attempts[-1].roughness > RESOLVED:
            return wider[0]
        return width if len(attempts) == 1 else None

    def add_refined_network(self, member: Member) -> None:
        assert self.stage is not None
        network = self.stage.attempts[-1]
        warps = [segment.warp for segment in self.stage.targets.segments]
        warp = np.array([[one.origin, one.span, one.bend] for one in warps])
        weights = {"output_weights": network.weights, "warp": warp[0] if len(set(warps)) == 1 else warp}
        self.members.append(replace(member, history=dict(zip(TERMS, network.history.T, strict=True)), weights=weights))

    def outcome(self) -> Member:
        """Return its first try that is as good as any, with the cost of all, and a network even if none helped."""
        if len(self.members) == 1:
            return self.members[0]
        chosen = next(member for member in self.members if member.value <= self.value + SAME_VALUE)
        trained = [member for member in (*self.members, chosen) if member.weights] or [chosen]
        return replace(
            chosen,
            solves=sum(member.solves for member in self.members),
            work=sum(member.work for member in self.members),
            history=trained[-1].history,
            weights=trained[-1].weights,
        )


def _is_agreed(chunk: Sequence[_Tries], value: float) -> bool:
    """Tell whether so many members have reached this value that the search would not widen."""
    agreeing = sum(tries.value <= value + TIE for tries in chunk)
    return agreeing >= max(AGREEMENT, len(chunk) / 2)


@lru_cache(maxsize=16)
def _can_oscillate(equations: Equations) -> bool:
    """Tell whether a model reads the time, has jumps, or has two states that act on each other, however indirectly."""
    if equations.jumps or TIME in free_symbols([*equations.rates, *equations.outputs]):
        return True
    upstream = {state: equations.upstream([state]) for state in equations.states}
    return any(one in upstream[other] and other in upstream[one] for one, other in combinations(equations.states, 2))


def _affordable(chunk: Sequence[_Tries], unsettled: list[_Tries]) -> list[_Tries]:
    """Return those of a large model's unsettled members whose networks are worth their cost.

    A few go first, and the rest follow only if a network has found a better fit than shooting did.
    """
    best_shot = min(chunk[0].start.best, *(tries.members[0].value for tries in chunk))
    if min(tries.value for tries in chunk) < best_shot - TIE:
        return unsettled
    if any(tries.stage for tries in chunk):
        return [tries for tries in unsettled if tries.stage]
    return unsettled[:LARGE_SCOUTS]


def _unsettled(chunk: Sequence[_Tries], settings: PinnSettings) -> list[_Tries]:
    """Return the members that should train a network.

    If the best fit so far is convincing, those are the ones that are short of it, and otherwise all. Once most agree on
    it, fewer will do. A member that has only run onto a plateau is then no sign of another optimum, and a few scouts
    are enough to check a fit that leaves much, but nothing except noise.
    """
    tried = [member for tries in chunk for member in tries.members]
    if not tried or best_of(tried).score is None:
        return list(chunk)
    best = best_of(tried)
    unexplained, pattern = misfit_of(best)
    networks = sum(member.route == "network" and member.value <= best.value + TIE for member in tried)
    is_confirmed = pattern < PATTERN or networks >= 2
    is_convincing = unexplained < (FAIR_FIT if is_confirmed else CLOSE_FIT)
    agreeing = sum(tries.value <= best.value + TIE for tries in chunk)
    if settings.networks != "always" and is_heavy(best.problem) and is_convincing and agreeing >= AGREEMENT:
        return []
    if settings.networks != "always" and _is_agreed(chunk, best.value):
        elsewhere = [tries for tries in chunk if tries.value > best.value + TIE and not tries.members[0].idle]
        if is_convincing:
            return elsewhere
        if pattern < PATTERN:
            scouts = chunk[:SCOUTS] if _can_oscillate(best.problem.model.search) else []
            return [tries for tries in chunk if tries in elsewhere or (tries in scouts and not tries.stage)]
    earlier_best = chunk[0].start.best
    if is_convincing or earlier_best < best.value - TIE:
        return [tries for tries in chunk if tries.value > min(best.value, earlier_best) + TIE]
    return list(chunk)


def _may_train(start: Start, run: Run) -> bool:
    """Tell whether a member may have networks. A temporary prior or an earlier optimum takes their place."""
    problem = start.problem
    states = len(problem.model.search.states)
    if start.route != "start" or not problem.model.states:
        return False
    if run.settings.pinn.networks == "always":
        return True
    # A large model gets networks for a first few members. Where they help at all, most of them do.
    is_one_of_many = is_heavy(problem) and start.seed - run.of(problem).seeds.first >= CHUNK
    return states * USUAL_WIDTH <= MOST_AFFORDABLE_WEIGHTS and not is_one_of_many


def _shoot_from_starts(chunks: Sequence[Sequence[_Tries]]) -> None:
    chunks = [chunk for chunk in chunks if chunk]
    for chunk, members in zip(chunks, shoot([[tries.start for tries in chunk] for chunk in chunks]), strict=True):
        for tries, member in zip(chunk, members, strict=True):
            tries.members.append(member)


def _train_once(
    chunks: Sequence[Sequence[_Tries]], pending: Sequence[_Tries], settings: PinnSettings, device: Device
) -> list[Sequence[_Tries]]:
    """Train and refine one more network for each pending member that has one left. Return those members' chunks."""
    new = [tries for tries in pending if tries.stage is None]
    for tries, stage in zip(new, stages_of([tries.start for tries in new]), strict=True):
        tries.stage = stage
    widths = {tries.stage: tries.next_width(settings.widths) for tries in pending}
    most_bytes = np.inf if settings.networks == "always" else MOST_AFFORDABLE_BYTES
    trained = {stage: width for stage, width in widths.items() if stage and width and stage.memory(width) <= most_bytes}
    attempt(trained, settings.steps, device)
    chunks = [chunk for chunk in chunks if any(tries.stage in trained for tries in chunk)]
    refining = [[tries for tries in chunk if tries.stage in trained] for chunk in chunks]
    starts = []
    for chunk, own in zip(chunks, refining, strict=True):
        best = min(chunk[0].start.best, *(tries.value for tries in chunk))
        networks = [(tries.start, tries.stage.attempts[-1]) for tries in own if tries.stage]
        starts.append([replace(start, q=network.q, best=best, route="network") for start, network in networks])
    for own, members in zip(refining, shoot(starts), strict=True):
        for tries, member in zip(own, members, strict=True):
            tries.add_refined_network(member)
    return chunks


def _fit_chunks(starts: Sequence[Chunk], run: Run, advance: Advance) -> list[list[Member]]:
    settings = run.settings.pinn
    if settings.networks == "always":
        chunks = [[_Tries(start) for start in chunk] for chunk in starts]
        _shoot_from_starts([[tries for tries in chunk if not _may_train(tries.start, run)] for chunk in chunks])
    else:
        shot = zip(starts, shoot_once(starts, run), strict=True)
        chunks = [[_Tries(start, [member]) for start, member in zip(*pair, strict=True)] for pair in shot]
    advance(0.5)

    def waiting(chunk: Sequence[_Tries]) -> list[_Tries]:
        untried = [tries for tries in chunk if not tries.members]
        if untried:
            return untried
        unsettled = [tries for tries in _unsettled(chunk, settings) if _may_train(tries.start, run)]
        if unsettled and settings.networks != "always" and is_heavy(chunk[0].start.problem):
            return _affordable(chunk, unsettled)
        return unsettled

    active: Sequence[Sequence[_Tries]] = chunks
    device = choose_device(run.settings.device)
    while active:
        active = _train_once(active, [tries for chunk in active for tries in waiting(chunk)], settings, device)
        device = CPU  # later networks are few
    if settings.networks == "always":
        _shoot_from_starts([waiting(chunk) for chunk in chunks])
    advance(0.5)
    return [[tries.outcome() for tries in chunk] for chunk in chunks]


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    return search(_fit_chunks, problems, run)
