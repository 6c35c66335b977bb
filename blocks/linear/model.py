"""What every linear model tells about itself, in the terms of continuous time and of other libraries."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, rms
from ..settings import one_of, real
from .realisation import Matrices, cascade
from .sampling import continuous

_AT_ORIGIN = 1e-12
"""A pole or zero this near to 0 is a delay or an advance, and a pole this near to 1 is an integrator."""

_SPLIT = 0.01
"""Rounding splits a repeated real pole into pairs. Up to this angle in s, where ζ = 0.99995, they count as real."""

_TIME_CONSTANTS, _LONGEST_DECAY = 30, 1e6
"""After so many time constants a response is down to rounding. It is followed for at most so many samples."""


class Continuous(NamedTuple):
    """e^(−s·dead_time) times `system`, which is a `scipy.signal.lti`."""

    system: Any
    dead_time: float


class LinearModel:
    """A discrete linear system. Times are in seconds if its graph has a sample rate, and in samples if not."""

    clock_rate: float | None

    def poles(self) -> Array:
        """The poles in z."""
        raise NotImplementedError

    def zeros(self) -> Array:
        """The zeros in z."""
        raise NotImplementedError

    def frequency_response(self, frequencies: Any, sample_rate: float = 1.0) -> Array:
        """H(e^{2πjf/sample_rate})."""
        raise NotImplementedError

    def impulse_response(self, samples: int = 100) -> Array:
        """The first samples of the response to a unit impulse at sample 0."""
        raise NotImplementedError

    def step_response(self, samples: int = 100) -> Array:
        """The first samples of the response to a unit step at sample 0."""
        return np.cumsum(self.impulse_response(samples), axis=0)

    def whole_impulse_response(self) -> Array:
        """The impulse response until it has decayed to rounding, or for a million samples."""
        radius = np.abs(self.poles()).max(initial=0.0)
        if radius > 1:
            raise ValueError(f"{self!r} is unstable, with a pole at radius {radius:.6g}")
        decay = min(-_TIME_CONSTANTS / np.log(np.clip(radius, 0.5, 1 - 1e-9)), _LONGEST_DECAY) if radius else 0
        return self.impulse_response(self._length() + int(decay))

    def noise_gain(self) -> Any:
        """√Σ|h[k]|², by which the block scales the deviation of white noise. With several ports, outputs by inputs."""
        response = self.whole_impulse_response()
        gain = np.apply_along_axis(rms, 0, response) * np.sqrt(len(response))
        return gain if gain.ndim else gain.item()

    def _length(self) -> int:
        """How long the impulse response could last if every pole were at 0."""
        return len(self._matrices().A) + 1

    def _matrices(self) -> Matrices:
        """The system in state space, with its delays as states."""
        raise NotImplementedError

    def factored(self) -> tuple[Array, Array, complex, int]:
        """The zeros, poles, k and delay of k·z^−delay·Π(1 − zeros·z⁻¹)/Π(1 − poles·z⁻¹)."""
        raise NotImplementedError

    @property
    def gain(self) -> Any:
        """The steady gain H(1), which is infinite for an integrator. With several ports, outputs by inputs."""
        gain = np.asarray(self.frequency_response(0.0))
        gain = gain if gain.imag.any() else gain.real
        return gain if gain.ndim else gain.item()

    def _modes(self) -> tuple[Array, Array]:
        """The poles s = ln(z)/T, slowest first: the real ones, and one of each pair."""
        z = self.poles().astype(complex)
        z = z[np.abs(z) > _AT_ORIGIN]
        s = np.where(np.abs(z - 1) > _AT_ORIGIN, np.log(z), 0) * (self.clock_rate or 1.0)
        order = np.argsort(np.abs(s), kind="stable")
        z, s = z[order], s[order]
        is_real = np.abs(s.imag) <= _SPLIT * np.abs(s.real)
        is_second = (z.imag < 0) & np.isin(z.conj(), z)
        return s[is_real].real, s[~is_real & ~is_second]

    @property
    def time_constants(self) -> Array:
        """−1/s for each real pole s, slowest first: negative if it is unstable, and infinite for an integrator."""
        with np.errstate(divide="ignore"):
            return np.asarray(1 / (0.0 - self._modes()[0]))

    @property
    def natural_frequencies(self) -> Array:
        """|s| for each pair of poles s, lowest first, in radians per second."""
        return np.abs(self._modes()[1])

    @property
    def damping(self) -> Array:
        """ζ = −Re(s)/|s| for each of the `natural_frequencies`."""
        pairs = self._modes()[1]
        return np.asarray(-pairs.real / np.abs(pairs))

    def to_continuous(self, method: str = "zoh") -> Continuous:
        """The system in continuous time, and the dead time, that give this one when they are sampled.

        With "zoh" the two agree at every sample under a held input. An FIR part has no such equivalent. With
        "bilinear" they agree in frequency response, at frequencies warped by tan(ωT/2) = ω′T/2.
        """
        from scipy import signal

        lti: Any = signal.lti
        sample_time = 1 / (self.clock_rate or 1.0)
        system, delay = self._without_dead_time(held=one_of(method, "method", ("zoh", "bilinear")) == "zoh")
        lost = 0 if method == "zoh" else -1
        if (np.abs(np.linalg.eigvals(system.A) - lost) <= _AT_ORIGIN).any():
            raise ValueError(
                f"{self!r} has a pole at z = {lost}, for which {method!r} has no equivalent in continuous time"
                + "; for an FIR part or a delay inside a loop, use method='bilinear'" * (method == "zoh")
            )
        return Continuous(lti(*continuous(system, sample_time, method)), delay * sample_time)

    def _without_dead_time(self, held: bool) -> tuple[Matrices, int]:
        """The system less its dead time, and that time in samples. If `held`, one sample of delay is the hold's."""
        zeros, poles, factor, delay = self.factored()
        zeros, poles = (roots[np.abs(roots) > _AT_ORIGIN] for roots in (zeros, poles))
        kept = int(held and delay > 0 and len(poles) > len(zeros))
        spare = len(poles) - len(zeros) - kept
        zeros, poles = np.pad(zeros, (0, max(spare, 0))), np.pad(poles, (0, max(-spare, 0)))
        return cascade(zeros - 1, poles - 1, factor).shifted(1), delay - kept

    def _timebase(self, sample_rate: float | None) -> Any:
        """`dt` as SciPy and python-control take it: the sample time, or True if it is unknown."""
        rate = self.clock_rate if sample_rate is None else real(sample_rate, "sample_rate", above=0)
        return 1 / rate if rate else True

    def to_scipy(self, sample_rate: float | None = None) -> Any:
        """The same system as a `scipy.signal.dlti`, by default at the sample rate of its graph."""
        from scipy import signal

        dlti: Any = signal.dlti
        return dlti(*(matrix.copy() for matrix in self._matrices()), dt=self._timebase(sample_rate))

    def to_control(self, sample_rate: float | None = None) -> Any:
        """The same system in python-control, by default at the sample rate of its graph."""
        import control

        system = self.to_scipy(sample_rate)
        parts = (system.num, system.den) if hasattr(system, "num") else self._matrices()
        if any(np.iscomplexobj(part) for part in parts):
            raise ValueError(f"python-control has no complex systems, but {self!r} is one; use to_scipy")
        return (control.tf if len(parts) == 2 else control.ss)(*parts, system.dt)
