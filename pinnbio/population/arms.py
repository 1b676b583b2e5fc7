"""The arms of a study: its experiments in a few groups that were treated alike, each with one to stand for it."""

from functools import cached_property

import numpy as np

from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, distinct_rows, rows_of

MOST_ARMS = 8  # that doses and covariates may make. With more, they belong to single subjects and not to the design.
LEAST_PER_ARM = 3  # subjects, on average


class Arms:
    """Every level of `per` is an arm. Other conditions and the doses divide those further, while they stay few.

    `axis` is the condition that takes the place of time, if there is one.
    """

    def __init__(self, problem: Problem, axis: str | None) -> None:
        model = problem.model
        spec = model.spec
        self._problem = problem
        self.experiments = problem.data.experiments
        self.per = list(dict.fromkeys(slot.per for slot in model.slots.values() if slot.per))
        own = {*spec.subjects, *(spec.records.schedules if spec.records else []), *spec.occasion_columns, axis}
        self.covariates = [name for name in model.conditions if name not in own and name not in self.per]
        pairs = np.column_stack([problem.data.subject, problem.data.experiment])
        self._subjects_and_experiments, _ = distinct_rows(pairs.astype(float))

    def _columns(self, names: list[str]) -> Floats:
        return self.experiments[:, [self._problem.model.condition(name) for name in names]]

    @cached_property
    def _regimens(self) -> Floats:
        """For each experiment [E, 2], a number that those with equal dose records share, and its whole dose."""
        regimens = np.zeros((len(self.experiments), 2))
        if not self._problem.doses:
            return regimens
        numbers: dict[bytes, int] = {}
        for place, conditions in enumerate(self.experiments):
            doses = self._problem.doses_in(conditions)
            key = b""
            if doses is not None:
                parts = [doses.time, doses.state, doses.amount, doses.pace, doses.interval, doses.count, doses.steady]
                key = np.concatenate([*parts, doses.columns.ravel()]).tobytes()
                regimens[place, 1] = doses.amount @ doses.count
            regimens[place, 0] = numbers.setdefault(key, len(numbers))
        return regimens

    @cached_property
    def treatments(self) -> Ints:
        """A number [E] that experiments share only if a typical subject has the same curve in them."""
        if self._problem.model.spec.inputs:
            return np.arange(len(self.experiments))
        return distinct_rows(np.column_stack([self._columns(self.per + self.covariates), self._regimens]))[1]

    @cached_property
    def levels(self) -> Ints:
        """A number [E] for each combination of the levels of `per`."""
        return distinct_rows(self._columns(self.per))[1]

    @cached_property
    def arm(self) -> Ints:
        """Each experiment's arm [E], counted from 0."""
        arm = self.levels
        subject, experiment = self._subjects_and_experiments.T.astype(np.intp)
        for column in [self._regimens[:, ::-1], *self._columns(self.covariates).T]:  # in the order of the whole dose
            finer = distinct_rows(np.column_stack([arm, column]))[1]
            count = finer.max() + 1
            members = len(np.unique(subject * count + finer[experiment]))
            if count <= MOST_ARMS and members >= LEAST_PER_ARM * count:
                arm = finer
        return arm

    @cached_property
    def typical(self) -> Ints:
        """For each arm, the experiment whose covariates and whole dose are nearest to the arm's medians."""
        features = np.column_stack([self._columns(self.covariates), self._regimens[:, 1]])
        features = features / np.where(features.std(axis=0) > 0, features.std(axis=0), 1)
        chosen = []
        for own in rows_of(self.arm):
            distances = np.abs(features[own] - np.median(features[own], axis=0)).sum(axis=1)
            chosen.append(own[distances.argmin()])
        return np.array(chosen)

    def name(self, arm: int) -> str:
        """Return what sets an arm apart from the others, such as "diet = lean, dose 200"."""
        model = self._problem.model
        conditions = self.experiments[self.typical[arm]]
        phrases = []
        for name in self.per + self.covariates:
            place = model.condition(name)
            if self._tells_apart(self.experiments[:, place]):
                phrases.append(f"{name} = {model.label(name, conditions[place])}")
        if self._tells_apart(self._regimens[:, 1]):
            phrases.append(f"dose {self._regimens[self.typical[arm], 1]:.6g}")
        return ", ".join(phrases)

    def subscripts(self, arm: int) -> list[str]:
        """Return what sets an arm apart besides its levels of `per`, as parts of a name such as AUC[dose=200]."""
        model = self._problem.model
        experiment = self.typical[arm]
        parts = []
        for name, column in zip(self.covariates, self._columns(self.covariates).T, strict=True):
            if self._tells_apart(column):
                parts.append(f"{name}={model.label(name, column[experiment])}")
        if self._tells_apart(self._regimens[:, 1]):
            parts.append(f"dose={self._regimens[experiment, 1]:.6g}")
        numbers, doses = self._regimens.T
        if self._tells_apart(numbers) and len(np.unique(numbers)) > len(np.unique(doses)):  # one dose, in two ways
            parts.append(f"regimen={numbers[experiment] + 1:.0f}")
        return parts

    def _tells_apart(self, values: Floats) -> bool:
        """Tell whether these values [E] differ between the arms, and within none."""
        of_arms = values[self.typical]
        return bool(np.ptp(of_arms) > 0 and (values == of_arms[self.arm]).all())
