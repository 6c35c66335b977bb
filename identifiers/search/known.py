"""Put the blocks that the user knows into a cascade that was searched for without them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...blocks import Affine, Block, Curve, Offset
from ...blocks.arrays import Array
from ...blocks.static.curve import IDENTITY
from ...graphs import Graph, series
from ..core.normalisation import Filter, scaled, signed_gain, static_gain
from .families import thinned
from .orders import delayed


def with_known(model: Graph, known: Mapping[str, Any], u: Array) -> Graph:
    """A normalised cascade with the known blocks in place of their estimates, and gains and offsets to suit."""
    blocks: dict[str, Any] = model.blocks
    taps = model.simulate(u[:20_000], taps=list(blocks))
    kept = {"input_offset": blocks.pop("input_offset")}
    level = blocks.pop("output_offset").offset
    spare_delay = sum(
        getattr(block, "delay", 0) - getattr(known.get(name), "delay", 0) for name, block in blocks.items()
    )
    carried, source = IDENTITY, "input_offset"  # `carried` maps the new cascade's signal to the estimated one's
    for name, block in blocks.items():
        if isinstance(block, Filter):
            kept[name] = known.get(name) or delayed(block, max(spare_delay, 0))
            spare_delay *= name in known
            gain = signed_gain(block) / signed_gain(kept[name])
            carried = Affine(carried.gain * gain, carried.shift and carried.shift * static_gain(block))
        elif name not in known:
            kept[name], carried = block.transformed(carried), IDENTITY
        else:
            x = thinned(carried.inverse()(taps[source]), 300)
            inner = Affine(1.0, -kept.pop(source).offset) if source == "input_offset" else None
            any_gain, outer_gain = _absorber(kept, known) is not None, _gain_left_to(name, blocks, known)
            into, carried = _matched(known[name], x, block(carried(x)), inner, any_gain, outer_gain)
            if inner is None:
                _absorb(kept, known, into.gain)
                kept[f"{name}_offset"] = Offset(into.shift)
            kept[name] = known[name]
        source = name
    _absorb(kept, known, carried.gain)
    return series(**kept, output_offset=Offset(level + carried.shift))


def _gain_left_to(name: str, blocks: Mapping[str, Any], known: Mapping[str, Any]) -> float | None:
    """The gain that a known curve's output must have if all that follows it is known too; else None."""
    later = [*blocks][[*blocks].index(name) + 1 :]
    if not all(each in known for each in later):
        return None
    filters = (each for each in later if isinstance(blocks[each], Filter))
    return float(np.prod([(signed_gain(known[each]) / signed_gain(blocks[each])).real for each in filters]))


def _absorber(kept: Mapping[str, Block], known: Mapping[str, Block]) -> str | None:
    """The last free block from which a gain reaches the end of the cascade so far."""
    for name, block in reversed([*kept.items()]):
        if isinstance(block, Filter | Curve) and (name not in known or isinstance(block, Curve)):
            return None if name in known else name
    return None


def _absorb(kept: dict[str, Any], known: Mapping[str, Block], gain: float) -> None:
    if name := _absorber(kept, known):
        block = kept[name]
        kept[name] = scaled(block, gain) if isinstance(block, Filter) else block.transformed(outer=Affine(gain))


def _matched(
    curve: Curve, x: Array, y: Array, inner: Affine | None, any_gain: bool, outer_gain: float | None
) -> tuple[Affine, Affine]:
    """The maps with y ≈ outer(curve(inner(x))), by a search over scales and shifts for what is not given."""
    spread = x.std() or 1.0
    gains = np.outer([1, -1], np.geomspace(1e-7, 1e7, 281)).ravel() / spread if any_gain else np.ones(1)
    shifts = np.linspace(-3, 3, 25) * spread - x.mean()
    options = [inner] if inner else [Affine(gain, gain * shift) for gain in gains for shift in shifts]
    with np.errstate(all="ignore"):
        values = curve(np.array(options)[:, :1] * x + np.array(options)[:, 1:])
        means = values.mean(axis=1)
        values -= means[:, np.newaxis]
        scales = values @ y / (values**2).sum(axis=1) if outer_gain is None else np.full(len(values), outer_gain)
        costs = np.sum((y - y.mean() - scales[:, np.newaxis] * values) ** 2, axis=1)
    if np.isnan(costs).all():
        raise ValueError(f"the known curve {curve!r} is constant or undefined where its input lies")
    best = int(np.nanargmin(costs))
    return options[best], Affine(scales[best], y.mean() - scales[best] * means[best])
