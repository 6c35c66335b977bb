"""The blocks' slopes at a point, and Newton's method for the point at which one stage stands still.

Slopes are real matrices. In a complex stage each number counts as two: its real part, then its imaginary part.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...blocks import ODE
from ...blocks.arrays import Array, is_complex
from ...blocks.linear.history import History
from ...blocks.linear.model import LinearModel
from ...blocks.linear.realisation import balancing
from ..engine.netlist import Node
from ..engine.stages import Stage

_ITERATIONS, _HALVINGS = 60, 30
"""Enough for a double root, at which Newton's method gains only one bit a step; and to shorten a step a billionfold."""

_LEAST_SHARE, _START_SHARE = 1e-10, 1e-4
"""A number that tends to 0 keeps a scale: this share of the largest, and this share of its own start."""

# The relative error in a block's slopes. It decides both what counts as standing still and what as an integrator.
_FILTER_ERROR = 4 * np.finfo(float).eps
_LINEAR_ERROR = 1e-14
_DIFFERENCES_ERROR = 1e-10


def is_linear(node: Node) -> bool:
    """Whether the node is linear, but for a constant."""
    return isinstance(node.block, LinearModel) or getattr(node.block, "is_affine", False)


def _arguments(node: Node, s: Array, x: Array) -> tuple[Array, Array, Any]:
    return node.block.packed, s, tuple(x) if len(x) > 1 else x[0]


def _output(node: Node, s: Array, x: Array, index: int) -> Any:
    return node.block.equations().output(*_arguments(node, s, x), *[index] * (len(node.targets) > 1))


def advance(node: Node, s: Array, x: Array, y: Array | list[Any]) -> None:
    """Move a node's state on by one sample."""
    node.block.equations().advance(*_arguments(node, s, x), tuple(y) if len(y) > 1 else y[0])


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
    if isinstance(node.block, ODE):
        system = node.block.discretised_at(*_arguments(node, s, x)[1:]).T
        return _matrix(system[:count], count, paired), _matrix(system[count:], len(x), paired)
    dp, ds, dx = (np.zeros((n, len(s)), s.dtype) for n in (node.parameter_count, halves * len(s), halves * len(x)))
    node.block.equations().advance_partials(*_arguments(node, s, x), tuple(y) if len(y) > 1 else y[0], dp, ds, dx)
    return _matrix(ds[:, :count], count, paired), _matrix(dx[:, :count], len(x), paired)


def places(indices: Sequence[int] | Array, paired: bool) -> Array:
    """Where these numbers lie in the real layout."""
    return np.ravel(np.add.outer((1 + paired) * np.array(indices, int), np.arange(1 + paired)))


def _sizes(values: Array, slopes: Array, given: int) -> Array:
    """A scale for each number: its own size plus that of what flows into it, so that a difference near 0 has one.

    A high derivative gets next to nothing that way, so each also has a share of the largest, in balanced units.
    """
    sizes, reached = values.copy(), np.arange(len(values)) < given
    while not reached.all():
        fed = ~reached & slopes[:, reached].any(axis=1)
        fed = fed if fed.any() else ~reached
        sizes[fed] += np.abs(slopes[fed]) @ sizes
        reached |= fed
    units = balancing(slopes[given:, given:] - np.eye(len(sizes) - given))
    sizes[given:] += _LEAST_SHARE * units * (sizes[given:] / units).max()
    return np.where(sizes == 0, sizes.max() or 1.0, sizes)


def _at_zero_frequency(block: History) -> tuple[Array, Array]:
    """B(1) and −A(1), and the rounding error in each. A sum that is smaller than its error is 0."""
    ((b, a),) = block.factors()
    sums, errors = np.array([[b.sum(), -a.sum()]]), _FILTER_ERROR * np.array([[np.abs(b).sum(), np.abs(a).sum()]])
    return np.where(np.abs(sums) > errors, sums, 0), errors


def _inverse(slopes: Array, errors: Array) -> Array | None:
    """The inverse, or None if these errors could make the determinant 0. The test is the same in any units."""
    units = balancing(slopes)
    try:
        inverse = np.linalg.inv(slopes * units / units[:, np.newaxis]) * units[:, np.newaxis] / units
    except np.linalg.LinAlgError:
        return None
    return inverse if np.sum(np.abs(inverse.T) * errors) < 1 else None


