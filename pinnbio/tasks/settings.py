"""The settings of the tasks other than fitting."""

from typing import Annotated, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pinnbio.model.entries import DoseSpec
from pinnbio.schema import ONE_OR_MORE, Schema, Texts

Times = Annotated[list[float], ONE_OR_MORE]


class Simulation(Schema):
    """An experiment on the computer: its times, its conditions and the true parameters."""

    times: Times = []
    span: PositiveFloat | None = None  # instead of `times`: even samples over this long from the initial time
    samples: int = Field(default=101, ge=2, le=1_000_000)
    conditions: dict[str, Texts] = {}  # every combination of these levels is an experiment
    truth: dict[str, str] = {}  # numbers or formulas; other parameters take their starts
    noise: NonNegativeFloat | None = None  # the SD of normal noise, relative to each value...
    sd: NonNegativeFloat = 0.0  # ...and a further one in the observable's own unit
    seed: NonNegativeInt = 0
    groups: dict[str, dict[str, dict[str, float]]] = {}  # column -> label -> values that `truth` may use
    subjects: dict[str, PositiveInt] = {}  # column -> how many in each group
    variation: dict[str, NonNegativeFloat] = {}  # name -> the SD of its logarithm between curves


class Sensitivity(Schema):
    """The outputs whose Sobol indices are wanted, and the ranges of the parameters."""

    samples: int = Field(default=1024, ge=8, le=2**20)
    of: Texts = []  # states or observables; by default, the observables
    time: float | None = None  # by default, the last one
    ranges: dict[str, tuple[float, float]] = {}  # by default, within seeds.spread of the start

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.samples.bit_count() != 1:
            raise ValueError("samples must be a power of 2, such as 1024.")
        for name, (low, high) in self.ranges.items():
            if not low < high:
                raise ValueError(f"the range of {name} must be [lower, upper].")
        return self


class Prediction(Schema):
    """The times, conditions and doses to predict for."""

    times: Times = []
    until: float | None = None  # instead of `times`: even times from the initial one
    conditions: dict[str, Texts] = {}  # every combination; the rest keep their fitted levels
    doses: Annotated[list[DoseSpec], ONE_OR_MORE] | None = None  # in place of the model's
    subject: Texts = []  # of a population, whose own curves are wanted in place of the typical subject's


class Design(Schema):
    """How many samples to choose, what they are for, and what to choose them from."""

    count: int = Field(default=3, gt=0, le=200)
    parameters: Texts = []  # or definitions; by default, every parameter that reaches an observable
    times: Times = []  # to choose from
    conditions: dict[str, Texts] = {}  # levels to choose from
    measure: Texts = []  # states or observables to choose from; by default, a sample gives every observable
    new: bool | None = None  # whether the samples stand alone, as for a new subject; by default, if the fit has groups
    repeats: bool = False
    against: Times = []  # other times, to compare with
    draws: int = Field(default=40, gt=0, le=1000)
