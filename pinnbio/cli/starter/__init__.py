"""`pinnbio init`: a commented model file and a simulated table, for a user to edit."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from pinnbio.errors import InputError, command_to_type


def write_starter(typed: Sequence[str]) -> None:
    """Copy the two files into the folder that was typed after `init`, or into the current one."""
    if len(typed) > 1 or any("=" in word or word.startswith("-") for word in typed):
        raise InputError("init takes at most a folder's name, as in: pinnbio init my_study")
    folder = Path(*typed).expanduser()
    model = folder / "model.yaml"
    data = folder / "data.csv"
    for path in (model, data):
        if path.exists():
            raise InputError(
                f"'{path}' exists, and init never overwrites anything. Name a new folder: pinnbio init my_study"
            )
    folder.mkdir(parents=True, exist_ok=True)
    for path in (model, data):
        path.write_bytes(files(__name__).joinpath(path.name).read_bytes())
    command = command_to_type(model=model, data=data)
    print(f"Wrote a model to edit, and a simulated table to replace with yours. To fit them:\n\n  {command}")
