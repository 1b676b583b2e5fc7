import numpy as np
import pandas as pd
import pytest

from pinnbio import InputError, Settings, fit, load_problem
from tests.helpers import fitted

RATES = {"007": 0.2, "b": 0.5, "1.0": 0.9}


def mice():
    """Each on its own times, and without noise."""
    grids = {name: np.linspace(0, 3 + place, 5 + 2 * place) for place, name in enumerate(RATES)}
    return pd.concat(
        pd.DataFrame({"mouse": name, "time": t, "y": 5 * np.exp(-RATES[name] * t)}) for name, t in grids.items()
    )


@pytest.mark.parametrize("method", ["pinn", "nls"])
def test_each_group_has_its_own_fit_under_its_own_label(decay, method, device):
    result = fit(
        load_problem(decay[0], mice(), each="mouse"), Settings(method=method, baselines=[], seeds=3, device=device)
    )
    rates = result.parameters.query("parameter == 'k'")
    assert result.parameters.columns[0] == "mouse"
    assert dict(rates[["mouse", "estimate"]].to_numpy()) == pytest.approx(RATES)


def test_a_group_trains_as_it_would_alone(decay):
    recipe = {
        "epochs": 40,
        "lbfgs": 5,
        "width": 16,
        "terms": {"data": {"kind": "data"}, "p": {"kind": "physics", "at": "data"}},
    }
    settings = Settings(method="paper", baselines=[], seeds=1, intervals="none", paper=recipe)
    together = fit(load_problem(decay[0], mice(), each="mouse"), settings).parameters.query("mouse == '007'")
    alone = fit(load_problem(decay[0], mice().query("mouse == '007'")), settings).parameters
    np.testing.assert_allclose(together["estimate"], alone["estimate"], rtol=1e-3)


def test_a_bad_group_is_reported_and_the_others_finish(command, decay):
    pd.concat([mice(), pd.DataFrame({"mouse": ["lost"], "time": 0, "y": 5})]).to_csv("t.csv", index=False)
    run = command("model=tumor", "data=t.csv", "columns.X=y", "each=mouse", "select.mouse=[b,lost]", "seeds=3")
    assert run.status == 0
    assert "Not fitted: mouse lost" in run.out
    assert set(run.table("metrics").query("accepted > 0")["mouse"]) == {"b"}
    assert set(run.table("parameters").query("note == 'not_fitted'")["mouse"]) == {"lost"}
    assert (run.folder / "figures" / "estimates.png").exists()


def test_held_out_times_are_scored_and_never_fitted(decay):
    model, table = decay
    table.loc[table["time"] > 5, "y"] += 1
    result = fitted(model, table, holdout={"keep": [0, 1, 2, 3, 4, 5]})
    assert result.parameters["estimate"].tolist() == pytest.approx([0.3, 5])
    assert result.metrics.iloc[0][["n", "test_rmse"]].tolist() == pytest.approx([6, 1])
    assert fitted(model, table, holdout={"share": 1 / 3}).residuals["set"].value_counts().to_dict() == {
        "fit": 6,
        "test": 3,
    }


def test_a_scan_of_starts_around_an_earlier_run(decay, tmp_path):
    problem = load_problem(decay[0], mice(), each="mouse")
    fit(problem, Settings(method="nls", seeds=3)).parameters.to_csv(tmp_path / "p.csv", index=False)
    scan = Settings(method="nls", starts=str(tmp_path / "p.csv"), seeds={"count": 3, "scan": 0.5})
    np.testing.assert_allclose(
        fit(problem, scan).members["before.k"], np.outer(list(RATES.values()), [0.5, 1, 1.5]).ravel(), rtol=1e-6
    )
    with pytest.raises(InputError, match="no estimate of k"):
        fit(load_problem(decay[0], mice().replace("b", "c"), each="mouse"), scan)
