"""run.json, and the rule that no run overwrites anything."""

import hashlib
import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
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


def write_file(path: Path, content: bytes | str) -> None:
    """Write a file whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)


def _used(folder: Path) -> InputError:
    return InputError(f"'{folder}' is not empty, and a run never overwrites anything. Choose a new hydra.run.dir.")


def refuse_used_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise _used(folder)


class RunRecord:
    def __init__(self, folder: Path) -> None:
        refuse_used_folder(folder)
        self._path = folder / "run.json"
        self._entries: dict[str, Any] = {"format": FORMAT}

    @contextmanager
    def claimed(self, task: str, problem: "Problem | None") -> Iterator[None]:
        """Take the folder, ahead of any other process, and record an end that `finish` did not."""
        try:
            self._path.touch(exist_ok=False)
        except FileExistsError:
            raise _used(self._path.parent) from None
        self.finish(
            "running",
            task=task,
            started=datetime.now().astimezone().isoformat(timespec="seconds"),
            versions={
                "pinnbio": __version__,
                "python": platform.python_version(),
                **{n: version(n) for n in LIBRARIES},
            },
            data_sha256=problem and hashlib.sha256(problem.table.content).hexdigest(),
            simulated=bool(problem and problem.simulated),
        )
        try:
            yield
        except BaseException as error:
            self.finish("interrupted" if isinstance(error, KeyboardInterrupt) else "failed", error=str(error))
            raise

    def finish(self, status: str, **entries: Any) -> None:
        self._entries |= {"status": status, **entries}
        write_file(self._path, json.dumps(self._entries, indent=2, ensure_ascii=False) + "\n")
