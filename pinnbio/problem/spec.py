"""What a model file may say."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from pinnbio.errors import suggest
from pinnbio.schema import Schema, read_yaml

Bound = Annotated[float, Field(allow_inf_nan=True)] | None


class ParameterSpec(Schema):
    start: float
    bounds: tuple[Bound, Bound] = (0, None)
    unit: str = ""
    fixed: bool = False

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Schema) else {"start": given}

    @property
    def limits(self) -> tuple[float, float]:
        low, high = self.bounds
        return -math.inf if low is None else low, math.inf if high is None else high

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        low, high = self.limits
        if not low < high:
            raise ValueError("bounds must be [lower, upper] with lower < upper. To hold a value, set 'fixed: true'.")
        if not (self.fixed or low <= self.start <= high):
            raise ValueError(
                f"the start {self.start:g} lies outside the bounds [{low:g}, {high:g}]. "
                "Move it, or give it bounds in the model file, such as 'bounds: [-.inf, .inf]'."
            )
        return self


class StateSpec(Schema):
    rate: str
    initial: str | ParameterSpec = Field(union_mode="left_to_right")
    unit: str = ""


class ObservableSpec(Schema):
    value: str
    sd: PositiveFloat | str | None = Field(default=None, union_mode="left_to_right")
    relative_to: dict[str, float] = {}
    normalised: bool = False
    unit: str = ""

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Schema) else {"value": given}

    @model_validator(mode="before")
    @classmethod
    def _check_sd(cls, given: Any) -> Any:
        sd = given.get("sd") if isinstance(given, Mapping) else None
        if isinstance(sd, int | float) and not 0 < sd < math.inf:
            raise ValueError(f"sd is {sd}. Give a positive number, a column's name or 'pooled'.")
        return given

    @model_validator(mode="after")
    def _check_control(self) -> Self:
        if self.normalised and not self.relative_to:
            raise ValueError("'normalised' needs 'relative_to', which names the control, such as {dose: 0}.")
        return self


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
    conditions: list[str] = []
    observables: dict[str, ObservableSpec] = Field(min_length=1)
    gates: dict[str, GateSpec] = {}
    initial_time: float | None = None
    horizon: float | None = None
    time_unit: str = ""
    units: dict[str, str] = {}  # of conditions and definitions

    @classmethod
    def expand(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        given = {key: value for key, value in given.items() if value is not None}
        if isinstance(given.get("conditions"), str):
            given["conditions"] = [given["conditions"]]
        return given

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        declared = {"t": "time"}
        for section in ("states", "parameters", "constants", "definitions", "conditions"):
            for name in getattr(self, section):
                if not name.isidentifier():
                    raise ValueError(f"'{name}' in {section} is no name. Use letters, digits and '_', a letter first.")
                if name in declared:
                    raise ValueError(f"'{name}' is declared in {section} and stands for {declared[name]}. Rename one.")
                declared[name] = f"one of the {section}"
        for name, observable in self.observables.items():
            self._check_conditions(f"observable '{name}'", list(observable.relative_to))
        variables = [*self.states, *self.observables]
        for name, gate in self.gates.items():
            self._check_conditions(f"gate '{name}'", [*gate.skip, *filter(None, [gate.condition])])
            if gate.of is not None and gate.of not in variables:
                raise ValueError(f"gate '{name}': '{gate.of}' is no state or observable. {suggest(gate.of, variables)}")
        return self

    def _check_conditions(self, user: str, names: list[str]) -> None:
        for name in names:
            if name not in self.conditions:
                raise ValueError(f"{user} names '{name}', which is not a condition. Add it to 'conditions'.")


def read_model(path: Path) -> ModelSpec:
    return ModelSpec.parse({"name": path.stem, **read_yaml(path)}, str(path))
