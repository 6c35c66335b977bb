"""Watch a graph run under constant inputs, for as long as its slowest part needs."""

from collections.abc import Iterator, Mapping
from time import thread_time
from typing import Any

import numpy as np

from ...blocks.arrays import Array
from ..engine.plan import Plan
from ..engine.runnable import Runnable

SLOWEST = 1e6
"""The longest time constant, in samples, that is sure to be seen."""

_MOST_SAMPLES, _MOST_SECONDS = 2**27, 20
"""A run is given up after either. The samples are over a hundred of the slowest time constants."""

_CYCLE_CHANGE = 1e-3
"""A swing that changes by less than this share from one stretch to the next is a lasting cycle."""

_FIRST_STRETCH = 257
"""Stretches are of odd lengths, so that a short cycle is seldom caught at the same phase twice."""

_MOST_RECORDED = 2**18
"""The numbers that are recorded at once, over all taps, which keeps the memory constant."""


def _watched_taps(plan: Plan) -> dict[str, int]:
    """The outputs of the blocks that have a state, with their wires."""
    netlist = plan.netlist
    wires = {wire for node in netlist.nodes if netlist.blocks[node.path].states for wire in node.targets}
    return {tap: wire for wire, tap in {wire: tap for tap, wire in netlist.taps.items() if wire in wires}.items()}


class Settling:
    """A run that goes on in stretches, each twice as long as the last. The end of each stretch is looked at."""

    def __init__(self, graph: Runnable, state: Any, levels: Mapping[str, Any]) -> None:
        self._graph, self._levels, self._state = graph, levels, state
        self._taps = taps = _watched_taps(graph.plan())
        self._piece = max(_MOST_RECORDED // len(taps), 1024)
        self._peaks = np.zeros(len(taps))
        self._ends = np.zeros((2, 2, len(taps)))  # the least and greatest of each tap's real and imaginary part
        self._looked_at = 0
        self.samples = 0
        self.repeats = False
        """Whether the run ended because it stands exactly still or goes round a cycle."""

    def _push(self, samples: int) -> None:
        samples += -samples % self._graph.plan().period
        inputs = {name: np.full(samples, level) for name, level in self._levels.items()}
        run = self._graph.simulate(inputs, samples=samples, taps=self._taps, state=self._state)
        self._state = run.state
        for column, tap in enumerate(self._taps):
            for row, part in enumerate((run[tap].real, run[tap].imag)[: 1 + np.iscomplexobj(run[tap])]):
                self._ends[:, row, column] = part.min(), part.max()
        self._peaks = np.maximum(self._peaks, np.abs(self._ends).max(axis=(0, 1)))
        self._looked_at, self.samples = samples, self.samples + samples

    def stretches(self) -> Iterator[Mapping[str, Array]]:
        """The state after each stretch. The first is long enough to empty every delay."""
        state = self._state
        length, deadline = _FIRST_STRETCH + sum(map(len, state.values())), thread_time() + _MOST_SECONDS
        while self.samples < _MOST_SAMPLES and thread_time() < deadline and not self.repeats:
            before, ends, pieces = state, self._ends.copy(), -(-length // self._piece)
            for _ in range(pieces):
                if thread_time() < deadline:
                    self._push(length // pieces)
            state, swings = self._state, np.ptp(self._ends, axis=0)
            is_alike = (np.abs(self._ends - ends) <= _CYCLE_CHANGE * swings).all()
            if swings.any():
                self.repeats = bool(is_alike) and length > 10 * _CYCLE_CHANGE * SLOWEST
            else:
                self.repeats = all(np.array_equal(values, before[path]) for path, values in state.items())
            yield state
            length = 2 * length + 1

    def is_quiet(self) -> bool:
        """Whether every tap has all but stopped."""
        return bool((np.ptp(self._ends, axis=0) <= 2 * self.tolerance * self._peaks).all())

    @property
    def tolerance(self) -> float:
        """A tap that stayed this near to a value, relative to its peak, would need `SLOWEST` samples to move 10⁻⁶."""
        return 1e-6 * self._looked_at / SLOWEST

    def is_at(self, wires: Mapping[int, Any], tolerance: float) -> bool:
        """Whether every tap has stayed near its value among these, relative to its peak."""
        values = np.array([wires[wire] for wire in self._taps.values()], complex)
        return bool((np.abs(self._ends - [values.real, values.imag]) <= tolerance * self._peaks).all())
