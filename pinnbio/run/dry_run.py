"""What solving the model a few times shows to be wrong, before it is fitted."""

from dataclasses import replace

import numpy as np

from pinnbio.analysis.findings import Finding, Kind
from pinnbio.data.measurements import Measurements
from pinnbio.errors import InputError
from pinnbio.model.equations import TIME, Equations, free_symbols
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.sampler import Sampler
from pinnbio.problem.dosing import rests_at_zero
from pinnbio.problem.problem import Problem
from pinnbio.shapes import Flags

CLEAR_SHARE = 0.25  # of an observable's peak: a value that is plainly not 0
# Shifts of all search coordinates: tiny rates, at which nothing has decayed to 0, the starts, and a point beside them.
PROBES = (-12, 0, 0.3)
ROUGH = 1e-3  # the solver's tolerance where only an exact 0 matters


def _estimates_a_dose_time(search: Equations) -> bool:
    timings = free_symbols(part for jump in search.jumps for part in jump.timing)
    return bool(timings & set(search.parameters))


def check_doses(problem: Problem) -> None:
    """Refuse a schedule that cannot be followed. One that depends on a parameter may be right at other values."""
    search = problem.model.search
    data = problem.data
    if not search.jumps or _estimates_a_dose_time(search):
        return
    try:
        Sampler(problem, search, data.time, data.conditions).jumps(problem.searched.start)
    except SolverError as error:
        raise InputError(f"The doses cannot be given: {error}. Check them and their columns.") from None


def _always_zero(problem: Problem) -> Flags:
    """Return the measurements [R] at which the model is exactly 0, whether its parameters are small or large."""
    data = problem.data
    space = problem.searched
    search = problem.model.search
    zero = np.ones(len(data), dtype=bool)
    if _estimates_a_dose_time(search) or search.has_moving_jump:  # A jump may move to any later time.
        zero &= data.time == problem.model.initial_time
    sampler = Sampler(problem, search, *data.places)
    for shift in PROBES:
        if not zero.any():
            break
        try:
            zero &= data.pick(sampler.values(space.values(space.centre + shift), rtol=ROUGH)) == 0
        except SolverError:
            zero[:] = False
    return zero


def _clearly_not_zero(data: Measurements) -> Flags:
    peak = np.zeros(data.observable.max() + 1)
    np.maximum.at(peak, data.observable, np.abs(data.value))
    return (np.abs(data.value) > CLEAR_SHARE * peak[data.observable]) & (data.censoring >= 0)


def may_shrink_at_zero(problem: Problem) -> bool:
    """Tell whether the model has an estimated SD that follows the curve, such as a + b*conc.

    Where the curve must be 0, that could shrink the SD of an exact 0 without end, and so raise any fit's likelihood.
    """
    search = problem.model.search
    formulas = [search.outputs[place] for place in problem.model.sd_output.values()]
    return any(formula.has(TIME, *search.states) and formula.has(*search.parameters) for formula in formulas)


def without_impossible(problem: Problem, drops_zeros: bool) -> tuple[Problem, list[Finding]]:
    """Return what is left to fit, and findings, given that a model may be 0 before anything happens in it."""
    data = problem.data
    spec = problem.model.spec
    logged = np.array([observable.logged for observable in spec.observables.values()])[data.observable]
    cannot_be_zero = logged | (drops_zeros & (data.value == 0))
    needs_doses = not problem.table.options.first_rules and rests_at_zero(problem.model)
    if not (spec.doses or spec.records or cannot_be_zero.any() or needs_doses):
        return problem, []
    zero = _always_zero(problem)
    if not zero.any():
        return problem, []
    if zero.all():
        raise InputError(
            "The model is 0 at every measurement, whatever its parameters. Check the initial values, and that each "
            "dose comes before the samples and has its amount in every row of its experiment. If a column holds "
            "dose records, name it with columns.amt=HEADER."
        )
    unexplained = data[zero & _clearly_not_zero(data)]
    if unexplained and problem.account.origin and spec.initial_time is None:
        raise InputError(
            f"Times count from the first date, when the model is still 0, but the table has {unexplained.value[0]:g} "
            "then. Say when the experiment began, as in 'initial_time: 2024-03-01 08:00'."
        )
    findings = []
    if unexplained and spec.doses:
        findings.append(
            Finding(Kind.ZERO_AT_DOSE, details={"time": unexplained.time[0], "value": unexplained.value[0]})
        )
    impossible = zero & cannot_be_zero
    if impossible.any():
        findings.append(Finding(Kind.LEFT_OUT_AT_ZERO, details={"count": int(impossible.sum())}))
    return replace(problem, data=data[~impossible]), findings
