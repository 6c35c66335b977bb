"""The one normalisation of cascades.

Gain, sign and offset can move between neighbouring blocks without changing the output. They are fixed so:

1. "input_offset" subtracts the operating point, each curve passes through the origin, and "output_offset" adds
   what remains. The operating point is the input at which the record rests before it moves, or else its mean.
   Before an integrator, it is the input that holds the level.
2. Each filter has Σ|h[k]|² = 1, and its largest sample is positive. An integrator does not count in h.
3. The last curve carries the gain; with no curve, the last filter does. An earlier curve keeps its input's
   standard deviation, and rises with it (if it is even, with its square).

With several channels, the filters that meet at an output curve share rule 2, and with no output curve they carry
the gain. A baseband input is not centred, since an envelope curve depends on where its origin is.
"""

from typing import Any

import numpy as np

from ...blocks import Affine, Block, Curve, Delay, Envelope, Gain, Noise, Offset
from ...blocks.arrays import Array, as_signal, rms
from ...blocks.settings import real
from ...blocks.static.curve import IDENTITY
from ...graphs import Graph, series
from .filters import Filter, Integrating, scaled, signed_gain, static_gain, with_integrator_apart

_NEARLY_EVEN = 0.2
"""A curve whose output is correlated less with its input takes its sign from the input's square."""


def standardiser(signal: Array) -> Affine:
    """The map that gives a signal with gaps mean 0 and standard deviation 1 (if it is constant, only the mean)."""
    known = signal[~np.isnan(signal)]
    centre = known[0] + np.mean(known - known[0])
    return Affine(rms(known - centre) or 1.0, centre.item()).inverse()


def cascade(
    u: Array, before: Affine = IDENTITY, after: Affine = IDENTITY, rest: Any = None, /, **blocks: Block
) -> Graph:
    """The normalised graph of y = after(blocks in series(before(u))), for a training input that starts at `rest`."""
    centre = 0.0 if np.iscomplexobj(u) else np.mean(u).item() if rest is None else rest
    carried = Affine(before.gain, before(centre))  # from the new graph's signal to the given blocks'
    signal, kept = u - centre, dict[str, Any]()
    curves = [name for name, block in blocks.items() if isinstance(block, Curve | Envelope)]
    for name, block in blocks.items():
        if isinstance(block, Gain):
            carried = Affine(block.gain * carried.gain, block.gain * carried.shift)
        elif isinstance(block, Offset):
            carried = Affine(carried.gain, carried.shift + block.offset)
        elif isinstance(block, Delay):
            kept[name] = block
        elif isinstance(block, Filter):
            gain = signed_gain(block := with_integrator_apart(block))
            if isinstance(block, Integrating):
                imbalance = (carried.shift - block.balance) / carried.gain
                if earlier := [other for other in kept if other in curves]:
                    kept[earlier[-1]] = kept[earlier[-1]].transformed(outer=Affine(1.0, imbalance))
                else:
                    signal, centre = signal + imbalance, centre - imbalance
                rest, block = block.level, block.multiplied_out()
            else:
                rest = carried.shift and carried.shift * static_gain(block)
            kept[name], carried = scaled(block, 1 / gain), Affine(carried.gain * gain, rest)
        elif isinstance(block, Curve | Envelope):
            gain, origin = 1.0, block(carried.shift)
            if name != curves[-1]:
                x = series(**kept).simulate(signal)["y"]
                gain = curve_gain(x, block(carried(x)))
            kept[name] = block.transformed(carried, Affine(gain, origin).inverse())
            carried = Affine(gain, origin)
        else:
            raise ValueError(f"only filters and curves can be normalised, but block {name!r} is {block!r}")
    gain = after.gain * carried.gain
    if curves:
        kept[curves[-1]] = kept[curves[-1]].transformed(outer=Affine(gain))
    elif filters := [name for name, block in kept.items() if isinstance(block, Filter)]:
        kept[filters[-1]] = scaled(kept[filters[-1]], gain)
    else:
        kept["gain"] = Gain(gain)
    return series(input_offset=Offset(-centre), **kept, output_offset=Offset(after(carried.shift)))


def curve_gain(x: Array, y: Array) -> Any:
    """What rule 3 divides an earlier curve by, given its input and output."""
    x, y = x - x.mean(), y - y.mean()
    if not (rms(x) and rms(y)):
        return 1.0
    correlation = np.mean(x.conj() / rms(x) * y / rms(y))
    if np.iscomplexobj(correlation):
        return rms(y) / rms(x) * np.exp(1j * np.angle(correlation))
    direction = correlation if abs(correlation) > _NEARLY_EVEN else np.mean((x / rms(x)) ** 2 * y)
    return rms(y) / rms(x) * (-1.0 if direction < 0 else 1.0)


def chain(graph: Graph) -> dict[str, Block] | None:
    """The blocks of a graph that is one path from its input to its output, in order and without noise."""
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        return None
    entries, tap = graph.entries, graph.output_taps[graph.outputs[0]]
    blocks: dict[str, Block] = {}
    while tap != graph.inputs[0]:
        if tap not in entries or len(entries[tap].sources) != 1:
            return None
        name, (block, (tap,)) = tap, entries.pop(tap)
        inner = chain(block) if isinstance(block, Graph) else {} if isinstance(block, Noise) else {name: block}
        if inner is None:
            return None
        blocks = {f"{name}_{key}" if key in blocks else key: value for key, value in inner.items()} | blocks
    return blocks


def normalise(graph: Graph, u: Any, rest: float | None = None) -> Graph:
    """A cascade of filters and curves as the identifiers would report it, had they been given the input `u`.

    For a record that starts at rest, `rest` is the input there.
    """
    blocks = chain(graph) if isinstance(graph, Graph) else None
    if blocks is None:
        raise ValueError(f"normalise takes a graph of blocks in series, but got {graph!r}")
    signal = as_signal(u, "u")
    if not len(signal):
        raise ValueError("u is empty")
    model = cascade(signal, IDENTITY, IDENTITY, None if rest is None else real(rest, "rest"), **blocks)
    model.sample_rate = graph.sample_rate
    return model
