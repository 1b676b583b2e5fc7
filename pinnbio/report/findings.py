"""The words for each kind of finding. A run's notes on what to distrust are these sentences."""

from collections.abc import Callable

import numpy as np

from pinnbio.analysis.findings import Finding, Kind, RunFinding
from pinnbio.errors import listed
from pinnbio.model.reported import MOST_VALUES
from pinnbio.result import Result

MOST_NAMED = 8  # groups or estimates in one sentence. The tables have the rest.
MOST_OUTLIERS = 5
WITHOUT_ESTIMATES = (Kind.NO_ANSWER, Kind.NO_CHANGE)  # the kinds whose groups are named, since medians leave them out


def _members_rejected(finding: Finding) -> str:
    details = finding.details
    if details["accepted"]:
        rejected = details["members"] - details["accepted"]
        opening = f"{rejected} of {details['members']} {details['method']} members were rejected"
    else:
        opening = f"No {details['method']} member was accepted"
    failures = zip(finding.subjects, details["counts"], details["reasons"], strict=True)
    causes = "; ".join(f"{check} in {count} ({reason})" for check, count, reason in failures)
    return f"{opening}. Failed: {causes}."


def _unconfirmed_optimum(finding: Finding) -> str:
    details = finding.details
    how_many = f"Only {details['agreeing']} of" if details["agreeing"] else "None of the"
    text = (
        f"{how_many} {details['of']} members reached the best optimum by themselves, so a better one may exist. "
        "Raise seeds.count, or give better starts."
    )
    if details["widened_to"]:
        return f"The search was widened to {details['widened_to']} members, and that did not settle it. {text}"
    return text


def _worse_optima(finding: Finding) -> str:
    details = finding.details
    members = f"{details['count']} accepted {details['method']} member(s)"
    text = f"{members} ended in a worse optimum, and do not enter the answer."
    if details["widened_to"]:
        return f"The search was widened to {details['widened_to']} members. {text}"
    return text


def _not_a_solution(finding: Finding) -> str:
    gap = finding.details["gap"]
    how = "cannot be solved" if np.isinf(gap) else f"differs from them by up to {100 * gap:.3g}% of their largest value"
    return (
        f"The curves of {finding.subjects[0]} are not a solution of the ODE: at the same parameters, the ODE {how}. "
        "A good fit of those curves is no evidence for these parameters."
    )


def _large_residuals(finding: Finding) -> str:
    if finding.details["noise"] == "poisson":
        yardstick = "SDs of Poisson noise"
        remedy = "the counts need noise: negative_binomial"
    elif finding.details["noise"] == "binomial":
        yardstick = "SDs of binomial noise"
        remedy = "the trials are not independent"
    else:
        yardstick = "stated SDs"
        remedy = "the SDs are too small"
    return (
        f"The residuals of {finding.subjects[0]} are {finding.details['ratio']:.3g} times the {yardstick}, so the "
        f"limits are too narrow. Either the model does not fit, or {remedy}."
    )


def _outliers(finding: Finding) -> str:
    details = finding.details
    points = zip(finding.subjects, details["values"], details["times"], details["whose"], strict=True)
    places = []
    for observable, value, time, whose in points:
        place = f"{observable} = {value:g} at {details['axis']} {time:g}"
        places.append(f"{place} ({whose})" if whose else place)
    return f"Outlying, but still in the fit: {listed(places, MOST_OUTLIERS)}."


def _other_optimum(finding: Finding) -> str:
    how = "equally well" if finding.details["tied"] else "almost as well"
    values = [f"{name} = {value:.4g}" for name, value in zip(finding.subjects, finding.details["values"], strict=True)]
    where = listed(values, MOST_NAMED)
    return f"Another optimum fits {how}, at {where}. The limits cover both; bounds can rule one out."


def _other_mode(finding: Finding) -> str:
    values = [f"{name} = {value:.4g}" for name, value in zip(finding.subjects, finding.details["values"], strict=True)]
    return (
        f"The posterior has another peak, with {finding.details['mass']:.0%} of its mass, at "
        f"{listed(values, MOST_NAMED)}. The estimates are of the main peak, and the limits of all. "
        "Bounds can rule one out."
    )


