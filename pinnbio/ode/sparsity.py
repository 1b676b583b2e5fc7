"""Which entries the LU factors of a model's Jacobian have. That is worked out once, and the kernels fill them in."""

from collections.abc import Iterator, Mapping

import numpy as np

from pinnbio.ode.kernels.structs import Pattern


def _members(bits: int) -> Iterator[int]:
    """Yield the places of the bits that are set."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _eliminate(rows: list[int], columns: list[int]) -> list[int]:
    """Return the order of the diagonal pivots by Markowitz's rule (1957), and add the entries that it fills in.

    Each row and column is the set of its entries, as the bits of one number.
    """
    remaining = (1 << len(rows)) - 1
    order = []

    def fill_in(state: int) -> int:
        return ((rows[state] & remaining).bit_count() - 1) * ((columns[state] & remaining).bit_count() - 1)

    while remaining:
        pivot = min(_members(remaining), key=fill_in)
        order.append(pivot)
        remaining ^= 1 << pivot
        for row in _members(columns[pivot] & remaining):
            rows[row] |= rows[pivot] & remaining
        for column in _members(rows[pivot] & remaining):
            columns[column] |= columns[pivot] & remaining
    return order


def pattern_of(states: int, sources: Mapping[tuple[int, int], int], zero: int) -> Pattern:
    """Return the pattern, given where the Jacobian's function writes each of its entries, and where it writes a 0."""
    rows = [1 << state for state in range(states)]
    columns = rows.copy()
    for row, column in sources:
        rows[row] |= 1 << column
        columns[column] |= 1 << row
    order = _eliminate(rows, columns)
    rank = {state: place for place, state in enumerate(order)}
    entries = [(row, column) for row in order for column in sorted(_members(rows[row]), key=rank.__getitem__)]
    diagonal = np.empty(states, dtype=np.int64)
    diagonal[order] = [place for place, (row, column) in enumerate(entries) if row == column]
    lengths = np.array([rows[row].bit_count() for row in order], dtype=np.int64)
    row_end = np.empty(states, dtype=np.int64)
    row_end[order] = lengths.cumsum()
    row_start = np.empty(states, dtype=np.int64)
    row_start[order] = lengths.cumsum() - lengths
    return Pattern(
        entries=len(entries),
        order=np.array(order, dtype=np.int64),
        row_start=row_start,
        diagonal=diagonal,
        row_end=row_end,
        column=np.array([column for _, column in entries], dtype=np.int64),
        source=np.array([sources.get(entry, zero) for entry in entries], dtype=np.int64),
    )
