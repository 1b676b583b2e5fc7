"""Ranking several models of one table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pinnbio.analysis.lodo import Folds
from pinnbio.errors import InputError, listed
from pinnbio.problem.groups import split
from pinnbio.problem.problem import Problem
from pinnbio.report.summary import answer_rows
from pinnbio.result import Result
from pinnbio.run.planning import Plan
from pinnbio.settings import Settings

CLEAR = 2.0  # a lead in AICc below which two models are not told apart


def _left_out(problems: list[Problem]) -> str:
    """A condition with three levels in every model, or else the subjects, or else the times."""
    first = problems[0]
    for key in [*first.model.spec.conditions, *first.layout.replicates[-1:]]:
        try:
            if all(len(Folds(split(problem)[0], key).problems(solved=True)) >= 3 for problem in problems):
                return key
        except InputError:
            continue
    return "time"


def plans(problems: Mapping[str, Problem], settings: Settings) -> dict[str, Plan]:
    if len(problems) < 2:
        raise InputError("task=compare needs two models or more, as in models=[logistic.yaml,gompertz.yaml].")
    if settings.method == "nn":
        raise InputError("task=compare counts parameters, of which nn has none. Choose another method.")
    if not settings.lodo:
        settings = settings.model_copy(update={"lodo": _left_out(list(problems.values()))})
    planned = {name: Plan.of(problem, settings) for name, problem in problems.items()}
    used = {
        name: sorted(
            pair
            for folds in plan.groups
            for pair in zip(folds.problem.data.line, folds.problem.data.value, strict=True)
        )
        for name, plan in planned.items()
    }
    counts = listed([f"{len(rows)} for {name}" for name, rows in used.items()])
    if any(rows != next(iter(used.values())) for rows in used.values()):
        raise InputError(
            f"The models are fitted to different measurements ({counts}), so their likelihoods cannot be compared. "
            "Give them the same observables, and remove any zeros that lognormal noise leaves out."
        )
    return planned


def _answer_rows(result: Result) -> pd.DataFrame:
    """The metrics of each group's answer, by the group's labels."""
    rows, labels = (
        answer_rows(result, "metrics")[: None if result.has_answer else 0],
        list(result.metrics.columns[: len(result.problem.layout.each)]),
    )
    return rows.set_index(labels) if labels else rows.reset_index(drop=True)


def _held_out_error(result: Result) -> float:
    """The mean absolute error on the table's own scale, in SDs of each observable if there are several."""
    rows = result.lodo[(result.lodo["method"] == result.settings.method) & result.lodo["compared"].astype(bool)]
    scale = rows.groupby("observable")["observed"].transform("std") if rows["observable"].nunique() > 1 else 1
    return float(((rows["observed"] - rows["predicted"]).abs() / scale).mean(skipna=False)) if len(rows) else np.nan


def ranking(results: Mapping[str, Result]) -> pd.DataFrame:
    """Best first. Groups add up, over those for which every model that has an answer has one."""
    rows = {name: _answer_rows(result) for name, result in results.items()}
    answered = {name: own for name, own in rows.items() if len(own)}
    shared = pd.concat({name: own["nll"] for name, own in answered.items()}, axis=1).dropna().index if answered else []
    totals = {
        name: own.loc[shared, ["n", "k", "nll", "aicc", "bic"]].sum(skipna=False) for name, own in answered.items()
    }
    table = pd.DataFrame(totals, index=["n", "k", "nll", "aicc", "bic"]).T.reindex(list(results))
    table["held_out_error"] = [_held_out_error(result) for result in results.values()]
    table["delta_aicc"] = table["aicc"] - table["aicc"].min()
    table["weight"] = np.exp(-table["delta_aicc"] / 2) / np.exp(-table["delta_aicc"] / 2).sum()
    if len(shared) > 1:
        criteria = pd.concat({name: own.loc[shared, "aicc"] for name, own in answered.items()}, axis=1)
        table["groups_won"] = (
            criteria.dropna(how="all").idxmin(axis=1).value_counts().reindex(table.index, fill_value=0)
        )
    for column in ("aicc", "bic", "held_out_error"):
        table[f"rank_{column}"] = table[column].rank(method="min")
    return table.sort_values(["aicc", "bic"]).rename_axis("model").reset_index()


def conclusion(table: pd.DataFrame) -> str:
    names = {"aicc": "AICc", "bic": "BIC", "held_out_error": "held-out error"}
    winners: dict[str, list[str]] = {}
    for column, name in names.items():
        if table[column].notna().any():
            winners.setdefault(table["model"][table[column].idxmin()], []).append(name)
    sentences = [f"{model} is best by {listed(criteria)}." for model, criteria in winners.items()]
    if close := list(table["model"][1:][table["delta_aicc"][1:] < CLEAR]):
        sentences.append(
            f"The data do not tell {table['model'][0]} from {listed(close)}: AICc differs by less than {CLEAR:g}."
        )
    if failed := list(table["model"][table["nll"].isna()]):
        sentences.append(f"There is no answer for {listed(failed)}.")
    if sparse := list(table["model"][table["nll"].notna() & table["aicc"].isna()]):
        sentences.append(f"There are too few measurements for the AICc of {listed(sparse)}.")
    return " ".join(sentences)
