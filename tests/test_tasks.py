from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

SOLUTIONS = {
    "tumor": (lambda _, y: 0.3 * y * np.log(100 / y), [1]),
    "gene": (lambda _, y: [35 - 0.8 * y[0], 0.6 * (y[0] - y[1])], [1, 1]),
    "sir": (lambda _, y: [-0.5 * y[0] * y[1], (0.5 * y[0] - 0.05) * y[1], 0.05 * y[1]], [0.99, 0.01, 0]),
}


def states(run):
    table = run.table("predictions").query("kind == 'state'")
    return table.pivot(index="time", columns="variable", values="value")[table["variable"].unique()]


@pytest.mark.parametrize("model", SOLUTIONS)
def test_the_forward_network_against_runge_kutta(command, model):
    found = states(command(f"model={model}", "task=solve", "report=false"))
    rates, initial = SOLUTIONS[model]
    expected = solve_ivp(rates, found.index[[0, -1]], initial, "DOP853", found.index, rtol=1e-12, atol=1e-14).y.T
    assert (np.abs(found - expected).max() / np.abs(expected).max(axis=0) < 1e-7).all()


def test_the_forward_network_on_a_users_model_with_a_switch_and_a_kink(command):
    Path("m.yaml").write_text(
        "states:\n  a: {rate: 'where(t < 1.3, k*dose, 0)', initial: 0}\n  b: {rate: '-min(b, 1)', initial: 3}\n"
        "parameters: {k: 2}\nconditions: [dose]\nobservables: {a: a, b: b}\n"
    )
    found = states(command("model=m.yaml", "task=solve", "simulate.span=5", "simulate.conditions.dose=[4]"))
    t = found.index.to_numpy()
    np.testing.assert_allclose(found, np.c_[8 * t.clip(max=1.3), np.where(t < 2, 3 - t, np.exp(2 - t))], atol=1e-6)


def test_a_typed_parameter_beats_the_built_in_truth(command):
    found = states(command("model=tumor", "task=solve", "model.parameters.K.start=40", "report=false"))
    assert found["X"].iloc[-1] == pytest.approx(40, rel=1e-4)


def test_an_mlp_solves_forward_too(command, device):
    arguments = [
        "method=paper",
        "seeds=1",
        "paper.epochs=800",
        "paper.lbfgs=150",
        "simulate.span=4",
        f"device={device}",
    ]
    found = states(command("model=tumor", "task=solve", "report=false", *arguments))
    np.testing.assert_allclose(found["X"], 100 * 0.01 ** np.exp(-0.3 * found.index), atol=1)


def test_the_simulated_pigs_follow_the_closed_form(command):
    run = command("experiment=amino_acids/simulate")
    keys, data = ["diet", "amino_acid", "animal"], run.table("data")
    assert len(data) == 3 * 8 * 8 * 16
    assert set(data["origin"]) == {"simulated"}
    table = data.join(run.table("truth").pivot(index=keys, columns="parameter", values="value"), on=keys)
    rate, t = table["lambda"], table["time"]
    expected = (
        table["C_0"] - table["C_delta"] * np.expm1(-rate * t) + table["AUC"] * rate**3 * t**2 * np.exp(-rate * t) / 2
    )
    np.testing.assert_allclose(table["C_true"], expected, rtol=1e-8)
    assert (table["C"] / expected).std() == pytest.approx(0.1, abs=0.005)
    assert np.log(rate).groupby(table["diet"]).std().mean() == pytest.approx(0.15, abs=0.025)
    assert (table["C_delta"] / table["C_0"]).abs().max() <= 0.15
    assert (
        "SIMULATED"
        in command(
            "experiment=amino_acids/reference",
            f"data={run.folder}/data.csv",
            "select.animal=1",
            "select.diet=INT",
            "seeds=3",
            "report=false",
        ).out
    )


def test_sobol_indices_of_a_product(command):
    Path("m.yaml").write_text(
        "states: {y: {rate: a*b, initial: 0}}\nparameters: {a: 1, b: 1, c: 1}\nobservables: {y: y}\n"
    )
    table = command(
        "model=m.yaml", "task=sensitivity", "simulate.span=1", "sensitivity.ranges={a:[0,1],b:[0,1]}"
    ).table("sensitivity")
    np.testing.assert_allclose(table[["first", "total"]], [[3 / 7, 4 / 7], [3 / 7, 4 / 7], [0, 0]], atol=0.02)


def test_sobol_indices_of_one_parameter(command):
    Path("m.yaml").write_text("states: {y: {rate: a, initial: 0}}\nparameters: {a: 1}\nobservables: {y: y}\n")
    table = command("model=m.yaml", "task=sensitivity", "simulate.span=1", "sensitivity.samples=256").table(
        "sensitivity"
    )
    assert table["total"].tolist() == pytest.approx([1], abs=0.03)
