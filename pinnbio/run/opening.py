"""Reading a run's folder back. Its files are data: nothing in them is executed or resolved."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from pinnbio.analysis.rows import condition_headers, labelled
from pinnbio.analysis.tables import COLUMNS, RESIDUAL_COLUMNS
from pinnbio.data.layout import Layout
from pinnbio.data.settings import TableSettings
from pinnbio.errors import InputError
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.loading import problem_of
from pinnbio.problem.problem import Problem
from pinnbio.report.folder import FORMULA, TABLES
from pinnbio.result import Result
from pinnbio.run.record import read_record
from pinnbio.schema import read_bytes, read_yaml
from pinnbio.settings import Settings

TEXT = "parameter verdict source unit note method fold status reason "  # the columns that hold words
TEXT += "kind variable observable set name test noise limit function"


def _read(path: Path, text: Sequence[str]) -> pd.DataFrame:
    try:
        headers = pd.read_csv(path, nrows=0).columns.str.replace(f"^'(?={FORMULA})", "", regex=True)
        words = [name for name in headers if name in text]
        numbers = {name: [""] for name in headers if name not in text}
        table = pd.read_csv(
            path,
            names=headers,
            header=0,
            dtype=dict.fromkeys(words, str),
            keep_default_na=False,
            na_values=numbers,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"'{path}' cannot be read ({error}). Restore it, or repeat the run.") from None
    return table.assign(**{name: table[name].str.replace(f"^'(?={FORMULA})", "", regex=True) for name in words})


def _tables(folder: Path, problem: Problem, settings: Settings) -> dict[str, pd.DataFrame]:
    model, tables = problem.model, {}
    labels = {problem.table.headers[problem.table.column(name, "each")]: "" for name in problem.layout.each}
    for name, columns in COLUMNS.items():
        empty = pd.DataFrame(columns=list(labelled(dict.fromkeys(columns), labels)))
        own = RESIDUAL_COLUMNS if name == "residuals" else columns
        text = [*(column for column in own if column in TEXT.split()), *labels, *(f"each.{label}" for label in labels)]
        text = [column for column in text if column in TEXT.split() or column not in own]
        text += condition_headers(list(model.labels), own) * (name not in ("members", "metrics"))
        text += ["held_out"] * bool(
            settings.lodo and settings.lodo != "time" and settings.lodo not in set(model.conditions) - set(model.labels)
        )
        table = _read(folder / f"{name}.csv", text) if name in TABLES or (folder / f"{name}.csv").exists() else empty
        tables[name] = table if len(table) else empty
    return tables


def _networks(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, BadZipFile, EOFError, TypeError):
        raise InputError(f"'{path}' is not an archive of plain arrays. Restore it, or repeat the run.") from None


def load(run_folder: str | Path) -> Result:
    """The result that a finished fit wrote to this folder."""
    folder = Path(run_folder).expanduser()
    record = read_record(folder)
    if record.get("status") == "shard_complete":
        raise InputError(f"'{folder}' is one shard of a run. Join the shards first: pinnbio merge='{folder.parent}'")
    if record.get("status") not in ("complete", "no_answer"):
        raise InputError(f"The run in '{folder}' has not finished. Go on with it: pinnbio resume='{folder}'")
    if not (folder / "members.csv").exists():
        raise InputError(
            f"'{folder}' holds a run of task={record.get('task')}, and not one fit. Choose a fit's folder."
        )
    config, origin = read_yaml(folder / "config.yaml"), str(folder / "config.yaml")
    # A run's own files are the only ones that it can name.
    config |= {key: str(folder / Path(str(config[key])).name) for key in ("data", "starts") if config.get(key)}
    settings, table = (
        one.parse({key: config[key] for key in one.model_fields if key in config}, origin)
        for one in (Settings, TableSettings)
    )
    assert isinstance(settings, Settings) and isinstance(table, TableSettings)
    spec = ModelSpec.parse(read_yaml(folder / "model.yaml"), str(folder / "model.yaml"))
    if hashlib.sha256(read_bytes(data := Path(table.data or folder / "data.csv"))).hexdigest() != record.get(
        "data_sha256"
    ):
        raise InputError(f"'{data}' has changed since the run, so its results no longer describe it. Fit it again.")
    layout = Layout.of(table)
    problem = problem_of(spec, layout.read(data, spec), layout)
    tables, networks = _tables(folder, problem, settings), _networks(folder / "networks.npz")
    return Result(
        problem,
        settings,
        record.get("device", "cpu"),
        tables,
        record.get("notes", []),
        networks,
        record["status"] == "complete",
    )
