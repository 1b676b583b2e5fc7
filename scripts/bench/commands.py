"""Whole commands: wall time and peak memory."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

COMMANDS: tuple[list[str], ...] = ([], *([f"model={name}"] for name in ("tumor", "gene", "sir", "amino_acid")))
BARE = ["report=false", "intervals=none"]


def _peak(process: psutil.Process) -> float:
    """In gigabytes, over it and its workers, until it ends. On Linux, memory that they share counts once."""
    peak = 0
    with suppress(psutil.Error):
        while True:
            time.sleep(0.25)
            family = [process, *process.children(recursive=True)]
            with suppress(psutil.Error):
                peak = max(peak, sum(getattr(own := one.memory_full_info(), "pss", own.rss) for one in family))
    return peak / 2**30


def _measure(arguments: list[str]) -> tuple[float, float]:
    began, child = time.perf_counter(), subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    with ThreadPoolExecutor() as watcher:
        peak = watcher.submit(_peak, psutil.Process(child.pid))
        if child.wait():
            raise subprocess.CalledProcessError(child.returncode, arguments)
        return time.perf_counter() - began, peak.result()


def measure(command: list[str], folder: str | None = None, device: str = "cpu") -> tuple[float, float]:
    """Seconds and gigabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        return _measure(["-m", "pinnbio.train", *command, f"device={device}", f"hydra.run.dir={folder or scratch}"])


def run() -> Iterator[str]:
    pairs = [(_measure(["-c", "import torch"])[0], measure(["model=sir", *BARE], device="auto")[0]) for _ in range(7)]
    theirs, ours = map(statistics.median, zip(*pairs, strict=True))
    yield f"pinnbio model=sir {' '.join(BARE)}: {ours:.2f} s; import torch: {theirs:.2f} s; {ours / theirs:.2f} times"
    for command in COMMANDS:
        (seconds, memory), bare = measure(command), measure([*command, *BARE])[0]
        yield f"{' '.join(['pinnbio', *command])}: {seconds:.1f} s, {memory:.2f} GB; {bare:.1f} s with {' '.join(BARE)}"
