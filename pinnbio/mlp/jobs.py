"""What `paper` and `nn` share: training MLPs in batches, and turning each into a member."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

import numpy as np
import torch

from pinnbio.device import TORCH_CPU, batches, choose_device, halving
from pinnbio.mlp.batch import Batch
from pinnbio.mlp.doses import timed_by_conditions
from pinnbio.mlp.loss import RecipeLoss
from pinnbio.mlp.monitor import ENDINGS
from pinnbio.mlp.randomness import Purpose, generator
from pinnbio.mlp.surrogate import Scaling, Surrogate
from pinnbio.mlp.trainer import Trainer
from pinnbio.model.equations import Equations
from pinnbio.ode.curves import Curves, predicted
from pinnbio.optimize.member import Member, Run, Saved
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe
from pinnbio.shapes import GRID_TIMES, Floats, distinct_rows

DROPOUT_PASSES = 100  # for each member's band, which leaves a few curves beyond either of its 95% limits
FLOAT_BYTES = 4


@dataclass(frozen=True, eq=False)
class NetworkJob:
    """One network to train."""

    problem: Problem
    seen: Problem  # the problem as the recipe observes it
    equations: Equations
    seed: int
    start: Floats  # the coordinates of the ODE parameters, if it has any
    scaling: Scaling
    term_weights: Mapping[str, float] = field(default_factory=dict)

    @property
    def shape(self) -> Hashable:
        """What networks must share to train in one batch."""
        return self.equations, len(self.seen.data.experiments), len(self.start)

    def memory(self, recipe: Recipe) -> int:
        """Estimate the bytes that its hidden layers take in training: a row for each value and tangent, and weights."""
        measurements = len(self.seen.data)
        experiments = len(self.seen.data.experiments)
        rows = measurements
        for term in recipe.terms.values():
            if term.kind == "physics":
                points = {"random": term.points, "even": term.points * experiments, "data": measurements}
                rows += 2 * points[term.at]
        if any(term.state for term in recipe.terms.values()):
            rows += 2 * GRID_TIMES * experiments
        return FLOAT_BYTES * recipe.width * recipe.depth * (rows + 3 * recipe.width)


def trainer_for(
    jobs: Sequence[NetworkJob], recipe: Recipe, pilots: Mapping[Problem, Floats], like: torch.Tensor
) -> Trainer:
    """Set up the training of jobs that have one shape, with the precision and the device of `like`."""
    problems = [job.seen for job in jobs]
    surrogate = Surrogate(jobs[0].equations, problems, recipe, [job.scaling for job in jobs], like)
    batch = Batch(problems, surrogate, recipe, pilots)
    loss = RecipeLoss(batch, [job.term_weights for job in jobs], len(jobs[0].start))
    return Trainer(loss, [job.seed for job in jobs], np.array([job.start for job in jobs]))


def _outcomes(trainer: Trainer) -> list[Saved]:
    """Return what each member's training found, as plain values that a checkpoint can hold."""
    flat = trainer.flat.cpu().numpy()
    snapshots = trainer.snapshots()
    endings = trainer.monitor.ending.tolist()
    return [
        {
            "flat": flat[member].copy(),
            "earlier": [(epoch, values[member].numpy()) for epoch, values in snapshots.items()],
            "ending": ENDINGS[endings[member]],
            "history": history,
            "trace": trace,
        }
        for member, (history, trace) in enumerate(trainer.histories())
    ]


def train_all(jobs: Sequence[NetworkJob], recipe: Recipe, pilots: Mapping[Problem, Floats], run: Run) -> list[Member]:
    """Train the jobs in as few batches as fit on the run's device, and return their members in order."""
    device = choose_device(run.settings.device, on_cpu=TORCH_CPU)
    alike = list(batches(jobs, lambda job: job.shape, lambda job: job.memory(recipe), device.budget))
    ordered = [job for batch in alike for job in batch]

    def train(places: Sequence[int]) -> list[Saved]:
        batch = [ordered[place] for place in places]
        trainer = trainer_for(batch, recipe, pilots, device.put(np.empty(0, dtype=np.float32)))
        key = f"{run.name}-{places[0]}-{len(places)}"
        with run.checkpoints.within("epochs") as checkpoints:
            state = checkpoints.load(key)
            if state:
                trainer.restore(state)
            for share in trainer.run():
                run.advance(share * len(batch) / len(jobs))
                checkpoints.save(key, trainer.state, final=False)
        return _outcomes(trainer)

    batch_ends = list(accumulate(map(len, alike)))
    outcomes = list(run.checkpoints.through(run.name, batch_ends, partial(halving, device, train)))
    outcome_of = dict(zip(ordered, outcomes, strict=True))
    return [_member(job, recipe, outcome_of[job]) for job in jobs]


