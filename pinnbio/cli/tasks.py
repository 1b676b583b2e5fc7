"""Each task of a job: from its config to its folder and its lines in the terminal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from pinnbio.analysis.notes import TRUE_SOLUTION
from pinnbio.cli.config import Config
from pinnbio.cli.fitting import Fit, progress
from pinnbio.report.folder import write_figures, write_inputs, write_table
from pinnbio.report.summary import readable, wrapped
from pinnbio.result import Result
from pinnbio.run.planning import Plan
from pinnbio.run.record import FINISHED, RunRecord, write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_ROWS = 40


@dataclass(frozen=True)
class Outcome:
    """Of a task other than a fit."""

    tables: Mapping[str, pd.DataFrame]
    text: str
    figures: Callable[[], Mapping[str, "Figure"]] = dict  # drawn only if they are wanted


def _text(*tables: pd.DataFrame, digits: int = 4) -> str:
    return "\n\n".join(readable(table, digits).to_string(index=False) for table in tables)


def _write(outcome: Outcome, record: RunRecord, report: bool) -> None:
    for name, table in outcome.tables.items():
        write_table(record.folder / f"{name}.csv", table)
    write_figures(record.folder, outcome.figures() if report else {})
    print(f"\n{outcome.text}")


def _fit(plan: Plan, config: Config, record: RunRecord) -> Result:
    """A prediction or a design that has no earlier run to use fits first, and adds its files to the fit's."""
    result = Fit(plan, config, record).alone()
    if config.task in ("predict", "design") and result.has_answer:
        outcome = _afterwards(result, config)
        tables = {name.replace("predictions", "predicted"): table for name, table in outcome.tables.items()}
        _write(Outcome(tables, outcome.text, outcome.figures), record, config.report)
    return result


def _afterwards(result: Result, config: Config) -> Outcome:
    from pinnbio.report import tasks as draw
    from pinnbio.tasks.design import advice, design
    from pinnbio.tasks.predict import predict

    if config.task == "design":
        samples, precision = design(result, config.design)
        text = f"Measure\n{_text(samples)}\n\nMedian relative standard errors\n{_text(precision, digits=3)}\n\n"
        tables = {"design": samples, "precision": precision}
        return Outcome(tables, text + wrapped(advice(precision, len(samples))), lambda: draw.designed(result, samples))
    table = predict(result, config.predict, config.data if config.run else None)
    seen = table[table["kind"] == "observable"].drop(columns=["method", "kind", "ode"]).dropna(axis=1, how="all")
    text = (
        _text(seen)
        if len(seen) <= SHOWN_ROWS
        else f"Predicted {len(table):,} values up to time {table['time'].max():g}."
    )
    if result.settings.method == "paper":
        text += "\n\nThese are the ODE's curves at the networks' parameters, not the networks' own."
    return Outcome({"predictions": table}, text, lambda: draw.predicted(result.problem, table))


def _from_run(config: Config, record: RunRecord) -> None:
    from pinnbio.run.opening import load

    result = load(str(config.run))
    outcome = _afterwards(result, config)
    with record.claimed(config.task, None):
        write_inputs(record.folder, None, None, config.saved())
        _write(outcome, record, config.report)
        record.finish("complete", simulated=result.problem.simulated, notes=result.notes)
    if result.notes:
        print(f"\nThe fit behind this has {len(result.notes)} note(s) on what to distrust. They are in run.json.")


def _compare(config: Config, record: RunRecord) -> None:
    from pinnbio.report import tasks as draw
    from pinnbio.report.page import Section, render_page
    from pinnbio.run.opening import load
    from pinnbio.tasks.compare import conclusion, plans, ranking

    planned, results = plans(config.problems(), config), {}
    first = next(iter(planned.values())).problem
    with record.claimed(config.task, first):
        write_inputs(record.folder, None, first, config.saved())
        for rank, (name, plan) in enumerate(planned.items()):
            own = RunRecord(record.folder / str(rank), record.resuming)
            single = {
                "task": "fit",
                "models": {},
                "lodo": plan.settings.lodo,
                "columns": dict(plan.problem.layout.columns),
            }
            results[name] = (
                load(own.folder) if own.status in FINISHED else _fit(plan, config.model_copy(update=single), own)
            )
            print()
        table = ranking(results)
        table["folder"] = table["model"].map(list(planned).index)
        shown, words = table.drop(columns=table.filter(like="rank_").columns), conclusion(table)
        _write(
            Outcome(
                {"comparison": table},
                f"{_text(shown, digits=5)}\n\n{wrapped(words)}",
                lambda: {"comparison": draw.compared(table, first.simulated)},
            ),
            record,
            config.report,
        )
        if config.report:
            image = {
                f"The held-out error is that of lodo={plan.settings.lodo}.": record.folder
                / "figures"
                / "comparison.png"
            }
            sections = [Section("Verdict", [words]), Section("Ranking", tables={"": readable(shown, 5)}, images=image)]
            write_file(record.folder / "report.html", render_page("Comparison of models", sections))
        answered = any(result.has_answer for result in results.values())
        record.finish("complete" if answered else "no_answer", notes=[words])


def _explore(config: Config, record: RunRecord) -> None:
    """The tasks that take parameters as given. They write nothing until they have succeeded."""
    from pinnbio.report import tasks as draw
    from pinnbio.tasks.simulate import layout_of, simulate, true_values

    measured = config.problem() if config.data or config.bundled_file or config.petab else None
    spec = measured.model.spec if measured else config.own_spec
    problem = layout_of(spec, config.simulate, measured)
    with progress(1) as advance:
        if config.task == "simulate":
            data, truth = simulate(problem, config.simulate)
            outcome = Outcome(
                {"data": data, "truth": truth}, f"SIMULATED {len(data)} rows: {record.folder / 'data.csv'}"
            )
        elif config.task == "solve":
            from pinnbio.tasks.solve import solve

            values = true_values(problem, config.simulate)
            curves, errors = solve(problem, values, config, lambda share: advance("solve", share))
            truth = pd.DataFrame({"parameter": list(problem.model.parameters), "value": values})
            text = _text(truth, errors)
            if not errors["ode_mismatch"].max() < TRUE_SOLUTION:
                text += "\n\nThese curves are not a solution of the ODE. Use the solver's, in the column 'ode'."
            tables = {"predictions": curves, "metrics": errors, "truth": truth}
            outcome = Outcome(tables, text, lambda: {"solution": draw.solution(problem, curves)})
        else:
            from pinnbio.tasks.sensitivity import sobol

            indices = sobol(problem, config.sensitivity, config.seeds, lambda share: advance("sobol", share))
            outcome = Outcome(
                {"sensitivity": indices}, _text(indices, digits=3), lambda: {"sensitivity": draw.indices(indices)}
            )
    with record.claimed(config.task, measured):
        write_inputs(record.folder, spec, measured, config.saved())
        _write(outcome, record, config.report)
        record.finish("complete", **({"simulated": True} if config.task == "simulate" else {}))


def run_task(config: Config, record: RunRecord) -> None:
    if config.task in ("simulate", "solve", "sensitivity"):
        _explore(config, record)
    elif config.task == "compare":
        _compare(config, record)
    elif config.run:
        _from_run(config, record)
    elif config.shard is not None:
        Fit(Plan.of(config.problem(), config), config, record).share(config.shard)
    else:
        _fit(Plan.of(config.problem(), config), config, record)
    print(f"\nResults: {record.folder}", flush=True)
