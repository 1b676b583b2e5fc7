import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import yaml
from scipy import optimize, stats

from pinnbio import Settings, fit, load_problem
from pinnbio.uncertainty.curves import ModelCurves
from scripts.bench.problems import model_of
from tests.helpers import estimates, fitted, row
from tests.test_optima import CASES

TIME = np.arange(1.0, 8)
NOISE = np.random.default_rng(3).normal(size=40)
SATURATION = model_of({"y": "k*(top - y)"}, [0], {"k": 1, "top": 1}, {"y": "y"})
RISE = 10 * -np.expm1(-0.4 * TIME) + 0.5 * NOISE[:7]


def case(name):
    folder = next(path for path in CASES if path.name == name)
    return yaml.safe_load((folder / "model.yaml").read_text()), folder / "data.csv"


def said(result, words):
    return any(words in note for note in result.notes)


def test_profile_limits_against_a_search_with_the_f_threshold():
    def rss(k, top):
        return np.sum((top * -np.expm1(-k * TIME) - RISE) ** 2)

    result = fitted(
        SATURATION | {"definitions": {"slope": "k*top", "odd": "k + top"}}, pd.DataFrame({"time": TIME, "y": RISE})
    )
    threshold = result.metrics["rss"][0] * (1 + stats.f.ppf(0.95, 1, 5) / 5)
    held = {"top": lambda k, v: rss(k, v), "slope": lambda k, v: rss(k, v / k), "odd": lambda k, v: rss(k, v - k)}
    for name, cost in held.items():
        found = row(result, name)

        def excess(value, cost=cost):
            return (
                optimize.minimize_scalar(cost, bounds=(0.01, 1.5), args=(value,), options={"xatol": 1e-10}).fun
                - threshold
            )

        expected = [optimize.brentq(excess, found["estimate"], factor * found["estimate"]) for factor in (0.5, 2)]
        assert found[["low", "high"]].tolist() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("intervals", "tolerance"), [("profile", 1e-4), ("wald", 1e-5), ("bootstrap", 0.15)])
def test_every_kind_of_interval_is_students_for_a_line(intervals, tolerance):
    signed, y = {"start": 1, "bounds": [None, None]}, 3 - 0.5 * TIME + 0.2 * NOISE[:7]
    model = model_of({"y": "slope"}, ["offset"], {"slope": signed, "offset": signed}, {"y": "y"})
    found, regression = (
        row(fitted(model, pd.DataFrame({"time": TIME, "y": y}), intervals=intervals), "slope"),
        sm.OLS(y, sm.add_constant(TIME)).fit(),
    )
    assert (found[["low", "high"]] - found["estimate"]).tolist() == pytest.approx(
        regression.conf_int()[1] - regression.params[1], rel=tolerance
    )


def test_a_parameter_of_one_observable_has_that_observables_freedom():
    signed, late = {"start": 1, "bounds": [None, None]}, np.arange(1.0, 31)
    table = pd.concat(
        [
            pd.DataFrame({"time": TIME[:4], "x": 2 * TIME[:4] + NOISE[:4]}),
            pd.DataFrame({"time": late, "y": late + NOISE[10:]}),
        ]
    )
    result = fitted(model_of({"x": "a", "y": "b"}, [0, 0], {"a": signed, "b": signed}, {"x": "x", "y": "y"}), table)
    assert row(result, "a")[["low", "high"]].tolist() == pytest.approx(
        sm.OLS(table["x"][:4], TIME[:4]).fit().conf_int().iloc[0], rel=1e-4
    )


def test_a_product_is_named():
    assert said(fitted(*case("product_only")), "ktx and ktl cannot be told apart. The data determine only ktx*ktl.")


def test_a_sum_and_a_ratio_are_named():
    model = model_of({"y": "-(a + b)*y"}, ["dose/V"], {"a": 1, "b": 1, "dose": 5, "V": 1}, {"y": "y"})
    result = fitted(model, pd.DataFrame({"time": TIME, "y": 5 * np.exp(-0.4 * TIME) + 0.02 * NOISE[:7]}))
    assert said(result, "only a + b.")
    assert said(result, "only dose/V.")
    assert result.parameters["verdict"].tolist() == ["one_sided"] * 2 + ["not_identifiable"] * 2


