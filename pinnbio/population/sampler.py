"""A model's outputs for many subjects, each under parameters of its own."""

import numpy as np

from pinnbio.compiled.rows import run_rows
from pinnbio.model.equations import Equations
from pinnbio.ode.kernels import status
from pinnbio.ode.sampler import SMALL_BATCH, TOLERANCE
from pinnbio.ode.schedule import schedule_in
from pinnbio.ode.system import system_of
from pinnbio.population.kernels.batch import Series, series_rows
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, distinct_rows


class SubjectSampler:
    """Every output of `equations` at the rows `time` [R] and `conditions` [R, C], each of which has its `owner`.

    A series [S] is one owner's part of one experiment. Series are in the order of their owners.
    """

    def __init__(self, problem: Problem, equations: Equations, time: Floats, conditions: Floats, owner: Ints) -> None:
        self._model = problem.model
        self.equations = equations
        keys, self.series = distinct_rows(np.column_stack([owner, conditions]))  # `series` is each row's
        self.owner = keys[:, 0].astype(np.intp)
        self.conditions = keys[:, 1:]
        self.schedule, self.sample = schedule_in(problem, equations, time, self.conditions, self.series)

    def slots_from(self, parameters: Floats) -> Floats:
        """Return the values [..., S, slots] that the equations take, given each series' parameters [..., S, P]."""
        places = self._model.places(self.equations)[np.asarray(self.schedule.binding)]
        return np.asarray(parameters[..., np.arange(len(places))[:, None], places])

    def solve(self, values: Floats, slopes: Floats | None = None, rtol: float = TOLERANCE) -> tuple[Floats, Floats]:
        """Return the outputs [B, R, outputs] for several sets of values [B, S, slots], and their derivatives.

        Those [B, R, outputs, slots] are by coordinates in which the values have these `slopes`, and there are none
        without them. A series that cannot be solved is NaN.
        """
        system = system_of(self.equations, sensitivities=slopes is not None)
        struct = system.struct
        sets, series, slots = values.shape
        sample_series = np.asarray(self.schedule.sample_experiment)
        results = np.zeros((sets, len(sample_series), struct.output_count, struct.stride))
        failures = np.zeros((sets * series, status.FAILURE_NUMBERS))
        job = Series(
            system=struct,
            schedule=self.schedule.replaced(binding=np.tile(np.arange(slots), (series, 1))),
            tolerance=rtol,
            values=np.ascontiguousarray(values).reshape(sets * series, slots),
            slopes=np.ascontiguousarray(values if slopes is None else slopes).reshape(sets * series, slots),
            results=results.reshape(sets, -1),
            failures=failures,
        )
        run_rows(series_rows, job, sets * series, is_small=results[..., 0, 0].size * struct.states < SMALL_BATCH)
        has_failed = failures[:, 0].reshape(sets, series) != status.OK
        results[has_failed[:, sample_series]] = np.nan
        results = results.take(self.sample, axis=1)
        return results[..., 0], results.take(system.columns, axis=-1)
