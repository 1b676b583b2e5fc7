"""task=compare: fitting each model into a numbered folder, and ranking them."""

from pathlib import Path

import pandas as pd

from pinnbio.api import load
from pinnbio.cli.config import Config
from pinnbio.cli.fitting import Fit
from pinnbio.cli.outcome import Outcome, as_text
from pinnbio.files import write_file
from pinnbio.report.folder import write_inputs
from pinnbio.report.summary import readable, wrapped
from pinnbio.result import Result
from pinnbio.run.planning import Plan
from pinnbio.run.record import FINISHED, RunRecord
from pinnbio.tasks.compare import conclusion, plans, ranking

DIGITS = 5  # of a criterion, enough to show a difference of 2 in thousands


def compare_models(config: Config, record: RunRecord) -> None:
    """Fit each of the config's models, and write their ranking."""
    from pinnbio.report import tasks as draw

    planned = plans(config.problems(), config)
    first = next(iter(planned.values()))
    with record.claimed(config.task, first.problem):
        write_inputs(record.folder, None, first.problem, config.saved())
        results = {}
        for number, (name, plan) in enumerate(planned.items()):
            results[name] = _fit_model(plan, config, RunRecord(record.folder / str(number), record.resuming))
            print()

        table = ranking(results)
        table["folder"] = table["model"].map(list(planned).index)
        shown = table.drop(columns=table.filter(like="rank_").columns)
        words = conclusion(table)
        text = f"{as_text(shown, DIGITS)}\n\n{wrapped(words)}"
        outcome = Outcome(
            {"comparison": table}, text, lambda: {"comparison": draw.compared(table, first.problem.simulated)}
        )
        outcome.write(record.folder, config.report)
        if config.report:
            _write_page(record.folder, shown, words, str(first.settings.lodo))
        has_answer = any(result.has_answer for result in results.values())
        record.finish("complete" if has_answer else "no_answer", notes=[words])


def _fit_model(plan: Plan, config: Config, record: RunRecord) -> Result:
    """Fit one of the models as a run of its own, or open that run if it finished before an interruption."""
    if record.status in FINISHED:
        return load(record.folder)
    changes = {"task": "fit", "models": {}, "lodo": plan.settings.lodo, "columns": dict(plan.problem.layout.columns)}
    return Fit(plan, config.model_copy(update=changes), record).alone()


def _write_page(folder: Path, table: pd.DataFrame, words: str, lodo: str) -> None:
    from pinnbio.report.page import Section, render_page

    images = {f"The held-out error is that of lodo={lodo}.": folder / "figures" / "comparison.png"}
    sections = [Section("Verdict", [words]), Section("Ranking", tables={"": readable(table, DIGITS)}, images=images)]
    write_file(folder / "report.html", render_page("Comparison of models", sections))
