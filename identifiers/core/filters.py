"""Filters as a fit reshapes them: their coefficients, delays and gains, and exact integrators."""

from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from ...blocks import FIR, IIR
from ...blocks.arrays import Array, rms
from ...blocks.block import Part
from ...blocks.linear.history import AllPole

Filter = FIR | IIR

_RINGING = 100
"""The samples of an impulse response that stand for the whole of one that never decays."""


class Integrating(IIR):
    """y = B/A·1/(1 − z⁻¹)·(x − balance) + level. The pole at 1 is structure, which no fit moves.

    It runs as (1 − z⁻¹)/(1 − z⁻¹)². From a settled start it then balances at its first input and needs no parameter
    for that; from a free one, the two states are its level and its balance. Those two fields only record the outcome.
    """

    balance: float = 0.0
    level: float = 0.0

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        blocks = FIR(self.b), AllPole(self.a[1:]), FIR([1, -1]), Accumulator([-2.0, 1.0])
        return tuple(Part(block, (source,)) for source, block in enumerate(blocks))

    @property
    def parameters(self) -> tuple[str, ...]:
        return "b", "a"

    def layout(self) -> dict[str, Array]:
        return IIR(self.b, self.a).layout()

    def multiplied_out(self) -> IIR:
        """The ordinary filter. A is rounded so that the product's coefficients add up to exactly 0."""
        return IIR(self.b, np.convolve(np.round(self.a * 2.0**44) / 2.0**44, [1, -1]))


class Accumulator(AllPole):
    """The last part of `Integrating`."""


class Shape(NamedTuple):
    """A filter whose free coefficients are b[delay:stop] and a[1 : poles + 1]."""

    delay: int
    stop: int
    poles: int


def coefficients(block: Filter) -> tuple[Array, Array]:
    """b and a, with any sections multiplied out."""
    b, a = zip(*block.factors(), strict=True)
    return reduce(np.convolve, b), reduce(np.convolve, a)


def filter_of(b: Array, a: Array, like: Filter | None = None) -> Filter:
    """The filter, as an FIR if it has no poles. It integrates if `like` does."""
    return like.replace(b=b, a=a) if isinstance(like, Integrating) else IIR(b, a) if len(a) > 1 else FIR(b)


def with_integrator_apart(block: Filter) -> Filter:
    """The filter as `Integrating`, if it has a pole at 1."""
    b, a = coefficients(block)
    return block if isinstance(block, Integrating) or a.sum() else Integrating(b, np.cumsum(a)[:-1])


def shape_of(block: Filter) -> Shape:
    """The filter's present shape."""
    b, a = coefficients(block)
    return Shape(block.delay, len(b), len(a) - 1)


def delayed(block: Filter, delay: int) -> Filter:
    """The filter with exactly this many leading zeros."""
    b, a = coefficients(block)
    return filter_of(np.concatenate([np.zeros(delay), b[block.delay :]]), a, block)


def reshaped(block: Filter, shape: Shape) -> Filter:
    """The filter cut or padded to a shape. A new leading coefficient is tiny, since a zero would be structure."""
    old_b, old_a = coefficients(block)
    b, a = (np.zeros(size, np.result_type(old_b, old_a)) for size in (shape.stop, shape.poles + 1))
    b[shape.delay : len(old_b)], a[: len(old_a)] = old_b[shape.delay : shape.stop], old_a[: len(a)]
    b[shape.delay] = b[shape.delay] or 1e-9 * np.abs(old_b).max()
    return filter_of(b, a, block)


def truncated(block: Filter, longest: int, tolerance: float) -> FIR:
    """At most `longest` samples of the impulse response after its delay, less a tail with that share of the energy."""
    response = block.impulse_response(block.delay + longest)
    tail = np.cumsum(np.abs(response[::-1]) ** 2)[::-1]
    return FIR(response[: max(np.count_nonzero(tail > tolerance * tail[0]), block.delay + 1)])


def scaled(block: Filter, factor: complex) -> Filter:
    """The filter times a number."""
    if isinstance(block, FIR):
        return FIR(block.coefficients * factor)
    b = block.b * np.ones_like(factor)
    np.atleast_2d(b)[0] *= factor
    return block.replace(b=b)


def in_series(first: Filter, second: Filter) -> Filter:
    """One filter that does what the two do."""
    b, a = map(np.convolve, coefficients(first), coefficients(second))
    return filter_of(b, a, first if isinstance(first, Integrating) else second)


def static_gain(block: Filter) -> Any:
    """The response to a constant; of an `Integrating` filter, its slope."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.prod([b.sum() / a.sum() for b, a in block.factors()])


def signed_gain(block: Filter) -> complex:
    """√Σ|h[k]|², with the sign or phase of the largest sample; 1 for a filter that passes nothing."""
    block = with_integrator_apart(block)
    decays = np.abs(block.poles()).max(initial=0) < 1
    response = block.whole_impulse_response() if decays else block.impulse_response(block.delay + _RINGING)
    peak = response[np.argmax(np.abs(response))]
    return rms(response) * np.sqrt(len(response)) * peak / abs(peak) if peak else 1.0


def time_constant(block: Filter) -> float:
    """That of the slowest pole, in samples."""
    return _time_constant(tuple(tuple(a.tolist()) for _, a in block.factors()))


@lru_cache(maxsize=64)
def _time_constant(denominators: tuple[tuple[complex, ...], ...]) -> float:
    radius = max(np.abs(np.roots(a)).max(initial=0) for a in denominators)
    return float(-1 / np.log(np.clip(radius, 1e-9, 1 - 1e-12)))


def filtered(b: Any, a: Any, signals: Array) -> Array:
    """`scipy.signal.lfilter` along the last axis."""
    from scipy.signal import lfilter

    return np.asarray(lfilter(b, a, signals))


def lagged(signals: Array, time_constant: float) -> Array:
    """The signals through a lag of unit gain, from rest."""
    pole = np.exp(-1 / time_constant)
    return filtered([1 - pole], [1, -pole], signals)


_ENDLESS_GAIN = 1e9
"""Between standardised signals, a static gain that only a pole within rounding of 1 gives."""


def response(block: Filter, x: Array, rest: Any = 0.0) -> Array:
    """The filter's output, if its input was `rest` for ever before. One that never settles starts from 0."""
    moved, gain = filtered(*coefficients(block), x - rest), static_gain(block)
    if isinstance(block, Integrating):
        return np.cumsum(moved, axis=-1)
    return moved + rest * gain if abs(gain) < _ENDLESS_GAIN else moved


def factors_of(polynomial: Array) -> list[Array]:
    """Its monic factors: of first order, or of first and second order if that keeps them real."""
    roots = np.roots(np.trim_zeros(polynomial))
    if np.iscomplexobj(polynomial):
        return [np.array([1, -root]) for root in roots]
    factors = [np.poly([root, root.conj()] if root.imag else [root]).real for root in roots if root.imag >= 0]
    return [np.asarray(factor) for factor in factors]


def product(factors: list[Array]) -> Array:
    """The factors multiplied out."""
    return reduce(np.convolve, factors, np.ones(1))
