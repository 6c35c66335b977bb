"""Static blocks for complex baseband: gains that depend on the amplitude alone, and I/Q imbalance."""

from functools import lru_cache

import numpy as np

from ..arrays import Array, Sample
from ..block import Equations
from ..compiling import Function, times
from ..memoryless import Memoryless, Room
from ..settings import constants, real
from .curve import IDENTITY, Affine, Curve, CurveWrapper
from .elementary import decay, log
from .function import Static


def _amplitude(x: Sample) -> Sample:
    """|x|. The test is settled when a real signal is compiled, and `abs` of a complex one would not vectorise."""
    return abs(x.real) if x.imag == 0 else np.sqrt(x.real * x.real + x.imag * x.imag)


def _input_partials(x: Sample, gain: Sample, slope: Sample, dx: Array) -> None:
    """The derivatives of x·f(|x|), given f and f′."""
    r = _amplitude(x)
    if len(dx) == 1:
        dx[0] = gain + slope * r
    else:
        dx[0], dx[1] = gain + slope * (r / 2), slope * x * x * (0.5 / r if r > 0 else 0.0)


@lru_cache(maxsize=256)
def _enveloping(gain: Function, gain_partials: Function) -> tuple[Function, Function]:
    """The equations of x·gain(min(|x|, reach)), where the reach is the last of `p`."""

    def output(p: Array, s: Array, x: Sample) -> Sample:
        return x * gain(p[:-1], s, min(_amplitude(x), p[-1].real))

    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        r = min(_amplitude(x), p[-1].real)
        gain_partials(p[:-1], s, r, dp, ds, dx)
        for i in range(len(dp)):
            dp[i] *= x
        _input_partials(x, gain(p[:-1], s, r), dx[0] * (r < p[-1].real), dx)

    return output, partials


class Envelope(CurveWrapper):
    """y = x·curve(|x|), for a curve or a function. A complex curve turns the phase too (AM/PM).

    Beyond the amplitude `reach`, if one is given, the gain stays at curve(reach).
    """

    reach: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.curve, Envelope | Saleh | Rapp):
            raise ValueError(f"{type(self.curve).__name__} is an envelope block already: use it without Envelope")
        if not isinstance(self.curve, Curve):
            self._set(curve=Static(self.curve))
        if self.reach is not None:
            self._set(reach=real(self.reach, "Envelope's reach", above=0))

    def constants(self) -> Array:
        return np.append(self.curve.constants(), self.reach or np.finfo(float).max)

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> "Envelope":
        """The block x ↦ outer(f(inner(x))), for maps that only scale and turn."""
        if inner.shift or outer.shift:
            raise ValueError("an envelope curve cannot absorb an offset")
        curve = self.curve.transformed(Affine(abs(inner.gain)), Affine(inner.gain * outer.gain))
        return Envelope(curve, self.reach and self.reach / abs(inner.gain))

    def equations(self) -> Equations:
        gain, _, gain_partials, _ = self.curve.equations()
        output, partials = _enveloping(gain, gain_partials)
        return self._complete(output, partials=partials)

    def run_into(self, room: Room, p: Array, inputs: tuple[Array, ...], tuned: bool = False) -> tuple[Array, bool]:
        if not self.takes_chunks:
            return super().run_into(room, p, inputs, tuned)
        gain = self.curve.run(p[:-1], (np.minimum(np.abs(inputs[0]), p[-1].real),))
        with np.errstate(all="ignore"):  # the scheduler reports an overflow
            return np.multiply(inputs[0], gain, out=room(np.result_type(inputs[0], gain))), False


class IQImbalance(Memoryless):
    """y = x + image·conj(x): a modulator or demodulator whose two arms differ in gain or are not in quadrature."""

    image: complex = 0j
    is_affine = True

    def __post_init__(self) -> None:
        self._set(image=complex(constants(self.image, "IQImbalance's image", 0)))

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return x + p[0] * np.conj(x)

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[0], dx[0], dx[1] = np.conj(x), 1.0, p[0]


class Saleh(Memoryless):
    """A travelling-wave tube: y = x·αa/(1 + βa·r²)·exp(j·αφ·r²/(1 + βφ·r²)), with r = |x|.

    From A. Saleh, IEEE Transactions on Communications 29(11), 1981, as are the default values.
    """

    alpha_amplitude: float = 2.1587
    beta_amplitude: float = 1.1517
    alpha_phase: float = 4.0033
    beta_phase: float = 9.1040

    def __post_init__(self) -> None:
        for name, value in self.fields().items():
            least = 0 if name.startswith("beta") else -np.inf
            self._set(**{name: real(value, f"Saleh's {name}", at_least=least)})

    def constants(self) -> Array:
        return np.array([1j])  # which also tells the scheduler that the output is complex

    def admits(self, p: Array) -> bool:
        return bool(min(p[1].real, p[3].real) >= 0)

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        power = x.real * x.real + x.imag * x.imag
        phase = p[2].real * power / (1 + p[3].real * power)
        return x * (p[0].real / (1 + p[1].real * power)) * complex(np.cos(phase), np.sin(phase))

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        r = _amplitude(x)
        squeeze, bend = 1 / (1 + p[1].real * r * r), 1 / (1 + p[3].real * r * r)
        unit = squeeze * np.exp(1j * p[2].real * r * r * bend)
        gain = p[0].real * unit
        dp[0], dp[1] = x * unit, -x * gain * r * r * squeeze
        dp[2], dp[3] = 1j * x * gain * r * r * bend, -1j * x * gain * p[2].real * (r * r * bend) ** 2
        _input_partials(x, gain, 2 * r * gain * (1j * p[2].real * bend * bend - p[1].real * squeeze), dx)


class Rapp(Memoryless):
    """A solid-state amplifier: y = gain·x/(1 + (gain·|x|/saturation)^2p)^(1/2p), with p the smoothness.

    From C. Rapp, Second European Conference on Satellite Communications, 1991.
    """

    gain: float = 1.0
    saturation: float = 1.0
    smoothness: float = 2.0

    def __post_init__(self) -> None:
        for name, value in self.fields().items():
            self._set(**{name: real(value, f"Rapp's {name}", above=0)})

    def admits(self, p: Array) -> bool:
        return bool(p.min() > 0)

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return times(p[0] * _rapp(_amplitude(times(p[0] / p[1], x)), 2 * p[2])[0], x)

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        r = _amplitude(x)
        drive = p[0] * r / p[1]
        compression, depth = _rapp(drive, 2 * p[2])
        gain = p[0] * compression
        dp[0], dp[1] = x * compression * (1 - depth), x * gain * depth / p[1]
        if r > 0:
            dp[2] = -x * gain * (np.log(compression) + depth * np.log(drive)) / p[2]
        _input_partials(x, gain, -gain * depth / r if r > 0 else 0.0, dx)


def _rapp(drive: float, exponent: float) -> tuple[float, float]:
    """(1 + q)^(−1/exponent) and q/(1 + q) for q = drive^exponent, which is never formed where it could overflow."""
    small = decay(exponent * abs(log(drive))) if drive else 0.0
    compression = decay(log(1 + small) * (1 / exponent))
    return (compression, small / (1 + small)) if drive < 1 else (compression / drive, 1 / (1 + small))
