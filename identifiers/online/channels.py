"""Several inputs to one adaptive filter: their mixing into uncorrelated signals, and the graph of their sum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...blocks import Block, Offset, Sum
from ...blocks.arrays import Array, Sample, rms
from ...graphs import Graph, series

_FLOOR = 0.01
"""Each input is imagined to have this share of its power to itself, so that no empty direction is amplified."""


def mixing_for(u: Array, centres: bool, decorrelates: bool = True) -> Array:
    """The rows of a matrix M and then the centres c, for which the signals M·(u − c) are uncorrelated and of one size.

    A lone input keeps its units.
    """
    table = np.eye(len(u) + 1, len(u), dtype=u.dtype)
    if centres and u.size:
        table[-1] = u.mean(axis=1)
    centred = u - table[-1, :, np.newaxis]
    sizes = np.array([rms(row) for row in centred])
    if len(u) > 1 and sizes.any():
        table[:-1] /= np.where(sizes, sizes, sizes.max())
    if len(u) > 1 and sizes.any() and decorrelates:
        standard = table[:-1] @ centred
        powers, axes = np.linalg.eigh(standard @ standard.conj().T / u.shape[1] + np.diag(sizes == 0))
        table[:-1] = axes / np.sqrt(powers + _FLOOR) @ axes.conj().T @ table[:-1]
    return table


def mixed(mixing: Array, x: Sample, channels: int, index: int) -> Sample:
    """One entry of M·(u − c), where u starts the tuple x."""
    total = mixing[index, 0] * (x[0] - mixing[channels, 0])
    for c in range(1, channels):
        total += mixing[index, c] * (x[c] - mixing[channels, c])
    return total


def all_mixed(mixing: Array, u: Array) -> Array:
    """M·(u − c), for signals in rows."""
    return np.asarray(mixing[:-1] @ (u - mixing[-1, :, np.newaxis]))


def summed(inputs: Sequence[str], output: str, paths: Sequence[Mapping[str, Block | None]], level: Any) -> Graph:
    """The graph that adds a path of blocks from each input, and any `level`. Several paths' blocks are numbered."""
    offset = None if level is None else Offset(level)
    if len(paths) == 1:
        return series(**paths[0], output_offset=offset, sample_rate=None)

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in (*inputs, output) else name

    graph, ends = Graph(inputs, {output: unused("output_offset" if offset else "sum")}), list(inputs)
    for number, path in enumerate(paths):
        for name, block in path.items():
            if block is not None:
                graph.add(unused(f"{name}{number + 1}"), block, ends[number])
                ends[number] = unused(f"{name}{number + 1}")
    graph.add(unused("sum"), Sum("+" * len(ends)), *ends)
    return graph.add(unused("output_offset"), offset, unused("sum")) if offset else graph
