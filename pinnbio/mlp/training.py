"""Trains any recipe's MLPs with torch, on the CPU or a GPU."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from pinnbio.device import TORCH_CPU, choose_device
from pinnbio.mlp.batch import Batch
from pinnbio.mlp.doses import timed_by_conditions
from pinnbio.mlp.jobs import NetworkJob, member_of, train_in_batches
from pinnbio.mlp.kernels.rules import ENDINGS
from pinnbio.mlp.loss import RecipeLoss
from pinnbio.mlp.network import dropout_factors
from pinnbio.mlp.randomness import Purpose, generator
from pinnbio.mlp.surrogate import Surrogate
from pinnbio.mlp.trainer import Trainer
from pinnbio.ode.curves import Curves
from pinnbio.optimize.member import Member, Run, Saved
from pinnbio.problem.problem import Problem
from pinnbio.recipe import Recipe
from pinnbio.shapes import Floats, distinct_rows

DROPOUT_PASSES = 100  # for each member's band, which leaves a few curves beyond either of its 95% limits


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
    """Train the jobs on the run's device, and return their members in order."""
    device = choose_device(run.settings.device, on_cpu=TORCH_CPU)

    def train(batch: list[NetworkJob], key: str) -> list[Saved]:
        trainer = trainer_for(batch, recipe, pilots, device.put(np.empty(0, dtype=np.float32)))
        with run.checkpoints.within("epochs") as checkpoints:
            state = checkpoints.load(key)
            if state:
                trainer.restore(state)
            for share in trainer.run():
                run.advance(share * len(batch) / len(jobs))
                checkpoints.save(key, trainer.state, final=False)
        return _outcomes(trainer)

    outcomes = train_in_batches(jobs, recipe, run, device, train)
    return [member_of(job, recipe, _Network(job, recipe), outcome) for job, outcome in zip(jobs, outcomes, strict=True)]


class _Network:
    """A `Network` of any recipe."""

    def __init__(self, job: NetworkJob, recipe: Recipe) -> None:
        self._job = job
        self._recipe = recipe
        self._surrogate = self._surrogate_for(None)
        self.architecture = self._surrogate.architecture

    def _surrogate_for(self, experiments: Floats | None) -> Surrogate:
        job = self._job
        like = torch.empty(0, dtype=torch.float64)
        return Surrogate(job.equations, [job.seen], self._recipe, [job.scaling], like, experiments)

    def thinned(self, flat: np.ndarray) -> list[Curves]:
        passes = DROPOUT_PASSES if self._recipe.dropout else 0
        return [self.curves(flat, number) for number in range(passes)]

    def curves(self, flat: np.ndarray, dropout_pass: int | None = None) -> Curves:
        """Return the network's curves, whole or in one pass with dropout."""

        def evaluate(time: Floats, conditions: Floats) -> Floats:
            values = torch.tensor(flat[None], dtype=torch.float64)
            if dropout_pass is not None:
                random = generator(self._job.seed, Purpose.DROPOUT_BANDS, dropout_pass)
                numbers = torch.as_tensor(random.random((1, self.architecture.hidden_neurons)))
                values = values * dropout_factors(self.architecture, numbers, self._recipe.dropout, values)
            p = torch.as_tensor(self._job.parameters(self.architecture, flat))[:, None, None]
            places = torch.as_tensor(np.column_stack([time, conditions]).T[:, None])
            surrogate = self._surrogate
            if timed_by_conditions(self._job.equations):  # An experiment that it never saw has dose times of its own.
                surrogate = self._surrogate_for(distinct_rows(conditions)[0])
            outputs = surrogate.evaluate(values, p, places)
            curves = np.full((len(time), len(self._job.problem.model.variables)), np.nan)
            curves[:, -len(outputs) :] = outputs[:, 0].T.numpy()
            return curves

        return evaluate
