"""Batched sweeps, shards and launchers give the numbers of the plain run."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import pinnbio
from pinnbio.cli import fitting
from pinnbio.collocation import attempts
from pinnbio.mlp import training as mlp
from pinnbio.user_files import read_yaml
from scripts.bench.problems import model_of
from tests.helpers import estimates

PAPER = ["method=paper", "paper.epochs=40", "paper.width=8", "select.id=0"]
NETWORKS = ["select.id=0", "pinn.networks=always"]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(model_of({"y": "-k*y"}, ["y0"], {"k": 1, "y0": 1}, {"y": "y"})))
    subject, times = np.arange(7).repeat(6), np.tile([0.5, 1, 2, 4, 6, 9], 7)
    y = 5 * np.exp(-0.1 * (1 + subject) * times) + np.random.default_rng(0).normal(0, 0.02, len(times))
    pd.DataFrame({"id": subject, "time": times, "y": y}).to_csv(tmp_path / "t.csv", index=False)
    return ["model=m.yaml", "data=t.csv", "report=false", "device=cpu"]


def assert_same_run(one, other, rtol=1e-7):
    one, other = pinnbio.load(one), pinnbio.load(other)
    for name, table in one.tables.items():
        tables = [own.drop(columns=["seconds", "ode_mismatch"], errors="ignore") for own in (table, other.tables[name])]
        pd.testing.assert_frame_equal(*tables, rtol=rtol, atol=rtol)
    assert (one.notes, one.networks.keys(), one.settings) == (other.notes, other.networks.keys(), other.settings)


def spy(monkeypatch, module, name, at=0, most=np.inf):
    """The sizes of the batches that train. One of over `most` members runs out of memory."""
    sizes, original = [], getattr(module, name)

    def counted(*given):
        if len(given[at]) > most:
            raise MemoryError if module is attempts else torch.OutOfMemoryError
        sizes.append(len(given[at]))
        return original(*given)

    monkeypatch.setattr(module, name, counted)
    return sizes


@pytest.mark.parametrize(
    ("more", "key", "values"),
    [
        (PAPER, "loss.physics", [0.1, 1, 5]),
        (PAPER, "seeds.first", [0, 5, 6]),
        (NETWORKS, "model.parameters.k.start", [0.1, 1, 5]),
    ],
)
def test_a_sweep_of_numbers_trains_as_one_batch(command, files, monkeypatch, more, key, values):
    sizes = spy(monkeypatch, mlp, "trainer_for") if more is PAPER else spy(monkeypatch, attempts, "_train_batch", 3)
    sweep = command(*files, *more, "seeds=3", "-m", f"{key}={','.join(map(str, values))}").folder
    assert sizes[0] == 9
    assert pd.read_csv(sweep / "sweep.csv")[key].tolist() == values
    for job, value in enumerate(values):
        assert_same_run(sweep / str(job), command(*files, *more, "seeds=3", f"{key}={value}").folder, 1e-3)


def test_one_bad_job_leaves_the_rest_of_its_batch(command, files):
    run = command(*files, "-m", "select.id=0", "holdout.keep=[1,2,4],[77],[2,4,6]")
    assert run.status == 2
    assert run.table("sweep")["status"].tolist() == ["complete", "failed", "complete"]


@pytest.mark.parametrize("more", [["each=id"], [*NETWORKS, "seeds=40", "baselines=[nls,de]"], [*PAPER, "seeds=5"]])
def test_merged_shards_are_the_whole_run(command, files, monkeypatch, more):
    whole = command(*files, *more).folder
    assert "merge=" in command(*files, *more, "shards=3", "hydra.run.dir=parts").out
    with pytest.raises(pinnbio.InputError, match="merge="):
        pinnbio.load("parts/0")
    trained = [spy(monkeypatch, mlp, "trainer_for"), spy(monkeypatch, attempts, "_train_batch", 3)]
    merged = command("merge=parts").folder
    assert trained == [[], []]
    assert_same_run(whole, merged, 1e-3 if "method=paper" in more else 1e-7)
    assert {path.name for path in merged.iterdir()} == {path.name for path in whole.iterdir()}
    assert read_yaml(merged / "config.yaml") == read_yaml(whole / "config.yaml")


def test_missing_shards_are_named_and_resumed(command, files):
    command(*files, "each=id", "-m", "seeds.first=0,50", "shards=3", "hydra.run.dir=parts")
    shutil.rmtree("parts/4")
    refused = command("merge=parts")
    assert (refused.status, Path("parts/merged").exists()) == (2, False)
    assert "shard 1, seeds.first=50" in refused.err
    assert "unfinished jobs are 4" in refused.err
    assert command("resume=parts").status == 0
    assert command("merge=parts").table("sweep")["seeds.first"].tolist() == [0, 50]
    assert_same_run("parts/merged/1", command(*files, "each=id", "seeds.first=50").folder)


def test_shards_run_by_hand(command, files):
    for shard, more in ((0, []), (2, []), (1, ["seeds=5"])):
        command(*files, "each=id", "shards=3", f"shard={shard}", f"hydra.run.dir=parts/s{shard}", *more)
    assert "differ in their seeds" in command("merge=parts").err
    shutil.rmtree("parts/s1")
    assert "Missing: shard 1." in command("merge=parts").err
    command(*files, "each=id", "shards=3", "shard=1", "hydra.run.dir=parts/s1")
    assert len(command("merge=parts").table("parameters")) == 14
    assert "numbered from 0" in command(*files, "shards=3", "shard=3").err


def test_a_merge_takes_nothing_damaged_or_stale(command, files):
    def shards(*more):
        for shard in range(2):
            shutil.rmtree(f"parts/{shard}", ignore_errors=True)
            command(*files, "each=id", "shards=2", f"shard={shard}", f"hydra.run.dir=parts/{shard}", *more)

    shards()
    whole = (path := next(Path("parts/1/checkpoints").glob("*.bin"))).read_bytes()
    path.write_bytes(whole[:-8])
    assert f"{path}' is damaged" in command("merge=parts").err
    path.write_bytes(whole)
    assert [command("merge=parts").status for _ in range(2)] == [0, 0]
    shards("select.id=[1,2]")
    assert "from other shards" in command("merge=parts").err


def test_a_batch_resumes_only_from_checkpoints_of_the_same_data(command, files, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fitting, "write_finished", interrupt)
        assert (
            "pinnbio resume=parts" in command(*files, "select.id=0", "-m", "seeds.first=0,9", "hydra.run.dir=parts").err
        )
    pd.read_csv("t.csv").eval("y = 10 * y").to_csv("t.csv", index=False)
    for job in "01":
        shutil.rmtree(Path("parts", job))
    assert command("resume=parts").status == 0
    assert estimates(pinnbio.load("parts/0"))["y0"] == pytest.approx(50, rel=0.01)
    assert not list(Path("parts").glob("checkpoints*"))


def test_batched_jobs_keep_their_own_levels(command, files):
    per = ["model.parameters.y0.per=id", "paper.width=8", "paper.epochs=5", "intervals=none", "baselines=[]"]
    for first in (0, 2):
        pd.read_csv("t.csv").query(f"{first} <= id < {first + 2}").to_csv(f"{first}.csv", index=False)
    arguments = [
        files[0],
        "data=0.csv,2.csv",
        *files[2:],
        "method=paper",
        *per,
        "hydra.sweep.subdir=job${hydra.job.num}",
    ]
    assert command("-m", *arguments, "hydra.run.dir=parts").status == 0
    assert set(pinnbio.load("parts/job1").history.query("kind == 'parameter'")["name"]) == {"k", "y0[2]", "y0[3]"}


def launch(tmp_path, *arguments):
    return subprocess.Popen([sys.executable, "-m", "pinnbio.train", *arguments, "hydra.run.dir=parts"], cwd=tmp_path)


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_runs_shards(command, files, tmp_path, launcher):
    assert launch(tmp_path, *files, "each=id", "shards=2", f"hydra/launcher={launcher}").wait() == 0
    assert_same_run(command("merge=parts").folder, command(*files, "each=id").folder)


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's list of child processes")
def test_a_job_that_submitit_requeues_goes_on(command, files, tmp_path):
    arguments = [*files, "method=paper", "paper.epochs=2000", "paper.width=8", "select.id=0", "seeds=1", "baselines=[]"]
    process = launch(tmp_path, *arguments, "hydra/launcher=submitit_local")
    while process.poll() is None and not list(tmp_path.glob("parts/0/checkpoints/**/*.bin")):
        time.sleep(0.05)
    (log,) = tmp_path.glob("parts/.submitit/*/*_log.out")
    job = log.parent.name  # the number of the process that started its task
    os.kill(int(Path("/proc", job, "task", job, "children").read_text()), signal.SIGUSR2)  # as Slurm would
    assert process.wait() == 0
    assert "requeue" in log.read_text().lower()
    assert json.loads(Path("parts/0/run.json").read_text())["status"] == "complete"
    assert_same_run("parts/0", command(*arguments).folder)


@pytest.mark.parametrize(
    ("more", "module", "name", "at"), [(PAPER, mlp, "trainer_for", 0), (NETWORKS, attempts, "_train_batch", 3)]
)
def test_running_out_of_memory_halves_the_batch(command, files, monkeypatch, more, module, name, at):
    whole = command(*files, *more, "seeds=7").folder
    sizes = spy(monkeypatch, module, name, at, most=2)
    assert_same_run(whole, command(*files, *more, "seeds=7").folder, 1e-3)
    assert sizes == [1, 2, 2, 2]
    spy(monkeypatch, module, name, at, most=0)
    assert "does not fit in memory" in command(*files, *more).err
