"""Whole commands: wall time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

COMMANDS: tuple[list[str], ...] = ([], *([f"model={name}"] for name in ("tumor", "gene", "sir", "amino_acid")))
BARE = ["report=false", "intervals=none"]


def _measure(arguments: list[str]) -> tuple[float, float]:
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, arguments)
    return time.perf_counter() - began, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def measure(command: list[str], folder: str | None = None, device: str = "cpu") -> tuple[float, float]:
    """Seconds, and the gigabytes of its largest process."""
    with tempfile.TemporaryDirectory() as scratch:
        return _measure(["-m", "pinnbio.train", *command, f"device={device}", f"hydra.run.dir={folder or scratch}"])


def run() -> Iterator[str]:
    yield f"import torch: {min(_measure(['-c', 'import torch'])[0] for _ in range(3)):.2f} s"
    for command in COMMANDS:
        (seconds, memory), bare = measure(command), measure([*command, *BARE])[0]
        yield f"{' '.join(['pinnbio', *command])}: {seconds:.1f} s, {memory:.2f} GB; {bare:.1f} s with {' '.join(BARE)}"