def _not_converged(finding: Finding) -> str:
    return (
        f"The sampling has not converged for {listed(finding.subjects, MOST_NAMED)}: R-hat is up to "
        f"{finding.details['rhat']:.3f}, and the draws are worth as few as {finding.details['ess']:.0f} independent "
        "ones. Do not quote these limits. Give tighter priors, fix a parameter, or raise posterior.effort."
    )


def _confounded(finding: Finding) -> str:
    determined = finding.details["determined"]
    rest = f"The data determine only {listed(determined)}" if determined else "They make up for each other"
    return f"{listed(finding.subjects)} cannot be told apart. {rest}."


def _on_bound(finding: Finding) -> str:
    text = f"On a bound: {listed(finding.subjects)}."
    if finding.details["default_bounds"]:
        text += f" If {listed(finding.details['default_bounds'])} can be negative, give it bounds that say so."
    return text


def _baseline_wins(finding: Finding) -> str:
    details = finding.details
    observable = finding.subjects[0]
    beaten = listed([f"{method} ({error:.3g})" for method, error in details["errors"].items()])
    if details["left_out"] == "time":
        opening = f"Interpolation wins on held-out {observable}: a straight line between the neighbouring times"
    else:
        opening = f"The plain mean wins on held-out {observable}: predicting the mean of the other levels"
    return f"{opening} errs by {details['baseline']:.3g}, against {beaten}."


def _fold_without_answer(finding: Finding) -> str:
    levels = listed([level if isinstance(level, str) else f"{level:g}" for level in finding.details["levels"]])
    method = finding.details["method"]
    return f"No {method} member was accepted in the fold(s) without {levels}; rejected members predict there."


def _unsolved_subjects(finding: Finding) -> str:
    details = finding.details
    return (
        f"There is no answer, since {details['count']} of {details['of']} subjects cannot be solved at any values that "
        f"were tried: {listed(finding.subjects)}. For the first, {details['reason']}. Check their rows, or the model."
    )


def _typical_subject_rejected(finding: Finding) -> str:
    details = finding.details
    gates = [f"{gate} ({reason})" for gate, reason in zip(finding.subjects, details["reasons"], strict=True)]
    if details["rejected"] == details["fits"]:
        return f"The typical subject fails a gate in every fit of the population: {listed(gates)}."
    share = f"{details['rejected']} of {details['fits']}"
    return f"The fits from {share} starts were rejected, because their typical subject fails a gate: {listed(gates)}."


def _mirror_image(finding: Finding) -> str:
    loss = finding.details["loss"]
    how = "almost as well" if loss else "equally well"
    if loss < 0:
        how = f"better, by {-loss:.2g} in log-likelihood, which is too little to decide"
    values = [f"{name} = {value:.4g}" for name, value in zip(finding.subjects, finding.details["values"], strict=True)]
    return (
        f"Another optimum, at {listed(values, MOST_NAMED)}, fits {how}. The intervals are of the reported one alone. "
        "To get the other, start there; bounds can rule it out."
    )


def _high_shrinkage(finding: Finding) -> str:
    shares = [
        f"{name} by {100 * own:.0f}%" for name, own in zip(finding.subjects, finding.details["shares"], strict=True)
    ]
    return (
        f"Single subjects say little, so their own estimates are shrunk towards the typical value: {listed(shares)}. "
        "The population's estimates allow for that, but plots of those random effects can mislead."
    )


