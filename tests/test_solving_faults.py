"""Whole commands on simulated data that a solver gets wrong if it is blind between its steps, or bound to units."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

from tests.closed_forms import boluses, chain, gaussian

FAULTS = Path(__file__).with_name("faults")


@pytest.fixture
def fitted(command):
    """Run the default command without a report on one of the folders, and see that its curve passes the check."""

    def run(name, *more):
        done = command(f"model={FAULTS / name}/model.yaml", f"data={FAULTS / name}/data.csv", "report=false", *more)
        assert done.status == 0, done.err
        assert done.table("metrics")["ode_mismatch"][0] < 1e-5
        return done

    return run


def with_limits(done, parameter):
    return done.table("parameters").set_index("parameter").loc[parameter, ["estimate", "low", "high"]].tolist()


def predicted(command, folder, times):
    done = command("task=predict", f"run={folder}", f"predict.times={times}", "report=false")
    return done.table("predictions").query("variable == 'y'")["value"].tolist()


def least_squares(name, solution, **starts):
    """Return the estimates that SciPy fits to a folder's data through a closed form."""
    table = pd.read_csv(FAULTS / name / "data.csv")
    found, _ = curve_fit(solution, table["time"].to_numpy(float), table["y"], list(starts.values()), table.get("s"))
    return dict(zip(starts, found, strict=True))


def test_a_daily_pulse_goes_on_in_a_forecast(fitted, command):
    done = fitted("predict_pulse", "until=720")
    last = done.table("predictions").query("method == 'pinn' and variable == 'y' and time == 720").iloc[0]
    assert last["value"] == pytest.approx(18.274, abs=1e-3)
    assert last["low"] < last["value"] < last["high"]
    assert predicted(command, done.folder, [168, 336]) == pytest.approx([17.645, 18.252], abs=1e-3)


def test_a_daily_event_goes_on_in_a_prediction(fitted, command):
    folder = fitted("predict_event").folder
    assert predicted(command, folder, [1440, 2400]) == pytest.approx([38.77, 38.77], abs=0.03)


@pytest.mark.parametrize(
    ("name", "solution", "starts"),
    [
        ("event_window", lambda t, k, A: 20 * np.exp(-k * t) + A * boluses(t, [40.3], k), {"k": 0.05, "A": 50}),
        ("pulse_fit", lambda t, k: 20 * np.exp(-k * t) + 100 * gaussian(t, 13.9, 0.03, k), {"k": 0.1}),
        ("chatter", lambda t, k: np.minimum(k * t, 5), {"k": 1.2}),
        ("wide_sd_column", lambda t, k, x_0: x_0 * np.exp(-k * t), {"k": 3, "x_0": 1e12}),
        ("states100", chain(100).solution, {"k": 1, "A": 3}),
    ],
)
def test_estimates_against_a_closed_form(fitted, name, solution, starts):
    done = fitted(name)
    assert done.estimates() == pytest.approx(least_squares(name, solution, **starts), rel=1e-3)
    assert (done.table("parameters")["verdict"] == "identified").all()


def test_a_window_in_a_state(fitted):
    assert with_limits(fitted("state_window"), "k") == pytest.approx([0.020035, 0.019278, 0.020824], rel=1e-3)


def test_an_event_that_holds_at_the_start_fires(fitted):
    assert fitted("event_true_at_start").estimates()["k"] == pytest.approx(0.19954, rel=1e-4)


def test_a_signed_parameter_far_from_1(fitted):
    done = fitted("signed_1e9")
    assert with_limits(done, "k") == pytest.approx([0.30003, 0.28839, 0.31198], rel=1e-3)
    assert done.estimates()["a"] == pytest.approx(6.6e6, rel=0.02)
