"""What a model file may say."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from pinnbio.errors import suggest
from pinnbio.schema import Schema, read_yaml

Bound = Annotated[float, Field(allow_inf_nan=True)] | None
Shape = Literal["normal", "lognormal", "laplace", "loglaplace"]
COUNTS = ("poisson", "negative_binomial")
MAX_STATES, MAX_ENTRIES = 1000, 10_000  # the second of any other section


class Distribution(Schema):
    """For the kinds on a log scale, `centre` is the median and `sd` is in natural logarithms."""

    kind: Shape = "normal"
    centre: float
    sd: PositiveFloat  # for the Laplace kinds, the scale b
    per_unit: bool = False  # whether a prior's density is per unit of the value, and not of its logarithm

    @property
    def logged(self) -> bool:
        return self.kind.startswith("log")

    @model_validator(mode="after")
    def _check_centre(self) -> Self:
        if self.logged and self.centre <= 0:
            raise ValueError(f"the centre of a {self.kind} distribution is its median, and must be above 0.")
        return self


class Range(Schema):
    kind: Literal["uniform", "loguniform"]
    between: tuple[float, float]

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if not self.between[0] < self.between[1] or (self.kind == "loguniform" and self.between[0] <= 0):
            raise ValueError("'between' must be [lower, upper], both above 0 if the kind is loguniform.")
        return self


class Bounded(Schema):
    start: float
    bounds: tuple[Bound, Bound] = (0, None)
    unit: str = ""

    @property
    def limits(self) -> tuple[float, float]:
        low, high = self.bounds
        return -math.inf if low is None else low, math.inf if high is None else high

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        low, high = self.limits
        if not low < high:
            raise ValueError("bounds must be [lower, upper] with lower < upper. To hold a value, set 'fixed: true'.")
        if not (getattr(self, "fixed", False) or low <= self.start <= high):
            raise ValueError(
                f"the start {self.start:g} lies outside the bounds [{low:g}, {high:g}]. "
                "Move it, or give it bounds in the model file, such as 'bounds: [-.inf, .inf]'."
            )
        return self


class ParameterSpec(Bounded):
    fixed: bool = False
    per: str | None = None  # a column, for each level of which it has its own value
    prior: Distribution | None = None
    draw: Range | Distribution | None = None  # where members start, in place of seeds.spread
    nominal: float | None = None  # read by task=evaluate alone

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Schema) else {"start": given}

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if self.fixed and (unread := [key for key in ("per", "prior", "draw") if getattr(self, key)]):
            raise ValueError(f"a fixed parameter takes no '{unread[0]}'. Remove one of the two.")
        if self.prior and self.prior.logged and (self.limits[0] < 0 or self.start == 0):
            raise ValueError(f"a {self.prior.kind} prior needs a positive start, and bounds that stay positive.")
        return self


class FunctionSpec(Bounded):
    of: str
    over: tuple[float, float] | None = None  # by default, the range of the data
    knots: int = Field(default=20, ge=5, le=60)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.over and not self.over[0] < self.over[1]:
            raise ValueError("'over' must be [lower, upper].")
        return self


class StateSpec(Schema):
    rate: str
    initial: str | ParameterSpec = Field(union_mode="left_to_right")
    unit: str = ""


class ObservableSpec(Schema):
    value: str
    noise: Shape | Literal["poisson", "negative_binomial"] = "normal"
    sd: PositiveFloat | str | None = Field(default=None, union_mode="left_to_right")
    sd_formula: str | None = None
    increments: bool = False
    window: PositiveFloat | None = None
    relative_to: dict[str, float] = {}
    normalised: bool = False
    unit: str = ""

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Schema) else {"value": given}

    @property
    def logged(self) -> bool:
        return self.noise.startswith("log")

    @model_validator(mode="before")
    @classmethod
    def _check_sd(cls, given: Any) -> Any:
        sd = given.get("sd") if isinstance(given, Mapping) else None
        if isinstance(sd, int | float) and not 0 < sd < math.inf:
            raise ValueError(f"sd is {sd}. Give a positive number, a column's name or 'pooled'.")
        return given

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if self.normalised and not self.relative_to:
            raise ValueError("'normalised' needs 'relative_to', which names the control, such as {dose: 0}.")
        if self.window and not self.increments:
            raise ValueError("'window' needs 'increments: true'.")
        if self.increments and self.relative_to:
            raise ValueError("'increments' of a fold change have no meaning. Remove it, or 'relative_to'.")
        if self.sd is not None and self.sd_formula:
            raise ValueError("give 'sd' or 'sd_formula', not both.")
        if self.noise in COUNTS and (self.sd is not None or self.sd_formula):
            raise ValueError(f"{self.noise} noise takes no SD, since its spread follows from its mean. Remove it.")
        return self


class DoseSpec(Schema):
    time: str
    state: str
    amount: str
    duration: str | None = None
    every: str | None = None
    count: str | None = None  # with `every`, by default to the end

    @model_validator(mode="after")
    def _check_repeats(self) -> Self:
        if self.count not in (None, "1") and self.every is None:
            raise ValueError("'count' needs 'every', the time between two doses.")
        return self


class EventSpec(Schema):
    time: str | None = None
    when: str | None = None  # a comparison: the event happens each time that it turns true
    set: dict[str, str] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_trigger(self) -> Self:
        if (self.time is None) == (self.when is None):
            raise ValueError("an event needs either 'time' or 'when'.")
        return self


class Equilibration(Schema):
    at: dict[str, str] = {}  # conditions that differ meanwhile
    when: str | None = None  # a comparison of conditions, for the experiments that are equilibrated

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {} if given is True else given


class GateSpec(Schema):
    kind: Literal["range", "slope", "steadiness", "falling", "monotone"]
    of: str | None = None
    min: float | None = None
    max: float | None = None
    window: PositiveFloat | None = None
    tolerance: NonNegativeFloat = 0.0
    condition: str | None = None
    direction: Literal["decreasing", "increasing"] = "decreasing"
    skip: dict[str, float] = {}

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        takes = {"range": ["min", "max"], "slope": ["max"], "steadiness": ["max", "window"], "monotone": ["condition"]}
        wanted = takes.get(self.kind, [])
        given = [key for key in ("min", "max", "window", "condition") if getattr(self, key) is not None]
        if extra := [key for key in given if key not in wanted]:
            raise ValueError(f"a {self.kind} gate takes no '{extra[0]}'. Remove it.")
        if given != wanted and not (self.kind == "range" and given):
            raise ValueError(f"a {self.kind} gate needs {' and '.join(map(repr, wanted))}.")
        return self


class ModelSpec(Schema):
    name: str = "model"
    states: dict[str, StateSpec] = Field(min_length=1)
    parameters: dict[str, ParameterSpec] = {}
    constants: dict[str, float] = {}
    definitions: dict[str, str] = {}
    functions: dict[str, FunctionSpec] = {}
    conditions: list[str] = []
    levels: dict[str, list[str]] = {}  # conditions that the table gives as labels, which count from 0
    inputs: dict[str, Literal["linear", "hold"]] = {}
    doses: list[DoseSpec] = []
    events: list[EventSpec] = []
    equilibrate: Equilibration | None = None
    observables: dict[str, ObservableSpec] = Field(min_length=1)
    gates: dict[str, GateSpec] = {}
    initial_time: float | str | None = Field(default=None, union_mode="left_to_right")  # text is a date
    horizon: float | None = None
    time_unit: str = ""
    units: dict[str, str] = {}  # of conditions and definitions

    @classmethod
    def expand(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        given = {key: value for key, value in given.items() if value is not None and value is not False}
        for key, single in (("conditions", str), ("doses", Mapping), ("events", Mapping)):
            if isinstance(given.get(key), single):
                given[key] = [given[key]]
        for key, value in given.items():
            if isinstance(value, Mapping | list) and len(value) > (
                most := MAX_STATES if key == "states" else MAX_ENTRIES
            ):
                raise ValueError(f"the model has {len(value)} {key}. The limit is {most}.")
        return given

    @property
    def origin(self) -> float:
        """The initial time as a number. Dates count from 0."""
        return self.initial_time if isinstance(self.initial_time, float) else 0.0

    @property
    def estimated(self) -> dict[str, ParameterSpec]:
        """The parameters, and the initial values that are given like parameters."""
        initial = {f"{name}_0": state.initial for name, state in self.states.items()}
        return self.parameters | {name: one for name, one in initial.items() if isinstance(one, ParameterSpec)}

    @property
    def settings(self) -> list[str]:
        """The columns that tell experiments apart: the conditions, then those that only `per` names."""
        return list(dict.fromkeys([*self.conditions, *(one.per for one in self.estimated.values() if one.per)]))

    def uses(self, key: str) -> bool:
        """Whether the model, or one of its parameters, has this key."""
        return any(getattr(part, key, None) for part in (self, *self.estimated.values(), *self.observables.values()))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        declared = {"t": "time"}
        for section in ("states", "parameters", "constants", "definitions", "functions", "conditions", "inputs"):
            for name in getattr(self, section):
                if not name.isidentifier():
                    raise ValueError(f"'{name}' in {section} is no name. Use letters, digits and '_', a letter first.")
                if name in declared:
                    raise ValueError(f"'{name}' is declared in {section} and stands for {declared[name]}. Rename one.")
                declared[name] = f"one of the {section}"
        for name, observable in self.observables.items():
            self._check_conditions(f"observable '{name}'", list(observable.relative_to))
        self._check_conditions("'levels'", list(self.levels))
        self._check_conditions("'equilibrate'", list(self.equilibrate.at if self.equilibrate else ()))
        variables = [*self.states, *self.observables]
        for name, gate in self.gates.items():
            self._check_conditions(f"gate '{name}'", [*gate.skip, *filter(None, [gate.condition])])
            if gate.of is not None and gate.of not in variables:
                raise ValueError(f"gate '{name}': '{gate.of}' is no state or observable. {suggest(gate.of, variables)}")
        named = [("a dose", dose.state) for dose in self.doses]
        named += [("an event", name) for event in self.events for name in event.set]
        named += [(f"function '{name}'", one.of) for name, one in self.functions.items() if one.of != "t"]
        for user, name in named:
            if name not in self.states:
                raise ValueError(f"{user} names '{name}', which is no state. {suggest(name, self.states)}")
        if len({one.noise for one in self.observables.values() if one.sd == "pooled"}) > 1:
            raise ValueError("observables with 'sd: pooled' share one estimate, so they need the same 'noise'.")
        return self

    def _check_conditions(self, user: str, names: list[str]) -> None:
        for name in names:
            if name not in self.conditions:
                raise ValueError(f"{user} names '{name}', which is not a condition. Add it to 'conditions'.")


def read_model(path: Path) -> ModelSpec:
    """A model file, whose equations may come from the SBML file that it names."""
    content = {"name": path.stem, **read_yaml(path)}
    if "sbml" in content:
        from pinnbio.model.sbml.document import with_equations

        content = with_equations(content, path.parent)
    return ModelSpec.parse(content, str(path))
