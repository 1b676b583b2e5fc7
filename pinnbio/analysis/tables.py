"""A run's tables, and one group's share of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnbio.analysis import curves, estimates, functions, lodo, members, metrics, residuals
from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.findings import Finding, Kind
from pinnbio.analysis.group import Group
from pinnbio.analysis.review import review
from pinnbio.analysis.rows import Part, from_records, stacked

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
    "diagnostics": ["test", "observable", "statistic", "p", "verdict"],
    "noise": estimates.NOISE_COLUMNS,
    "functions": functions.COLUMNS,
    "coefficients": functions.COEFFICIENT_COLUMNS,
}
# A run's folder has these even if they are empty.
ALWAYS_WRITTEN = ("parameters", "metrics", "members", "predictions", "lodo", "residuals", "ensemble", "history")

Tables = dict[str, list[Part]]


@dataclass(frozen=True)
class GroupOutput:
    """All that a run keeps of one group."""

    tables: Tables
    findings: list[Finding]
    networks: dict[str, np.ndarray]
    has_answer: bool

    def saved(self) -> dict[str, Any]:
        """Return plain values and arrays, which a checkpoint can hold."""
        return vars(self) | {"findings": [vars(finding) for finding in self.findings]}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "GroupOutput":
        findings = [Finding(Kind(one["kind"]), one["subjects"], one["details"]) for one in saved["findings"]]
        return cls(saved["tables"], findings, saved["networks"], saved["has_answer"])


def _curve_tables(group: Group, fit: Ensemble, brief: bool) -> Tables:
    if not fit.chosen:
        return {}
    bands = group.bands_for(fit)
    tables = {"predictions": curves.time_courses(fit, bands, group.settings.until, brief)}
    condition = curves.response_condition(group.problem, group.settings.lodo)
    if condition and group.problem.model.spec.is_timeless:
        tables["dose_response"] = tables["predictions"]
    elif condition:
        tables["dose_response"] = curves.dose_response(fit, bands, condition)
    tables["snapshots"] = curves.snapshots(fit)
    return tables


def _add_curves(tables: Tables, group: Group, brief: bool) -> None:
    """Add each method's curves and residuals. One that reached the answer's optimum has the answer's curves."""
    leading = group.answer or group.main
    leading_tables = _curve_tables(group, leading, brief)
    for fit in [leading] if brief else group.fits.values():
        if fit is leading:
            own = leading_tables
        elif fit.has_optimum_of(leading):
            own = {name: curves.copied_for(fit.method.name, parts) for name, parts in leading_tables.items()}
        else:
            own = _curve_tables(group, fit, brief)
        for name, parts in own.items():
            tables[name] += parts
        tables["residuals"] += residuals.residual_parts(fit, group.diagnostics if fit is group.answer else None)


def _add_answer(tables: Tables, group: Group, brief: bool) -> None:
    answer = group.answer
    if answer is not None and answer.parameters is not None:
        tables["functions"] = functions.function_parts(answer.problem, answer.parameters, group.bands_for(answer))
        tables["coefficients"] = functions.coefficient_parts(answer.problem, answer.parameters)
    if group.assessment is not None:
        tables["optima"] = estimates.optimum_parts(group.assessment)
        tables["contrasts"] = estimates.contrast_parts(group.assessment)
        if not brief:
            tables["profiles"] = estimates.profile_parts(group.assessment)
    if group.wald is not None and group.diagnostics is not None:
        tables["diagnostics"] = from_records([vars(check) for check in group.diagnostics.checks])
        tables["noise"] = estimates.noise_parts(group.wald)


def output_of(group: Group, brief: bool = False) -> GroupOutput:
    """Read a group's tables, findings and networks off its fits.

    If `brief`, the bulky ones are left out: networks, histories, profiles, and all curves but the answer's.
    """
    held_out = group.folds.parts(group.fold_fits)
    lodo_errors = lodo.mean_errors(stacked(held_out), None)["all"].to_dict() if held_out else {}
    parameters = estimates.estimates_of(group)
    scores = metrics.metrics_of(group, lodo_errors)

    tables: Tables = {name: [] for name in COLUMNS}
    tables["parameters"] = from_records([vars(estimate) for estimate in parameters])
    tables["metrics"] = from_records(scores)
    tables["lodo"] = held_out
    every_fit = [*group.fits.values(), *group.fold_fits]
    tables["members"] = [members.member_part(fit) for fit in every_fit]
    for fit in group.fits.values():
        tables["ensemble"] += members.spread_parts(fit)
        if not brief:
            tables["history"] += members.history_parts(fit)
    _add_curves(tables, group, brief)
    _add_answer(tables, group, brief)

    findings = review(group, parameters, scores, held_out)
    networks = {} if brief else members.network_arrays(every_fit)
    return GroupOutput(tables, findings, networks, group.answer is not None)
