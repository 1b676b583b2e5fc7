"""Running a command's jobs. Each reports its own bad input, and the rest go on."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinnbio.cli.config import Config
from pinnbio.cli.saved import saved_config
from pinnbio.errors import InputError
from pinnbio.run.record import FINISHED, RunRecord

NO_ANSWER, BAD_INPUT = 1, 2
MOST_TOGETHER = 200  # jobs in one batch, each of which holds a file open


@dataclass
class Job:
    folder: Path
    configure: Callable[[], Config]
    resuming: bool = False
    labels: dict[str, str] = field(default_factory=dict)  # the values that set it apart in its sweep
    number: int | None = None  # in its sweep

    @property
    def heading(self) -> str:
        return f"Job {self.number}: {' '.join(f'{key}={value}' for key, value in self.labels.items())}"

    def opened(self) -> tuple[Config, RunRecord]:
        """A run that has begun goes on by its own saved settings."""
        config, entries = self.configure(), {} if self.number is None else {"job": self.number, "labels": self.labels}
        record = RunRecord(self.folder, self.resuming, entries)
        begun = record.resuming and (self.folder / "config.yaml").exists()
        return saved_config(self.folder) if begun else config, record

    def run(self, errors: set[str]) -> int:
        """The exit status. `errors` have been printed before."""
        if self.number is not None:
            print(f"\n{self.heading}", flush=True)
        try:
            config, record = self.opened()
            if record.status in FINISHED:
                print(f"This run has finished already.\n\nResults: {record.folder}")
            else:
                from pinnbio.cli.tasks import run_task  # only now, so that a mistake in the config is reported at once

                run_task(config, record)
            return NO_ANSWER * (record.status == "no_answer")
        except InputError as error:
            with suppress(OSError):
                self.folder.rmdir()  # only if it is empty
            if str(error) in errors:
                print("The same error as above.")
            else:
                print(f"Error: {error}", file=sys.stderr, flush=True)
            errors.add(str(error))
            return BAD_INPUT


def _without_starts(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    return {key: _without_starts(value) for key, value in node.items() if key != "start" or isinstance(value, dict)}


def _kind(config: Config) -> str:
    """What jobs must share to train as one batch."""
    own = {"loss", "seeds", "starts", "data", "select", "holdout", "simulate", "report", "intervals", "model"}
    return json.dumps([config.model_dump(exclude=own), _without_starts(config.spec.model_dump())], default=str)


def _run_together(jobs: Sequence[Job]) -> set[Path]:
    """Returns the folders of the jobs that it fitted. It leaves any with bad input to say so themselves."""
    alike: dict[str, list[tuple[Job, Config, RunRecord]]] = {}
    for job in jobs:
        with suppress(InputError):
            config, record = job.opened()
            if config.task == "fit" and config.shard is None:
                alike.setdefault(_kind(config), []).append((job, config, record))
    done: set[Path] = set()
    for batch in (own[at : at + MOST_TOGETHER] for own in alike.values() for at in range(0, len(own), MOST_TOGETHER)):
        if len(batch) > 1 and not all(record.status in FINISHED for *_, record in batch):
            from pinnbio.cli.fitting import Fit, together
            from pinnbio.run.planning import Plan

            with suppress(InputError):
                fits = [Fit(Plan.of(config.problem(), config), config, record) for _, config, record in batch]
                together(fits, [job.heading for job, *_ in batch])
                done |= {job.folder for job, *_ in batch}
    return done


def run_all(jobs: Sequence[Job]) -> int:
    """The worst exit status."""
    errors, batched = set[str](), _run_together(jobs) if len(jobs) > 1 else set()
    return max(
        NO_ANSWER * (RunRecord(job.folder, True).status == "no_answer") if job.folder in batched else job.run(errors)
        for job in jobs
    )
