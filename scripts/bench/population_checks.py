"""Population fits of the published cases: from far starts, beside other programs' estimates, and at a large size."""

import copy
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.special import logsumexp
from scipy.stats import qmc

from pinnbio import Settings
from pinnbio.checkpoints import Checkpoints
from pinnbio.population.cohort import Cohort
from pinnbio.population.fitted import Fitted
from pinnbio.population.fitting import fit
from pinnbio.population.polishing import evaluated
from pinnbio.population.stated import theta_of
from pinnbio.run.planning import Plan
from scripts.bench.population_cases import MODELS, problem_of, references, stated
from scripts.bench.population_coverage import DESIGNS, simulated_trials
from scripts.bench.problems import chosen
from scripts.bench.processes import command_cost

SEEDS = int(os.environ.get("PINNBIO_BENCH_SEEDS", 20))
FARTHEST = 100.0
SAME_OPTIMUM = 0.05  # in -2 log-likelihood
DRAWS = 2**12  # from each of three laws, for one subject
WIDTHS = (1.1, 2.2)  # of the first two, in SDs of the subject's posterior
SIZES = (1000, 10_000)


def _fitted(case: str, likelihood: str, model: dict[str, Any] | None = None) -> Fitted:
    settings = Settings.parse({"population": {"likelihood": likelihood}}, "The benchmark")
    (problem,) = Plan.of(problem_of(case, model), settings).fitted_groups()
    return fit(Cohort(problem), settings, Checkpoints(), lambda _: None).fitted


def _far_off(case: str, seed: int) -> dict[str, Any]:
    """Return the case's model with each start, the noise's too, moved by up to the farthest factor."""
    model = copy.deepcopy(MODELS[case])
    random = np.random.default_rng(seed)
    for name, given in model["parameters"].items():
        parameter = given if isinstance(given, dict) else {"start": given}
        _, most = parameter.get("bounds", (0, np.inf))
        start = min(parameter["start"] * FARTHEST ** random.uniform(-1, 1), 0.99 * most)
        model["parameters"][name] = parameter | {"start": start}
    return model


def _by_plain_sampling(fitted: Fitted) -> float:
    """Return -2 log-likelihood by importance sampling from two normal laws around the posterior, and the prior."""
    mixed = fitted.mixed
    posteriors = fitted.point.posteriors
    loadings = mixed.loadings(fitted.theta)
    dimensions = loadings.shape[1]
    total = mixed.cohort.constant
    for subject, centre in enumerate(mixed.centres(fitted.theta)):
        factor = np.linalg.cholesky(posteriors.covariance[subject])
        laws = [(posteriors.mean[subject], width * factor) for width in WIDTHS]
        laws.append((np.zeros(dimensions), np.eye(dimensions)))
        standard = qmc.MultivariateNormalQMC(np.zeros(dimensions), rng=subject).random(DRAWS)
        effects = np.concatenate([mean + standard @ own.T for mean, own in laws])
        densities = [
            -0.5 * np.square(np.linalg.solve(own, (effects - mean).T)).sum(axis=0) - np.log(own.diagonal()).sum()
            for mean, own in laws
        ]
        nll = mixed.cohort.at(mixed.unknowns.links, np.full(len(effects), subject), centre + effects @ loadings.T).value
        total -= logsumexp(-nll - 0.5 * np.square(effects).sum(axis=1) - logsumexp(densities, axis=0)) - np.log(DRAWS)
    return 2 * total


def _beside_peers(case: str) -> str:
    ours = _fitted(case, "exact")
    unknowns = ours.mixed.unknowns
    peers = []
    for peer in references(case):
        if "estimates" in peer:
            values, sds, covariances = stated(case, peer["estimates"])
            values |= dict.fromkeys(unknowns.noise_names, values.get("noise", np.nan))
            values |= {f"sd({name})": sd for name, sd in sds.items()}
            values |= {f"corr({a},{b})": covariance / sds[a] / sds[b] for (a, b), covariance in covariances.items()}
            peers.append((evaluated(ours.mixed, theta_of(unknowns, values), is_exact=True), peer["software"]))
    best, software = min(peers, key=lambda pair: pair[0].point.nll)
    return (
        f"-2LL {2 * ours.point.nll:.2f}, which plain sampling puts at {_by_plain_sampling(ours):.2f}, "
        f"and at {_by_plain_sampling(best):.2f} for the best peer's estimates ({software})"
    )


def _at_size(subjects: int) -> str:
    """Time the default command on subjects with five samples and three random effects each."""
    design = DESIGNS["rich"]
    table = simulated_trials(design, np.random.default_rng(0), -(-subjects // design.subjects))
    table["id"] += design.subjects * table.pop("trial")
    table = table[(table["id"] < subjects) & table["time"].isin([0.5, 2, 4, 12, 24])]
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(Path(scratch, "data.csv"), index=False)
        Path(scratch, "model.yaml").write_text(yaml.safe_dump(dict(design.model)))
        cost = command_cost(
            [f"model={scratch}/model.yaml", f"data={scratch}/data.csv", "subjects=id", "intervals=wald"]
        )
    return f"{subjects} subjects: {cost.seconds:.0f} s, {cost.cpu_seconds:.0f} CPU s, {cost.gigabytes:.2f} GB"


def run() -> Iterator[str]:
    for case in chosen(list(MODELS)):
        best = 2 * _fitted(case, "focei").point.nll
        found = np.array([2 * _fitted(case, "focei", _far_off(case, seed)).point.nll for seed in range(SEEDS)])
        same = int((np.abs(found - best) < SAME_OPTIMUM).sum())
        yield f"{case:21} FOCEi {best:.3f}, the same from {same} of {SEEDS} far starts; {_beside_peers(case)}"
    yield from map(_at_size, SIZES)
