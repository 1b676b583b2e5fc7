"""Each rule of the search, on a problem that needs it. All tables are simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from pinnbio import Settings, configure, load_problem
from pinnbio.methods import nls, pinn, tries
from pinnbio.methods.paper import pilot_curves
from pinnbio.optimize import finishing, shooting
from pinnbio.optimize.descent import COARSE, descend
from pinnbio.optimize.member import TIE, Member, Run
from pinnbio.optimize.nearest import nearest_to_start
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.shooting import refined, shoot
from pinnbio.optimize.starts import Start
from pinnbio.optimize.widening import goes_on, later_starts
from pinnbio.run.planning import Plan
from pinnbio.settings import Seeds
from pinnbio.tasks.compare import plans
from scripts.bench.problems import PROBLEMS, UNTUNED, chain_curve, chain_model, model_of
from scripts.bench.search import best_known
from tests.helpers import estimates, fitted, row

TIME = np.arange(1.0, 13)
NOISE = np.random.default_rng(0).normal(size=len(TIME))


@pytest.mark.parametrize("start", [0, 1])
def test_a_signed_parameter_gives_the_same_answer_in_any_units(start):
    def inflow(size):
        signed = {"start": start, "bounds": [None, None]}
        model = model_of({"x": "a - k*x"}, [10 * size], {"k": 0.2, "a": signed}, {"y": "x"})
        table = pd.DataFrame({"time": TIME, "y": size * (-1 + 11 * np.exp(-0.3 * TIME) + 0.1 * NOISE)})
        return row(fitted(model, table), "a")[["estimate", "low", "high"]].to_numpy(float) / size

    expected = inflow(1.0)
    assert expected[1] < -0.3 < expected[2]
    for size in (1e9, 1e15) if start else (1e-12, 1e9, 1e15):
        assert inflow(size) == pytest.approx(expected, rel=1e-3)


def test_an_exact_zero_cannot_shrink_an_sd_formula():
    observable = {"value": "x", "sd_formula": "a + b*y"}
    model = model_of({"x": "s - k*x"}, [0], {"s": 1, "k": 1, "a": 0.2, "b": 0.2}, {"y": observable})
    table = pd.DataFrame({"time": TIME, "y": 10 * -np.expm1(-0.3 * TIME) * (1 + 0.05 * NOISE)})
    with_zero = fitted(model, pd.concat([pd.DataFrame({"time": [0.0], "y": [0.0]}), table]))
    assert with_zero.metrics["nll"][0] == pytest.approx(fitted(model, table).metrics["nll"][0], abs=TIE)


def test_rivals_leave_out_the_same_exact_zeros():
    table = pd.DataFrame({"time": [0, *TIME], "y": [0, *(10 * -np.expm1(-0.3 * TIME) + 0.2 * NOISE)]})
    observables = {"combined": {"value": "x", "sd_formula": "a + b*y"}, "additive": {"value": "x", "sd_formula": "a"}}
    problems = {
        name: load_problem(model_of({"x": "s - k*x"}, [0], {"s": 1, "k": 1, "a": 0.2, "b": 0.2}, {"y": y}), table)
        for name, y in observables.items()
    }
    assert [len(plan.groups[0].problem.data) for plan in plans(problems, Settings()).values()] == [12, 12]
    assert len(Plan.of(problems["additive"], Settings()).groups[0].problem.data) == 13


def test_the_nearest_of_equally_good_fits_against_scipy():
    """The data tell only the product of a and b."""
    y = np.exp(-0.3 * TIME) + 0.02 * NOISE
    model = model_of({"x": "-a*b*x"}, [1], {"a": 2, "b": 5}, {"y": {"value": "x", "sd": 0.02}})
    problem = load_problem(model, pd.DataFrame({"time": TIME, "y": y}))

    def misfit(q):
        return np.sum((np.exp(-10 * np.exp(q.sum()) * TIME) - y) ** 2) / (2 * 0.02**2)

    least = minimize(misfit, [-1, -2], method="Nelder-Mead", options={"xatol": 1e-10, "fatol": 1e-12})
    tie = {"type": "ineq", "fun": lambda q: least.fun + TIE - misfit(q)}
    expected = minimize(lambda q: q @ q, least.x, constraints=tie, tol=1e-12).x
    for first in (0, 100):
        members = nls.fit([problem], Run(Settings(seeds={"first": first})))
        assert nearest_to_start(members) == pytest.approx([2, 5] * np.exp(expected), rel=1e-5)


def test_the_renin_pilot_does_not_depend_on_where_descents_end(monkeypatch):
    problem, settings = configure()
    seen = problem.observing(settings.paper.observables)
    expected = pilot_curves(seen)
    other_seeds = Run(Settings(seeds={"first": 500, "count": 6, "spread": 30}), widen=True)
    monkeypatch.setattr(nls, "reference_members", lambda problem: nls.fit([problem], other_seeds))
    np.testing.assert_allclose(pilot_curves(seen), expected, atol=1e-4)


def pinn_members(problem, **settings):
    return pinn.fit([problem], Run(Settings(device="cpu", **settings)))


def arrivals(members, name):
    return sum(member.nll < best_known(name) + TIE for member in members)


def trained(members):
    return sum(bool(member.weights) for member in members)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_an_easy_fit_trains_networks_only_on_request(decay, noise):
    model, table = decay
    problem = load_problem(model, table.assign(y=table["y"] + noise * (-1) ** np.arange(len(table))))
    members, asked = pinn_members(problem), pinn_members(problem, pinn={"networks": "always"})
    assert (trained(members), trained(asked)) == (0, 10)
    assert {member.route for member in asked} == {"network"}
    assert members[0].parameters == pytest.approx(asked[0].parameters, rel=1e-4)


def test_networks_find_what_shooting_misses():
    problem = PROBLEMS["Lorenz"]()
    assert arrivals(nls.fit([problem], Run(Settings())), "Lorenz") < 3
    assert arrivals(pinn_members(problem), "Lorenz") == 10


def test_a_wider_network_follows_one_that_was_too_narrow():
    problem = PROBLEMS["Brusselator"]()
    narrow = pinn_members(problem, pinn={"widths": [32]})
    assert arrivals(narrow, "Brusselator") < arrivals(pinn_members(problem), "Brusselator")


def test_a_wrong_model_gets_one_round_of_networks_if_they_agree(monkeypatch):
    """Its residuals have a pattern, so shooting alone does not convince."""
    model = model_of({"y": "-k*y"}, ["y0"], {"k": 1, "y0": 5}, {"y": "y"})
    problem = load_problem(model, pd.DataFrame({"time": TIME, "y": 13 - TIME}))
    rounds = []
    attempt = pinn.attempt
    monkeypatch.setattr(pinn, "attempt", lambda widths, *rest: rounds.append(len(widths)) or attempt(widths, *rest))
    assert trained(pinn_members(problem)) == 10
    assert sum(rounds) == 10


def test_a_large_model_trains_no_networks():
    times = np.linspace(0.5, 2.5, 21)
    table = pd.DataFrame({"time": times, "y": chain_curve(times, 40, rate=0.7, dose=5) + np.sin(5 * times)})
    assert trained(pinn_members(load_problem(chain_model(40), table))) == 0


def test_a_descent_follows_a_curved_valley():
    """Its floor falls by only 0.2 from here, and its walls are a million times as steep."""
    problem = UNTUNED["May-Leonard"]()
    member = refined(problem, problem.coordinates(np.array([0.56, 0.11, 1.89])))
    assert arrivals([member], "May-Leonard") == 1


def test_members_at_one_optimum_share_its_polishing(decay):
    problem = load_problem(*decay)
    first, second = shoot([[Start(problem, seed, np.array([seed, 1.0])) for seed in (0, 1)]])[0]
    assert first.parameters is second.parameters
    assert first.parameters == pytest.approx([0.3, 5], rel=1e-7)


def test_a_hopeless_optimum_is_not_polished():
    problem = PROBLEMS["Lotka-Volterra"]()
    start = Start(problem, 0, problem.searched.centre + np.array([1.5, 0, 1, 0]))
    ((alone,), (behind,)) = shoot([[start], [replace(start, best=best_known("Lotka-Volterra"))]])
    assert alone.value > best_known("Lotka-Volterra") + 10
    assert behind.work < alone.work


def test_a_descent_that_cannot_catch_up_is_given_up():
    problem = UNTUNED["May-Leonard"]()
    starts = np.random.default_rng(0).normal(problem.searched.centre, 1, (10, 3))
    free = descend([Objective(problem)], starts, COARSE)
    chased = descend([Objective(problem)], starts, COARSE, rivals=np.array(-1e6))
    assert chased.solves.sum() < free.solves.sum() / 2


def test_a_rough_descent_is_least_squares_at_the_guessed_sds():
    """Estimated SDs would hold k at 0.3, where the first observable fits exactly."""
    model = model_of({"x": "-k*x"}, [5], {"k": 1}, {"fast": "x", "slow": "sqrt(x)"})
    table = pd.DataFrame({"time": TIME, "fast": 5 * np.exp(-0.3 * TIME), "slow": 5**0.5 * np.exp(-0.05 * TIME)})
    problem = load_problem(model, table)

    def squares(q):
        x = 5 * np.exp(-np.exp(q[0]) * TIME)
        return sum(np.sum((y - table[name]) ** 2) / table[name].var() for name, y in (("fast", x), ("slow", x**0.5)))

    rough = descend([Objective(problem)], np.log([[0.3]]), replace(COARSE, gain=1e-9), rough=True)
    assert rough.q[0] == pytest.approx(minimize(squares, [-1]).x, abs=1e-3)


@pytest.mark.parametrize(
    ("values", "routes", "expected"),
    [
        ([0] * 5 + [9] * 5, {}, False),
        ([0] * 4 + [9] * 6, {}, True),  # under half of the first round
        ([0] * 3 + [9] * 17, {}, False),
        ([9] * 10 + [0] * 10, {}, True),  # the last round found something better
        ([0] * 2 + [9] * 8 + [0] * 10, dict.fromkeys(range(10, 20), "earlier_optimum"), True),
        ([0] + [9] * 59, {}, False),  # the rounds are used up
    ],
)
def test_when_the_search_goes_on(decay, values, routes, expected):
    problem = load_problem(*decay)
    members = [Member(problem, k, "ok", route=routes.get(k, "start"), value=value) for k, value in enumerate(values)]
    assert goes_on(members, Seeds()) == expected


@pytest.mark.parametrize(
    ("rates", "agreeing", "rounds", "expected"),
    [
        ("-k*y", 8, 1, False),
        ("-k*y", 7, 1, True),
        ("-k*y", 8, 4, True),  # an optimum that few reach
        ("-k*y*y", 8, 1, True),  # a fair fit that leaves a pattern
        ("-k*y*y", 8, 2, False),
        ("-k*y*(y - 4)", 8, 2, True),  # a poor fit
    ],
)
def test_agreement_on_a_good_fit_needs_no_more_patience(rates, agreeing, rounds, expected):
    table = pd.DataFrame({"time": TIME, "y": 5 * np.exp(-0.3 * TIME) + 0.05 * (-1) ** TIME})
    problem = load_problem(model_of({"y": rates}, [5], {"k": 0.2}, {"y": "y"}), table)
    best = replace(refined(problem, problem.searched.centre), idle=False)
    worse = replace(best, value=best.value + 9)
    members = [best] * agreeing + [worse] * (16 * rounds - agreeing)
    assert goes_on(members, Seeds(count=16, widen=200, patience=12, agreement=8)) == expected
    assert goes_on(members, Seeds(count=16, widen=200, patience=12))


def test_polishing_ends_on_a_flat_floor_and_still_ties_with_the_best():
    problem = UNTUNED["May-Leonard"]()
    start = np.array([[1.57, 0.58333, -0.3063]])
    crawled = descend([Objective(problem)], start, shooting.FINE)
    ended = descend([Objective(problem)], start, finishing.POLISH)
    assert ended.solves[0] < crawled.solves[0]
    assert ended.value[0] < best_known("May-Leonard") + TIE


def test_members_that_agree_on_a_plateau_are_followed_by_wider_ones():
    model = model_of({"y": "-k*y"}, [5], {"k": 3e4}, {"y": "y"})
    result = fitted(model, pd.DataFrame({"time": TIME, "y": 5 * np.exp(-0.3 * TIME)}), method="nls", seeds=10)
    assert result.members["nll"][:10].min() > result.metrics["nll"][0] + 100
    assert estimates(result)["k"] == pytest.approx(0.3, rel=1e-6)


def test_later_members_take_turns_at_four_ways_of_starting(decay):
    problem = load_problem(*decay)
    starts = later_starts(nls.fit([problem], Run(Settings(seeds=8))), Seeds(count=8))
    ways = [("start", False), ("temporary_prior", True), ("earlier_optimum", False), ("earlier_optimum", True)]
    assert [(start.route, start.prior is not None) for start in starts] == 2 * ways


def test_a_dear_model_is_polished_to_the_same_optimum_with_few_solves_at_the_full_tolerance(monkeypatch):
    problem = PROBLEMS["Lotka-Volterra"]()
    usual = refined(problem, problem.searched.centre)
    full_solves = []

    def counting(objectives, q, precision, **options):
        fits = descend(objectives, q, precision, **options)
        if precision.rtol == shooting.FINE.rtol:
            full_solves.append((precision.solves, fits.solves.sum()))
        return fits

    monkeypatch.setattr(shooting, "COSTLY", 0)
    monkeypatch.setattr(finishing, "DEAR", 0)
    monkeypatch.setattr(shooting, "descend", counting)
    monkeypatch.setattr(finishing, "descend", counting)
    dear = refined(problem, problem.searched.centre)
    np.testing.assert_allclose(dear.parameters, usual.parameters, rtol=1e-5)
    assert dear.value == pytest.approx(usual.value, abs=1e-6)
    [(allowed, taken)] = full_solves
    assert 0 < taken <= allowed < 10


def test_wild_starts_are_dropped_only_beside_a_good_fit(monkeypatch):
    problem = UNTUNED["Rössler"]()
    members = nls.fit([problem], Run(Settings()))
    assert min(member.value for member in members) == pytest.approx(best_known("Rössler"), abs=0.02)
    assert max(member.work for member in members) < 10**7

    monkeypatch.setattr(shooting, "WILD", 2)  # which makes every start wild, so that none may be dropped
    members = nls.fit([PROBLEMS["SIR"]()], Run(Settings()))
    assert all(member.status == "ok" for member in members)


@pytest.mark.parametrize(("feedback", "networks"), [("0", 0), ("1e-9*z", tries.SCOUTS)])
def test_noise_gets_a_few_networks_only_if_the_model_can_oscillate(feedback, networks):
    time = np.arange(12.0)
    table = pd.DataFrame({"time": time, "y": 5 * np.exp(-0.1 * time) + (-1) ** time})
    model = model_of({"y": f"{feedback} - k*y", "z": "y - z"}, [5, 0], {"k": 0.1}, {"y": "y"})
    members = pinn_members(load_problem(model, table))
    assert sum(bool(member.weights) for member in members) == networks


@pytest.mark.parametrize(("wobble", "networks"), [("noise", 0), ("pattern", tries.LARGE_SCOUTS)])
def test_a_large_model_with_a_fair_fit_trains_few_networks(monkeypatch, wobble, networks):
    errors = {"noise": 0.1 * (-1) ** TIME, "pattern": 0.3 * np.sin(TIME / 2)}[wobble]
    model = model_of({"y": "-k*y"}, [5], {"k": 0.2}, {"y": "y"})
    problem = load_problem(model, pd.DataFrame({"time": TIME, "y": 5 * np.exp(-0.3 * TIME) + errors}))
    monkeypatch.setattr(tries, "is_heavy", lambda problem: True)
    assert trained(pinn_members(problem)) == networks


def test_a_large_model_trains_all_its_networks_if_they_find_the_optimum(monkeypatch):
    monkeypatch.setattr(tries, "is_heavy", lambda problem: True)
    assert arrivals(pinn_members(PROBLEMS["Lorenz"]()), "Lorenz") == 10
