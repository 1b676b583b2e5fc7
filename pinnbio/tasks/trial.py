"""Drawing a trial from a population: new subjects, new occasions and new noise."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pinnbio.analysis.rows import Part
from pinnbio.data.table import SIMULATED_MARK
from pinnbio.errors import InputError
from pinnbio.model.spec import ModelSpec
from pinnbio.population.arms import Arms
from pinnbio.population.checks import check_stated
from pinnbio.population.effects import random_effects, searched_slots
from pinnbio.population.sampler import SubjectSampler
from pinnbio.population.unknowns import Unknowns
from pinnbio.population.variables import observable_scales
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.shapes import Flags, Floats, distinct_rows
from pinnbio.tasks.new_table import NewTable
from pinnbio.tasks.population import Population
from pinnbio.tasks.requests import requests_in, scenario_of
from pinnbio.tasks.settings import Prediction, Simulation
from pinnbio.tasks.simulate import check_headers, measured_columns, planned_problem, planned_scales, planned_times
from pinnbio.tasks.trial_design import Trial, stated_scales, trial_of
from pinnbio.tasks.trial_table import trial_table
from pinnbio.tasks.truth import true_values

Tables = tuple[pd.DataFrame, pd.DataFrame]  # data.csv and truth.csv


def _check_plan(plan: Simulation) -> None:
    """Refuse the settings that make single curves differ, since a population has its own ways."""
    if plan.variation:
        raise InputError("A population's subjects vary as its 'random' keys say. Drop simulate.variation.")
    if plan.groups:
        raise InputError(
            "A population's arms are the levels of a condition or of 'per'. Drop simulate.groups, and give them as in "
            "simulate.conditions.diet=[lean,fat]."
        )


def _with_typical_values(unknowns: Unknowns, theta: Floats, values: Floats) -> Floats:
    """Return `theta` with these typical values [P], or refuse one that its random effect's law cannot have."""
    model = unknowns.problem.model
    own = unknowns.searched
    moved = theta.copy()
    moved[own] = unknowns.links[own].coordinates(values[model.searched])
    space = unknowns.problem.space
    is_outside = (values < space.low) | (values > space.high)
    if is_outside.any():
        name = list(model.parameters)[is_outside.argmax()]
        raise InputError(
            f"simulate.truth puts {name} outside its bounds. Change it, or give the parameter other bounds."
        )
    return moved


def _drawn_effects(
    unknowns: Unknowns, theta: Floats, sampler: SubjectSampler, problem: Problem, random: np.random.Generator
) -> Floats:
    """Return the effects [S, effects] in each series: those of its subject, and those of its occasion."""
    effects = unknowns.effects
    standard = random.normal(size=(sampler.owner.max() + 1, len(effects)))[sampler.owner]
    for place, effect in enumerate(effects):
        if effect.column:
            levels = sampler.conditions[:, problem.model.condition(effect.column)]
            _, occasion = distinct_rows(np.column_stack([sampler.owner, levels]))
            standard[:, place] = random.normal(size=occasion.max() + 1)[occasion]
    return np.asarray(standard @ unknowns.factor(theta).T)


def _scales(problem: Problem, plan: Simulation, outputs: Floats, clean: Floats) -> Floats:
    """Return the scale [R] of each measurement's noise: the plan's if it gives one, or else the population's own."""
    data = problem.data
    planned = planned_scales(problem, plan, clean)
    if plan.noise is not None or plan.sd:
        return planned
    scales = data.sd.copy()
    for observable, output in problem.model.sd_output.items():
        rows = np.flatnonzero(data.observable == observable)
        scales[rows] = np.abs(outputs[rows, output])
    return np.where(np.isnan(scales), planned, scales)


def _columns(problem: Problem, taken: Flags, clean: Floats, scales: Floats, random: np.random.Generator) -> Part:
    """Return the measured columns, which are empty where the design takes no sample, and any of SDs or of trials."""
    columns = measured_columns(problem, np.where(taken, clean, 0), np.where(taken, scales, 1), random)
    count = len(problem.model.observables)
    for place, (name, observable) in enumerate(problem.model.spec.observables.items()):
        is_taken = taken[place::count]
        for header in {name, f"{name}_true", f"{name}_sd"} & columns.keys():
            columns[header] = np.where(is_taken, columns[header], np.nan)
        stating = observable.noise_column
        if stating is not None:
            stated = np.round(problem.data.sd**-2) if observable.trials else scales
            columns[stating] = np.where(is_taken, stated[place::count], columns.get(stating, np.nan))
    return columns


def _censored(table: pd.DataFrame, measured: Problem) -> pd.DataFrame:
    """Return a trial's table with each value beyond a detection limit of the `measured` study written as in <50."""
    names = measured.model.observables
    table = table.copy()
    for name, lowest, highest in zip(names, *measured.data.assay_ranges(len(names)), strict=True):
        values = table[name]
        if ((values < lowest) | (values > highest)).any():
            cells = values.astype(object).mask(values < lowest, f"<{lowest:.15g}")
            table[name] = cells.mask(values > highest, f">{highest:.15g}")
    return table


def _truth(problem: Problem, sampler: SubjectSampler, values: Floats, header: str) -> pd.DataFrame:
    """Return each subject's parameters, given their `values` [S, slots], at each level that they differ between."""
    model = problem.model
    slots = searched_slots(model)
    written = dict(zip(model.conditions, model.written(sampler.conditions), strict=True))
    hidden = {name for carried in model.carried for name in [carried.sd_name, *carried.effect_names]}
    parts = []
    for slot, own in zip(slots, values.T, strict=True):
        if slot in hidden:  # These only stand for occasions that carry over.
            continue
        parameter = model.slots[slot]
        columns = [parameter.per, parameter.occasions.column if parameter.occasions else None]
        levels = {name: written[name] for name in columns if name in written and name != header}
        parts.append(pd.DataFrame({header: sampler.owner + 1, "parameter": slot, "value": own} | levels))
    return pd.concat(parts).drop_duplicates().sort_values(header, kind="stable", ignore_index=True)


