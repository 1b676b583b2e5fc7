"""Text, tables and figures as one page that opens offline."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader

from pinnbio.report.text import readable

MOST_ROWS = 500  # of a table on a page, which would otherwise be slow to open. The CSV file has them all.


@dataclass(frozen=True)
class Card:
    """One of many groups. Its `lines` and `points` are SVG coordinates in a box of 100 by 50."""

    title: str
    rows: Sequence[Sequence[str]]
    flags: str
    lines: Sequence[str]
    points: str


@dataclass(frozen=True)
class Section:
    """Its parts are shown in this order. Tables hold text, and images are PNG files; both are by caption."""

    title: str
    text: Sequence[str] = ()
    bullets: Sequence[str] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    images: Mapping[str, Path] = field(default_factory=dict)
    folded: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # tables that open on a click
    cards: Sequence[Card] = ()
    code: str = ""

    def __bool__(self) -> bool:
        return any(value for name, value in vars(self).items() if name != "title")


def folded(name: str, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the table of the file NAME.csv as a section's `folded`, which is empty if the table is."""
    if table.empty:
        return {}
    caption = f"{len(table):,} rows of {name}.csv"
    if len(table) > MOST_ROWS:
        caption = f"The first {MOST_ROWS} of the {caption}"
    return {caption: readable(table[:MOST_ROWS])}


def render_page(title: str, sections: Sequence[Section]) -> str:
    """Return the HTML of a page, in which all text is escaped and empty sections are left out."""
    environment = Environment(loader=PackageLoader("pinnbio.report", "."), autoescape=True, trim_blocks=True)
    environment.filters["encoded"] = lambda path: b64encode(path.read_bytes()).decode()
    return environment.get_template("page.html").render(title=title, sections=list(filter(None, sections)))
