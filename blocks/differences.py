"""Central differences, for the derivatives that a user's block does not give."""

from typing import Any

import numpy as np

from .arrays import Array, Sample
from .compiling import Function, imaginary_unit, port, with_port

_RELATIVE_STEP = 6e-6
"""The cube root of the rounding error balances truncation against cancellation, in any units."""

_STEP_AT_ZERO = 1e-9
_STRAIGHT, _ROUNDING = 1e-5, 2e-15


def _size(values: Sample) -> float:
    """Σ|values|, of a number or an array."""
    return float(np.asarray(np.abs(values)).sum())


def _slope(results: list[Sample], step: Sample, long_step: float) -> Sample:
    """The slope from the results at ±step or, if they follow and lie on a line, at 0, 1 and 2 long steps.

    A value that is zero but for rounding is lost beside the other terms when it moves by a share of itself, and needs
    the long step. One that is small because of its units does not, and the function then bends within that step.
    """
    if len(results) > 2:
        first, second = results[3] - results[2], results[4] - results[3]
        if _size(second - first) <= _STRAIGHT * _size(first) + _ROUNDING * _size(results[2]):
            return (3 * first - second) / (2 * long_step)
    return (results[0] - results[1]) / (2 * step)


def _store(partials: Array, i: int, count: int, slope: Sample, unit: Sample) -> None:
    """Keep the slope along the real axis, for which `unit` is 0; or join that along the imaginary axis to it.

    The two give the Wirtinger derivatives: ∂/∂z at i and ∂/∂z̄ at count + i.
    """
    if unit == 0:
        partials[i] = slope
    else:
        partials[count + i] = (partials[i] + unit * slope) / 2
        partials[i] = (partials[i] - unit * slope) / 2


def _differentiate(evaluate: Function, inputs: int) -> Function:
    """The derivatives of evaluate(p, s, x, extra), which may return a number or an array.

    A place counts through p, s and x. `evaluate` is called from one line, since each call is compiled in full.
    """

    def moved(p: Array, s: Array, x: Sample, extra: Any, place: int, step: Sample, unit: Sample) -> Sample:
        if place < len(p):
            p = p.copy()
            p[place] += step
        elif place < len(p) + len(s):
            s = s.copy()
            s[place - len(p)] += unit * step
        else:
            i = place - len(p) - len(s)
            x = with_port(x, i, port(x, i) + unit * step)
        return evaluate(p, s, x, extra)

    def along(p: Array, s: Array, x: Sample, extra: Any, place: int, value: Sample, unit: Sample) -> Sample:
        step = _RELATIVE_STEP * abs(value) + _STEP_AT_ZERO * (value == 0)
        is_tiny = isinstance(step, float) and step < _STEP_AT_ZERO
        long_step = -_STEP_AT_ZERO if is_tiny and value.real < 0 else _STEP_AT_ZERO
        steps = (step, -step, 0.0, long_step, 2 * long_step)
        results = [moved(p, s, x, extra, place, steps[i], unit) for i in range(5 if is_tiny else 2)]
        return _slope(results, step, long_step)

    def partials(p: Array, s: Array, x: Sample, extra: Any, dp: Array, ds: Array, dx: Array) -> None:
        unit = imaginary_unit(port(x, 0))
        for j in range(len(dp) + len(s) + inputs):
            i = j - len(dp)
            place = j if i < 0 else len(p) + i
            value = p[j] if i < 0 else s[i] if i < len(s) else port(x, i - len(s))
            for is_imaginary in range(2 if unit != 0 and i >= 0 else 1):
                slope = along(p, s, x, extra, place, value, unit if is_imaginary else 1.0)
                if i < 0:
                    dp[j] = slope
                elif i < len(s):
                    _store(ds, i, len(s), slope, unit * is_imaginary)
                else:
                    _store(dx, i - len(s), inputs, slope, unit * is_imaginary)

    return partials


def _by_index(output: Function, outputs: int) -> Function:
    """`output` with an index argument, whether or not the block has several outputs."""

    def only_output(p: Array, s: Array, x: Sample, index: int) -> Sample:
        return output(p, s, x)

    return output if outputs > 1 else only_output


def of_output(output: Function, inputs: int, outputs: int) -> Function:
    """A stand-in for a block's `partials`."""
    differentiate = _differentiate(_by_index(output, outputs), inputs)

    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array, index: int = 0) -> None:
        differentiate(p, s, x, index, dp, ds, dx)

    return partials


def of_advance(output: Function, advance: Function, inputs: int, outputs: int) -> Function:
    """A stand-in for a block's `advance_partials`."""
    indexed = _by_index(output, outputs)

    def next_state(p: Array, s: Array, x: Sample, y: Sample) -> Array:
        for index in range(outputs):
            y = with_port(y, index, indexed(p, s, x, index))
        state = s.copy()
        advance(p, state, x, y)
        return state

    return _differentiate(next_state, inputs)
