"""Ranking several models of one table, by information criteria and by cross-validation.

Models are ranked only on the measurements that all of them can score. Otherwise a model would win by forfeit wherever
its rivals have no score.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pinnbio.analysis.lodo import Folds
from pinnbio.analysis.rows import labelled
from pinnbio.errors import InputError, listed
from pinnbio.problem.groups import split
from pinnbio.problem.problem import Problem
from pinnbio.result import Labels, Result
from pinnbio.run.planning import Plan
from pinnbio.settings import Settings

SCORES = ["n", "k", "nll", "aicc", "bic"]  # the columns of metrics.csv that add up over groups
CRITERIA = ["aicc", "bic", "held_out_error", "held_out_nll"]  # Only populations have the last.
LEAST_FOLDS = 3  # with two levels of a condition, each would be predicted from a single one


@dataclass(frozen=True)
class Comparison:
    """The ranking of some models, and what it rests on. A fit without `each` counts as one group."""

    ranking: pd.DataFrame  # comparison.csv, with the best model first
    by_group: pd.DataFrame  # each model's scores in each group, and whether that group is `ranked`
    ranked: list[str]  # the names of the groups that all models can score
    unanswered: list[str]  # the groups left out because a model has no answer there
    too_sparse: list[str]  # the groups left out because they have too few measurements for a model's AICc
    models_without_answer: list[str]  # in any group. These take no part, and so they leave no group out.
    models_without_aicc: list[str]  # in some group in which all models have an answer
    unpredicted: int  # held-out measurements of the ranked groups that were left out, since a model failed on them
    design_effect: float  # by which pooled subjects that differ inflate any lead. AICc and BIC are divided by it.

    @property
    def has_groups(self) -> bool:
        return len(self.ranked) + len(self.unanswered) + len(self.too_sparse) > 1


def plans(problems: Mapping[str, Problem], settings: Settings) -> dict[str, Plan]:
    """Plan each model's fit, with the same cross-validation for all, or refuse models that cannot be compared."""
    if len(problems) < 2:
        raise InputError("task=compare needs two models or more, as in models=[logistic.yaml,gompertz.yaml].")
    if settings.method == "nn":
        raise InputError("task=compare counts parameters, of which nn has none. Choose another method.")
    if not settings.lodo:
        settings = settings.model_copy(update={"lodo": _default_lodo(list(problems.values()))})
    planned = {name: Plan.of(problem, settings, list(problems.values())) for name, problem in problems.items()}
    _check_same_measurements(planned)
    return planned


def _default_lodo(problems: Sequence[Problem]) -> str:
    """Choose what to leave out: a condition with enough levels in every model, or the subjects, or else the times.

    A population's conditions are covariates, so there the subjects come first.
    """
    first = problems[0]
    conditions = [] if first.layout.is_population else first.model.spec.conditions
    for key in [*conditions, *first.layout.replicates[-1:]]:
        if all(_fold_count(problem, key) >= LEAST_FOLDS for problem in problems):
            return key
    return "time"


def _fold_count(problem: Problem, key: str) -> int:
    """Return how many folds the problem's first group would have, which is 0 if `key` cannot be left out."""
    try:
        return len(Folds(split(problem)[0], key).problems(solved=True))
    except InputError:
        return 0


def _check_same_measurements(planned: Mapping[str, Plan]) -> None:
    """Refuse models that would be fitted to different measurements within the groups that all of them fit."""
    fitted = {}
    for name, plan in planned.items():
        fitted[name] = {_labels(group): group.data for group in plan.fitted_groups()}
    shared = set.intersection(*(set(groups) for groups in fitted.values()))
    used = {}  # by model: the line and the value of each measurement
    for name, groups in fitted.items():
        pairs: list[tuple[int, float]] = []
        for labels in shared:
            pairs += zip(groups[labels].line, groups[labels].value, strict=True)
        used[name] = sorted(pairs)
    first, *others = used.values()
    if any(other != first for other in others):
        counts = listed([f"{len(measurements)} for {name}" for name, measurements in used.items()])
        raise InputError(
            f"The models are fitted to different measurements ({counts}), so their likelihoods cannot be compared. "
            "Give them the same observables, and remove any zeros that lognormal noise leaves out."
        )


def _labels(group: Problem) -> Labels:
    return tuple(group.labels.values())


def compare(results: Mapping[str, Result]) -> Comparison:
    """Rank the fits of several models, which must be fits of the same measurements."""
    groups = split(next(iter(results.values())).problem)
    scores = {name: _scores(result, groups) for name, result in results.items()}
    rivals = [name for name in results if scores[name]["nll"].notna().any()]

    def side_by_side(column: str) -> pd.DataFrame:
        """Return one of the scores, with a row for each group and a column for each rival."""
        return pd.DataFrame({name: scores[name][column] for name in rivals}, index=range(len(groups)))

    aicc = side_by_side("aicc")
    is_answered = side_by_side("nll").notna().all(axis=1) & bool(rivals)
    has_aicc = is_answered & aicc.notna().all(axis=1)
    # If no group has an AICc for every model, the other criteria can still rank them.
    is_ranked = has_aicc if has_aicc.any() else is_answered

    table = pd.DataFrame(np.nan, index=pd.Index(list(results), name="model"), columns=[*SCORES, "held_out_error"])
    unpredicted = 0
    if is_ranked.any():
        ranked = {_labels(groups[place]) for place in np.flatnonzero(is_ranked)}
        errors, unpredicted = _held_out_errors({name: results[name] for name in rivals}, ranked)
        table["held_out_error"] = errors
        for name in rivals:
            table.loc[name, SCORES] = scores[name][is_ranked].sum(skipna=False)
        left_out = pd.Series({name: _held_out_nll(results[name], ranked) for name in rivals})
        if left_out.notna().any():
            table["held_out_nll"] = left_out
    if not has_aicc.any():
        table["aicc"] = np.nan

    design_effect = max((_design_effect(results[name]) for name in rivals), default=1.0)
    table[["aicc", "bic"]] /= design_effect

    names = pd.Series([group.name for group in groups])
    return Comparison(
        ranking=_ranking(table, aicc[has_aicc]),
        by_group=_by_group(groups, scores, is_ranked),
        ranked=list(names[is_ranked]),
        unanswered=list(names[~is_answered]),
        too_sparse=list(names[is_answered & ~is_ranked]),
        models_without_answer=[name for name in results if name not in rivals],
        models_without_aicc=[name for name in rivals if aicc[name][is_answered].isna().any()],
        unpredicted=unpredicted,
        design_effect=design_effect,
    )


