"""How an MLP is built and trained: the settings of the methods `paper` and `nn`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pinnbio.errors import suggest
from pinnbio.model.entries import ObservableSpec
from pinnbio.schema import Schema

Kind = Literal[
    "data", "physics", "initial", "target", "synthetic", "group", "monotone", "gradient", "late", "falling", "match"
]
GENERIC: tuple[Kind, ...] = ("data", "physics", "initial")  # the terms of a recipe that names none
REQUIRED_KEYS: dict[Kind, tuple[str, ...]] = {
    "target": ("values",),
    "monotone": ("state", "condition"),
    "gradient": ("state", "condition"),
    "late": ("state",),
    "falling": ("state",),
    "match": ("state", "condition", "times"),
}


class Term(Schema):
    """One loss term. Its weight is the entry of the same name under `loss`."""

    kind: Kind
    within: str | None = None  # the group whose sum it joins
    ramp: float = Field(default=0.0, ge=0, le=1)  # the share of the epochs over which the weight rises
    ramp_after: float = Field(default=0.0, ge=0, lt=1)  # the share of the epochs before that begins
    ramp_from: float = Field(default=0.0, ge=0, le=1)  # the share of its full value from which it rises
    points: int = Field(default=256, gt=0, le=100_000)  # of a physics, initial or synthetic term
    at: Literal["random", "even", "data"] = "random"  # where the physics is checked
    noise: NonNegativeFloat = 0.0  # the SD of the synthetic targets' noise
    values: dict[str, float] = {}  # a target term's, by parameter
    state: str | None = None  # whose shape is penalised
    condition: str | None = None  # whose levels are compared
    skip: dict[str, float] = {}  # the conditions of experiments that a gradient, late or falling term leaves out
    times: list[float] = []  # of a match term
    emphasis: NonNegativeFloat = 0.0  # a monotone term's further weight at the last measured time

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        missing = [key for key in REQUIRED_KEYS.get(self.kind, ()) if not getattr(self, key)]
        if missing:
            raise ValueError(f"a {self.kind} term needs '{missing[0]}'.")
        return self


class Stopping(Schema):
    """When a member stops early. Each rule counts epochs in a row, and is off when it is None."""

    stalled: PositiveInt | None = None  # without a lower total loss, or validation loss if there is one
    implausible: PositiveInt | None = None  # failing a gate
    degraded: PositiveInt | None = None  # with R² more than `tolerance` below its best
    tolerance: NonNegativeFloat = 0.008
    after: NonNegativeInt = 0  # the first epoch in which `degraded` can end the training


class Training(Schema):
    """The network and its optimiser, which are all that `nn` needs."""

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
    clip: PositiveFloat = 1.0  # the largest norm of a member's gradient
    halve_after: PositiveInt = 200  # epochs without a lower total loss, after which the rate halves
    lbfgs: int = Field(default=0, ge=0, le=1_000_000)  # rounds of L-BFGS after Adam
    dropout: float = Field(default=0.0, ge=0, lt=1)  # the share of the neurons that each epoch drops
    validation: float = Field(default=0.0, ge=0, le=0.5)  # the share of the measurements that is watched, not fitted
    snapshots: list[NonNegativeInt] = []  # epochs whose curves are kept
    stopping: Stopping = Stopping()
    observables: dict[str, ObservableSpec] = {}  # in place of the model's


class Recipe(Training):
    """What `paper` adds: the ODE parameters' training, and the loss terms."""

    parameter_rate: NonNegativeFloat = 1e-2  # their learning rate; 0 holds them
    spread: float | None = Field(default=None, ge=1)  # of the parameters' starts, in place of seeds.spread
    sampling_offset: NonNegativeInt = 200  # a member's random points come from its seed plus this
    min_r2: float | None = None  # for acceptance, besides the gates
    terms: dict[str, Term] = {name: Term(kind=name) for name in GENERIC}

    @classmethod
    def expand(cls, given: Any) -> Any:
        """Read terms that all lack a kind, as an override gives them, as changes to the generic recipe."""
        terms = given.get("terms") if isinstance(given, Mapping) else None
        if not isinstance(terms, Mapping):
            return given
        if not all(isinstance(term, Mapping) and "kind" not in term for term in terms.values()):
            return given
        generic = {name: {"kind": name, **terms.get(name, {})} for name in GENERIC}
        return {**given, "terms": {**terms, **generic}}

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        groups = [name for name, term in self.terms.items() if term.kind == "group" and term.within is None]
        for name, term in self.terms.items():
            if term.within is not None and term.within not in groups:
                raise ValueError(f"term '{name}' is within '{term.within}', no group. {suggest(term.within, groups)}")
        if len({term.condition for term in self.terms.values() if term.kind == "gradient"}) > 1:
            raise ValueError("all gradient terms must name the same condition.")
        return self
