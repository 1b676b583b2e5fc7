"""Finishing a figure: its ticks, its legend, the margins that its labels need, and its files.

Each panel keeps its size, and the figure grows to hold the labels. That takes one measurement of each panel, where
Matplotlib's constrained layout takes two and a further pass of drawing.
"""

import io
import logging
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.transforms import Bbox

from pinnbio.files import write_file
from pinnbio.report.fonts import add_fonts, has_added_fonts
from pinnbio.report.limits import NO_LIMIT, OFF_AXIS
from pinnbio.report.style import MARK_COLOUR, PanelFigure, add_note
from pinnbio.report.ticks import RoundTicks, set_round_ticks
from pinnbio.settings import FigureSettings
from pinnbio.shapes import Floats

PADDING = 0.08  # inches around each panel's labels
HANDLE_WIDTH = 0.65  # inches of a legend's entry, without its text
LETTER_WIDTH = 0.08
KEY_WIDTH = 0.42  # inches from the start of a legend's symbol to the start of its text
PNG_COMPRESSION = 4  # of 9. More takes longer than the drawing, and saves a few percent.
# Type 42 and "none" keep text as text, so that it can be edited. The salt and the dates would make equal files differ.
FILE_STYLE: dict[Any, Any] = {
    "savefig.bbox": "standard",
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "pinnbio",
}
FILE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": PNG_COMPRESSION}},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}

Box = tuple[float, float, float, float]  # the left, top, width and height, in inches from the figure's top left corner


@dataclass(frozen=True)
class Parts:
    """Where a finished figure's panels and the entries of its legend are, so that a narrow page can rearrange them."""

    width: float
    height: float
    panels: list[Box]
    keys: list[Box]


@contextmanager
def _without_font_warnings() -> Iterator[None]:
    """Keep Matplotlib from warning of each letter that no font here has, and of a font without a regular weight."""
    logger = logging.getLogger("matplotlib.font_manager")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        logger.setLevel(level)


def finish(figure: Figure, simulated: bool = False) -> Parts:
    """Add the ticks and the legend to a figure from `style.panels`, and make room for every label."""
    assert isinstance(figure, PanelFigure)
    if simulated:
        add_note(figure, "simulated data")
    shown = {cell: axes for cell, axes in figure.cells.items() if axes.get_visible()}
    margins = np.zeros((figure.rows, figure.columns, 4))
    with _without_font_warnings():
        for cell, axes in shown.items():
            add_fonts([axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts])
            _set_ticks(axes)
            margins[cell] = _margins(axes)

        # The panels of a column share their left and right margins, and those of a row their bottom and top ones.
        left, _, right, _ = margins.max(axis=0).T
        _, bottom, _, top = margins.max(axis=1).T
        panel_width, panel_height = figure.panel_size
        lefts = np.cumsum([0, *(left + panel_width + right)])
        tops = np.cumsum([0, *(top + panel_height + bottom)])

        legend = _add_legend(figure, lefts[-1])
        legend_size = np.zeros(2)
        if legend is not None:
            legend_size += np.divide(legend.get_window_extent().size, figure.dpi) + PADDING
        width = max(lefts[-1], legend_size[0])
        height = tops[-1] + legend_size[1]
        figure.set_size_inches(width, height)

        boxes = []
        for (row, column), axes in shown.items():
            figure.place(axes, lefts[column] + left[column], tops[row] + top[row])
            boxes.append((lefts[column], tops[row], lefts[column + 1] - lefts[column], tops[row + 1] - tops[row]))
        return Parts(width, height, boxes, [] if legend is None else _key_boxes(figure, legend))


def _set_ticks(axes: Axes) -> None:
    """Give numeric axes round ticks, and turn the names along the x axis upright if they would run into each other."""
    for axis in (axes.xaxis, axes.yaxis):
        set_round_ticks(axis)
        if not isinstance(axis.get_major_locator(), RoundTicks):
            add_fonts(axis.get_majorticklabels())
    if isinstance(axes.xaxis.get_major_locator(), RoundTicks):
        return
    labels = [label for label in axes.get_xticklabels() if label.get_rotation() == 0]
    boxes = [label.get_window_extent().padded(2) for label in labels if label.get_text()]
    if any(one.overlaps(other) for one, other in pairwise(boxes)):
        axes.tick_params("x", labelrotation=90)


def _margins(axes: Axes) -> Floats:
    """Return the inches that a panel's labels take to its left, below it, to its right and above it."""
    outer = axes.get_tightbbox(bbox_extra_artists=list(axes.texts)) or axes.bbox
    overhang = np.subtract(outer.extents, axes.bbox.extents) * [-1, -1, 1, 1]
    return np.asarray(overhang / axes.figure.dpi + PADDING)


def _add_legend(figure: Figure, width: float) -> Legend | None:
    """Add one legend under the panels, with each label once, in as many columns as this width in inches takes."""
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        own_handles, labels = axes.get_legend_handles_labels()
        handles.update(zip(labels, own_handles, strict=True))
    if not handles:
        return None
    handles = dict(sorted(handles.items(), key=lambda entry: _rank_in_legend(*entry)))
    widths = np.array([HANDLE_WIDTH + LETTER_WIDTH * _letter_widths(label) for label in handles])
    columns = len(handles)
    while columns > 1 and sum(part.max() for part in np.array_split(widths, columns)) > width:
        columns -= 1
    legend = figure.legend(
        handles.values(), handles.keys(), loc="lower center", ncols=columns, frameon=False, borderaxespad=0.2
    )
    add_fonts(legend.get_texts())
    for label, symbol in zip(handles, legend.legend_handles, strict=True):
        if symbol is not None and label in (NO_LIMIT, OFF_AXIS):
            symbol.set(markeredgecolor=MARK_COLOUR)
    return legend


def _letter_widths(label: str) -> int:
    """Count a label's letters, and those of East Asian scripts twice."""
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in label)


def _rank_in_legend(label: str, handle: Artist) -> int:
    """Put what a figure shows first, then the marks on its edges, and last its bands and notes."""
    if isinstance(handle, Patch):
        return 2
    return 1 if label in (NO_LIMIT, OFF_AXIS) else 0


def _key_boxes(figure: Figure, legend: Legend) -> list[Box]:
    figure.draw_artist(legend)  # which puts its entries in their places
    boxes = []
    for text in legend.get_texts():
        box = Bbox(text.get_window_extent().get_points() / figure.dpi).padded(PADDING / 3)
        boxes.append((box.x0 - KEY_WIDTH, figure.get_figheight() - box.y1, box.width + KEY_WIDTH, box.height))
    return boxes


def render(figure: Figure, suffix: str, dpi: int) -> bytes:
    """Return the content of a finished figure's file."""
    image = io.BytesIO()
    style = FILE_STYLE
    if suffix == "pdf" and has_added_fonts(figure):
        style = FILE_STYLE | {"pdf.fonttype": 3}  # Type 42 is only for TrueType fonts, and many Asian ones are not.
    with _without_font_warnings(), rc_context(style):
        figure.savefig(image, format=suffix, dpi=dpi, **FILE_OPTIONS[suffix])
    return image.getvalue()


def write_figure(folder: Path, name: str, figure: Figure, options: FigureSettings) -> dict[str, bytes]:
    """Write a finished figure in every format that was asked for, and return each file's content by its suffix."""
    files: dict[str, bytes] = {suffix: render(figure, suffix, options.dpi) for suffix in options.formats}
    folder.mkdir(exist_ok=True)
    for suffix, content in files.items():
        write_file(folder / f"{name}.{suffix}", content)
    return files
