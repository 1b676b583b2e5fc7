"""Inputs on which intervals, bands and verdicts were once wrong. The tables under faults/ are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pinnbio import Settings, configure, fit, load, load_problem
from scripts.bench.problems import model_of, reference_file
from tests.helpers import row

FAULTS = Path(__file__).parent / "faults"


def fitted(folder, table=None, model="model.yaml", **settings):
    table = FAULTS / folder / "data.csv" if table is None else table
    return fit(load_problem(FAULTS / folder / model, table), Settings(method="nls", baselines=[], **settings))


def influenza(days):
    table = pd.read_csv(reference_file("epi_flu_1978.csv")).rename(columns={"count": "value"})
    return table[table["time"] <= days]


def band(result, variable, time=None):
    curves = result.answer_rows("predictions")
    curves = curves[curves["variable"] == variable]
    return curves if time is None else curves.iloc[np.abs(curves["time"] - time).argmin()]


def test_five_days_of_an_epidemic_give_only_a_lower_limit_and_a_wide_forecast():
    result = fitted("early_epidemic", influenza(5), until=14)
    assert row(result, "R0")[["low", "verdict"]].tolist() == [pytest.approx(5.08, abs=0.01), "one_sided"]
    assert np.isnan(row(result, "R0")["se"])
    assert result.optima.empty
    assert band(result, "in_bed", 14)[["low", "high"]].tolist() == pytest.approx([80, 763], abs=0.5)


def test_a_bound_does_not_narrow_the_forecast():
    assert band(fitted("early_epidemic", influenza(5), "bounded.yaml", until=14), "in_bed", 14)["low"] <= 39


def test_a_forecast_stays_positive_and_within_the_band_of_a_measurement():
    result = fitted("forecast_band", influenza(7), until=14)
    assert 0 < band(result, "in_bed", 14)["low"] < 13
    assert band(result, "in_bed", 14)["high"] > 105
    curve = band(result, "in_bed")
    assert (curve["prediction_low"] <= curve["low"]).all()
    assert (curve["prediction_high"] >= curve["high"]).all()


def test_a_flat_valley_has_no_limit_and_neither_has_the_state_that_follows_it():
    result = fitted("flat_profile", reference_file("epi_bombay.csv"))
    assert [np.isnan(row(result, name)["high"]) for name in ("gamma", "N")] == [True, True]
    assert row(result, "gamma")["low"] == pytest.approx(3.45, rel=0.01)
    assert band(result, "S")["high"].isna().all()
    assert band(result, "D")[["low", "high"]].notna().all(axis=None)


def test_short_pulses_are_not_lost_along_a_profile():
    limits = fitted("gaussian_pulses").parameters[["low", "high"]]
    np.testing.assert_allclose(limits, [[3997, 4337], [0.12003, 0.13325]], rtol=2e-4)


def test_no_band_of_a_count_is_negative():
    assert (fitted("negative_band").predictions[["low", "prediction_low"]] >= 0).all(axis=None)


def test_what_a_function_makes_up_for_has_no_limits_while_the_observed_curve_keeps_its_band():
    result = fitted("function_verdict", seeds=3)
    assert row(result, "k")[["verdict", "note"]].tolist() == ["not_identifiable", "from_smoothing"]
    assert result.functions["high"].isna().all()
    assert band(result, "y")["high"][1:].notna().all()


def test_a_constant_function_does_not_determine_what_it_could_make_up_for():
    time = np.linspace(0.25, 10, 40)
    noise = np.random.default_rng(0).normal(0, 0.03, 40)
    model = model_of({"x": "u - k*x"}, [0], {"k": 1}, {"y": "x"}) | {"functions": {"u": {"of": "t", "start": 1}}}
    table = pd.DataFrame({"time": time, "y": -3 * np.expm1(-time / 2) + noise})
    result = fit(load_problem(model, table), Settings(method="nls", seeds=3))
    assert row(result, "k")["verdict"] == "not_identifiable"


def test_mice_split_at_random_seldom_show_an_effect():
    mice = pd.read_csv(reference_file("tumor_lm2_4luc.csv"))
    random = np.random.default_rng(0)
    labels = mice["mouse"].unique()
    splits = [
        mice.assign(split=split, treated=mice["mouse"].isin(random.permutation(labels)[::2]).astype(int))
        for split in range(60)
    ]
    problem = load_problem(
        FAULTS / "sham_treatment" / "model.yaml", pd.concat(splits), replicates="mouse", each="split"
    )
    effect = fit(problem, Settings(method="nls", baselines=[], seeds=3)).parameters.query("parameter == 'effect'")
    assert (effect["verdict"] == "identified").all()
    assert ((effect["low"] > 1) | (effect["high"] < 1)).sum() <= 7  # which 5% exceeds once in a hundred


def test_the_drawn_profile_of_the_renin_study_follows_the_best_fits():
    result = fit(*configure("method=nls", "baselines=[]", "lodo=false", "seeds=4"))
    path = result.profiles.query("parameter == 'IC50' and optimum == 0")
    assert np.interp(np.log(2.88), np.log(path["value"]), path["rise"]) == pytest.approx(2.25, abs=0.05)


def test_bands_cover_both_optima_of_the_starter_and_so_do_predictions(command):
    command("init", "starter")
    run = command("model=starter/model.yaml", "data=starter/data.csv", "method=nls", "report=false")
    result = load(run.folder)
    volumes = result.optima.query("parameter == 'V'")["estimate"]
    for curves in (result.predictions, result.predict([1, 4, 12])):
        blood = curves.query("variable == 'blood' and time >= 1")
        assert (blood["low"] < blood["value"] * volumes.min() / volumes.max()).all()
        assert (blood["low"] > blood["value"] / 20).all()


GOMPERTZ = model_of({"X": "alpha*X*log(K/X)"}, ["X0"], {"alpha": 0.1, "K": 1000, "X0": 1}, {"X": "X"})


def test_the_edge_of_the_search_is_no_limit():
    """Plain exponential growth fits, which is Gompertz's as alpha goes to 0 and log K to infinity."""
    time = np.arange(1.0, 9)
    table = pd.DataFrame({"time": time, "X": 10 * np.exp(0.3 * time) + np.random.default_rng(2).normal(0, 3, 8)})
    result = fit(load_problem(GOMPERTZ, table), Settings(method="nls", baselines=[]))
    assert np.isnan(row(result, "alpha")["low"])
    assert np.isnan(row(result, "K")["high"])


