"""What to distrust in a run, in plain sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pinnbio.analysis.ensemble import LEAST_MEMBERS, TIE, Ensemble
from pinnbio.analysis.lodo import PLAIN_MEAN, mean_errors
from pinnbio.analysis.wald import Wald

TRUE_SOLUTION = 1e-3  # the largest ode_mismatch of a curve that counts as solving its ODE


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def on_members(main: Ensemble, answer: Ensemble | None) -> Iterator[str]:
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
    if answer is not main:
        yield f"The answer comes from {answer.method.name}, whose accepted fit is better than any of {name}."
    if answer.exploratory:
        yield (
            f"Exploratory: {answer.method.name} has {len(answer.accepted)} accepted of the {LEAST_MEMBERS} members "
            "that ensemble statistics need."
        )
    elif answer.method.solved and len(answer.chosen) < LEAST_MEMBERS:
        yield (
            f"Only {len(answer.chosen)} of {len(answer.members)} members reached the best optimum, so a better one may "
            "exist. Raise seeds.count, or give better starts."
        )
    elif answer.method.solved and (worse := len(answer.accepted) - len(answer.chosen)):
        yield f"{worse} accepted {answer.method.name} member(s) ended in a worse optimum, and do not enter the answer."
    if answer.method.solved and (best := min(member.nll for member in main.members)) < answer.nll - 100 * TIE:
        yield f"A rejected member fits the data better, by {answer.nll - best:.3g} in log-likelihood. Check the gates."


def on_data(answer: Ensemble | None) -> Iterator[str]:
    if answer is None or answer.residuals is None:
        return
    data, model = answer.problem.data, answer.problem.model
    stated = (answer.residuals / data.sd)[np.isfinite(data.sd)]
    if len(stated) and chdtrc(len(stated), stated @ stated) < 1e-4:
        yield (
            f"The residuals are {np.sqrt(np.mean(stated**2)):.3g} times the stated SDs, so the limits are too narrow. "
            "Either the SDs are too small or the model does not fit."
        )
    if model.spec.initial_time is None and data.time.min() > 3 * np.ptp(data.time) > 0:
        yield "The initial values hold at time 0, long before the first measurement. If not, set 'initial_time'."


def on_fit(metrics: pd.DataFrame, answer: Ensemble | None) -> Iterator[str]:
    for row in metrics.to_dict("records"):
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


def on_parameters(parameters: pd.DataFrame, answer: Ensemble | None, optima: Sequence[Wald]) -> Iterator[str]:
    if answer is None or answer.parameters is None:
        return
    problem, values = answer.problem, answer.parameters
    names = np.array(list(problem.model.parameters))
    wald = optima[0] if optima else None
    for other in optima[1:]:
        apart = np.flatnonzero(~np.isclose(other.parameters, optima[0].parameters, rtol=0.01))
        where = listed([f"{names[place]} = {other.parameters[place]:.4g}" for place in apart[:8]])
        yield f"Another optimum fits equally well, at {where}. The limits cover both; bounds can rule one out."
    unreached = np.delete(names, problem.model.searched).tolist()
    if unreached:
        yield f"Not identifiable, with no path to any observable: {listed(unreached)}. These are not estimates."
    if wald is not None and not wald.available:
        yield "There are no intervals: too few measurements are left to estimate the noise. State 'sd', or add data."
    else:
        for verdict, words in (("not_identifiable", "do not determine"), ("one_sided", "give only one limit for")):
            if found := [
                name for name in parameters["parameter"][parameters["verdict"] == verdict] if name not in unreached
            ]:
                yield f"The data {words} {listed(found)}."
    low, high = problem.space.low, problem.space.high
    on_bound = np.isclose(values, low, rtol=1e-3, atol=0) | np.isclose(values, high, rtol=1e-3, atol=0)
    if on_bound.any():
        yield f"On a bound: {listed(names[on_bound].tolist())}."
    vanished = (
        (low == 0) & (values < 1e-4 * problem.space.unit) & (parameters["verdict"][: len(values)] != "identified")
    )
    if vanished.any():
        yield f"Driven to 0: {listed(names[vanished].tolist())}. If it can be negative, give it bounds that say so."
    if wald is not None and not answer.method.solved:
        yield "The estimates are the networks'. The limits and verdicts are those of the ODE's own best fit."


def on_folds(lodo: pd.DataFrame, main: str) -> Iterator[str]:
    if lodo.empty:
        return
    errors = mean_errors(lodo)
    for observable in errors:
        plain, fitted = errors[observable][PLAIN_MEAN], errors[observable].drop(PLAIN_MEAN)
        if beaten := [f"{method} ({error:.3g})" for method, error in fitted.items() if not error < plain]:
            yield (
                f"The plain mean wins on held-out {observable}: predicting the mean of the other levels errs by "
                f"{plain:.3g}, against {listed(beaten)}."
            )
    unaccepted = lodo["held_out"][(lodo["method"] == main) & (lodo["accepted"] == 0)].unique()
    if len(unaccepted):
        levels = listed([f"{level:g}" for level in unaccepted])
        yield f"No {main} member was accepted in the fold(s) without {levels}; rejected members predict there."
