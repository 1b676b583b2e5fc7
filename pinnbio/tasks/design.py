"""What to measure next: the samples that shrink the chosen parameters' standard errors most.

The criterion is the mean logarithm of their standard errors, over plausible values of the parameters: the groups' own
estimates, or draws that fit the data.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pinnbio.analysis.curves import is_log_sampled, response_condition, spans_decades
from pinnbio.analysis.rows import Part, condition_headers, stacked
from pinnbio.errors import InputError, listed, suggest
from pinnbio.model.model import Model
from pinnbio.ode.formulas import SolverError
from pinnbio.parallel import parallel_map
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.shapes import Floats, Ints, grid_rows
from pinnbio.tasks.exchange import Chooser
from pinnbio.tasks.information import VAGUE_SD, Information, information_at
from pinnbio.tasks.scenario import combined
from pinnbio.tasks.settings import Design
from pinnbio.uncertainty import bootstrap
from pinnbio.uncertainty.linearising import wald_at
from pinnbio.uncertainty.quantities import Parameter, quantities
from pinnbio.uncertainty.wald import Wald

# The grids to choose from, unless the user gives some. They are about as fine as a protocol can be followed.
CANDIDATE_TIMES = 36
LONGEST_PROTOCOL = 2 * CANDIDATE_TIMES  # More measured times than these come from an instrument, and not from a plan.
EVEN_LEVELS = 9
LOG_LEVELS = 13
MOST_GROUPS = 200  # to average over. More would cost time and hardly move the mean.
MAX_NUMBERS = 2e8  # in all the candidates' information matrices, which then take 1.6 GB
DETERMINED = 0.5  # the relative standard error under which 95% limits lie within a factor of about 2.7
MOSTLY = 0.5  # the share of the plausible values at which a parameter must be determined, as a median is
UNDETERMINED = VAGUE_SD / 10  # a relative standard error this large owes too much to the vague prior to be reported


@dataclass(frozen=True)
class _Candidates:
    """The samples that could be taken, numbered by experiment, then by time, then by what is measured."""

    times: Floats
    experiments: Floats | None  # [E, C], or None if a sample is one time in all of a group's own experiments
    kinds: list[str]  # what a sample can measure

    @property
    def rows(self) -> tuple[Floats, Floats]:
        """The time [R] and the conditions [R, C] at which each kind of sample could be taken."""
        return grid_rows(self.times, np.empty((1, 0)) if self.experiments is None else self.experiments)

    def __len__(self) -> int:
        time, _ = self.rows
        return len(time) * len(self.kinds)

    def at(self, times: Floats | list[float]) -> Ints:
        """Return the numbers of the candidates at these times."""
        time, _ = self.rows
        return np.flatnonzero(np.isin(time, times).repeat(len(self.kinds)))

    def table(self, model: Model, chosen: list[int]) -> pd.DataFrame:
        """Return these candidates in the form of design.csv."""
        time, conditions = self.rows
        rows, kinds = np.divmod(chosen, len(self.kinds))
        columns: Part = {}
        if self.experiments is not None:
            headers = condition_headers(model.conditions, ["time", "measure"])
            columns.update(zip(headers, model.written(conditions[rows]), strict=True))
        columns["time"] = time[rows]
        columns["measure"] = [self.kinds[kind] for kind in kinds]
        return stacked([columns])


def refuse_population(problem: Problem) -> None:
    if problem.layout.is_population:
        raise InputError(
            "task=design plans samples for single curves, and not for a population. Fit with each=COLUMN in place of "
            "subjects=, or try a design with task=simulate and fit that."
        )


def design(result: Result, wanted: Design) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the samples to take, and each chosen parameter's median relative standard error without and with them."""
    refuse_population(result.problem)
    wanted = _completed(result, wanted)
    model = result.problem.model
    times = _candidate_times(result.problem, wanted)
    kinds = wanted.measure or [listed(model.observables)]
    candidates = _Candidates(np.union1d(times, wanted.against), _candidate_experiments(result, wanted), kinds)
    allowed = candidates.at(times)
    if wanted.count > len(allowed) and not wanted.repeats:
        raise InputError(f"There are only {len(allowed)} candidates. Add design.times, or set design.repeats=true.")

    chooser = _chooser(result, wanted, candidates)
    chosen = chooser.choose(wanted.count, allowed, wanted.repeats)
    errors = {}
    if not wanted.new:
        errors["before"] = chooser.errors([])
    errors["after"] = chooser.errors(chosen)
    if wanted.against:
        errors["against"] = chooser.errors(candidates.at(wanted.against))
    return candidates.table(model, chosen), _precision_table(wanted.parameters, errors)


