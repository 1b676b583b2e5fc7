"""The search for a population's best optimum: a rough fit of some subjects from each distinct start."""

from collections.abc import Sequence

import numpy as np

from pinnbio.population.attempts import SAME_ROUGH_FIT, Attempt, failed_gates_of, mean_hidden_level
from pinnbio.population.beginning import beginning
from pinnbio.population.cohort import Cohort
from pinnbio.population.focei import Focei
from pinnbio.population.marginal import MixedModel
from pinnbio.population.newton import Minimiser
from pinnbio.population.polishing import by_focei
from pinnbio.population.starts import PooledFits, Start, leaders, spread_out, thorough_starts
from pinnbio.settings import Settings

SEARCHED_SUBJECTS = 40  # tell one optimum from another. A population of over twice as many is fitted whole only once.
ROUGH_GAIN = 0.02  # in log-likelihood
MOST_LEADERS = 3  # of one round's distinct starts
HOPELESS = 0.2  # in log-likelihood for each measurement: a pooled fit that leaves half as much again unexplained
MOST_MOVES = 3  # from one optimum to a far better one
LEAST_AGREEING = 3  # starts, from which the search ends
DECISIVE = 5.0  # in log-likelihood: odds of 150 to 1, which Kass and Raftery (1995) call very strong evidence
GOOD_START = 4.0  # the factor within which starts show which of two mirrored optima the user means
SOONER = 1.2  # the factor by which unmeasured states must linger more, for that to decide


class Search:
    """A multi-start search by rough fits.

    `starts` has every seed's start, and `attempts` the fit that each led to, or None if it was too poor to try.
    """

    def __init__(self, cohort: Cohort, settings: Settings) -> None:
        self._cohort = cohort
        is_small = len(cohort) <= 2 * SEARCHED_SUBJECTS
        self._some = cohort if is_small else cohort.only(spread_out(cohort, SEARCHED_SUBJECTS))
        self._settings = settings
        self._pooled = PooledFits(cohort)
        self.starts: list[Start] = []
        self.attempts: list[Attempt | None] = []
        self._tried: dict[int, Attempt] = {}  # by the place of its start

    def _attempt(self, start: Start) -> Attempt:
        """Return the rough FOCEi fit from a start. It is given up early if it cannot rival the best so far."""
        unknowns, theta = beginning(self._cohort, start.parameters)
        mixed = MixedModel(self._some, unknowns)
        focei = Focei(mixed)
        point = focei.at(theta)
        if np.isinf(point.value):
            return Attempt(start, mixed, point, {})
        rival = self.best.point.value + DECISIVE if self._has_accepted else np.inf
        point = by_focei(focei, point, Minimiser(rival=rival), ROUGH_GAIN)
        return Attempt(start, mixed, point, failed_gates_of(self._cohort.problem, unknowns.parameters(point.theta)))

    @property
    def _has_accepted(self) -> bool:
        return any(attempt.is_accepted for attempt in self._tried.values())

    def _is_promising(self, start: Start) -> bool:
        """Tell whether a start's pooled fit is near enough to the best one's to be worth a population fit."""
        if not (start.is_pooled and self._has_accepted):
            return True
        best = min(one.value for one in self.starts if one.is_pooled)
        return start.value <= best + HOPELESS * len(self._pooled.problem.data)

    def _new_leaders(self, starts: Sequence[Start]) -> list[int]:
        """Return the places of the best starts that are close to no better one, and to none that has been tried."""
        leader = leaders(self._cohort.problem, starts, first=list(self._tried))
        return sorted(set(leader) - self._tried.keys(), key=lambda place: (starts[place].value, place))

    def _add(self, starts: Sequence[Start]) -> None:
        """Note these starts, and fit from the most promising new ones."""
        self.starts += starts
        for place in self._new_leaders(self.starts)[:MOST_LEADERS]:
            if self._is_promising(self.starts[place]):
                self._tried[place] = self._attempt(self.starts[place])
        leader = leaders(self._cohort.problem, self.starts, first=list(self._tried))
        self.attempts = [self._tried.get(place) for place in leader]

    def _add_mirror_images(self) -> None:
        """Fit from any new pooled optima that the best one leads to."""
        starts = [*self.starts, *self._pooled.from_optimum(self.best.start.parameters, self._next_seed)]
        new = [starts[place] for place in self._new_leaders(starts) if place >= len(self.starts)]
        self._add(list(filter(self._is_promising, new))[:MOST_LEADERS])

    @property
    def best(self) -> Attempt:
        """The attempt with the best likelihood, among the accepted ones if there are any."""
        return min(self._tried.values(), key=lambda attempt: (not attempt.is_accepted, attempt.point.value))

    @property
    def agreeing(self) -> int:
        """How many starts led to the best likelihood."""
        best = self.best.point.value
        return sum(
            one is not None and one.is_accepted and one.point.value < best + SAME_ROUGH_FIT for one in self.attempts
        )

    @property
    def answer(self) -> Attempt:
        """The best attempt, or one that the data cannot tell from it.

        Two rates can often trade places, as absorption and elimination do, and leave every curve as it was. Only the
        assumed law of the random effects then tells the two apart. Unless it does so decisively, the answer is the one
        that the starts lie close to, or else the one whose unmeasured states pass soonest, as is the custom.
        """
        best = self.best
        equals = [best]
        for attempt in self._tried.values():
            loss = attempt.point.value - best.point.value
            is_equal = loss < (DECISIVE if attempt.mirrors(best) else ROUGH_GAIN)
            if attempt.is_accepted and is_equal and not any(map(attempt.is_at, equals)):
                equals.append(attempt)
        if len(equals) == 1:
            return best
        equals.sort(key=lambda attempt: attempt.distance)
        if equals[0].distance < np.log(GOOD_START):
            return equals[0]
        lingering = [mean_hidden_level(attempt) for attempt in equals]
        customary = [one for one, own in zip(equals, lingering, strict=True) if not own > SOONER * min(lingering)]
        least = min(one.point.value for one in customary)
        return next(one for one in customary if one.point.value < least + ROUGH_GAIN)

    @property
    def optima(self) -> list[Attempt]:
        """The answer, and then one attempt at each other optimum, best first."""
        found = [self.answer]
        for attempt in sorted(self._tried.values(), key=lambda attempt: attempt.point.value):
            if attempt.is_accepted and not any(attempt.is_at(other) for other in found):
                found.append(attempt)
        return found

    @property
    def _next_seed(self) -> int:
        return max(start.seed for start in self.starts) + 1

    def run(self) -> None:
        """Search from the seeds, and ever wider while few agree or the fit is poor. Then look for mirror images."""
        seeds = self._settings.seeds
        for number in range(1 + seeds.widen):
            self._add(self._pooled.from_seeds(seeds, number))
            if self.agreeing >= LEAST_AGREEING and self.best.is_convincing:
                break
        if not self.best.is_convincing:
            self._add(thorough_starts(self._cohort, self._settings, self._next_seed))
        if not self.best.is_accepted:  # A pooled fit fails as a whole, and this shows which subjects are at fault.
            own = self._cohort.problem.space.start
            self._add([Start(self._next_seed, own, own, 0.0, is_pooled=False)])
        if not seeds.widen:
            return
        for _ in range(MOST_MOVES):
            best = self.best
            self._add_mirror_images()
            if self.best.point.value > best.point.value - DECISIVE:
                break
