"""A composed config, validated and turned into a problem with its settings."""

import json
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from hydra import compose, initialize_config_dir
from omegaconf import DictConfig, OmegaConf
from pydantic import Field, NonNegativeInt, model_validator

from pinnbio.cli import CONF
from pinnbio.cli.arguments import MOST_SHARDS, Arguments
from pinnbio.data.settings import TableSettings
from pinnbio.errors import InputError, suggest
from pinnbio.model.spec import ModelSpec, ParameterSpec
from pinnbio.schema import read_bytes, read_yaml
from pinnbio.settings import Settings
from pinnbio.tasks.settings import Design, Prediction, Sensitivity, Simulation

if TYPE_CHECKING:
    from pinnbio.problem.problem import Problem

# The methods that read the settings under a key. Every method reads the rest.
READERS = {
    "loss": {"paper"},
    "paper": {"paper"},
    "nn": {"nn"},
    "pinn": {"pinn"},
    "de": {"de"},
    "seeds.count": {"pinn", "paper", "nls", "nn"},
    "seeds.spread": {"pinn", "paper", "nls", "de"},
    **{f"seeds.{key}": {"pinn", "nls"} for key in ("widen", "patience", "effort")},
}


# The tasks that read the settings under a key. Every task reads the rest.
FITTING = {"fit", "compare", "predict", "design"}
TASK_READERS = {
    **{task: {task} for task in ("sensitivity", "predict", "design")},
    "models": {"compare"},
    "shards": {"fit"},
    "shard": {"fit"},
    "run": {"predict", "design"},
    **dict.fromkeys(["baselines", "lodo", "holdout", "intervals", "draws", "seeds.scan", "nn", "pinn", "de"], FITTING),
    **{key: FITTING | {"evaluate"} for key in ["starts", "until", "each"]},
    **{key: FITTING | {"solve"} for key in ["method", "loss", "paper"]},
    **{f"simulate.{key}": FITTING | {"simulate"} for key in ["noise", "sd", "groups", "subjects", "variation"]},
    "simulate.truth": FITTING | {"evaluate", "simulate", "solve"},
}
WITH_RUN = ("task", "run", "predict", "design", "data", "report", "experiment", "hydra")  # the rest are that run's own


