import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from pinnbio import load_problem
from pinnbio.device import CPU, TORCH_CPU
from pinnbio.model.entries import GateSpec
from pinnbio.problem.gates import Gate, next_lower
from scripts.bench.problems import model_of
from tests.helpers import estimates, fitted, row

TIME = np.arange(1.0, 9)
NOISE = np.random.default_rng(0).normal(size=(2, 8))


def line(**observable):
    signed = {"start": 1, "bounds": [None, None]}
    model = model_of(
        {"y": "slope"}, ["offset"], {"slope": signed, "offset": signed}, {"y": {"value": "y", **observable}}
    )
    return model, pd.DataFrame({"time": TIME, "y": 3 - 0.5 * TIME + 0.2 * NOISE[0]})


def test_intervals_bands_and_metrics_against_linear_regression():
    model, table = line()
    result, regression, t = fitted(model, table), stats.linregress(TIME, table["y"]), stats.t.ppf(0.975, 6)
    slope = row(result, "slope")
    expected = [regression.slope, regression.stderr, *(regression.slope + t * regression.stderr * np.array([-1, 1]))]
    assert slope[["estimate", "se", "low", "high"]].tolist() == pytest.approx(expected, rel=1e-5)
    first = result.predictions.query("kind == 'observable' and time == 0").iloc[0]
    assert first["high"] - first["value"] == pytest.approx(t * regression.intercept_stderr, rel=1e-5)
    residuals = table["y"] - regression.intercept - regression.slope * TIME
    nll = -stats.norm.logpdf(residuals, scale=residuals.std(ddof=0)).sum()
    expected = [regression.rvalue**2, nll, 2 * nll + 6, 2 * nll + 3 * np.log(8), residuals.abs().mean()]
    assert result.metrics.iloc[0][["r2", "nll", "aic", "bic", "mae"]].tolist() == pytest.approx(expected, rel=1e-5)


def test_a_stated_sd_gives_normal_intervals():
    slope = row(fitted(*line(sd=0.3)), "slope")
    assert slope["se"] == pytest.approx(0.3 / np.sqrt(8 * TIME.var()))
    assert slope["high"] - slope["estimate"] == pytest.approx(1.959964 * slope["se"])


def test_no_freedom_left_means_no_interval():
    model, table = line()
    result = fitted(model, table[:2])
    assert result.parameters[["se", "low", "high"]].isna().all(axis=None)
    assert any("no intervals" in note for note in result.notes)


def test_each_observable_has_its_own_sd():
    table = pd.DataFrame(
        {"time": TIME, "a": np.exp(-0.3 * TIME) + 0.01 * NOISE[0], "b": np.exp(-0.3 * TIME) + 0.2 * NOISE[1]}
    )
    result = fitted(model_of({"y": "-k*y"}, [1], {"k": 1}, {"a": "y", "b": "y"}), table)
    best = optimize.minimize_scalar(
        lambda k: sum(np.log(np.sum((table[n] - np.exp(-k * TIME)) ** 2)) for n in "ab"), (0.2, 0.4)
    )
    assert estimates(result)["k"] == pytest.approx(best.x, rel=1e-5)


def test_a_capacity_never_approached_has_no_upper_limit():
    table = pd.DataFrame({"time": TIME, "N": np.exp(0.3 * TIME) * (1 - 0.002 * TIME) + 0.1 * NOISE[0]})
    result = fitted(model_of({"N": "r*N*(1 - N/K)"}, [1], {"r": 1, "K": 100}, {"N": {"value": "N", "sd": 0.2}}), table)
    assert row(result, "r")["verdict"] == "identified"
    assert np.isnan(row(result, "K")["high"])


def test_the_answer_is_a_baselines_only_where_that_is_better(decay):
    assert set(fitted(*decay, baselines=["nls"]).parameters["source"]) == {"pinn"}
    time = np.linspace(0.2, 6, 30)
    model = model_of({"y": "w*cos(w*t)"}, [0], {"w": {"start": 9, "bounds": [1, 12]}}, {"y": "y"})
    result = fitted(
        model, pd.DataFrame({"time": time, "y": np.sin(3 * time)}), baselines=["de"], seeds={"count": 1, "spread": 1}
    )
    assert result.metrics["nll"][0] > result.metrics["nll"][1] + 1
    assert row(result, "w")[["estimate", "source"]].tolist() == [pytest.approx(3), "de"]


