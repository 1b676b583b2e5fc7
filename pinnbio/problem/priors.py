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
    """Draw a value from a law, moved to this centre."""
    mean = np.log(centre) if law.logged else centre
    value = FAMILIES[law.kind].draw(random, np.array(mean), np.array(law.sd))
    return float(np.exp(value) if law.logged else value)


class Priors:
    """The terms that the objective adds to the likelihood. They refer to the searched parameters [K]."""

    def __init__(self, model: Model, space: Space, roughness: Mapping[str, float]) -> None:
        parameters = list(model.parameters.values())
        self._space = space
        self.stated: dict[int, Distribution] = {}
        for k, place in enumerate(model.searched):
            if parameters[place].prior:
                self.stated[k] = parameters[place].prior
        self.roughness: dict[str, float] = {}
        self.smoothing: dict[str, Floats] = {}  # by function: rows [differences, K] that give residuals from the values
        for name, function in model.spec.functions.items():
            self.roughness[name] = roughness.get(name, FIRST_ROUGHNESS * (abs(function.start) or 1.0))
            own = differences(function)
            rows = np.zeros((len(own), len(parameters)))
            rows[:, model.coefficients(name)] = own
            if rows[:, model.searched].any():
                self.smoothing[name] = rows[:, model.searched] / self.roughness[name]

    def __len__(self) -> int:
        """Count the terms: the stated priors, and then each function's differences."""
        return len(self.stated) + sum(len(rows) for rows in self.smoothing.values())

    def redrawn(self, random: np.random.Generator, q: Floats) -> "Priors":
        """Return these with each centre drawn around the coordinates `q`, as a bootstrap draws each measurement."""
        values = self._space.values(q)
        drawn = copy(self)
        drawn.stated = {
            k: prior.model_copy(update={"centre": sample(prior, values[k], random)}) for k, prior in self.stated.items()
        }
        return drawn
