"""Reading a run's folder back. Its files are data: nothing in them is executed or resolved."""

import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pinnbio.analysis.findings import Finding, Kind, RunFinding
from pinnbio.analysis.individuals import subject_columns
from pinnbio.analysis.residuals import RESIDUAL_COLUMNS, subject_headers
from pinnbio.analysis.rows import condition_headers, labelled
from pinnbio.analysis.tables import ALWAYS_WRITTEN, COLUMNS
from pinnbio.data.layout import Layout
from pinnbio.data.settings import TableSettings, with_rules_of_its_release
from pinnbio.errors import InputError, command_to_type
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.loading import problem_of
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.run.archive import read_arrays
from pinnbio.run.csv_files import read_written_table
from pinnbio.run.planning import Plan
from pinnbio.run.record import read_record
from pinnbio.schema import Schema
from pinnbio.settings import Settings
from pinnbio.user_files import read_bytes, read_yaml

SomeSchema = TypeVar("SomeSchema", bound=Schema)

WORD_COLUMNS = {  # the columns, of any table, that hold words and not numbers
    *("parameter", "verdict", "source", "unit", "note", "method", "fold", "status", "reason", "route"),
    *("kind", "variable", "observable", "set", "name", "test", "noise", "limit", "function", "prior"),
}


def _finished_record(folder: Path) -> dict[str, Any]:
    """Return run.json, or say why the folder holds no finished fit."""
    record = read_record(folder)
    if record.get("status") == "shard_complete":
        command = command_to_type(merge=folder.parent)
        raise InputError(f"'{folder}' is one shard of a run. Join the shards first: {command}")
    if record.get("status") not in ("complete", "no_answer"):
        raise InputError(f"The run in '{folder}' has not finished. Go on with it: {command_to_type(resume=folder)}")
    if not (folder / "members.csv").exists():
        raise InputError(
            f"'{folder}' holds a run of task={record.get('task')}, and not one fit. Choose a fit's folder."
        )
    return record


def _config(folder: Path) -> dict[str, Any]:
    config = with_rules_of_its_release(read_yaml(folder / "config.yaml"))
    for key in ("data", "starts"):  # A run's own files are the only ones that it can name.
        if config.get(key):
            config[key] = str(folder / Path(str(config[key])).name)
    return config


def _part_of(config: Mapping[str, Any], schema: type[SomeSchema], folder: Path) -> SomeSchema:
    own = {key: config[key] for key in schema.model_fields if key in config}
    return schema.parse(own, str(folder / "config.yaml"))


def _problem(folder: Path, table: TableSettings, sha256: str | None) -> Problem:
    spec = ModelSpec.parse(read_yaml(folder / "model.yaml"), str(folder / "model.yaml"))
    data = Path(table.data or folder / "data.csv")
    if hashlib.sha256(read_bytes(data)).hexdigest() != sha256:
        raise InputError(f"'{data}' has changed since the run, so its results no longer describe it. Fit it again.")
    layout = Layout.of(table)
    return problem_of(spec, layout.read(data, spec), layout)


def _text_columns(name: str, problem: Problem, settings: Settings, labels: Mapping[str, str]) -> set[str]:
    """Return the columns of a table that hold text, even where it looks like numbers."""
    model = problem.model
    own = RESIDUAL_COLUMNS if name == "residuals" else COLUMNS[name]
    text = WORD_COLUMNS.intersection(own)
    text |= {label for label in labels if label not in own}
    text |= {f"each.{label}" for label in labels}
    # These have no conditions, and a parameter may have a condition's name.
    if name not in ("members", "metrics", "draws"):
        text |= set(condition_headers(list(model.labels), own))
    if name == "residuals":
        text |= set(subject_headers(problem).values())
    if name in ("individuals", "individual_curves"):
        text |= set(subject_columns(problem, np.empty(0, dtype=np.intp), own))
    if name == "vpc":
        text |= {"level", "statistic"}
    if name == "contrasts":
        text |= {"level", "against"}
    numeric = {"time", *model.conditions} - set(model.labels)
    if settings.lodo and settings.lodo not in numeric:
        text.add("held_out")
    return text


def _tables(folder: Path, problem: Problem, settings: Settings) -> dict[str, pd.DataFrame]:
    headers = [problem.table.headers[problem.table.column(name, "each")] for name in problem.layout.each]
    labels = dict.fromkeys(headers, "")
    tables = {}
    for name, columns in COLUMNS.items():
        tables[name] = pd.DataFrame(columns=list(labelled(dict.fromkeys(columns), labels)))
        path = folder / f"{name}.csv"
        if name in ALWAYS_WRITTEN or path.exists():
            table = read_written_table(path, _text_columns(name, problem, settings, labels))
            if len(table):
                tables[name] = table
    return tables


def _fitted_groups(problem: Problem, settings: Settings) -> list[Problem]:
    """Plan the run again, on a machine that may lack the GPU that it used."""
    return Plan.of(problem, settings.model_copy(update={"device": "cpu"})).fitted_groups()


def open_run(run_folder: str | Path) -> Result:
    """Return the result that a finished fit wrote to this folder."""
    folder = Path(run_folder).expanduser()
    record = _finished_record(folder)
    config = _config(folder)
    settings = _part_of(config, Settings, folder)
    problem = _problem(folder, _part_of(config, TableSettings, folder), record.get("data_sha256"))
    return Result(
        problem=problem,
        settings=settings,
        device=record.get("device", "cpu"),
        tables=_tables(folder, problem, settings),
        findings=[RunFinding(Finding(Kind.RECORDED, details={"text": note})) for note in record.get("notes", [])],
        networks=read_arrays(folder / "networks.npz"),
        has_answer=record["status"] == "complete",
        fitted_groups=partial(_fitted_groups, problem, settings),
    )
