"""The rows of draws.csv, posterior.csv, priors.csv and predictive.csv, and what to distrust in a posterior."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pinnbio.analysis.findings import Finding, Kind
from pinnbio.analysis.rows import Part, condition_headers, from_records
from pinnbio.model.distributions import Prior
from pinnbio.shapes import Floats
from pinnbio.uncertainty.contrasts import contrasts_among
from pinnbio.uncertainty.posterior.chains import CHAINS, Convergence, least_ess, most_rhat
from pinnbio.uncertainty.posterior.draws import MOST_UNSOLVED, Draws, median_and_limits
from pinnbio.uncertainty.posterior.posterior import Posterior

DRAW_COLUMNS = ["chain", "draw"]
COLUMNS = ["parameter", "mean", "sd", "median", "low", "high", "rhat", "ess", "ess_tail", "best_fit"]
PRIOR_COLUMNS = ["parameter", "prior", "lower_bound", "upper_bound", "source", "share"]
PREDICTIVE_COLUMNS = ["observable", "time", "observed", "median", "low", "high"]

NOTABLE_WEIGHT = 0.9  # of the likelihood, below which intervals are over 5% wider


def draw_header(name: str) -> str:
    """Return a name's header in draws.csv."""
    return f"parameter.{name}" if name in DRAW_COLUMNS else name


def named_draws(table: pd.DataFrame) -> dict[str, Floats]:
    """Return the draws in one group's rows of draws.csv, by their names."""
    own = table.iloc[:, list(table.columns).index(DRAW_COLUMNS[-1]) + 1 :]
    return {str(header).removeprefix("parameter."): column.to_numpy(dtype=float) for header, column in own.items()}


def _draw_parts(draws: Draws) -> list[Part]:
    length = len(draws.parameters) // CHAINS
    places = {"chain": np.arange(CHAINS).repeat(length), "draw": np.tile(np.arange(length), CHAINS)}
    return [places | {draw_header(name): column for name, column in draws.columns.items()}]


def described(draws: Floats, lacking_means_later: bool = False) -> dict[str, float]:
    """Return the mean, SD, median and limits of some draws. They are NaN where too many draws lack a value."""
    is_lacking = np.isnan(draws)
    if lacking_means_later:
        draws = np.where(is_lacking, np.inf, draws)
    elif is_lacking.mean() <= MOST_UNSOLVED:
        draws = draws[~is_lacking]
    median, low, high = median_and_limits(draws).tolist()
    is_finite = np.isfinite(draws).all()
    mean = float(draws.mean()) if is_finite else np.nan
    sd = float(draws.std(ddof=1)) if is_finite else np.nan
    return {"mean": mean, "sd": sd, "median": median, "low": low, "high": high}


def description(draws: Draws, name: str) -> dict[str, float]:
    """Describe one column of the draws. A curve that does not reach a level in time may do so later."""
    summary = draws.fitted.model.summaries.get(name)
    return described(draws.columns[name], lacking_means_later=summary is not None and summary.spec.kind == "time_of")


def _posterior_parts(posterior: Posterior) -> list[Part]:
    convergence = posterior.convergence
    records = [{"parameter": name, **description(posterior.draws, name)} for name in posterior.draws.columns]
    (part,) = from_records(records)
    part |= {"rhat": convergence.rhat, "ess": convergence.ess, "ess_tail": convergence.ess_tail}
    return [part | {"best_fit": [posterior.best_fit.get(name, np.nan) for name in part["parameter"]]}]


def written(law: Prior) -> str:
    """Return a prior as a model file would give it."""
    entries = []
    for key, value in law.model_dump(exclude={"per_unit"}).items():
        if isinstance(value, tuple):
            entries.append(f"{key}: [{value[0]:.12g}, {value[1]:.12g}]")
        else:
            entries.append(f"{key}: {value}" if isinstance(value, str) else f"{key}: {value:.6g}")
    return "{" + ", ".join(entries) + "}"


