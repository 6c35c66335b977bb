"""`identify` on responses of thousands of coefficients, beside plain least squares.

python benchmarks/long_filters.py [loudspeaker | pedal | stimulus]
"""

import sys
import time

from timing import row, table

# isort: split
import measured
import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.signal import correlate, fftconvolve

from blocktap.identifiers import identify


def timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def decibels(error, y):
    return f"{10 * np.log10(np.mean(error**2) / np.var(y)):.1f} dB"


def show(record, fit, error, seconds):
    coefficients = sum(np.count_nonzero(block.packed) for block in fit.model_.blocks.values())
    row(record, f"`identify`: {fit.structure_}", coefficients, fit.candidates_[0].parameters, error, seconds)


def audio(name, u, y, split):
    """The run goes on from the training part into the test, so that the filters hold their past."""
    fit, seconds = timed(lambda: identify(u[:split], y[:split]))
    show(name, fit, decibels((y - fit.predict(u))[split:], y[split:]), seconds)

    def least_squares(length=4096):
        """From 200 samples before the peak. Three corrections make up for the ends of the record."""
        x, response = u[:split], np.zeros(length)
        first = max(np.abs(correlate(y[:split], x)[split - 1 :]).argmax() - 200, 0)
        x = np.r_[np.zeros(first), x][:split]
        own = correlate(x, x)[split - 1 :][:length]
        for _ in range(4):
            error = (y[:split] - fftconvolve(x, response)[:split]) * (np.arange(split) >= first + length)
            response += solve_toeplitz(own, correlate(error, x)[split - 1 :][:length])
        return np.r_[np.zeros(first), response]

    response, seconds = timed(least_squares)
    error = decibels((y - fftconvolve(u, response)[: len(u)])[split:], y[split:])
    row(name, "Least-squares FIR", 4096, 4096, error, seconds)


def stimulus(samples=30_000):
    """A neuron's spike counts. Its field over 100 correlated channels and 30 lags is a centre and a later surround."""
    random, places, lags = np.random.default_rng(0), np.arange(100) - 45, np.arange(30)
    centre, surround = (np.sin(lags / width) * np.exp(-lags / (1.5 * width)) for width in (2.5, 4.5))
    field = np.outer(np.exp(-((places / 6) ** 2)), centre) - 0.4 * np.outer(np.exp(-((places / 16) ** 2)), surround)
    u = random.standard_normal((2 * samples, 101))
    u = u[:, 1:] + 0.5 * u[:, :-1]
    drive = fftconvolve(u, field.T, axes=0)[: len(u)].sum(axis=1)
    rate = np.logaddexp(0, 2 * drive / drive.std() - 1)
    fit, seconds = timed(lambda: identify(u[:samples], random.poisson(rate[:samples])))
    show("Stimulus", fit, decibels((rate - fit.predict(u))[samples:], rate), seconds)
    print(*str(fit).splitlines()[-2:], sep="\n", file=sys.stderr)


JOBS = {
    "loudspeaker": lambda: audio("Loudspeaker", *measured.audio("loudspeaker"), 90_000),
    "pedal": lambda: audio("Pedal", *measured.audio("pedal"), 147_000),
    "stimulus": stimulus,
}

if __name__ == "__main__":
    table("Record", "Model", "Coefficients", "Degrees of freedom", "Test error", "Seconds")
    for job in sys.argv[1:] or JOBS:
        JOBS[job]()
