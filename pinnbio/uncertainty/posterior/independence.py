"""The independence sampler of Tierney (1994): Metropolis-Hastings with proposals that ignore the chain's position.

All proposals are therefore solved in large batches, on all cores and without derivatives, and chains move between
modes in proportion to their mass. It is only as good as its mixture is like the posterior, which few dimensions allow.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.posterior.chains import CHAINS, Chains
from pinnbio.uncertainty.posterior.density import Density, Mode, masses
from pinnbio.uncertainty.posterior.ledger import Block, Ledger
from pinnbio.uncertainty.posterior.mixture import Mixture

BATCH = 2000  # proposals between two refits, and between two checkpoints
MOST_REFITS = 12  # in one tuning, which then costs about as much as a round of draws
LEAST_REFITS = 4  # in which the mixture can follow a thin tail outwards, however good it already seems
# The mixture is fitted to the density to a power below 1, or it would hardly learn the tails that set the limits.
LEAST_POWER = 0.7
FLATTENING = 0.6  # over the root of the dimensions, is taken off that power. It costs a fifth of the efficiency.
PATIENCE = 4  # refits without a clear gain, after which the mixture is as good as it gets
CLEAR_GAIN = 1.15  # a factor in efficiency that chance does not give
# An efficiency is the share of the proposals that are in effect independent draws.
GOOD_EFFICIENCY = 0.4  # at which further refits cost more than they save
LEAST_EFFICIENCY = 0.06  # below which following the gradient is cheaper, and less likely to miss a tail
STEPS_PER_DRAW = 2.0  # over the efficiency: about the time in which a chain forgets where it was
MORE_STEPS = 1.25  # times as many in each further round
HEAVY = 5.0  # times the weight of a typical draw. Heavier points lie at the edge of what the mixture covers.
# Of the posterior's mass, in such points. Several times as much may lie unseen beyond them, far along a thin valley.
MOST_HEAVY_MASS = 0.003
CHANCE_HEAVY = 3  # such points, which a short run can meet by chance alone
FITTED_POINTS = 4000  # more would slow a refit, and hardly improve it
TUNING_SHARE = 0.3  # of the progress bar


@dataclass(frozen=True)
class _Proposals:
    """Points [B, D] from one mixture, with the logarithms of the density over the mixture's."""

    points: Floats
    log_density: Floats
    log_weights: Floats

    @property
    def weights(self) -> Floats:
        """The importance weights, with a mean of 1, or all 0 if no point could be solved."""
        if self.log_weights.max() == -np.inf:
            return np.zeros(len(self.points))
        weights = np.exp(self.log_weights - self.log_weights.max())
        return np.asarray(weights / weights.mean())

    @property
    def efficiency(self) -> float:
        """Kish's effective sample size, as a share of the points."""
        mean_square = float(np.square(self.weights).mean())
        return 1 / mean_square if mean_square else 0.0

    def flattened(self) -> "_Proposals":
        """Return the same points with the weights of a flatter density, whose tails hold more of its mass."""
        power = max(1 - FLATTENING / math.sqrt(self.points.shape[1]), LEAST_POWER)
        is_solved = np.isfinite(self.log_density)
        log_weights = self.log_weights + (power - 1) * np.where(is_solved, self.log_density, 0)
        return _Proposals(self.points, power * self.log_density, log_weights)

    @property
    def counts(self) -> Floats:
        """How many independent draws each point is worth, with the weights truncated as in Ionides (2008)."""
        weights = np.minimum(self.weights, math.sqrt(len(self.points)))
        return np.asarray(weights * weights.sum() / max(weights @ weights, 1.0))


def _accepted(log_weights: Floats, first: float, random: np.random.Generator) -> Ints:
    """Return the proposal at which a chain stands after each step, or -1 while it is still at its start."""
    limits = log_weights + random.standard_exponential(len(log_weights))
    places = []
    place = -1
    current = first
    for step, (proposed, limit) in enumerate(zip(log_weights.tolist(), limits.tolist(), strict=True)):
        if current < limit:
            place = step
            current = proposed
        places.append(place)
    return np.array(places)


