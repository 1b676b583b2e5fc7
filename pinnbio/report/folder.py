"""Writing the files of a run's folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinnbio.analysis.tables import ALWAYS_WRITTEN
from pinnbio.files import write_file
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.run.archive import write_arrays
from pinnbio.run.csv_files import write_table
from pinnbio.settings import FigureSettings
from pinnbio.user_files import as_yaml, read_bytes

if TYPE_CHECKING:
    from pinnbio.report.page import Page

TASKS_WITHOUT_DATA = ("simulate", "solve", "sensitivity")  # A table only tells them the times and conditions.


def _write_yaml(path: Path, content: Mapping[str, Any]) -> None:
    write_file(path, as_yaml(content))


def write_inputs(folder: Path, spec: ModelSpec | None, problem: Problem | None, settings: dict[str, Any]) -> None:
    """Write the model as it was used, the files as they were read, and a config that runs them again."""
    config = dict(settings)
    if spec is not None:
        _write_yaml(folder / "model.yaml", spec.model_dump(exclude_unset=True, exclude={"records"}))
        config = {"model": "model.yaml", **config}
    if problem is not None:
        stem = "layout" if config["task"] in TASKS_WITHOUT_DATA else "data"
        config["data"] = f"{stem}{problem.table.suffix}"
        write_file(folder / config["data"], problem.table.content)
    if config.get("starts") is not None:
        write_file(folder / "starts.csv", read_bytes(Path(config["starts"])))
        config["starts"] = "starts.csv"
    _write_yaml(folder / "config.yaml", config)


def write_page(folder: Path, page: "Page", options: FigureSettings, stem: str = "report") -> None:
    """Write a page, and each of its figures in every format that was asked for."""
    from pinnbio.report.layout import finish, render, write_figure  # Only a run with figures waits for matplotlib.
    from pinnbio.report.page import Picture, render_page
    from pinnbio.report.style import SCREEN_DPI

    pictures = {}
    for plot in page.plots:
        parts = finish(plot.figure, page.simulated)
        files = write_figure(folder / "figures", plot.name, plot.figure, options)
        suits_page = "png" in files and options.dpi == SCREEN_DPI
        png = files["png"] if suits_page else render(plot.figure, "png", SCREEN_DPI)
        pictures[plot.name] = Picture(png, vars(parts))
    write_file(folder / f"{stem}.html", render_page(page, pictures))


def write_results(folder: Path, result: Result, report: bool) -> None:
    for name, table in result.tables.items():
        if name in ALWAYS_WRITTEN or not table.empty:
            write_table(folder / f"{name}.csv", table)
    write_arrays(folder / "networks.npz", result.networks)
    if report:
        from pinnbio.report.run_page import run_page

        write_page(folder, run_page(result), result.settings.figures)
