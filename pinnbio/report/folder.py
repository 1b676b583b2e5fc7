"""The files of a run's folder."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import yaml

from pinnbio.analysis.tables import fold_name
from pinnbio.problem.problem import Problem
from pinnbio.problem.spec import ModelSpec
from pinnbio.report.record import write_file
from pinnbio.report.summary import describe_input, sections
from pinnbio.schema import read_bytes
from pinnbio.settings import Settings
from pinnbio.study import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = ("parameters", "metrics", "members", "predictions", "lodo", "residuals", "ensemble", "history")
OPTIONAL_TABLES = ("dose_response", "snapshots")  # written if they have rows


def write_table(path: Path, table: pd.DataFrame) -> None:
    """A CSV in which no text starts a spreadsheet formula."""
    text = {
        name: table[name].str.replace(r"^(?=[=@]|[-+][^\d])", "'", regex=True)
        for name in table
        if isinstance(table[name].dtype, pd.StringDtype)
    }
    write_file(path, table.assign(**text).to_csv(index=False))


def write_inputs(folder: Path, spec: ModelSpec, problem: Problem | None, config: Settings) -> None:
    """The model as it was used, the files as they were read, and a config that runs them again."""
    settings = {"model": "model.yaml", **config.model_dump(exclude={"model", "bundled"})}
    if problem is not None:
        settings["data"] = f"{'data' if settings['task'] == 'fit' else 'layout'}{problem.table.suffix}"
        write_file(folder / settings["data"], problem.table.content)
    if config.starts is not None:
        settings["starts"] = "starts.csv"
        write_file(folder / "starts.csv", read_bytes(Path(config.starts)))
    for name, content in (("model.yaml", spec.model_dump(exclude_defaults=True)), ("config.yaml", settings)):
        write_file(folder / name, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def _networks(result: Result) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    for number, group in enumerate(result.groups):
        for ensemble in [*group.fits.values(), *group.fold_fits]:
            place = f"{number}/{ensemble.method.name}/{fold_name(ensemble.problem)}"
            for member in filter(lambda member: member.weights, ensemble.members):
                parameters = member.parameters if member.before is None else member.before
                own = {**member.weights, **({} if parameters is None else {"parameters": parameters})}
                arrays |= {f"{place}/{member.seed}/{name}": array for name, array in own.items()}
    np.savez(archive := io.BytesIO(), allow_pickle=False, **arrays)
    return archive.getvalue()


def write_figures(folder: Path, figures: Mapping[str, "Figure"], formats: tuple[str, ...] = ("png",)) -> None:
    for name, figure in figures.items():
        from pinnbio.report.style import legend, render

        (folder / "figures").mkdir(exist_ok=True)
        legend(figure)
        for suffix in formats:
            write_file(folder / "figures" / f"{name}.{suffix}", render(figure, suffix))


def write_results(folder: Path, result: Result, report: bool) -> None:
    write_file(folder / "networks.npz", _networks(result))
    for name in TABLES + OPTIONAL_TABLES:
        if name in TABLES or not getattr(result, name).empty:
            write_table(folder / f"{name}.csv", getattr(result, name))
    if report:
        from pinnbio.report.figures import draw_all
        from pinnbio.report.page import render_page

        figures, spec = draw_all(result), result.problem.model.spec
        write_figures(folder, figures)
        equations = {f"d {name}/dt": state.rate for name, state in spec.states.items()} | spec.definitions
        tables = sections(result) | {"Equations": pd.DataFrame(equations.items(), columns=["name", "formula"])}
        lead = f"{describe_input(result.problem)} To repeat the run, from its folder: pinnbio experiment=config.yaml"
        images = {name.replace("_", " ").capitalize(): folder / "figures" / f"{name}.png" for name in figures}
        write_file(folder / "report.html", render_page(spec.name, lead, result.notes, tables, images))
