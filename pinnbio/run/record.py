"""run.json, and the rule that no run overwrites anything."""

import hashlib
import json
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinnbio import __version__
from pinnbio.errors import InputError

if TYPE_CHECKING:
    from pinnbio.problem.problem import Problem

FORMAT = 1
LIBRARIES = ("torch", "numpy", "scipy", "sympy", "pandas", "numba")
CHECKPOINTS = "checkpoints"
FINISHED = ("complete", "no_answer", "shard_complete")


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Another path to write to, which takes this one's place once it is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    with written_whole(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def _used(folder: Path) -> InputError:
    return InputError(f"'{folder}' is not empty, and a run never overwrites anything. Choose a new hydra.run.dir.")


def refuse_used_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise _used(folder)


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = dict(json.loads((folder / "run.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        inner = sorted(path.parent.name for path in folder.glob("*/run.json"))
        advice = f"Name one of those in it, such as '{inner[-1]}'." if inner else "Check the path."
        raise InputError(f"'{folder}' is not a run's folder: it has no readable run.json. {advice}") from None
    if record.get("format") != FORMAT:
        raise InputError(
            f"'{folder}' has the format {record.get('format')}, and this release reads {FORMAT}. Upgrade pinnbio."
        )
    return record


class RunRecord:
    def __init__(self, folder: Path, resuming: bool = False, entries: Mapping[str, Any] | None = None) -> None:
        self.folder, self.resuming = folder, resuming and (folder / "run.json").exists()
        self._entries: dict[str, Any] = read_record(folder) if self.resuming else {"format": FORMAT, **(entries or {})}
        if not resuming:
            refuse_used_folder(folder)

    @property
    def status(self) -> str | None:
        return self._entries.get("status")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The system frees the lock of a process that is killed."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / ".lock", timeout=5 * self.resuming)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"A run is still writing to '{self.folder}'. Wait for it, or stop it.") from None
        try:
            yield
        finally:
            lock.release()
            with suppress(OSError):
                (self.folder / ".lock").unlink()

    @contextmanager
    def claimed(self, task: str, problem: "Problem | None") -> Iterator[None]:
        """Take the folder, ahead of any other process, and record an end that `finish` did not."""
        digest = problem and hashlib.sha256(problem.table.content).hexdigest()
        versions = {"pinnbio": __version__, "python": platform.python_version(), **{n: version(n) for n in LIBRARIES}}
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._locked():
            if not self.resuming and (self.folder / "run.json").exists():
                raise _used(self.folder)
            if self._entries.get("data_sha256", digest) != digest:
                raise InputError(f"The table in '{self.folder}' has changed since the run began. Start a new run.")
            for path in self.folder.glob(".*.partial"):  # left by a kill
                path.unlink()
            self._entries.pop("error", None)
            started = self._entries.get("started", datetime.now().astimezone().isoformat(timespec="seconds"))
            simulated = bool(problem and problem.simulated)
            self.finish(
                "running", task=task, started=started, versions=versions, data_sha256=digest, simulated=simulated
            )
            try:
                yield
            except BaseException as error:
                self.finish("failed" if isinstance(error, Exception) else "interrupted", error=str(error))
                raise

    def finish(self, status: str, **entries: Any) -> None:
        self._entries |= {"status": status, **entries}
        write_file(self.folder / "run.json", json.dumps(self._entries, indent=2, ensure_ascii=False) + "\n")
