"""Commands as people type them: through pipes, with sweeps over labels, and with further tables."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from pinnbio import configure

QUICK = ["report=false", "seeds=3", "baselines=[]", "intervals=none"]
FILES = ["model=decay.yaml", "data=table.csv"]
RATES = {"lean": 0.3, "fat": 0.6}


@pytest.fixture(autouse=True)
def files(command):
    model = {
        "states": {"y": {"rate": "-k*y", "initial": "β"}},
        "parameters": {"k": 1, "β": {"start": 5, "fixed": True}},
        "observables": {"y": "y"},
    }
    Path("decay.yaml").write_text(yaml.safe_dump(model))
    rows = [(day, diet, 5 * np.exp(-rate * day)) for diet, rate in RATES.items() for day in range(6)]
    pd.DataFrame(rows, columns=["time", "diet", "y"]).to_csv("table.csv", index=False)
    return model


def test_a_run_outlasts_the_reader_of_its_output():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "pinnbio", *FILES, "each=diet", *QUICK, "hydra.run.dir=fit"]
    process = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (process.returncode, process.stderr) == (0, b"")
    assert json.loads(Path("fit/run.json").read_text())["status"] == "complete"


@pytest.mark.parametrize("labels", ["lean,fat", "[lean],[fat]"])
def test_a_sweep_selects_each_label_in_turn(command, labels):
    assert command("-m", *FILES, f"select.diet={labels}", *QUICK, "hydra.run.dir=sweep").status == 0
    found = [pd.read_csv(f"sweep/{job}/parameters.csv")["estimate"][0] for job in range(2)]
    assert found == pytest.approx(list(RATES.values()))


def test_a_sweep_varies_a_name_that_hydra_cannot_spell(command):
    words = ["task=simulate", "simulate.times=1", "simulate.noise=0", "model.parameters.β.start=1,2"]
    run = command("-m", "model=decay.yaml", *words, "hydra.run.dir=sweep")
    assert "Job 1: model.parameters.β.start=2" in run.out
    assert pd.read_csv("sweep/1/data.csv")["y"][0] == pytest.approx(2 / np.e)


def test_a_tilde_is_the_home_folder(command, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    command("model=decay.yaml", "task=simulate", "simulate.times=1", "hydra.run.dir=~/plan")
    assert (tmp_path / "home/plan/data.csv").exists()


def test_an_experiment_file_may_hold_its_model_and_dotted_keys(files):
    Path("study.yaml").write_text(yaml.safe_dump({"model": files, "data": "table.csv", "select.diet": "fat"}))
    problem, settings = configure("experiment=study.yaml", "model.parameters.k.start=2")
    assert problem.space.start.tolist() == [2]
    assert len(problem.data) == 6
    assert settings.baselines == ["nls"]


def test_a_further_table_has_headers_and_a_format_of_its_own(command):
    pd.read_csv("table.csv").rename(columns={"time": "Hour"}).to_csv("table.csv", index=False)
    command(*FILES, "columns.time=Hour", "select.diet=lean", *QUICK, "hydra.run.dir=fit")
    Path("plain.csv").write_text("time\n1.25\n")
    Path("other.csv").write_text("When;note\n1,250;x\n")
    for words in (["data=plain.csv"], ["data=other.csv", "columns.time=When", "table.decimal=comma"]):
        run = command("task=predict", "run=fit", "report=false", *words)
        assert run.table("predictions")["value"].tolist() == pytest.approx([5 * np.exp(-0.3 * 1.25)] * 2)
    assert command(f"experiment={run.folder}/config.yaml").table("predictions").equals(run.table("predictions"))


def test_a_simulated_table_keeps_its_input_and_its_column_of_sds(command):
    model = {
        "states": {"x": {"rate": "a*u - k*x", "initial": 0}},
        "parameters": {"a": 1, "k": 0.5},
        "inputs": {"u": "linear"},
        "observables": {"y": {"value": "x", "sd": "error"}},
    }
    Path("driven.yaml").write_text(yaml.safe_dump(model))
    time = np.arange(0, 12.1, 0.5)
    pd.DataFrame({"time": time, "u": 1 + np.sin(2 * time)}).to_csv("plan.csv", index=False)
    words = ["task=simulate", "data=plan.csv", "simulate.times=[3,6,9,12]", "simulate.noise=0", "simulate.truth.a=2"]
    simulated = command("model=driven.yaml", *words).folder / "data.csv"
    run = command("model=driven.yaml", f"data={simulated}", "task=evaluate", "model.parameters.a=2", "report=false")
    residuals = run.table("residuals")
    assert residuals["predicted"].tolist() == pytest.approx(residuals["observed"].tolist())


def test_a_variation_moves_all_levels_of_a_parameter_together(command):
    words = ["+model.parameters.k.per=diet", "simulate.conditions.diet=[lean,fat]", "simulate.times=1"]
    varied = ["simulate.subjects.mouse=200", "simulate.variation.k=0.2"]
    truth = command("model=decay.yaml", "task=simulate", *words, *varied).table("truth")
    values = truth.pivot_table("value", "mouse", "parameter")
    assert values["k[lean]"].equals(values["k[fat]"])
    assert np.log(values["k[lean]"]).std() == pytest.approx(0.2, rel=0.15)


@pytest.mark.parametrize(
    ("word", "advice"),
    [("simulate.truth.β=3", "β is fixed"), ("simulate.subjects.time=2", "has a column 'time' already")],
)
def test_a_simulation_refuses_what_it_would_lose(command, word, advice):
    assert advice in command("model=decay.yaml", "task=simulate", "simulate.times=1", word).err


def test_a_simulation_from_a_date_can_be_fitted(command):
    start = "model.initial_time=2024-03-01"
    simulated = command("model=decay.yaml", start, "task=simulate", "simulate.times=[1,2]", "simulate.noise=0").folder
    assert command("model=decay.yaml", start, f"data={simulated}/data.csv", *QUICK).estimates() == pytest.approx(
        {"k": 1}
    )


def test_a_model_that_stays_at_zero_asks_for_its_doses(command):
    assert "columns.amt=HEADER" in command(*FILES, "select.diet=fat", "model.states.y.initial=0", *QUICK).err


@pytest.mark.parametrize(("rate", "is_flagged"), [("k*y", True), ("-k*y", False)])
def test_sobol_indices_of_a_wild_output_are_flagged(command, rate, is_flagged):
    model = ["model=decay.yaml", f"model.states.y.rate={rate}", "model.parameters.β.fixed=false"]
    run = command(*model, "task=sensitivity", "sensitivity.time=3", "sensitivity.samples=128", "report=false")
    assert ("These indices are imprecise" in run.out) == is_flagged
