"""What Python programs call: `fit`, `load`, and the `Result` that both return.

A result's methods import their tasks and figures when they are called, so that a plain fit waits for none of them.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from pinnbio import result
from pinnbio.configuration.keywords import config_to_save, problem_and_config, settings_with
from pinnbio.console import progress_bar, say
from pinnbio.data.frames import TableSource, path_or_frame
from pinnbio.data.settings import TableSettings
from pinnbio.errors import InputError
from pinnbio.model.python_values import ModelSource, elapsed, plain
from pinnbio.problem.problem import Problem
from pinnbio.report.brief import in_brief
from pinnbio.report.findings import notes
from pinnbio.report.folder import write_inputs, write_results
from pinnbio.report.summary import describe_input, describe_result
from pinnbio.report.text import wrapped
from pinnbio.run.opening import open_run
from pinnbio.run.planning import Plan
from pinnbio.run.record import RunRecord
from pinnbio.run.study import Progress, carry_out, no_progress
from pinnbio.settings import Settings
from pinnbio.tasks.new_table import NewTable
from pinnbio.tasks.settings import Design, Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Text(str):
    """Text that a notebook or Python's prompt shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


class Result(result.Result):
    """A finished fit. Each table of a run's folder is a DataFrame of the same name, such as `parameters`."""

    @classmethod
    def of(cls, finished: result.Result) -> Self:
        return cls(**{field.name: getattr(finished, field.name) for field in fields(finished)})

    def __repr__(self) -> str:
        return f"<pinnbio.Result of {in_brief(self)}>"

    def _repr_html_(self) -> str:
        """Return what a notebook shows of a result."""
        from pinnbio.report.fragment import html_fragment

        return html_fragment(self)

    @property
    def notes(self) -> list[str]:
        """What to distrust, in words."""
        return notes(self)

    def summary(self) -> str:
        """Return what the command line prints: what was read and left out, the estimates, and what to distrust."""
        return Text(f"{wrapped(describe_input(self.problem))}\n\n{describe_result(self)}")

    def plot(self, name: str | None = None) -> "Figure":
        """Return the fitted curves over the measurements, or the report's figure of this name, such as "residuals".

        It is a matplotlib figure, which a notebook shows and `savefig` writes to a file.
        """
        from pinnbio.report.figures import main_figure
        from pinnbio.report.notebook import displayable, figure_named

        return displayable(main_figure(self) if name is None else figure_named(self, name))

    def save(self, folder: str | os.PathLike[str], **keywords: Any) -> Path:
        """Write the folder that the command line would write, and return its path. It must be new or empty.

        `pinnbio.load` opens it again. The keywords `report` and `figures` are the command line's keys.
        """
        config = config_to_save(self.problem, self.settings, keywords)
        record = RunRecord(Path(folder).expanduser())
        with record.claimed(config.task, self.problem):
            write_inputs(record.folder, self.problem.model.spec, self.problem, config.saved())
            write_finished(record, replace(self, settings=config), config.report)
        return record.folder

    def predict(
        self,
        times: Any = (),
        conditions: Mapping[str, Sequence[Any]] | None = None,
        doses: Sequence[Mapping[str, Any]] | None = None,
        data: TableSource | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        table: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return the ODE's curves at the estimates, for new times, levels or doses, or for those in a table.

        Times are numbers, durations or dates. The options are the other keys under `predict`, such as `until`.
        A population gives its typical subject's curves, or those of a `subject`, or of the subjects that `data` has
        measurements of. `columns` and `table` say how to read `data`, as they do for `fit`.
        """
        from pinnbio.tasks.predict import predict

        given = {"times": times, "conditions": conditions or {}, "doses": doses, **options}
        wanted = Prediction.parse(self._in_model_time(given, ("times", "until")), "predict")
        if data is None:
            return predict(self, wanted)
        reading = TableSettings.parse({"columns": columns or {}, "table": table or {}}, "predict")
        return predict(self, wanted, NewTable(path_or_frame(data), reading.columns, reading.table))

    def design(self, **options: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return what to measure next, and the precision that it would give. The options are those under `design`."""
        from pinnbio.tasks.design import design

        return design(self, Design.parse(self._in_model_time(options, ("times", "against")), "design"))

    def to_arviz(self) -> Any:
        """Return the posterior's draws and the measurements for ArviZ. With `each`, groups are a dimension."""
        from pinnbio.tasks.arviz import as_data_tree

        return as_data_tree(self)

    def _in_model_time(self, options: Mapping[str, Any], time_keys: Sequence[str]) -> dict[str, Any]:
        """Return a task's options as plain values, with the dates under `time_keys` counted as the fit's were."""
        spec = self.problem.model.spec
        converted = {}
        for key, value in options.items():
            if key in time_keys:
                converted[key] = elapsed(value, spec, self.problem.account.origin)
            else:
                converted[key] = plain(value, spec.time_unit)
        return converted


def write_finished(record: RunRecord, finished: result.Result, report: bool) -> None:
    """Write a result's files into the record's folder, and record that the run has finished."""
    write_results(record.folder, finished, report)
    status = "complete" if finished.has_answer else "no_answer"
    record.finish(status, device=finished.device, notes=notes(finished))


def fit_progress(settings: Settings) -> AbstractContextManager[Progress]:
    """Show a progress bar with a stage for each method, and one for the analysis."""
    return progress_bar(len(settings.methods) + 1)


def fit(
    model: ModelSource | Problem | None = None,
    data: TableSource | Settings | None = None,
    progress: Progress | None = None,
    *,
    quiet: bool = False,
    settings: Settings | None = None,
    **keywords: Any,
) -> Result:
    """Fit a model to a table, and judge the answer.

    `model` is a model file's path, its YAML text, a mapping of its keys, a built-in model's name or a PEtab problem.
    `data` is a file's path, a DataFrame or a mapping of columns. The keywords are the command line's keys, with a
    mapping for those that have dots:

        pinnbio.fit("growth.yaml", frame, each="well", columns={"OD": "OD600"}, intervals="wald")

    It prints what it read and left out, and shows a progress bar, unless it is `quiet`. A function given as
    `progress` takes the bar's place, and hears each stage's name with the share of it that has just been done.

    `fit(problem, settings)` fits what `load_problem` or `configure` has prepared, and prints nothing.
    """
    if not isinstance(model, Problem):
        return _fit_table(model, data, keywords, settings, progress, quiet)
    if isinstance(data, Settings):
        settings = data
    elif data is not None:
        raise InputError("A problem has its table already. Give it settings, as in fit(problem, Settings(seeds=20)).")
    plan = Plan.of(model, settings_with(settings or Settings(), keywords, model))
    return _carried_out(plan, progress or no_progress)


def _fit_table(
    model: ModelSource | None,
    data: TableSource | Settings | None,
    keywords: Mapping[str, Any],
    settings: Settings | None,
    progress: Progress | None,
    quiet: bool,
) -> Result:
    """Read a model and a table as the command line does, and fit them."""
    if isinstance(data, Settings) or not (progress is None or callable(progress)):
        raise InputError("Give a model, a table, and then settings by name, as in fit(model, table, seeds=20).")
    if settings is not None:
        keywords = settings.model_dump(include=set(Settings.model_fields), exclude_unset=True) | dict(keywords)
    problem, config = problem_and_config(model, data, keywords)
    if not quiet:
        say(wrapped(describe_input(problem)))
    plan = Plan.of(problem, config)
    if quiet or progress:
        return _carried_out(plan, progress or no_progress)
    with fit_progress(config) as advance:
        return _carried_out(plan, advance)


def _carried_out(plan: Plan, progress: Progress) -> Result:
    (finished,) = carry_out([plan], progress)
    starts = plan.settings.starts
    if starts:  # `save` copies that file, and may be called from another working folder.
        finished = replace(finished, settings=plan.settings.model_copy(update={"starts": str(Path(starts).resolve())}))
    return Result.of(finished)


def load(run_folder: str | os.PathLike[str]) -> Result:
    """Return the result that a finished fit wrote to this folder."""
    return Result.of(open_run(Path(run_folder).expanduser().resolve()))
