"""The PID controller."""

import numpy as np

from ..arrays import Array, Sample
from ..settings import flag, real
from .limits import Limited, clipped

_KP, _KI, _KD, _SETPOINT_WEIGHT, _DERIVATIVE_WEIGHT, _LOWER, _UPPER = range(7)
_SAMPLE_TIME, _FILTER_TIME, _TRACKING = range(7, 10)
_INTEGRAL, _FILTERED, _STARTING = range(3)
_FROM_GAINS = -1.0

_DERIVATIVE_GAIN_LIMIT = 10.0
"""The usual N: by default the derivative term amplifies fast noise at most this many times as much as kp does."""


def _lag(p: Array) -> tuple[float, float, float]:
    """Tf + T, and its derivatives with respect to kp and kd."""
    if p[_FILTER_TIME] != _FROM_GAINS:
        return p[_FILTER_TIME] + p[_SAMPLE_TIME], 0.0, 0.0
    if p[_KP] == 0 or p[_KD] == 0:
        return p[_SAMPLE_TIME], 0.0, 0.0
    filter_time = abs(p[_KD] / p[_KP]) / _DERIVATIVE_GAIN_LIMIT
    return filter_time + p[_SAMPLE_TIME], -filter_time / p[_KP], filter_time / p[_KD]


def _tracking(p: Array) -> tuple[float, float, float]:
    """T/Tt, which is at most 1, and its derivatives with respect to kp and ki."""
    if p[_TRACKING] != _FROM_GAINS:
        return p[_TRACKING], 0.0, 0.0
    if p[_KI] == 0:
        return 0.0, 0.0, 0.0
    if abs(p[_KI]) * p[_SAMPLE_TIME] >= abs(p[_KP]):
        return 1.0, 0.0, 0.0
    share = abs(p[_KI] / p[_KP]) * p[_SAMPLE_TIME]
    return share, -share / p[_KP], share / p[_KI]


def _starting(s: Array) -> float:
    """1 at the first sample of a controller that starts at an operating point, and otherwise 0.

    That sample's y is taken as the r and y of all the past, which adds kp·(1 − b)·y to I and (c − 1)·y to the filter.
    """
    return 1.0 if len(s) > _STARTING and s[len(s) - 1] > 0.5 else 0.0


def _weighted_error(weight: float, s: Array, x: Sample) -> Sample:
    return weight * (x[0] - x[1]) if _starting(s) else weight * x[0] - x[1]


def _change(p: Array, s: Array, x: Sample) -> Sample:
    """How far the derivative term's input is ahead of its filter."""
    return _weighted_error(p[_DERIVATIVE_WEIGHT], s, x) - s[_FILTERED]


def _demand(p: Array, s: Array, x: Sample) -> Sample:
    """The output before the limits."""
    return p[_KP] * _weighted_error(p[_SETPOINT_WEIGHT], s, x) + s[_INTEGRAL] + p[_KD] / _lag(p)[0] * _change(p, s, x)


def _demand_partials(p: Array, s: Array, x: Sample, factor: float, dp: Array, ds: Array, dx: Array) -> None:
    """Set `factor` times the derivatives of `_demand`."""
    lag, lag_by_kp, lag_by_kd = _lag(p)
    gain, slope = factor * p[_KD] / lag, _change(p, s, x) / lag
    dp[_KP] = factor * _weighted_error(p[_SETPOINT_WEIGHT], s, x) - gain * slope * lag_by_kp
    dp[_KD] = factor * slope - gain * slope * lag_by_kd
    setpoint = x[0] - _starting(s) * x[1]
    dp[_SETPOINT_WEIGHT], dp[_DERIVATIVE_WEIGHT] = factor * p[_KP] * setpoint, gain * setpoint
    ds[_INTEGRAL], ds[_FILTERED] = factor, -gain
    dx[0] = factor * p[_KP] * p[_SETPOINT_WEIGHT] + gain * p[_DERIVATIVE_WEIGHT]
    dx[1] = -dx[0] if _starting(s) else -factor * p[_KP] - gain


