"""What a Python process and its workers cost."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

PROJECT = Path(__file__).parents[2]
RELEASE = "dcb28a0"  # the commit of 0.2.0
BARE = ["report=false", "intervals=none"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PINNBIO_WORKERS"), "1")
WATCH_EVERY = 0.25  # seconds between two looks at the memory, which take a few milliseconds each


@dataclass(frozen=True)
class Cost:
    seconds: float  # on the clock
    cpu_seconds: float
    gigabytes: float  # at the peak


def _peak_memory(process: psutil.Process) -> float:
    """Return the most gigabytes that a process and its workers hold. On Linux, memory that they share counts once."""
    peak = 0
    with suppress(psutil.Error):
        while True:
            time.sleep(WATCH_EVERY)
            family = [process, *process.children(recursive=True)]
            with suppress(psutil.Error):
                usages = [member.memory_full_info() for member in family]
                peak = max(peak, sum(getattr(usage, "pss", usage.rss) for usage in usages))
    return peak / 2**30


def _cpu_seconds_of_children() -> float:
    used = os.times()
    return used.children_user + used.children_system


def python_cost(arguments: Sequence[str], tree: Path = PROJECT) -> Cost:
    """Run Python with these arguments in the folder `tree`, whose `pinnbio` it then imports."""
    compileall.compile_dir(tree / "pinnbio", quiet=1)  # as installing does, even if Python writes no bytecode
    cpu_before = _cpu_seconds_of_children()
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], cwd=tree, stdout=subprocess.DEVNULL)
    with ThreadPoolExecutor() as watcher:
        peak = watcher.submit(_peak_memory, psutil.Process(child.pid))
        if child.wait():
            raise subprocess.CalledProcessError(child.returncode, arguments)
        seconds = time.perf_counter() - began
        return Cost(seconds, _cpu_seconds_of_children() - cpu_before, peak.result())


def command_cost(command: Sequence[str], folder: Path | None = None, device: str = "cpu", tree: Path = PROJECT) -> Cost:
    """Run `pinnbio` with these arguments. Its results are kept only if a `folder` is given."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [*command, f"device={device}", f"hydra.run.dir={folder or scratch}"]
        return python_cost(["-m", "pinnbio.train", *arguments], tree)


def last_line(command: Sequence[object], tree: Path = PROJECT, **environment: str) -> str:
    """Run a command on one thread, and return the last line that it prints."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=tree,
        env=os.environ | ONE_THREAD | environment,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return done.stdout.splitlines()[-1]


def pypesto_line(arguments: Sequence[object]) -> str:
    """Run the Python of pyPESTO's environment with these arguments, and return the last line that it prints."""
    python = Path(os.environ["PINNBIO_PYPESTO_PYTHON"]).absolute()
    return last_line([python, *arguments], PATH=f"{python.parent}{os.pathsep}{os.environ['PATH']}")


def export_release(scratch: Path) -> Path:
    """Return a folder with release 0.2.0, from the git history."""
    archive = scratch / "release.zip"
    subprocess.run(["git", "archive", "-o", archive, RELEASE, "pinnbio", "conf"], cwd=PROJECT, check=True)
    tree = scratch / "release"
    shutil.unpack_archive(archive, tree)
    # That release cannot read a table if pandas finds pyarrow.
    (tree / "pyarrow.py").write_text("raise ImportError")
    return tree
