"""The pages of predictions, designs, forward solutions and sensitivities."""

import pandas as pd

from pinnbio.analysis.metrics import TRUE_SOLUTION
from pinnbio.errors import listed
from pinnbio.problem.problem import Problem
from pinnbio.report import captions, summary, tasks
from pinnbio.report.findings import first_notes
from pinnbio.report.judgement import Judgement, judge
from pinnbio.report.older import with_later_columns
from pinnbio.report.page import MOST_ROWS, Page, Section, folded, plots
from pinnbio.report.page_tables import estimates
from pinnbio.report.population_text import prediction_sentences
from pinnbio.report.provenance import data_section, model_section, settings_section
from pinnbio.report.text import cell, counted, readable, without_blank_columns
from pinnbio.report.words import HEADERS, in_words, with_headers
from pinnbio.result import Result
from pinnbio.schema import Schema
from pinnbio.tasks.design import advice, is_determined
from pinnbio.tasks.settings import Design, Prediction

MOST_OPEN_ROWS = 40  # of a table that stands open on the page
PREDICTED_HEADERS = {
    "low": HEADERS["low"],
    "high": HEADERS["high"],
    "prediction_low": "new measurement, from",
    "prediction_high": "new measurement, to",
    "population_low": "95% of subjects, from",
    "population_high": "95% of subjects, to",
}
PRECISION_HEADERS = {
    "before": "with the data so far",
    "after": "with these samples",
    "against": "with the other times",
    "determined": "chance of being determined",
}


def _fit_behind(result: Result, **of_task: Schema) -> list[Section]:
    """Return the sections that say what a task rests on."""
    text = [" ".join([judge(result).sentence, *summary.verdict(result)])]
    notes = first_notes(result, MOST_ROWS, "the fit's run.json")
    fit = Section("The fit behind this", text, bullets=notes, tables=estimates(result))
    problem = result.problem
    return [fit, model_section(problem.model.spec), data_section(problem), settings_section(result, **of_task)]


def _judge_prediction(result: Result, observed: pd.DataFrame) -> Judgement:
    """Say what is predicted, and how far the data limit it."""
    opening = f"This predicts {listed(list(observed['variable'].unique()))}"
    if not result.problem.model.spec.is_timeless:
        opening += f" up to time {observed['time'].max():g} {result.problem.model.spec.time_unit}".rstrip()
    fit = judge(result)
    if fit.grade == "poor":
        return Judgement("poor", f"{opening}, from a fit that gives it little support. {fit.sentence}")
    if result.settings.intervals == "none" and observed["low"].isna().all():
        return Judgement("mixed", f"{opening}. There are no bands, so it may be far from certain.")
    open_count = int(observed[["low", "high"]].isna().any(axis=1).sum())
    if open_count:
        share = f"{open_count:,} of its {len(observed):,} values"
        return Judgement("mixed", f"{opening}, but the data leave {share} without a limit on one side or both.")
    return Judgement(fit.grade, f"{opening}. If the model holds there, the 95% band shows how sure that is.")


def prediction_page(result: Result, table: pd.DataFrame, wanted: Prediction, from_table: bool = False) -> Page:
    """Return the page of a prediction. `from_table` says that a new table gave its times, conditions or doses."""
    result = with_later_columns(result)
    observed = table[table["kind"] == "observable"]
    is_forecast = not (from_table or wanted.conditions or wanted.doses is not None)
    values = observed.drop(columns=["method", "kind", "ode"]).dropna(axis=1, how="all")
    values = values.rename(columns=PREDICTED_HEADERS)
    is_short = len(values) <= MOST_OPEN_ROWS
    predicted = Section(
        "Prediction",
        prediction_sentences(result, table),
        tables={"Predicted values, with 95% limits": readable(values)} if is_short else {},
        plots=tasks.predicted(result, table, is_forecast),
        folded={} if is_short else folded("predicted values", values),
    )
    sections = [predicted, *_fit_behind(result, predict=wanted)]
    title = f"Prediction from {result.problem.model.spec.name}"
    return Page(title, sections, _judge_prediction(result, observed), result.problem.simulated)


def design_page(result: Result, samples: pd.DataFrame, precision: pd.DataFrame, wanted: Design) -> Page:
    """Return the page of a design from this fit."""
    result = with_later_columns(result)
    shares = precision.set_index("parameter").map(lambda share: _percentage(float(share)))
    tables = {
        f"The {counted(len(samples), 'sample')} to take": readable(samples, 6),
        "Median standard errors, as a share of each value": shares.reset_index().rename(columns=PRECISION_HEADERS),
    }
    design = Section("Design", tables=tables, plots=plots("design", captions.DESIGN, tasks.designed(result, samples)))
    judgement = Judgement("good" if is_determined(precision).all() else "mixed", advice(precision, len(samples)))
    sections = [design, *_fit_behind(result, design=wanted)]
    return Page(f"Design for {result.problem.model.spec.name}", sections, judgement, result.problem.simulated)


def _percentage(share: float) -> str:
    if share == float("inf"):
        return "not determined"
    return f"{cell(100 * share, 3)}%"


def solution_page(problem: Problem, curves: pd.DataFrame, errors: pd.DataFrame, truth: pd.DataFrame) -> Page:
    """Return the page of a forward solution by a network."""
    judgement = Judgement("good", "The network's curves solve the equations.")
    if not errors["ode_mismatch"].max() < TRUE_SOLUTION:
        judgement = Judgement("poor", "The network's curves do not solve the equations. Use the solver's.")
    tables = {
        "The network against the solver": readable(with_headers(in_words(errors, "method"))),
        "Parameters": readable(truth, 6),
    }
    solution = Section(
        "Solution", tables=tables, plots=plots("solution", captions.SOLUTION, tasks.solution(problem, curves))
    )
    return Page(f"Solution of {problem.model.spec.name}", [solution, model_section(problem.model.spec)], judgement)


def sensitivity_page(problem: Problem, indices: pd.DataFrame) -> Page:
    """Return the page of a model's Sobol indices."""
    totals = indices.groupby("parameter", sort=False)["total"].mean().dropna()
    judgement = Judgement("mixed", "No output varies over the ranges of the parameters.")
    if totals.max() > 0:
        judgement = Judgement(
            "good", f"Over the ranges of the parameters, the outputs depend most on {totals.idxmax()}."
        )
    section = Section(
        "Sensitivity",
        plots=plots("sensitivity", captions.SENSITIVITY, tasks.indices(indices)),
        folded=folded("Sobol indices", without_blank_columns(indices)),
    )
    return Page(f"Sensitivity of {problem.model.spec.name}", [section, model_section(problem.model.spec)], judgement)