def _completed(result: Result, wanted: Design) -> Design:
    """Check the settings against the fit, and fill in those whose defaults depend on it."""
    if not result.answers or result.settings.method in ("paper", "nn"):
        raise InputError(
            "A design needs the estimates of pinn, nls or de. Fit with one of those until a member is accepted."
        )
    problem, _ = result.answers[0]
    if any(list(other.model.parameters) != list(problem.model.parameters) for other, _ in result.answers):
        raise InputError(
            "The groups have different 'per' parameters, so no design suits them all. Choose some with select."
        )
    targets = _target_names(problem, wanted.parameters)
    if any(time < problem.model.initial_time for time in [*wanted.times, *wanted.against]):
        raise InputError("design has a time before the initial one. Choose later ones.")
    is_new = bool(problem.labels) if wanted.new is None else wanted.new
    return wanted.model_copy(update={"parameters": targets, "new": is_new})


def _target_names(problem: Problem, asked: list[str]) -> list[str]:
    """Return the quantities that the design is for. The name of a `per` parameter stands for all of its levels."""
    known = quantities(problem)
    if not asked:
        searched = [quantity.name for quantity in known if isinstance(quantity, Parameter) and quantity.reaches_data]
        if not searched:
            raise InputError(
                "The model has no named parameter that reaches an observable. Name some with design.parameters."
            )
        return searched

    names = [quantity.name for quantity in known]
    targets = []
    for name in dict.fromkeys(asked):
        levels = [other for other in names if other.startswith(f"{name}[")]
        if not levels and name not in names:
            raise InputError(f"design.parameters: '{name}' is no parameter or definition. {suggest(name, names)}")
        targets += levels or [name]
    return targets


def _candidate_times(problem: Problem, wanted: Design) -> Floats:
    """Return the times to choose from."""
    if wanted.times:
        return np.unique(wanted.times)
    measured = problem.data.times
    # A study of many groups has a protocol already, and asks which of its times to keep.
    if problem.layout.each and wanted.count < len(measured) <= LONGEST_PROTOCOL:
        return np.unique(measured)

    origin = problem.model.initial_time
    if problem.model.spec.is_timeless:
        return np.array([origin])
    if is_log_sampled(measured - origin):
        first = measured[measured > origin][0]
        elapsed = np.geomspace(first - origin, problem.horizon - origin, CANDIDATE_TIMES)
    else:
        elapsed = problem.times(CANDIDATE_TIMES + 1) - origin
    grid = origin + np.array(_rounded(elapsed, digits=3))
    if len(measured) <= CANDIDATE_TIMES:
        return np.union1d(grid, measured)
    return np.unique(grid)


def _candidate_experiments(result: Result, wanted: Design) -> Floats | None:
    """Return the conditions [E, C] to choose from, or None if each group keeps to its own experiments."""
    if result.problem.layout.each and not wanted.conditions:
        return None
    problem, _ = result.answers[0]
    levels = wanted.conditions or _dose_levels(problem, result.settings.lodo)
    return combined(problem.model, problem.data.experiments, levels, "design.conditions")


