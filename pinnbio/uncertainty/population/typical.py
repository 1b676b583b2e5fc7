"""The definitions and summaries of a typical subject, for each arm of a study and not for each of its subjects."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

import numpy as np

from pinnbio.model.model import with_subscripts
from pinnbio.model.reported import Instance
from pinnbio.population.arms import Arms
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats
from pinnbio.uncertainty.quantities import Definition, Quantity, Summary, quantities

MOST_VALUES = 12  # of one definition or summary at one level of `per`, which is more than any study has doses


def _instance(quantity: Quantity) -> Instance | None:
    if isinstance(quantity, Definition):
        return quantity.derived
    return quantity.summarised if isinstance(quantity, Summary) else None


def _moved(quantity: Quantity, conditions: Floats, subscripts: list[str]) -> Quantity:
    """Return a definition or a summary under other conditions, which these subscripts name."""
    instance = _instance(quantity)
    assert instance is not None
    family = with_subscripts(instance.name, subscripts)
    name = with_subscripts(instance.name, [instance.level, *subscripts] if instance.level else subscripts)
    if isinstance(quantity, Definition):
        derived = replace(quantity.derived, conditions=conditions, family=family)
        return replace(quantity, name=name, family=family, derived=derived)
    assert isinstance(quantity, Summary)
    summarised = replace(quantity.summarised, conditions=conditions, family=family)
    return replace(quantity, name=name, family=family, summarised=summarised)


def _by_arm(alike: Sequence[Quantity], arms: Arms) -> Iterator[Quantity]:
    """Yield one value for each arm. Arms that differ only in `per` take the same subject, so that they compare."""
    model = alike[0].problem.model
    per = [model.condition(name) for name in arms.per]
    instances = list(filter(None, map(_instance, alike)))
    references: dict[tuple[str, ...], Floats] = {}
    for arm, experiment in enumerate(arms.typical):
        own = arms.experiments[experiment]
        subscripts = arms.subscripts(arm)
        conditions = references.setdefault(tuple(subscripts), own).copy()
        conditions[per] = own[per]
        matches = [(one.conditions[per] == own[per]).sum() for one in instances]
        quantity = alike[int(np.argmax(matches))]
        if isinstance(quantity, Definition):  # It names the covariates that it reads, and no dose bears on it.
            symbols = quantity.derived.formula.free_symbols
            read = [place for place, one in enumerate(model.full.conditions) if one in symbols and place not in per]
            subscripts = []
            for place in read:
                name = model.conditions[place]
                subscripts.append(f"{name}={model.label(name, conditions[place])}")
        yield _moved(quantity, conditions, subscripts)


@lru_cache(maxsize=2)
def typical_quantities(problem: Problem) -> list[Quantity]:
    """Return the parameters, definitions and summaries to report.

    One that depends on a covariate or on dose records has a value for nearly every subject. It is given for each arm
    instead, at the subject nearest to that arm's medians.
    """
    spec = problem.model.spec
    has_own_experiments = bool(spec.subjects or (spec.records and spec.records.schedules))
    arms = Arms(problem, None)
    found: dict[str, Quantity] = {}
    for instance_name, own in groupby(quantities(problem), key=lambda one: getattr(_instance(one), "name", None)):
        alike = list(own)
        levels = len({one.level for one in alike})
        is_by_subject = has_own_experiments and isinstance(alike[0], Summary)
        if instance_name and (is_by_subject or len(alike) > MOST_VALUES * levels):
            alike = list(_by_arm(alike, arms))
        found |= {one.name: one for one in alike if one.name not in found}
    return list(found.values())
