"""Dose records, against closed forms and against NONMEM. The tables under faults/ are simulated."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pinnbio import InputError, Settings, fit, load, load_problem
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.groups import split
from scripts.bench.problems import reference_file
from tests import helpers
from tests.helpers import assert_gradient_is_right, estimates

FAULTS = Path(__file__).parent / "faults"
QUICK = Settings(method="nls", baselines=[], seeds=4, intervals="none")
K = 0.2
BOLUS = {"states": {"A": {"rate": "-k*A", "initial": 0}}, "parameters": {"k": K}, "observables": {"y": "A"}}
ORAL = {
    "states": {
        "depot": {"rate": "-ka*depot", "initial": 0},
        "central": {"rate": "ka*depot - cl/v*central", "initial": 0},
    },
    "parameters": {"cl": 1.1, "v": 20, "ka": 1.5},
    "observables": {"cp": "1000*central/v"},
}


def table(text):
    return pd.read_csv(io.StringIO(text.replace(" ", "\n")), dtype=str, keep_default_na=False)


def read(text, model=BOLUS, **layout):
    return load_problem(model, table(text), **layout)


def predicted(problem):
    """The model at its starts, in the order of the table's rows."""
    values = Sampler(problem, problem.model.search, *problem.data.places).values(problem.searched.start, rtol=1e-10)
    return problem.data.pick(values)[problem.data.line.argsort()]


def checked(problem):
    """The same by the independent solver."""
    data = problem.data
    values = np.empty(len(data))
    for experiment, conditions in enumerate(data.experiments):
        rows = data.experiment == experiment
        times, place = np.unique(data.instants[rows], return_inverse=True)
        values[rows] = helpers.by_scipy(problem, problem.space.start, times, conditions[None])[0, place, 0]
    return values[data.line.argsort()]


def left(time):
    return np.exp(-K * time)


def infused(rate, length):
    return rate / K * (1 - left(length))


TROUGH = left(12) / (1 - left(12))  # of a bolus of 1 every 12
CASES = {
    "order of rows": (
        "time,amt,dv 0,.,1 0,10,. 0,.,1 5,.,1 5,4,. 5,.,1 5,2,. 5,.,1",
        {},
        [0, 10, *(10 * left(5) + np.array([0, 4, 6]))],
    ),
    "additional": (
        "time,amt,ii,addl,dv 0,10,2,2,. 1,,,,1 2,,,,1 9,,,,1",
        {},
        [10 * left(1), 10 * left(2) + 10, 10 * left(np.array([9, 7, 5])).sum()],
    ),
    "rate": ("time,amt,rate,dv 0,12,3,. 1,,,1 5,,,1", {"fraction": 0.5}, [infused(3, 1), infused(3, 2) * left(3)]),
    "duration": (
        "time,amt,dur,dv 0,12,4,. 1,,,1 5,,,1",
        {"fraction": 0.5},
        [infused(1.5, 1), infused(1.5, 4) * left(1)],
    ),
    "the model's rate": ("time,amt,rate,dv 0,12,-1,. 9,,,1", {"rate": "10*k", "lag": 1}, [infused(2, 6) * left(2)]),
    "the model's duration": ("time,amt,rate,D,dv 0,12,-2,3,. 2,,,,1", {"duration": "D"}, [infused(4, 2)]),
    "steady": (
        "time,amt,ii,ss,dv 0,99,,,. 30,,,,1 30,10,12,1,. 30,,,,1 50,,,,1",
        {},
        [99 * left(30), 10 * (1 + TROUGH), 10 * (1 + TROUGH) * left(20)],
    ),
    "steady with a lag past the interval": (
        "time,amt,ii,ss,dv 0,10,12,1,. 1,,,,1 20,,,,1",
        {"lag": 15},
        [10 * (1 + TROUGH) * left(10), 10 * (1 + TROUGH) * left(5)],
    ),
    "added steady": (
        "time,amt,ii,ss,dv 0,10,12,1,. 6,4,12,2,. 7,,,,1",
        {},
        [(1 + TROUGH) * (10 * left(7) + 4 * left(1))],
    ),
    "constant infusion": ("time,amt,rate,ss,dv 0,0,3,1,. 0,,,,1 4,,,,1", {"lag": 2}, [3 / K, 3 / K * left(4)]),
    "reset": (
        "time,evid,amt,rate,ii,addl,dv 0,1,10,1,20,5,. 4,3,,,,,. 30,0,,,,,1 31,4,7,,,,. 32,0,,,,,1",
        {},
        [0, 7 * left(1)],
    ),
    "clock starts again": (
        "time,evid,amt,dv 0,1,10,. 8,0,,1 0,4,5,. 2,0,,1 9,0,,1",
        {},
        [10 * left(8), 5 * left(2), 5 * left(9)],
    ),
    "columns of the dose's row": (
        "time,amt,F,dv 0,10,0.5,. 1,,,1 2,10,0.2,. 3,,0.9,1",
        {"fraction": "F"},
        [5 * left(1), 5 * left(3) + 2 * left(1)],
    ),
    "older codes": ("time,evid,amt,dv 0,101,10,0 1,0,0,1", {}, [10 * left(1)]),
}


