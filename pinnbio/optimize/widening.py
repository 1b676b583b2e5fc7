"""When a search must go on, and where its later members start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnbio.optimize.descent import ROUGH, TemporaryPriors, descend
from pinnbio.optimize.member import TIE, Member, best_of
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.rules import RULES
from pinnbio.optimize.starts import Start, draw, reach
from pinnbio.problem.problem import Problem
from pinnbio.settings import Seeds
from pinnbio.shapes import Floats

AGREEMENT = 3  # members in the best optimum, with fewer of which a better one may exist
POOR_FIT = 0.5  # an R² up to which a fit may be a flat line on a plateau
WIDER = 100.0  # the growth of the spread in each round: one round covers a slip of a unit's prefix
WIDEST = 1e8
CANDIDATES = 8  # draws, of which a later member starts from the one that fits best
SCREENING = replace(ROUGH, rtol=1e-3, solves=1, first_steps=20_000)  # a draw that is dear to solve is a poor start
PARENTS = 6  # the best distinct optima, from which members set out again
DISTINCT = 0.3  # in log-likelihood, between two of those
BEST_PARENT_SHARE = 0.45  # each further one is about half as likely to be chosen


def explains_little(member: Member) -> bool:
    assert member.score is not None
    return not member.problem.noise.r_squared(member.score.residuals) > POOR_FIT


def goes_on(members: Sequence[Member], seeds: Seeds) -> bool:
    """Tell whether the best optimum so far is in doubt, and the settings allow another round."""
    is_scattered = seeds.count >= AGREEMENT and seeds.spread > 1 and seeds.scan is None
    is_spent = len(members) > seeds.count * seeds.widen or sum(member.work for member in members) > seeds.effort
    if is_spent or not is_scattered:
        return False
    best = best_of(members)
    agreeing = [member for member in members if member.status == "ok" and member.value <= best.value + TIE]
    if sum(member.route != "earlier_optimum" for member in agreeing) < (AGREEMENT if RULES["agreement"] else 1):
        return True
    # Members also agree on a plateau, where a parameter is so far off that it has no effect. With few measurements,
    # one without an effect is no surprise.
    on_plateau = best.idle and len(best.problem.data) > 2 * len(best.problem.model.searched)
    if on_plateau and explains_little(best) and RULES["poor_plateau"]:
        return True
    if len(members) == seeds.count and seeds.patience == 1:
        return (len(agreeing) < seeds.count / 2 and RULES["half"]) or (on_plateau and RULES["plateau"])
    earlier = members[: -seeds.count * seeds.patience]
    return all(member.value > best.value + TIE for member in earlier) and (RULES["patience"] or seeds.patience > 1)


def _parents(members: Sequence[Member]) -> list[Floats]:
    """Return the coordinates of the best distinct optima, the best first."""
    parents: list[Floats] = []
    last_value = -np.inf
    for member in sorted(members, key=lambda member: member.value):
        if member.parameters is not None and member.value >= last_value + DISTINCT and len(parents) < PARENTS:
            parents.append(member.problem.coordinates(member.parameters))
            last_value = member.value
    return parents


class _Round:
    """The starts of one problem's next round.

    No one way of starting suits every model, so members take turns at four. Two draw afresh from further off, and two
    set out from a good optimum. One of each two begins under a temporary prior.
    """

    def __init__(self, members: Sequence[Member], seeds: Seeds) -> None:
        self._problem: Problem = members[0].problem
        self._seeds = seeds
        self._number = len(members) // seeds.count
        self._best = best_of(members).value
        self._parents = _parents(members) if RULES["parents"] else []

    def _spread(self, random: np.random.Generator) -> float:
        """Draw how far off a member starts. From the second further round on, that is always further than at first."""
        widenings = int(random.integers(min(self._number // 2, 1), self._number + 1)) * RULES["wider"]
        return min(self._seeds.spread * WIDER ** min(widenings, 4), max(WIDEST, self._seeds.spread))

    def _drawn(self, random: np.random.Generator, spread: float) -> Floats:
        return self._problem.coordinates(draw(self._problem, random, spread))

    def _screened(self, random: np.random.Generator, spread: float) -> Floats:
        candidates = np.array([self._drawn(random, spread) for _ in range(CANDIDATES if RULES["screen"] else 1)])
        return candidates[descend([Objective(self._problem)], candidates, SCREENING).value.argmin()]

    def start(self, seed: int) -> Start:
        problem = self._problem
        random = np.random.default_rng(seed)
        spread = self._spread(random)
        low, high = reach(problem, spread)
        middle = (low + high) / 2
        width = np.maximum(high - low, 1e-3)
        has_prior = seed % 2 == 1 and RULES["prior"]
        from_optimum = seed % 4 >= 2 and bool(self._parents)
        if not from_optimum:
            q = self._screened(random, spread)
            if not has_prior:
                return Start(problem, seed, q, WIDEST, self._best)
            prior = TemporaryPriors(middle + random.uniform(0, 0.6) * (q - middle), 0.1 * width)
            return Start(problem, seed, q, WIDEST, self._best, prior, "temporary_prior")
        parent = self._parents[min(random.geometric(BEST_PARENT_SHARE), len(self._parents)) - 1]
        if has_prior or not RULES["redraw"]:
            q = parent + random.uniform(0.1, 0.7) * (middle - parent) + random.normal(0, 0.05 * width)
        else:
            is_redrawn = random.permutation(len(parent)) < random.integers(1, 2 + len(parent) // 4)
            q = np.where(is_redrawn, self._drawn(random, spread), parent)
            q += random.normal(0, random.uniform(0.1, 1.5), len(parent))
        q = q.clip(*problem.searched.bounds)
        own_prior = TemporaryPriors(q, 0.05 * width) if has_prior else None
        return Start(problem, seed, q, WIDEST, self._best, own_prior, "earlier_optimum")


def later_starts(members: Sequence[Member], seeds: Seeds) -> list[Start]:
    """Return the starts of the round that follows these members of one problem."""
    next_round = _Round(members, seeds)
    return [next_round.start(len(members) + seed) for seed in seeds.all]
