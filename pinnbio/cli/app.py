"""A whole command under Hydra: its jobs, their errors, and a sweep's comparison."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pinnbio.cli import CONF
from pinnbio.cli.arguments import GROUPS, Arguments
from pinnbio.cli.config import Config
from pinnbio.errors import InputError
from pinnbio.report.record import refuse_used_folder

NO_ANSWER, BAD_INPUT = 1, 2


class Command:
    def __init__(self, typed: Sequence[str]) -> None:
        self._arguments = Arguments(typed)
        self._jobs: dict[Path, dict[str, str]] = {}  # a sweep's folders, with the values that tell them apart
        self._report = False
        self._status = 0
        self._errors: set[str] = set()

    def run(self) -> int:
        """The exit status."""
        for key in ("hydra.run.dir", "hydra.sweep.dir"):
            for folder in self._arguments.values.get(key, []):
                refuse_used_folder(Path(folder))  # before Hydra writes a sweep's multirun.yaml into it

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
        if any((folder / "metrics.csv").exists() for folder in self._jobs):
            from pinnbio.report.sweep import compare

            print(compare(self._jobs, self._report))
        return self._status

    def _job(self, composed: DictConfig) -> None:
        """Hydra shows only a sweep's first failure, so each job reports its own and the rest go on."""
        runtime, arguments = HydraConfig.get(), self._arguments
        folder, sweeping = Path(runtime.runtime.output_dir), runtime.mode == RunMode.MULTIRUN
        swept = [key for key, values in arguments.values.items() if len(values) > 1]
        built_in = [key.lstrip("+") for key in runtime.sweeper.params or ()]
        values = dict(override.lstrip("+").partition("=")[::2] for override in runtime.overrides.task)
        labels = {key: arguments.labels.get(values[key], values[key].strip("'")) for key in [*swept, *built_in]}
        if sweeping:
            print(f"\nJob {runtime.job.num}: {' '.join(f'{key}={value}' for key, value in labels.items())}", flush=True)
            self._jobs[folder] = labels
        try:
            if built_in and (
                clash := swept or [key for key in built_in if key in arguments.values and key not in GROUPS]
            ):
                raise InputError(
                    f"A sweep inside a sweep: this one varies {', '.join(built_in)}, and {clash[0]} is set for it too. "
                    "Drop that, or list every varied key yourself after -m."
                )
            config = Config.of(composed, {key: [] for key in built_in} | arguments.values)
            from pinnbio.cli.job import run_job  # only now, so that a mistake in the config never waits for torch

            self._status = max(self._status, 0 if run_job(config, folder) else NO_ANSWER)
            self._report = config.report
        except InputError as error:
            with suppress(OSError):
                folder.rmdir()  # only if it is empty
            if str(error) in self._errors:
                print("The same error as above.")
            else:
                print(f"Error: {error}", file=sys.stderr, flush=True)
            self._errors.add(str(error))
            self._status = BAD_INPUT
