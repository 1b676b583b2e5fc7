"""Running a paper's list of commands through the entry point, skipping those that have finished."""

import json
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from string import Formatter

from pinnbio.cli import CONF
from pinnbio.errors import InputError
from pinnbio.schema import read_yaml
from pinnbio.train import main


def run_experiments(paper: str, out: Path, values: Mapping[str, object], quick: bool) -> None:
    """A command has finished once its arguments stand in NAME.done beside its folder."""
    commands = read_yaml(CONF / "reproduce" / f"{paper}.yaml")
    for number, (name, listed) in enumerate(commands.items(), 1):
        words = [word for entry in listed for word in (entry if isinstance(entry, list) else [entry])]
        print(f"[{paper} {number}/{len(commands)}] {name}", flush=True)
        if any(values[key] is None for word in words for _, key, *_ in Formatter().parse(word) if key):
            print("  left out: it does not apply, or PINNBIO_REFERENCE_DATA is not set")
            continue
        arguments = [word.format_map(values) for word in words] + ["report=false"] + ["budget=quick"] * quick
        folder, done = out / name, out / f"{name}.done"
        if done.exists() and folder.exists() and json.loads(done.read_bytes()) == arguments:
            print("  finished earlier")
            continue
        done.unlink(missing_ok=True)
        if folder.exists():
            folder.rename(folder.with_name(f"{folder.name}.old-{time.time_ns()}"))
        folder.parent.mkdir(parents=True, exist_ok=True)
        began = time.perf_counter()
        with (out / f"{name}.log").open("w", encoding="utf-8") as log, redirect_stdout(log):
            status = main([*arguments, f"hydra.run.dir={folder}"])
        if status > 1:  # no accepted member is a result here
            raise InputError(f"{name} did not finish. The same command goes on from there.")
        done.write_text(json.dumps(arguments))
        print(f"  {time.perf_counter() - began:.0f} s")
