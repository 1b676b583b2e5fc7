"""A run in words and small tables, for the terminal and the page."""

import shutil
import textwrap

import pandas as pd

from pinnbio.analysis.lodo import mean_errors
from pinnbio.analysis.notes import listed
from pinnbio.problem.groups import split
from pinnbio.problem.problem import Problem
from pinnbio.study import Result


def readable(table: pd.DataFrame, digits: int = 4) -> pd.DataFrame:
    """The table as text, with a dash for what is missing."""

    def show(cell: object) -> str:
        return "-" if pd.isna([cell])[0] else f"{cell:.{digits}g}" if isinstance(cell, float) else str(cell)

    return table.astype(object).map(show)


def describe_input(problem: Problem) -> str:
    data, model = problem.data, problem.model
    origin = "SIMULATED data" if problem.simulated else problem.table.origin.replace("\\", "/").rsplit("/", 1)[-1]
    experiments = f" in {len(data.experiments)} experiments ({listed(model.conditions)})" if model.conditions else ""
    first, last = data.time.min(), data.time.max()
    times = f"at time {first:g}" if first == last else f"from time {first:g} to {last:g}"
    count = f"{len(data)} measurement" + "s" * (len(data) > 1)
    text = (
        f"Model {model.spec.name}, {origin}: {count} of {listed(model.observables)}{experiments}, "
        f"{times}. Initial values hold at time {model.initial_time:g}."
    )
    if problem.layout.each:
        text += f" There are {len(split(problem))} groups ({listed(problem.layout.each)})."
    left_out = [f"{count} ({reason})" for reason, count in problem.left_out.items()]
    return text + (f" Left out: {listed(left_out)}." if left_out else "")


def _estimates(result: Result) -> tuple[str, pd.DataFrame]:
    table = result.parameters
    if not result.problem.layout.each:
        shown = table.drop(columns="source")
        return f"Estimates from {table['source'].iloc[0]}, with 95% limits", shown.loc[:, (shown != "").any()]
    summary = table.groupby("parameter", sort=False).agg(
        median=("estimate", "median"),
        least=("estimate", "min"),
        most=("estimate", "max"),
        identified=("verdict", lambda verdicts: f"{(verdicts == 'identified').sum()}/{len(verdicts)}"),
        unit=("unit", "first"),
    )
    unjudged = ["identified"] if result.settings.intervals == "none" else []
    return "Estimates across the groups", summary.reset_index().drop(columns=unjudged)


def sections(result: Result) -> dict[str, pd.DataFrame]:
    """The headline tables, as text, by title."""
    tables = {}
    if not result.parameters.empty:
        title, estimates = _estimates(result)
        tables[title] = readable(estimates, 6)
    by_method = result.metrics.groupby("method", sort=False)
    metrics = by_method[
        [name for name in ("r2", "rmse", "test_rmse", "nll", "ode_mismatch") if name in result.metrics]
    ].median()
    totals = by_method[["accepted", "members", "seconds"]].sum()
    metrics["accepted"] = totals["accepted"].astype(str) + "/" + totals["members"].astype(str)
    metrics["seconds"] = totals["seconds"].round(1)
    tables["Fit, as medians over the groups" if result.problem.layout.each else "Fit"] = readable(metrics.reset_index())
    if not result.lodo.empty:
        levels = listed([f"{level:g}" for level in result.lodo["held_out"][result.lodo["compared"]].unique()])
        errors = mean_errors(result.lodo).rename_axis(index=None, columns=None)
        errors.insert(0, "method", errors.index, allow_duplicates=True)
        tables[f"Mean absolute error on held-out {result.settings.lodo} = {levels}"] = readable(errors, 3)
    return tables


def describe_result(result: Result) -> str:
    width = min(shutil.get_terminal_size((120, 24)).columns, 120)
    parts = [f"{title}\n{table.to_string(index=False)}" for title, table in sections(result).items()]
    if result.notes:
        lines = [textwrap.fill(note, width, initial_indent="- ", subsequent_indent="  ") for note in result.notes]
        parts.append("\n".join(["What to distrust", *lines]))
    return "\n\n".join(parts)
