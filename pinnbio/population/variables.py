"""The curves of all a model's variables, for many subjects at any times."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from pinnbio.model.equations import Equations
from pinnbio.model.model import Model
from pinnbio.ode.sampler import TOLERANCE
from pinnbio.population.sampler import SubjectSampler
from pinnbio.population.unknowns import Unknowns
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints


@lru_cache(maxsize=16)
def _with_sds(full: Equations, sds: tuple[object, ...]) -> Equations:
    return replace(full, outputs=full.outputs + sds)


def _equations(model: Model, with_states: bool) -> Equations:
    if not with_states:
        return model.search
    return _with_sds(model.full, tuple(model.search.outputs[output] for output in model.sd_output.values()))


class Variables:
    """The variables at the rows `time` [R] and `conditions` [R, C], each of which has its `owner`.

    Its outputs are any states, then the observables, and then the SDs that are formulas. An observable with increments
    is its change over its window.
    """

    def __init__(self, problem: Problem, time: Floats, conditions: Floats, owner: Ints, with_states: bool) -> None:
        model = problem.model
        self.problem = problem
        self.first_observable = len(model.states) if with_states else 0
        self.count = self.first_observable + len(model.observables)  # of the outputs that are variables
        earlier = [np.maximum(time - window, model.initial_time) for window in problem.windows.values()]
        copies = 1 + len(earlier)
        self.sampler = SubjectSampler(
            problem,
            _equations(model, with_states),
            np.concatenate([time, *earlier]),
            np.tile(conditions, (copies, 1)),
            np.tile(owner, copies),
        )
        self._series = self.sampler.series[: len(time)]

    def _windowed(self, outputs: Floats) -> Floats:
        shown, *before = np.split(outputs, 1 + len(self.problem.windows), axis=1)
        for observable, start in zip(self.problem.windows, before, strict=True):
            variable = self.first_observable + observable
            shown[:, :, variable] -= start[:, :, variable]
        return shown

    def _slots(self, parameters: Floats) -> Floats:
        count, _, width = parameters.shape
        return self.sampler.slots_from(np.broadcast_to(parameters, (count, len(self.sampler.owner), width)))

    def at(self, parameters: Floats, rtol: float = TOLERANCE) -> Floats:
        """Return the outputs [B, R, outputs] for sets of parameters [B, S, P]. An S of 1 stands for every series."""
        outputs, _ = self.sampler.solve(self._slots(parameters), rtol=rtol)
        return self._windowed(outputs)

    def gradients(self, unknowns: Unknowns, theta: Floats, rtol: float) -> Floats:
        """Return the gradients [R, V, U] of the typical subject's variables by `theta`."""
        model = self.problem.model
        searched = unknowns.problem.model.searched
        slopes = np.zeros(len(model.parameters))
        slopes[searched] = unknowns.links[unknowns.searched].slopes(theta[unknowns.searched])
        values = self._slots(unknowns.parameters(theta)[None, None])
        _, by_slots = self.sampler.solve(values, self._slots(slopes[None, None]), rtol)
        by_slots = self._windowed(by_slots)[0, :, : self.count]

        places = self._slots(np.arange(len(slopes), dtype=float)[None, None])[0, self._series]  # [R, slots]
        fills = places[:, :, None] == searched
        gradients = np.zeros((*by_slots.shape[:2], unknowns.count))
        gradients[..., unknowns.searched] = np.where(fills.any(axis=2)[:, None], by_slots, 0) @ fills
        return gradients

    def noise_scales(self, outputs: Floats, scales: Floats) -> Floats:
        """Return the scales [B, R, O] of the noise at these outputs, which are `scales` [..., O] but for formulas."""
        found = np.broadcast_to(scales[..., None, :], (*outputs.shape[:2], scales.shape[-1])).copy()
        for rank, observable in enumerate(self.problem.model.sd_output):
            found[..., observable] = np.abs(outputs[..., self.count + rank])
        return found


def observable_scales(unknowns: Unknowns, theta: Floats) -> Floats:
    """Return the scale [O] of a new measurement's noise. A column of SDs gives its median, and a formula has none."""
    problem = unknowns.problem
    by_row = np.array(problem.noise.struct.stated_scale)
    for pool, scale in zip(problem.noise.pools, unknowns.scales(theta), strict=True):
        by_row[pool.rows] = scale
    scales = np.full(len(problem.model.observables), np.nan)
    for observable in np.unique(problem.data.observable):
        scales[observable] = np.median(by_row[problem.data.observable == observable])
    return scales
