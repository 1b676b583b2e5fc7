"""A whole command under Hydra: its jobs, their errors, and a sweep's comparison."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import chdir, suppress
from datetime import datetime
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pinnbio.cli import CONF
from pinnbio.cli.arguments import GROUPS, Arguments
from pinnbio.cli.config import Config, saved_config
from pinnbio.errors import InputError
from pinnbio.report.record import FINISHED, RunRecord, read_record, refuse_used_folder, write_file

NO_ANSWER, BAD_INPUT = 1, 2


def _run(config: Config, record: RunRecord) -> int:
    if record.status in FINISHED:
        print(f"This run has finished already.\n\nResults: {record.folder}")
        return NO_ANSWER * (record.status == "no_answer")
    from pinnbio.cli.job import run_job  # only now, so that a mistake in the config is reported at once

    return 0 if run_job(saved_config(record.folder) if record.resuming else config, record) else NO_ANSWER


def resume(typed: Sequence[str]) -> int:
    """Go on with a run or a sweep, by its own saved settings."""
    if len(typed) > 1:
        raise InputError("resume=FOLDER goes on with that run's own settings, so it takes no others. Remove them.")
    folder = Path(typed[0].partition("=")[2]).expanduser().resolve()
    if not (folder / "sweep.json").exists():
        read_record(folder)
        return _run(saved_config(folder), RunRecord(folder, resuming=True))
    try:
        saved = json.loads((folder / "sweep.json").read_bytes())
        arguments, origin = list(map(str, saved["arguments"])), Path(saved["folder"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"'{folder / 'sweep.json'}' is damaged. Resume each numbered job by itself.") from None
    # Hydra's own settings can name code to call, and so are never taken from a file.
    plain = [word for word in arguments if not word.lstrip("+~").startswith("hydra")]
    if any("${" in word for word in plain):
        raise InputError(
            f"The sweep in '{folder}' uses ${{...}}, which is not read from a file. Resume each numbered job by itself."
        )
    with chdir(origin if origin.is_dir() else folder):
        return Command([*plain, f"hydra.run.dir={folder}"], resuming=True).run()


class Command:
    """A sweep's jobs report through files, since one of Hydra's launchers may run them in other processes."""

    def __init__(self, typed: Sequence[str], resuming: bool = False) -> None:
        self._typed, self._origin, self._resuming = list(typed), Path.cwd(), resuming
        own = any(word.lstrip("+").startswith(("hydra.run.dir=", "hydra.sweep.dir=")) for word in typed)
        self._arguments = Arguments(
            [*typed, *[f"hydra.run.dir=outputs/{datetime.now():%Y-%m-%d/%H-%M-%S-%f}"] * (not own)]
        )
        self._folder = Path()  # of the run, or of the sweep
        self._status = 0
        self._errors: set[str] = set()

    def run(self) -> int:
        """The exit status."""
        for key in ("hydra.run.dir", "hydra.sweep.dir"):
            for folder in self._arguments.values.get(key, []):
                self._folder = Path(folder)
                if not self._resuming:
                    refuse_used_folder(self._folder)  # before Hydra writes a sweep's multirun.yaml into it

        def task(composed: DictConfig) -> None:
            self._job(composed)

        os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and leaves the wording to us
        typed, sys.argv = sys.argv, [sys.argv[0], *self._arguments.hydra]
        try:
            hydra.main(str(CONF), "config", version_base="1.3")(task)()
        except (HydraException, OmegaConfBaseException) as error:
            cause = f" {str(error.__cause__).splitlines()[0]}." if error.__cause__ else ""
            raise InputError(f"{str(error).splitlines()[0]}{cause} See pinnbio --help.") from None
        finally:
            sys.argv = typed
        return self._finish_sweep(self._folder) if (self._folder / ".jobs").is_dir() else self._status

    def _finish_sweep(self, folder: Path) -> int:
        files = sorted((folder / ".jobs").glob("*.json"), key=lambda path: int(path.stem))
        jobs = [json.loads(path.read_bytes()) for path in files]
        if any((folder / job["folder"] / "metrics.csv").exists() for job in jobs):
            from pinnbio.report.sweep import compare

            print(compare({folder / job["folder"]: job["labels"] for job in jobs}, any(job["report"] for job in jobs)))
        for path in files:
            path.unlink()
        (folder / ".jobs").rmdir()
        return int(max(job["status"] for job in jobs))

    def _job(self, composed: DictConfig) -> None:
        """Hydra shows only a sweep's first failure, so each job reports its own and the rest go on."""
        runtime, arguments, report = HydraConfig.get(), self._arguments, False
        folder, sweeping = Path(runtime.runtime.output_dir), runtime.mode == RunMode.MULTIRUN
        swept = [key for key, values in arguments.values.items() if len(values) > 1]
        built_in = [key.lstrip("+") for key in runtime.sweeper.params or ()]
        values = dict(override.lstrip("+").partition("=")[::2] for override in runtime.overrides.task)
        labels = {key: arguments.labels.get(values[key], values[key].strip("'")) for key in [*swept, *built_in]}
        if sweeping:
            print(f"\nJob {runtime.job.num}: {' '.join(f'{key}={value}' for key, value in labels.items())}", flush=True)
            self._folder = Path(runtime.sweep.dir)
            if runtime.job.num == 0 and not self._resuming:
                write_file(
                    self._folder / "sweep.json", json.dumps({"arguments": self._typed, "folder": str(self._origin)})
                )
        try:
            if built_in and (
                clash := swept or [key for key in built_in if key in arguments.values and key not in GROUPS]
            ):
                raise InputError(
                    f"A sweep inside a sweep: this one varies {', '.join(built_in)}, and {clash[0]} is set for it too. "
                    "Drop that, or list every varied key yourself after -m."
                )
            config = Config.of(composed, {key: [] for key in built_in} | arguments.values)
            self._status, report = _run(config, RunRecord(folder, self._resuming)), config.report
        except InputError as error:
            with suppress(OSError):
                folder.rmdir()  # only if it is empty
            if str(error) in self._errors:
                print("The same error as above.")
            else:
                print(f"Error: {error}", file=sys.stderr, flush=True)
            self._errors.add(str(error))
            self._status = BAD_INPUT
        if sweeping:
            (reports := self._folder / ".jobs").mkdir(exist_ok=True)
            entry = {"folder": runtime.sweep.subdir, "labels": labels, "status": self._status, "report": report}
            write_file(reports / f"{runtime.job.num}.json", json.dumps(entry))
