"""Random cascades and their records, made with SciPy alone."""

from typing import NamedTuple

import numpy as np
from scipy.signal import firwin, lfilter

STRUCTURES = {"wiener": "LN", "hammerstein": "NL", "lnl": "LNL", "nln": "NLN"}
SETTLING = 600


class Tier(NamedTuple):
    samples: int = 4000
    snr: float = 25
    allowed: float = 0.5  # the error that counts as success, over the noise's standard deviation
    delays: tuple = (0, 3)
    radii: tuple = (0.2, 0.9)
    dirty: bool = False  # coloured noise, 3 % outliers and 5 % gaps
    blocking: float = 0  # the share of the plants whose last curve is a dead zone that blocks most samples


TIERS = {
    "base": Tier(),
    "long delay": Tier(delays=(101, 400)),
    "slow poles": Tier(radii=(0.9, 0.99)),
    "dirty": Tier(dirty=True, blocking=0.2),
    "dirty dead zones": Tier(dirty=True, blocking=1),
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
        return np.max(np.sqrt(np.mean(np.abs(predicted - self.clean_test)[SETTLING:] ** 2, axis=0)) / self.noise)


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


def wide_dead_zone(random):
    """One that blocks 55 to 90 % of the samples."""
    share, below = random.uniform(0.55, 0.9), random.uniform(0.2, 0.8)
    limits = (1 - share) * below + np.array([0, share])
    return f"dead zone of {share:.0%}", lambda x: x - np.clip(x, *np.quantile(x, limits))


def random_input(random, kind, samples):
    if kind == "stepped":
        return np.repeat(random.uniform(-(3**0.5), 3**0.5, samples), random.integers(2, 9, samples))[:samples]
    pole = random.uniform(0.5, 0.9) * (kind == "coloured")
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], random.standard_normal(samples))


def random_filter(random, tier):
    order = random.integers(1, 4)
    return roots(random, random.integers(order + 1), (0.1, 1.5)), roots(random, order, tier.radii)


def random_plant(seed, tier=TIERS["base"]):
    """The structures take turns. The record is cut from a longer run, so it starts in motion."""
    random = np.random.default_rng(seed)
    structure = list(STRUCTURES)[seed % 4]
    kind = str(random.choice(["white", "coloured", "stepped"]))
    u = random_input(random, kind, 2 * SETTLING + tier.samples + 4000)
    x, words = lfilter(np.r_[np.zeros(random.integers(*tier.delays)), 1], 1, u), [kind]
    blocked = STRUCTURES[structure].rfind("N") if seed // 4 % 5 < 5 * tier.blocking else None
    for place, letter in enumerate(STRUCTURES[structure]):
        if letter == "L":
            b, a = random_filter(random, tier)
            x = lfilter(b, a, x)
            words.append(f"zeros {np.roots(b).round(2)} poles {np.roots(a).round(2)}")
        else:
            name, curve = wide_dead_zone(random) if place == blocked else random_curve(random)
            x = curve((x - x.mean()) / x.std())
            words.append(name)
    return measured(random, structure, words, u, x, tier)


def measured(random, structure, words, u, x, tier):
    """The plant whose noise-free output is x."""
    train, test = slice(SETTLING, SETTLING + tier.samples), slice(SETTLING + tier.samples, None)
    level, shape = x.std(axis=0) * 10 ** (-tier.snr / 20), x[train].shape
    pole, noise = random.uniform(0.5, 0.9) * tier.dirty, random.standard_normal(shape)
    noise = lfilter([1], [1, -pole], noise + 1j * random.standard_normal(shape) if np.iscomplexobj(x) else noise, 0)
    y = x[train] + level * noise / noise.std(axis=0)
    if tier.dirty:
        y += (random.random(shape) < 0.03) * random.uniform(-10, 10, shape) * x.std(axis=0)
        y[random.random(shape) < 0.05] = np.nan
    return Plant(structure, ", ".join(words), u[train], y, u[test], x[test], level)


def random_channels(seed, tier=TIERS["base"]):
    """Two or three inputs and one or two outputs, in mixed units. A third input has no effect."""
    random = np.random.default_rng(seed)
    structure = ["linear", "wiener", "hammerstein", "nln"][seed % 4]
    kinds = random.choice(["white", "coloured", "stepped"], random.integers(2, 4)).tolist()
    u = np.array([random_input(random, kind, 2 * SETTLING + tier.samples + 4000) for kind in kinds])

    def bent(x, where):
        name, curve = random_curve(random) if structure in where else ("straight", np.positive)
        kinds.append(name)
        return curve((x - x.mean()) / x.std())

    def path(x):
        b, a = random_filter(random, tier)
        x = lfilter(np.r_[np.zeros(random.integers(*tier.delays)), b], a, x)
        return x / x.std() * random.uniform(0.4, 1)

    inner = [bent(x, ("hammerstein", "nln")) for x in u[:2]]
    y = np.array([bent(sum(map(path, inner)), ("wiener", "nln")) for _ in range(random.integers(1, 3))])
    u, y = (side.T * 10 ** random.uniform(-3, 3, len(side)) for side in (u, y))
    return measured(random, structure, kinds, u, y.squeeze(), tier)


def random_amplifier(seed, tier=TIERS["base"]):
    """Complex baseband: a cascade or a memory polynomial, half of them behind an unbalanced modulator."""
    random = np.random.default_rng(seed)
    structure = ["wiener", "hammerstein", "lnl", "parallel"][seed % 4]

    def gaussian(*shape):
        return random.standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)

    def memory(x):
        b = np.r_[1, 0.3 * gaussian(random.integers(1, 4))]
        return lfilter(b, [1, 0.5 * random.random() * np.exp(6j * random.random()) * random.integers(2)], x)

    def compressed(x):
        power = np.abs(x / x.std()) ** 2 * random.uniform(0.05, 0.3)
        return x / (1 + power) * np.exp(1j * random.uniform(-1, 1) * power / (1 + power))

    band = random.choice([0.3, 1])
    u = lfilter(firwin(41, band) if band < 1 else [1], 1, gaussian(2 * SETTLING + tier.samples + 4000))
    image = 0.05 * gaussian() * random.integers(2)
    x = lfilter(np.r_[np.zeros(random.integers(*tier.delays)), 1], 1, u + image * u.conj()) / u.std()
    if structure == "parallel":
        x = memory(x) + sum(0.2**k * gaussian() * memory(x * np.abs(x) ** (2 * k)) / k**2 for k in (1, 2))
    for letter in STRUCTURES.get(structure, ""):
        x = memory(x) if letter == "L" else compressed(x)
    return measured(random, structure, [f"band {band}, image {abs(image):.3f}"], u, x, tier)


KINDS = {"cascades": random_plant, "channels": random_channels, "baseband": random_amplifier}
