"""A run in words and small tables, for the terminal and the page. Tables hold text, and come by their titles."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pinnbio.analysis.lodo import mean_errors
from pinnbio.errors import listed
from pinnbio.problem.problem import Problem
from pinnbio.report.findings import notes
from pinnbio.report.text import cell, counted, readable, wrapped
from pinnbio.result import Result

FLAGS = {"pattern": "lack of fit", "size": "residuals too large", "outlier": "outlier"}
MOST_NOTES = 40  # in the terminal


def describe_input(problem: Problem) -> str:
    data, model, account, table = problem.data, problem.model, problem.account, problem.table
    source = "SIMULATED data" if problem.simulated else table.origin.replace("\\", "/").rsplit("/", 1)[-1]
    experiments = f" in {counted(len(data.experiments), 'experiment')} ({listed(model.conditions)})" * bool(
        model.conditions
    )
    first, last = data.time.min(), data.time.max()
    times = f"at time {first:g}" if first == last else f"from time {first:g} to {last:g}"
    unit = f" ({model.spec.time_unit or 'days'})" * bool(account.origin or model.spec.time_unit)
    sentences = [
        f"Model {model.spec.name}, {source}: {counted(problem.account.rows, 'row')} with "
        f"{counted(len(data), 'measurement')} of {listed(model.observables)}{experiments}, {times}{unit}.",
        f"Initial values hold at time {model.initial_time:g}{f', which is {account.origin}' * bool(account.origin)}.",
    ]
    if problem.layout.each:
        columns = [table.column(name, "each") for name in problem.layout.each]
        count = len(table.cells.loc[data.line, columns].drop_duplicates()) + len(account.unmeasured)
        sentences.append(f"There are {count} groups ({listed(problem.layout.each)}).")
    if hidden := np.count_nonzero(data.censoring):
        sentences.append(f"Beyond a detection limit: {hidden}.")
    if problem.inputs is not None:
        sentences.append(f"The input {listed(list(model.spec.inputs))} has {counted(len(problem.inputs), 'value')}.")
    if left_out := [f"{count} ({reason})" for reason, count in account.left_out.items()]:
        sentences.append(f"Left out: {listed(left_out)}.")
    return " ".join(sentences)


def verdict(result: Result) -> Iterator[str]:
    if not result.has_answer:
        yield "There is no answer: no member was accepted."
        return
    grouped, r2, table = bool(result.problem.layout.each), result.answer_rows("metrics")["r2"], result.parameters
    if grouped:
        yield f"{len(r2)} groups have an answer."
    if np.isfinite(r2.median()):
        whose = "the median group's" if grouped else "the"
        yield f"The model explains {max(r2.median(), 0):.1%} of the variation in {whose} data."
    checks = result.diagnostics[result.diagnostics["test"] != "outlier"]
    if len(failed := checks[checks["verdict"] == "flagged"]):
        where = f" in {len(failed.iloc[:, : len(result.problem.layout.each)].drop_duplicates())} groups" * grouped
        yield f"It does not fit{where}: the residuals are not the noise that it assumes."
    elif (checks["verdict"] == "passed").any():
        yield "The residuals show no lack of fit."
    share = (table["verdict"] == "identified").groupby(table["parameter"], sort=False).mean()
    for names, words in (
        (share.index[share >= 0.9], "determine"),
        (share.index[share < 0.9], "do not always determine" if grouped else "do not determine"),
    ):
        if len(names) and (table["verdict"] != "").any():
            where = " in nine groups of ten or more" * (grouped and words == "determine")
            yield f"The data {words} {listed(list(names), 12)}{where}."


def estimates(result: Result) -> dict[str, pd.DataFrame]:
    table, intervals = result.parameters, result.settings.intervals
    if table.empty:
        return {}
    if not result.problem.layout.each:
        shown, source = readable(table.drop(columns="source"), 6), table["source"].iloc[0]
        title = "The model file's values" if source == "evaluate" else f"Estimates from {source}"
        return {
            title + f", with 95% {intervals} limits" * (intervals != "none"): shown.loc[
                :, ~shown.isin(["", "-"] * (intervals == "none") + [""]).all()
            ]
        }
    determined = table.assign(estimate=result.determined["estimate"])  # and empty in the other rows
    summary = determined.groupby("parameter", sort=False).agg(
        median=("estimate", "median"),
        least=("estimate", "min"),
        most=("estimate", "max"),
        identified=("verdict", lambda verdicts: f"{(verdicts == 'identified').sum()}/{len(verdicts)}"),
        unit=("unit", "first"),
    )
    return {
        "Estimates across the groups that determine them": readable(
            summary.reset_index().drop(columns=["identified"] * (intervals == "none")), 6
        )
    }


def methods(result: Result) -> dict[str, pd.DataFrame]:
    by_method = result.metrics.groupby("method", sort=False)
    metrics = (
        result.without_flat_groups(result.metrics)
        .groupby("method", sort=False)[
            [name for name in ("r2", "rmse", "test_rmse", "nll", "ode_mismatch") if name in result.metrics]
        ]
        .median()
    )
    metrics["nll"] = metrics["nll"].map(lambda value: cell(round(value, 4), 9))
    totals = by_method[["accepted", "members", "seconds"]].sum()
    metrics["accepted"] = totals["accepted"].astype(str) + "/" + totals["members"].astype(str)
    metrics["seconds"] = totals["seconds"].round(1)
    return {"Fit, as medians over the groups" if result.problem.layout.each else "Fit": readable(metrics.reset_index())}


def held_out(result: Result) -> dict[str, pd.DataFrame]:
    if result.lodo.empty:
        return {}
    levels = listed([cell(level, 6) for level in sorted(result.lodo["held_out"][result.lodo["compared"]].unique())], 6)
    errors = mean_errors(result.lodo).rename_axis(index=None, columns=None)
    errors.insert(0, "method", errors.index, allow_duplicates=True)
    return {f"Mean absolute error on held-out {result.settings.lodo} = {levels}": readable(errors, 3)}


def checks(result: Result) -> dict[str, pd.DataFrame]:
    table = result.diagnostics
    if result.problem.layout.each and len(table):
        table = (
            pd.crosstab([table["test"], table["observable"]], table["verdict"]).rename_axis(columns=None).reset_index()
        )
    return {"Tests of the residuals": readable(table, 3)} if len(table) else {}


def describe_result(result: Result) -> str:
    tables = estimates(result) | methods(result) | held_out(result)
    parts = [f"{title}\n{table.to_string(index=False)}" for title, table in tables.items()]
    if lines := notes(result):
        rest = [f"{len(lines) - MOST_NOTES} more notes are in run.json."] * (len(lines) > MOST_NOTES)
        parts.append("\n".join(["What to distrust", *(wrapped(note, "- ") for note in [*lines[:MOST_NOTES], *rest])]))
    return "\n\n".join(parts)
