"""The equaliser or predistorter of a cascade."""

from itertools import zip_longest
from typing import Any

import numpy as np

from ...blocks import FIR, IIR, Block, Delay, Gain, Noise, Offset, Process, StateSpace
from ...blocks.arrays import Array, as_signal, is_complex, rms
from ...blocks.linear.history import poles_within
from ...blocks.linear.model import LinearModel
from ...blocks.linear.realisation import Matrices, inverted
from ...blocks.linear.response import Rational
from ...blocks.memoryless import Memoryless
from ...blocks.settings import real
from ..engine.runnable import Runnable
from ..wiring import chained
from .curve_inversion import ENVELOPES, Span, inverse_curve, own_span
from .linearisation import series_paths
from .operating_point import time_invariant

_LONGEST_RESPONSE = 2**18
_ZERO_RADIUS = 1 - 1e-9
"""A zero beyond this radius is not taken to lie inside the unit circle."""


def inverse_blocks(graph: Runnable, over: Any, tolerance: float, regularisation: float) -> tuple[dict[str, Block], int]:
    """The blocks of a cascade's inverse, in order, and its delay. `blocktap.graphs.inverse` describes them."""
    tolerance = real(tolerance, "tolerance", at_least=1e-12, below=1)
    regularisation = real(regularisation, "regularisation", at_least=0)
    blocks, inverses, delay = _cascade(graph), list[dict[str, Block]](), 0
    spans = _spans(blocks, over)
    for name, block in blocks.items():
        if isinstance(block, Offset):
            inverses.append({name: Offset(-block.offset)})
        elif isinstance(block, Delay):
            delay += block.samples
        elif isinstance(block, LinearModel):
            undone, lag = _inverse_filter(name, block, tolerance, regularisation)
            inverses.append({name: undone})
            delay += lag
        else:
            inverses.append(inverse_curve(name, block, spans[name], tolerance))
    chain: dict[str, Block] = {}
    for name, block in (item for step in reversed(inverses) for item in step.items()):
        name = name.replace("/", "_")
        while name in chain or name in ("u", "y"):
            name += "_inverse"
        chain[name] = block
    return chain, delay


def _cascade(graph: Runnable) -> dict[str, Any]:
    """The blocks from the input to the output, by path: filters, offsets and curves."""
    quiet = time_invariant(graph, "an inverse")
    paths = series_paths(quiet.plan(), quiet)
    if paths is None:
        raise ValueError(
            f"only blocks in series, with one input and one output, can be inverted, but got {graph!r}. For another "
            "graph, identify the inverse from records, with the output as its input"
        )
    blocks = {path: graph[path] for path in paths if not isinstance(graph[path], Noise)}
    for name, block in blocks.items():
        if isinstance(block, Process):
            blocks[name] = block.sampled()
        elif not isinstance(block, LinearModel | Memoryless):
            raise ValueError(f"only filters and curves can be inverted, but block {name!r} is {block!r}")
    return blocks


def _spans(blocks: dict[str, Any], over: Any) -> dict[str, Span]:
    """The range of each curve's input."""
    curves = [name for name, block in blocks.items() if not isinstance(block, LinearModel | Offset)]
    if over is None:
        own = {name: own_span(blocks[name]) for name in curves}
        if unknown := [name for name, span in own.items() if span is None]:
            raise ValueError(f"curve {unknown[0]!r} has no range of its own; give over=(lower, upper), or a signal")
        return {name: span for name, span in own.items() if span}
    x = as_signal(over, "over")
    if len(x) < 2 or (len(x) == 2 and (is_complex(x) or x[0] >= x[1])):
        raise ValueError(f"over must be a pair (lower, upper) or a signal, but got {over!r}")
    is_pair, spans = len(x) == 2, dict[str, Span]()
    for name, block in blocks.items():
        if isinstance(block, ENVELOPES):
            spans[name] = 0.0, np.abs(x).max()
        elif name in curves and is_complex(x):
            raise ValueError(f"curve {name!r} has a complex input but is no envelope curve, so it cannot be inverted")
        elif name in curves:
            spans[name] = x.min(), x.max()
        if len(spans) == len(curves):
            break
        if is_pair:
            x = _reach(block, x, any(isinstance(each, ENVELOPES) for each in blocks.values()))
        else:
            x = chained(Runnable, {"block": block}, None).simulate(x)["y"]
    return spans


