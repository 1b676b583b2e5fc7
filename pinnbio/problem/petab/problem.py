"""A PEtab problem of format 1 as a model file and a long table."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from pinnbio.data.layout import names_in
from pinnbio.data.table import Table, parse_table
from pinnbio.model.sbml.document import Sbml
from pinnbio.model.spec import ModelSpec
from pinnbio.model.tokens import names_used
from pinnbio.problem.petab.conditions import Conditions
from pinnbio.problem.petab.files import Files, read_files
from pinnbio.problem.petab.observables import SD_COLUMN, Observables
from pinnbio.problem.petab.parameters import parameters_and_constants


def _sections(files: Files, sbml: Sbml, conditions: Conditions, observables: Observables) -> dict[str, Any]:
    """Return the sections of the model file that are not empty."""
    listed = {sbml.names.plain(identifier): row for identifier, row in files.parameters.items()}
    parameters, constants = parameters_and_constants(listed)
    sections = sbml.content({*listed, *conditions.columns}, conditions.values)
    sections["constants"].update(constants)
    if conditions.resets:
        sections["events"] = [{"time": "0", "set": sbml.as_states(conditions.resets)}, *sections["events"]]
    sections.update(
        parameters=parameters,
        observables=observables.section,
        conditions=list(conditions.columns),
        levels=conditions.levels,
        equilibrate=conditions.equilibrate,
    )
    return {key: section for key, section in sections.items() if section}


def _long_table(files: Files, conditions: Conditions, observables: Observables) -> pd.DataFrame:
    columns = {
        "time": [row["time"] for row in files.measurements],
        **conditions.columns,
        "variable": observables.labels,
        "value": [row["measurement"] for row in files.measurements],
    }
    if not all(map(math.isnan, observables.sds)):
        columns[SD_COLUMN] = observables.sds
    return pd.DataFrame(columns)


@lru_cache(maxsize=1)
def _converted(path: Path) -> tuple[ModelSpec, Table]:
    files = read_files(path)
    sbml = Sbml(files.sbml, outside=files.parameters)
    observables = Observables(files, sbml)
    formulas = [entry.get(key, "") for entry in observables.section.values() for key in ("value", "sd_formula")]
    conditions = Conditions(files, sbml, {name for formula in formulas for name in names_used(formula)})

    name = path.parent.resolve().name if path.stem == "problem" else path.stem
    sections = _sections(files, sbml, conditions, observables)
    spec = ModelSpec.parse({"name": name, "initial_time": 0, **sections}, str(path))
    text = _long_table(files, conditions, observables).to_csv(index=False)
    return spec, parse_table(text.encode(), "its measurement table", names_in(spec))


def converted_model(path: Path) -> ModelSpec:
    """Convert the problem, and return its model."""
    _converted.cache_clear()  # the files may have changed
    spec, _ = _converted(path)
    return spec


def converted_table(path: Path) -> Table:
    """Return the measurements of the problem that `converted_model` converted."""
    _, table = _converted(path)
    return table
