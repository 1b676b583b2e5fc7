"""The options of Hydra's config groups: the built-in ones, and users' files stored beside them."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore

from pinnbio.configuration import CONF, is_petab_problem, refuse_bare_sbml
from pinnbio.configuration.grammar import inert
from pinnbio.errors import InputError, suggest
from pinnbio.model.spec import model_in_file
from pinnbio.user_files import read_yaml

TOP_LEVEL = "_global_"  # Hydra's package for an option whose keys are those of the whole config


def options(group: str) -> list[str]:
    """Return the names of a group's built-in options."""
    folder = CONF / group
    return sorted(path.relative_to(folder).with_suffix("").as_posix() for path in folder.rglob("*.yaml"))


def is_file_name(value: str) -> bool:
    """Tell whether a typed model or experiment is a user's file, and not a built-in option."""
    return value.lower().endswith((".yaml", ".yml"))


def built_in(group: str, value: str) -> str:
    """Return the name of a built-in option, or refuse one that does not exist."""
    known = options(group)
    if value in known or (value == "null" and group in ("sweep", "experiment")):
        return value
    if "," in value:
        advice = f"Add -m to run once for each of {value}."
    elif group in ("model", "experiment"):
        advice = f"{suggest(value, known)} A file of your own must end in .yaml."
    else:
        advice = suggest(value, known)
    raise InputError(f"There is no {group} '{value}'. {advice}")


class OptionStore:
    """The options that one command adds to Hydra's own.

    Each gets a made-up name, because under its own name a user's sir.yaml would lose to the built-in one.
    """

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}  # by made-up name: what the user typed
        self._contents: dict[str, Mapping[str, Any]] = {}

    def add(self, group: str, label: str, content: Mapping[str, Any], package: str = TOP_LEVEL) -> str:
        """Store an option whose keys go under `package`, and return its name."""
        name = "file_" + hashlib.sha256(f"{label}{content}".encode()).hexdigest()[:12]
        ConfigStore.instance().store(name, inert(content), group, package)
        self.labels[name] = label
        self._contents[name] = content
        return name

    def content(self, group: str, name: str) -> Mapping[str, Any]:
        """Return the keys and values of a stored or a built-in option."""
        if name in self._contents:
            return self._contents[name]
        return read_yaml(CONF / group / f"{name}.yaml")

    def model(self, value: str) -> str:
        """Return the option for a typed model: a built-in one, a model file or a PEtab problem."""
        refuse_bare_sbml(Path(value))
        if not is_file_name(value):
            return built_in("model", value)
        path = Path(value).expanduser()
        content = read_yaml(path)
        if is_petab_problem(content):
            return self._petab_problem(path)
        return self.own_model(content, path)

    def own_model(self, content: Mapping[str, Any], path: Path) -> str:
        """Return the option for a model that stands in this model file or experiment file."""
        spec = model_in_file(content, path)
        return self.add("model", str(path), spec.model_dump(exclude_unset=True), package="model")

    def _petab_problem(self, path: Path) -> str:
        """Store a PEtab problem's model. Like a built-in model, it brings a study of the same name."""
        from pinnbio.problem.petab.problem import converted_model

        name = self.add("model", str(path), converted_model(path).model_dump(exclude_unset=True), package="model")
        study = read_yaml(CONF / "study" / "petab.yaml") | {"petab": str(path)}
        ConfigStore.instance().store(name, inert(study), "study", TOP_LEVEL)
        return name

    def no_model(self) -> str:
        """Return an empty model, to use in place of the default one, whose study would bring its own settings."""
        return self.add("model", "none", {}, package="model")

    def compared(self, values: Sequence[str]) -> str:
        """Store the typed models as one option of the group `compared`. Each goes by its stem, if that is its own."""
        stems = [Path(value).stem for value in values]
        models = {}
        for value, stem in zip(values, stems, strict=True):
            name = stem if stems.count(stem) == 1 else value
            models[name] = {**self.content("model", self.model(value)), "name": name}
        return self.add("compared", "models", {"models": models})
