"""The turning phase that a receiver's own oscillator adds to a complex output: y·exp(j·(2π·f·k + φ))."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array, rms
from .criterion import EXACT, SAMPLES_PER_UNKNOWN
from .records import Record, Records
from .regressors import moved, regression

_LEAST_GAIN, _CHANCE = 0.02, 4
"""A turn is removed if that lowers log(error) by the first, and by the second times log(N)/N for each unknown."""

_CORRELATED, _REGRESSED = 2**15, 2**13

_BEFORE, _LAGS, _POWERS = 4, 12, 3
"""The memory polynomial that stands for the model before there is one: its lags around the peak, and its terms."""

_NEWTON_STEPS = 4


class Carrier(NamedTuple):
    """f in cycles per sample, and each record's φ in radians."""

    frequency: float
    phases: Array

    @property
    def turns(self) -> bool:
        """Whether it changes anything."""
        return bool(self.frequency or self.phases.any())

    def removed(self, records: Records) -> Records:
        """The records with y turned back."""
        if not self.turns:
            return records
        turned = zip(records, self.phases, strict=True)
        return records.like([Record(u, y * _turn(-self.frequency, y.shape[1], -phase)) for (u, y), phase in turned])

    def plus(self, other: "Carrier") -> "Carrier":
        """Both together, but for the first record's φ, which belongs to the model."""
        phases = self.phases + other.phases
        return Carrier(self.frequency + other.frequency, np.angle(np.exp(1j * (phases - phases[0]))))


def _turn(frequency: float, samples: int, phase: float = 0.0) -> Array:
    return np.exp(1j * (2 * np.pi * frequency * np.arange(samples) + phase))


def carrier_against(records: Records, predictions: Sequence[Array]) -> Carrier:
    """The carrier that best takes the predictions to y. f is 0, and the φ are alike, unless y shows otherwise."""
    size = rms(records.joined().y) or 1.0
    outputs = [record.y[0] / size for record in records]
    models = [
        np.where(np.isnan(y), np.nan, predicted / size) for y, predicted in zip(outputs, predictions, strict=True)
    ]
    products = [np.nan_to_num(y * predicted.conj()) for y, predicted in zip(outputs, models, strict=True)]
    y, predicted = np.concatenate(outputs), np.concatenate(models)
    count = max(int(np.count_nonzero(~np.isnan(predicted))), 2)
    energy, power = (np.nansum(np.abs(side) ** 2) for side in (y + 0 * predicted, predicted))

    def option(frequency: float, is_shared: bool) -> tuple[float, Carrier]:
        sums = np.array([product @ _turn(-frequency, len(product)) for product in products])
        sums = np.full(len(sums), sums.mean()) if is_shared else sums
        error = max(energy - np.abs(sums).sum() ** 2 / (power or 1.0), EXACT * count)
        costs = bool(frequency), (len(sums) - 1) * (not is_shared)
        cost = sum(max(_LEAST_GAIN, _CHANCE * n * np.log(count) / count) for n in costs if n)
        return float(np.log(error) + cost), Carrier(frequency, np.angle(sums))

    options = option(0.0, True), option(0.0, False), option(_strongest_frequency(products), False)
    return min(options, key=lambda option: option[0])[1]


def _strongest_frequency(products: Sequence[Array]) -> float:
    """The peak of the periodograms' sum, which is the most likely frequency of a tone (Rife and Boorstyn, 1974)."""
    from scipy.fft import fft, fftfreq, next_fast_len

    size = next_fast_len(3 * max(map(len, products)))
    frequency = float(fftfreq(size)[np.argmax(np.sum([np.abs(fft(it, size)) ** 2 for it in products], axis=0))])
    for _ in range(_NEWTON_STEPS):
        slope = bend = 0.0
        for product in products:
            turned, time = product * _turn(-frequency, len(product)), 2 * np.pi * np.arange(len(product))
            total, first, second = turned.sum(), -1j * (turned @ time), -(turned @ time**2)
            slope, bend = slope + (total.conj() * first).real, bend + abs(first) ** 2 + (total.conj() * second).real
        frequency -= float(np.clip(slope / bend, -1 / size, 1 / size)) if bend < 0 else 0.0
    return frequency


def carrier_of(records: Records) -> Carrier:
    """The carrier of records that have no model yet, judged against a memory polynomial."""
    none = Carrier(0.0, np.zeros(len(records)))
    number = max(range(len(records)), key=lambda number: records[number].measured()[0])
    if not records.is_complex or records[number].measured()[0] < SAMPLES_PER_UNKNOWN * _LAGS * _POWERS:
        return none
    size, lag = rms(records.joined().u), strongest_lag(records[number].u[0], records[number].y[0])
    predictions = [moved(u / size, lag) for u, _ in records.pairs()]
    terms = [[x * np.abs(x) ** power for power in range(_POWERS)] for x in predictions]
    for _ in range(2):
        y = moved(carrier_against(records, predictions).removed(records)[number].y[0], _BEFORE, np.nan)
        y = y[: np.flatnonzero(~np.isnan(y))[:_REGRESSED][-1] + 1]
        *weights, level = regression(y, *((row, 0, _LAGS) for row in terms[number])).solve_with_ridge(1e-8)
        filters = np.reshape(weights, (_POWERS, _LAGS))
        predictions = [level + sum(map(_ahead, filters, rows)) for rows in terms]
    return none.plus(carrier_against(records, predictions))


def _ahead(coefficients: Array, x: Array) -> Array:
    return np.convolve(np.append(x, 0), coefficients)[_BEFORE : _BEFORE + len(x)]


def strongest_lag(u: Array, y: Array) -> int:
    """The lag at which y most resembles u. It compares x[k]·conj(x[k − m]) for m = 0 and 1, which no carrier turns."""
    from scipy.signal import correlate, correlation_lags

    pairs = [np.nan_to_num(x[:_CORRELATED] / (rms(x) or 1.0)) for x in (y, u)]
    steps = ([x * moved(x, step).conj() for x in pairs] for step in (0, 1))
    likeness = sum(np.abs(correlate(later - later.mean(), x - x.mean())) ** 2 for later, x in steps)
    return int(correlation_lags(len(pairs[0]), len(pairs[1]))[np.argmax(likeness)])


def without_carrier(fit: Any, records: Records) -> Records:
    """Records for a fit to be judged on: if a carrier was removed from its own, with theirs removed too."""
    if not (vars(fit).get("frequency_offset_") or np.any(vars(fit).get("phase_offsets_", 0))):
        return records
    return carrier_against(records, [fit.predict(record.u.T) for record in records]).removed(records)
