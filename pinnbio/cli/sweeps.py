"""A folder of jobs as a whole: which are missing, how they compare, and merging those that are shards."""

import json
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from pinnbio import __version__
from pinnbio.cli.config import saved_config
from pinnbio.cli.jobs import BAD_INPUT, NO_ANSWER, Job, run_all
from pinnbio.errors import InputError, listed
from pinnbio.report.record import CHECKPOINTS, FINISHED, RunRecord, read_record, write_file
from pinnbio.schema import read_bytes, read_yaml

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
    if (folder / SWEEP).exists():
        jobs = [folder / str(number) for number in range(read_sweep(folder)[2])]
    else:
        jobs = sorted(path.parent for path in folder.glob("*/run.json") if path.parent.name != MERGED)
    return {job: read_record(job) if (job / "run.json").exists() else {} for job in jobs}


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
    status, unfinished = _compare(records), _unfinished(records)
    if unfinished and (folder / ".submitit").is_dir():
        print(f"\nUnfinished: job {listed(unfinished)}. What they printed is in {folder / '.submitit'}.")
    elif not unfinished and any(record["status"] == "shard_complete" for record in records.values()):
        print(f"\nEvery shard is done. To join them: pinnbio merge='{folder}'")
    return BAD_INPUT if unfinished else status


def _runs(records: Records) -> tuple[list[dict[int, Path]], list[str]]:
    """Each run's finished shards by their numbers, and the names of those that are missing."""
    runs: dict[tuple[str, int], dict[int, Path]] = {}
    for job, record in records.items():
        if (job / "config.yaml").exists() and (config := saved_config(job)).shard is not None:
            if (made_by := record.get("versions", {}).get("pinnbio")) != __version__:
                raise InputError(f"'{job}' is from pinnbio {made_by}. Merge it with that release, not {__version__}.")
            labels = {key: value for key, value in record.get("labels", {}).items() if key != "shard"}
            starts = config.starts and read_bytes(Path(config.starts))
            settings = config.model_dump_json(exclude={"shard", "data", "starts", "device"})
            own = runs.setdefault((repr((settings, record.get("data_sha256"), starts, labels)), config.shards), {})
            own |= {config.shard: job} if record["status"] in FINISHED else {}
    missing = [
        f"shard {listed(list(map(str, absent)), 50)}" + f" of the run with '{min(own.values()).name}'" * (len(runs) > 1)
        if own
        else "every shard" + " of one run" * (len(runs) > 1)
        for (_, count), own in runs.items()
        if (absent := sorted(set(range(count)) - set(own)))
    ]
    return list(runs.values()), missing


def _joined(shards: Sequence[Path], folder: Path) -> Job:
    """A run that has done all that its shards did. It takes its place only once it is whole."""
    if not folder.exists():
        shutil.rmtree(draft := folder.with_name(f".{folder.name}.partial"), ignore_errors=True)
        draft.mkdir(parents=True)
        config, record = read_yaml(shards[0] / "config.yaml"), read_record(shards[0])
        for name in filter(None, map(config.get, ("model", "data", "starts"))):
            shutil.copy(shards[0] / Path(name).name, draft)
        for shard in filter(lambda shard: (shard / CHECKPOINTS).is_dir(), shards):
            shutil.copytree(shard / CHECKPOINTS, draft / CHECKPOINTS, dirs_exist_ok=True)
        whole = {key: value for key, value in config.items() if key not in ("shard", "shards")}
        # What is left to do needs no GPU, and the machine that merges may have none.
        whole["device"] = "auto" if config.get("device") == "cuda" else config.get("device", "auto")
        write_file(draft / "config.yaml", yaml.safe_dump(whole, sort_keys=False, allow_unicode=True))
        labels = {key: value for key, value in record.get("labels", {}).items() if key != "shard"}
        RunRecord(draft, True, record | {"labels": labels}).finish("interrupted")
        draft.rename(folder)
    return Job(folder, partial(saved_config, folder), resuming=True)


def merge(folder: Path, more: Sequence[str]) -> int:
    """Join the shards in this folder into its folder `merged`, and compare a sweep's runs. Returns the exit status."""
    if more:
        raise InputError("merge=FOLDER takes its settings from the shards, and no others. Remove them.")
    records = _records(folder)
    runs, missing = _runs(records)
    if not (runs or (folder / SWEEP).exists()):
        raise InputError(f"'{folder}' holds no shards. Name the folder that has one folder for each.")
    if missing or (_unfinished(records) and (folder / SWEEP).exists()):
        jobs = f" The unfinished jobs are {listed(_unfinished(records), 50)}." * bool(_unfinished(records))
        advice = f"To run them: pinnbio resume='{folder}'" if (folder / SWEEP).exists() else "Run or resume them first."
        raise InputError(f"Nothing was merged.{''.join(f' Missing: {one}.' for one in missing)}{jobs} {advice}")
    if not runs:
        return _compare(records)
    folders = [folder / MERGED / str(rank) for rank in range(len(runs))] if len(runs) > 1 else [folder / MERGED]
    status = max(run_all([_joined(list(own.values()), one)]) for own, one in zip(runs, folders, strict=True))
    return max(status, _compare({one: read_record(one) for one in folders})) if len(runs) > 1 else status
