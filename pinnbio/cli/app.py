"""A whole command under Hydra, which composes each job's config and may launch the jobs in other processes."""

import json
import math
import os
import sys
from collections.abc import Sequence
from contextlib import chdir
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pinnbio.cli import CONF
from pinnbio.cli.arguments import GROUPS, Arguments, is_for_launcher, sweep_values
from pinnbio.cli.config import Config
from pinnbio.cli.jobs import Job, run_all
from pinnbio.cli.saved import saved_config
from pinnbio.cli.sweeps import SWEEP, conclude, read_sweep
from pinnbio.errors import InputError
from pinnbio.files import write_file
from pinnbio.run.record import read_record, refuse_used_folder


def resume(folder: Path, more: Sequence[str]) -> int:
    """Go on with a run or a sweep, by its own saved settings."""
    if not all(map(is_for_launcher, more)) or (more and not (folder / SWEEP).exists()):
        raise InputError("resume=FOLDER goes on with that run's own settings. Only a sweep's launcher may be added.")
    if not (folder / SWEEP).exists():
        read_record(folder)
        return run_all([Job(folder, partial(saved_config, folder), resuming=True)])
    arguments, origin, _ = read_sweep(folder)
    # Hydra's own settings can name code to call, and so are never taken from a file.
    plain = [word for word in arguments if not word.lstrip("+~").startswith("hydra")]
    if any("${" in word for word in plain):
        raise InputError(
            f"The sweep in '{folder}' uses ${{...}}, which is not read from a file. Resume each numbered job by itself."
        )
    with chdir(origin if origin.is_dir() else folder):
        try:
            command = Command([*plain, *more, f"hydra.run.dir={folder}"], resuming=True)
        except InputError as error:
            raise InputError(f"{error} Or resume each numbered job by itself, which needs no other file.") from None
        return command.run()


def _take_cores(launcher: Any, jobs: int) -> None:
    """A launcher's job keeps to the cores that Slurm gave it, or to its share of this machine's."""
    from pinnbio.parallel import cores

    at_once = min(jobs, launcher.n_jobs) if launcher.get("n_jobs", 0) > 0 else jobs
    own = (launcher.cpus_per_task or 1) if "partition" in launcher else max(cores() // at_once, 1)
    for name in ("PINNBIO_WORKERS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, str(own))


class Command:
    """Hydra's own launcher only collects the jobs, so that they can train together. Under another, each runs alone."""

    def __init__(self, typed: Sequence[str], resuming: bool = False) -> None:
        self._typed, self._origin, self._resuming = list(typed), Path.cwd(), resuming
        own = any(word.lstrip("+").startswith(("hydra.run.dir=", "hydra.sweep.dir=")) for word in typed)
        self._arguments = Arguments(
            [*typed, *[f"hydra.run.dir=outputs/{datetime.now():%Y-%m-%d/%H-%M-%S-%f}"] * (not own)]
        )
        self._folder = Path()  # of the run, or of the sweep
        self._jobs: list[Job] = []

    def run(self) -> int:
        """The exit status."""
        for key in ("hydra.run.dir", "hydra.sweep.dir"):
            for folder in self._arguments.values.get(key, []):
                self._folder = Path(folder)
                if not self._resuming:
                    refuse_used_folder(self._folder)  # before Hydra writes a sweep's multirun.yaml into it
        try:
            self._launch()
            status = run_all(self._jobs) if self._jobs else 0
        except KeyboardInterrupt as error:
            if (self._folder / SWEEP).exists():
                error.__notes__ = [f"To go on: pinnbio resume='{self._folder}'"]  # in place of one job's
            raise
        return max(status, conclude(self._folder)) if (self._folder / SWEEP).exists() else status

    def _launch(self) -> None:
        def task(composed: DictConfig) -> None:
            self._launched(composed)

        os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and leaves the wording to us
        typed, sys.argv = sys.argv, [sys.argv[0], *self._arguments.hydra]
        try:
            hydra.main(str(CONF), "config", version_base="1.3")(task)()
        except (HydraException, OmegaConfBaseException) as error:
            cause = f" {str(error.__cause__).splitlines()[0]}." if error.__cause__ else ""
            raise InputError(f"{str(error).splitlines()[0]}{cause} See pinnbio --help.") from None
        except RuntimeError as error:
            if not type(error).__module__.startswith(("submitit", "joblib")):
                raise
            raise InputError(
                f"The launcher lost a job: {str(error).splitlines()[0]} To go on: pinnbio resume='{self._folder}'"
            ) from None
        finally:
            sys.argv = typed

    def _config(self, composed: DictConfig, built_in: Sequence[str]) -> Config:
        typed = self._arguments.values
        swept = [key for key, values in typed.items() if len(values) > 1 and key != "shard"]
        if built_in and (clash := swept or [key for key in built_in if key in typed and key not in GROUPS]):
            raise InputError(
                f"A sweep inside a sweep: this one varies {', '.join(built_in)}, and {clash[0]} is set for it too. "
                "Drop that, or list every varied key yourself after -m."
            )
        return Config.of(composed, {key: [] for key in built_in} | typed)

    def _launched(self, composed: DictConfig) -> None:
        runtime, arguments = HydraConfig.get(), self._arguments
        built_in = {key.lstrip("+"): sweep_values(str(text)) for key, text in (runtime.sweeper.params or {}).items()}
        job = Job(Path(runtime.runtime.output_dir), partial(self._config, composed, list(built_in)))
        if runtime.mode != RunMode.MULTIRUN:
            self._jobs.append(job)
            return
        swept = built_in | {key: values for key, values in arguments.values.items() if len(values) > 1}
        values = dict(override.lstrip("+").partition("=")[::2] for override in runtime.overrides.task)
        job.labels = {key: arguments.labels.get(values[key], values[key].strip("'")) for key in swept}
        job.number = runtime.job.num
        job.resuming = True  # the sweep's folder was new, so a job that has begun was pre-empted or stopped
        self._folder, count = Path(runtime.sweep.dir), math.prod(map(len, swept.values()))
        if not (self._folder / SWEEP).exists():
            saved = {"arguments": self._typed, "folder": str(self._origin), "jobs": count}
            write_file(self._folder / SWEEP, json.dumps(saved))
        if runtime.runtime.choices["hydra/launcher"] == "basic":
            self._jobs.append(job)
        else:
            _take_cores(runtime.launcher, count)
            run_all([job])