@pytest.mark.parametrize("solve", [predicted, checked])
@pytest.mark.parametrize("case", CASES)
def test_records_against_closed_forms(case, solve):
    text, dosing, expected = CASES[case]
    problem = read(text, BOLUS | {"dosing": {"A": dosing}})
    np.testing.assert_allclose(solve(problem), expected, rtol=2e-6, atol=1e-9)


@pytest.mark.parametrize("solve", [predicted, checked])
def test_an_area_counts_from_the_steady_dose(solve):
    model = BOLUS | {"states": BOLUS["states"] | {"area": {"rate": "A", "initial": 0}}, "observables": {"y": "area"}}
    rows = "id,time,amt,rate,ii,ss,dv 1,0,10,,12,1,. 1,12,,,,,1 1,12,4,,12,2,. 1,12,,,,,1 2,0,0,3,,1,. 2,5,,,,,1"
    expected = [10 / K, 10 / K, infused(3 / K, 5)]
    np.testing.assert_allclose(solve(read(rows, model, replicates="id")), expected, rtol=2e-6)


def test_each_subject_has_its_own_doses(string_storage):
    text = "id,time,amt,dv b,0,10,. a,1,3,. b,2,,1 a,2,,1 c,2,,1"
    unsampled = read(text + " d,0,5,.", replicates="id")
    assert unsampled.account.left_out == {"dose record of a subject without measurements": 1}
    expected = [10 * left(2), 3 * left(1), 0]
    np.testing.assert_allclose(predicted(read(text, replicates="id")), expected, rtol=1e-7)
    np.testing.assert_allclose([predicted(one)[0] for one in split(read(text, each="id"))], expected, rtol=1e-7)


def test_sensitivities_cross_lags_infusions_and_steady_states():
    model = ORAL | {
        "parameters": ORAL["parameters"] | {"lag": 0.7, "F": 0.6, "D": 2.3},
        "dosing": {"depot": {"lag": "lag", "fraction": "F"}, "central": {"duration": "D", "fraction": "F"}},
    }
    rows = "id,time,amt,cmt,rate,ii,ss,dv 1,0,9,depot,,12,1,. 1,2,,,,,,400 1,3,9,central,2,,,. 1,7,,,,,,700"
    assert_gradient_is_right(read(rows + " 2,0,9,2,-2,8,1,. 2,1,,,,,,500 2,5,,,,,,650", model, replicates="id"))


@pytest.mark.parametrize("solve", [predicted, checked])
@pytest.mark.parametrize(("kind", "areas"), [("next", [0, 4, 13]), ("hold", [0, 2, 8])])
def test_a_covariate_holds_before_or_after_its_row(kind, areas, solve):
    model = BOLUS | {
        "states": {"A": {"rate": "-k*w*A", "initial": 0}},
        "inputs": {"w": kind},
        "observables": {"y": "w*A"},
    }
    problem = read("time,amt,w,dv 0,10,1,. 0,,1,1 2,,2,1 5,,3,1", model)
    np.testing.assert_allclose(solve(problem), 10 * left(np.array(areas)) * [1, 2, 3], rtol=1e-6)


