"""All that is said of one answer's uncertainty: confidence intervals, contrasts, other optima and bands."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pinnbio.optimize.member import TIE, Member
from pinnbio.optimize.shooting import refined
from pinnbio.settings import Settings
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty import bootstrap, optima
from pinnbio.uncertainty.bands import Bands
from pinnbio.uncertainty.combinations import combinations
from pinnbio.uncertainty.contrasts import Comparison, Contrast, contrasts_among, family_sizes, sidak
from pinnbio.uncertainty.freedom import ALPHA
from pinnbio.uncertainty.likelihood import Likelihood
from pinnbio.uncertainty.linearising import wald_at
from pinnbio.uncertainty.profile import Path, Profiles
from pinnbio.uncertainty.quantities import Interval, Parameter, Quantity, quantities
from pinnbio.uncertainty.smoothing import Smoothing
from pinnbio.uncertainty.wald import Wald

MOST_PROFILED = 200  # parameters, past which single levels get Wald's limits, and curves get linear bands
LEVEL_GROUND = 5e-4  # in log-likelihood: fits that are no worse than the best, to the descents' precision


@dataclass
class Assessment:
    wald: Wald
    quantities: list[Quantity]
    intervals: list[Interval]  # of each quantity. They cover the other optima too.
    bands: Bands
    comparisons: list[Comparison] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    cut_short: list[Quantity] = field(default_factory=list)
    others: list[Member] = field(default_factory=list)  # separate optima that the data do not reject
    combinations: list[tuple[list[str], list[str]]] = field(default_factory=list)
    better: Floats | None = None  # coordinates at which a profile found a better fit


def _covering(intervals: Sequence[Interval]) -> Interval:
    if len(intervals) == 1:
        return intervals[0]
    return Interval(float(np.min([one.low for one in intervals])), float(np.max([one.high for one in intervals])))


def _linear_interval(wald: Wald, quantity: Quantity, critical: float) -> Interval | None:
    """Return Wald's interval, or None where it would be too wide to be linear. A ratio's is on the log scale."""
    value, gradient = quantity.at(wald.parameters)
    se = wald.parameter_se[quantity.place] if isinstance(quantity, Parameter) else wald.se(gradient, np.array(0.0))
    half_width = float(critical * se)
    if quantity.positive and half_width > value:
        return None
    low, high = value - half_width, value + half_width
    if isinstance(quantity, Contrast) and quantity.positive:
        low, high = value * np.exp(np.array([-half_width, half_width]) / value)
    least, most = quantity.bounds
    return Interval(low if low > least else np.nan, high if high < most else np.nan)


def _linear_statistic(wald: Wald, contrast: Contrast) -> float:
    value, gradient = contrast.at(wald.parameters)
    with np.errstate(all="ignore"):
        effect = value * np.log(value) if contrast.positive else value
        return float(np.abs(effect) / wald.se(gradient, np.array(0.0)))


class _Assessor:
    """Works out an assessment. The quantities and then the contrasts are `wanted`, each at its own `alpha`."""

    def __init__(self, wald: Wald, settings: Settings) -> None:
        self._wald = wald
        self._settings = settings
        self._likelihood = Likelihood(wald.problem, wald.tolerance, settings.seeds.effort)
        self._quantities = quantities(wald.problem)
        self._contrasts = contrasts_among(self._quantities)
        self._wanted = [*self._quantities, *self._contrasts]
        self._tests = np.append(np.ones(len(self._quantities)), family_sizes(self._contrasts))
        self._alpha = sidak(ALPHA, 1 / self._tests)
        estimates, gradients = self._at(wald)
        self._freedom = wald.freedom(gradients)
        self._smoothing = Smoothing(wald)
        self._has_limits = np.isfinite(estimates) & ~self._smoothing.decides(gradients)
        self._has_limits &= np.array([quantity.reaches_data for quantity in self._wanted], dtype=bool)
        self._is_large = len(wald.parameters) > MOST_PROFILED

    def _at(self, wald: Wald) -> tuple[Floats, Floats]:
        """Return the values [N] and the gradients [N, P] of all that is wanted, at an optimum."""
        found = [quantity.at(wald.parameters) for quantity in self._wanted]
        gradients = np.reshape([gradient for _, gradient in found], (len(found), len(wald.parameters)))
        return np.array([value for value, _ in found]), gradients

    def assessment(self, rivals: Sequence[Member], seek: bool) -> Assessment:
        wald = self._wald
        count = len(self._quantities)
        if not wald.available:
            comparisons = [Comparison(contrast, Interval(), np.nan) for contrast in self._contrasts]
            bands = Bands(wald, self._smoothing, self._likelihood, None)
            return Assessment(wald, self._quantities, [Interval()] * count, bands, comparisons)

        rivals, others = self._other_optima(rivals)
        known = self._without_profiles(others)
        profiled = np.flatnonzero([interval is None for interval in known])
        if self._settings.intervals == "bootstrap":  # The bands still set out from the profiles.
            profiled = np.flatnonzero(self._has_limits)
        if self._settings.intervals == "wald" and not (len(profiled) or self._contrasts or wald.null.size):
            # Even setting up no profiles takes a fifth of a small group's time.
            bands = Bands(wald, self._smoothing, self._likelihood, None)
            return Assessment(wald, self._quantities, list(filter(None, known)), bands, others=others)
        wanted = [self._wanted[place] for place in profiled]
        centres = np.vstack([wald.point.q, self._coordinates(others)])
        profiles = Profiles(wald, self._likelihood, centres, wanted, self._freedom[profiled], self._alpha[profiled])
        profiles.explore(self._coordinates(rivals), seek)
        by_profile = dict(zip(profiled.tolist(), profiles.intervals, strict=True))
        intervals = [interval or by_profile[place] for place, interval in enumerate(known)]

        is_linear = self._settings.intervals == "wald" or self._is_large
        bands = Bands(wald, self._smoothing, self._likelihood, None if is_linear else profiles.extremes)
        found = Assessment(wald, self._quantities, intervals[:count], bands, others=others)
        if seek and profiles.better is not None:
            found.better = profiles.better
            return found
        p_values = self._p_values(profiles, profiled)
        found.comparisons = list(map(Comparison, self._contrasts, intervals[count:], p_values))
        found.paths = profiles.paths(int((profiled < count).sum()), detailed=not wald.problem.labels)
        found.cut_short = profiles.cut_short
        found.combinations = self._combinations(found, profiles)
        return found

    def _coordinates(self, members: Sequence[Member]) -> Floats:
        problem = self._wald.problem
        values = [member.parameters for member in members if member.parameters is not None]
        return problem.coordinates(np.reshape(values, (len(values), len(problem.model.parameters))))

    def _other_optima(self, rivals: Sequence[Member]) -> tuple[list[Member], list[Member]]:
        """Return the distinct rivals that the data do not reject, and those of them that are separate optima.

        Only profiles can cover an optimum that fits less well than the best, so the other methods take only ties.
        """
        point = self._wald.point
        margin = TIE
        if self._settings.intervals == "profile":
            margin = max(self._freedom.threshold(self._alpha).max(initial=0) / 2, TIE)
        rivals = sorted((one for one in rivals if one.value < point.value + margin), key=lambda one: one.value)
        q = self._coordinates(rivals)
        distinct = optima.distinct(q, point.q, point.jacobian_factor.T @ point.jacobian_factor)
        rivals = [rivals[row] for row in distinct]
        return rivals, [rivals[row] for row in optima.separate(self._likelihood, point.q, q[distinct])]

    def _without_profiles(self, others: Sequence[Member]) -> list[Interval | None]:
        """Return the intervals over all optima by Wald's method or the bootstrap, and None for the rest."""
        settings = self._settings
        walds = [self._wald]
        if settings.intervals != "profile" or self._is_large:
            walds += [wald_at(one.problem, one.parameters) for one in others if one.parameters is not None]
        freedoms = [self._freedom, *(wald.freedom(self._at(wald)[1]) for wald in walds[1:])]
        critical = [freedom.critical_value(self._alpha) for freedom in freedoms]
        samples = []
        if settings.intervals == "bootstrap":
            samples = [bootstrap.draws(wald, settings.draws, settings.seeds.first) for wald in walds]
        intervals: list[Interval | None] = []
        for place, quantity in enumerate(self._wanted):
            is_contrast = isinstance(quantity, Contrast)
            found: list[Interval | None] = [None]
            if not self._has_limits[place]:
                found = [Interval()]
            elif samples and not is_contrast:
                found = [bootstrap.percentiles(wald, quantity, own) for wald, own in zip(walds, samples, strict=True)]
            elif settings.intervals == "wald" or (self._is_large and (quantity.level or is_contrast)):
                found = [
                    _linear_interval(wald, quantity, own[place]) for wald, own in zip(walds, critical, strict=True)
                ]
            known = [interval for interval in found if interval is not None]
            intervals.append(_covering(known) if len(known) == len(found) else None)
        return intervals

    def _p_values(self, profiles: Profiles, profiled: Ints) -> list[float]:
        """Return each contrast's corrected p-value, by the same method as its interval."""
        count = len(self._quantities)
        if not self._contrasts:
            return []
        statistics = np.full(len(self._wanted), np.nan)
        statistics[count:] = [_linear_statistic(self._wald, contrast) for contrast in self._contrasts]
        statistics[~self._has_limits] = np.nan
        targets = np.flatnonzero(profiled >= count)
        if len(targets):
            places = profiled[targets]
            nulls = np.array([self._contrasts[place - count].null for place in places])
            statistics[places] = self._freedom[places].statistic(profiles.rises_at(targets, nulls))
        return list(sidak(self._freedom.p_value(statistics), self._tests)[count:].tolist())

    def _combinations(self, found: Assessment, profiles: Profiles) -> list[tuple[list[str], list[str]]]:
        """Return the sets of parameters that make up for each other, unless the profiles identified one of them."""
        if not self._wald.null.size:
            return []
        trail = profiles.trail
        equally_good = trail.q[trail.objective < profiles.floor + LEVEL_GROUND]
        sets = combinations(self._wald, np.vstack([self._wald.parameters, self._likelihood.parameters(equally_good)]))
        pairs = zip(found.quantities, found.intervals, strict=True)
        identified = {quantity.name for quantity, interval in pairs if interval.verdict == "identified"}
        return [(names, formulas) for names, formulas in sets if not identified.intersection(names)]


def assess(wald: Wald, rivals: Sequence[Member], settings: Settings, seek: bool = False) -> Assessment:
    """Assess the optimum of `wald`. The `rivals` are other accepted members.

    With `seek`, the work stops once a profile has found a better fit.
    """
    return _Assessor(wald, settings).assessment(rivals, seek)


def bands_around(wald: Wald, others: Sequence[Floats], settings: Settings) -> Bands:
    """Return the bands of a finished fit, given the parameters [P] at or near its other optima."""
    problem = wald.problem
    rivals = [refined(problem, problem.coordinates(values)) for values in others]
    if settings.intervals == "bootstrap":  # which gives no bands of its own
        settings = settings.model_copy(update={"intervals": "profile"})
    return assess(wald, rivals, settings).bands
