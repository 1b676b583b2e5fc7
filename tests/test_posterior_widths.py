"""Posteriors whose width, or whose account of their priors, was once wrong. The tables are simulated."""

import numpy as np
import pandas as pd

from pinnbio import fit
from tests.helpers import row

SIGNED = {"start": 1, "bounds": [None, None]}
QUICK = {"intervals": "posterior", "posterior": {"draws": 1000}, "seeds": 2}


def test_pooled_subjects_widen_a_curve_whose_parameters_hardly_feel_them():
    """The subjects differ in level. Far from time 0, that is a small part of the error of both parameters."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(12).repeat(8), "time": np.tile(np.arange(100.0, 108), 12)})
    table["y"] = 0.5 * table["time"] + random.normal(0, 1, 12)[table["id"]] + random.normal(0, 1, len(table))
    model = {
        "initial_time": 0,
        "states": {"y": {"rate": "b", "initial": "a"}},
        "parameters": {"a": SIGNED, "b": SIGNED},
        "observables": {"y": "y"},
    }
    draws = fit(model, table, replicates="id", **QUICK).draws
    by_subject = table.groupby("id")["y"].mean()
    assert (draws["a"] + 103.5 * draws["b"]).std() > 0.85 * by_subject.sem()


def test_a_share_that_the_data_show_to_be_small_does_not_come_from_its_even_prior():
    model = {
        "parameters": {"share": {"start": 0.5, "bounds": [0, 1]}},
        "observables": {"y": {"value": "share", "noise": "binomial", "trials": 500}},
    }
    result = fit(model, pd.DataFrame({"y": [0, 1]}), **QUICK)
    assert row(result, "share")["high"] < 0.01
    assert row(result, "share")["note"] == ""
    assert result.priors["share"][0] < 0.01
