"""Put the blocks that the user knows into a model that was searched for without them.

Each is its estimate but for gains at its two ends. Those move into the free blocks around it, which leaves the
model's output as it was.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...blocks import Affine, Curve, Envelope, Offset
from ...blocks.arrays import Array
from ...blocks.settings import UnknownName
from ...graphs import Graph
from ..core.filters import Filter, delayed, scaled, signed_gain
from ..curves.knots import thinned

_SAMPLES = 20_000


def with_known(model: Graph, known: Mapping[str, Any], u: Array) -> tuple[Graph, list[str]]:
    """The model with the known blocks in place of their estimates, and the blocks that must now stay as they are."""
    for name in known.keys() - model.blocks.keys():
        raise UnknownName("known names a block that the model does not have:", name, model.blocks)
    wiring = _Wiring(model)
    for name in (name for name in model.blocks if name in known):
        if isinstance(known[name], Filter):
            wiring.place_filter(name, known[name])
        else:
            run = wiring.graph().simulate(u[:, :_SAMPLES].T, taps=wiring.sources[name])
            wiring.place_curve(name, known[name], run[wiring.sources[name][0]])
    return wiring.graph(), wiring.placed


class _Wiring:
    """A flat graph without loops that is being changed."""

    def __init__(self, model: Graph) -> None:
        self._inputs, self._outputs = model.inputs, model.output_taps
        self.blocks: dict[str, Any] = model.blocks
        self.sources = {name: list(entry.sources) for name, entry in model.entries.items()}
        self.placed: list[str] = []

    def graph(self) -> Graph:
        graph = Graph(self._inputs, self._outputs)
        for name, block in self.blocks.items():
            graph.add(name, block, *self.sources[name])
        return graph

    def _passes_gain(self, name: str) -> bool:
        block = self.blocks[name]
        return not isinstance(block, Curve | Envelope) and (name in self.placed or not isinstance(block, Filter))

    def _net(self, tap: str) -> set[str] | None:
        """The taps whose gain must change with this one's, or None if an end of the model or a known curve pins it."""
        net, size = {tap}, 0
        while size < (size := len(net)):
            for name, sources in self.sources.items():
                if self._passes_gain(name) and net & {name, *sources}:
                    net |= {name, *sources}
        pinned = [tap for name in self.placed if not self._passes_gain(name) for tap in (name, *self.sources[name])]
        return None if net & {*self._inputs, *self._outputs.values(), *pinned} else net

    def _rescale(self, net: set[str], gain: Any) -> None:
        """Multiply the net's signals by `gain`, and change no other."""
        for name, block in self.blocks.items():
            inner = 1 / gain if net & set(self.sources[name]) else 1
            outer = gain if name in net else 1
            if isinstance(block, Offset):
                self.blocks[name] = Offset(block.offset * outer)
            elif not self._passes_gain(name) and (inner, outer) != (1, 1):
                is_filter = isinstance(block, Filter)
                self.blocks[name] = (
                    scaled(block, inner * outer) if is_filter else block.transformed(Affine(inner), Affine(outer))
                )

    def place_filter(self, name: str, known: Filter) -> None:
        found = self.blocks[name]
        excess = signed_gain(found) / signed_gain(known)
        if net := self._net(self.sources[name][0]):
            self._rescale(net, excess)
        elif net := self._net(name):
            self._rescale(net, 1 / excess)
        others = [
            other for other, it in self.blocks.items() if isinstance(it, Filter) and other not in (name, *self.placed)
        ]
        if others and len(self._inputs) == len(self._outputs) == 1:  # filters in series share one delay
            other = self.blocks[others[0]]
            self.blocks[others[0]] = delayed(other, max(other.delay + found.delay - known.delay, 0))
        self.blocks[name] = known
        self.placed.append(name)

    def place_curve(self, name: str, known: Curve | Envelope, x: Array) -> None:
        found, (source,) = self.blocks[name], self.sources[name]
        before, after = self._net(source), self._net(name)
        is_centred = isinstance(self.blocks.get(source), Offset) and self.sources[source][0] in self._inputs
        given = Affine(1.0, -self.blocks[source].offset) if is_centred else None
        if isinstance(known, Envelope):
            x, given = np.abs(x), Affine()
        x = thinned(x, 300)
        into, out = _matched(known, x, found(x), None if before else given, bool(before), bool(after))
        if before:
            self._rescale(before, into.gain)
        if after:
            self._rescale(after, 1 / out.gain)
        self.blocks[name] = known
        self.placed.append(name)
        if isinstance(known, Envelope):
            return
        if is_centred:
            self.sources[name] = self.sources.pop(source)
            del self.blocks[source]
        else:
            self._insert(f"{name}_offset", into.shift, source, [name])
        readers = [other for other, sources in self.sources.items() if name in sources]
        if isinstance(last := self.blocks[readers[0]], Offset):
            self.blocks[readers[0]] = Offset(last.offset + out.shift / out.gain)
        else:
            self._insert(f"{name}_level", out.shift / out.gain, name, readers)
            self.placed += [f"{name}_level"] * is_centred

    def _insert(self, name: str, offset: float, source: str, readers: list[str]) -> None:
        order = [*self.blocks]
        order.insert(order.index(readers[0]), name)
        self.blocks = {each: self.blocks.get(each, Offset(offset)) for each in order}
        for reader in readers:
            self.sources[reader] = [name if tap == source else tap for tap in self.sources[reader]]
        self.sources[name] = [source]


def _matched(
    curve: Curve | Envelope, x: Array, y: Array, inner: Affine | None, any_gain: bool, any_outer_gain: bool
) -> tuple[Affine, Affine]:
    """The maps with y ≈ outer(curve(inner(x))), by a search over scales and shifts for what is not given."""
    spread, has_origin = x.std() or 1.0, isinstance(curve, Envelope)
    gains = np.outer([1, -1], np.geomspace(1e-7, 1e7, 281)).ravel() / spread if any_gain else np.ones(1)
    shifts = [0.0] if has_origin else np.linspace(-3, 3, 25) * spread - x.mean()
    options = [inner] if inner else [Affine(gain, gain * shift) for gain in gains for shift in shifts]
    with np.errstate(all="ignore"):
        values = curve(np.array(options)[:, :1] * x + np.array(options)[:, 1:])
        means, level = (side.mean(axis=-1) * (not has_origin) for side in (values, y))
        values = values - means[:, np.newaxis]
        scales = values.conj() @ y / (np.abs(values) ** 2).sum(axis=1) if any_outer_gain else np.ones(len(values))
        costs = np.sum(np.abs(y - level - scales[:, np.newaxis] * values) ** 2, axis=1)
    if np.isnan(costs).all():
        raise ValueError(f"the known curve {curve!r} is constant or undefined where its input lies")
    best = int(np.nanargmin(costs))
    return options[best], Affine(scales[best], level - scales[best] * means[best])
