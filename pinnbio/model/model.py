"""A parsed model, with its parameters laid out for the levels of one table."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sympy import Expr, S

from pinnbio.errors import InputError, suggest
from pinnbio.model.equations import TIME, Equations
from pinnbio.model.parser import Parser
from pinnbio.model.spec import ModelSpec, ParameterSpec
from pinnbio.model.splines import coefficient_names
from pinnbio.shapes import Flags, Floats, Ints

Labels = Mapping[str, Mapping[float, str]]  # condition -> the number that stands for a level -> the table's spelling
MAX_PARAMETERS = 2000


@dataclass(frozen=True)
class Derived:
    """A definition that is made of parameters, in an experiment that has its levels."""

    name: str  # in the model file
    formula: Expr
    conditions: Floats


class Model:
    """`full` gives every variable: the states, then the observables. `search` gives the observables, then the
    SDs that are formulas, and drops the states and parameters that cannot reach them.

    Equations have one symbol for each parameter of the file, which is a slot here. A slot with `per` is filled by
    another of the `parameters` at each level, so the equations do not grow with the levels.
    """

    def __init__(self, spec: ModelSpec) -> None:
        parsed = Parser(spec)
        self.spec, self.initial_time, self.full = spec, spec.origin, parsed.full
        self.states, self.observables, self.conditions = list(spec.states), list(spec.observables), spec.settings
        self.slots, self.levels, self.unknown_initial = parsed.parameters, parsed.levels, parsed.unknown_initial
        self.functions = {name: parsed.meaning[name] for name in spec.functions}
        self.search = self.full.reaching([*self.full.outputs[len(self.states) :], *parsed.sds.values()])
        self.sd_output = {observable: len(self.observables) + rank for rank, observable in enumerate(parsed.sds)}
        symbols = set(self.full.parameters)
        self._definitions = {
            name: one for name, one in parsed.definitions.items() if set() < one.free_symbols <= symbols
        }
        self._lay_out({}, np.zeros((1, len(self.conditions))))

    def at_levels(self, labels: Labels, settings: Floats) -> "Model":
        """The model for the experiments `settings` [E, C]."""
        model = copy(self)
        model._lay_out(labels, settings)
        return model

    def _lay_out(self, labels: Labels, settings: Floats) -> None:
        self.labels = labels
        self._codes = {
            one.per: np.unique(settings[:, self.condition(one.per)]) for one in self.slots.values() if one.per
        }
        self.parameters: dict[str, ParameterSpec] = {}
        self.origins: list[
            tuple[str, dict[str, float]]
        ] = []  # of each parameter: its slot, and its level if it has one
        for name, slot in self.slots.items():
            for level in [{slot.per: code} for code in self._codes[slot.per].tolist()] if slot.per else [{}]:
                self.parameters[self._subscripted(name, level)] = slot
                self.origins.append((name, level))
        if len(self.parameters) > MAX_PARAMETERS:
            raise InputError(
                f"With its levels, the model has {len(self.parameters)} parameters. The limit is {MAX_PARAMETERS}. "
                "To fit each level on its own, use each=COLUMN in place of 'per'."
            )
        self._per = {symbol: slot.per for symbol, slot in zip(self.full.parameters, self.slots.values(), strict=True)}
        symbol_of = dict(zip(self.slots, self.full.parameters, strict=True))
        self._symbols = [symbol_of[name] for name, _ in self.origins]
        self.searched = self.places(self.search)  # [K]
        self.derived: dict[str, Derived] = {}
        for name, formula in self._definitions.items():
            columns = [column for column in self._codes if column in map(self._per.get, formula.free_symbols)]
            for conditions in settings if columns else settings[:1]:
                level = {column: conditions[self.condition(column)] for column in columns}
                self.derived.setdefault(self._subscripted(name, level), Derived(name, formula, conditions))

    def _subscripted(self, name: str, level: Mapping[str, float]) -> str:
        return f"{name}[{', '.join(self.label(*pair) for pair in level.items())}]" if level else name

    def label(self, condition: str, level: float) -> str:
        return self.labels.get(condition, {}).get(level) or f"{level:.15g}"

    def written(self, settings: Floats) -> list[np.ndarray]:
        """Each condition's column [R] for a table: numbers, or the labels that they stand for."""
        return [
            np.array([self.labels[name][code] for code in column.tolist()], object) if name in self.labels else column
            for name, column in zip(self.conditions, settings.T, strict=True)
        ]

    def places(self, equations: Equations) -> Ints:
        """The places, among all the parameters, of those that these equations take."""
        taken = set(equations.parameters)
        return np.flatnonzero([symbol in taken for symbol in self._symbols])

    def binding(self, equations: Equations, settings: Floats) -> Ints:
        """[N, slots]: in each of these settings, which of the parameters at `places` fills each slot."""
        binding, first = np.empty((len(settings), len(equations.parameters)), dtype=np.intp), 0
        for place, symbol in enumerate(equations.parameters):
            binding[:, place], per = first, self._per[symbol]
            if per:
                codes, wanted = self._codes[per], settings[:, self.condition(per)]
                for level in np.setdiff1d(wanted, codes):
                    raise InputError(
                        f"The fit has no parameters for {per} = {self.label(per, level)}. Choose a level that it has."
                    )
                binding[:, place] += np.searchsorted(codes, wanted)
            first += len(self._codes[per]) if per else 1
        return binding

    def coefficients(self, function: str) -> Ints:
        """The places of an unknown function's coefficients among the parameters."""
        names = coefficient_names(function, self.spec.functions[function])
        return list(self.parameters).index(names[0]) + np.arange(len(names))

    @property
    def named(self) -> Flags:
        """The parameters [P] that are no function's coefficients."""
        named = np.ones(len(self.parameters), dtype=bool)
        for function in self.functions:
            named[self.coefficients(function)] = False
        return named

    @cached_property
    def collocated(self) -> Equations:
        """What the default network fits. It sees increments as their running total."""
        search = self.search
        at_start = {**dict(zip(search.states, search.initial, strict=True)), TIME: S(self.initial_time)}
        pairs = zip(search.outputs, self.spec.observables.values(), strict=False)
        outputs = tuple(value - value.xreplace(at_start) if seen.increments else value for value, seen in pairs)
        return replace(search, outputs=outputs)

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
