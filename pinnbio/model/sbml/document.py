"""An SBML model as the states, definitions, constants and events of a model file."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import libsbml
import sympy
from sympy import Expr, S

from pinnbio.errors import InputError
from pinnbio.model.sbml.mathematics import TIME, comparison, expression, formula, name_of, symbol, unsupported
from pinnbio.schema import as_text, read_bytes

MAX_MB = 20
_DRAWINGS = ("layout", "render", "groups", "l3v2extendedmath")  # packages that leave the equations as they are


def _refuse_unsupported(document: Any) -> None:
    model = document.getModel()
    for plugin in map(document.getPlugin, range(document.getNumPlugins())):
        if plugin.getPackageName() not in _DRAWINGS and (plugin.getRequired() or plugin.getPackageName() == "fbc"):
            raise unsupported(f"the SBML package '{plugin.getPackageName()}'")
    if any(rule.isAlgebraic() for rule in model.getListOfRules()):
        raise unsupported("an algebraic rule")
    for reaction in filter(lambda one: one.isSetFast() and one.getFast(), model.getListOfReactions()):
        raise unsupported(f"a fast reaction, {reaction.getId()}")
    for event in model.getListOfEvents():
        if event.isSetDelay() or event.isSetPriority():
            raise unsupported(f"an event with a {'delay' if event.isSetDelay() else 'priority'}")


class Sbml:
    """A species' name stands for its concentration, or for its amount if it has only substance units."""

    def __init__(self, path: Path) -> None:
        self._document = libsbml.readSBMLFromString(as_text(read_bytes(path, MAX_MB), str(path)))
        errors = map(self._document.getError, range(self._document.getNumErrors()))
        fatal = [
            error
            for error in errors
            if error.isFatal() or (error.isError() and error.getCategory() == libsbml.LIBSBML_CAT_XML)
        ]
        if fatal or self._document.getModel() is None:
            cause = "".join(f" (line {error.getLine()}: {error.getShortMessage()})" for error in fatal[:1])
            raise InputError(f"'{path}' is not an SBML model{cause}. Check the file.")
        _refuse_unsupported(self._document)
        self.model = model = self._document.getModel()
        self._functions = {one.getId(): one.getMath() for one in model.getListOfFunctionDefinitions()}
        self.values: dict[str, Expr] = dict(self._stated())  # at the initial time, by name; None where there is none
        self.values |= {
            name_of(one.getSymbol()): self._math(one, one.getSymbol()) for one in model.getListOfInitialAssignments()
        }
        rules = [
            (rule.isRate(), name_of(rule.getVariable()), self._math(rule, rule.getVariable()))
            for rule in model.getListOfRules()
        ]
        self.rules = {name: value for is_rate, name, value in rules if not is_rate}
        self.rates = {name: value for is_rate, name, value in rules if is_rate}
        self._add_reactions()
        self.events = [one for event in model.getListOfEvents() for one in self._events(event)]
        self.rates = {
            **self.rates,
            **{name: S.Zero for event in self.events for name in event["set"] if name not in self.rates},
        }
        self._add_dilution()

    def _math(self, element: Any, name: str) -> Expr:
        return expression(element.getMath(), f"the {element.getElementName()} of {name}", self._functions)

    def _stated(self) -> Iterator[tuple[str, Expr | None]]:
        def number(is_set: bool, value: float) -> Expr | None:
            return sympy.Float(value, 17) if is_set else None

        for one in self.model.getListOfCompartments():
            yield name_of(one.getId()), number(one.isSetSize(), one.getSize()) if one.isSetSize() else S.One
        for one in self.model.getListOfParameters():
            yield name_of(one.getId()), number(one.isSetValue(), one.getValue())
        for one in self.model.getListOfSpecies():
            size = symbol(one.getCompartment())
            if one.isSetInitialAmount():
                yield (
                    name_of(one.getId()),
                    sympy.Float(one.getInitialAmount(), 17) / (size if self._is_concentration(one) else 1),
                )
            else:
                value = number(one.isSetInitialConcentration(), one.getInitialConcentration())
                yield (
                    name_of(one.getId()),
                    value * size if value is not None and not self._is_concentration(one) else value,
                )
        for reaction in self.model.getListOfReactions():
            for one in filter(
                lambda one: one.isSetId(), [*reaction.getListOfReactants(), *reaction.getListOfProducts()]
            ):
                yield (
                    name_of(one.getId()),
                    number(one.getStoichiometry() == one.getStoichiometry(), one.getStoichiometry()),
                )

    def _is_concentration(self, species: Any) -> bool:
        compartment = self.model.getCompartment(species.getCompartment())
        return (
            not species.getHasOnlySubstanceUnits()
            and compartment is not None
            and compartment.getSpatialDimensionsAsDouble() != 0
        )

    def _add_reactions(self) -> None:
        flows: dict[str, list[Expr]] = {}
        for reaction in self.model.getListOfReactions():
            name, law = reaction.getId(), reaction.getKineticLaw()
            if law is None:
                raise InputError(f"The reaction {name} has no kinetic law. Give it one.")
            local = {one.getId(): one.getValue() for one in map(law.getParameter, range(law.getNumParameters()))}
            self.values |= {f"{name}_{own}": sympy.Float(value, 17) for own, value in local.items()}
            self.rules[name_of(name)] = self._math(law, name).xreplace(
                {symbol(own): symbol(f"{name}_{own}") for own in local}
            )
            for sign, references in ((-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())):
                for one in references:
                    count = symbol(one.getId()) if one.isSetId() else sympy.Float(one.getStoichiometry(), 17)
                    count = self._math(one.getStoichiometryMath(), name) if one.isSetStoichiometryMath() else count
                    count = S.One if count.is_Number and (count is S.NaN or float(count) == 1) else count
                    flows.setdefault(one.getSpecies(), []).append(sign * count * symbol(name))
        self.reactions = {name_of(reaction.getId()) for reaction in self.model.getListOfReactions()}
        for species in self.model.getListOfSpecies():
            if species.getId() in flows and not (species.getBoundaryCondition() or species.getConstant()):
                factor = species.getConversionFactor() or self.model.getConversionFactor()
                total = sympy.Add(*flows[species.getId()]) * (symbol(factor) if factor else 1)
                self.rates[name_of(species.getId())] = total / (
                    symbol(species.getCompartment()) if self._is_concentration(species) else 1
                )

    def _add_dilution(self) -> None:
        """Reactions move amounts, so a concentration also falls as its compartment grows."""
        assigned = {name for event in self.events for name in event["set"]}
        for species in filter(self._is_concentration, self.model.getListOfSpecies()):
            name, home = name_of(species.getId()), name_of(species.getCompartment())
            if self.model.getRule(species.getId()) is not None:
                continue
            if home in assigned or (home in self.rules and self.varies(self.rules[home])):
                raise unsupported(f"a compartment, {home}, whose size an event or an assignment rule changes")
            if home in self.rates:
                self.rates[name] = self.rates.get(name, S.Zero) - sympy.Symbol(name) * self.rates[home] / sympy.Symbol(
                    home
                )

    def _events(self, event: Any) -> Iterator[dict[str, Any]]:
        """A trigger on time alone becomes a time, which the solver meets exactly."""
        trigger, name = self._math(event.getTrigger(), "an event"), event.getId() or "an event"
        changes = {
            name_of(one.getVariable()): formula(self._math(one, name)) for one in event.getListOfEventAssignments()
        }
        armed = (
            event.getLevel() > 2 and not event.getTrigger().getInitialValue()
        )  # it fires if it is true from the start

        def only_if(condition: str) -> dict[str, str]:
            return {state: f"where({condition}, {value}, {state})" for state, value in changes.items()}

        if not changes:
            return
        if hasattr(trigger, "gts") and trigger.gts == TIME and not self.varies(trigger.lts):
            time, strict = formula(trigger.lts), "=" not in trigger.rel_op
            just_after = "*(1 + 1e-9) + 1e-9" * strict  # so that a sample at that time is read before it
            yield {
                "time": f"max({time}, 0){just_after}",
                "set": changes if armed else only_if(f"{time} >{'=' * strict} 0"),
            }
        else:
            yield from [{"time": "0", "set": only_if(comparison(trigger))}] * armed
            yield {"when": comparison(trigger), "set": changes}

    def varies(self, value: Expr, seen: Collection[str] = ()) -> bool:
        assigned = {
            name_of(one.getVariable())
            for event in self.model.getListOfEvents()
            for one in event.getListOfEventAssignments()
        }
        names = {part.name for part in value.free_symbols} - set(seen)
        return bool(names & {"t", *self.rates, *assigned}) or any(
            self.varies(self.rules[name], {*seen, *names}) for name in names & set(self.rules)
        )

    def is_state(self, name: str) -> bool:
        """A constant whose initial assignment depends on a state is a state that never changes."""
        value = self.values.get(name)
        return name in self.rates or (name not in self.rules and value is not None and self.varies(value))

    def content(self, declared: Collection[str] = (), values: Mapping[str, str] = {}) -> dict[str, Any]:
        """The sections of a model file. `values` replace the model's own, and the names `declared` are left out."""
        sections: dict[str, Any] = {"states": {}, "constants": {}, "definitions": {}, "events": self.events}
        inlined = {sympy.Symbol(name): self.rules[name] for name in self.reactions if not self.varies(self.rules[name])}
        for name in dict.fromkeys([*self.values, *self.rules]):
            if name in declared and name in self.rates:
                raise InputError(
                    f"'{name}' changes with time in the SBML model. To estimate its first value, set its 'initial'."
                )
            if name in declared or sympy.Symbol(name) in inlined:
                continue
            value: Expr = self.rules.get(name, self.values.get(name))
            if name not in values and value is None:
                raise InputError(f"'{name}' has no value in the SBML model. Give it one there, or make it a parameter.")
            text = values[name] if name in values else formula(value.xreplace(inlined))
            if self.is_state(name):
                sections["states"][name] = {
                    "rate": formula(self.rates.get(name, S.Zero).xreplace(inlined)),
                    "initial": text,
                }
            elif name not in values and value.is_Number:
                sections["constants"][name] = float(value)
            else:
                sections["definitions"][name] = text
        return sections


