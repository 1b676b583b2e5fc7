"""Which states can fall to almost nothing and grow back by themselves, as an infection does after a therapy."""

from collections.abc import Mapping, Sequence

from pinnbio.ode.graph import Graph, Node


def _in_loops(count: int, entries: Sequence[tuple[int, int]]) -> set[int]:
    """Return the states that feed themselves by way of others, by Warshall's algorithm on sets of bits."""
    fed_by = [0] * count
    for state, feeder in entries:
        if state != feeder:
            fed_by[state] |= 1 << feeder
    for between in range(count):
        for state in range(count):
            if fed_by[state] >> between & 1:
                fed_by[state] |= fed_by[between]
    return {state for state in range(count) if fed_by[state] >> state & 1}


def can_regrow(
    graph: Graph, states: Sequence[Node], rates: Sequence[Node], jacobian: Mapping[tuple[int, int], Node]
) -> list[bool]:
    """Tell for each state whether it can amplify its own smallest values.

    It can if it is in a loop or its own rate of decay varies, and if it belongs to a set of states that stays at 0 once
    it is there. Any other state has a source, beside which its smallest values do not count.
    """
    amplifying = _in_loops(len(states), list(jacobian))
    amplifying |= {state for (state, feeder), entry in jacobian.items() if state == feeder and graph.varying[entry]}
    vanishing = set(range(len(states)))
    while amplifying & vanishing:
        at_zero = graph.replaced(rates, {states[state]: graph.zero for state in vanishing})
        with_source = {state for state in vanishing if at_zero[state] != graph.zero}
        if not with_source:
            break
        vanishing -= with_source
    return [state in amplifying and state in vanishing for state in range(len(states))]
