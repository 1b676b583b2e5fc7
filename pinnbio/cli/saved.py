"""The config that a run saved in its folder, and telling whether two folders hold the same fit."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any

from pinnbio.configuration.config import Config
from pinnbio.data.settings import with_rules_of_its_release
from pinnbio.errors import InputError
from pinnbio.user_files import read_bytes, read_yaml

FILE_KEYS = ("data", "starts")  # the settings that name a file of which the run keeps a copy


def saved_config(folder: Path) -> Config:
    """Read a run's own config. Whatever paths it holds, the run's files are taken from its folder."""
    path = folder / "config.yaml"
    if not path.exists():
        raise InputError(f"The run in '{folder}' stopped before it had saved its settings. Start it again.")
    given = with_rules_of_its_release(read_yaml(path)) | {"bundled": None, "petab": None}
    if not given.get("run"):
        for key in FILE_KEYS:
            if given.get(key):
                given[key] = str(folder / Path(str(given[key])).name)
    given["model"] = read_yaml(folder / "model.yaml") if given.get("model") else None
    return Config.parse(given, str(path))


def identity(folder: Path) -> dict[str, Any]:
    """Return all that decides the numbers of the fit in this folder, with each file as the hash of its content."""
    config = saved_config(folder)
    settings = config.model_dump(mode="json", exclude={"shard", "device", "report", "figures"})
    for key in FILE_KEYS:
        path = getattr(config, key)
        if path:
            settings[key] = sha256(read_bytes(Path(path))).hexdigest()
    return settings


def digest(identities: object) -> str:
    """Return a short hash of some runs' identities, to name a folder by."""
    return sha256(json.dumps(identities).encode()).hexdigest()[:16]
