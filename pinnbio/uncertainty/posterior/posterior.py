"""From a fit's optima to its posterior: draws of all that is reported, with their diagnostics."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self, TypeVar

import numpy as np

from pinnbio.optimize.member import Member, Run
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty import optima
from pinnbio.uncertainty.posterior.chains import CHAINS, Chains, Convergence
from pinnbio.uncertainty.posterior.density import Density, Mode, masses, nearest
from pinnbio.uncertainty.posterior.draws import Draws, predictive_limits
from pinnbio.uncertainty.posterior.fit_density import FitDensity
from pinnbio.uncertainty.posterior.ledger import Ledger
from pinnbio.uncertainty.posterior.modes import modes_from
from pinnbio.uncertainty.posterior.openness import LeftOpen, refuse_open
from pinnbio.uncertainty.posterior.parameters import FitUnknowns
from pinnbio.uncertainty.posterior.priors import BoundedPrior
from pinnbio.uncertainty.posterior.sampling import Inspect, sample
from pinnbio.uncertainty.posterior.summaries import summary_draws
from pinnbio.uncertainty.posterior.unknowns import SampledSpace
from pinnbio.uncertainty.quantities import Quantity, Summary, quantities
from pinnbio.uncertainty.wald import Wald

FARTHEST_RIVAL = 25.0  # in log-likelihood. An optimum this much worse would need 10^8 times the volume to matter.
MOST_STARTS = 12  # optima, from each of which a mode is sought
FAR_HEAVIER = 2  # times the best fit's mode, which chance cannot make of one that mirrors it
LEAST_MASS = 0.01  # of a mode that is worth naming
APART = 2.0  # widths of the main mode's central 68%, beyond which another mode's median lies on a peak of its own
LOOSE_TOLERANCES = (1e-4, 1e-5, 1e-6)  # of the solver
SOLVER_ERROR = 0.01  # the SD of its error in the log-density, which moves a quantile by under a hundredth of an SD
TRIED_POINTS = 24  # at which that error is measured
EARLY_POINTS = 200  # enough to place the tails that the first look for open values needs
PLAUSIBLE_FALL = 2.0  # in log-density below the modes, besides 1 for each dimension
CHECKED_DRAWS = 1000  # which put a predictive limit within a tenth of an SD
CHECKED_NUMBERS = 10**7  # of all their predictions together
LEAST_CHECKED_DRAWS = 100  # however large the table, since fewer would have no 95% limits
WEIGHED_MEASUREMENTS = 500  # at which the curves' design effects are taken. Those change slowly along a curve.


class NoMode(ArithmeticError):
    """The density has no value at any of the optima."""


@dataclass(frozen=True)
class Posterior:
    """The draws of all that is reported, with their priors and with how they were drawn."""

    draws: Draws
    priors: Mapping[str, BoundedPrior]  # by the name of a column of the draws
    quantities: Sequence[Quantity]
    best_fit: Mapping[str, float]  # the values of those at the optimum
    predictive: Floats  # [3, R] the median and the limits of repeats of each measurement
    sampler: str
    divergences: int
    evaluations: int
    mode: np.ndarray  # of each draw, with the main one as 0
    weight: float = 1.0  # of the likelihood

    @cached_property
    def convergence(self) -> Convergence:
        """The diagnostics of each column of the draws."""
        table = np.column_stack(list(self.draws.columns.values()))
        return Convergence.of(table.reshape(CHAINS, -1, table.shape[1]))

    @cached_property
    def other_peaks(self) -> list[tuple[float, dict[str, float]]]:
        """The mass of each further mode that stands apart from the main one, with its medians where they differ."""
        peaks = []
        for number, mass in enumerate(np.bincount(self.mode) / len(self.mode)):
            if number == 0 or mass < LEAST_MASS:
                continue
            moved = {}
            for name, draws in self.draws.columns.items():
                low, middle, high = np.quantile(draws[self.mode == 0], [0.16, 0.5, 0.84])
                there = float(np.median(draws[self.mode == number]))
                if abs(there - middle) > APART * (high - low):
                    moved[name] = there
            if moved:
                peaks.append((float(mass), moved))
        return peaks

    @cached_property
    def shares_decided(self) -> dict[str, float]:
        """How much each prior decided, from 0 to 1."""
        return {name: prior.share_decided(self.draws.columns[name]) for name, prior in self.priors.items()}


class Solved(Density, Protocol):
    """A density that rests on a solver."""

    @property
    def rtol(self) -> float: ...

    def with_tolerance(self, rtol: float) -> Self: ...


SomeDensity = TypeVar("SomeDensity", bound=Solved)


def _normal_draws(modes: list[Mode], count: int, random: np.random.Generator) -> Floats:
    """Return about so many points from Laplace's approximation."""
    points = []
    for mode, own in zip(modes, np.round(count * masses(modes)).astype(int), strict=True):
        ellipsoid = mode.ellipsoid
        z = random.standard_normal((own, len(ellipsoid.centre)))
        points.append(ellipsoid.centre + ellipsoid.offsets(z))
    return np.concatenate(points)


