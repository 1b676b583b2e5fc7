"""Trains the default network by Levenberg-Marquardt (Marquardt, 1963), while the weight of the physics rises.

Members step together, but each has its own damping and its own place among the physics weights.
"""

from dataclasses import dataclass

import numpy as np

from pinnbio.collocation.normal import Assembler, NormalEquations
from pinnbio.collocation.residuals import TERMS, Collocation
from pinnbio.collocation.step import damped_step
from pinnbio.device import Array
from pinnbio.shapes import Floats

# Trying a shorter step costs far less than solving again with more damping, so each step is tried at three sizes.
STEP_SIZES = (1.0, 0.3, 0.1)
# The factor on the damping after a step of each of those sizes and, last, after none of them lowered the loss.
DAMPING_FACTORS = (0.2, 2.0, 2.0, 10.0)
FIRST_DAMPING = 1e-2  # small beside the loss of a flat line, which is 1
LEAST_DAMPING = 1e-10  # keeps the equations positive definite where a parameter has no effect
MOST_DAMPING = 1e6  # steps are nil by then, and more would only take longer to undo

INITIAL_WEIGHT = 10.0  # of the initial values, until the physics weight passes it
STEPS_BEFORE_RESCALING = 5  # after which a hidden state's curve says more about its size than the first guess did

# A member has converged at its physics weight if its damping is low, no coordinate would move this far, and the full
# step would raise the loss by less than this factor. It then skips this many places among the weights.
SMALL_STEP = 0.05
SMALL_RISE = 1.01
SKIP = 4
# If this share of the physics loss is roughness, the network is too narrow: more weight would only bend the curve.
TOO_ROUGH = 0.1
# Dropping members copies every array, so it waits until this share of the batch has ended.
SHARE_TO_DROP = 0.15


@dataclass(frozen=True)
class Trained:
    """One member's trained network."""

    weights: Floats  # [E, X, H] in the states' own units
    q: Floats
    history: Floats  # [steps + 1, 3] the terms' losses before each step and after the last
    roughness: float  # if the network was too narrow for more physics weight, and else 0

    @property
    def loss(self) -> float:
        """The last unweighted loss, which is infinite if it is not a number."""
        total = float(self.history[-1].sum())
        return np.inf if np.isnan(total) else total


@dataclass
class _State:
    """Arrays over the members [B] that are still in the batch."""

    weights: Array
    q: Array
    low: Array
    high: Array
    damping: Array
    roughness: Array
    level: Array  # the place of its physics weight
    spent: Array  # how many of the places it has used up, also by waiting at one
    steps: Array
    history: Array  # [B, places + 1, 3]

    def only(self, members: Array) -> "_State":
        return _State(**{name: array[members] for name, array in vars(self).items()})


