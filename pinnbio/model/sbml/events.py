"""SBML's events as those of a model file.

A model file's events that fall at one instant are applied one after the other, and each sees what those before it
did. In SBML, an event may instead use the values from when it was triggered, and may be called off if an earlier one
makes its trigger false. Both are spelled out here, for the events where they can matter.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import libsbml

from pinnbio.model.sbml.mathematics import RELATIONS, Scope, Translator, children
from pinnbio.model.sbml.names import Names
from pinnbio.model.sbml.reading import has_math

# An event at `time > T` is put this much after T, both relatively and absolutely, so that a sample at T precedes it.
JUST_AFTER = 1e-9
_MIRRORED = {"<": ">", "<=": ">=", "==": "=="}


@dataclass(frozen=True)
class Event:
    """An event whose mathematics has become formulas."""

    trigger: str
    changes: dict[str, str]
    fires_at_start: bool  # if its trigger holds from the start
    uses_trigger_values: bool
    persistent: bool  # whether it still happens if another event makes its trigger false
    time: str | None = None  # when the trigger turns true, if it only compares the time with a constant
    strict: bool = False  # whether it is still false at that very time


def translated(event: Any, translator: Translator, names: Names) -> Event:
    """Return libsbml's event in formulas."""
    scope = Scope(f"the event {event.getId()}" if event.isSetId() else "an event")
    trigger = event.getTrigger()
    is_level_3 = event.getLevel() > 2
    assignments = filter(has_math, event.getListOfEventAssignments())
    result = Event(
        trigger=translator.condition(trigger.getMath(), scope),
        changes={names.of(one.getVariable()): translator.value(one.getMath(), scope) for one in assignments},
        fires_at_start=is_level_3 and not trigger.getInitialValue(),
        uses_trigger_values=event.getUseValuesFromTriggerTime(),
        persistent=trigger.getPersistent() or not is_level_3,
    )
    relation = RELATIONS.get(trigger.getMath().getType())
    sides = children(trigger.getMath())
    if relation is None or len(sides) != 2:
        return result
    if sides[1].getType() == libsbml.AST_NAME_TIME:
        sides.reverse()
        relation = _MIRRORED.get(relation)
    if sides[0].getType() != libsbml.AST_NAME_TIME or relation not in (">", ">=", "=="):
        return result
    return replace(result, time=translator.value(sides[1], scope), strict=relation == ">")


@dataclass(frozen=True)
class EventWriter:
    """Writes the events of one model."""

    names: Names
    reads: Callable[[str], set[str]]  # everything that a formula depends on
    value_of: Callable[[str], float | None]  # the value of a formula that is a plain constant

    def written(self, events: list[Event]) -> tuple[list[dict[str, Any]], list[str]]:
        """Return the model file's events, and the states that they add to keep values from the trigger's time."""
        saving: list[Event] = []
        applying: list[Event] = []
        for rank, event in enumerate(events):
            changed = {name for other in events[:rank] if self._may_coincide(event, other) for name in other.changes}
            changes = dict(event.changes)
            for name, value in event.changes.items():
                if event.uses_trigger_values and self.reads(value) & changed:
                    changes[name] = self.names.fresh(f"next_{name}")
                    saving.append(replace(event, changes={changes[name]: value}))
            if not event.persistent and self.reads(event.trigger) & changed:
                changes = _only_if(event.trigger, changes)
            applying.append(replace(event, changes=changes))
        added_states = [name for event in saving for name in event.changes]
        return [_entry(event) for event in saving + applying], added_states

    def _may_coincide(self, first: Event, second: Event) -> bool:
        if first.time is None or second.time is None:
            return first.time is None and second.time is None
        times = [self.value_of(first.time), self.value_of(second.time)]
        if times[0] is None or times[1] is None:
            return True
        return max(times[0], 0) == max(times[1], 0)


def _only_if(condition: str, changes: dict[str, str]) -> dict[str, str]:
    return {state: f"where({condition}, {value}, {state})" for state, value in changes.items()}


def _entry(event: Event) -> dict[str, Any]:
    """Return the event as in a model file. One whose time is known gets that time, which the solver meets exactly."""
    if event.time is None:
        return {"when": event.trigger, "at_start": event.fires_at_start, "set": event.changes}
    time = f"max({event.time}, 0)"
    if event.strict:
        time = f"where({event.time} < 0, 0, {time}*(1 + {JUST_AFTER}) + {JUST_AFTER})"
    if event.fires_at_start:
        return {"time": time, "set": event.changes}
    is_false_at_start = f"{event.time} >= 0" if event.strict else f"{event.time} > 0"
    return {"time": time, "set": _only_if(is_false_at_start, event.changes)}
