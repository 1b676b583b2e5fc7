"""All that is said of one answer's parameters: their limits, their other optima, and what holds them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations as pairs

import numpy as np

from pinnbio.model.equations import free_symbols
from pinnbio.ode.formulas import SolverError
from pinnbio.ode.integrate import compile_rates
from pinnbio.optimize.member import TIE, Member, refined
from pinnbio.optimize.search import is_heavy
from pinnbio.optimize.shooting import Shooting
from pinnbio.parallel import parallel_map
from pinnbio.settings import Settings
from pinnbio.shapes import Floats
from pinnbio.uncertainty import bootstrap
from pinnbio.uncertainty.combinations import combinations
from pinnbio.uncertainty.profile import Profile, Profiler
from pinnbio.uncertainty.quantities import Interval, Quantity, quantities
from pinnbio.uncertainty.wald import Wald

MOST_OPTIMA = 6
MOST_PROFILED = 200  # parameters, past which those of single levels get Wald's limits
MOST_SWAPPED = 4  # rate constants, among which every exchange of two is tried


@dataclass
class Assessment:
    wald: Wald
    quantities: list[Quantity]
    intervals: list[Interval]  # which cover the other optima too
    profiles: list[tuple[Quantity, int, Profile]] = field(default_factory=list)  # each with its optimum's number
    others: list[Member] = field(default_factory=list)  # separate optima that the data do not reject
    combinations: list[tuple[list[str], list[str]]] = field(default_factory=list)
    better: Floats | None = None  # coordinates at which a profile found a better fit


def _wald_limits(wald: Wald, quantity: Quantity) -> Interval | None:
    """None where they would be too wide to be linear."""
    value, gradient = quantity.at(wald.parameters)
    reach, space = wald.freedom(gradient).quantile * float(wald.se(gradient, np.array(0.0))), quantity.space
    if not space.signed[0] and reach > value:
        return None
    low, high = value - reach, value + reach
    return Interval(low if low > space.low[0] else np.nan, high if high < space.high[0] else np.nan)


def _limits(
    wald: Wald, wanted: Sequence[Quantity], settings: Settings, above: float | None, seek: bool = False
) -> list[Profile]:
    """`above` is how far another optimum lies above the answer's. Those share as much effort as the answer gets."""
    if not wald.available:
        return [Profile(Interval()) for _ in wanted]
    if settings.intervals == "bootstrap":
        sample = bootstrap.draws(wald, settings.draws, settings.seeds.first)
        return [Profile(bootstrap.percentiles(wald, one, sample)) for one in wanted]
    many, effort = (
        len(wald.parameters) > MOST_PROFILED,
        settings.seeds.effort / (4 * len(wanted) or 1) / (1 if above is None else MOST_OPTIMA),
    )
    linear = [
        _wald_limits(wald, one) if settings.intervals == "wald" or (many and "[" in one.name) else None
        for one in wanted
    ]
    rest = [one for one, found in zip(wanted, linear, strict=True) if found is None]
    prepare = partial(compile_rates, wald.problem.model.search)
    profiles = []
    for profile in (
        parallel_map(Profiler(wald, above or 0.0, seek, effort), rest, prepare, is_heavy(wald.problem)) if rest else ()
    ):
        if profile.better is not None:
            return [profile] * len(wanted)
        profiles.append(profile)
    return [profiles.pop(0) if found is None else Profile(found) for found in linear]


def exchanges(best: Member) -> Iterator[Member]:
    """Descents from the optimum with two rate constants exchanged, since a chain of steps looks alike in any order."""
    problem, search = best.problem, best.problem.model.search
    entries = [value for (_, j), value in search.rate_jacobian.items() if j < len(search.states)]
    if best.parameters is None or free_symbols(entries) & set(search.states) or problem.model.spec.uses("per"):
        return
    rates = {entry for (i, j), value in search.rate_jacobian.items() if i == j for entry in value.free_symbols}
    places = [place for place, symbol in zip(problem.model.searched, search.parameters, strict=True) if symbol in rates]
    for pair in pairs(places, 2) if len(places) <= MOST_SWAPPED else ():
        values = best.parameters.copy()
        values[list(pair)] = values[list(pair[::-1])]
        if ((values > problem.space.low) & (values < problem.space.high))[list(pair)].all():
            shooting = Shooting(problem, best.value + 2 * TIE)
            with suppress(SolverError):
                yield refined(
                    Member(problem, best.seed),
                    shooting,
                    shooting.around(problem.coordinates(values), np.searchsorted(problem.model.searched, pair)),
                )


def _is_separate(found: Assessment, best: Member, member: Member) -> bool:
    """Whether it lies outside the limits so far, or fits equally well and plainly in a hollow of its own."""
    assert member.parameters is not None
    if any(
        limits.excludes(one.at(member.parameters)[0])
        for one, limits in zip(found.quantities, found.intervals, strict=True)
    ):
        return True
    known = [member.problem.coordinates(one.parameters) for one in (best, *found.others) if one.parameters is not None]
    gaps = np.array(known) - member.problem.coordinates(member.parameters)
    sharp = all(limits.verdict == "identified" for limits in found.intervals)
    return bool(
        sharp
        and member.value < best.value + TIE
        and np.abs(gaps * member.problem.model.named[member.problem.model.searched]).max(axis=1).min() > 0.1
        and np.linalg.norm(found.wald.point.root @ gaps[0]) > 1
    )


def _cover(found: Assessment, member: Member, above: float, settings: Settings) -> None:
    """Extend the limits over another optimum. In a costly model, only those that it lies beyond."""
    assert member.parameters is not None
    known = zip(found.quantities, found.intervals, strict=True)
    wanted = [
        one for one, limits in known if limits.excludes(one.at(member.parameters)[0]) or not is_heavy(member.problem)
    ]
    for quantity, profile in zip(
        wanted, _limits(Wald(member.problem, member.parameters), wanted, settings, above), strict=True
    ):
        found.intervals[found.quantities.index(quantity)] |= profile.interval
        found.profiles.append((quantity, len(found.others) + 1, profile))
    found.others.append(member)


def assess(wald: Wald, best: Member, rivals: Sequence[Member], settings: Settings, seek: bool) -> Assessment:
    """`wald` is at the optimum `best`. The `rivals` are other accepted members.

    With `seek`, the work stops as soon as a profile finds a better fit.
    """
    wanted = quantities(wald.problem)
    profiles = _limits(wald, wanted, settings, None, seek)
    found = Assessment(wald, wanted, [profile.interval for profile in profiles])
    found.better = next((profile.better for profile in profiles if profile.better is not None), None)
    if found.better is not None:
        return found
    found.profiles = [(one, 0, profile) for one, profile in zip(wanted, profiles, strict=True)]
    margin = wald.freedom().threshold / 2 if settings.intervals == "profile" else TIE
    for member in sorted(rivals, key=lambda member: member.value) if wald.available else ():
        if member.value < best.value + margin and len(found.others) < MOST_OPTIMA and _is_separate(found, best, member):
            with suppress(SolverError):
                _cover(found, member, max(member.value - best.value, 0), settings)
    level = [wald.problem.all_parameters(q) for profile in profiles for _, rise, q in profile.path if rise < 1e-3]
    identified = {
        one.name for one, limits in zip(wanted, found.intervals, strict=True) if limits.verdict == "identified"
    }
    sets = combinations(wald, np.array([wald.parameters, *level]))
    found.combinations = [(names, formulas) for names, formulas in sets if not identified.intersection(names)]
    return found
