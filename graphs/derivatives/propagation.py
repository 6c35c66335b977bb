"""Carry sensitivities through one stage, a chunk at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...blocks.arrays import Array, is_complex
from ...blocks.linear.lags import Lags
from ..engine.stages import Context, HistoryStage, LoopStage, MemorylessStage, Stage, Wires
from .tangents import Tangents, Unknown


class Propagation:
    """A stage with its derivatives. Each wire has a row of derivatives for each unknown that reaches it.

    `columns` lists the unknowns that reach this stage's wires: those from upstream, and then its own.
    """

    def __init__(self, stage: Stage, unknowns: dict[Unknown, int], columns: Sequence[Array], needed: list[int]) -> None:
        self.stage, self._unknowns, self._needed = stage, list(unknowns), needed
        upstream = {int(column): None for wire in stage.sources for column in columns[wire]}
        position = {column: index for index, column in enumerate(upstream)}
        self._incoming = len(upstream)
        self.columns: Array = np.array([*upstream, *unknowns.values()], int)
        self._rows_of = {wire: _as_slice([position[c] for c in columns[wire].tolist()]) for wire in stage.sources}
        own = [unknown for unknown in unknowns if unknown.is_parameter]
        self._first_parameter = len(self.columns) - len(own)
        self._entries = _as_slice([unknown.entry for unknown in own])
        self._directions = np.array([[u.direction] for u in own]) if any(u.direction != 1 for u in own) else None

    def memory(self, dtype: type) -> Any:
        """The derivatives of the stage's state at the start of a run."""

    def run(self, p: Array, s: Array, memory: Any, wires: Wires, rows: list[Array], context: Context) -> None:
        """Run the stage, and write the derivatives of its wires to `rows`."""
        raise NotImplementedError

    def settle(self, p: Array, s: Array, wires: Wires, memory: Any = None, rows: Sequence[Array] = ()) -> None:
        """Put a filter's state, and its derivatives, where its first input would leave it if held for ever."""

    def _own_rows(self, dp: Array) -> Array:
        """The stage's free parameters' share of a block's `dp`."""
        return dp[self._entries] if self._directions is None else dp[self._entries] * self._directions


def _as_slice(indices: list[int]) -> slice | Array:
    """An index for these rows, which makes a view if they are consecutive."""
    first = indices[0] if indices else 0
    return (
        slice(first, first + len(indices)) if indices == list(range(first, first + len(indices))) else np.array(indices)
    )


class _ThroughCurve(Propagation):
    """dy = Σ ∂f/∂xᵢ·dxᵢ + ∂f/∂x̄ᵢ·conj(dxᵢ) + ∂f/∂p·dp."""

    def run(self, p: Array, s: Array, memory: Any, wires: Wires, rows: list[Array], context: Context) -> None:
        node = self.stage.nodes[0]
        block: Any = node.block
        inputs = self.stage.inputs(s, wires)
        wires[node.targets[0]] = y = block.run(p, inputs)
        dp, dx = block.run_partials(p, inputs, node.parameter_count)
        dy = np.empty((len(self.columns), len(y)), s.dtype)
        first = len(rows[node.sources[0]])
        np.multiply(rows[node.sources[0]], dx[0], out=dy[:first])
        dy[first : self._incoming] = 0
        for i, slope in enumerate(dx[1:], 1):
            wire = node.sources[i % len(inputs)]
            if len(rows[wire]) and (i < len(inputs) or slope.any()):
                arriving = rows[wire] if i < len(inputs) else rows[wire].conj()
                dy[self._rows_of[wire]] += arriving if (slope == 1).all() else slope * arriving
        dy[self._incoming :] = self._own_rows(dp)
        rows[node.targets[0]] = dy if is_complex(y) else dy.real


