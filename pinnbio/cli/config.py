"""A composed config, validated and turned into a problem with its settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra import compose, initialize_config_dir
from omegaconf import DictConfig, OmegaConf
from pydantic import PositiveFloat, PositiveInt

from pinnbio.cli import CONF
from pinnbio.cli.arguments import Arguments
from pinnbio.errors import InputError
from pinnbio.problem.spec import ModelSpec
from pinnbio.schema import Schema
from pinnbio.settings import Settings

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


class Bundled(Schema):
    """A built-in model's own data: a file, or a noise-free simulation."""

    file: str | None = None
    truth: dict[str, float] = {}
    times: list[float] = []
    span: PositiveFloat = 1.0
    samples: PositiveInt = 2


class Config(Settings):
    model: ModelSpec
    data: str | None = None
    bundled: Bundled | None = None
    simulated: bool = False
    columns: dict[str, str] = {}
    replicates: str | None = None
    report: bool = True

    @classmethod
    def of(cls, composed: DictConfig, arguments: Arguments) -> "Config":
        plain: Any = OmegaConf.to_container(composed, resolve=True)
        config = cls.parse(plain, "The settings")
        config._refuse_unread(arguments.values)
        return config

    @property
    def is_simulated(self) -> bool:
        return self.simulated or (self.data is None and self.bundled is not None and self.bundled.file is None)

    def _refuse_unread(self, typed: Mapping[str, list[str]]) -> None:
        selected = {*self.methods, *typed.get("method", [])}
        for key in typed:
            for section, readers in READERS.items():
                if (key + ".").startswith(section + ".") and not readers & selected:
                    raise InputError(
                        f"'{key}' would change nothing: only method={' or '.join(sorted(readers))} reads it, and this "
                        f"run uses {', '.join(self.methods)}. Choose that method, or drop the setting."
                    )
        if "seeds.spread" in typed and selected <= {"paper", "nn"} and self.paper.spread:
            raise InputError("'seeds.spread' would change nothing: this recipe has its own. Set paper.spread instead.")

    def problem(self) -> "Problem":
        from pinnbio.cli.builtin import bundled_problem, own_table_problem
        from pinnbio.problem.measurements import Layout
        from pinnbio.problem.problem import Problem
        from pinnbio.problem.table import read_table

        layout = Layout(self.columns, self.replicates)
        if self.data is None:
            if self.bundled is None:
                raise InputError("A model of your own needs a table of measurements. Add data=PATH.csv.")
            return bundled_problem(self.model, self.bundled, layout, CONF / "study")
        table = read_table(Path(self.data), layout.wanted(self.model))
        return (own_table_problem if self.bundled else Problem.of)(self.model, table, layout)


def configure(*overrides: str) -> tuple["Problem", Settings]:
    """The problem and the settings that the command line would run with these arguments."""
    arguments = Arguments(overrides)
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = Config.of(compose("config", arguments.overrides), arguments)
    return config.problem(), config
