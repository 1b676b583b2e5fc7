"""From the text of a model file to its equations."""

import math
from dataclasses import replace

import sympy
from sympy import Expr, S, Symbol

from pinnbio.errors import InputError, suggest
from pinnbio.model.controls import fold_change, with_control_copies
from pinnbio.model.entries import ObservableSpec, SummarySpec
from pinnbio.model.equations import TIME, Equations, free_symbols
from pinnbio.model.formula import parse_formula
from pinnbio.model.jumps import with_jumps
from pinnbio.model.occasions import STANDARD_EFFECT, CarriedOccasions
from pinnbio.model.operations import number
from pinnbio.model.spec import ModelSpec
from pinnbio.model.splines import coefficient_names, spline
from pinnbio.model.unknowns import ParameterSpec

# Names that other programs know without a declaration, and what to write here.
_CUSTOMARY_NAMES = {
    "time": "The time is called t.",
    "e": "Write e^x as exp(x), or declare e under parameters or constants.",
}


def _symbols(letter: str, count: int) -> tuple[Symbol, ...]:
    return tuple(Symbol(f"{letter}{place}", real=True) for place in range(count))


class Parser:
    """Parses every formula of a model.

    The user's names never reach SymPy. States are x0, x1, ..., parameters p0, p1, ..., and conditions and inputs
    c0, c1, ... The outputs of `full` are the states and then the observables.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.meaning: dict[str, Expr] = {"t": TIME}  # of every name so far
        self.parameters: dict[str, ParameterSpec] = {}  # in the order of their symbols
        self.control_levels: dict[str, int] = {}  # parameter -> the observable whose control level it is
        self.unknown_initial: dict[str, int] = {}  # parameter -> the state whose initial value it is
        self.carried: list[CarriedOccasions] = []
        self._symbol_of: dict[str, Expr] = {}  # of each of the parameters
        self.used: set[str] = set()  # the names that some formula has
        self._open_definitions: list[str] = []  # those being parsed, outermost first
        self._controls: dict[frozenset[tuple[str, float]], dict[Expr, Expr]] = {}
        self._states = _symbols("x", len(spec.states))
        self._conditions = _symbols("c", len(spec.experiment_columns) + len(spec.inputs))

        self._declare_names()
        self.full = with_jumps(self._system(), spec, self._parse)
        if not self.full.states:  # a plain curve gets one state that stays at 0, so that nothing else need know
            self.full = self.full.extended(_symbols("x", 1), [S.Zero], [S.Zero])
        observed = {name: self._observable(name, observable) for name, observable in spec.observables.items()}
        self.sds = self._sd_formulas(observed)  # by the observable's place
        self.summaries = {name: self._summarised(name, summary, observed) for name, summary in spec.summaries.items()}
        self.definitions = self._typical_definitions()
        self.full = replace(
            self.full,
            parameters=tuple(self._symbol_of.values()),
            outputs=(*self._states, *observed.values()),
        )

    def _sd_formulas(self, observed: dict[str, Expr]) -> dict[int, Expr]:
        sds = {}
        for place, (name, observable) in enumerate(self.spec.observables.items()):
            if observable.sd_formula:
                sds[place] = self._sd(name, observable.sd_formula, observed[name])
        return sds

    def _typical_definitions(self) -> dict[str, Expr]:
        """Return the definitions as they are on a typical occasion, whose effects are 0."""
        no_effects = {self.meaning[name]: S.Zero for carried in self.carried for name in carried.effect_names}
        return {name: self._defined(name).xreplace(no_effects) for name in self.spec.definitions}

    def _declare_names(self) -> None:
        spec = self.spec
        self.meaning.update({name: number(value) for name, value in spec.constants.items()})
        self.meaning.update(zip(spec.states, self._states, strict=True))
        self.meaning.update(zip(spec.conditions, self._conditions, strict=False))
        self.meaning.update(zip(spec.inputs, self._conditions[len(spec.experiment_columns) :], strict=True))
        for name, parameter in spec.parameters.items():
            self._add_parameter(name, parameter)
        for name, function in spec.functions.items():
            coefficient = ParameterSpec(start=function.start, bounds=function.bounds)
            coefficients = [self._add_parameter(one, coefficient) for one in coefficient_names(name, function)]
            self.meaning[name] = spline(function, self.meaning[function.of], coefficients)

    def _add_parameter(self, name: str, parameter: ParameterSpec) -> Expr:
        if name in self.meaning or name in self.spec.definitions:
            raise InputError(f"The name '{name}' is needed for a fitted initial value or control level. Rename yours.")
        if parameter.is_constant:
            self.meaning[name] = number(parameter.start)
        else:
            self._symbol_of[name] = Symbol(f"p{len(self.parameters)}", real=True)
            self.meaning[name] = self._symbol_of[name]
            self.parameters[name] = parameter
        if parameter.occasions and parameter.occasions.column in self.spec.occasion_levels:
            self.meaning[name] = self._on_each_occasion(name, parameter, parameter.occasions.column)
        return self.meaning[name]

    def _on_each_occasion(self, name: str, parameter: ParameterSpec, column: str) -> Expr:
        carried = CarriedOccasions(name, parameter, column, self.spec.occasion_levels[column])
        self.carried.append(carried)
        sd = self._add_parameter(carried.sd_name, carried.sd)
        effects = [self._add_parameter(effect, STANDARD_EFFECT) for effect in carried.effect_names]
        return carried.shifted(self.meaning[name], self.meaning[column], sd, effects)

    def _parse(self, text: str, place: str) -> Expr:
        return parse_formula(text, lambda name: self._lookup(name, place), place)

    def _lookup(self, name: str, place: str) -> Expr:
        self.used.add(name)
        if name in self.spec.definitions:
            return self._defined(name)
        if name in self.meaning:
            return self.meaning[name]
        if name == "pi":
            return number(math.pi)
        if name in _CUSTOMARY_NAMES:
            raise InputError(f"Unknown name '{name}' in {place}. {_CUSTOMARY_NAMES[name]}")
        known = dict.fromkeys([*self.meaning, *self.spec.definitions])
        raise InputError(
            f"Unknown name '{name}' in {place}. Declare it under parameters, constants, conditions, inputs or "
            f"definitions. {suggest(name, known)}"
        )

    def _defined(self, name: str) -> Expr:
        """Return a definition, parsed once. It may be infinite, as a threshold that is never reached is."""
        if name in self.meaning:
            return self.meaning[name]
        if name in self._open_definitions:
            circle = " -> ".join([*self._open_definitions, name])
            raise InputError(f"Definitions refer to each other in a circle: {circle}.")
        place = f"the definition of {name}"
        self._open_definitions.append(name)
        value = parse_formula(self.spec.definitions[name], lambda one: self._lookup(one, place), place, finite=False)
        self._open_definitions.pop()
        self.meaning[name] = value
        return value

    def _system(self) -> Equations:
        """Return the states with their rates and initial values, as yet without jumps, parameters or outputs."""
        # The initial values come first, since a rate may use the name X_0 of an estimated one.
        initial = {self.meaning[name]: self._initial_value(name) for name in self.spec.states}
        rates = [self._parse(state.rate, f"the rate of {name}") for name, state in self.spec.states.items()]
        return Equations(
            states=self._states,
            parameters=(),
            conditions=self._conditions,
            rates=tuple(rates),
            initial=self._without_states(initial),
            outputs=(),
            inputs=tuple(one.kind == "linear" for one in self.spec.inputs.values()),
            input_lags=self._input_lags(),
            pre_equilibration=self._pre_equilibration(),
        )

    def _input_lags(self) -> tuple[Expr, ...]:
        """Return how late each input acts, or nothing if all act at once."""
        if not any(one.lag for one in self.spec.inputs.values()):
            return ()
        varying = (TIME, *self._states, *self._conditions[len(self.spec.experiment_columns) :])
        lags = {name: self._parse(one.lag or "0", f"the lag of {name}") for name, one in self.spec.inputs.items()}
        for name, lag in lags.items():
            if lag.has(*varying):
                raise InputError(f"The lag of {name} may use parameters and conditions, but no state, input or t.")
        return tuple(lags.values())

    def _initial_value(self, name: str) -> Expr:
        initial = self.spec.states[name].initial
        if isinstance(initial, str):
            value = self._parse(initial, f"the initial value of {name}")
            return value.xreplace({TIME: number(self.spec.origin)})
        is_hidden = all(observable.value != name for observable in self.spec.observables.values())
        asks_for_estimate = initial.per or initial.prior or initial.random
        if initial.start == 0 and is_hidden and not asks_for_estimate:
            return S.Zero
        if not initial.fixed:
            self.unknown_initial[f"{name}_0"] = list(self.spec.states).index(name)
        return self._add_parameter(f"{name}_0", initial)

    def _without_states(self, initial: dict[Expr, Expr]) -> tuple[Expr, ...]:
        """Return the initial values, with each state that they name replaced by its own initial value."""
        known: dict[Expr, Expr] = {}
        pending = dict(initial)
        while pending:
            ready = [state for state, value in pending.items() if pending.keys().isdisjoint(value.free_symbols)]
            if not ready:
                name = next(name for name in self.spec.states if self.meaning[name] in pending)
                raise InputError(f"The initial value of {name} depends on itself. Give a number or a parameter.")
            for state in ready:
                known[state] = pending.pop(state).xreplace(known)
        for name in self.spec.states:
            if known[self.meaning[name]].has(sympy.zoo, sympy.nan, sympy.I):
                raise InputError(f"The initial value of {name} is not finite. Look for a division by zero.")
        return tuple(known[state] for state in initial)

    def _pre_equilibration(self) -> tuple[Expr, ...]:
        """Return whether an experiment is equilibrated, as 1 or 0, and then the conditions under which it is."""
        plan = self.spec.equilibrate
        if plan is None:
            return ()
        changed = {self.meaning[name]: self._parse(text, "equilibrate") for name, text in plan.at.items()}
        is_wanted = self._parse(f"where({plan.when}, 1, 0)", "equilibrate") if plan.when else S.One
        formulas = (is_wanted, *(changed.get(condition, condition) for condition in self._conditions))
        if free_symbols(formulas) - set(self._conditions):
            raise InputError("The formulas under 'equilibrate' may use only numbers, constants and conditions.")
        return formulas

    def _observable(self, name: str, observable: ObservableSpec) -> Expr:
        value = self._parse(observable.value, f"the observable {name}")
        if not observable.relative_to:
            return value
        per_columns = [parameter.per for parameter in self.parameters.values() if parameter.per]
        if self.spec.inputs or observable.relative_to.keys() & set(per_columns):
            raise InputError(
                f"The observable {name} is relative to a control, whose own 'inputs' or 'per' values it cannot see. "
                "Drop 'relative_to', and multiply the formula by a scale parameter."
            )
        control = value.xreplace(self._in_control(observable.relative_to))
        if control.has(sympy.zoo, sympy.nan) or control == 0:
            raise InputError(f"The observable {name} is zero or infinite in its control. Check 'relative_to'.")
        ratio = fold_change(self.full, value, control, self.spec.origin)
        if observable.normalised:
            return ratio
        # Each level of a `per` column has a control of its own.
        control_level = ParameterSpec(start=1, unit=observable.unit, per=per_columns[0] if per_columns else None)
        self.control_levels[f"{name}_control"] = list(self.spec.observables).index(name)
        return ratio * self._add_parameter(f"{name}_control", control_level)

    def _in_control(self, levels: dict[str, float]) -> dict[Expr, Expr]:
        """Return the substitution that turns a formula into its value in a control, and add that control's states."""
        key = frozenset(levels.items())
        if key not in self._controls:
            held = {self.meaning[condition]: number(level) for condition, level in levels.items()}
            self.full, self._controls[key] = with_control_copies(self.full, held)
        return self._controls[key]

    def _sd(self, name: str, text: str, value: Expr) -> Expr:
        """Parse an `sd_formula`. The observable's name stands for its value, unless that name is declared."""
        place = f"the sd_formula of {name}"

        def parsed(own_name: Expr) -> Expr:
            return parse_formula(text, lambda one: own_name if one == name else self._lookup(one, place), place)

        if self.spec.observables[name].increments and parsed(TIME).has(TIME, *self.full.states):
            raise InputError(f"With increments, {place} cannot follow a state. Use noise: lognormal or poisson.")
        is_declared = name in self.meaning or name in self.spec.definitions
        return self._parse(text, place) if is_declared else parsed(value)

    def _summarised(self, name: str, summary: SummarySpec, observed: dict[str, Expr]) -> Expr:
        """Return a summary's curve, less any level. An observable hides a state of the same name."""
        place = f"the summary {name}"

        def lookup(one: str) -> Expr:
            if one not in observed:
                return self._lookup(one, place)
            if self.spec.observables[one].increments:
                raise InputError(
                    f"In {place}, {one} is measured as increments, which make no single curve. Summarise its rate, or "
                    "its running total under the name of a state or a definition that no observable has."
                )
            return observed[one]

        curve = lookup(summary.of) if summary.of in observed else parse_formula(summary.of, lookup, place)
        return curve - self._parse(summary.level or "0", f"the level of {place}")
