"""What a task other than a fit produces, and writing that to its folder and the terminal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pinnbio.report.folder import write_figures
from pinnbio.report.text import readable
from pinnbio.run.csv_files import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Outcome:
    """A task's tables and figures, by the stems of their files, and its text for the terminal."""

    tables: Mapping[str, pd.DataFrame]
    text: str
    draw: Callable[[], Mapping[str, "Figure"]] = dict  # called only for a report, since drawing is slow

    def write(self, folder: Path, report: bool) -> None:
        """Write the tables and, with `report`, the figures. Then print the text."""
        for name, table in self.tables.items():
            write_table(folder / f"{name}.csv", table)
        if report:
            write_figures(folder, self.draw())
        print(f"\n{self.text}")


def as_text(table: pd.DataFrame, digits: int = 4) -> str:
    """Lay a table out for the terminal."""
    return str(readable(table, digits).to_string(index=False))
