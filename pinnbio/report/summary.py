"""A fit in words and small tables, for the terminal and the page.

The tables hold text. Each function returns them by their titles, and returns none if it has nothing to show.
"""

from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from pinnbio.analysis.lodo import mean_errors
from pinnbio.errors import listed
from pinnbio.problem.problem import Problem
from pinnbio.report.findings import first_notes
from pinnbio.report.judgement import NEARLY_ALWAYS, judge
from pinnbio.report.older import with_later_columns
from pinnbio.report.population_text import population_sentences, shrinkage_cells, with_fit_named
from pinnbio.report.posterior_tables import posterior_tables
from pinnbio.report.text import MISSING, cell, counted, readable, wrapped
from pinnbio.report.words import in_words
from pinnbio.result import Result

Tables = dict[str, pd.DataFrame]

MOST_NOTES = 40  # in the terminal: about one screen
MOST_PARAMETERS = 12  # named in one sentence
MOST_CONTRASTS = 40  # in one table
MOST_LEVELS = 6  # named in one title
PRINTED_DIGITS = 6


def title(problem: Problem) -> str:
    """Return the model's name, which says so if the data are simulated."""
    name = problem.model.spec.name
    return f"{name} (simulated data)" if problem.simulated else name


def describe_input(problem: Problem) -> str:
    """Say what was read from the table, and what was left out."""
    model = problem.model
    account = problem.account
    origin = f", which is {account.origin}" if account.origin else ""
    sentences = [_describe_measurements(problem)]
    if model.states:
        sentences.append(f"Initial values hold at time {model.initial_time:g}{origin}.")
    if problem.layout.each:
        sentences.append(f"There are {_group_count(problem)} groups ({listed(problem.layout.each)}).")
    censored = np.count_nonzero(problem.data.censoring)
    if censored:
        sentences.append(f"Beyond a detection limit: {censored}.")
    if problem.doses is not None:
        sentences.append(f"The table gives the doses, in {counted(len(problem.doses), 'record')}.")
    if problem.inputs is not None:
        sentences.append(f"The input {listed(list(model.spec.inputs))} has {counted(len(problem.inputs), 'value')}.")
    if account.left_out:
        reasons = [f"{count} ({reason})" for reason, count in account.left_out.items()]
        sentences.append(f"Left out: {listed(reasons)}.")
    return " ".join(sentences)


def _describe_measurements(problem: Problem) -> str:
    data = problem.data
    model = problem.model
    # A Windows path takes both kinds of slash, so this finds the name whichever system the run was made on.
    source = "SIMULATED data" if problem.simulated else PureWindowsPath(problem.table.origin).name
    rows = counted(problem.account.rows, "row")
    measurements = f"{counted(len(data), 'measurement')} of {listed(model.observables)}"
    if problem.layout.is_population:
        measurements += f" from {counted(len(np.unique(data.subject)), 'subject')}"
    elif model.conditions:
        measurements += f" in {counted(len(data.experiments), 'experiment')} ({listed(model.conditions)})"
    if model.spec.is_timeless:
        return f"Model {model.spec.name}, {source}: {rows} with {measurements}."

    first = data.time.min()
    last = data.time.max()
    times = f"at time {first:g}" if first == last else f"from time {first:g} to {last:g}"
    if model.spec.time_unit:
        times += f" ({model.spec.time_unit})"
    elif problem.account.origin:
        times += " (days)"
    return f"Model {model.spec.name}, {source}: {rows} with {measurements}, {times}."


def _group_count(problem: Problem) -> int:
    table = problem.table
    columns = [table.column(name, "each") for name in problem.layout.each]
    measured = table.cells.loc[problem.data.line, columns].drop_duplicates()
    return len(measured) + len(problem.account.unmeasured)


