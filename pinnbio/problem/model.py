"""A model file, parsed to equations."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy
from sympy import Expr

from pinnbio.errors import InputError, suggest
from pinnbio.problem.equations import TIME, Equations
from pinnbio.problem.formula import number, parse_formula
from pinnbio.problem.primitives import switch
from pinnbio.problem.spec import ModelSpec, ObservableSpec, ParameterSpec
from pinnbio.shapes import Ints

MAX_STATES = 100


class Model:
    """The equations of a model file.

    `full` gives every variable: the states, then the observables. `search` gives the observables alone, and drops
    the states and parameters that cannot reach them. An observable that is relative to a control adds a twin, held
    at the control's conditions, of each state that those conditions move. It is then a formula like any other.
    """

    def __init__(self, spec: ModelSpec) -> None:
        if len(spec.states) > MAX_STATES:
            raise InputError(f"The model has {len(spec.states)} states. The limit is {MAX_STATES}.")
        self.spec = spec
        self.initial_time = spec.initial_time or 0.0
        self.states, self.observables, self.conditions = list(spec.states), list(spec.observables), spec.conditions
        self.parameters: dict[str, ParameterSpec] = {}
        self.levels: dict[str, int] = {}  # parameter -> the observable whose control level it is
        self.unknown_initial: dict[str, int] = {}  # parameter -> the state whose initial value it is
        self._meaning: dict[str, Expr] = {"t": TIME, **{name: number(v) for name, v in spec.constants.items()}}
        self._pending: list[str] = []
        self._controls: dict[tuple[tuple[str, float], ...], dict[Expr, Expr]] = {}

        states, conditions = self._declare(self.states, "x"), self._declare(self.conditions, "c")
        for name, parameter in spec.parameters.items():
            self._add_parameter(name, parameter)
        initial = [self._initial_value(name) for name in self.states]
        rates = [self._parse(state.rate, f"the rate of {name}") for name, state in spec.states.items()]
        self.full = Equations(states, (), conditions, tuple(rates), self._resolve(states, initial), ())
        observed = [self._observable(name, observable) for name, observable in spec.observables.items()]
        parameters = tuple(self._meaning[name] for name in self.parameters)
        self.full = replace(self.full, parameters=parameters, outputs=(*states, *observed))
        self.search = self.full.reaching(observed)
        definitions = {name: self._lookup(name, "definitions") for name in spec.definitions}
        self.derived = {
            name: value for name, value in definitions.items() if set() < value.free_symbols <= set(parameters)
        }
        if not self.search.parameters:
            raise InputError("No parameter affects an observable, so there is nothing to fit. Check the formulas.")

    @cached_property
    def searched(self) -> Ints:
        """The places [K] of the searched parameters among all."""
        return np.array([self.full.parameters.index(symbol) for symbol in self.search.parameters])

    @property
    def variables(self) -> list[str]:
        return self.states + self.observables

    def variable(self, name: str) -> int:
        """A name's place among the variables. An observable hides a state of the same name."""
        if name not in self.variables:
            raise InputError(f"'{name}' is no state or observable. {suggest(name, self.variables)}")
        return len(self.states) + self.observables.index(name) if name in self.observables else self.states.index(name)

    def condition(self, name: str) -> int:
        if name not in self.conditions:
            raise InputError(f"'{name}' is not one of the model's conditions. {suggest(name, self.conditions)}")
        return self.conditions.index(name)

    def _declare(self, names: list[str], prefix: str) -> tuple[sympy.Symbol, ...]:
        symbols = tuple(sympy.Symbol(f"{prefix}{i}", real=True) for i in range(len(names)))
        self._meaning.update(zip(names, symbols, strict=True))
        return symbols

    def _add_parameter(self, name: str, parameter: ParameterSpec) -> Expr:
        if name in self._meaning or name in self.spec.definitions:
            raise InputError(f"The name '{name}' is needed for a fitted initial value or control level. Rename yours.")
        if parameter.fixed:
            self._meaning[name] = number(parameter.start)
        else:
            self._meaning[name] = sympy.Symbol(f"p{len(self.parameters)}", real=True)
            self.parameters[name] = parameter
        return self._meaning[name]

    def _parse(self, text: str, place: str) -> Expr:
        return parse_formula(text, lambda name: self._lookup(name, place), place)

    def _lookup(self, name: str, place: str) -> Expr:
        if name in self._meaning:
            return self._meaning[name]
        if name in self._pending:
            raise InputError(f"Definitions refer to each other in a circle: {' -> '.join([*self._pending, name])}.")
        if name in self.spec.definitions:
            self._pending.append(name)
            self._meaning[name] = self._parse(self.spec.definitions[name], f"the definition of {name}")
            self._pending.pop()
            return self._meaning[name]
        if name == "pi":
            return number(math.pi)
        raise InputError(
            f"Unknown name '{name}' in {place}. Declare it under parameters, constants, conditions or definitions. "
            + suggest(name, dict.fromkeys([*self._meaning, *self.spec.definitions]))
        )

    def _initial_value(self, name: str) -> Expr:
        initial = self.spec.states[name].initial
        if isinstance(initial, str):
            return self._parse(initial, f"the initial value of {name}").subs(TIME, self.initial_time)
        if initial.start == 0 and all(seen.value != name for seen in self.spec.observables.values()):
            return number(0)
        if not initial.fixed:
            self.unknown_initial[f"{name}_0"] = self.states.index(name)
        return self._add_parameter(f"{name}_0", initial)

    def _resolve(self, states: tuple[sympy.Symbol, ...], initial: list[Expr]) -> tuple[Expr, ...]:
        """In an initial value, another state's name stands for that state's initial value."""
        for _ in range(len(states) + 1):
            circular = [name for name, value in zip(self.states, initial, strict=True) if value.has(*states)]
            if not circular:
                return tuple(initial)
            known = {x: value for x, value in zip(states, initial, strict=True) if not value.has(*states)}
            initial = [value.xreplace(known) for value in initial]
        raise InputError(f"The initial value of {circular[0]} depends on itself. Give a number or a parameter.")

    def _observable(self, name: str, observable: ObservableSpec) -> Expr:
        value = self._parse(observable.value, f"the observable {name}")
        if not observable.relative_to:
            return value
        control = value.xreplace(self._control(observable.relative_to))
        if control.has(sympy.zoo, sympy.nan) or control == 0:
            raise InputError(f"The observable {name} is zero or infinite in its control. Check 'relative_to'.")
        ratio = self._ratio(value, control)
        if observable.normalised:
            return ratio
        self.levels[f"{name}_control"] = self.observables.index(name)
        return ratio * self._add_parameter(f"{name}_control", ParameterSpec(start=1, unit=observable.unit))

    def _control(self, levels: dict[str, float]) -> dict[Expr, Expr]:
        """The substitution that turns a formula into its value in the control. Adds the twin states."""
        key = tuple(sorted(levels.items()))
        if key not in self._controls:
            full, held = self.full, {self._meaning[name]: number(level) for name, level in levels.items()}
            moved = [i for i in range(len(self.states)) if full.upstream([full.states[i]]) & set(held)]
            twins = tuple(sympy.Symbol(f"x{len(full.states) + i}", real=True) for i in range(len(moved)))
            held |= {full.states[i]: twin for i, twin in zip(moved, twins, strict=True)}
            rates, initial = (tuple(part[i].xreplace(held) for i in moved) for part in (full.rates, full.initial))
            if any(value.has(sympy.zoo, sympy.nan) for value in rates + initial):
                raise InputError(f"A rate is infinite in the control {levels}. Check 'relative_to' and the formulas.")
            self.full = replace(
                full, states=full.states + twins, rates=full.rates + rates, initial=full.initial + initial
            )
            self._controls[key] = held
        return self._controls[key]

    def _ratio(self, value: Expr, control: Expr) -> Expr:
        """value/control. Where both start from 0, the first ratio of their time derivatives that is not 0/0."""
        full = self.full
        at_start = {**dict(zip(full.states, full.initial, strict=True)), TIME: number(self.initial_time)}
        top, bottom = value, control
        for order in range(len(self.states) + 1):
            if bottom.xreplace(at_start) != 0:
                limit = top.xreplace(at_start) / bottom.xreplace(at_start)
                return switch(TIME - self.initial_time, value / control, limit) if order else value / control
            top, bottom = (
                part.diff(TIME) + sum(part.diff(x) * rate for x, rate in zip(full.states, full.rates, strict=True))
                for part in (top, bottom)
            )
        return value / control
