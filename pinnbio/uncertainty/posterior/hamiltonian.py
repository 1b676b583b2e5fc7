"""Hamiltonian Monte Carlo (Neal, 2011) with trajectories of random length, for all chains in step.

Each mode has its own region and its own metric. A trajectory must end in the region where it began, and chains change
regions by the affine jumps of Pompe, Holmes and Łatuszyński (2020), which weigh the modes by their mass.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinnbio.shapes import Flags, Floats, Ints
from pinnbio.uncertainty.posterior.chains import CHAINS, Chains
from pinnbio.uncertainty.posterior.density import Density, Ellipsoid, Mode, masses, nearest
from pinnbio.uncertainty.posterior.ledger import Block, Ledger
from pinnbio.uncertainty.posterior.metric import learnt

QUARTER_TURN = math.pi / 2  # the time after which a trajectory in a standard normal has forgotten its start
TIME_RANGE = (0.6, 1.4)  # of that. Varying it keeps trajectories from coming back to their starts.
STEP_RANGE = (0.6, 1.2)  # of the tuned step. The short ones get into narrow places.
MOST_STEPS = 128  # of one trajectory
DIVERGENT = 1000.0  # an error in the energy that shows that a trajectory has left the true one
FIRST_STEP = 0.5  # SDs, which is stable on a normal distribution
ACCEPTANCES = (0.85, 0.95, 0.99)  # that the step is tuned for. A round with divergences moves on to the next.
WINDOWS = (25, 50, 100)  # iterations, after each of which the metric is learnt again
LAST_WINDOW = 50  # in which only the step is tuned
GAIN_DELAY = 3  # iterations, which keeps the first changes of the step moderate
BLOCK = 50  # draws of each chain between two checkpoints
TUNING_SHARE = 0.2  # of the progress bar
SAFETY = 1.3  # times the iterations that the last round says are needed
MOST_GROWTH = 4  # of the iterations from one round to the next, since a poor round says little of what is needed


@dataclass
class _State:
    """Where the chains [C] stand."""

    points: Floats
    log_density: Floats
    gradients: Floats

    def take(self, other: "_State", accepted: Flags) -> None:
        self.points = np.where(accepted[:, None], other.points, self.points)
        self.log_density = np.where(accepted, other.log_density, self.log_density)
        self.gradients = np.where(accepted[:, None], other.gradients, self.gradients)


class _Walk:
    """The chains during one block of iterations."""

    def __init__(self, density: Density, regions: list[Ellipsoid], points: Floats, random: np.random.Generator) -> None:
        self._density = density
        self._regions = regions
        self._random = random
        self.evaluations = 0
        self.divergences = 0
        self.state = self._at(points)

    def _at(self, points: Floats) -> _State:
        self.evaluations += len(points)
        return _State(points, *self._density.with_gradient(points))

    def _offsets(self, region: Ints, z: Floats) -> Floats:
        return np.array([one.offsets(z) for one in self._regions])[region, np.arange(CHAINS)]

    def _by_z(self, region: Ints, gradients: Floats) -> Floats:
        return np.array([one.by_z(gradients) for one in self._regions])[region, np.arange(CHAINS)]

    def follow(self, step: float, time: float) -> float:
        """Move each chain along one trajectory by the leapfrog method, and return the mean chance of acceptance."""
        random = self._random
        step *= random.uniform(*STEP_RANGE)
        count = min(math.ceil(time * random.uniform(*TIME_RANGE) / step), MOST_STEPS)
        start = self.state
        region = nearest(self._regions, start.points)
        momentum = random.standard_normal(start.points.shape)
        first_energy = np.square(momentum).sum(axis=1) / 2 - start.log_density
        end = start
        force = self._by_z(region, start.gradients)
        is_lost = np.zeros(CHAINS, dtype=bool)
        for _ in range(count):
            momentum += step / 2 * force
            moved = end.points + step * self._offsets(region, momentum)
            end = self._at(np.where(is_lost[:, None], start.points, moved))
            force = self._by_z(region, end.gradients)
            momentum += step / 2 * force
            error = np.square(momentum).sum(axis=1) / 2 - end.log_density - first_energy
            is_lost |= ~(error < DIVERGENT)
            if is_lost.all():
                break
        chances = np.where(is_lost, 0, np.exp(-np.maximum(error, 0)))
        has_stayed = nearest(self._regions, end.points) == region
        self.state.take(end, has_stayed & (random.random(CHAINS) < chances))
        self.divergences += int(is_lost.sum())
        return float(chances.mean())

    def jump(self) -> None:
        """Offer each chain the point that lies in another region as its own lies in its region."""
        regions = self._regions
        if len(regions) == 1:
            return
        here = nearest(regions, self.state.points)
        # Staying is one of the choices, or chains would alternate between two equal modes, and thinning keep only one.
        there = self._random.integers(len(regions), size=CHAINS)
        z = np.array([one.standardised(self.state.points) for one in regions])[here, np.arange(CHAINS)]
        offered = self._at(np.array([regions[number].centre for number in there]) + self._offsets(there, z))
        log_volumes = np.array([one.log_volume for one in regions])
        log_ratio = offered.log_density - self.state.log_density + log_volumes[there] - log_volumes[here]
        has_arrived = nearest(regions, offered.points) == there
        self.state.take(offered, has_arrived & (log_ratio > -self._random.standard_exponential(CHAINS)))


class HamiltonianSampler:
    """Tunes and runs the chains, in blocks that the ledger can keep."""

    name = "hamiltonian"
    aim = 0.25  # the effective share of the draws

    def __init__(self, density: Density, modes: list[Mode], ledger: Ledger) -> None:
        self._density = density
        self._ledger = ledger
        self._regions = [mode.ellipsoid for mode in modes]
        self._points = self._starts(modes)
        self._step = FIRST_STEP
        self._time = QUARTER_TURN
        self._caution = 0  # a place among the `ACCEPTANCES`
        self._iterations = 1  # between two draws that are kept
        self._cost_of_iteration = 0.0
        self._last: Chains | None = None
        self._last_gradients = np.empty(0)
        self.tuning_points = self._points

    def _starts(self, modes: list[Mode]) -> Floats:
        """Return a draw from the modes' normal distributions for each chain, or its mode where that draw is poor."""
        random = self._ledger.random()
        chosen = [modes[number] for number in random.choice(len(modes), CHAINS, p=masses(modes))]
        centres = np.array([mode.ellipsoid.centre for mode in chosen])
        z = random.standard_normal(centres.shape)
        points = centres + [mode.ellipsoid.offsets(own) for mode, own in zip(chosen, z, strict=True)]
        falls = self._density.at(centres) - self._density.at(points)
        is_poor = ~(falls < 2 * np.square(z).sum(axis=1))  # four times the fall of a normal distribution
        return np.where(is_poor[:, None], centres, points)

    def _walked(self, random: np.random.Generator, length: int, iterations: int, tunes: bool) -> Block:
        """Return the next draws of each chain. Tuning moves the step by Robbins and Monro's (1951) method."""
        walk = _Walk(self._density, self._regions, self._points, random)
        points = np.empty((CHAINS, length, self._points.shape[1]))
        gradients = np.empty(points.shape)
        log_steps = [math.log(self._step)]
        with np.errstate(all="ignore"):  # A divergent trajectory may overflow.
            for draw in range(length):
                for _ in range(iterations):
                    acceptance = walk.follow(math.exp(log_steps[-1]), self._time)
                    walk.jump()
                    if tunes:
                        change = (acceptance - ACCEPTANCES[self._caution]) / math.sqrt(len(log_steps) + GAIN_DELAY)
                        log_steps.append(log_steps[-1] + 2 * change)
                points[:, draw] = walk.state.points
                gradients[:, draw] = walk.state.gradients
        return {
            "points": points,
            "gradients": gradients,
            "step": math.exp(np.mean(log_steps[len(log_steps) // 2 :])),
            "divergences": walk.divergences,
            "evaluations": walk.evaluations,
        }

    def _block(self, length: int, iterations: int, tunes: bool) -> Block:
        block = self._ledger.block(partial(self._walked, self._ledger.random(), length, iterations, tunes))
        self._points = block["points"][:, -1]
        self._step = block["step"]
        self._cost_of_iteration = block["evaluations"] / (length * iterations)
        return block

    def _learn(self, points: Floats, gradients: Floats) -> None:
        """Fit each region's metric to its draws, and make trajectories long enough to cross the widest coordinate."""
        points = points.reshape(-1, points.shape[-1])
        gradients = gradients.reshape(points.shape)
        region = nearest(self._regions, points)
        self._regions = [
            learnt(old, points[region == number], gradients[region == number])
            for number, old in enumerate(self._regions)
        ]
        commonest = np.bincount(region).argmax()
        widths = points[region == commonest].std(axis=0) / self._regions[commonest].sd
        self._time = QUARTER_TURN * max(float(widths.max()), 1.0)

    def _learn_from(self, last: Chains) -> None:
        self._learn(last.points, self._last_gradients)
        if last.divergences:
            self._caution = min(self._caution + 1, len(ACCEPTANCES) - 1)
        if not last.are_worth(self.aim):
            shortfall = self.aim * len(last.flat) / np.nan_to_num(last.convergence.least_ess, nan=1.0).min()
            self._iterations = math.ceil(self._iterations * np.clip(SAFETY * shortfall, SAFETY, MOST_GROWTH))

    def tune(self) -> None:
        """Learn the metric and the step: at first from a warm-up, and later from the round that fell short."""
        self._ledger.expect(len(WINDOWS) + 1, TUNING_SHARE)
        if self._last is None:
            for length in WINDOWS:
                block = self._block(length, 1, tunes=True)
                self._learn(block["points"], block["gradients"])
        else:
            self._learn_from(self._last)
        block = self._block(LAST_WINDOW * (1 + self._caution), 1, tunes=True)
        self.tuning_points = block["points"].reshape(-1, self._points.shape[1])

    @property
    def is_at_its_most_cautious(self) -> bool:
        return self._caution == len(ACCEPTANCES) - 1

    def cost(self, length: int) -> float:
        """Return about the evaluations that chains of this length would take."""
        return length * self._iterations * self._cost_of_iteration

    def run(self, length: int) -> Chains:
        """Return chains of this length, thinned as much as is needed and as the effort allows."""
        affordable = int(self._ledger.effort_left / (length * self._cost_of_iteration))
        self._iterations = max(min(self._iterations, affordable), 1)
        firsts = range(0, length, BLOCK)
        self._ledger.expect(len(firsts))
        blocks = [self._block(min(BLOCK, length - first), self._iterations, tunes=False) for first in firsts]
        points = np.concatenate([block["points"] for block in blocks], axis=1)
        self._last_gradients = np.concatenate([block["gradients"] for block in blocks], axis=1)
        self._last = Chains(points, self.name, sum(block["divergences"] for block in blocks))
        return self._last
