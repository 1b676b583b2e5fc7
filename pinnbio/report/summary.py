"""A run in words and small tables, for the terminal and the page."""

import shutil
import textwrap

import pandas as pd

from pinnbio.analysis.lodo import mean_errors
from pinnbio.analysis.notes import listed
from pinnbio.problem.problem import Problem
from pinnbio.study import Result


def readable(table: pd.DataFrame, digits: int = 4) -> pd.DataFrame:
    """The table as text, with a dash for what is missing."""

    def show(cell: object) -> str:
        return "-" if pd.isna([cell])[0] else f"{cell:.{digits}g}" if isinstance(cell, float) else str(cell)

    return table.astype(object).map(show)


def describe_input(problem: Problem, simulated: bool) -> str:
    data, model = problem.data, problem.model
    origin = "SIMULATED data" if simulated else problem.table.origin.replace("\\", "/").rsplit("/", 1)[-1]
    experiments = f" in {len(data.experiments)} experiments ({listed(model.conditions)})" if model.conditions else ""
    first, last = data.time.min(), data.time.max()
    times = f"at time {first:g}" if first == last else f"from time {first:g} to {last:g}"
    text = (
        f"Model {model.spec.name}, {origin}: {len(data)} measurements of {listed(model.observables)}{experiments}, "
        f"{times}. Initial values hold at time {model.initial_time:g}."
    )
    left_out = [f"{count} ({reason})" for reason, count in problem.left_out.items()]
    return text + (f" Left out: {listed(left_out)}." if left_out else "")


def sections(result: Result) -> dict[str, pd.DataFrame]:
    """The headline tables, as text, by title."""
    tables = {}
    if not result.parameters.empty:
        estimates = result.parameters.drop(columns="source")
        estimates = estimates.loc[:, (estimates != "").any()]
        tables[f"Estimates from {result.parameters['source'].iloc[0]}, with 95% limits"] = readable(estimates, 6)
    metrics = result.metrics.assign(seconds=result.metrics["seconds"].round(1))
    metrics["accepted"] = [f"{accepted}/{members}" for accepted, members in metrics[["accepted", "members"]].to_numpy()]
    tables["Fit"] = readable(metrics[["method", "r2", "rmse", "nll", "accepted", "ode_mismatch", "seconds"]])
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
