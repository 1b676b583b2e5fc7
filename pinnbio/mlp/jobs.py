"""What `paper` and `nn` share: training MLPs in batches, and turning each into a member."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

import numpy as np
import torch

from pinnbio.device import TORCH_CPU, batches, choose_device, halving
from pinnbio.mlp.monitor import ENDINGS
from pinnbio.mlp.objective import Objective
from pinnbio.mlp.probes import Batch
from pinnbio.mlp.surrogate import Frame, Surrogate
from pinnbio.mlp.terms import Context
from pinnbio.mlp.trainer import Trainer
from pinnbio.model.equations import Equations
from pinnbio.ode.curves import Curves, predicted
from pinnbio.optimize.member import Member, Run, Saved
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe
from pinnbio.shapes import GRID_TIMES, Floats

DROPOUT_PASSES = 100


@dataclass(frozen=True, eq=False)
class Job:
    """One network. `seen` is the problem as the recipe observes it, and `start` its coordinates, if it has any."""

    problem: Problem
    seen: Problem
    equations: Equations
    seed: int
    start: Floats
    frame: Frame
    loss: Mapping[str, float] = field(default_factory=dict)  # the terms' weights


def trainer_for(jobs: Sequence[Job], recipe: Recipe, pilots: Mapping[Problem, Floats], like: torch.Tensor) -> Trainer:
    model = jobs[0].seen.model
    surrogate = Surrogate(jobs[0].equations, [job.seen for job in jobs], recipe, [job.frame for job in jobs], like)
    along = [1 + model.condition(str(term.condition)) for term in recipe.terms.values() if term.kind == "gradient"]
    batch = Batch([job.seen for job in jobs], surrogate, along[0] if along else None)
    objective = Objective(Context(batch, recipe, pilots), [job.loss for job in jobs], len(jobs[0].start))
    return Trainer(objective, [job.seed for job in jobs], np.array([job.start for job in jobs]))


def _outcomes(trainer: Trainer, parameters: Sequence[Sequence[str]]) -> list[Saved]:
    """What `_member` takes, for each member."""
    flat, snapshots, endings = trainer.flat.cpu().numpy(), trainer.snapshots(), trainer.monitor.ending.tolist()
    return [
        {
            "flat": flat[place].copy(),
            "earlier": [(epoch, values[place].numpy()) for epoch, values in snapshots.items()],
            "ending": ENDINGS[endings[place]],
            "history": history,
            "trace": trace,
        }
        for place, (history, trace) in enumerate(trainer.histories(parameters))
    ]


def train_all(jobs: Sequence[Job], recipe: Recipe, pilots: Mapping[Problem, Floats], run: Run) -> list[Member]:
    def size(job: Job) -> int:
        points, experiments = len(job.seen.data), len(job.seen.data.experiments)
        for term in recipe.terms.values():
            rows = {"random": term.points, "even": term.points * experiments, "data": len(job.seen.data)}[term.at]
            points += 2 * rows * (term.kind == "physics")
        points += 2 * GRID_TIMES * experiments * any(term.state for term in recipe.terms.values())
        return 4 * recipe.width * recipe.depth * (points + 3 * recipe.width)

    def shape(job: Job) -> Hashable:
        return job.equations, len(job.seen.data.experiments), len(job.start)

    def train(places: Sequence[int]) -> list[Saved]:
        batch, key = [ordered[place] for place in places], f"{run.name}-{places[0]}-{len(places)}"
        trainer = trainer_for(batch, recipe, pilots, torch.empty(0, device=device.name))
        with run.checkpoints.within("training") as checkpoints:
            if state := checkpoints.load(key):
                trainer.restore(state)
            for share in trainer.run():
                run.advance(share * len(batch) / len(jobs))
                checkpoints.save(key, trainer.state, final=False)
        return _outcomes(trainer, [list(job.seen.model.parameters) for job in batch])

    device = choose_device(run.settings.device, on_cpu=TORCH_CPU)
    alike = list(batches(jobs, shape, size, device.budget))
    ordered, cuts = [job for batch in alike for job in batch], list(accumulate(map(len, alike)))
    outcomes = dict(
        zip(ordered, list(run.checkpoints.through(run.name, cuts, partial(halving, device, train))), strict=True)
    )
    return [_member(job, recipe, **outcomes[job]) for job in jobs]


class _Trained:
    """One job's network, as a function of its flat vector. It is evaluated in float64 on the CPU."""

    def __init__(self, job: Job, recipe: Recipe) -> None:
        like = torch.empty(0, dtype=torch.float64)
        self._job, self.surrogate = job, Surrogate(job.equations, [job.seen], recipe, [job.frame], like)

    def parameters(self, flat: np.ndarray) -> Floats:
        q = flat[self.surrogate.architecture.size :][: len(self._job.start)].astype(float)
        return self._job.seen.space.values(q) if len(q) else q

    def curves(self, flat: np.ndarray, dropout: float = 0.0, draw: int = 0) -> Curves:
        def network(time: Floats, conditions: Floats) -> Floats:
            values, architecture = torch.tensor(flat[None], dtype=torch.float64), self.surrogate.architecture
            if dropout:
                random = np.random.default_rng([self._job.seed, 4, draw]).random((1, sum(architecture.sizes[1:-1])))
                values = values * architecture.dropout(torch.as_tensor(random), dropout, values)
            p, places = torch.as_tensor(self.parameters(flat)), torch.as_tensor(np.c_[time, conditions].T[:, None])
            outputs = self.surrogate.evaluate(values, p[:, None, None], places)
            curves = np.full((len(time), len(self._job.problem.model.variables)), np.nan)
            curves[:, -len(outputs) :] = outputs[:, 0].T.numpy()
            return curves

        return network


def _member(
    job: Job,
    recipe: Recipe,
    flat: np.ndarray,
    earlier: Sequence[tuple[int, np.ndarray]],
    ending: str,
    history: dict[str, Floats],
    trace: dict[str, Floats],
) -> Member:
    problem, data, epochs = job.problem, job.problem.data, len(history["total"]) - recipe.lbfgs
    if ending == "diverged" or not np.isfinite(flat).all():
        return Member(problem, job.seed, "diverged", f"the loss was not finite in epoch {epochs}", history=history)
    trained = _Trained(job, recipe)
    network = trained.curves(flat)
    score = problem.noise.score(predicted(problem, network, data))
    weights = {
        f"{kind}_{depth}": part[0].numpy()
        for depth, layer in enumerate(trained.surrogate.architecture.layers(torch.tensor(flat[None])))
        for kind, part in zip(("weight", "bias"), layer, strict=True)
    }
    return Member(
        problem,
        job.seed,
        status="ok",
        detail="" if ending == "completed" else f"stopped in epoch {epochs}: {ending}",
        parameters=problem.adopt(job.seen, trained.parameters(flat)) if len(job.start) else None,
        score=score,
        value=score.nll,
        network=network,
        seen=job.seen,
        history=history,
        trace=trace,
        snapshots={epoch: trained.curves(values) for epoch, values in earlier},
        thinned=[trained.curves(flat, recipe.dropout, draw) for draw in range(DROPOUT_PASSES if recipe.dropout else 0)],
        weights={**weights, **vars(job.frame)},
    )
