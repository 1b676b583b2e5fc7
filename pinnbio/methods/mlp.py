"""What `paper` and `nn` share: training MLPs in batches, and turning each into a member."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from pinnbio.device import batches, choose_device
from pinnbio.methods.member import Member, Run
from pinnbio.networks.monitor import ENDINGS
from pinnbio.networks.objective import Objective
from pinnbio.networks.probes import Batch
from pinnbio.networks.surrogate import Frame, Surrogate
from pinnbio.networks.terms import Context
from pinnbio.networks.trainer import Trainer
from pinnbio.problem.equations import Equations
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe
from pinnbio.shapes import GRID_TIMES, Floats
from pinnbio.solver.curves import Curves, predicted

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


def trainer_for(
    jobs: Sequence[Job], recipe: Recipe, loss: Mapping[str, float], pilots: Mapping[Problem, Floats], like: torch.Tensor
) -> Trainer:
    model = jobs[0].seen.model
    surrogate = Surrogate(jobs[0].equations, [job.seen for job in jobs], recipe, [job.frame for job in jobs], like)
    along = [1 + model.condition(str(term.condition)) for term in recipe.terms.values() if term.kind == "gradient"]
    batch = Batch([job.seen for job in jobs], surrogate, along[0] if along else None)
    objective = Objective(Context(batch, recipe, pilots), loss, len(jobs[0].start))
    return Trainer(objective, [job.seed for job in jobs], np.array([job.start for job in jobs]))


def train_all(
    jobs: Sequence[Job],
    recipe: Recipe,
    loss: Mapping[str, float],
    pilots: Mapping[Problem, Floats],
    run: Run,
) -> list[Member]:
    def size(job: Job) -> int:
        points, experiments = len(job.seen.data), len(job.seen.data.experiments)
        for term in recipe.terms.values():
            rows = {"random": term.points, "even": term.points * experiments, "data": len(job.seen.data)}[term.at]
            points += 2 * rows * (term.kind == "physics")
        points += 2 * GRID_TIMES * experiments * any(term.state for term in recipe.terms.values())
        return 4 * recipe.width * recipe.depth * (points + 3 * recipe.width)

    members: dict[Job, Member] = {}
    device, checkpoints = choose_device(run.settings.device), run.checkpoints
    alike = batches(jobs, lambda job: (job.equations, len(job.seen.data.experiments), len(job.start)), size, device)
    for rank, batch in enumerate(alike):
        trainer, key = trainer_for(batch, recipe, loss, pilots, torch.empty(0, device=device)), f"{run.name}-{rank}"
        if state := checkpoints.load(key):
            trainer.restore(state)
        for share in trainer.run():
            run.advance(share * len(batch) / len(jobs))
            checkpoints.save(key, trainer.state, final=False)
        checkpoints.save(key, trainer.state)
        flat, snapshots = trainer.flat.cpu(), trainer.snapshots()
        endings, histories = trainer.monitor.ending.tolist(), trainer.histories(list(batch[0].seen.model.parameters))
        for place, job in enumerate(batch):
            earlier = {epoch: values[place] for epoch, values in snapshots.items()}
            members[job] = _member(
                job, recipe, flat[place].clone(), earlier, ENDINGS[endings[place]], *histories[place]
            )
    return [members[job] for job in jobs]


class _Trained:
    """One job's network, as a function of its flat vector. It is evaluated in float64 on the CPU."""

    def __init__(self, job: Job, recipe: Recipe) -> None:
        like = torch.empty(0, dtype=torch.float64)
        self._job, self.surrogate = job, Surrogate(job.equations, [job.seen], recipe, [job.frame], like)

    def parameters(self, flat: torch.Tensor) -> Floats:
        q = flat[self.surrogate.architecture.size :][: len(self._job.start)].double().numpy()
        return self._job.seen.space.values(q) if len(q) else q

    def curves(self, flat: torch.Tensor, dropout: float = 0.0, draw: int = 0) -> Curves:
        def network(time: Floats, setting: Floats) -> Floats:
            values, architecture = flat.double()[None], self.surrogate.architecture
            if dropout:
                random = np.random.default_rng([self._job.seed, 4, draw]).random((1, sum(architecture.sizes[1:-1])))
                values = values * architecture.dropout(torch.as_tensor(random), dropout, values)
            p, places = torch.as_tensor(self.parameters(flat)), torch.as_tensor(np.c_[time, setting].T[:, None])
            outputs = self.surrogate.evaluate(values, p[:, None, None], places)
            curves = np.full((len(time), len(self._job.problem.model.variables)), np.nan)
            curves[:, -len(outputs) :] = outputs[:, 0].T.numpy()
            return curves

        return network


def _member(
    job: Job,
    recipe: Recipe,
    flat: torch.Tensor,
    earlier: Mapping[int, torch.Tensor],
    ending: str,
    history: dict[str, Floats],
    trace: dict[str, Floats],
) -> Member:
    problem, data, epochs = job.problem, job.problem.data, len(history["total"]) - recipe.lbfgs
    if ending == "diverged" or not flat.isfinite().all():
        return Member(problem, job.seed, "diverged", f"the loss was not finite in epoch {epochs}", history=history)
    trained = _Trained(job, recipe)
    network = trained.curves(flat)
    score = problem.noise.score(predicted(problem, network, data))
    weights = {
        f"{kind}_{depth}": part[0].numpy()
        for depth, layer in enumerate(trained.surrogate.architecture.layers(flat[None]))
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
        snapshots={epoch: trained.curves(values) for epoch, values in earlier.items()},
        thinned=[trained.curves(flat, recipe.dropout, draw) for draw in range(DROPOUT_PASSES if recipe.dropout else 0)],
        weights={**weights, **vars(job.frame)},
    )
