"""Bar charts that set some models or jobs side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pinnbio.report.style import bar_height, panels, plain


def bar_panels(names: Sequence[str], scores: Mapping[str, pd.Series], colours: str | Sequence[str]) -> Figure:
    """Draw a panel for each score, with a labelled bar for each name. The names stand beside the first panel."""
    rows = range(len(names))
    # A score that nothing has gets no panel, unless that would leave none.
    scores = {label: values for label, values in scores.items() if values.notna().any()} or scores
    figure, all_axes = panels(len(scores), columns=4, size=(3.2, bar_height(len(names))))
    for axes, (label, values) in zip(all_axes, scores.items(), strict=True):
        bars = axes.barh(rows, values.where(np.isfinite(values)), color=colours, height=0.6)
        axes.bar_label(bars, fmt="%.3g", padding=2)
        axes.set_yticks(rows, [])
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
        axes.margins(x=0.25)  # for the bars' labels
    all_axes[0].set_yticks(rows, [plain(name) for name in names])
    return figure
