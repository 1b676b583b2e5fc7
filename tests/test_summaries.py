"""Summaries and definitions that use a condition, against closed forms and their derivatives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pinnbio
from pinnbio import InputError, Settings
from pinnbio.uncertainty.quantities import quantities
from scripts.bench.problems import reference_file

ORAL = {
    "states": {"gut": {"rate": "-ka*gut", "initial": 0}, "x": {"rate": "ka*gut - ke*x", "initial": 0}},
    "parameters": {"ka": 1.3, "ke": 0.2, "lag": 0.7},
    "doses": [{"time": "lag", "state": "gut", "amount": 100}],
}
BOLUS = {"states": {"x": {"rate": "-ke*x", "initial": 0}}, "parameters": ORAL["parameters"]}
LOGISTIC = {"states": {"x": {"rate": "ke*x*(1 - x/ka)", "initial": "lag/10"}}, "parameters": ORAL["parameters"]}
SPRING = {
    "states": {"x": {"rate": "v", "initial": 0}, "v": {"rate": "-(20*ka)^2*x", "initial": "ke"}},
    "parameters": ORAL["parameters"],
}


def dosed(**dose):
    return BOLUS | {"doses": [{"state": "x", "amount": 100, **dose}]}


def oral(t, ka, ke):
    return 100 * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


def tmax(ka, ke):
    return np.log(ka / ke) / (ka - ke)


def oral_area(t, ka, ke):
    return (100 * (1 - np.exp(-ka * t)) - oral(t, ka, ke)) / ke


CASES = {
    "smooth peak": (ORAL, {"kind": "max"}, lambda ka, ke, lag: oral(tmax(ka, ke), ka, ke)),
    "its time": (ORAL, {"kind": "time_of_max"}, lambda ka, ke, lag: lag + tmax(ka, ke)),
    "its time in a long window": (
        ORAL | {"doses": [{"time": 0, "state": "gut", "amount": 100}]},
        {"kind": "time_of_max", "between": [0, 1e5]},
        lambda ka, ke, lag: tmax(ka, ke),
    ),
    "area": (ORAL, {"kind": "area"}, lambda ka, ke, lag: oral_area(24 - lag, ka, ke)),
    "area in a long window": (ORAL, {"kind": "area", "between": [0, 1e5]}, lambda ka, ke, lag: 100 / ke),
    "value": (ORAL, {"kind": "value", "at": 30}, lambda ka, ke, lag: oral(30 - lag, ka, ke)),
    "least at the end": (ORAL, {"kind": "min", "between": [2, 20]}, lambda ka, ke, lag: oral(20 - lag, ka, ke)),
    "peak at the last of many doses": (
        dosed(time=0, every=0.01, count=1500),
        {"kind": "max"},
        lambda ka, ke, lag: 100 * np.expm1(-15 * ke) / np.expm1(-0.01 * ke),
    ),
    "time of a fixed dose": (dosed(time=3), {"kind": "time_of_max"}, lambda ka, ke, lag: 3),
    "time of a moving dose": (dosed(time="lag"), {"kind": "time_of_max"}, lambda ka, ke, lag: lag),
    "peak at a moving dose": (dosed(time="lag"), {"kind": "max", "of": "x/ka"}, lambda ka, ke, lag: 100 / ka),
    "area from a moving dose": (
        dosed(time="lag"),
        {"kind": "area", "between": [0, 5]},
        lambda ka, ke, lag: -100 * np.expm1(-ke * (5 - lag)) / ke,
    ),
    "end of an infusion": (
        dosed(time=1, duration="ka"),
        {"kind": "max"},
        lambda ka, ke, lag: -100 * np.expm1(-ke * ka) / (ke * ka),
    ),
    "level crossed by a dose": (dosed(time="lag"), {"kind": "time_of", "level": 50}, lambda ka, ke, lag: lag),
    "level crossed from above": (
        dosed(time=0),
        {"kind": "time_of", "level": 50, "between": [1, 24]},
        lambda ka, ke, lag: np.log(2) / ke,
    ),
    "level that is a formula": (
        LOGISTIC,
        {"kind": "time_of", "level": "ka/2"},
        lambda ka, ke, lag: np.log(10 * ka / lag - 1) / ke,
    ),
    "peak just before an event": (
        LOGISTIC | {"events": [{"when": "x > ka/2", "set": {"x": 0}}]},
        {"kind": "time_of_max"},
        lambda ka, ke, lag: np.log(10 * ka / lag - 1) / ke,
    ),
    "trough of a fast oscillation": (SPRING, {"kind": "min"}, lambda ka, ke, lag: -ke / (20 * ka)),
    "level that is barely reached": (
        SPRING,
        {"kind": "time_of", "level": "-0.999*ke/(20*ka)"},
        lambda ka, ke, lag: (np.pi + np.arcsin(0.999)) / (20 * ka),
    ),
}


def problem_with(model, **summary):
    own = {"observables": {"y": "x"}, "summaries": {"s": {"of": "y", **summary}}}
    return pinnbio.load_problem(model | own, pd.DataFrame({"time": [1, 24], "y": 1}))


@pytest.mark.parametrize("case", CASES)
def test_value_and_gradient(case):
    model, summary, exact = CASES[case]
    problem = problem_with(model, **summary)
    p = problem.space.start
    value, gradient = quantities(problem)[-1].at(p)
    expected = [(exact(*(p + step)) - exact(*(p - step))) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert value == pytest.approx(exact(*p), rel=1e-6)
    np.testing.assert_allclose(gradient * p, expected * p, rtol=1e-3, atol=1e-4 * abs(value))


DECAY = {
    "states": {"x": {"rate": "-k*x", "initial": "dose"}},
    "parameters": {"k": {"start": 1, "per": "diet"}},
    "conditions": ["dose"],
    "definitions": {"total": "dose/k", "half_life": "log(2)/k", "remaining": "x/dose"},
    "observables": {"y": "x"},
    "summaries": {
        "AUC": {"kind": "area", "of": "y", "between": [0, 500]},
        "doubled": {"kind": "time_of", "of": "y", "level": "2*dose"},
    },
}


def test_summaries_get_the_intervals_and_contrasts_of_their_closed_forms():
    rows = [(diet, k, dose, t) for diet, k in (("fat", 0.3), ("lean", 0.5)) for dose in (10, 200) for t in (1, 2, 4, 8)]
    table = pd.DataFrame(rows, columns=["diet", "k", "dose", "time"])
    table["y"] = table["dose"] * np.exp(-table.pop("k") * table["time"]) + np.random.default_rng(0).normal(0, 1, 16)
    result = pinnbio.fit(pinnbio.load_problem(DECAY, table), Settings(method="nls", baselines=[]))

    found = result.parameters.set_index("parameter")[["estimate", "se", "low", "high"]]
    np.testing.assert_allclose(found.loc["AUC[lean, dose=200]"], found.loc["total[lean, dose=200]"], rtol=1e-4)
    np.testing.assert_allclose(
        found.loc["total[fat, dose=10]"].iloc[[0, 3, 2]], 10 / found.loc["k[fat]"].iloc[[0, 2, 3]], rtol=1e-4
    )
    contrasts = result.contrasts.set_index("parameter")[["estimate", "low", "high"]]
    np.testing.assert_allclose(contrasts.loc["AUC[dose=10]"], contrasts.loc["half_life"], rtol=1e-4)
    assert found.loc["doubled[fat, dose=10]"].isna().all()
    assert "There is no value for doubled[fat, dose=10]" in " ".join(result.notes)
    assert "not among the estimates: remaining." in " ".join(result.notes)


@pytest.mark.parametrize("subjects", ["each", "replicates"])
def test_definitions_that_use_the_dose_are_reported(command, subjects):
    model = Path(__file__).parent / "faults" / "dropped_definitions" / "model.yaml"
    data = reference_file("pk_theophylline.csv")
    arguments = [f"{subjects}=subject", "select.subject=[1,2]", "method=nls", "intervals=wald", "report=false"]
    estimates = command(f"model={model}", f"data={data}", *arguments).table("parameters").set_index("parameter")
    area = estimates["estimate"]["AUC" if subjects == "each" else "AUC[dose=4.02]"]
    assert np.ravel(area)[0] == pytest.approx(4.02 / np.ravel(estimates["estimate"]["CL"])[0])
    assert estimates.filter(like="Cmax", axis=0)["verdict"].tolist() == ["identified"] * 2


@pytest.mark.parametrize(
    ("summary", "message"),
    [
        ({"kind": "value"}, "needs 'at'"),
        ({"kind": "max", "level": 1}, "only a summary of the kind time_of"),
        ({"kind": "area", "between": [-1, 2]}, "before the initial time"),
        ({"kind": "area", "of": "z"}, "Unknown name 'z' in the summary s"),
    ],
)
def test_refusals(summary, message):
    with pytest.raises(InputError, match=message):
        problem_with(ORAL, **summary)


def test_each_subject_with_its_own_dose_records_gets_its_own_summaries():
    rows = [("a", 0, 100, 1, 12, None), ("b", 2, 50, 0, 0, None), ("b", 7, 50, 0, 0, None)]
    rows += [(subject, time, 0, 0, 0, 10) for subject in "ab" for time in (9, 11)]
    table = pd.DataFrame(rows, columns=["id", "time", "amt", "ss", "ii", "dv"]).sort_values(["id", "time"])
    model = BOLUS | {
        "dosing": {"x": {"lag": "lag"}},
        "observables": {"y": "x"},
        "summaries": {"top": {"kind": "max", "of": "y"}, "AUC": {"kind": "area", "of": "y", "between": [0, 12]}},
    }
    problem = pinnbio.load_problem(model, table, replicates="id")
    found = {quantity.name: quantity.at(problem.space.start) for quantity in quantities(problem)}
    assert found["top[id=a]"][0] == pytest.approx(-100 / np.expm1(-0.2 * 12), rel=1e-6)
    assert found["top[id=b]"][0] == pytest.approx(50 + 50 * np.exp(-0.2 * 5), rel=1e-6)
    area, gradient = found["AUC[id=a]"]
    assert area == pytest.approx(100 / 0.2, rel=1e-6)
    np.testing.assert_allclose(gradient, [0, -100 / 0.2**2, 0], rtol=1e-4, atol=1e-2)
