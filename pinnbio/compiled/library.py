"""The compiled kernels: finding them in the cache, or having them compiled and kept there."""

import ctypes
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite

from pinnbio.compiled.machine import LOCK, MachineCode, processor
from pinnbio.compiled.structs import Function
from pinnbio.errors import InputError

PACKAGE = Path(__file__).parent.parent
# All that a kernel may read.
KERNEL_PACKAGES = (
    "compiled",
    "problem/kernels",
    "ode/kernels",
    "optimize/kernels",
    "collocation/kernels",
    "mlp/kernels",
    "population/kernels",
)
ENTRY_MODULES = (
    "pinnbio.problem.kernels.noise",
    "pinnbio.problem.kernels.densities",
    "pinnbio.ode.kernels.batch",
    "pinnbio.optimize.kernels.batch",
    "pinnbio.collocation.kernels.batch",
    "pinnbio.mlp.kernels.batch",
    "pinnbio.population.kernels.batch",
)
ENTRY_POINTS: list[Callable[..., Any]] = []
DIGEST_BYTES = hashlib.sha256().digest_size

# Numba's calling convention: where to put the result and any exception, and then the job, the workspace and the row.
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 4, ctypes.c_int64, ctypes.c_int64)


def entry_point(function: Function) -> Function:
    """Mark a kernel as one that Python calls, with a job, a workspace, and the first and last of some rows."""
    ENTRY_POINTS.append(function)
    return function


def _cache_files() -> list[Path]:
    """Return where the kernels are kept: with the installation, and with the user in case that is read-only."""
    digest = hashlib.sha256(repr([llvmlite.__version__, sys.platform, processor()]).encode())
    for package in KERNEL_PACKAGES:
        for source in sorted((PACKAGE / package).glob("*.py")):
            digest.update(source.read_bytes())
    name = f"kernels_{digest.hexdigest()[:32]}.bin"
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111, never raises
    return [PACKAGE / "compiled" / "__pycache__" / name, user_cache / "pinnbio" / name]


def _read(path: Path) -> bytes | None:
    """Return the code in a cache file, unless the file is missing or fails its checksum."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    code = content[DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == content[:DIGEST_BYTES] else None


def _keep(code: bytes, path: Path) -> None:
    """Write a cache file in one step, since another run may be reading it. A run needs no cache, so this may fail."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder, path.name)
            partial.write_bytes(hashlib.sha256(code).digest() + code)
            partial.replace(path)


def compile_kernels() -> bytes:
    """Return the machine code of all kernels, from a process of its own."""
    print("Compiling the solver. This is done once, and takes about half a minute.", file=sys.stderr, flush=True)
    search_path = os.pathsep.join([str(PACKAGE.parent), *filter(None, sys.path)])
    environment = os.environ | {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "PYTHONPATH": search_path}
    command = [sys.executable, "-P", "-m", "pinnbio.compiled.build"]
    finished = subprocess.run(command, capture_output=True, env=environment)
    if finished.returncode:
        reason = finished.stderr.decode(errors="replace").strip()[-2000:]
        raise InputError(f"The solver could not be compiled. Install pinnbio again, in a new environment.\n{reason}")
    return finished.stdout


@cache
def _loaded() -> MachineCode:
    files = _cache_files()
    code = next(filter(None, map(_read, files)), None)
    if code is None:
        code = compile_kernels()
        for path in files:
            _keep(code, path)
    return MachineCode(object_code=code)


def prepare() -> MachineCode:
    """Load the kernels, after compiling them if that has not been done."""
    with LOCK:
        return _loaded()


@cache
def compiled(entry: Callable[..., Any]) -> Callable[..., int]:
    """Return an entry point as a C function. It releases the GIL while it runs."""
    return _SIGNATURE(prepare().address(entry.__name__))


if __name__ == "__main__":
    prepare()
