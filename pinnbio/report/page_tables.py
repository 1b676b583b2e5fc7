"""A fit's tables as the page shows them: in words, where the terminal is short of room."""

import numpy as np
import pandas as pd

from pinnbio.report import summary
from pinnbio.report.population_text import shrinkage_cells, with_fit_named
from pinnbio.report.summary import Tables
from pinnbio.report.text import ESTIMATE_DIGITS, estimate, interval, readable, rounded, without_blank_columns
from pinnbio.report.words import in_words, with_headers, word
from pinnbio.result import Result

ESTIMATE_TITLES = {  # by the kind of interval
    "profile": "With 95% confidence intervals from the profile likelihood",
    "wald": "With 95% confidence intervals from the standard errors",
    "bootstrap": "With 95% confidence intervals from the bootstrap",
    "posterior": "With 95% credible intervals from the posterior",
    "none": "Without intervals",
}


def estimates(result: Result) -> Tables:
    """Return the estimates of a single fit, or their medians and ranges across the groups."""
    table = result.parameters
    if table.empty or result.problem.layout.each:
        return {title: without_blank_columns(one) for title, one in summary.estimates(result, ESTIMATE_DIGITS).items()}
    spread = "posterior SD" if result.settings.intervals == "posterior" else "standard error"
    rows = []
    for row in table.to_dict("records"):
        has_interval = row["verdict"] != "" and not np.isnan(row["estimate"])
        remarks = [word(column, row[column]) for column in ("verdict", "note") if row[column]]
        if row["note"] == "no_path":  # Its value is only its start.
            remarks = [f"not estimated: it {word('note', 'no_path')}"]
            has_interval = False
        if row["verdict"] == "unfinished" and np.isnan([row["low"], row["high"]]).all():
            has_interval = False
        rows.append(
            {
                "parameter": row["parameter"],
                "estimate": estimate(row["estimate"], row["low"], row["high"]),
                "95% interval": interval(row["low"], row["high"]) if has_interval else "",
                "unit": row["unit"],
                "verdict": ", ".join(remarks),
                spread: rounded(row["se"], 3),
            }
        )
    shown = pd.DataFrame(rows)
    if "shrinkage" in table:
        shown["shrinkage"] = shrinkage_cells(table)
    return {ESTIMATE_TITLES[result.settings.intervals]: without_blank_columns(shown)}


def contrasts(result: Result) -> Tables:
    """Return each level of `per` compared with the first."""
    return {title: with_headers(table) for title, table in summary.contrasts(result).items()}


def methods(result: Result) -> Tables:
    """Return how well each method fits."""
    tables = summary.methods(result)
    return {title: with_headers(in_words(table, "method")) for title, table in tables.items()}


def held_out(result: Result) -> Tables:
    """Return each method's mean error in cross-validation. Its other columns are named after the observables."""
    tables = summary.held_out(result)
    for table in tables.values():
        table.iloc[:, 0] = [word("method", method) for method in table.iloc[:, 0]]
    return tables


def starts(result: Result) -> Tables:
    """Count each method's starts: all, the accepted, those at the best fit, and those that failed each gate."""
    members = result.members[result.members["fold"] == "all"]
    by_method = members.groupby("method", sort=False)
    counts = by_method.agg(starts=("seed", "size"), accepted=("accepted", "sum"), best=("chosen", "sum"))
    failures = members.filter(regex=r"^gate\.").eq(False).groupby(members["method"], sort=False).sum()
    failures = failures.loc[:, failures.any()].rename(columns=lambda name: f"failed {name.removeprefix('gate.')}")
    table = counts.rename(columns={"best": "behind the result"}).join(failures).reset_index()
    table = with_fit_named(result, table)
    return {"Starts of the search": readable(in_words(table, "method"))}


def noise(result: Result) -> Tables:
    """Return the size of each observable's noise, for a single fit."""
    if result.noise.empty or result.problem.layout.each:
        return {}
    table = in_words(result.noise, "noise")
    table["estimated"] = np.where(table["estimated"].astype(bool), "estimated", "stated")
    return {"The noise": readable(table.rename(columns={"scale": "SD, or scale", "estimated": "source"}))}
