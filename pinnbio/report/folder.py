"""Writing the files of a run's folder."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import yaml

from pinnbio.model.spec import ModelSpec
from pinnbio.parallel import parallel_map
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.run.record import write_file, written_whole
from pinnbio.schema import read_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These are written even if they are empty.
TABLES = ("parameters", "metrics", "members", "predictions", "lodo", "residuals", "ensemble", "history")
MANY_CELLS, TOO_MANY_CELLS = 1e6, 2e7  # for workers to write, each of which copies the memory of the text that it reads
FORMULA = r"'*(?:[=@]|[-+][^\d]|[-+]\d.*[^\d.eE+-])"  # the start of text that a spreadsheet would calculate


def write_table(path: Path, table: pd.DataFrame) -> None:
    """A CSV in which no text starts a spreadsheet formula."""

    def quoted(text: pd.Series) -> pd.Series:
        risky = (distinct := text.dropna().drop_duplicates())[distinct.str.match(FORMULA)]
        return text.mask(text.isin(risky), "'" + text) if len(risky) else text

    text = {name: quoted(table[name]) for name in table if isinstance(table[name].dtype, pd.StringDtype)}
    with written_whole(path) as partial:
        table.assign(**text).to_csv(partial, index=False, header=list(quoted(pd.Series(table.columns, dtype=str))))


def write_inputs(folder: Path, spec: ModelSpec | None, problem: Problem | None, settings: dict[str, Any]) -> None:
    """The model as it was used, the files as they were read, and a config that runs them again."""
    files: dict[str, Any] = {}
    if spec is not None:
        settings, files["model.yaml"] = {"model": "model.yaml", **settings}, spec.model_dump(exclude_unset=True)
    if problem is not None:
        fitted = settings["task"] not in ("simulate", "solve", "sensitivity")
        settings["data"] = f"{'data' if fitted else 'layout'}{problem.table.suffix}"
        write_file(folder / settings["data"], problem.table.content)
    if settings.get("starts") is not None:
        write_file(folder / "starts.csv", read_bytes(Path(settings["starts"])))
        settings["starts"] = "starts.csv"
    for name, content in (files | {"config.yaml": settings}).items():
        write_file(folder / name, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def write_figures(folder: Path, figures: Mapping[str, "Figure"], formats: tuple[str, ...] = ("png",)) -> None:
    def write(name: str) -> None:
        from pinnbio.report.style import legend, render

        legend(figures[name])
        for suffix in formats:
            write_file(folder / "figures" / f"{name}.{suffix}", render(figures[name], suffix))

    if figures:
        (folder / "figures").mkdir(exist_ok=True)
        list(parallel_map(write, list(figures), heavy=True))


def write_results(folder: Path, result: Result, report: bool) -> None:
    def write(name: str) -> None:
        if name == "networks":
            np.savez(archive := io.BytesIO(), allow_pickle=False, **result.networks)
            write_file(folder / "networks.npz", archive.getvalue())
        else:
            write_table(folder / f"{name}.csv", result.tables[name])

    sizes = {name: table.size for name, table in result.tables.items() if name in TABLES or not table.empty}
    sizes["networks"] = 50 * len(result.networks)  # about as slow as so many cells
    cells, names = sum(sizes.values()), sorted(sizes, key=lambda name: -sizes[name])
    list(map(write, names) if cells > TOO_MANY_CELLS else parallel_map(write, names, heavy=cells > MANY_CELLS))
    if report:
        from pinnbio.report.figures import draw_all
        from pinnbio.report.run_page import run_page

        write_figures(folder, figures := draw_all(result))
        write_file(
            folder / "report.html", run_page(result, {name: folder / "figures" / f"{name}.png" for name in figures})
        )