def test_a_rate_that_its_bound_holds():
    result = fitted(*case("negative_rate"))
    assert row(result, "kloss")[["verdict", "note"]].tolist() == ["one_sided", "on_bound"]
    table = pd.read_csv(case("negative_rate")[1])
    t = table["time"]

    def chi2(k, loss):
        made = 10 * k / (k - loss) * (np.exp(-loss * t) - np.exp(-k * t))
        return (
            np.sum((10 * np.exp(-k * t) - table["parent"]) ** 2) + np.sum((made - table["metabolite"]) ** 2)
        ) / 0.25**2

    least, there = (
        optimize.minimize_scalar(chi2, bounds=(0.2, 1), args=(loss,)).fun for loss in (0, row(result, "kloss")["high"])
    )
    assert there - least == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.02)


def test_the_swap_of_two_rates_is_found_from_one_start():
    conc = 5 * 1.2 / 1.05 * (np.exp(-0.15 * TIME) - np.exp(-1.2 * TIME)) + 0.03 * NOISE[:7]
    model = model_of({"gut": "-ka*gut", "A": "ka*gut - ke*A"}, [100, 0], {"ka": 1, "ke": 0.1, "V": 10}, {"c": "A/V"})
    result = fitted(model, pd.DataFrame({"time": TIME, "c": conc}), seeds={"count": 1, "spread": 1})
    first, second = result.optima.pivot(index="optimum", columns="parameter", values="estimate").to_dict("records")
    assert first["ka"] > first["ke"]
    assert [second["ka"], second["ke"], second["V"]] == pytest.approx(
        [first["ke"], first["ka"], first["V"] * first["ke"] / first["ka"]], rel=1e-3
    )


def test_a_profile_that_finds_a_better_optimum_updates_the_answer():
    model = model_of(
        {"y": "0.1*log(a)^2*(log(a) - 3)^2 + 0.05*(3 - log(a))^2"}, [0], {"a": 1.05}, {"y": {"value": "y", "sd": 10}}
    )
    result = fitted(
        model, pd.DataFrame({"time": TIME, "y": -0.5 * TIME}), method="nls", seeds={"count": 1, "spread": 1}
    )
    assert result.members.query("method == 'nls'")["a"].tolist() == pytest.approx([1.2], abs=0.1)
    assert row(result, "a")[["estimate", "source"]].tolist() == [pytest.approx(np.exp(3), rel=0.01), "profile"]
    assert said(result, "better optimum than any member")


def test_a_constant_rate_lacks_fit_where_the_true_one_varies():
    model, table = case("time_varying_rate")
    assert not said(fitted(model, table), "Lack of fit")
    constant = model | {"definitions": {}, "parameters": {"beta": 1, "gamma": 1}}
    assert said(fitted(constant, table), "Lack of fit")
    assert said(fitted(constant | {"observables": {"infectious": "I", "recovered": "R"}}, table), "Lack of fit")


def test_a_correct_model_is_seldom_flagged():
    time, random = np.linspace(0.5, 10, 16), np.random.default_rng(0)
    table = pd.concat(
        pd.DataFrame({"run": run, "time": time, "y": 10 * -np.expm1(-0.4 * time) + random.normal(0, 0.3, 16)})
        for run in range(100)
    )
    result = fit(load_problem(SATURATION, table, each="run"), Settings(method="nls", seeds=3, intervals="none"))
    assert result.diagnostics.query("verdict == 'flagged'")["run"].nunique() <= 10
    assert stats.kstest(result.diagnostics.query("test == 'pattern'")["p"], "uniform").pvalue > 0.01


def test_an_outlier_against_statsmodels():
    time, signed = np.arange(1.0, 16), {"start": 1, "bounds": [None, None]}
    y = time + NOISE[10:25] + 12 * (time == 9)
    result = fitted(
        model_of({"y": "a"}, ["b"], {"a": signed, "b": signed}, {"y": "y"}), pd.DataFrame({"time": time, "y": y})
    )
    expected = sm.OLS(y, sm.add_constant(time)).fit().outlier_test()[8]
    assert result.diagnostics.query("test == 'outlier'").iloc[0][["statistic", "p"]].tolist() == pytest.approx(
        expected[[0, 2]], rel=1e-4
    )
    assert result.residuals.query("outlier")["time"].tolist() == [9]


def test_a_test_with_too_few_points_says_so():
    result = fitted(SATURATION, pd.DataFrame({"time": TIME, "y": RISE})[:4])
    assert set(result.diagnostics["verdict"]) == {"too_few_points"}
    assert said(result, "too few measurements to test")


