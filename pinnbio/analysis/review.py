"""Looking over one group's fit for what to distrust."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pinnbio.analysis.curves import axis_of
from pinnbio.analysis.diagnostics import Diagnostics
from pinnbio.analysis.ensemble import LEAST_MEMBERS, Ensemble
from pinnbio.analysis.estimates import Estimate
from pinnbio.analysis.findings import Finding, Kind
from pinnbio.analysis.flatness import POOR_R2
from pinnbio.analysis.group import Group
from pinnbio.analysis.lodo import Folds, mean_errors
from pinnbio.analysis.metrics import TRUE_SOLUTION, Metrics
from pinnbio.analysis.posterior import on_posterior
from pinnbio.analysis.rows import Part, stacked
from pinnbio.methods import PROFILE
from pinnbio.model.model import Model
from pinnbio.optimize.member import TIE
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags
from pinnbio.uncertainty.assessment import Assessment

CLEARLY_BETTER = 2.0  # in log-likelihood: about what rejects a parameter's value at 95%
LONG_BEFORE = 3  # times the span of the measurements. A first time that late is usually a calendar year or an age.
MOVED = 0.01  # the relative change in an estimate that is worth naming at another optimum


def review(
    group: Group, estimates: Sequence[Estimate], metrics: Sequence[Metrics], held_out: Sequence[Part]
) -> list[Finding]:
    """Return a group's findings, given its rows of parameters.csv, metrics.csv and lodo.csv."""
    return [
        *_on_rejections(group.main),
        *_on_search(group),
        *on_data(group.problem),
        *_on_fit(metrics, group),
        *_on_residuals(group.diagnostics, group.problem),
        *_on_sampling(group),
        *_on_estimates(estimates, group),
        *on_folds(held_out, group.folds, group.main.method.name),
    ]


def _on_rejections(main: Ensemble) -> Iterator[Finding]:
    failures: Counter[str] = Counter()
    first_reason: dict[str, str] = {}
    for judgement in main.judgements:
        for check, reason in judgement.reasons.items():
            failures[check] += 1
            first_reason.setdefault(check, reason)
    if failures:
        checks = [check for check, _ in failures.most_common()]
        details = {
            "method": main.method.name,
            "members": len(main.members),
            "accepted": len(main.accepted),
            "counts": [failures[check] for check in checks],
            "reasons": [first_reason[check] for check in checks],
        }
        yield Finding(Kind.MEMBERS_REJECTED, checks, details)


def _on_search(group: Group) -> Iterator[Finding]:
    main = group.main
    answer = group.answer
    if answer is None:
        yield Finding(Kind.NO_ANSWER)
        return
    if not answer.method.fitted or group.is_flat:  # Noise has many optima, and none of them matters.
        return
    if answer.method is PROFILE:
        if answer.value < main.value - TIE:
            yield Finding(Kind.BETTER_FROM_PROFILES, details={"gain": main.value - answer.value})
        return
    if answer is not main:
        yield Finding(Kind.ANSWER_FROM_BASELINE, [answer.method.name], {"main": main.method.name})
    if answer.exploratory:
        details = {"method": answer.method.name, "accepted": len(answer.accepted), "needed": LEAST_MEMBERS}
        yield Finding(Kind.EXPLORATORY, details=details)
    elif answer.method.solved:
        yield from _on_agreement(group, answer)
    gain = answer.value - min(member.value for member in main.members)
    if answer.method.solved and gain > CLEARLY_BETTER:
        yield Finding(Kind.REJECTED_FITS_BETTER, details={"gain": gain})


def _on_agreement(group: Group, answer: Ensemble) -> Iterator[Finding]:
    """Say if too few members reached the best optimum by themselves. Worse optima are too common in groups to list."""
    main = group.main
    widened = main.method.name != "de" and len(main.members) > group.settings.seeds.count
    details = {"method": answer.method.name, "widened_to": len(main.members) if widened else None}
    agreeing = sum(member.route != "earlier_optimum" for member in answer.chosen)
    worse = len(answer.accepted) - len(answer.chosen)
    if agreeing < LEAST_MEMBERS:
        yield Finding(Kind.UNCONFIRMED_OPTIMUM, details=details | {"agreeing": agreeing, "of": len(answer.members)})
    elif worse and not answer.problem.labels:
        yield Finding(Kind.WORSE_OPTIMA, details=details | {"count": worse})