class _Training:
    """The training of one batch."""

    def __init__(
        self, problem: Collocation, weights: Floats, q: Floats, bounds: Floats, physics_weights: Floats
    ) -> None:
        put = problem.device.put
        self._problem = problem
        self._assembler = Assembler(problem)
        self._levels = len(physics_weights)
        by_term = [np.ones(self._levels), physics_weights, physics_weights.clip(INITIAL_WEIGHT)]
        self._term_weights = put(np.column_stack(by_term))
        self._step_sizes = put(STEP_SIZES)[:, None, None]
        self._damping_factors = put(DAMPING_FACTORS)
        members = len(q)
        self._state = _State(
            weights=put(weights),
            q=put(q),
            low=put(bounds[0]),
            high=put(bounds[1]),
            damping=put(np.full(members, FIRST_DAMPING)),
            roughness=put(np.zeros(members)),
            level=put(np.zeros(members, dtype=int)),
            spent=put(np.zeros(members, dtype=int)),
            steps=put(np.zeros(members, dtype=int)),
            history=put(np.zeros((members, self._levels + 1, len(TERMS)))),
        )

    @property
    def running(self) -> Array:
        """Which members [B] have steps left."""
        return self._state.spent < self._levels

    def step(self) -> None:
        """Take one step for each member that is running, at the size that lowers its loss the most."""
        problem = self._problem
        state = self._state
        xp = problem.device.xp
        members = problem.device.put(np.arange(len(state.q)))
        running = self.running
        term_weights = self._term_weights[state.level.clip(max=self._levels - 1)]
        weights = problem.rescale(state.weights, running & (state.steps >= STEPS_BEFORE_RESCALING))
        normal = self._assembler.assemble(weights, state.q, term_weights, state.damping)
        weight_step, q_step = damped_step(normal, state.q, state.low, state.high, problem.device)

        tried_weights = weights + self._step_sizes[..., None, None] * weight_step.reshape(weights.shape)
        tried_q = state.q + self._step_sizes * q_step
        # The last candidate is to stay.
        losses = xp.concatenate([problem.losses(problem.residuals(tried_weights, tried_q)), normal.losses[None]])
        cost = (losses * term_weights).sum(-1)
        cost = xp.where(xp.isnan(cost), np.inf, cost)
        best = cost[:-1].argmin(0)
        moved = running & (cost[best, members] < cost[-1])
        taken = xp.where(moved, best, -1)

        state.weights = xp.where(moved[:, None, None, None], tried_weights[best, members], weights)
        state.q = xp.where(moved[:, None], tried_q[best, members], state.q)
        state.history[members, state.steps] = normal.losses
        state.steps += running
        state.history[members, state.steps] = losses[taken, members]

        is_small = xp.amax(abs(q_step), 1) < SMALL_STEP
        converged = is_small & (state.damping < FIRST_DAMPING) & (cost[0] < SMALL_RISE * cost[-1])
        state.damping = (state.damping * self._damping_factors[taken]).clip(LEAST_DAMPING, MOST_DAMPING)
        self._raise_physics_weight(normal, running, converged)

    def _raise_physics_weight(self, normal: NormalEquations, running: Array, converged: Array) -> None:
        """Move each member on to its next weight, or further if it has converged.

        A member whose network is too narrow for more weight stays at its own, and ends once it has converged there.
        """
        state = self._state
        xp = self._problem.device.xp
        too_narrow = normal.roughness > TOO_ROUGH * normal.losses[:, TERMS.index("physics")]
        state.roughness = xp.where(running, normal.roughness * too_narrow, state.roughness)
        places = xp.where(converged, SKIP, 1)
        state.spent += xp.where(converged & too_narrow, self._levels, places)
        state.level += xp.where(too_narrow, 0, places)

    def remove(self, ended: np.ndarray) -> list[Trained]:
        """Take the flagged members [B] out of the batch, and return their networks."""
        device = self._problem.device
        state = self._state
        weights = device.get(self._problem.unscaled(state.weights))[ended]
        q = device.get(state.q)[ended]
        history = device.get(state.history)[ended]
        steps = device.get(state.steps)[ended]
        roughness = device.get(state.roughness)[ended]

        kept = device.put(np.flatnonzero(~ended))
        self._state = state.only(kept)
        self._assembler.keep(kept)
        return [Trained(weights[i], q[i], history[i, : steps[i] + 1], float(roughness[i])) for i in range(len(q))]


@np.errstate(all="ignore")
def train(problem: Collocation, weights: Floats, q: Floats, bounds: Floats, physics_weights: Floats) -> list[Trained]:
    """Train each member from its `weights` and `q` through the rising physics weights, within `bounds` [2, B, K]."""
    training = _Training(problem, weights, q, bounds, physics_weights)
    remaining = np.arange(len(q))
    trained: dict[int, Trained] = {}
    while len(remaining):
        training.step()
        ended = ~problem.device.get(training.running)
        if ended.mean() >= SHARE_TO_DROP:
            trained.update(zip(remaining[ended].tolist(), training.remove(ended), strict=True))
            remaining = remaining[~ended]
    return [trained[member] for member in range(len(q))]
