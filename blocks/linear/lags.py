"""The equations of a `Process`: the exact solution of its differential equations while its input is held.

v is the input behind the lags, a₂·v̈ + a₁·v̇ + v = u, and z is its integral. The state is (z, v, v̇), as far as the
process has them, at the last whole sample before the dead time. The output carries it on by the rest of a sample.
"""

import math

import numpy as np

from ..arrays import Array, Sample
from ..block import Block, Equations
from ..compiling import Function

GAIN, FIRST, SECOND, LEAD, DEAD_TIME, _SAMPLE_TIME, _FORM, _INTEGRATOR, _NEAREST, _PORT = range(10)
"""The entries of `p`. FIRST and SECOND are the time constants, or the natural frequency and the damping."""

_KEYS, _PART_STEP, _WHOLE_STEP = 10, 13, 20
"""After those: the cubes of FIRST, SECOND and DEAD_TIME as they were given, and the two transitions for them."""

NO_LAG, ONE_LAG, TWO_LAGS, PAIR = range(4)
PORTS = 3

_STEP = 1e-5
"""The relative step of the central differences that give the derivatives of the exponentials."""

_LARGEST_EXPONENT = 700.0

LIMIT = 1e100
"""Times and frequencies are squared, so they lie between this and its inverse."""

_REACH = 256
"""On one plan, a fit may double the dead time and add this many samples."""

Transition = tuple[float, float, float, float, float, float, float]
"""The matrix that takes (v − u, v̇) on by a time t, row by row; then a₁, a₂ and t."""

Point = tuple[float, float, float]


def transition(form: float, first: float, second: float, t: float) -> Transition:
    """e^(A·t), in a form that holds for equal, distinct and far-apart roots. Before t = 0 it is its tangent."""
    if form == NO_LAG:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, t
    if form == ONE_LAG:
        decay = math.exp(min(-t / first, _LARGEST_EXPONENT)) if t > 0 else 1 - t / first
        return decay, 0.0, -decay / first, 0.0, first, 0.0, t
    a1, a2 = (first + second, first * second) if form == TWO_LAGS else (2 * second / first, 1 / (first * first))
    if t <= 0:
        even, odd = 1.0, t
    elif form == PAIR and abs(second) < 1:
        root, ringing = -second * first, first * math.sqrt(1 - second * second)
        decay = math.exp(min(root * t, _LARGEST_EXPONENT))
        odd = decay * math.sin(ringing * t) / ringing
        even = decay * math.cos(ringing * t) - root * odd
    else:
        if form == TWO_LAGS:
            root, gap = max(-1 / first, -1 / second), abs(1 / first - 1 / second)
        else:
            spread = math.sqrt(second * second - 1)
            root, gap = -first / (second + spread), 2 * first * spread
        decay = math.exp(min(root * t, _LARGEST_EXPONENT))
        odd = decay * (-math.expm1(-gap * t) / gap if gap > 0 else t)
        even = decay - root * odd
    return even, odd, -odd / a2, even - a1 * odd / a2, a1, a2, t


def moved(by: Transition, point: Point, u: float) -> Point:
    """(z, v, v̇) after the transition."""
    z, v, slope = point
    gap = by[0] * (v - u) + by[1] * slope
    new_slope = by[2] * (v - u) + by[3] * slope
    return z + by[6] * u - by[4] * (gap - (v - u)) - by[5] * (new_slope - slope), u + gap, new_slope


def reading(p: Array, point: Point) -> float:
    """The output at unit gain."""
    z, v, slope = point
    return float(z + p[LEAD] * v if p[_INTEGRATOR] else v + p[LEAD] * slope)


def _point(p: Array, s: Array) -> Point:
    """The indices here and in `_store` are constants, which lets the state live in registers."""
    kept = s[0] if len(s) > 0 else 0.0, s[1] if len(s) > 1 else 0.0, s[2] if len(s) > 2 else 0.0
    return kept if p[_INTEGRATOR] else (0.0, kept[0], kept[1])


def _store(p: Array, s: Array, point: Point) -> None:
    kept = point if p[_INTEGRATOR] else (point[1], point[2], 0.0)
    for i in range(len(s)):
        s[i] = kept[i]


def _unit(p: Array, i: int) -> Point:
    """The point at which only s[i] is not 0."""
    entry = i + 1 - int(p[_INTEGRATOR])
    return 1.0 * (entry == 0), 1.0 * (entry == 1), 1.0 * (entry == 2)


def _held(p: Array) -> tuple[int, float, float]:
    """The port whose sample acts now, for how long it has acted, and that time's slope by the dead time.

    A fit may move the dead time to a neighbouring port. Beyond those the time leaves its sample, which still tells the
    fit how far to go. A slack keeps a dead time of whole samples on one side of its corner.
    """
    period, port = p[_SAMPLE_TIME], int(p[_PORT])
    slack = 10 * _STEP * period + _STEP * abs(p[DEAD_TIME])
    t = (p[_NEAREST] + port) * period - max(p[DEAD_TIME], -slack)
    while t < -slack and port < PORTS - 1:
        port, t = port + 1, t + period
    if t > period + slack and port > 0:
        port, t = port - 1, t - period
    return port, t, -1.0 if p[DEAD_TIME] > -slack else 0.0


