"""All that a population fit estimates, as one vector `theta`.

It holds the typical values and the estimated scales of the noise, then the SD of each random effect, and then an angle
for each pair of correlated effects. The covariance is written as in the spherical form of Pinheiro and Bates (1996),
but an SD may take either sign and an angle any value. An SD of 0 or a correlation of 1 is then an ordinary point,
where the likelihood is level and smooth, and not an edge that a search must creep up to.
"""

from copy import copy
from itertools import combinations

import numpy as np

from pinnbio.model.random_effects import USUAL_SD
from pinnbio.population.effects import noise_flags, random_effects
from pinnbio.population.kernels.subject import ARCSINH, LINEAR, LOG, LOGIT
from pinnbio.population.links import OF_LAWS, Links
from pinnbio.problem.kernels.families import NEGATIVE_BINOMIAL
from pinnbio.problem.kernels.noise import LEAST_DISPERSION, MOST_DISPERSION
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags, Floats, Ints

FLOOR_FACTOR = 30.0  # on the least scale of the noise, since subjects are solved less exactly than a single fit is
TINY = 1e-300  # stands in for a divisor of 0, which a correlation of 1 gives


class Unknowns:
    """The layout of `theta` [U] for one problem.

    Its first part, the `typical` coordinates [M], are the searched parameters [K] and then the scales of the noise.
    The `sizes` [K] are the units of the parameters with a normal random effect, so that all coordinates are near 1.
    """

    def __init__(self, problem: Problem, sizes: Floats | None = None) -> None:
        model = problem.model
        self.problem = problem
        self.sizes = problem.searched.unit if sizes is None else sizes
        self.effects = random_effects(model)
        # Each typical coordinate's parameter in the model file. The scales of the noise have none.
        self.slot_of = [model.origins[place][0] for place in model.searched] + [""] * len(problem.noise.pools)
        self.links = self._links(self.sizes)
        between = {effect.slot: place for place, effect in enumerate(self.effects) if not effect.column}
        blocks = [sorted(between[name] for name in block.of if name in between) for block in model.spec.correlated]
        self.pairs = [pair for block in blocks for pair in combinations(block, 2)]  # of effects, the earlier first

        self.searched = slice(0, len(model.searched))
        self.typical = slice(0, len(self.slot_of))
        self.sds = slice(self.typical.stop, self.typical.stop + len(self.effects))
        self.angles = slice(self.sds.stop, self.sds.stop + len(self.pairs))
        self.count = self.angles.stop
        # For each effect, the first typical coordinate that it adds to, and the unit in which its SD is reported.
        self.effect_place = np.array([self.slot_of.index(effect.slot) for effect in self.effects], dtype=np.intp)
        own = self.links[self.effect_place]
        self.effect_unit = np.where(own.link == LINEAR, own.unit, 1.0)
        self.low, self.high = self._bounds()

    def places_of(self, slot: str) -> Ints:
        """Return the typical coordinates of one parameter of the model file: one for each level of its `per`."""
        return np.flatnonzero([own == slot for own in self.slot_of])

    def _links(self, sizes: Floats) -> Links:
        """Return the link of each typical coordinate: its random effect's, or else that of a single fit's search."""
        space = self.problem.searched
        links = Links(np.full(len(self.slot_of), LOG), np.ones(len(self.slot_of)), np.zeros(len(self.slot_of)))
        varying = {one.slot for one in self.effects} | {one.slot for one in self.problem.model.carried}
        for slot in dict.fromkeys(filter(None, self.slot_of)):
            places = self.places_of(slot)
            parameter = self.problem.model.slots[slot]
            link = ARCSINH if space.signed[places].any() else LOG
            if slot in varying:
                is_negative = space.low[places].min() < 0  # as an initial value is whose measurements are
                link = LINEAR if is_negative and parameter.law == "lognormal" else OF_LAWS[parameter.law]
            links.link[places] = link
            links.unit[places] = (sizes if link == LINEAR else space.unit)[places].max()
            if link == LOGIT:
                low, high = parameter.own_limits
                links.floor[places] = low
                links.unit[places] = high - low
        return links

    def _bounds(self) -> tuple[Floats, Floats]:
        """Return the lowest and the highest `theta`. Where both are the same, the coordinate is held."""
        space = self.problem.searched
        pools = self.problem.noise.pools
        counted = np.array([pool.family.code == NEGATIVE_BINOMIAL for pool in pools], dtype=bool)
        least = np.where(counted, LEAST_DISPERSION, [FLOOR_FACTOR * pool.floor for pool in pools])
        most = np.where(counted, MOST_DISPERSION, np.inf)
        low = np.full(self.count, -np.inf)
        high = np.full(self.count, np.inf)
        low[self.typical] = self.links.coordinates(np.append(space.low, least))
        high[self.typical] = self.links.coordinates(np.append(space.high, most))
        for place, effect in enumerate(self.effects):
            if effect.spread.fixed:
                low[self.sds.start + place] = high[self.sds.start + place] = effect.spread.sd / self.effect_unit[place]
        return low, high

    def holding(self, theta: Floats, but: Ints) -> "Unknowns":
        """Return the same unknowns with all coordinates held at `theta`, `but` some."""
        held = copy(self)
        held.low = theta.copy()
        held.high = theta.copy()
        held.low[but] = self.low[but]
        held.high[but] = self.high[but]
        return held

    @property
    def is_free(self) -> Flags:
        return self.low < self.high

    @property
    def is_variance(self) -> Flags:
        """Which coordinates describe scatter, between subjects or of the noise, and not the typical curve."""
        flags = np.ones(self.count, dtype=bool)
        flags[self.searched] = noise_flags(self.problem.model)
        return flags

    @property
    def noise_names(self) -> list[str]:
        """The names in parameters.csv of the estimated scales of the noise."""
        return [self.problem.scale_name(pool) for pool in self.problem.noise.pools]

    @property
    def correlation_names(self) -> list[str]:
        """The names in parameters.csv of the correlations, with each pair in the order that `correlated` gives."""
        order = [name for block in self.problem.model.spec.correlated for name in block.of]
        pairs = [sorted((self.effects[place].slot for place in pair), key=order.index) for pair in self.pairs]
        return [f"corr({first},{second})" for first, second in pairs]

    def stated_sds(self) -> Floats:
        """Return the SDs that the model file gives the effects, or else the usual one."""
        sds = USUAL_SD * self.effect_unit
        for place, effect in enumerate(self.effects):
            if effect.spread.sd is not None:
                sds[place] = effect.spread.sd
        return sds

    def stated_correlations(self) -> Floats:
        """Return the correlations [effects, effects] that the model file gives."""
        correlations = np.eye(len(self.effects))
        for block in self.problem.model.spec.correlated:
            for first, second in self.pairs:
                names = (self.effects[first].slot, self.effects[second].slot)
                if names[0] in block.of:
                    correlation = block.matrix[block.of.index(names[0]), block.of.index(names[1])]
                    correlations[first, second] = correlations[second, first] = correlation
        return correlations

    def theta(self, parameters: Floats, scales: Floats, sds: Floats, correlations: Floats) -> Floats:
        """Return the point with these parameters [P], scales of the noise, and SDs and correlations of the effects."""
        values = np.append(parameters[self.problem.model.searched], scales)
        count = len(self.effects)
        factor = np.zeros((count, count))
        angles = {}
        for second in range(count):  # Cholesky's method, which here must get past a correlation of 1
            left = 1.0
            for first in range(second):
                shared = correlations[first, second] - factor[first, :first] @ factor[second, :first]
                sine = np.clip(shared / max(factor[first, first] * left, TINY), -1, 1)
                angles[first, second] = np.arcsin(sine)
                factor[second, first] = sine * left
                left *= np.sqrt(1 - sine**2)
            factor[second, second] = left
        paired = [angles[pair] for pair in self.pairs]
        theta = np.concatenate([self.links.coordinates(values), sds / self.effect_unit, paired])
        return theta.clip(self.low, self.high)

    def parameters(self, theta: Floats) -> Floats:
        """Return the typical values [..., P] of all the parameters. One that reaches no data keeps its start."""
        values = np.empty((*theta.shape[:-1], len(self.problem.space.start)))
        values[:] = self.problem.space.start
        values[..., self.problem.model.searched] = self.links[self.searched].values(theta[..., self.searched])
        return values

    def scales(self, theta: Floats) -> Floats:
        """Return the scale of each pool of measurements whose noise is estimated."""
        return np.exp(theta[..., self.searched.stop : self.typical.stop])

    def sd_values(self, theta: Floats) -> Floats:
        """Return the SDs of the effects, as they are reported."""
        return np.abs(theta[..., self.sds]) * self.effect_unit

    def _correlation_factor(self, theta: Floats) -> Floats:
        """Return the Cholesky factor [..., effects, effects] of the correlations, from the angles in `theta`."""
        count = len(self.effects)
        angles = np.zeros((*theta.shape[:-1], count, count))
        angles[..., range(count), range(count)] = np.pi / 2
        if self.pairs:
            first, second = np.transpose(self.pairs)
            angles[..., second, first] = theta[..., self.angles]
        left = np.ones_like(angles)
        left[..., 1:] = np.cos(angles[..., :-1]).cumprod(axis=-1)
        return np.asarray(np.sin(angles) * left)

    def factor(self, theta: Floats) -> Floats:
        """Return the lower triangle [..., effects, effects] whose square is the covariance, in coordinates."""
        return theta[..., self.sds, None] * self._correlation_factor(theta)

    def correlations(self, theta: Floats) -> Floats:
        """Return the correlations [..., effects, effects]."""
        signed = np.where(theta[..., self.sds, None] < 0, -1, 1) * self._correlation_factor(theta)
        return np.asarray(signed @ signed.mT).clip(-1, 1)

    def individuals(self, theta: Floats, etas: Floats) -> Floats:
        """Return the parameters [..., P] of subjects with these effects [..., effects], given in coordinates."""
        shifts = np.zeros((len(self.effects), self.count))
        for place, effect in enumerate(self.effects):
            shifts[place, self.places_of(effect.slot)] = 1
        return self.parameters(theta + etas @ shifts)
