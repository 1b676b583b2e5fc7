"""A fit's report.html."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from pinnbio.analysis.curves import COLUMNS
from pinnbio.analysis.rows import condition_headers
from pinnbio.report import summary
from pinnbio.report.findings import notes
from pinnbio.report.page import Card, Section, render_page
from pinnbio.report.text import cell, readable
from pinnbio.result import Result

MOST_ROWS, MOST_CARDS, MOST_POINTS = 500, 2000, 100
CAPTIONS = {
    "estimates": "Each group's estimate, in rising order, with its limits.",
    "time_courses": "The dark 95% band is for the true curve, and the light one for a new measurement.",
    "dose_response": "The response at the last measured time.",
    "functions": "Each unknown function with its 95% band.",
    "profiles": "The best fit with one value held. The data reject values whose curve is above the dashed line.",
    "gates": "Each member of the main method.",
    "losses": "The terms of the loss during training.",
    "lodo": "Errors on measurements that the fit did not see.",
    "residuals": "Observed minus predicted. A correct model leaves an even scatter, 95% of it between the dashes.",
}


def _folded(name: str, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    cut = f"The first {MOST_ROWS} of the " * (len(table) > MOST_ROWS)
    return {f"{cut}{len(table):,} rows of {name}.csv": readable(table[:MOST_ROWS])} if len(table) else {}


def _sketch(curves: pd.DataFrame, seen: pd.DataFrame, conditions: list[str]) -> tuple[list[str], str]:
    seen = seen[np.isfinite(seen["time"])][:: 1 + len(seen) // MOST_POINTS]
    line, dots = curves[["time", "value"]].to_numpy(float), seen[["time", "observed"]].to_numpy(float)
    if not len(both := (both := np.vstack([line, dots]))[np.isfinite(both).all(axis=1)]):
        return [], ""
    low, span = both.min(axis=0), np.where(np.ptp(both, axis=0) > 0, np.ptp(both, axis=0), 1)
    line, dots = (np.nan_to_num((part - low) / span).clip(0, 1) * [100, -50] + [0, 50] for part in (line, dots))
    lines = np.split(line, 1 + np.flatnonzero(np.diff(line[:, 0]) < 0)) if conditions else [line]
    return [" ".join(f"{x:.1f},{y:.1f}" for x, y in one.tolist()) for one in lines], "".join(
        f"M{x:.1f} {y:.1f}h0" for x, y in dots.tolist()
    )


def _cards(result: Result) -> list[Card]:
    """The first observable's fit, the estimates and the flags of each group."""
    model, count, cards = result.problem.model, len(result.problem.layout.each), []
    labels, conditions = list(result.metrics.columns[:count]), condition_headers(model.conditions, COLUMNS)
    sources = result.parameters[[*labels, "source"]].drop_duplicates().rename(columns={"source": "method"})[:MOST_CARDS]

    def grouped(table: pd.DataFrame) -> dict[tuple[str, ...], pd.DataFrame]:
        return dict(iter(table.groupby(labels, sort=False)))

    curves, seen = result.predictions, result.residuals
    curves = grouped(
        curves[(curves["kind"] == "observable") & (curves["variable"] == model.observables[0])].merge(sources)
    )
    seen = grouped(seen[seen["observable"] == model.observables[0]].merge(sources))
    flagged = grouped(result.diagnostics[result.diagnostics["verdict"] == "flagged"])
    for key, own in list(result.by_group("parameters").items())[:MOST_CARDS]:
        cells = own[["parameter", "estimate", "low", "high", "verdict"]].to_numpy()
        rows = [
            (name, f"{value:.4g}", f"{cell(low, 3)} to {cell(high, 3)}" * bool(verdict))
            for name, value, low, high, verdict in cells
        ]
        flags = [
            f"{name} {verdict.replace('_', ' ')}" for name, *_, verdict in cells if verdict not in ("", "identified")
        ]
        flags += [summary.FLAGS[test] for test in dict.fromkeys(flagged[key]["test"])] if key in flagged else []
        sketch = _sketch(curves[key], seen[key], conditions) if key in curves and key in seen else ([], "")
        cards.append(
            Card(
                ", ".join(f"{header} {label}" for header, label in zip(labels, key, strict=True)),
                rows,
                "; ".join(flags),
                *sketch,
            )
        )
    return cards


def _members(result: Result) -> pd.DataFrame:
    members = result.members[result.members["fold"] == "all"]
    counts = members.groupby("method", sort=False).agg(
        members=("seed", "size"), accepted=("accepted", "sum"), chosen=("chosen", "sum")
    )
    gates = members.filter(like="gate.").eq(False).groupby(members["method"], sort=False).sum()
    return readable(
        counts.join(gates.rename(columns=lambda name: f"failed {name.removeprefix('gate.')}")).reset_index()
    )


def _equations(result: Result) -> Section:
    spec = result.problem.model.spec
    rows = [
        (
            f"d {name}/dt",
            state.rate,
            state.initial
            if isinstance(state.initial, str)
            else f"{state.initial.start:g}"
            if state.initial.fixed
            else f"{name}_0",
        )
        for name, state in spec.states.items()
    ]
    rows += [(name, formula, "") for name, formula in spec.definitions.items()]
    rows += [(f"{name} (observed)", one.value, "") for name, one in spec.observables.items()]
    rest = spec.model_dump(
        exclude_defaults=True, include={"constants", "doses", "events", "inputs", "equilibrate", "functions"}
    )
    code = yaml.safe_dump(rest, sort_keys=False, allow_unicode=True, default_flow_style=None) if rest else ""
    return Section(
        "Equations", tables={"": pd.DataFrame(rows, columns=["name", "formula", "initial value"])}, code=code
    )


def run_page(result: Result, figures: Mapping[str, Path]) -> str:
    def images(*names: str) -> dict[str, Path]:
        return {CAPTIONS[name]: figures[name] for name in names if name in figures}

    grouped, tables = bool(result.problem.layout.each), result.tables
    cards = _cards(result) if grouped else []
    more = [f"These are the first {MOST_CARDS:,} groups. The tables have them all."] * (len(cards) == MOST_CARDS)
    sections = [
        Section(
            "Verdict",
            [" ".join(summary.verdict(result)), summary.describe_input(result.problem)],
            notes(result)[:MOST_ROWS],
        ),
        Section(
            "Estimates",
            tables=summary.estimates(result),
            images=images("estimates"),
            folded=_folded("optima", tables["optima"]) | _folded("noise", tables["noise"]),
        ),
        Section("Fits", images=images("time_courses", "dose_response", "functions")),
        Section("Groups", more, cards=cards),
        Section("Profiles", images=images("profiles")),
        Section(
            "Members and gates",
            tables={"": _members(result)},
            images=images("gates", "losses"),
            folded=_folded("members", tables["members"]),
        ),
        Section("Cross-validation (LODO)", tables=summary.held_out(result), images=images("lodo")),
        Section("Baselines", tables=summary.methods(result)),
        Section("Residuals", tables=summary.checks(result), images=images("residuals")),
        _equations(result),
        Section(
            "Repeating the run",
            ["The run's folder holds its model, its table and every setting. From that folder:"],
            code="pinnbio experiment=config.yaml",
        ),
    ]
    return render_page(result.problem.model.spec.name + " (simulated data)" * result.problem.simulated, sections)
