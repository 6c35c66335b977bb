"""Turn a linear model into the start of a network: add states and curves that do not yet change its output."""

from dataclasses import replace

import numpy as np

from .coordinates import MOST_COUPLED, modal, spreads, whitened
from .model import Realisation
from .problem import RealisationProblem
from .training_set import NOISE_ORDER, TrainingSet

_GAINS = 0.2, 0.5
"""The range of a new curve's deviation of z. Curves that start nearly straight bend only as far as the data ask."""

_BIAS = 0.7
"""The deviation of a new curve's mean z."""

_SHARP_GAIN = 10.0
"""That of a curve that starts as a switch, as friction is. A fit takes long to sharpen a gentle one."""

_SLOWEST_LAG, _LAG_RANGE = 0.995, 12
"""A new state is up to this many times as fast as the model's slowest mode, or as this pole."""

_PROBES, _BEYOND_CHANCE = 8, 4
"""A test for curves tries this many of each kind, and must be passed by this many standard deviations."""


def with_lags(linear: Realisation, count: int, random: np.random.Generator) -> Realisation:
    """The model with more states, which are lags of the input."""
    model = linear.enlarged(states=count)
    for i in range(linear.states, model.states):
        model.matrix[i, model.u] = random.normal(size=model.inputs)
        model.matrix[i, i] = min(linear.radius, _SLOWEST_LAG) ** (_LAG_RANGE ** random.random())
    return modal(model) if linear.states <= MOST_COUPLED else model


def with_curves(
    model: Realisation, count: int, data: TrainingSet, random: np.random.Generator, feedback: bool, switch: bool = False
) -> Realisation:
    """The model, `whitened`, with more curves of random blends of its signals. One may be a `switch` on a state.

    Under `feedback` the input follows the states, so a curve of it cannot be told from one of them, and none reads it.
    """
    model = whitened(model, data).enlarged(curves=count)
    blends = random.normal(size=(count, model.one)) * np.sqrt(random.exponential(size=(count, model.one)))
    if model.states > MOST_COUPLED:  # of many modes, those that the outputs show are the likeliest to bend
        blends[: count // 2] *= np.r_[np.linalg.norm(model.C, axis=0), np.full(model.inputs, 0.1)]
    if not model.is_direct:
        blends[:: 1 if feedback else 2, model.u] = 0.0
    blends *= random.uniform(*_GAINS) / np.linalg.norm(blends, axis=1, keepdims=True).clip(1e-12)
    rows = np.c_[blends, _BIAS * random.normal(size=count)]
    if switch:
        rows[0] = _SHARP_GAIN * np.eye(model.one + 1)[random.integers(model.states)]
    return model.with_part(slice(len(model.matrix) - count, None), slice(model.one + 1), rows)


def shows_curves(linear: Realisation, left: TrainingSet, feedback: bool) -> bool:
    """Whether curves in this model could explain some of the errors that are the y of `left`, once they are whitened.

    It is the Lagrange multiplier test with random hidden units, of Lee, White and Granger (1993).
    """
    random, model = np.random.default_rng(0), replace(linear, starts=np.zeros((len(left.spans), linear.states)))
    for switch in False, True:
        model = with_curves(model, _PROBES // 2, left, random, feedback, switch)
    spread = spreads(model, left)
    spread[model.z] = 0.0
    problem = RealisationProblem(model, spread, left.with_outputs(2 * left.y - left.errors(model)))
    problem.whiteners = left.whiteners(np.nan_to_num(left.y), NOISE_ORDER)
    equations = problem.linearised(np.zeros(problem.size))
    is_of_curve = np.r_[problem.entries[1] > model.one, np.zeros(model.starts.size, bool)]
    costs, added = equations.nested_costs(np.argsort(is_of_curve, kind="stable")), int(is_of_curve.sum())
    gain = (costs[-added - 1] / costs[-1] - 1) * (left.count - problem.size)
    return bool(left.count < 2 * problem.size or not gain < added + _BEYOND_CHANCE * np.sqrt(2 * added))
