"""Naming what the data do determine of parameters that they do not determine one by one."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components

from pinnbio.shapes import Floats, Ints
from pinnbio.uncertainty.wald import Wald

INVOLVED = 1e-3  # of a direction's length, for a parameter to be part of it
LARGEST_DENOMINATOR = 4  # of a power or a weight that is simple enough to name
NEAR_FRACTION = 0.01  # the gap from which a weight is no longer taken for a simple fraction
STEADY = 0.01  # of its size, plus a tenth of its standard error: how far a determined formula may move along a valley
ROUNDING = 1e-6  # a singular value of normalised directions that counts as 0
INDEPENDENT = 1e-4  # and one from which a further formula adds something to those already named


def _echelon(rows: Floats) -> Floats:
    """Return rows of the same span, each with a leading 1 that the others lack, by Gauss-Jordan elimination."""
    rows = rows.copy()
    column = 0
    for rank in range(len(rows)):
        while column < rows.shape[1] - 1 and np.abs(rows[rank:, column]).max() < INVOLVED:
            column += 1
        pivot = rank + int(np.abs(rows[rank:, column]).argmax())
        rows[[rank, pivot]] = rows[[pivot, rank]]
        rows[rank] /= rows[rank, column]
        others = np.arange(len(rows)) != rank
        rows[others] -= np.outer(rows[others, column], rows[rank])
    return rows


def _simple(row: Floats) -> Floats | None:
    """Return the row in small fractions, if it is close to them and joins two parameters or more."""
    rounded = np.array([float(Fraction(value).limit_denominator(LARGEST_DENOMINATOR)) for value in row])
    if np.abs(rounded - row).max() < NEAR_FRACTION and np.count_nonzero(rounded) > 1:
        return rounded
    return None


def _product(names: Sequence[str], powers: Floats) -> str:
    numerator: list[str] = []
    denominator: list[str] = []
    for name, power in zip(names, powers.tolist(), strict=True):
        if power:
            factor = name if abs(power) == 1 else f"{name}^{abs(power):.3g}"
            if power > 0:
                numerator.append(factor)
            else:
                denominator.append(factor)
    return "/".join(["*".join(numerator), *denominator])


def _sum(names: Sequence[str], weights: Floats) -> str:
    terms = []
    for name, weight in zip(names, weights.tolist(), strict=True):
        if weight:
            term = name if abs(weight) == 1 else f"{abs(weight):.3g}*{name}"
            terms.append(f"- {term}" if weight < 0 else f"+ {term}")
    return " ".join(terms).removeprefix("+ ")


def _is_determined(wald: Wald, gradient: Floats, size: float, changes: Floats) -> bool:
    """Return whether a formula is known to within its size, and makes only small `changes` along the valley."""
    se = float(wald.se(gradient, np.array(0.0)))
    return bool((np.abs(changes) <= STEADY * size + np.nan_to_num(se) / 10).all()) and not se > size


def _named(wald: Wald, places: Ints, null: Floats, elsewhere: Floats) -> Iterator[str]:
    """Yield products of powers, or else sums, that stay the same along `null` and at the valley's other points."""
    every_name = list(wald.problem.model.parameters)
    names = [every_name[place] for place in places]
    values = wald.parameters[places]
    named = np.empty((0, len(places)))  # the gradients of the formulas so far, by the parameters' logarithms
    forms = [True, False] if (values > 0).all() else [False]  # Only positive values have products of powers.
    for is_product in forms:
        directions = null / values[:, None] if is_product else null
        invariants = null_space((directions / np.linalg.norm(directions, axis=0)).T, ROUNDING).T
        for weights in map(_simple, _echelon(invariants)):
            if weights is None:
                continue
            gradient = np.zeros(len(wald.parameters))
            gradient[places] = weights / values if is_product else weights
            with np.errstate(all="ignore"):
                moves = np.log(elsewhere[:, places] / values) if is_product else elsewhere[:, places] - values
            size = 1.0 if is_product else abs(float(values @ weights))
            extended = np.vstack([named, gradient[places] * values])
            is_new = np.linalg.matrix_rank(extended, INDEPENDENT * np.abs(extended).max()) > len(named)
            if is_new and _is_determined(wald, gradient, size, moves @ weights):
                named = extended
                yield _product(names, weights) if is_product else _sum(names, weights)


def combinations(wald: Wald, elsewhere: Floats) -> list[tuple[list[str], list[str]]]:
    """Return each set of parameters that can make up for each other, with the formulas of them that are determined.

    `elsewhere` [N, P] are other values that fit as well.
    """
    model = wald.problem.model
    names = list(model.parameters)
    size = np.where(wald.parameters != 0, np.abs(wald.parameters), wald.problem.space.unit)
    null, _ = np.linalg.qr(wald.null / size[:, None])
    linked = np.abs(null @ null.T) > INVOLVED
    count, label = connected_components(linked & model.named, directed=False)
    sets = []
    for number in range(count):
        places = np.flatnonzero(label == number)
        basis, singular, _ = np.linalg.svd(null[places], full_matrices=False)
        rank = int(np.round(singular).sum())  # A direction lies either among these parameters or among others.
        if 0 < rank < len(places):
            formulas = _named(wald, places, basis[:, :rank] * size[places, None], elsewhere)
            sets.append(([names[place] for place in places], list(formulas)))
    return sets
