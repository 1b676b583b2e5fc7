"""Reads the tables of run folders."""

from pathlib import Path

import pandas as pd


def read(folder: Path, name: str, method: str | None = None) -> pd.DataFrame:
    """Return one of a run's tables, whole or only this method's rows."""
    table = pd.read_csv(folder / f"{name}.csv", dtype={"fold": str})
    return table if method is None else table[table["method"] == method]


def sweep_folders(folder: Path, *keys: str) -> dict[str, Path]:
    """Return a sweep's job folders by their values of these keys, joined by commas."""
    table = pd.read_csv(folder / "sweep.csv", dtype=str)
    return {", ".join(row[key] for key in keys): folder / row["job"] for row in table.to_dict("records")}
