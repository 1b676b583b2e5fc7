"""Refusing what cannot be fitted as a population."""

import numpy as np

from pinnbio.errors import InputError, listed
from pinnbio.methods import METHODS
from pinnbio.model.model import Model
from pinnbio.population.effects import random_effects
from pinnbio.problem.occasions import check_covariates
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings

MOST_EFFECTS = 40  # of one subject, with each occasion's. Beyond it, the finest rule has too few nodes to be trusted.


def check_settings(problem: Problem, settings: Settings) -> None:
    """Refuse a model and settings that do not go together, whatever the table holds."""
    model = problem.model
    if not problem.layout.is_population:
        return
    if not METHODS[settings.method].solved:
        raise InputError(f"The method {settings.method} has no random effects. With 'subjects', use pinn, nls or de.")
    if model.spec.functions:
        raise InputError(
            "A population cannot have unknown functions. Pool the subjects with replicates=COLUMN, or replace "
            f"{listed(list(model.spec.functions))} by a formula."
        )
    if not random_effects(model):
        raise InputError(
            "No parameter that affects an observable varies between subjects. Give one 'random: true', or pool the "
            "subjects with replicates=COLUMN."
        )


def _occasions(problem: Problem, column: str) -> int:
    """Return the most occasions that any subject has."""
    levels = problem.data.conditions[:, problem.model.condition(column)]
    subjects = np.unique(np.column_stack([problem.data.subject, levels]), axis=0)[:, 0]
    return int(np.unique(subjects, return_counts=True)[1].max())


def check_subjects(problem: Problem, is_fitted: bool = True) -> None:
    """Refuse measurements that cannot show how subjects, or occasions, differ."""
    codes = np.unique(problem.data.subject)
    if len(codes) < 2 and is_fitted:
        raise InputError(
            f"A population needs several subjects, and there is only {problem.account.subjects.name(codes[0])}. "
            "Check the column that 'subjects' names. To fit one subject, leave out 'subjects' and 'random'."
        )
    if not problem.doses:
        check_covariates(problem)
    count = 0
    for effect in random_effects(problem.model):
        occasions = _occasions(problem, effect.column) if effect.column else 1
        if effect.column and occasions == 1 and is_fitted and not effect.spread.fixed:
            raise InputError(
                f"{effect.slot} varies between occasions, but no subject was measured at two levels of "
                f"{effect.column}. Check that column, or remove 'occasions'."
            )
        count += occasions
    if count > MOST_EFFECTS:
        raise InputError(
            f"A subject has {count} random effects, counting each occasion's. The limit is {MOST_EFFECTS}. "
            "Say 'random: true' on fewer parameters, or join some occasions."
        )


def check_stated(model: Model) -> None:
    """Refuse to evaluate or simulate a population of which some SD would be a guess."""
    missing = [effect.slot for effect in random_effects(model) if effect.spread.sd is None]
    for carried in model.carried:
        occasions = carried.parameter.occasions
        if occasions is not None and occasions.sd is None:
            missing.append(carried.slot)
    if missing:
        names = listed(list(dict.fromkeys(missing)))
        raise InputError(
            f"Nothing is fitted here, so the SD of the random effect of {names} must be given, as in "
            "'random: {kind: lognormal, sd: 0.2}' or 'occasions: {column: period, sd: 0.1}'."
        )
