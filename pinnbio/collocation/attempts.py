"""The network stage of the default method. A member makes attempts, each a network trained from its start."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from pinnbio.collocation.layer import layer_of
from pinnbio.collocation.levenberg import Members, Trained, Trainer
from pinnbio.collocation.targets import Guess, Targets
from pinnbio.device import CPU, Device, batches, halving
from pinnbio.optimize.starts import Start, reach
from pinnbio.parallel import parallel_map
from pinnbio.shapes import Floats

# The physics starts with little weight, so that the curve first follows the data, and ends with so much that the
# curve solves the equations. Attempts take turns at the first weights, so that they fail independently.
FIRST_PHYSICS_WEIGHTS = (1e-3, 1e-4)
LAST_PHYSICS_WEIGHT = 100.0
# The weight waits for this share of the steps while the curve finds the data, then rises geometrically over the next
# share, and leaves the remaining steps to converge in.
WAITING_SHARE = 0.15
RISING_SHARE = 0.7
USUAL_WIDTH = 32  # resolves most curves, so no first attempt needs more
SPARE_NEURONS = 6  # beyond one for each sampling time, since some neurons lie outside the span
# A network may take a parameter this factor beyond the range of the starts. Further out it mostly finds plateaus.
REACH = 1e3
FLOAT_BYTES = 8


@dataclass(eq=False)
class Stage:
    """One member's network stage: what it trains on, where it starts, and its attempts so far."""

    targets: Targets
    start: Start
    guess: Guess
    attempts: list[Trained] = field(default_factory=list)

    @property
    def shape(self) -> Hashable:
        """What members must share to train in one batch."""
        return (
            self.start.problem.model.collocated,
            len(self.targets.segments),
            self.targets.segments_per_experiment,
            len(self.start.q),
            len(self.attempts),
        )

    def first_width(self, widths: Sequence[int]) -> int:
        """Return the width to try first. Few samples can show little detail, so they get a narrow network."""
        enough = min(self.targets.time.shape[1] + SPARE_NEURONS, USUAL_WIDTH)
        return next((width for width in widths if width >= enough), widths[-1])

    def memory(self, width: int) -> int:
        """Estimate the bytes that a network of this width takes on a GPU. That also measures its cost on a CPU."""
        segments, times = self.targets.time.shape
        states = len(self.guess.scale)
        parameters = len(self.start.problem.model.search.parameters)
        points = 3 * width + times
        jacobians = 2 * points * ((states + parameters) ** 2 + width)
        weight_blocks = 4 * (states * width) ** 2
        parameter_blocks = 3 * len(self.start.q) ** 2
        return FLOAT_BYTES * (parameter_blocks + segments * (weight_blocks + jacobians))


def stages_of(starts: Sequence[Start]) -> list[Stage]:
    """Prepare a stage for each start. Members of one problem share its targets."""
    problems = dict.fromkeys(start.problem for start in starts)
    targets = {problem: Targets(problem) for problem in problems}

    def guess_at(start: Start) -> Guess:
        return targets[start.problem].guess(start.problem.searched.values(start.q))

    guesses = parallel_map(guess_at, starts)
    return [Stage(targets[start.problem], start, guess) for start, guess in zip(starts, guesses, strict=True)]


def _physics_weights(first: float, steps: int) -> Floats:
    """Return the weight of the physics at each step."""
    progress = ((np.arange(steps) / steps - WAITING_SHARE) / RISING_SHARE).clip(0, 1)
    return first * (LAST_PHYSICS_WEIGHT / first) ** progress


def _coordinate_bounds(starts: Sequence[Start]) -> tuple[Floats, Floats]:
    """Return the lower and upper bounds [B, K] on the members' coordinates. They always include the start."""
    reach_once = cache(reach)
    low, high = np.swapaxes([reach_once(start.problem, start.spread * REACH) for start in starts], 0, 1)
    q = np.array([start.q for start in starts])
    return np.minimum(low, q, order="C"), np.maximum(high, q, order="C")


def _train_batch(width: int, steps: int, device: Device, stages: Sequence[Stage]) -> list[Trained]:
    """Train the next attempt of members that have the same shape. Attempts take turns at the two first guesses."""
    layer = layer_of(width)
    turn = len(stages[0].attempts) % 2
    scale = np.array([stage.guess.scale for stage in stages])
    curves = np.array([stage.guess.solved if turn else stage.guess.flat for stage in stages])
    low, high = _coordinate_bounds([stage.start for stage in stages])
    members = Members(
        targets=[stage.targets for stage in stages],
        weights=np.ascontiguousarray(curves / scale[:, None, :, None] @ layer.projection),
        scale=scale,
        q=np.array([stage.start.q for stage in stages]),
        low=low,
        high=high,
    )
    return Trainer(members, layer, _physics_weights(FIRST_PHYSICS_WEIGHTS[turn], steps), device).run()


def attempt(widths: Mapping[Stage, int], steps: int, device: Device = CPU) -> None:
    """Train one more network for each stage, of the width given for it, and add that to its attempts."""

    def shape(stage: Stage) -> Hashable:
        return stage.shape, widths[stage]

    def memory(stage: Stage) -> int:
        return stage.memory(widths[stage])

    def train_batch(batch: list[Stage]) -> list[Trained]:
        return halving(device, partial(_train_batch, widths[batch[0]], steps, device), batch)

    alike = list(batches(widths, shape, memory, device.budget))
    results = parallel_map(train_batch, alike) if device == CPU else map(train_batch, alike)
    for batch, networks in zip(alike, results, strict=True):
        for stage, network in zip(batch, networks, strict=True):
            stage.attempts.append(network)
