"""Draws in chains, and how far they can be trusted.

R-hat and the effective sample sizes are those of Vehtari et al. (2021), which use ranks, as ArviZ computes them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnbio.shapes import Floats
from pinnbio.uncertainty.freedom import TAILS

CHAINS = 4  # the least that Vehtari et al. recommend
MOST_RHAT = 1.01  # as Vehtari et al. recommend
LEAST_ESS = 100.0 * CHAINS  # as they recommend too
CHANCE_RHAT = 30.0  # over the number of draws: what R-hat may exceed 1 by in good chains, by chance alone
LEAST_SHARE = 0.25  # of the draws, which is the most that can be asked of the ESS of a few


def most_rhat(draws: int) -> float:
    """Return the largest R-hat of good chains. With few draws, no length of sampling would meet the usual limit."""
    return max(MOST_RHAT, 1 + CHANCE_RHAT / draws)


def least_ess(draws: int) -> float:
    return min(LEAST_ESS, LEAST_SHARE * draws)


@dataclass(frozen=True)
class Convergence:
    """The diagnostics of some quantities [N]. They are NaN for one that never varies, or that lacks a value."""

    rhat: Floats
    ess: Floats  # in the bulk
    ess_tail: Floats

    @classmethod
    def of(cls, draws: Floats) -> "Convergence":
        """Diagnose draws [chains, length, N]."""
        from arviz_stats.base import array_stats  # This takes half a second, which only a posterior should cost.

        found = np.full((3, draws.shape[-1]), np.nan)
        varies = np.isfinite(draws).all(axis=(0, 1)) & (draws != draws[0, 0]).any(axis=(0, 1))
        if varies.any():
            by_quantity = np.moveaxis(draws[..., varies], -1, 0)
            with np.errstate(all="ignore"):  # Chains that each stand still have an infinite R-hat.
                found[0, varies] = array_stats.rhat(by_quantity)
                found[1, varies] = array_stats.ess(by_quantity, method="bulk")
                found[2, varies] = array_stats.ess(by_quantity, method="tail", prob=TAILS)
        return cls(*found)

    @property
    def least_ess(self) -> Floats:
        return np.minimum(self.ess, self.ess_tail)


@dataclass(frozen=True)
class Chains:
    """One round of draws from one sampler."""

    points: Floats  # [chains, length, D]
    sampler: str
    divergences: int = 0  # trajectories that the integrator could not follow

    @cached_property
    def convergence(self) -> Convergence:
        return Convergence.of(self.points)

    @property
    def flat(self) -> Floats:
        """The points [draws, D], one chain after another."""
        return self.points.reshape(-1, self.points.shape[-1])

    def are_worth(self, share: float) -> bool:
        """Return whether the chains agree, and are worth this share of their draws in every coordinate.

        Whatever the share, they must be worth as many as an interval needs.
        """
        draws = len(self.flat)
        agree = (self.convergence.rhat < most_rhat(draws)).all()
        return bool(agree and (self.convergence.least_ess > max(share * draws, least_ess(draws))).all())
