import numpy as np
import pandas as pd
import pytest

from pinnbio import InputError, Settings, configure, load_problem
from pinnbio.model.spec import read_model
from pinnbio.run.planning import Plan
from tests.helpers import estimates, fitted


def test_yaml_as_modellers_write_it(tmp_path):
    path = tmp_path / "m.yaml"
    path.write_text(
        "\ufeffstates:\n  NO: {rate: on*max(NO, 1) - where(t < 2, off, 0), initial: 1e-9}\n"
        "parameters: {on: 1e3, off: {start: 2, bounds: [0, .inf]}}\nobservables: {NO: NO}\n"
    )
    spec = read_model(path)
    assert spec.states["NO"].rate == "on*max(NO, 1) - where(t < 2, off, 0)"
    assert (spec.parameters["on"].start, float(spec.states["NO"].initial)) == (1000, 1e-9)


def test_a_key_given_twice_is_refused(tmp_path):
    (tmp_path / "m.yaml").write_text("parameters:\n  k: 1\n  k: 2\n")
    with pytest.raises(InputError, match=r"line 3.*'k' is given twice"):
        read_model(tmp_path / "m.yaml")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"paramters": {}}, "Did you mean 'parameters'"),
        ({"states": {"y": {"rate": "-kk*y", "initial": 1}}}, "Unknown name 'kk' in the rate of y"),
        ({"states": {"y": {"rate": "-k*y"}}}, "states.y.initial' is missing"),
        ({"states": {"y": {"rate": "-k*y", "initial": "2*y"}}}, "depends on itself"),
        ({"states": {"y": {"rate": "-k*y", "initial": {"strat": 1}}}}, "Did you mean 'start'"),
        ({"parameters": {"k": -1, "y0": 1}}, "outside the bounds"),
        ({"constants": {"k": 1}}, "'k' is declared in constants"),
        ({"definitions": {"a": "b", "b": "a"}}, "in a circle"),
        ({"observables": {"y": {"value": "y", "sd": -1}}}, "sd is -1"),
        ({"observables": {"y": {"value": "y", "relative_to": {"dose": 0}}}}, "not a condition"),
        ({"observables": {"y": "t"}, "states": {"y": {"rate": "1", "initial": 0}}}, "nothing to fit"),
        ({"gates": {"g": {"kind": "slope"}}}, "needs 'max'"),
        ({"initial_time": 3}, "before the initial values"),
    ],
)
def test_faults_are_named(decay, change, message):
    with pytest.raises(InputError, match=message):
        Plan.of(load_problem(decay[0] | change, decay[1]), Settings())


def test_the_receptor_states_are_left_out_of_the_search():
    model = configure()[0].model
    assert [list(model.parameters)[place] for place in model.searched] == [
        *("IC50", "h", "k_synth_renin", "k_deg_renin", "k_translation", "k_secretion")
    ]
    assert len(model.search.states) == 6  # three, and their twins in the control


def test_a_formula_of_hidden_states_with_an_unknown_initial_value():
    time = np.linspace(0.25, 12, 14)
    model = {
        "states": {"gut": {"rate": "-ka*gut", "initial": {"start": 30}}, "A": {"rate": "ka*gut - ke*A", "initial": 0}},
        "parameters": {"ka": {"start": 1, "bounds": [0.6, 50]}, "ke": {"start": 0.1, "bounds": [0, 0.6]}},
        "constants": {"V": 4},
        "definitions": {"half_life": "log(2)/ke"},
        "observables": {"log_conc": "log(A/V)"},
    }
    conc = 100 / 4 * 1.5 / 1.3 * (np.exp(-0.2 * time) - np.exp(-1.5 * time))
    result = fitted(model, pd.DataFrame({"time": time, "log_conc": np.log(conc)}))
    assert estimates(result) == pytest.approx(
        {"ka": 1.5, "ke": 0.2, "gut_0": 100, "half_life": np.log(2) / 0.2}, rel=1e-5
    )
    assert result.metrics["ode_mismatch"][0] < 1e-6


def relative_model(normalised):
    return {
        "states": {"P": {"rate": "1/(1 + dose/K) - d*P*dose", "initial": 0}},
        "parameters": {"K": 1, "d": 0.1},
        "conditions": ["dose"],
        "observables": {"P": {"value": "P", "relative_to": {"dose": 0}, "normalised": normalised}},
    }


def fold_changes(times, doses):
    table = pd.DataFrame({"time": times}).merge(pd.DataFrame({"dose": doses}), how="cross")
    exposure = (0.05 * table["dose"] * table["time"]).clip(1e-300)
    return table.assign(P=-np.expm1(-exposure) / exposure / (1 + table["dose"] / 2))


def test_fold_changes_take_their_limit_at_time_zero_and_need_no_control_rows():
    result = fitted(relative_model(True), fold_changes([0, 3, 9], [1, 4]))
    assert estimates(result) == pytest.approx({"K": 2, "d": 0.05}, rel=1e-5)


def test_raw_values_fit_the_control_level():
    table = fold_changes([6], [0, 0.5, 2, 8, 30])
    result = fitted(relative_model(False), table.assign(P=28 * table["P"]), seeds=8)
    assert estimates(result) == pytest.approx({"K": 2, "d": 0.05, "P_control": 28}, rel=1e-4)


def test_controls_that_would_be_misread_are_refused():
    table = fold_changes([1, 3, 9], [0, 4])
    with pytest.raises(InputError, match="its control is 28"):
        load_problem(relative_model(True), table.assign(P=28 * table["P"]))
    with pytest.raises(InputError, match="changes with time"):
        load_problem(relative_model(False), table.assign(P=table["time"] * table["P"]))


@pytest.mark.parametrize("step", ["{0}*{0} + sin({0})", "exp(-{0})"])
def test_definitions_that_expand_past_a_limit_are_refused(decay, step):
    definitions = {"d0": "y", **{f"d{level + 1}": step.format(f"d{level}") for level in range(200)}}
    with pytest.raises(InputError, match="too long or too deeply nested"):
        load_problem(decay[0] | {"definitions": definitions}, decay[1])


def test_a_sum_of_many_terms_is_within_the_limits(decay):
    rate = " + ".join(f"-k*y/{1000 + term}" for term in range(700))
    assert (
        len(load_problem(decay[0] | {"states": {"y": {"rate": rate, "initial": "y0"}}}, decay[1]).model.searched) == 2
    )


def test_aliases_that_expand_past_a_limit_are_refused(tmp_path):
    lines = ["a0: &a0 [1, 1]", *(f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]" for level in range(40))]
    (tmp_path / "m.yaml").write_text("\n".join(lines))
    with pytest.raises(InputError, match="aliases"):
        read_model(tmp_path / "m.yaml")