class _Network:
    """One job's network, as a function of its flat vector. It is evaluated in float64 on the CPU."""

    def __init__(self, job: NetworkJob, recipe: Recipe) -> None:
        self._job = job
        self._recipe = recipe
        self._surrogate = self._surrogate_for(None)
        self._architecture = self._surrogate.architecture

    def _surrogate_for(self, experiments: Floats | None) -> Surrogate:
        job = self._job
        like = torch.empty(0, dtype=torch.float64)
        return Surrogate(job.equations, [job.seen], self._recipe, [job.scaling], like, experiments)

    def parameters(self, flat: np.ndarray) -> Floats:
        """Return the values of the ODE parameters, if it has any."""
        first = self._architecture.size
        q = flat[first : first + len(self._job.start)].astype(float)
        return self._job.seen.space.values(q) if len(q) else q

    def weights(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Return the layers' weights and biases and the scaling, by name."""
        arrays = {}
        for depth, (weights, biases) in enumerate(self._architecture.layers(torch.tensor(flat[None]))):
            arrays[f"weight_{depth}"] = weights[0].numpy()
            arrays[f"bias_{depth}"] = biases[0].numpy()
        return arrays | vars(self._job.scaling)

    def curves(self, flat: np.ndarray, dropout_pass: int | None = None) -> Curves:
        """Return the network's curves, whole or in one pass with dropout. States that it lacks are NaN."""

        def evaluate(time: Floats, conditions: Floats) -> Floats:
            values = torch.tensor(flat[None], dtype=torch.float64)
            if dropout_pass is not None:
                random = generator(self._job.seed, Purpose.DROPOUT_BANDS, dropout_pass)
                numbers = torch.as_tensor(random.random((1, self._architecture.hidden_neurons)))
                values = values * self._architecture.dropout(numbers, self._recipe.dropout, values)
            p = torch.as_tensor(self.parameters(flat))[:, None, None]
            places = torch.as_tensor(np.column_stack([time, conditions]).T[:, None])
            surrogate = self._surrogate
            if timed_by_conditions(self._job.equations):  # An experiment that it never saw has dose times of its own.
                surrogate = self._surrogate_for(distinct_rows(conditions)[0])
            outputs = surrogate.evaluate(values, p, places)
            curves = np.full((len(time), len(self._job.problem.model.variables)), np.nan)
            curves[:, -len(outputs) :] = outputs[:, 0].T.numpy()
            return curves

        return evaluate


def _member(job: NetworkJob, recipe: Recipe, outcome: Saved) -> Member:
    problem = job.problem
    flat = outcome["flat"]
    ending = outcome["ending"]
    history = outcome["history"]
    epochs = len(history["total"]) - recipe.lbfgs
    if ending == "diverged" or not np.isfinite(flat).all():
        return Member(problem, job.seed, "diverged", f"the loss was not finite in epoch {epochs}", history=history)
    network = _Network(job, recipe)
    curves = network.curves(flat)
    score = problem.noise.score(predicted(problem, curves, problem.data))
    dropout_passes = DROPOUT_PASSES if recipe.dropout else 0
    return Member(
        problem,
        job.seed,
        status="ok",
        detail="" if ending == "completed" else f"stopped in epoch {epochs}: {ending}",
        parameters=problem.adopt(job.seen, network.parameters(flat)) if len(job.start) else None,
        score=score,
        value=score.nll,
        network=curves,
        seen=job.seen,
        history=history,
        trace=outcome["trace"],
        snapshots={epoch: network.curves(values) for epoch, values in outcome["earlier"]},
        thinned=[network.curves(flat, number) for number in range(dropout_passes)],
        weights=network.weights(flat),
    )
