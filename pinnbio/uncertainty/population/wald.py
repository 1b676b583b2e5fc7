"""A population's standard errors, and the intervals that follow from them, allowing for few subjects.

With few subjects, maximum likelihood makes variances too small, and treats them as known. So each standard error is
scaled as restricted maximum likelihood would have it, and gets the degrees of freedom of Satterthwaite (1946). Both
come from how the linear mixed model's information depends on the variances, as in Kenward and Roger (1997).
"""

from functools import cached_property

import numpy as np
from scipy.special import chdtri

from pinnbio.population.curvature import Curvature, observed_curvature
from pinnbio.population.fitted import Fitted
from pinnbio.population.marginal import MarginalPoint
from pinnbio.population.newton import MarginalLikelihood
from pinnbio.population.sites import Sites
from pinnbio.shapes import Floats
from pinnbio.uncertainty.freedom import ALPHA, KNOWN, TAILS, Freedom
from pinnbio.uncertainty.population.estimands import AT_ONE, Correlation, EffectSd, Estimand
from pinnbio.uncertainty.quantities import Interval

STEP = 1e-4  # of the differences of the information
ROUNDING = 1e-10  # of the largest information
OPEN_SHARE = 0.05  # of a gradient's length, along directions that the data leave open, from which it is open too
MOST_BIAS = 0.75  # the share of a variance that the typical values may absorb, as three do with four subjects
FARTHEST = np.log(1e4)  # A limit farther from its estimate than this factor is none, since no line holds so far.


def _freedom(ratio: Floats, degrees: Floats) -> Freedom:
    """Return the freedom of estimates whose variances are too small by this ratio, and have so many degrees."""
    return Freedom(ratio * degrees, degrees, np.ones_like(ratio), degrees, np.ones_like(ratio), degrees)


