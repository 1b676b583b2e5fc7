"""The rows of individuals.csv, and how far the subjects' estimates are shrunk towards the typical values."""

import numpy as np

from pinnbio.analysis.curves import NORMAL_QUANTILE
from pinnbio.analysis.rows import Part
from pinnbio.model.occasions import CarriedOccasions
from pinnbio.population.effects import RandomEffect, searched_slots
from pinnbio.population.entries import EVERY_OCCASION
from pinnbio.population.fitted import Fitted
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.posterior.draws import median_and_limits
from pinnbio.uncertainty.posterior.population import PopulationPosterior

COLUMNS = ["parameter", "estimate", "low", "high", "eta"]
CURVE_COLUMNS = ["observable", "time", "value", "population"]  # of individual_curves.csv


def subject_columns(problem: Problem, codes: Ints, taken: list[str]) -> Part:
    """Return the labels of these subjects, under headers that differ from those `taken` and from the groups'."""
    labels = problem.account.subjects.columns(codes)
    return {
        f"subjects.{header}" if header in taken else header: column
        for header, column in labels.items()
        if header not in problem.labels
    }


class _Rows:
    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        mixed = fitted.mixed
        factor = mixed.own_factor(fitted.theta)
        posteriors = fitted.point.posteriors
        self._mean = posteriors.mean @ factor.T
        self._covariance = factor @ posteriors.covariance @ factor.T
        self.parts: list[Part] = []

    def add(self, subjects: Ints, names: list[str], typical: Ints, weights: Floats, own: int) -> None:
        """Add a row for each subject: a typical coordinate plus weighted effects [D], of which one is its `own`."""
        fitted = self._fitted
        unknowns = fitted.mixed.unknowns
        links = unknowns.links[typical]
        mode = fitted.etas[subjects] @ weights
        mean = self._mean[subjects] @ weights
        reach = NORMAL_QUANTILE * np.sqrt((self._covariance[subjects] @ weights @ weights).clip(0))
        centre = fitted.theta[typical]
        self.parts.append(
            {
                "subject": subjects,
                "parameter": np.array(names, dtype=object),
                "estimate": links.values(centre + mode),
                "low": links.values(centre + np.minimum(mean - reach, mode)),
                "high": links.values(centre + np.maximum(mean + reach, mode)),
                "eta": fitted.etas[subjects, own] * unknowns.effect_unit[fitted.mixed.cohort.entries.effect[own]],
            }
        )


class _DrawnRows:
    """The same rows from a posterior, with the `draws` behind each part's rows [rows, S]."""

    def __init__(self, fitted: Fitted, posterior: PopulationPosterior) -> None:
        self._mixed = fitted.mixed
        self._posterior = posterior
        self.parts: list[Part] = []
        self.draws: list[Floats] = []

    def add(self, subjects: Ints, names: list[str], typical: Ints, weights: Floats, own: int) -> None:
        unknowns = self._mixed.unknowns
        etas = self._posterior.etas[:, subjects]
        draws = unknowns.links[typical].values(self._posterior.theta[:, typical] + etas @ weights).T
        eta = np.median(etas[..., own], axis=0) * unknowns.effect_unit[self._mixed.cohort.entries.effect[own]]
        part = {"subject": subjects, "parameter": np.array(names, dtype=object), "eta": eta}
        self.parts.append(part | dict(zip(("estimate", "low", "high"), median_and_limits(draws), strict=True)))
        self.draws.append(draws)


def _used(fitted: Fitted, column: int) -> tuple[Ints, Ints]:
    """Return the pairs of a subject and a typical coordinate that one of the subjects' effects adds to."""
    cohort = fitted.mixed.cohort
    entries = cohort.entries
    series, slots = np.nonzero(entries.incidence[entries.binding, column])
    subjects = cohort.sampler.owner[series]
    pairs = np.unique(np.column_stack([subjects, entries.typical[subjects, entries.binding[series, slots]]]), axis=0)
    return pairs[:, 0], pairs[:, 1]


def _names(fitted: Fitted, effect: RandomEffect, subjects: Ints, typical: Ints, levels: Floats) -> list[str]:
    """Return the rows' names. They carry a level of `per` only where some subject has several."""
    model = fitted.mixed.cohort.problem.model
    if effect.column:
        return [f"{effect.slot}[{effect.column}={model.label(effect.column, level)}]" for level in levels.tolist()]
    if len(np.unique(subjects)) == len(subjects):
        return [effect.slot] * len(subjects)
    names = list(model.parameters)
    return [names[place] for place in model.searched[typical]]


