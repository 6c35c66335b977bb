"""Keep a circuit's blocks sound in compiled code, where their `admits` cannot be called."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....blocks import Block
from ....blocks.arrays import Array
from ....blocks.compiling import imaginary_unit
from ....blocks.linear.history import AllPole, is_stable
from ....graphs.derivatives.tangents import Unknown
from ....graphs.engine.circuit import Circuit

_STABLE, _ORDERED = range(2)
_ZERO = -1
_HALVINGS = 10


def places_of(circuit: Circuit, unknowns: Sequence[Unknown]) -> Array:
    """For each unknown, its place among the circuit's parameters, and whether it is the imaginary part."""
    return np.array([(circuit.parameter_spans[it.node].start + it.entry, it.direction == 1j) for it in unknowns], int)


def rules_of(circuit: Circuit, unknowns: Sequence[Unknown]) -> Array:
    """Rows of (kind, i, j, first, last): P[i:j] is a stable denominator, or P[i] < P[j].

    The unknowns from `first` to `last` − 1 are those of the block that the rule is about.
    """
    rules, owners = [], np.array([unknown.node for unknown in unknowns])
    for node in np.unique(owners):
        block, span = circuit.nodes[node].block, circuit.parameter_spans[node]
        own = np.searchsorted(owners, (node, node + 1))
        if not block.admits(block.packed):
            continue
        if isinstance(block, AllPole):
            rules.append((_STABLE, span.start, span.stop, *own))
        elif type(block).admits is not Block.admits:
            pairs = ([i if i == _ZERO else span.start + i for i in pair] for pair in _orderings(block))
            rules += [(_ORDERED, *pair, *own) for pair in pairs]
    return np.array(rules, int).reshape(-1, 5)


def _orderings(block: Block) -> Iterator[tuple[int, int]]:
    """The pairs (i, j) for which the block wants p[i] < p[j], found by trying each side of a neighbour, or of 0."""
    p, count = block.packed, len(block.parameter_values())
    for j in range(count):
        for i in {j - 1, _ZERO}:
            edge = 0.0 if i == _ZERO else p[i].real
            below, above = p.copy(), p.copy()
            below[j], above[j] = np.nextafter(edge, -np.inf), np.nextafter(edge, np.inf)
            if block.admits(above) and not block.admits(below):
                yield i, j
                if i != _ZERO:
                    break


def load(P: Array, values: Array, places: Array, first: int, last: int) -> None:
    """Write some of the unknowns' values into the circuit's parameters."""
    for c in range(first, last):
        old = P[places[c, 0]]
        P[places[c, 0]] = old.real + imaginary_unit(old) * values[c] if places[c, 1] else old - old.real + values[c]


def _holds(rule: Array, P: Array) -> bool:
    kind, i, j = rule[0], rule[1], rule[2]
    if kind == _STABLE:
        return is_stable(P[i:j])
    return bool((0.0 if i == _ZERO else P[i].real) < P[j].real)


def load_soundly(P: Array, values: Array, previous: Array, places: Array, rules: Array) -> None:
    """`load` all the values, first halving the step from `previous` of any block that it would make unsound."""
    load(P, values, places, 0, len(values))
    r = halvings = 0
    while r < len(rules):
        if _holds(rules[r], P):
            r += 1
            continue
        first, last, halvings = rules[r, 3], rules[r, 4], halvings + 1
        for c in range(first, last):
            values[c] = previous[c] + (values[c] - previous[c]) * (0.5 if halvings <= _HALVINGS else 0.0)
        load(P, values, places, first, last)
        r = 0 if halvings <= _HALVINGS + len(rules) else r + 1
