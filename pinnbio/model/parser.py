"""From a model file's text to its equations."""

import math
from dataclasses import replace

import sympy
from sympy import Expr, S, Symbol

from pinnbio.errors import InputError, suggest
from pinnbio.model.controls import ratio, with_twins
from pinnbio.model.equations import TIME, Equations, free_symbols
from pinnbio.model.formula import number, parse_formula
from pinnbio.model.jumps import with_jumps
from pinnbio.model.spec import ModelSpec, ObservableSpec, ParameterSpec
from pinnbio.model.splines import coefficient_names, spline


class Parser:
    """`full` has every state, then every observable, as its outputs. `parameters` are in the order of its symbols."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.parameters: dict[str, ParameterSpec] = {}
        self.levels: dict[str, int] = {}  # parameter -> the observable whose control level it is
        self.unknown_initial: dict[str, int] = {}  # parameter -> the state whose initial value it is
        self.meaning: dict[str, Expr] = {"t": TIME, **{name: number(v) for name, v in spec.constants.items()}}
        self._pending: list[str] = []
        self._controls: dict[tuple[tuple[str, float], ...], dict[Expr, Expr]] = {}

        states = tuple(Symbol(f"x{i}", real=True) for i in range(len(spec.states)))
        conditions = tuple(Symbol(f"c{i}", real=True) for i in range(len(spec.settings) + len(spec.inputs)))
        self.meaning.update(zip(spec.states, states, strict=True))
        self.meaning.update(zip(spec.conditions, conditions, strict=False))
        self.meaning.update(zip(spec.inputs, conditions[len(spec.settings) :], strict=True))
        for name, parameter in spec.parameters.items():
            self._add_parameter(name, parameter)
        for name, function in spec.functions.items():
            coefficient = ParameterSpec(start=function.start, bounds=function.bounds)
            coefficients = [self._add_parameter(one, coefficient) for one in coefficient_names(name, function)]
            self.meaning[name] = spline(function, self.meaning[function.of], coefficients)
        initial = [self._initial_value(name) for name in spec.states]
        rates = tuple(self._parse(state.rate, f"the rate of {name}") for name, state in spec.states.items())
        linear = tuple(kind == "linear" for kind in spec.inputs.values())
        self.full = Equations(states, (), conditions, rates, self._resolve(states, initial), (), linear)
        self.full = with_jumps(replace(self.full, pre_equilibration=self._before(conditions)), spec, self._parse)

        observed = {name: self._observable(name, observable) for name, observable in spec.observables.items()}
        self.sds = {  # by the observable's place
            place: self._sd(name, observable.sd_formula, observed[name])
            for place, (name, observable) in enumerate(spec.observables.items())
            if observable.sd_formula
        }
        self.definitions = {name: self._lookup(name, "definitions") for name in spec.definitions}
        self.full = replace(
            self.full,
            parameters=tuple(self.meaning[name] for name in self.parameters),
            outputs=(*states, *observed.values()),
        )

    def _add_parameter(self, name: str, parameter: ParameterSpec) -> Expr:
        if name in self.meaning or name in self.spec.definitions:
            raise InputError(f"The name '{name}' is needed for a fitted initial value or control level. Rename yours.")
        if parameter.fixed:
            self.meaning[name] = number(parameter.start)
        else:
            self.meaning[name] = Symbol(f"p{len(self.parameters)}", real=True)
            self.parameters[name] = parameter
        return self.meaning[name]

    def _parse(self, text: str, place: str) -> Expr:
        return parse_formula(text, lambda name: self._lookup(name, place), place)

    def _lookup(self, name: str, place: str) -> Expr:
        if name in self.meaning:
            return self.meaning[name]
        if name in self._pending:
            raise InputError(f"Definitions refer to each other in a circle: {' -> '.join([*self._pending, name])}.")
        if name in self.spec.definitions:
            self._pending.append(name)
            self.meaning[name] = self._parse(self.spec.definitions[name], f"the definition of {name}")
            self._pending.pop()
            return self.meaning[name]
        if name == "pi":
            return number(math.pi)
        raise InputError(
            f"Unknown name '{name}' in {place}. Declare it under parameters, constants, conditions, inputs or "
            f"definitions. {suggest(name, dict.fromkeys([*self.meaning, *self.spec.definitions]))}"
        )

    def _initial_value(self, name: str) -> Expr:
        initial = self.spec.states[name].initial
        if isinstance(initial, str):
            return self._parse(initial, f"the initial value of {name}").subs(TIME, self.spec.origin)
        unseen = all(seen.value != name for seen in self.spec.observables.values())
        if initial.start == 0 and unseen and not (initial.per or initial.prior):
            return S.Zero
        if not initial.fixed:
            self.unknown_initial[f"{name}_0"] = list(self.spec.states).index(name)
        return self._add_parameter(f"{name}_0", initial)

    def _resolve(self, states: tuple[Symbol, ...], initial: list[Expr]) -> tuple[Expr, ...]:
        """In an initial value, another state's name stands for that state's initial value."""
        among = set(states)
        for _ in range(len(states) + 1):
            circular = [
                name for name, value in zip(self.spec.states, initial, strict=True) if value.free_symbols & among
            ]
            if not circular:
                return tuple(initial)
            known = {x: value for x, value in zip(states, initial, strict=True) if not value.free_symbols & among}
            initial = [value.xreplace(known) for value in initial]
        raise InputError(f"The initial value of {circular[0]} depends on itself. Give a number or a parameter.")

    def _before(self, conditions: tuple[Symbol, ...]) -> tuple[Expr, ...]:
        if (plan := self.spec.equilibrate) is None:
            return ()
        meanwhile = {self.meaning[name]: self._parse(text, "equilibrate") for name, text in plan.at.items()}
        wanted = self._parse(f"where({plan.when}, 1, 0)", "equilibrate") if plan.when else S.One
        before = (wanted, *(meanwhile.get(condition, condition) for condition in conditions))
        if free_symbols(before) - set(conditions):
            raise InputError("The formulas under 'equilibrate' may use only numbers, constants and conditions.")
        return before

    def _observable(self, name: str, observable: ObservableSpec) -> Expr:
        value = self._parse(observable.value, f"the observable {name}")
        if not observable.relative_to:
            return value
        if self.spec.inputs or observable.relative_to.keys() & {one.per for one in self.parameters.values()}:
            raise InputError(
                f"The observable {name} is relative to a control, whose own 'inputs' or 'per' values it cannot see. "
                "Drop 'relative_to', and multiply the formula by a scale parameter."
            )
        if (key := tuple(sorted(observable.relative_to.items()))) not in self._controls:
            held = {self.meaning[condition]: number(level) for condition, level in key}
            self.full, self._controls[key] = with_twins(self.full, held)
        control = value.xreplace(self._controls[key])
        if control.has(sympy.zoo, sympy.nan) or control == 0:
            raise InputError(f"The observable {name} is zero or infinite in its control. Check 'relative_to'.")
        fold_change = ratio(self.full, value, control, self.spec.origin)
        if observable.normalised:
            return fold_change
        self.levels[f"{name}_control"] = list(self.spec.observables).index(name)
        per = next((one.per for one in self.parameters.values() if one.per), None)  # each level has its own control
        return fold_change * self._add_parameter(
            f"{name}_control", ParameterSpec(start=1, unit=observable.unit, per=per)
        )

    def _sd(self, name: str, text: str, value: Expr) -> Expr:
        """The observable's own name stands for its value, unless it is declared as something else."""
        place, declared = f"the sd_formula of {name}", name in self.meaning or name in self.spec.definitions
        if self.spec.observables[name].increments and parse_formula(
            text, lambda one: TIME if one == name else self._lookup(one, place), place
        ).has(TIME, *self.full.states):
            raise InputError(f"With increments, {place} cannot follow a state. Use noise: lognormal or poisson.")
        return parse_formula(
            text, lambda one: value if one == name and not declared else self._lookup(one, place), place
        )
