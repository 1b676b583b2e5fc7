"""Running a whole command under Hydra, which composes each job's config and may launch it in another process."""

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

from pinnbio.cli.jobs import Job, run_all
from pinnbio.cli.shards import report_progress
from pinnbio.cli.sweeps import Sweep, conclude, is_sweep
from pinnbio.cli.terminal import SUCCESS, how_to_resume, make_printing_safe
from pinnbio.configuration import CONF
from pinnbio.configuration.arguments import FOLDER_KEYS, GROUPS, Arguments, is_for_launcher
from pinnbio.configuration.composing import resolved
from pinnbio.configuration.config import Config
from pinnbio.configuration.grammar import sweep_values
from pinnbio.errors import InputError
from pinnbio.run.record import read_record, refuse_used_folder


def resume(folder: Path, more: Sequence[str]) -> int:
    """Go on with a run or a sweep by its own saved settings, and return the exit status.

    `more` are the other words that were typed.
    """
    if more and not (is_sweep(folder) and all(map(is_for_launcher, more))):
        raise InputError("resume=FOLDER goes on with that run's own settings. Only a sweep's launcher may be added.")
    if is_sweep(folder):
        return _resume_sweep(folder, more)
    read_record(folder)  # refuses a folder that is not a run's
    return run_all([Job.resumed(folder)])


def _resume_sweep(folder: Path, launcher: Sequence[str]) -> int:
    sweep = Sweep.read(folder)
    # Hydra's own settings can name code to call, and so are never taken from a file.
    arguments = [word for word in sweep.arguments if not word.lstrip("+~").startswith("hydra")]
    if any("${" in word for word in arguments):
        raise InputError(
            f"The sweep in '{folder}' uses ${{...}}, which is not read from a file. Resume each numbered job by itself."
        )
    with chdir(sweep.origin if sweep.origin.is_dir() else folder):
        try:
            command = Command([*arguments, *launcher, f"hydra.run.dir={folder}"], resuming=True)
        except InputError as error:
            raise InputError(f"{error} Or resume each numbered job by itself, which needs no other file.") from None
        return command.run()


class Command:
    """One typed command, which has one job or a sweep of them.

    Hydra's own launcher only collects the jobs, so that they can train together. Under another, each runs alone.
    """

    def __init__(self, typed: Sequence[str], resuming: bool = False) -> None:
        self._typed = list(typed)
        self._origin = Path.cwd()
        self._resuming = resuming
        self._arguments = Arguments(_with_folder(typed))
        self._folder = Path()  # of the run or of the sweep, once it is known
        self._jobs: list[Job] = []

    def run(self) -> int:
        """Run every job, and return the exit status."""
        for key in FOLDER_KEYS:
            for folder in self._arguments.values.get(key, []):
                self._folder = Path(folder)
                if not self._resuming:
                    refuse_used_folder(self._folder)  # before Hydra writes a sweep's multirun.yaml into it
        try:
            self._launch()
            status = run_all(self._jobs) if self._jobs else SUCCESS
        except KeyboardInterrupt as error:
            if is_sweep(self._folder):
                error.__notes__ = [how_to_resume(self._folder)]  # in place of the note of a single job
            raise
        if is_sweep(self._folder):
            report_progress(self._folder)
            status = max(status, conclude(self._folder))
        return status

    def _launch(self) -> None:
        """Hand the arguments to Hydra, which calls back with each job's config."""

        def task(composed: DictConfig) -> None:  # Hydra takes a function, and not a method
            self._launched(composed)

        os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and leaves the wording to us
        original = sys.argv
        sys.argv = [original[0], *self._arguments.hydra]
        try:
            hydra.main(str(CONF), "config", version_base="1.3")(task)()
        except (HydraException, OmegaConfBaseException) as error:
            message = _first_line(error)
            if error.__cause__:
                message += f" {_first_line(error.__cause__)}."
            raise InputError(f"{message} See pinnbio --help.") from None
        except RuntimeError as error:
            if not type(error).__module__.startswith(("submitit", "joblib")):
                raise
            raise InputError(f"The launcher lost a job: {_first_line(error)} {how_to_resume(self._folder)}") from None
        finally:
            sys.argv = original

    def _launched(self, composed: DictConfig) -> None:
        """Collect the job that Hydra has composed or, in a launcher's process, run it."""
        hydra_config = HydraConfig.get()
        preset = _preset_sweep(hydra_config)
        job = Job(Path(hydra_config.runtime.output_dir), partial(self._config, composed, list(preset)))
        if hydra_config.mode != RunMode.MULTIRUN:
            self._jobs.append(job)
            return

        swept = preset | {key: values for key, values in self._arguments.values.items() if len(values) > 1}
        job_count = math.prod(len(values) for values in swept.values())
        own_values = self._arguments.as_typed(hydra_config.overrides.task)
        job.labels = {key: own_values[key] for key in swept}
        job.number = hydra_config.job.num
        job.resuming = True  # the sweep's folder was new, so a job that has begun was pre-empted or stopped
        self._folder = Path(hydra_config.sweep.dir)
        if not is_sweep(self._folder):
            Sweep(self._typed, self._origin, job_count).write(self._folder)

        if hydra_config.runtime.choices["hydra/launcher"] == "basic":
            self._jobs.append(job)
        else:
            make_printing_safe()  # this process has a console of its own
            _take_cores(hydra_config.launcher, job_count)
            run_all([job])

    def _config(self, composed: DictConfig, preset: Sequence[str]) -> Config:
        """Validate a job's config. `preset` has the keys that a built-in sweep varies."""
        typed = self._arguments.values
        swept_too = [key for key, values in typed.items() if len(values) > 1 and key != "shard"]
        set_too = [key for key in preset if key in typed and key not in GROUPS]
        clashes = swept_too + set_too
        if preset and clashes:
            raise InputError(
                f"A sweep inside a sweep: this one varies {', '.join(preset)}, and {clashes[0]} is set for it too. "
                "Drop that, or list every varied key yourself after -m."
            )
        return Config.of(resolved(composed), {key: [] for key in preset} | typed)


def _with_folder(typed: Sequence[str]) -> list[str]:
    """Add a new folder for the results, unless the user has named one."""
    keys = {word.lstrip("+").partition("=")[0] for word in typed}
    if keys.isdisjoint(FOLDER_KEYS):
        return [*typed, f"hydra.run.dir=outputs/{datetime.now():%Y-%m-%d/%H-%M-%S-%f}"]
    return list(typed)


def _preset_sweep(hydra_config: Any) -> dict[str, list[str]]:
    """Return the values of each key that a built-in sweep, such as sweep=sw, varies."""
    varied = hydra_config.sweeper.params or {}
    return {key.lstrip("+"): sweep_values(str(text)) for key, text in varied.items()}


def _first_line(error: BaseException) -> str:
    return str(error).splitlines()[0]


def _take_cores(launcher: Any, job_count: int) -> None:
    """Keep a launcher's job to the cores that Slurm gave it, or to its share of this machine's."""
    from pinnbio.parallel import cores

    if "partition" in launcher:
        own = launcher.cpus_per_task or 1
    elif launcher.get("n_jobs", 0) > 0:
        own = cores() // min(job_count, launcher.n_jobs)
    else:
        own = cores() // job_count
    for name in ("PINNBIO_WORKERS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, str(max(own, 1)))
