"""Joining the shards of a fit into an ordinary run's folder."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinnbio.cli.jobs import Job, run_all
from pinnbio.cli.saved import FILE_KEYS, identity, saved_config
from pinnbio.cli.sweeps import MERGED, Records, compare_jobs, is_sweep, job_records, unfinished_jobs
from pinnbio.errors import InputError, command_to_type, listed
from pinnbio.files import write_file
from pinnbio.run.record import CHECKPOINTS, FINISHED, RunRecord, read_record
from pinnbio.user_files import as_yaml, read_yaml
from pinnbio.version import __version__

MOST_LISTED = 50  # shards or jobs in a message, which a user needs by number to run them again


@dataclass
class _ShardedRun:
    """One fit that was cut into shards."""

    first: Path  # the folder of one of its shards
    identity: dict[str, Any]
    labels: dict[str, str]  # the values that set it apart in its sweep
    finished: dict[int, Path] = field(default_factory=dict)  # the folders of its finished shards, by their numbers


def report_progress(folder: Path) -> None:
    """If a sweep's jobs are shards and have all finished, say how to join them, or which others are still needed."""
    records = job_records(folder)
    has_shards = any(record.get("status") == "shard_complete" for record in records.values())
    if unfinished_jobs(records) or not has_shards:
        return
    missing = _missing_shards(_sharded_runs(records))
    if missing:
        print(f"\nStill missing: {missing}.")
    else:
        print(f"\nEvery shard is done. To join them: {command_to_type(merge=folder)}")


def merge(folder: Path, more: Sequence[str]) -> int:
    """Join the shards in this folder into its folder `merged`, compare a sweep's runs, and return the exit status.

    `more` are the other words that were typed.
    """
    if more:
        raise InputError("merge=FOLDER takes its settings from the shards, and no others. Remove them.")
    records = job_records(folder)
    runs = _sharded_runs(records)
    if not runs and not is_sweep(folder):
        raise InputError(f"'{folder}' holds no shards. Name the folder that has one folder for each.")
    _refuse_incomplete(folder, records, runs)
    if not runs:
        return compare_jobs(records)
    if len(runs) == 1:
        return _finish(runs[0], folder / MERGED)

    targets = [folder / MERGED / str(number) for number in range(len(runs))]
    statuses = [_finish(run, target) for run, target in zip(runs, targets, strict=True)]
    statuses.append(compare_jobs({target: read_record(target) for target in targets}))
    return max(statuses)


def _sharded_runs(records: Records) -> list[_ShardedRun]:
    """Return the runs that these jobs are shards of. Shards with the same values in their sweep must be of one run."""
    runs: dict[str, _ShardedRun] = {}
    for job, record in records.items():
        shard = saved_config(job).shard if (job / "config.yaml").exists() else None
        if shard is None:
            continue
        release = record.get("versions", {}).get("pinnbio")
        if release != __version__:
            raise InputError(f"'{job}' is from pinnbio {release}. Merge it with that release, not {__version__}.")

        labels = {key: value for key, value in record.get("labels", {}).items() if key != "shard"}
        own = identity(job)
        run = runs.setdefault(repr(labels), _ShardedRun(job, own, labels))
        changed = [key for key in own if own[key] != run.identity[key]]
        if changed:
            raise InputError(
                f"The shards '{run.first}' and '{job}' differ in their {listed(changed)}, so they are not of one "
                "run. Remove the wrong ones, and run them again as the others were."
            )
        if record["status"] in FINISHED:
            run.finished[shard] = job
    return list(runs.values())


def _missing_shards(runs: Sequence[_ShardedRun]) -> str:
    """Name the shards that have not finished, or return an empty text if all have."""
    phrases = []
    for run in runs:
        missing = [str(shard) for shard in range(run.identity["shards"]) if shard not in run.finished]
        if missing:
            labels = [f"{key}={value}" for key, value in run.labels.items()]
            phrases.append(", ".join([f"shard {listed(missing, MOST_LISTED)}", *labels]))
    return "; ".join(phrases)


def _refuse_incomplete(folder: Path, records: Records, runs: Sequence[_ShardedRun]) -> None:
    """Refuse to merge while a shard is missing or one of a sweep's jobs is unfinished."""
    missing = _missing_shards(runs)
    unfinished = unfinished_jobs(records) if is_sweep(folder) else []
    if not missing and not unfinished:
        return
    sentences = ["Nothing was merged."]
    if missing:
        sentences.append(f"Missing: {missing}.")
    if unfinished:
        sentences.append(f"The unfinished jobs are {listed(unfinished, MOST_LISTED)}.")
        sentences.append(f"To run them: {command_to_type(resume=folder)}")
    else:
        sentences.append("Run or resume each into a folder of its own in this one.")
    raise InputError(" ".join(sentences))


def _finish(run: _ShardedRun, folder: Path) -> int:
    """Pool the shards' checkpoints as an interrupted run in this folder, resume it, and return the exit status."""
    if not folder.exists():
        _write_pooled_run(run, folder)
    elif identity(folder) != run.identity | {"shards": 1}:
        raise InputError(f"'{folder}' is from other shards, and a run never overwrites anything. Move it away.")
    return run_all([Job.resumed(folder)])


def _write_pooled_run(run: _ShardedRun, folder: Path) -> None:
    """Write a run that has done all that its shards did. The folder gets its name only once it is whole."""
    draft = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    _copy_inputs(run.first, draft)
    for shard in run.finished.values():
        _copy_checkpoints(shard, draft)
    record = read_record(run.first) | {"labels": run.labels}
    record.pop("job", None)
    RunRecord(draft, resuming=True, entries=record).finish("interrupted")
    draft.rename(folder)


def _copy_inputs(shard: Path, target: Path) -> None:
    """Copy a shard's model, tables and config, as those of a run without shards."""
    config = read_yaml(shard / "config.yaml")
    for key in ("model", *FILE_KEYS):
        if config.get(key):
            shutil.copy(shard / Path(config[key]).name, target)
    config.pop("shard", None)
    config.pop("shards", None)
    if config.get("device") == "cuda":
        config["device"] = "auto"  # what is left to do needs no GPU, and the machine that merges may have none
    write_file(target / "config.yaml", as_yaml(config))


def _copy_checkpoints(shard: Path, target: Path) -> None:
    from pinnbio.checkpoints import read_checkpoint

    checkpoints = shard / CHECKPOINTS
    if not checkpoints.is_dir():  # a shard may have had nothing to do
        return
    for path in checkpoints.rglob("*.bin"):
        read_checkpoint(path)  # so that a damaged one is named where it lies
    shutil.copytree(checkpoints, target / CHECKPOINTS, dirs_exist_ok=True)
