"""Which of a model's parameters vary between subjects, and between one subject's occasions."""

from dataclasses import dataclass

import numpy as np

from pinnbio.model.model import Model
from pinnbio.model.random_effects import RandomSpec, SpreadSpec
from pinnbio.shapes import Flags


@dataclass(frozen=True)
class RandomEffect:
    """One way in which a parameter varies: between subjects, or between one subject's occasions."""

    slot: str  # the parameter's name in the model file
    spread: SpreadSpec
    column: str | None = None  # of the occasions that it varies between, or None if it varies between subjects
    is_reported: bool = True  # unlike the standard effects that stand for occasions which carry over

    @property
    def name(self) -> str:
        """The name of its SD in parameters.csv."""
        return f"sd({self.slot}|{self.column})" if self.column else f"sd({self.slot})"


def searched_slots(model: Model) -> list[str]:
    """Return the names of the parameters that the likelihood takes, in its order, and once for all levels."""
    name_of = dict(zip(model.full.parameters, model.slots, strict=True))
    return [name_of[symbol] for symbol in model.search.parameters]


def noise_slots(model: Model) -> list[str]:
    """Return the searched parameters that only set a scatter: in an `sd_formula`, or between carried occasions."""
    search = model.search
    shaping = search.upstream([*search.states, *search.outputs[: len(model.observables)]])
    sds = [carried.sd_name for carried in model.carried]
    slots = zip(searched_slots(model), search.parameters, strict=True)
    return [slot for slot, symbol in slots if symbol not in shaping or slot in sds]


def noise_flags(model: Model) -> Flags:
    """Tell which of the searched parameters [K] fill one of the `noise_slots`."""
    noise = noise_slots(model)
    return np.array([model.origins[place][0] in noise for place in model.searched], dtype=bool)


def default_slots(model: Model) -> list[str]:
    """Return the parameters that vary between subjects because none says `random`: all but those of the noise."""
    if model.spec.uses("random"):
        return []
    noise = noise_slots(model)
    return [slot for slot in searched_slots(model) if slot not in noise and model.slots[slot].random is None]


def random_effects(model: Model) -> list[RandomEffect]:
    """Return the effects between subjects, and then those between occasions."""
    by_default = default_slots(model)
    carried = [name for one in model.carried for name in one.effect_names]
    between = []
    within = []
    for slot in searched_slots(model):
        parameter = model.slots[slot]
        if parameter.random or slot in by_default:
            between.append(RandomEffect(slot, parameter.random or RandomSpec(), is_reported=slot not in carried))
        if parameter.occasions and parameter.occasions.column not in model.spec.occasion_levels:
            within.append(RandomEffect(slot, parameter.occasions, parameter.occasions.column))
    return between + within
