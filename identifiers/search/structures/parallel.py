"""Cascades side by side, whose outputs add up."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ....blocks import FIR, Affine, Offset, Sum
from ....blocks.arrays import Array
from ....graphs import Graph, series
from ...batch.candidate import Candidate
from ...batch.envelopes import envelope_like, flat_envelope
from ...batch.linear_fits import fir_fits, simplest
from ...core.filters import Filter
from ...core.normalisation import chain
from ...core.regressors import regression
from ..frame import Units
from ..impairments import baseband_in_units, closed, opened
from ..search import LAST_EFFORT, Search, Structure
from .cascade import chain_in_units
from .hammerstein import Hammerstein, rank_one_curve
from .lnl import COMPLEX_THROUGH, LNL
from .wiener import Wiener

_MOST_BRANCHES, _MOST_COMPLEX_BRANCHES = 3, 6
_POWERS, _BRANCH_LENGTH = 5, 8


class Parallel(Structure):
    """Add the cascade that best explains the residual, and fit all branches together, while that pays."""

    name, title, efforts = "parallel", "Parallel", (LAST_EFFORT,)

    @property
    def frozen(self) -> list[str]:  # type: ignore[override]
        return ["input_offset"] * (not self.records.is_complex)

    def suits(self) -> bool:
        return not self.records.has_several_channels

    def may_integrate(self, path: str) -> bool:
        return False

    @property
    def _most_branches(self) -> int:
        return _MOST_COMPLEX_BRANCHES if self.records.is_complex else _MOST_BRANCHES

    def explore(self, search: Search, effort: int) -> None:
        is_complex = self.records.is_complex
        cascades = (it for kind in (Hammerstein, Wiener, LNL) if (it := search.best(kind)) and not it.integrates)
        bases = sorted(cascades, key=search.rank)[: 3 - is_complex]
        for _ in range(self._most_branches - 1):
            held = search.found.get(self)
            search.contend(self, [start for base in bases for start in self._beside(search, base)])
            best = search.found.get(self)
            if best is None or best is held or best is not search.leader() or not search.is_worth(effort):
                break
            bases = [best]

    def _beside(self, search: Search, base: Candidate) -> Iterator[Graph]:
        (u,), (core, ends) = search.signals.u, opened(base.graph)
        (paths, level), rest = _split(core), search.bench.residuals(base)[0, : len(u)]
        delay = min(sum(it.delay for it in path.blocks.values() if isinstance(it, Filter)) for path in paths)
        for added, offset in _memory_polynomial(u, rest, delay) if self.records.is_complex else _branches(search, rest):
            yield closed(_joined([*paths, added], level + offset), ends)

    def examples(self) -> list[Graph]:
        return [_joined([series(FIR([1]))] * count, 0.0) for count in range(2, self._most_branches + 1)]

    @classmethod
    def holds(cls, graph: Graph) -> bool:
        paths = [entry.block for entry in graph.entries.values() if isinstance(entry.block, Graph)]
        return len(paths) > 1 and all(chain(path) for path in paths)

    def in_units(self, graph: Graph, units: Units) -> Graph:
        return baseband_in_units(graph, units, _in_units) if self.records.is_complex else _in_units(graph, units)


def _in_units(graph: Graph, units: Units) -> Graph:
    (core, ends), (before,), (after,) = opened(graph), units.before, units.after
    before = Affine(before.gain, before.shift + (ends.input_offset.offset if ends.input_offset else 0))
    paths, level = _split(core)
    each = units._replace(before=[before], after=[Affine(after.gain)])
    restated = [opened(chain_in_units(path.blocks, each)) for path in paths]
    pieces = [_split(path) for path, _ in restated]
    return closed(_joined([path for (path,), _ in pieces], after(level) + sum(it for _, it in pieces)), restated[0][1])


def _split(core: Graph) -> tuple[list[Graph], Any]:
    """The filters and curves of a cascade, or of each of several branches, and the output's offset."""
    blocks = {name: entry.block for name, entry in core.entries.items()}
    level = sum(block.offset for block in blocks.values() if isinstance(block, Offset))
    stages: dict[str, Any] = {name: block for name, block in blocks.items() if not isinstance(block, Offset)}
    return [block for block in blocks.values() if isinstance(block, Graph)] or [series(**stages)], level


def _joined(paths: list[Graph], level: Any) -> Graph:
    """y = branch1(u) + branch2(u) + … + level."""
    graph, names = Graph("u", {"y": "output_offset"}), [f"branch{number}" for number in range(1, len(paths) + 1)]
    for name, path in zip(names, paths, strict=True):
        graph.add(name, path, "u")
    return graph.add("sum", Sum("+" * len(paths)), *names).add("output_offset", Offset(level), "sum")


def _branches(search: Search, rest: Array) -> Iterator[tuple[Graph, float]]:
    """A Hammerstein and a Wiener model of a real residual, each with its offset."""
    path, (u,) = search.path(y=rest), search.signals.u
    curve = rank_one_curve([path], u)
    block, level, _ = path.ending(path.filter(curve(u)), curve(u))
    yield series(static=curve, linear=block), level
    filters = [path.unit(guess, u) for guess in (path.filter(u, 8), path.even_direction(u))]
    block, curve, _ = min(((block, *path.curve(x, rest, 1e-2)) for block, x in filters), key=lambda fit: fit[2])
    yield series(linear=block, static=curve), 0.0


def _memory_polynomial(u: Array, rest: Array, delay: int) -> Iterator[tuple[Graph, float]]:
    """The best rank-one part of a memory polynomial for a complex residual, also behind a filter."""
    length = int(np.clip(len(u) // 100, 1, _BRANCH_LENGTH))
    rows = np.linalg.qr((u * np.abs(u) ** np.arange(_POWERS)[:, np.newaxis]).T)[0].T
    equations = regression(rest, *((row, delay, length) for row in rows))
    weights = equations.solve_with_ridge(1e-4)[:-1].reshape(_POWERS, length)
    energies = weights @ equations.gram[:length, :length].T @ weights.conj().T
    curve = envelope_like(flat_envelope(u), u, np.linalg.eigh(energies)[1][:, -1] @ rows * np.sqrt(len(u)))
    b = simplest(fir_fits(curve(u), rest, length, delay), len(u)).b
    yield series(static=curve, linear=FIR(b)), 0.0
    yield series(linear1=COMPLEX_THROUGH, static=curve, linear2=FIR(b)), 0.0
    if b[delay:].size > 1:
        yield series(linear1=FIR([0.3 + 0j, 1]), static=curve, linear2=FIR(b[:-1])), 0.0
