"""When a search must go on, and where its later members start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnbio.optimize.descent import ROUGH, TemporaryPriors
from pinnbio.optimize.member import AGREEMENT, TIE, Member, Route, best_of
from pinnbio.optimize.misfit import FAIR_FIT, PATTERN, misfit_of
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.starts import Start, draw, reach
from pinnbio.settings import Seeds
from pinnbio.shapes import Floats

POOR_FIT = 0.5  # the unexplained share of the variance from which a fit may be a flat line on a plateau
COMMON = 1 / 6  # of the independent members. Where the best optimum draws fewer, a better one may draw fewer still.
WIDER = 100.0  # the growth of the spread in each round: one round covers a slip of a unit's prefix
WIDEST = 1e8  # which reaches from nanomoles to moles
MOST_WIDENINGS = 4  # which take any spread to the widest
LEAST_WIDTH = 1e-3  # of a range of coordinates, so that a prior within it has an SD
CANDIDATES = 8  # draws, of which a later member starts from the one that fits best
SCREENING = replace(ROUGH, first_steps=20_000)  # a draw that is dear to solve is a poor start
PARENTS = 6  # the best distinct optima, from which members set out again
DISTINCT = 0.3  # in log-likelihood, between two of those
BEST_PARENT_SHARE = 0.45  # each further one is about half as likely to be chosen
# A temporary prior's SD, as a share of the range of the draws. It keeps a descent off the plateaus at its ends.
BROAD_PRIOR = 0.1
NARROW_PRIOR = 0.05
TOWARDS_THE_DRAW = (0.0, 0.6)  # of the way from the middle: a prior at the draw itself would lead nowhere
TOWARDS_THE_MIDDLE = (0.1, 0.7)  # of the way from an optimum: enough to leave it, and not so far as to forget it
MOST_REDRAWN = 0.25  # of an optimum's parameters, since most of a good fit is right
JITTER = (0.1, 1.5)  # the SD by which its others move, from within its basin to well outside

Prior = TemporaryPriors | None


def _is_on_a_plateau(member: Member) -> bool:
    """Tell whether a fit is poor, and has a parameter that is so far off that it has no effect."""
    problem = member.problem
    has_spare_data = len(problem.data) > 2 * len(problem.model.searched)  # or an idle parameter is no surprise
    if member.score is None or not (member.idle and has_spare_data):
        return False
    unexplained, _ = misfit_of(member)
    return unexplained >= POOR_FIT


def _is_new(best: Member, members: Sequence[Member], recent: int) -> bool:
    """Tell whether the best optimum was first reached by one of this many last members."""
    return all(member.value > best.value + TIE for member in members[:-recent])


def _is_beyond_doubt(best: Member, members: Sequence[Member], confirming: int, seeds: Seeds) -> bool:
    """Tell whether many members agree on a fair fit that leaves only noise, or has outlasted a further round.

    `confirming` is how many have reached it independently.
    """
    independent = sum(member.route != "earlier_optimum" for member in members)
    if seeds.agreement is None or confirming < max(seeds.agreement, COMMON * independent):
        return False
    unexplained, pattern = misfit_of(best)
    return unexplained < FAIR_FIT and (pattern < PATTERN or not _is_new(best, members, seeds.count))


def goes_on(members: Sequence[Member], seeds: Seeds) -> bool:
    """Tell whether the best optimum so far is in doubt, and the settings allow another round."""
    is_scattered = seeds.count >= AGREEMENT and seeds.spread > 1 and seeds.scan is None
    is_spent = len(members) > seeds.count * seeds.widen or sum(member.work for member in members) > seeds.effort
    if is_spent or not is_scattered:
        return False
    best = best_of(members)
    agreeing = [member for member in members if member.status == "ok" and member.value <= best.value + TIE]
    confirming = sum(member.route != "earlier_optimum" for member in agreeing)
    if confirming < AGREEMENT or _is_on_a_plateau(best):
        return True
    if len(members) == seeds.count and seeds.patience == 1:
        return len(agreeing) < seeds.count / 2
    if _is_beyond_doubt(best, members, confirming, seeds):
        return False
    return _is_new(best, members, seeds.count * seeds.patience)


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
    set out from a good optimum. One of each two begins under a temporary prior. The sizes of their random moves span
    wide ranges, so that some suit each model.
    """

    def __init__(self, members: Sequence[Member], seeds: Seeds) -> None:
        self._problem = members[0].problem
        self._seeds = seeds
        self._number = len(members) // seeds.count
        self._best = best_of(members).value
        self._parents = _parents(members)

    def _spread(self, random: np.random.Generator) -> float:
        """Draw how far off a member starts. From the second further round on, that is always further than at first."""
        widenings = int(random.integers(min(self._number // 2, 1), self._number + 1))
        return min(self._seeds.spread * WIDER ** min(widenings, MOST_WIDENINGS), max(WIDEST, self._seeds.spread))

    def _box(self, spread: float) -> tuple[Floats, Floats]:
        """Return the middle and the width of the coordinates that a draw can have."""
        low, high = reach(self._problem, spread)
        return (low + high) / 2, np.maximum(high - low, LEAST_WIDTH)

    def _drawn(self, random: np.random.Generator, spread: float) -> Floats:
        return self._problem.coordinates(draw(self._problem, random, spread))

    def _afresh(self, random: np.random.Generator, spread: float, with_prior: bool) -> tuple[Floats, Prior]:
        """Return the best of some draws, and any prior, which lies between that and the middle of their range."""
        candidates = np.array([self._drawn(random, spread) for _ in range(CANDIDATES)])
        q = candidates[Objective(self._problem).values(candidates, SCREENING).argmin()]
        if not with_prior:
            return q, None
        middle, width = self._box(spread)
        return q, TemporaryPriors(middle + random.uniform(*TOWARDS_THE_DRAW) * (q - middle), BROAD_PRIOR * width)

    def _from_optimum(self, random: np.random.Generator, spread: float, with_prior: bool) -> tuple[Floats, Prior]:
        """Return a good optimum with a few parameters drawn anew, or else moved towards the middle and held there."""
        parent = self._parents[min(random.geometric(BEST_PARENT_SHARE), len(self._parents)) - 1]
        bounds = self._problem.searched.bounds
        if with_prior:
            middle, width = self._box(spread)
            q = parent + random.uniform(*TOWARDS_THE_MIDDLE) * (middle - parent)
            q = (q + random.normal(0, NARROW_PRIOR * width)).clip(*bounds)
            return q, TemporaryPriors(q, NARROW_PRIOR * width)
        is_redrawn = random.permutation(len(parent)) < random.integers(1, 2 + int(MOST_REDRAWN * len(parent)))
        q = np.where(is_redrawn, self._drawn(random, spread), parent)
        return (q + random.normal(0, random.uniform(*JITTER), len(parent))).clip(*bounds), None

    def start(self, seed: int) -> Start:
        random = np.random.default_rng(seed)
        spread = self._spread(random)
        with_prior = seed % 2 == 1
        route: Route
        if seed % 4 >= 2 and self._parents:
            q, prior = self._from_optimum(random, spread, with_prior)
            route = "earlier_optimum"
        else:
            q, prior = self._afresh(random, spread, with_prior)
            route = "temporary_prior" if with_prior else "start"
        return Start(self._problem, seed, q, WIDEST, self._best, prior, route)


def later_starts(members: Sequence[Member], seeds: Seeds) -> list[Start]:
    """Return the starts of the round that follows these members of one problem."""
    next_round = _Round(members, seeds)
    return [next_round.start(len(members) + seed) for seed in seeds.all]
