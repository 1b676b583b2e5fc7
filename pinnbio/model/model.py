"""A parsed model, with its parameters laid out for the levels of one table."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from sympy import Expr, S, Symbol

from pinnbio.errors import InputError, suggest
from pinnbio.model.equations import TIME, Equations, free_symbols
from pinnbio.model.parser import Parser
from pinnbio.model.reported import MOST_VALUES, Derived, Instance, Summarised, is_estimate, symbols_behind
from pinnbio.model.spec import ModelSpec
from pinnbio.model.splines import coefficient_names
from pinnbio.model.unknowns import ParameterSpec
from pinnbio.shapes import Flags, Floats, Ints

LevelLabels = Mapping[
    str, Mapping[float, str]
]  # condition -> the number that stands for a level -> the table's spelling
MAX_PARAMETERS = 2000  # each step of a fit factorises a dense matrix of this order


def with_subscripts(name: str, subscripts: list[str]) -> str:
    return f"{name}[{', '.join(subscripts)}]" if subscripts else name


def _estimated_definition(parsed: Parser, name: str) -> Expr:
    definition = parsed.definitions[name]
    if not is_estimate(definition, parsed.full):
        raise InputError(
            f"'{name}' has a prior, but is no number that the parameters decide. A prior needs a formula of "
            "parameters and conditions, without states or time."
        )
    return definition


class Model:
    """A model's equations and the names of their parts.

    The outputs of `full` are all the variables: the states, then the observables. `search` is the smaller system that
    a fit needs. Its outputs are the observables, then the SDs that are formulas, then the definitions that have
    priors, and it lacks the states and parameters that cannot reach them.

    The equations have one symbol for each parameter of the model file, which is called a slot here. A slot with `per`
    is filled by another of the `parameters` at each level, so the equations do not grow with the levels.
    """

    def __init__(self, spec: ModelSpec) -> None:
        parsed = Parser(spec)
        self.spec = spec
        self.initial_time = spec.origin
        self.states = list(spec.states)
        self.observables = list(spec.observables)
        self.conditions = spec.experiment_columns
        self.slots = parsed.parameters
        self.carried = parsed.carried
        self.control_levels = parsed.control_levels  # slot -> the observable whose control level it is
        self.unknown_initial = parsed.unknown_initial  # slot -> the state whose initial value it is
        self.functions = {name: parsed.meaning[name] for name in spec.functions}

        self.full = parsed.full
        observed = self.full.outputs[len(self.states) :]
        with_priors = [_estimated_definition(parsed, name) for name in spec.priors]
        self.search = self.full.reaching([*observed, *parsed.sds.values(), *with_priors])
        first_sd = len(observed)
        first_prior = first_sd + len(parsed.sds)
        # The outputs of `search` that hold each observable's SD, and each definition that has a prior.
        self.sd_output = {observable: place for place, observable in enumerate(parsed.sds, first_sd)}
        self.prior_output = {name: place for place, name in enumerate(spec.priors, first_prior)}

        self._symbol_of = dict(zip(self.slots, self.full.parameters, strict=True))
        self._per = {self._symbol_of[name]: slot.per for name, slot in self.slots.items()}
        self._definitions = {name: one for name, one in parsed.definitions.items() if is_estimate(one, self.full)}
        # Definitions that are neither used nor reported would vanish without a word, so a note names them.
        self._unused = [name for name in spec.definitions if name not in parsed.used and name not in self._definitions]
        self._summaries = {name: self.full.reaching([curve]) for name, curve in parsed.summaries.items()}
        self._lay_out({}, np.zeros((1, len(self.conditions))))

    @property
    def depends_on_levels(self) -> bool:
        """Whether other experiments would give it other parameters, or other values to report."""
        if self._codes or self._summaries:
            return bool(self.conditions)
        return not free_symbols(self._definitions.values()).isdisjoint(self.full.conditions)

    def at_levels(self, labels: LevelLabels, experiments: Floats) -> "Model":
        """Return the model for experiments with these conditions [E, C]."""
        model = copy(self)
        model._lay_out(labels, experiments)
        return model

    def _lay_out(self, labels: LevelLabels, experiments: Floats) -> None:
        """List the parameters, definitions and summaries that these experiments have."""
        self.labels = labels
        per_columns = [slot.per for slot in self.slots.values() if slot.per]
        self._codes = {column: np.unique(experiments[:, self.condition(column)]) for column in per_columns}
        self.parameters: dict[str, ParameterSpec] = {}
        self.origins: list[tuple[str, dict[str, float]]] = []  # of each parameter: its slot, and its level if any
        for name, slot in self.slots.items():
            for level in self._levels_of(slot):
                subscripts = [self.label(column, code) for column, code in level.items()]
                self.parameters[with_subscripts(name, subscripts)] = slot
                self.origins.append((name, level))
        if len(self.parameters) > MAX_PARAMETERS:
            raise InputError(
                f"With its levels, the model has {len(self.parameters)} parameters. The limit is {MAX_PARAMETERS}. "
                "To fit each level on its own, use each=COLUMN in place of 'per'."
            )
        self.searched = self.places(self.search)  # [K]
        self._lay_out_reported(experiments)

    def _levels_of(self, slot: ParameterSpec) -> list[dict[str, float]]:
        if not slot.per:
            return [{}]
        return [{slot.per: code} for code in self._codes[slot.per].tolist()]

    def _lay_out_reported(self, experiments: Floats) -> None:
        self.derived: dict[str, Derived] = {}
        self.unreported = list(self._unused)
        for name, formula in self._definitions.items():
            instances = self._instances(name, formula.free_symbols, experiments)
            if len(instances) > MOST_VALUES and formula.free_symbols & set(self.full.conditions):
                self.unreported.append(name)
                continue
            for reported, instance in instances.items():
                self.derived[reported] = Derived(**vars(instance), formula=formula)
        self.summaries: dict[str, Summarised] = {}
        for name, equations in self._summaries.items():
            for reported, instance in self._instances(name, symbols_behind(equations), experiments).items():
                summary = self.spec.summaries[name]
                self.summaries[reported] = Summarised(**vars(instance), spec=summary, equations=equations)

    def values_with_priors(self, experiments: Floats) -> dict[str, Derived]:
        """Return the values that the definitions with priors take in these experiments [E, C], by their names."""
        found = {}
        for name in self.prior_output:
            formula = self._definitions[name]
            for reported, instance in self._instances(name, formula.free_symbols, experiments).items():
                found[reported] = Derived(**vars(instance), formula=formula)
        return found

    def _instances(self, name: str, symbols: Iterable[Symbol], experiments: Floats) -> dict[str, Instance]:
        """Return the values of something that depends on these symbols, by their names: AUC[fat, dose=200]."""
        behind = set(symbols)
        used_per = {self._per.get(symbol) for symbol in behind}
        per_columns = [column for column in self._codes if column in used_per]
        other_columns = []
        for place, column in enumerate(self.conditions):
            if (
                self.full.conditions[place] in behind
                and column not in per_columns
                and np.ptp(experiments[:, place]) > 0
            ):
                other_columns.append(column)

        instances: dict[str, Instance] = {}
        differing = experiments if per_columns or other_columns else experiments[:1]
        for conditions in differing:
            label = {
                column: self.label(column, code)
                for column, code in zip(self.conditions, conditions.tolist(), strict=True)
            }
            levels = [label[column] for column in per_columns]
            others = [f"{column}={label[column]}" for column in other_columns]
            instance = Instance(name, conditions, level=", ".join(levels), family=with_subscripts(name, others))
            instances.setdefault(with_subscripts(name, levels + others), instance)
        return instances

    def label(self, condition: str, level: float) -> str:
        """Return a level of a condition as the table spells it."""
        return self.labels.get(condition, {}).get(level) or f"{level:.15g}"

    def written(self, conditions: Floats) -> list[np.ndarray]:
        """Return each condition's column [R] for a table: numbers, or the labels that they stand for."""
        columns = []
        for name, column in zip(self.conditions, conditions.T, strict=True):
            if name in self.labels:
                columns.append(np.array([self.labels[name][code] for code in column.tolist()], object))
            else:
                columns.append(column)
        return columns

    def places(self, equations: Equations) -> Ints:
        """Return the places, among all the parameters, of those that these equations take."""
        taken = set(equations.parameters)
        return np.flatnonzero([self._symbol_of[slot] in taken for slot, _ in self.origins])

    def binding(self, equations: Equations, experiments: Floats) -> Ints:
        """Return [N, slots]: under each row of conditions, which of the parameters at `places` fills each slot."""
        binding = np.empty((len(experiments), len(equations.parameters)), dtype=np.intp)
        first = 0  # of the slot's parameters
        for place, symbol in enumerate(equations.parameters):
            per = self._per[symbol]
            if per:
                binding[:, place] = first + self._level_ranks(per, experiments[:, self.condition(per)])
                first += len(self._codes[per])
            else:
                binding[:, place] = first
                first += 1
        return binding

    def _level_ranks(self, column: str, levels: Floats) -> Ints:
        unknown = np.setdiff1d(levels, self._codes[column])
        if len(unknown):
            raise InputError(
                f"The fit has no parameters for {column} = {self.label(column, unknown[0])}. "
                "Choose a level that it has."
            )
        return np.searchsorted(self._codes[column], levels)

    def coefficients(self, function: str) -> Ints:
        """Return the places of an unknown function's coefficients among the parameters."""
        names = coefficient_names(function, self.spec.functions[function])
        return list(self.parameters).index(names[0]) + np.arange(len(names))

    @property
    def named(self) -> Flags:
        """Which of the parameters [P] the user named, as opposed to functions' coefficients and occasions' effects."""
        effects = {name for carried in self.carried for name in carried.effect_names}
        named = np.array([name not in effects for name in self.parameters], dtype=bool)
        for function in self.functions:
            named[self.coefficients(function)] = False
        return named

    def nominal_values(self) -> Floats:
        """Return the values [P] that `task=evaluate` scores: each parameter's `nominal`, or else its start."""
        values = []
        for name, parameter in self.parameters.items():
            if parameter.nominal == "unknown":
                raise InputError(
                    f"The nominal value of {name} is unknown, so there is nothing to evaluate. Fill in PEtab's "
                    f"nominalValue, or add model.parameters.{name}.nominal=VALUE."
                )
            values.append(parameter.start if parameter.nominal is None else parameter.nominal)
        return np.array(values)

    @cached_property
    def collocated(self) -> Equations:
        """The system that the default network fits. It sees increments as their running total."""
        at_start = dict(zip(self.search.states, self.search.initial, strict=True))
        at_start[TIME] = S(self.initial_time)
        outputs = []
        for value, observable in zip(self.search.outputs, self.spec.observables.values(), strict=False):
            outputs.append(value - value.xreplace(at_start) if observable.increments else value)
        return replace(self.search, outputs=tuple(outputs))

    @property
    def variables(self) -> list[str]:
        return self.states + self.observables

    def variable(self, name: str) -> int:
        """Return a name's place among the variables. An observable hides a state of the same name."""
        if name in self.observables:
            return len(self.states) + self.observables.index(name)
        if name in self.states:
            return self.states.index(name)
        raise InputError(f"'{name}' is no state or observable. {suggest(name, self.variables)}")

    def condition(self, name: str) -> int:
        """Return a condition's place among the conditions."""
        if name not in self.conditions:
            raise InputError(f"'{name}' is not one of the model's conditions. {suggest(name, self.conditions)}")
        return self.conditions.index(name)
