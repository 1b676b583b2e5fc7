"""Choosing a group's answer and finding its confidence intervals, which may turn up a better optimum."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from pinnbio.analysis.ensemble import SAME_DISTANCE, SAME_FIT, Ensemble, distance_from_start
from pinnbio.analysis.flatness import added_parameters, is_flat
from pinnbio.methods import PROFILE, nls
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import TOLERANCE
from pinnbio.optimize.member import TIE, Member, Run
from pinnbio.optimize.shooting import refined
from pinnbio.settings import Settings
from pinnbio.uncertainty.assessment import Assessment, assess
from pinnbio.uncertainty.linearising import wald_at, walds_at
from pinnbio.uncertainty.optima import exchanges
from pinnbio.uncertainty.posterior.openness import LeftOpen
from pinnbio.uncertainty.posterior.posterior import NoMode, Posterior, posterior_of
from pinnbio.uncertainty.wald import EXACT, Wald

MAX_IMPROVEMENTS = 6  # times that the profiles start over from a better optimum, since a flat valley offers no end


def _best_method(fits: Mapping[str, Ensemble]) -> Ensemble | None:
    """Return the main method's fit. A solver-based baseline replaces `pinn` if its accepted fit is better."""
    main = next(iter(fits.values()))
    candidates = [main]
    if main.method.name == "pinn":
        candidates = [fit for fit in fits.values() if fit.method.solved]
    accepted = [fit for fit in candidates if fit.accepted]
    if not accepted:
        return None
    best = min(fit.value for fit in accepted)
    return next(fit for fit in accepted if fit.value <= best + TIE)


def _is_preferred(member: Member, best: Member) -> bool:
    """Return whether a member fits better than the best, or as well and nearer to the model file's starts."""
    if member.value < best.value - TIE:
        return True
    if member.value >= best.value + SAME_FIT:
        return False
    return distance_from_start(member) < distance_from_start(best) - SAME_DISTANCE


def _are_at_one_point(members: Sequence[Member]) -> bool:
    problem = members[0].problem
    q = [problem.coordinates(member.parameters) for member in members if member.parameters is not None]
    return bool(np.ptp(q, axis=0).max() < SAME_DISTANCE)


class Verdict:
    """A group's `answer` among its `fits`, with the answer's `wald` and `assessment` where it has them.

    An optimum that no member reached joins the fits, under the name `profile`.
    """

    def __init__(self, fits: Mapping[str, Ensemble], settings: Settings) -> None:
        self.fits = dict(fits)
        self.answer = _best_method(fits)
        self.wald: Wald | None = None
        self.assessment: Assessment | None = None
        self.posterior: Posterior | None = None
        self.left_open: list[str] = []
        self.is_flat = False
        self._settings = settings

    def assess(self, sampling: Run) -> None:
        """Find the confidence intervals, after `linearise`. Where the solver fails, the answer stays without them.

        Only a posterior takes long enough to need the progress bar and the checkpoints of `sampling`.
        """
        answer = self.answer
        if answer is None or answer.parameters is None or not answer.method.fitted:
            return
        self.is_flat = answer.method.solved and is_flat(answer)
        if self._settings.intervals == "posterior":
            with suppress(SolverError, NoMode):
                self._sample(*self._optima(answer), sampling)
            return
        has_one_rate = self.is_flat and added_parameters(answer.problem) == 1
        # A curve that can follow noise in many ways has many narrow optima, and limits around any would be false.
        follows_noise = self.is_flat and not has_one_rate and not _are_at_one_point(self._rivals())
        if self._settings.intervals != "none" and not follows_noise:
            with suppress(SolverError):
                self._profile(*self._optima(answer), answer.method.solved)
        if has_one_rate and self.assessment is not None:  # A rate with both limits is measured, however small it is.
            self.is_flat = any(interval.verdict != "identified" for interval in self.assessment.intervals)

    def _rivals(self) -> list[Member]:
        return [member for fit in self.fits.values() if fit.method.solved for member in fit.accepted]

    def _optima(self, answer: Ensemble) -> tuple[Member, list[Member]]:
        """Return the ODE's best fit and its rivals, among them those with two rate constants exchanged."""
        solved = answer.method.solved
        rivals = self._rivals()
        if solved:
            best = answer.chosen[0]
        else:  # A network's parameters are no optimum, and sensitivities mean nothing there.
            best = min(rivals or [nls.best(answer.problem)], key=lambda member: member.value)

        exchanged = list(exchanges(best))
        if exchanged:
            exchanged = Ensemble(PROFILE, exchanged).accepted
        rivals += exchanged
        for member in exchanged:
            if solved and _is_preferred(member, best) and self._adopt(member):
                rivals.append(best)
                best = member
                self.wald = None
        return best, rivals

    def _sample(self, best: Member, rivals: list[Member], run: Run) -> None:
        """Draw from the posterior. One group that the data leave open does not stop the others."""
        assert best.parameters is not None
        if self.wald is None or self.wald.parameters is not best.parameters:
            self.wald = wald_at(best.problem, best.parameters)
        try:
            self.posterior = posterior_of(self.wald, rivals, run)
        except LeftOpen as left_open:
            if not best.problem.labels:
                raise
            self.left_open = left_open.names

    def _profile(self, best: Member, rivals: list[Member], solved: bool) -> None:
        """Assess the optimum, and start over from any better one that its profiles find."""
        problem = best.problem
        improvements = 0
        while best.parameters is not None:
            if self.wald is None or self.wald.parameters is not best.parameters:
                self.wald = wald_at(problem, best.parameters)
            self.assessment = assess(self.wald, rivals, self._settings, seek=improvements < MAX_IMPROVEMENTS)
            if self.assessment.better is None or improvements == MAX_IMPROVEMENTS:
                return
            better = refined(problem, self.assessment.better, best.seed)
            if better.value < best.value - TIE / 2 and (not solved or self._adopt(better)):
                best = better
                improvements += 1
            else:
                improvements = MAX_IMPROVEMENTS

    def _adopt(self, member: Member) -> bool:
        """Make an optimum that no member reached the answer if it passes the gates, and return whether it did."""
        ensemble = Ensemble(PROFILE, [member])
        if not ensemble.accepted:
            return False
        self.fits[PROFILE.name] = ensemble
        self.answer = ensemble
        return True


def linearise(verdicts: Sequence[Verdict], settings: Settings) -> None:
    """Find the linear model at each answer, if its curves are the solver's and the solver manages."""
    optima = {}
    for verdict in verdicts:
        answer = verdict.answer
        if answer is not None and answer.parameters is not None and answer.method.fitted and answer.method.solved:
            optima[verdict] = (answer.problem, answer.parameters)
    # Confidence limits need the tightest tolerance. The tests of the residuals need only that of the fit.
    rtol = TOLERANCE if settings.intervals == "none" else EXACT
    for verdict, wald in zip(optima, walds_at(list(optima.values()), rtol), strict=True):
        if isinstance(wald, Wald):
            verdict.wald = wald
