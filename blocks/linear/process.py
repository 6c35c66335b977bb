"""The low-order model of process control, in seconds."""

import math
import sys
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..arrays import Array, as_numbers
from ..block import Block, Part
from ..settings import constants, flag, one_of, real, whole
from . import lags
from .conversion import as_block, simplest
from .history import MAX_DELAY, Delay
from .iir import IIR
from .model import Continuous, LinearModel
from .realisation import Matrices, delayed
from .response import MAX_RESPONSE, unit_circle
from .state_space import StateSpace

_ROUNDING = 1e-9
"""A dead time this near to a whole number of samples, as 0.3 s at 10 Hz is, counts as whole."""


class Process(Block, LinearModel):
    """A continuous process, exact at the samples for an input that is held between them.

        G(s) = gain·(1 + lead·s)·e^(−dead_time·s) / ((1 + τ₁·s)·(1 + τ₂·s)), divided by s if `integrator`

    There are up to two `time_constants` τ. In their place, one of each of `natural_frequencies` ω, in radians per
    second, and `damping` ζ give the pair 1 + 2ζ·s/ω + s²/ω². A negative τ is unstable, and a negative `lead` is an
    inverse response. Times are in seconds, or in samples if the graph has no sample rate. The dead time need not be
    whole samples. A fit moves every number that is given, and the dead time even if it is 0.
    """

    gain: float = 1.0
    time_constants: Array = ()  # type: ignore[assignment]
    dead_time: float = 0.0
    natural_frequencies: Array = ()  # type: ignore[assignment]
    damping: Array = ()  # type: ignore[assignment]
    lead: float | None = None
    integrator: bool = False
    real_only = True

    def __post_init__(self) -> None:
        self._set(
            gain=real(self.gain, "Process's gain"),
            dead_time=real(self.dead_time, "Process's dead_time", at_least=0),
            lead=None if self.lead is None else real(self.lead, "Process's lead"),
            integrator=flag(self.integrator, "Process's integrator"),
        )
        for name in ("time_constants", "natural_frequencies", "damping"):
            given = as_numbers(getattr(self, name), f"Process's {name}")
            values = constants(given, f"Process's {name}", 1, real_only=True) if given.size else np.empty(0)
            values.flags.writeable = False
            self._set(**{name: values})
            for value in values:
                least = -lags.LIMIT if name == "damping" else 1 / lags.LIMIT
                real(
                    abs(value) if name == "time_constants" else value,
                    f"Process's {name}",
                    above=least,
                    below=lags.LIMIT,
                )
        if len(self.damping) != len(self.natural_frequencies) or self._lags > 2:
            raise ValueError(
                "Process takes up to two time_constants, or one of each of natural_frequencies and damping, but got "
                f"{self!r}; for a higher order put processes in series, or use a scipy.signal.lti"
            )
        if self.lead is not None and not self._lags + self.integrator:
            raise ValueError("Process's lead needs a time constant or an integrator, or the process is not causal")

    @property
    def _lags(self) -> int:
        return len(self.time_constants) + 2 * len(self.damping)

    @property
    def _delay(self) -> int:
        """The dead time in samples, rounded up."""
        samples = self.dead_time / self.seconds_per_sample
        return whole(math.ceil(min(samples, sys.maxsize) - _ROUNDING), "Process's dead_time in samples", 0, MAX_DELAY)

    @property
    def delay(self) -> int:
        """The number of leading zeros of the impulse response."""
        if self._lags + self.integrator == (self.lead is not None):
            return self._delay
        return self._delay + (self._delay <= self.dead_time / self.seconds_per_sample + _ROUNDING)

    @property
    def feedthrough(self) -> bool:
        return self.delay == 0

    @cached_property
    def _core(self) -> lags.Lags:
        shape = [*self.time_constants, *self.natural_frequencies, *self.damping, 0.0, 0.0][:2]
        values = [self.gain, *shape, self.lead or 0.0, self.dead_time]
        form, least = lags.PAIR if len(self.damping) else self._lags, int(not self.feedthrough)
        nearest = max(self._delay - 1, least)
        port = max(self._delay, least) - nearest
        return lags.Lags(values, self.seconds_per_sample, form, self.integrator, nearest, port)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        delays = [Part(Delay(samples), (i,)) for i, samples in enumerate([self._core.nearest, 1, 1])]
        return (*delays, Part(self._core, (1, 2, 3)))

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(name for name, value in self.fields().items() if _is_given(value) and name != "integrator")

    def layout(self) -> dict[str, Array]:
        places = {
            "gain": lags.GAIN,
            "time_constants": [lags.FIRST, lags.SECOND][: self._lags],
            "dead_time": lags.DEAD_TIME,
            "natural_frequencies": [lags.FIRST],
            "damping": [lags.SECOND],
            "lead": lags.LEAD,
        }
        return {name: np.array(places[name]) for name in self.parameters}

    def with_parameters(self, values: dict[str, Array]) -> Self:
        return self.replace(**values | {"dead_time": max(float(values.get("dead_time", self.dead_time)), 0.0)})

    def __repr__(self) -> str:
        shown = {name: np.ravel(value) for name, value in self.fields().items() if _is_given(value)}
        texts = {name: ", ".join(f"{number:.6g}" for number in value) for name, value in shown.items()}
        texts |= {name: f"[{texts[name]}]" for name in shown if np.ndim(getattr(self, name))}
        texts |= {"integrator": "True"} if self.integrator else {}
        return f"Process({', '.join(f'{name}={text}' for name, text in texts.items())})"

    def _transition(self, t: float) -> lags.Transition:
        return lags.transition(self._core.form, self._core.values[lags.FIRST], self._core.values[lags.SECOND], t)

    def _undelayed(self) -> Matrices:
        """The discrete system that follows `_delay` samples of delay, read off the step functions."""
        core, period = self._core, self.seconds_per_sample
        rest = self._delay * period - self.dead_time
        whole_step, part_step = self._transition(period), self._transition(rest if rest > _ROUNDING * period else 0.0)
        kept = np.arange(not self.integrator, 1 + self._lags)
        causes = [((z, v, slope), u) for z, v, slope, u in np.eye(4)[[*kept, 3]]]
        after = np.array([lags.moved(whole_step, *cause) for cause in causes]).T[kept]
        outputs = np.array([[self.gain * lags.reading(core.packed, lags.moved(part_step, *it)) for it in causes]])
        return Matrices(after[:, :-1], after[:, -1:], outputs[:, :-1], outputs[:, -1:])

    def sampled(self) -> IIR | StateSpace:
        """The same process as a discrete filter, at the sample rate of its graph."""
        return simplest(self._undelayed(), self._delay).bound_to(self.clock_rate)

    def _matrices(self) -> Matrices:
        return delayed(self._undelayed(), self._delay).padded()

    def _length(self) -> int:
        return self.states + 1

    def poles(self) -> Array:
        """The poles in z, without those of the dead time."""
        return as_block(self._undelayed()).poles()

    def zeros(self) -> Array:
        """The zeros in z, among them those that sampling adds."""
        return as_block(self._undelayed()).zeros()

    def factored(self) -> tuple[Array, Array, complex, int]:
        zeros, poles, factor, delay = as_block(self._undelayed()).factored()
        return zeros, poles, factor, delay + self._delay

    def frequency_response(self, frequencies: Any, sample_rate: float = 1.0) -> Array:
        """H(e^{2πjf/sample_rate}) of the sampled process, hold included. A process in no graph runs at this rate."""
        z, timed = unit_circle(frequencies, sample_rate), self if self.clock_rate else self.clocked(sample_rate)
        response = as_block(timed._undelayed()).frequency_response(frequencies, sample_rate)
        late = np.nan_to_num(response, posinf=0) * z**-timed._delay
        return np.where(np.isinf(response), np.inf, late)[()]

    def impulse_response(self, samples: int = 100) -> Array:
        """The response to a pulse of height 1 that lasts for sample 0."""
        samples = whole(samples, "samples", 1, MAX_RESPONSE)
        return np.pad(as_block(self._undelayed()).impulse_response(samples), (self._delay, 0))[:samples]

    def to_continuous(self, method: str = "zoh") -> Continuous:
        """The process as it is defined, by either method: its transfer function in s, and its dead time."""
        from scipy import signal

        one_of(method, "method", ("zoh", "bilinear"))
        *_, a1, a2, _ = self._transition(0.0)
        denominator = np.append([a2, a1, 1.0][2 - self._lags :], [0.0] * self.integrator)
        numerator = self.gain * np.array([self.lead, 1.0] if self.lead else [1.0])
        system: Any = signal.TransferFunction([1.0], [1.0])
        system.num, system.den = numerator, denominator  # the constructor would drop coefficients below 1e-14
        return Continuous(system, self.dead_time)

    def to_scipy(self, sample_rate: float | None = None) -> Any:
        """The `sampled` process as a `scipy.signal.dlti`, by default at the sample rate of its graph."""
        return (self if sample_rate is None else self.clocked(sample_rate)).sampled().to_scipy()

    def to_control(self, sample_rate: float | None = None) -> Any:
        """The `sampled` process in python-control, by default at the sample rate of its graph."""
        return (self if sample_rate is None else self.clocked(sample_rate)).sampled().to_control()


def _is_given(value: Any) -> bool:
    return value is not None and value is not False and np.size(value) > 0
