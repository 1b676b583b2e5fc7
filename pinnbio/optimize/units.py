"""Finding the size of a signed parameter whose start does not tell it.

A positive parameter moves by factors, so any start leads to any size. A signed one moves by multiples of its unit near
0. With a start of 0, or one that is far too small to matter, the unit has to come from what it does to the curve.
"""

from dataclasses import replace

import numpy as np

from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.starts import draw
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

# A change's effect is the root mean square of what it does to the predictions, in SDs guessed from the measurements.
# A unit with an effect between these is one that the search copes with.
NEGLIGIBLE = 1e-4
OVERWHELMING = 1e4
DECADES = 20  # on either side of the first unit: from molecules to moles
PROBES = 4  # settings of the other parameters, since a poor start of theirs may hide the effect
PROBE_SPREAD = 10.0
TOLERANCE = 1e-7  # far below a negligible effect


def _effects(problem: Problem, probes: Floats, k: int, units: Floats) -> Floats:
    """Return the effect [N, probes] of moving a parameter from its start by each of these units. NaN if that fails."""
    space = problem.searched
    data = problem.data
    side = 1 if space.start[k] < space.high[k] else -1
    p = np.tile(probes, (1 + len(units), 1, 1))
    p[..., k] = (space.start[k] + side * np.append(0, units)[:, None]).clip(space.low[k], space.high[k])
    outputs = (
        Sampler(problem, problem.model.search, *data.places).batch(p.reshape(-1, p.shape[-1]), rtol=TOLERANCE).values
    )
    predicted = problem.noise.transformed(data.pick(outputs.transpose(1, 2, 0)).T).reshape(*p.shape[:2], -1)
    with np.errstate(all="ignore"):
        return np.asarray(np.sqrt(np.square((predicted[1:] - predicted[0]) / problem.noise.guessed_sd).mean(axis=2)))


def _better_unit(problem: Problem, probes: Floats, k: int) -> float | None:
    """Return the power of ten times its unit that has an effect of about 1, if a parameter's own unit is far off."""
    unit = problem.searched.unit[k]
    effects = _effects(problem, probes, k, np.array([unit]))
    decades = 10.0 ** np.arange(1, DECADES + 1)
    if (effects < NEGLIGIBLE).all():
        units = unit * decades
        suits = (_effects(problem, probes, k, units) > 1).any(axis=1)
    elif problem.searched.start[k] == 0 and not (effects < OVERWHELMING).any():
        units = unit / decades
        suits = (_effects(problem, probes, k, units) < 10).any(axis=1)
    else:
        return None
    return float(units[suits.argmax()]) if suits.any() else None


def with_units(problem: Problem) -> Problem:
    """Return the problem with a unit for each signed parameter that needs another."""
    model = problem.model
    signed = np.flatnonzero(problem.searched.signed & model.named[model.searched])
    if not len(signed):
        return problem
    random = np.random.default_rng(0)
    drawn = [draw(problem, random, PROBE_SPREAD) for _ in range(PROBES - 1)]
    probes = np.array([problem.space.start, *drawn])[:, model.searched]
    probes[:, signed] = problem.searched.start[signed]
    names = list(model.parameters)
    found = {names[model.searched[k]]: _better_unit(problem, probes, k) for k in signed.tolist()}
    units = {name: unit for name, unit in found.items() if unit is not None}
    return replace(problem, units=units) if units else problem
