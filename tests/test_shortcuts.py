"""What is shared, reused or skipped to save time must leave every result as it would be without that."""

import numpy as np
import pandas as pd
import pytest
import sympy

import pinnbio
from pinnbio.checkpoints import Checkpoints
from pinnbio.compiled.structs import Indices, Struct, Vector
from pinnbio.model.equations import jacobian
from pinnbio.model.primitives import kink, power
from pinnbio.ode.sampler import Sampler
from pinnbio.optimize.objective import Objective
from pinnbio.problem.groups import split
from pinnbio.run.csv_files import BLOCK, write_table
from pinnbio.uncertainty.linearising import wald_at

TIMES = np.array([0.0, 1, 2, 4, 8])


class Sample(Struct):
    size_of_unit: float
    numbers: Vector
    places: Indices


def decay(table, bounds=(0.01, 10), **options):
    model = {
        "states": {"x": {"rate": "-k*x", "initial": "a"}},
        "parameters": {"k": {"start": 0.2, "bounds": list(bounds)}, "a": 1},
        "observables": {"y": "x"},
    }
    return pinnbio.load_problem(model, pd.DataFrame(table), **options)


def noisy_decay(**options):
    return decay({"time": TIMES, "y": np.exp(-0.3 * TIMES) + np.array([1, -2, 1, 2, -1]) / 100}, **options)


def test_groups_that_share_a_schedule_keep_their_own_sizes():
    sizes = [1e9, 1e-9]
    values = np.outer(sizes, np.exp(-0.3 * TIMES))
    table = {"well": np.repeat(["a", "b"], len(TIMES)), "time": np.tile(TIMES, 2), "y": values.ravel()}
    groups = split(decay(table, each="well"))
    samplers = [Sampler(group, group.model.search, *group.data.places) for group in groups]

    assert samplers[0].schedule.sample_time is samplers[1].schedule.sample_time
    for sampler, size, truth in zip(samplers, sizes, values, strict=True):
        assert sampler.schedule.typical_size == size
        np.testing.assert_allclose(sampler.values(np.array([0.3, size]))[:, 0], truth, rtol=1e-7)


def test_a_replaced_struct_differs_from_its_original_in_the_given_fields_alone():
    numbers = np.arange(3.0)
    original = Sample(size_of_unit=1.0, numbers=numbers)
    assert list(original.replaced(size_of_unit=2.5).words) == list(Sample(size_of_unit=2.5, numbers=numbers).words)
    assert list(original.words) == [np.float64(1).view(np.int64), numbers.ctypes.data, 0]


@pytest.mark.parametrize("numbers", [np.arange(6.0)[::2], np.arange(3), np.ones((2, 2)).T])
def test_a_struct_refuses_an_array_that_a_kernel_would_misread(numbers):
    with pytest.raises(TypeError, match="contiguous"):
        Sample(numbers=numbers)


def test_a_point_is_the_same_whatever_is_evaluated_before_and_after_it():
    objective = Objective(noisy_decay())
    q = np.array([0.3, -0.2])
    points = [objective.at(q), objective.at(-q), objective.at(q), objective.at(2 * q)]
    fresh = Objective(noisy_decay()).at(q)
    for point in points[::2]:
        assert point.value == fresh.value
        np.testing.assert_equal(vars(point.score), vars(fresh.score))
        np.testing.assert_equal([point.q, point.gradient], [fresh.q, fresh.gradient])
        np.testing.assert_equal(point.jacobian_factor, fresh.jacobian_factor)


def test_errors_of_all_parameters_together_are_those_of_each_alone_even_at_a_bound():
    wald = wald_at(noisy_decay(bounds=(0.01, 0.25)), np.array([0.25, 0.97]))
    assert wald.pinned.tolist() == [True, False]
    alone = [wald.se(gradient, np.array(0.0)) for gradient in np.eye(2)]
    np.testing.assert_allclose(wald.parameter_se, alone, rtol=1e-12, equal_nan=False)


def test_derivatives_term_by_term_are_those_of_sympy():
    symbols = x, y, k = sympy.symbols("x y k", real=True)
    formulas = [x, -x, 2.5 * k * x - k * y + 3, x * y * (x + k), k * x / (y + x), x**2 * y, power(x, k) * x]
    formulas += [kink(x - 1, k * x, y) * k, sympy.exp(-k * x) * y + x, sympy.S.Zero]
    found = jacobian(formulas, symbols)
    for row, formula in enumerate(formulas):
        for column, symbol in enumerate(symbols):
            assert found.get((row, column), 0) == formula.diff(symbol)


def test_a_table_of_several_blocks_reads_back_exactly(tmp_path):
    random = np.random.default_rng(0)
    numbers = random.normal(size=(BLOCK + 1, 4)) * 10.0 ** random.integers(-300, 300, (BLOCK + 1, 4))
    numbers[:3] = [[np.nan] * 4, [np.inf, -np.inf, np.nan, 0], [1, np.nan, np.nan, np.inf]]
    table = pd.DataFrame(numbers, columns=list("abcd"))
    table.insert(3, "label", "NaN],[Infinity")
    write_table(tmp_path / "table.csv", table)
    found = pd.read_csv(tmp_path / "table.csv", converters=dict.fromkeys("abcd", lambda cell: float(cell or "nan")))
    pd.testing.assert_frame_equal(found, table, check_exact=True)


def test_a_checkpoint_gives_each_holder_of_a_shared_array_its_own(tmp_path):
    shared = np.array([1.5, np.nan])
    tree = {"first": shared, "again": shared, "view": shared[:1], "numbers": [np.inf, np.nan, 0.1 + 0.2, 1.0, 1]}
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save("work", lambda: tree)
    checkpoints.flush()
    found = checkpoints.load("work")
    np.testing.assert_equal(found, tree)
    assert not np.shares_memory(found["first"], found["again"])
    assert [type(number) for number in found["numbers"][-2:]] == [float, int]
