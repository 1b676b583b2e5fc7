"""What a model file says about how doses enter its states, and what a table's dose records ask of the equations."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Literal

from pinnbio.model.tokens import names_in_order
from pinnbio.schema import Schema


class DosingSpec(Schema):
    """How doses enter one state. Each value is a formula, which reads columns at the dose's own row."""

    lag: str | None = None
    fraction: str | None = None  # the bioavailability
    duration: str | None = None  # of the infusions whose rate is -2
    rate: str | None = None  # of the infusions whose rate is -1

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {} if given is None else given

    @property
    def formulas(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)

    @property
    def names(self) -> list[str]:
        """The names that the formulas use."""
        return [name for formula in self.formulas.values() for name in names_in_order(formula)]


class InputSpec(Schema):
    """How a measured signal runs between its samples, and how late the model feels it."""

    kind: Literal["linear", "hold", "next"]
    lag: str | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Schema) else {"kind": given}


class Route(StrEnum):
    """The ways in which a dose record can give its amount."""

    BOLUS = "bolus"
    RATE = "rate"  # an infusion at the record's rate
    DURATION = "duration"  # an infusion over the record's duration
    MODEL_RATE = "model_rate"
    MODEL_DURATION = "model_duration"
    CONSTANT = "constant"  # an infusion at the record's rate that has run for ever, and ends at the record
    MODEL_CONSTANT = "model_constant"


class RecordsSpec(Schema):
    """What the equations need in order to follow one table's dose records. Loading that table fills it in."""

    routes: dict[str, list[Route]] = {}  # by state
    schedules: list[str] = []  # the columns whose levels each have their own records
    columns: list[str] = []  # the conditions and inputs that `dosing` reads at each dose's row
