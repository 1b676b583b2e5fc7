"""A paper's claims beside what our runs give, each with a verdict that follows from a stated rule."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pinnbio.files import write_file
from pinnbio.report.folder import write_figures
from pinnbio.report.page import Section, render_page
from pinnbio.run.csv_files import write_table

COLUMNS = ["paper", "item", "published", "reproduced", "default_method", "verdict", "reason"]


def read(folder: Path, name: str, method: str | None = None) -> pd.DataFrame:
    table = pd.read_csv(folder / f"{name}.csv", dtype={"fold": str})
    return table if method is None else table[table["method"] == method]


def jobs(folder: Path, *keys: str) -> dict[str, Path]:
    """A sweep's job folders, by their values of these keys."""
    table = pd.read_csv(folder / "sweep.csv", dtype=str)
    return {", ".join(row[key] for key in keys): folder / row["job"] for row in table.to_dict("records")}


def show(value: object) -> str:
    if isinstance(value, list | tuple | np.ndarray | pd.Series):
        return ", ".join(map(show, value))
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


class Claims:
    def __init__(self, paper: str, title: str, lead: str) -> None:
        self.paper, self._title, self._lead = paper, title, lead
        self.rows: list[list[str]] = []
        self.tables: dict[str, pd.DataFrame] = {}
        self._figures: dict[str, Figure] = {}
        self._captions: dict[str, str] = {}

    def check(
        self,
        item: str,
        published: object,
        reproduced: object,
        holds: object,
        rule: str,
        default: object = None,
        note: str = "",
    ) -> None:
        self._add(item, published, reproduced, default, "holds" if holds else "differs", f"Holds if {rule}. {note}")

    def near(
        self, item: str, published: object, reproduced: object, tolerance: float, default: object = None, note: str = ""
    ) -> None:
        gaps = np.abs(np.asarray(reproduced, dtype=float) - np.asarray(published, dtype=float))
        self.check(item, published, reproduced, (gaps <= tolerance).all(), f"within {tolerance:g}", default, note)

    def untestable(self, item: str, published: object, reproduced: object, reason: str, default: object = None) -> None:
        self._add(item, published, reproduced, default, "not_testable", reason)

    def _add(self, item: str, *cells: object) -> None:
        self.rows.append([self.paper, item, *(show(cell).strip() for cell in cells)])

    def figure(self, name: str, caption: str, figure: Figure) -> None:
        self._figures[name], self._captions[name] = figure, caption

    def write(self, folder: Path, quick: bool) -> str:
        """Write claims.csv, the other tables, the figures and the page. Returns a line about them."""
        table = pd.DataFrame(self.rows, columns=COLUMNS)
        warning = ["This is a shortened run. It shows that the experiments work, and its numbers mean nothing."] * quick
        table["reason"] = "Shortened run. " * quick + table["reason"]
        for name, one in {"claims": table, **self.tables}.items():
            write_table(folder / f"{name}.csv", one)
        write_figures(folder, self._figures, ("png", "pdf"))
        images = {caption: folder / "figures" / f"{name}.png" for name, caption in self._captions.items()}
        claims = Section("Claims", tables={"": table.drop(columns="paper")})
        page = render_page(
            self._title, [Section("Summary", [self._lead], warning), claims, Section("Figures", images=images)]
        )
        write_file(folder / "report.html", page)
        counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(table["verdict"]).items())
        return f"{self.paper}: {counts}. See {folder / 'report.html'}"