def _reach(block: Any, ends: Array, circular: bool) -> Array:
    """The least and greatest output for any input between `ends`, or, if `circular`, of such an amplitude."""
    if circular:
        radius = np.abs(ends).max()
        if isinstance(block, LinearModel):
            radius *= np.abs(block.whole_impulse_response()).sum()
        else:
            radius = np.abs(block(np.linspace(-radius, radius, 1001))).max()
        return np.array([-radius, radius])
    if isinstance(block, LinearModel):
        response = block.whole_impulse_response()
        return np.asarray(ends.mean() * response.sum() + (ends - ends.mean()) * np.abs(response).sum())
    return np.sort(block(ends))


def _inverse_filter(name: str, block: Any, tolerance: float, regularisation: float) -> tuple[Block, int]:
    """The filter G with G·H = z^−delay, and that delay."""
    parts = [b for b, _ in block.factors()] if isinstance(block, Rational) else [block.impulse_response(block.states)]
    if not all(map(np.any, parts)):
        raise ValueError(f"block {name!r} passes nothing, so it has no inverse")
    if isinstance(block, Gain):
        return Gain(1 / block.gain), 0
    if isinstance(block, StateSpace):
        zeros, poles, factor, delay = block.factored()
        if not regularisation and (np.abs(zeros) < _ZERO_RADIUS).all():
            return StateSpace(*inverted(Matrices(**block.fields()), delay)), delay
        factors = [
            (np.array([1, -zero]), np.array([1, -pole])) for zero, pole in zip_longest(zeros, poles, fillvalue=0)
        ]
        factors.append((np.array([factor]), np.ones(1)))
    else:
        delay = sum(int(np.argmax(b != 0)) for b, _ in block.factors())
        factors = [(np.trim_zeros(b, "f"), a) for b, a in block.factors()]
        if not regularisation and all(poles_within(b[1:] / b[0], _ZERO_RADIUS) for b, _ in factors):
            longest = max(len(b) for b, _ in factors)
            longest += longest == 1 < len(factors)  # a column of sections would be read as one polynomial
            return IIR([a for _, a in factors], [np.pad(b, (0, longest - len(b))) for b, _ in factors]), delay
    size = 1 << max(8 * sum(len(b) + len(a) for b, a in factors), 256).bit_length()
    while size <= 2 * _LONGEST_RESPONSE:
        if found := _truncated_inverse(factors, size, tolerance, regularisation):
            taps, lag = found
            return FIR(taps if is_complex(block.packed) else taps.real), delay + lag
        size *= 2
    frequencies = np.arange(-2048, 2049) / 4096
    weakest = frequencies[::-1][np.nanargmin(np.abs(block.frequency_response(frequencies[::-1])))]
    raise ValueError(
        f"filter {name!r} passes next to nothing at {weakest:.3g} cycles per sample, so it has no stable inverse; "
        f"give {'a larger ' * bool(regularisation)}regularisation, such as {max(1e-4, 100 * regularisation):g}, to "
        "invert it at the other frequencies"
    )


@np.errstate(all="ignore")
def _truncated_inverse(
    factors: list[tuple[Array, Array]], size: int, tolerance: float, regularisation: float
) -> tuple[Array, int] | None:
    """The part of the two-sided impulse response of 1/H that matters, and how much of it precedes time 0.

    None if it does not die away well within `size` samples.
    """
    response = np.prod([np.fft.fft(b, size) / np.fft.fft(a, size) for b, a in factors], axis=0)
    unit = rms(response[np.isfinite(response)])
    response = response / unit
    spectrum = np.where(np.isfinite(response), response.conj() / (np.abs(response) ** 2 + regularisation), 0)
    taps = np.fft.fftshift(np.fft.ifft(spectrum))
    # A tail of energy E changes G·H by at most max|H|·√E, in the root mean square.
    allowed = (tolerance / np.abs(response[np.isfinite(response)]).max()) ** 2 / 2
    first, after_last = (np.searchsorted(np.cumsum(np.abs(side) ** 2), allowed) for side in (taps, taps[::-1]))
    if not np.isfinite(taps).all() or min(first, after_last) < size // 4:
        return None
    first = min(first, size // 2)
    kept = taps[first : max(size - after_last, size // 2 + 1)] / unit
    return kept, int(size // 2 - first)
