"""A fit's report.html."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import yaml

from pinnbio.model.spec import ModelSpec
from pinnbio.report import summary
from pinnbio.report.cards import MOST_CARDS, cards
from pinnbio.report.findings import notes
from pinnbio.report.page import MOST_ROWS, Section, folded, render_page
from pinnbio.report.text import readable
from pinnbio.result import Result

OPEN_BAND = "Where it runs off the panel at an arrow, the data set no limit."
CAPTIONS = {
    "estimates": "Each group's estimate, in rising order, with its limits. At an arrow, the data set no limit.",
    "time_courses": f"The light 95% band is for a new measurement, and the dark one for the true curve. {OPEN_BAND}",
    "dose_response": "The response at the last measured time.",
    "functions": f"Each unknown function with its 95% band. {OPEN_BAND}",
    "profiles": "The best fit with one value held. The data reject values whose curve is above the dashed line. "
    "The bar below is the 95% interval, with an arrow where the data set no limit.",
    "gates": "Each member of the main method.",
    "losses": "The terms of the loss during training.",
    "lodo": "Errors on measurements that the fit did not see.",
    "residuals": "Observed minus predicted. A correct model leaves an even scatter, 95% of it between the dashes.",
}
# The sections of a model file that are shown as they are written, under the table of its formulas.
SHOWN_AS_YAML = {"constants", "doses", "events", "inputs", "equilibrate", "summaries", "functions"}


def run_page(result: Result, figures: Mapping[str, Path]) -> str:
    """Return the page, given the files of the fit's figures by their stems."""
    captions = dict(CAPTIONS)
    if result.problem.model.spec.is_timeless:
        captions["dose_response"] = CAPTIONS["time_courses"]

    def images(*names: str) -> dict[str, Path]:
        return {captions[name]: figures[name] for name in names if name in figures}

    problem = result.problem
    opening = [" ".join(summary.verdict(result)), summary.describe_input(problem)]
    sections = [
        Section("Verdict", opening, bullets=notes(result)[:MOST_ROWS]),
        Section(
            "Estimates",
            tables=summary.estimates(result) | summary.contrasts(result),
            images=images("estimates"),
            folded=folded("contrasts", result.contrasts)
            | folded("optima", result.optima)
            | folded("noise", result.noise),
        ),
        Section("Fits", images=images("time_courses", "dose_response", "functions")),
        _groups(result),
        Section("Profiles", images=images("profiles")),
        Section(
            "Members and gates",
            tables={"": _member_counts(result)},
            images=images("gates", "losses"),
            folded=folded("members", result.members),
        ),
        Section("Cross-validation (LODO)", tables=summary.held_out(result), images=images("lodo")),
        Section("Baselines", tables=summary.methods(result)),
        Section("Residuals", tables=summary.checks(result), images=images("residuals")),
        _equations(problem.model.spec),
        Section(
            "Repeating the run",
            ["The run's folder holds its model, its table and every setting. From that folder:"],
            code="pinnbio experiment=config.yaml",
        ),
    ]
    name = problem.model.spec.name
    return render_page(f"{name} (simulated data)" if problem.simulated else name, sections)


def _groups(result: Result) -> Section:
    shown = cards(result) if result.problem.layout.each else []
    text = []
    if len(shown) == MOST_CARDS:
        text.append(f"These are the first {MOST_CARDS:,} groups. The tables have them all.")
    return Section("Groups", text, cards=shown)


def _member_counts(result: Result) -> pd.DataFrame:
    """Count each method's members: all, the accepted, the chosen, and those that failed each gate."""
    members = result.members[result.members["fold"] == "all"]
    by_method = members.groupby("method", sort=False)
    counts = by_method.agg(members=("seed", "size"), accepted=("accepted", "sum"), chosen=("chosen", "sum"))
    failures = members.filter(regex=r"^gate\.").eq(False).groupby(members["method"], sort=False).sum()
    failures = failures.rename(columns=lambda name: f"failed {name.removeprefix('gate.')}")
    return readable(counts.join(failures).reset_index())


def _equations(spec: ModelSpec) -> Section:
    rows = []
    for name, state in spec.states.items():
        if isinstance(state.initial, str):
            initial = state.initial
        elif state.initial.fixed:
            initial = f"{state.initial.start:g}"
        else:
            initial = f"{name}_0"
        rows.append((f"d {name}/dt", state.rate, initial))
    rows += [(name, formula, "") for name, formula in spec.definitions.items()]
    rows += [(f"{name} (observed)", observable.value, "") for name, observable in spec.observables.items()]
    table = pd.DataFrame(rows, columns=["name", "formula", "initial value"])

    rest = spec.model_dump(exclude_defaults=True, include=SHOWN_AS_YAML)
    code = yaml.safe_dump(rest, sort_keys=False, allow_unicode=True, default_flow_style=None) if rest else ""
    return Section("Equations", tables={"": table}, code=code)