def _loosened(density: SomeDensity, points: Floats) -> SomeDensity:
    """Return the density at the loosest tolerance whose error is negligible at these typical points."""
    exact = density.at(points)
    is_solved = np.isfinite(exact)
    for rtol in LOOSE_TOLERANCES:
        if rtol <= density.rtol or not is_solved.any():
            break
        loose = density.with_tolerance(rtol)
        errors = loose.at(points[is_solved]) - exact[is_solved]
        if np.isfinite(errors).all() and errors.std() < SOLVER_ERROR:
            return loose
    return density


def _inspect_early(density: Density, modes: list[Mode], inspect: Inspect, random: np.random.Generator) -> None:
    """Refuse before any sampling if Laplace's approximation is open, and the density bears that out."""
    points = _normal_draws(modes, EARLY_POINTS, random)
    try:
        inspect(points, False)
    except LeftOpen:
        lowest = min(mode.log_density for mode in modes) - points.shape[1] - PLAUSIBLE_FALL
        is_plausible = density.at(points) > lowest
        if is_plausible.any():
            inspect(points[is_plausible], False)


def modes_above(density: Density, starts: Floats) -> list[Mode]:
    modes = modes_from(density, starts)
    if not modes:
        raise NoMode
    return modes


def drawn(
    density: SomeDensity, unknowns: SampledSpace, modes: list[Mode], run: Run, cost: float = 1.0
) -> tuple[SomeDensity, Chains, int]:
    """Return the density as it was sampled, its chains, and their evaluations, each of which counts as `cost`.

    The `unknowns` are the first coordinates of a point. This raises `LeftOpen` if the data leave one of them open.
    """
    settings = run.settings
    ledger = Ledger(settings.seeds.first, settings.posterior.effort / cost, run.checkpoints, run.name, run.advance)

    def inspect(points: Floats, are_reliable: bool) -> None:
        mode = nearest([one.ellipsoid for one in modes], points)
        refuse_open(unknowns, points[:, : len(unknowns)], mode, are_reliable)

    _inspect_early(density, modes, inspect, ledger.random())
    density = _loosened(density, _normal_draws(modes, TRIED_POINTS, ledger.random()))
    chains = sample(density, modes, settings.posterior.draws, ledger, inspect)
    ledger.finish()
    return density, chains, ledger.evaluations


def reported_draws(
    layout: FitUnknowns, reported: Sequence[Quantity], estimates: Floats, points: Floats
) -> dict[str, Floats]:
    """Return the draws of the `reported` quantities, and then of the other unknowns.

    A quantity has none, and is NaN, if it depends on a parameter that has neither data nor a prior.
    """
    values = layout.unknowns.values(points)
    parameters = layout.parameters(values)
    sampled = {unknown.name: own for unknown, own in zip(layout.unknowns.all, values.T, strict=True)}
    columns = {}
    for quantity in reported:
        if quantity.name in sampled:
            columns[quantity.name] = sampled[quantity.name]
        elif not quantity.reaches_data and np.delete(quantity.at(estimates)[1], layout.places).any():
            columns[quantity.name] = np.full(len(points), np.nan)
        elif isinstance(quantity, Summary):
            columns[quantity.name] = summary_draws(quantity, parameters)
        else:
            columns[quantity.name] = quantity.at_each(parameters)[0]
    return columns | sampled