class PID(Limited):
    """A controller with two inputs, the setpoint r and the measurement y. Time is in seconds.

        v = kp·(b·r − y) + I + kd·s/(Tf·s + 1)·(c·r − y)
        u = clip(v, lower, upper)
        dI/dt = ki·(r − y) + (u − v)/Tt

    This is the controller of Åström and Murray (Feedback Systems, the chapter on PID control), discretised as there:
    the integral by a forward difference and the derivative by a backward one. A fit moves the weights and the limits
    only if they are freed by name.

    Args:
        kp, ki, kd: The gains. `ki` is per second, and `kd` is in seconds. Negate all for a plant of negative gain.
        limits: (lower, upper) for the output. Either may be None.
        setpoint_weight: b. Below 1, it softens the response to the setpoint, and leaves that to disturbances.
        derivative_weight: c. At 0, a step of the setpoint gives no kick.
        filter_time: Tf. The default is |kd/kp|/10, or 0 if kp is.
        tracking_time: Tt, the time in which the integral unwinds at a limit. The default is |kp/ki|, with which the
            output leaves a limit no later than the error changes sign. One sample is the least.
        anti_windup: Whether the integral is unwound at all.
        initial: The output at the start, while there is no error. The controller then starts as if r and y had always
            been the first measurement, so it gives no bump. Without it, it starts at rest, where they were 0.
    """

    kp: float
    ki: float = 0.0
    kd: float = 0.0
    limits: tuple[float, float] | None = None
    setpoint_weight: float = 1.0
    derivative_weight: float = 0.0
    filter_time: float | None = None
    tracking_time: float | None = None
    anti_windup: bool = True
    initial: float | None = None
    parameters = ("kp", "ki", "kd", "setpoint_weight", "derivative_weight", "limits")
    held = parameters[3:]
    inputs = 2
    dynamic_states = 2

    def __post_init__(self) -> None:
        self._check(*self.parameters[:-1], *["initial"] * (self.initial is not None))
        self._set(anti_windup=flag(self.anti_windup, "PID's anti_windup"))
        if self.filter_time is not None:
            self._set(filter_time=real(self.filter_time, "PID's filter_time", at_least=0))
        if self.tracking_time is not None:
            self._set(tracking_time=real(self.tracking_time, "PID's tracking_time", above=0))

    @property
    def states(self) -> int:
        return 2 + (self.initial is not None)

    @property
    def is_affine(self) -> bool:
        return super().is_affine and self.initial is None

    def constants(self) -> Array:
        step = self.seconds_per_sample
        tracking = _FROM_GAINS if self.tracking_time is None else min(step / self.tracking_time, 1.0)
        filter_time = _FROM_GAINS if self.filter_time is None else self.filter_time
        return np.array([step, filter_time, tracking if self.anti_windup else 0.0])

    def rest(self) -> Array:
        """The integral term, the derivative term's filter and, with `initial`, whether the run is starting."""
        return np.zeros(2) if self.initial is None else np.array([self.initial, 0.0, 1.0])

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return clipped(_demand(p, s, x), p[_LOWER], p[_UPPER])

    @staticmethod
    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        s[_INTEGRAL] += p[_KI] * p[_SAMPLE_TIME] * (x[0] - x[1]) + _tracking(p)[0] * (y - _demand(p, s, x))
        s[_FILTERED] += p[_SAMPLE_TIME] / _lag(p)[0] * _change(p, s, x)
        if _starting(s):
            s[_INTEGRAL] += p[_KP] * (1 - p[_SETPOINT_WEIGHT]) * x[1]
            s[_FILTERED] += (p[_DERIVATIVE_WEIGHT] - 1) * x[1]
        if len(s) > _STARTING:
            s[len(s) - 1] = 0.0

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        demand = _demand(p, s, x)
        if p[_LOWER] <= demand <= p[_UPPER]:
            _demand_partials(p, s, x, 1.0, dp, ds, dx)
        else:
            dp[_LOWER if demand < p[_LOWER] else _UPPER] = 1.0

    @staticmethod
    def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
        step, demand = p[_SAMPLE_TIME], _demand(p, s, x)
        if not p[_LOWER] <= demand <= p[_UPPER]:
            share, share_by_kp, share_by_ki = _tracking(p)
            _demand_partials(p, s, x, -share, dp[:, _INTEGRAL], ds[:, _INTEGRAL], dx[:, _INTEGRAL])
            dp[_LOWER if demand < p[_LOWER] else _UPPER, _INTEGRAL] = share
            dp[_KP, _INTEGRAL] += share_by_kp * (y - demand)
            dp[_KI, _INTEGRAL] += share_by_ki * (y - demand)
        dp[_KI, _INTEGRAL] += step * (x[0] - x[1])
        ds[_INTEGRAL, _INTEGRAL] += 1.0
        dx[0, _INTEGRAL] += p[_KI] * step
        dx[1, _INTEGRAL] -= p[_KI] * step

        lag, lag_by_kp, lag_by_kd = _lag(p)
        share = step / lag
        by_lag = -share / lag * _change(p, s, x)
        dp[_KP, _FILTERED], dp[_KD, _FILTERED] = by_lag * lag_by_kp, by_lag * lag_by_kd
        dp[_DERIVATIVE_WEIGHT, _FILTERED], ds[_FILTERED, _FILTERED] = share * x[0], 1.0 - share
        dx[0, _FILTERED], dx[1, _FILTERED] = share * p[_DERIVATIVE_WEIGHT], -share
        if _starting(s):
            dp[_KP, _INTEGRAL] += (1 - p[_SETPOINT_WEIGHT]) * x[1]
            dp[_SETPOINT_WEIGHT, _INTEGRAL] -= p[_KP] * x[1]
            dx[1, _INTEGRAL] += p[_KP] * (1 - p[_SETPOINT_WEIGHT])
            dp[_DERIVATIVE_WEIGHT, _FILTERED] += (1 - share) * x[1]
            dx[1, _FILTERED] += (1 - share) * (p[_DERIVATIVE_WEIGHT] - 1)
