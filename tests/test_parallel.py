"""Workers and checkpoints hold no more than they must."""

import multiprocessing
import os
import sys
from itertools import islice
from types import SimpleNamespace

import pytest

from pinnbio import checkpoints, parallel


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has workers")
def test_each_wave_has_new_workers_and_none_outlives_the_last_result(monkeypatch):
    monkeypatch.setenv("PINNBIO_WORKERS", "2")
    monkeypatch.setattr(parallel, "WAVE", 2)
    results = parallel.in_waves(lambda item: (item, os.getpid()), range(12), lambda: None)
    items, workers = zip(*islice(results, 12), strict=True)
    assert items == tuple(range(12))
    assert not set(workers[4:8]) & set(workers[8:])
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(("final", "written"), [(True, 5), (False, 1)])
def test_a_slow_disk_delays_only_the_saves_of_unfinished_work(tmp_path, monkeypatch, final, written):
    clock, paths = SimpleNamespace(now=0.0), []

    def write_slowly(path, _):
        paths.append(path)
        clock.now += 1

    monkeypatch.setattr(checkpoints, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(checkpoints, "write_file", write_slowly)
    kept = checkpoints.Checkpoints(tmp_path)
    for number in range(5):
        clock.now += 3
        kept.save(str(number), list, final)
    assert len(paths) == written
