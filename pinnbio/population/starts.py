"""Where a population fit starts: at the optima of a pooled fit, or at the fits of single subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnbio.methods import METHODS
from pinnbio.optimize.descent import ROUGH, Fits, TemporaryPriors, descend
from pinnbio.optimize.member import Route, Run, best_of
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.starts import first_values
from pinnbio.population.cohort import Cohort
from pinnbio.population.effects import noise_flags, noise_slots
from pinnbio.problem.problem import Problem
from pinnbio.settings import Seeds, Settings
from pinnbio.shapes import Floats, Ints

POOLED_SUBJECTS = 16  # show the typical curve well enough for a start
# The SD, in search coordinates, of a temporary prior around the model file's starts. It keeps a parameter that the
# pooled data hardly feel from running off to where a population fit could not fetch it back.
TEMPORARY_SD = 3.0
POOLED = replace(ROUGH, rtol=1e-3, solves=40)  # A start need not be exact.
FAINT = 1e-3  # a curvature that keeps an undetermined parameter from taking an endless step
PULL = 4.0  # in a search coordinate: a factor of 55, which takes the slower of two rates past the faster one
HELD_SD = 0.01  # of a temporary prior that all but holds a coordinate
MOST_PULLED = 12  # parameters, each of which costs four descents
SAME_START = 0.5  # in every coordinate: starts that are this close lead to one population fit
SINGLE_SUBJECTS = 5  # whose own fits are sought where pooling fails. Their median survives two poor ones.


@dataclass(frozen=True)
class Start:
    """Typical values [P] to start from, and the seed that led to them."""

    seed: int
    before: Floats  # where that seed began
    parameters: Floats
    value: float  # of the fit that found them, or infinity if it failed
    route: Route = "start"
    is_pooled: bool = True
    misfit: float = np.nan  # a pooled fit's least value without the temporary prior, by its quadratic model


def spread_out(cohort: Cohort, count: int) -> Ints:
    """Return about `count` subjects, which span the sizes of the measurements and have every level of `per`."""
    if len(cohort) <= count:
        return np.arange(len(cohort))
    data = cohort.problem.data
    means = np.bincount(cohort.subject, data.value) / np.bincount(cohort.subject)
    by_size = means[cohort.members].argsort(kind="stable")
    chosen = by_size[np.linspace(0, len(cohort) - 1, 2 * count + 1)[1::2].round().astype(int)]
    typical = cohort.typical
    for missing in np.setdiff1d(typical, typical[chosen]):
        if missing not in typical[chosen]:
            having = by_size[(typical[by_size] == missing).any(axis=1)]
            chosen = np.append(chosen, having[len(having) // 2])
    return np.unique(chosen)


def problem_of(cohort: Cohort, subjects: Ints) -> Problem:
    """Return the problem of some subjects alone, with the whole one's parameters and starts."""
    problem = cohort.problem
    starts = dict(zip(problem.model.parameters, problem.space.start.tolist(), strict=True))
    return replace(problem, data=problem.data[np.isin(cohort.subject, cohort.members[subjects])], starts=starts)


