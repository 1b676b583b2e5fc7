"""Compiling generated source with Numba, which keeps machine code on disk only for functions that have a file."""

import hashlib
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from pinnbio.ode import codegen


def _file(arguments: str, body: Sequence[str]) -> tuple[Path, str]:
    text = codegen.source(arguments, body)
    digest = hashlib.sha256(text.encode() + Path(codegen.__file__).read_bytes()).hexdigest()[:32]
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "pinnbio" / f"rates_{digest}.py", text


def is_cached(arguments: str, body: Sequence[str]) -> bool:
    return _file(arguments, body)[0].exists()


@cache
def _library() -> dict[str, Any]:
    import numba

    return {
        name: function if name in ("tanh", "atan") else numba.njit(function)
        for name, function in codegen.FLOATS.items()
    }


def compiled(arguments: str, body: Sequence[str], output_axes: int) -> Callable[..., Any]:
    """A function of a vector, a time, a matrix and its output.

    The source is run from memory. Its file only tells Numba where to keep the result.
    """
    import numba

    path, text = _file(arguments, body)
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        kept = os.access(path.parent, os.W_OK)
    except OSError:
        kept = False
    module = sys.modules[path.stem] = ModuleType(path.stem)
    vars(module).update(_library(), switch=_library()["kink"])
    exec(compile(text, str(path), "exec"), vars(module))
    vector, matrix = numba.float64[::1], numba.float64[:, ::1]
    types = (vector, numba.float64, matrix, vector if output_axes == 1 else matrix)
    function: Callable[..., Any] = numba.njit([types], error_model="numpy", cache=kept)(module.generated).get_overload(
        types
    )
    return function
