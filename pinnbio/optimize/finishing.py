"""The last digits of a search's best fits.

While a search goes on, a costly or slow descent is taken only as far as is needed to rank it. Most such optima are
later beaten, and each tenfold of accuracy nearly doubles the cost of a solve.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pinnbio.optimize.descent import FINE, Fits, descend
from pinnbio.optimize.member import TIE, Member, Polished, best_of
from pinnbio.optimize.objective import Objective
from pinnbio.optimize.spikes import without_spike
from pinnbio.problem.problem import Problem

SAME_OPTIMUM = 0.01  # in every coordinate: ends of descents that are this close would be polished to one
NO_EFFECT = 1e-2  # in standard errors: what a factor of e in an idle parameter does to the fit
MAY_BE_BEST = TIE / 4  # in log-likelihood: more than a ranked optimum still has to gain
MOST_OPTIMA = 4  # that are polished at once. More than these are no separate optima, but points along one valley.
NEARLY_FINE = replace(FINE, rtol=1e-7, gain=1e-5, solves=30)
POLISH = replace(FINE, ends_in_valleys=True)
# In a very stiff model, rounding can make a solve at the full tolerance a hundred times as dear as just short of it.
# So past this much work in one solve, the full tolerance takes only the last steps. So it does in a valley, where no
# further digit means anything.
DEAR = 100_000
LAST_STEPS = replace(FINE, solves=4)


def outcome_of(objective: Objective, fits: Fits, row: int) -> dict[str, Any]:
    """Return the fields of the members that end where this row does."""
    if not np.isfinite(fits.value[row]):
        detail = str(objective.sampler.error(fits.failure[row]))
        return {"status": "diverged", "detail": detail, "parameters": None, "score": None, "value": np.inf}
    curvature = fits.curvature[row]
    return {
        "status": "ok",
        "parameters": objective.problem.all_parameters(fits.q[row]),
        "score": objective.score_of(fits, row),
        "value": float(fits.value[row]),
        "idle": bool(curvature.diagonal().min(initial=np.inf) < NO_EFFECT**2),
        "is_in_a_valley": bool(np.linalg.eigvalsh(curvature).min(initial=np.inf) / 2 < TIE),
    }


def _unfinished_optima(members: Sequence[Member]) -> list[list[int]]:
    """Return the places of the members at each unpolished optimum that may be the best, with the lowest first."""
    limit = best_of(members).value + MAY_BE_BEST
    waiting = [place for place, member in enumerate(members) if not member.is_polished and member.value < limit]
    if not waiting:
        return []
    places = np.array(sorted(waiting, key=lambda place: members[place].value))
    q = members[0].problem.coordinates(np.array([members[place].parameters for place in places]))
    optima: list[list[int]] = []
    while len(places) and len(optima) < MOST_OPTIMA:
        is_same = np.abs(q - q[0]).max(axis=1, initial=0) < SAME_OPTIMUM
        optima.append(places[is_same].tolist())
        places = places[~is_same]
        q = q[~is_same]
    return optima


def _polished(members: Sequence[Member]) -> list[dict[str, Any]]:
    """Return the fields that change as each of these members is polished. They have equally many coordinates."""
    objectives = [Objective(member.problem) for member in members]
    q = np.array([member.problem.coordinates(np.asarray(member.parameters)) for member in members])
    near = descend(objectives, q, NEARLY_FINE, owner=np.arange(len(members)))
    is_brief = near.work > DEAR * near.solves
    is_brief |= np.array([member.is_in_a_valley for member in members])
    changes: list[dict[str, Any]] = [{} for _ in members]
    for rows, precision in ((np.flatnonzero(~is_brief), POLISH), (np.flatnonzero(is_brief), LAST_STEPS)):
        if not len(rows):
            continue
        fits = descend(objectives, near.q[rows], precision, owner=rows, keep_predictions=True)
        for place, row in enumerate(rows.tolist()):
            changes[row] = outcome_of(objectives[row], fits, place)
    return changes


def _key(member: Member) -> tuple[Problem, bytes]:
    return member.problem, np.asarray(member.parameters).tobytes()


def _polish_best(searches: Sequence[list[Member]], known: Polished) -> None:
    """Replace the members of each search that may be its best by polished ones."""
    optima = [(members, places) for members in searches for places in _unfinished_optima(members)]
    by_size: dict[int, list[Member]] = {}
    for members, places in optima:
        lowest = members[places[0]]
        if _key(lowest) not in known:
            by_size.setdefault(len(lowest.problem.model.searched), []).append(lowest)
    for batch in by_size.values():
        known.update(zip(map(_key, batch), _polished(batch), strict=True))
    for members, places in optima:
        changes = known[_key(members[places[0]])]
        for place in places:
            members[place] = replace(members[place], is_polished=True, **changes)


def finished(searches: Sequence[Sequence[Member]], known: Polished | None = None) -> list[list[Member]]:
    """Return the members of each problem's search, with the best ones at the full tolerance and off any spike.

    `known` keeps what polishing has found, for another method whose members end at the very same points.
    """
    known = {} if known is None else known
    results = [list(members) for members in searches]
    unfinished = results
    while unfinished:
        _polish_best(unfinished, known)
        # A value that was low only by the solver's error has now risen, and another may have become the best.
        unfinished = [members for members in unfinished if not best_of(members).is_polished]
    return [without_spike(members) for members in results]
