"""A posterior's figures: each marginal against its prior, pairs, traces, and the predictive check."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import yaml
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import TypeAdapter

from pinnbio.analysis.curves import is_log_sampled, spans_decades
from pinnbio.model.distributions import Prior
from pinnbio.report.style import (
    BLUE,
    DISTINCT,
    GREY,
    MOST_PANELS,
    MOST_POINTS,
    ORANGE,
    VERMILION,
    add_key,
    grid_columns,
    panels,
    plain,
    set_name,
    shortened,
    some_of,
    stride,
)
from pinnbio.result import Result
from pinnbio.shapes import Floats
from pinnbio.uncertainty.posterior.chains import CHAINS
from pinnbio.uncertainty.posterior.priors import BoundedPrior, Source

BINS = 40
PRIOR_POINTS = 200
SHOWN_SHARES = (0.002, 0.998)  # of the draws, between which an axis runs. A heavy tail would stretch it for one draw.
MARGIN = 0.25  # of that range on each side of a marginal, which shows where the prior goes on
MOST_PAIRS = 15  # which are all those of six parameters
PAIR_POINTS = 1000
MOST_TRACES = 12
TRACE_POINTS = 500  # of each chain
MANY_MEASUREMENTS = 200  # from which they are drawn small
FILL = 0.45  # the opacity of a histogram
AXIS_NAME = 24  # letters


@dataclass(frozen=True)
class Shown:
    """One column of the draws, on the scale that shows it best."""

    name: str
    unit: str
    draws: Floats

    @property
    def label(self) -> str:
        return plain(shortened(self.name, AXIS_NAME), self.unit)

    @property
    def is_logarithmic(self) -> bool:
        return bool(np.nanmin(self.draws) > 0 and spans_decades(np.nanquantile(self.draws, SHOWN_SHARES)))

    @property
    def scale(self) -> str:
        return "log" if self.is_logarithmic else "linear"

    def ends(self, margin: float = 0.05) -> Floats:
        limits = np.nanquantile(self.draws, SHOWN_SHARES)
        places = np.log(limits) if self.is_logarithmic else limits
        places += margin * np.ptp(places) * np.array([-1, 1])
        return np.asarray(np.exp(places) if self.is_logarithmic else places)

    def steps(self, count: int, ends: Floats) -> Floats:
        """Return values that lie evenly along the axis."""
        spaced = np.geomspace if self.is_logarithmic else np.linspace
        return np.asarray(spaced(ends[0], ends[1], count))


def priors_in(rows: pd.DataFrame) -> dict[str, BoundedPrior]:
    """Return the priors in one group's rows of priors.csv."""
    reader: TypeAdapter[Prior] = TypeAdapter(Prior)
    priors = {}
    for row in rows.to_dict("records"):
        law = reader.validate_python(yaml.safe_load(row["prior"]))
        priors[row["parameter"]] = BoundedPrior(law, Source(row["source"]), row["lower_bound"], row["upper_bound"])
    return priors


def _draw_marginal(axes: Axes, shown: Shown, prior: BoundedPrior | None, limits: pd.Series) -> None:
    """Draw densities per unit of the axis, so that equal areas are equal chances on a logarithmic one too."""
    edges = shown.steps(BINS + 1, shown.ends(margin=0.0))
    ends = shown.ends(MARGIN)
    widths = np.diff(np.log(edges) if shown.is_logarithmic else edges)
    heights = np.histogram(shown.draws, edges)[0] / widths / len(shown.draws)
    axes.stairs(heights, edges, fill=True, color=BLUE, alpha=FILL)
    if prior is not None:
        ends = np.clip(ends, prior.low, prior.high)
        values = shown.steps(PRIOR_POINTS, ends)[1:-1]  # A density may be infinite at a bound.
        density = prior.density(values) * (values if shown.is_logarithmic else 1)
        axes.plot(values, density, color=ORANGE, linewidth=2, label="prior", zorder=3)
    top = heights.max()
    below_axis = -0.07 * top
    axes.plot(limits[["low", "high"]], [below_axis, below_axis], color=VERMILION, linewidth=2)
    axes.plot(limits["median"], below_axis, "o", color=VERMILION, label="median and 95% interval")
    axes.set(xscale=shown.scale, xlim=ends, ylim=(2 * below_axis, 1.2 * top), xlabel=shown.label)
    axes.set(yticks=[], ylabel="density")


def marginals(columns: list[Shown], priors: Mapping[str, BoundedPrior], rows: pd.DataFrame) -> Figure | None:
    """Draw each column's histogram with its prior, given its rows of posterior.csv."""
    columns = columns[:MOST_PANELS]
    if not columns:
        return None
    figure, all_axes = panels(len(columns), grid_columns(len(columns)), size=(3.2, 2.0))
    by_name = rows.set_index("parameter")[["median", "low", "high"]]
    for axes, shown in zip(all_axes, columns, strict=True):
        _draw_marginal(axes, shown, priors.get(shown.name), by_name.loc[shown.name])
    add_key(all_axes[0], "posterior", BLUE, FILL)
    return figure


