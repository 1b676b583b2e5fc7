"""When a search must go on, and where its later members start."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pinnbio.optimize.member import FOLLOWING, TIE, Member
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.shooting import Tether
from pinnbio.optimize.starts import Start, draw, reach
from pinnbio.settings import Seeds
from pinnbio.shapes import Floats

AGREEMENT = 3  # members in the best optimum, with fewer of which a better one may exist
WIDER, WIDEST = 100.0, 1e8  # the growth of the spread in each round, and its end
CANDIDATES = 8  # draws, of which a later member starts from the one that fits best
ALLOWANCE = 10  # times the work of a typical member. A few slow solves would otherwise take most of the time.
PARENTS = 6  # the best distinct optima, from which members set out again


def explains_little(member: Member) -> bool:
    assert member.score is not None
    return not member.problem.noise.r_squared(member.score.residuals) > 0.5


def goes_on(members: Sequence[Member], seeds: Seeds) -> bool:
    """Whether the best optimum so far is in doubt.

    Members also agree on a plateau, where a parameter is so far off that it has no effect. That earns another round.
    """
    best = min(members, key=lambda member: member.value)
    if seeds.count < AGREEMENT or seeds.spread == 1 or seeds.scan is not None:
        return False
    if len(members) > seeds.count * seeds.widen or sum(member.work for member in members) > seeds.effort:
        return False
    agreeing = [member for member in members if np.isfinite(member.value) and member.value <= best.value + TIE]
    plateau = best.idle and len(best.problem.data) > 2 * len(best.problem.model.searched)
    if sum(FOLLOWING not in member.detail for member in agreeing) < AGREEMENT or (plateau and explains_little(best)):
        return True
    if len(members) == seeds.count and seeds.patience == 1:
        return len(agreeing) < seeds.count / 2 or plateau
    return all(member.value > best.value + TIE for member in members[: -seeds.count * seeds.patience])


def _parent(members: Sequence[Member], random: np.random.Generator) -> Floats | None:
    """The coordinates of one of the best optima, the better the likelier."""
    distinct: list[Member] = []
    for member in sorted(members, key=lambda member: member.value):
        if (
            member.parameters is not None
            and len(distinct) < PARENTS
            and not (distinct and member.value < distinct[-1].value + 0.3)
        ):
            distinct.append(member)
    chosen = distinct[min(random.geometric(0.45), len(distinct)) - 1] if distinct else None
    return None if chosen is None or chosen.parameters is None else chosen.problem.coordinates(chosen.parameters)


def later_start(members: Sequence[Member], seeds: Seeds, seed: int) -> Start:
    """No one way of starting suits every model, so members take turns at four.

    Two draw afresh from further off, and two set out from a good optimum. One of each two is tethered at first.
    """
    problem, random, number = members[0].problem, np.random.default_rng(seed), len(members) // seeds.count
    wide = min(
        seeds.spread * WIDER ** min(int(random.integers(min(number // 2, 1), number + 1)), 4), max(WIDEST, seeds.spread)
    )
    (low, high), best, way = reach(problem, wide), min(member.value for member in members), seed % 4
    middle, width, parent = (
        (low + high) / 2,
        np.maximum(high - low, 1e-3),
        _parent(members, random) if way >= 2 else None,
    )

    allowance = max(ALLOWANCE * float(np.quantile([member.work for member in members], 0.75)), seeds.effort / 200)
    start = partial(Start, problem, seed, spread=WIDEST, best=best, allowance=allowance)

    def fresh() -> Floats:
        return problem.coordinates(draw(problem, random, wide))

    if parent is None:
        q = min((fresh() for _ in range(CANDIDATES)), key=partial(Objective(problem).value, rtol=1e-3))
        tether = Tether(middle + random.uniform(0, 0.6) * (q - middle), 0.1 * width) if way % 2 else None
        return start(q, tether=tether)
    if way % 2:
        q = (parent + random.uniform(0.1, 0.7) * (middle - parent) + random.normal(0, 0.05 * width)).clip(
            *problem.searched.bounds
        )
        return start(q, tether=Tether(q, 0.05 * width), following=True)
    redrawn = random.permutation(len(parent)) < random.integers(1, 2 + len(parent) // 4)
    q = np.where(redrawn, fresh(), parent) + random.normal(0, random.uniform(0.1, 1.5), len(parent))
    return start(q.clip(*problem.searched.bounds), following=True)
