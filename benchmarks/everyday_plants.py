"""The experiments that plant engineers run, drawn at random and made with SciPy alone.

Each has arbitrary units and offsets, and half of the plants have a second lag. A model is scored by its free run on a
fresh, noise-free test: the RMS error over the test's RMS departure from its start.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

RESTING = 20
"""The samples of rest with which a test starts. They are given as `initial`."""


class Experiment(NamedTuple):
    description: str
    u: np.ndarray
    y: np.ndarray
    u_test: np.ndarray
    y_test: np.ndarray

    def error(self, fit):
        predicted = fit.predict(self.u_test, initial=self.y_test[:RESTING])
        return float(np.linalg.norm(predicted - self.y_test) / np.linalg.norm(self.y_test - self.y_test[0]))


def spread(random, low, high):
    """A number whose logarithm is uniform."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


class Lags(NamedTuple):
    """One or two lags of unit gain behind a dead time."""

    time_constants: tuple
    delay: int

    @classmethod
    def drawn(cls, random, time_constant, delay):
        second = (round(time_constant * spread(random, 0.1, 1), 2),) * int(random.integers(2))
        return cls((round(time_constant, 2), *second), int(delay))

    def __call__(self, x):
        for pole in np.exp(-1 / np.array(self.time_constants)):
            x = lfilter([1 - pole], [1, -pole], x)
        return np.r_[np.zeros(self.delay), x][: len(x)]

    @property
    def settling(self):
        return sum(self.time_constants) + self.delay


def steps(random, lengths, first):
    """Rest for `first` samples, and then a new level for each of the lengths."""
    moves = random.uniform(0.4, 1, len(lengths)) * (-1) ** np.cumsum(random.random(len(lengths)) < 0.8)
    return np.repeat(np.r_[0, np.cumsum(moves)], np.r_[first, lengths].astype(int))


def recorded(random, description, u, y, noise, u_test, y_test):
    """The experiment with white noise of this share of y's swing, in other units."""
    y = y + noise * np.ptp(y) * random.standard_normal(len(y))
    (a, c), (b, d) = 10 ** random.uniform(-3, 3, 2), random.uniform(-20, 20, 2) * random.integers(2)
    c *= random.choice([1, -1])
    return Experiment(f"{description}, noise {noise:.2%}", a * (u + b), c * (y + d), a * (u_test + b), c * (y_test + d))


def stepped_test(random, plant):
    u = steps(random, plant.settling * random.uniform(2, 5, 4) + 2, RESTING)
    return u, plant(u)


def one_step(random):
    lag = spread(random, 1.5, 80)
    plant = Lags.drawn(random, lag, 1 + lag * random.uniform(0, 1.5) * random.integers(2))
    u = np.repeat([0.0, 1], [int(spread(random, 2, 60)), max(int(plant.settling * spread(random, 4, 30)), 30)])
    return recorded(
        random, f"{plant}, {len(u)} samples", u, plant(u), spread(random, 1e-3, 1e-2), *stepped_test(random, plant)
    )


def oversampled(random):
    lag = spread(random, 300, 5000)
    plant = Lags.drawn(random, lag, 1 + lag * spread(random, 0.005, 0.3))
    u = steps(random, lag * random.uniform(2, 4, random.integers(2, 5)), lag * spread(random, 0.05, 1))
    return recorded(
        random, f"{plant}, {len(u)} samples", u, plant(u), spread(random, 1e-3, 1e-2), *stepped_test(random, plant)
    )


def impulses(random):
    plant = Lags.drawn(random, spread(random, 0.7, 12), random.integers(0, 8))
    u, u_test = np.zeros(int(spread(random, 150, 3000))), np.zeros(400)
    places = random.integers(3, len(u) - 100, random.integers(1, 4))
    places[0] = places[0] if random.integers(2) else random.integers(2, 10)
    u[places], u_test[[40, 150, 260]] = random.uniform(0.5, 1, len(places)), random.uniform(0.3, 1, 3)
    return recorded(
        random, f"{plant}, at {places} of {len(u)}", u, plant(u), spread(random, 5e-4, 5e-3), u_test, plant(u_test)
    )


def integrator(random):
    delay, lag = int(random.integers(1, 15)), spread(random, 2, 30)
    plant = Lags((round(lag, 2),) * int(random.integers(2)), delay)
    count, width = int(random.integers(2, 9)), spread(random, 10, 120)
    heights = random.uniform(0.4, 1, count) * random.choice([1, -1], count)
    lengths = np.column_stack([random.uniform(0.5, 3, count), random.uniform(0.5, 1.5, count)]).ravel() * width
    u = np.repeat(np.r_[np.column_stack([0 * heights, heights]).ravel(), 0], np.r_[lengths, 3 * width + 60].astype(int))
    u_test = np.repeat([0, 0.8, 0], [RESTING, int(width), 1000])
    y, y_test = (np.cumsum(plant(x)) for x in (u, u_test))
    return recorded(random, f"{plant}, {len(u)} samples", u, y, spread(random, 1e-3, 1e-2), u_test, y_test)


