"""Time courses of the SBML Test Suite, which are reference data, and PEtab problems that are easy to misread."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import pinnbio
from pinnbio import InputError
from pinnbio.model.sbml.reading import read_document
from pinnbio.optimize.objective import Objective
from scripts.bench.problems import reference_file
from tests.test_petab import simulated

SUITE = Path(os.environ.get("PINNBIO_REFERENCE_DATA", "")) / "sbml"
FAULTS = Path(__file__).parent / "faults" / "petab"
REFUSED = {
    "01174": "an algebraic rule",
    "01374": "an event with a priority",
    "01505": "a compartment, C1, whose size an event changes",
}


def time_course(sbml_file, formulas, times, folder):
    """The values [T, formulas] that a model file around this SBML file gives."""
    observables = {f"y{place}": formula for place, formula in enumerate(formulas)}
    (folder / "m.yaml").write_text(
        yaml.safe_dump({"sbml": str(sbml_file), "initial_time": 0, "observables": observables}, sort_keys=False)
    )
    problem = pinnbio.load_problem(folder / "m.yaml", pd.DataFrame({"time": times, **dict.fromkeys(observables, 1)}))
    result = pinnbio.fit(problem, pinnbio.Settings(method="evaluate", baselines=[]))
    return result.residuals.pivot(index="time", columns="observable", values="predicted")[list(observables)].to_numpy()


def reported(model, name, settings):
    """The formula for a variable as the suite reports it: a species may be wanted as an amount or a concentration."""
    species = model.getSpecies(name)
    if species is None or model.getCompartment(species.getCompartment()).getSpatialDimensionsAsDouble() == 0:
        return name
    if name in settings["amount"] and not species.getHasOnlySubstanceUnits():
        return f"{name}*{species.getCompartment()}"
    if name in settings["concentration"] and species.getHasOnlySubstanceUnits():
        return f"{name}/{species.getCompartment()}"
    return name


@pytest.mark.parametrize("case", sorted(folder.name for folder in SUITE.glob("0*")))
def test_a_case_is_right_or_refused_by_name(case, tmp_path):
    lines = (SUITE / case / f"{case}-settings.txt").read_text().strip().splitlines()
    settings = {line.split(":")[0]: line.split(":")[1].replace(",", " ").split() for line in lines}
    expected = pd.read_csv(SUITE / case / f"{case}-results.csv").to_numpy(float)
    path = next((SUITE / case).glob(f"{case}-sbml-*.xml"))
    if case in REFUSED:
        with pytest.raises(InputError, match=REFUSED[case]):
            time_course(path, ["t"], expected[:, 0], tmp_path)
        return
    if case == "01811":  # Its last variable is infinite, and no measurement can be scored against that.
        with pytest.raises(InputError, match="'d': a part of it has no finite value"):
            time_course(path, [settings["variables"].pop()], expected[:, 0], tmp_path)
        expected = expected[:, :-1]
    document = read_document(path)
    formulas = [reported(document.getModel(), name, settings) for name in settings["variables"]]
    np.testing.assert_allclose(
        time_course(path, formulas, expected[:, 0], tmp_path),
        expected[:, 1:],
        rtol=float(settings["relative"][0]),
        atol=float(settings["absolute"][0]),
    )


DECAY = 3 * np.exp(-0.25 * np.array([1, 3, 7]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("function_as_condition", [3, 2.3364, 0.85951]),
        ("log_base", np.log10(DECAY)),
        ("log2", np.log2(DECAY)),
        ("negative_base", (DECAY - 5) ** 2),
        ("local_clash", [110.364, 14.936, 0.27356]),
        ("event_parameter_estimated", [2.3364, 1.10364, 0.14936]),
        ("output_parameter_column", 2 * DECAY),
        ("only_time_0", [0.75]),
        ("equal_bounds", DECAY),
    ],
)
def test_petab_problems_that_are_easy_to_misread(name, expected):
    _, values = simulated(FAULTS / name / "problem.yaml")
    np.testing.assert_allclose(values, expected, rtol=5e-5)


def test_a_missing_nominal_value_is_not_made_up(command):
    run = command(f"model={FAULTS / 'no_nominal' / 'problem.yaml'}", "task=evaluate")
    assert "The nominal value of k is unknown" in run.err


@pytest.mark.parametrize("name", ["Armistead_CellDeathDis2024", "Isensee_JCB2018"])
def test_further_published_problems_at_their_nominal_values(name):
    path = reference_file(f"{name}.yaml", f"petab/more/{name}")
    problem, _ = pinnbio.configure(f"model={path}", "task=evaluate")
    score = Objective(problem).score(problem.model.nominal_values()[problem.model.searched])
    values = score.predicted[problem.data.line.argsort()]
    measured = pd.read_csv(path.with_name(f"measurementData_{name}.tsv"), sep="\t")
    published = pd.read_csv(path.with_name(f"simulatedData_{name}.tsv"), sep="\t")
    published["observableId"] = published["observableId"].str.split("__").str[0]  # less the overrides in its name
    keys = ["observableId", "simulationConditionId", "time", "observableParameters"]  # Isensee's rows are reordered
    keys = [key for key in keys if key in measured]
    expected = measured[keys].merge(published.drop_duplicates(keys), on=keys, how="left")["simulation"]
    np.testing.assert_allclose(values, expected, rtol=1e-3)
