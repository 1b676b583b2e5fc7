"""Which law of noise each measurement has, and which share an estimated scale. Groups with the same rows share this."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from pinnbio.data.measurements import Measurements
from pinnbio.model.spec import ModelSpec
from pinnbio.problem.families import FAMILIES, Family
from pinnbio.problem.kernels.families import BINOMIAL, NEGATIVE_BINOMIAL, NORMAL, POISSON
from pinnbio.shapes import Flags, Floats, Ints

MOST_SHARED_ROWS = 10_000  # A larger layout is not kept, since it costs little beside its fit and would hold memory.


class _Law(NamedTuple):
    """What matters here of one observable."""

    family: int
    logged: bool
    by_formula: bool
    is_pooled: bool


class RowSets:
    """Some sets of rows, which each have at least one, joined so that NumPy reduces over all of them in one call."""

    def __init__(self, sets: list[Ints]) -> None:
        self.sets = sets
        self.rows = np.concatenate([np.empty(0, dtype=np.int64), *sets])
        self.sizes = np.array([len(rows) for rows in sets], dtype=np.int64)
        self.first = np.append(0, self.sizes.cumsum())  # of each set among the `rows`, and then their end

    def largest(self, values: Floats) -> Floats:
        """Return each set's largest of the values [R]."""
        return np.maximum.reduceat(values[self.rows], self.first[:-1])

    def sd(self, values: Floats) -> Floats:
        """Return each set's standard deviation of the values [R]."""
        own = values[self.rows]
        deviations = own - (np.add.reduceat(own, self.first[:-1]) / self.sizes).repeat(self.sizes)
        return np.asarray(np.sqrt(np.add.reduceat(deviations**2, self.first[:-1]) / self.sizes))


class NoiseLayout:
    """Its arrays have an entry for each measurement, of one group [R] or of a stack [G, R]. Only a group has pools."""

    def __init__(self, laws: tuple[_Law, ...], observable: Ints, censored: Flags, has_sd: Flags) -> None:
        self._laws = laws
        self._observable = observable
        self.family = np.array([law.family for law in laws])[observable]
        self.logged = np.array([law.logged for law in laws])[observable]
        self.by_formula = np.array([law.by_formula for law in laws])[observable]
        self.is_poisson = self.family == POISSON
        self.counted = self.is_poisson | (self.family == NEGATIVE_BINOMIAL)
        self.is_share = self.family == BINOMIAL  # of successes among some trials
        self.censored = censored
        self.is_stated = has_sd | self.is_poisson  # whether the scale is known
        self.any_logged = bool(self.logged.any())
        self.any_censored = bool(censored.any())
        self.any_counted = bool(self.counted.any())

    @cached_property
    def families(self) -> list[tuple[Family, Flags]]:
        """Each family that occurs, with its measurements."""
        codes = dict.fromkeys(self.family.ravel().tolist())
        return [(Family(code), self.family == code) for code in codes]

    @cached_property
    def series(self) -> Ints:
        """A number for each measurement, which it shares with those of its observable and its group."""
        group = np.arange(self._observable[..., 0].size).reshape(*self._observable.shape[:-1], 1)
        return np.asarray(group * len(self._laws) + self._observable)

    @cached_property
    def pools(self) -> RowSets:
        """The sets of measurements that each have one estimated scale."""
        # Pooled observables share the label -1, and any other has its own.
        labels = [-1 if law.is_pooled else place for place, law in enumerate(self._laws)]
        label = np.array(labels)[self._observable]
        estimated = ~self.is_stated & ~self.by_formula
        return RowSets([np.flatnonzero(estimated & (label == one)) for one in sorted(set(label[estimated].tolist()))])

    @cached_property
    def unknown_scales(self) -> RowSets:
        """The pools, and then the measurements of each observable whose SD is a formula."""
        observables = set(self._observable[self.by_formula].tolist())
        if not observables:
            return self.pools
        return RowSets([*self.pools.sets, *(np.flatnonzero(self._observable == one) for one in observables)])

    @cached_property
    def is_least_squares(self) -> bool:
        """Whether the likelihood is a sum of squares with known relative weights."""
        has_unknown_weights = self.by_formula.any() or (self.pools.sizes < len(self._observable)).any()
        return not (has_unknown_weights or self.any_censored) and bool((self.family == NORMAL).all())


@lru_cache(maxsize=32)
def _shared_layout(laws: tuple[_Law, ...], shape: tuple[int, ...], *columns: bytes) -> NoiseLayout:
    observable, censored, has_sd = columns
    return NoiseLayout(
        laws,
        np.frombuffer(observable, np.intp).reshape(shape),
        np.frombuffer(censored, bool).reshape(shape),
        np.frombuffer(has_sd, bool).reshape(shape),
    )


def layout_of(spec: ModelSpec, data: Measurements) -> NoiseLayout:
    """Return the layout of these measurements. Others may share its arrays, so those must not be changed."""
    observables = spec.observables.values()
    laws = [_Law(FAMILIES[one.noise].code, one.logged, bool(one.sd_formula), one.sd == "pooled") for one in observables]
    columns = (data.observable.astype(np.intp), data.censoring != 0, ~np.isnan(data.sd))
    if data.observable.size > MOST_SHARED_ROWS:
        return NoiseLayout(tuple(laws), *columns)
    return _shared_layout(tuple(laws), data.observable.shape, *(column.tobytes() for column in columns))
