"""Known answers: the papers' parameters, certified optima, and the simulated cases."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from pinnbio import Settings, configure, fit, load_problem
from scripts.bench.problems import PINENE, model_of, reference_file
from tests.helpers import estimates, fitted, row

CASES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/expected.json"))
TRUTH = {
    "tumor": {"alpha": 0.3, "K": 100},
    "gene": {"k_m": 0.7, "gamma_m": 0.8, "k_p": 0.6, "gamma_p": 0.6},
    "sir": {"beta": 0.5, "gamma": 0.05, "R0": 10},
    "amino_acid": {"lambda": 0.03, "AUC": 20000, "C_target": 120, "C_delta": -15},
}
NIST = {
    "nist_misra1a": ("b2*(b1 - y)", 0),
    "nist_boxbod": ("b2*(b1 - y)", 0),
    "nist_rat42": ("b3*y*(1 - y/b1)", "b1/(1 + exp(b2))"),
    "nist_rat43": ("(b3/b4)*y*(1 - (y/b1)^b4)", "b1/(1 + exp(b2))^(1/b4)"),
}
MEASURED = {
    "epi_flu_1978": (
        {"S": "-beta*S*I/763", "I": "beta*S*I/763 - gamma*I"},
        [762, 1],
        {"in_bed": "I"},
        {"value": "count"},
    ),
    "kin_pinene": (PINENE, [100, 0, 0, 0, 0], {name: name for name in PINENE}, {"variable": "species"}),
    "kin_gasoil": (
        {"oil": "-(k1 + k3)*oil^2", "gas": "k1*oil^2 - k2*gas"},
        [1, 0],
        {"gas_oil": "oil", "gasoline": "gas"},
        {"variable": "species"},
    ),
}


@pytest.mark.parametrize("seeds", ["default", "single"])
@pytest.mark.parametrize("model", TRUTH)
def test_built_in_models_recover_their_parameters(model, seeds):
    assert estimates(fit(*configure(f"model={model}", f"seeds={seeds}", "baselines=[]"))) == pytest.approx(
        TRUTH[model], rel=1e-6
    )


@pytest.mark.parametrize("method", ["nls", "de"])
def test_the_solver_baselines_do_too(method):
    assert estimates(fit(*configure("model=gene", f"method={method}"))) == pytest.approx(TRUTH["gene"], rel=1e-6)


@pytest.mark.parametrize("seeds", [10, {"count": 1, "spread": 1}])
@pytest.mark.parametrize("start", ["start1", "start2"])
@pytest.mark.parametrize("name", NIST)
def test_nist(name, start, seeds):
    certified = pd.read_csv(reference_file("nist_certified.csv"), index_col=["dataset", "parameter"]).loc[name]
    model = model_of({"y": NIST[name][0]}, NIST[name][1:], certified[start].to_dict(), {"y": "y"})
    result = fitted(model, reference_file(f"{name}.csv"), seeds=seeds)
    assert result.parameters["estimate"].tolist() == pytest.approx(certified["certified_value"].tolist(), rel=1e-4)
    assert result.parameters["se"].tolist() == pytest.approx(certified["certified_se"].tolist(), rel=1e-3)
    assert result.metrics["rss"][0] == pytest.approx(certified["rss"].iloc[0], rel=1e-6)


@pytest.mark.parametrize("name", MEASURED)
def test_reference_optima(name):
    reference = json.loads(reference_file("reference_optima.json").read_text())[name]
    rates, initial, seen, columns = MEASURED[name]
    starts = dict.fromkeys(reference["parameters"], 1e-4 if name == "kin_pinene" else 1)
    model = model_of(rates, initial, starts, {key: {"value": value, "sd": "pooled"} for key, value in seen.items()})
    result = fitted(model, reference_file(reference["file"]), columns)
    assert estimates(result) == pytest.approx(reference["parameters"], rel=1e-4)
    assert result.parameters["se"].tolist() == pytest.approx(list(reference["standard_errors"].values()), rel=1e-3)
    assert result.metrics["rss"][0] == pytest.approx(reference["rss"], rel=1e-6)


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_cases(case):
    expected = json.loads((case / "expected.json").read_text())
    result = fitted(yaml.safe_load((case / "model.yaml").read_text()), case / "data.csv", seeds=10)
    assert {name: estimates(result)[name] for name in expected["optimum"]} == pytest.approx(
        expected["optimum"], rel=expected["tolerance"]
    )
    for name, verdict in expected.get("verdicts", {}).items():
        assert row(result, name)["verdict"] == verdict
    if "rss" in expected:
        assert result.metrics["rss"][0] == pytest.approx(expected["rss"], rel=1e-3, abs=0)


def test_counts_under_poisson_noise():
    case = Path(__file__).parent / "cases" / "cumulative_counts"
    model = yaml.safe_load((case / "model.yaml").read_text())
    model["observables"]["new_cases"]["noise"] = "poisson"
    assert estimates(fitted(model, case / "data.csv")) == pytest.approx(
        json.loads((case / "expected.json").read_text())["optimum"], rel=0.01
    )


def by_group(model, name, each, **columns):
    result = fit(
        load_problem(model, reference_file(name), columns, each=each), Settings(baselines=[], intervals="wald")
    )
    table = result.parameters.astype({each: int}).pivot(index=each, columns="parameter")
    return table["estimate"], table["se"], result.metrics.query("method == 'pinn'")["rss"]


def test_each_subject_of_theophylline():
    model = model_of(
        {"gut": "-ka*gut", "conc": "ka*gut/v - ke*conc"}, ["dose", 0], {"ka": 1, "ke": 0.1, "v": 1}, {"conc": "conc"}
    )
    found, se, rss = by_group(model | {"conditions": ["dose"]}, "pk_theophylline.csv", "subject")
    expected = pd.read_csv(reference_file("pk_reference_fits.csv"))
    np.testing.assert_allclose(found[["ka", "ke", "v"]], expected[["ka", "ke", "v"]], rtol=1e-3)
    np.testing.assert_allclose(se[["ka", "ke", "v"]], expected[["ka_se", "ke_se", "v_se"]], rtol=2e-3)
    np.testing.assert_allclose(rss, expected["rss"], rtol=1e-6)


def test_each_of_66_mice():
    model = model_of(
        {"V": "(alpha - beta*log(V))*V"},
        [1],
        {"alpha": 1, "beta": 0.1},
        {"volume": {"value": "V", "noise": "lognormal"}},
    )
    found, se, rss = by_group(model, "tumor_lm2_4luc.csv", "mouse")
    expected = pd.read_csv(reference_file("tumor_reference_fits.csv"))
    np.testing.assert_allclose(found, expected[["alpha", "beta"]], rtol=1e-3)
    np.testing.assert_allclose(se, expected[["alpha_se", "beta_se"]], rtol=2e-3)
    assert rss.sum() == pytest.approx(15.632677)


def test_lynx_and_hare_under_lognormal_noise():
    reference = json.loads(reference_file("reference_optima.json").read_text())["eco_lynx_hare"]
    rates = {"hare": "alpha*hare - beta*hare*lynx", "lynx": "delta*hare*lynx - gamma*lynx"}
    starts = {"alpha": 1, "beta": 0.1, "gamma": 1, "delta": 0.1, "hare0": 10, "lynx0": 10}
    seen = {name: {"value": name, "noise": "lognormal", "sd": "pooled"} for name in rates}
    result = fitted(
        model_of(rates, ["hare0", "lynx0"], starts, seen),
        reference_file(reference["file"]),
        {"variable": "species", "value": "pelts"},
    )
    assert estimates(result) == pytest.approx(reference["parameters"], rel=1e-4)
    assert result.metrics["rss"][0] == pytest.approx(reference["rss"], rel=1e-6)


def test_methanol_with_a_rate_on_its_bound():
    reference = json.loads(reference_file("reference_optima.json").read_text())["kin_methanol"]
    rates = {
        "y1": "-(2*k2 - k1*y2/D + k3 + k4)*y1",
        "y2": "k1*y1*(k2*y1 - y2)/D + k3*y1",
        "y3": "k1*y1*(y2 + k5*y1)/D + k4*y1",
    }
    model = model_of(
        rates,
        [1, 0, 0],
        dict.fromkeys(reference["parameters"], 1),
        {name: {"value": name, "sd": "pooled"} for name in rates},
    )
    result = fitted(
        model | {"definitions": {"D": "(k2 + k5)*y1 + y2"}}, reference_file(reference["file"]), {"variable": "species"}
    )
    assert estimates(result) == pytest.approx(reference["parameters"], rel=1e-4, abs=1e-5)
    assert result.parameters["se"][:4].tolist() == pytest.approx(
        list(reference["standard_errors"].values())[:4], rel=1e-3
    )
    assert row(result, "k5")[["verdict", "note"]].tolist() == ["one_sided", "on_bound"]
