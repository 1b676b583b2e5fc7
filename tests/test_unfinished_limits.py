"""A search for a limit that fails must never read as a finding about the data. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest

from pinnbio import fit
from pinnbio.analysis.findings import Kind
from pinnbio.report.judgement import judge
from tests.helpers import row
from tests.test_population import decays

TIMES = np.arange(1.0, 9)
DECAY = pd.DataFrame({"time": TIMES, "y": 10 * np.exp(-0.3 * TIMES) + np.random.default_rng(0).normal(0, 0.5, 8)})


def decay(wall):
    """A decay that has no value once its rate passes the wall, and is otherwise the same whatever the wall."""
    return {
        "states": {"x": {"rate": "-k*x", "initial": "top"}},
        "parameters": {"k": 0.1, "top": 8},
        "observables": {"y": f"x + 1e-9*log({wall} - k)"},
    }


def kinds(result):
    return {finding.kind for finding in result.findings}


def test_a_model_that_fails_inside_the_interval_leaves_that_limit_unfinished():
    whole = row(fit(decay(100), DECAY), "k")
    assert whole["verdict"] == "identified"
    result = fit(decay((whole["estimate"] + whole["high"]) / 2), DECAY)
    k = row(result, "k")
    assert k["verdict"] == "unfinished"
    assert k["low"] == pytest.approx(whole["low"], rel=1e-3)
    assert np.isnan(k["high"])
    assert Kind.PROFILES_FAILED in kinds(result)
    assert not kinds(result) & {Kind.ONE_SIDED, Kind.UNDETERMINED}
    assert "did not finish" in judge(result).sentence
    assert "do not determine" not in str(result.summary())


def decaying_population(wall):
    model = decay(wall) | {"parameters": {"k": 0.1, "top": {"start": 8, "random": True}}}
    return fit(model, decays(subjects=6), subjects="id")


def test_so_does_a_population_that_fails_inside_the_interval():
    whole = row(decaying_population(100), "k")
    assert whole["verdict"] == "identified"
    result = decaying_population((whole["estimate"] + whole["high"]) / 2)
    k = row(result, "k")
    assert k["verdict"] == "unfinished"
    assert k["low"] == pytest.approx(whole["low"], rel=0.01)
    assert Kind.PROFILES_FAILED in kinds(result)
    assert not kinds(result) & {Kind.ONE_SIDED, Kind.UNDETERMINED}


def test_a_population_without_a_posterior_leaves_only_the_open_parameters_undetermined():
    model = {
        "states": {"x": {"rate": "-k*x", "initial": "top*gain"}},
        "parameters": {"k": {"start": 0.3, "random": True}, "top": 8, "gain": 2},
        "observables": {"y": "x"},
    }
    result = fit(model, decays(subjects=6).assign(drug="a"), subjects="id", each="drug", intervals="posterior")
    verdicts = result.parameters.set_index("parameter")["verdict"]
    assert verdicts[verdicts != ""].to_dict() == {"top": "not_identifiable", "gain": "not_identifiable"}


@pytest.mark.parametrize("share", [0.99, 1.01])
def test_a_bound_right_beside_a_limit_is_not_taken_for_it(share):
    whole = row(fit(decay(100), DECAY), "k")
    bound = whole["estimate"] + share * (whole["high"] - whole["estimate"])
    model = decay(100) | {"parameters": {"k": {"start": 0.1, "bounds": [0, bound]}, "top": 8}}
    expected = whole["high"] if share > 1 else np.nan
    assert row(fit(model, DECAY), "k")["high"] == pytest.approx(expected, abs=1e-4, nan_ok=True)
