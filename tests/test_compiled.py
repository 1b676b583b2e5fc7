"""The cache of machine code, and the threads that run it."""

import _thread
import gc
import threading

import numpy as np
import pandas as pd
import pytest

from pinnbio import InputError, load_problem
from pinnbio.compiled import library, rows
from pinnbio.compiled.structs import Struct, Vector
from pinnbio.ode.sampler import Sampler
from pinnbio.ode.system import system_of
from pinnbio.optimize.descent import COARSE, descend
from pinnbio.optimize.objective import Objective
from scripts.bench.problems import PROBLEMS, model_of


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Two empty places for the cache, and a compiler that hands out the real code at once and counts its calls."""
    library.prepare()
    code = next(filter(None, map(library._read, library._cache_files())))
    files = [tmp_path / "package" / "kernels.bin", tmp_path / "user" / "kernels.bin"]
    calls = []
    monkeypatch.setattr(library, "_cache_files", lambda: files)
    monkeypatch.setattr(library, "compile_kernels", lambda: calls.append(1) or code)
    return files, calls


def loads():
    return library._loaded.__wrapped__().address("solve_rows") != 0


@pytest.mark.parametrize(
    "damage", [lambda code: b"", lambda code: code[:-100], lambda code: code[:999] + b"?" + code[1000:]]
)
def test_a_damaged_cache_is_compiled_again_once(cache, damage):
    files, calls = cache
    assert loads()
    for path in files:
        path.write_bytes(damage(path.read_bytes()))
    assert loads()
    assert loads()
    assert len(calls) == 2


def test_a_cache_that_cannot_be_written_is_no_error(cache):
    files, calls = cache
    files[0].parent.write_text("a file in the place of the folder")
    assert loads()
    assert loads()
    assert len(calls) == 1
    files[1].unlink()
    files[1].mkdir()
    assert loads()
    assert len(calls) == 2


def test_a_compiler_that_fails_gives_a_message(monkeypatch, capsys):
    monkeypatch.setattr(library.sys, "executable", "false")
    with pytest.raises(InputError, match="could not be compiled"):
        library.compile_kernels()
    assert "Compiling the solver" in capsys.readouterr().err


def test_a_struct_refuses_an_array_that_a_kernel_would_misread():
    class Holder(Struct):
        values: Vector

    for array in (np.arange(4), np.arange(4.0)[::2]):
        with pytest.raises(TypeError):
            Holder(values=array)


def test_descents_do_not_depend_on_the_threads_or_on_what_their_memory_held(monkeypatch):
    problem = PROBLEMS["Lotka-Volterra"]()
    starts = np.random.default_rng(0).normal(problem.searched.centre, 0.5, (40, 4))
    monkeypatch.setenv("PINNBIO_WORKERS", "3")
    together = descend([Objective(problem)], starts, COARSE)
    for row in (0, 17, 39):
        rows._scratch.workspace.memory[:] = np.nan
        np.testing.assert_array_equal(descend([Objective(problem)], starts[[row]], COARSE).q[0], together.q[row])


@pytest.mark.parametrize("count", [1, 50])
def test_ctrl_c_stops_compiled_work(count):
    """Each row would take half a minute, in 2,000 experiments of 3,000 periods."""
    model = model_of({"x": "v", "v": "-w*x"}, [1, 0], {"w": 1}, {"x": "x"}) | {"conditions": ["plot"]}
    table = pd.DataFrame({"plot": np.arange(2000), "time": 2e4, "x": 0.0})
    problem = load_problem(model | {"initial_time": 0}, table)
    sampler = Sampler(problem, problem.model.search, problem.data.time, problem.data.conditions)
    sampler.batch(np.zeros((1, 1)))
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        sampler.batch(np.ones((count, 1)))
    assert np.isfinite(sampler.batch(np.zeros((50, 1))).values).all()  # so the threads are free again


def test_a_struct_keeps_its_machine_code_alive():
    """Two threads may build one model at once, and the cache then holds only one of the two."""
    system = system_of.__wrapped__(PROBLEMS["SIR"]().model.search, sensitivities=False).struct
    gc.collect()
    assert system.rates.code.address("rates") == system.rates
