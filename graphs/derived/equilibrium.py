"""The blocks' slopes at a point, and Newton's method for the point at which one stage stands still.

Slopes are real matrices. In a complex stage each number counts as two: its real part, then its imaginary part.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...blocks.arrays import Array, is_complex
from ...blocks.linear.history import History
from ..engine.netlist import Node
from ..engine.stages import Stage

_ITERATIONS = 60
_TOLERANCE = 1e-11


def _arguments(node: Node, s: Array, x: Array) -> tuple[Array, Array, Any]:
    return node.block.packed, s, tuple(x) if len(x) > 1 else x[0]


def _output(node: Node, s: Array, x: Array, index: int) -> Any:
    return node.block.equations().output(*_arguments(node, s, x), *[index] * (len(node.targets) > 1))


def as_real(direct: Array, conjugate: Array | float = 0.0) -> Array:
    """The real matrix of δ ↦ direct·δ + conjugate·δ̄."""
    along_real, along_imaginary = direct + conjugate, 1j * (direct - conjugate)
    parts = np.array([[along_real.real, along_imaginary.real], [along_real.imag, along_imaginary.imag]])
    return parts.transpose(2, 0, 3, 1).reshape(2 * len(direct), 2 * direct.shape[1])


def _matrix(partials: Array, count: int, paired: bool) -> Array:
    """From a block's partials, with a column for each result, the slopes by its first `count` arguments."""
    if not is_complex(partials):
        return as_real(partials[:count].T) if paired else partials[:count].T
    return as_real(partials[:count].T, partials[len(partials) // 2 :][:count].T)


def output_slopes(node: Node, s: Array, x: Array, paired: bool) -> tuple[Array, Array]:
    """∂y/∂s and ∂y/∂x. `paired` asks for the complex layout even if the node is real."""
    halves, several = 1 + is_complex(s), len(node.targets) > 1
    dp, ds, dx = (
        np.zeros((n, len(node.targets)), s.dtype) for n in (node.parameter_count, halves * len(s), halves * len(x))
    )
    for i in range(len(node.targets)):
        node.block.equations().partials(*_arguments(node, s, x), dp[:, i], ds[:, i], dx[:, i], *[i] * several)
    dx[~np.tile(node.feedthrough.T, (halves, 1))] = 0
    return _matrix(ds, node.block.dynamic_states, paired), _matrix(dx, len(x), paired)


def advance_slopes(node: Node, s: Array, x: Array, y: Array, paired: bool) -> tuple[Array, Array]:
    """∂s′/∂s and ∂s′/∂x for the next state s′."""
    halves, count = 1 + is_complex(s), node.block.dynamic_states
    dp, ds, dx = (np.zeros((n, len(s)), s.dtype) for n in (node.parameter_count, halves * len(s), halves * len(x)))
    node.block.equations().advance_partials(*_arguments(node, s, x), tuple(y) if len(y) > 1 else y[0], dp, ds, dx)
    return _matrix(ds[:, :count], count, paired), _matrix(dx[:, :count], len(x), paired)


def places(indices: Sequence[int] | Array, paired: bool) -> Array:
    """Where these numbers lie in the real layout."""
    return np.ravel(np.add.outer((1 + paired) * np.array(indices, int), np.arange(1 + paired)))


def _sizes(values: Array, slopes: Array, given: int) -> Array:
    """A scale for each number: its own size plus that of what flows into it, so that a difference near 0 has one."""
    sizes, reached = values.copy(), np.arange(len(values)) < given
    while not reached.all():
        fed = ~reached & slopes[:, reached].any(axis=1)
        fed = fed if fed.any() else ~reached
        sizes[fed] += np.abs(slopes[fed]) @ sizes
        reached |= fed
    return np.where(sizes == 0, sizes.max() or 1.0, sizes)


class Equilibrium:
    """z = F(z) for a stage with constant `sources`, where z holds its wires and then its states.

    A delay or filter is full of one value, so its state is no unknown, however long it is.
    """

    def __init__(self, stage: Stage, sources: Array, state: Array) -> None:
        self._stage, self._state, self._given = stage, state, 1 + len(sources)
        self._own_states: list[Array] = []
        size = len(stage.row)
        for node in stage.nodes:
            count = 0 if isinstance(node.block, History) else node.block.dynamic_states
            self._own_states.append(np.arange(size, size + count))
            size += count
        self.z = np.zeros(size, state.dtype)
        self.z[1 : self._given] = sources
        for own, span in zip(self._own_states, stage.state_spans, strict=True):
            self.z[own] = state[span][: len(own)]
        self.restless = stage.nodes[0]
        """After a failure, the node that is furthest from standing still."""

    def _local(self, i: int, z: Array) -> tuple[Node, list[int], list[int], Array]:
        """A node, the rows of its inputs and outputs, and its state."""
        node, row = self._stage.nodes[i], self._stage.row
        inputs, outputs = [row[wire] for wire in node.sources], [row[wire] for wire in node.targets]
        s = self._state[self._stage.state_spans[i]].copy()
        s[: len(self._own_states[i])] = z[self._own_states[i]]
        if isinstance(node.block, History):
            s[:] = z[(outputs if node.block.recursive else inputs)[0]]
        return node, inputs, outputs, s

    def wires(self) -> dict[int, Any]:
        """The value on each of the stage's own wires."""
        return {wire: self.z[self._stage.row[wire]] for wire in self._stage.targets}

    def state(self) -> Array:
        """The stage's state."""
        return np.concatenate([self._local(i, self.z)[3] for i in range(len(self._stage.nodes))])

    def _mismatch(self, z: Array) -> Array:
        """F(z) − z."""
        after = z.copy()
        for i, own in enumerate(self._own_states):
            node, inputs, outputs, s = self._local(i, z)
            if isinstance(node.block, History):
                ((b, a),) = node.block.factors()
                after[outputs] = b.sum() * z[inputs] - a[1:].sum() * z[outputs]
                continue
            after[outputs] = y = [_output(node, s, z[inputs], index) for index in range(len(outputs))]
            node.block.equations().advance(*_arguments(node, s, z[inputs]), tuple(y) if len(y) > 1 else y[0])
            after[own] = s[: len(own)]
        return np.asarray((after - z).view(float))

    def _slopes(self, z: Array) -> Array:
        """∂F/∂z."""
        paired = is_complex(z)
        slopes = np.zeros((len(z.view(float)),) * 2)

        def add(results: Any, arguments: Any, matrix: Array) -> None:
            np.add.at(slopes, np.ix_(places(results, paired), places(arguments, paired)), matrix)

        for i, own in enumerate(self._own_states):
            node, inputs, outputs, s = self._local(i, z)
            if isinstance(node.block, History):
                ((b, a),) = node.block.factors()
                gains = np.array([[b.sum(), -a[1:].sum()]])
                add(outputs, inputs + outputs, as_real(gains) if paired else gains)
                continue
            add(outputs, [*own, *inputs], np.hstack(output_slopes(node, s, z[inputs], paired)))
            if len(own):
                add(own, [*own, *inputs], np.hstack(advance_slopes(node, s, z[inputs], z[outputs], paired)))
        return slopes

    @np.errstate(all="ignore")
    def solve(self) -> bool:
        """Move `z` to the equilibrium near the stage's given state, and tell whether there is one."""
        stage, z = self._stage, self.z
        for i, index in stage.order:
            node = stage.nodes[i]
            s, x = self._state[stage.state_spans[i]], z[stage.input_rows(node, index)]
            z[stage.row[node.targets[index]]] = _output(node, s, x, index)
        halves = 1 + is_complex(z)
        unknown, floor = slice(halves * self._given, None), 1e-4 * np.repeat(np.abs(z), halves)
        for _ in range(_ITERATIONS):
            mismatch, slopes = self._mismatch(z), np.nan_to_num(self._slopes(z), posinf=0, neginf=0)
            sizes = _sizes(np.repeat(np.abs(z), halves) + np.abs(mismatch) + floor, slopes, unknown.start)
            errors = np.nan_to_num(np.abs(mismatch) / sizes, nan=np.inf)
            self.restless = self._owner(int(np.argmax(errors)) // halves)
            if not errors.any() or not np.isfinite(sizes).all():
                break
            scaled = (np.eye(len(sizes)) - slopes * sizes / sizes[:, np.newaxis])[unknown, unknown]
            step = np.zeros(len(sizes))
            step[unknown] = np.linalg.lstsq(scaled, (mismatch / sizes)[unknown], rcond=1e-14)[0] * sizes[unknown]
            trials = (
                z + step.view(z.dtype) / 2**halvings for halvings in range(1 if errors.max() < _TOLERANCE else 30)
            )
            better = next((t for t in trials if np.sum((self._mismatch(t) / sizes) ** 2) < errors @ errors), None)
            if better is not None:
                self.z = z = better
            if better is None or errors.max() < _TOLERANCE:
                break
        return bool(errors.max() < _TOLERANCE)

    def _owner(self, row: int) -> Node:
        nodes = zip(self._stage.nodes, self._own_states, strict=True)
        found = (node for node, own in nodes if row in own or row in map(self._stage.row.get, node.targets))
        return next(found, self._stage.nodes[0])
