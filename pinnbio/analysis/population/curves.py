"""A population's rows of predictions.csv, and those of individual_curves.csv."""

from dataclasses import dataclass, replace

import numpy as np

from pinnbio.analysis import curves
from pinnbio.analysis.individuals import CURVE_COLUMNS, subject_columns
from pinnbio.analysis.population.bends import with_bends
from pinnbio.analysis.rows import Part, condition_headers
from pinnbio.data.doses import Steady
from pinnbio.data.measurements import Measurements
from pinnbio.population.arms import Arms
from pinnbio.population.draws import even_normals
from pinnbio.population.fitted import Fitted
from pinnbio.population.starts import spread_out
from pinnbio.population.unknowns import Unknowns
from pinnbio.population.variables import Variables, observable_scales
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, rows_of
from pinnbio.uncertainty.bands import distinct_variables
from pinnbio.uncertainty.population.bands import drawn_subjects, ranges, typical_band
from pinnbio.uncertainty.population.wald import PopulationWald
from pinnbio.uncertainty.posterior.draws import Draws
from pinnbio.uncertainty.posterior.population_bands import new_subjects, typical_curves

RANGE_COLUMNS = ["population_low", "population_high"]
OBSERVED = "observed"  # the column of a prediction that has one subject's own measurements
FURTHER_COLUMNS = [*RANGE_COLUMNS, OBSERVED]  # that a population's curves may have
TYPICAL_TIMES = 121  # The range takes a solve of each drawn subject, so there are fewer than for a single curve.
OWN_TIMES = 61  # of one subject's curve, before more are added at its bends
EARLY = np.geomspace(0.004, 0.08, 8)  # shares of the time, at which a curve may rise before its first sample
DRAWS = 256  # of subjects, which put the ends of the range within about a tenth of an SD
MOST_SUBJECTS = 500  # whose own curves are listed, for the page to open. More would mostly fill the disk.
TOLERANCE = 1e-8  # of the solver
MOST_ADDED_ROWS = 40_000  # at the bends of all subjects' curves together, which add about a megabyte to the page
MOST_ADDED_TYPICAL = 1500  # and of the typical curves, where each takes the values of all drawn subjects