def on_data(problem: Problem) -> Iterator[Finding]:
    times = problem.data.times
    if problem.model.spec.initial_time is None and len(times) > 1 and times[0] > LONG_BEFORE * (times[-1] - times[0]):
        yield Finding(Kind.LATE_FIRST_MEASUREMENT)
    short = _short_inputs(problem)
    if short:
        yield Finding(Kind.SHORT_INPUT, short)


def _short_inputs(problem: Problem) -> list[str]:
    """Return the inputs whose samples, in some experiment, do not span the fit."""
    spec = problem.model.spec
    data = problem.data
    if not spec.inputs:
        return []
    short = []
    for experiment, conditions in enumerate(data.experiments):
        last = data.time[data.experiment == experiment].max()
        for name, signal in zip(spec.inputs, problem.signals(conditions), strict=True):
            starts_late = signal.kind != "next" and signal.times[0] > spec.origin
            ends_early = signal.kind != "hold" and signal.times[-1] < last
            if (starts_late or ends_early) and name not in spec.occasion_levels:
                short.append(name)
    return list(dict.fromkeys(short))


def _on_fit(metrics: Sequence[Metrics], group: Group) -> Iterator[Finding]:
    answer = group.answer
    if group.is_flat:
        observables = group.problem.model.observables
        yield Finding(Kind.NO_CHANGE, [observables[place] for place in np.unique(group.problem.data.observable)])
    for row in metrics:
        if row["ode_mismatch"] > TRUE_SOLUTION:
            yield Finding(Kind.NOT_A_SOLUTION, [row["method"]], {"gap": row["ode_mismatch"]})
        is_answer = answer is not None and row["method"] == answer.method.name
        if is_answer and row["r2"] < POOR_R2 and not group.is_flat:
            yield Finding(Kind.EXPLAINS_LITTLE, details={"r2": row["r2"]})


def _on_residuals(diagnostics: Diagnostics | None, problem: Problem) -> Iterator[Finding]:
    if diagnostics is None:
        return
    patterns = [check for check in diagnostics.checks if check.test == "pattern"]
    patterned = [check.observable for check in patterns if check.verdict == "flagged"]
    if patterned:
        yield Finding(Kind.LACK_OF_FIT, patterned)
    for check in diagnostics.checks:
        if check.test == "size" and check.verdict == "flagged":
            noise = problem.model.spec.observables[check.observable].noise
            yield Finding(Kind.LARGE_RESIDUALS, [check.observable], {"ratio": check.statistic, "noise": noise})
    yield from on_outliers(problem, diagnostics.outliers)
    if all(check.verdict == "too_few_points" for check in patterns):
        yield Finding(Kind.PATTERN_UNTESTED)


def _on_sampling(group: Group) -> Iterator[Finding]:
    if group.posterior is not None:
        yield from on_posterior(group.posterior)
    elif group.left_open:
        yield Finding(Kind.POSTERIOR_OPEN, group.left_open)
    elif group.settings.intervals == "posterior" and group.answer is not None and group.answer.method.fitted:
        yield Finding(Kind.NO_POSTERIOR)


def on_outliers(problem: Problem, is_outlier: Flags) -> Iterator[Finding]:
    if is_outlier.any():
        outliers = problem.data[is_outlier]
        observables = [problem.model.observables[place] for place in outliers.observable]
        subjects = problem.account.subjects
        axis = axis_of(problem)
        times = outliers.time if axis is None else outliers.conditions[:, problem.model.condition(axis)]
        details = {
            "values": outliers.value.tolist(),
            "axis": axis or "time",
            "times": times.tolist(),
            "whose": [subjects.name(code) if subjects else "" for code in outliers.subject],
        }
        yield Finding(Kind.OUTLIERS, observables, details)


def naming(kind: Kind, estimates: Sequence[Estimate]) -> Iterator[Finding]:
    """Yield a finding about these estimates, if there are any."""
    if estimates:
        yield Finding(kind, [estimate.parameter for estimate in estimates])


