"""A commented model file and a simulated table, for a user to edit."""

import shlex
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from pinnbio.errors import InputError

NAMES = ("model.yaml", "data.csv")


def write_starter(typed: Sequence[str]) -> None:
    if len(typed) > 1 or any("=" in word or word.startswith("-") for word in typed):
        raise InputError("init takes at most a folder's name, as in: pinnbio init my_study")
    folder = Path(*typed).expanduser()
    for path in filter(Path.exists, (folder / name for name in NAMES)):
        raise InputError(
            f"'{path}' exists, and init never overwrites anything. Name a new folder: pinnbio init my_study"
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        (folder / name).write_bytes(files(__name__).joinpath(name).read_bytes())
    command = shlex.join(["pinnbio", f"model={folder / NAMES[0]}", f"data={folder / NAMES[1]}"])
    print(f"Wrote a model to edit, and a simulated table to replace with yours. To fit them:\n\n  {command}")
