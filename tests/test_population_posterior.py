"""A population's posterior, against the closed forms of a linear mixed model."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pinnbio
from pinnbio.checkpoints import Checkpoints
from pinnbio.population.cohort import Cohort
from pinnbio.population.fitting import fit
from pinnbio.uncertainty.posterior.population import density_of
from tests.test_posterior import SIGNED, assert_follows, on_grid


def test_the_typical_value_the_sd_and_a_subject_follow_their_exact_posteriors():
    """Six subjects hardly differ, so that the SD's posterior is a funnel that reaches 0."""
    y = np.array([2.1, 0.4, 1.3, 3.0, 0.9, 1.6])
    varying = {"kind": "normal", "prior": {"kind": "cauchy", "centre": 0, "scale": 1}}
    model = {
        "parameters": {"level": SIGNED | {"random": varying, "prior": {"centre": 0, "sd": 2}}},
        "observables": {"y": {"value": "level", "sd": 0.8}},
    }
    table = pd.DataFrame({"id": list("abcdef"), "y": y})
    result = pinnbio.fit(model, table, subjects="id", intervals="posterior", posterior={"draws": 1000}, quiet=True)

    levels = np.linspace(-4, 6, 500)
    sds = np.linspace(0.005, 7.995, 800)
    level, sd = np.meshgrid(levels, sds, indexing="ij")
    weights = stats.norm(level[..., None], np.hypot(sd, 0.8)[..., None]).pdf(y).prod(axis=-1)
    weights *= stats.norm(0, 2).pdf(level) * stats.cauchy.pdf(sd)
    assert_follows(result.draws.level, on_grid(levels, weights.sum(axis=1)))
    assert_follows(result.draws["sd(level)"], on_grid(sds, weights.sum(axis=0)))
    trust = sd**2 / (sd**2 + 0.8**2)
    subject = stats.norm(level + trust * (y[3] - level), 0.8 * np.sqrt(trust))
    exact = SimpleNamespace(cdf=lambda at: np.array([np.average(subject.cdf(one), weights=weights) for one in at]))
    draws = result.draws["level[id=d]"]
    assert_follows(draws, exact)
    reported = result.individuals.set_index("id").loc["d", ["estimate", "low", "high"]]
    np.testing.assert_allclose(reported.astype(float), draws.quantile([0.5, 0.025, 0.975]))
    curve = result.predictions.iloc[0]
    np.testing.assert_allclose([curve.low, curve.high], result.draws.level.quantile([0.025, 0.975]))
    new = stats.norm(level, np.hypot(sd, 0.8))
    shares = [np.average(new.cdf(limit), weights=weights) for limit in (curve.prediction_low, curve.prediction_high)]
    np.testing.assert_allclose(shares, [0.025, 0.975], atol=0.015)
    assert result.predict().low[0] == pytest.approx(curve.low)
    own = result.predict(subject="d").iloc[0]
    np.testing.assert_allclose(exact.cdf([own.low, own.high]), [0.025, 0.975], atol=0.02)
    assert not any("converged" in note for note in result.notes)


def test_the_joint_density_has_every_constant_and_its_gradient_is_right():
    random = np.random.default_rng(0)
    names = ["a", "b", "c"]
    x = np.tile([1.0, 2, 3, 4], 5)
    a, b, c = np.exp(0.3 * random.normal(size=(3, 5))).repeat(4, axis=1)
    y = (a + b * x**c) * np.exp(0.05 * random.normal(size=20))
    model = {
        "parameters": {name: {"start": 1, "random": True, "prior": {"centre": 1, "sd": 0.5}} for name in names},
        "correlated": [names],
        "conditions": ["x"],
        "observables": {"y": {"value": "a + b*x^c", "noise": "lognormal"}},
    }
    table = pd.DataFrame({"id": np.arange(5).repeat(4), "x": x, "y": y})
    problem = pinnbio.load_problem(model, table, subjects="id")
    settings = pinnbio.Settings(seeds=2, population={"likelihood": "focei"})
    density, start = density_of(fit(Cohort(problem), settings, Checkpoints(), lambda _: None).fitted)
    unknowns = density.layout.unknowns
    point = np.append(start, np.zeros(15)) + 0.2 * random.normal(size=len(start) + 15)

    def natural(point):
        """The typical values, the noise, the SDs, the correlations, and the logarithms of the subjects' values."""
        values = unknowns.values(point[None, : len(start)])
        theta, _ = density.theta(values)
        spreads = np.concatenate(list(density.spreads.reported(theta).values()))
        return np.concatenate(
            [values[0, :4], spreads, density.subjects_at(theta, point[None]).entries[0, :, :3].ravel()]
        )

    typical, (noise,), sds, (ab, ac, bc), logs = np.split(natural(point), [3, 4, 7, 10])
    correlations = np.array([[1, ab, ac], [ab, 1, bc], [ac, bc, 1]])
    a, b, c = np.exp(logs.reshape(5, 3)).repeat(4, axis=0).T
    truth = stats.lognorm(noise, scale=a + b * x**c).logpdf(y).sum()
    truth += (
        stats.multivariate_normal(np.log(typical), correlations * np.outer(sds, sds)).logpdf(logs.reshape(5, 3)).sum()
    )
    truth += stats.truncnorm(-2, np.inf, 1, 0.5).logpdf(typical).sum()
    truth += sum(
        np.log(unknown.prior.density(value)) for unknown, value in zip(unknowns.all[3:7], [noise, *sds], strict=True)
    )
    truth += np.log(np.linalg.det(correlations) / (3 * np.pi**2 / 16))  # the volume under that determinant
    steps = 1e-5 * np.eye(len(point))
    truth += np.linalg.slogdet([(natural(point + step) - natural(point - step)) / 2e-5 for step in steps]).logabsdet
    (value,), (gradient,) = density.with_gradient(point[None])
    assert value == pytest.approx(truth, abs=1e-5)
    np.testing.assert_allclose(gradient, (density.at(point + steps) - density.at(point - steps)) / 2e-5, atol=1e-4)
