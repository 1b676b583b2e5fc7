import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from scipy.integrate import odeint

from pinnbio import configure

QUICK = ["report=false", "seeds=3"]
ROOT = Path(__file__).parents[1]


@pytest.fixture
def files(tmp_path, decay):
    (tmp_path / "sir.yaml").write_text(yaml.safe_dump(decay[0]))  # a built-in's name, which must not win
    decay[1].to_csv(tmp_path / "counts.csv", index=False)
    return ["model=sir.yaml", "data=counts.csv"]


def test_a_users_model_and_its_saved_config(command, files):
    run = command(*files, "model.parameters.k.start=0.5", *QUICK)
    assert run.estimates() == pytest.approx({"k": 0.3, "y0": 5})
    assert re.fullmatch(r"outputs/\d{4}-\d\d-\d\d/[\d-]+", run.folder.relative_to(Path.cwd()).as_posix())
    assert yaml.safe_load((run.folder / "model.yaml").read_text())["parameters"]["k"] == {"start": 0.5}
    Path("counts.csv").unlink()
    pd.testing.assert_frame_equal(
        command(f"experiment={run.folder}/config.yaml").table("members"), run.table("members")
    )


def test_users_text_stays_text(command, decay, monkeypatch):
    monkeypatch.setenv("SECRET", "leaked")
    name, unit = "=<b>$\\frac$ µ", "${oc.env:SECRET}"
    model = decay[0] | {"observables": {name: {"value": "y", "unit": unit}}}
    Path("my model (1).yaml").write_text(yaml.safe_dump(model))
    decay[1].rename(columns={"y": "Größe [mm]", "time": "Tag"}).to_csv("Mäuse, (1).csv", index=False)
    Path("more.yaml").write_text(yaml.safe_dump({"columns": {name: "Größe [mm]"}}))
    run = command(
        "model=my model (1).yaml", "data=Mäuse, (1).csv", "columns.time=Tag", "experiment=more.yaml", "seeds=3"
    )
    assert run.estimates() == pytest.approx({"k": 0.3, "y0": 5})
    page = (run.folder / "report.html").read_text()
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    assert set(run.table("residuals")["observable"]) == {f"'{name}"}
    assert unit in (run.folder / "model.yaml").read_text()


def test_names_and_formulas_that_hydra_cannot_spell(command, decay):
    Path("m.yaml").write_text("states: {y: {rate: -λ*y, initial: 5}}\nparameters: {λ: 1}\nobservables: {in bed: y}\n")
    decay[1].to_csv("t.csv", index=False)
    overrides = ["columns.in bed=y", "model.parameters.λ.start=0.2", "model.states.y.rate=-2*(λ*y)"]
    assert command("model=m.yaml", "data=t.csv", *overrides, *QUICK).estimates() == pytest.approx({"λ": 0.15})


def test_a_built_in_model_on_counts_estimates_its_initial_values(command):
    time = np.arange(15.0)
    infected = odeint(
        lambda y, _: [-1.7 * y[0] * y[1] / 763, (1.7 * y[0] / 763 - 0.45) * y[1]], [760, 3], time, rtol=1e-11
    )
    pd.DataFrame({"time": time, "ill": infected[:, 1]}).to_csv("flu.csv", index=False)
    arguments = ["model=sir", "data=flu.csv", "columns.I=ill", "baselines=[]", "report=false"]
    expected = {"beta": 1.7, "gamma": 0.45, "R0": 1.7 / 0.45, "S_0": 760}
    assert command(*arguments).estimates() == pytest.approx(expected | {"I_0": 3}, rel=1e-4)
    assert command(*arguments, "model.states.I.initial=3").estimates() == pytest.approx(expected, rel=1e-4)