# For each kind, a function or a template. A template's fields are the finding's details, and its `subjects` in words.
WORDS: dict[Kind, str | Callable[[Finding], str]] = {
    Kind.NOT_FITTED: "Not fitted. {reason}",
    Kind.ZERO_AT_DOSE: (
        "The model must be 0 at time {time:g}, where the table has {value:g}. A sample at a dose's time is read "
        "before the dose: if it was taken after, give it a slightly later time."
    ),
    Kind.LEFT_OUT_AT_ZERO: (
        "Left out {count} measurement(s) where the model is 0 whatever its parameters. Its noise has no scale there."
    ),
    Kind.LATE_FIRST_MEASUREMENT: (
        "The initial values hold at time 0, long before the first measurement. If not, set 'initial_time'."
    ),
    Kind.SHORT_INPUT: "The input {subjects} does not span the fit. Beyond its samples, it keeps its nearest value.",
    Kind.MEMBERS_REJECTED: _members_rejected,
    Kind.NO_ANSWER: (
        "There is no answer. Check the equations, the starts and the gates; members.csv has each member's reason."
    ),
    Kind.BETTER_FROM_PROFILES: (
        "The profiles found a better optimum than any member, by {gain:.3g} in log-likelihood, and it is the answer. "
        "A still better one may exist: raise seeds.count."
    ),
    Kind.ANSWER_FROM_BASELINE: "The answer comes from {subjects}, whose accepted fit is better than any of {main}.",
    Kind.EXPLORATORY: (
        "Exploratory: {method} has {accepted} accepted of the {needed} members that ensemble statistics need."
    ),
    Kind.UNCONFIRMED_OPTIMUM: _unconfirmed_optimum,
    Kind.WORSE_OPTIMA: _worse_optima,
    Kind.REJECTED_FITS_BETTER: "A rejected member fits better, by {gain:.3g} in log-likelihood. Check the gates.",
    Kind.NOT_A_SOLUTION: _not_a_solution,
    Kind.NO_CHANGE: (
        "Nothing grew or changed: a flat line fits {subjects} as well as the model does, so the estimates describe "
        "only noise. If the data do change, check the model and its starts."
    ),
    Kind.EXPLAINS_LITTLE: (
        "The fit explains little of the data (R² {r2:.2f}). Look at the figures before the estimates."
    ),
    Kind.LACK_OF_FIT: (
        "Lack of fit: the residuals of {subjects} follow a systematic pattern. The model misses something, and the "
        "limits assume that it does not."
    ),
    Kind.LARGE_RESIDUALS: _large_residuals,
    Kind.OUTLIERS: _outliers,
    Kind.PATTERN_UNTESTED: (
        "There are too few measurements to test the residuals for a pattern, so a wrong model would go unnoticed."
    ),
    Kind.NOT_REPORTED: (
        "Defined, but not among the estimates: {subjects}. That takes a formula of estimated parameters, without "
        f"states or t, and with at most {MOST_VALUES} values. For a curve, give it a summary."
    ),
    Kind.NO_VALUE: (
        "There is no value for {subjects}: the fitted curve does not reach the level in time, or a formula is not "
        "finite. A summary's 'between' sets the times that it looks at."
    ),
    Kind.NO_PATH: "Not identifiable, with no path to any observable: {subjects}. These are not estimates.",
    Kind.NO_INTERVALS: (
        "There are no intervals: too few measurements are left to estimate the noise. State 'sd', or add data."
    ),
    Kind.UNDETERMINED: "The data do not determine {subjects}.",
    Kind.ONE_SIDED: "The data give only one limit for {subjects}.",
    Kind.OTHER_OPTIMUM: _other_optimum,
    Kind.PROFILES_FAILED: (
        "The search for a limit failed for {subjects}: the model could not be solved or refitted any further. The data "
        "may still set that limit, and profiles.csv has the values that they were seen to accept. Fix some "
        "parameters, or narrow their bounds."
    ),
    Kind.BANDS_FAILED: (
        "The search for the bands failed in places, so the data may set a limit where a band is shown without one."
    ),
    Kind.PROFILES_CUT_SHORT: (
        "Some profiles were cut short, and may have further limits: {subjects}. Raise seeds.effort."
    ),
    Kind.BANDS_CUT_SHORT: (
        "The search for the bands was cut short, so parts of them are only approximate. Raise seeds.effort."
    ),
    Kind.CONFOUNDED: _confounded,
    Kind.ON_BOUND: _on_bound,
    Kind.FROM_PRIOR: "Mostly from a prior, and not from the data: {subjects}.",
    Kind.FROM_SMOOTHING: (
        "An unknown function can make up for {subjects}. Such an estimate comes from asking that function to be "
        "smooth, and not from the data. Fix it at a known value, or give it a prior."
    ),
    Kind.NETWORK_ESTIMATES: (
        "The estimates are the networks'. The limits and verdicts are those of the ODE's own best fit."
    ),
    Kind.POSTERIOR_OPEN: (
        "There is no posterior, because the data leave {subjects} open. Give each a prior, or both bounds."
    ),
    Kind.NO_POSTERIOR: "There is no posterior: the solver fails around the best fit. Check the bounds and the priors.",
    Kind.NOT_CONVERGED: _not_converged,
    Kind.DIVERGENCES: (
        "The sampling had {count} divergence(s): it met places that are too narrow for it, or where the model cannot "
        "be solved, and may have missed a part of the posterior. Tighter priors or bounds usually cure that."
    ),
    Kind.OTHER_MODE: _other_mode,
    Kind.POOLED_POSTERIOR: (
        "The pooled subjects differ by more than noise, so each measurement counts as {weight:.2g} of an independent "
        "one. That is cautious. To model their differences, use subjects=COLUMN."
    ),
    Kind.RANDOM_BY_DEFAULT: (
        "No parameter says 'random', so all but those of the noise vary between subjects: {subjects}."
    ),
    Kind.UNSOLVED_SUBJECTS: _unsolved_subjects,
    Kind.TYPICAL_SUBJECT_REJECTED: _typical_subject_rejected,
    Kind.STILL_IMPROVING: (
        "The fit was still improving when it ran out of steps. Start again from its estimates with "
        "starts=RUN/parameters.csv, or give fewer parameters a random effect."
    ),
    Kind.MIRROR_IMAGE: _mirror_image,
    Kind.ROUGH_INTEGRAL: (
        "The log-likelihood is known only to about {error:.2g}, since some subjects' random effects are hard to "
        "integrate. Do not rank models by a smaller gap."
    ),
    Kind.NO_VARIATION: (
        "The data show no variation for {subjects}: the estimate is 0. The other estimates are those of the model "
        "without that random effect."
    ),
    Kind.FULL_CORRELATION: (
        "The estimate of {subjects} is as strong as a correlation can be, so one random effect would serve for both. "
        "The other estimates hold."
    ),
    Kind.SEEM_CORRELATED: (
        "The subjects' own {subjects} go together (correlation {r:.2f}), but the model takes them as independent, so "
        "its ranges for new subjects are off. List them under 'correlated'."
    ),
    Kind.HIGH_SHRINKAGE: _high_shrinkage,
    Kind.LINEAR_INTERVALS: (
        "The effort did not allow for every profile, so these intervals follow from the standard errors: {subjects}. "
        "Raise seeds.effort."
    ),
    Kind.BASELINE_WINS: _baseline_wins,
    Kind.FOLD_WITHOUT_ANSWER: _fold_without_answer,
    Kind.GPU_FAILED: "The GPU failed, so the CPU did its work: {cause}. To start on the CPU, give device=cpu.",
    Kind.RECORDED: "{text}",
}


