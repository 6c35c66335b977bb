"""Central differences, for the derivatives that a user's block does not give."""

from typing import Any

import numpy as np

from .arrays import Array, Sample
from .compiling import Function
from .primitives import imaginary_unit, port, with_port


def _step(value: Sample) -> Sample:
    """The cube root of the rounding error balances truncation against cancellation, in any units."""
    return 6e-6 * abs(value) + 1e-9 * (value == 0)


def _nudged(values: Array, i: int, step: Sample) -> Array:
    copy = values.copy()
    copy[i] += step
    return copy


def _differ(a: Sample, b: Sample) -> bool:
    """Whether numbers or arrays differ by more than rounding. Numba 0.61 cannot compile `np.any` of a number."""
    return bool(np.asarray(np.fmax(np.abs(a - b) - 1e-11 * np.abs(a), 0.0)).sum() > 0)


def _split_conjugate(partials: Array, i: int, count: int, along_imaginary: Sample, unit: Sample) -> None:
    """Turn slopes along both axes into Wirtinger derivatives: ∂/∂z at i and ∂/∂z̄ at count + i."""
    partials[count + i] = (partials[i] + unit * along_imaginary) / 2
    partials[i] = (partials[i] - unit * along_imaginary) / 2


def _differentiate(evaluate: Function, inputs: int) -> Function:
    """The derivatives of evaluate(p, s, x, extra), which may return a number or an array."""

    def along_parameter(p: Array, s: Array, x: Sample, extra: Any, i: int) -> Sample:
        h = _step(p[i])
        while True:
            above, below = evaluate(_nudged(p, i, h), s, x, extra), evaluate(_nudged(p, i, -h), s, x, extra)
            # A parameter that is zero but for rounding moves nothing, and needs the step of a true zero.
            if h >= _step(0.0) or _differ(above, below):
                return (above - below) / (2 * h)
            h = _step(0.0)

    def along_state(p: Array, s: Array, x: Sample, extra: Any, i: int, unit: Sample) -> Sample:
        h = _step(s[i])
        above, below = _nudged(s, i, unit * h), _nudged(s, i, -unit * h)
        return (evaluate(p, above, x, extra) - evaluate(p, below, x, extra)) / (2 * h)

    def along_input(p: Array, s: Array, x: Sample, extra: Any, i: int, unit: Sample) -> Sample:
        h = _step(port(x, i))
        above, below = with_port(x, i, port(x, i) + unit * h), with_port(x, i, port(x, i) - unit * h)
        return (evaluate(p, s, above, extra) - evaluate(p, s, below, extra)) / (2 * h)

    def partials(p: Array, s: Array, x: Sample, extra: Any, dp: Array, ds: Array, dx: Array) -> None:
        unit = imaginary_unit(port(x, 0))
        for i in range(len(dp)):
            dp[i] = along_parameter(p, s, x, extra, i)
        for i in range(len(s)):
            ds[i] = along_state(p, s, x, extra, i, 1.0)
            if unit != 0:
                _split_conjugate(ds, i, len(s), along_state(p, s, x, extra, i, unit), unit)
        for i in range(inputs):
            dx[i] = along_input(p, s, x, extra, i, 1.0)
            if unit != 0:
                _split_conjugate(dx, i, inputs, along_input(p, s, x, extra, i, unit), unit)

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
