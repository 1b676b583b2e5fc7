"""Where members start."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pinnbio.model.distributions import Distribution, Range
from pinnbio.optimize.descent import TemporaryPriors
from pinnbio.optimize.member import Route
from pinnbio.problem.laws import sample
from pinnbio.problem.problem import Problem
from pinnbio.problem.space import Space
from pinnbio.settings import Seeds
from pinnbio.shapes import Floats


@dataclass(frozen=True)
class Start:
    problem: Problem
    seed: int
    q: Floats  # [K]
    spread: float = 1.0  # that it was drawn within
    best: float = np.inf  # the value of the problem's best member so far
    prior: TemporaryPriors | None = None  # [K] for a first descent, which it leads off plateaus
    route: Route = "start"


def _drawn(law: Range | Distribution, random: np.random.Generator) -> float:
    if isinstance(law, Distribution):
        return sample(law, law.centre, random)
    if law.kind == "loguniform":
        return float(np.exp(random.uniform(*np.log(law.between))))
    return float(random.uniform(*law.between))


def draw(problem: Problem, random: np.random.Generator, spread: float) -> Floats:
    """Return values [P]: log-uniform within `spread` of the start, or as a parameter's own `draw` says."""
    model = problem.model
    space = problem.space
    values = space.values(random.uniform(*space.box(spread)))
    for function in model.functions:  # each starts level
        places = model.coefficients(function)
        first = places[0]
        is_positive = space.low[first] >= 0 and space.start[first] > 0
        values[places] = space.start[places] * spread ** random.uniform(-1, 1) if is_positive else values[first]
    for place, (name, parameter) in enumerate(model.parameters.items()):
        if parameter.draw and spread > 1 and name not in problem.starts:
            values[place] = _drawn(parameter.draw, random)
    return values.clip(space.low, space.high)


def first_values(problem: Problem, seeds: Seeds, seed: int, spread: float | None = None) -> Floats:
    """Return the values [P] from which every method's member with this seed starts."""
    if seeds.scan is None:
        return draw(problem, np.random.default_rng(seed), spread or seeds.spread)
    space = problem.space
    position = 2 * (seed - seeds.first) / (seeds.count - 1) - 1 if seeds.count > 1 else 0
    return (space.start * (1 + seeds.scan * position)).clip(space.low, space.high)


@lru_cache(maxsize=8)
def _first_uniforms(seeds: range, count: int) -> Floats:
    """Return each seed's first random numbers [B, count]. Groups share them, and a generator is slow to make."""
    return np.array([np.random.default_rng(seed).random(count) for seed in seeds])


@lru_cache(maxsize=8)  # Groups mostly share their space.
def _values_in_box(space: Space, seeds: range, spread: float) -> Floats:
    low, high = space.box(spread)
    return space.values(low + (high - low) * _first_uniforms(seeds, len(low)))


def first_starts(problem: Problem, seeds: Seeds) -> list[Start]:
    model = problem.model
    if seeds.scan is not None or model.functions or any(parameter.draw for parameter in model.parameters.values()):
        values = np.array([first_values(problem, seeds, seed) for seed in seeds.all])
    else:  # the same values, for all seeds at once
        values = _values_in_box(problem.space, seeds.all, seeds.spread)
    return [
        Start(problem, seed, q, seeds.spread) for seed, q in zip(seeds.all, problem.coordinates(values), strict=True)
    ]


def reach(problem: Problem, spread: float) -> tuple[Floats, Floats]:
    """Return the searched coordinates within `spread` of the start, and within the range of a parameter's `draw`."""
    space = problem.searched
    parameters = list(problem.model.parameters.values())
    laws = [parameters[place].draw for place in problem.model.searched]
    ranges = np.array([law.between if isinstance(law, Range) else (np.nan, np.nan) for law in laws])
    first, last = space.coordinates(ranges.reshape(-1, 2).T)
    low, high = space.box(spread)
    return np.fmin(low, first).clip(*space.bounds), np.fmax(high, last).clip(*space.bounds)
