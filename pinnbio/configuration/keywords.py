"""The arguments of `pinnbio.fit`, turned into the config that the command line would have.

Hydra is needed only to choose a built-in option or to read an experiment file. Otherwise it is not even imported.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pinnbio.configuration import is_petab_problem, refuse_bare_sbml
from pinnbio.configuration.config import Config
from pinnbio.configuration.dotted import Entries, Key, key_parts, with_entries
from pinnbio.configuration.unread import Typed, refuse_new_entry
from pinnbio.data.frames import TableSource, path_or_frame
from pinnbio.errors import InputError, suggest
from pinnbio.model.python_values import ModelSource, elapsed, is_yaml_text, plain, spec_of
from pinnbio.problem.problem import Problem
from pinnbio.schema import Schema
from pinnbio.settings import Settings
from pinnbio.user_files import read_yaml

CHOICES = ("seeds", "loss", "budget", "experiment")  # given as text or a path, these name a file of settings
TIME_KEYS = (("until",), ("holdout", "keep"))  # these may hold dates, which count from the table's first
OUTPUT_KEYS = ("report", "figures")  # which change a run's files, and none of its numbers
ORIGIN = "pinnbio.fit"

# What to do in Python in place of each key that only the command line has.
_COMMAND_LINE_ONLY = {
    "hydra": "Name the folder in result.save(folder).",
    "run": "Open a finished fit with pinnbio.load(folder).",
    "resume": "Go on with a run by typing: pinnbio resume=FOLDER",
    "merge": "Join shards by typing: pinnbio merge=FOLDER",
    "shards": "A fit in Python uses all cores of this machine.",
    "shard": "A fit in Python uses all cores of this machine.",
    "sweep": "Call pinnbio.fit once for each value.",
}


def problem_and_config(
    model: ModelSource | None, data: TableSource | None, keywords: Mapping[str, Any]
) -> tuple[Problem, Config]:
    """Return the problem and the settings of a fit. The keywords are the command line's keys."""
    choices = {key: value for key, value in keywords.items() if _is_choice(key, value)}
    entries = _entries({key: value for key, value in keywords.items() if key not in choices})
    chosen = _chosen(model, choices, has_table=data is not None)
    chosen_model = chosen.get("model") or {}
    _check_entries(entries, chosen_model)

    source = None if data is None else path_or_frame(data)
    frame = source if isinstance(source, pd.DataFrame) else None
    if isinstance(source, Path):
        entries[("data",)] = source
    names = [*choices, *(".".join(key).lstrip("+") for key in entries)]
    typed: Typed = dict.fromkeys(names, ())
    time_unit = str(entries.get(("model", "time_unit")) or chosen_model.get("time_unit", ""))
    untimed = {key: plain(value, time_unit) for key, value in entries.items() if key not in TIME_KEYS}

    given = with_entries(chosen, untimed)
    config = Config.of(given, typed, ORIGIN)
    problem = config.problem(frame=frame)
    times = _times(entries, problem)
    if times:
        config = Config.of(with_entries(given, times), typed, ORIGIN)
    return problem, config


def settings_with(settings: Settings, keywords: Mapping[str, Any], problem: Problem) -> Settings:
    """Return the settings for a problem, with some of them changed by keywords."""
    if not keywords:
        return settings
    entries = _entries(keywords)
    changes = {key: plain(value) for key, value in entries.items() if key not in TIME_KEYS} | _times(entries, problem)
    own = settings.model_dump(include=set(Settings.model_fields), exclude_unset=True)
    return Settings.parse(with_entries(own, changes), ORIGIN)


def config_to_save(problem: Problem, settings: Settings, keywords: Mapping[str, Any]) -> Config:
    """Return the config that would repeat a finished fit. The keywords may change how its folder is written."""
    entries = {key: plain(value) for key, value in _entries(keywords).items()}
    for name, *_ in entries:
        if name not in OUTPUT_KEYS:
            raise InputError(f"save: unknown key '{name}'. {suggest(name, OUTPUT_KEYS)}")
    given = settings.model_dump(include={*Settings.model_fields, *OUTPUT_KEYS}) | problem.layout.settings().model_dump()
    given["task"] = "evaluate" if settings.method == "evaluate" else "fit"
    return Config.parse(with_entries(given, entries), "save")


def _is_choice(key: str, value: Any) -> bool:
    return key in CHOICES and isinstance(value, str | os.PathLike)


def _entries(keywords: Mapping[str, Any]) -> Entries:
    """Return each single setting, whether it was given by a dotted key or within a mapping.

    A keyword that is None counts as not given.
    """
    entries: Entries = {}
    for dotted, value in keywords.items():
        if value is None:
            continue
        key = key_parts(dotted)
        if key == ("seeds",) and not isinstance(value, Mapping | Schema):
            key = ("seeds", "count")
        entries.update(_leaves(key, value))
    return entries


def _leaves(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, Schema):
        value = value.model_dump(exclude_unset=True)
    if isinstance(value, Mapping) and value:
        for name, inner in value.items():
            yield from _leaves((*key, str(name)), inner)
    else:
        yield key, value


def _times(entries: Entries, problem: Problem) -> Entries:
    """Return the settings that hold times, as numbers of the model's unit."""
    spec = problem.model.spec
    return {key: elapsed(entries[key], spec, problem.account.origin) for key in TIME_KEYS if key in entries}


def _check_entries(entries: Entries, model: Mapping[str, Any]) -> None:
    """Refuse what only the command line does, and a mistyped name in a change to the model."""
    for key, value in entries.items():
        dotted = ".".join(key)
        if key[0] in _COMMAND_LINE_ONLY:
            raise InputError(f"{ORIGIN}: '{dotted}' is for the command line. {_COMMAND_LINE_ONLY[key[0]]}")
        if key == ("task",) and value not in ("fit", "evaluate"):
            raise InputError(
                f"{ORIGIN}: task is 'fit' or 'evaluate', and not {value!r}. A result has the methods predict and "
                "design. The other tasks are for the command line."
            )
        refuse_new_entry(dotted, lambda section: list(model.get(section, {})))


def _brings_settings(model: ModelSource) -> bool:
    """Tell whether a model is a built-in one or a PEtab problem, which come with data and settings of their own."""
    if is_yaml_text(model) or not isinstance(model, str | os.PathLike):
        return False
    path = Path(model).expanduser()
    refuse_bare_sbml(path)
    if isinstance(model, str) and not path.suffix and not path.is_file():
        return True
    return is_petab_problem(read_yaml(path))


def _chosen(model: ModelSource | None, choices: Mapping[str, Any], has_table: bool) -> dict[str, Any]:
    """Return the config that the model and the chosen files of settings make, before any single setting."""
    if model is None and "experiment" not in choices:
        raise InputError(f"{ORIGIN} needs a model. Give a model file's path, its YAML text, or a mapping of its keys.")
    words = [f"{key}={os.fspath(value)}" for key, value in choices.items()]
    own_model = None
    if model is not None and _brings_settings(model):
        words.append(f"model={model}")
    elif model is not None:
        own_model = spec_of(model).model_dump(exclude_unset=True)
    if not words:
        return {"model": own_model}

    from pinnbio.configuration.arguments import Arguments
    from pinnbio.configuration.composing import composed

    if has_table:
        words.append("data=null")  # in place of an experiment file's own table
    return composed(Arguments(words, own_model))
