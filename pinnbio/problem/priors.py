"""What is known of the parameters before the data: the model file's priors, and the smoothness of unknown functions."""

from collections.abc import Mapping
from copy import copy

import numpy as np

from pinnbio.model.model import Model
from pinnbio.model.splines import differences
from pinnbio.model.unknowns import Distribution
from pinnbio.problem.families import FAMILIES
from pinnbio.problem.space import Space
from pinnbio.shapes import Floats

FIRST_ROUGHNESS = 0.1  # the SD of a function's differences, over its start, until the data have chosen one


def sample(law: Distribution, centre: float, random: np.random.Generator) -> float:
    value = FAMILIES[law.kind].draw(random, np.array(np.log(centre) if law.logged else centre), np.array(law.sd))
    return float(np.exp(value) if law.logged else value)


class Priors:
    """A penalty on the searched coordinates [K], which is a negative log-density up to its constant."""

    def __init__(self, model: Model, space: Space, roughness: Mapping[str, float]) -> None:
        self._space, specs = space, list(model.parameters.values())
        self.stated = {k: prior for k, place in enumerate(model.searched) if (prior := specs[place].prior)}
        self.smoothing: dict[str, Floats] = {}  # by function: the rows [differences, K] that act on the values
        self.roughness = {name: FIRST_ROUGHNESS * (abs(one.start) or 1.0) for name, one in model.spec.functions.items()}
        self.roughness |= roughness
        for name, function in model.spec.functions.items():
            rows = np.zeros((len(own := differences(function)), len(specs)))
            rows[:, model.coefficients(name)] = own
            if (rows := rows[:, model.searched]).any():
                self.smoothing[name] = rows / self.roughness[name]

    def redrawn(self, random: np.random.Generator, q: Floats) -> "Priors":
        """With each centre drawn around the coordinates `q`, as a bootstrap draws each measurement around the fit."""
        drawn, values = copy(self), self._space.values(q)
        drawn.stated = {
            k: prior.model_copy(update={"centre": sample(prior, values[k], random)}) for k, prior in self.stated.items()
        }
        return drawn

    def __bool__(self) -> bool:
        return bool(self.stated or self.smoothing)

    def at(self, q: Floats) -> tuple[float, Floats, Floats]:
        """The penalty, its gradient [K], and a root [rows, K] of its curvature, the stated priors' rows first."""
        values = self._space.values(q)
        slope, gradient, root = self._space.slope(values), np.zeros(len(q)), np.zeros((len(self.stated), len(q)))
        total = 0.0
        for row, (k, prior) in enumerate(self.stated.items()):
            family, pair = FAMILIES[prior.kind], np.array([prior.centre, values[k]])
            (centre, value), chain = (np.log(pair), 1.0) if prior.logged else (pair, slope[k])
            point = (centre, value, np.array(prior.sd))
            total += float(family.nll(*point)) - float(family.nll(centre, centre, point[2]))
            gradient[k], root[row, k] = family.slope(*point) * chain, np.sqrt(family.curvature(*point)) * chain
            if prior.logged and prior.per_unit:
                total, gradient[k] = total + value - centre, gradient[k] + 1
        for rows in self.smoothing.values():
            steps = rows @ values
            total, gradient = total + 0.5 * float(steps @ steps), gradient + steps @ rows * slope
            root = np.vstack([root, rows * slope])
        return total, gradient, root