def test_members_in_a_worse_optimum_are_listed_but_not_averaged():
    time = np.linspace(0.2, 6, 30) + 0.05 * np.sin(np.arange(30) ** 2)  # at even times, an alias fits as well
    model = model_of({"x": "v", "v": "-k*x"}, [1, 0], {"k": 9}, {"x": "x"})
    result = fitted(model, pd.DataFrame({"time": time, "x": np.cos(3 * time)}), method="nls", seeds=32)
    assert result.members["accepted"].all()
    assert 3 <= result.members["chosen"].sum() < 32
    assert result.ensemble["mean"].tolist() == pytest.approx([9])


def test_two_members_are_exploratory(decay):
    result = fitted(*decay, seeds=2)
    assert result.metrics["exploratory"][0]
    assert result.ensemble.empty
    assert not fitted(*decay, seeds=3).metrics["exploratory"][0]


@pytest.mark.parametrize(
    ("gate", "excess"),
    [
        ({"kind": "range", "min": 0}, 1),
        ({"kind": "range", "min": -5, "max": 20}, 4),
        ({"kind": "slope", "max": 1.5}, 0.5),
        ({"kind": "steadiness", "window": 1, "max": 0}, np.linspace(22, 24, 11).std()),
        ({"kind": "falling", "tolerance": 1}, 23),
        ({"kind": "falling", "skip": {"dose": 0}}, 0),
        ({"kind": "monotone", "condition": "dose", "tolerance": 0.5}, 3.5),
        ({"kind": "monotone", "condition": "dose", "direction": "increasing"}, 25),
    ],
)
@pytest.mark.parametrize("device", [CPU, TORCH_CPU], ids=str)
def test_gates_measure_the_excess(decay, gate, excess, device):
    problem = load_problem(decay[0] | {"conditions": ["dose"]}, pd.DataFrame({"time": 12, "y": 1, "dose": [0, 1, 2]}))
    time = np.linspace(0, 12, 121)
    curves = device.put(np.broadcast_to([2 * time, 0 * time - 1, 0 * time + 3], (2, 1, 3, 121)))
    assert Gate(GateSpec(of="y", **gate), [problem], device)(curves).item() == pytest.approx(excess, abs=1e-4)


def test_levels_are_compared_only_where_the_other_conditions_agree():
    assert next_lower(np.array([[0, 5], [0, 7], [1, 5], [3, 5], [3, 7]]), 0).tolist() == [0, 1, 0, 2, 1]


def test_the_limits_cover_an_optimum_that_fits_equally_well():
    conc = 5 * 1.2 / 1.05 * (np.exp(-0.15 * TIME) - np.exp(-1.2 * TIME)) + 0.03 * NOISE[0]
    model = model_of({"gut": "-ka*gut", "A": "ka*gut - ke*A"}, [100, 0], {"ka": 0.5, "ke": 0.5, "V": 10}, {"c": "A/V"})
    result = fitted(model, pd.DataFrame({"time": TIME, "c": conc}), seeds=10)
    assert row(result, "V")["low"] < 20 * 0.15 / 1.2 < 20 < row(result, "V")["high"]
    assert any("Another optimum fits equally well" in note for note in result.notes)


def test_stated_sds_that_the_residuals_contradict_are_noted():
    assert any("times the stated SDs" in note for note in fitted(*line(sd=0.01)).notes)
    assert not fitted(*line(sd=0.2)).notes


def test_an_initial_value_follows_clearly_negative_measurements():
    model = model_of({"V": "-k*V"}, [{"start": 1}], {"k": 1}, {"V": "V"})
    result = fitted(model, pd.DataFrame({"time": TIME, "V": -5 * np.exp(-0.5 * TIME)}))
    assert estimates(result) == pytest.approx({"k": 0.5, "V_0": -5})
