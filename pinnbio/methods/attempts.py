"""The network stage of the default method: a member's attempts, each a network trained from its start."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pinnbio.device import CPU, Device, batches, halving
from pinnbio.methods.starts import Start, reach
from pinnbio.networks.collocation import Collocation
from pinnbio.networks.layer import Layer, layer_of
from pinnbio.networks.levenberg import train
from pinnbio.networks.targets import Guess, Targets
from pinnbio.parallel import spread
from pinnbio.shapes import Floats

FIRST_WEIGHTS = (1e-3, 1e-4)  # of the physics, in a member's first, second, third... attempt
LAST_WEIGHT = 100.0
REACH = 1e3  # how far beyond the range of the starts a network may take a parameter


@dataclass(frozen=True)
class Attempt:
    q: Floats
    weights: Floats
    history: Floats  # [steps + 1, 3]
    roughness: float  # if the network was too narrow for more physics weight, and else 0


@dataclass
class Stage:
    """One member's."""

    targets: Targets
    start: Start
    guess: Guess
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def shape(self) -> Hashable:
        """What members must share to train together."""
        model, targets = self.start.problem.model, self.targets
        return model.collocated, len(targets.time), targets.per_experiment, len(self.start.q), len(self.attempts)

    def size(self, width: int) -> int:
        """In bytes, while it trains."""
        (pieces, times), states = self.targets.time.shape, len(self.guess.scale)
        per_point = (states + len(self.start.problem.model.search.parameters)) ** 2 + width
        return 24 * len(self.start.q) ** 2 + 8 * pieces * (
            4 * (states * width) ** 2 + 2 * (3 * width + times) * per_point
        )


def stages_of(starts: Sequence[Start]) -> list[Stage]:
    targets = {problem: Targets(problem) for problem in dict.fromkeys(start.problem for start in starts)}

    def guess(start: Start) -> Guess:
        return targets[start.problem].guess(start.problem.searched.values(start.q))

    return [Stage(targets[one.problem], one, own) for one, own in zip(starts, spread(guess, starts), strict=True)]


def _physics_weights(first: float, steps: int) -> Floats:
    return first * (LAST_WEIGHT / first) ** ((np.arange(steps) / steps - 0.15) / 0.7).clip(0, 1)


def _trained(layer: Layer, steps: int, stages: Sequence[Stage]) -> list[Attempt]:
    """Attempts differ in their first physics weight and their guess at hidden states, so they fail independently."""
    scale, put, turn = np.array([stage.guess.scale for stage in stages]), layer.device.put, len(stages[0].attempts) % 2
    curves = np.array([stage.guess.solved if turn else stage.guess.flat for stage in stages])
    first, ranges = (
        np.array([stage.start.q for stage in stages]),
        [(one.start.problem, one.start.spread) for one in stages],
    )
    limits = {(problem, factor): reach(problem, factor * REACH) for problem, factor in set(ranges)}
    low, high = np.swapaxes([limits[one] for one in ranges], 0, 1)
    trained = train(
        Collocation([stage.targets for stage in stages], scale, layer),
        put(curves / scale[:, None, :, None] @ layer.projection),
        put(first),
        (put(np.minimum(low, first)), put(np.maximum(high, first))),
        _physics_weights(FIRST_WEIGHTS[turn], steps),
    )
    return [
        Attempt(q, weights, history[: steps + 1], roughness)
        for weights, q, history, roughness, steps in zip(*vars(trained).values(), strict=True)
    ]


def attempt(stages: Sequence[Stage], width: int, steps: int, device: Device = CPU) -> None:
    """Add an attempt to each."""
    work = partial(halving, partial(_trained, layer_of(width, device), steps))
    alike = list(batches(stages, lambda one: one.shape, partial(Stage.size, width=width), device.budget))
    for batch, attempts in zip(alike, (spread if device is CPU else map)(work, alike), strict=True):
        for stage, own in zip(batch, attempts, strict=True):
            stage.attempts.append(own)
