"""Random numbers that depend on a run's seed, a block's path and the sample's index, and on nothing else."""

import hashlib

import numpy as np

from ...blocks import Noise
from ...blocks.arrays import Array

_FIRST_PAGE, FULL_PAGE = 1024, 65536


def _page(sample: int) -> tuple[int, int]:
    """The first sample and the length of the page that holds `sample`. Pages grow, so short runs draw little."""
    if sample >= FULL_PAGE:
        return sample - sample % FULL_PAGE, FULL_PAGE
    start, stop = 0, _FIRST_PAGE
    while sample >= stop:
        start, stop = stop, 4 * stop
    return start, stop - start


class NoiseSource:
    """Each page of each block's noise has a generator of its own, so there is no state to save or roll back."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._latest: dict[str, tuple[tuple[Noise, int, bool], Array]] = {}

    def draw(self, path: str, noise: Noise, start: int, count: int, complex_signal: bool) -> Array:
        """The block's noise from sample `start` on. The result is not written to."""
        first, length = _page(start)
        key = (noise, first, complex_signal)
        if path not in self._latest or self._latest[path][0] != key:
            digest = hashlib.sha256(repr((self._seed, path, first)).encode()).digest()
            random = np.random.Generator(np.random.SFC64(int.from_bytes(digest[:16])))
            page = np.array(noise.draw(random, length * (1 + complex_signal)), float, copy=None, order="C")
            self._latest[path] = key, (page * np.sqrt(0.5)).view(complex) if complex_signal else page
        head = self._latest[path][1][start - first : start - first + count]
        if len(head) == count:
            return head
        return np.concatenate([head, self.draw(path, noise, start + len(head), count - len(head), complex_signal)])
