"""The entries of a model file's sections: one state, observable, dose, event, gate or summary."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from pinnbio.model.distributions import Shape
from pinnbio.model.unknowns import ParameterSpec
from pinnbio.schema import Schema

COUNTS = ("poisson", "negative_binomial")  # the kinds of noise whose measurements are counts without an upper end
# The keys that each kind of gate needs. A range needs only one of its two.
_GATE_KEYS = {"range": ["min", "max"], "slope": ["max"], "steadiness": ["max", "window"], "monotone": ["condition"]}


class StateSpec(Schema):
    """A state. Its `initial` value is a formula, or is estimated like a parameter."""

    rate: str
    initial: str | ParameterSpec = Field(union_mode="left_to_right")
    unit: str = ""

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError(f"a state needs its rate and its initial value. Write {{rate: {given:.60}, initial: 1}}.")
        return given


class ObservableSpec(Schema):
    """A formula that the table has measurements of, and the noise in those measurements."""

    value: str
    noise: Shape | Literal["poisson", "negative_binomial", "binomial"] = "normal"
    sd: PositiveFloat | str | None = Field(default=None, union_mode="left_to_right")
    sd_formula: str | None = None
    trials: PositiveInt | str | None = Field(default=None, union_mode="left_to_right")  # a number, or a column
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

    @property
    def noise_column(self) -> str | None:
        """The table's column of its SDs or of its trials, if it has one."""
        name = self.trials or self.sd
        return name if isinstance(name, str) and name != "pooled" else None

    @model_validator(mode="before")
    @classmethod
    def _check_sd(cls, given: Any) -> Any:
        sd = given.get("sd") if isinstance(given, Mapping) else None
        if isinstance(sd, int | float) and not 0 < sd < math.inf:
            raise ValueError(f"sd is {sd}. Give a positive number, a column's name or 'pooled'.")
        trials = given.get("trials") if isinstance(given, Mapping) else None
        if isinstance(trials, int | float) and not (trials >= 1 and trials % 1 == 0):
            raise ValueError(f"trials is {trials}. Give a whole number above 0, or a column's name.")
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
        if (self.noise == "binomial") != (self.trials is not None):
            raise ValueError("'noise: binomial' and 'trials' go together. Give the number of trials, or its column.")
        if self.noise in (*COUNTS, "binomial") and (self.sd is not None or self.sd_formula):
            raise ValueError(f"{self.noise} noise takes no SD, since its spread follows from its mean. Remove it.")
        return self


class DoseSpec(Schema):
    """An amount that is added to a state, at once or over a duration. Its numbers are formulas."""

    time: str
    state: str
    amount: str
    duration: str | None = None
    every: str | None = None
    count: str | None = None  # with `every`, by default to the end
    steady: bool = False  # whether it has also been given for ever before `time`

    @model_validator(mode="after")
    def _check_repeats(self) -> Self:
        if self.steady and self.every is None:
            raise ValueError("'steady' needs 'every', the time between two doses.")
        if self.count not in (None, "1") and self.every is None:
            raise ValueError("'count' needs 'every', the time between two doses.")
        return self


class EventSpec(Schema):
    """New values for some states, at a time or whenever a comparison turns true."""

    time: str | None = None
    every: str | None = None
    count: str | None = None  # with `every`, by default to the end
    when: str | None = None  # a comparison: the event happens each time that it turns true
    at_start: bool = True  # whether it also happens if the comparison is true from the start
    set: dict[str, str] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_trigger(self) -> Self:
        if (self.time is None) == (self.when is None):
            raise ValueError("an event needs either 'time' or 'when'.")
        if self.when is None and not self.at_start:
            raise ValueError("'at_start' goes with 'when'. Remove it from an event that has a 'time'.")
        if self.every is not None and self.time is None:
            raise ValueError("'every' repeats an event that has a 'time'. Remove it from one that has 'when'.")
        if self.count is not None and self.every is None:
            raise ValueError("'count' needs 'every', the time between two events.")
        return self


class Equilibration(Schema):
    """The run to a steady state that comes before an experiment."""

    at: dict[str, str] = {}  # conditions that differ meanwhile
    when: str | None = None  # a comparison of conditions, for the experiments that are equilibrated

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {} if given is True else given


class GateSpec(Schema):
    """A check that a fitted curve is plausible. Its `kind` decides which other keys it takes."""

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
        wanted = _GATE_KEYS.get(self.kind, [])
        given = [key for key in ("min", "max", "window", "condition") if getattr(self, key) is not None]
        extra = [key for key in given if key not in wanted]
        if extra:
            raise ValueError(f"a {self.kind} gate takes no '{extra[0]}'. Remove it.")
        if given != wanted and not (self.kind == "range" and given):
            raise ValueError(f"a {self.kind} gate needs {' and '.join(map(repr, wanted))}.")
        return self


class SummarySpec(Schema):
    """A number that is read off a curve, such as its peak or its area."""

    kind: Literal["max", "min", "time_of_max", "area", "value", "time_of"]
    of: str  # an observable, or any formula
    between: tuple[float, float] | None = None  # by default, from the initial time to the horizon
    at: float | None = None
    level: str | None = None
    unit: str = ""

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        for key, kind in (("at", "value"), ("level", "time_of")):
            if getattr(self, key) is None and self.kind == kind:
                raise ValueError(f"a summary of the kind {kind} needs '{key}'. Add it.")
            if getattr(self, key) is not None and self.kind != kind:
                raise ValueError(f"only a summary of the kind {kind} takes '{key}'. Remove it.")
        if self.between and self.kind == "value":
            raise ValueError("a summary of the kind value takes no 'between'. Remove it.")
        if self.between and not self.between[0] < self.between[1]:
            raise ValueError("'between' must be [earlier, later].")
        return self