class PooledFits:
    """Rough fits of one curve to some of a cohort's subjects, by least squares."""

    def __init__(self, cohort: Cohort) -> None:
        self.problem = problem_of(cohort, spread_out(cohort, POOLED_SUBJECTS))
        self._objective = Objective(self.problem)

    def _descend(self, q: Floats, centre: Floats, sd: Floats | float = TEMPORARY_SD) -> Fits:
        return descend([self._objective], q, POOLED, rough=True, priors=TemporaryPriors(centre, np.asarray(sd)))

    def _starts(self, seeds: Sequence[int], before: Floats, fits: Fits, route: Route) -> list[Start]:
        ends = self.problem.all_parameters(fits.q)
        steps = np.linalg.solve(fits.curvature + FAINT * np.eye(fits.q.shape[1]), fits.gradient[..., None])[..., 0]
        misfits = fits.value - 0.5 * (steps * fits.gradient).sum(axis=1)
        return [
            Start(seed, before[place], ends[place], fits.value[place], route, misfit=misfits[place])
            for place, seed in enumerate(seeds)
        ]

    def from_seeds(self, seeds: Seeds, round_number: int) -> list[Start]:
        """Return where the fit ends from each seed of a round. Every other seed begins farther out."""
        problem = self.problem
        numbers = [seed + round_number * seeds.count for seed in seeds.all]
        spreads = [seeds.spread ** (1 + place % 2 + round_number / 2) for place in range(len(numbers))]
        before = np.array([first_values(problem, seeds, *pair) for pair in zip(numbers, spreads, strict=True)])
        if round_number == 0 and seeds.scan is None:
            before[0] = problem.space.start
        fits = self._descend(problem.coordinates(before), problem.searched.centre)
        return self._starts(numbers, before, fits, "start")

    def from_optimum(self, parameters: Floats, first_seed: int) -> list[Start]:
        """Return where the fit ends after each parameter in turn was pulled far up, and far down, and let go.

        That finds the mirror images of an optimum, in which two rates have traded places.
        """
        problem = self.problem
        slots = [problem.model.origins[place][0] for place in problem.model.searched]
        pulled = [slot for slot in dict.fromkeys(slots) if slot not in noise_slots(problem.model)][:MOST_PULLED]
        upwards = PULL * (np.array(pulled)[:, None] == np.array(slots))
        moves = np.vstack([upwards, -upwards])
        goals = (problem.coordinates(parameters) + moves).clip(*problem.searched.bounds)
        held = self._descend(goals, goals, np.where(moves != 0, HELD_SD, TEMPORARY_SD))
        fits = self._descend(held.q, held.q)
        seeds = range(first_seed, first_seed + len(goals))
        return self._starts(seeds, problem.all_parameters(goals), fits, "earlier_optimum")


def thorough_starts(cohort: Cohort, settings: Settings, first_seed: int) -> list[Start]:
    """Return the median of the fits of single subjects, the pooled fit, and those single fits, by a whole search each.

    The method is the run's own, so by default networks find what shooting misses. The subjects are those with the most
    measurements, if they have more than the model has parameters.
    """
    whole = cohort.problem
    counts = np.diff(cohort.first_measurement)[cohort.members]
    candidates = spread_out(cohort, 2 * SINGLE_SUBJECTS)
    richest = candidates[np.argsort(-counts[candidates], kind="stable")][:SINGLE_SUBJECTS]
    richest = richest[counts[richest] > len(whole.model.search.parameters)]
    problems = [problem_of(cohort, subjects) for subjects in [candidates, *richest[:, None]]]
    members = METHODS[settings.method].fit(problems, Run(settings.model_copy(update={"device": "cpu"})))
    best = [best_of([member for member in members if member.problem is problem]) for problem in problems]
    found = [(member.parameters, member.route) for member in best if member.parameters is not None]
    if len(found) > 2:
        single_fits, routes = zip(*found[1:], strict=True)
        found.insert(0, (np.median(single_fits, axis=0), routes[0]))
    return [
        Start(seed, whole.space.start, parameters, 0.0, route, is_pooled=False)
        for seed, (parameters, route) in enumerate(found, first_seed)
    ]


def leaders(problem: Problem, starts: Sequence[Start], first: Sequence[int]) -> list[int]:
    """Return for each start the place of the best one that is close to it, or of one that comes `first`.

    Parameters of the noise do not count.
    """
    q = problem.coordinates(np.array([start.parameters for start in starts]))[:, ~noise_flags(problem.model)]
    found = list(first)
    leader = [0] * len(starts)
    for place in np.argsort([start.value for start in starts], kind="stable").tolist():
        close = [other for other in found if np.abs(q[other] - q[place]).max(initial=0) < SAME_START]
        leader[place] = close[0] if close and place not in first else place
        if not close:
            found.append(place)
    return leader
