"""Small SBML models and PEtab problems, written here, against their closed forms."""

import libsbml
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import pinnbio
from pinnbio import InputError, configure, fit
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.starts import first_values

TIME = np.array([0.5, 1, 2, 3, 4.5])


def with_math(element, text):
    element.setMath(libsbml.parseL3Formula(text))
    return element


def parameter(model, name, value, constant=True):
    one = model.createParameter()
    one.setId(name), one.setValue(value), one.setConstant(constant)


def event(model, trigger, armed=False):
    one = model.createEvent()
    one.setUseValuesFromTriggerTime(True)
    with_math(one.createTrigger(), trigger).setInitialValue(not armed)
    with_math(one.createEventAssignment(), "A + 1").setVariable("A")
    return one


@pytest.fixture
def sbml():
    """2 A -> B at the rate k*A*cell, where A is a concentration of 3 in a cell of size 2, and B is an amount."""
    document = libsbml.SBMLDocument(3, 2)
    model = document.createModel()
    cell = model.createCompartment()
    cell.setId("cell"), cell.setSize(2), cell.setConstant(False), cell.setSpatialDimensions(3)
    for name, amount in (("A", 6), ("B", 0)):
        one = model.createSpecies()
        one.setId(name), one.setCompartment("cell"), one.setInitialAmount(amount)
        one.setHasOnlySubstanceUnits(name == "B"), one.setBoundaryCondition(False), one.setConstant(False)
    parameter(model, "k", 0.25)
    with_math(model.createFunctionDefinition(), "lambda(t, x, t*x)").setId("product")
    reaction = model.createReaction()
    reaction.setId("R"), reaction.setReversible(False)
    for reference, name, count in ((reaction.createReactant(), "A", 2), (reaction.createProduct(), "B", 1)):
        reference.setSpecies(name), reference.setStoichiometry(count), reference.setConstant(True)
    with_math(reaction.createKineticLaw(), "product(k, A)*cell")
    return document


def solved(document, folder, seen="A", **more):
    libsbml.writeSBMLToFile(document, str(folder / "m.xml"))
    (folder / "m.yaml").write_text(
        yaml.safe_dump({"sbml": "m.xml", "parameters": {"k": None}, "observables": {"y": seen}, **more})
    )
    problem = pinnbio.load_problem(folder / "m.yaml", pd.DataFrame({"time": TIME, "y": 1}))
    return fit(problem, pinnbio.Settings(method="evaluate", baselines=[])).residuals["predicted"]


def test_amounts_concentrations_and_stoichiometry(sbml, tmp_path):
    np.testing.assert_allclose(solved(sbml, tmp_path), 3 * np.exp(-TIME / 2), rtol=1e-7)
    np.testing.assert_allclose(solved(sbml, tmp_path, "B"), -3 * np.expm1(-TIME / 2), rtol=1e-7)
    np.testing.assert_allclose(solved(sbml, tmp_path, states={"A": {"initial": 1}}), np.exp(-TIME / 2), rtol=1e-7)


def test_a_growing_compartment_dilutes(sbml, tmp_path):
    with_math(sbml.getModel().createRateRule(), "0.1*cell").setVariable("cell")
    np.testing.assert_allclose(solved(sbml, tmp_path), 3 * np.exp(-0.6 * TIME), rtol=1e-7)


def test_rules_local_parameters_and_initial_assignments(sbml, tmp_path):
    model = sbml.getModel()
    local = model.getReaction(0).getKineticLaw().createLocalParameter()
    local.setId("k"), local.setValue(1)
    parameter(model, "t", 0), parameter(model, "seen", 0, constant=False)
    with_math(model.createInitialAssignment(), "2*A").setSymbol("t")
    with_math(
        model.createAssignmentRule(), "piecewise(t*A + log(2, 8), time < 1.5 && !(k > 1), sinh(time))"
    ).setVariable("seen")
    np.testing.assert_allclose(
        solved(sbml, tmp_path, "seen"), np.where(TIME < 1.5, 18 * np.exp(-2 * TIME) + 3, np.sinh(TIME)), rtol=1e-7
    )


