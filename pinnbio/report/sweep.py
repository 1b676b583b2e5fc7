"""One table and one figure that compare the jobs of a sweep, from their folders."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pinnbio.report.text import readable
from pinnbio.run.csv_files import write_table
from pinnbio.run.record import read_record
from pinnbio.settings import FigureSettings
from pinnbio.user_files import read_yaml

# The metrics in the figure, with their labels.
DRAWN = {
    "r2": "R²",
    "accepted": "accepted members",
    "lodo_error": "mean held-out error",
    "ode_mismatch": "ODE mismatch",
}


def compare(jobs: Mapping[Path, Mapping[str, str]]) -> str:
    """Write the comparison beside the jobs, and return it as text. Each job comes with the values that set it apart."""
    table = pd.DataFrame([{"job": job.name, **values, **_main_metrics(job)} for job, values in jobs.items()])
    folder = next(iter(jobs)).parent
    swept = list(dict.fromkeys(key for values in jobs.values() for key in values))
    write_table(folder / "sweep.csv", table)
    with_reports = [job for job in jobs if (job / "report.html").exists()]
    if with_reports:
        _draw(table, swept or ["job"], with_reports)
    columns = dict.fromkeys(["job", *swept, "status", "method", "rmse", *DRAWN, "members", "exploratory"])
    shown = readable(table.filter(list(columns))).to_string(index=False)
    return f"\nComparison\n{shown}\n\nResults: {folder}"


def _main_metrics(job: Path) -> dict[str, object]:
    """Return a job's status and its main method's metrics, as medians if it has several groups or variables."""
    if not (job / "metrics.csv").exists():
        return {"status": "failed"}
    metrics = pd.read_csv(job / "metrics.csv").loc[:, "method":]  # without the groups' labels
    main = metrics[metrics["method"] == metrics["method"].iloc[0]]
    row = {"status": read_record(job)["status"], **main.to_dict("records")[0]}
    if len(main) > 1:
        row |= main.select_dtypes("number").median().to_dict()
    return row


def _draw(table: pd.DataFrame, swept: list[str], with_reports: list[Path]) -> None:
    """Write the figure beside these jobs, as the first of them writes its own."""
    from pinnbio.report.bars import bar_panels  # Only a sweep with figures waits for matplotlib.
    from pinnbio.report.layout import finish, write_figure
    from pinnbio.report.style import COLOURS, plain

    names = [", ".join(map(str, values)) for values in table[swept].to_numpy()]
    scores = {label: table[name] for name, label in DRAWN.items() if name in table}
    colours = [COLOURS.get(method, "black") for method in table["method"]]
    figure = bar_panels(names, scores, colours)
    figure.axes[0].set_ylabel(plain(", ".join(swept)))
    finish(figure, simulated=any(read_record(job).get("simulated") for job in with_reports))
    config = with_reports[0] / "config.yaml"
    options = FigureSettings.parse(read_yaml(config).get("figures", {}), str(config))
    write_figure(with_reports[0].parent, "sweep", figure, options)
