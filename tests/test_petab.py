"""PEtab's conformance cases and published problems, which are reference data."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

from pinnbio import configure, fit
from scripts.bench.petab import LIKELIHOODS, PROBLEMS, problem_file
from scripts.bench.problems import reference_file


def simulated(path, *overrides):
    """The metrics at the nominal values, and the model's value for each row of the measurement table."""
    problem, settings = configure(f"model={path}", "task=evaluate", *overrides)
    result = fit(problem, settings)
    return result.metrics.iloc[0], result.residuals["predicted"].to_numpy()[problem.data.line.argsort()]


@pytest.mark.parametrize("case", [f"{number:04}" for number in range(1, 21)])
def test_conformance(case):
    folder = reference_file(case, "petab/conformance")
    solution = yaml.safe_load((folder / f"_{case}_solution.yaml").read_text())
    metrics, values = simulated(folder / f"_{case}.yaml")
    assert -metrics["nll"] == pytest.approx(solution["llh"], abs=solution["tol_llh"])
    assert metrics["chi2"] == pytest.approx(solution["chi2"], abs=solution["tol_chi2"])
    expected = pd.read_csv(folder / solution["simulation_files"][0], sep="\t")["simulation"]
    np.testing.assert_allclose(values, expected, atol=solution["tol_simulations"])
    assert metrics["ode_mismatch"] < 1e-6


@pytest.mark.parametrize("name", PROBLEMS)
def test_published_problems_at_their_nominal_values(name):
    path = problem_file(name)
    metrics, values = simulated(path)
    if name in LIKELIHOODS:
        assert metrics["nll"] == pytest.approx(LIKELIHOODS[name], abs=2e-3)
    assert metrics["ode_mismatch"] < 1e-3
    table, measured = (
        pd.read_csv(next(path.parent.glob(f"{kind}*.tsv")), sep="\t") for kind in ("simulat", "measurement")
    )
    expected, keys = table["simulation"], ["observableId", "simulationConditionId", "time"]
    # docs/petab.md explains the tables that are out of step with their problems.
    if name == "Zheng":
        np.testing.assert_allclose(expected, measured["measurement"])
        return
    if name == "Fujita":
        assert -stats.norm(expected, measured["noiseParameters"]).logpdf(
            measured["measurement"]
        ).sum() == pytest.approx(-52.84, abs=0.01)
        np.testing.assert_allclose(values, expected, atol=5e-3)
        return
    if name == "Perelson":
        values = simulated(path, "model.parameters.c.nominal=1.863925", "model.parameters.delta.nominal=0.657894")[1]
    if name == "Sneyd":
        table = table.replace(
            {"Ca_dose_response__5": "Ca_dose_response__6", "Ca_dose_response__6": "Ca_dose_response__5"}
        )
    if name in ("Liu", "Sneyd"):
        expected = measured[keys].merge(table.drop_duplicates(keys), on=keys)["simulation"]
    np.testing.assert_allclose(values, expected, rtol=1e-3, atol=1e-4 * expected.abs().max())


def test_boehm_from_random_starts():
    result = fit(*configure(f"model={problem_file('Boehm')}", "seeds.widen=2", "intervals=none"))
    assert result.metrics["nll"][0] < LIKELIHOODS["Boehm"] + 0.1
