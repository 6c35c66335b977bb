"""Central differences, for the derivatives that a user's block does not give."""

from typing import Any

import numpy as np

from .arrays import Array, Sample
from .compiling import Function, copy_into, imaginary_unit, port, with_port

_RELATIVE_STEP = 6e-6
"""The cube root of the rounding error balances truncation against cancellation, in any units."""

_STEP_AT_ZERO = 1e-9
_STRAIGHT, _ROUNDING = 1e-5, 2e-15


def _size(values: Sample) -> float:
    """Σ|values|, of a number or a chunk."""
    return abs(values) if isinstance(values, (float, complex)) else np.abs(values).sum()


def _is_straight(results: Array) -> bool:
    """Whether the results at 0, 1 and 2 long steps lie on a line.

    A value that is zero but for rounding is lost beside the other terms when it moves by a share of itself, and needs
    the long step. One that is small because of its units does not, and the function then bends within that step.
    """
    bend = allowed = 0.0
    for r in range(results.shape[1]):
        here, near, far = results[2, r], results[3, r], results[4, r]
        bend += _size(far - 2 * near + here)
        allowed += _STRAIGHT * _size(near - here) + _ROUNDING * _size(here)
    return bend <= allowed


def _differentiate(evaluate: Function, put: Function, inputs: int) -> Function:
    """The derivatives of the results that evaluate(p, s, x, extra, results) writes. put(array, i, r, slope) keeps one.

    Loops over numbers, with one call of `evaluate`, compile several times as fast as arithmetic on arrays.
    """

    def along(p: Array, s: Array, x: Sample, extra: Any, place: int, unit: Sample, results: Array, out: Array) -> None:
        """The slopes along one place of p, s and x, taken end to end. `p` and `s` are moved and put back."""
        i, k = place - len(p), place - len(p) - len(s)
        parameter, signal = (p[place], port(x, 0)) if i < 0 else (0.0, s[i] if k < 0 else port(x, k))
        value = parameter if i < 0 else signal
        step = _RELATIVE_STEP * abs(value) + _STEP_AT_ZERO * (value == 0)
        is_tiny = isinstance(step, float) and step < _STEP_AT_ZERO
        long_step = -_STEP_AT_ZERO if is_tiny and value.real < 0 else _STEP_AT_ZERO
        steps = (step, -step, 0.0, long_step, 2 * long_step)
        for trial in range(5 if is_tiny else 2):
            if i < 0:
                p[place] = parameter + steps[trial]
            elif k < 0:
                s[i] = signal + unit * steps[trial]
            evaluate(p, s, x if k < 0 else with_port(x, k, signal + unit * steps[trial]), extra, results[trial])
        if i < 0:
            p[place] = parameter
        elif k < 0:
            s[i] = signal
        is_long = is_tiny and _is_straight(results)
        for r in range(len(out)):
            if is_long:
                out[r] = (4 * results[3, r] - 3 * results[2, r] - results[4, r]) / (2 * long_step)
            else:
                out[r] = (results[0, r] - results[1, r]) / (2 * step)

    def partials(p: Array, s: Array, x: Sample, extra: Any, dp: Array, ds: Array, dx: Array, width: int) -> None:
        """For a complex signal the two axes give the Wirtinger derivatives: ∂/∂z, and in the second half ∂/∂z̄."""
        p, s, unit = p.copy(), s.copy(), imaginary_unit(port(x, 0))
        work = np.empty((7, width) + np.shape(port(x, 0)), dx.dtype)  # noqa: RUF005 (x may hold whole chunks)
        for j in range(len(dp) + len(s) + inputs):
            i, k = j - len(dp), j - len(dp) - len(s)
            has_two_axes = unit != 0 and i >= 0
            for axis in range(1 + has_two_axes):
                along(p, s, x, extra, j if i < 0 else len(p) + i, unit if axis else 1.0, work, work[5 + axis])
            for r in range(width):
                for half in range(1 + has_two_axes):
                    slope = (work[5, r] + (2 * half - 1) * unit * work[6, r]) / 2 if has_two_axes else work[5, r]
                    if i < 0:
                        put(dp, j, r, slope)
                    elif k < 0:
                        put(ds, half * len(s) + i, r, slope)
                    else:
                        put(dx, half * inputs + k, r, slope)

    return partials


def _put_in_vector(partials: Array, i: int, r: int, slope: Sample) -> None:
    partials[i] = slope


def _put_in_matrix(partials: Array, i: int, r: int, slope: Sample) -> None:
    partials[i, r] = slope


def _by_index(output: Function, outputs: int) -> Function:
    """`output` with an index argument, whether or not the block has several outputs."""

    def only_output(p: Array, s: Array, x: Sample, index: int) -> Sample:
        return output(p, s, x)

    return output if outputs > 1 else only_output


def of_output(output: Function, inputs: int, outputs: int) -> Function:
    """A stand-in for a block's `partials`."""
    indexed = _by_index(output, outputs)

    def evaluate(p: Array, s: Array, x: Sample, index: int, result: Array) -> None:
        result[0] = 1.0 * indexed(p, s, x, index)  # which makes a number of an array with no dimensions

    differentiate = _differentiate(evaluate, _put_in_vector, inputs)

    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array, index: int = 0) -> None:
        differentiate(p, s, x, index, dp, ds, dx, 1)

    return partials


def of_advance(output: Function, advance: Function, inputs: int, outputs: int) -> Function:
    """A stand-in for a block's `advance_partials`."""
    indexed = _by_index(output, outputs)

    def next_state(p: Array, s: Array, x: Sample, y: Sample, state: Array) -> None:
        for index in range(outputs):
            y = with_port(y, index, indexed(p, s, x, index))
        copy_into(state, s)
        advance(p, state, x, y)

    differentiate = _differentiate(next_state, _put_in_matrix, inputs)

    def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
        differentiate(p, s, x, y, dp, ds, dx, len(s))

    return advance_partials
