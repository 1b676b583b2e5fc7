"""How a subject's own numbers follow from the typical values and from its random effects.

A subject has a vector of entries [Q]. Most parameters are one entry. One with `per` or `occasions` has as many as any
subject needs, and each scale of the noise is one more. The subject's random effects [D] are those between subjects,
and then each effect between occasions, once for each occasion.
"""

from dataclasses import dataclass

import numpy as np

from pinnbio.population.effects import random_effects, searched_slots
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Floats, Ints, distinct_rows

EVERY_OCCASION = -1  # stands for the occasion of an effect between subjects


@dataclass(frozen=True)
class Entries:
    """Where each subject's entries come from, and which slots of the equations they fill."""

    binding: Ints  # [series, slots] the entry that fills each slot. A series is one subject's part of an experiment.
    typical: Ints  # [N, Q] the typical coordinate of each subject's entries
    incidence: Floats  # [Q, D] 1 where a random effect adds to an entry
    effect: Ints  # [D] the places of the subject's effects among `Unknowns.effects`
    occasion: Ints  # [D] which of the subject's occasions each belongs to, or EVERY_OCCASION
    levels: Floats  # [N, D] that occasion's level, or NaN if the effect has none or the subject lacks it

    @property
    def count(self) -> int:
        return len(self.incidence)

    def own_factor(self, factor: Floats) -> Floats:
        """Return the factor [..., D, D] of one subject's effects, given that of the population's."""
        together = self.occasion[:, None] == self.occasion
        return np.asarray(factor[..., self.effect[:, None], self.effect] * together)


def _ranks_within(groups: Ints, keys: Floats | Ints) -> Ints:
    """Return the place of each key among the distinct keys of its group."""
    pairs, pair = distinct_rows(np.column_stack([groups, keys]))
    first_of_group = pairs[:, 0].searchsorted(pairs[:, 0])
    return np.asarray((np.arange(len(pairs)) - first_of_group)[pair])


class _SlotEntries:
    """One parameter's entries: one for each occasion, and within it, for each level of `per` that a subject has."""

    def __init__(self, owner: Ints, coordinate: Ints, occasion_level: Floats) -> None:
        """The arrays give each series' subject, typical coordinate and occasion."""
        subjects = int(owner.max()) + 1
        occasion = _ranks_within(owner, occasion_level)
        occasions = int(occasion.max()) + 1
        level = _ranks_within(owner * occasions + occasion, coordinate)
        levels = int(level.max()) + 1
        self.entry = occasion * levels + level  # of each series
        self.occasion = np.arange(occasions).repeat(levels)  # of each entry
        self.typical = np.full((subjects, occasions * levels), coordinate[0])
        self.typical[owner, self.entry] = coordinate
        self.occasion_levels = np.full((subjects, occasions), np.nan)
        self.occasion_levels[owner, occasion] = occasion_level


def entries_of(problem: Problem, owner: Ints, conditions: Floats) -> Entries:
    """Lay out the entries for series that have these owners, counted from 0, and these conditions [series, C]."""
    model = problem.model
    subjects = int(owner.max()) + 1
    effects = random_effects(model)
    occasions = {one.slot: conditions[:, model.condition(one.column)] for one in effects if one.column}
    coordinates = model.binding(model.search, conditions).T
    by_slot = {
        slot: _SlotEntries(owner, coordinate, occasions.get(slot, np.zeros(len(owner))))
        for slot, coordinate in zip(searched_slots(model), coordinates, strict=True)
    }
    ends = np.cumsum([len(own.occasion) for own in by_slot.values()]).tolist()
    first_entry = dict(zip(by_slot, [0, *ends], strict=False))
    binding = np.column_stack([first_entry[slot] + own.entry for slot, own in by_slot.items()])
    scales = np.tile(len(model.searched) + np.arange(len(problem.noise.pools)), (subjects, 1))
    typical = np.hstack([*(own.typical for own in by_slot.values()), scales])

    columns = []  # for each of a subject's effects: its incidence, place, occasion and levels
    for place, effect in enumerate(effects):
        own = by_slot[effect.slot]
        own_occasions = range(own.occasion_levels.shape[1]) if effect.column else [EVERY_OCCASION]
        for occasion in own_occasions:
            is_affected = (own.occasion == occasion) | (occasion == EVERY_OCCASION)
            incidence = np.zeros(typical.shape[1])
            incidence[first_entry[effect.slot] + np.flatnonzero(is_affected)] = 1
            levels = own.occasion_levels[:, occasion] if effect.column else np.full(subjects, np.nan)
            columns.append((incidence, place, occasion, levels))
    incidences, places, ranks, all_levels = map(np.array, zip(*columns, strict=True))
    return Entries(binding, typical, np.ascontiguousarray(incidences.T), places, ranks, all_levels.T)
