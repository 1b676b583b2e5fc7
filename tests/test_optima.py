"""Known answers: the papers' parameters, certified optima, and the simulated cases."""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml

from pinnbio import configure, fit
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
