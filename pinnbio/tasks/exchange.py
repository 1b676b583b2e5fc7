"""Choosing among candidate samples by an exchange algorithm, after Fedorov's Theory of Optimal Experiments (1972)."""

from collections.abc import Sequence

import numpy as np

from pinnbio.shapes import Floats, Ints
from pinnbio.tasks.information import Information

MOST_PASSES = 20  # of exchanges. Each pass can only improve the design, so this merely ends a cycle among ties.
RIDGE = 1e-13  # added to a unit diagonal, so that rounding never makes the information singular
LEAST_VARIANCE = 1e-300  # keeps the logarithm finite for a target that no parameter moves


class Chooser:
    """Minimises the mean logarithm of the targets' standard errors, over several plausible sets of parameters.

    Those sets are the cases, which are the leading axis of every array.
    """

    def __init__(self, cases: Sequence[Information]) -> None:
        self._known = np.array([case.known for case in cases])
        self._gains = np.array([case.gains for case in cases])
        self._targets = np.array([case.targets.T for case in cases])  # [cases, P, targets]

    def choose(self, count: int, allowed: Ints, repeats: bool) -> list[int]:
        """Choose candidates greedily, and then exchange each for the best other one until none changes."""
        chosen: list[int] = []
        for _ in range(count):
            chosen.append(self._best_addition(chosen, allowed, repeats))
        for _ in range(MOST_PASSES):
            before = sorted(chosen)
            for _ in range(count):
                chosen.pop(0)
                chosen.append(self._best_addition(chosen, allowed, repeats))
            if sorted(chosen) == before:
                break
        return sorted(chosen)

    def errors(self, chosen: Sequence[int] | Ints) -> Floats:
        """Return the targets' relative standard errors [cases, targets] once these candidates have been measured."""
        return self._standard_errors(self._information(chosen)[:, None])[:, 0]

    def _information(self, chosen: Sequence[int] | Ints) -> Floats:
        """Return the information [cases, P, P] once these candidates have been measured."""
        return np.asarray(self._known + self._gains[:, list(chosen)].sum(axis=1))

    def _best_addition(self, chosen: list[int], allowed: Ints, repeats: bool) -> int:
        """Return the candidate that would improve most on those chosen so far."""
        options = allowed if repeats else np.setdiff1d(allowed, chosen)
        information = self._information(chosen)[:, None] + self._gains[:, options]
        criterion = np.log(self._standard_errors(information)).mean(axis=(0, 2))
        return int(options[criterion.argmin()])

    def _standard_errors(self, information: Floats) -> Floats:
        """Return the relative standard errors [cases, designs, targets] from the information [cases, designs, P, P]."""
        # Scaling to a unit diagonal keeps the solve accurate when some parameters are far better known than others.
        scale = np.sqrt(np.diagonal(information, axis1=-2, axis2=-1))[..., None]
        scaled = information / scale / scale.swapaxes(-1, -2) + RIDGE * np.eye(information.shape[-1])
        targets = self._targets[:, None] / scale
        variances = (targets * np.linalg.solve(scaled, targets)).sum(axis=-2)
        return np.asarray(np.sqrt(variances.clip(LEAST_VARIANCE)))
