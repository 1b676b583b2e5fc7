"""networks.npz: named arrays in NumPy's archive format, without pickles."""

import io
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib.format import write_array_header_1_0

from pinnbio.errors import InputError
from pinnbio.files import write_file


@cache
def _header(dtype: str, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": shape})
    return header.getvalue()


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write what `numpy.savez` would. That spends most of its time on headers, which thousands of networks share."""
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(ZipInfo(f"{name}.npy"), _header(array.dtype.str, array.shape) + array.tobytes())
    write_file(path, content.getvalue())


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, BadZipFile, EOFError, TypeError):
        raise InputError(f"'{path}' is not an archive of plain arrays. Restore it, or repeat the run.") from None
