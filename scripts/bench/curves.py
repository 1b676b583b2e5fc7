"""The 684 curves of aa_supro: the command without intervals or report, beside a SciPy loop from as many starts."""

import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.optimize import least_squares

from pinnbio import configure
from pinnbio.optimize.member import TIE
from pinnbio.optimize.starts import first_values
from pinnbio.shapes import Floats
from scripts.bench.commands import BARE, measure
from scripts.bench.problems import NoReferenceData, reference_file

GROUP = ["participant", "period", "amino_acid"]


def _rates(x: Floats, _: float, rate: float, level: float) -> tuple[float, float, float]:
    first, second, plasma = x.tolist()
    return -rate * first, rate * (first - second), rate * (second - plasma + level)


def _residuals(q: Floats, times: Floats, values: Floats) -> Floats:
    rate, area, target = np.exp(q[:3]).tolist()
    curve = odeint(_rates, [rate * area, 0, target], times, args=(rate, target + float(q[3])))[:, 2]
    return np.asarray(np.nan_to_num(curve - values, nan=1e6).clip(-1e6, 1e6))


def _loop(table: pd.DataFrame, starts: list[Floats]) -> pd.Series:
    """Each curve's least sum of squares, by MINPACK on logarithms. Every curve has a sample at time 0."""

    def best(curve: pd.DataFrame) -> float:
        data = tuple(curve.sort_values("time")[["time", "conc"]].to_numpy(float).T.copy())
        fits = [least_squares(_residuals, [*np.log(p[:3]), p[3]], method="lm", args=data) for p in starts]
        return float(2 * min(fit.cost for fit in fits))

    with warnings.catch_warnings(action="ignore"):
        return table.groupby(GROUP).apply(best)


def run() -> Iterator[str]:
    try:
        path = reference_file("aa_supro.csv")
    except NoReferenceData as reason:
        yield f"not run, {reason}"
        return
    command = ["model=amino_acid", f"data={path}", f"each={','.join(GROUP)}", "columns.C=conc", *BARE]
    problem, settings = configure("model=amino_acid")
    starts, began = [first_values(problem, settings.seeds, seed) for seed in settings.seeds.all], time.perf_counter()
    theirs = _loop(pd.read_csv(path).dropna(), starts)
    yield f"SciPy loop, one core: {(slow := time.perf_counter() - began):.0f} s"
    for name, more in (("pinn alone", ["baselines=[]"]), ("with its nls baseline", [])):
        with tempfile.TemporaryDirectory() as folder:
            seconds = measure([*command, *more], folder)[0]
            ours = pd.read_csv(Path(folder, "metrics.csv")).groupby(GROUP)[["n", "rss"]].min()
        gap = ours["n"] / 2 * np.log(ours["rss"] / theirs)  # in log-likelihood
        yield (
            f"{name}, all cores: {seconds:.1f} s, ratio {slow / seconds:.2g}; {(gap < -TIE).sum()} fits better and "
            f"{(gap > TIE).sum()} worse, the worst by {gap.max():.2g} in log-likelihood"
        )
