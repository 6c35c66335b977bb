"""Find the gains and offsets that can move between the blocks of any graph, and the conventions that fix them.

Let each signal w move to w + α·w + β, with small complex α and β that are 0 at the graph's inputs and outputs.
Each block allows only those moves of its ports for which its free parameters can make up. What all blocks allow
is ambiguous. The rules of the normalisation are then held, one by one, until nothing of that is left.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ...blocks import IIR, Block, Gain, Offset, PiecewiseLinear, Polynomial, Spline
from ...blocks.arrays import Array, rms
from ...blocks.memoryless import Memoryless
from ...blocks.static.curve import CurveWrapper
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter
from ..core.least_squares import null_space
from .gradients import Linear, response_gradients, static_gradients

_TOLERANCE = 1e-6
_PROBES = 256
_MOVES = np.array([[1, 0], [1j, 0], [0, 1], [0, 1j]])
"""(α, β) for a signal's four real unknowns. β is in units of the signal's size."""

_GAIN_MOVE = np.concatenate([-_MOVES[:, 0], _MOVES[:, 0]])
"""αy − αx, for a block with one input and one output."""

_FILTER_ENERGY, _GAIN, _CURVE_SPREAD, _CURVE_ORIGIN, _OFFSET = range(5)

_FELT = 100 * _TOLERANCE
"""A rule holds a direction only if it feels that well above what the null space leaves."""


class _Rule(NamedTuple):
    """A complex quantity of one block: its derivatives by the moves of the ports, and by the free parameters."""

    precedence: int
    by_moves: Array
    by_parameters: Array


def conventions(model: Graph, parameters: Sequence[Parameter], samples: Mapping[str, Array]) -> tuple[Array, Array]:
    """The gradients of the quantities to hold, and of those to hold only if the cost is flat along them.

    `samples` has values of every tap, from the same instants.
    """
    netlist = model.plan().netlist
    signals = {0: np.zeros(len(samples[model.outputs[0]]))} | {netlist.wire(tap): x for tap, x in samples.items()}
    first = {wire: 4 * number for number, wire in enumerate(signals)}
    moves, unknowns = np.eye(4 * len(signals)), np.eye(len(parameters))

    def moves_of(wires: Sequence[int]) -> Array:
        return moves[[first[wire] + i for wire in wires for i in range(4)]]

    forbidden = [moves_of([0, *map(netlist.wire, model.inputs + model.outputs)])]
    rules, spare = list[_Rule](), list[Array]()
    for path, (sources, targets, looped) in _ports(model).items():
        block, ports = netlist.blocks[path], moves_of(sources + targets)
        columns = [i for i, parameter in enumerate(parameters) if parameter.path == path]
        own = [parameters[i] for i in columns]
        refused, offered = _freedom(block, own, [signals[wire] for wire in sources + targets])
        forbidden.append(refused @ ports)
        rules += [_Rule(rank, by_moves @ ports, by_own @ unknowns[columns]) for rank, by_moves, by_own in offered]
        spare += [row @ unknowns[columns] for row in _spare_rules(block, own, looped, signals[sources[0]])]
    ambiguous, held = null_space(np.vstack(forbidden), _TOLERANCE), []
    for rule in sorted(rules, key=lambda rule: rule.precedence):
        for part in (np.real, np.imag):
            effect = part(rule.by_moves) @ ambiguous
            if np.linalg.norm(effect) > _FELT and part(rule.by_parameters).any():
                held.append(part(rule.by_parameters))
                ambiguous = ambiguous @ null_space(effect[np.newaxis] / np.linalg.norm(effect))
    spare = [part(row) for row in spare for part in (np.real, np.imag)]
    return np.reshape(held, (len(held), len(parameters))), np.reshape(spare, (len(spare), len(parameters)))


def _ports(model: Graph) -> dict[str, tuple[list[int], list[int], bool]]:
    """Each block's input and output wires, and whether it is inside feedback, in the order of the signal flow."""
    plan, found = model.plan(), {}
    for path, group in groupby(plan.netlist.nodes, lambda node: node.path):
        nodes = list(group)
        inner = {wire for node in nodes[:-1] for wire in node.targets}
        found[path] = [wire for node in nodes for wire in node.sources if wire not in inner], list(nodes[-1].targets)
    return {node.path: (*found[node.path], stage.feeds_itself) for stage in plan.stages for node in stage.nodes}


def _unabsorbed(needed: Array, available: Array) -> Array:
    """Conditions on real weights under which Σ weight·needed[i] is a real combination of the `available` rows."""
    needed, available = (np.ascontiguousarray(rows, complex).view(float) for rows in (needed, available))
    sizes = np.linalg.norm(available, axis=1, keepdims=True)
    _, strengths, basis = np.linalg.svd(available / np.where(sizes, sizes, 1), full_matrices=False)
    basis = basis[strengths > 1e-11]
    return np.asarray(np.linalg.qr((needed - needed @ basis.T @ basis).T / np.sqrt(needed.shape[1]), mode="r"))