@pytest.mark.parametrize("solve", [predicted, checked])
def test_the_29_scenarios_agree_with_nonmem(solve):
    path = reference_file("data.csv", "population/dosing_records")
    dosing = {"central": {"lag": "lagt", "fraction": "bioav", "duration": "dur2", "rate": "rat2"}}
    problem = load_problem(ORAL | {"dosing": dosing}, path, {"cp": "nonmem_cp"}, replicates="id")
    nonmem = pd.read_csv(path).query("evid == 0")
    assert (len(problem.data), len(problem.doses)) == (3799, 38)
    np.testing.assert_allclose(solve(problem), nonmem["nonmem_cp"], rtol=1e-4, atol=1e-6)


def test_a_changing_weight_agrees_with_nonmem():
    path = reference_file("data.csv", "population/dosing_varying_covariate")
    central = {"rate": "ka*depot - cl*(wt/70)^0.75/v*central", "initial": 0}
    model = ORAL | {"states": ORAL["states"] | {"central": central}, "inputs": {"wt": "next"}}
    problem = load_problem(model, path, {"cp": "nonmem_cp"})
    np.testing.assert_allclose(predicted(problem), pd.read_csv(path).query("evid == 0")["nonmem_cp"], rtol=1e-4)


FITS = {
    "dose_rows": ("data.txt", ["ID"], {"cl": 0.0050969, "v": 1.00174}),
    "peak_at_dose_time": ("data.csv", [], {"CL": 2.40944, "V": 29.9396}),
    "steady_dosing": ("data.csv", [], {"ka": 1.06223, "CL": 2.00352, "V": 45.5497}),
    "delayed_input": ("data.csv", [], {"lag": 3.11485, "beta": 4.78473, "theta": 3.12050, "a": 0.367126}),
}


@pytest.mark.parametrize("name", FITS)
def test_the_default_method_finds_the_optimum(name):
    file, replicates, expected = FITS[name]
    problem = load_problem(FAULTS / name / "model.yaml", FAULTS / name / file, replicates=replicates)
    result = fit(problem, Settings(baselines=[], seeds=4, intervals="none", pinn={"networks": "always"}))
    assert estimates(result) == pytest.approx(expected, rel=2e-4)
    assert result.metrics["ode_mismatch"].max() < 1e-5
    if problem.doses:
        networks = result.members[[f"before.{parameter}" for parameter in expected]].median()
        assert networks.tolist() == pytest.approx(list(expected.values()), rel=0.2)


def test_equilibrate_is_not_taken_for_steady_dosing():
    with pytest.raises(InputError, match="steady: true"):
        load_problem(FAULTS / "steady_dosing" / "equilibrate.yaml", FAULTS / "steady_dosing" / "data.csv")


def test_censoring_and_rows_that_are_no_measurements(string_storage):
    problem = read(
        "TIME,EVID,MDV,AMT,DV,CENS 0,1,1,10,5,0 1,0,0,0,8,0 2,0,1,0,99,0 3,2,1,0,0,0 9,0,0,0,2,1 9,0,0,0,1,-1"
    )
    assert [problem.data.value.tolist(), problem.data.censoring.tolist()] == [[8, 1, 2], [0, 1, -1]]
    assert problem.account.left_out == {
        "value in the row of a dose": 1,
        "row that evid or mdv marks as no measurement": 2,
    }


def test_several_observables_and_other_headers():
    model = BOLUS | {"observables": {"y": "A", "z": "2*A"}}
    columns = {"amt": "DOSE", "dur": "TINF", "variable": "cmt", "y": "1", "z": "2"}
    problem = read("time,DOSE,TINF,cmt,dv 0,8,2,1,. 2,,,1,5 2,,,2,9", model, columns=columns)
    np.testing.assert_allclose(predicted(problem), [infused(4, 2), 2 * infused(4, 2)], rtol=1e-7)


