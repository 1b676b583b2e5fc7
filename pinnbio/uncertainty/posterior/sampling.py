"""Drawing from a density, in rounds, until the chains are good or the effort is spent.

A round that falls short is the warm-up of the next, which keeps as many draws from longer chains.
"""

import math
from collections.abc import Callable

from pinnbio.shapes import Floats
from pinnbio.uncertainty.posterior.chains import CHAINS, Chains
from pinnbio.uncertainty.posterior.density import Density, Mode
from pinnbio.uncertainty.posterior.hamiltonian import HamiltonianSampler
from pinnbio.uncertainty.posterior.independence import IndependenceSampler
from pinnbio.uncertainty.posterior.ledger import Ledger

# Sees points [B, D] as soon as there are some, with whether they are reliable. It may raise to end the sampling.
Inspect = Callable[[Floats, bool], None]

MOST_DIMENSIONS = 30  # past which no mixture is like enough to a posterior to be worth trying
MOST_ROUNDS = 7  # of the independence sampler


def _by_independence(sampler: IndependenceSampler, length: int, ledger: Ledger, inspect: Inspect) -> Chains | None:
    """Return good chains, or the last if the effort is spent, or None if this sampler cannot give any."""
    chains = None
    for _ in range(MOST_ROUNDS):
        sampler.tune()
        if not sampler.is_suitable:
            return None
        if chains is not None and sampler.cost(length) > ledger.effort_left:
            return chains
        chains = sampler.run(length)
        inspect(chains.flat, chains.are_worth(share=0.0))
        if chains.are_worth(sampler.aim) and sampler.covers_the_tails:
            return chains
    return None


def _by_trajectories(sampler: HamiltonianSampler, length: int, ledger: Ledger, inspect: Inspect) -> Chains:
    """Return good chains by Hamiltonian Monte Carlo, or the last ones once the effort is spent."""
    sampler.tune()
    inspect(sampler.tuning_points, False)
    while True:
        cost = sampler.cost(length)
        chains = sampler.run(length)
        inspect(chains.flat, chains.are_worth(share=0.0))
        can_do_better = chains.divergences > 0 and not sampler.is_at_its_most_cautious
        if (chains.are_worth(sampler.aim) and not can_do_better) or ledger.effort_left < cost:
            return chains
        sampler.tune()


def sample(density: Density, modes: list[Mode], draws: int, ledger: Ledger, inspect: Inspect) -> Chains:
    """Return at least so many draws, from the cheaper of the two samplers that suits the density."""
    length = math.ceil(draws / CHAINS)
    chains = None
    first = modes[0].ellipsoid
    if len(first.centre) <= MOST_DIMENSIONS and not len(first.rest):
        chains = _by_independence(IndependenceSampler(density, modes, ledger), length, ledger, inspect)
    if chains is None:
        chains = _by_trajectories(HamiltonianSampler(density, modes, ledger), length, ledger, inspect)
    return chains
