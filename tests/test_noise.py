"""Each likelihood against scipy.stats and statsmodels, on a curve that has a closed form."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

from pinnbio import InputError, load_problem
from scripts.bench.problems import model_of
from tests.helpers import assert_gradient_is_right, estimates, fitted, row

TIME = np.linspace(0, 10, 31)
MEAN = 200 * np.exp(-0.4 * TIME)
LAWS = {
    "normal": lambda m, s: stats.norm(m, s),
    "lognormal": lambda m, s: stats.lognorm(s, scale=m),
    "laplace": lambda m, s: stats.laplace(m, s),
    "loglaplace": lambda m, s: stats.loglaplace(1 / s, scale=m),
    "poisson": lambda m, _: stats.poisson(m),
    "negative_binomial": lambda m, s: stats.nbinom(s**-2, 1 / (1 + s**2 * m)),
}


def decay(**observable):
    return model_of({"y": "-k*y"}, ["y0"], {"k": 1, "y0": 50}, {"y": {"value": "y", **observable}})


def drawn(noise):
    return LAWS[noise](MEAN, 4 if noise in ("normal", "laplace") else 0.3).rvs(random_state=1).astype(float)


def minimum(nll, start):
    found = optimize.minimize(
        lambda q: nll(*np.exp(q)),
        np.log(start),
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-10, "maxfev": 4000},
    )
    return np.exp(found.x), found.fun


@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize("noise", LAWS)
def test_the_maximum_likelihood(noise, limited):
    y, counts = drawn(noise), noise in ("poisson", "negative_binomial")
    below, above = limited & (y < 12), limited & (y > 150)

    def nll(k, y0, s):
        law = LAWS[noise](y0 * np.exp(-k * TIME), s)
        measured = law.logpmf(y) if counts else law.logpdf(y)
        return -np.where(below, law.logcdf(12 - counts), np.where(above, law.logsf(150), measured)).sum()

    result = fitted(
        decay(noise=noise),
        pd.DataFrame({"time": TIME, "y": np.where(below, "< 12", np.where(above, ">150", y.astype(str)))}),
    )
    best, least = minimum(nll, [0.4, 200, 4 if noise in ("normal", "laplace") else 0.3])
    assert result.metrics["nll"][0] == pytest.approx(least, abs=2e-3)
    assert result.parameters["estimate"].tolist() == pytest.approx(best[:2], rel=5e-3 if "laplace" in noise else 1e-4)
    assert set(result.parameters["verdict"]) == {"identified"}
    assert_gradient_is_right(result.problem)


def test_poisson_standard_errors_against_a_glm():
    y = drawn("poisson")
    glm = sm.GLM(y, sm.add_constant(TIME), sm.families.Poisson()).fit()
    assert row(fitted(decay(noise="poisson"), pd.DataFrame({"time": TIME, "y": y})), "k")["se"] == pytest.approx(
        glm.bse[1], rel=1e-4
    )


def test_lognormal_limits_and_bands_against_regression():
    y = drawn("lognormal")
    result, regression = (
        fitted(decay(noise="lognormal"), pd.DataFrame({"time": TIME, "y": y})),
        sm.OLS(np.log(y), sm.add_constant(TIME)).fit(),
    )
    assert row(result, "y0")[["low", "high"]].tolist() == pytest.approx(np.exp(regression.conf_int()[0]), rel=1e-4)
    assert result.metrics["rss"][0] == pytest.approx(regression.ssr)
    last = result.predictions.query("kind == 'observable'").iloc[-1][
        ["low", "high", "prediction_low", "prediction_high"]
    ]
    assert last.tolist() == pytest.approx(
        np.exp(regression.get_prediction([1, 10]).summary_frame().iloc[0, 2:]).tolist(), rel=1e-4
    )


def test_zeros_under_lognormal_noise_are_left_out_and_counted():
    problem = load_problem(decay(noise="lognormal"), pd.DataFrame({"time": TIME[:5], "y": [5, 3, 0, 1, -1]}))
    assert problem.account.left_out == {"y is 0 or less, under lognormal noise": 2}
    assert problem.data.value.tolist() == [5, 3, 1]


def test_a_value_where_the_model_must_be_zero_does_not_spoil_a_log_fit():
    model = model_of({"y": "k*(1 - y)"}, [0], {"k": 1}, {"y": {"value": "y", "noise": "lognormal"}})
    result = fitted(model, pd.DataFrame({"time": TIME, "y": np.maximum(-np.expm1(-0.3 * TIME), 0.01)}))
    assert row(result, "k")[["low", "high"]].tolist() == pytest.approx([0.3, 0.3], rel=1e-4)
    assert any("Left out 1 measurement" in note for note in result.notes)


@pytest.mark.parametrize(
    ("formula", "sd"), [("a + b*y", lambda m, a, b: a + b * m), ("2*a", lambda m, a, b: 2 * a + 0 * m)]
)
def test_an_sd_formula(formula, sd):
    y = stats.norm(MEAN, 2 + 0.1 * MEAN).rvs(random_state=2)
    model = decay(sd_formula=formula)
    result = fitted(
        model | {"parameters": model["parameters"] | {"a": 1, "b": 1}}, pd.DataFrame({"time": TIME, "y": y})
    )
    best, least = minimum(
        lambda k, y0, *rest: -stats.norm(m := y0 * np.exp(-k * TIME), sd(m, *rest)).logpdf(y).sum(), [0.4, 200, 2, 0.1]
    )
    assert result.metrics["nll"][0] == pytest.approx(least, abs=1e-5)
    assert estimates(result)["a"] == pytest.approx(best[2], rel=1e-3)
    assert row(result, "a")["verdict"] == "identified"


@pytest.mark.parametrize("kind", ["normal", "lognormal"])
def test_a_prior(kind):
    y, model = drawn("normal"), decay(sd=4)
    model["parameters"]["k"] = {"start": 1, "prior": {"kind": kind, "centre": 0.3, "sd": 0.002}}
    scale = np.log if kind == "lognormal" else float
    best, _ = minimum(
        lambda k, y0: np.sum((y0 * np.exp(-k * TIME) - y) ** 2) / 16 + ((scale(k) - scale(0.3)) / 0.002) ** 2,
        [0.3, 200],
    )
    result = fitted(model, pd.DataFrame({"time": TIME, "y": y}))
    assert result.parameters["estimate"].tolist() == pytest.approx(best, rel=1e-5)
    assert result.parameters["note"].tolist() == ["from_prior", ""]


@pytest.mark.parametrize(
    ("observable", "values", "message"),
    [
        ({"noise": "poisson", "sd": 1}, [3, 2], "takes no SD"),
        ({"noise": "poisson"}, [3, -2], "line 3: 'y' is a count"),
        ({}, [3, "BLQ"], "not the limit"),
        ({}, ["<3", "<3"], "Every value lies beyond"),
        ({"increments": True}, [3, 2], "increment at the initial time"),
    ],
)
def test_faults_are_named(observable, values, message):
    with pytest.raises(InputError, match=message):
        load_problem(decay(**observable), pd.DataFrame({"time": [0, 1], "y": values}))
