"""task=compare ranks models only on what all of them can score."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.optimize import curve_fit

import pinnbio
from pinnbio.report.comparison import conclusion
from pinnbio.tasks.compare import compare
from scripts.bench.problems import reference_file

FORFEIT = Path(__file__).parent / "faults" / "forfeit"
QUICK = ["method=nls", "baselines=[]", "seeds=3", "intervals=none", "report=false"]
CURVES = {
    "tumor": (lambda t, x0, r, K: K * (x0 / K) ** np.exp(-r * t), [1, 0.07, 5000]),
    "logistic": (lambda t, x0, r, K: K / (1 + (K / x0 - 1) * np.exp(-r * t)), [10, 0.2, 2000]),
    "exponential": (lambda t, x0, r: x0 * np.exp(r * t), [50, 0.1]),
}


def aicc_by_scipy(model, rows):
    curve, start = CURVES[model]
    time, volume = rows["time"].to_numpy(), rows["volume"].to_numpy()
    found, _ = curve_fit(lambda t, *logs: curve(t, *np.exp(logs)), time, volume, np.log(start), maxfev=10_000)
    rss = np.square(curve(time, *np.exp(found)) - volume).sum()
    n, k = len(rows), len(start) + 1
    return n * np.log(2 * np.pi * np.e * rss / n) + 2 * k * n / (n - k - 1)


def test_the_worst_model_does_not_win_where_its_rivals_have_no_aicc(command):
    data = reference_file("tumor_lm2_4luc.csv")
    models = f"models=[tumor,{FORFEIT / 'logistic.yaml'},{FORFEIT / 'exponential.yaml'}]"
    selection = ["select.mouse=[0,2,34,36,53]", "each=mouse", "columns.X=volume"]
    run = command("task=compare", models, f"data={data}", *selection, *QUICK)

    mice = pd.read_csv(data).groupby("mouse")
    expected = {name: sum(aicc_by_scipy(name, mice.get_group(one)) for one in (34, 36, 53)) for name in CURVES}
    table = run.table("comparison").set_index("model")
    assert table["aicc"].to_dict() == pytest.approx(expected, abs=0.01)
    assert list(table.index) == ["tumor", "logistic", "exponential"]
    assert table["n"].tolist() == [40, 40, 40]
    assert table["weight"]["exponential"] < 1e-6
    assert table["groups_won"].tolist() == [2, 1, 0]
    assert f"tumor is best by AICc, {expected['logistic'] - expected['tumor']:.3g} ahead of logistic." in run.out
    assert "The ranking rests on 3 of the 5 groups." in run.out
    assert "too few measurements for the AICc of tumor and logistic: mouse 0 and mouse 2." in run.out
    assert set(run.table("comparison_by_group").query("not ranked")["mouse"]) == {0, 2}


def simulated_growth(sizes):
    """Logistic curves, each with its own number of measurements."""
    random = np.random.default_rng(0)
    tables = []
    for name, count in sizes.items():
        time = np.linspace(0, 30, count)
        volume = CURVES["logistic"][0](time, 20, 0.3, 1000) + random.normal(0, 5, count)
        tables.append(pd.DataFrame({"id": name, "time": time, "X": volume}))
    return pd.concat(tables)


def fits_of(table, each=()):
    settings = pinnbio.Settings(method="nls", baselines=[], seeds=3, intervals="none", lodo="time")
    problems = {
        name: pinnbio.load_problem(FORFEIT / f"{name}.yaml", table, each=each) for name in ("exponential", "logistic")
    }
    return {name: pinnbio.fit(problem, settings) for name, problem in problems.items()}


@pytest.fixture(scope="module")
def fits():
    return fits_of(simulated_growth({"a": 8, "b": 8, "sparse": 5}), each=["id"])


def with_table(result, name, table):
    return replace(result, tables={**result.tables, name: table})


def held_out_error(result, query):
    rows = result.lodo.query(f"method == 'nls' and {query}")
    return (rows["observed"] - rows["predicted"]).abs().mean()


def test_every_criterion_leaves_out_a_group_in_which_one_model_has_no_answer(fits):
    logistic = fits["logistic"]
    comparison = compare(
        fits | {"logistic": with_table(logistic, "parameters", logistic.parameters.query("id != 'b'"))}
    )
    assert (comparison.ranked, comparison.unanswered, comparison.too_sparse) == (["id a"], ["id b"], ["id sparse"])
    for row in comparison.ranking.itertuples():
        own = fits[row.model].metrics.set_index("id").loc["a"]
        assert (row.aicc, row.bic) == pytest.approx((own["aicc"], own["bic"]))
        assert row.held_out_error == pytest.approx(held_out_error(fits[row.model], "id == 'a'"))
    assert "a model has no answer there: id b." in conclusion(comparison)


def test_a_failed_fold_is_left_out_for_every_model(fits):
    lodo = fits["logistic"].lodo
    failed = lodo.assign(predicted=lodo["predicted"].mask(lodo["time"] == 30))
    comparison = compare(fits | {"logistic": with_table(fits["logistic"], "lodo", failed)})
    for row in comparison.ranking.itertuples():
        assert row.held_out_error == pytest.approx(held_out_error(fits[row.model], "id != 'sparse' and time < 30"))
    assert "leaves out 2 measurements" in conclusion(comparison)


def test_a_model_without_a_rival_is_not_called_best(fits):
    comparison = compare(fits | {"logistic": replace(fits["logistic"], has_answer=False)})
    assert comparison.ranking[["weight", "rank_aicc", "rank_bic", "rank_held_out_error"]].isna().all(axis=None)
    assert "best" not in conclusion(comparison)
    assert "There is no answer for logistic." in conclusion(comparison)


def test_models_with_answers_in_different_groups_are_not_ranked(fits):
    kept = {"exponential": "a", "logistic": "b"}
    apart = {
        name: with_table(fit, "parameters", fit.parameters.query(f"id == '{kept[name]}'")) for name, fit in fits.items()
    }
    comparison = compare(apart)
    assert comparison.ranking.drop(columns="model").isna().all(axis=None)
    assert "cannot be ranked" in conclusion(comparison)


def test_one_sparse_curve_is_ranked_without_aicc(command):
    simulated_growth({"a": 5}).to_csv("t.csv", index=False)
    models = f"models=[{FORFEIT / 'exponential.yaml'},{FORFEIT / 'logistic.yaml'}]"
    run = command("task=compare", models, "data=t.csv", *QUICK[:-1])
    table = run.table("comparison")
    assert table["model"].tolist() == ["logistic", "exponential"]
    assert table[["aicc", "weight"]].isna().all(axis=None)
    assert "best by AICc" not in run.out
    assert "logistic is best by BIC" in (run.folder / "report.html").read_text(encoding="utf-8")


def test_a_group_that_one_model_cannot_fit_is_left_out(command):
    table = simulated_growth({"a": 8, "b": 8})
    table = pd.concat([table, pd.DataFrame({"id": ["empty"], "time": 10, "X": 0})])  # which has no logarithm
    table.to_csv("t.csv", index=False)
    model = yaml.safe_load((FORFEIT / "logistic.yaml").read_text())
    Path("logged.yaml").write_text(yaml.safe_dump(model | {"observables": {"X": {"value": "X", "noise": "lognormal"}}}))
    run = command("task=compare", f"models=[logged.yaml,{FORFEIT / 'logistic.yaml'}]", "data=t.csv", "each=id", *QUICK)
    assert run.table("comparison")["n"].tolist() == [16, 16]
    assert "no answer there: id empty." in run.out


def test_several_observables_count_in_their_own_sds_whatever_each_model_calls_them(fits):
    def with_second_observable(result, names):
        first = result.lodo.assign(observable=names[0])
        second = first.assign(
            observable=names[1], observed=1000 * first["observed"], predicted=1000 * first["predicted"]
        )
        return with_table(result, "lodo", pd.concat([first, second], ignore_index=True))

    names = {"exponential": ["x", "y"], "logistic": ["size", "mass"]}
    comparison = compare({name: with_second_observable(fit, names[name]) for name, fit in fits.items()})
    for row in comparison.ranking.itertuples():
        spread = fits[row.model].lodo.query("method == 'nls' and id != 'sparse'")["observed"].std()
        assert row.held_out_error == pytest.approx(held_out_error(fits[row.model], "id != 'sparse'") / spread)
