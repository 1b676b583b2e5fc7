"""Where members start."""

from dataclasses import dataclass

import numpy as np

from pinnbio.model.unknowns import Distribution, Range
from pinnbio.optimize.shooting import Tether
from pinnbio.problem.priors import sample
from pinnbio.problem.problem import Problem
from pinnbio.settings import Seeds
from pinnbio.shapes import Floats


@dataclass(frozen=True)
class Start:
    problem: Problem
    seed: int
    q: Floats  # [K]
    spread: float  # that it was drawn within
    best: float = np.inf  # the value of the problem's best member so far
    allowance: float = np.inf  # of the solver's work, while it trails that
    tether: Tether | None = None
    following: bool = False  # whether it sets out from an earlier member's optimum


def _drawn(law: Range | Distribution, random: np.random.Generator) -> float:
    if isinstance(law, Range):
        return float(
            np.exp(random.uniform(*np.log(law.between))) if law.kind == "loguniform" else random.uniform(*law.between)
        )
    return sample(law, law.centre, random)


def draw(problem: Problem, random: np.random.Generator, spread: float) -> Floats:
    """Values [P]: log-uniform within `spread` of the start, or as a parameter's own `draw` says."""
    model, space = problem.model, problem.space
    q = random.uniform(*space.box(spread))
    values = space.values(q)
    for places in map(model.coefficients, model.functions):  # each starts level
        positive = space.low[places[0]] >= 0 < space.start[places[0]]
        values[places] = space.start[places] * spread ** random.uniform(-1, 1) if positive else values[places[0]]
    for place, (name, parameter) in enumerate(model.parameters.items()):
        if parameter.draw and spread > 1 and name not in problem.starts:
            values[place] = _drawn(parameter.draw, random)
    return values.clip(space.low, space.high)


def first_values(problem: Problem, seeds: Seeds, seed: int, spread: float | None = None) -> Floats:
    """The values [P] from which every method's member with this seed starts."""
    space = problem.space
    if seeds.scan is None:
        return draw(problem, np.random.default_rng(seed), spread or seeds.spread)
    step = 2 * (seed - seeds.first) / (seeds.count - 1) - 1 if seeds.count > 1 else 0
    return (space.start * (1 + seeds.scan * step)).clip(space.low, space.high)


def first_starts(problem: Problem, seeds: Seeds) -> list[Start]:
    return [
        Start(problem, seed, problem.coordinates(first_values(problem, seeds, seed)), seeds.spread)
        for seed in seeds.all
    ]


def reach(problem: Problem, spread: float) -> tuple[Floats, Floats]:
    """The searched coordinates within `spread` of the start, and within the range of a parameter's own `draw`."""
    space, parameters = problem.searched, list(problem.model.parameters.values())
    (low, high), (least, most) = space.box(spread), space.bounds
    ranges = [
        law.between if isinstance(law := parameters[place].draw, Range) else (np.nan,) * 2
        for place in problem.model.searched
    ]
    first, last = space.coordinates(np.array(ranges).T)
    return np.fmin(low, first).clip(least, most), np.fmax(high, last).clip(least, most)