def test_cross_validation_over_times_and_subjects():
    table = pd.concat(
        pd.DataFrame({"rat": rat, "time": TIME, "y": slope * TIME}) for rat, slope in {"a": 1, "b": 2, "c": 6}.items()
    )
    problem = load_problem(model_of({"y": "k"}, [0], {"k": 1}, {"y": "y"}), table, replicates="rat")
    by_rat, by_time = (
        fit(problem, Settings(method="nls", seeds=3, lodo=key)).lodo.query("method == 'nls'") for key in ("rat", "time")
    )
    np.testing.assert_allclose(
        by_rat["predicted"] / by_rat["time"], by_rat["held_out"].map({"a": 4, "b": 3.5, "c": 1.5}), rtol=1e-4
    )
    np.testing.assert_allclose(by_time["predicted"], 3 * by_time["held_out"], rtol=1e-4)


def test_a_transmission_rate_as_an_unknown_function_of_time():
    model, table = case("time_varying_rate")
    model |= {"definitions": {}, "parameters": {"gamma": 1}, "functions": {"beta": {"of": "t", "start": 0.3}}}
    result = fitted(model, table, seeds=10)
    curve = result.functions.query("5 <= at <= 50")
    truth = 0.090538148 + (0.30091497 - 0.090538148) / (1 + np.exp((curve["at"] - 23.801692) / 3))
    np.testing.assert_allclose(curve["value"], truth, rtol=0.1)
    assert estimates(result) == pytest.approx({"gamma": 0.12}, rel=0.02)


@pytest.mark.parametrize(
    ("rate", "law"), [("g*N", lambda n: 0.8 * (1 - n / 100)), ("g", lambda n: 0.8 * n * (1 - n / 100))]
)
def test_a_logistic_law_as_an_unknown_function_of_the_state(rate, law):
    time = np.linspace(0, 9, 40)
    table = pd.DataFrame({"time": time, "N": 100 / (1 + 19 * np.exp(-0.8 * time)) + 0.2 * NOISE})
    model = model_of({"N": rate}, [5], {}, {"N": "N"}) | {"functions": {"g": {"of": "N", "start": 1}}}
    curve = fitted(model, table, seeds=10).functions
    assert np.abs(curve["value"] - law(curve["at"])).max() < 0.05 * law(curve["at"]).max()


def test_a_functions_band_widens_where_there_are_no_data():
    time = np.r_[0:10:0.5, 30:40:0.5]
    table = pd.DataFrame({"time": time, "y": 2 + np.sin(time / 4) + 0.05 * NOISE})
    model = model_of({"y": "10*(level - y)"}, [2], {}, {"y": "y"}) | {"functions": {"level": {"of": "t", "start": 1}}}
    curve = fitted(model, table).functions.set_index("at")
    width = curve["high"] - curve["low"]
    assert width.loc[18:22].min() > 4 * width.loc[3:7].max()


def test_a_parameter_that_a_function_makes_up_for_is_said_to_be_so():
    time = np.linspace(0.5, 20, 40)
    table = pd.DataFrame({"time": time, "X": 3 * -np.expm1(-time / 2) + np.sin(time / 2) + 0.03 * NOISE})
    model = model_of({"X": "p - k*X"}, [0], {"k": 0.5}, {"X": "X"}) | {"functions": {"p": {"of": "t", "start": 1}}}
    assert row(fitted(model, table), "k")["note"] == "from_smoothing"
    alone = fitted(model | {"parameters": {}, "constants": {"k": 0.5}}, table)
    assert alone.predict(time[:3]).query("kind == 'observable'")["value"].tolist() == pytest.approx(
        alone.residuals["predicted"][:3].tolist()
    )


def test_a_band_leaves_out_the_states_that_it_does_not_need():
    """The first state and its rate have no path to the second, whose curve is a closed form."""
    model = {
        "states": {"other": {"rate": "-j*other", "initial": 1}, "x": {"rate": "-k*x", "initial": "size"}},
        "parameters": {"j": 7, "k": 0.3, "size": 5},
        "observables": {"y": "x"},
    }
    time = np.array([1.0, 2, 4])
    problem = load_problem(model, pd.DataFrame({"time": time, "y": [4, 3, 1.5]}))
    curves = ModelCurves(problem, time, np.zeros((3, 0)), np.array([1]), 1e-9)
    parameters = np.array([[7, 0.3, 5]])
    expected = 5 * np.exp(-0.3 * time)
    np.testing.assert_allclose(curves.values(parameters)[0, :, 0], expected, rtol=1e-7)
    gradients = curves.gradients(parameters, np.zeros(3, dtype=int), np.arange(3))
    np.testing.assert_allclose(gradients, np.column_stack([0 * time, -time * expected, expected / 5]), rtol=1e-6)
