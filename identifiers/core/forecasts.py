"""Forecast a plant's outputs from a model and from the outputs that have been measured."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array, as_numbers, first_nonfinite, in_one_piece
from ...blocks.compiling import kernel, summing_kernel
from ...blocks.settings import whole
from ...graphs import Graph
from ...graphs.run import read_signals
from .predictors import Predictor, uses_model
from .records import Record

MAX_STEPS = 10_000

_MEMORY, _HORIZONS = 100, 10
"""Each predictor's recent error is averaged over this many samples, or this many times `steps` if that is more."""

_SHARPNESS = 8
"""A share goes as this power of one over the error's variance: it halves for an error that is 4 % larger."""

_TRIAL = 4
"""The new samples that the training error counts for, and that a fitted predictor needs before it gets a share."""

_LONGEST_GAP = 1000
"""The growth of each predictor's error is followed for this many samples with no measurement."""

_TINY = 1e-300
_WORK = 2**20
"""Samples times steps in one compiled call, so that Ctrl-C is heard."""


class _Laws(NamedTuple):
    """For each predictor: y[k] = drive[k] + Σ y[k − lag]·weights[lag], and from that, with h steps,

    y[k] = Σ drive[k − j]·response[j] over j < h, + Σ y[k − h − lag]·carried[lag].

    The drive is the sum of past signals times `driving`. These four are predictors by outputs by lags and channels.
    """

    driving: Array
    weights: Array
    orders: Array
    trials: Array  # what `scored` must exceed
    response: Array
    carried: Array
    growth: Array  # of the error's variance, over that of one step, by the samples for which no measurement has come


class _Past(NamedTuple):
    """Rings that hold sample k at −k modulo their length, and the account of each predictor's errors.

    The first three hold each sample twice, a length apart, so that any past is in one piece and its sums vectorise.
    """

    signals: Array  # ŷ, u and 1
    drives: Array
    outputs: Array  # as measured, or else as each predictor expected
    forecasts: Array
    growths: Array  # that were expected of those forecasts' errors; 0 for one that had too short a past
    energy: Array  # the fading sum of squared errors, each over its growth
    scored: Array  # the fading count of those errors
    age: Array  # the samples since each output was measured
    known: Array  # the samples since it was first measured


@kernel
def _impulse_responses(weights: Array, orders: Array, response: Array) -> None:
    outputs = weights.shape[3]
    for i in range(len(orders)):
        for j in range(1, response.shape[1]):
            for lag in range(1, min(orders[i], j) + 1):
                for a in range(outputs):
                    for b in range(outputs):
                        for o in range(outputs):
                            response[i, j, a, o] += response[i, j - lag, a, b] * weights[i, lag, b, o]


@summing_kernel
def _filtered(weights: Array, i: int, o: int, lags: int, rings: Array, ring: int, row: int) -> Any:
    """Σ weights[i, o]·rings[ring], over so many lags from a row on, and over all channels."""
    total, channels = rings.dtype.type(0), rings.shape[2]
    past, start = rings.flat, (ring * rings.shape[1] + row) * channels
    for j in range(lags * channels):
        total += weights[i, o, j] * past[np.uintp(start + j)]
    return total


@summing_kernel
def _observe(laws: _Laws, past: _Past, row: int, steps: int, y: Array) -> None:
    """Score the forecasts that were made of the sample in this row, and remember that sample."""
    length, fading = past.forecasts.shape[1], 1 - 1 / max(_MEMORY, _HORIZONS * steps)
    for o in range(len(y)):
        is_gap = np.isnan(y[o])
        for i in range(len(laws.orders)):
            value = y[o]
            if is_gap:
                value = past.drives[i, row, o] + _filtered(laws.weights, i, o, laws.orders[i], past.outputs, i, row + 1)
                value = value if np.isfinite(value) else 0.0
            elif past.growths[i, row, o]:
                squared = abs(value - past.forecasts[i, row, o]) ** 2 / past.growths[i, row, o]
                past.energy[i, o] = fading * past.energy[i, o] + squared
                past.scored[i, o] = fading * past.scored[i, o] + 1
            past.outputs[i, row, o] = past.outputs[i, row + length, o] = value
        past.age[o] = past.age[o] + 1 if is_gap else 0
        past.known[o] += past.known[o] > 0 or not is_gap


