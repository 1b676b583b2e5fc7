"""The methods. Each fits every seed to every problem that it is given, and returns the members in that order."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from pinnbio.methods.member import Advance, Member
from pinnbio.problem.problem import Problem
from pinnbio.settings import Settings


@dataclass(frozen=True)
class Method:
    name: str
    solved: bool  # its curves are the solver's, and its answer is its best member; otherwise members are averaged
    gated: bool = True

    def fit(self, problems: Sequence[Problem], settings: Settings, advance: Advance) -> list[Member]:
        members: list[Member] = import_module(f"{__name__}.{self.name}").fit(problems, settings, advance)
        return members


METHODS = {
    method.name: method
    for method in (
        Method("pinn", solved=True),
        Method("nls", solved=True),
        Method("de", solved=True),
        Method("paper", solved=False),
        Method("nn", solved=False, gated=False),
    )
}