def verdict(result: Result) -> list[str]:
    """Return the sentences that bear the judgement out: how well the model fits, and what the data determine."""
    if not result.has_answer:
        return []
    return [
        *population_sentences(result),
        *_variation_explained(result),
        *_lack_of_fit(result),
        *_what_is_determined(result),
    ]


def _variation_explained(result: Result) -> list[str]:
    answered = result.answer_rows("metrics")
    r2 = result.without_flat_groups(answered)["r2"]
    sentences = []
    whose = "the"
    if result.problem.layout.each:
        sentences.append(f"{len(answered)} groups have an answer.")
        if len(r2) < len(answered):
            sentences.append(f"Nothing changed in {len(answered) - len(r2)} of them, which stay out of the medians.")
        whose = "the median group's"
    if np.isfinite(r2.median()):
        sentences.append(f"The model explains {max(r2.median(), 0):.1%} of the variation in {whose} data.")
    return sentences


def _lack_of_fit(result: Result) -> list[str]:
    tests = result.diagnostics[result.diagnostics["test"] != "outlier"]
    failed = tests[tests["verdict"] == "flagged"]
    if len(failed):
        label_count = len(result.problem.layout.each)
        where = ""
        if label_count:
            where = f" in {counted(len(failed.iloc[:, :label_count].drop_duplicates()), 'group')}"
        return [f"It does not fit{where}: the residuals are not the noise that it assumes."]
    if (tests["verdict"] == "passed").any():
        return ["The residuals show no lack of fit."]
    return []


def _what_is_determined(result: Result) -> list[str]:
    table = result.without_flat_groups(result.parameters[result.parameters["verdict"] != ""])
    unfinished = listed(list(table["parameter"][table["verdict"] == "unfinished"].unique()), MOST_PARAMETERS)
    table = table[table["verdict"] != "unfinished"]
    share = (table["verdict"] == "identified").groupby(table["parameter"], sort=False).mean()
    determined = listed(list(share.index[share >= NEARLY_ALWAYS]), MOST_PARAMETERS)
    undetermined = listed(list(share.index[share < NEARLY_ALWAYS]), MOST_PARAMETERS)
    has_groups = bool(result.problem.layout.each)
    sentences = []
    if determined:
        where = f" in at least {NEARLY_ALWAYS:.0%} of the groups" if has_groups else ""
        sentences.append(f"The data determine {determined}{where}.")
    if undetermined:
        verb = "do not always determine" if has_groups else "do not determine"
        sentences.append(f"The data {verb} {undetermined}.")
    if unfinished:
        where = " in some groups" if has_groups else ""
        sentences.append(f"The search for the limits of {unfinished} did not finish{where}.")
    return sentences


def estimates(result: Result, digits: int = PRINTED_DIGITS) -> Tables:
    """Return the estimates of a single fit, or their medians and ranges across the groups."""
    if result.parameters.empty:
        return {}
    if result.problem.layout.each:
        return _estimates_across_groups(result, digits)

    intervals = result.settings.intervals
    source = result.parameters["source"].iloc[0]
    title = "The model file's values" if source == "evaluate" else f"Estimates from {source}"
    if result.problem.layout.is_population and source != "evaluate":
        title = "The population's estimates"
    blanks = [""]
    if intervals == "none":
        blanks.append(MISSING)
    elif not result.draws.empty:
        title = "Posterior medians, with their SDs and 95% limits"
    else:
        title += f", with 95% {intervals} limits"
    table = readable(in_words(result.parameters.drop(columns="source"), "verdict", "note"), digits)
    if "shrinkage" in table:
        table["shrinkage"] = shrinkage_cells(result.parameters)
    is_blank = table.isin(blanks).all()
    return {title: table.loc[:, ~is_blank]}


