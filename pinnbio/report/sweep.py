"""One table and one figure that compare the jobs of a sweep, from their folders."""

import json
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pinnbio.files import write_file
from pinnbio.report.text import readable
from pinnbio.run.csv_files import write_table

SHOWN = {
    "r2": "R²",
    "accepted": "accepted members",
    "lodo_error": "mean held-out error",
    "ode_mismatch": "ODE mismatch",
}


def _main_row(folder: Path) -> dict[str, object]:
    """The main method's metrics. Over several groups or variables, their medians."""
    if not (folder / "metrics.csv").exists():
        return {"status": "failed"}
    metrics = pd.read_csv(folder / "metrics.csv").loc[:, "method":]
    main = metrics[metrics["method"] == metrics["method"].iloc[0]]
    status = json.loads((folder / "run.json").read_bytes())["status"]
    return {"status": status, **main.to_dict("records")[0]} | (
        main.select_dtypes("number").median().to_dict() if len(main) > 1 else {}
    )


def compare(jobs: Mapping[Path, Mapping[str, str]], draw: bool) -> str:
    """Write the comparison beside the jobs, each given with the values that set it apart. Returns it as text."""
    rows = [{"job": folder.name, **values, **_main_row(folder)} for folder, values in jobs.items()]
    table, first, keys = pd.DataFrame(rows), next(iter(jobs)), max(jobs.values(), key=len)
    write_table(first.parent / "sweep.csv", table)
    if draw:
        write_file(first.parent / "sweep.png", _figure(table, list(keys) or ["job"]))
    columns = dict.fromkeys(["job", *keys, "status", "method", "rmse", *SHOWN, "members", "exploratory"])
    return f"\nComparison\n{readable(table.filter(list(columns))).to_string(index=False)}\n\nResults: {first.parent}"


def _figure(table: pd.DataFrame, keys: list[str]) -> bytes:
    from pinnbio.report.style import COLOURS, panels, plain, render

    labels = [plain(", ".join(map(str, values))) for values in table[keys].to_numpy()]
    shown = [column for column in SHOWN if column in table and table[column].notna().any()]
    figure, all_axes = panels(len(shown), 4, (3.0, 1.2 + 0.3 * len(table)))
    for axes, column in zip(all_axes, shown, strict=True):
        values = table[column].where(table[column] < float("inf"))
        bars = axes.barh(range(len(table)), values, color=table["method"].map(COLOURS).fillna("black"), height=0.6)
        axes.bar_label(bars, fmt="%.3g", padding=2)
        axes.set_yticks(range(len(table)), labels if axes is all_axes[0] else [""] * len(table))
        axes.set(xlabel=SHOWN[column], ylim=(len(table) - 0.5, -0.5))
        axes.margins(x=0.25)
    all_axes[0].set_ylabel(plain(", ".join(keys)))
    return render(figure)
