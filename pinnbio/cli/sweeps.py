"""A folder of jobs as a whole: what was asked for, which jobs have finished, and how they compare."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinnbio.cli.jobs import exit_status
from pinnbio.cli.terminal import BAD_INPUT, SUCCESS
from pinnbio.errors import InputError, listed
from pinnbio.files import write_file
from pinnbio.run.record import CHECKPOINTS, FINISHED, read_record

SWEEP_FILE = "sweep.json"
MERGED = "merged"  # the folder, among the shards, into which they are joined
MOST_JOBS = 10**6  # that a sweep's file is believed to have, so that a damaged count cannot fill the memory

Records = Mapping[Path, Mapping[str, Any]]  # the content of each job's run.json, by the job's folder


@dataclass(frozen=True)
class Sweep:
    """What a sweep saves, so that it can be resumed."""

    arguments: list[str]
    origin: Path  # the folder in which the arguments were typed
    job_count: int

    @classmethod
    def read(cls, folder: Path) -> "Sweep":
        path = folder / SWEEP_FILE
        try:
            saved = json.loads(path.read_bytes())
            arguments = [str(word) for word in saved["arguments"]]
            return cls(arguments, Path(saved["folder"]), min(int(saved["jobs"]), MOST_JOBS))
        except (ValueError, KeyError, TypeError):
            raise InputError(f"'{path}' is damaged. Resume each numbered job by itself.") from None

    def write(self, folder: Path) -> None:
        saved = {"arguments": self.arguments, "folder": str(self.origin), "jobs": self.job_count}
        write_file(folder / SWEEP_FILE, json.dumps(saved))


def is_sweep(folder: Path) -> bool:
    return (folder / SWEEP_FILE).exists()


def job_records(folder: Path) -> Records:
    """Return the record of each job in a folder. A sweep's job that never began has an empty one."""
    records = {}
    for job in sorted(path.parent for path in folder.rglob("run.json")):
        if not job.is_relative_to(folder / MERGED) and not job.name.startswith("."):
            records[job] = read_record(job)

    jobs = []
    if is_sweep(folder):
        numbered = {record.get("job"): job for job, record in records.items()}
        jobs = [numbered.get(number, folder / str(number)) for number in range(Sweep.read(folder).job_count)]
    run_by_hand = [job for job in records if job.parent == folder and job not in jobs]
    return {job: records.get(job, {}) for job in jobs + run_by_hand}


def unfinished_jobs(records: Records) -> list[str]:
    """Return the names of the folders whose jobs have not finished."""
    return [job.name for job, record in records.items() if record.get("status") not in FINISHED]


def compare_jobs(records: Records) -> int:
    """Write and print the comparison of any jobs that have metrics, and return the worst exit status."""
    if any((job / "metrics.csv").exists() for job in records):
        from pinnbio.report.sweep import compare

        labels = {job: record.get("labels", {}) for job, record in records.items()}
        print(compare(labels))
    return max((exit_status(record.get("status")) for record in records.values()), default=SUCCESS)


def conclude(folder: Path) -> int:
    """Sum a sweep up once its jobs have run, and return the exit status."""
    records = job_records(folder)
    unfinished = unfinished_jobs(records)
    if unfinished:
        message = f"\nUnfinished: job {listed(unfinished)}."
        logs = folder / ".submitit"
        if logs.is_dir():
            message += f" What they printed is in {logs}."
        print(message)
        compare_jobs(records)
        return BAD_INPUT
    for leftover in folder.glob(f"{CHECKPOINTS}-*"):  # of a batch whose jobs were then resumed one by one
        shutil.rmtree(leftover)
    return compare_jobs(records)
