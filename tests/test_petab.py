"""PEtab's conformance cases and published problems, which are reference data."""

import numpy as np
import pandas as pd
import pytest
import yaml

from pinnbio import configure, fit
from scripts.bench.petab import LIKELIHOODS, PROBLEMS, problem_file
from scripts.bench.problems import reference_file


def simulated(path):
    """The metrics at the nominal values, and the model's value for each row of the measurement table."""
    problem, settings = configure(f"model={path}", "task=evaluate")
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
    table = pd.read_csv(next(path.parent.glob("simulat*.tsv")), sep="\t")
    np.testing.assert_allclose(values, table["simulation"], rtol=1e-3, atol=1e-4 * table["simulation"].abs().max())
    assert metrics["ode_mismatch"] < 1e-4
