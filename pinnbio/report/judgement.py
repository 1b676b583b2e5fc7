"""The one plain sentence with which a fit's page opens."""

from dataclasses import dataclass
from typing import Literal

from pinnbio.analysis.findings import Kind
from pinnbio.analysis.metrics import TRUE_SOLUTION
from pinnbio.report.roster import Roster
from pinnbio.result import Result
from pinnbio.uncertainty.posterior.chains import most_rhat

Grade = Literal["good", "mixed", "poor"]

NEARLY_ALWAYS = 0.9  # the share of the groups in which something holds, if it is said of the run
# A right model has 5% of a predictive check's percentiles outside, but they share their subjects and stray together.
MOSTLY_OUTSIDE = 0.5
LEAST_PERCENTILES = 9  # which three bins give
# Findings that take nothing away from an answer.
HARMLESS = (
    Kind.WORSE_OPTIMA,
    Kind.GPU_FAILED,
    Kind.NOT_REPORTED,
    Kind.ANSWER_FROM_BASELINE,
    Kind.RANDOM_BY_DEFAULT,
    Kind.HIGH_SHRINKAGE,
    Kind.NO_VARIATION,
)


@dataclass(frozen=True)
class Judgement:
    """A sentence, and the grade that gives it its colour."""

    grade: Grade
    sentence: str


def judge(result: Result) -> Judgement:
    """Say whether the model fits, and whether the data determine its parameters."""
    if not result.has_answer:
        return Judgement("poor", "There is no answer: no fit was accepted.")
    if result.settings.method == "evaluate":
        return Judgement("mixed", "Nothing was fitted: this is the model at the values in its file.")
    roster = Roster(result)
    if roster.headers:
        return _of_groups(roster)
    return _fault_of_one_fit(roster) or _of_sound_fit(roster)


def _fault_of_one_fit(roster: Roster) -> Judgement | None:
    """Return the judgement of a fit whose estimates cannot be taken as they are, or None for any other."""
    if roster.is_flat[0]:
        return Judgement("poor", "Nothing changes in these data, so the estimates describe only noise.")
    if roster.explains_little[0]:
        return Judgement("poor", "The model explains little of these data, so look at its curves before its estimates.")
    if roster.score("ode_mismatch")[0] > TRUE_SOLUTION:
        return Judgement("poor", "The fitted curves do not solve the equations, so they do not support the estimates.")
    if (roster.result.posterior["rhat"] > most_rhat(roster.result.settings.posterior.draws)).any():
        return Judgement("poor", "The sampling has not converged, so do not rely on the posterior.")
    if roster.lacks_fit[0]:
        return Judgement("poor", "The model misses something in these data, so its estimates may mislead.")
    if _fails_predictive_check(roster.result):
        return Judgement(
            "poor", "The model follows each subject, but studies simulated from it do not look like this one."
        )
    return None


def _fails_predictive_check(result: Result) -> bool:
    """Tell whether far more of a population's percentiles lie outside their simulated ranges than chance explains."""
    check = result.vpc
    outside = (check["observed"] < check["low"]) | (check["observed"] > check["high"])
    return len(check) >= LEAST_PERCENTILES and bool(outside.mean() > MOSTLY_OUTSIDE)


def _of_sound_fit(roster: Roster) -> Judgement:
    result = roster.result
    opening = "The model fits the data"
    if not roster.with_test("passed", "pattern")[0]:
        opening = "The curves follow the data"

    estimates = result.parameters.dropna(subset="estimate")
    verdicts = estimates["verdict"][(estimates["verdict"] != "") & (estimates["note"] != "no_path")]
    if verdicts.empty:
        return Judgement("mixed", f"{opening}. There are no intervals, so the estimates may be far from certain.")
    unfinished = int((verdicts == "unfinished").sum())
    if unfinished:
        share = f"{unfinished} of the {len(verdicts)} estimates"
        return Judgement("mixed", f"{opening}, but the search for the limits of {share} did not finish.")
    determined = int((verdicts == "identified").sum())
    if determined == 0:
        return Judgement("poor", f"{opening}, but the data determine none of the estimates.")
    if determined < len(verdicts):
        share = f"{determined} of the {len(verdicts)} estimates"
        return Judgement("mixed", f"{opening}, but the data determine only {share}.")

    sentence = f"{opening}, and the data determine every estimate that they bear on."
    if len(verdicts) == len(estimates):
        sentence = f"{opening}, and every estimate is determined."
    if any(finding.kind not in HARMLESS for finding in result.findings):
        return Judgement("mixed", f"{sentence} Read what to distrust before you quote them.")
    return Judgement("good", sentence)


def _of_groups(roster: Roster) -> Judgement:
    """Judge the groups in which something changed. Empty wells say nothing of the model."""
    flat = int(roster.is_flat.sum())
    judged = len(roster) - flat
    if judged == 0:
        return Judgement("poor", "Nothing changes in any group, so the estimates describe only noise.")
    fitting = int(roster.fits.sum())
    opening = _how_many_fit(fitting, judged, has_flat_groups=flat > 0)
    grade: Grade = "poor" if fitting < judged / 2 else "mixed"
    if fitting == 0:
        return Judgement(grade, f"{opening}.")
    if (roster.result.parameters["verdict"] == "").all():
        return Judgement(grade, f"{opening}. There are no intervals, so the estimates may be far from certain.")

    determined = int((roster.fits & roster.is_determined).sum())
    if determined >= NEARLY_ALWAYS * judged:
        grade = "good"
    if determined == 0:
        return Judgement(grade, f"{opening}, but none of those has all its estimates determined.")
    how_many = "all" if determined == fitting else f"{determined:,}"
    return Judgement(grade, f"{opening}, and every estimate is determined in {how_many} of them.")


def _how_many_fit(fitting: int, judged: int, has_flat_groups: bool) -> str:
    which = " in which something changed" if has_flat_groups else ""
    if fitting == judged:
        return f"The model fits every group{which}"
    how_many = f"{fitting:,}" if fitting else "none"
    return f"The model fits {how_many} of the {judged:,} groups{which}"
