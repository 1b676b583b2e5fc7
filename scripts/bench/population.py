"""Population fits beside nlmixr2, in CPU seconds on one thread, without imports or compiling.

Both start from the same values and use their own defaults. Ours runs from the file to the tables, with its search and
`intervals=wald`. nlmixr2's runs from a data frame to its tables, with its covariance step.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pinnbio import Settings, fit
from pinnbio.model.random_effects import USUAL_SD
from pinnbio.population.cohort import Cohort
from pinnbio.population.marginal import MixedModel
from pinnbio.population.polishing import evaluated
from pinnbio.population.stated import theta_of
from pinnbio.population.unknowns import Unknowns
from scripts.bench.population_cases import MODELS, folder, problem_of
from scripts.bench.problems import chosen
from scripts.bench.processes import last_line

REPEATS = 3  # of our fit, whose median counts
FIRST_COVARIANCE = 0.001  # nlmixr2 would hold one that starts at 0

# For each case, its observables in nlmixr2's words, and the starts of the SDs that our model file leaves unnamed.
CASES: dict[str, tuple[list[str], dict[str, float]]] = {
    "theophylline": (["conc <- central/v", "conc ~ add(noise)"], {"noise": 0.7}),
    "pheno_nonmem": (["conc <- central/V", "conc ~ prop(t_prop)"], {}),
    "gompertz_mice": (["volume <- exp(log_volume)", "volume ~ add(t_add) + prop(t_prop) + combined1()"], {}),
    "sim_oral_mm": (["conc <- central/v", "conc ~ prop(t_prop)"], {}),
    "warfarin_pkpd": (
        ["cp <- central/v", "pca <- effect", "cp ~ add(t_add) + prop(t_prop)", "pca ~ add(noise)"],
        {"noise": 10.0},
    ),
}


@dataclass(frozen=True)
class PeerFit:
    version: str
    seconds: float
    minus_two_ll: float
    estimates: Mapping[str, float]


def _parameter_lines(case: str) -> tuple[list[str], list[str]]:
    """Return the lines that start nlmixr2's parameters, and those that give a subject's own."""
    spec = problem_of(case).model.spec
    starts = [f"{name} <- {start}" for name, start in CASES[case][1].items()]
    own = []
    correlated = [name for block in spec.correlated for name in block.of]
    for name, parameter in spec.parameters.items():
        if not parameter.random:
            starts.append(f"t_{name} <- {parameter.start}")
            if name not in ("add", "prop"):
                own.append(f"{name} <- t_{name}")
            continue
        link, inverse = (logit, "expit") if parameter.law == "logit" else (np.log, "exp")
        starts.append(f"t_{name} <- {link(parameter.start)}")
        if name not in correlated:
            starts.append(f"eta_{name} ~ {USUAL_SD**2}")
        own.append(f"{name} <- {inverse}(t_{name} + eta_{name})")
    for first, second in (block.of for block in spec.correlated):
        starts.append(f"eta_{first} + eta_{second} ~ c({USUAL_SD**2}, {FIRST_COVARIANCE}, {USUAL_SD**2})")
    return starts, own


def _peer_model(case: str) -> str:
    model = MODELS[case]
    starts, lines = _parameter_lines(case)
    lines += [f"{name} <- {text.replace('where', 'ifelse')}" for name, text in model.get("definitions", {}).items()]
    for name, state in model["states"].items():
        lines.append(f"d/dt({name}) <- {state['rate']}")
        if state["initial"]:
            lines.append(f"{name}(0) <- {state['initial']}")
    return "\n".join(["model <- function() {", "ini({", *starts, "})", "model({", *lines, *CASES[case][0], "})", "}"])


def _peer_fit(case: str, method: str) -> PeerFit:
    environment = Path(os.environ["PINNBIO_NLMIXR2_ENVIRONMENT"]).absolute()
    table = pd.read_csv(folder(case) / "data.csv").rename(columns={"output": "dvid"})
    if "dvid" in table:  # nlmixr2 tells what a row is about by its compartment
        table["cmt"] = table["cmt"].fillna(table.pop("dvid"))
    table = table.dropna(axis="columns", how="all").fillna({"cmt": next(reversed(MODELS[case]["states"]))})
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "model.R").write_text(_peer_model(case))
        table.to_csv(Path(scratch, "data.csv"), index=False)
        command = [environment / "bin/Rscript", Path(__file__).with_name("population_peer.R"), "model.R", "data.csv"]
        line = last_line(
            [*command, method], Path(scratch), PATH=f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}"
        )
    version, seconds, minus_two_ll, *pairs = line.split()
    estimates = {name: float(value) for name, value in (pair.split("=") for pair in pairs)}
    return PeerFit(version, float(seconds), float(minus_two_ll), estimates)


def _exact_at(case: str, estimates: Mapping[str, float]) -> float:
    """Return -2 times the marginal log-likelihood at nlmixr2's estimates."""
    cohort = Cohort(problem_of(case))
    unknowns = Unknowns(cohort.problem)
    values = dict.fromkeys(unknowns.noise_names, abs(estimates.get("noise", np.nan)))
    for name, parameter in cohort.problem.model.parameters.items():
        typical = estimates[f"t_{name}"]
        values[name] = abs(typical) if name in ("add", "prop") else typical
        if parameter.random:
            values[name] = expit(typical) if parameter.law == "logit" else np.exp(typical)
            values[f"sd({name})"] = np.sqrt(estimates[f"eta_{name}:eta_{name}"])
    for first, second in (block.of for block in cohort.problem.model.spec.correlated):
        sds = values[f"sd({first})"] * values[f"sd({second})"]
        values[f"corr({first},{second})"] = estimates[f"eta_{first}:eta_{second}"] / sds
    return 2 * evaluated(MixedModel(cohort, unknowns), theta_of(unknowns, values), is_exact=True).point.nll


def _our_fit(case: str, likelihood: str) -> tuple[float, float]:
    """Return the CPU seconds and the -2 log-likelihood. A first fit pays for imports and for generating code."""
    settings = Settings.parse({"intervals": "wald", "population": {"likelihood": likelihood}}, "The benchmark")
    seconds = []
    with mock.patch.dict(os.environ, PINNBIO_WORKERS="1"):
        for _ in range(1 + REPEATS):
            began = time.process_time()
            tables = dict(fit(problem_of(case), settings).tables)
            seconds.append(time.process_time() - began)
    return statistics.median(seconds[1:]), 2 * tables["metrics"]["nll"].iloc[0]


def run() -> Iterator[str]:
    for likelihood, method in (("focei", "focei"), ("exact", "saem")):
        ratios = []
        for case in chosen(list(CASES)):
            seconds, ours = _our_fit(case, likelihood)
            peer = _peer_fit(case, method)
            theirs = peer.minus_two_ll if method == "focei" else _exact_at(case, peer.estimates)
            ratios.append(peer.seconds / seconds)
            yield (
                f"{case:14} {likelihood} {seconds:6.2f} s, -2LL {ours:9.2f}; nlmixr2 {peer.version} {method} "
                f"{peer.seconds:6.1f} s, -2LL {theirs:9.2f}; {ratios[-1]:5.1f} times"
            )
        yield f"{likelihood} beside {method}: {statistics.geometric_mean(ratios):.1f} times, as a geometric mean"
