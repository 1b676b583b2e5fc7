"""What is kept of single members: the rows of members.csv, ensemble.csv and history.csv, and their networks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pinnbio.analysis.ensemble import LEAST_MEMBERS, Ensemble, Judgement
from pinnbio.analysis.metrics import holdout_error
from pinnbio.analysis.rows import GROUP, Part, from_records, group_column
from pinnbio.optimize.member import Member
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats

COLUMNS = ["method", "fold", "seed", "status", "accepted", "rss", "nll", "chosen", "reason", "route", "solves"]
SPREAD_COLUMNS = ["method", "parameter", "members", "mean", "sd"]
HISTORY_COLUMNS = ["method", "seed", "kind", "name", "step", "value"]

HISTORY_STEPS = 200  # that are kept of each member, which is enough to draw
GROUP_HISTORY_STEPS = 40  # with `each`, where histories would otherwise outweigh all other tables
SECTIONS = ("gate.", "loss.", "before.")  # of members.csv, between its fixed columns and the parameters


def _reason(member: Member, judgement: Judgement) -> str:
    reasons = [f"{check}: {reason}" for check, reason in judgement.reasons.items()]
    if member.status == "ok" and member.detail:
        reasons.append(member.detail)
    return "; ".join(reasons)


def _parameter_columns(names: Sequence[str], values: Sequence[Floats | None]) -> Part:
    """Return a column for each parameter, given each member's values [P], unless no member has any."""
    if all(own is None for own in values):
        return {}
    missing = np.full(len(names), np.nan)
    table = np.array([missing if own is None else own for own in values])
    return dict(zip(names, table.T, strict=True))


def _optional_columns(member: Member, judgement: Judgement) -> dict[str, Any]:
    row = holdout_error(member.problem, member.curves) if member.status == "ok" else {}
    for name, passed in judgement.gates.items():
        row[f"gate.{name}"] = passed
    for name, values in member.history.items():
        row[f"loss.{name}"] = float(values[-1])
    return row


def parameter_headers(problem: Problem) -> list[str]:
    return [f"parameter.{name}" if name in COLUMNS else name for name in problem.model.parameters]


def member_part(ensembles: Sequence[Ensemble]) -> Part:
    """Return a row for each member. The ensembles have the same parameters, and each counts as a group."""
    owners = [ensemble for ensemble in ensembles for _ in ensemble.members]
    members = [member for ensemble in ensembles for member in ensemble.members]
    judgements = [judgement for ensemble in ensembles for judgement in ensemble.judgements]
    scores = [member.score for member in members]
    chosen = {(ensemble, member.seed) for ensemble in ensembles for member in ensemble.chosen}
    part: Part = {
        GROUP: group_column([ensemble.members for ensemble in ensembles]),
        "method": [ensemble.method.name for ensemble in owners],
        "fold": [ensemble.problem.fold for ensemble in owners],
        "seed": [member.seed for member in members],
        "status": [member.status for member in members],
        "accepted": [judgement.accepted for judgement in judgements],
        "rss": np.array([np.nan if score is None else score.residuals.dot(score.residuals) for score in scores]),
        "nll": np.array([np.nan if score is None else score.nll for score in scores]),
        "chosen": [(ensemble, member.seed) in chosen for ensemble, member in zip(owners, members, strict=True)],
        "reason": list(map(_reason, members, judgements)),
        "route": [member.route for member in members],
        "solves": [member.solves for member in members],
    }
    (optional,) = from_records(list(map(_optional_columns, members, judgements)))
    names = parameter_headers(ensembles[0].problem)
    before = _parameter_columns([f"before.{name}" for name in names], [member.before for member in members])
    return part | optional | before | _parameter_columns(names, [member.parameters for member in members])


def section_of(column: str) -> int:
    """Return the number of a column's section in members.csv, by which the columns are sorted."""
    if column in COLUMNS or column == "test_rmse":
        return 0
    for number, prefix in enumerate(SECTIONS, start=1):
        if column.startswith(prefix):
            return number
    return len(SECTIONS) + 1


def spread_parts(ensemble: Ensemble) -> list[Part]:
    """Return how far the chosen members agree. This describes the search, and is no confidence interval."""
    fitted = [member.parameters for member in ensemble.chosen if member.parameters is not None]
    if ensemble.exploratory or len(fitted) < LEAST_MEMBERS:
        return []
    model = ensemble.problem.model
    names = list(model.parameters)
    places = model.searched[model.named[model.searched]]
    values = np.array(fitted)[:, places]
    part = {
        "method": ensemble.method.name,
        "parameter": [names[place] for place in places],
        "members": len(values),
        "mean": values.mean(axis=0),
        "sd": values.std(axis=0, ddof=1),
    }
    return [part]


def history_parts(ensemble: Ensemble) -> list[Part]:
    """Return loss terms and parameters during training. With `each`, only a group's first member has them."""
    members = ensemble.members
    most_steps = HISTORY_STEPS
    if ensemble.problem.labels:
        members = members[:1]
        most_steps = GROUP_HISTORY_STEPS
    parts = []
    for member in members:
        for kind, series in (("loss", member.history), ("parameter", member.trace)):
            head = {"method": ensemble.method.name, "seed": member.seed, "kind": kind}
            for name, values in series.items():
                steps = _even_steps(len(values), most_steps)
                parts.append(head | {"name": name, "step": steps, "value": values[steps]})
    return parts


def _even_steps(count: int, most: int) -> np.ndarray:
    if count <= most:
        return np.arange(count)
    return np.linspace(0, count - 1, most).round().astype(int)


def network_arrays(ensembles: Sequence[Ensemble]) -> dict[str, np.ndarray]:
    """Return each network's weights and ODE parameters, named METHOD/FOLD/SEED/NAME."""
    arrays = {}
    for ensemble in ensembles:
        for member in ensemble.members:
            if not member.weights:
                continue
            prefix = f"{ensemble.method.name}/{ensemble.problem.fold}/{member.seed}"
            for name, weights in member.weights.items():
                arrays[f"{prefix}/{name}"] = weights
            parameters = member.parameters if member.before is None else member.before
            if parameters is not None:
                arrays[f"{prefix}/parameters"] = parameters
    return arrays