def on_bounds(estimates: Sequence[Estimate], model: Model) -> Iterator[Finding]:
    on_bound = [one.parameter for one in estimates if one.note == "on_bound"]
    if on_bound:
        parameters = [(name, model.parameters[name]) for name in on_bound if name in model.parameters]
        default_bounds = [name for name, parameter in parameters if "bounds" not in parameter.model_fields_set]
        yield Finding(Kind.ON_BOUND, on_bound, {"default_bounds": default_bounds})


def _on_estimates(estimates: Sequence[Estimate], group: Group) -> Iterator[Finding]:
    answer = group.answer
    assessment = group.assessment
    if answer is None or not answer.method.fitted:
        return
    if answer.problem.model.unreported:
        yield Finding(Kind.NOT_REPORTED, answer.problem.model.unreported)
    yield from naming(Kind.NO_VALUE, [one for one in estimates if math.isnan(one.estimate)])
    estimates = [one for one in estimates if not math.isnan(one.estimate)]
    yield from naming(Kind.NO_PATH, [one for one in estimates if one.note == "no_path"])
    if assessment is not None and not assessment.wald.available:
        yield Finding(Kind.NO_INTERVALS)
    else:
        reached = [one for one in estimates if one.note != "no_path"]
        yield from naming(Kind.UNDETERMINED, [one for one in reached if one.verdict == "not_identifiable"])
        yield from naming(Kind.ONE_SIDED, [one for one in reached if one.verdict == "one_sided"])
    if assessment is not None:
        yield from _on_optima(assessment)
    yield from on_bounds(estimates, answer.problem.model)
    yield from naming(Kind.FROM_PRIOR, [one for one in estimates if one.note == "from_prior"])
    yield from naming(Kind.FROM_SMOOTHING, [one for one in estimates if one.note == "from_smoothing"])
    if assessment is not None and not answer.method.solved:
        yield Finding(Kind.NETWORK_ESTIMATES)


def _on_optima(assessment: Assessment) -> Iterator[Finding]:
    wald = assessment.wald
    for other in assessment.others:
        assert other.parameters is not None
        moved = {}
        for quantity in assessment.quantities:
            here, _ = quantity.at(wald.parameters)
            there, _ = quantity.at(other.parameters)
            if not np.isclose(there, here, rtol=MOVED, atol=0):
                moved[quantity.name] = there
        details = {"values": list(moved.values()), "tied": bool(other.value < wald.point.value + TIE)}
        yield Finding(Kind.OTHER_OPTIMUM, list(moved), details)
    cut_short = [quantity.name for quantity in assessment.cut_short]
    pairs = list(zip(assessment.quantities, assessment.intervals, strict=True))
    pairs += [(comparison.contrast, comparison.interval) for comparison in assessment.comparisons]
    failed = [one.name for one, interval in pairs if interval.is_unfinished and one not in assessment.cut_short]
    if failed:
        yield Finding(Kind.PROFILES_FAILED, list(dict.fromkeys(failed)))
    if assessment.bands.has_failed:
        yield Finding(Kind.BANDS_FAILED)
    if assessment.bands.cut_short:
        yield Finding(Kind.BANDS_CUT_SHORT)
    if cut_short:
        yield Finding(Kind.PROFILES_CUT_SHORT, list(dict.fromkeys(cut_short)))
    for names, formulas in assessment.combinations:
        yield Finding(Kind.CONFOUNDED, names, {"determined": formulas})


def on_folds(held_out: Sequence[Part], folds: Folds, main: str) -> Iterator[Finding]:
    if not held_out:
        return
    lodo = stacked(held_out)
    for observable, errors in mean_errors(lodo).items():
        baseline = errors[folds.baseline]
        fitted = errors.drop(folds.baseline)
        beaten = {method: error for method, error in fitted.items() if not error < baseline}
        if beaten:
            details = {"left_out": folds.key, "baseline": baseline, "errors": beaten}
            yield Finding(Kind.BASELINE_WINS, [observable], details)
    unanswered = lodo["held_out"][(lodo["method"] == main) & (lodo["accepted"] == 0)]
    if len(unanswered):
        yield Finding(Kind.FOLD_WITHOUT_ANSWER, details={"method": main, "levels": unanswered.unique().tolist()})
