"""Find the noise levels that give a signal-to-noise ratio."""

from typing import Any, TypeVar

import numpy as np

from ..blocks import Noise
from ..blocks.arrays import Array, rms
from ..blocks.settings import names
from .engine.runnable import Runnable

_FIRST_SHARE, _TRIALS, _TOLERANCE = 1e-3, 30, 1e-3
"""The first trial is faint enough to pass curves as if they were straight, and the last is right to 0.01 dB."""

R = TypeVar("R", bound=Runnable)


def with_snr(graph: R, snr: float, inputs: Any, samples: int | None, tap: str | None) -> R:
    """The graph with its noise scaled as `Graph.with_snr` describes."""
    noises = {path: block for path, block in graph.blocks.items() if isinstance(block, Noise)}
    if not noises:
        raise ValueError("the graph has no noise block to set; add one, such as GaussianNoise()")
    switched = [it.block for it in graph.plan().netlist.switches if isinstance(it.block, Noise)]
    levels = [noise.level for noise in [*noises.values(), *switched]]
    if not (taps := (*names(tap, "tap"), *graph.outputs)):
        raise ValueError("the graph has no output; give the tap at which the SNR is to hold")
    tap = taps[0]

    def signal(of: R) -> Array:
        return of.detached().simulate(inputs, samples=samples, taps=tap, seed=0)[tap]

    def scaled(factor: float) -> R:
        return graph.with_each_block(
            lambda it: it.with_level(factor * (it.level if any(levels) else 1.0)) if isinstance(it, Noise) else it
        )

    clean = signal(graph.without_noise())
    wanted = _deviation(clean) * 10 ** (-snr / 20)
    if not wanted:
        raise ValueError(f"the noise-free signal at {tap!r} is constant, so it has no SNR; give an input that moves it")
    total = float(np.linalg.norm(levels)) or len(levels) ** 0.5
    if not switched and _all_added_at(graph.detached(), tap, noises):
        return scaled(wanted / total)
    factor = _FIRST_SHARE * wanted / total
    for _ in range(_TRIALS):  # one step is enough where the noise passes through linear blocks only
        reached = _deviation(signal(scaled(factor)) - clean)
        if abs(reached / wanted - 1) < _TOLERANCE:
            return scaled(factor)
        factor *= wanted / reached if reached else 10
    raise ValueError(
        f"no noise level gives {snr:g} dB at {tap!r}: the noise does not reach it, or is limited on the way"
    )


def _deviation(signal: Array) -> float:
    return rms(signal - signal.mean()) if len(signal) else 0.0


def _all_added_at(graph: Runnable, tap: str, noises: dict[str, Noise]) -> bool:
    """Whether the noise blocks form a chain, outside feedback, that ends at the tap."""
    plan = graph.plan()
    by_wire = {plan.netlist.taps[path]: path for path in noises.keys() - plan.looped}
    wire, passed = plan.netlist.wire(tap), 0
    while wire in by_wire:
        wire, passed = plan.netlist.sources[by_wire[wire]][0], passed + 1
    return passed == len(noises)
