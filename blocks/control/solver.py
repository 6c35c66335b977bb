"""Carry the state of dx/dt = f(x, u) across one sample, in steps whose error is controlled.

Nothing is kept from one sample to the next, so the block's state is x alone. Every measure is relative to each
state's own size within the sample, so no result depends on the units.
"""

import math

from ..arrays import Array, Sample
from ..compiling import Function, copy_into, registers
from .runge_kutta import STAGES, eighth_order, fifth_order, rosenbrock

MAX_STEPS = 100_000
"""The steps that one sample may take, before its state becomes NaN."""

_SHORTEST = 1e-12
"""The shortest step, in samples. A state that leaves 0 gets here, as any error is large beside it."""

_FEW = 8
"""One step of order 5 mostly crosses a sample, or else a few of order 8 do. Rough equations go back to order 5."""

_REVIEW = 32
"""After each so many steps, the solver asks why it needs them: is the equation stiff, or does it slide?"""

_STIFF = 0.5
"""The step, in fastest time constants, beyond which stability limits an explicit method, and accuracy does not."""

_SLIDING_STEPS = 256
"""The equal steps of a sample in which the state slides along a jump of f, where no step would be short enough."""

_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.85, 0.1, 5.0
"""The usual limits on the next step (Hairer and Wanner): a little under the ideal, and not far from the last."""

_ROUNDING, _TINY = 1e-15, 1e-290

_NUDGE, _ABOVE_NOISE = 1e-8, 100
"""A slope is taken over this share of a state, the root of the rounding error, and well above f's own rounding."""

_HALVINGS = 30
"""They narrow a change down to a billionth of a step, and what is left of it then is a jump."""


def _noise(jacobian: Array, x: Array, i: int, h: float) -> float:
    """How far the rounding of f's terms moves state i in a step. No error can be smaller."""
    n, terms = len(x), 0.0
    for j in range(n):
        terms += abs(jacobian[i * n + j] * x[j])
    return float(_ROUNDING * terms * h / (1 + h * abs(jacobian[i * n + i])) + _TINY)


def _fastest_rate(jacobian: Array, n: int) -> float:
    """Roughly the largest eigenvalue, from each state alone and each pair."""
    largest = 0.0
    for i in range(n):
        for j in range(i + 1):
            largest = max(largest, abs(jacobian[i * n + j] * jacobian[j * n + i]))
    return math.sqrt(largest)


def _distance(a: Array, b: Array, scale: Array) -> float:
    total = 0.0
    for i in range(len(scale)):
        total += abs(a[i] - b[i]) / scale[i]
    return total


def _differentiator(rates: Function, n: int) -> Function:
    def differentiate(p: Array, x: Array, u: Sample, h: float, f: Array, size: Array, jacobian: Array) -> None:
        """∂f/∂x. Each entry is the lesser of the slopes to either side, so that a jump of f does not pass for one."""
        moved, g, least = registers(x, n), registers(x, n), registers(x, n)
        copy_into(moved, x)
        for j in range(n):
            nudge = _NUDGE * (size[j] if size[j] else h * abs(f[j])) + _ABOVE_NOISE * _noise(jacobian, x, j, h)
            for side in range(2):
                moved[j] = x[j] - nudge if side else x[j] + nudge
                rates(p, moved, u, g)
                for i in range(n):
                    slope = (g[i] - f[i]) / (moved[j] - x[j])
                    if side == 0 or abs(slope) < abs(least[i]) or math.isnan(least[i]):
                        least[i] = slope
            for i in range(n):
                jacobian[i * n + j] = least[i] if math.isfinite(least[i]) else 0.0
            moved[j] = x[j]

    return differentiate


