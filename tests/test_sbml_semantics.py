"""The corners of SBML's semantics, against closed forms. A is 3 exp(-t/2) unless a test changes the model."""

import math

import libsbml
import numpy as np
import pytest

from pinnbio import InputError
from tests.test_sbml import TIME, parameter, sbml, with_math  # noqa: F401
from tests.test_sbml_suite import time_course

DECAY = 3 * np.exp(-TIME / 2)


@pytest.fixture
def model(sbml):  # noqa: F811
    return sbml.getModel()


@pytest.fixture
def course(model, tmp_path):
    def solve(*formulas):
        libsbml.writeSBMLToFile(model.getSBMLDocument(), str(tmp_path / "m.xml"))
        return time_course(tmp_path / "m.xml", formulas, TIME, tmp_path).T

    return solve


def rule(model, name, text):
    if model.getElementBySId(name) is None:
        parameter(model, name, 0, constant=False)
    with_math(model.createAssignmentRule(), text).setVariable(name)


def event(model, trigger, trigger_values=True, persistent=True, **changes):
    one = model.createEvent()
    one.setUseValuesFromTriggerTime(trigger_values)
    with_math(one.createTrigger(), trigger).setInitialValue(True)
    one.getTrigger().setPersistent(persistent)
    for name, text in changes.items():
        with_math(one.createEventAssignment(), text).setVariable(name)


def test_every_function(model, course):
    x = TIME / 5
    expected = {
        "arcsin(-x) + 2*arccos(x) + 3*arctan(x)": np.arcsin(-x) + 2 * np.arccos(x) + 3 * np.arctan(x),
        "arcsec(-1/x) + 2*arccsc(1/x) + 3*arccot(-x)": np.arccos(-x) + 2 * np.arcsin(x) + 3 * np.arctan(-1 / x),
        "arcsinh(-1e9*x) + 2*arccosh(1/x) + 3*arctanh(x)": np.arcsinh(-1e9 * x)
        + 2 * np.arccosh(1 / x)
        + 3 * np.arctanh(x),
        "arcsech(x) + 2*arccsch(-x) + 3*arccoth(-1/x)": np.arccosh(1 / x) + 2 * np.arcsinh(-1 / x) + 3 * np.arctanh(-x),
        "sec(x) + 2*csc(x) + 3*cot(x)": 1 / np.cos(x) + 2 / np.sin(x) + 3 / np.tan(x),
        "sech(x) + 2*csch(x) + 3*coth(x)": 1 / np.cosh(x) + 2 / np.sinh(x) + 3 / np.tanh(x),
        "rem(-time, 2) + 10*quotient(-time, 2)": np.fmod(-TIME, 2) + 10 * np.trunc(-TIME / 2),
        "root(3, -x) + root(4, x) + sqrt(x) + log(2, x)": np.cbrt(-x) + x**0.25 + x**0.5 + np.log2(x),
        "factorial(ceiling(time)) - floor(-time)": [math.factorial(math.ceil(t)) + math.ceil(t) for t in TIME],
        "(-x)^2 - (1 - x) - -x/(2*x)/-4 + 2^-x + (-2)^2": x**2 - (1 - x) - 0.125 + 2**-x + 4,
        "min(x) + max(x, 0.3, 1 - x) + avogadro/1e23": x + np.maximum(x, 1 - x) + 6.02214179,
        "xor(time > 0.7, time > 1.5, time > 2.5) + 10*(1 < time < 3) + 100*!(time - 2)": [0, 1, 110, 1, 1],
        "piecewise(1, time - 1, 2) + piecewise(10, time < INF, NaN) + piecewise(1/0, k > 1, 0)": [11, 12, 11, 11, 11],
        " + ".join(["x"] * 600): 600 * x,
    }
    rule(model, "x", "time/5")
    for place, text in enumerate(expected):
        rule(model, f"f{place}", text)
    values = course(*(f"f{place}" for place in range(len(expected))))
    for text, value in zip(expected, values, strict=True):
        np.testing.assert_allclose(value, expected[text], rtol=1e-12, err_msg=text)


@pytest.mark.parametrize(("level", "version"), [(1, 2), (2, 1), (2, 4), (3, 1)])
def test_earlier_levels_with_a_fraction_as_stoichiometry(model, course, level, version):
    model.removeFunctionDefinition(0)
    with_math(model.getReaction(0).getKineticLaw(), "k*exp(ln(A))*cell")
    assert model.getSBMLDocument().setLevelAndVersion(level, version, False)
    reactant = model.getSBMLDocument().getModel().getReaction(0).getReactant(0)
    if level < 3:
        reactant.setStoichiometry(6), reactant.setDenominator(3)
    np.testing.assert_allclose(course("A")[0], DECAY, rtol=1e-7)


def test_a_compartment_that_a_rule_resizes_keeps_its_amounts(model, course):
    rule(model, "cell", "2 + time")
    event(model, "time >= 2.5", A="1")
    amount = np.where(TIME < 2.5, 2 * DECAY, 4.5 * np.exp((2.5 - TIME) / 2))
    np.testing.assert_allclose(course("A")[0], amount / (2 + TIME), rtol=1e-7)


