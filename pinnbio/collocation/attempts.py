"""The network stage of the default method: a member's attempts, each a network trained from its start."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pinnbio.collocation.equations import Collocation
from pinnbio.collocation.layer import Layer, layer_of
from pinnbio.collocation.levenberg import Trained, train
from pinnbio.collocation.targets import Guess, Targets
from pinnbio.device import CPU, Device, batches, halving
from pinnbio.optimize.starts import Start, reach
from pinnbio.parallel import parallel_map
from pinnbio.shapes import Floats

FIRST_WEIGHTS = (1e-3, 1e-4)  # of the physics, in a member's first, second, third... attempt
LAST_WEIGHT = 100.0
USUAL_WIDTH, SPARE_NEURONS = 32, 6
REACH = 1e3  # how far beyond the range of the starts a network may take a parameter


@dataclass(eq=False)
class Stage:
    """One member's."""

    targets: Targets
    start: Start
    guess: Guess
    attempts: list[Trained] = field(default_factory=list)

    @property
    def shape(self) -> Hashable:
        """What members must share to train together."""
        model, targets = self.start.problem.model, self.targets
        return model.collocated, len(targets.time), targets.per_experiment, len(self.start.q), len(self.attempts)

    def first_width(self, widths: Sequence[int]) -> int:
        """Few samples can show little detail, so a narrow network is tried on them first."""
        enough = min(self.targets.time.shape[1] + SPARE_NEURONS, USUAL_WIDTH)
        return next((width for width in widths if width >= enough), widths[-1])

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

    return [Stage(targets[one.problem], one, own) for one, own in zip(starts, parallel_map(guess, starts), strict=True)]


def _physics_weights(first: float, steps: int) -> Floats:
    return first * (LAST_WEIGHT / first) ** ((np.arange(steps) / steps - 0.15) / 0.7).clip(0, 1)


def _trained(layer: Layer, steps: int, stages: Sequence[Stage]) -> list[Trained]:
    """Attempts differ in their first physics weight and their guess at hidden states, so they fail independently."""
    scale, turn = np.array([stage.guess.scale for stage in stages]), len(stages[0].attempts) % 2
    curves = np.array([stage.guess.solved if turn else stage.guess.flat for stage in stages])
    first = np.array([stage.start.q for stage in stages])
    ranges = [(stage.start.problem, stage.start.spread * REACH) for stage in stages]
    limits = {one: reach(*one) for one in set(ranges)}
    low, high = np.swapaxes([limits[one] for one in ranges], 0, 1)
    return train(
        Collocation([stage.targets for stage in stages], scale, layer),
        curves / scale[:, None, :, None] @ layer.projection,
        first,
        np.array([np.minimum(low, first), np.maximum(high, first)]),
        _physics_weights(FIRST_WEIGHTS[turn], steps),
    )


def attempt(widths: Mapping[Stage, int], steps: int, device: Device = CPU) -> None:
    """Add an attempt of its width to each."""

    def work(batch: list[Stage]) -> list[Trained]:
        return halving(partial(_trained, layer_of(widths[batch[0]], device), steps), batch)

    alike = list(
        batches(widths, lambda one: (one.shape, widths[one]), lambda one: one.size(widths[one]), device.budget)
    )
    for batch, attempts in zip(alike, (parallel_map if device == CPU else map)(work, alike), strict=True):
        for stage, own in zip(batch, attempts, strict=True):
            stage.attempts.append(own)
