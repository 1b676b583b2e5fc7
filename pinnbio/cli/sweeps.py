"""A folder of jobs as a whole: which are missing, how they compare, and merging those that are shards."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from pinnbio.cli.jobs import BAD_INPUT, NO_ANSWER, Job, run_all
from pinnbio.cli.saved import identity, saved_config
from pinnbio.errors import InputError, listed
from pinnbio.files import write_file
from pinnbio.run.record import CHECKPOINTS, FINISHED, RunRecord, read_record
from pinnbio.schema import read_yaml
from pinnbio.version import __version__

SWEEP, MERGED = "sweep.json", "merged"
Records = Mapping[Path, Mapping[str, Any]]


def read_sweep(folder: Path) -> tuple[list[str], Path, int]:
    """Its command's arguments, the folder that they were typed in, and its number of jobs."""
    try:
        saved = json.loads((folder / SWEEP).read_bytes())
        return list(map(str, saved["arguments"])), Path(saved["folder"]), min(int(saved["jobs"]), 10**6)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"'{folder / SWEEP}' is damaged. Resume each numbered job by itself.") from None


def _records(folder: Path) -> Records:
    """Of each job. One that never began has an empty one."""
    paths = sorted(path.parent for path in folder.rglob("run.json") if path.relative_to(folder).parts[0] != MERGED)
    records = {job: read_record(job) for job in paths if not job.name.startswith(".")}
    if not (folder / SWEEP).exists():
        return {job: record for job, record in records.items() if job.parent == folder}
    numbered = {record.get("job"): job for job, record in records.items()}
    jobs = [numbered.get(number, folder / str(number)) for number in range(read_sweep(folder)[2])]
    by_hand = [job for job in records if job.parent == folder and job not in jobs]
    return {job: records.get(job, {}) for job in jobs + by_hand}


def _unfinished(records: Records) -> list[str]:
    return [job.name for job, record in records.items() if record.get("status") not in FINISHED]


def _compare(records: Records) -> int:
    if any((job / "metrics.csv").exists() for job in records):
        from pinnbio.report.sweep import compare

        drawn = any((job / "report.html").exists() for job in records)
        print(compare({job: record.get("labels", {}) for job, record in records.items()}, drawn))
    return NO_ANSWER * any(record.get("status") == "no_answer" for record in records.values())


def conclude(folder: Path) -> int:
    """Once a sweep's jobs have run. Returns the exit status."""
    records = _records(folder)
    if unfinished := _unfinished(records):
        logs = f" What they printed is in {folder / '.submitit'}." * (folder / ".submitit").is_dir()
        print(f"\nUnfinished: job {listed(unfinished)}.{logs}")
        return max(_compare(records), BAD_INPUT)
    for leftover in folder.glob(f"{CHECKPOINTS}-*"):  # of a batch whose jobs were resumed apart
        shutil.rmtree(leftover)
    if any(record["status"] == "shard_complete" for record in records.values()):
        missing = _missing(_runs(records))
        print(
            f"\nStill missing: {missing}."
            if missing
            else f"\nEvery shard is done. To join them: pinnbio merge='{folder}'"
        )
    return _compare(records)


@dataclass
class _Run:
    first: Path
    identity: dict[str, Any]
    labels: dict[str, str]
    finished: dict[int, Path] = field(default_factory=dict)  # by the shard's number


def _runs(records: Records) -> list[_Run]:
    """The runs that these jobs are shards of. Shards with the same values in their sweep must be of one run."""
    runs: dict[str, _Run] = {}
    for job, record in records.items():
        if (job / "config.yaml").exists() and (shard := saved_config(job).shard) is not None:
            if (made_by := record.get("versions", {}).get("pinnbio")) != __version__:
                raise InputError(f"'{job}' is from pinnbio {made_by}. Merge it with that release, not {__version__}.")
            labels = {key: value for key, value in record.get("labels", {}).items() if key != "shard"}
            run = runs.setdefault(repr(labels), _Run(job, own := identity(job), labels))
            if changed := [key for key in own if own[key] != run.identity[key]]:
                raise InputError(
                    f"The shards '{run.first}' and '{job}' differ in their {listed(changed)}, so they are not of one "
                    "run. Remove the wrong ones, and run them again as the others were."
                )
            run.finished |= {shard: job} if record["status"] in FINISHED else {}
    return list(runs.values())


def _missing(runs: Sequence[_Run]) -> str:
    absent = [(run, [str(one) for one in range(run.identity["shards"]) if one not in run.finished]) for run in runs]
    return "; ".join(
        f"shard {listed(shards, 50)}" + "".join(f", {key}={value}" for key, value in run.labels.items())
        for run, shards in absent
        if shards
    )


def _joined(run: _Run, folder: Path) -> Job:
    """A run that has done all that its shards did. It takes its place only once it is whole."""
    from pinnbio.checkpoints import read_checkpoint

    if not folder.exists():
        shutil.rmtree(draft := folder.with_name(f".{folder.name}.partial"), ignore_errors=True)
        draft.mkdir(parents=True)
        config, record = read_yaml(run.first / "config.yaml"), read_record(run.first)
        for name in filter(None, map(config.get, ("model", "data", "starts"))):
            shutil.copy(run.first / Path(name).name, draft)
        for kept in filter(Path.is_dir, (shard / CHECKPOINTS for shard in run.finished.values())):
            for path in kept.rglob("*.bin"):
                read_checkpoint(path)  # so that a damaged one is named where it lies
            shutil.copytree(kept, draft / CHECKPOINTS, dirs_exist_ok=True)
        whole = {key: value for key, value in config.items() if key not in ("shard", "shards")}
        # What is left to do needs no GPU, and the machine that merges may have none.
        whole["device"] = "auto" if config.get("device") == "cuda" else config.get("device", "auto")
        write_file(draft / "config.yaml", yaml.safe_dump(whole, sort_keys=False, allow_unicode=True))
        record.pop("job", None)
        RunRecord(draft, True, record | {"labels": run.labels}).finish("interrupted")
        draft.rename(folder)
    elif identity(folder) != run.identity | {"shards": 1}:
        raise InputError(f"'{folder}' is from other shards, and a run never overwrites anything. Move it away.")
    return Job(folder, partial(saved_config, folder), resuming=True)


def merge(folder: Path, more: Sequence[str]) -> int:
    """Join the shards in this folder into its folder `merged`, and compare a sweep's runs. Returns the exit status."""
    if more:
        raise InputError("merge=FOLDER takes its settings from the shards, and no others. Remove them.")
    records, sweep = _records(folder), (folder / SWEEP).exists()
    runs, unfinished = _runs(records), _unfinished(records) * sweep
    if not (runs or sweep):
        raise InputError(f"'{folder}' holds no shards. Name the folder that has one folder for each.")
    if (missing := _missing(runs)) or unfinished:
        advice = (
            f"The unfinished jobs are {listed(unfinished, 50)}. To run them: pinnbio resume='{folder}'"
            if unfinished
            else "Run or resume each into a folder of its own in this one."
        )
        raise InputError(f"Nothing was merged.{f' Missing: {missing}.' * bool(missing)} {advice}")
    if not runs:
        return _compare(records)
    folders = [folder / MERGED / str(rank) for rank in range(len(runs))] if len(runs) > 1 else [folder / MERGED]
    status = max(run_all([_joined(run, one)]) for run, one in zip(runs, folders, strict=True))
    return max(status, _compare({one: read_record(one) for one in folders})) if len(runs) > 1 else status
