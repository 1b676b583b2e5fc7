"""The networks take the times of doses from the solver's schedule."""

import numpy as np
import pandas as pd
import pytest

from pinnbio import Settings, load_problem
from pinnbio.collocation.segments import cut_into_segments
from pinnbio.methods import paper
from pinnbio.optimize.member import Run

TIME = np.arange(1.0, 11)


def dosed_problem(doses, table, conditions=()):
    model = {
        "states": {"A": {"rate": "-k*A", "initial": 0}},
        "parameters": {"k": 0.3},
        "observables": {"A": "A"},
        "conditions": list(conditions),
        "doses": doses,
    }
    return load_problem(model, table)


def timed_by_a_column():
    """A dose of 5 every 4 hours, from hour 1 in one experiment and from hour 3 in the other."""
    table = pd.concat(pd.DataFrame({"time": TIME, "first": first, "A": 3.0}) for first in (1, 3))
    return dosed_problem([{"time": "first", "state": "A", "amount": 5, "every": 4}], table, ["first"])


@pytest.mark.parametrize("first", [1, 3, 2.5], ids=["one experiment", "the other", "a new one"])
def test_an_mlp_jumps_at_each_dose_and_nowhere_else_also_past_the_data(first):
    settings = Settings(seeds=1, device="cpu", paper={"epochs": 2, "width": 8})
    (member,) = paper.fit([timed_by_a_column()], Run(settings))
    time = np.arange(0, 20, 0.5)
    conditions = np.full((len(time), 1), float(first))
    jumps = member.curves(time + 1e-4, conditions)[:, 0] - member.curves(time, conditions)[:, 0]
    is_dose = (time >= first) & ((time - first) % 4 == 0)
    np.testing.assert_allclose(jumps, 5 * is_dose, atol=0.01)


def test_segments_begin_at_each_experiments_own_doses():
    segments, _ = cut_into_segments(timed_by_a_column())
    dosed = [(segment.conditions[0], segment.warp.origin) for segment in segments if segment.start.jump_counts == (1,)]
    assert dosed == [(1, 1), (1, 5), (1, 9), (3, 3), (3, 7)]


def test_a_dose_that_is_listed_twice_is_given_twice():
    dose = {"time": 2, "state": "A", "amount": 5}
    segments, _ = cut_into_segments(dosed_problem([dose, dose], pd.DataFrame({"time": TIME, "A": 3.0})))
    assert [sum(segment.start.jump_counts) for segment in segments] == [0, 2]
