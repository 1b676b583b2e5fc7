"""One population's fit, from its problem to its optimum."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pinnbio.checkpoints import Checkpoints
from pinnbio.methods import METHODS
from pinnbio.methods.evaluate import stated_values
from pinnbio.population.attempts import Attempt
from pinnbio.population.cohort import Cohort
from pinnbio.population.fitted import Fitted
from pinnbio.population.marginal import MixedModel
from pinnbio.population.polishing import evaluated, polished
from pinnbio.population.search import Search
from pinnbio.population.starts import Start
from pinnbio.population.stated import theta_of
from pinnbio.population.unknowns import Unknowns
from pinnbio.settings import Settings
from pinnbio.shapes import Floats

SEARCH_SHARE = 0.3  # of the progress bar


@dataclass(frozen=True)
class SeedFit:
    """What came of one seed: a row of members.csv. Its `nll` is FOCEi's, of the subjects that were searched."""

    seed: int
    route: str
    before: Floats
    parameters: Floats | None = None  # None if its pooled fit was too poor to go on from
    nll: float = np.nan
    is_chosen: bool = False  # whether it reached the answer's optimum
    failed_gates: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PopulationFit:
    """The `fitted` population. Each of the `others` is an optimum, as its loss in log-likelihood and its parameters."""

    fitted: Fitted
    seed_fits: list[SeedFit]
    others: list[tuple[float, Floats]]

    @property
    def is_accepted(self) -> bool:
        """Whether every subject could be solved, and the typical one passes the gates."""
        return bool(np.isfinite(self.fitted.point.value)) and any(one.is_chosen for one in self.seed_fits)

    def saved(self) -> dict[str, Any]:
        return {"fitted": self.fitted.saved(), "seed_fits": list(map(vars, self.seed_fits)), "others": self.others}

    @classmethod
    def restored(cls, cohort: Cohort, saved: dict[str, Any]) -> "PopulationFit":
        seed_fits = [SeedFit(**one) for one in saved["seed_fits"]]
        return cls(Fitted.restored(cohort, saved["fitted"]), seed_fits, list(map(tuple, saved["others"])))


def _seed_fit(start: Start, attempt: Attempt | None, answer: Attempt) -> SeedFit:
    if attempt is None:
        return SeedFit(start.seed, start.route, start.before)
    is_chosen = attempt.is_accepted and (attempt is answer or attempt.is_at(answer))
    nll = attempt.point.nll
    return SeedFit(start.seed, start.route, start.before, attempt.parameters, nll, is_chosen, attempt.failed_gates)


def _searched(cohort: Cohort, settings: Settings) -> PopulationFit:
    """Return the answer of the search, whose point is of the subjects that were searched."""
    search = Search(cohort, settings)
    search.run()
    answer, *others = search.optima
    seed_fits = [
        _seed_fit(start, attempt, answer) for start, attempt in zip(search.starts, search.attempts, strict=True)
    ]
    scale = len(cohort) / len(answer.mixed.cohort)
    losses = [(scale * (other.point.value - answer.point.value), other.parameters) for other in others]
    return PopulationFit(Fitted(answer.mixed, answer.point), seed_fits, losses)


def _as_stated(cohort: Cohort, settings: Settings) -> PopulationFit:
    """Return the population at the model file's own values, which are not fitted."""
    problem = cohort.problem
    unknowns = Unknowns(problem)
    parameters = stated_values(problem)
    theta = theta_of(unknowns, dict(zip(problem.model.parameters, parameters, strict=True)) | dict(problem.starts))
    is_exact = settings.population.likelihood == "exact"
    mixed = MixedModel(cohort, unknowns)
    unstated = [place for place, name in enumerate(unknowns.noise_names) if name not in problem.starts]
    if unstated:  # As in any evaluation, the scale of noise that has no `sd` is the most likely one.
        held = unknowns.holding(theta, but=unknowns.searched.stop + np.array(unstated))
        theta = polished(MixedModel(cohort, held), theta, None, is_exact).theta
    fitted = evaluated(mixed, theta, is_exact)
    return PopulationFit(
        fitted, [SeedFit(settings.seeds.first, "start", parameters, parameters, fitted.point.nll, True)], []
    )


def fit(
    cohort: Cohort, settings: Settings, checkpoints: Checkpoints, advance: Callable[[float], None]
) -> PopulationFit:
    """Fit a population, or with the method `evaluate`, score the model file's own values."""
    if not METHODS[settings.method].fitted:
        advance(1.0)
        return _as_stated(cohort, settings)
    key = "search"
    saved = checkpoints.load(key) or _searched(cohort, settings).saved()
    checkpoints.save(key, saved.copy)
    advance(SEARCH_SHARE)
    rough = PopulationFit.restored(cohort, saved)
    point = rough.fitted.point
    near = point.posteriors if len(point.shares) == len(cohort) else None
    fitted = polished(rough.fitted.mixed, point.theta, near, settings.population.likelihood == "exact")
    advance(1 - SEARCH_SHARE)
    return PopulationFit(fitted, rough.seed_fits, rough.others)
