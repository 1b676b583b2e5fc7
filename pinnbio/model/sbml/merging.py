"""A model file that takes its equations from an SBML file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pinnbio.errors import InputError
from pinnbio.model.sbml.document import Sbml
from pinnbio.model.sbml.text import number_in
from pinnbio.schema import as_list

_DECLARING = ("parameters", "constants", "definitions", "functions", "inputs")  # sections whose names replace SBML's


def with_equations(content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return the model file with the equations of the SBML file that it names. Whatever it declares itself wins."""
    own = {key: value for key, value in content.items() if key != "sbml" and value is not None}
    if not all(isinstance(own.get(key, {}), Mapping) for key in ("states", *_DECLARING)):
        raise InputError(f"Beside 'sbml', the sections states, {', '.join(_DECLARING)} must hold 'key: value' pairs.")
    declared = {name for key in _DECLARING for name in own.get(key, {})}
    declared.update(map(str, as_list(own.get("conditions", []))))
    own_states = own.get("states", {})
    sbml = Sbml(folder / str(content["sbml"]))
    merged = sbml.content(declared, {})

    merged["constants"].update(own.get("constants", {}))
    merged["definitions"].update(own.get("definitions", {}))
    merged["events"] = [*merged["events"], *as_list(own.get("events", []))]
    for name, state in own_states.items():
        theirs = merged["states"].get(name, {})
        merged["states"][name] = {**theirs, **state} if isinstance(state, Mapping) else state
    merged["parameters"] = dict(own.get("parameters", {}))
    for name, parameter in own.get("parameters", {}).items():
        start = number_in(sbml.values.get(name))
        if start is not None and isinstance(parameter, Mapping | None):
            merged["parameters"][name] = {"start": start, **(parameter or {})}
    return own | merged
