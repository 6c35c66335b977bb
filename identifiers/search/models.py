"""Turn a candidate, found on standardised signals, into a normalised model in the user's units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...blocks import Affine, Block, Curve, Offset
from ...blocks.arrays import Array
from ...blocks.static.curve import IDENTITY
from ...graphs import Graph, series
from ..normalisation import Filter, cascade, chain, scaled, signed_gain, static_gain
from .families import thinned
from .networks import branches, loop, split
from .orders import delayed
from .workbench import Candidate

_SETTLING = 5000


def total_delay(structure: str, graph: Graph) -> int:
    """The least number of samples that the input takes to reach the output."""
    if structure == "feedback":
        return int(graph["linear1"].delay)
    paths = split(graph)[0]
    return min(sum(block.delay for block in path.blocks.values() if isinstance(block, Filter)) for path in paths)


def with_delay(blocks: Mapping[str, Block], extra: int) -> dict[str, Block]:
    """A cascade's blocks with all its delay, and `extra` samples more, in the first filter."""
    filters = {name: block for name, block in blocks.items() if isinstance(block, Filter)}
    delay = sum(block.delay for block in filters.values()) + extra
    return {**blocks, **{name: delayed(block, 0 if i else delay) for i, (name, block) in enumerate(filters.items())}}


def in_units(candidate: Candidate, u: Array, before: Affine, after: Affine, delay: int) -> Graph:
    """The normalised graph of y = after(candidate(before(u))), later by `delay` samples, which may be negative."""
    graph = candidate.graph
    if candidate.structure not in ("feedback", "parallel"):
        return cascade(u, before, after, **with_delay(chain(graph) or {}, delay))
    if "input_offset" in graph:
        before = Affine(before.gain, before.shift + graph["input_offset"].offset)
    if candidate.structure == "feedback":
        return _loop_in_units(graph, u, before, after, delay)
    paths, offset = split(graph)
    parts = [cascade(u, before, Affine(after.gain), **with_delay(path.blocks, delay)) for path in paths]
    level = after(offset) + sum(part["output_offset"].offset for part in parts)
    ahead = {"input_offset": parts[0]["input_offset"]}
    return branches([split(part)[0][0] for part in parts], {"output_offset": Offset(level)}, ahead)


def _loop_in_units(graph: Graph, u: Array, before: Affine, after: Affine, delay: int) -> Graph:
    """The loop's signal is y less its steady state, and the curve carries the gain of the way back."""
    centre = float(np.mean(u))
    bare = loop({name: block for name, block in graph.blocks.items() if name != "input_offset"})
    steady = bare.simulate(np.full(_SETTLING, before(centre)), taps="linear2")["linear2"][-_SETTLING // 5 :].mean()
    gain, curve = signed_gain(graph["linear3"]), graph["static"]
    drive = scaled(graph["linear1"], before.gain * after.gain * graph["linear2"].b[0])
    back = gain * after.gain * graph["linear2"].b[0]
    blocks = {
        "input_offset": Offset(-centre),
        "linear1": delayed(drive, drive.delay + delay),
        "linear2": graph["linear2"].replace(b=[1]),
        "static": curve.transformed(Affine(1 / after.gain, steady), Affine(back, -back * curve(steady))),
        "linear3": scaled(graph["linear3"], 1 / gain),
        "output_offset": Offset(after(steady + graph["output_offset"].offset)),
    }
    return loop(blocks)


def with_known(model: Graph, known: Mapping[str, Block], u: Array) -> Graph:
    """A normalised cascade with the known blocks in place of their estimates, and gains and offsets to suit."""
    blocks = model.blocks
    taps = model.simulate(u[:20_000], taps=list(blocks))
    filters = {name: block for name, block in blocks.items() if isinstance(block, Filter)}
    spare_delay = sum(block.delay - getattr(known.get(name), "delay", 0) for name, block in filters.items())
    kept: dict[str, Any] = {"input_offset": blocks.pop("input_offset")}
    carried, source, level = IDENTITY, "input_offset", blocks.pop("output_offset")
    for name, block in blocks.items():
        given: Any = known.get(name)
        if isinstance(block, Filter):
            kept[name] = given or delayed(block, max(spare_delay, 0))
            spare_delay *= given is not None
            gain = signed_gain(block) / signed_gain(kept[name])
            carried = Affine(carried.gain * gain, carried.shift and carried.shift * static_gain(block))
        elif given is None:
            assert isinstance(block, Curve)
            kept[name], carried = block.transformed(carried), IDENTITY
        else:
            first = source == "input_offset"
            x = thinned(carried.inverse()(taps[source]), 300)
            into = Affine(1.0, -kept.pop(source).offset) if first else None
            last = all(later in known for later in [*blocks][[*blocks].index(name) :])
            outer = np.prod(
                [signed_gain(known[n]) / signed_gain(b) for n, b in filters.items() if n in known and n not in kept]
            )  # type: ignore[arg-type]
            into, carried = _matched(
                given, x, block(carried(x)), into, _can_absorb(kept, known), outer if last else None
            )  # type: ignore[operator]
            if not first:
                _absorb(kept, known, into.gain)
                kept[f"{name}_offset"] = Offset(into.shift)
            kept[name] = given
        source = name
    _absorb(kept, known, carried.gain)
    assert isinstance(level, Offset)
    return series(**kept, output_offset=Offset(level.offset + carried.shift))


def _absorber(kept: Mapping[str, Block], known: Mapping[str, Block]) -> str | None:
    """The last free block from which a gain reaches the end of the cascade so far."""
    for name, block in reversed([*kept.items()]):
        if isinstance(block, Filter | Curve) and (name not in known or isinstance(block, Curve)):
            return None if name in known else name
    return None


def _can_absorb(kept: Mapping[str, Block], known: Mapping[str, Block]) -> bool:
    return _absorber(kept, known) is not None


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