def wander(random, samples):
    """A ramp or a random walk, with a swing of 1."""
    walk = (
        np.cumsum(random.standard_normal(samples))
        if random.integers(2)
        else np.arange(samples) * random.choice([1, -1])
    )
    return walk / np.ptp(walk)


def drift(random):
    lag = spread(random, 6, 80)
    plant = Lags.drawn(random, lag, 1 + lag * random.uniform(0, 0.5))
    u = steps(
        random, plant.settling * random.uniform(4, 10, random.integers(4, 9)), plant.settling * random.uniform(1, 5)
    )
    share = random.uniform(0.05, 0.25)
    y = plant(u) + share * np.ptp(plant(u)) * wander(random, len(u))
    text = f"{plant}, {len(u)} samples, drift {share:.0%}"
    return recorded(random, text, u, y, spread(random, 1e-3, 1e-2), *stepped_test(random, plant))


def closed_loop(random):
    """PI control by Skogestad's rule, more or less tight. The controller sees the noise.

    With a larger disturbance, a fit that is told the true forms of the plant and of the noise fails too.
    """
    lag = spread(random, 6, 60)
    plant = Lags.drawn(random, lag, 1 + lag * random.uniform(0.03, 0.5))
    dead = plant.delay + sum(plant.time_constants[1:])
    gain, reset = lag / (dead * random.uniform(2, 4) + 0.1 * lag), min(lag, 8 * dead)
    setpoint = steps(random, plant.settling * random.uniform(5, 12, random.integers(4, 10)), 2 * plant.settling)
    share, noise = spread(random, 0.005, 0.08), spread(random, 1e-3, 2e-2)
    slow = Lags((lag * spread(random, 3, 30),), 0)(random.standard_normal(len(setpoint)))
    disturbance = share * slow / slow.std() + noise * random.standard_normal(len(setpoint))
    poles = np.exp(-1 / np.array(plant.time_constants))
    b = np.convolve(np.r_[np.zeros(plant.delay), np.prod(1 - poles)], [gain * (1 + 1 / reset), -gain])
    a = np.convolve(np.poly(poles), [1, -1])
    error = lfilter(a, np.polynomial.polynomial.polyadd(a, b), setpoint - disturbance)
    u = gain * (error + np.cumsum(error) / reset)
    text = f"{plant}, {len(u)} samples, disturbance {share:.0%}, sensor {noise:.1%}"
    return recorded(random, text, u, setpoint - error, 0, *stepped_test(random, plant))


def multisine(random, period, band):
    lines = np.zeros(period // 2 + 1, complex)
    count = max(int(band * period), 4)
    lines[1 : count + 1] = np.exp(2j * np.pi * random.random(count))
    return (signal := np.fft.irfft(lines, period)) / signal.std()


def band_limited(random):
    period, band, bend = int(2 ** random.integers(8, 12)), spread(random, 0.03, 0.25), random.uniform(0.15, 0.7)
    plant, b = (
        Lags((round(spread(random, 1, 8), 2),) * int(random.integers(2)), random.integers(4)),
        [1, random.uniform(-0.7, 0.9)],
    )

    def response(u):
        return plant(lfilter(b, 1, u + bend * u**2))

    u = np.tile(multisine(random, period, band), random.integers(2, 6))
    u_test = multisine(random, 1024, band) * np.clip(np.arange(1024) / 100 - 0.3, 0, 1)
    u_test *= min(u.max() / u_test.max(), u.min() / u_test.min(), 1)
    text = f"{plant}, period {period}, band {band:.2f}"
    return recorded(
        random, text, u[period:], response(u)[period:], spread(random, 1e-4, 2e-3), u_test, response(u_test)
    )


def counts(random):
    plant, level, depth = (
        Lags.drawn(random, spread(random, 1, 8), random.integers(4)),
        random.uniform(-4, 0),
        random.uniform(0.6, 1.1),
    )
    u, u_test = random.standard_normal(int(spread(random, 15_000, 40_000))), random.standard_normal(4000)
    u_test[:RESTING], scale = 0, depth / plant(u).std()
    y = random.poisson(np.exp(level + scale * plant(u)))
    text = f"{plant}, {len(u)} samples, rate exp({level:.1f} ± {depth:.1f})"
    return Experiment(text, u, y, u_test, np.exp(level + scale * plant(u_test)))


class Tier(NamedTuple):
    draw: Callable
    allowed: float


TIERS = {
    "one step": Tier(one_step, 0.05),
    "oversampled": Tier(oversampled, 0.02),
    "impulses": Tier(impulses, 0.05),
    "integrator": Tier(integrator, 0.05),
    "drift": Tier(drift, 0.1),
    "closed loop": Tier(closed_loop, 0.1),
    "band-limited": Tier(band_limited, 0.02),
    "counts": Tier(counts, 0.3),
}