def test_selecting_samples_keeps_the_doses():
    problem = read("id,time,amt,dv 1,0,10,. 1,1,,1 1,2,,1 2,0,5,. 2,2,,1", select={"time": "2", "id": "1"})
    np.testing.assert_allclose(predicted(problem), [10 * left(2)], rtol=1e-7)


def test_a_dose_never_counts_twice():
    text = "time,amt,y 0,10,0 1,0,8"
    from_ten = BOLUS | {"states": {"A": {"rate": "-k*A", "initial": 10}}}
    with pytest.raises(InputError, match=r"table\.doses=true"):
        read(text, from_ten)
    with_doses = BOLUS | {"doses": {"time": 0, "state": "A", "amount": 10}}
    once = [read(text), read(text, with_doses), read(text, from_ten, table={"doses": False})]
    twice = [read(text, from_ten, table={"doses": True}), read(text, from_ten | {"dosing": {"A": {}}})]
    assert [predicted(one)[0] for one in once + twice] == pytest.approx(np.array([10, 10, 10, 20, 20]) * left(1))
    assert [len(one.data) for one in once + twice] == [1] * 5


def test_an_amount_beside_a_measurement_is_in_doubt():
    text = "time,amt,y 0,10,0 1,10,8 2,10,7"
    with pytest.raises(InputError, match=r"line 3 has both an amount and a measurement.*table\.doses"):
        read(text)
    as_condition = BOLUS | {"states": {"A": {"rate": "-k*A", "initial": "amt"}}, "conditions": ["amt"]}
    assert len(read(text, as_condition).data) == len(read(text, table={"doses": False}).data) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,amt,cmt,dv 0,1,liver,. 1,,,1", "line 2, column 'cmt': 'liver' is no state.*number from 1 to 1"),
        ("time,amt,cmt,dv 0,1,2,. 1,,,1", "line 2, column 'cmt': '2' is no state"),
        ("time,amt,ss,dv 0,1,1,. 1,,,1", "line 2, column 'ss'.*'ii'"),
        ("time,amt,addl,dv 0,1,3,. 1,,,1", "line 2, column 'addl'.*'ii'"),
        ("time,amt,ii,addl,dv 0,1,2,1.5,. 1,,,,1", "line 2, column 'addl'"),
        ("time,amt,dv 0,1,. 1,-5,. 2,,1", "line 3, column 'amt': '-5' is negative"),
        ("time,evid,amt,dv 0,1,.,. 2,0,,1", "line 2, column 'amt'.*without its amount"),
        ("time,evid,amt,dv 0,7,1,. 2,0,,1", "line 2, column 'evid'"),
        ("time,amt,rate,dv 0,1,-2,. 2,,,1", "line 2, column 'rate'.*dosing"),
        ("time,amt,rate,dur,dv 0,10,1,2,. 2,,,,1", "line 2, column 'dur'.*not both"),
        ("time,amt,dv 0,1,. 4,,1 2,1,. 5,,1", "line 4: the time goes back from 4 to 2.*replicates="),
        ("ID,time,amt,dv 1,0,1,. 2,0,1,. 1,4,,1 2,5,,1", "several subjects in 'ID'.*replicates='ID'"),
        ("time,amt,dv -1,1,. 4,,1", "line 2 has a dose record at time -1.*initial_time"),
        ("time,amt,dv ,1,. 4,,1", "line 2 has a value but no 'time'"),
        ("time,evid,dose,dv 0,1,1,. 4,0,,1", r"columns\.amt=HEADER"),
        ("time,amt,cmt,dv 0,1,1,. 4,,2,1 4,,3,9", "measurements in the compartments '2', '3'"),
    ],
)
def test_a_faulty_record_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_condition_may_change_only_where_the_states_start_afresh():
    model = BOLUS | {"states": {"A": {"rate": "-k*w*A", "initial": 0}}, "conditions": ["w"]}
    with pytest.raises(InputError, match=r"line 4: 'w' changes.*inputs: \{w: next\}"):
        read("time,evid,amt,w,dv 0,1,10,1,. 1,0,,1,1 2,0,,2,1", model)
    problem = read("time,evid,amt,w,dv 0,1,10,1,. 1,0,,,1 9,4,10,2,. 10,0,,,1", model)
    np.testing.assert_allclose(predicted(problem), [10 * left(1), 10 * left(2)], rtol=1e-7)


