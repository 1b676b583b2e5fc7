"""What all figures share."""

import io
import math
import warnings

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes and markers do the same in print.
COLOURS = {"pinn": "#0072B2", "paper": "#D55E00", "nls": "#009E73", "de": "#E69F00", "nn": "#CC79A7", "mean": "#777777"}
COLOURS |= dict.fromkeys(("profile", "evaluate"), "#56B4E9")
DASHES = {"pinn": "-", "paper": "-", "nls": "--", "de": ":", "nn": "-.", "profile": "-", "evaluate": "-"}
MARKERS = {"pinn": "o", "paper": "P", "nls": "s", "de": "^", "nn": "D", "mean": "x"}
COLOURS["interpolation"] = COLOURS["mean"]
MARKERS["interpolation"] = MARKERS["mean"]
MOST_PANELS = 24


def plain(text: str, unit: str = "") -> str:
    """A label that Matplotlib shows as it is written, not as mathematics."""
    return (f"{text} ({unit})" if unit else text).replace("$", r"\$")


def panels(count: int, columns: int = 3, size: tuple[float, float] = (3.6, 2.8)) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure((max(size[0] * columns, 5.5), max(size[1] * rows, 3.6)), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def entitle(figure: Figure, title: str, simulated: bool) -> Figure:
    figure.suptitle(title + " (simulated data)" * simulated)
    return figure


def legend(figure: Figure) -> None:
    """One legend under the panels, with each label once."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = max(2, int(figure.get_figwidth() / (0.6 + 0.075 * max(map(len, entries)))))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False)


def render(figure: Figure, suffix: str = "png") -> bytes:
    # Matplotlib warns of such things as a glyph that its font lacks. Type 42 keeps a PDF's text as text.
    with warnings.catch_warnings(action="ignore", category=UserWarning), rc_context({"pdf.fonttype": 42}):
        figure.savefig(image := io.BytesIO(), format=suffix, dpi=150)
    return image.getvalue()
