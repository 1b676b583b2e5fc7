"""A table as Python programs give it, written out as the CSV file that a run reads and keeps."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pinnbio.data.names import matches
from pinnbio.errors import InputError, listed
from pinnbio.model import dates
from pinnbio.model.python_values import in_time_unit, is_sequence
from pinnbio.model.spec import ModelSpec

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | Mapping[Any, Any]

_TIME_ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$")  # after a time of day


def path_or_frame(data: TableSource) -> Path | pd.DataFrame:
    """Return the path of a table's file, or else the table itself as a DataFrame."""
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser()
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame()
    if isinstance(data, Mapping):
        return _frame_of_columns(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    raise InputError(
        f"The data are a {type(data).__name__}. Give a file's path, a pandas DataFrame, or a mapping of columns "
        "such as {'time': [0, 1, 2], 'count': [40, 61, 78]}."
    )


def _frame_of_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Return a mapping of columns as a DataFrame. A single value holds in every row."""
    try:
        return pd.DataFrame(dict(columns))
    except (ValueError, TypeError) as error:
        shapes = [f"'{name}' has {_size_of(column)}" for name, column in columns.items()]
        raise InputError(
            f"The columns make no table ({error}): {listed(shapes)}. Give each as a flat list of the same length."
        ) from None


def _size_of(column: Any) -> str:
    if not is_sequence(column):
        return "a single value"
    return " by ".join(map(str, getattr(column, "shape", None) or [len(list(column))])) + " values"


def _holds_durations(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("timedelta", "timedelta64")


def _with_index_as_columns(frame: pd.DataFrame, time_header: str) -> pd.DataFrame:
    """Return the frame with its index among the columns, if that has a name or holds the only times."""
    index = frame.index
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.name is None:
        headers = list(map(str, frame.columns))
        if not matches(time_header, headers) and not matches("date", headers):
            frame = frame.rename_axis(time_header)
    # `set_index(drop=False)` leaves a copy of the index among the columns.
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if names:
        frame = frame.reset_index(names)
    return frame.reset_index(drop=True)


def as_csv(frame: pd.DataFrame, spec: ModelSpec, headers: Mapping[str, str]) -> bytes:
    """Return a DataFrame as a CSV file. `headers` has the header of everything that the model may read.

    Where the model reads numbers, durations become numbers of its time unit, and true and false become 1 and 0.
    """
    if frame.columns.nlevels > 1:
        raise InputError("The table has several rows of headers. Give each column one name.")
    table = _with_index_as_columns(frame, headers["time"])
    # Against an initial_time such as 08:00, a duration is a time of day, and is read from its text.
    counts_from_clock = isinstance(spec.initial_time, str) and dates.is_clock(spec.initial_time)
    labels = [name for name in spec.experiment_columns if not spec.is_numeric(name)]
    numeric = [header for name, header in headers.items() if name not in labels]
    for place in _places_of(numeric, table):
        column = table.iloc[:, place]
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            _refuse_origin_without_zone(spec)
        elif _holds_durations(column) and not counts_from_clock:
            table.isetitem(place, in_time_unit(column, spec.time_unit))
        elif pd.api.types.infer_dtype(column) == "boolean":
            table.isetitem(place, column.astype("Int64"))
    table.columns = [_header(name, spec) for name in table.columns]
    return str(table.to_csv(index=False, lineterminator="\n")).encode()


def _refuse_origin_without_zone(spec: ModelSpec) -> None:
    """Refuse to count dates that have a time zone from one that has none, which would shift them all by hours."""
    origin = spec.initial_time
    if isinstance(origin, str) and dates.is_date(origin) and not _TIME_ZONE.search(origin):
        raise InputError(
            f"The table's dates have a time zone, and the initial_time '{origin}' has none. "
            "Give it one, as in '2024-03-01 08:00+01:00', or remove the column's with .dt.tz_localize(None)."
        )


def _places_of(headers: Sequence[str], table: pd.DataFrame) -> list[int]:
    own = list(map(str, table.columns))
    return sorted({place for header in headers for place in matches(header, own)})


def _header(name: Any, spec: ModelSpec) -> Any:
    """Return a column's name as its header. With `across=time`, it may be a duration."""
    return in_time_unit(name, spec.time_unit) if isinstance(name, timedelta) else name
