"""Everything about a fit that is not the problem itself."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pinnbio.errors import suggest
from pinnbio.recipe import Recipe, Training
from pinnbio.schema import ONE_OR_MORE, Schema

MethodName = Literal["pinn", "paper", "nls", "de", "nn", "evaluate"]


class Seeds(Schema):
    """How many members the search begins with, where they start, and how long it goes on."""

    count: int = Field(default=10, gt=0, le=100_000)
    first: NonNegativeInt = 0
    spread: float = Field(default=10.0, ge=1, le=1e12)
    # Instead, even steps from 1 - scan to 1 + scan times the start.
    scan: float | None = Field(default=None, gt=0, lt=1)
    widen: NonNegativeInt = 5  # further rounds of `count` members at most, while they disagree
    patience: PositiveInt = 1  # further rounds in a row that must find nothing better
    agreement: PositiveInt | None = None  # members at a good best fit, with which no more patience is needed
    effort: PositiveFloat = 5e9  # of the solver on one fit, in numbers computed, after which no round begins

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Schema) else {"count": given}

    @property
    def all(self) -> range:
        return range(self.first, self.first + self.count)


class Holdout(Schema):
    """Times that are kept out of the fit, to score it on: a random `share`, or all but those to `keep`."""

    share: float = Field(default=0.0, ge=0, lt=1)
    seed: NonNegativeInt = 0
    keep: Annotated[list[float], ONE_OR_MORE] = []

    def __bool__(self) -> bool:
        return bool(self.share or self.keep)


class PinnSettings(Schema):
    """The default method's networks."""

    networks: Literal["auto", "always"] = "auto"  # only for members that shooting leaves short, or for all
    widths: list[Annotated[int, Field(ge=16, le=256)]] = Field(default=[20, 32, 64, 128], min_length=1)
    steps: int = Field(default=30, ge=5, le=10_000)


class EvolutionSettings(Schema):
    """The method `de`: differential evolution."""

    runs: PositiveInt = 1
    population: int = Field(default=15, ge=5)  # per parameter
    generations: PositiveInt = 1000


class FigureSettings(Schema):
    """How figures are written to files."""

    formats: Annotated[list[Literal["png", "pdf", "svg"]], ONE_OR_MORE] = Field(default=["png"], min_length=1)
    dpi: int = Field(default=150, ge=50, le=1200)  # of a PNG file. Journals ask for 1,200 at most.
    colour_by: str | None = None  # the column with each group's treatment, which is otherwise looked for


class PosteriorSettings(Schema):
    """How long `intervals=posterior` samples."""

    draws: int = Field(default=4000, ge=100, le=1_000_000)  # that are kept, over all chains
    effort: PositiveFloat = 1e6  # evaluations of the model for one group, after which no further round begins


class PopulationSettings(Schema):
    """How a fit with `subjects` integrates over the random effects."""

    likelihood: Literal["exact", "focei"] = "exact"


class Settings(Schema):
    """The settings of a fit. Each has the name of the command line's key."""

    method: MethodName = "pinn"
    baselines: Annotated[list[MethodName], ONE_OR_MORE] = ["nls"]
    seeds: Seeds = Seeds()
    lodo: str | Literal[False] = False
    holdout: Holdout = Holdout()
    starts: str | None = None  # an earlier run's parameters.csv
    until: float | None = None  # the end of the reported curves, if they should run on past the horizon
    intervals: Literal["profile", "wald", "bootstrap", "posterior", "none"] = "profile"
    draws: int = Field(default=399, ge=39, le=100_000)  # of the bootstrap
    device: Literal["auto", "cpu", "cuda"] = "auto"
    posterior: PosteriorSettings = PosteriorSettings()
    population: PopulationSettings = PopulationSettings()
    pinn: PinnSettings = PinnSettings()
    de: EvolutionSettings = EvolutionSettings()
    nn: Training = Training()
    paper: Recipe = Recipe()
    loss: dict[str, NonNegativeFloat] = {}
    figures: FigureSettings = FigureSettings()

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and given.get("lodo") is True:
            raise ValueError("lodo takes the name of what to leave out, as in lodo=dose or lodo=time, or false.")
        return given

    @property
    def methods(self) -> list[MethodName]:
        """The main method, then the baselines."""
        return list(dict.fromkeys([self.method, *self.baselines]))

    @model_validator(mode="after")
    def _check_loss(self) -> Self:
        unknown = sorted(self.loss.keys() - self.paper.terms.keys())
        if unknown:
            name = unknown[0]
            raise ValueError(f"loss.{name} weighs no term of this model's recipe. {suggest(name, self.paper.terms)}")
        return self
