"""Allowing for pooled subjects that differ from each other by more than noise.

The variance of an estimate is taken from the scatter between subjects, by the bias-reduced sandwich estimator and
the degrees of freedom of Bell and McCaffrey (2002). Its ratio to the variance for independent measurements is the
design effect. No law of the differences between subjects is assumed.
"""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc, stdtr

from pinnbio.shapes import Flags, Floats, Ints, rows_of
from pinnbio.uncertainty.freedom import Freedom

ALONE = 1e-6  # A subject whose leverage in some direction is this near to 1 decides that direction alone.
UNSEEN = 1e-12  # a subject's leverage in a direction on which its measurements do not bear
LEAST_SHARE = 1e-3  # of an estimate's variance, that subjects must share with others for their scatter to show in it
MOST_DIRECTIONS = 20  # for the covariance between subjects, whose equations grow with their fourth power
EVERY_ROW = slice(None)
CHUNK = 4_000_000  # numbers in the largest temporary array


class SubjectScatter:
    """The scatter of the subjects around a pooled fit.

    `basis` [rows, directions] is an orthonormal basis of the weighted Jacobian, and `residuals` [rows] are in SDs.
    The first rows belong to the subjects `subject`. Any further ones are priors, whose variance is known.
    """

    def __init__(self, basis: Floats, residuals: Floats, subject: Ints, informative: Flags) -> None:
        """`informative` says which of the subjects' rows are measurements with noise."""
        self._priors = basis[len(subject) :]
        residuals = residuals - basis @ (basis.T @ residuals)  # A bound can leave the fit short of this projection.
        self.within_residuals = np.zeros(len(subject))  # what is left if each subject gets its own parameters
        self.within_freedom = np.zeros(len(subject))  # each row's share of the degrees of freedom of those
        scores = []
        leverages = []
        corrections = []
        for rows in rows_of(np.unique(subject, return_inverse=True)[1]):
            left, singular, axes = np.linalg.svd(basis[rows], full_matrices=False)
            leverage = singular**2
            shared = leverage < 1 - ALONE
            inflation = shared / np.sqrt(np.maximum(1 - leverage, ALONE))
            scores.append((residuals[rows] @ left * singular * inflation) @ axes)
            leverages.append(axes.T * (leverage * shared) @ axes)
            corrections.append(axes.T * (leverage * inflation) @ axes)

            own = left[:, leverage > UNSEEN]
            self.within_residuals[rows] = residuals[rows] - own @ (own.T @ residuals[rows])
            self.within_freedom[rows] = 1 - np.square(own).sum(axis=1)
        self.within_freedom *= informative
        self.scores = np.array(scores)  # [subjects, directions]
        self._leverages = np.array(leverages)  # [subjects, directions, directions]
        self._corrections = np.array(corrections)

    @property
    def count(self) -> int:
        return len(self.scores)

    def allowed_for(self, freedom: Freedom, loadings: Floats) -> Freedom:
        """Return the `freedom` of estimates with these unit `loadings` [N, directions], given the subjects.

        An estimate that rests on single subjects alone keeps the freedom of independent measurements.
        """
        chunks = np.array_split(loadings, 1 + len(loadings) * self.scores.size // CHUNK)
        shared, between = np.concatenate([self.expected_scatter(chunk) for chunk in chunks], axis=1)
        from_priors = np.square(loadings @ self._priors.T).sum(axis=1)
        from_data = np.maximum(1 - from_priors, LEAST_SHARE)
        shows = shared > LEAST_SHARE * from_data
        observed = np.square(loadings @ self.scores.T).sum(axis=1)
        design_effect = from_priors + from_data * observed / np.where(shows, shared, 1)
        noise_ratio, within = self.noise()
        return replace(
            freedom,
            design_effect=np.where(shows, design_effect, freedom.design_effect),
            between=np.where(shows, np.maximum(between, 1), freedom.residual),
            noise_effect=np.where(shows, from_priors + from_data * noise_ratio, freedom.noise_effect),
            within=np.where(shows, within, freedom.residual),
        )

    def variance_between(self, loadings: Floats) -> Floats | None:
        """Return how much the subjects' own values vary, for quantities with these loadings [N, directions].

        The covariance of the subjects' parameters comes from their scores, by the method of moments. It is not
        estimated for many parameters, and the result is then None.
        """
        size = loadings.shape[1]
        if size > MOST_DIRECTIONS:
            return None
        noise_ratio, _ = self.noise()
        excess = self.scores.T @ self.scores - noise_ratio * self._leverages.sum(axis=0)
        moments = np.einsum("sab,scd->acbd", self._leverages, self._leverages).reshape(size**2, size**2)
        covariance = np.linalg.lstsq(moments, excess.ravel(), rcond=ALONE)[0].reshape(size, size)
        return np.maximum((loadings @ covariance * loadings).sum(axis=1), 0)

    def outlier_p_values(self, rows: Ints) -> Floats:
        """Return Bonferroni's p-values of these rows' distances from their own subjects' curves, or 0 if untestable."""
        freedom = self.within_freedom[rows]
        degrees = freedom.sum() - 1
        if degrees < 1:
            return np.zeros(len(rows))
        squares = self.within_residuals[rows] ** 2
        own = squares / np.maximum(freedom, ALONE)
        t = np.sqrt(own * degrees / np.maximum(squares.sum() - own, UNSEEN))
        return np.where(freedom > ALONE, np.minimum(2 * len(rows) * stdtr(degrees, -t), 1), 0)

    def noise(self, rows: Ints | slice = EVERY_ROW) -> tuple[float, float]:
        """Return the variance within subjects over the pooled one, or 0 if unknown, and its degrees of freedom."""
        freedom = self.within_freedom[rows]
        degrees = float(freedom.sum())
        if degrees < 1:
            return 0.0, 1.0
        return float(np.square(self.within_residuals[rows][freedom > 0]).sum() / degrees), degrees

    def expected_scatter(self, loadings: Floats) -> Floats:
        """Return [2, N]: the mean of the squared scores for independent noise, and their degrees of freedom."""
        variances = np.einsum("snd,nd->ns", loadings @ self._leverages, loadings)
        through_fit = (loadings @ self._corrections).swapaxes(0, 1)  # by which the scores of two subjects covary
        own_squares = np.square(np.square(through_fit).sum(axis=2)).sum(axis=1)
        if through_fit.shape[1] > through_fit.shape[2]:  # Both products have the same sum of squares.
            through_fit = through_fit.swapaxes(1, 2)
        covariances = np.square(through_fit @ through_fit.swapaxes(1, 2)).sum(axis=(1, 2)) - own_squares
        total = variances.sum(axis=1)
        spread = np.square(variances).sum(axis=1) + covariances
        return np.array([total, total**2 / np.where(spread > 0, spread, 1)])

    @property
    def design_effects(self) -> Floats:
        """The design effects along the principal directions of the subjects' scatter, in rising order."""
        expected = self._leverages.sum(axis=0)
        unseen = np.eye(len(expected)) - expected
        return np.linalg.eigvalsh(self.scores.T @ self.scores + unseen)


def shared_effect(fitted: Floats, added: Floats, residuals: Floats, subject: Ints) -> tuple[float, float]:
    """Test whether the orthonormal columns `added` explain more of the residuals than subjects differ in them.

    Returns F and its p-value, with the degrees of freedom of Greenhouse and Geisser (1959) for repeated measures.
    The `fitted` columns are orthogonal to the added ones. Both results are NaN if no scatter shows.
    """
    basis = np.hstack([fitted, added])
    scatter = SubjectScatter(basis, residuals, subject, np.ones(len(subject), dtype=bool))
    shared, between = scatter.expected_scatter(np.eye(basis.shape[1])[fitted.shape[1] :])
    scores = scatter.scores[:, fitted.shape[1] :]
    covariance = scores.T @ scores
    if not (shared.mean() > LEAST_SHARE and covariance.trace() > 0):
        return np.nan, np.nan
    ratio = np.square(residuals @ added).sum() / (covariance.trace() / shared.mean())
    dimensions = covariance.trace() ** 2 / np.square(covariance).sum()
    return float(ratio), float(fdtrc(dimensions, dimensions * np.average(between, weights=shared), ratio))