def sentence(finding: Finding) -> str:
    """Put one group's finding into words."""
    words = WORDS[finding.kind]
    if isinstance(words, str):
        return words.format(subjects=listed(finding.subjects), **finding.details)
    return words(finding)


def _note(finding: RunFinding, group_count: int) -> str:
    """Say how many groups have a kind of finding, quote the first, and count any subject that not all of them share."""
    text = sentence(finding.example)
    if not finding.groups:
        return text
    count = len(finding.groups)
    text = f"In {count} of {group_count} groups, such as {finding.groups[0]}: {text}"
    if finding.kind in WITHOUT_ESTIMATES and count > 1:
        text += f" These stay out of the medians: {listed(finding.groups, MOST_NAMED)}."
    elif any(groups != count for groups in finding.groups_by_subject.values()):
        tally = [f"{subject} in {groups}" for subject, groups in finding.groups_by_subject.items()]
        text += f" Among those groups, this concerns {listed(tally, MOST_NAMED)}."
    return text


def notes(result: Result) -> list[str]:
    """Return what to distrust in a run, as one note for each of its findings."""
    lines = []
    for finding in result.findings:
        if finding.kind is Kind.NOT_FITTED:  # Each has a reason of its own, and is never merged.
            lines.append(f"Not fitted: {finding.groups[0]}. {finding.example.details['reason']}")
        else:
            lines.append(_note(finding, result.group_count))
    return lines


def first_notes(result: Result, most: int, where: str = "run.json") -> list[str]:
    """Return up to so many notes, and then one that says `where` the rest are."""
    all_notes = notes(result)
    if len(all_notes) <= most:
        return all_notes
    return [*all_notes[:most], f"{len(all_notes) - most:,} more notes are in {where}."]
