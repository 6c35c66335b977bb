"""What valves, gears and switches do to a command: a rate limit, backlash, and a relay."""

import numpy as np

from ..arrays import Array, Sample
from ..block import Block, Equations
from ..settings import flag, real
from .limits import clipped


class _KeepsOutput(Block):
    """A real block whose state is its last output, which is `initial` at the start."""

    states = 1
    real_only = True

    def rest(self) -> Array:
        return np.array([vars(self)["initial"]])

    @staticmethod
    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        s[0] = y

    def equations(self) -> Equations:
        partials = self.partials  # type: ignore[attr-defined]

        def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
            partials(p, s, x, dp[:, 0], ds[:, 0], dx[:, 0])

        return Equations(self.output, self.advance, partials, advance_partials)


class RateLimit(_KeepsOutput):
    """y follows x, but rises by at most `rate` and falls by at most `falling` each second.

        y[k] = clip(x[k], y[k−1] − falling·T, y[k−1] + rate·T)          y[−1] = initial

    Both are positive. Without `falling`, `rate` holds in both directions, in a fit too.
    """

    rate: float
    falling: float | None = None
    initial: float = 0.0

    def __post_init__(self) -> None:
        self._set(**{name: real(getattr(self, name), f"RateLimit's {name}", above=0) for name in self.parameters})
        self._set(initial=real(self.initial, "RateLimit's initial"))

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("rate",) if self.falling is None else ("rate", "falling")

    def constants(self) -> Array:
        return np.array([self.seconds_per_sample])

    def admits(self, p: Array) -> bool:
        return bool((p > 0).all())

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        falling, step = p[len(p) - 2], p[len(p) - 1]
        return clipped(x, s[0] - falling * step, s[0] + p[0] * step)

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        falling, step = p[len(p) - 2], p[len(p) - 1]
        if x < s[0] - falling * step:
            dp[len(p) - 2], ds[0] = -step, 1.0
        elif x > s[0] + p[0] * step:
            dp[0], ds[0] = step, 1.0
        else:
            dx[0] = 1.0


class Backlash(_KeepsOutput):
    """Play of the full `width`: y stands still until x has crossed the gap, and then follows at half the width.

    y[k] = clip(y[k−1], x[k] − width/2, x[k] + width/2)          y[−1] = initial
    """

    width: float
    initial: float = 0.0
    parameters = ("width",)

    def __post_init__(self) -> None:
        self._set(width=real(self.width, "Backlash's width", at_least=0))
        self._set(initial=real(self.initial, "Backlash's initial"))

    def admits(self, p: Array) -> bool:
        return bool(p[0] >= 0)

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return clipped(s[0], x - p[0] / 2, x + p[0] / 2)

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        if x - p[0] / 2 < s[0] < x + p[0] / 2:
            ds[0] = 1.0
        else:
            dp[0], dx[0] = -0.5 if s[0] < x else 0.5, 1.0


def _is_high(p: Array, s: Array, x: Sample) -> bool:
    return bool(x > p[1] or (x >= p[0] and s[0] > 0.5))


class Relay(Block):
    """y becomes `high` when x rises above `upper`, becomes `low` when x falls below `lower`, and otherwise stays.

    `Relay(a)` switches at ±a, and `Relay()` at 0. It starts low, unless it `starts_high`. A fit moves the two levels.
    It sees nothing through the relay and cannot move its thresholds, since a small change of them changes no sample.
    """

    lower: float = 0.0
    upper: float = None  # type: ignore[assignment]
    low: float = -1.0
    high: float = 1.0
    starts_high: bool = False
    parameters = ("lower", "upper", "low", "high")
    held = parameters[:2]
    states = 1
    dynamic_states = 0
    real_only = True

    def __post_init__(self) -> None:
        if self.upper is None:
            threshold = real(self.lower, "Relay's lower, when it is given alone,", at_least=0)
            self._set(lower=0.0 - threshold, upper=threshold)
        self._set(**{name: real(getattr(self, name), f"Relay's {name}") for name in self.parameters})
        self._set(starts_high=flag(self.starts_high, "Relay's starts_high"))
        if self.lower > self.upper:
            raise ValueError(f"Relay's lower, {self.lower:g}, is above its upper, {self.upper:g}")

    def rest(self) -> Array:
        """1 if the relay is high, and 0 if it is low."""
        return np.array([float(self.starts_high)])

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return p[3] if _is_high(p, s, x) else p[2]

    @staticmethod
    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        s[0] = 1.0 if _is_high(p, s, x) else 0.0

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[3 if _is_high(p, s, x) else 2] = 1.0

    @staticmethod
    def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
        """Which way the relay stands has no slope."""
