"""A run's tables, and some groups' share of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from pinnbio.analysis import (
    courses,
    curves,
    estimates,
    functions,
    individuals,
    lodo,
    members,
    metrics,
    posterior,
    residuals,
)
from pinnbio.analysis.curves import axis_of
from pinnbio.analysis.diagnostics import Check
from pinnbio.analysis.findings import Finding, Kind
from pinnbio.analysis.group import Group, Shown, by_turn, shown_fits
from pinnbio.analysis.review import review
from pinnbio.analysis.rows import Part, from_groups, from_tuples, of_group, renumbered, stacked

COLUMNS = {  # those that each table has even without rows
    "parameters": estimates.COLUMNS,
    "metrics": metrics.COLUMNS,
    "members": members.COLUMNS,
    "predictions": curves.COLUMNS,
    "lodo": lodo.COLUMNS,
    "residuals": residuals.COLUMNS,
    "ensemble": members.SPREAD_COLUMNS,
    "history": members.HISTORY_COLUMNS,
    "dose_response": curves.COLUMNS,
    "snapshots": curves.SNAPSHOT_COLUMNS,
    "profiles": estimates.PROFILE_COLUMNS,
    "optima": estimates.OPTIMUM_COLUMNS,
    "contrasts": estimates.CONTRAST_COLUMNS,
    "diagnostics": list(Check._fields),
    "noise": list(estimates.NoiseRow._fields),
    "functions": functions.COLUMNS,
    "coefficients": functions.COEFFICIENT_COLUMNS,
    "individuals": individuals.COLUMNS,
    "individual_curves": individuals.CURVE_COLUMNS,
    "vpc": [
        "observable",
        "level",
        "statistic",
        "corrected",
        "middle",
        "first",
        "last",
        "count",
        "observed",
        "simulated",
        "low",
        "high",
    ],
    "draws": posterior.DRAW_COLUMNS,
    "posterior": posterior.COLUMNS,
    "priors": posterior.PRIOR_COLUMNS,
    "predictive": posterior.PREDICTIVE_COLUMNS,
}
# A run's folder has these even if they are empty.
ALWAYS_WRITTEN = ("parameters", "metrics", "members", "predictions", "lodo", "residuals", "ensemble", "history")

Tables = dict[str, list[Part]]


@dataclass(frozen=True)
class Outputs:
    """All that a run keeps of some groups. The lists have an entry for each, and the tables count them from 0."""

    tables: Tables
    findings: list[list[Finding]]
    networks: list[dict[str, np.ndarray]]
    has_answer: list[bool]

    @classmethod
    def of_one(cls, tables: Tables, findings: list[Finding], has_answer: bool) -> "Outputs":
        return cls({name: of_group(0, parts) for name, parts in tables.items()}, [findings], [{}], [has_answer])

    def __len__(self) -> int:
        return len(self.has_answer)

    def saved(self) -> dict[str, Any]:
        """Return plain values and arrays, which a checkpoint can hold."""
        return vars(self) | {"findings": [[vars(finding) for finding in own] for own in self.findings]}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Outputs":
        findings = []
        for own in saved["findings"]:
            findings.append([Finding(Kind(one["kind"]), one["subjects"], one["details"]) for one in own])
        return cls(saved["tables"], findings, saved["networks"], saved["has_answer"])


def _own_tables(group: Group, brief: bool) -> Tables:
    """Return the tables that are read for one group at a time, since few runs have them or they cost little."""
    fits = group.fits.values()
    tables = {"lodo": group.folds.parts(group.fold_fits)}
    tables["ensemble"] = [part for fit in fits for part in members.spread_parts(fit)]
    if not brief:
        tables["history"] = [part for fit in fits for part in members.history_parts(fit)]
    answer = group.answer
    if answer is not None and answer.parameters is not None and answer.problem.model.functions:
        tables["functions"] = functions.function_parts(answer.problem, answer.parameters, group.bands_for(answer))
        tables["coefficients"] = functions.coefficient_parts(answer.problem, answer.parameters)
    if group.assessment is not None:
        tables["optima"] = estimates.optimum_parts(group.assessment)
        tables["contrasts"] = estimates.contrast_parts(group.assessment)
        if not brief:
            tables["profiles"] = estimates.profile_parts(group.assessment)
    if group.posterior is not None:
        tables.update(posterior.tables_of(group.posterior))
    return tables


def _member_parts(groups: Sequence[Group]) -> list[Part]:
    """Return the members of each run of neighbouring groups that have the same parameters as one part."""
    parts = []
    for _, alike in groupby(range(len(groups)), key=lambda number: list(groups[number].problem.model.parameters)):
        number_of = {fit: number for number in alike for fit in groups[number].every_fit}
        parts += renumbered([members.member_part(list(number_of))], list(number_of.values()))
    return parts


def _curve_tables(every: Sequence[Shown], brief: bool, advance: Callable[[float], None]) -> Tables:
    predictions = courses.time_courses(every, brief, advance)
    tables = {"predictions": predictions, "snapshots": []}
    if every and axis_of(every[0].fit.problem):  # A timeless model's curves already run along a condition.
        tables["dose_response"] = predictions
    else:
        tables["dose_response"] = courses.dose_responses(every)
    for shown in every:
        tables["snapshots"] += of_group(shown.number, courses.snapshots(shown.fit))
    return tables


def _residual_parts(every: Sequence[Shown]) -> list[Part]:
    parts = []
    for turn in by_turn(every):
        diagnostics = [shown.group.diagnostics if shown.fit is shown.group.answer else None for shown in turn]
        own = residuals.residual_parts([shown.fit for shown in turn], diagnostics)
        parts += renumbered(own, [shown.number for shown in turn])
    return parts


def _noise_tables(groups: Sequence[Group]) -> Tables:
    checks = [group.diagnostics.checks if group.diagnostics else [] for group in groups]
    noise = [estimates.noise_rows(group.wald) if group.wald and group.diagnostics else [] for group in groups]
    return {"diagnostics": from_tuples(checks), "noise": from_tuples(noise)}


def _lodo_errors(held_out: Sequence[Part]) -> dict[str, float]:
    return dict(lodo.mean_errors(stacked(held_out), None)["all"]) if held_out else {}


def outputs_of(groups: Sequence[Group], brief: bool, advance: Callable[[float], None]) -> Outputs:
    """Read the tables, findings and networks of one plan's groups. `advance` hears of each share that is done.

    If `brief`, the bulky ones are left out: networks, histories, profiles, and all curves but the answer's.
    """
    own_tables = [_own_tables(group, brief) for group in groups]
    held_out = [own["lodo"] for own in own_tables]
    parameters = estimates.estimates_of(groups)
    scores = metrics.metrics_of(groups, [_lodo_errors(own) for own in held_out])
    shown = shown_fits(groups, brief)
    tables = {
        "parameters": from_groups([list(map(vars, own)) for own in parameters]),
        "metrics": from_groups(scores),
        "members": _member_parts(groups),
        "residuals": _residual_parts(shown),
        **_curve_tables(shown, brief, advance),
        **_noise_tables(groups),
    }
    for number, own in enumerate(own_tables):
        for name, parts in own.items():
            if parts:
                tables.setdefault(name, []).extend(of_group(number, parts))
    findings = list(map(review, groups, parameters, scores, held_out))
    networks = [{} if brief else members.network_arrays(group.every_fit) for group in groups]
    return Outputs(tables, findings, networks, [group.answer is not None for group in groups])
