"""The one normalisation of cascades.

Gain, sign and offset can move between neighbouring blocks without changing the output. They are fixed so:

1. "input_offset" subtracts the input's mean, each curve passes through the origin, and "output_offset" adds
   what remains. At rest, the model is then in the steady state of the mean input.
2. Each filter has Σ|h[k]|² = 1, and its largest sample is positive.
3. The last curve carries the gain; with no curve, the last filter does. An earlier curve keeps its input's
   standard deviation, and rises with it (if it is even, with its square).

With several channels, the filters that meet at an output curve share rule 2, and with no output curve they carry
the gain. A baseband input is not centred, since an envelope curve depends on where its origin is.
"""

from typing import Any

import numpy as np

from ...blocks import FIR, IIR, Affine, Block, Curve, Delay, Envelope, Gain, Noise, Offset
from ...blocks.arrays import Array, as_signal, rms
from ...blocks.static.curve import IDENTITY
from ...graphs import Graph, series

Filter = FIR | IIR


def standardiser(signal: Array) -> Affine:
    """The map that gives a signal with gaps mean 0 and standard deviation 1 (if it is constant, only the mean)."""
    known = signal[~np.isnan(signal)]
    centre = known[0] + np.mean(known - known[0])
    return Affine(rms(known - centre) or 1.0, centre.item()).inverse()


def scaled(block: Filter, factor: complex) -> Filter:
    """The filter times a number."""
    if isinstance(block, FIR):
        return FIR(block.coefficients * factor)
    b = block.b * np.ones_like(factor)
    np.atleast_2d(b)[0] *= factor
    return IIR(b, block.a)


def signed_gain(block: Filter) -> complex:
    """√Σ|h[k]|², with the sign or phase of the largest sample; 1 for a filter that passes nothing."""
    response = block.whole_impulse_response()
    peak = response[np.argmax(np.abs(response))]
    return rms(response) * np.sqrt(len(response)) * peak / abs(peak) if peak else 1.0


def cascade(u: Array, before: Affine = IDENTITY, after: Affine = IDENTITY, **blocks: Block) -> Graph:
    """The normalised graph of y = after(blocks in series(before(u))), where `u` is the training input."""
    centre = 0.0 if np.iscomplexobj(u) else np.mean(u).item()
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
            gain = signed_gain(block)
            kept[name] = scaled(block, 1 / gain)
            carried = Affine(carried.gain * gain, carried.shift and carried.shift * static_gain(block))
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


def static_gain(block: Filter) -> Any:
    """The response to a constant."""
    return np.prod([b.sum() / a.sum() for b, a in block.factors()])


def curve_gain(x: Array, y: Array) -> Any:
    """What rule 3 divides an earlier curve by, given its input and output."""
    x, y = x - x.mean(), y - y.mean()
    if not (rms(x) and rms(y)):
        return 1.0
    correlation = np.mean(x.conj() / rms(x) * y / rms(y))
    if np.iscomplexobj(correlation):
        return rms(y) / rms(x) * np.exp(1j * np.angle(correlation))
    direction = correlation if abs(correlation) > 0.2 else np.mean((x / rms(x)) ** 2 * y)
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


def normalise(graph: Graph, u: Any) -> Graph:
    """A cascade of filters and curves as the identifiers would report it, had they been given the input `u`."""
    blocks = chain(graph) if isinstance(graph, Graph) else None
    if blocks is None:
        raise ValueError(f"normalise takes a graph of blocks in series, but got {graph!r}")
    signal = as_signal(u, "u")
    if not len(signal):
        raise ValueError("u is empty")
    model = cascade(signal, IDENTITY, IDENTITY, **blocks)
    model.sample_rate = graph.sample_rate
    return model