def _freedom(block: Block, own: Sequence[Parameter], signals: list[Array]) -> tuple[Array, list[_Rule]]:
    """The conditions that a block puts on the moves of its ports, and its rules."""
    if isinstance(block, Memoryless):
        return _static_freedom(block, own, signals)
    if isinstance(block, Linear) and len(signals) == 2:
        return _filter_freedom(block, own, *signals)
    return np.eye(4 * len(signals)), []


def _filter_freedom(block: Linear, own: Sequence[Parameter], x: Array, y: Array) -> tuple[Array, list[_Rule]]:
    """H moves by (αy − αx)·H, and βy = H(1)·βx. The rules hold Σ|h|² and the phase of the largest sample."""
    beta = _MOVES[:, 1]
    static_gain = block.frequency_response(1e-12) * (rms(x) or 1.0) / (rms(y) or 1.0)
    offset_move = np.concatenate([-static_gain * beta, beta]) / max(abs(static_gain), 1)
    offsets = np.array([offset_move.real, offset_move.imag])
    if not own:
        return np.vstack([_GAIN_MOVE.real, _GAIN_MOVE.imag, offsets]), []
    radius = np.abs(block.poles()).max(initial=0.0)
    ringing = int(min(12 / max(abs(1 - radius), 1e-9), 16384)) if radius else 0
    count = max(2 * block.states, 32) + ringing  # type: ignore[union-attr]
    cycles = (np.arange(count) + 0.5) / count
    response, rows = response_gradients(block, own, cycles)
    size = rms(response) or 1.0
    peak = np.exp(2j * np.pi * cycles * np.argmax(np.abs(np.fft.ifft(response))))
    gradient = (rows @ response.conj()).real + 1j * (rows @ peak * np.conj(response @ peak)).imag
    some = slice(None, None, max(count // max(_PROBES, 2 * len(own)), 1))
    refused = _unabsorbed(np.outer(_GAIN_MOVE, response[some] / size), rows[:, some])
    return np.vstack([refused, offsets]), [_Rule(_FILTER_ENERGY, _GAIN_MOVE, gradient)]


def _static_freedom(block: Memoryless, own: Sequence[Parameter], signals: list[Array]) -> tuple[Array, list[_Rule]]:
    """f moves by αy·f + βy − f′·(αx·x + βx). The rules hold f(0), the spread of f, and a gain or an offset."""
    *inputs, output = signals
    sizes, size = [rms(x) or 1.0 for x in inputs], rms(output) or 1.0

    def moved(at: list[Array]) -> tuple[Array, Array, Array]:
        y, rows, slopes = static_gradients(block, own, *at)
        by_moves = []
        for i, x in enumerate(at):
            move = _MOVES @ [x, np.full(len(x), sizes[i])]
            by_moves.append(-slopes[i] * move - (slopes[len(at) + i] * move.conj() if len(slopes) > len(at) else 0))
        return y, np.vstack([*by_moves, _MOVES @ [y, np.full(len(y), size)]]) / size, rows

    y, by_moves, rows = moved(inputs)
    some = slice(None, None, max(len(y) // max(_PROBES, 4 * len(own)), 1))
    # A curve's knots are a choice of basis, which moves with its input.
    knots = by_moves[[0] if isinstance(block, CurveWrapper) and not hasattr(block, "slope") else [0, 2]]
    refused = _unabsorbed(by_moves[:, some], (np.vstack([rows, knots]) if own and _has_knots(block) else rows)[:, some])
    if not own or len(inputs) > 1:
        return refused, []
    if isinstance(block, Offset):
        return refused, [_Rule(_OFFSET, by_moves.mean(axis=1), rows[:, 0])]
    rules = [_Rule(_GAIN if isinstance(block, Gain) else _CURVE_SPREAD, _GAIN_MOVE, rows @ np.conj(y - y.mean()))]
    with np.errstate(all="ignore"):
        _, by_moves, rows = moved([np.zeros(1, inputs[0].dtype)])
    if np.isfinite(by_moves).all() and np.isfinite(rows).all():
        rules.append(_Rule(_CURVE_ORIGIN, by_moves[:, 0], rows[:, 0]))
    return refused, rules


def _has_knots(block: Any) -> bool:
    while isinstance(block, CurveWrapper):
        block = block.curve
    return isinstance(block, Spline | PiecewiseLinear) or (isinstance(block, Polynomial) and block.limits is not None)


def _spare_rules(block: Block, own: Sequence[Parameter], looped: bool, x: Array) -> Iterator[Array]:
    """A filter's gain may lie in any of its sections, and a loop's filters may take up a curve's slope at 0."""
    if isinstance(block, IIR) and block.b.ndim == 2:
        for section in range(1, len(block.b)):
            leading = ("b", (section, int(np.argmax(block.b[section] != 0))))
            yield np.array([((p.name, p.position) == leading) * (1j if p.imaginary else 1) for p in own])
    elif own and looped and isinstance(block, Memoryless) and block.inputs == 1:
        with np.errstate(all="ignore"):
            rows = static_gradients(block, own, np.array([-1e-6, 1e-6], x.dtype) * rms(x))[1]
        yield np.nan_to_num(rows[:, 1] - rows[:, 0])
