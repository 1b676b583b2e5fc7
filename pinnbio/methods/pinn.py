"""The default method: a network finds the basin, and least squares through the solver finds its floor."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch

from pinnbio.device import batches, choose_device
from pinnbio.methods.member import Advance, Member, Run, refined
from pinnbio.methods.search import Saved, refine_all, search, shot
from pinnbio.methods.starts import Start, reach
from pinnbio.networks.collocation import TERMS, Collocation
from pinnbio.networks.layer import Layer, layer_of
from pinnbio.networks.levenberg import INITIAL_WEIGHT, train
from pinnbio.networks.targets import Guess, Targets
from pinnbio.parallel import cores, spread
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
CLOSE_FIT, LOOSE_FIT, BAD_FIT = 0.01, 0.25, 0.5  # of the data loss of a flat line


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
class Stage:
    """One member's network stage."""

    targets: Targets
    start: Start
    guess: Guess
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def shape(self) -> Hashable:
        """What members must share to train together."""
        return (
            self.start.problem.model.collocated,
            len(self.targets.time),
            self.targets.per_experiment,
            len(self.start.q),
        )

    def next_width(self, widths: Sequence[int]) -> int | None:
        """A network that is too narrow is widened. A loose fit earns a second attempt, in case it is a wrong basin."""
        if not self.attempts:
            return widths[0]
        last = self.attempts[-1]
        data, width = last.history[-1, 0], last.weights.shape[-1]
        wide_enough = last.roughness < max(RESOLVED, PULL * data / LAST_WEIGHT**2)
        if wide_enough and (data < CLOSE_FIT or len(self.attempts) > 1):
            return None
        if wide_enough and data < LOOSE_FIT:
            return width
        return next((wider for wider in widths if width < wider <= MAX_UNKNOWNS / len(self.guess.scale)), None)

    def size(self, width: int) -> int:
        """In bytes, while it trains."""
        (pieces, times), states = self.targets.time.shape, len(self.guess.scale)
        per_point = (states + len(self.start.problem.model.search.parameters)) ** 2 + width
        return 24 * len(self.start.q) ** 2 + 8 * pieces * (
            4 * (states * width) ** 2 + 2 * (3 * width + times) * per_point
        )


def _physics_weights(first: float, steps: int) -> Floats:
    return first * (LAST_WEIGHT / first) ** ((np.arange(steps) / steps - 0.15) / 0.7).clip(0, 1)


def _train(stages: list[Stage], layer: Layer, number: int, settings: Settings) -> list[Attempt]:
    """Attempts differ in their first physics weight and their guess at hidden states, so they fail independently."""

    def tensor(arrays: object) -> torch.Tensor:
        return torch.as_tensor(np.array(arrays), device=layer.value.device)

    scale = np.array([stage.guess.scale for stage in stages])
    curves = np.array([stage.guess.solved if number % 2 else stage.guess.flat for stage in stages])
    limits = [reach(stage.start.problem, stage.start.spread * REACH) for stage in stages]
    (low, high), first = tensor(limits).unbind(1), tensor([stage.start.q for stage in stages])
    with torch.inference_mode():
        trained = train(
            Collocation([stage.targets for stage in stages], scale, layer),
            tensor(curves / scale[:, None, :, None]) @ layer.projection,
            first,
            low.minimum(first),
            high.maximum(first),
            tensor(_physics_weights(FIRST_WEIGHTS[number % 2], settings.pinn.steps)),
        )
    results = (part.cpu().numpy() for part in vars(trained).values())
    return [
        Attempt(q, weights, history[: steps + 1], roughness)
        for weights, q, history, roughness, steps in zip(*results, strict=True)
    ]


def search_networks(starts: Sequence[Start], settings: Settings, advance: Advance) -> list[Stage]:
    """The network stage: start narrow, and widen the members whose residuals ask for it."""
    device = choose_device(settings.device)
    targets = {problem: Targets(problem) for problem in dict.fromkeys(start.problem for start in starts)}

    def guess(start: Start) -> Guess:
        return targets[start.problem].guess(start.problem.searched.values(start.q))

    stages = [
        Stage(targets[start.problem], start, one) for start, one in zip(starts, spread(guess, starts), strict=True)
    ]
    widths, pending = settings.pinn.widths, stages
    for number in range(len(widths) + 1):
        pending = [stage for stage in pending if stage.next_width(widths)]
        work = [
            (batch, layer_of(width, device), number, settings)
            for width in dict.fromkeys(widths)
            for batch in batches(
                [one for one in pending if one.next_width(widths) == width],
                lambda one: one.shape,
                partial(Stage.size, width=width),
                device,
            )
        ]
        # Small matrices keep threads waiting for each other, so many batches do better with a core each.
        run_all = partial(spread, heavy=True) if device.type == "cpu" and len(work) >= 2 * cores() else map
        for (batch, *_), attempts in zip(work, run_all(lambda job: _train(*job), work), strict=True):
            for stage, attempt in zip(batch, attempts, strict=True):
                stage.attempts.append(attempt)
            advance(len(batch) / len(stages) * 0.5 ** (number + 1))
    return stages


def _finish(stage: Stage, shooting: Shooting) -> Member:
    """Refine the best network. If the solver then fits worse than it did, or badly, try the others, and the start."""
    targets, start, members = stage.targets, stage.start, []
    warps = [piece.warp for piece in targets.pieces]
    warp = np.array([[one.origin, one.span, one.bend] for one in warps])[0 if len(set(warps)) == 1 else ...]
    attempts = sorted(stage.attempts, key=lambda attempt: attempt.loss)
    good_enough = min(2 * attempts[0].history[-1, 0] + 1e-4, BAD_FIT)
    for attempt, q in [*((attempt, attempt.q) for attempt in attempts), (attempts[0], start.q)]:
        weights, history = (
            {"output_weights": attempt.weights, "warp": warp},
            dict(zip(TERMS, attempt.history.T, strict=True)),
        )
        detail = "refined from its start, not from its network" * (q is start.q)
        member = refined(
            Member(start.problem, start.seed, detail=detail, history=history, weights=weights), shooting, q
        )
        members.append(member)
        if member.score is not None and targets.cost(member.score.predicted) < good_enough:
            break
    best = min(member.value for member in members)
    return replace(next(one for one in members if one.value <= best + 1e-3), work=sum(one.work for one in members))


def _attempt(starts: Sequence[Start], settings: Settings, advance: Advance) -> list[Saved]:
    """A tether, or an earlier optimum, leads a later member to a basin in place of a network."""
    fresh = [place for place, start in enumerate(starts) if not (start.tether or start.following)]
    stages = dict(
        zip(
            fresh,
            search_networks([starts[place] for place in fresh], settings, lambda share: advance(share / 2)),
            strict=True,
        )
    )

    def finish(place: int, shooting: Shooting) -> Member:
        return _finish(stages[place], shooting) if place in stages else shot(starts[place], shooting)

    return refine_all(starts, finish, lambda share: advance(share / 2))


def fit(problems: Sequence[Problem], run: Run) -> list[Member]:
    return search(_attempt, problems, run)
