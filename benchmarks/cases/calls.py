"""Forecasts and measures, each beside the simplest NumPy or SciPy code for the same figure."""

from functools import cache

import numpy as np
from scipy import signal

from blocktap.blocks import IIR, ColouredNoise, GaussianNoise, Rapp, Tanh, white
from blocktap.graphs import wiener
from blocktap.identifiers import OutputError, acpr, evm

PLANT = wiener(IIR([0, 0.5], [1, -0.8]), Tanh(2), ColouredNoise(IIR([1], [1, -0.98]), GaussianNoise(0.05)))


def record(samples):
    return (u := white(samples, seed=0)), PLANT.simulate(u, seed=0)["y"]


def capture(samples):
    u = signal.lfilter(signal.firwin(101, 0.17), 1, white(samples, dtype=complex, seed=0))
    return u, Rapp()(u)


@cache
def fit():
    return OutputError(PLANT).fit(*record(3000))


def plain_forecast(u, y):
    free = 2 * np.tanh(signal.lfilter([0, 0.5], [1, -0.8], u))
    return free + signal.lfilter([0, 0.98], 1, y - free)


def sensor(u, y):
    step = fit().forecaster().step
    return [step(*pair) for pair in zip(u.tolist(), [None, *y[:-1].tolist()], strict=True)]


def plain_sensor(u, y):
    x = error = 0.0
    forecasts = []
    for present, measured in zip(u.tolist(), y.tolist(), strict=True):
        forecasts.append((free := 2 * np.tanh(x)) + 0.98 * error)
        x, error = 0.8 * x + 0.5 * present, measured - free
    return forecasts


def plain_acpr(_, y):
    frequencies, power = signal.welch(y, 1, "blackmanharris", 2000, 1500, detrend=False, return_onesided=False)
    lower, own, upper = (power[np.abs(frequencies - centre) < 0.1].sum() for centre in (-0.2, 0, 0.2))
    return 10 * np.log10(max(lower, upper) / own)


def plain_evm(u, y):
    meant = u * np.vdot(u, y) / np.vdot(u, u)
    return 100 * np.linalg.norm(y - meant) / np.linalg.norm(meant)


CALLS = {
    "`forecast` ‡": (record, 10**5, lambda u, y: fit().forecast(u, y), plain_forecast),
    "`Forecaster.step` ‡": (record, 10**3, sensor, plain_sensor),
    "`acpr`": (capture, 10**5, lambda _, y: acpr(y, 0.2), plain_acpr),
    "`evm` ‡": (capture, 10**5, evm, plain_evm),
}
"""For each: what makes its signals, their usual length, blocktap's call and the plain one."""
