"""The rows of residuals.csv."""

from collections.abc import Iterable, Sequence
from dataclasses import fields

import numpy as np

from pinnbio.analysis.diagnostics import Diagnostics
from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.rows import GROUP, Part, condition_headers, group_column, renumbered
from pinnbio.data.measurements import Measurements
from pinnbio.ode.curves import predicted
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

COLUMNS = ["method", "observable", "time", "observed", "sd", "predicted", "residual", "ode", "set"]
RESIDUAL_COLUMNS = [*COLUMNS, "limit", "standardised", "outlier"]  # The conditions come before the last three.
LIMITS = np.array(["below", "", "above"], dtype=object)  # for a censoring of -1, 0 and 1


def subject_headers(problem: Problem) -> dict[str, str]:
    """Return the headers in residuals.csv of the columns of `replicates`, but for those that it has anyway."""
    each = {problem.table.headers[problem.table.column(name, "each")] for name in problem.layout.each}
    columns = [name for name in problem.account.subjects.headers if name not in {*each, *problem.model.conditions}]
    return {name: f"replicates.{name}" if name in RESIDUAL_COLUMNS else name for name in columns}


def _joined(pieces: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate(list(pieces))


def _part(fits: Sequence[Ensemble], name: str, measurements: Sequence[Measurements], values: Floats) -> Part:
    """Return the rows of each fit's measurements, given the model's values at all of them."""
    problem = fits[0].problem
    model = problem.model
    method = fits[0].method
    data = Measurements(*(_joined(getattr(own, field.name) for own in measurements) for field in fields(Measurements)))
    has_trials = np.array([bool(one.trials) for one in model.spec.observables.values()])
    part: Part = {
        GROUP: group_column(measurements),
        "method": method.name,
        "observable": np.array(model.observables, dtype=object)[data.observable],
        "time": data.time,
        "observed": data.value,
        "sd": np.where(has_trials[data.observable], np.nan, data.sd),
        "predicted": values,
        "residual": data.value - values,
        "ode": np.nan,
        "set": name,
    }
    if not method.solved:
        pairs = zip(fits, measurements, strict=True)
        part["ode"] = _joined(predicted(fit.problem, fit.ode_curves, own) for fit, own in pairs)
    part |= zip(condition_headers(model.conditions, RESIDUAL_COLUMNS), model.written(data.conditions), strict=True)
    part["limit"] = LIMITS[1 + data.censoring.astype(int)]
    part["standardised"] = np.nan
    part["outlier"] = False
    subjects = problem.account.subjects
    if subjects:
        labels = subjects.columns(data.subject)
        part |= {header: labels[column] for column, header in subject_headers(problem).items()}
    return part


def _fitted_part(fits: Sequence[Ensemble], diagnostics: Sequence[Diagnostics | None]) -> Part:
    measurements = [fit.problem.data for fit in fits]
    part = _part(fits, "fit", measurements, _joined(fit.score.predicted for fit in fits if fit.score))
    is_tested = np.array([own is not None for own in diagnostics])[part[GROUP]]
    part["standardised"] = np.full(len(is_tested), np.nan)
    part["outlier"] = np.zeros(len(is_tested), dtype=bool)
    if is_tested.any():
        part["standardised"][is_tested] = _joined(own.standardised for own in diagnostics if own)
        part["outlier"][is_tested] = _joined(own.outliers for own in diagnostics if own)
    return part


def residual_parts(fits: Sequence[Ensemble], diagnostics: Sequence[Diagnostics | None]) -> list[Part]:
    """Return a row for each fitted measurement, and then for each that `holdout` kept out.

    The fits are one method's, each has a score, and each counts as a group.
    """
    parts = [_fitted_part(fits, diagnostics)]
    tests = {number: fit.problem.test for number, fit in enumerate(fits) if fit.problem.test}
    if tests:
        values = _joined(predicted(fits[number].problem, fits[number].curves, test) for number, test in tests.items())
        held_out = _part([fits[number] for number in tests], "test", list(tests.values()), values)
        parts += renumbered([held_out], list(tests))
    return parts
