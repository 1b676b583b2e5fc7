"""Doses, inputs, levels, events and steady states, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad

from pinnbio import InputError, Settings, fit, load_problem
from pinnbio.collocation.attempts import attempt, stages_of
from pinnbio.optimize.starts import first_starts
from scripts.bench.problems import model_of
from tests.helpers import assert_gradient_is_right, estimates, fitted

TIME = np.arange(0.5, 24, 1.0)


def clearance(doses, **more):
    return model_of({"A": "-k*A"}, [0], {"k": 1, "V": 1}, {"c": "A/V"}) | {"doses": doses, **more}


def boluses(time, doses, k=0.3):
    return sum(amount * np.exp(-k * (time - at)) * (time > at + 1e-9) for at, amount in doses)


def infusion(time, at, amount, duration, k=0.3):
    return (
        amount
        / duration
        / k
        * -np.expm1(-k * (time - at).clip(0, duration))
        * np.exp(-k * (time - at - duration).clip(0))
    )


def uptake(kind):
    knots, levels = np.array([0, 1, 2, 5, 9, 24.0]), np.array([0, 8, 3, 1, 2, 0.0])

    def signal(s):
        return np.interp(s, knots, levels) if kind == "linear" else levels[knots.searchsorted(s, "right") - 1]

    y = [quad(lambda s, t=t: 2 * signal(s) * np.exp(-0.4 * (t - s)), 0, t, points=knots[knots < t])[0] for t in TIME]
    table = pd.concat([pd.DataFrame({"time": TIME, "y": y}), pd.DataFrame({"time": knots, "u": levels})])
    return (
        model_of({"y": "a*u - k*y"}, [0], {"a": 1, "k": 1}, {"y": "y"}) | {"inputs": {"u": kind}},
        table,
        {"a": 2, "k": 0.4},
    )


def schools():
    parts = [
        pd.DataFrame({"school": name, "time": TIME[:8], "y": y0 * np.exp(-0.3 * TIME[:8])})
        for name, y0 in {"St Anne": 5, "10": 2, "9": 3}.items()
    ]
    model = model_of({"y": "-k*y"}, ["y0"], {"k": 1, "y0": {"start": 1, "per": "school"}}, {"y": "y"})
    return (
        model | {"definitions": {"area": "y0/k"}},
        pd.concat(parts),
        {"k": 0.3, "y0[9]": 3, "y0[10]": 2, "y0[St Anne]": 5},
    )


def weekly():
    model = model_of(
        {"y": "-k*y", "gone": "k*y"}, ["y0", 0], {"k": 1, "y0": 30}, {"lost": {"value": "gone", "increments": True}}
    )
    time = np.arange(1.0, 12)
    lost = 100 * -np.diff(np.exp(-0.3 * np.arange(12.0)))
    return model, pd.DataFrame({"time": time, "lost": np.where(time == 4, np.nan, lost)}), {"k": 0.3, "y0": 100}


def _dosed(doses, amounts, **more):
    return clearance(doses, **more), pd.DataFrame({"time": TIME, "c": amounts / 4}), {"k": 0.3, "V": 4}


CASES = {
    "repeats": lambda: _dosed(
        [{"time": 2, "state": "A", "amount": 10, "every": 6.5, "count": 3}],
        boluses(TIME, [(2, 10), (8.5, 10), (15, 10)]),
    ),
    "infusions": lambda: _dosed(
        [{"time": 1, "state": "A", "amount": 10, "duration": 3, "every": 12}],
        infusion(TIME, 1, 10, 3) + infusion(TIME, 13, 10, 3),
    ),
    "linear input": lambda: uptake("linear"),
    "held input": lambda: uptake("hold"),
    "per": schools,
    "increments": weekly,
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("method", ["pinn", "nls", "de"])
def test_each_solver_based_method_recovers_the_truth(case, method):
    model, table, truth = CASES[case]()
    result = fitted(model, table, method=method, intervals="none")
    assert {name: estimates(result)[name] for name in truth} == pytest.approx(truth, rel=1e-5)
    assert result.metrics["ode_mismatch"][0] < 1e-6
    assert_gradient_is_right(result.problem)


@pytest.mark.parametrize("case", CASES)
def test_the_default_network_alone_is_close(case, arrays):
    model, table, truth = CASES[case]()
    problem, settings = load_problem(model, table), Settings(seeds=3)
    attempt(dict.fromkeys(stages := stages_of(first_starts(problem, settings.seeds)), 32), settings.pinn.steps, arrays)
    best = min((stage.attempts[0] for stage in stages), key=lambda one: one.loss)
    assert problem.searched.values(best.q) == pytest.approx(list(truth.values()), rel=1e-3)


@pytest.mark.parametrize("case", ["repeats", "linear input", "per", "increments"])
def test_the_papers_method_reads_the_same_keys(case, device):
    model, table, truth = CASES[case]()
    model["parameters"] = {
        name: {**(one if isinstance(one, dict) else {}), "start": 1.5 * truth.get(name, 3)}
        for name, one in model["parameters"].items()
    }
    recipe = {"epochs": 700, "lbfgs": 250, "width": 32, "spread": 1, "inputs": (-4, 4)}
    result = fitted(model, table, method="paper", seeds=1, intervals="none", paper=recipe, device=device)
    assert {name: estimates(result)[name] for name in truth} == pytest.approx(truth, rel=0.1)


def test_a_definition_has_a_value_at_each_level():
    assert estimates(fitted(*schools()[:2]))["area[St Anne]"] == pytest.approx(5 / 0.3)


def test_a_sample_at_a_repeated_doses_time_is_read_before_it_despite_rounding():
    time = np.round(np.arange(1, 12) * 0.1, 1)
    table = pd.DataFrame({"time": time, "c": boluses(time, [(0.1 * n, 1) for n in range(12)], k=3)})
    assert estimates(fitted(clearance([{"time": 0, "state": "A", "amount": 1, "every": 0.1}]), table)) == pytest.approx(
        {"k": 3, "V": 1}
    )


def test_a_lag_and_a_dose_from_a_column():
    model = clearance([{"time": "lag", "state": "A", "amount": "dose", "duration": 4}], conditions=["dose"])
    table = pd.concat(
        pd.DataFrame({"time": TIME, "dose": dose, "c": infusion(TIME, 1.2, dose, 4) / 4}) for dose in (5, 20)
    )
    result = fitted(model | {"parameters": {"k": 1, "V": 1, "lag": 0.7}}, table)
    assert estimates(result) == pytest.approx({"k": 0.3, "V": 4, "lag": 1.2}, rel=1e-4)


def test_a_control_gets_its_own_doses():
    model = model_of(
        {"A": "-k*A"}, [1], {"k": 1}, {"y": {"value": "A", "relative_to": {"dose": 0}, "normalised": True}}
    )
    table = pd.DataFrame({"time": TIME, "dose": 2, "y": 1 + boluses(TIME, [(3, 2)]) / np.exp(-0.3 * TIME)})
    assert estimates(
        fitted(model | {"conditions": ["dose"], "doses": [{"time": 3, "state": "A", "amount": "dose"}]}, table)
    )["k"] == pytest.approx(0.3)


def test_an_event_on_a_state_dilutes_a_culture():
    model = model_of({"N": "r*N"}, [1], {"r": 0.25}, {"N": "N"}) | {"events": [{"when": "N > 8", "set": {"N": "N/8"}}]}
    result = fitted(
        model,
        pd.DataFrame({"time": TIME, "N": np.exp(0.26 * TIME % np.log(8))}),
        seeds={"count": 1, "spread": 1},
        method="nls",
    )
    assert estimates(result)["r"] == pytest.approx(0.26, rel=1e-6)
    assert result.metrics["ode_mismatch"][0] < 1e-6


def test_equilibration_and_a_measurement_at_the_steady_state():
    model = model_of({"x": "s*(1 + drug) - k*x"}, [0], {"s": 1, "k": 1}, {"x": "x"}) | {
        "conditions": ["drug"],
        "equilibrate": {"at": {"drug": 0}},
    }
    time = np.array([0, 1, 3, np.inf])
    table = pd.DataFrame({"time": time, "drug": 2, "x": 5 * (3 - 2 * np.exp(-0.4 * time))})
    result = fitted(model, table)
    assert estimates(result) == pytest.approx({"s": 2, "k": 0.4}, rel=1e-5)
    assert_gradient_is_right(result.problem)


def test_a_window_allows_uneven_gaps():
    model, table, truth = weekly()
    table = table.dropna()
    with pytest.raises(InputError, match="'window: 1'"):
        load_problem(model, table)
    model["observables"]["lost"]["window"] = 1
    result = fitted(model, table)
    assert estimates(result) == pytest.approx(truth)
    curve = result.predictions.query("variable == 'lost' and time >= 1")
    np.testing.assert_allclose(curve["value"], 100 * np.exp(-0.3 * curve["time"]) * np.expm1(0.3), rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"method": "nn"}, "'doses', and that has no meaning for the method nn"),
        ({"events": [{"time": 1, "set": {"A": 0}}]}, {"baselines": ["paper"]}, "'events', and that has no meaning"),
        ({"doses": [{"time": -1, "state": "A", "amount": 1}]}, {}, "before the initial values hold"),
        ({"doses": [{"time": 0, "state": "B", "amount": 1}]}, {}, "'B', which is no state"),
        ({"doses": [{"time": 0, "state": "A", "amount": "A"}]}, {}, "no state, input or t"),
        ({"doses": [{"time": 0, "state": "A", "amount": 1, "count": 2}]}, {}, "needs 'every'"),
        ({"doses": [{"time": 0, "state": "A", "amount": 1, "every": 1e-6}]}, {}, "over 100,000 doses"),
        ({"doses": [{"time": "2024-01-05", "state": "A", "amount": 1}]}, {}, "needs an 'initial_time'"),
    ],
)
def test_what_has_no_meaning_is_refused(change, settings, message):
    model, table, _ = CASES["repeats"]()
    with pytest.raises(InputError, match=message):
        fit(load_problem(model | change, table), Settings(**settings))


@pytest.mark.parametrize(
    ("size", "pace", "start"), [(1e-12, 1e6, 1), (1e12, 1e-8, 1e-2), (1e6, 1e-6, 1), (1, 1, 1e6), (1e-6, 1e3, 1e-3)]
)
def test_extreme_scales_from_starts_six_decades_off(size, pace, start):
    time = np.linspace(0, 12, 13)
    table = pd.DataFrame({"time": time / pace, "N": size * 100 / (1 + 99 * np.exp(-0.8 * time))})
    model = model_of(
        {"N": "r*N*(1 - N/K)"}, [size], {"r": start, "K": 100 * size * (1e6 if pace > 1 else 1e-6)}, {"N": "N"}
    )
    assert estimates(fitted(model, table, seeds=10)) == pytest.approx(
        {"r": 0.8 * pace, "K": 100 * size}, rel=1e-5, abs=0
    )


def test_stiff_kinetics_sampled_over_nine_decades():
    time = np.logspace(-6, 3, 28)
    table = pd.DataFrame({"time": time, "B": 2e4 / (2e4 - 0.01) * (np.exp(-0.01 * time) - np.exp(-2e4 * time))})
    result = fitted(model_of({"A": "-a*A", "B": "a*A - b*B"}, [1, 0], {"a": 1, "b": 1}, {"B": "B"}), table, seeds=10)
    assert estimates(result) == pytest.approx({"a": 2e4, "b": 0.01}, rel=1e-5)


def test_a_search_that_widening_does_not_settle_says_so():
    time = np.linspace(0.2, 60, 45)
    model = model_of({"y": "w*cos(w*t)"}, [0], {"w": {"start": 2, "bounds": [0.1, 4]}}, {"y": "y"})
    result = fitted(
        model,
        pd.DataFrame({"time": time, "y": np.sin(1.3 * time)}),
        method="nls",
        seeds={"count": 4, "widen": 1},
        intervals="none",
    )
    assert len(result.members) == 8
    assert any("widened to 8 members, and that did not settle it" in note for note in result.notes)


def test_sensitivities_follow_an_event_that_parameters_move():
    model = model_of({"N": "r*N", "food": "-N/100"}, [1, 1], {"r": 0.3, "top": 8, "kept": 0.3}, {"y": "N + food"})
    assert_gradient_is_right(
        load_problem(
            model | {"events": [{"when": "N > top", "set": {"N": "kept*N"}}]}, pd.DataFrame({"time": TIME, "y": 3})
        )
    )


def test_a_duration_of_zero_in_a_column_is_a_bolus():
    model = clearance([{"time": 0, "state": "A", "amount": 8, "duration": "hours"}], conditions=["hours"])
    table = pd.concat(
        pd.DataFrame({"time": TIME, "hours": hours, "c": c / 4})
        for hours, c in ((0, boluses(TIME, [(0, 8)])), (3, infusion(TIME, 0, 8, 3)))
    )
    assert estimates(fitted(model, table)) == pytest.approx({"k": 0.3, "V": 4})


def test_each_level_has_its_own_control():
    model = model_of(
        {"X": "-e*dose*X"}, [1], {"e": {"start": 1, "per": "line"}}, {"X": {"value": "X", "relative_to": {"dose": 0}}}
    ) | {"conditions": ["dose"]}
    table = pd.DataFrame(
        [
            {"line": line, "dose": dose, "time": 1, "X": top * np.exp(-e * dose)}
            for line, top, e in ((1, 100, 1), (2, 50, 2))
            for dose in (0, 0.5, 1)
        ]
    )
    assert estimates(fitted(model, table)) == pytest.approx(
        {"e[1]": 1, "e[2]": 2, "X_control[1]": 100, "X_control[2]": 50}
    )
    with pytest.raises(InputError, match="differs between experiments"):
        load_problem(model | {"parameters": {"e": 1}, "conditions": ["dose", "line"]}, table)


def test_subjects_keep_their_own_inputs():
    model, one, _ = uptake("linear")
    table = pd.concat([one.assign(id="a"), (one * [1, 10, 10]).assign(id="b")])
    with pytest.raises(InputError, match="quite different values"):
        load_problem(model, table, replicates="id")
    result = fit(load_problem(model, table, each="id"), Settings(method="nls", seeds=3))
    predicted = (
        result.predict(data=table.drop(columns="y")).query("kind == 'observable'").merge(table.dropna(subset="y"))
    )
    assert len(predicted) == 2 * len(TIME)
    np.testing.assert_allclose(predicted["value"], predicted["y"], rtol=1e-5)


def test_samples_that_no_dose_can_explain():
    model = clearance([{"time": 0, "state": "A", "amount": 8}])
    early = pd.DataFrame({"time": [0, 1, 2, 3], "c": [2, 1.5, 1.1, 0.8]})
    assert any("read before the dose" in note for note in fitted(model, early).notes)
    with pytest.raises(InputError, match="Say when the experiment began"):
        fitted(model, early.assign(time=pd.date_range("2024-01-01", periods=4)))
    with pytest.raises(InputError, match="0 at every measurement"):
        fitted(clearance([{"time": 9, "state": "A", "amount": 8}]), early)
    with pytest.raises(InputError, match="another unit"):
        load_problem(model | {"time_unit": "hour"}, early.rename(columns={"time": "Time (min)"}))