class Config(Settings, TableSettings):
    task: Literal["fit", "evaluate", "predict", "compare", "design", "simulate", "solve", "sensitivity"] = "fit"
    model: ModelSpec | None = None
    models: dict[str, ModelSpec] = {}  # to compare
    bundled: str | None = None  # a built-in model's own data: a file's name, or "simulated"
    petab: str | None = None  # the problem file whose tables are the data
    run: str | None = None  # a finished fit's folder
    simulate: Simulation = Simulation()
    sensitivity: Sensitivity = Sensitivity()
    predict: Prediction = Prediction()
    design: Design = Design()
    report: bool = True
    shards: int = Field(default=1, ge=1, le=MOST_SHARDS)
    shard: NonNegativeInt | None = None  # the one that this job is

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
    def of(cls, composed: DictConfig, typed: Mapping[str, list[str]]) -> "Config":
        """`typed` has the keys that were overridden, each with its values across a sweep."""
        plain: Any = OmegaConf.to_container(composed, resolve=True)
        config = cls.parse(plain, "The settings")
        config._refuse_unread(typed)
        if config.shards > 1 and config.shard is None:
            raise InputError(f"Shards are launched from the command line. Type shards={config.shards} there.")
        # What the user typed beats what a built-in model brings for its simulation.
        truth, times = config.simulate.truth, config.simulate.times
        if config.task not in FITTING:
            moved = {key.split(".")[2] for key in typed if key.startswith("model.parameters.")}
            truth = {name: truth[name] for name in truth if name not in moved or f"simulate.truth.{name}" in typed}
        if "simulate.span" in typed and "simulate.times" not in typed:
            times = []
        return config.model_copy(
            update={"simulate": config.simulate.model_copy(update={"truth": truth, "times": times})}
        )

    def saved(self) -> dict[str, Any]:
        """What a run's config.yaml holds. Its model and its table are files beside it."""
        if self.run:
            paths = {key: str(Path(path).resolve()) for key in ("run", "data") if (path := getattr(self, key))}
            return self.model_dump(include={"task", self.task, "report"}, exclude_none=True) | paths
        models = {name: spec.model_dump(exclude_unset=True) for name, spec in self.models.items()}
        unread = {"model", "models", "bundled", "petab", "run", *({"predict", "design"} - {self.task})}
        unread |= {"shard", "shards"} if self.shard is None else set()
        return self.model_dump(exclude=unread) | ({"models": models} if models else {})

    @property
    def spec(self) -> ModelSpec:
        if self.model is None:
            raise InputError("There is no model. Add model=PATH.yaml, or the name of a built-in one.")
        return self.model

    @property
    def bundled_file(self) -> Path | None:
        return (
            CONF / "study" / Path(self.bundled).name
            if self.bundled not in (None, "simulated") and self.bundled
            else None
        )

    @property
    def own_spec(self) -> ModelSpec:
        """The model away from a user's table. A built-in one's initial values are known, unless they have a truth."""
        states = {
            name: state.model_copy(update={"initial": state.initial.model_copy(update={"fixed": True})})
            for name, state in self.spec.states.items()
            if self.bundled and isinstance(state.initial, ParameterSpec) and f"{name}_0" not in self.simulate.truth
        }
        return self.spec.model_copy(update={"states": self.spec.states | states})

    def _refuse_unread(self, typed: Mapping[str, list[str]]) -> None:
        methods = {*(self.methods if self.task in FITTING else [self.method]), *typed.get("method", [])}
        rules = [("task", TASK_READERS, {self.task, *typed.get("task", [])}), ("method", READERS, methods)]
        for key, (chooser, readers, chosen) in product(typed, rules):
            for section in readers:
                if f"{key}.".startswith(f"{section}.") and not readers[section] & chosen:
                    raise InputError(
                        f"'{key}' would change nothing: only {chooser}={' or '.join(sorted(readers[section]))} reads "
                        f"it, and this run uses {', '.join(sorted(chosen))}. Choose that {chooser}, or drop it."
                    )
            if key.startswith("simulate.") and self.task in FITTING and (self.data or self.bundled != "simulated"):
                raise InputError(f"'{key}' would change nothing: this run fits a table. Add task=simulate, or drop it.")
        for key in typed if self.run else ():
            if key.split(".")[0].split("/")[0] not in WITH_RUN or (key == "data" and self.task == "design"):
                raise InputError(f"'{key}' would change nothing: run= brings its own model and settings. Drop it.")
        if "draws" in typed and "bootstrap" not in (self.intervals, *typed.get("intervals", [])):
            raise InputError(
                "'draws' would change nothing: only intervals=bootstrap reads it. Choose that, or drop it."
            )
        if "seeds.spread" in typed and methods <= {"paper", "nn"} and self.paper.spread:
            raise InputError("'seeds.spread' would change nothing: this recipe has its own. Set paper.spread instead.")

    def problem(self) -> "Problem":
        from pinnbio.data.layout import Layout
        from pinnbio.problem.loading import problem_of

        layout = Layout.of(self)
        if self.petab is not None:
            from pinnbio.problem.petab.problem import table_of

            if self.data is not None:
                raise InputError("A PEtab problem brings its own measurements. Drop data=.")
            return problem_of(self.spec, table_of(Path(self.petab)), layout)
        if self.data is not None:
            table = layout.read(Path(self.data), self.spec)
            return problem_of(layout.present(self.spec, table) if self.bundled else self.spec, table, layout)
        if self.bundled is None:
            raise InputError("A model of your own needs a table of measurements. Add data=PATH.csv.")
        from pinnbio.tasks.simulate import simulated_table

        spec, file = self.own_spec, self.bundled_file
        table = layout.read(file, spec) if file else simulated_table(spec, self.simulate, layout)
        problem = problem_of(spec, table, layout)
        return replace(problem, account=replace(problem.account, left_out={}))  # its other columns are for readers

    def problems(self) -> dict[str, "Problem"]:
        """Those to compare. Each model reads the entries of `columns` that name something of its own."""
        from pinnbio.data.layout import names_in

        if self.data is None:
            raise InputError("task=compare needs a table of measurements. Add data=PATH.csv.")
        known = [name for spec in self.models.values() for name in names_in(spec)]
        for name in self.columns.keys() - set(known) if self.models else ():
            raise InputError(f"columns.{name}: no model has anything called '{name}'. {suggest(name, known)}")
        own = {
            name: {key: header for key, header in self.columns.items() if key in names_in(spec)}
            for name, spec in self.models.items()
        }
        return {
            name: self.model_copy(update={"model": spec, "columns": own[name], "bundled": name}).problem()
            for name, spec in self.models.items()
        }


def saved_config(folder: Path) -> Config:
    """A run's own, which names files only in its folder."""
    if not (folder / "config.yaml").exists():
        raise InputError(f"The run in '{folder}' stopped before it had saved its settings. Start it again.")
    given = read_yaml(folder / "config.yaml") | {"bundled": None, "petab": None}
    given |= {
        key: str(folder / Path(str(given[key])).name)
        for key in ("data", "starts")
        if given.get(key) and not given.get("run")
    }
    return Config.parse(
        given | {"model": read_yaml(folder / "model.yaml") if given.get("model") else None}, str(folder / "config.yaml")
    )


def identity(folder: Path) -> dict[str, Any]:
    """All that decides the numbers of the fit in this folder. Each file is there as its hash."""
    config = saved_config(folder)
    files = {
        key: sha256(read_bytes(Path(path))).hexdigest() for key in ("data", "starts") if (path := getattr(config, key))
    }
    return config.model_dump(mode="json", exclude={"shard", "device", "report"}) | files


def digest(identities: object) -> str:
    return sha256(json.dumps(identities).encode()).hexdigest()[:16]


def configure(*overrides: str) -> tuple["Problem", Config]:
    """The problem and the settings that the command line would run with these arguments."""
    arguments = Arguments(overrides)
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = Config.of(compose("config", arguments.overrides), arguments.values)
    return config.problem(), config