def _drawn(
    study: Problem,
    trial: Trial,
    plan: Simulation,
    unknowns: Unknowns,
    theta: Floats,
    known_scales: Floats,
    random: np.random.Generator,
) -> Tables:
    """Return the trial's table, and its subjects' true parameters. `known_scales` [O] serve where a row has none."""
    check_headers(study.model, plan, replaced=study.account.subjects.headers)
    sd = np.where(np.isnan(trial.data.sd), known_scales[trial.data.observable], trial.data.sd)
    data = replace(trial.data, sd=sd)
    problem = replace(study, data=data)
    sampler = SubjectSampler(study, study.model.search, *data.places, data.subject_of_places)
    values = sampler.slots_from(unknowns.individuals(theta, _drawn_effects(unknowns, theta, sampler, study, random)))
    (outputs,), _ = sampler.solve(values[None])
    clean = data.pick(outputs)
    failed = np.unique(data.subject[trial.taken & ~np.isfinite(clean)])
    if len(failed):
        raise InputError(
            f"The model has no finite value at some sample of {len(failed)} of the {data.subject.max() + 1} drawn "
            "subjects. Check the times, the typical values and the SDs."
        )
    columns = _columns(problem, trial.taken, clean, _scales(problem, plan, outputs, clean), random)
    header = next(iter(plan.subjects), None) or study.account.subjects.headers[-1]
    table = trial_table(study, trial, columns, header).assign(**SIMULATED_MARK)
    return table, _truth(study, sampler, values, header)


def _times(study: Problem, plan: Simulation, is_measured: bool) -> Floats | None:
    """Return the times at which every subject is sampled, or None if the design has each one's own."""
    spec = study.model.spec
    if plan.times or plan.span or (spec.uses("increments") and not is_measured):
        return planned_times(spec, plan, study)
    return None


def _usual_scales(study: Problem, is_measured: bool) -> Floats:
    """Return the median [O] of the scales that are stated for each observable's noise, or NaN where none is."""
    data = study.data
    if not is_measured:
        return np.asarray(np.median(stated_scales(study, np.unique(data.line)), axis=0))
    return np.array([np.median(data.sd[data.observable == place]) for place in range(len(study.model.observables))])


def _one_of_each_level(study: Problem) -> Problem:
    """Return the study with one experiment at each level of `per`, which is enough to lay out the parameters."""
    _, firsts = np.unique(Arms(study, axis=None).levels, return_index=True)
    data = study.data[np.isin(study.data.experiment, firsts)]
    return replace(study, data=replace(data, time=np.full(len(data), study.horizon)))


def trial_from_model(spec: ModelSpec, plan: Simulation, measured: Problem | None) -> Tables:
    """Return a trial at the model file's values, in the plan's design or in that of a table."""
    _check_plan(plan)
    grid = planned_problem(spec, plan, None if measured is None else _one_of_each_level(measured))
    if not random_effects(grid.model):
        raise InputError("No parameter that affects an observable varies between subjects. Give one 'random'.")
    check_stated(grid.model)
    study = grid if measured is None else replace(measured, model=grid.model)
    is_measured = measured is not None and measured.layout.has_values(measured.table, measured.model.spec)
    times = grid.data.times if measured is None else _times(study, plan, is_measured)
    trial = trial_of(study, plan, times, is_measured)

    values = true_values(grid, plan)
    unknowns = Unknowns(grid)
    scales = np.ones(len(unknowns.noise_names))
    theta = unknowns.theta(grid.space.start, scales, unknowns.stated_sds(), unknowns.stated_correlations())
    theta = _with_typical_values(unknowns, theta, values)
    stated = _usual_scales(study, is_measured)
    table, truth = _drawn(study, trial, plan, unknowns, theta, stated, np.random.default_rng(plan.seed))
    return _censored(table, study), truth


def trial_from_fit(result: Result, plan: Simulation, table: NewTable | None = None) -> Tables:
    """Return a trial at a fit's estimates, in the design of its own study or in that of a `table`."""
    if not result.problem.layout.is_population:
        raise InputError(
            "Only a fit with subjects=COLUMN can be simulated from. For this one, drop run=, and give its model and "
            "its estimates as simulate.truth.NAME=VALUE."
        )
    if not result.answers:
        raise InputError("The fit has no estimates to simulate from. Its notes say why.")
    _check_plan(plan)
    random = np.random.default_rng(plan.seed)
    tables = []
    truths = []
    for request in requests_in(table, result):
        population = Population(result, request.fitted)
        study = scenario_of(request, Prediction())
        if request.planned:
            study = replace(
                study, data=request.planned.data, table=request.planned.table, account=request.planned.account
            )
        is_measured = request.planned is None
        trial = trial_of(study, plan, _times(study, plan, is_measured), is_measured)
        unknowns = population.unknowns
        estimates = dict(zip(request.fitted.model.parameters, request.estimates, strict=True))
        theta = _with_typical_values(unknowns, population.theta, true_values(request.fitted, plan, estimates))
        data, truth = _drawn(study, trial, plan, unknowns, theta, observable_scales(unknowns, theta), random)
        tables.append(pd.DataFrame({**request.fitted.labels, **_censored(data, request.fitted)}))
        truths.append(pd.DataFrame({**request.fitted.labels, **truth}))
    return pd.concat(tables, ignore_index=True), pd.concat(truths, ignore_index=True)