class _ThroughFilter(Propagation):
    """Derivatives pass through a linear block as signals do. A recursion filters those of its own too."""

    def memory(self, dtype: type) -> Array:
        block: Any = self.stage.nodes[0].block
        ds: Array = np.zeros((len(self.columns) if block.recursive else self._first_parameter, block.states), dtype)
        for row, unknown in enumerate(self._unknowns, self._incoming):
            if not unknown.is_parameter:
                ds[row, unknown.entry] = unknown.direction
        return ds

    def settle(self, p: Array, s: Array, wires: Wires, memory: Any = None, rows: Sequence[Array] = ()) -> None:
        node: Any = self.stage.nodes[0]
        if not (at_one := 1 + p.sum() if node.block.recursive else 1):  # an integrator may rest anywhere
            return
        s[:] = level = wires[node.sources[0]][0] / at_one
        if memory is not None:
            memory[: self._incoming] = rows[node.sources[0]][:, :1] / at_one
            if len(memory) > self._first_parameter:
                memory[self._first_parameter :] = self._own_rows(np.full((len(p), 1), -level / at_one))

    def run(self, p: Array, s: Array, memory: Array, wires: Wires, rows: list[Array], context: Context) -> None:
        node, before = self.stage.nodes[0], s.copy()
        block: Any = node.block
        self.stage.run(p, s, wires, context)
        y = wires[node.targets[0]]
        rows[node.targets[0]] = dy = np.empty((len(self.columns), len(y)), s.dtype)
        dy[: self._incoming] = rows[node.sources[0]]
        dy[self._incoming : self._first_parameter] = 0
        if self._first_parameter < len(dy):
            dy[self._first_parameter :] = self._own_rows(block.run_partials(p, before, wires[node.sources[0]], y))
        if len(memory):
            block.run(p, memory, dy[: len(memory)], dy[: len(memory)])


class _ThroughLoop(Propagation):
    """Sample by sample, in generated code."""

    stage: LoopStage
    _tangents: Tangents | None = None

    def memory(self, dtype: type) -> Any:
        if len(self.columns):
            self._tangents = self._tangents or Tangents(self.stage, self._unknowns, self._incoming)
            return self._tangents.memory(dtype), self._tangents.tables(dtype)
        return None

    def settle(self, p: Array, s: Array, wires: Wires, memory: Any = None, rows: Sequence[Array] = ()) -> None:
        if (lags := lone_lags(self.stage)) and lags.form:
            source, entry = self.stage.nodes[0].sources[0], int(lags.integrator)
            s[entry] = wires[source][0]
            if memory is not None:
                memory[0][0][len(self.stage.row) + entry, self._rows_of[source]] = rows[source][:, 0]

    def run(self, p: Array, s: Array, memory: Any, wires: Wires, rows: list[Array], context: Context) -> None:
        stage, count = self.stage, len(wires[0])
        incoming = np.zeros((len(stage.sources), self._incoming, count), s.dtype)
        for source, wire in zip(incoming, stage.sources, strict=True):
            source[self._rows_of[wire]] = rows[wire]
        outgoing = np.empty((len(self._needed), len(self.columns), count), s.dtype)
        exported = np.array([stage.row[wire] for wire in self._needed], np.int64)
        assert self._tangents is not None
        self._tangents.run(p, s, stage.rows(s, wires), *memory, incoming, exported, outgoing)
        for wire, derivatives in zip(self._needed, outgoing, strict=True):
            rows[wire] = derivatives


def lone_lags(stage: Stage) -> Lags | None:
    """The lags of a process outside any loop, which settle at their input as a filter does."""
    block = stage.nodes[0].block
    return block if isinstance(block, Lags) and not stage.feeds_itself else None


def propagation_for(
    stage: Stage, unknowns: dict[Unknown, int], columns: Sequence[Array], needed: list[int]
) -> Propagation:
    """The propagation through `stage`, given the unknowns that reach each wire and the wires that others read."""
    kind = {MemorylessStage: _ThroughCurve, HistoryStage: _ThroughFilter, LoopStage: _ThroughLoop}[type(stage)]
    return kind(stage, unknowns, columns, needed)
