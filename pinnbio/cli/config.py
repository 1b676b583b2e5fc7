"""A composed config, validated and turned into a problem with its settings."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from hydra import compose, initialize_config_dir
from omegaconf import DictConfig, OmegaConf
from pydantic import BeforeValidator

from pinnbio.cli import CONF
from pinnbio.cli.arguments import Arguments
from pinnbio.errors import InputError
from pinnbio.problem.spec import ModelSpec, ParameterSpec
from pinnbio.settings import Settings
from pinnbio.tasks.plan import Sensitivity, Simulation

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
}


# The tasks that read the settings under a key. Every task reads the rest.
TASK_READERS = {
    "sensitivity": {"sensitivity"},
    **{key: {"fit"} for key in ["baselines", "lodo", "holdout", "starts", "until", "intervals", "each", "seeds.scan"]},
    **{key: {"fit", "solve"} for key in ["method", "loss", "paper"]},
    **{key: {"fit"} for key in ["nn", "pinn", "de"]},
    **{f"simulate.{key}": {"fit", "simulate"} for key in ["noise", "sd", "groups", "subjects", "variation"]},
    "simulate.truth": {"fit", "simulate", "solve"},
}
Labels = Annotated[list[str], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]


class Config(Settings):
    task: Literal["fit", "simulate", "solve", "sensitivity"] = "fit"
    model: ModelSpec
    data: str | None = None
    bundled: str | None = None  # a built-in model's own data: a file's name, or "simulated"
    columns: dict[str, str] = {}
    replicates: str | None = None
    each: Labels = []
    select: dict[str, Labels] = {}
    simulate: Simulation = Simulation()
    sensitivity: Sensitivity = Sensitivity()
    report: bool = True

    @classmethod
    def of(cls, composed: DictConfig, typed: Mapping[str, list[str]]) -> "Config":
        """`typed` has the keys that were overridden, each with its values across a sweep."""
        plain: Any = OmegaConf.to_container(composed, resolve=True)
        config = cls.parse(plain, "The settings")
        config._refuse_unread(typed)
        # What the user typed beats what a built-in model brings for its simulation.
        truth, times = config.simulate.truth, config.simulate.times
        if config.task != "fit":
            moved = {key.split(".")[2] for key in typed if key.startswith("model.parameters.")}
            truth = {name: truth[name] for name in truth if name not in moved or f"simulate.truth.{name}" in typed}
        if "simulate.span" in typed and "simulate.times" not in typed:
            times = []
        return config.model_copy(
            update={"simulate": config.simulate.model_copy(update={"truth": truth, "times": times})}
        )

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
            for name, state in self.model.states.items()
            if self.bundled and isinstance(state.initial, ParameterSpec) and f"{name}_0" not in self.simulate.truth
        }
        return self.model.model_copy(update={"states": self.model.states | states})

    def _refuse_unread(self, typed: Mapping[str, list[str]]) -> None:
        methods = {*(self.methods if self.task == "fit" else [self.method]), *typed.get("method", [])}
        rules = [("task", TASK_READERS, {self.task, *typed.get("task", [])}), ("method", READERS, methods)]
        for key, (chooser, readers, chosen) in product(typed, rules):
            for section in readers:
                if f"{key}.".startswith(f"{section}.") and not readers[section] & chosen:
                    raise InputError(
                        f"'{key}' would change nothing: only {chooser}={' or '.join(sorted(readers[section]))} reads "
                        f"it, and this run uses {', '.join(sorted(chosen))}. Choose that {chooser}, or drop it."
                    )
            if key.startswith("simulate.") and self.task == "fit" and (self.data or self.bundled != "simulated"):
                raise InputError(f"'{key}' would change nothing: this run fits a table. Add task=simulate, or drop it.")
        if "seeds.spread" in typed and methods <= {"paper", "nn"} and self.paper.spread:
            raise InputError("'seeds.spread' would change nothing: this recipe has its own. Set paper.spread instead.")

    def problem(self) -> "Problem":
        from pinnbio.cli.builtin import own_table_problem, simulated_table
        from pinnbio.problem.measurements import Layout
        from pinnbio.problem.problem import Problem
        from pinnbio.problem.table import read_table

        layout = Layout(self.columns, self.replicates, self.each, self.select)
        if self.data is not None:
            table = read_table(Path(self.data), layout.wanted(self.model))
            return (own_table_problem if self.bundled else Problem.of)(self.model, table, layout)
        if self.bundled is None:
            raise InputError("A model of your own needs a table of measurements. Add data=PATH.csv.")
        spec, file = self.own_spec, self.bundled_file
        table = read_table(file, layout.wanted(spec)) if file else simulated_table(spec, self.simulate, layout)
        return replace(Problem.of(spec, table, layout), left_out={})  # its other columns are for readers


def configure(*overrides: str) -> tuple["Problem", Settings]:
    """The problem and the settings that the command line would run with these arguments."""
    arguments = Arguments(overrides)
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = Config.of(compose("config", arguments.overrides), arguments.values)
    return config.problem(), config
