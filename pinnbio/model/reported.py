"""What a fit reports besides its parameters: definitions, and summaries of its curves."""

from dataclasses import dataclass

from sympy import Expr, Symbol

from pinnbio.model.entries import SummarySpec
from pinnbio.model.equations import Equations, free_symbols
from pinnbio.model.primitives import switch
from pinnbio.shapes import Floats

# A definition with more values than this is a covariate's effect or a curve. Their limits would outlast the fit.
MOST_VALUES = 200


@dataclass(frozen=True)
class Instance:
    """Where a definition or a summary takes one of its values."""

    name: str  # in the model file
    conditions: Floats  # [C] of an experiment in which it has this value
    level: str  # its labels of the `per` columns, by which contrasts compare it
    family: str  # its reported name without those labels


@dataclass(frozen=True)
class Derived(Instance):
    """One value of a definition."""

    formula: Expr


@dataclass(frozen=True)
class Summarised(Instance):
    """One value of a summary. The only output of `equations` is its curve, less the `level` of a `time_of`."""

    spec: SummarySpec
    equations: Equations


def is_estimate(definition: Expr, full: Equations) -> bool:
    """Return whether a definition is a number that the parameters decide in each experiment, and a new one."""
    conditions = set(full.conditions).difference(full.input_symbols)
    others = definition.free_symbols - conditions
    if not others or not others <= set(full.parameters):
        return False
    return not (isinstance(definition, switch) and _only_picks(definition, conditions))


def _only_picks(value: Expr, conditions: set[Symbol]) -> bool:
    """Return whether the conditions only choose among parameters and numbers, as PEtab's condition tables do."""
    if isinstance(value, switch):
        gap, *branches = value.args
        return gap.free_symbols <= conditions and all(_only_picks(branch, conditions) for branch in branches)
    return bool(value.is_Atom)


def symbols_behind(equations: Equations) -> set[Symbol]:
    """Return the parameters and conditions that can move a system's outputs."""
    behind = equations.upstream(equations.outputs)
    has_dose_records = any(jump.route for jump in equations.jumps)
    if has_dose_records or behind.intersection(equations.input_symbols):
        return behind | set(equations.conditions)  # each experiment has its own records and samples
    return behind | free_symbols(equations.pre_equilibration[:1]) | _while_equilibrating(equations, behind)


def _while_equilibrating(equations: Equations, behind: set[Symbol]) -> set[Symbol]:
    pairs = zip(equations.conditions, equations.pre_equilibration[1:], strict=False)
    return free_symbols(value for condition, value in pairs if condition in behind)
