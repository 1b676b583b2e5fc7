"""The bookkeeping of one posterior: random numbers, checkpoints, effort and progress.

Work is done in blocks. A resumed run goes through the same blocks in the same order, and reads those that were kept.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pinnbio.checkpoints import Checkpoints

Block = dict[str, Any]  # plain values and arrays, among them the number of its `evaluations`

SHARE_OF_A_ROUND = 0.8  # of what is left of the progress bar, since most rounds are the last


class Ledger:
    """Hands out a posterior's random numbers, and counts and keeps its blocks of work."""

    def __init__(
        self, seed: int, effort: float, checkpoints: Checkpoints, name: str, advance: Callable[[float], None]
    ) -> None:
        self.evaluations = 0
        self._seed = seed
        self._effort = effort
        self._checkpoints = checkpoints
        self._name = name
        self._advance = advance
        self._generators = 0
        self._blocks = 0
        self._share_left = 1.0
        self._share_of_block = 0.0

    @property
    def effort_left(self) -> float:
        return self._effort - self.evaluations

    def random(self) -> np.random.Generator:
        """Return a new generator, whose numbers do not depend on how far the earlier ones were used."""
        self._generators += 1
        return np.random.default_rng([self._seed, self._generators])

    def expect(self, blocks: int, share: float = SHARE_OF_A_ROUND) -> None:
        """Give so many blocks this share of what is left of the progress bar."""
        self._share_of_block = share * self._share_left / blocks

    def block(self, work: Callable[[], Block]) -> Block:
        """Return the next block, from the checkpoints or else from `work`."""
        self._blocks += 1
        key = f"{self._name}_{self._blocks}"
        block: Block | None = self._checkpoints.load(key)
        if block is None:
            block = work()
            self._checkpoints.save(key, block.copy)
        self.evaluations += block["evaluations"]
        self._report(min(self._share_of_block, self._share_left))
        return block

    def finish(self) -> None:
        self._report(self._share_left)

    def _report(self, share: float) -> None:
        self._share_left -= share
        self._advance(share)
