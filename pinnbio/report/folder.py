"""The files of a run's folder."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from pinnbio.analysis.tables import fold_name
from pinnbio.problem.problem import Problem
from pinnbio.report.record import write_file
from pinnbio.schema import Schema
from pinnbio.study import Result

TABLES = ("parameters", "metrics", "members", "predictions", "lodo", "residuals", "ensemble", "losses", "dose_response")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """A CSV in which no text starts a spreadsheet formula."""
    text = {
        name: table[name].str.replace(r"^(?=[=@]|[-+][^\d])", "'", regex=True)
        for name in table
        if isinstance(table[name].dtype, pd.StringDtype)
    }
    write_file(path, table.assign(**text).to_csv(index=False))


def write_inputs(folder: Path, problem: Problem, config: Schema) -> None:
    """The table as it was read, the model as it was fitted, and a config that runs the two again."""
    data = f"data{problem.table.suffix}"
    write_file(folder / data, problem.table.content)
    settings = config.model_dump(exclude={"model", "bundled"}) | {"simulated": getattr(config, "is_simulated", False)}
    files = {
        "model.yaml": problem.model.spec.model_dump(exclude_defaults=True),
        "config.yaml": {"model": "model.yaml", **settings, "data": data},
    }
    for name, content in files.items():
        write_file(folder / name, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def _networks(result: Result) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    for ensemble in [*result.fits.values(), *result.fold_fits]:
        for member in filter(lambda member: member.weights, ensemble.members):
            parameters = member.parameters if member.before is None else member.before
            own = {**member.weights, **({} if parameters is None else {"parameters": parameters})}
            arrays |= {
                f"{ensemble.method.name}/{fold_name(member.problem)}/{member.seed}/{k}": v for k, v in own.items()
            }
    np.savez(archive := io.BytesIO(), allow_pickle=False, **arrays)
    return archive.getvalue()


def write_results(folder: Path, result: Result, report: bool, simulated: bool) -> None:
    write_file(folder / "networks.npz", _networks(result))
    for name in TABLES:
        write_table(folder / f"{name}.csv", getattr(result, name))
    if report:
        from pinnbio.report.figures import draw_all
        from pinnbio.report.page import render_page

        figures = draw_all(result, simulated)
        (folder / "figures").mkdir()
        for name, image in figures.items():
            write_file(folder / "figures" / f"{name}.png", image)
        write_file(folder / "report.html", render_page(result, figures, simulated))