def _prior_parts(posterior: Posterior) -> list[Part]:
    records = []
    for name, prior in posterior.priors.items():
        records.append(
            {
                "parameter": name,
                "prior": written(prior.law),
                "lower_bound": prior.low,
                "upper_bound": prior.high,
                "source": prior.source.value,
                "share": posterior.shares_decided[name],
            }
        )
    return from_records(records)


def _contrast_parts(posterior: Posterior) -> list[Part]:
    """Return each level of `per` compared with the first. `p` is twice the chance of the less likely direction."""
    columns = posterior.draws.columns
    records = []
    for contrast in contrasts_among(posterior.quantities):
        compared = columns[contrast.compared.name]
        reference = columns[contrast.reference.name]
        with np.errstate(all="ignore"):
            draws = compared / reference if contrast.positive else compared - reference
        numbers = described(draws)
        rarer = min((draws <= contrast.null).sum(), (draws >= contrast.null).sum())
        p = min(2 * (rarer + 1) / (len(draws) + 1), 1.0)  # The extra draw keeps it from claiming more than they show.
        records.append(
            {
                "parameter": contrast.name,
                "level": contrast.compared.level,
                "against": contrast.reference.level,
                "kind": contrast.kind,
                "estimate": numbers["median"],
                "low": numbers["low"],
                "high": numbers["high"],
                "p": np.nan if np.isnan(numbers["median"]) else p,
            }
        )
    return from_records(records)


def _predictive_parts(posterior: Posterior) -> list[Part]:
    """Return the range of repeats of each measurement. One beyond a detection limit has no value to check."""
    problem = posterior.draws.fitted
    is_measured = problem.data.censoring == 0
    data = problem.data[is_measured]
    part: Part = {
        "observable": [problem.model.observables[place] for place in data.observable.tolist()],
        "time": data.time,
        "observed": data.value,
    }
    part |= zip(PREDICTIVE_COLUMNS[3:], posterior.predictive[:, is_measured], strict=True)
    headers = condition_headers(problem.model.conditions, PREDICTIVE_COLUMNS)
    return [part | dict(zip(headers, problem.model.written(data.conditions), strict=True))]


def tables_of(posterior: Posterior) -> dict[str, list[Part]]:
    return {
        "draws": _draw_parts(posterior.draws),
        "posterior": _posterior_parts(posterior),
        "priors": _prior_parts(posterior),
        "contrasts": _contrast_parts(posterior),
        "predictive": _predictive_parts(posterior),
    }


def on_convergence(names: Sequence[str], convergence: Convergence, draws: int) -> Iterator[Finding]:
    """Name those of some quantities whose chains disagree or are worth too little, or all if no chain has moved."""
    if np.isnan(convergence.rhat).all():
        yield Finding(Kind.NOT_CONVERGED, list(dict.fromkeys(names)), {"rhat": np.inf, "ess": 1.0})
        return
    is_poor = (convergence.rhat > most_rhat(draws)) | (convergence.least_ess < least_ess(draws))
    if is_poor.any():
        poor = dict.fromkeys(names[place] for place in np.flatnonzero(is_poor).tolist())
        details = {"rhat": float(convergence.rhat[is_poor].max()), "ess": float(convergence.least_ess[is_poor].min())}
        yield Finding(Kind.NOT_CONVERGED, list(poor), details)


def on_posterior(posterior: Posterior) -> Iterator[Finding]:
    yield from on_convergence(list(posterior.draws.columns), posterior.convergence, len(posterior.mode))
    if posterior.divergences:
        yield Finding(Kind.DIVERGENCES, details={"count": posterior.divergences})
    for mass, moved in posterior.other_peaks:
        yield Finding(Kind.OTHER_MODE, list(moved), {"values": list(moved.values()), "mass": mass})
    if posterior.weight < NOTABLE_WEIGHT:
        yield Finding(Kind.POOLED_POSTERIOR, details={"weight": posterior.weight})
