"""Whole commands: wall time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

COMMANDS: tuple[list[str], ...] = ([], ["model=sir"], ["model=sir", "report=false", "intervals=none"])


def _measure(arguments: list[str]) -> tuple[float, float]:
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, arguments)
    return time.perf_counter() - began, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def run() -> Iterator[str]:
    baseline = min(_measure(["-c", "import torch"])[0] for _ in range(3))
    yield f"import torch: {baseline:.2f} s"
    for command in COMMANDS:
        with tempfile.TemporaryDirectory() as folder:
            seconds, memory = _measure(["-m", "pinnbio.train", *command, "device=cpu", f"hydra.run.dir={folder}"])
        name = " ".join(["pinnbio", *command])
        yield f"{name}: {seconds:.1f} s ({seconds / baseline:.1f} times that), {memory:.2f} GB"
