"""A finished study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.shapes import Floats


class _Table:
    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, result: "Result", _: type) -> pd.DataFrame:
        return result.tables[self._name]


@dataclass(frozen=True, eq=False)
class Result:
    """Its tables are those of a run's folder. With `each`, every one starts with the groups' labels."""

    problem: Problem
    settings: Settings
    device: str
    tables: Mapping[str, pd.DataFrame] = field(repr=False)
    notes: list[str]  # what to distrust
    networks: Mapping[str, np.ndarray] = field(repr=False)
    has_answer: bool

    parameters = _Table()
    metrics = _Table()
    members = _Table()
    lodo = _Table()
    predictions = _Table()
    dose_response = _Table()
    residuals = _Table()
    ensemble = _Table()
    history = _Table()
    snapshots = _Table()
    profiles = _Table()
    optima = _Table()
    diagnostics = _Table()
    noise = _Table()
    functions = _Table()
    coefficients = _Table()

    def by_group(self, name: str) -> dict[tuple[str, ...], pd.DataFrame]:
        """A table's rows, by their group's labels."""
        table, count = self.tables[name], len(self.problem.layout.each)
        return dict(iter(table.groupby(list(table.columns[:count]), sort=False))) if count else {(): table}

    @cached_property
    def answers(self) -> list[tuple[Problem, Floats]]:
        """Each group that has estimates, as it was fitted, with the values [P] of its parameters."""
        from pinnbio.run.planning import Plan

        estimates, coefficients, answers = self.by_group("parameters"), self.by_group("coefficients"), []
        for folds in Plan.of(self.problem, self.settings.model_copy(update={"device": "cpu"})).groups:
            problem, key = folds.problem, tuple(folds.problem.labels.values())
            if parts := [table[key] for table in (estimates, coefficients) if len(table.get(key, ()))]:
                own = pd.concat(parts).set_index("parameter")
                roughness = dict(own[["function", "roughness"]].dropna().to_numpy()) if problem.model.functions else {}
                values = own["estimate"][list(problem.model.parameters)].to_numpy(float)
                answers.append((replace(problem, roughness=roughness), values))
        return answers

    def predict(
        self,
        times: Sequence[float] = (),
        conditions: Mapping[str, Sequence[Any]] | None = None,
        doses: Sequence[Mapping[str, Any]] | None = None,
        data: Any = None,
    ) -> pd.DataFrame:
        """The ODE's curves at the estimates, for new times, levels or doses, or for those in a table or a DataFrame."""
        from pinnbio.tasks.predict import predict
        from pinnbio.tasks.settings import Prediction

        given = {"times": list(times), "conditions": dict(conditions or {}), "doses": doses and list(doses)}
        return predict(self, Prediction.parse(given, "predict"), data)

    def design(self, **options: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """What to measure next, and the precision that it would give. The options are those under `design`."""
        from pinnbio.tasks.design import design
        from pinnbio.tasks.settings import Design

        return design(self, Design.parse(options, "design"))