def with_equations(content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A model file with the equations of the SBML file that it names. Whatever it declares itself wins."""
    own = {key: value for key, value in content.items() if key != "sbml" and value is not None}
    sbml, sections = (
        Sbml(folder / str(content["sbml"])),
        ("parameters", "constants", "definitions", "functions", "inputs"),
    )
    if not all(isinstance(own.get(key, {}), Mapping) for key in ("states", *sections)):
        raise InputError(f"Beside 'sbml', the sections states, {', '.join(sections)} must hold 'key: value' pairs.")
    conditions = [own["conditions"]] if isinstance(own.get("conditions"), str) else own.get("conditions", [])
    theirs = sbml.content({*conditions, *(name for key in sections for name in own.get(key, {}))})
    for name, parameter in own.get("parameters", {}).items():
        if isinstance(parameter, Mapping | None) and (value := sbml.values.get(name)) is not None and value.is_Number:
            own["parameters"][name] = {"start": float(value), **(parameter or {})}
    for name, state in own.get("states", {}).items():
        theirs["states"][name] = {**theirs["states"].get(name, {}), **state} if isinstance(state, Mapping) else state
    merged = {key: {**theirs[key], **own.get(key, {})} for key in ("constants", "definitions")}
    return own | merged | {"states": theirs["states"], "events": [*theirs["events"], *own.get("events", [])]}
