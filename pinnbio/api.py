"""What Python programs call: `fit`, `load`, and the `Result` that both return."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

import pandas as pd

from pinnbio import result
from pinnbio.problem.problem import Problem
from pinnbio.report.findings import notes
from pinnbio.run.opening import open_run
from pinnbio.run.planning import Plan
from pinnbio.run.study import Progress, carry_out, no_progress
from pinnbio.settings import Settings
from pinnbio.tasks.design import design
from pinnbio.tasks.predict import predict
from pinnbio.tasks.settings import Design, Prediction


class Result(result.Result):
    """A finished fit's tables, with its notes and the tasks that start from it."""

    @classmethod
    def of(cls, finished: result.Result) -> Self:
        return cls(**{field.name: getattr(finished, field.name) for field in fields(finished)})

    @property
    def notes(self) -> list[str]:
        """What to distrust, in words."""
        return notes(self)

    def predict(
        self,
        times: Sequence[float] = (),
        conditions: Mapping[str, Sequence[Any]] | None = None,
        doses: Sequence[Mapping[str, Any]] | None = None,
        data: str | Path | pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """Return the ODE's curves at the estimates, for new times, levels or doses, or for those in a table."""
        given = {
            "times": list(times),
            "conditions": dict(conditions or {}),
            "doses": None if doses is None else list(doses),
        }
        return predict(self, Prediction.parse(given, "predict"), data)

    def design(self, **options: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return what to measure next, and the precision that it would give. The options are those under `design`."""
        return design(self, Design.parse(options, "design"))


def fit(problem: Problem, settings: Settings | None = None, progress: Progress = no_progress) -> Result:
    """Fit the main method and the baselines to every group and fold, and judge the answer."""
    plan = Plan.of(problem, settings or Settings())
    (finished,) = carry_out([plan], progress)
    return Result.of(finished)


def load(run_folder: str | Path) -> Result:
    """Return the result that a finished fit wrote to this folder."""
    return Result.of(open_run(run_folder))