def _estimates_across_groups(result: Result, digits: int) -> Tables:
    """Sum each parameter up over the groups that determine it. In the others, its estimate could be anything."""
    table = result.parameters
    has_verdicts = result.settings.intervals != "none"
    is_identified = table["verdict"] == "identified"
    values = result.determined["estimate"]  # which leaves the other rows empty

    by_parameter = table.assign(value=values, identified=is_identified).groupby("parameter", sort=False)
    summary = by_parameter["value"].agg(median="median", least="min", most="max")
    if has_verdicts:
        summary["determined"] = _out_of(by_parameter["identified"].sum(), by_parameter.size())
    summary["unit"] = by_parameter["unit"].first()
    return {"Estimates across the groups that determine them": readable(summary.reset_index(), digits)}


def contrasts(result: Result) -> Tables:
    """Return each level of `per` compared with the first. With `each`, they are only in contrasts.csv."""
    table = result.contrasts
    if table.empty or result.problem.layout.each:
        return {}
    title = "Each level against the first, with 95% limits"
    if table["parameter"].duplicated().any() and result.settings.intervals != "posterior":
        title += " (corrected, like p, for the number of levels)"
    if len(table) > MOST_CONTRASTS:
        title += f": the {MOST_CONTRASTS} clearest of {len(table)} in contrasts.csv"
        table = table.sort_values("p", kind="stable")[:MOST_CONTRASTS].sort_index()
    return {title: readable(table)}


def _out_of(counts: pd.Series, totals: pd.Series) -> pd.Series:
    return counts.astype(str) + "/" + totals.astype(str)


def methods(result: Result) -> Tables:
    """Return how well each method fits, and what it cost."""
    by_method = result.metrics.groupby("method", sort=False)
    columns = [name for name in ("r2", "rmse", "test_rmse", "nll", "ode_mismatch") if name in result.metrics]
    table = result.without_flat_groups(result.metrics).groupby("method", sort=False)[columns].median()
    # Likelihoods are compared by their differences, so they keep four decimals however large they are.
    table["nll"] = [cell(round(nll, 4), digits=9) for nll in table["nll"]]
    table["accepted"] = _out_of(by_method["accepted"].sum(), by_method["members"].sum())
    table["seconds"] = by_method["seconds"].sum().round(1)
    title = "Fit, as medians over the groups" if result.problem.layout.each else "Fit"
    return {title: with_fit_named(result, readable(table.reset_index()))}


def held_out(result: Result) -> Tables:
    """Return each method's mean error in cross-validation, with a column for each observable."""
    lodo = result.lodo
    if lodo.empty:
        return {}
    levels = [cell(level, 6) for level in sorted(lodo["held_out"][lodo["compared"]].unique())]
    errors = mean_errors(lodo).rename_axis(index=None, columns=None)
    errors.insert(0, "method", errors.index, allow_duplicates=True)  # an observable may be called that too
    title = f"Mean absolute error on held-out {result.settings.lodo} = {listed(levels, MOST_LEVELS)}"
    return {title: with_fit_named(result, readable(errors, 3))}


def checks(result: Result) -> Tables:
    """Return the tests of the residuals or, for groups, how many had each verdict."""
    if result.diagnostics.empty:
        return {}
    table = in_words(result.diagnostics, "test", "verdict")
    if result.problem.layout.each:
        counts = pd.crosstab([table["test"], table["observable"]], table["verdict"])
        table = counts.rename_axis(columns=None).reset_index()
    return {"Tests of the residuals": readable(table, 3)}


def describe_result(result: Result) -> str:
    """Return what the terminal shows of a finished fit."""
    result = with_later_columns(result)
    tables = estimates(result) | posterior_tables(result) | contrasts(result) | methods(result) | held_out(result)
    paragraphs = [wrapped(" ".join([judge(result).sentence, *population_sentences(result)]))]
    paragraphs += [f"{title}\n{table.to_string(index=False)}" for title, table in tables.items()]
    shown = first_notes(result, MOST_NOTES)
    if shown:
        bullets = [wrapped(note, "- ") for note in shown]
        paragraphs.append("\n".join(["What to distrust", *bullets]))
    return "\n\n".join(paragraphs)
