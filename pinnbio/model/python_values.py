"""Models and settings as Python programs give them, turned into what a model file could hold."""

import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnbio.errors import InputError
from pinnbio.model import dates
from pinnbio.model.spec import ModelSpec, parse_model, read_model
from pinnbio.schema import Schema
from pinnbio.user_files import parse_yaml

ModelSource = str | os.PathLike[str] | Mapping[str, Any] | ModelSpec

DATES = (date, np.datetime64)  # pandas' Timestamp is a date too
DURATIONS = (timedelta, np.timedelta64)  # and its Timedelta a timedelta


def in_time_unit(durations: Any, time_unit: str) -> Any:
    """Return a duration, or a column of them, as a number of the model's time unit."""
    seconds = dates.seconds_in(time_unit)
    if seconds is None:
        raise InputError(
            "A time is given as a duration. Say in which unit the model counts its times, as in 'time_unit: h'. "
            f"Choose from: {', '.join(dates.UNITS)}."
        )
    return pd.to_timedelta(durations) / pd.Timedelta(seconds=seconds)


def _date_as_text(moment: date | np.datetime64) -> str:
    """Return a date as pandas writes it in a table."""
    stamp: datetime = pd.Timestamp(moment)
    return stamp.isoformat(" ").removesuffix(" 00:00:00")


def is_sequence(value: Any) -> bool:
    """Tell whether a value is a list or stands for one, as an array, a Series, a range or a set does."""
    if isinstance(value, str | bytes | Mapping | Schema):
        return False
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0


def plain(value: Any, time_unit: str = "") -> Any:
    """Return a value with its arrays as lists, its paths and dates as text, and its durations as numbers."""
    if isinstance(value, Mapping):
        return {plain(key): plain(entry, time_unit) for key, entry in value.items()}
    if is_sequence(value):
        return [plain(entry, time_unit) for entry in value]
    if isinstance(value, DURATIONS):
        return float(in_time_unit(value, time_unit))
    if isinstance(value, DATES):
        return _date_as_text(value)
    if isinstance(value, time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.item()
    return value


def elapsed(times: Any, spec: ModelSpec, origin: str) -> Any:
    """Return a time, or a list of them, in the model's unit. A date counts from the date `origin`, which is time 0."""
    if is_sequence(times):
        return [elapsed(one, spec, origin) for one in times]
    text = plain(times, spec.time_unit or ("day" if dates.is_date(origin) else ""))
    if not (isinstance(text, str) and dates.is_date(text)):
        return text
    if not dates.is_date(origin):
        raise InputError(f"The time {text} is a date, but the fit has no single date to count from. Give a number.")
    return (dates.moment(text, "time") - dates.moment(origin, "initial_time")) / dates.unit_seconds(spec)


def is_yaml_text(model: ModelSource) -> bool:
    """Tell whether a model is given as the text of a model file, and not as its path."""
    if not isinstance(model, str):
        return False
    return "\n" in model or (": " in model and not os.path.exists(model))  # noqa: PTH110, takes text of any length


def spec_of(model: ModelSource) -> ModelSpec:
    """Return the model in a file, in YAML text or in a mapping. Outside a file, paths count from the working folder."""
    if isinstance(model, ModelSpec):
        return model
    if is_yaml_text(model):
        return parse_model(parse_yaml(str(model), "The model"), "The model", Path())
    if isinstance(model, str | os.PathLike):
        return read_model(Path(model).expanduser())
    if isinstance(model, Mapping):
        return parse_model(plain(model, str(model.get("time_unit") or "")), "The model", Path())
    raise InputError(
        f"The model is a {type(model).__name__}. Give a model file's path, its YAML text, or a mapping of its keys."
    )