def checked_points(chains: Chains, problem: Problem) -> Floats:
    """Return the draws that the predictive check uses."""
    count = min(CHECKED_DRAWS, max(CHECKED_NUMBERS // len(problem.data), LEAST_CHECKED_DRAWS))
    return chains.flat[:: math.ceil(len(chains.flat) / count)]


def _starts(layout: FitUnknowns, wald: Wald, rivals: Sequence[Member]) -> Floats:
    """Return the points of the best fit, and of the other optima that the data may accept."""
    problem = wald.problem
    point = wald.point
    fits = [(wald.parameters, point.score)]
    for rival in sorted(rivals, key=lambda member: member.value):
        if rival.parameters is not None and rival.score is not None and rival.value < point.value + FARTHEST_RIVAL:
            fits.append((rival.parameters, rival.score))
    q = problem.coordinates(np.array([parameters for parameters, _ in fits]))
    distinct = [0, *optima.distinct(q, point.q, point.jacobian_factor.T @ point.jacobian_factor)]
    first_rows = [pool.rows[0] for pool in problem.noise.pools]
    chosen = [fits[number] for number in distinct[:MOST_STARTS]]
    return np.array([layout.point(parameters, score.scale[first_rows]) for parameters, score in chosen])


def _weight(wald: Wald, reported: Sequence[Quantity]) -> float:
    """Return the power of the likelihood that allows for pooled subjects: one over the largest design effect.

    That is taken over all that is reported, since a curve's may be far larger than that of any single parameter.
    """
    if wald.subjects is None:
        return 1.0
    of_quantities = [quantity.at(wald.parameters)[1] for quantity in reported]
    measured = len(wald.problem.data)
    of_curves = wald.jacobian[: measured : math.ceil(measured / WEIGHED_MEASUREMENTS)]
    gradients = np.vstack([*of_quantities, of_curves])
    gradients = gradients[np.isfinite(gradients).all(axis=1) & gradients.any(axis=1)]
    return 1 / float(wald.freedom(gradients).variance_ratio.max(initial=1))


def _mode_of_each(chains: Chains, modes: list[Mode], best_fit: Floats) -> np.ndarray:
    """Return each draw's mode. The main one is 0: that of the best fit, unless another is far heavier."""
    ellipsoids = [one.ellipsoid for one in modes]
    mode = nearest(ellipsoids, chains.flat)
    counts = np.bincount(mode, minlength=len(modes))
    counts[nearest(ellipsoids, best_fit[None])] *= FAR_HEAVIER
    heaviest_first = np.argsort(-counts, kind="stable")
    return np.argsort(heaviest_first)[mode]


def posterior_of(wald: Wald, rivals: Sequence[Member], run: Run) -> Posterior:
    """Sample around the optimum of `wald`, and any of the `rivals` that hold mass. May raise `LeftOpen` or `NoMode`."""
    with np.errstate(divide="ignore"):
        widths = 1 / np.linalg.norm(wald.jacobian, axis=0)
    layout = FitUnknowns(wald.problem, wald.parameters, widths=widths)
    reported = quantities(wald.problem)
    density = FitDensity(layout, wald.tolerance, _weight(wald, reported))
    starts = _starts(layout, wald, rivals)
    modes = modes_above(density, starts)
    try:
        density, chains, evaluations = drawn(density, layout.unknowns, modes, run)
    except LeftOpen as left_open:
        if density.weight == 1:
            raise
        remedy = (
            f"The pooled subjects differ, so each measurement counts as only {density.weight:.2g} of an independent "
            "one. subjects=COLUMN in place of replicates models their differences, and gets more from the data."
        )
        raise LeftOpen(f"{left_open} {remedy}", left_open.names) from None
    return Posterior(
        draws=Draws(wald.problem, reported_draws(layout, reported, wald.parameters, chains.flat)),
        priors=layout.priors,
        quantities=reported,
        best_fit={quantity.name: quantity.at(wald.parameters)[0] for quantity in reported},
        predictive=predictive_limits(wald.problem, *density.predictions(checked_points(chains, wald.problem))),
        sampler=chains.sampler,
        divergences=chains.divergences,
        evaluations=evaluations,
        mode=_mode_of_each(chains, modes, starts[0]),
        weight=density.weight,
    )
