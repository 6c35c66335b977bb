"""A block at a faster rate, between polyphase filters."""

import math
from functools import cached_property, lru_cache

import numpy as np

from ..arrays import Array
from ..block import Block, Equations, Part
from ..compiling import as_sample, generated
from ..linear.arithmetic import MAX_PORTS, Sum
from ..linear.history import FIR
from ..noise import Noise
from ..settings import real, whole
from .joined import Joined
from .wrapper import RateWrapper

_ATTENUATION = 70.0
"""In dB. It leaves a margin over 60, since several images and aliases add up."""

_BURST = """
def run(p, s, x, y):
    inner = s[{first}:]
    for k in range({steps}): {step}
"""


@lru_cache(maxsize=32)
def _lowpass(factor: int, bandwidth: float) -> Array:
    """A Kaiser-window filter at the fast rate, which stops all above the outer Nyquist frequency.

    The very first coefficient is 0, and row q holds those from q·factor.
    Each column sums to 1, so a constant passes exactly.
    """
    from scipy.signal import firwin, kaiserord

    length, beta = kaiserord(_ATTENUATION, (1 - bandwidth) / factor)
    rows = math.ceil(length / factor)
    taps = firwin(rows * factor - 1, (1 + bandwidth) / 2 / factor, window=("kaiser", beta))
    phases = np.append(0.0, taps).reshape(rows, factor)
    return np.asarray(phases / phases.sum(axis=0))


class _Burst(Block):
    """`steps` samples of a block in one. Each port becomes that many, and the outputs come one sample late.

    The state is those outputs, and then the block's own.
    """

    block: Block
    steps: int
    parameters = ()
    feedthrough = False

    @property
    def inputs(self) -> int:
        return max(self.block.inputs, 1) * self.steps

    @property
    def outputs(self) -> int:
        return self.block.outputs * self.steps

    @property
    def states(self) -> int:
        return self.outputs + self.block.states

    @property
    def dynamic_states(self) -> int:
        return self.outputs + self.block.dynamic_states

    @property
    def real_only(self) -> bool:
        return self.block.real_only

    @property
    def law_period(self) -> int:
        return self.block.law_period // math.gcd(self.block.law_period, self.steps)

    @property
    def operations_per_sample(self) -> int:
        return self.steps * (4 + self.block.operations_per_sample)

    def parameter_values(self) -> Array:
        return self.block.parameter_values()

    def constants(self) -> Array:
        return self.block.constants()

    def rest(self) -> Array:
        return np.append(np.zeros(self.outputs), self.block.rest())

    def admits(self, p: Array) -> bool:
        return self.block.admits(p)

    def inherited_state(self, previous: Block, state: Array) -> Array:
        assert isinstance(previous, _Burst)
        return np.append(state[: self.outputs], self.block.inherited_state(previous.block, state[self.outputs :]))

    def equations(self) -> Equations:
        steps, several = self.steps, self.block.outputs > 1
        x = ", ".join(f"x[{first} + k]" for first in range(0, self.inputs, steps))
        y = [f"s[{first} + k]" for first in range(0, self.outputs, steps)]
        lines = [f"{it} = as_sample(output(p, inner, ({x}){f', {j}' * several}), s[0])" for j, it in enumerate(y)]
        lines.append(f"advance(p, inner, ({x}), ({', '.join(y)}))")
        source = _BURST.format(first=self.outputs, steps=steps, step="; ".join(lines))
        output, advance = self.block.equations()[:2]
        advance = generated(source, output=output, advance=advance, as_sample=as_sample)
        return self._complete(_stored, advance, _stored_partials)


def _stored(p: Array, s: Array, x: tuple[complex, ...], index: int) -> complex:
    return s[index]  # type: ignore[no-any-return]


def _stored_partials(p: Array, s: Array, x: tuple[complex, ...], dp: Array, ds: Array, dx: Array, index: int) -> None:
    ds[index] = 1.0


class Oversampled(RateWrapper):
    """A block or graph that runs `factor` times as fast: interpolate, run, filter and decimate.

    What the block makes above the outer Nyquist frequency is stopped by over 60 dB, and so does not alias. What it
    makes above its own Nyquist frequency has aliased already, so a sharper curve needs a greater factor.

    The two filters have linear phase, and together delay by `delay` whole samples. They are flat to 0.01 dB up to
    `bandwidth` times the outer Nyquist frequency; less of it gives less delay. Blocks that are defined in seconds get
    the shorter sample time. The parameters of a graph are named "block.parameter".
    """

    factor: int
    bandwidth: float = 0.8
    feedthrough = False

    def __post_init__(self) -> None:
        self._set(factor=whole(self.factor, "Oversampled's factor", 2, MAX_PORTS))
        self._set(bandwidth=real(self.bandwidth, "Oversampled's bandwidth", at_least=0.05, at_most=0.99))
        super().__post_init__()
        if isinstance(self.block, Noise):
            raise ValueError(f"Oversampled's block cannot be noise; add {self.block!r} at the outer rate")
        whole(self.factor * max(self.inputs, self.outputs), "Oversampled's factor times its ports", 2, MAX_PORTS)

    @property
    def speed(self) -> float:
        return self.factor

    @property
    def delay(self) -> int:
        """The samples, at the outer rate, by which the filters delay the output."""
        return len(_lowpass(self.factor, self.bandwidth))

    @property
    def law_period(self) -> int:
        return math.lcm(*(part.block.law_period for part in self.parts))

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Each input's phases, the burst of inner samples, a filter for each phase of each output, and their sums."""
        factor, ports, phases = self.factor, max(self.inputs, 1), _lowpass(self.factor, self.bandwidth)
        inner = self.inner.parts[0].block if len(self.inner.parts) == 1 else Joined.from_parts(self.inner)
        # The burst's sample of delay stands for the first `factor` lags, of which the very first has no weight.
        decimating = np.append(phases.ravel()[1:], 0.0).reshape(phases.shape)[:, ::-1] / factor
        fast_inputs, fast_outputs = ports * factor, self.outputs * factor
        parts = [Part(FIR(phase), (port,)) for port in range(ports) for phase in phases.T]
        parts.append(Part(_Burst(inner, factor), tuple(range(ports, first := ports + fast_inputs))))
        parts += [Part(FIR(decimating[:, i % factor]), (first + i,)) for i in range(fast_outputs)]
        filtered = np.arange(fast_outputs).reshape(-1, factor) + first + fast_outputs
        return (*parts, *(Part(Sum("+" * factor), tuple(wires)) for wires in filtered.tolist()))

    def layout(self) -> dict[str, Array]:
        filters = self.parts[: max(self.inputs, 1) * self.factor]
        first = sum(len(part.block.parameter_values()) for part in filters)
        return {name: np.where(places < 0, -1, first + places) for name, places in self.inner.layout().items()}
