"""One group once all its fitting is over. Without `each`, the whole table is the only group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pinnbio.analysis.diagnostics import Diagnostics
from pinnbio.analysis.ensemble import Ensemble
from pinnbio.analysis.lodo import Folds
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.shapes import places_by
from pinnbio.uncertainty.assessment import Assessment
from pinnbio.uncertainty.bands import Bands
from pinnbio.uncertainty.posterior.draws import Draws
from pinnbio.uncertainty.posterior.posterior import Posterior
from pinnbio.uncertainty.wald import Wald


@dataclass(frozen=True)
class Group:
    """All that the tables and findings of a group are read from."""

    settings: Settings
    folds: Folds
    fits: Mapping[str, Ensemble]  # to all of the group's data, by method, with the main method first
    fold_fits: Sequence[Ensemble]
    seconds: Mapping[str, float]  # that each method took
    answer: Ensemble | None  # the fit that gives the estimates, or None if no member was accepted
    wald: Wald | None  # at the ODE's best fit
    diagnostics: Diagnostics | None  # the tests of the answer's residuals. A network's are not tested.
    assessment: Assessment | None  # None with `intervals=none`, and where a fit to noise has no one optimum
    is_flat: bool  # whether the data show no change, so that the answer describes only their noise
    posterior: Posterior | None = None  # which takes the place of the assessment with `intervals=posterior`
    left_open: Sequence[str] = ()  # the unknowns for whose sake there is none

    @property
    def main(self) -> Ensemble:
        return next(iter(self.fits.values()))

    @property
    def problem(self) -> Problem:
        return self.main.problem

    @property
    def every_fit(self) -> list[Ensemble]:
        return [*self.fits.values(), *self.fold_fits]

    @property
    def leading(self) -> Ensemble:
        """The answer, or without one the main method's fit."""
        return self.answer or self.main

    def bands_for(self, fit: Ensemble) -> Bands | Draws | None:
        """Return the confidence bands of this fit's curves. Only the answer has them."""
        if fit is self.answer and self.posterior is not None:
            return self.posterior.draws
        if fit is self.answer and self.assessment is not None:
            return self.assessment.bands
        return None


class Shown(NamedTuple):
    """A fit whose curves and residuals are in the tables."""

    number: int  # of its group
    turn: int  # its place among that group's shown fits
    group: Group
    fit: Ensemble


def shown_fits(groups: Sequence[Group], brief: bool) -> list[Shown]:
    """Return every method's fit that has curves, or only each group's leading one if `brief`."""
    found = []
    for number, group in enumerate(groups):
        fits = [group.leading] if brief else group.fits.values()
        found += [Shown(number, turn, group, fit) for turn, fit in enumerate(fits) if fit.chosen]
    return found


def by_turn(every: Sequence[Shown]) -> list[list[Shown]]:
    """Return batches that each have one method, in an order that keeps every group's own."""
    batches = places_by((shown.turn, shown.fit.method.name) for shown in every)
    return [[every[place] for place in batches[key]] for key in sorted(batches)]
