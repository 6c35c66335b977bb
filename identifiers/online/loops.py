"""The compiled loops that run an online identifier's equations under the watch, and the equations of a warm-up."""

from functools import lru_cache

import numpy as np

from ...blocks.arrays import Array, Sample
from ...blocks.compiling import Function, Program, borrowed, generated, registers
from .struct import Struct
from .watch import observe

LEARN_CHUNK = """
def run(settings, state, watch, ring, u, y, predictions):
    settings, state, ring = borrowed((settings, state, ring))
    local, is_sane = registers(watch, 1), True
    local[0] = watch[0]
    for k in range(u.shape[1]):
        x = {column}
        prediction = {output}
        {stored} = predicted = {as_tuple}
        is_sane = observe(local[0], ring, x, predicted)
        if not is_sane:
            break
        advance(settings, state, x, prediction)
    watch[0] = local[0]
    return is_sane
"""

LEARN_SAMPLE = """
def run(settings, state, watch, ring, u, y):
    settings, state, ring = borrowed((settings, state, ring))
    x = {sample}
    for c in range(len(x)):
        if np.isinf(x[c]) or (c < {inputs} and np.isnan(x[c])):
            return {refusal}
    if watch[0].seen + 1 >= watch[0].next_review:
        return {refusal}
    prediction = {output}
    if not observe(watch[0], ring, x, {as_tuple}):
        watch[0].next_review = -1
        return {refusal}
    advance(settings, state, x, prediction)
    return prediction
"""
"""It returns NaN for a sample that it leaves to Python, and after a divergence makes `next_review` negative."""

WATCH = """
def run(watch, ring, u, y, predictions):
    for k in range(u.shape[1]):
        if not observe(watch[0], ring, {column}, {stored}):
            return False
    return True
"""


def _each(entry: str, count: int) -> str:
    return "".join(f"{entry.format(i)}, " for i in range(count))


@lru_cache(maxsize=256)
def loop(
    source: str, inputs: int, outputs: int, output: Function | None = None, advance: Function | None = None
) -> Program:
    """One of the loops above, around an identifier's equations. Those of several outputs are as a block's."""
    several = outputs > 1
    source = source.format(
        inputs=inputs,
        column=f"({_each('u[{}, k]', inputs)}{_each('y[{}, k]', outputs)})",
        sample=f"({_each('u[{}]' if inputs > 1 else 'u', inputs)}{_each('y[{}]' if several else 'y', outputs)})",
        output=_each("output(settings, state, x, {})", outputs) if several else "output(settings, state, x)",
        as_tuple="prediction" if several else "(prediction,)",
        stored=f"({_each('predictions[{}, k]', outputs)})",
        refusal=_each("x[0] * np.nan", outputs) if several else "np.nan",
    )
    names = {"np": np, "borrowed": borrowed, "registers": registers, "observe": observe}
    return Program(generated(source, **names, output=output, advance=advance), reorder=True)


class WarmUp(Struct):
    """The settings during a warm-up. The state is then one buffer, with a row for each input and each output."""

    inputs: int
    centres_input: bool
    buffered: int


def predict_nothing(settings: Array, state: tuple[Array, ...], x: Sample, index: int = 0) -> Sample:
    """The prediction during a warm-up."""
    return 0 * x[0]


def buffer_sample(settings: Array, state: tuple[Array, ...], x: Sample, prediction: Sample) -> None:
    """Keep the sample, unless the input has yet to move: from 0 or, if it is centred, from its first value."""
    warm_up, buffer, moved = settings[0], state[0], False
    for c in range(warm_up.inputs):
        moved |= x[c] != (buffer[c, 0] if warm_up.centres_input else 0)
    if warm_up.centres_input and warm_up.buffered == 1 and not moved:
        warm_up.buffered = 0
    if warm_up.centres_input or warm_up.buffered or moved:
        for c in range(len(x)):
            buffer[c, warm_up.buffered] = x[c]
        warm_up.buffered += 1
