"""An SBML model as the states, definitions, constants and events of a model file."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinnbio.errors import InputError
from pinnbio.model.sbml.events import Event, EventWriter, translated
from pinnbio.model.sbml.mathematics import Scope, Translator
from pinnbio.model.sbml.names import Names
from pinnbio.model.sbml.reading import effective_events, has_math, read_document, unsupported
from pinnbio.model.sbml.text import literal, negative, number_in, product, quotient, total
from pinnbio.model.tokens import names_used


def _references(reaction: Any) -> list[Any]:
    return [*reaction.getListOfReactants(), *reaction.getListOfProducts()]


def _identifiers(model: Any) -> list[str]:
    """Return every identifier that a formula of the model may use."""
    reactions = list(model.getListOfReactions())
    elements = [*model.getListOfCompartments(), *model.getListOfSpecies(), *model.getListOfParameters(), *reactions]
    elements += [reference for reaction in reactions for reference in _references(reaction)]
    return [element.getId() for element in elements if element.isSetId()]


def _stated_stoichiometry(reference: Any) -> str:
    count = reference.getStoichiometry()
    return "1" if math.isnan(count) else literal(count / reference.getDenominator())


class Sbml:
    """The equations of an SBML file, as formulas.

    A species' name stands for its concentration, or for its amount if it has only substance units. `outside` are the
    identifiers whose values come from elsewhere, as from PEtab's parameter table. If the model changes one of those
    as time passes, the identifier names its initial value and the state is called IDENTIFIER_now.
    """

    def __init__(self, path: Path, outside: Collection[str] = ()) -> None:
        self._document = read_document(path)  # it owns the memory of the model
        self.model = self._document.getModel()
        self.names = Names([*_identifiers(self.model), *outside])
        self.functions = {function.getId(): function for function in self.model.getListOfFunctionDefinitions()}
        self.translator = Translator(self.names, self.functions)

        self.values: dict[str, str | None] = {}  # at the initial time; None where the file gives none
        self.rules: dict[str, str] = {}  # the formulas that hold at all times
        self.rates: dict[str, str] = {}  # of everything that changes by itself
        self._homes: dict[str, str] = {}  # concentration that no rule sets -> its compartment
        self._amounts: dict[str, str] = {}  # concentration -> the state for its amount, where it needs one
        try:
            self._convert(outside)
        except RecursionError:
            raise InputError(f"'{path}' has a formula that is too deeply nested. Simplify it.") from None

    def _convert(self, outside: Collection[str]) -> None:
        moved = self._move_changing(outside)
        self._add_stated_values()
        self._add_assignments_and_rules()
        self.values.update({self.names.of(identifier): self.names.plain(identifier) for identifier in moved})
        flows = self._add_reactions()
        events = [translated(event, self.translator, self.names) for event in effective_events(self.model)]
        assigned = [name for event in events for name in event.changes]
        for name in [*flows, *assigned]:
            self.rates.setdefault(name, "0")
        self._refuse_resizing(set(assigned))
        self._add_species_rates(flows)
        self._define_rates_of()
        self.events = self._written(events)

    def _move_changing(self, outside: Collection[str]) -> list[str]:
        changing = {rule.getVariable() for rule in self.model.getListOfRules() if rule.isRate() and has_math(rule)}
        for event in effective_events(self.model):
            changing.update(one.getVariable() for one in event.getListOfEventAssignments() if has_math(one))
        moved = [identifier for identifier in outside if identifier in changing]
        for identifier in moved:
            self.names.move(identifier, f"{identifier}_now")
        return moved

    def _formula(self, element: Any, owner: str, bound: Mapping[str, str] | None = None) -> str:
        scope = Scope(f"the {element.getElementName()} of {owner}", bound or {})
        return self.translator.value(element.getMath(), scope)

    def _is_concentration(self, species: Any) -> bool:
        compartment = self.model.getCompartment(species.getCompartment())
        if compartment is None or compartment.getSpatialDimensionsAsDouble() == 0:
            return False
        return not species.getHasOnlySubstanceUnits()

    def _add_stated_values(self) -> None:
        stated: dict[str, str | None] = {}
        for compartment in self.model.getListOfCompartments():
            stated[compartment.getId()] = literal(compartment.getSize()) if compartment.isSetSize() else "1"
        for parameter in self.model.getListOfParameters():
            stated[parameter.getId()] = literal(parameter.getValue()) if parameter.isSetValue() else None
        for species in self.model.getListOfSpecies():
            stated[species.getId()] = self._stated_value(species)
        for reaction in self.model.getListOfReactions():
            stated.update({one.getId(): _stated_stoichiometry(one) for one in _references(reaction) if one.isSetId()})
        self.values.update({self.names.of(identifier): value for identifier, value in stated.items()})

    def _stated_value(self, species: Any) -> str | None:
        size = self.names.of(species.getCompartment())
        if species.isSetInitialAmount():
            amount = literal(species.getInitialAmount())
            return quotient(amount, size) if self._is_concentration(species) else amount
        if species.isSetInitialConcentration():
            concentration = literal(species.getInitialConcentration())
            return concentration if self._is_concentration(species) else product([concentration, size])
        return None

    def _add_assignments_and_rules(self) -> None:
        for assignment in filter(has_math, self.model.getListOfInitialAssignments()):
            self.values[self.names.of(assignment.getSymbol())] = self._formula(assignment, assignment.getSymbol())
        for rule in filter(has_math, self.model.getListOfRules()):
            section = self.rates if rule.isRate() else self.rules
            section[self.names.of(rule.getVariable())] = self._formula(rule, rule.getVariable())
        for species in filter(self._is_concentration, self.model.getListOfSpecies()):
            name = self.names.of(species.getId())
            if name not in self.rules and name not in self.rates:
                self._homes[name] = self.names.of(species.getCompartment())

    def _add_reactions(self) -> dict[str, str]:
        """Define each reaction's rate, and return the rate at which they change the amount of each species."""
        terms: dict[str, list[str]] = {}
        for reaction in self.model.getListOfReactions():
            rate = self.names.of(reaction.getId())
            self.rules[rate] = self._kinetic_law(reaction)
            for reactant in reaction.getListOfReactants():
                consumed = product([self._stoichiometry(reactant, reaction), rate])
                terms.setdefault(reactant.getSpecies(), []).append(negative(consumed))
            for made in reaction.getListOfProducts():
                terms.setdefault(made.getSpecies(), []).append(product([self._stoichiometry(made, reaction), rate]))
        flows = {}
        for species in self.model.getListOfSpecies():
            if species.getId() in terms and not (species.getBoundaryCondition() or species.getConstant()):
                factor = species.getConversionFactor() or self.model.getConversionFactor()
                scale = self.names.of(factor) if factor else "1"
                flow = total(terms[species.getId()])
                flows[self.names.of(species.getId())] = flow if scale == "1" else product([scale, flow])
        return flows

    def _kinetic_law(self, reaction: Any) -> str:
        """Return a reaction's rate. Its local parameters become constants, named REACTION_PARAMETER."""
        law = reaction.getKineticLaw()
        if law is None and _references(reaction):
            raise InputError(f"The reaction {reaction.getId()} has no kinetic law. Give it one.")
        if not has_math(law):
            return "0"
        local = {}
        for parameter in map(law.getParameter, range(law.getNumParameters())):
            name = self.names.fresh(f"{reaction.getId()}_{parameter.getId()}")
            local[parameter.getId()] = name
            self.values[name] = literal(parameter.getValue()) if parameter.isSetValue() else None
        return self._formula(law, reaction.getId(), local)

    def _stoichiometry(self, reference: Any, reaction: Any) -> str:
        if has_math(reference.getStoichiometryMath()):
            return self._formula(reference.getStoichiometryMath(), reaction.getId())
        return self.names.of(reference.getId()) if reference.isSetId() else _stated_stoichiometry(reference)

    def _refuse_resizing(self, assigned: set[str]) -> None:
        """Refuse a jump in a compartment's size, unless the amounts that are states take care of it."""
        for species in filter(self._is_concentration, self.model.getListOfSpecies()):
            name = self.names.of(species.getId())
            home = self.names.of(species.getCompartment())
            follows_event = home in self.rules and self.reads(home) & assigned
            if name not in self.rules and (home in assigned or (follows_event and name not in self._homes)):
                raise unsupported(f"a compartment, {home}, whose size an event changes")

    def _add_species_rates(self, flows: Mapping[str, str]) -> None:
        """Add the rates of the species. Reactions move amounts, so a concentration also falls as its compartment grows.

        If a rule gives the size, its rate of growth is unknown. The state is then the amount, named SPECIES_amount.
        """
        self.rates.update(flows)
        for name, home in self._homes.items():
            if home in self.rules and self.varies(home):
                self._amounts[name] = self.names.fresh(f"{name}_amount")
                self.rates.setdefault(name, "0")
            elif home in self.rates:
                dilution = negative(product([name, self.rates[home]]))
                self.rates[name] = quotient(total([flows.get(name, "0"), dilution]), home)
            elif name in flows:
                self.rates[name] = quotient(flows[name], home)

    def _define_rates_of(self) -> None:
        for name, rate in self.translator.rate_names.items():
            if name in self._amounts or (name in self.rules and self.varies(name)):
                raise InputError(f"SBML allows no rateOf({name}), since an assignment rule changes {name}. Correct it.")
            self.rules[rate] = self.rates.get(name, "0")

    def _written(self, events: list[Event]) -> list[dict[str, Any]]:
        prepared = []
        for event in events:
            has_fixed_time = event.time is not None and not self.varies(event.time)
            time = event.time if has_fixed_time else None
            prepared.append(replace(event, time=time, changes=self.as_states(event.changes)))
        written, added_states = EventWriter(self.names, self.reads, self._constant).written(prepared)
        for name in added_states:
            self.rates[name] = "0"
            self.values[name] = "0"
        return written

    def _constant(self, text: str) -> float | None:
        return number_in(self.rules.get(text) or self.values.get(text) or text)

    def as_states(self, values: Mapping[str, str]) -> dict[str, str]:
        """Return these values of quantities as values of their states, some of which are amounts."""
        states = {}
        for name, value in values.items():
            if name in self._amounts:
                states[self._amounts[name]] = product([value, self._homes[name]])
            else:
                states[name] = value
        return states

    def reads(self, formula: str) -> set[str]:
        """Return every name that a formula depends on, through rules, constants' values and compartments' sizes."""
        found: set[str] = set()
        pending = names_used(formula)
        while pending:
            name = pending.pop()
            found.add(name)
            sources = [self._homes.get(name), self._amounts.get(name), self.rules.get(name)]
            if name not in self.rules and name not in self.rates:
                sources.append(self.values.get(name))
            for source in filter(None, sources):
                pending |= names_used(source) - found
        return found

    def varies(self, formula: str) -> bool:
        """Return whether a formula depends on the time or on a state."""
        names = self.reads(formula)
        rates_of = self.translator.rate_names.values()
        return "t" in names or not names.isdisjoint(rates_of) or any(name in self.rates for name in names)

    def is_state(self, name: str) -> bool:
        """Return whether this is a state. A constant whose initial assignment varies is one that never changes."""
        if name in self.rules:
            return False
        return name in self.rates or self.varies(self.values.get(name) or "")

    def content(self, declared: Collection[str], values: Mapping[str, str]) -> dict[str, Any]:
        """Return the sections of a model file, without the names `declared`. `values` replace the model's own."""
        changing = [name for name in declared if name in self.rates]
        if changing:
            raise InputError(
                f"'{min(changing)}' changes with time in the SBML model. "
                "To estimate its first value, set its 'initial'."
            )
        formulas = {
            name: text for name, text in {**self.values, **self.rules, **values}.items() if name not in declared
        }
        self._refuse_missing([name for name, text in formulas.items() if text is None], formulas)

        sections: dict[str, Any] = {"states": {}, "constants": {}, "definitions": {}, "events": self.events}
        for name, text in formulas.items():
            if text is None:
                continue
            if name in self._amounts:
                sections["definitions"][name] = quotient(self._amounts[name], self._homes[name])
            if self.is_state(name):
                for state, initial in self.as_states({name: text}).items():
                    sections["states"][state] = {"rate": self.rates.get(name, "0"), "initial": initial}
            elif number_in(text) is not None:
                sections["constants"][name] = number_in(text)
            else:
                sections["definitions"][name] = text
        return sections

    def _refuse_missing(self, missing: list[str], formulas: Mapping[str, str | None]) -> None:
        """Refuse a quantity without a value, unless nothing uses it."""
        if not missing:
            return
        used = set(self.rates)
        for text in [*formulas.values(), *self.rates.values()]:
            used |= names_used(text or "")
        for name in missing:
            if name in used:
                raise InputError(f"'{name}' has no value in the SBML model. Give it one there, or make it a parameter.")