def _design_effect(result: Result) -> float:
    """Return the design effect of a fit's pooled subjects, as a mean over its groups, or 1 if it pools none."""
    metrics = result.answer_rows("metrics")
    return float(metrics["design_effect"].fillna(1).mean()) if "design_effect" in metrics else 1.0


def _row_labels(result: Result, table: pd.DataFrame) -> list[Labels]:
    """Return the labels of the group of each row in one of a result's tables."""
    return [tuple(row) for row in table.iloc[:, : len(result.problem.layout.each)].to_numpy()]


def _scores(result: Result, groups: Sequence[Problem]) -> pd.DataFrame:
    """Return the scores of a fit's answer, with a row for each of the groups. A score that it lacks is NaN."""
    scores = pd.DataFrame(np.nan, index=range(len(groups)), columns=SCORES)
    if result.has_answer:
        metrics = result.answer_rows("metrics")
        place_of = {_labels(group): place for place, group in enumerate(groups)}
        places = [place_of[labels] for labels in _row_labels(result, metrics)]
        scores.iloc[places] = metrics[SCORES].to_numpy(float)
    return scores.where(np.isfinite(scores))


def _held_out_errors(results: Mapping[str, Result], groups: set[Labels]) -> tuple[pd.Series, int]:
    """Return each model's error on the held-out measurements that all of them predicted, and count the rest."""
    held_out = {name: _held_out_rows(result, groups) for name, result in results.items()}
    predictions = pd.DataFrame({name: rows["predicted"].astype(float) for name, rows in held_out.items()})
    shared = predictions.index[np.isfinite(predictions).all(axis=1)]
    errors = {name: _mean_error(rows[rows.index.isin(shared)]) for name, rows in held_out.items()}
    return pd.Series(errors), len(predictions) - len(shared)


def _held_out_nll(result: Result, groups: set[Labels]) -> float:
    """Return the negative log-likelihood of a population's left-out subjects in these groups, or NaN if it has none."""
    metrics = result.answer_rows("metrics")
    if "lodo_nll" not in metrics:
        return np.nan
    is_wanted = np.array([own in groups for own in _row_labels(result, metrics)])
    return float(metrics["lodo_nll"][is_wanted].sum(skipna=False))


def _held_out_rows(result: Result, groups: set[Labels]) -> pd.DataFrame:
    """Return the main method's rows of lodo.csv in these groups, indexed alike for every model of the table.

    The index leaves the observable out, because each model may have a name of its own for it.
    """
    lodo = result.lodo
    rows = lodo[(lodo["method"] == result.settings.method) & lodo["compared"].astype(bool)]
    labels = _row_labels(result, rows)
    keys = rows[["held_out", "time", "observed"]].assign(group=[repr(own) for own in labels])
    keys["repeat"] = keys.groupby(list(keys.columns)).cumcount()
    is_wanted = np.array([own in groups for own in labels], dtype=bool)
    return rows.set_index(pd.MultiIndex.from_frame(keys))[is_wanted]


def _mean_error(rows: pd.DataFrame) -> float:
    """Return the mean absolute error of rows of lodo.csv, in SDs of each observable if there are several."""
    errors = (rows["observed"] - rows["predicted"]).abs()
    if rows["observable"].nunique() > 1:
        spread = rows.groupby("observable")["observed"].transform("std")
        errors /= spread.where(spread > 0)
    return float(errors.mean())


def _ranking(totals: pd.DataFrame, aicc_by_group: pd.DataFrame) -> pd.DataFrame:
    """Add Akaike's weights and the ranks to the models' totals, and put the best model first."""
    table = totals.copy()
    criteria = table.filter(CRITERIA).copy()
    criteria.loc[:, criteria.count() < 2] = np.nan  # a model without a rival has nothing to be ahead of
    table["delta_aicc"] = criteria["aicc"] - criteria["aicc"].min()
    likelihood = np.exp(-table["delta_aicc"] / 2)
    table["weight"] = likelihood / likelihood.sum()
    if len(aicc_by_group) > 1:
        is_sole_best = aicc_by_group.rank(axis=1, method="max") == 1
        table["groups_won"] = is_sole_best.sum().reindex(table.index, fill_value=0)
    for column in criteria:
        table[f"rank_{column}"] = criteria[column].rank(method="min")
    return table.sort_values(["aicc", "bic"]).reset_index()


def _by_group(groups: Sequence[Problem], scores: Mapping[str, pd.DataFrame], is_ranked: pd.Series) -> pd.DataFrame:
    """Return a row for each group and model."""
    values = {name: own.to_dict("records") for name, own in scores.items()}
    rows = []
    for place, group in enumerate(groups):
        for name in scores:
            rows.append(labelled({"model": name, **values[name][place], "ranked": is_ranked[place]}, group.labels))
    return pd.DataFrame(rows)