@summing_kernel
def _combined(laws: _Laws, past: _Past, row: int, seen: int, steps: int, o: int, variances: Array) -> Any:
    """The forecast of output o in `row`, from y up to the row `seen`: each predictor's, in shares by their errors."""
    least = np.inf
    for i in range(len(variances)):
        driven = _filtered(laws.response, i, o, steps, past.drives, i, row)
        past.forecasts[i, row, o] = driven + _filtered(laws.carried, i, o, laws.orders[i], past.outputs, i, seen)
        growth = laws.growth[i, min(past.age[o], _LONGEST_GAP), o]
        past.growths[i, row, o] = growth if past.known[o] >= laws.orders[i] else 0.0
        is_ready = past.growths[i, row, o] > 0 and past.scored[i, o] > laws.trials[i]
        variances[i] = past.energy[i, o] / past.scored[i, o] * growth + _TINY if is_ready else np.inf
        least = variances[i] if variances[i] < least else least
    total, shares = past.forecasts.dtype.type(0), 0.0
    for i in range(len(variances)):
        share = (least / variances[i]) ** _SHARPNESS
        if share > 0:
            total, shares = total + share * past.forecasts[i, row, o], shares + share
    return total / shares if shares else past.forecasts[0, row, o]


@summing_kernel
def _forecast(laws: _Laws, past: _Past, first: int, steps: int, signals: Array, latest: Array, out: Array) -> None:
    length, variances = past.forecasts.shape[1], np.empty(len(laws.orders))
    for n in range(len(out)):
        row, seen = -(first + n) % length, (steps - first - n) % length
        for c in range(signals.shape[1]):
            past.signals[0, row, c] = past.signals[0, row + length, c] = signals[n, c]
        for i in range(len(laws.orders)):
            for o in range(out.shape[1]):
                drive = _filtered(laws.driving, i, o, laws.orders[i] + 1, past.signals, 0, row)
                past.drives[i, row, o] = past.drives[i, row + length, o] = drive
        if first + n >= steps:
            _observe(laws, past, seen, steps, latest[n])
        for o in range(out.shape[1]):
            out[n, o] = _combined(laws, past, row, seen, steps, o, variances)


def _by_output(weights: Array) -> Array:
    """From predictors by lags by channels by outputs."""
    return np.moveaxis(weights, 3, 1).reshape(len(weights), weights.shape[3], -1).copy()


@np.errstate(all="ignore")  # an unstable predictor may overflow far ahead, and then gets no share
def _laws(predictors: Sequence[Predictor], steps: int) -> _Laws:
    orders = np.array([len(it.weights) - 1 for it in predictors])
    longest, outputs = max(orders.max(), 1), predictors[0].weights.shape[2]
    weights = np.array([np.pad(it.weights, ((0, longest + 1 - len(it.weights)), (0, 0), (0, 0))) for it in predictors])
    response = np.zeros((len(orders), steps + _LONGEST_GAP, outputs, outputs), weights.dtype)
    response[:, 0] = np.eye(outputs)
    _impulse_responses(weights, orders, response)
    carried = np.zeros((len(orders), longest, outputs, outputs), weights.dtype)
    for lag in range(1, min(longest, steps) + 1):
        carried[:, : longest + 1 - lag] += weights[:, lag:, :outputs] @ response[:, steps - lag, np.newaxis]
    variances = np.array([it.variance for it in predictors]) + _TINY
    growth = np.cumsum(np.einsum("ijao,ia->ijo", np.abs(response) ** 2, variances), axis=1) / variances[:, np.newaxis]
    is_fitted = np.array([it.is_fitted for it in predictors])
    # That holds for white errors, such as the best predictor's. Others' may add up in step.
    best = growth[variances.argmin(axis=0), :, np.arange(outputs)].T
    growth = np.where(is_fitted[:, np.newaxis, np.newaxis], np.fmax(growth, best), growth**2)[:, steps - 1 :].copy()
    driving, own, response, carried = map(
        _by_output, (weights[:, :, outputs:], weights[:, 1:, :outputs], response[:, :steps], carried)
    )
    return _Laws(driving, own, orders, (2 * _TRIAL - 1) * is_fitted, response, carried, growth)