def _cube(value: float) -> float:
    return value * value * value


def _stored_step(p: Array, at: int) -> tuple[int, Transition]:
    """The port that acts now, and the transition that is stored at this place."""
    return int(p[_PORT]), (p[at], p[at + 1], p[at + 2], p[at + 3], p[at + 4], p[at + 5], p[at + 6])


def _present_step(p: Array, at: int) -> tuple[int, Transition]:
    """`_stored_step`, worked out anew if a fit or a drift has moved the parameters.

    A drift moves all of `p` in a straight line, which a parameter and its cube do not follow together.
    """
    if _cube(p[FIRST]) == p[_KEYS] and _cube(p[SECOND]) == p[_KEYS + 1] and _cube(p[DEAD_TIME]) == p[_KEYS + 2]:
        return _stored_step(p, at)
    port, t, _ = _held(p)
    return port, transition(p[_FORM], p[FIRST], p[SECOND], t if at == _PART_STEP else p[_SAMPLE_TIME])


def _steps_by(step: Function) -> tuple[Function, Function]:
    def output(p: Array, s: Array, x: Sample) -> Sample:
        port, by = step(p, _PART_STEP)
        return p[GAIN] * reading(p, moved(by, _point(p, s), x[port]))

    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        port, by = step(p, _WHOLE_STEP)
        _store(p, s, moved(by, _point(p, s), x[port]))

    return output, advance


_FIXED_STEPS, _STEPS = _steps_by(_stored_step), _steps_by(_present_step)


def _slope(p: Array, entry: int, t: float, point: Point, u: float) -> Point:
    """The derivative of the moved point by FIRST, by SECOND or, for DEAD_TIME, by t."""
    form, first, second = p[_FORM], p[FIRST], p[SECOND]
    a = _STEP * abs(first) if entry == FIRST else 0.0
    b = _STEP * (1.0 if form == PAIR else abs(second)) if entry == SECOND else 0.0
    c = _STEP * p[_SAMPLE_TIME] if entry == DEAD_TIME else 0.0
    if a + b + c == 0:
        return 0.0, 0.0, 0.0
    above = moved(transition(form, first + a, second + b, t + c), point, u)
    below = moved(transition(form, first - a, second - b, t - c), point, u)
    width = 2 * (a + b + c)
    return (above[0] - below[0]) / width, (above[1] - below[1]) / width, (above[2] - below[2]) / width


class Lags(Block):
    """A process but for its whole samples of dead time. Port i takes the input of `nearest` + i samples ago."""

    values: Array
    sample_time: float
    form: int
    integrator: bool
    nearest: int
    port: int
    parameters = ("values",)
    inputs = PORTS
    real_only = True
    is_affine = True

    @property
    def states(self) -> int:
        return min(self.form, TWO_LAGS) + self.integrator

    def independent_constants(self) -> Array:
        return np.array([self.sample_time, self.form, self.integrator, self.nearest, self.port], float)

    def constants(self) -> Array:
        p = np.append(self.values, settings := self.independent_constants())
        steps = [transition(self.form, p[FIRST], p[SECOND], t) for t in (_held(p)[1], self.sample_time)]
        return np.concatenate([settings, [_cube(value) for value in p[[FIRST, SECOND, DEAD_TIME]].tolist()], *steps])

    def admits(self, p: Array) -> bool:
        shape = p[FIRST : FIRST + min(self.form, TWO_LAGS)]
        is_near = p[DEAD_TIME] < (2 * self.nearest + _REACH) * self.sample_time
        return bool(is_near and ((shape > LIMIT**-0.5) & (shape < LIMIT**0.5)).all())

    def equations(self) -> Equations:
        return Equations(*_STEPS, self.partials, self.advance_partials)

    def fixed_steps(self) -> tuple[Function, Function]:
        return _FIXED_STEPS

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        port, t, by_dead_time = _held(p)
        by, point = transition(p[_FORM], p[FIRST], p[SECOND], t), _point(p, s)
        now = moved(by, point, x[port])
        dp[GAIN], dp[LEAD] = reading(p, now), p[GAIN] * (now[1] if p[_INTEGRATOR] else now[2])
        for entry in (FIRST, SECOND, DEAD_TIME):
            dp[entry] = p[GAIN] * reading(p, _slope(p, entry, t, point, x[port]))
        dp[DEAD_TIME] *= by_dead_time
        for i in range(len(s)):
            ds[i] = p[GAIN] * reading(p, moved(by, _unit(p, i), 0.0))
        dx[port] = p[GAIN] * reading(p, moved(by, (0.0, 0.0, 0.0), 1.0))

    @staticmethod
    def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
        port, by = _held(p)[0], transition(p[_FORM], p[FIRST], p[SECOND], p[_SAMPLE_TIME])
        for entry in (FIRST, SECOND):
            _store(p, dp[entry], _slope(p, entry, p[_SAMPLE_TIME], _point(p, s), x[port]))
        for i in range(len(s)):
            _store(p, ds[i], moved(by, _unit(p, i), 0.0))
        _store(p, dx[port], moved(by, (0.0, 0.0, 0.0), 1.0))
