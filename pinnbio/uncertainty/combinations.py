"""Naming what the data do determine of parameters that they do not determine one by one."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components

from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.wald import Wald

INVOLVED = 1e-3  # of a direction's length, for a parameter to be part of it


def _echelon(rows: Floats) -> Floats:
    """The same span of rows, each with a leading 1 that the others lack."""
    rows, column = rows.copy(), 0
    for rank in range(len(rows)):
        while column < rows.shape[1] - 1 and np.abs(rows[rank:, column]).max() < INVOLVED:
            column += 1
        best = rank + int(np.abs(rows[rank:, column]).argmax())
        rows[[rank, best]] = rows[[best, rank]]
        rows[rank] /= rows[rank, column]
        rows -= np.outer(rows[:, column] * (np.arange(len(rows)) != rank), rows[rank])
    return rows


def _simple(row: Floats) -> Floats | None:
    """The row in small fractions, if it is close to them."""
    rounded = np.array([float(Fraction(value).limit_denominator(4)) for value in row])
    return rounded if np.abs(rounded - row).max() < 0.01 else None


def _product(names: Sequence[str], powers: Floats) -> str:
    def factors(sign: int) -> list[str]:
        return [
            name + f"^{sign * power:.3g}" * (sign * power != 1)
            for name, power in zip(names, powers.tolist(), strict=True)
            if sign * power > 0
        ]

    return "/".join(["*".join(factors(1)), *factors(-1)])


def _sum(names: Sequence[str], weights: Floats) -> str:
    terms = [
        f"{'-' if w < 0 else '+'} {f'{abs(w):.3g}*' * (abs(w) != 1)}{name}"
        for name, w in zip(names, weights.tolist(), strict=True)
        if w
    ]
    return " ".join(terms).removeprefix("+ ")


def _named(wald: Wald, places: Ints, null: Floats, elsewhere: Floats) -> Iterator[str]:
    """Products of powers, or else sums, that stay the same along `null`, here and at the other points of the valley."""
    names, values = [list(wald.problem.model.parameters)[place] for place in places], wald.parameters[places]
    found = np.empty((0, len(places)))
    for logged in (True, False) if (values > 0).all() else (False,):
        directions = null / values[:, None] if logged else null
        for row in _echelon(null_space((directions / np.linalg.norm(directions, axis=0)).T, 1e-6).T):
            if (weights := _simple(row)) is None or np.count_nonzero(weights) < 2:
                continue
            gradient = np.zeros(len(wald.parameters))
            gradient[places] = weights / values if logged else weights
            with np.errstate(all="ignore"):
                moved = (np.log(elsewhere[:, places] / values) if logged else elsewhere[:, places] - values) @ weights
                size, se = 1 if logged else np.abs(values @ weights), wald.se(gradient, np.array(0.0))
            known = np.vstack([found, gradient[places] * values])
            steady = (np.abs(moved) <= 0.01 * size + 0.1 * np.nan_to_num(se)).all() and not se > size
            if steady and np.linalg.matrix_rank(known, 1e-4 * np.abs(known).max()) > len(found):
                found = known
                yield _product(names, weights) if logged else _sum(names, weights)


def combinations(wald: Wald, elsewhere: Floats) -> list[tuple[list[str], list[str]]]:
    """Each set of parameters that can make up for each other, with the formulas of them that could be named.

    `elsewhere` [N, P] are other values that fit as well.
    """
    size = np.where(wald.parameters != 0, np.abs(wald.parameters), wald.problem.space.unit)
    if not wald.null.shape[1]:
        return []
    null = np.linalg.qr(wald.null / size[:, None])[0]
    linked, names, sets = np.abs(null @ null.T) > INVOLVED, list(wald.problem.model.parameters), []
    count, label = connected_components(linked & wald.problem.model.named, directed=False)
    for places in (np.flatnonzero(label == one) for one in range(count)):
        basis, singular, _ = np.linalg.svd(null[places], full_matrices=False)
        if len(places) > 1 and 0 < (rank := int((singular > 0.5).sum())) < len(places):
            own = basis[:, :rank] * size[places, None]
            sets.append(([names[place] for place in places], list(_named(wald, places, own, elsewhere))))
    return sets
