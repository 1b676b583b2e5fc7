"""What `paper` and `nn` share: training MLPs in batches, and turning each into a member."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from pinnbio.device import batches
from pinnbio.methods.member import Advance, Member
from pinnbio.networks.monitor import ENDINGS
from pinnbio.networks.probes import Batch
from pinnbio.networks.surrogate import Frame, Surrogate
from pinnbio.networks.terms import Context
from pinnbio.networks.trainer import Trainer
from pinnbio.problem.equations import Equations
from pinnbio.problem.gates import GRID_TIMES
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe
from pinnbio.shapes import Floats


@dataclass(frozen=True, eq=False)
class Job:
    """One network. `seen` is the problem as the recipe observes it, and `start` its coordinates, if it has any."""

    problem: Problem
    seen: Problem
    equations: Equations
    seed: int
    start: Floats
    frame: Frame


def trainer_for(
    jobs: Sequence[Job], recipe: Recipe, loss: Mapping[str, float], pilots: Mapping[Problem, Floats], like: torch.Tensor
) -> Trainer:
    model = jobs[0].seen.model
    surrogate = Surrogate(jobs[0].equations, model.conditions, recipe, [job.frame for job in jobs], like)
    along = [1 + model.condition(str(term.condition)) for term in recipe.terms.values() if term.kind == "gradient"]
    batch = Batch([job.seen for job in jobs], surrogate, along[0] if along else None)
    return Trainer(
        Context(batch, recipe, pilots), [job.seed for job in jobs], np.array([job.start for job in jobs]), loss
    )


def train_all(
    jobs: Sequence[Job],
    recipe: Recipe,
    loss: Mapping[str, float],
    pilots: Mapping[Problem, Floats],
    device: torch.device,
    advance: Advance,
) -> list[Member]:
    def size(job: Job) -> int:
        kinds = [term.kind for term in recipe.terms.values()]
        points = len(job.seen.data) + sum(2 * t.points for t in recipe.terms.values() if t.kind == "physics")
        points += 2 * GRID_TIMES * len(job.seen.data.experiments) * (len(kinds) > 1)
        return 4 * recipe.width * (points * recipe.depth + 3 * recipe.width * recipe.depth)

    members: dict[Job, Member] = {}
    for batch in batches(jobs, lambda job: (job.equations, len(job.seen.data.experiments)), size, device):
        trainer = trainer_for(batch, recipe, loss, pilots, torch.empty(0, device=device))
        for share in trainer.run():
            advance(share * len(batch) / len(jobs))
        results = zip(trainer.flat.cpu(), trainer.monitor.ending.tolist(), trainer.histories(), strict=True)
        for job, (flat, ending, history) in zip(batch, results, strict=True):
            members[job] = _member(job, recipe, flat.clone(), ENDINGS[ending], history)
    return [members[job] for job in jobs]


def _member(job: Job, recipe: Recipe, flat: torch.Tensor, ending: str, history: dict[str, Floats]) -> Member:
    problem, epochs = job.problem, len(history["total"])
    if ending == "diverged" or not flat.isfinite().all():
        return Member(problem, job.seed, "diverged", f"the loss was not finite in epoch {epochs}", history=history)
    surrogate = Surrogate(job.equations, problem.model.conditions, recipe, [job.frame], flat.double())
    size, count = surrogate.architecture.size, len(job.start)
    values = job.seen.space.values(flat[size : size + count].double().numpy()) if count else np.empty(0)

    def network(time: Floats, setting: Floats) -> Floats:
        places = torch.as_tensor(np.c_[time, setting].T[:, None])
        outputs = surrogate.evaluate(flat.double()[None], torch.as_tensor(values)[:, None, None], places)
        curves = np.full((len(time), len(problem.model.variables)), np.nan)
        curves[:, -len(outputs) :] = outputs[:, 0].T.numpy()
        return curves

    data, parameters = problem.data, problem.adopt(job.seen, values) if count else None
    predicted = network(data.time, data.setting)[np.arange(len(data)), len(problem.model.states) + data.observable]
    layers = surrogate.architecture.layers(flat[None])
    weights = {
        f"{kind}_{depth}": part[0].numpy()
        for depth, layer in enumerate(layers)
        for kind, part in zip(("weight", "bias"), layer, strict=True)
    }
    return Member(
        problem,
        job.seed,
        status="ok",
        detail="" if ending == "completed" else f"stopped in epoch {epochs}: {ending}",
        parameters=parameters,
        residuals=predicted - data.value,
        network=network,
        seen=job.seen,
        history=history,
        weights={**weights, **vars(job.frame)},
    )
