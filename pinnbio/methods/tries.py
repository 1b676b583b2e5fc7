"""What one member of `pinn` has tried, and which members should try a network next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations

import numpy as np

from pinnbio.collocation.attempts import Stage
from pinnbio.collocation.levenberg import TERMS
from pinnbio.model.equations import TIME, Equations, free_symbols
from pinnbio.optimize.member import AGREEMENT, TIE, Member, best_of
from pinnbio.optimize.misfit import FAIR_FIT, PATTERN, misfit_of
from pinnbio.optimize.search import is_heavy
from pinnbio.optimize.starts import Start

MOST_WEIGHTS = 1024  # in one experiment, past which a network is not widened, since its cost grows with their cube
RESOLVED = 1e-6  # a roughness below which a wider network has nothing to add
# The unexplained share of the variance below which a fit is convincing by itself, since no false optimum comes that
# close. A fair fit is convincing if its residuals look like noise, or if two networks have led to it.
CLOSE_FIT = 0.003
SCOUTS = 2  # networks that look for an oscillation in what seems to be noise
LARGE_SCOUTS = 3  # networks that show whether more are worth their cost in a large model
SAME_VALUE = 1e-3  # in log-likelihood: a later try must gain this much to replace an earlier one


@dataclass(eq=False)
class Tries:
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


@lru_cache(maxsize=16)
def _can_oscillate(equations: Equations) -> bool:
    """Tell whether a model reads the time, has jumps, or has two states that act on each other, however indirectly."""
    if equations.jumps or TIME in free_symbols([*equations.rates, *equations.outputs]):
        return True
    upstream = {state: equations.upstream([state]) for state in equations.states}
    return any(one in upstream[other] and other in upstream[one] for one, other in combinations(equations.states, 2))


def _scouted(chunk: Sequence[Tries], waiting: list[Tries]) -> list[Tries]:
    """Return a few of the waiting members, or all once a network has found a better fit than shooting did."""
    best_shot = min(chunk[0].start.best, *(tries.members[0].value for tries in chunk))
    if min(tries.value for tries in chunk) < best_shot - TIE:
        return waiting
    if any(tries.stage for tries in chunk):
        return [tries for tries in waiting if tries.stage]
    return waiting[:LARGE_SCOUTS]


def unsettled(chunk: Sequence[Tries], is_sparing: bool) -> list[Tries]:
    """Return the members that should train a network.

    If the best fit so far is convincing, those are the ones that are short of it, and otherwise all. Where networks
    are used sparingly, fewer will do:

    - Once most members agree, one that has only run onto a plateau is no sign of another optimum, and a few scouts are
      enough to check a fit that leaves much, but nothing except noise.
    - A large model's networks cost tens of descents each. A fair fit gets a few, and none if it is convincing and
      several members have reached it.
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
    is_agreed = is_sparing and agreeing >= max(AGREEMENT, len(chunk) / 2)
    is_large = is_sparing and is_heavy(best.problem)
    earlier_best = chunk[0].start.best

    if is_large and is_convincing and agreeing >= AGREEMENT:
        return []
    if is_agreed and (is_convincing or pattern < PATTERN):
        elsewhere = [tries for tries in chunk if tries.value > best.value + TIE and not tries.members[0].idle]
        needs_scouts = not is_convincing and _can_oscillate(best.problem.model.search)
        scouts = chunk[:SCOUTS] if needs_scouts else []
        waiting = [tries for tries in chunk if tries in elsewhere or (tries in scouts and not tries.stage)]
    elif is_convincing or earlier_best < best.value - TIE:
        waiting = [tries for tries in chunk if tries.value > min(best.value, earlier_best) + TIE]
    else:
        waiting = list(chunk)
    return _scouted(chunk, waiting) if is_large and unexplained < FAIR_FIT else waiting