class PopulationWald:
    """The linear model of a `fitted` population. Its intervals are of the estimands' positions, not their values."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.unknowns = fitted.mixed.unknowns
        self.theta = fitted.theta

    @cached_property
    def quick(self) -> tuple[MarginalLikelihood, MarginalPoint]:
        """A cheap likelihood, and the estimates by it."""
        likelihood = self.fitted.quick_likelihood()
        if self.fitted.rung is None:
            return likelihood, self.fitted.point
        return likelihood, likelihood.at(self.theta, self.fitted.point.posteriors)

    @cached_property
    def curvature(self) -> Curvature:
        return self.fitted.curvature or observed_curvature(*self.quick)

    def levelled(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """Return a linear penalty at `theta` that cancels the cheap likelihood's gradient at the estimates."""
        slope = np.where(self.curvature.is_pinned, 0, -self.quick[1].gradient)
        return float(slope @ (theta - self.theta)), slope, np.zeros((len(theta), len(theta)))

    def _information_at(self, theta: Floats, sites: Sites) -> Floats:
        mixed = self.fitted.mixed
        return mixed.typical_information(mixed.conditional(theta, sites)) + mixed.prior(self.theta)[2]

    def _sites_at(self, theta: Floats) -> Sites:
        """Return the subjects' sites where their modes are, but under the noise at `theta`."""
        mixed = self.fitted.mixed
        entries = self.fitted.modes.entries + mixed.centres(theta - self.theta)
        points = mixed.cohort.at(self.unknowns.links, mixed.everyone, entries)
        return Sites(entries, points.gradient, points.curvature)

    @cached_property
    def _dependence(self) -> tuple[Floats, Floats]:
        """The covariance [U, U] of the typical values in the linear mixed model, and its information's derivatives."""
        unknowns = self.unknowns
        modes = self.fitted.modes
        sites = Sites(modes.entries, modes.gradient, modes.curvature)
        is_typical = ~unknowns.is_variance & ~self.curvature.is_pinned
        kept = np.outer(is_typical, is_typical)
        information = self._information_at(self.theta, sites) * kept
        derivatives = np.zeros((unknowns.count, *information.shape))
        for k in np.flatnonzero(unknowns.is_variance & ~self.curvature.is_pinned).tolist():
            moved = self.theta + STEP * np.eye(1, unknowns.count, k)[0]
            own = self._sites_at(moved) if k < unknowns.typical.stop else sites
            derivatives[k] = (self._information_at(moved, own) * kept - information) / STEP
        return np.asarray(np.linalg.pinv(information, rcond=ROUNDING, hermitian=True), dtype=float), derivatives

    def _of_typical(self, gradients: Floats) -> tuple[Floats, Floats]:
        """Return by what ratio [B] the variances of these functions are too small, and their degrees of freedom."""
        covariance, derivatives = self._dependence
        variance_places = np.flatnonzero(derivatives.any(axis=(1, 2)))
        derivatives = derivatives[variance_places]
        scatter = self.curvature.covariance[np.ix_(variance_places, variance_places)]
        restricted = -0.5 * scatter @ (derivatives * covariance).sum(axis=(1, 2))
        weights = gradients @ covariance
        with np.errstate(all="ignore"):
            changes = -np.einsum("bu,kuv,bv->bk", weights, derivatives, weights, optimize=True)
            changes = np.nan_to_num(changes / (weights * gradients).sum(axis=1, keepdims=True))
            ratio = 1 / (1 - (changes @ restricted).clip(0, MOST_BIAS))
            degrees = 2 / ((changes @ scatter) * changes).sum(axis=1) / ratio
        # No estimate rests on fewer subjects than there are. A variance near 0 makes the formula above unsteady.
        least = max(len(self.fitted.mixed.cohort) / ratio.max(initial=1) - 1, 1)
        return ratio, degrees.clip(least, KNOWN)

    def _counts(self, effect: int) -> tuple[float, float]:
        """Return the number of draws of a random effect that the data have, and how many of them are free."""
        mixed = self.fitted.mixed
        entries = mixed.cohort.entries
        levels = len(self.unknowns.places_of(self.unknowns.effects[effect].slot))
        subjects = len(mixed.cohort)
        if self.unknowns.effects[effect].column is None:
            return subjects, max(subjects - levels, 1)
        count = max(np.isfinite(entries.levels[:, entries.effect == effect]).sum() - subjects, 1)
        return count, max(count - levels + 1, 1)

    def freedom(self, estimand: Estimand) -> Freedom:
        """Return how well the variance of one estimate is known."""
        _, gradient = estimand.position(self.theta)
        if isinstance(estimand, EffectSd | Correlation):
            count, degrees = self._counts(estimand.effect if isinstance(estimand, EffectSd) else estimand.effects[0])
            return _freedom(np.array([count / degrees]), np.array([float(degrees)]))
        if not gradient[~self.unknowns.is_variance].any():
            count = len(self.fitted.mixed.cohort.problem.data)
            degrees = max(count - int((~self.unknowns.is_variance).sum()), 1)
            return _freedom(np.array([count / degrees]), np.array([float(degrees)]))
        return self.freedom_of(gradient[None])

    def freedom_of(self, gradients: Floats) -> Freedom:
        """Return how well the variances are known of functions of the typical values with these gradients [B, U]."""
        return _freedom(*self._of_typical(gradients))

    def se(self, gradients: Floats) -> Floats:
        """Return the plain standard errors of functions with these gradients [..., U], infinite if they are open."""
        curvature = self.curvature
        length = np.linalg.norm(gradients, axis=-1)
        is_open = np.linalg.norm(gradients @ curvature.open_axes, axis=-1) > OPEN_SHARE * length
        variance = ((gradients @ curvature.covariance) * gradients).sum(axis=-1)
        return np.where(is_open, np.inf, np.sqrt(variance.clip(0)))

    def half_widths(self, gradients: Floats, alpha: float = ALPHA) -> Floats:
        """Return the half-widths [B] of the linear intervals of functions of the typical values."""
        freedom = self.freedom_of(gradients)
        return np.asarray(self.se(gradients) * _critical(freedom, alpha))

    def _of_spread(self, spread: EffectSd) -> Interval:
        """Return the chi-square interval of the variance of subjects' own estimates, less the part from the noise."""
        sd, gradient = spread.position(self.theta)
        count, degrees = self._counts(spread.effect)
        mixed = self.fitted.mixed
        discernible = mixed.variance_errors(self.theta, self.fitted.point.posteriors.sites)[spread.effect]
        se = float(self.se(gradient))
        # Near 0 the curvature in the SD says little, and the error of the variance itself takes over.
        error = max(2 * sd * se, discernible) if np.isfinite(se) or sd**2 > discernible else discernible
        total = error * np.sqrt(count / 2)
        variances = sd**2 + total * (count / chdtri(degrees, TAILS) - 1)
        low, high = np.sqrt(np.nan_to_num(variances, nan=0, posinf=np.inf, neginf=0).clip(0))
        return Interval(min(low, sd), high if high < FARTHEST else np.nan)

    def _of_correlation(self, correlation: Correlation, critical: float) -> Interval:
        """Return the interval on Fisher's z, or at a correlation of 1, on the arcsine."""
        position, gradient = correlation.position(self.theta)
        half_width = critical * float(self.se(gradient))
        if abs(np.sin(position)) > AT_ONE:
            return Interval(*np.clip([position - half_width, position + half_width], *correlation.ends))
        z = np.arctanh(np.sin(position)) + np.array([-1, 1]) * half_width / np.cos(position)
        if half_width > np.cos(position):  # So near to 1, z would stretch the other side over the whole range.
            far = np.clip(position - np.sign(position) * half_width, *correlation.ends)
            return Interval(*sorted([far, np.copysign(np.pi / 2, position)]))
        return Interval(*np.arcsin(np.tanh(z)))

    def critical_value(self, estimand: Estimand, alpha: float = ALPHA) -> float:
        """Return the half-width of an estimand's interval, in plain standard errors."""
        return float(_critical(self.freedom(estimand), alpha)[0])

    def limits(self, estimand: Estimand, alpha: float = ALPHA) -> Interval:
        """Return the positions of an estimand's linear limits."""
        if isinstance(estimand, EffectSd):
            return self._of_spread(estimand)
        critical = self.critical_value(estimand, alpha)
        if isinstance(estimand, Correlation):
            return self._of_correlation(estimand, critical)
        position, gradient = estimand.position(self.theta)
        half_width = critical * float(self.se(gradient))
        farthest = FARTHEST if estimand.is_relative else np.inf
        can_move = gradient[~self.curvature.is_pinned].any()
        if not (can_move and half_width < farthest):
            return Interval()
        least, most = estimand.ends
        low, high = estimand.line(position, half_width)
        return Interval(low if low > least else np.nan, high if high < most else np.nan)


def _critical(freedom: Freedom, alpha: float) -> Floats:
    return np.asarray(freedom.critical_value(alpha) * np.sqrt(freedom.count / freedom.residual))
