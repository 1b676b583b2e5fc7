"""The paper method against a plain PyTorch loop, per member and epoch."""

import statistics
import time
from collections.abc import Callable, Iterator

import torch

from pinnbio import configure
from pinnbio.methods.paper import prepare
from pinnbio.mlp.training import train_all
from pinnbio.optimize.member import Run
from scripts.bench.plain_renin import PlainRenin

ROUNDS = 3
NO_STOPPING = [f"paper.stopping.{rule}={10**6}" for rule in ("implausible", "degraded")]


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def _compare(device: str, members: int, epochs: int) -> str:
    """Time both. Ours is timed whole: set-up, graph capture, gates in every epoch and collecting the results."""
    problem, settings = configure("method=paper", f"seeds={members}", f"paper.epochs={epochs}", *NO_STOPPING)
    jobs, pilots = prepare([problem], Run(settings))
    plain = PlainRenin(torch.tensor(pilots[jobs[0].seen][..., 0], dtype=torch.float32, device=device))

    def loop() -> None:
        for epoch in range(100):
            plain.epoch(epoch)

    def batched() -> None:
        train_all(jobs, settings.paper, pilots, Run(settings.model_copy(update={"device": device})))

    loop()
    rounds = [(_seconds(loop) / 100, _seconds(batched) / (members * epochs)) for _ in range(ROUNDS)]
    theirs, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    return (
        f"{device}, {members} members: {1e3 * ours:.3g} ms per member and epoch, "
        f"plain loop {1e3 * theirs:.3g} ms, ratio {theirs / ours:.3g}"
    )


def run() -> Iterator[str]:
    yield _compare("cpu", 10, 150)
    if torch.cuda.is_available():
        yield from (_compare("cuda", members, 1400) for members in (10, 150))
    else:
        yield "cuda: not run, no GPU"
