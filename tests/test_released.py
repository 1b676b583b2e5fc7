"""Folders that earlier releases wrote open whole, and repeat."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pinnbio

RELEASED = Path(__file__).parent / "released"
FOLDERS = pytest.mark.parametrize("folder", [RELEASED / "format1", RELEASED / "0.2.0"], ids=lambda path: path.name)


@FOLDERS
def test_every_table_note_and_network_opens(folder):
    result = pinnbio.load(folder)
    for path in set(folder.glob("*.csv")) - {folder / "data.csv"}:
        written = pd.read_csv(path)
        opened = result.tables[path.stem]
        assert opened.shape == written.shape
        for column in written.select_dtypes(float).dropna(axis=1, how="all"):
            np.testing.assert_array_equal(opened[column], written[column])
    assert result.notes == json.loads((folder / "run.json").read_text())["notes"]
    assert set(result.networks) == set(np.load(folder / "networks.npz"))


@FOLDERS
def test_the_run_repeats(command, folder):
    old = pinnbio.load(folder).parameters
    new = pinnbio.load(command(f"experiment={folder}/config.yaml").folder).parameters
    both = old.merge(new, on=[old.columns[0], "parameter"], suffixes=("", "_new"))
    assert len(both) == len(old)
    assert both["verdict_new"].tolist() == both["verdict"].tolist()
    np.testing.assert_allclose(both["estimate_new"], both["estimate"], rtol=1e-5)
    for limit in ("low", "high"):
        assert (abs(both[f"{limit}_new"] - both[limit]) < 0.02 * (both["high"] - both["low"])).all()


def test_a_folder_with_groups_and_doses_predicts():
    """Its column `amt` is a condition of the model, and no dose record."""
    result = pinnbio.load(RELEASED / "0.2.0")
    ka, ke, volume, _ = result.parameters.query("animal == '002'")["estimate"]
    since_doses = np.array([15, 3])
    expected = (200 / volume * ka / (ka - ke) * (np.exp(-ke * since_doses) - np.exp(-ka * since_doses))).sum()
    predicted = result.predict([15]).query("animal == '002' and variable == 'conc'")
    assert predicted["value"].tolist() == pytest.approx([expected])
    assert len(result.profiles)
