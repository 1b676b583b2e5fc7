"""Runs a paper's list of commands through the entry point, and skips those that have finished."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from string import Formatter

from pinnbio.configuration import CONF
from pinnbio.errors import InputError
from pinnbio.train import main
from pinnbio.user_files import read_yaml

NO_ANSWER = 1  # the exit status of a run without an accepted member, which is a result here. Higher ones are failures.


def _arguments(entries: Sequence[str | list[str]], values: Mapping[str, object], quick: bool) -> list[str] | None:
    """Return a command's arguments with their {fields} filled in, or None if a field has no value.

    An entry is one argument, or a list of them that several commands share.
    """
    words: list[str] = []
    for entry in entries:
        words += entry if isinstance(entry, list) else [entry]
    fields = [field for word in words for _, field, _, _ in Formatter().parse(word) if field]
    if any(values[field] is None for field in fields):
        return None
    arguments = [word.format_map(values) for word in words]
    arguments.append("report=false")
    if quick:
        arguments.append("budget=quick")
    return arguments


def _run(name: str, arguments: list[str], out: Path) -> None:
    """Run one command, unless its arguments stand in NAME.done beside its folder, which means that it has finished."""
    folder = out / name
    done = out / f"{name}.done"
    if done.exists() and folder.exists() and json.loads(done.read_bytes()) == arguments:
        print("  finished earlier")
        return
    done.unlink(missing_ok=True)
    if folder.exists():
        folder.rename(folder.with_name(f"{folder.name}.old-{time.time_ns()}"))
    folder.parent.mkdir(parents=True, exist_ok=True)

    began = time.perf_counter()
    with (out / f"{name}.log").open("w", encoding="utf-8") as log, redirect_stdout(log):
        status = main([*arguments, f"hydra.run.dir={folder}"])
    if status > NO_ANSWER:
        raise InputError(f"{name} did not finish. The same command goes on from there.")
    done.write_text(json.dumps(arguments))
    print(f"  {time.perf_counter() - began:.0f} s")


def run_experiments(paper: str, out: Path, values: Mapping[str, object], quick: bool) -> None:
    """Run each command of conf/reproduce/PAPER.yaml into a folder of its name, with these `values` for its fields."""
    commands = read_yaml(CONF / "reproduce" / f"{paper}.yaml")
    for number, (name, entries) in enumerate(commands.items(), 1):
        print(f"[{paper} {number}/{len(commands)}] {name}", flush=True)
        arguments = _arguments(entries, values, quick)
        if arguments is None:
            print("  left out: it does not apply, or PINNBIO_REFERENCE_DATA is not set")
        else:
            _run(name, arguments, out)