class Forecaster:
    """A soft sensor, which gives `Identifier.forecast` one sample at a time. `Identifier.forecaster` makes one.

    Several linear predictors forecast side by side: the model with its noise model, ARX, both together, and the last
    output. Each gets a share by its recent errors, as in Bates and Granger's combination of forecasts. So the model
    counts where it is right, and not while it is in the wrong state. It pickles, and the copy goes on from there.
    """

    def __init__(self, model: Graph, predictors: Sequence[Predictor], steps: int) -> None:
        self.steps = whole(steps, "steps", 1, MAX_STEPS)
        """How many samples old the newest measurement is."""
        self._model, self._sample, self._laws = model, 0, _laws(predictors, self.steps)
        count, (_, size, outputs) = len(predictors), predictors[0].weights.shape
        self._stream = model.stream() if uses_model(predictors) else None
        length, dtype = self.steps + max(self._laws.orders.max(), 1) + 1, self._laws.weights.dtype
        drives, measured = np.zeros((2, count, 2 * length, outputs), dtype)
        self._past = _Past(
            np.zeros((1, 2 * length, size - outputs), dtype),
            drives,
            measured,
            np.zeros((count, length, outputs), dtype),
            np.zeros((count, length, outputs)),
            _TRIAL * np.array([it.variance for it in predictors]),
            np.full((count, outputs), float(_TRIAL)),
            np.zeros(outputs, np.int64),
            np.zeros(outputs, np.int64),
        )

    def step(self, u: Any, latest: Any = None) -> Any:
        """The forecast of y[k], from u[k] and the `latest` measurement, which is y[k − steps].

        Each is a number; for several channels, a sequence or a mapping by name. A measurement that is missing is
        None or NaN.
        """
        inputs, outputs = self._model.inputs, self._model.outputs
        measured = np.full((len(outputs), 1), np.nan) if latest is None else _sample(latest, outputs, "output", True)
        forecast = self._pushed(_sample(u, inputs, "input", False), measured)[0]
        return forecast if len(outputs) > 1 else forecast.item()

    def _pushed(self, u: Array, latest: Array) -> Array:
        count, outputs = latest.shape[1], self._model.outputs
        if self._stream is None:
            free = [np.zeros(count)] * len(outputs)
        else:
            run = self._stream.push(dict(zip(self._model.inputs, u, strict=True)), samples=count)
            free = [run[name] for name in outputs]
        signals = np.array([*free, *u, np.ones(count)]).T
        if (dtype := np.result_type(signals, latest, self._past.signals)) != self._past.signals.dtype:
            rings = {name: getattr(self._past, name).astype(dtype) for name in _Past._fields[:4]}
            self._past = self._past._replace(**rings)
        out = np.empty((count, len(outputs)), dtype)
        signals, latest = (np.array(it, dtype, order="C") for it in (signals, latest.T))
        _forecast(self._laws, self._past, self._sample, self.steps, signals, latest, out)
        self._sample += count
        return out

    def _over(self, record: Record) -> Array:
        latest = np.pad(record.y, ((0, 0), (self.steps, 0)), constant_values=np.nan)[:, : record.samples]
        chunk = max(_WORK // self.steps, 256)
        pieces = (slice(start, start + chunk) for start in range(0, max(record.samples, 1), chunk))
        return np.concatenate([self._pushed(record.u[:, piece], latest[:, piece]) for piece in pieces])


def forecast(model: Graph, predictors: Sequence[Predictor], record: Record, steps: int) -> Array:
    """A whole record's forecasts, as samples by outputs."""
    return Forecaster(model, predictors, steps)._over(record)


def _sample(values: Any, names: Sequence[str], role: str, gaps: bool) -> Array:
    """One sample of some channels, as a column."""
    if not hasattr(values, "keys"):
        if (numbers := as_numbers(values, f"the {role}").reshape(-1, 1)).size != len(names):
            raise ValueError(f"step takes one number for each {role} of {list(names)}, but got {numbers.size}")
        if first_nonfinite(in_one_piece(numbers[:, 0])) < 0:
            return numbers
        values = dict(zip(names, numbers[:, 0], strict=True))
    return np.array(read_signals({name: [value] for name, value in dict(values).items()}, names, role, gaps=gaps))