def _add_carried(fitted: Fitted, rows: _Rows, carried: CarriedOccasions) -> None:
    """Add a parameter's value on each occasion that carries over, for the subjects whose data feel that occasion."""
    unknowns = fitted.mixed.unknowns
    cohort = fitted.mixed.cohort
    entries = cohort.entries
    model = cohort.problem.model
    if carried.slot not in unknowns.slot_of:
        return
    slots = np.array([unknowns.effects[place].slot for place in entries.effect])
    sd = dict(zip(model.parameters, fitted.parameters, strict=True)).get(carried.sd_name, carried.sd.start)
    first_series = cohort.sampler.owner.searchsorted(fitted.mixed.everyone)
    entry = entries.binding[first_series, searched_slots(model).index(carried.slot)]
    typical = entries.typical[fitted.mixed.everyone, entry]
    unit = unknowns.links.unit[typical[0]] if carried.parameter.law == "normal" else 1.0
    for name in carried.effect_names:
        column = int((slots == name).argmax())
        own_entry = entries.incidence[:, column].argmax()
        subjects = np.flatnonzero(fitted.modes.curvature[:, own_entry, own_entry])
        weights = (slots == carried.slot).astype(float)
        weights[column] = sd * unknowns.effect_unit[entries.effect[column]] / unit
        rows.add(subjects, [name] * len(subjects), typical[subjects], weights, column)
        rows.parts[-1]["eta"] *= sd


def _filled(fitted: Fitted, rows: _Rows | _DrawnRows) -> list[Part]:
    cohort = fitted.mixed.cohort
    entries = cohort.entries
    effects = fitted.mixed.unknowns.effects
    slots = np.array([effects[place].slot for place in entries.effect])
    for column, place in enumerate(entries.effect):
        if not effects[place].is_reported:
            continue
        subjects, typical = _used(fitted, column)
        weights = (slots == slots[column]) & (entries.occasion == EVERY_OCCASION)
        weights[column] = True
        names = _names(fitted, effects[place], subjects, typical, entries.levels[subjects, column])
        rows.add(subjects, names, typical, weights.astype(float), column)
    if isinstance(rows, _Rows):
        for carried in cohort.problem.model.carried:
            _add_carried(fitted, rows, carried)
    joined = {name: np.concatenate([part[name] for part in rows.parts]) for name in ["subject", *COLUMNS]}
    order = joined["subject"].argsort(kind="stable")
    labels = subject_columns(cohort.problem, cohort.codes[joined["subject"][order]], COLUMNS)
    return [labels | {name: joined[name][order] for name in COLUMNS}]


def individual_parts(fitted: Fitted) -> list[Part]:
    """Return each subject's value of each parameter that varies, and then its value on each occasion."""
    return _filled(fitted, _Rows(fitted))


def drawn_individuals(fitted: Fitted, posterior: PopulationPosterior) -> tuple[list[Part], dict[str, Floats]]:
    """Return the same from a posterior, and each row's draws under a name such as CL[id=3]."""
    cohort = fitted.mixed.cohort
    rows = _DrawnRows(fitted, posterior)
    parts = _filled(fitted, rows)
    columns = {}
    for part, draws in zip(rows.parts, rows.draws, strict=True):
        labels = subject_columns(cohort.problem, cohort.codes[part["subject"]], [])
        for row, name in enumerate(part["parameter"]):
            whose = ", ".join(f"{header}={column[row]}" for header, column in labels.items())
            columns[f"{name}[{whose}]"] = draws[row]
    return parts, columns


def shrinkage(fitted: Fitted) -> Floats:
    """Return for each random effect 1 less the SD of its estimates over its own SD (Savic and Karlsson, 2009)."""
    entries = fitted.mixed.cohort.entries
    sds = np.abs(fitted.theta[fitted.mixed.unknowns.sds])
    is_drawn = (entries.occasion == EVERY_OCCASION) | np.isfinite(entries.levels)
    etas = [fitted.etas[is_drawn & (entries.effect == effect)] for effect in range(len(sds))]
    spreads = np.array([own.std() for own in etas])
    return np.asarray(1 - np.divide(spreads, sds, out=np.zeros(len(sds)), where=sds > 0))
