"""Noise blocks. Each adds to its input, and is a source when it has none."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from .arrays import Array
from .block import Block, Part
from .linear.arithmetic import Gain, Sum
from .linear.history import FIR
from .linear.iir import IIR
from .settings import flag, real


class Noise(Block):
    """y = x + e, with e independent from sample to sample. A subclass defines `draw` and `level`.

    The run supplies the random numbers. On a complex signal, e has independent real and imaginary parts
    that share its power.
    """

    parameters = ()

    def draw(self, random: np.random.Generator, samples: int) -> Array:
        """Real samples of e."""
        raise NotImplementedError

    @property
    def level(self) -> float:
        """The standard deviation of e."""
        raise NotImplementedError

    def with_level(self, level: float) -> Self:
        """The same kind of noise with another standard deviation."""
        raise NotImplementedError


def _level(level: float, name: str = "level") -> float:
    """A size of noise, whose samples do not overflow."""
    return real(real(level, name, at_least=0), name, below=1e300)


class GaussianNoise(Noise):
    """White Gaussian noise of standard deviation `std`."""

    std: float = 1.0

    def __post_init__(self) -> None:
        self._set(std=_level(self.std, "GaussianNoise's std"))

    def draw(self, random: np.random.Generator, samples: int) -> Array:
        noise = random.standard_normal(samples)
        noise *= self.std
        return noise

    @property
    def level(self) -> float:
        return self.std

    def with_level(self, level: float) -> Self:
        return self.replace(std=_level(level))


class Outliers(Noise):
    """Impulses: with the given `probability`, e is uniform on ±`amplitude`, or on 0 to it if `one_sided`."""

    probability: float = 0.01
    amplitude: float = 10.0
    one_sided: bool = False

    def __post_init__(self) -> None:
        self._set(
            probability=real(self.probability, "Outliers' probability", at_least=0, at_most=1),
            amplitude=_level(self.amplitude, "Outliers' amplitude"),
            one_sided=flag(self.one_sided, "Outliers' one_sided"),
        )

    def draw(self, random: np.random.Generator, samples: int) -> Array:
        noise = np.zeros(samples)
        hit = np.flatnonzero(random.random(samples) < self.probability)
        noise[hit] = self.amplitude * random.uniform(0 if self.one_sided else -1, 1, len(hit))
        return noise

    @property
    def level(self) -> float:
        return self.amplitude * float(np.sqrt(self.probability / 3 - self.one_sided * self.probability**2 / 4))

    def with_level(self, level: float) -> Self:
        if _level(level) and not self.probability:
            raise ValueError("Outliers of probability 0 have no level to set; give them a probability")
        return self.replace(amplitude=level / self.replace(amplitude=1).level) if self.probability else self


class UniformNoise(Noise):
    """White noise, uniform on ±`amplitude`."""

    amplitude: float = 1.0

    def __post_init__(self) -> None:
        self._set(amplitude=_level(self.amplitude, "UniformNoise's amplitude"))

    def draw(self, random: np.random.Generator, samples: int) -> Array:
        noise = random.random(samples)  # faster than `uniform`
        noise *= 2 * self.amplitude
        noise -= self.amplitude
        return noise

    @property
    def level(self) -> float:
        return self.amplitude / float(np.sqrt(3))

    def with_level(self, level: float) -> Self:
        return self.replace(amplitude=_level(level) * np.sqrt(3))


class DistributionNoise(Noise):
    """White noise from a frozen `scipy.stats` distribution, times `scale`."""

    distribution: Any
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not hasattr(self.distribution, "dist"):
            raise ValueError(
                "DistributionNoise takes a frozen distribution, such as scipy.stats.t(3), "
                f"but got {self.distribution!r}"
            )
        self._set(scale=_level(self.scale, "DistributionNoise's scale"))

    def draw(self, random: np.random.Generator, samples: int) -> Array:
        return np.asarray(self.scale * self.distribution.rvs(size=samples, random_state=random), dtype=float)

    @property
    def level(self) -> float:
        return self.scale * float(self.distribution.std())

    def with_level(self, level: float) -> Self:
        if not 0 < self.distribution.std() < np.inf:
            raise ValueError(f"the {self.distribution.dist.name} distribution has no finite variance to set")
        return self.replace(scale=_level(level) / self.distribution.std())

    def _identity(self) -> tuple[Any, ...]:
        """What decides the noise. Frozen distributions have no equality, but a family of SciPy's has a name."""
        from scipy import stats

        it, family = self.distribution, self.distribution.dist
        if not isinstance(vars(stats).get(family.name), type(family)):
            return self.scale, it
        arguments = [np.asarray(value).tolist() for value in it.args]
        return (
            self.scale,
            family.name,
            family.a,
            family.b,
            arguments,
            it.kwds,
            getattr(family, "parameterization", None),
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._identity() == other._identity()

    __hash__ = Noise.__hash__

    def __repr__(self) -> str:
        it = self.distribution
        arguments = ", ".join([*map(str, it.args), *(f"{name}={value}" for name, value in it.kwds.items())])
        return f"{type(self).__name__}(distribution={it.dist.name}({arguments}), scale={self.scale:.6g})"


class ColouredNoise(Noise):
    """y = x + filter(e), with e from the `white` noise block. The filter starts at rest."""

    filter: FIR | IIR
    white: Noise = GaussianNoise()

    def __post_init__(self) -> None:
        if not isinstance(self.filter, FIR | IIR) or not isinstance(self.white, Noise):
            raise ValueError(
                f"ColouredNoise takes an FIR or IIR and a noise block, but got {self.filter!r} and {self.white!r}"
            )

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        parts = [Part(Gain(0.0), (0,))]  # silence that is complex if the input is
        for block in (self.white, self.filter):
            first = len(parts)
            parts += [Part(part.block, tuple(first + source for source in part.sources)) for part in block.parts]
        return (*parts, Part(Sum("++"), (0, len(parts))))

    @property
    def level(self) -> float:
        return self.white.level * self._level_ratio()

    def _level_ratio(self) -> float:
        """The level of filter(e) over that of e. It depends on the spectrum of e, if that is coloured already."""
        if not isinstance(self.white, ColouredNoise):
            return float(self.filter.noise_gain())
        from scipy.signal import fftconvolve

        both = FIR(fftconvolve(self.white.filter.whole_impulse_response(), self.filter.whole_impulse_response()))
        return self.white.replace(filter=both)._level_ratio() / self.white._level_ratio()

    def with_level(self, level: float) -> Self:
        return self.replace(white=self.white.with_level(_level(level) / self._level_ratio()))
