"""The renin SW sweep with LODO on every member: 150 networks as one batch, for 1,400 epochs on a GPU or 50 on a CPU."""

import time
from collections.abc import Iterator

import torch

from pinnbio import Problem, Settings, configure
from pinnbio.analysis.lodo import Folds
from pinnbio.methods.paper import prepare
from pinnbio.mlp.training import train_all
from pinnbio.optimize.member import Run
from scripts.bench.throughput import NO_STOPPING


def run() -> Iterator[str]:
    device, epochs = ("cuda", 1400) if torch.cuda.is_available() else ("cpu", 50)
    own: dict[Problem, Settings] = {}
    for weight in (0.2, 0.3, 0.5):
        given = ["method=paper", f"loss.synthetic={weight}", f"paper.epochs={epochs}", f"device={device}"]
        problem, settings = configure(*given, *NO_STOPPING)
        own |= dict.fromkeys([problem, *Folds(problem, "dex").problems(solved=False)], settings)
    sweep = Run(settings, own=own)
    jobs, pilots = prepare(list(own), sweep)
    began = time.perf_counter()
    train_all(jobs, settings.paper, pilots, sweep)
    yield f"{device}: {len(jobs)} networks, {epochs} epochs, {time.perf_counter() - began:.1f} s of training"
