"""What a run with a posterior reports, keeps and repeats."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pinnbio
from pinnbio.checkpoints import Checkpoints
from pinnbio.run.planning import Plan
from pinnbio.run.study import carry_out
from pinnbio.uncertainty.posterior import sampling
from pinnbio.uncertainty.posterior.chains import Chains
from tests.helpers import row

MODEL = {
    "states": {"x": {"rate": "-k*x", "initial": "x0"}, "z": {"rate": "k*x - loss*z", "initial": 0}},
    "parameters": {
        "k": {"start": 1, "per": "strain"},
        "x0": 1,
        "loss": {"start": 1, "prior": {"kind": "lognormal", "centre": 2, "sd": 0.1}},
        "unseen": 1,
    },
    "definitions": {"half_life": "log(2)/k", "idle": "unseen*x0"},
    "observables": {"y": {"value": "x", "noise": "lognormal"}},
    "summaries": {
        "AUC": {"kind": "area", "of": "y"},
        "peak_time": {"kind": "time_of_max", "of": "z"},
        "low_at": {"kind": "time_of", "of": "y", "level": "1.5"},
    },
}
FEW = {"intervals": "posterior", "posterior": {"draws": 800}, "seeds": 3, "baselines": []}


def table_of(rates):
    time = np.tile(np.arange(7.0), len(rates))
    noise = np.exp(0.1 * np.random.default_rng(0).normal(size=len(time)))
    y = 5 * np.exp(-np.repeat(list(rates.values()), 7) * time) * noise
    return pd.DataFrame({"time": time, "strain": np.repeat(list(rates), 7), "y": y})


@pytest.fixture(scope="module")
def result():
    return pinnbio.fit(MODEL, table_of({"a": 0.2, "b": 0.5}), quiet=True, **FEW)


def test_definitions_and_summaries_are_those_of_each_draw(result):
    draws = result.draws
    k = draws["k[b]"]
    assert list(draws.columns[:2]) == ["chain", "draw"]
    assert draws.chain.value_counts().to_dict() == dict.fromkeys(range(4), 200)
    np.testing.assert_allclose(draws["half_life[b]"], np.log(2) / k)
    np.testing.assert_allclose(draws["AUC[b]"], draws.x0 / k * (1 - np.exp(-6 * k)), rtol=1e-4)
    np.testing.assert_allclose(draws["peak_time[b]"], np.log(draws.loss / k) / (draws.loss - k), rtol=1e-4)
    np.testing.assert_allclose(draws["low_at[b]"], np.log(draws.x0 / 1.5) / k, rtol=1e-4)


def test_limits_and_contrasts_come_from_the_draws(result):
    draws = result.draws
    levels = [0.5, 0.025, 0.975]
    np.testing.assert_allclose(row(result, "x0")[["estimate", "low", "high"]].astype(float), draws.x0.quantile(levels))
    contrast = result.contrasts.set_index("parameter").loc["k"]
    ratio = draws["k[b]"] / draws["k[a]"]
    np.testing.assert_allclose(contrast[["estimate", "low", "high"]].astype(float), ratio.quantile(levels))
    assert 0 < contrast.p < 0.01


def test_what_nothing_informs_has_no_limits(result):
    assert row(result, "loss").note == "from_prior"
    for name in ("unseen", "idle"):
        assert row(result, name).note == "no_path"
        assert np.isnan(row(result, name).low)
    assert row(result, "low_at[a]").verdict == "one_sided"  # Many curves get there only after the last sample.


def test_a_saved_run_predicts_from_its_stored_draws(result, tmp_path):
    opened = pinnbio.load(result.save(tmp_path / "run", report=False))
    pd.testing.assert_frame_equal(opened.draws, result.draws)
    pd.testing.assert_frame_equal(opened.priors, result.priors)
    predicted = opened.predict([20]).set_index(["variable", "strain"]).loc["y", "a"]
    curves = result.draws.x0 * np.exp(-20 * result.draws["k[a]"])
    expected = curves.quantile([0.5, 0.025, 0.975])
    np.testing.assert_allclose(predicted[["value", "low", "high"]].astype(float), expected, rtol=1e-5)
    at_start = opened.predict([0]).set_index(["variable", "strain"]).loc["y", "a"]
    assert at_start.prediction_low < at_start.low < at_start.high < at_start.prediction_high


def test_a_marginal_is_drawn_against_its_prior_on_one_scale(result):
    axes = next(axes for axes in result.plot("marginals").axes if axes.get_xlabel() == "loss")
    values, density = axes.lines[0].get_data()
    np.testing.assert_allclose(density, stats.lognorm(0.1, scale=2).pdf(values))
    heights, edges, _ = axes.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1, abs=0.01)


def test_the_predictive_check_holds_the_measurements(result):
    check = result.predictive
    assert len(check) == 14
    assert check.observed.between(check.low, check.high).sum() >= 13
    assert (check.high / check.low).between(1.2, 1.8).all()  # about exp(4 SDs)


def test_it_converts_to_arviz(result):
    posterior = result.to_arviz().posterior
    assert posterior["x0"].dims == ("chain", "draw")
    np.testing.assert_array_equal(posterior["k[a]"][1], result.draws["k[a]"][result.draws.chain == 1])


SIMPLE = {"states": {"x": {"rate": "-k*x", "initial": 5}}, "parameters": {"k": 1}, "observables": {"y": "x"}}


def test_a_group_that_is_left_open_does_not_stop_the_others():
    table = table_of({"a": 0.3, "flat": 0.0, "b": 0.6})
    result = pinnbio.fit(SIMPLE, table, each="strain", quiet=True, **FEW)
    assert list(result.draws.strain.unique()) == ["a", "b"]
    assert list(result.parameters.verdict) == ["identified", "not_identifiable", "identified"]
    assert any("strain flat" in note and "leave k open" in note for note in result.notes)
    assert result.predict([3]).groupby("strain", sort=False).low.count().tolist() == [2, 0, 2]
    alone = pinnbio.fit(SIMPLE, table[table.strain == "b"], quiet=True, **FEW)
    by_arviz = result.to_arviz().posterior["k"].sel(each="b")
    assert float(by_arviz.median()) == pytest.approx(alone.draws.k.median(), rel=0.01)


@pytest.mark.parametrize("dimensions", [30, 0], ids=["independence", "hamiltonian"])
def test_a_broken_run_goes_on_to_the_same_draws(dimensions, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_DIMENSIONS", dimensions)
    settings = pinnbio.Settings(**FEW | {"posterior": {"draws": 400}})
    plan = Plan.of(pinnbio.load_problem(SIMPLE, table_of({"a": 0.3})), settings)
    shares = []

    def stop_in_the_middle(stage, share):
        shares.append(share if stage == "draws" else 0)
        if np.count_nonzero(shares) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(carry_out([plan], stop_in_the_middle, Checkpoints(tmp_path)))
    assert len(list(tmp_path.rglob("posterior*.bin"))) == 4
    (resumed,) = carry_out([plan], checkpoints=Checkpoints(tmp_path))
    (whole,) = carry_out([plan])
    pd.testing.assert_frame_equal(resumed.draws, whole.draws, check_exact=True)


def test_chains_that_fall_short_are_reported():
    """The posterior is a thin ring, and the effort allows one round."""
    signed = {"start": 1, "bounds": [-2, 2]}
    model = {"parameters": {"a": signed, "b": signed}, "observables": {"y": {"value": "a^2 + b^2", "sd": 1e-4}}}
    settings = FEW | {"posterior": {"draws": 100, "effort": 1}}
    result = pinnbio.fit(model, pd.DataFrame({"y": [1.0, 1.0]}), quiet=True, **settings)
    assert any("has not converged for a and b" in note for note in result.notes)


def test_a_few_good_draws_of_many_values_are_accepted_at_once():
    """Chance alone puts the R-hat of some of them above 1.01."""
    independent = Chains(np.random.default_rng(0).normal(size=(4, 100, 20)), "exact")
    assert independent.convergence.rhat.max() > 1.01
    assert independent.are_worth(0.25)
    assert not Chains(independent.points + 0.5 * np.arange(4)[:, None, None], "apart").are_worth(0.25)


def test_divergences_are_reported(monkeypatch):
    """The model has no value below a = 1, where the posterior is at its highest."""
    monkeypatch.setattr(sampling, "MOST_DIMENSIONS", 0)
    parameter = {"start": 2, "prior": {"kind": "lognormal", "centre": 1.2, "sd": 0.5}}
    model = {"parameters": {"a": parameter}, "observables": {"y": {"value": "a + 1e-9*log(a - 1)", "sd": 1}}}
    settings = FEW | {"posterior": {"draws": 100, "effort": 1}}
    result = pinnbio.fit(model, pd.DataFrame({"y": [1.5, 1.5]}), quiet=True, **settings)
    assert result.draws.a.min() > 1
    assert any("divergence" in note for note in result.notes)
