"""Running a job's task, from its config to its folder and its lines in the terminal.

Each task imports its own modules when it runs, so that a plain fit loads none of them.
"""

from dataclasses import replace
from pathlib import Path

from pinnbio.api import load
from pinnbio.cli.fitting import Fit
from pinnbio.cli.outcome import Outcome, as_text
from pinnbio.configuration.config import Config
from pinnbio.report.folder import TASKS_WITHOUT_DATA, write_inputs
from pinnbio.report.population_text import prediction_sentences
from pinnbio.report.text import wrapped
from pinnbio.result import Result
from pinnbio.run.record import RunRecord
from pinnbio.tasks.new_table import NewTable

MOST_PRINTED_ROWS = 40  # of a prediction: about one screen


def run_task(config: Config, record: RunRecord) -> None:
    """Carry out the task that the config names, into the record's folder."""
    if config.task in TASKS_WITHOUT_DATA and not config.run:
        from pinnbio.cli.exploring import explore

        explore(config, record)
    elif config.task == "compare":
        from pinnbio.cli.comparing import compare_models

        compare_models(config, record)
    elif config.run:
        _use_finished_run(config, record)
    else:
        _fit(config, record)
    print(f"\nResults: {record.folder}", flush=True)


def _fit(config: Config, record: RunRecord) -> None:
    """Fit the model, or one shard of it. A prediction or a design that names no run then adds its files."""
    fit = Fit.of(config, record)
    if config.task == "design":  # A refusal should not wait for the fit.
        from pinnbio.tasks.design import refuse_population

        refuse_population(fit.plan.problem)
    if config.shard is not None:
        fit.share(config.shard)
        return
    result = fit.alone()
    if config.task in ("predict", "design") and result.has_answer:
        outcome = _follow_up(result, config)
        # The fit has a predictions.csv and a report.html of its own.
        tables = {name.replace("predictions", "predicted"): table for name, table in outcome.tables.items()}
        replace(outcome, tables=tables).write(record.folder, config, page_stem=config.task)


def _use_finished_run(config: Config, record: RunRecord) -> None:
    """Predict, design or simulate from the fit in the folder `config.run`."""
    result = load(str(config.run))
    outcome = _trial(result, config, record) if config.task == "simulate" else _follow_up(result, config)
    with record.claimed(config.task, None):
        write_inputs(record.folder, None, None, config.saved())
        outcome.write(record.folder, config)
        record.finish("complete", simulated=result.problem.simulated or config.task == "simulate", notes=result.notes)
    if result.notes:
        print(f"\nThe fit behind this has {len(result.notes)} note(s) on what to distrust. They are in run.json.")


def _new_table(config: Config) -> NewTable | None:
    """Return the table that is given to a finished run. Without a run, `data` is the table to fit."""
    if not (config.run and config.data):
        return None
    return NewTable(Path(config.data), config.columns, config.table)


def _follow_up(result: Result, config: Config) -> Outcome:
    """Carry out a task that starts from a fit."""
    if config.task == "design":
        return _design(result, config)
    return _predict(result, config)


def _trial(result: Result, config: Config, record: RunRecord) -> Outcome:
    from pinnbio.cli.exploring import simulated_outcome
    from pinnbio.tasks.trial import trial_from_fit

    return simulated_outcome(*trial_from_fit(result, config.simulate, _new_table(config)), record.folder)


def _design(result: Result, config: Config) -> Outcome:
    from pinnbio.report.task_pages import design_page
    from pinnbio.tasks.design import advice, design

    samples, precision = design(result, config.design)
    paragraphs = [
        f"Measure\n{as_text(samples)}",
        f"Median relative standard errors\n{as_text(precision, digits=3)}",
        wrapped(advice(precision, len(samples))),
    ]
    tables = {"design": samples, "precision": precision}
    return Outcome(tables, "\n\n".join(paragraphs), lambda: design_page(result, samples, precision, config.design))


def _predict(result: Result, config: Config) -> Outcome:
    from pinnbio.report.task_pages import prediction_page
    from pinnbio.tasks.predict import predict

    new_table = _new_table(config)
    table = predict(result, config.predict, new_table)
    observed = table[table["kind"] == "observable"]
    if len(observed) <= MOST_PRINTED_ROWS:
        text = as_text(observed.drop(columns=["method", "kind", "ode"]).dropna(axis=1, how="all"))
    else:
        text = f"Predicted {len(table):,} values up to time {table['time'].max():g}."
    for sentence in prediction_sentences(result, table):
        text += f"\n\n{wrapped(sentence)}"
    if result.settings.method == "paper":
        text += "\n\nThese are the ODE's curves at the networks' parameters, not the networks' own."
    return Outcome(
        {"predictions": table}, text, lambda: prediction_page(result, table, config.predict, bool(new_table))
    )
