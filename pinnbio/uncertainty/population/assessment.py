"""The confidence intervals of all that a population fit reports, by the method that `intervals` names."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr

from pinnbio.methods import METHODS
from pinnbio.population.fitted import Fitted
from pinnbio.settings import Settings
from pinnbio.shapes import Floats
from pinnbio.uncertainty.contrasts import Contrast, contrasts_among, family_sizes, sidak
from pinnbio.uncertainty.freedom import ALPHA
from pinnbio.uncertainty.population.bootstrap import refits
from pinnbio.uncertainty.population.estimands import (
    AT_ZERO,
    Correlation,
    Derived,
    EffectSd,
    Estimand,
    derived,
    estimands_of,
)
from pinnbio.uncertainty.population.profile import PopulationProfiles, ProfilePath
from pinnbio.uncertainty.population.typical import typical_quantities
from pinnbio.uncertainty.population.wald import PopulationWald
from pinnbio.uncertainty.quantities import Interval

NARROW = 0.05  # the half-width, on a log scale, below which a profile is as straight as the linear model says
PLAINLY_LINEAR = 0.3  # and below which nothing need be said if the effort did not allow for the profile
MOST_DERIVED = 12  # definitions and summaries that are profiled. With one for each subject, more would take minutes.
FAR_TAIL = 6.0  # standard errors, past which a p-value is tiny by any method, and the linear one serves
EFFORT_SHARE = 0.5  # of `seeds.effort`, which the profiles may take


@dataclass(frozen=True)
class Assessed:
    """An estimand with its standard error and its interval, and the p-value if it is a contrast."""

    estimand: Estimand
    estimate: float
    se: float = np.nan
    interval: Interval = field(default_factory=Interval)
    p: float = np.nan


class PopulationAssessment:
    """The `estimates` of parameters.csv in its order, and the `contrasts`.

    `cut_short` names those that the effort left unprofiled. A posterior finds its own limits, so it gets none here.
    """

    def __init__(self, fitted: Fitted, settings: Settings, advance: Callable[[float], None]) -> None:
        self.has_intervals = METHODS[settings.method].fitted and settings.intervals not in ("none", "posterior")
        self.wald = PopulationWald(fitted)
        self.paths: list[ProfilePath] = []
        self.cut_short: list[str] = []
        self.profiles: PopulationProfiles | None = None
        self._theta = fitted.theta
        self._cohort = fitted.mixed.cohort
        self._most_work = self._cohort.work + EFFORT_SHARE * settings.seeds.effort
        self._refits: Floats | None = None
        unknowns = fitted.mixed.unknowns
        estimands = estimands_of(unknowns, self._theta)
        self.contrasts: list[tuple[Contrast, Assessed]] = []
        if not self.has_intervals:
            self.estimates = [Assessed(one, one.at(self._theta)) for one in estimands]
            advance(1.0)
            return
        self._prefers_linear = settings.intervals == "wald"
        if settings.intervals in ("profile", "wald"):
            self.profiles = PopulationProfiles(self.wald)
        share = 1.0
        if settings.intervals == "bootstrap":
            self._refits = refits(self.wald, settings.draws, settings.seeds.first, advance)
            share = 0.0
        contrasts = contrasts_among(typical_quantities(unknowns.problem))
        for contrast, size in zip(contrasts, family_sizes(contrasts), strict=True):
            self.contrasts.append((contrast, self._compared(derived(unknowns, contrast, self._theta), contrast, size)))
        has_many_derived = sum(isinstance(one, Derived) for one in estimands) > MOST_DERIVED
        # The least certain come first, since their profiles matter most.
        found = {}
        for estimand in sorted(estimands, key=lambda one: -self._width(one)):
            may_profile = not (has_many_derived and isinstance(estimand, Derived))
            found[estimand] = self._assessed(estimand, ALPHA, may_profile)
            advance(share / len(estimands))
        self.estimates = [found[estimand] for estimand in estimands]

    def _width(self, estimand: Estimand) -> float:
        """Return the linear standard error of an estimand's position, relative to the SD if it is one."""
        position, gradient = estimand.position(self._theta)
        se = float(self.wald.se(gradient))
        return se / max(position, AT_ZERO) if isinstance(estimand, EffectSd) else se

    def _is_held(self, estimand: Estimand) -> bool:
        """Tell whether it has no interval: it is fixed, has no value, or is the correlation of an effect that is 0."""
        unknowns = self.wald.unknowns
        position, gradient = estimand.position(self._theta)
        if isinstance(estimand, Correlation):
            return estimand.lacks_variation(self._theta)
        if isinstance(estimand, Derived) and not estimand.quantity.reaches_data:
            return True
        return not (np.isfinite(position) and gradient[unknowns.is_free].any())

    def _profiled(self, estimand: Estimand, linear: Interval, alpha: float) -> Interval:
        """Return the positions of the profile's limits, or the `linear` ones where a profile is not worth its cost."""
        assert self.profiles is not None
        half_width = self.wald.critical_value(estimand, alpha) * self._width(estimand)
        is_closed = np.isfinite([linear.low, linear.high]).all()
        is_straight = half_width < NARROW and estimand.is_relative
        if is_closed and (is_straight or self._prefers_linear):
            return linear
        if self._cohort.work > self._most_work:
            if not (is_closed and half_width < PLAINLY_LINEAR):
                self.cut_short.append(estimand.name)
            return linear
        position, _ = estimand.position(self._theta)
        path = ProfilePath(estimand, float(self.wald.freedom(estimand).threshold(alpha)[0]), [position], [0.0])
        self.paths.append(path)
        return self.profiles.interval(path, linear)

    def _positions(self, estimand: Estimand) -> Floats:
        assert self._refits is not None
        return np.array([estimand.position(theta)[0] for theta in self._refits])

    def _resampled(self, estimand: Estimand, linear: Interval, alpha: float) -> Interval:
        """Return the expanded percentile interval of Hesterberg (2015), which allows for few subjects."""
        tail = float(ndtr(-self.wald.critical_value(estimand, alpha)))
        low, high = np.nanquantile(self._positions(estimand), [tail, 1 - tail])
        if isinstance(estimand, EffectSd) and low < AT_ZERO:
            low = 0.0
        # A refit does not move where the data say nothing, and that must not look like a limit.
        return Interval(np.nan if np.isnan(linear.low) else low, np.nan if np.isnan(linear.high) else high)

    def _assessed(self, estimand: Estimand, alpha: float, may_profile: bool = True) -> Assessed:
        """Return an estimand with its standard error, and its interval by the method that was asked for."""
        position, gradient = estimand.position(self._theta)
        estimate = estimand.value(position)
        if self._is_held(estimand):
            return Assessed(estimand, estimate)
        limits = self.wald.limits(estimand, alpha)
        if self.profiles is not None and may_profile:
            limits = self._profiled(estimand, limits, alpha)
        elif self._refits is not None:
            limits = self._resampled(estimand, limits, alpha)
        se = float(self.wald.se(gradient)) * abs(estimand.slope(position))
        interval = Interval(estimand.value(limits.low), estimand.value(limits.high), limits.is_unfinished)
        return Assessed(estimand, estimate, se if 0 < se < np.inf else np.nan, interval)

    def _compared(self, estimand: Derived, contrast: Contrast, size: float) -> Assessed:
        """Return a contrast with its interval and its p-value, both corrected for the `size` of its family."""
        assessed = self._assessed(estimand, float(sidak(ALPHA, np.array(1 / size))))
        if self._is_held(estimand):
            return assessed
        position, gradient = estimand.position(self._theta)
        freedom = self.wald.freedom(estimand)
        statistic = np.abs(position) / self.wald.se(gradient[None]) / np.sqrt(freedom.count / freedom.residual)
        if self._refits is not None and statistic[0] > 0:
            statistic *= float(self.wald.se(gradient)) / np.nanstd(self._positions(estimand), ddof=1)
        is_worth_a_profile = statistic[0] < FAR_TAIL and self._cohort.work < self._most_work
        if self.profiles is not None and is_worth_a_profile and not self._prefers_linear:
            statistic = freedom.statistic(np.array([self.profiles.rise_at(estimand, 0.0)]))
        p = float(sidak(freedom.p_value(statistic), np.array(size))[0])
        return Assessed(estimand, assessed.estimate, assessed.se, assessed.interval, p)
