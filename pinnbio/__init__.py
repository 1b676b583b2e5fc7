"""Fit biological ODE models to sparse data with physics-informed neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinnbio.cli.config import configure
    from pinnbio.errors import InputError
    from pinnbio.problem.loading import load_problem
    from pinnbio.problem.problem import Problem
    from pinnbio.result import Result
    from pinnbio.run.opening import load
    from pinnbio.run.study import fit
    from pinnbio.settings import Settings

__version__ = "0.2.0"
__all__ = ["InputError", "Problem", "Result", "Settings", "configure", "fit", "load", "load_problem"]

# Imported on first use, so that `pinnbio --help` and a mistake in the config never wait for torch.
_HOMES = {
    "InputError": "errors",
    "Problem": "problem.problem",
    "load_problem": "problem.loading",
    "load": "run.opening",
    "Settings": "settings",
    "Result": "result",
    "fit": "run.study",
    "configure": "cli.config",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pinnbio' has no attribute '{name}'")
    return getattr(import_module(f"pinnbio.{_HOMES[name]}"), name)
