"""Cross-validation's folds. The data are simulated."""

import numpy as np
import pandas as pd
import pytest

import pinnbio

DECAY = {
    "states": {"y": {"rate": "-k*y", "initial": 5}},
    "parameters": {"k": 1},
    "observables": {"y": "y"},
}


def test_a_subject_named_all_is_not_taken_for_all_the_data():
    times = np.arange(1.0, 7)
    rates = {"all": 0.6, "b": 0.3, "c": 0.3}
    table = pd.concat(
        pd.DataFrame({"id": name, "time": times, "y": 5 * np.exp(-k * times)}) for name, k in rates.items()
    )
    result = pinnbio.fit(DECAY, table, replicates="id", lodo="id", intervals="none", seeds=3, quiet=True)
    assert result.metrics["n"].tolist() == [len(table)] * 2
    assert result.members["fold"].nunique() == 1 + len(rates)
    left_out = result.lodo.query("method == 'nls' and held_out == 'all'")
    assert left_out["predicted"].tolist() == pytest.approx(5 * np.exp(-0.3 * times))
