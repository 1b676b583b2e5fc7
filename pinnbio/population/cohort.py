"""A problem's subjects as the kernels take them, and each one's likelihood given its own entries."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from pinnbio.compiled.rows import run_rows
from pinnbio.compiled.structs import Indices, Vector
from pinnbio.ode.failures import solver_error
from pinnbio.ode.kernels import status
from pinnbio.ode.kernels.structs import Schedule
from pinnbio.ode.system import system_of
from pinnbio.optimize.descent import SMALL_BATCH, Precision
from pinnbio.optimize.kernels.structs import NONE, Fit, Job
from pinnbio.optimize.objective import sd_outputs_of
from pinnbio.population.entries import entries_of
from pinnbio.population.kernels.batch import visit_rows
from pinnbio.population.kernels.subject import Visits
from pinnbio.population.links import Links
from pinnbio.population.sampler import SubjectSampler
from pinnbio.problem.kernels.noise import Observations
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, Rows

# Of the solver. It leaves a subject's log-likelihood right to about 1e-5, far below the error of integrating it.
TOLERANCE = 1e-6
# An effect far in a tail can make a model oscillate without end, and is not worth a tenth of the solver's own limit.
MOST_STEPS = status.MOST_STEPS // 10
NO_SEARCH = Precision(TOLERANCE, gain=0.0, ridge=0.0, solves=1)  # a plain evaluation
EXACT_MODE = Precision(TOLERANCE, gain=1e-9, ridge=0.0, solves=60)  # within a twenty-thousandth of its own SD
ROUGH_MODE = Precision(1e-3, gain=0.05, ridge=0.0, solves=20)  # enough to tell which mode it is


@dataclass(frozen=True)
class SubjectPoints(Rows):
    """The negative log-likelihoods of some subjects [B] without the prior of their effects, and the derivatives."""

    effects: Floats  # [B, D] standardised
    entries: Floats  # [B, Q]
    value: Floats  # infinite where the subject could not be solved
    gradient: Floats  # [B, Q]
    curvature: Floats  # [B, Q, Q] Fisher's information
    failure: Floats

    @property
    def with_prior(self) -> Floats:
        return np.asarray(self.value + 0.5 * np.square(self.effects).sum(axis=1))


class Cohort:
    """A problem's subjects, each compiled as a fit of its own.

    They are counted from 0, in the order of their `codes`, and `problem` has its measurements in that order.
    """

    def __init__(self, problem: Problem) -> None:
        self.order = np.argsort(problem.data.subject, kind="stable")  # of the given problem's measurements
        self.problem = replace(problem, data=problem.data[self.order])
        data = self.problem.data
        self.codes, self.subject = np.unique(data.subject, return_inverse=True)  # `subject` is each measurement's
        self.first_measurement = self.subject.searchsorted(np.arange(len(self.codes) + 1))
        time, conditions = data.places
        owners = self.codes.searchsorted(data.subject_of_places)
        self.sampler = SubjectSampler(self.problem, problem.model.search, time, conditions, owners)
        self.entries = entries_of(self.problem, self.sampler.owner, self.sampler.conditions)
        self.scale_entry = np.full(len(data), NONE)
        pools = self.problem.noise.pools
        for entry, pool in enumerate(pools, self.entries.count - len(pools)):
            self.scale_entry[pool.rows] = entry
        self.system = system_of(problem.model.search, sensitivities=True)
        self.members = np.arange(len(self.codes))  # the subjects that count, which `only` may change
        self._job = Job(fits=self._fits(), first_steps=MOST_STEPS)
        self._work = np.zeros(1, dtype=np.int64)  # shared with every part of this cohort

    def __len__(self) -> int:
        return len(self.members)

    @property
    def work(self) -> int:
        """A measure of the time spent so far that is the same on every machine."""
        return int(self._work[0])

    def only(self, members: Ints) -> "Cohort":
        """Return the cohort of some of these subjects. One that is named twice counts twice."""
        part = copy(self)
        part.members = self.members[members]
        return part

    def whole(self) -> "Cohort":
        """Return the cohort of all the problem's subjects."""
        whole = copy(self)
        whole.members = np.arange(len(self.codes))
        return whole

    @property
    def typical(self) -> Ints:
        """The typical coordinate [N, Q] of each subject's entries."""
        return self.entries.typical[self.members]

    def name(self, subject: int) -> str:
        return self.problem.account.subjects.name(self.codes[self.members[subject]])

    def reason(self, subject: int, failure: Floats) -> str:
        """Say why a subject could not be solved."""
        model = self.problem.model
        own = self.sampler.conditions[self.sampler.owner == self.members[subject]]
        return str(solver_error(model, model.search, own, failure))

    def _schedules(self) -> list[Schedule]:
        """Return each subject's own schedule. They are views of the whole one's arrays."""
        whole = self.sampler.schedule
        first_series = self.sampler.owner.searchsorted(np.arange(len(self.codes) + 1)).tolist()
        schedules = []
        for first, end in pairwise(first_series):
            first_sample = np.asarray(whole.first_sample)[first : end + 1]
            samples = slice(first_sample[0], first_sample[-1])
            own = whole.replaced(
                experiments=end - first,
                conditions=np.asarray(whole.conditions)[first:end],
                binding=self.entries.binding[first:end],
                first_sample=first_sample - first_sample[0],
                sample_time=whole.sample_time[samples],
                sample_rank=whole.sample_rank[samples],
                sample_experiment=np.asarray(whole.sample_experiment[samples]) - first,
                first_record=whole.first_record[first : end + 1],
            )
            schedules.append(own)
        return schedules

    def _observations(self, rows: Sequence[slice]) -> list[Observations]:
        """Return each subject's measurements. The density's constant is left to `constant`."""
        whole = self.problem.noise.struct
        arrays = {name: getattr(whole, name) for name, kind in Observations.kinds.items() if kind in (Vector, Indices)}
        return [
            Observations(count=own.stop - own.start, **{name: array[own] for name, array in arrays.items()})
            for own in rows
        ]

    @property
    def constant(self) -> float:
        """What turns the negative log-density of the logarithms of some measurements into that of their values."""
        noise = self.problem.noise
        terms = np.where(noise.logged & ~noise.censored, noise.measured, 0)
        return float(np.bincount(self.subject, terms)[self.members].sum())

    def _fits(self) -> list[Fit]:
        """Return each subject as a fit of its own, whose samples count from its own first one."""
        data = self.problem.data
        first_series = self.sampler.owner.searchsorted(self.subject)
        offset = np.asarray(self.sampler.schedule.first_sample)[first_series]
        sample = self.sampler.sample[: len(data)] - offset
        is_increment = ~np.isnan(data.since)
        earlier_sample = np.full(len(data), NONE)
        earlier_sample[is_increment] = self.sampler.sample[len(data) :] - offset[is_increment]
        sd_output = sd_outputs_of(self.problem)
        rows = list(map(slice, self.first_measurement[:-1].tolist(), self.first_measurement[1:].tolist()))
        return [
            Fit(
                system=self.system.struct,
                schedule=schedule,
                coordinates=self.entries.count,
                data=observations,
                sample=sample[own],
                earlier_sample=earlier_sample[own],
                output=data.observable[own],
                sd_output=sd_output[own],
            )
            for own, schedule, observations in zip(rows, self._schedules(), self._observations(rows), strict=True)
        ]

    def modes(
        self, links: Links, subjects: Ints, centres: Floats, loadings: Floats, starts: Floats, precision: Precision
    ) -> SubjectPoints:
        """Descend from standardised effects [B, D] to modes, where the entries are `centres + loadings @ effects`."""
        count, width = centres.shape
        effects = starts.copy()
        value = np.empty(count)
        gradient = np.zeros((count, width))
        curvature = np.zeros((count, width, width))
        failure = np.zeros((count, status.FAILURE_NUMBERS))
        work = np.zeros(count, dtype=np.int64)
        job = self._job.replaced(
            fit_of_row=self.members[subjects],
            starts=np.ascontiguousarray(starts),
            tolerance=precision.rtol,
            least_gain=precision.gain,
            most_solves=precision.solves,
            values=value,
            gradients=gradient,
            curvatures=curvature.reshape(count, width * width),
            failures=failure,
            work=work,
            solves=np.zeros(count, dtype=np.int64),
        )
        own = links[self.entries.typical[0]]
        visits = Visits(
            job=job,
            link=own.link,
            unit=own.unit,
            floor=own.floor,
            first_measurement=self.first_measurement,
            scale_entry=self.scale_entry,
            centres=np.ascontiguousarray(centres),
            effect_count=starts.shape[1],
            loadings=np.ascontiguousarray(loadings),
            effects=effects,
        )
        run_rows(visit_rows, visits, count, is_small=count * self.system.struct.length < SMALL_BATCH)
        self._work += work.sum()
        return SubjectPoints(effects, centres + effects @ loadings.T, value, gradient, curvature, failure)

    def at(self, links: Links, subjects: Ints, entries: Floats, rtol: float = TOLERANCE) -> SubjectPoints:
        """Evaluate some subjects [B] at these entries [B, Q], on all cores. `links` are the typical coordinates'."""
        no_loadings = np.empty((self.entries.count, 0))
        no_effects = np.empty((len(subjects), 0))
        return self.modes(links, subjects, entries, no_loadings, no_effects, replace(NO_SEARCH, rtol=rtol))