@pytest.mark.parametrize(
    ("trigger", "armed", "times", "seen_at_once"),
    [
        ("time >= 2", False, [2], True),
        ("time > 2", False, [2], False),
        ("time >= 0", False, [], True),
        ("A > 2.9", True, [0], True),
        ("A < 1", False, [2 * np.log(3), 2 * np.log(6)], True),
    ],
)
def test_events(sbml, tmp_path, trigger, armed, times, seen_at_once):
    event(sbml.getModel(), trigger, armed)
    added = sum(np.exp((at - TIME) / 2) * ((at < TIME) | (seen_at_once & (at == TIME))) for at in times)
    np.testing.assert_allclose(solved(sbml, tmp_path), 3 * np.exp(-TIME / 2) + added, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda model: with_math(model.createAlgebraicRule(), "A - B"), "an algebraic rule"),
        (lambda model: with_math(model.getReaction(0).getKineticLaw(), "k*delay(A, 1)"), "a delay"),
        (lambda model: with_math(model.getReaction(0).getKineticLaw(), "k*g(A)"), "'g'.* no definition"),
        (lambda model: with_math(event(model, "time > 1").createDelay(), "1"), "an event with a delay"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(sbml, tmp_path, change, name):
    change(sbml.getModel())
    with pytest.raises(InputError, match=name):
        solved(sbml, tmp_path)


@pytest.fixture
def petab(sbml, tmp_path):
    def write(version=1, **columns):
        libsbml.writeSBMLToFile(sbml, str(tmp_path / "m.xml"))
        tables = {
            "condition": {"conditionId": ["low", "high"], "A": [1, "a0"]},
            "observable": {
                "observableId": ["y"],
                "observableFormula": "A + B",
                "noiseFormula": 0.1,
                "noiseDistribution": "laplace",
            },
            "measurement": {
                "observableId": "y",
                "simulationConditionId": ["low", "high"] * 2,
                "time": [0, 0, "inf", 2],
                "measurement": [1.1, 4, 1, 4.2],
            },
            "parameter": {
                "parameterId": ["k", "a0"],
                "parameterScale": "log10",
                "lowerBound": 0.01,
                "upperBound": 100,
                "nominalValue": [0.25, 4],
                "estimate": 1,
                **columns,
            },
        }
        for name, table in tables.items():
            pd.DataFrame(table).to_csv(tmp_path / f"{name}.tsv", sep="\t", index=False)
        files = {f"{name}_files": [f"{name}.tsv"] for name in list(tables)[:3]} | {"sbml_files": ["m.xml"]}
        (tmp_path / "p.yaml").write_text(
            yaml.safe_dump({"format_version": version, "parameter_file": "parameter.tsv", "problems": [files]})
        )
        return f"model={tmp_path / 'p.yaml'}"

    return write


def test_a_petab_run_stands_alone(petab, command, tmp_path):
    run = command(petab(), "task=evaluate", "report=false")
    assert not run.err
    assert run.table("metrics")["nll"][0] == pytest.approx(
        -stats.laplace([1, 4, 1, 4], 0.1).logpdf([1.1, 4, 1, 4.2]).sum()
    )
    (tmp_path / "m.xml").unlink()
    again = command(f"experiment={run.folder}/config.yaml", "report=true")
    assert not again.err
    assert again.table("residuals").equals(run.table("residuals"))
    assert pinnbio.load(run.folder).problem.model.labels["condition"] == {0: "low", 1: "high"}


def test_starts_follow_petabs_priors_and_never_the_nominal_values(petab):
    def starts(**columns):
        problem, settings = configure(petab(**columns))
        return problem.space.start, np.array([first_values(problem, settings.seeds, seed) for seed in range(300)])

    priors = {"initializationPriorType": ["", "parameterScaleNormal"], "initializationPriorParameters": ["", "1;0.2"]}
    (centre, drawn), other = starts(**priors), starts(**priors, nominalValue=[7, 7])
    assert stats.kstest(drawn[:, 0], stats.loguniform(0.01, 100).cdf).pvalue > 0.01
    assert stats.kstest(np.log10(drawn[:, 1]), stats.norm(1, 0.2).cdf).pvalue > 0.01
    np.testing.assert_array_equal(np.vstack([centre, drawn]), np.vstack(other))


@pytest.mark.parametrize(
    ("kind", "density"),
    [
        ("logNormal", stats.lognorm(0.5, scale=np.e).logpdf),
        ("laplace", stats.laplace(1, 0.5).logpdf),
        ("parameterScaleNormal", lambda x: stats.norm(1, 0.5).logpdf(np.log10(x))),
    ],
)
def test_objective_priors(petab, kind, density):
    problem = configure(petab(objectivePriorType=["", kind], objectivePriorParameters=["", "1;0.5"]))[0]
    points = [Objective(problem).at(problem.coordinates(np.array([1, value]))) for value in (2.0, 5.0)]
    first, second = (point.value - point.score.nll for point in points)
    assert second - first == pytest.approx(density(2) - density(5))


def test_format_2_is_refused(petab, command):
    assert "PEtab format 2.0.0, and only format 1" in command(petab(version="2.0.0")).err
