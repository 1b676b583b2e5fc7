"""Seven sampling times from task=design against the amino-acid paper's seven, chosen and scored on separate curves."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pinnbio import Result, Settings, fit, load_problem
from pinnbio.shapes import Floats
from scripts.bench.problems import SEVEN_TIMES, NoReferenceData, meal_curve, meal_model, reference_file

SIXTEEN_TIMES = np.array([0, 10, 20, 30, 40, 50, 60, 75, 90, 105, 120, 150, 180, 210, 240, 360.0])
PARAMETERS = ["lambda", "AUC", "C_target", "C_delta"]


def _fit(table: pd.DataFrame, noise: str, times: Sequence[float] | Floats | None = None) -> Result:
    kept = table if times is None else table[table["time"].isin(times)]
    return fit(load_problem(meal_model(noise), kept, each="curve"), Settings(method="nls", intervals="none"))


def _estimates(result: Result) -> pd.DataFrame:
    return result.parameters.pivot(index="curve", columns="parameter", values="estimate")[PARAMETERS]


def _scores(table: pd.DataFrame, noise: str, truth: pd.DataFrame, designs: dict[str, Floats]) -> Iterator[str]:
    """Yield each design's median errors. They are relative to the true value, but C_delta's to C_target."""
    sizes = truth.assign(C_delta=truth["C_target"]).abs()
    for name, times in designs.items():
        estimates = _estimates(_fit(table, noise, times))
        errors = ((estimates - truth).abs() / sizes).fillna(np.inf)
        medians = ", ".join(f"{parameter} {error:.1%}" for parameter, error in errors.median().items())
        yield f"  {name} {times.astype(int).tolist()}: {medians}; their mean {errors.median().mean():.2%}"


def _chosen(table: pd.DataFrame, noise: str) -> Floats:
    """Return the seven times that `design` picks from fits to these curves."""
    return np.asarray(_fit(table, noise).design(count=7, parameters=PARAMETERS[:3])[0]["time"])


def _simulated(count: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return noisy curves at sixteen times, and the values behind each."""
    random = np.random.default_rng(seed)
    truth = pd.DataFrame(
        np.array([0.03, 20000, 120]) * random.lognormal(0, [0.3, 0.3, 0.2], (count, 3)),
        list(map(str, range(count))),
        PARAMETERS[:3],
    )
    truth["C_delta"] = truth["C_target"] * random.uniform(-0.15, 0.15, count)
    curves = [
        pd.DataFrame(
            {"curve": name, "time": SIXTEEN_TIMES, "C": meal_curve(SIXTEEN_TIMES, *row) * random.lognormal(0, 0.1, 16)}
        )
        for name, row in zip(truth.index, truth.to_numpy(), strict=True)
    ]
    return pd.concat(curves), truth


def run() -> Iterator[str]:
    yield "Simulated: chosen on 100 curves, and scored on 1,000 others against their true values"
    table, truth = _simulated(1000, 1)
    pilot_table, _ = _simulated(100, 0)
    designs = {"ours": _chosen(pilot_table, "lognormal"), "the paper's": SEVEN_TIMES}
    yield from _scores(table, "lognormal", truth, designs)
    try:
        real = pd.read_csv(reference_file("aa_supro.csv"))
    except NoReferenceData as reason:
        yield f"aa_supro: not run, {reason}"
        return
    real["curve"] = real["participant"].astype(str) + "/" + real["period"].astype(str) + "/" + real["amino_acid"]
    curves = real[["curve", "time", "conc"]].rename(columns={"conc": "C"})
    odd = curves[real["participant"] % 2 == 1]
    even = curves[real["participant"] % 2 == 0]
    sampled = np.unique(real["time"])
    nearest = np.array([sampled[np.abs(sampled - time).argmin()] for time in SEVEN_TIMES])
    yield "aa_supro: chosen on the odd participants, and scored on the even ones against their fits to all ten times"
    designs = {"ours": _chosen(odd, "normal"), "nearest to the paper's": nearest}
    yield from _scores(even, "normal", _estimates(_fit(even, "normal")), designs)