def _dose_levels(problem: Problem, lodo: object) -> dict[str, list[float]]:
    """Return the measured levels of the dose, if there is one, with some between them and below them."""
    dose = response_condition(problem, lodo)
    if not dose:
        return {}
    measured = np.unique(problem.data.conditions[:, problem.model.condition(dose)])
    if spans_decades(measured):
        lowest = measured[measured > 0].min()
        further = np.geomspace(lowest / 10, measured[-1], LOG_LEVELS)
    else:
        further = np.linspace(measured[0], measured[-1], EVEN_LEVELS)
    return {dose: [*measured, *_rounded(further, digits=2)]}


def _rounded(values: Floats, digits: int) -> list[float]:
    """Round to significant digits, as one would write a protocol."""
    return [float(f"{value:.{digits}g}") for value in values]


def _chooser(result: Result, wanted: Design, candidates: _Candidates) -> Chooser:
    """Compute what each candidate would tell at each plausible set of parameters."""
    plausible = _plausible_values(result, wanted)
    _, estimates = result.answers[0]
    if len(plausible) * len(candidates) * len(estimates) ** 2 > MAX_NUMBERS:
        raise InputError(
            "There are too many candidates. Name fewer with design.times and design.conditions, or lower design.draws."
        )

    def information(case: tuple[Wald, Floats]) -> Information | None:
        wald, values = case
        return information_at(wald, values, wanted, candidates.times, candidates.experiments)

    found = parallel_map(information, plausible)
    cases = [case for case in found if case is not None]
    if not cases:
        raise InputError(
            "The model cannot be solved at the candidates. Choose other design.times or design.conditions."
        )
    return Chooser(cases)


def _plausible_values(result: Result, wanted: Design) -> list[tuple[Wald, Floats]]:
    """Return sets of parameters [P] that the next experiment may meet, each with the fit that gives its noise."""
    fits = _fits_with_noise(result)
    if not fits:
        raise InputError("A design needs the size of the noise, which these data cannot give. State 'sd' in the model.")
    if result.problem.layout.each:
        return [(wald, wald.parameters) for wald in fits]
    (wald,) = fits
    draws = bootstrap.draws(wald, wanted.draws, result.settings.seeds.first, roaming=True)
    return [(wald, values) for values in draws]


def _fits_with_noise(result: Result) -> list[Wald]:
    """Linearise the fits of groups spread evenly over the table, and keep those whose noise has a known size."""
    answers = result.answers
    places = np.linspace(0, len(answers) - 1, min(len(answers), MOST_GROUPS)).astype(int)
    fits = []
    for place in np.unique(places):
        try:
            wald = wald_at(*answers[place])
        except SolverError:
            continue
        if wald.available:
            fits.append(wald)
    return fits


def _precision_table(names: list[str], errors: dict[str, Floats]) -> pd.DataFrame:
    """Return precision.csv, from the relative standard errors [cases, names] behind each of its columns."""
    table = pd.DataFrame({"parameter": names})
    for column, by_case in errors.items():
        median = np.median(by_case, axis=0)
        table[column] = np.where(median < UNDETERMINED, median, np.nan)
    table["determined"] = (errors["after"] < DETERMINED).mean(axis=0)
    return table


def is_determined(precision: pd.DataFrame) -> pd.Series:
    """Return which parameters the samples would determine in at least half of the cases."""
    return precision["determined"] >= MOSTLY


def advice(precision: pd.DataFrame, count: int) -> str:
    """Say which parameters the samples would determine, and what to try for the rest."""
    determined = list(precision["parameter"][is_determined(precision)])
    undetermined = list(precision["parameter"][~is_determined(precision)])
    sentences = []
    subject = "This sample" if count == 1 else f"These {count} samples"
    if determined:
        sentences.append(f"{subject} would determine {listed(determined)}.")
        subject = "It" if count == 1 else "They"
    if undetermined:
        sentences.append(
            f"{subject} would leave {listed(undetermined)} with a standard error of over {DETERMINED:.0%}: "
            "try a larger design.count, other levels, or another variable with design.measure."
        )
    return " ".join(sentences)
