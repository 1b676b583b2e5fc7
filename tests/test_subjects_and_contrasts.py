"""Pooled subjects and contrasts, against the classical tests on each subject's own summary. Data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pinnbio import Settings, fit, load, load_problem
from pinnbio.report.summary import describe_result
from pinnbio.tasks.compare import compare
from scripts.bench.problems import model_of
from tests.helpers import row

TIME = np.arange(1.0, 7)
SIGNED = {"start": 1, "bounds": [None, None]}
LINE = model_of({"y": "slope"}, [0], {"slope": SIGNED}, {"y": "y"})
BY_ARM = model_of({"y": "slope"}, [0], {"slope": SIGNED | {"per": "arm"}}, {"y": "y"})


def lines(slopes, seed=0, sd=0.2, **columns):
    """Return a noisy line through 0 for each mouse, with the `columns` given for each."""
    mouse = np.arange(len(slopes)).repeat(len(TIME))
    noise = np.random.default_rng(seed).normal(0, sd, len(mouse))
    table = pd.DataFrame(
        {"mouse": mouse, "time": np.resize(TIME, len(mouse)), "y": np.outer(slopes, TIME).ravel() + noise}
    )
    return table.assign(**{name: np.asarray(values)[mouse] for name, values in columns.items()})


def own_slopes(table):
    return table["y"].to_numpy().reshape(-1, len(TIME)) @ TIME / (TIME @ TIME)


def fitted(model, table, each=(), **settings):
    problem = load_problem(model, table, replicates="mouse" if "mouse" in table else None, each=each)
    return fit(problem, Settings(method="nls", baselines=[], seeds=3, **settings))


@pytest.mark.parametrize(("intervals", "tolerance"), [("profile", 1e-3), ("wald", 1e-4), ("bootstrap", 0.15)])
def test_pooled_subjects_give_the_t_interval_of_their_own_slopes(intervals, tolerance):
    table = lines([1.2, 2.5, 1.9, 3.1, 2.2])
    slopes = own_slopes(table)
    found = row(fitted(LINE, table, intervals=intervals), "slope")
    expected = np.array(stats.ttest_1samp(slopes, 0).confidence_interval())
    assert found[["estimate", "se"]].tolist() == pytest.approx([slopes.mean(), stats.sem(slopes)], rel=1e-4)
    assert (found[["low", "high"]] - slopes.mean()).tolist() == pytest.approx(expected - slopes.mean(), rel=tolerance)


def test_the_bands_of_pooled_subjects_are_for_their_mean_and_for_a_new_subject():
    table = lines([1.2, 2.5, 1.9, 3.1, 2.2, 1.6], sd=0.01)
    slopes = own_slopes(table)
    found = fitted(LINE, table).predict([10.0]).iloc[-1]
    half_width = 10 * stats.t.ppf(0.975, 5) * slopes.std(ddof=1)
    assert found["high"] - found["value"] == pytest.approx(half_width / np.sqrt(6), rel=0.01)
    assert found["prediction_high"] - found["value"] == pytest.approx(half_width * np.sqrt(1 + 1 / 6), rel=0.01)


def test_subjects_that_agree_by_luck_get_no_narrower_limits_than_their_noise_allows():
    table = lines([2, 2, 2])
    table["y"] -= np.outer(own_slopes(table) - 2, TIME).ravel()
    pooled = row(fitted(LINE, table), "slope")
    independent = row(fitted(LINE, table.drop(columns="mouse")), "slope")
    assert pooled["high"] - 2 == pytest.approx(independent["high"] - 2, rel=0.1)


@pytest.mark.parametrize("intervals", ["profile", "wald"])
def test_a_difference_between_two_arms_is_students_test_on_the_subjects(intervals):
    table = lines([1.2, 2.5, 1.9, 1.4, 3.1, 2.2, 3.9, 2.8], arm=list("aaaabbbb"))
    expected = stats.ttest_ind(own_slopes(table)[4:], own_slopes(table)[:4])
    (found,) = fitted(BY_ARM, table, intervals=intervals).contrasts.to_dict("records")
    assert [found[key] for key in ("parameter", "level", "against", "kind")] == ["slope", "b", "a", "difference"]
    assert [found["low"], found["high"]] == pytest.approx(expected.confidence_interval(), abs=2e-3)
    assert found["p"] == pytest.approx(expected.pvalue, rel=0.01)


def test_several_ratios_are_corrected_and_cover_definitions_and_summaries():
    table = lines([1, 1.1, 2], sd=0, arm=list("abc")).drop(columns="mouse")
    table["y"] *= np.random.default_rng(1).lognormal(0, 0.1, len(table))
    model = model_of({"y": "k"}, [0], {"k": {"start": 1, "per": "arm"}}, {"y": {"value": "y", "noise": "lognormal"}})
    model |= {"definitions": {"wait": "1/k"}, "summaries": {"peak": {"kind": "max", "of": "y"}}}
    result = fitted(model, table)
    logs = np.log(table["y"] / table["time"]).to_numpy().reshape(3, -1)
    se = np.sqrt(2 * logs.var(axis=1, ddof=1).mean() / 6)
    effects = logs.mean(axis=1)[1:] - logs[0].mean()
    half_width = se * stats.t.isf((1 - 0.95**0.5) / 2, 15)
    for name, sign in (("k", 1), ("wait", -1), ("peak", 1)):
        found = result.contrasts[result.contrasts["parameter"] == name]
        assert found["kind"].tolist() == ["ratio", "ratio"]
        np.testing.assert_allclose(
            np.log(found[["low", "high"]]), sign * effects[:, None] + [-half_width, half_width], atol=2e-3
        )
        np.testing.assert_allclose(found["p"], 1 - (1 - 2 * stats.t.sf(np.abs(effects) / se, 15)) ** 2, rtol=0.03)
    assert "corrected" in describe_result(result)


def test_contrasts_reach_the_terminal_the_page_and_a_reopened_run(command, tmp_path):
    lines([1.2, 2.5, 3.1, 2.2], arm=["007", "007", "x", "x"]).to_csv("mice.csv", index=False)
    (tmp_path / "model.yaml").write_text(str(BY_ARM).replace("None", "null"))
    run = command("model=model.yaml", "data=mice.csv", "replicates=mouse", "method=nls")
    assert "slope x 007 difference" in run.out
    assert "against the first" in (run.folder / "report.html").read_text()
    assert load(run.folder).contrasts["against"].tolist() == ["007"]


def trials(count, mice):
    random = np.random.default_rng(5)
    numbers = np.arange(count * mice)
    return lines(random.normal(2, 0.5, len(numbers)), run=numbers // mice, arm=numbers % 2)


def test_subjects_that_differ_are_no_lack_of_fit_but_a_bend_that_they_share_is():
    table = trials(40, 6).drop(columns="arm")
    stated = LINE | {"observables": {"y": {"value": "y", "sd": 0.2}}}
    straight = fitted(stated, table, each="run", intervals="none").diagnostics
    assert straight.query("verdict == 'flagged'")["run"].nunique() <= 5
    assert "too_few_points" not in set(straight["verdict"])
    bent = fitted(LINE, table.assign(y=table["y"] + np.sin(table["time"])), each="run", intervals="none").diagnostics
    assert (bent.query("test == 'pattern'")["verdict"] == "flagged").mean() > 0.9


def test_a_ranking_seldom_prefers_a_sham_effect_clearly():
    table = trials(60, 12)
    results = {
        name: fitted(model, table, each="run", intervals="none") for name, model in (("arms", BY_ARM), ("one", LINE))
    }
    criteria = {name: result.metrics["aicc"] for name, result in results.items()}
    design_effect = np.maximum(*(result.metrics["design_effect"] for result in results.values()))
    assert ((criteria["one"] - criteria["arms"]) / design_effect > 2).sum() <= 7
    comparison = compare(results)
    assert comparison.ranking["model"][0] == "one"
    assert comparison.design_effect > 3