def test_a_limit_is_found_from_an_estimate_that_has_run_off_by_many_decades():
    table = pd.DataFrame({"time": [22, 24, 27, 28, 32], "X": [420, 700, 900, 870, 960]})
    found = row(fit(load_problem(GOMPERTZ, table), Settings(method="nls", baselines=[])), "X0")
    assert found["estimate"] < 1e-60
    assert found["verdict"] == "one_sided"


def test_limits_and_bands_do_not_depend_on_the_units():
    time = np.arange(1.0, 7)
    values = 0.01 * np.exp(0.6 * time) * np.random.default_rng(0).lognormal(0, 0.1, 6)
    found = []
    for unit in (1, 1e9):
        starts = {"r": 1 / unit, "K": unit, "N0": 0.02 * unit}
        model = model_of({"N": "r*N*(1 - N/K)"}, ["N0"], starts, {"N": "N"})
        problem = load_problem(model, pd.DataFrame({"time": time * unit, "N": values * unit}))
        result = fit(problem, Settings(method="nls", baselines=[], until=10 * unit))
        limits = result.parameters[["low", "high"]].to_numpy() / np.array([[1 / unit], [unit], [unit]])
        found.append(np.vstack([limits, band(result, "N", 10 * unit)[["low", "high"]].to_numpy(float) / unit]))
    np.testing.assert_allclose(*found, rtol=0.01)


def test_a_state_that_is_nearly_zero_at_the_estimates_still_has_an_upper_limit():
    time = np.arange(1.0, 9)
    model = model_of({"A": "-k*A", "lost": "k*A"}, [10, 0], {"k": 0.1}, {"A": {"value": "A", "sd": 0.2}})
    result = fit(load_problem(model, pd.DataFrame({"time": time, "A": 10 + 0.01 * time})), Settings(method="nls"))
    assert band(result, "lost", 8)["value"] < 1e-6
    assert band(result, "lost", 8)["high"] == pytest.approx(-10 * np.expm1(-8 * row(result, "k")["high"]), rel=0.02)