class IndependenceSampler:
    """Learns a mixture from importance samples, and then runs chains that propose from it."""

    name = "independence"
    aim = 0.4  # the effective share of the draws. A higher aim than usual shows up a chain that stuck in a tail.

    def __init__(self, density: Density, modes: list[Mode], ledger: Ledger) -> None:
        self._density = density
        self._ledger = ledger
        self._mixture = Mixture.of([mode.ellipsoid for mode in modes], masses(modes))
        self._seen: list[_Proposals] = []
        self._steps = 0  # between two draws that are kept

    @property
    def is_suitable(self) -> bool:
        return self._seen[-1].efficiency > LEAST_EFFICIENCY

    @property
    def covers_the_tails(self) -> bool:
        """Whether the last run's weights show no sign of mass that it missed. Chains cannot show that themselves."""
        last = self._seen[-1]
        weights = last.weights
        heavy_from = HEAVY / last.efficiency
        allowed = max(MOST_HEAVY_MASS * len(weights), CHANCE_HEAVY * heavy_from)
        return bool(weights[weights > heavy_from].sum() < allowed)

    def _resampled(self, count: int) -> Ints:
        weights = self._seen[-1].weights
        return np.asarray(self._ledger.random().choice(len(weights), count, p=weights / weights.sum()))

    def _evaluated(self, points: Floats) -> Block:
        return {"log_density": self._density.at(points), "evaluations": len(points)}

    def _proposals(self, count: int) -> _Proposals:
        points = self._mixture.draw(self._ledger.random(), count)
        batches = np.split(points, range(BATCH, count, BATCH))
        blocks = [self._ledger.block(partial(self._evaluated, batch)) for batch in batches]
        log_density = np.concatenate([block["log_density"] for block in blocks])
        log_proposal = np.concatenate([self._mixture.log_density(batch) for batch in batches])
        return _Proposals(points, log_density, log_density - log_proposal)

    def _refit(self) -> None:
        """Refit the mixture to all points so far, with a new component where the last ones were heaviest."""
        points = np.concatenate([seen.points for seen in self._seen])
        counts = np.concatenate([seen.flattened().counts for seen in self._seen])
        if not counts.any():
            return
        latest = self._seen[-1].flattened()
        if len(self._seen) > 1 and self._mixture.has_room(counts.sum()):
            self._mixture = self._mixture.with_component_at(latest.points[latest.log_weights.argmax()])
        # Light points are thinned out at random, and those that remain count for the others.
        chances = np.minimum(FITTED_POINTS * counts / counts.sum(), 1)
        kept = self._ledger.random().random(len(counts)) < chances
        self._mixture = self._mixture.refitted(points[kept], counts[kept] / chances[kept])

    def tune(self) -> None:
        """Refit the mixture until it is good or stops gaining, and choose the steps between two draws."""
        self._ledger.expect(MOST_REFITS + 1, TUNING_SHARE)
        if not self._seen:
            self._seen.append(self._proposals(BATCH))
        efficiencies: list[float] = []
        for _ in range(MOST_REFITS):
            self._refit()
            self._seen.append(self._proposals(BATCH))
            efficiencies.append(self._seen[-1].efficiency)
            has_stalled = max(efficiencies[-PATIENCE:]) < CLEAR_GAIN * max(efficiencies[:-PATIENCE], default=0)
            is_good = efficiencies[-1] > GOOD_EFFICIENCY and len(self._seen) > LEAST_REFITS
            if is_good or has_stalled:
                break
        needed = STEPS_PER_DRAW / max(efficiencies[-1], LEAST_EFFICIENCY)
        self._steps = math.ceil(max(needed, MORE_STEPS * self._steps))

    def cost(self, length: int) -> float:
        """Return the evaluations that chains of this length would take."""
        return CHAINS * length * self._steps

    def run(self, length: int) -> Chains:
        """Return chains that start from the last points of the tuning, each chosen by its weight."""
        tuning = self._seen[-1]
        steps = length * self._steps
        self._ledger.expect(math.ceil(CHAINS * steps / BATCH))
        proposals = self._proposals(CHAINS * steps)
        random = self._ledger.random()
        points = np.empty((CHAINS, length, self._mixture.size))
        for chain, start in enumerate(self._resampled(CHAINS)):
            own = slice(chain * steps, (chain + 1) * steps)
            places = _accepted(proposals.log_weights[own], tuning.log_weights[start], random)
            kept = places[self._steps - 1 :: self._steps]
            points[chain] = np.where(kept[:, None] < 0, tuning.points[start], proposals.points[own][kept])
        self._seen.append(proposals)
        return Chains(points, self.name)
