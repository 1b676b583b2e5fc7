"""A population run from end to end: its files, its refusals, its folds, its gates and resuming."""

import numpy as np
import pandas as pd
import pytest
import yaml

import pinnbio
from pinnbio import InputError, Settings, fit, load_problem
from pinnbio.checkpoints import Checkpoints
from pinnbio.population import fitting
from pinnbio.run.planning import Plan
from pinnbio.run.study import carry_out
from tests.helpers import estimates
from tests.test_population import DECAY, decays, population

RANDOM = DECAY | {"parameters": {"k": {"start": 1, "random": True}, "top": {"start": 1, "random": True}}}


def with_k(**keys):
    return DECAY | {"parameters": {"k": {"start": 1, **keys}, "top": 1}}


def test_a_run_is_written_and_opens_again(command, tmp_path):
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(RANDOM | {"correlated": ["k", "top"]}))
    decays().assign(id=lambda table: table["id"].map("{:03}".format)).to_csv(tmp_path / "d.csv", index=False)
    run = command("model=m.yaml", "data=d.csv", "subjects=id", "report=false")
    assert list(run.estimates()) == ["k", "top", "sd(k)", "sd(top)", "corr(k,top)", "noise(y)"]
    assert list(run.table("individuals")) == ["id", "parameter", "estimate", "low", "high", "eta"]
    assert {"id", "population", "cwres", "npde"} <= set(run.table("residuals"))
    opened = pinnbio.load(run.folder)
    assert opened.individuals["id"][0] == opened.residuals["id"][0] == "000"
    again = command("model=m.yaml", "data=d.csv", "subjects=id", "task=evaluate", f"starts={run.folder}/parameters.csv")
    assert again.table("metrics")["nll"][0] == pytest.approx(opened.metrics["nll"][0], abs=0.01)


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (RANDOM, {"subjects": None}, "Add subjects=COLUMN"),
        (RANDOM, {"subjects": None, "replicates": "id"}, "Add subjects=COLUMN"),
        (RANDOM, {"replicates": "id"}, "not both"),
        (RANDOM, {"select": {"id": 3}}, "only id 3"),
        (RANDOM, {"subjects": "mouse"}, "mouse"),
        (RANDOM, {"method": "paper"}, "no random effects"),
        (RANDOM, {"method": "evaluate"}, "SD of the random effect of k and top"),
        (with_k(random="lognormal", bounds=[-1, 5]), {}, "positive start"),
        (with_k(random="logit"), {}, "two bounds"),
        (with_k(random={"fixed": True}), {}, "Give that too"),
        (with_k(random=0.3), {}, "sd: 0.3"),
        (with_k(random=True, occasions="id"), {}, "no subject was measured at two levels"),
        (with_k(random=True) | {"correlated": [["k", "top"]]}, {}, "'top', which has no random effect"),
        (RANDOM | {"correlated": [["k", "tpo"]]}, {}, "top"),
        (RANDOM | {"correlated": [{"of": ["k", "top"], "start": 1.5}]}, {}, "Move them towards 0"),
    ],
)
def test_what_is_no_population_is_refused_with_its_remedy(model, keys, message):
    with pytest.raises(InputError, match=message):
        fit(model, decays(), **{"subjects": "id", **keys})


def test_a_covariate_that_changes_within_a_subject_must_be_an_input():
    model = RANDOM | {"states": {"y": {"rate": "-k*wt*y", "initial": "top"}}, "conditions": ["wt"]}
    table = decays()
    with pytest.raises(InputError, match=r"'wt' changes within.*inputs"):
        population(model, table.assign(wt=1 + 0.01 * table["time"]))


def test_a_subject_that_cannot_be_solved_is_named():
    model = RANDOM | {"states": {"y": {"rate": "-k*y/wt", "initial": "top"}}, "conditions": ["wt"]}
    table = decays()
    result = population(model, table.assign(wt=np.where(table["id"] == 7, 0, 1)))
    assert not result.has_answer
    assert "1 of 12 subjects cannot be solved at any values that were tried: id 7" in " ".join(result.notes)


def test_a_fixed_sd_is_held_and_not_counted():
    result = population(with_k(random={"sd": 0.05, "fixed": True}), decays())
    assert estimates(result)["sd(k)"] == pytest.approx(0.05)
    assert result.metrics["k"][0] == 3


def test_a_subject_that_is_left_out_is_predicted_by_the_others_typical_curve():
    table = decays(subjects=5)
    lodo = population(RANDOM, table, lodo="id", intervals="none").lodo
    others = estimates(population(RANDOM, table[table["id"] != 2], intervals="none"))
    own = lodo[(lodo["method"] == "pinn") & (lodo["held_out"] == "2")]
    np.testing.assert_allclose(own["predicted"], others["top"] * np.exp(-others["k"] * own["time"]), rtol=1e-4)


def test_times_that_are_held_out_are_predicted_by_each_subjects_own_curve():
    result = population(RANDOM, decays(), holdout={"keep": [0.5, 2, 9]})
    own = result.individuals.pivot(index="id", columns="parameter", values="estimate")
    test = result.residuals.query("set == 'test'").set_index("id")
    np.testing.assert_allclose(test["predicted"], (own["top"] * np.exp(-5 * own["k"]))[test.index], rtol=1e-5)


def test_gates_judge_the_typical_subject():
    result = population(RANDOM | {"gates": {"low": {"kind": "range", "of": "y", "max": 5}}}, decays())
    assert not result.has_answer
    assert not result.members["accepted"].any()
    assert "The typical subject fails a gate in every fit of the population: low (y exceeds 5" in result.notes[0]


def test_each_group_is_a_population_of_its_own():
    table = pd.concat([decays(1).assign(drug="a"), decays(2).assign(drug="b"), decays(3, 1).assign(drug="c")])
    result = fit(RANDOM, table, subjects="id", each="drug", intervals="wald")
    alone = population(RANDOM, decays(2)).parameters
    np.testing.assert_allclose(
        result.parameters.query("drug == 'b'")[["estimate", "low"]], alone[["estimate", "low"]], rtol=1e-6
    )
    assert "Not fitted: drug c. A population needs several subjects" in result.notes[0]


def test_a_run_that_is_broken_off_goes_on_to_the_same_numbers(tmp_path, monkeypatch):
    plan = Plan.of(load_problem(RANDOM, decays(), subjects="id"), Settings())
    (whole,) = carry_out([plan])

    def broken(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fitting, "polished", broken)
        with pytest.raises(KeyboardInterrupt):
            list(carry_out([plan], checkpoints=Checkpoints(tmp_path)))
    monkeypatch.setattr(fitting, "Search", broken)
    (resumed,) = carry_out([plan], checkpoints=Checkpoints(tmp_path))
    for name in ("parameters", "individuals", "residuals"):
        pd.testing.assert_frame_equal(resumed.tables[name], whole.tables[name], check_exact=True)
