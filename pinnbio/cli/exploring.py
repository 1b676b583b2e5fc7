"""The tasks that take the parameters as given, and fit nothing.

Each task imports its own modules when it runs, so that a plain fit loads none of them.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from pinnbio.analysis.metrics import TRUE_SOLUTION
from pinnbio.cli.outcome import Outcome, as_text
from pinnbio.configuration.config import Config
from pinnbio.console import progress_bar
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.problem import Problem
from pinnbio.report.folder import write_inputs
from pinnbio.run.record import RunRecord
from pinnbio.tasks.dose_table import at_own_samples
from pinnbio.tasks.settings import Simulation
from pinnbio.tasks.simulate import planned_problem, simulate
from pinnbio.tasks.truth import true_values


def explore(config: Config, record: RunRecord) -> None:
    """Carry out one of these tasks. Nothing is written until it has succeeded."""
    has_table = config.data or config.bundled_file or config.petab
    measured = config.problem(values_needed=False) if has_table else None
    spec = measured.model.spec if measured else config.own_spec
    is_population = spec.has_random_effects or bool(config.subjects)
    if config.task == "simulate":
        draw = _trial if is_population else _curves
        outcome = simulated_outcome(*draw(spec, config.simulate, measured), record.folder)
    elif config.task == "solve":
        outcome = _solve(planned_problem(spec, config.simulate, measured), config)
    else:
        outcome = _sensitivity(spec, config, measured)
    if is_population and config.task != "simulate":
        outcome = replace(
            outcome, text=f"{outcome.text}\n\nThis is one subject's model. The random effects play no part."
        )

    with record.claimed(config.task, measured):
        write_inputs(record.folder, spec, measured, config.saved())
        outcome.write(record.folder, config)
        if config.task == "simulate":
            record.finish("complete", simulated=True)
        else:
            record.finish("complete")


def _curves(spec: ModelSpec, plan: Simulation, measured: Problem | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    problem = planned_problem(spec, plan, measured)
    has_grid = plan.times or plan.span or plan.conditions or spec.uses("increments")
    if measured and measured.doses is not None and not has_grid:
        problem = at_own_samples(problem, measured)
    return simulate(problem, plan)


def _trial(spec: ModelSpec, plan: Simulation, measured: Problem | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    from pinnbio.tasks.trial import trial_from_model

    return trial_from_model(spec, plan, measured)


def simulated_outcome(data: pd.DataFrame, truth: pd.DataFrame, folder: Path) -> Outcome:
    return Outcome({"data": data, "truth": truth}, f"SIMULATED {len(data)} rows: {folder / 'data.csv'}")


def _solve(problem: Problem, config: Config) -> Outcome:
    from pinnbio.report.task_pages import solution_page
    from pinnbio.tasks.solve import solve

    values = true_values(problem, config.simulate)
    with progress_bar(1) as advance:
        curves, errors = solve(problem, values, config, partial(advance, "solve"))
    truth = pd.DataFrame({"parameter": list(problem.model.parameters), "value": values})
    text = f"{as_text(truth)}\n\n{as_text(errors)}"
    is_solution = errors["ode_mismatch"].max() < TRUE_SOLUTION
    if not is_solution:
        text += "\n\nThese curves are not a solution of the ODE. Use the solver's, in the column 'ode'."
    tables = {"predictions": curves, "metrics": errors, "truth": truth}
    return Outcome(tables, text, lambda: solution_page(problem, curves, errors, truth))


def _sensitivity(spec: ModelSpec, config: Config, measured: Problem | None) -> Outcome:
    from pinnbio.report.task_pages import sensitivity_page
    from pinnbio.tasks.sensitivity import is_imprecise, sobol

    plan = config.simulate
    if config.sensitivity.time is not None and not (plan.times or plan.span or measured):
        plan = plan.model_copy(update={"times": [config.sensitivity.time]})
    problem = planned_problem(spec, plan, measured)
    with progress_bar(1) as advance:
        indices = sobol(problem, config.sensitivity, config.seeds, partial(advance, "sobol"))
    text = as_text(indices, digits=3)
    if is_imprecise(indices):
        text += "\n\nThese indices are imprecise. Raise sensitivity.samples, or narrow sensitivity.ranges."
    return Outcome({"sensitivity": indices}, text, lambda: sensitivity_page(problem, indices))