def test_simulate_fit_predict_and_design(command, tmp_path):
    model = BOLUS | {"parameters": {"k": K, "F": 0.5}, "dosing": {"A": {"fraction": "F"}}}
    (tmp_path / "m.yaml").write_text(json.dumps(model))
    plan = "id,time,amt,rate,ii,ss a,0,10,,12,1 a,0,,,, a,5,,,, a,5,4,,, a,5,,,, b,1,8,1,, b,3,,,, b,9,,,,"
    table(plan).to_csv(tmp_path / "plan.csv", index=False)
    simulated = command("task=simulate", "model=m.yaml", "data=plan.csv", "replicates=id", "simulate.noise=0.001")
    steady = 5 * (1 + TROUGH)
    truth = [steady, steady * left(5), steady * left(5) + 2, infused(1, 2), infused(1, 4) * left(4)]
    assert simulated.table("data")["y_true"].dropna().tolist() == pytest.approx(truth, rel=1e-6)

    quick = ["method=nls", "intervals=wald", "report=false"]
    run = command("model=m.yaml", f"data={simulated.folder}/data.csv", "replicates=id", *quick)
    assert run.estimates() == pytest.approx({"k": K, "F": 0.5}, rel=5e-3)
    assert "The table gives the doses, in 3 records." in run.out
    assert len(load(run.folder).problem.doses) == 3
    assert command(f"experiment={run.folder}/config.yaml").estimates() == run.estimates()

    def prediction(*arguments, report=False):
        curves = command("task=predict", f"run={run.folder}", f"report={report}", *arguments).table("predictions")
        return curves.query("kind == 'observable'")["value"].tolist()

    table("time,amt,dur 0,20,0 2,, 2,6,3 5,,").to_csv(tmp_path / "new.csv", index=False)
    table("id,time b,3").to_csv(tmp_path / "old.csv", index=False)
    assert prediction("predict.times=[3]") == pytest.approx([steady * left(3), truth[3]], rel=5e-3)
    assert prediction("data=old.csv") == pytest.approx([truth[3]], rel=5e-3)
    assert prediction("data=new.csv", report=True) == pytest.approx(
        [10 * left(2), 10 * left(5) + infused(1, 3)], rel=5e-3
    )
    one_dose = "predict.doses=[{time:0,state:A,amount:30}]"
    assert prediction(one_dose, "predict.times=[4]") == pytest.approx([15 * left(4)], rel=5e-3)
    assert set(command("task=design", f"run={run.folder}", "report=false").table("design")["id"]) <= {"a", "b"}


def test_predicting_for_subjects_with_inputs_and_for_peaks():
    model = BOLUS | {"states": {"A": {"rate": "-k*w*A", "initial": 0}}, "inputs": {"w": "next"}}
    problem = read("id,time,amt,w,dv a,0,10,1,. a,2,,1,7 b,0,5,2,. b,2,,2,2", model, replicates="id")
    result = fit(problem, Settings(method="evaluate", baselines=[], intervals="none"))

    def observed(**arguments):
        return result.predict(**arguments).query("kind == 'observable'")

    same_dose = observed(times=[1], doses=[{"time": 0, "state": "A", "amount": 4}])
    assert dict(same_dose[["id", "value"]].to_numpy()) == pytest.approx({"a": 4 * left(1), "b": 4 * left(2)})
    planned = observed(data=table("time,amt,w 0,6,1 0,,1 3,,1 3,6,1 3,,1"))
    assert planned["time"].tolist() == [0, 3, 3]
    assert planned["value"].tolist() == pytest.approx([6, 6 * left(3), 6 * left(3) + 6])


def test_the_papers_networks_refuse_dose_records():
    with pytest.raises(InputError, match="dose records"):
        fit(read("time,amt,dv 0,10,. 1,,8 2,,7"), Settings(method="paper"))
