"""Verify that a block keeps the contract that the scheduler and the fitter rely on."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import differences
from .arrays import Array, Sample
from .block import Block
from .compiling import Program, generated, with_port
from .linear.history import History
from .memoryless import Memoryless
from .noise import Noise

_SAMPLES = 40
_OFF_KINK = 1e-3


def check_block(block: Block) -> None:
    """Run `block` on random signals, real and complex, and raise ValueError at the first rule that it breaks.

    The rules: it is an immutable value; `output` changes nothing and ignores inputs that have no feedthrough;
    the compiled equations and any chunk form agree with the Python ones; and its derivatives are right.
    """
    if not isinstance(block, Block):
        raise ValueError(f"check_block takes a block, but got {block!r}")
    for rule in _broken_rules(block):
        raise ValueError(f"{block!r} breaks the block contract: {rule}")


def _broken_rules(block: Block) -> Iterator[str]:
    if block.replace() != block or copy.copy(block) != block:
        yield "a copy made from its fields differs from it"
    if any(isinstance(value, list | dict) or _is_writeable(value) for value in block.fields().values()):
        yield "a field can be changed in place; keep arrays read-only"
    values = np.concatenate([part.block.parameter_values() for part in block.parts])
    for name, places in block.layout().items():
        if not np.array_equal(values[places[places >= 0]], block.named_parameters()[name][places >= 0]):
            yield f"its layout does not lead to the values of {name}"
    random = np.random.default_rng(0)
    for part, _ in block.parts:
        if isinstance(part, Noise):
            first, second = (part.draw(np.random.default_rng(0), 8) for _ in range(2))
            if not np.array_equal(first, second):
                yield "draw uses randomness other than the generator that it is given"
            continue
        real, imaginary = random.standard_normal((2, _SAMPLES, max(part.inputs, 1)))
        if not np.iscomplexobj(part.packed):
            yield from _broken_equations(part, real)
        if not part.real_only:
            try:
                yield from _broken_equations(part, real + 1j * imaginary)
            except TypeError:
                yield "it fails on complex signals; set real_only = True"


def _is_writeable(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.flags.writeable


def _ports(values: Any) -> Sample:
    return tuple(values) if len(values) > 1 else values[0]


def _agree(first: Any, second: Any, tolerance: float = 1e-9) -> bool:
    return np.shape(first) == np.shape(second) and np.allclose(first, second, tolerance, tolerance)


def _broken_equations(block: Block, signals: Array) -> Iterator[str]:
    output, advance, _, _ = block.equations()
    p, s = block.packed.copy(), block.rest().astype(signals.dtype)
    if s.shape != (block.states,):
        yield f"its state at rest has shape {s.shape}, but states is {block.states}"
    indices = [(index,) if block.outputs > 1 else () for index in range(block.outputs)]
    compiled_output, compiled_advance = (
        Program(generated(f"def run({arguments}): return f({arguments})", f=function)).compiled
        for function, arguments in (
            (output, "p, s, x" + ", index" * len(indices[0])),
            (advance, "p, s, x, y"),
        )
    )
    outputs, slopes = [], list[Array]()
    for samples in signals:
        x, before = _ports(samples), s.copy()
        y = [output(p, s, x, *index) for index in indices]
        if not np.array_equal(s, before):
            yield "output changes the state; only advance may"
        for index, value, direct in zip(indices, y, block.feedthrough_matrix(), strict=True):
            if not _agree(value, compiled_output(p, s, x, *index)):
                yield "output gives another result when it is compiled"
            for i in np.flatnonzero(~direct).tolist():
                if not _agree(value, output(p, s, with_port(x, i, 0 * samples[i]), *index)):
                    yield f"its output depends on input {i} at once, but it declares no feedthrough"
        y = [signals.dtype.type(value) for value in y]
        if list(_broken_derivatives(block, s, x, _ports(y), slopes)):  # which they may be at a kink, such as a limit
            beside = s + _OFF_KINK * (np.arange(len(s)) < block.dynamic_states)
            y_beside = [signals.dtype.type(output(p, beside, x, *index)) for index in indices]
            yield from _broken_derivatives(block, beside, x, _ports(y_beside), [])
        advance(p, s, x, _ports(y))
        compiled_advance(p, before, x, _ports(y))
        if not _agree(s, before):
            yield "advance gives another state when it is compiled"
        if not np.array_equal(p, block.packed):
            yield "its equations change the parameters"
        outputs.append(y[0])
    yield from _broken_chunks(block, signals, np.array(outputs), np.array(slopes).T)


def _broken_derivatives(block: Block, s: Array, x: Sample, y: Sample, slopes: list[Array]) -> Iterator[str]:
    """Compare the derivatives with finite differences, and add ∂y/∂p to `slopes`."""
    output, advance, partials, advance_partials = block.equations()
    halves = 1 + np.iscomplexobj(s)
    sizes = (len(block.parameter_values()), halves * len(s), halves * max(block.inputs, 1))

    def derivatives(function: Any, width: tuple[int, ...], before: tuple[Any, ...], after: tuple[int, ...]) -> Array:
        arrays = [np.zeros((size, *width), s.dtype) for size in sizes]
        function(block.packed, s, x, *before, *arrays, *after)
        return np.concatenate(arrays)

    for index in [(index,) if block.outputs > 1 else () for index in range(block.outputs)]:
        given = derivatives(partials, (), (), index)
        expected = derivatives(differences.of_output(output, max(block.inputs, 1), block.outputs), (), (), index)
        if not _agree(given, expected, 1e-4):
            yield f"partials gives {given} at x = {x}, but finite differences give {expected}"
    slopes.append(given[: sizes[0]])
    expected_partials = differences.of_advance(output, advance, max(block.inputs, 1), block.outputs)
    given, expected = (derivatives(f, s.shape, (y,), ()) for f in (advance_partials, expected_partials))
    if not _agree(given, expected, 1e-4):
        yield f"advance_partials disagrees with finite differences at x = {x}"


def _broken_chunks(block: Block, signals: Array, outputs: Array, slopes: Array) -> Iterator[str]:
    inputs, p = tuple(np.ascontiguousarray(signals.T)), block.packed
    if isinstance(block, Memoryless):
        y, dp = block.run(p, inputs), block.run_partials(p, inputs, len(slopes))[0]
    elif isinstance(block, History):
        state, rows = np.zeros((1, block.states), signals.dtype), np.array(inputs)
        pieces = [piece.copy() for piece in np.split(rows, [1, 7], axis=1)]
        for piece in pieces:
            block.run(p, state, piece, piece)
        y = np.concatenate(pieces, axis=1)[0]
        dp = block.run_partials(p, 0 * state[0], inputs[0], y)
    else:
        return
    if not _agree(y, outputs) or not _agree(dp, slopes, 1e-6):
        yield "run or run_partials disagrees with the equations taken one sample at a time"