def test_simulated_data_are_labelled(command):
    run = command("model=tumor", *QUICK)
    assert "SIMULATED" in run.out
    assert json.loads((run.folder / "run.json").read_text())["simulated"]
    data = run.table("data")
    assert set(data["origin"]) == {"simulated"}
    np.testing.assert_allclose(data["X"], 100 * np.exp(np.log(0.01) * np.exp(-0.3 * data["time"])), rtol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sedes.count=3"], "unknown key 'sedes'. Did you mean 'seeds'?"),
        (["+typo=1"], "unknown key 'typo'"),
        (["seeds.count=0"], "seeds.count"),
        (["model=tumour"], "Did you mean 'tumor'?"),
        (["model=tumor,sir"], "Add -m"),
        (["model=none.yaml"], "Cannot read 'none.yaml'"),
        (["model=sir.yaml"], "Add data="),
        (["model=sir", "data=none.csv"], "Cannot read 'none.csv'"),
        (["model=sir", "data=counts.csv"], "no column 'S'"),
        (["model=sir", "model.parameters.bta.start=2"], "Did you mean 'beta'?"),
        (["model=sir", "model.states.R.rate=gama*I"], "Unknown name 'gama'"),
        (["model=sir", "lodo=dose"], "names no condition"),
        (["loss.synthetic=0.5"], "only method=paper reads it"),
        (["method=paper", "loss.synthetc=0.5"], "Did you mean 'synthetic'?"),
        (["method=paper", "loss.synthetic=0.1,0.2"], "Add -m"),
        (["-m", "sweep=sw", "seeds.first=1,2"], "A sweep inside a sweep"),
        (["sweep=sw", "method=nls"], "only method=paper reads it"),
        (["model=sir", "task=solve", "baselines=[de]"], "this run uses solve"),
        (["model=sir.yaml", "task=simulate"], "needs times"),
        (["sweep=sw", "loss.synthetic=0.3"], "A sweep inside a sweep"),
        (["counts.csv"], "KEY=VALUE"),
        pytest.param(
            ["device=cuda"], "device=cpu", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU")
        ),
    ],
)
def test_bad_input_gets_one_message(command, files, arguments, message):
    run = command(*arguments)
    assert run.status == 2
    assert message in run.err
    assert run.err.count("\n") == 1
    assert not list(Path().rglob("run.json"))


def test_with_no_accepted_member_the_run_says_why_and_keeps_its_files(command, files):
    run = command(*files, "+model.gates.low={kind:range,of:y,max:4}", "seeds=3")
    assert run.status == 1
    assert "No pinn member was accepted. Failed: low in 3 (y exceeds 4 by 1)" in run.out
    assert run.table("parameters").empty
    assert run.table("members")["reason"].str.startswith("low:").all()
    assert (run.folder / "figures" / "gates.png").exists()
    assert json.loads((run.folder / "run.json").read_text())["status"] == "no_answer"


@pytest.mark.parametrize("again", [[], ["-m", "seeds.first=1,2"]])
def test_no_run_overwrites_another(command, files, again):
    folder = command(*files, *QUICK, "hydra.run.dir=my run").folder
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "never overwrites" in command(*files, *QUICK, "hydra.run.dir=my run", *again).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_sw_sweep(command):
    run = command("sweep=sw", "paper.epochs=10", "paper.width=8", "seeds=2", "lodo=false", "intervals=none")
    table = run.table("sweep")
    assert table[["loss.synthetic", "method"]].to_numpy().tolist() == [[0.2, "paper"], [0.3, "paper"], [0.5, "paper"]]
    assert table["rss"].nunique() == 3
    assert (run.folder / "sweep.png").exists()


def test_a_failed_job_does_not_end_its_sweep(command, files):
    run = command("-m", "model=sir.yaml,tumor", "method=pinn,nls", *QUICK)
    assert run.status == 2
    assert run.table("sweep")["status"].tolist() == ["failed", "failed", "complete", "complete"]


def test_help_and_config_mistakes_do_not_load_torch(tmp_path):
    code = "import sys; from pinnbio.train import main; main(); print('torch' in sys.modules)"
    for argument in ("--help", "typo=1"):
        done = subprocess.run([sys.executable, "-c", code, argument], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout.split()[-1] == "False"


def test_an_override_reaches_the_model_that_an_overlay_chose():
    assert configure("experiment=ode_pinn/tumor_forward", "model.parameters.K.start=5")[0].space.start.tolist() == [
        0.3,
        5,
    ]


def test_an_override_of_one_term_keeps_the_generic_others():
    terms = configure("model=amino_acid", "method=paper", "paper.terms.physics.points=32")[1].paper.terms
    assert (set(terms), terms["physics"].points) == ({"data", "physics", "initial"}, 32)
