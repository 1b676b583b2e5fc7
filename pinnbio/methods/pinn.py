"""The default method: a network finds the basin, and least squares through the solver finds its floor."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from pinnbio.device import batches, choose_device
from pinnbio.methods.member import Advance, Member, refined, start_of
from pinnbio.networks.collocation import TERMS, Collocation
from pinnbio.networks.layer import Layer, layer_of
from pinnbio.networks.levenberg import INITIAL_WEIGHT, train
from pinnbio.networks.targets import Guess, Targets
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings
from pinnbio.shapes import Floats
from pinnbio.solver.shooting import Shooting

FIRST_WEIGHTS = (1e-3, 1e-4)  # of the physics, in a member's first, second, third... attempt
LAST_WEIGHT = 100.0
REACH = 1e3  # how far beyond the range of the starts a network may take a parameter
MAX_UNKNOWNS = 1024  # output weights per experiment, past which a network is not widened
RESOLVED = 1e-6  # a roughness below which a wider network has nothing to add
PULL = 3.0  # noisy data roughen any network, by up to this times their loss over the squared physics weight
CLOSE_FIT, BAD_FIT = 0.01, 0.5  # of the data loss of a flat line


@dataclass(frozen=True)
class Attempt:
    """A network of one width, trained from the member's start."""

    q: Floats
    weights: Floats
    history: Floats  # [steps + 1, 3]
    roughness: float

    @property
    def loss(self) -> float:
        return float(np.nan_to_num(self.history[-1] @ [1, LAST_WEIGHT, max(LAST_WEIGHT, INITIAL_WEIGHT)], nan=np.inf))


@dataclass
class Search:
    """One member's network stage."""

    targets: Targets
    seed: int
    start: Floats
    guess: Guess
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def settled(self) -> bool:
        """Whether the last network was wide enough. A loose fit earns a second attempt, in case it is a wrong basin."""
        last = self.attempts[-1]
        data = last.history[-1, 0]
        wide_enough = last.roughness < max(RESOLVED, PULL * data / LAST_WEIGHT**2)
        return bool(wide_enough and (data < CLOSE_FIT or len(self.attempts) > 1))


def _physics_weights(first: float, steps: int) -> Floats:
    return first * (LAST_WEIGHT / first) ** ((np.arange(steps) / steps - 0.15) / 0.7).clip(0, 1)


def _attempt(searches: list[Search], layer: Layer, number: int, settings: Settings) -> None:
    """Attempts differ in their first physics weight and their guess at hidden states, so they fail independently."""

    def tensor(arrays: object) -> torch.Tensor:
        return torch.as_tensor(np.array(arrays), device=layer.value.device)

    scale = np.array([search.guess.scale for search in searches])
    curves = np.array([search.guess.solved if number % 2 else search.guess.flat for search in searches])
    limits = [search.targets.problem.searched.box(settings.seeds.spread * REACH) for search in searches]
    low, high = tensor(limits).unbind(1)
    with torch.inference_mode():
        trained = train(
            Collocation([search.targets for search in searches], scale, layer),
            tensor(curves / scale[:, None, :, None]) @ layer.projection,
            tensor([search.start for search in searches]),
            low,
            high,
            tensor(_physics_weights(FIRST_WEIGHTS[number % 2], settings.pinn.steps)),
        )
    results = (part.cpu().numpy() for part in vars(trained).values())
    for search, weights, q, history, roughness, steps in zip(searches, *results, strict=True):
        search.attempts.append(Attempt(q, weights, history[: steps + 1], roughness))


def search_networks(problems: Sequence[Problem], settings: Settings, advance: Advance) -> list[Search]:
    """The network stage: start narrow, and widen the members whose residuals ask for it."""
    device, searches = choose_device(settings.device), []
    for targets in map(Targets, problems):
        for seed in settings.seeds.all:
            start = start_of(targets.problem, settings.seeds, seed)
            searches.append(Search(targets, seed, start, targets.guess(targets.problem.searched.values(start))))
    pending = searches
    for number, width in enumerate(settings.pinn.widths):
        pending = [one for one in pending if number == 0 or len(one.guess.scale) * width <= MAX_UNKNOWNS]
        if not pending:
            break
        layer = layer_of(width, device)

        def size(search: Search, layer: Layer = layer) -> int:
            (experiments, times), states = search.targets.time.shape, len(search.guess.scale)
            per_point = (states + len(search.start)) ** 2 + layer.width
            return 8 * experiments * (4 * (states * layer.width) ** 2 + 2 * (layer.points + times) * per_point)

        for batch in batches(
            pending, lambda one: (one.targets.problem.model.search, len(one.targets.time)), size, device
        ):
            _attempt(batch, layer, number, settings)
            advance(len(batch) / len(searches) * 0.5 ** (number + 1))
        pending = [search for search in pending if not search.settled]
    return searches


def _finish(search: Search, shooting: Shooting) -> Member:
    """Refine the best network. If the solver then fits worse than it did, or badly, try the others, and the start."""
    targets, warp, members = search.targets, search.targets.warp, []
    attempts = sorted(search.attempts, key=lambda attempt: attempt.loss)
    good_enough = min(2 * attempts[0].history[-1, 0] + 1e-4, BAD_FIT)
    for attempt, q in [*((attempt, attempt.q) for attempt in attempts), (attempts[0], search.start)]:
        weights = {"output_weights": attempt.weights, "warp": np.array([warp.origin, warp.span, warp.bend])}
        history = dict(zip(TERMS, attempt.history.T, strict=True))
        detail = "refined from its start, not from its network" * (q is search.start)
        member = refined(
            Member(targets.problem, search.seed, detail=detail, history=history, weights=weights), shooting, q
        )
        members.append(member)
        if member.residuals is not None and targets.cost(member.residuals) < good_enough:
            break
    best = min(member.nll for member in members)
    return next(member for member in members if member.nll <= best + 1e-3)


def fit(problems: Sequence[Problem], settings: Settings, advance: Advance) -> list[Member]:
    searches = search_networks(problems, settings, lambda share: advance(share / 2))
    shootings, members = {problem: Shooting(problem) for problem in problems}, []
    for search in searches:
        members.append(_finish(search, shootings[search.targets.problem]))
        advance(0.5 / len(searches))
    return members
