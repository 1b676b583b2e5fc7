"""A run's tables and arrays read back exactly, with other readers than ours too."""

import csv

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from pinnbio.run import csv_files
from pinnbio.run.archive import write_arrays

TEXT = st.text(st.sampled_from("ab1.e ,;\"'=@+-\r\nµ"), max_size=6)


@given(st.lists(st.tuples(st.floats(), TEXT), min_size=1, max_size=8))
def test_numbers_and_text_survive_a_file(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    numbers, labels = zip(*rows, strict=True)
    csv_files.write_table(path, pd.DataFrame({"=x": numbers, "label, 2": labels}))
    with path.open(encoding="utf-8", newline="") as file:
        header, *cells = csv.reader(file)
    assert header == ["'=x", "label, 2"]
    np.testing.assert_array_equal([float(number or "nan") for number, _ in cells], numbers)
    assert not any(label.startswith(("=", "@")) for _, label in cells)
    assert csv_files.read_written_table(path, ["label, 2"])["label, 2"].tolist() == list(labels)


def test_every_type_of_column_is_written_as_pandas_writes_it(tmp_path, monkeypatch, string_storage):
    monkeypatch.setattr(csv_files, "BLOCK", 2)
    table = pd.DataFrame(
        {
            "count": [1, 20, 1],
            "flag": [True, False, True],
            "mixed": pd.Series([True, np.nan, 1], dtype=object),
            "text": ["a", None, "NaN"],
            "number": [np.inf, np.nan, -0.1],
            "empty": np.nan,
        }
    )
    csv_files.write_table(tmp_path / "ours.csv", table)
    assert (tmp_path / "ours.csv").read_text() == table.to_csv(index=False, lineterminator="\n")


def test_numpy_reads_the_arrays(tmp_path):
    arrays = {
        "0/pinn/all/0/w": np.arange(6, dtype=np.float32).reshape(2, 3).T,
        "1/µ 2/n": np.array(7),
        "none": np.ones(0),
    }
    write_arrays(tmp_path / "a.npz", arrays)
    with np.load(tmp_path / "a.npz") as read:
        assert list(read) == list(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(read[name], array, strict=True)