def pairs(columns: list[Shown]) -> Figure | None:
    """Draw the draws of the pairs whose ranks are most closely correlated, the closest first."""
    if len(columns) < 2:
        return None
    correlations = pd.DataFrame(np.column_stack([one.draws for one in columns])).rank().corr().to_numpy()
    closest = sorted(combinations(range(len(columns)), 2), key=lambda pair: -abs(correlations[pair]))[:MOST_PAIRS]
    figure, all_axes = panels(len(closest), grid_columns(len(closest)), size=(3.0, 2.6))
    drawn = some_of(len(columns[0].draws), PAIR_POINTS)
    for axes, pair in zip(all_axes, closest, strict=True):
        across, up = (columns[place] for place in pair)
        axes.plot(across.draws[drawn], up.draws[drawn], "o", color=BLUE, markersize=2, alpha=0.35, markeredgewidth=0)
        axes.set(xscale=across.scale, xlim=across.ends(), xlabel=across.label)
        axes.set(yscale=up.scale, ylim=up.ends(), ylabel=up.label)
        correlation = f"{correlations[pair]:z.2f}".replace("-", "\N{MINUS SIGN}")
        set_name(axes, f"correlation {correlation}")
    return figure


def traces(columns: list[Shown], rows: pd.DataFrame) -> Figure | None:
    """Draw the chains of the columns with the fewest effective draws, given their rows of posterior.csv."""
    by_name = rows.set_index("parameter")
    poorest = sorted(columns, key=lambda one: by_name.loc[one.name, "ess"])[:MOST_TRACES]
    columns = [one for one in columns if any(one is other for other in poorest)]
    if not columns:
        return None
    figure, all_axes = panels(len(columns), columns=3, size=(3.6, 1.9))
    for axes, shown in zip(all_axes, columns, strict=True):
        chains = shown.draws.reshape(CHAINS, -1)
        places = np.arange(chains.shape[1])[:: stride(chains.shape[1], TRACE_POINTS)]
        for number, chain in enumerate(chains):
            axes.plot(places, chain[places], color=DISTINCT[number], linewidth=0.5, alpha=0.7)
        rhat, ess = by_name.loc[shown.name, ["rhat", "ess"]]
        set_name(axes, f"R-hat {rhat:.3f}, ESS {ess:,.0f}")
        axes.set(yscale=shown.scale, xlabel="draw", ylabel=shown.label)
    for number in range(CHAINS):
        add_key(all_axes[0], f"chain {number}", DISTINCT[number], 1)
    return figure


def is_outside(rows: pd.DataFrame) -> pd.Series:
    """Tell which rows of predictive.csv have a measurement beyond its limits."""
    return (rows["observed"] < rows["low"]) | (rows["observed"] > rows["high"])


def _draw_check(axes: Axes, rows: pd.DataFrame, across: str) -> None:
    rows = rows.iloc[some_of(len(rows), MOST_POINTS)]
    is_few = len(rows) < MANY_MEASUREMENTS
    opacity = 0.3 if is_few else 0.1
    axes.vlines(rows[across], rows["low"], rows["high"], color=BLUE, alpha=opacity, linewidth=4 if is_few else 1.5)
    outside = is_outside(rows)
    size = 4 if is_few else 2
    axes.plot(rows[across][~outside], rows["observed"][~outside], "o", color="black", markersize=size, label="measured")
    if outside.any():
        label = "measured, and outside"
        axes.plot(rows[across][outside], rows["observed"][outside], "X", color=VERMILION, ms=size + 3, label=label)


def predictive_check(result: Result) -> Figure | None:
    """Draw each measurement over the range that the posterior predicts for it.

    One series is drawn along its time. Several would hide each other, so they are drawn along their predictions.
    """
    spec = result.problem.model.spec
    observables = list(result.predictive.groupby("observable", sort=False))[:MOST_PANELS]
    if not observables:
        return None
    figure, all_axes = panels(len(observables), grid_columns(len(observables)), size=(3.8, 2.9))
    for axes, (name, rows) in zip(all_axes, observables, strict=True):
        observable = spec.observables[str(name)]
        is_logarithmic = observable.logged and rows["median"].min() > 0 and spans_decades(rows["median"].to_numpy())
        scale = "log" if is_logarithmic else "linear"
        if rows["time"].is_unique and np.isfinite(rows["time"]).all():
            _draw_check(axes, rows, "time")
            is_log_time = rows["time"].min() > 0 and is_log_sampled(rows["time"].to_numpy(float))
            axes.set(xlabel=plain("time", spec.time_unit), xscale="log" if is_log_time else "linear")
        else:
            _draw_check(axes, rows, "median")
            ends = [rows["median"].min(), rows["median"].max()]
            axes.plot(ends, ends, color=GREY, linewidth=0.8)
            axes.set(xlabel=plain(f"predicted {name}", observable.unit), xscale=scale)
        axes.set(ylabel=plain(str(name), observable.unit), yscale=scale)
    add_key(all_axes[0], "95% of simulated measurements", BLUE, 0.3)
    return figure
