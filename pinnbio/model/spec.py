"""A whole model file, and the checks that its sections agree."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from pinnbio.errors import suggest
from pinnbio.model.distributions import Prior, Range
from pinnbio.model.dosing import DosingSpec, InputSpec, RecordsSpec
from pinnbio.model.entries import DoseSpec, Equilibration, EventSpec, GateSpec, ObservableSpec, StateSpec, SummarySpec
from pinnbio.model.random_effects import CorrelatedSpec
from pinnbio.model.tokens import TOKEN, names_used
from pinnbio.model.unknowns import FunctionSpec, ParameterSpec
from pinnbio.schema import ONE_OR_MORE, Schema, Texts
from pinnbio.user_files import read_yaml

# Beyond these sizes, differentiating and compiling a model would take minutes.
MAX_STATES = 1000
MAX_ENTRIES = 10_000  # of any other section
_FILLED_IN = ("records", "subjects", "occasion_levels")  # from the table, and never by the user
_NAMED_SECTIONS = ("states", "parameters", "constants", "definitions", "functions", "conditions", "inputs")


class ModelSpec(Schema):
    """A whole model file. Its formulas are still text."""

    name: str = "model"
    states: dict[str, StateSpec] = {}
    parameters: dict[str, ParameterSpec] = {}
    correlated: Annotated[list[CorrelatedSpec], ONE_OR_MORE] = []
    constants: dict[str, float] = {}
    definitions: dict[str, str] = {}
    priors: dict[str, Prior] = {}  # of definitions
    functions: dict[str, FunctionSpec] = {}
    conditions: Annotated[list[str], ONE_OR_MORE] = []
    levels: dict[str, Texts] = {}  # conditions that the table gives as labels, which count from 0
    inputs: dict[str, InputSpec] = {}
    doses: Annotated[list[DoseSpec], ONE_OR_MORE] = []
    dosing: dict[str, DosingSpec] = {}
    records: RecordsSpec | None = None  # filled in from a table that gives the doses
    subjects: list[str] = []  # filled in where each subject of a population has inputs of its own
    occasion_levels: dict[str, list[float]] = {}  # filled in for each input that gives occasions
    events: Annotated[list[EventSpec], ONE_OR_MORE] = []
    equilibrate: Equilibration | None = None
    observables: dict[str, ObservableSpec] = Field(min_length=1)
    summaries: dict[str, SummarySpec] = {}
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
        if isinstance(given.get("correlated"), list) and any(isinstance(one, str) for one in given["correlated"]):
            given["correlated"] = [given["correlated"]]  # A single list of names needs no outer brackets.
        for key, value in given.items():
            most = MAX_STATES if key == "states" else MAX_ENTRIES
            if isinstance(value, Mapping | list) and len(value) > most:
                raise ValueError(f"the model has {len(value)} {key}. The limit is {most}.")
        return given

    @field_validator("constants", mode="before")
    @classmethod
    def _refuse_formulas(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for name, value in given.items():
            if isinstance(value, str) and len(TOKEN.findall(value.lstrip("+-"))) > 1:
                raise ValueError(f"'{name}: {value:.60}' is no plain number. Put a formula under 'definitions'.")
        return given

    @classmethod
    def offered_keys(cls) -> list[str]:
        return [key for key in (*cls.model_fields, "sbml") if key not in _FILLED_IN]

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
    def experiment_columns(self) -> list[str]:
        """The columns that tell experiments apart: the conditions, then those of `per`, `occasions` and subjects."""
        per_columns = [parameter.per for parameter in self.estimated.values() if parameter.per]
        schedules = self.records.schedules if self.records else []
        occasions = [column for column in self.occasion_columns if column not in self.inputs]
        return list(dict.fromkeys([*self.conditions, *per_columns, *occasions, *self.subjects, *schedules]))

    @property
    def occasion_columns(self) -> list[str]:
        """The columns whose levels are a subject's occasions."""
        return list(dict.fromkeys(one.occasions.column for one in self.estimated.values() if one.occasions))

    @property
    def noise_columns(self) -> list[str]:
        """The columns that hold SDs or trials."""
        return [observable.noise_column for observable in self.observables.values() if observable.noise_column]

    @property
    def has_random_effects(self) -> bool:
        return self.uses("random") or self.uses("occasions") or bool(self.correlated)

    @property
    def dosing_columns(self) -> list[str]:
        """The names that `dosing` uses and nothing declares, which a table's columns may supply."""
        declared = {"t", "pi", *(name for section in _NAMED_SECTIONS for name in getattr(self, section))}
        used = [name for dosing in self.dosing.values() for name in dosing.names]
        return [name for name in dict.fromkeys(used) if name not in declared]

    @property
    def is_timeless(self) -> bool:
        """Whether the model is a plain curve of its conditions, such as a dose response, in which time has no part."""
        if self.states or self.inputs or self.functions or self.uses("increments"):
            return False
        formulas = list(self.definitions.values())
        for observable in self.observables.values():
            formulas += [observable.value, observable.sd_formula or ""]
        return all("t" not in names_used(formula) for formula in formulas)

    def is_numeric(self, column: str) -> bool:
        """Tell whether one of the experiments' columns holds numbers for the formulas, and not labels."""
        return column in self.conditions and column not in self.levels

    def with_records(self, records: RecordsSpec | None) -> "ModelSpec":
        """Return the model for a table with these dose records, or for one without any."""
        return self if records == self.records else self.model_copy(update={"records": records})

    def uses(self, key: str) -> bool:
        """Return whether the model, or one of its parameters or observables, has this key."""
        parts = (self, *self.estimated.values(), *self.observables.values())
        return any(getattr(part, key, None) for part in parts)

    @model_validator(mode="after")
    def _check_sections_agree(self) -> Self:
        self._check_declared_names()
        self._check_named_conditions()
        self._check_named_states()
        self._check_summaries()
        self._check_priors()
        self._check_correlated()
        if len({one.noise for one in self.observables.values() if one.sd == "pooled"}) > 1:
            raise ValueError("observables with 'sd: pooled' share one estimate, so they need the same 'noise'.")
        return self

    def _check_declared_names(self) -> None:
        declared = {"t": "time"}
        for section in _NAMED_SECTIONS:
            for name in getattr(self, section):
                if not name.isidentifier():
                    raise ValueError(f"'{name}' in {section} is no name. Use letters, digits and '_', a letter first.")
                if name in declared:
                    raise ValueError(f"'{name}' is declared in {section} and stands for {declared[name]}. Rename one.")
                declared[name] = f"one of the {section}"

    def _check_priors(self) -> None:
        for name, prior in self.priors.items():
            if name in self.estimated:
                raise ValueError(f"'priors' is for definitions, and '{name}' is a parameter. Give it its own 'prior'.")
            if name not in self.definitions:
                raise ValueError(f"'priors' names '{name}', which is no definition. {suggest(name, self.definitions)}")
            if isinstance(prior, Range):
                raise ValueError(
                    f"a {prior.kind} prior would give the definition '{name}' bounds, which only parameters can have. "
                    "Make it a parameter and define one of its parts by it, or choose another kind."
                )

    def _check_correlated(self) -> None:
        estimated = {name: one for name, one in self.estimated.items() if not one.is_constant}
        names = [name for block in self.correlated for name in block.of]
        for name in names:
            if name not in estimated:
                advice = suggest(name, estimated)
                raise ValueError(f"'correlated' names '{name}', which is no estimated parameter. {advice}")
            if names.count(name) > 1:
                raise ValueError(f"'correlated' names '{name}' twice. Put all that covary with it in one list.")
            if estimated[name].random is False or (self.uses("random") and not estimated[name].random):
                raise ValueError(f"'correlated' names '{name}', which has no random effect. Give it 'random: true'.")

    def _check_summaries(self) -> None:
        for name, summary in self.summaries.items():
            if name in self.estimated or name in self.definitions:
                raise ValueError(f"'{name}' is a summary, and a parameter or a definition too. Rename one.")
            if self.is_timeless:
                raise ValueError(f"summary '{name}' is of a curve in time, and this model has none. Use a definition.")
            first = summary.between[0] if summary.between else summary.at
            if first is not None and first < self.origin:
                raise ValueError(f"summary '{name}' needs the time {first:g}, before the initial time. Move one.")

    def _check_named_conditions(self) -> None:
        named = [
            ("'levels'", name) for name in self.levels if name not in self.experiment_columns
        ]  # which has those of `per`
        for name, observable in self.observables.items():
            named += [(f"observable '{name}'", condition) for condition in observable.relative_to]
        if self.equilibrate:
            named += [("'equilibrate'", condition) for condition in self.equilibrate.at]
        for name, gate in self.gates.items():
            named += [(f"gate '{name}'", condition) for condition in [*gate.skip, gate.condition] if condition]
        for user, name in named:
            if name not in self.conditions:
                raise ValueError(f"{user} names '{name}', which is not a condition. Add it to 'conditions'.")

    def _check_named_states(self) -> None:
        variables = [*self.states, *self.observables]
        for name, gate in self.gates.items():
            if gate.of is not None and gate.of not in variables:
                raise ValueError(f"gate '{name}': '{gate.of}' is no state or observable. {suggest(gate.of, variables)}")
        named = [("a dose", dose.state) for dose in self.doses]
        named += [("'dosing'", name) for name in self.dosing]
        named += [("an event", name) for event in self.events for name in event.set]
        named += [(f"function '{name}'", one.of) for name, one in self.functions.items() if one.of != "t"]
        for user, name in named:
            if name not in self.states:
                raise ValueError(f"{user} names '{name}', which is no state. {suggest(name, self.states)}")


def read_model(path: Path) -> ModelSpec:
    """Read a model file."""
    return model_in_file(read_yaml(path), path)


def model_in_file(content: Mapping[str, Any], path: Path) -> ModelSpec:
    """Validate a model that was read from a file, after which it is named unless it says otherwise."""
    return parse_model({"name": path.stem, **content}, str(path), path.parent)


def parse_model(content: Mapping[str, Any], origin: str, folder: Path) -> ModelSpec:
    """Validate a model's keys. Its equations may come from an SBML file, whose path counts from `folder`."""
    if "sbml" in content:
        from pinnbio.model.sbml.merging import with_equations

        content = with_equations(content, folder)
    return ModelSpec.parse(content, origin)