def _pseudo_inverse(slopes: Array, errors: Array, sizes: Array) -> Array:
    """The inverse in those directions in which the slopes stand out of their errors."""
    rows = np.maximum(errors, 100 * _LINEAR_ERROR * np.abs(slopes)) @ sizes
    left, values, right = np.linalg.svd(np.nan_to_num(slopes * sizes / rows[:, np.newaxis]))
    kept = values > 1
    return np.asarray((right[kept] * sizes).T / values[kept] @ (left[:, kept].T / rows))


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
        self.is_isolated = False
        """After a success, whether no other equilibrium adjoins this one, as they do where there is an integrator."""
        self._filters = {
            node: _at_zero_frequency(node.block) for node in stage.nodes if isinstance(node.block, History)
        }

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
        """F(z) − z. For a filter that is B(1)·x − A(1)·y, which keeps its digits however slow the poles are."""
        mismatch = np.zeros_like(z)
        for i, own in enumerate(self._own_states):
            node, inputs, outputs, s = self._local(i, z)
            if node in self._filters:
                mismatch[outputs] = self._filters[node][0] @ z[inputs + outputs]
                continue
            y = [_output(node, s, z[inputs], index) for index in range(len(outputs))]
            advance(node, s, z[inputs], y)
            mismatch[outputs], mismatch[own] = y - z[outputs], s[: len(own)] - z[own]
        return mismatch.view(float)

    def _slopes(self, z: Array) -> tuple[Array, Array]:
        """The derivatives of the mismatch, and their errors."""
        paired = is_complex(z)
        slopes, errors = np.zeros((2, len(z.view(float)), len(z.view(float))))

        def add(results: Any, arguments: Any, matrix: Array, error: Array) -> None:
            entries = np.ix_(places(results, paired), places(arguments, paired))
            np.add.at(slopes, entries, matrix)
            np.add.at(errors, entries, error)

        for i, own in enumerate(self._own_states):
            node, inputs, outputs, s = self._local(i, z)
            if node in self._filters:
                add(outputs, inputs + outputs, *(as_real(it) if paired else it for it in self._filters[node]))
                continue
            rows = [np.hstack(output_slopes(node, s, z[inputs], paired))]
            if len(own):
                rows.append(np.hstack(advance_slopes(node, s, z[inputs], z[outputs], paired)))
            matrix = np.nan_to_num(np.vstack(rows), posinf=0, neginf=0)
            results, unit = [*outputs, *own], np.eye(len(matrix))
            error = _LINEAR_ERROR if is_linear(node) else _DIFFERENCES_ERROR
            add(results, [*own, *inputs], matrix, error * np.abs(matrix))
            add(results, results, -unit, error * unit)
        return slopes, errors

    @np.errstate(all="ignore")
    def solve(self) -> bool:
        """Move `z` to the equilibrium near the stage's given state, and tell whether there is one.

        A step is shortened until the step after it would be shorter still (Deuflhard's natural monotonicity test).
        The mismatch itself would be no guide, since a slow state shows next to none.
        """
        stage, z = self._stage, self.z
        for i, index in stage.order:
            node = stage.nodes[i]
            s, x = self._state[stage.state_spans[i]], z[stage.input_rows(node, index)]
            z[stage.row[node.targets[index]]] = _output(node, s, x, index)
        halves = 1 + is_complex(z)
        free, floor = slice(halves * self._given, None), _START_SHARE * np.repeat(np.abs(z), halves)
        for _ in range(_ITERATIONS):
            mismatch, (slopes, errors) = self._mismatch(z), self._slopes(z)
            values = np.repeat(np.abs(z), halves) + np.abs(mismatch) + floor
            flows = slopes + np.eye(len(slopes))
            sizes = _sizes(values, flows, free.start)
            excess = np.nan_to_num(np.abs(mismatch[free]) / (errors @ sizes)[free], nan=np.inf)
            self.restless = self._owner(self._given + int(np.argmax(excess)) // halves)
            if not np.isfinite(sizes).all():
                return False
            is_still, inverse = bool(excess.max() <= 1), _inverse(slopes[free, free], errors[free, free])
            self.is_isolated = inverse is not None
            if inverse is None:
                inverse = _pseudo_inverse(slopes[free, free], errors[free, free], sizes[free])
            step = np.pad(-inverse @ mismatch[free], (free.start, 0))
            measure = inverse / _sizes(values + np.abs(step), flows, free.start)[free, np.newaxis]
            goal = np.linalg.norm(measure @ mismatch[free]) / (1 + is_still)
            trials = (z + step.view(z.dtype) / 2**halvings for halvings in range(1 if is_still else _HALVINGS))
            better = next((t for t in trials if np.linalg.norm(measure @ self._mismatch(t)[free]) < goal), None)
            if better is None:
                break
            self.z = z = better
        return is_still

    def _owner(self, row: int) -> Node:
        nodes = zip(self._stage.nodes, self._own_states, strict=True)
        found = (node for node, own in nodes if row in own or row in map(self._stage.row.get, node.targets))
        return next(found, self._stage.nodes[0])
