"""What to distrust in a run, in plain sentences."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pinnbio.analysis.diagnostics import Diagnostics
from pinnbio.analysis.ensemble import LEAST_MEMBERS, Ensemble
from pinnbio.analysis.lodo import PLAIN_MEAN, mean_errors
from pinnbio.analysis.rows import Part, stacked
from pinnbio.errors import listed
from pinnbio.methods import PROFILE
from pinnbio.optimize.member import FOLLOWING, TIE
from pinnbio.problem.problem import Problem
from pinnbio.uncertainty.assessment import Assessment

Records = Sequence[Mapping[str, Any]]
TRUE_SOLUTION = 1e-3  # the largest ode_mismatch of a curve that counts as solving its ODE


def on_members(main: Ensemble, answer: Ensemble | None, first_round: int) -> Iterator[str]:
    name, count, accepted = main.method.name, len(main.members), len(main.accepted)
    failures = Counter(check for said in main.judgements for check in said.reasons)
    if failures:
        examples = {check: reason for said in reversed(main.judgements) for check, reason in said.reasons.items()}
        causes = "; ".join(f"{check} in {times} ({examples[check]})" for check, times in failures.most_common())
        opening = (
            f"{count - accepted} of {count} {name} members were rejected"
            if accepted
            else f"No {name} member was accepted"
        )
        yield f"{opening}. Failed: {causes}."
    if answer is None:
        yield "There is no answer. Check the equations, the starts and the gates; members.csv has each member's reason."
        return
    if not answer.method.fitted:
        return
    if answer.method is PROFILE:
        if answer.value < main.value - TIE:
            yield (
                f"The profiles found a better optimum than any member, by {main.value - answer.value:.3g} in "
                "log-likelihood, and it is the answer. A still better one may exist: raise seeds.count."
            )
        return
    if answer is not main:
        yield f"The answer comes from {answer.method.name}, whose accepted fit is better than any of {name}."
    widened = main.method.solved and name != "de" and count > first_round
    if answer.exploratory:
        yield (
            f"Exploratory: {answer.method.name} has {len(answer.accepted)} accepted of the {LEAST_MEMBERS} members "
            "that ensemble statistics need."
        )
    elif (
        answer.method.solved and (agreeing := sum(FOLLOWING not in one.detail for one in answer.chosen)) < LEAST_MEMBERS
    ):
        yield (
            f"The search was widened to {count} members, and that did not settle it. " * widened
            + (f"Only {agreeing} of" if agreeing else "None of the")
            + f" {len(answer.members)} members reached the best optimum by themselves, so a better "
            "one may exist. Raise seeds.count, or give better starts."
        )
    elif answer.method.solved and not answer.problem.labels and (worse := len(answer.accepted) - len(answer.chosen)):
        yield (
            f"The search was widened to {count} members. " * widened
            + f"{worse} accepted {answer.method.name} member(s) ended in a worse optimum, and do not enter the answer."
        )
    if answer.method.solved and (best := min(member.value for member in main.members)) < answer.value - 100 * TIE:
        yield f"A rejected member fits better, by {answer.value - best:.3g} in log-likelihood. Check the gates."


def on_data(problem: Problem) -> Iterator[str]:
    times, spec = problem.data.times, problem.model.spec
    if spec.initial_time is None and len(times) and times[0] > 3 * np.ptp(times) > 0:
        yield "The initial values hold at time 0, long before the first measurement. If not, set 'initial_time'."
    short: dict[str, None] = {}
    for experiment, conditions in enumerate(problem.data.experiments if spec.inputs else ()):
        last = problem.data.time[problem.data.experiment == experiment].max()
        for name, signal in zip(spec.inputs, problem.signals(conditions), strict=True):
            if signal.times[0] > spec.origin or (signal.linear and signal.times[-1] < last):
                short[name] = None
    if short:
        yield f"The input {listed(list(short))} does not span the fit. Beyond its samples, it keeps its nearest value."


def on_fit(metrics: Records, answer: Ensemble | None) -> Iterator[str]:
    for row in metrics:
        if row["ode_mismatch"] > TRUE_SOLUTION:
            gap = row["ode_mismatch"]
            size = (
                "cannot be solved"
                if np.isinf(gap)
                else f"differs from them by up to {100 * gap:.3g}% of their largest value"
            )
            yield (
                f"The curves of {row['method']} are not a solution of the ODE: at the same parameters, the ODE {size}. "
                "A good fit of those curves is no evidence for these parameters."
            )
        if answer is not None and row["method"] == answer.method.name and row["r2"] < 0.5:
            yield f"The fit explains little of the data (R² {row['r2']:.2f}). Look at the figures before the estimates."


def on_residuals(diagnostics: Diagnostics | None, problem: Problem) -> Iterator[str]:
    if diagnostics is None:
        return
    flagged = [check for check in diagnostics.checks if check.verdict == "flagged"]
    if names := [check.observable for check in flagged if check.test == "pattern"]:
        yield (
            f"Lack of fit: the residuals of {listed(names)} follow a systematic pattern. The model misses something, "
            "and the limits assume that it does not."
        )
    for check in filter(lambda check: check.test == "size", flagged):
        counted = problem.model.spec.observables[check.observable].noise == "poisson"
        yield (
            f"The residuals of {check.observable} are {check.statistic:.3g} times the "
            + ("SDs of Poisson noise" if counted else "stated SDs")
            + ", so the limits are too narrow. Either the model does not fit, or "
            + ("the counts need noise: negative_binomial." if counted else "the SDs are too small.")
        )
    if wild := problem.data[diagnostics.outliers]:
        places = zip(wild.observable, wild.value, wild.time, strict=True)
        where = listed(
            [f"{problem.model.observables[one]} = {value:g} at time {time:g}" for one, value, time in places], 5
        )
        yield f"Outlying, but still in the fit: {where}."
    patterns = [check for check in diagnostics.checks if check.test == "pattern"]
    if all(check.verdict == "too_few_points" for check in patterns):
        yield "There are too few measurements to test the residuals for a pattern, so a wrong model would go unnoticed."


def _on_optima(found: Assessment) -> Iterator[str]:
    for other in found.others:
        assert other.parameters is not None
        moved = [(one.name, one.at(other.parameters)[0], one.at(found.wald.parameters)[0]) for one in found.quantities]
        where = listed(
            [f"{name} = {there:.4g}" for name, there, here in moved if not np.isclose(there, here, rtol=0.01, atol=0)],
            8,
        )
        how = "equally well" if other.value < found.wald.point.value + TIE else "almost as well"
        yield f"Another optimum fits {how}, at {where}. The limits cover both; bounds can rule one out."
    if unfinished := list(dict.fromkeys(one.name for one, _, profile in found.profiles if profile.cut_short)):
        yield f"Some profiles were cut short, and may have further limits: {listed(unfinished)}. Raise seeds.effort."
    for names, formulas in found.combinations:
        rest = "They make up for each other" if not formulas else f"The data determine only {listed(formulas)}"
        yield f"{listed(names)} cannot be told apart. {rest}."


def on_parameters(estimates: Records, answer: Ensemble | None, found: Assessment | None) -> Iterator[str]:
    def having(**cells: str) -> list[str]:
        return [row["parameter"] for row in estimates if all(row[key] == value for key, value in cells.items())]

    if answer is None or not answer.method.fitted:
        return
    if unreached := having(note="no_path"):
        yield f"Not identifiable, with no path to any observable: {listed(unreached)}. These are not estimates."
    if found is not None and not found.wald.available:
        yield "There are no intervals: too few measurements are left to estimate the noise. State 'sd', or add data."
    else:
        for verdict, words in (("not_identifiable", "do not determine"), ("one_sided", "give only one limit for")):
            if names := [name for name in having(verdict=verdict) if name not in unreached]:
                yield f"The data {words} {listed(names)}."
    yield from _on_optima(found) if found else ()
    if names := having(note="on_bound"):
        parameters = answer.problem.model.parameters
        zero = [
            row["parameter"]
            for row in estimates
            if row["parameter"] in names and "bounds" not in parameters[row["parameter"]].model_fields_set
        ]
        yield (
            f"On a bound: {listed(names)}."
            + f" If {listed(zero)} can be negative, give it bounds that say so." * bool(zero)
        )
    if names := having(note="from_prior"):
        yield f"Mostly from a prior, and not from the data: {listed(names)}."
    if names := having(note="from_smoothing"):
        yield (
            f"An unknown function can make up for {listed(names)}. Such an estimate and its limits come mostly from "
            "asking that function to be smooth, and not from the data."
        )
    if found is not None and not answer.method.solved:
        yield "The estimates are the networks'. The limits and verdicts are those of the ODE's own best fit."


def on_folds(parts: list[Part], main: str) -> Iterator[str]:
    if not parts:
        return
    errors = mean_errors(lodo := stacked(parts))
    for observable in errors:
        plain, fitted = errors[observable][PLAIN_MEAN], errors[observable].drop(PLAIN_MEAN)
        if beaten := [f"{method} ({error:.3g})" for method, error in fitted.items() if not error < plain]:
            yield (
                f"The plain mean wins on held-out {observable}: predicting the mean of the other levels errs by "
                f"{plain:.3g}, against {listed(beaten)}."
            )
    unaccepted = lodo["held_out"][(lodo["method"] == main) & (lodo["accepted"] == 0)].unique()
    if len(unaccepted):
        levels = listed([level if isinstance(level, str) else f"{level:g}" for level in unaccepted])
        yield f"No {main} member was accepted in the fold(s) without {levels}; rejected members predict there."
