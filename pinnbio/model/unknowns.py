"""What a model file may say about its unknowns: parameters, their distributions, and unknown functions."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from pinnbio.schema import Schema

Bound = Annotated[float, Field(allow_inf_nan=True)] | None
Shape = Literal["normal", "lognormal", "laplace", "loglaplace"]


class Distribution(Schema):
    """A prior, or where starts are drawn. On a log scale, `centre` is the median and `sd` is in natural logarithms."""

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
    """An even distribution between two ends, on the linear or the log scale."""

    kind: Literal["uniform", "loguniform"]
    between: tuple[float, float]

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if not self.between[0] < self.between[1] or (self.kind == "loguniform" and self.between[0] <= 0):
            raise ValueError("'between' must be [lower, upper], both above 0 if the kind is loguniform.")
        return self


class Bounded(Schema):
    """An unknown with a first guess and bounds. A bound of None is no bound."""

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
    """A parameter, or an initial value that is estimated like one."""

    fixed: bool = False
    per: str | None = None  # a column, for each level of which it has its own value
    prior: Distribution | None = None
    draw: Range | Distribution | None = None  # where members start, in place of seeds.spread
    nominal: float | Literal["unknown"] | None = None  # read by task=evaluate alone

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Schema) else {"start": given}

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        for_estimates = [key for key in ("per", "prior", "draw") if getattr(self, key)]
        if self.fixed and for_estimates:
            raise ValueError(f"a fixed parameter takes no '{for_estimates[0]}'. Remove one of the two.")
        if self.prior and self.prior.logged and (self.limits[0] < 0 or self.start == 0):
            raise ValueError(f"a {self.prior.kind} prior needs a positive start, and bounds that stay positive.")
        return self


class FunctionSpec(Bounded):
    """An unknown function of time or of a state, whose `start` and `bounds` hold for all its values."""

    of: str
    over: tuple[float, float] | None = None  # by default, the range of the data
    knots: int = Field(default=20, ge=5, le=60)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.over and not self.over[0] < self.over[1]:
            raise ValueError("'over' must be [lower, upper].")
        return self
