"""One job of a command: from its config to its folder and its lines in the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from pinnbio.analysis.notes import TRUE_SOLUTION
from pinnbio.cli.config import Config
from pinnbio.problem.problem import Problem
from pinnbio.report.folder import write_figures, write_inputs, write_results, write_table
from pinnbio.report.record import RunRecord
from pinnbio.report.summary import describe_input, describe_result, readable
from pinnbio.study import fit, plan
from pinnbio.tasks.simulate import layout_of, simulate, true_values


@contextmanager
def _progress(stages: int) -> Iterator[Callable[[str, float], None]]:
    shape = "{desc:6}{percentage:3.0f}%|{bar:30}| {elapsed}"
    with tqdm(total=stages, bar_format=shape, leave=False, disable=None) as bar:

        def advance(stage: str, share: float) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(min(share, stages - bar.n))

        yield advance


def _fit(config: Config, problem: Problem, folder: Path, record: RunRecord) -> bool:
    plan(problem, config)
    print(describe_input(problem), flush=True)
    with record.claimed(config.task, problem):
        write_inputs(folder, problem.model.spec, problem, config)
        with _progress(len(config.methods)) as advance:
            result = fit(problem, config, advance)
        write_results(folder, result, config.report)
        record.finish("complete" if result.has_answer else "no_answer", device=result.device, notes=result.notes)
    print(f"\n{describe_result(result)}")
    return result.has_answer


def _explore(config: Config, measured: Problem | None, folder: Path, record: RunRecord) -> None:
    """The tasks that take parameters as given. They write nothing until they have succeeded."""
    from pinnbio.report import tasks as task_figures

    spec = measured.model.spec if measured else config.own_spec
    problem, figures = layout_of(spec, config.simulate, measured), {}
    with _progress(1) as advance:
        if config.task == "simulate":
            data, truth = simulate(problem, config.simulate)
            tables, shown = {"data": data, "truth": truth}, f"SIMULATED {len(data)} rows: {folder / 'data.csv'}"
        elif config.task == "solve":
            from pinnbio.tasks.solve import solve

            values = true_values(problem, config.simulate)
            curves, errors = solve(problem, values, config, lambda share: advance("solve", share))
            truth = pd.DataFrame({"parameter": list(problem.model.parameters), "value": values})
            tables = {"predictions": curves, "metrics": errors, "truth": truth}
            shown = "\n\n".join(readable(table).to_string(index=False) for table in (truth, errors))
            if not errors["ode_mismatch"].max() < TRUE_SOLUTION:
                shown += "\n\nThese curves are not a solution of the ODE. Use the solver's, in the column 'ode'."
            figures = {"solution": task_figures.solution(problem, curves)} if config.report else {}
        else:
            from pinnbio.tasks.sensitivity import sobol

            indices = sobol(problem, config.sensitivity, config.seeds, lambda share: advance("sobol", share))
            tables, shown = {"sensitivity": indices}, readable(indices, 3).to_string(index=False)
            figures = {"sensitivity": task_figures.indices(indices)} if config.report else {}
    with record.claimed(config.task, measured):
        write_inputs(folder, spec, measured, config)
        for name, table in tables.items():
            write_table(folder / f"{name}.csv", table)
        write_figures(folder, figures)
        record.finish("complete", **({"simulated": True} if config.task == "simulate" else {}))
    print(shown)


def run_job(config: Config, folder: Path) -> bool:
    """Whether the job has an answer."""
    record, answered = RunRecord(folder), True
    if config.task == "fit":
        answered = _fit(config, config.problem(), folder, record)
    else:
        _explore(config, config.problem() if config.data or config.bundled_file else None, folder, record)
    print(f"\nResults: {folder}", flush=True)
    return answered
