"""Groups are judged in stacks, and each must come out as it would alone. All data are simulated."""

import numpy as np
import pandas as pd
import pytest

import pinnbio
from pinnbio.ode.check import mismatches, stacks
from pinnbio.ode.check.stacks import Case, independent_curves
from pinnbio.ode.check.system import system_of
from pinnbio.ode.formulas import SolverError
from pinnbio.uncertainty.linearising import walds_at
from tests.closed_forms import KNOWN

TIMES = np.linspace(0, 10, 21)
ABSORPTION = {
    "states": {"gut": {"rate": "-ka*gut", "initial": 0}, "blood": {"rate": "ka*gut - k*blood", "initial": 0}},
    "parameters": {"ka": 1, "k": 0.1, "amount": 1},
    "doses": [{"state": "gut", "amount": "amount", "time": 0.25, "every": 4, "count": 3}],
    "observables": {"y": "blood"},
}
EXPLOSION = {"states": {"x": {"rate": "k*x^2", "initial": 1}}, "parameters": {"k": 0.01}, "observables": {"y": "x"}}
CHAIN = {
    "states": {"a": {"rate": "-k*a", "initial": "a0"}, "b": {"rate": "k*a - m*b", "initial": 0}},
    "parameters": {"k": {"start": 0.4, "bounds": [0.01, 0.6]}, "m": 0.1, "a0": 3},
    "definitions": {"ratio": "k/m"},
    "observables": {"a": "a", "b": {"value": "b", "sd": 0.05}},
}


def bateman(ka, k, amount, elapsed):
    elapsed = np.maximum(elapsed, 0)
    return amount * ka / (ka - k) * (np.exp(-k * elapsed) - np.exp(-ka * elapsed))


def cases_of(model, parameters):
    problem = pinnbio.load_problem(model, {"time": TIMES[1:], "y": np.ones(len(TIMES) - 1)})
    return [Case(problem, np.array(own, dtype=float), TIMES, problem.data.experiments) for own in parameters]


@pytest.fixture
def absorptions():
    """From slow to stiff, and from huge to tiny, with their closed forms."""
    parameters = [(ka, 0.3, amount) for ka in (0.01, 1, 100, 1e4) for amount in (1e-9, 1e-3, 1, 1e6)]
    truths = [sum(bateman(*own, TIMES - dose) for dose in (0.25, 4.25, 8.25))[None, :, None] for own in parameters]
    return cases_of(ABSORPTION, parameters), truths


def test_a_stack_is_exact_for_each_experiment_whatever_the_others_are(absorptions, monkeypatch):
    cases, truths = absorptions
    monkeypatch.delattr(stacks, "_solve_alone")
    for curves, truth in zip(independent_curves(cases), truths, strict=True):
        np.testing.assert_allclose(curves, truth, rtol=0, atol=1e-7 * truth.max())


def test_a_stack_meets_every_closed_form_that_an_experiment_meets_alone():
    stacked = 0
    for name, known in KNOWN.items():
        problem = known.problem()
        if not system_of(problem.model.search, problem.model.initial_time).can_stack:
            continue
        stacked += 1
        case = Case(problem, problem.space.start, np.array(known.times, dtype=float), problem.data.experiments)
        truth = known.expected()
        alone = independent_curves([case])[0].ravel()
        last_of_stack = independent_curves([case] * stacks.LEAST_STACK)[-1].ravel()
        if np.abs(alone - truth).max() < 1e-6 * np.abs(truth).max():  # Regrowth needs the careful solution.
            np.testing.assert_allclose(last_of_stack, truth, rtol=0, atol=1e-6 * np.abs(truth).max(), err_msg=name)
    assert stacked >= 8


def test_one_wrong_curve_in_a_stack_is_found_however_small_it_is(absorptions):
    cases, truths = absorptions
    truths[4] *= 1.01
    gaps = mismatches(cases, truths)
    assert gaps[4] == pytest.approx(0.01 / 1.01, rel=1e-4)
    assert np.delete(gaps, 4).max() < 1e-6


def test_an_experiment_without_a_solution_spoils_no_other():
    rates = np.linspace(0.01, 0.09, 30)
    rates[7] = 1
    found = independent_curves(cases_of(EXPLOSION, rates[:, None]))
    assert np.isnan(found.pop(7)).all()
    np.testing.assert_allclose(np.squeeze(found), 1 / (1 - np.outer(np.delete(rates, 7), TIMES)), rtol=1e-6)


def test_an_optimum_that_cannot_be_solved_leaves_the_others_their_linear_models():
    cases = cases_of(EXPLOSION, [[0.01], [1], [0.05]])
    first, failed, last = walds_at([(case.problem, case.parameters) for case in cases])
    assert isinstance(failed, SolverError)
    for wald, k in ((first, 0.01), (last, 0.05)):
        slopes = TIMES[1:] / (1 - k * TIMES[1:]) ** 2
        np.testing.assert_allclose(wald.jacobian[:, 0] * wald.scale, slopes, rtol=1e-7)


def unlike_groups():
    """Some have the same rows. Others have gaps, an outlier, a pattern, a rate beyond its bound, or nothing to fit."""
    random = np.random.default_rng(0)
    tables = []
    for number, k in enumerate([0.3, 0.4, 0.5, 0.9, 0.3, 0.4, 0.3, 0.2]):
        a = 5 * np.exp(-k * TIMES) + random.normal(0, 0.05, len(TIMES))
        b = bateman(k, 0.1, 5, TIMES) + random.normal(0, 0.05, len(TIMES))
        tables.append(pd.DataFrame({"id": str(number), "time": TIMES, "a": a, "b": b}))
    tables[0].loc[5, "a"] += 2
    tables[1]["b"] += 0.2 * np.sin(TIMES)
    tables[2] = tables[2][:1]
    tables[4].loc[[2, 9], "a"] = np.nan
    tables[5].loc[[3, 4], "b"] = np.nan
    tables[6] = tables[6][:3]
    return tables


def test_every_table_of_a_group_is_the_one_that_it_has_alone():
    tables = unlike_groups()
    settings = {"each": "id", "intervals": "wald", "method": "nls", "baselines": ["de"], "seeds": 3, "quiet": True}
    together = pinnbio.fit(CHAIN, pd.concat(tables), **settings)
    assert together.metrics["id"].tolist() == [str(number) for number in range(len(tables)) for _ in range(2)]
    assert set(together.diagnostics["verdict"]) == {"passed", "flagged", "too_few_points"}
    assert set(together.parameters["note"]) == {"", "on_bound", "not_fitted"}
    for table in tables[:2] + tables[3:]:
        for name, alone in pinnbio.fit(CHAIN, table, **settings).tables.items():
            own = together.tables[name]
            own = own[own["id"] == table["id"][0]].reset_index(drop=True)
            if len(own) or len(alone):
                pair = [one.drop(columns="seconds", errors="ignore") for one in (own, alone)]
                pd.testing.assert_frame_equal(*pair, rtol=1e-9, atol=1e-12)
