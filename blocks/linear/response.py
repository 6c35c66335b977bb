"""What linear blocks with one input and one output tell about themselves."""

from functools import reduce
from typing import Any

import numpy as np

from ..arrays import Array, as_numbers
from ..settings import constants, real, whole
from .model import LinearModel
from .realisation import Matrices, companion

MAX_RESPONSE = 10**8


class Rational(LinearModel):
    """A transfer function H(z) = Π Bᵢ(z⁻¹)/Aᵢ(z⁻¹). A subclass gives the factors."""

    def factors(self) -> list[tuple[Array, Array]]:
        """The pairs (bᵢ, aᵢ), in powers of z⁻¹."""
        raise NotImplementedError

    def frequency_response(self, frequencies: Any, sample_rate: float = 1.0) -> Array:
        """H(e^{2πjf/sample_rate}). With no sample rate, frequencies are in cycles per sample.

        It is infinite at a pole.
        """
        delay = 1 / unit_circle(frequencies, sample_rate)
        pairs = [(np.polyval(b[::-1], delay), np.polyval(a[::-1], delay)) for b, a in self.factors()]
        response = reduce(np.multiply, (b / np.where(a == 0, 1, a) for b, a in pairs))
        return np.where(np.any([a == 0 for _, a in pairs], axis=0), np.inf, response)[()]

    def impulse_response(self, samples: int = 100) -> Array:
        """The first samples of the response to a unit impulse at sample 0."""
        from scipy.signal import lfilter

        response: Array = np.eye(1, whole(samples, "samples", 1, MAX_RESPONSE))[0]
        for b, a in self.factors():
            response = lfilter(b, a, response)
        return finite_response(response, self)

    def poles(self) -> Array:
        """The poles in z, without those at the origin."""
        return np.concatenate([np.roots(np.trim_zeros(a)) for _, a in self.factors()])

    def zeros(self) -> Array:
        """The zeros in z, without those at the origin."""
        return np.concatenate([np.roots(np.trim_zeros(b)) for b, _ in self.factors()])

    def _length(self) -> int:
        return sum(len(b) + len(a) - 1 for b, a in self.factors())

    def _matrices(self) -> Matrices:
        return reduce(Matrices.then, (companion(*_in_powers_of_z(b, a)) for b, a in self.factors()))

    def factored(self) -> tuple[Array, Array, complex, int]:
        firsts = [(int(np.argmax(b != 0)), b) for b, _ in self.factors()]
        return self.zeros(), self.poles(), np.prod([b[i] for i, b in firsts]), sum(i for i, _ in firsts)

    def to_scipy(self, sample_rate: float | None = None) -> Any:
        """The same system as a `scipy.signal.dlti`: a transfer function, or zeros and poles for sections.

        The default sample rate is that of the block's graph.
        """
        from scipy import signal

        dlti: Any = signal.dlti
        pairs, dt = [_in_powers_of_z(b, a) for b, a in self.factors()], self._timebase(sample_rate)
        if len(pairs) > 1:
            zeros, poles = (np.concatenate([np.roots(pair[side]) for pair in pairs]) for side in (0, 1))
            return dlti(zeros, poles, np.prod([b[0] for b, _ in pairs]), dt=dt)
        system = dlti([1.0], [1.0], dt=dt)
        system.num, system.den = pairs[0]  # the constructor would drop coefficients below 1e-14
        return system


def _in_powers_of_z(b: Array, a: Array) -> tuple[Array, Array]:
    length = max(len(b), len(a))
    b, a = np.pad(b, (0, length - len(b))), np.pad(a, (0, length - len(a)))
    return b[np.argmax(b != 0) :], a


def unit_circle(frequencies: Any, sample_rate: float) -> Array:
    """z = e^{2πjf/sample_rate}."""
    given, rate = as_numbers(frequencies, "frequencies"), real(sample_rate, "sample_rate", above=0)
    if given.size:
        constants(given, "frequencies", real_only=True)
    return np.asarray(np.exp(2j * np.pi * (np.fmod(given.real, rate) / rate)))


def finite_response(response: Array, block: object) -> Array:
    """An impulse response, unless it has overflowed."""
    if len(overflows := np.argwhere(~np.isfinite(response))):
        raise ValueError(f"{block!r} is unstable, and overflows at sample {overflows[0, 0]}; ask for fewer samples")
    return response