def _sliding_test(rates: Function, n: int) -> Function:
    def slides(p: Array, x: Array, u: Sample, f: Array, reach: float, size: Array) -> bool:
        """Whether f leads across a jump of its own within the time `reach`, and from there straight back.

        A jump is a change that halving the distance does not shrink.
        """
        start, direction, point, scale = registers(x, n), registers(x, n), registers(x, n), registers(x, n)
        near, far, middle = registers(x, n), registers(x, n), registers(x, n)
        copy_into(start, x)
        copy_into(far, f)
        for i in range(n):
            scale[i] = size[i] + reach * abs(f[i]) + _TINY
        for _ in range(2):
            copy_into(direction, far)
            copy_into(near, far)
            before, after, whole = 0.0, reach, 0.0
            for halving in range(_HALVINGS):
                time = (before + after) / 2 if halving else after
                for i in range(n):
                    point[i] = start[i] + time * direction[i]
                rates(p, point, u, middle)
                if halving and _distance(near, middle, scale) < _distance(middle, far, scale):
                    before = time
                    copy_into(near, middle)
                else:
                    after = time
                    copy_into(far, middle)
                whole = whole if halving else _distance(near, far, scale)
            if not _distance(near, far, scale) > whole / 2:
                return False
            for i in range(n):
                start[i] += after * direction[i]
        return True

    return slides


def across_sample(rates: Function, n: int) -> Function:
    """A block's `advance`, for n states and `rates(p, x, u, out)`. `p` ends with the sample time and the tolerance."""
    fifth, eighth, implicit = fifth_order(rates, n), eighth_order(rates, n), rosenbrock(rates, n)
    differentiate, slides = _differentiator(rates, n), _sliding_test(rates, n)
    entries, stages = n * n, STAGES * n

    def advance(p: Array, s: Array, u: Sample, y: Sample) -> None:
        period, tolerance = p[len(p) - 2], p[len(p) - 1]
        x, new, error, size, owed = registers(s, n), registers(s, n), registers(s, n), registers(s, n), registers(s, n)
        k, jacobian = registers(s, stages), registers(s, entries)
        for i in range(n):
            x[i], size[i], owed[i] = s[i], abs(s[i]), 0.0
        for i in range(entries):
            jacobian[i] = 0.0
        rates(p, x, u, k)
        left = h = reviewed = period
        stiff = sliding = False
        for attempt in range(MAX_STEPS):
            is_review = attempt > 0 and attempt % _REVIEW == 0 and not sliding
            if attempt == 2 or is_review or stiff:
                differentiate(p, x, u, h, k, size, jacobian)
            if is_review:
                progress, reviewed = reviewed - left, left
                sliding = progress < period / _SLIDING_STEPS and slides(p, x, u, k, max(progress / 4, h), size)
                stiff = (period / _SLIDING_STEPS if sliding else h) * _fastest_rate(jacobian, n) > _STIFF
            h = period / _SLIDING_STEPS if sliding else max(h, _SHORTEST * period)
            is_forced = sliding or h == _SHORTEST * period
            h = left if h >= left else left / math.ceil(left / h)
            if stiff:
                implicit(p, x, u, h, k, new, error, jacobian)
            elif 0 < attempt < _FEW:
                eighth(p, x, u, h, k, new, error)
            else:
                fifth(p, x, u, h, k, new, error)
            excess = 0.0
            for i in range(n):
                allowed = tolerance * max(size[i], abs(new[i])) + (_noise(jacobian, x, i, h) if attempt >= 2 else _TINY)
                is_finite = math.isfinite(new[i] + error[i] + k[stages - n + i])
                excess = max(excess, abs(error[i]) / allowed if is_finite else math.inf)
            if is_forced and excess == math.inf:
                break
            if excess <= 1 or is_forced:
                for i in range(n):
                    x[i], k[i], size[i] = new[i], k[stages - n + i], max(size[i], abs(new[i]))
                    owed[i] += abs(error[i]) if excess > 1 else 0.0
                left -= h
                if left <= 0:
                    break
            if attempt:
                order = 4 if stiff else 8 if attempt < _FEW else 5
                h *= min(max(_SAFETY * (excess + _TINY) ** (-1 / order), _MOST_SHRINKING), _MOST_GROWTH)
        for i in range(n):  # what the forced steps owe must be small by now
            s[i] = x[i] if left <= 0 and (sliding or owed[i] <= tolerance * size[i] + _TINY) else math.nan

    return advance