def along_axis_of(problem: Problem, experiments: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the rows of a timeless model's curves over all the measured levels, with these other conditions."""
    axis = curves.axis_of(problem)
    if axis is not None:
        place = problem.model.condition(axis)
        levels = np.unique(problem.data.experiments[:, place])
        levels = levels if len(levels) <= count else levels[np.linspace(0, len(levels) - 1, count).astype(int)]
        experiments = experiments.repeat(len(levels), axis=0)
        experiments[:, place] = np.resize(levels, len(experiments))
    blank = Measurements.blank(np.zeros(len(experiments)), experiments, np.zeros(len(experiments), dtype=np.intp))
    return curves.along_axis(replace(problem, data=blank), count)


def solvable(problem: Problem, parameters: Floats, time: Floats, conditions: Floats) -> tuple[Variables, Floats]:
    """Return the variables at these rows, and their values [R, V]. States that no observable needs may fail alone."""
    for with_states in (True, False):
        variables = Variables(problem, time, conditions, np.zeros(len(time), dtype=np.intp), with_states)
        values = variables.at(parameters[None, None], TOLERANCE)[0, :, : variables.count]
        if not np.isnan(values).all(axis=1).any():
            break
    return variables, np.where(np.isfinite(values), values, np.nan)


def population_columns(
    unknowns: Unknowns,
    theta: Floats,
    source: PopulationWald | Draws | None,
    variables: Variables,
    values: Floats,
    draws: int,
) -> dict[str, Floats]:
    """Return the numeric columns [R, V] of the typical subject's curves `values`, with the population's range.

    The `source` gives the typical curve's band. A posterior's draws give all the columns.
    """
    if isinstance(source, Draws):
        typical = typical_curves(source, variables, values)
        of_subjects, of_measurements = new_subjects(source, unknowns, variables)
        columns = curves.drawn_columns(np.concatenate([typical, of_measurements]))
        return columns | dict(zip(RANGE_COLUMNS, of_subjects, strict=True))
    noise = even_normals(draws, 1 + len(unknowns.effects))[:, 0]
    subjects = drawn_subjects(unknowns, theta, draws)
    of_subjects, of_measurements = ranges(variables, subjects, observable_scales(unknowns, theta), noise)
    band = np.full_like(of_subjects, np.nan) if source is None else typical_band(source, variables, values)
    limits = curves.band_columns(np.concatenate([band, of_measurements]))
    return {"value": values} | limits | dict(zip(RANGE_COLUMNS, of_subjects, strict=True))


def curve_parts(problem: Problem, method: str, time: Floats, conditions: Floats, **columns: Floats) -> list[Part]:
    """Return rows of predictions.csv. The columns [R, V] may lack the states, and may include the population's range.

    A variable that depends on a parameter which cannot reach the data has no limits.
    """
    _, place = distinct_variables(problem, with_states=True)
    whole = {}
    for name, column in columns.items():
        whole[name] = np.full((len(time), len(place)), np.nan)
        whole[name][:, -column.shape[1] :] = column
        if name != "value":
            whole[name][:, place < 0] = np.nan
    parts = curves.curve_parts(problem, method, time, conditions, **whole)
    for variable, part in enumerate(parts):
        is_defined = ~np.isnan(whole["value"][:, variable])
        part |= {name: whole[name][is_defined, variable] for name in FURTHER_COLUMNS if name in whole}
    return parts


def _typical_bends(problem: Problem, parameters: Floats, time: Floats, conditions: Floats) -> tuple[Floats, Floats]:
    def curves_at(time: Floats, conditions: Floats, _codes: Ints) -> Floats:
        _, values = solvable(problem, parameters, time, conditions)
        return values[:, -len(problem.model.observables) :]

    no_codes = np.zeros(len(time), dtype=np.intp)
    time, conditions, _ = with_bends(curves_at, time, conditions, no_codes, MOST_ADDED_TYPICAL)
    return time, conditions


def typical_parts(
    fitted: Fitted, source: PopulationWald | Draws | None, arms: Arms, method: str, until: float | None, brief: bool
) -> list[Part]:
    """Return the typical subject's curves in each arm of the study."""
    problem = fitted.mixed.cohort.problem
    experiments = arms.experiments[arms.typical]
    count = curves.BRIEF_TIMES if brief else TYPICAL_TIMES
    if problem.model.spec.is_timeless:
        time, conditions = along_axis_of(problem, experiments, min(count, curves.RESPONSE_LEVELS))
    else:
        measured = tuple(np.unique(problem.data.time[np.isin(problem.data.experiment, arms.typical)]).tolist())
        finite = tuple(one for one in measured if one < np.inf)
        times = curves.curve_times(problem.model.initial_time, problem.horizon, finite, count, until)
        time, conditions = curves.with_jumps(problem, fitted.parameters, times, experiments)
        if not brief:
            time, conditions = _typical_bends(problem, fitted.parameters, time, conditions)
    variables, values = solvable(problem, fitted.parameters, time, conditions)
    columns = population_columns(fitted.mixed.unknowns, fitted.theta, source, variables, values, DRAWS)
    return curve_parts(problem, method, time, conditions, **columns)


def _own_times(problem: Problem, measured: Floats, begin: float) -> Floats:
    """Return times up to a subject's last sample. They crowd where its samples do, since its curve turns there."""
    measured = np.union1d(measured[np.isfinite(measured)], [begin])
    end = measured[-1] if measured[-1] > begin else problem.horizon
    between = np.interp(np.linspace(0, len(measured) - 1, OWN_TIMES // 2), np.arange(len(measured)), measured)
    kept = measured if len(measured) < OWN_TIMES else measured[:0]
    even = begin + (end - begin) * np.append(EARLY, np.linspace(0, 1, OWN_TIMES // 2))
    return np.unique(np.concatenate([even.clip(max=end), between, kept]))


def _timeless_rows(problem: Problem, data: Measurements) -> tuple[Floats, Floats, Ints]:
    """Return the times, conditions and subjects' codes of rows along the measured levels of a timeless model."""
    codes = np.unique(data.subject)
    rows = [along_axis_of(problem, data[data.subject == code].experiments, OWN_TIMES // 2) for code in codes]
    times, conditions = zip(*rows, strict=True)
    return np.concatenate(times), np.concatenate(conditions), codes.repeat(list(map(len, times)))


@dataclass
class Period:
    """The time for which one subject is in one experiment, and the `rows` of its measurements there."""

    rows: Ints
    begin: float = -np.inf
    end: float = np.inf


def periods(problem: Problem, data: Measurements) -> list[Period]:
    """Return each subject's experiments. Where dose records run on from one to the next, the last reset parts them."""
    records = problem.model.spec.records
    schedule_columns = [problem.model.condition(name) for name in records.schedules] if records else []
    _, series = np.unique(data.subject * len(data.experiments) + data.experiment, return_inverse=True)
    found = [Period(rows) for rows in rows_of(series)]
    found.sort(key=lambda period: (data.subject[period.rows[0]], data.time[period.rows].min()))
    latest: dict[bytes, Period] = {}
    for period in found:
        conditions = data.conditions[period.rows[0]]
        schedule = np.append(conditions[schedule_columns], data.subject[period.rows[0]]).tobytes()
        doses = problem.doses_in(conditions)
        earlier = latest.get(schedule)
        latest[schedule] = period
        if doses is None or earlier is None:
            continue
        fresh_starts = doses.time[doses.reset | (doses.steady == Steady.REPLACING)]
        parting = fresh_starts[fresh_starts <= data.time[period.rows].min()].max(initial=-np.inf)
        if parting >= data.time[earlier.rows].max():
            earlier.end = parting
            period.begin = parting
    return found


def _timed_rows(problem: Problem, parameters: Floats, data: Measurements) -> tuple[Floats, Floats, Ints]:
    """Return the times, conditions and subjects' codes of rows that span each period of these measurements."""
    own = periods(problem, data)
    origin = problem.model.initial_time
    firsts = np.array([period.rows[0] for period in own])
    times = [_own_times(problem, data.time[period.rows], max(period.begin, origin)) for period in own]
    times = curves.beside_jumps(problem, parameters, times, data.conditions[firsts])
    times = [time[time > period.begin] for time, period in zip(times, own, strict=True)]
    counts = list(map(len, times))
    return np.concatenate(times), data.conditions[firsts].repeat(counts, axis=0), data.subject[firsts].repeat(counts)


def _own_rows(fitted: Fitted, subjects: Ints) -> tuple[Floats, Floats, Ints]:
    """Return the times, the conditions and the subjects' codes of the rows of these subjects' curves."""
    cohort = fitted.mixed.cohort
    problem = cohort.problem
    data = problem.data[np.isin(cohort.subject, subjects)]
    if problem.test:
        data = Measurements.joined([data, problem.test[np.isin(problem.test.subject, data.subject)]])
    if problem.model.spec.is_timeless:
        return _timeless_rows(problem, data)
    rows = _timed_rows(problem, fitted.parameters, data)
    return with_bends(lambda *own: _own_and_typical(fitted, *own)[0], *rows, MOST_ADDED_ROWS)


def _own_and_typical(fitted: Fitted, time: Floats, conditions: Floats, codes: Ints) -> Floats:
    """Return the observables [2, R, O] of the subjects with these codes [R], and of typical subjects in their place."""
    variables = Variables(fitted.mixed.cohort.problem, time, conditions, codes, with_states=False)
    etas = fitted.etas_of(variables.sampler.owner, variables.sampler.conditions)
    parameters = fitted.mixed.unknowns.individuals(fitted.theta, np.array([etas, np.zeros_like(etas)]))
    return variables.at(parameters, TOLERANCE)[..., : variables.count]


def individual_parts(fitted: Fitted) -> list[Part]:
    """Return some subjects' own curves, each beside that of a typical subject with the same doses and covariates."""
    cohort = fitted.mixed.cohort
    problem = cohort.problem
    model = problem.model
    time, conditions, codes = _own_rows(fitted, spread_out(cohort, MOST_SUBJECTS))
    own, typical = _own_and_typical(fitted, time, conditions, codes)
    levels = dict(zip(condition_headers(model.conditions, CURVE_COLUMNS), model.written(conditions), strict=True))
    labels = subject_columns(problem, codes, CURVE_COLUMNS)
    labels |= {header: column for header, column in levels.items() if header not in labels}
    return [
        labels | {"observable": name, "time": time, "value": own[:, place], "population": typical[:, place]}
        for place, name in enumerate(model.observables)
    ]
