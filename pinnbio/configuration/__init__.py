"""From typed arguments or Python's keywords to a validated config, which gives a problem and its settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pinnbio.errors import InputError


def _conf_folder() -> Path:
    """Return the folder of Hydra's configs, which lies inside an installed package and beside a checked-out one."""
    package = Path(__file__).resolve().parents[1]
    if (package / "conf").is_dir():
        return package / "conf"
    return package.parent / "conf"


CONF = _conf_folder()


def is_petab_problem(content: Mapping[str, Any]) -> bool:
    """Tell whether a YAML file's content is a PEtab problem, and not a model."""
    return "format_version" in content


def refuse_bare_sbml(path: Path) -> None:
    """Refuse an SBML file that was given as the model, and say how to use it."""
    if path.suffix.lower() in (".xml", ".sbml"):
        raise InputError(
            f"'{path}' says neither what to estimate nor what was measured. Write a model file with the line "
            f"'sbml: {path.name}', 'parameters' and 'observables'. To see one: pinnbio init pathway example=signalling"
        )