def test_a_boundary_species_is_only_diluted_and_rate_of_knows_it(model, course):
    model.getSpecies("A").setBoundaryCondition(True)
    with_math(model.createRateRule(), "1").setVariable("cell")
    rule(model, "slope", "rateOf(A) + rateOf(k)")
    np.testing.assert_allclose(course("A", "slope", "B"), [6 / (2 + TIME), -6 / (2 + TIME) ** 2, 1.5 * TIME], rtol=1e-7)


def test_a_species_own_conversion_factor_beats_the_models(model, course):
    parameter(model, "twice", 2), parameter(model, "tenfold", 10)
    model.setConversionFactor("twice"), model.getSpecies("B").setConversionFactor("tenfold")
    np.testing.assert_allclose(course("A", "B"), [3 * np.exp(-TIME), -15 * np.expm1(-TIME)], rtol=1e-7)


@pytest.mark.parametrize("trigger", ["time >= 1.5", "1.5 < time", "A < 1.4"])
@pytest.mark.parametrize(("trigger_values", "after"), [(True, [2, 1]), (False, [2, 2])])
def test_simultaneous_events_swap_only_with_the_values_of_their_trigger(model, course, trigger, trigger_values, after):
    parameter(model, "x", 1, constant=False), parameter(model, "y", 2, constant=False)
    rule(model, "also_x", "x")
    event(model, trigger, trigger_values, x="y")
    event(model, trigger, trigger_values, y="also_x")
    np.testing.assert_allclose(course("x", "y").T, [[1, 2]] * 2 + [after] * 3)


@pytest.mark.parametrize(("persistent", "count"), [(True, 2), (False, 1)])
def test_an_event_that_is_not_persistent_can_be_called_off(model, course, persistent, count):
    parameter(model, "count", 0, constant=False)
    for _ in range(2):
        event(model, "A < 1.4 && count < 0.5", False, persistent, count="count + 1")
    np.testing.assert_allclose(course("count")[0], count * (TIME > 1.5))


def test_names_never_collide(model, course):
    for name, value in (("t", 1), ("t_", 10), ("pi", 100), ("exp", 1000)):
        parameter(model, name, value)
    rule(model, "sum", "t + t_ + exp*exp(0)")
    np.testing.assert_allclose(course("sum + pi")[0], 1111)


def test_a_value_may_be_missing_or_infinite_while_nothing_uses_it(model, course):
    model.createParameter().setId("unset"), parameter(model, "ceiling_of_flux", math.inf)
    np.testing.assert_allclose(course("A")[0], DECAY, rtol=1e-7)
    rule(model, "x", "unset")
    with pytest.raises(InputError, match="'unset' has no value"):
        course("A")


@pytest.mark.parametrize(("operator", "message"), [("<laplacian/>", "the formula"), ("<cn>x</cn>", "not an SBML")])
def test_a_faulty_formula_does_not_pass_for_an_empty_one(model, tmp_path, operator, message):
    text = libsbml.writeSBMLToString(model.getSBMLDocument()).replace("<times/>", operator)
    (tmp_path / "m.xml").write_text(text)
    with pytest.raises(InputError, match=message):
        time_course(tmp_path / "m.xml", ["A"], TIME, tmp_path)


@pytest.mark.parametrize("inner", ["main", "part", "missing"])
def test_submodels_that_cannot_be_flattened_are_refused(inner, tmp_path):
    submodel = '<comp:listOfSubmodels><comp:submodel comp:id="s" comp:modelRef="{}"/></comp:listOfSubmodels>'
    (tmp_path / "m.xml").write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1" comp:required="true" '
        'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1">'
        f'<model id="main">{submodel.format("part")}</model><comp:listOfModelDefinitions>'
        f'<comp:modelDefinition id="part">{submodel.format(inner)}</comp:modelDefinition>'
        "</comp:listOfModelDefinitions></sbml>"
    )
    with pytest.raises(InputError, match="submodels"):
        time_course(tmp_path / "m.xml", ["t"], TIME, tmp_path)


@pytest.mark.parametrize(("was_true_before", "added"), [(True, 0), (False, 1)])
def test_a_trigger_that_holds_from_the_start_fires_once_or_never(model, course, was_true_before, added):
    event(model, "A > 0", A="A + 1")
    model.getEvent(0).getTrigger().setInitialValue(was_true_before)
    np.testing.assert_allclose(course("A")[0], DECAY * (1 + added / 3), rtol=1e-7)


@pytest.mark.parametrize(
    ("trigger", "times"),
    [
        ("tan(time) > 2", np.arctan(2) + np.pi * np.arange(2)),
        ("sec(time) < 0", [np.pi / 2]),
        ("1/(time - 2.5) > 1", [2.5]),
    ],
)
def test_a_trigger_may_turn_at_a_pole(model, course, trigger, times):
    parameter(model, "count", 0, constant=False)
    event(model, trigger, count="count + 1")
    np.testing.assert_allclose(course("count")[0], np.searchsorted(times, TIME))
