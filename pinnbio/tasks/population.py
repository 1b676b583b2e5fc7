"""A finished population fit, as the tasks take it up again from its tables."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pinnbio.analysis.curves import RESPONSE_LEVELS
from pinnbio.analysis.population.curves import DRAWS, along_axis_of
from pinnbio.methods import METHODS
from pinnbio.population.cohort import Cohort
from pinnbio.population.effects import random_effects
from pinnbio.population.fitted import Fitted
from pinnbio.population.marginal import MixedModel
from pinnbio.population.polishing import evaluated, first_quadrature
from pinnbio.population.stated import theta_of
from pinnbio.population.unknowns import Unknowns
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.shapes import Floats
from pinnbio.tasks.requests import Request, rows_to_predict
from pinnbio.tasks.settings import Prediction
from pinnbio.uncertainty.population.wald import PopulationWald

MANY_DRAWS = 4096  # of subjects, which put the ends of a range within about a fiftieth of an SD
MANY_SUBJECTS = 500  # beyond which the curvature comes from the coarsest quadrature anyway
BLOCK_VALUES = 2_000_000  # rows times draws that are held at once


class Population:
    """One of a result's groups, whose `problem` is as it was fitted. `values` are its estimates by name."""

    def __init__(self, result: Result, problem: Problem) -> None:
        self._settings = result.settings
        self.problem = problem
        rows = result.by_group("parameters")[tuple(problem.labels.values())].dropna(subset="estimate")
        self.values: dict[str, float] = dict(zip(rows["parameter"], rows["estimate"], strict=True))
        self.draws = result.draws_of(problem)
        if self.draws is not None:  # A posterior's medians need not fit together.
            rows = result.by_group("posterior")[tuple(problem.labels.values())].dropna(subset="best_fit")
            self.values |= dict(zip(rows["parameter"], rows["best_fit"], strict=True))
        self.unknowns = Unknowns(problem, self._sizes())
        self.theta = theta_of(self.unknowns, self.values)

    def _sizes(self) -> np.ndarray:
        """Return units [K] in which the estimates and the SDs of any normal effects are near 1."""
        model = self.problem.model
        sds = {effect.slot: self.values.get(effect.name, 0.0) for effect in random_effects(model)}
        typical = [self.values.get(name, 0.0) for name in model.parameters]
        sizes = np.hypot(typical, [sds.get(slot, 0.0) for slot, _ in model.origins])[model.searched]
        return np.where(sizes > 0, sizes, self.problem.searched.unit)

    @cached_property
    def wald(self) -> PopulationWald | None:
        """The linear model behind the typical curve's band, or None if the run has no intervals."""
        settings = self._settings
        if settings.intervals in ("none", "posterior") or not METHODS[settings.method].fitted:
            return None
        mixed = MixedModel(Cohort(self.problem), self.unknowns)
        is_exact = settings.population.likelihood == "exact"
        is_large = len(mixed.cohort) > MANY_SUBJECTS
        fitted = evaluated(mixed, self.theta, is_exact and not is_large)
        if is_exact and is_large and np.isfinite(fitted.point.value):
            coarse, point = first_quadrature(mixed, fitted.point)
            fitted = Fitted(mixed, point, coarse.rung)
        return PopulationWald(fitted) if np.isfinite(fitted.point.value) else None


def draw_count(rows: int, most_values: int) -> int:
    """Return how many subjects to draw for a prediction of so many rows. They come in pairs."""
    return int(np.clip(most_values // rows // 2 * 2, DRAWS, MANY_DRAWS))


def population_rows(
    problem: Problem, request: Request, wanted: Prediction, is_known: np.ndarray
) -> tuple[Floats, Floats]:
    """Return the rows to predict. Unless a table says otherwise, they are for the experiments of some measurements."""
    if request.planned:
        return rows_to_predict(problem, request, wanted)
    known = replace(problem, data=problem.data[is_known])
    if problem.model.spec.is_timeless and not wanted.conditions:
        return along_axis_of(problem, known.data.experiments, RESPONSE_LEVELS)
    if wanted.until is None and not wanted.times:
        wanted = wanted.model_copy(update={"until": problem.horizon})
    return rows_to_predict(known, request, wanted)
