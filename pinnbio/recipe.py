"""How an MLP is built and trained: the settings of the methods `paper` and `nn`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pinnbio.errors import suggest
from pinnbio.model.spec import ObservableSpec
from pinnbio.schema import Schema

Kind = Literal[
    "data", "physics", "initial", "target", "synthetic", "group", "monotone", "gradient", "late", "falling", "match"
]
GENERIC: tuple[Kind, ...] = ("data", "physics", "initial")


class Term(Schema):
    """One loss term. Its weight is the entry of the same name under `loss`."""

    kind: Kind
    within: str | None = None  # the group whose sum it joins
    ramp: float = Field(default=0.0, ge=0, le=1)  # the share of the epochs over which the weight rises...
    ramp_after: float = Field(default=0.0, ge=0, lt=1)  # ...after this share has passed...
    ramp_from: float = Field(default=0.0, ge=0, le=1)  # ...from this share of its full value
    points: int = Field(default=256, gt=0, le=100_000)
    at: Literal["random", "even", "data"] = "random"  # where the physics is checked
    noise: NonNegativeFloat = 0.0
    values: dict[str, float] = {}
    state: str | None = None
    condition: str | None = None
    skip: dict[str, float] = {}
    times: list[float] = []
    emphasis: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        needs = {
            "target": ["values"],
            "monotone": ["state", "condition"],
            "gradient": ["state", "condition"],
            "late": ["state"],
            "falling": ["state"],
            "match": ["state", "condition", "times"],
        }
        if missing := [key for key in needs.get(self.kind, []) if not getattr(self, key)]:
            raise ValueError(f"a {self.kind} term needs '{missing[0]}'.")
        return self


class Stopping(Schema):
    """Each rule counts epochs in a row, and is off when it is None."""

    stalled: PositiveInt | None = None  # without a lower total loss, or validation loss if there is one
    implausible: PositiveInt | None = None  # failing a gate
    degraded: PositiveInt | None = None  # with R² more than `tolerance` below its best...
    tolerance: NonNegativeFloat = 0.008
    after: NonNegativeInt = 0  # ...which ends training from this epoch on


class Training(Schema):
    depth: int = Field(default=3, gt=0, le=20)
    width: int = Field(default=64, gt=0, le=2048)
    activation: Literal["tanh", "gelu", "sigmoid", "relu"] = "tanh"
    output: Literal["linear", "abs", "softplus"] = "linear"
    scaled: bool = True  # whether outputs and residuals are in units of each state's size and of the time span
    inputs: tuple[float, float] = (-1, 1)  # the range onto which time and each condition are mapped
    log_inputs: dict[str, tuple[PositiveFloat, PositiveFloat]] = {}  # conditions on a log scale, and their ranges
    epochs: int = Field(default=3000, gt=0, le=1_000_000)
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat = 1.0
    halve_after: PositiveInt = 200  # epochs without a lower total loss
    lbfgs: int = Field(default=0, ge=0, le=1_000_000)  # rounds of L-BFGS after Adam
    dropout: float = Field(default=0.0, ge=0, lt=1)
    validation: float = Field(default=0.0, ge=0, le=0.5)  # the share of the measurements that is watched, not fitted
    snapshots: list[NonNegativeInt] = []  # epochs whose curves are kept
    stopping: Stopping = Stopping()
    observables: dict[str, ObservableSpec] = {}


class Recipe(Training):
    parameter_rate: NonNegativeFloat = 1e-2  # 0 holds the parameters
    spread: float | None = Field(default=None, ge=1)  # of the parameters' starts, in place of seeds.spread
    sampling_offset: NonNegativeInt = 200  # a member's random points come from its seed plus this
    min_r2: float | None = None  # for acceptance, besides the gates
    terms: dict[str, Term] = {name: Term(kind=name) for name in GENERIC}

    @classmethod
    def expand(cls, given: Any) -> Any:
        """Terms without a kind, as an override gives them, are changes to the generic recipe."""
        terms = given.get("terms") if isinstance(given, Mapping) else None
        if isinstance(terms, Mapping) and all(isinstance(one, Mapping) and "kind" not in one for one in terms.values()):
            return {**given, "terms": {**terms, **{name: {"kind": name, **terms.get(name, {})} for name in GENERIC}}}
        return given

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        groups = [name for name, term in self.terms.items() if term.kind == "group" and term.within is None]
        for name, term in self.terms.items():
            if term.within is not None and term.within not in groups:
                raise ValueError(f"term '{name}' is within '{term.within}', no group. {suggest(term.within, groups)}")
        if len({term.condition for term in self.terms.values() if term.kind == "gradient"}) > 1:
            raise ValueError("all gradient terms must name the same condition.")
        return self
