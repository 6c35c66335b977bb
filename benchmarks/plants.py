"""Random cascades and their records, made with SciPy alone."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

STRUCTURES = {"wiener": "LN", "hammerstein": "NL", "lnl": "LNL", "nln": "NLN"}
SETTLING = 600


class Tier(NamedTuple):
    samples: int = 4000
    snr: float = 25
    allowed: float = 0.5  # the error that counts as success, over the noise's standard deviation
    delays: tuple = (0, 3)
    radii: tuple = (0.2, 0.9)
    dirty: bool = False  # coloured noise, 3 % outliers and 5 % gaps


TIERS = {
    "base": Tier(),
    "long delay": Tier(delays=(101, 400)),
    "slow poles": Tier(radii=(0.9, 0.99)),
    "dirty": Tier(dirty=True),
    "50 dB": Tier(snr=50, allowed=1),
    "400 samples": Tier(samples=400, snr=20, allowed=1),
}


class Plant(NamedTuple):
    structure: str
    description: str
    u: np.ndarray
    y: np.ndarray
    u_test: np.ndarray
    clean_test: np.ndarray
    noise: float  # its standard deviation

    def error(self, predicted):
        """The free-run error on fresh input, once both have settled, over the noise's standard deviation."""
        return np.sqrt(np.mean((predicted - self.clean_test)[SETTLING:] ** 2)) / self.noise


def roots(random, count, radii):
    found = []
    while len(found) < count:
        radius = random.uniform(*radii)
        if count - len(found) > 1 and random.random() < 0.6:
            found += list(radius * np.exp(np.array([1j, -1j]) * random.uniform(0.1, 2.5)))
        else:
            found.append(radius * random.choice([1, 1, -1]))
    return np.atleast_1d(np.poly(found).real)


def random_curve(random):
    """A name and a curve for a signal of unit variance: smooth, kinked or even."""
    a, b = random.uniform(size=2)
    curves = {
        "tanh": lambda x: np.tanh((0.7 + 1.3 * a) * x + 0.5 * (b - 0.5)),
        "cubic": lambda x: x + 0.8 * (a - 0.5) * x**2 + (0.05 + 0.15 * b) * x**3,
        "sine": lambda x: x + (0.3 + 0.6 * a) * np.sin((1 + b) * x),
        "softplus": lambda x: np.logaddexp(0, (1 + 2 * a) * x + b - 0.5),
        "saturation": lambda x: np.clip(x, -0.5 - a, 0.5 + b),
        "dead zone": lambda x: x - np.clip(x, -0.2 - 0.5 * a, 0.2 + 0.5 * b),
        "two slopes": lambda x: np.where(x > b - 0.5, 1, 0.5 * a) * (x - b + 0.5),
        "square": lambda x: x**2,
        "absolute": np.abs,
    }
    name = str(random.choice(list(curves)))
    return name, curves[name]


def random_input(random, kind, samples):
    if kind == "stepped":
        return np.repeat(random.uniform(-(3**0.5), 3**0.5, samples), random.integers(2, 9, samples))[:samples]
    pole = random.uniform(0.5, 0.9) * (kind == "coloured")
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], random.standard_normal(samples))


def random_plant(seed, tier=TIERS["base"]):
    """The structures take turns. The record is cut from a longer run, so it starts in motion."""
    random = np.random.default_rng(seed)
    structure = list(STRUCTURES)[seed % 4]
    kind = str(random.choice(["white", "coloured", "stepped"]))
    u = random_input(random, kind, 2 * SETTLING + tier.samples + 4000)
    x, words = lfilter(np.r_[np.zeros(random.integers(*tier.delays)), 1], 1, u), [kind]
    for letter in STRUCTURES[structure]:
        if letter == "L":
            order = random.integers(1, 4)
            b, a = roots(random, random.integers(order + 1), (0.1, 1.5)), roots(random, order, tier.radii)
            x = lfilter(b, a, x)
            words.append(f"zeros {np.roots(b).round(2)} poles {np.roots(a).round(2)}")
        else:
            name, curve = random_curve(random)
            x = curve((x - x.mean()) / x.std())
            words.append(name)
    train, test = slice(SETTLING, SETTLING + tier.samples), slice(SETTLING + tier.samples, None)
    level = x.std() * 10 ** (-tier.snr / 20)
    noise = lfilter([1], [1, -random.uniform(0.5, 0.9) * tier.dirty], random.standard_normal(tier.samples))
    y = x[train] + level * noise / noise.std()
    if tier.dirty:
        y += (random.random(len(y)) < 0.03) * random.uniform(-10, 10, len(y)) * x.std()
        y[random.random(len(y)) < 0.05] = np.nan
    return Plant(structure, ", ".join(words), u[train], y, u[test], x[test], level)
