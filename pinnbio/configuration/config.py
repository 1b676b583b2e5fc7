"""The config that Hydra composes for a job, validated and turned into a problem with its settings."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from pinnbio.configuration import CONF, unread
from pinnbio.configuration.dotted import key_parts
from pinnbio.configuration.unread import FITTING_TASKS, Typed
from pinnbio.data.settings import TableSettings
from pinnbio.errors import InputError, suggest
from pinnbio.model.spec import ModelSpec
from pinnbio.model.unknowns import ParameterSpec
from pinnbio.settings import Settings
from pinnbio.tasks.settings import Design, Prediction, Sensitivity, Simulation

if TYPE_CHECKING:
    import pandas as pd

    from pinnbio.data.layout import Layout
    from pinnbio.data.table import Table
    from pinnbio.problem.problem import Problem

MOST_SHARDS = 10_000  # about the longest array of jobs that a cluster takes
READ_BEFORE_CONFIG = ("budget", "experiment", "hydra.run.dir", "merge", "resume", "sweep")  # by the command line
SIMULATED = "simulated"  # the value of `bundled` for a built-in model whose data are simulated on each run


class Config(Settings, TableSettings):
    """Everything that can be set on the command line or in an experiment file.

    The methods that read tables import what they need themselves, so that a mistake in the config is reported at once.
    """

    task: Literal["fit", "evaluate", "predict", "compare", "design", "simulate", "solve", "sensitivity"] = "fit"
    model: ModelSpec | None = None
    models: dict[str, ModelSpec] = {}  # the models to compare
    bundled: str | None = None  # a built-in model's own data: a file's name, or SIMULATED
    petab: str | None = None  # the problem file whose tables are the data
    run: str | None = None  # a finished fit's folder
    simulate: Simulation = Simulation()
    sensitivity: Sensitivity = Sensitivity()
    predict: Prediction = Prediction()
    design: Design = Design()
    report: bool = True
    shards: int = Field(default=1, ge=1, le=MOST_SHARDS)
    shard: NonNegativeInt | None = None  # the number of the shard that this job is

    @model_validator(mode="after")
    def _check_shard(self) -> Self:
        if self.shard is not None and self.shard >= self.shards:
            raise ValueError(f"shard={self.shard} needs shards= above it: shards are numbered from 0.")
        return self

    @classmethod
    def expand(cls, given: Any) -> Any:
        if given.get("task") == "evaluate":
            given = {**given, "method": "evaluate", "baselines": [], "lodo": False, "intervals": "none"}
        return super().expand({**given, "model": given.get("model") or None})

    @classmethod
    def of(cls, composed: Mapping[str, Any], typed: Typed, origin: str = "The settings") -> "Config":
        """Validate a composed config. `typed` has the keys that the user set, each with its values across a sweep."""
        config = cls.parse(composed, origin)
        config._refuse_unread(typed)
        if config.shards > 1 and config.shard is None:
            raise InputError(f"Shards are launched from the command line. Type shards={config.shards} there.")
        return config.model_copy(update={"simulate": config._typed_simulation(typed)})

    @classmethod
    def offered_keys(cls) -> list[str]:
        own = [key for key in cls.model_fields if key not in ("bundled", "petab")]  # which come with a model
        return sorted([*own, *READ_BEFORE_CONFIG])

    def _refuse_unread(self, typed: Typed) -> None:
        """Refuse any typed key that no job of this command reads."""
        fits = self.task in FITTING_TASKS
        fits_a_table = fits and (bool(self.data) or self.bundled != SIMULATED)
        tasks = {self.task, *typed.get("task", [])}
        methods = {self.method, *typed.get("method", [])}
        if fits:
            methods.update(self.baselines)
        intervals = {self.intervals, *typed.get("intervals", [])}

        for key in typed:
            unread.refuse_without_reader(key, "task", unread.TASKS_READING, tasks)
            if key.startswith("simulate.") and fits_a_table:
                raise unread.changes_nothing(key, "this run fits a table. Add task=simulate, or drop it.")
            unread.refuse_without_reader(key, "method", unread.METHODS_READING, methods)
        if self.run:
            for key in typed:
                unread.refuse_beside_run(key, self.task, has_table=bool(self.data))
        if "draws" in typed and "bootstrap" not in intervals:
            raise unread.changes_nothing("draws", "only intervals=bootstrap reads it. Choose that, or drop it.")
        for key in typed:
            if key.startswith("posterior") and "posterior" not in intervals:
                raise unread.changes_nothing(key, "only intervals=posterior reads it. Choose that, or drop it.")
        parameters = self.model.parameters if self.model else {}
        for name, parameter in parameters.items():
            key = f"simulate.truth.{name}"
            if parameter.is_constant and key in typed:
                raise unread.changes_nothing(key, f"{name} is fixed. Set model.parameters.{name}.start instead.")
        if "seeds.spread" in typed and methods <= {"paper", "nn"} and self.paper.spread:
            raise unread.changes_nothing("seeds.spread", "this recipe has its own. Set paper.spread instead.")

    def _typed_simulation(self, typed: Typed) -> Simulation:
        """Return the simulation's settings, in which what the user typed beats what a built-in model brings."""
        truth = dict(self.simulate.truth)
        if self.task not in FITTING_TASKS:
            changed = {key_parts(key)[2] for key in typed if key.startswith("model.parameters.")}
            for name in changed:
                if f"simulate.truth.{name}" not in typed:
                    truth.pop(name, None)
        times = self.simulate.times
        if "simulate.span" in typed and "simulate.times" not in typed:
            times = []
        return self.simulate.model_copy(update={"truth": truth, "times": times})

    def saved(self) -> dict[str, Any]:
        """Return what a run's config.yaml holds. The model and the table are files beside it."""
        if self.run:
            saved = self.model_dump(include={"task", self.task, "report", "figures"}, exclude_none=True)
            saved["run"] = str(Path(self.run).resolve())
            if self.data:
                saved["data"] = str(Path(self.data).resolve())
                saved |= self.model_dump(include=set(unread.READING_NEW_TABLE), exclude_defaults=True)
            return saved

        left_out = {"model", "models", "bundled", "petab", "run"}
        left_out |= {"predict", "design"} - {self.task}
        if self.shard is None:
            left_out |= {"shard", "shards"}
        saved = self.model_dump(exclude=left_out)
        if self.models:
            saved["models"] = {name: spec.model_dump(exclude_unset=True) for name, spec in self.models.items()}
        return saved

    @property
    def spec(self) -> ModelSpec:
        """The model, for a task that needs one."""
        if self.model is None:
            raise InputError("There is no model. Add model=PATH.yaml, or the name of a built-in one.")
        return self.model

    @property
    def bundled_file(self) -> Path | None:
        """The table that comes with a built-in model, if it has one."""
        if not self.bundled or self.bundled == SIMULATED:
            return None
        return CONF / "study" / Path(self.bundled).name

    @property
    def own_spec(self) -> ModelSpec:
        """The model as it is used without a user's table.

        A built-in model's initial values are then known, unless its simulation gives them a true value to estimate.
        """
        states = dict(self.spec.states)
        if self.bundled:
            for name, state in self.spec.states.items():
                if isinstance(state.initial, ParameterSpec) and f"{name}_0" not in self.simulate.truth:
                    known = state.initial.model_copy(update={"fixed": True})
                    states[name] = state.model_copy(update={"initial": known})
        return self.spec.model_copy(update={"states": states})

    def problem(self, values_needed: bool = True, frame: "pd.DataFrame | None" = None) -> "Problem":
        """Join the model with its measurements: a PEtab problem's, the user's table, or a built-in model's own.

        A `frame` is the user's table, in place of the file `data`.
        """
        from pinnbio.data.layout import Layout

        layout = Layout.of(self)
        if self.petab is not None:
            if self.data is not None or frame is not None:
                raise InputError("A PEtab problem brings its own measurements. Drop data=.")
            return self._petab_problem(Path(self.petab), layout)
        if frame is not None:
            return self._user_problem(frame, layout, values_needed)
        if self.data is not None:
            return self._user_problem(Path(self.data), layout, values_needed)
        if self.bundled is None:
            raise InputError("A model of your own needs a table of measurements. Add data=PATH.csv.")
        return self._bundled_problem(layout)

    def _petab_problem(self, path: Path, layout: "Layout") -> "Problem":
        from pinnbio.problem.loading import problem_of
        from pinnbio.problem.petab.problem import converted_table

        return problem_of(self.spec, converted_table(path), layout)

    def _user_problem(self, source: "Path | pd.DataFrame", layout: "Layout", values_needed: bool) -> "Problem":
        from pinnbio.problem.loading import problem_of

        table = layout.read(source, self.spec)
        # A built-in model offers every observable, and the user need not have measured them all.
        spec = layout.present(self.spec, table) if self.bundled else self.spec
        return problem_of(spec, table, layout, planned=not (values_needed or layout.has_values(table, spec)))

    def _bundled_problem(self, layout: "Layout") -> "Problem":
        from pinnbio.problem.loading import problem_of

        spec = self.own_spec
        problem = problem_of(spec, self._bundled_table(spec, layout), layout)
        # A bundled table's other columns are there for its readers, so the run does not report them as left out.
        return replace(problem, account=replace(problem.account, left_out={}))

    def _bundled_table(self, spec: ModelSpec, layout: "Layout") -> "Table":
        from pinnbio.tasks.simulate import simulated_table

        if self.bundled_file:
            return layout.read(self.bundled_file, spec)
        return simulated_table(spec, self.simulate, layout)

    def problems(self) -> dict[str, "Problem"]:
        """Return the problems to compare. Each model reads the entries of `columns` that name something of its own."""
        from pinnbio.data.layout import names_in

        if self.data is None:
            raise InputError("task=compare needs a table of measurements. Add data=PATH.csv.")
        known = [name for spec in self.models.values() for name in names_in(spec)]
        unknown = [name for name in self.columns if name not in known]
        if unknown and self.models:
            name = unknown[0]
            raise InputError(f"columns.{name}: no model has anything called '{name}'. {suggest(name, known)}")

        problems = {}
        for name, spec in self.models.items():
            columns = {key: header for key, header in self.columns.items() if key in names_in(spec)}
            # As with a built-in model, observables that the table lacks are dropped.
            single = self.model_copy(update={"model": spec, "columns": columns, "bundled": name})
            problems[name] = single.problem()
        return problems
