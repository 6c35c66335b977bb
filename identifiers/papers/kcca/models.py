"""From the filter and the curve that kernel CCA gives to the graphs that users take away."""

from typing import NamedTuple

import numpy as np

from ....blocks import FIR, Affine, Curve, Envelope, Offset
from ....blocks.arrays import Array
from ....graphs import Graph, series
from ...core.filters import signed_gain
from ...core.identifier import warn
from ...core.least_squares import pseudo_inverse
from ...core.normalisation import cascade
from ...core.regressors import moved, regression
from ..lag_vectors import excerpt_of
from .smoothing import kernel_ridge

_MOST_UNEXPLAINED = 0.2
_STRETCH = 2**15


class InnerSignal(NamedTuple):
    """Estimates of the signal between the two blocks. NaN marks a sample that the record does not determine."""

    from_input: Array
    from_output: Array

    @property
    def mean(self) -> Array:
        """The mean of the two, or the first where the second is unknown."""
        return np.where(np.isnan(self.from_output), self.from_input, (self.from_input + self.from_output) / 2)


class Equaliser(NamedTuple):
    """A graph that takes y, and gives u as it was `delay` samples before."""

    graph: Graph
    delay: int
    unexplained: float
    """The share of u's variance that it missed in training."""

    def checked(self) -> Graph:
        """The graph, with a warning if it recovers u poorly."""
        if self.unexplained > _MOST_UNEXPLAINED:
            warn(
                f"the equaliser misses {self.unexplained:.0%} of the variance of u, which y does not determine: the "
                "curve is flat or turns back, the filter has a stop band, or the noise is strong"
            )
        return self.graph


def delayed(coefficients: Array, delay: int) -> FIR:
    """The filter whose first coefficient acts at the lag `delay`."""
    return FIR(np.concatenate([np.zeros(delay), coefficients]))


def filtered(h: Array, x: Array) -> Array:
    """h∗x from rest, for as long as x lasts. A gap in x spreads no further than h reaches."""
    return np.convolve(x, h)[: len(x)] if len(x) else x


class Match(NamedTuple):
    """A filter h and a curve g whose outputs agree, in units in which u and y are standardised.

    Wiener:       (h∗u)[k − delay] ≈ g(y[k])
    Hammerstein:  (h∗y)[k + delay] ≈ g(u[k])
    """

    structure: str
    h: Array
    g: Curve | Envelope
    delay: int
    of_u: Affine
    of_y: Affine

    def inner(self, u: Array, y: Array) -> InnerSignal:
        """Both sides of the match, for a standardised record."""
        if self.structure == "wiener":
            return InnerSignal(self.filtered_input(u), np.where(np.isnan(y), np.nan, self.g(np.nan_to_num(y))))
        ahead = filtered(self.h, y)
        ahead[: len(self.h) - 1] = np.nan
        return InnerSignal(self.g(u), moved(ahead, -self.delay, np.nan))

    def filtered_input(self, u: Array) -> Array:
        """A Wiener system's inner signal, from a standardised input."""
        return moved(filtered(self.h, u), self.delay)

    def model(self, rest: Curve | Envelope | FIR, level: float = 0.0) -> tuple[Graph, Affine]:
        """The cascade that ends in the block `rest`, plus `level`; and the map to the units of its inner tap."""
        centre, after = np.array([self.of_u.inverse().shift], self.h.dtype), self.of_y.inverse()
        after = Affine(after.gain, after(level))
        if not isinstance(rest, FIR):
            linear = delayed(self.h, self.delay)
            units = Affine(1 / (self.of_u.gain * signed_gain(linear)), 0.0)
            return cascade(centre, self.of_u, after, linear=linear, static=rest), units
        gain = after.gain * signed_gain(rest)
        return cascade(centre, self.of_u, after, static=self.g, linear=rest), Affine(gain, -gain * self.g(0.0))

    def inverse(self, units: Affine) -> Graph:
        """The graph from y back to the inner signal, in the given units."""
        if self.structure == "wiener":
            return series(static=self.g.transformed(self.of_y, units))
        linear = FIR(self.h * self.of_y.gain * units.gain)
        return series(input_offset=_centring(self.of_y), linear=linear, output_offset=Offset(units.shift))

    def equaliser(self, inputs: list[Array], from_output: list[Array]) -> Equaliser:
        """The inverse block, followed by the least-squares inverse of the other block."""
        back = self.of_u.inverse()
        if self.structure == "hammerstein":
            r, u = np.concatenate(from_output), np.concatenate(inputs)
            curve, linear = kernel_ridge(r, u), FIR(self.h * self.of_y.gain)
            graph = series(input_offset=_centring(self.of_y), linear=linear, static=curve.transformed(outer=back))
            scored = np.flatnonzero(~np.isnan(r))[:_STRETCH]
            return Equaliser(graph, self.delay, np.var(u[scored] - curve(r[scored])) / (np.var(u[scored]) or 1))
        samples = sum(int(np.count_nonzero(~np.isnan(r))) for r in from_output)
        length = max(min(2 * len(self.h) + 15, samples // 10), 1)
        delays = length + len(self.h) - 1
        # A gap takes the value that the input predicts, or scattered gaps would leave no row whole.
        pairs = [
            (u, np.where(np.isnan(r), self.filtered_input(u), r)) for u, r in zip(inputs, from_output, strict=True)
        ]
        pairs = excerpt_of(pairs, _STRETCH + 3 * self.delay, self.delay + delays)
        gram = np.sum([regression(u, (u, self.delay, delays), (r, 0, length)).gram for u, r in pairs], axis=0)
        filters = pseudo_inverse(gram[delays:, delays:])[0] @ gram[delays:, :delays]  # each ends in its level
        energies = gram.diagonal()[:delays].real
        costs = energies - np.sum(gram[:delays, delays:].T * filters, axis=0).real
        best = int(np.argmin(costs))
        linear, offset = FIR(filters[:-1, best] * back.gain), Offset(back(filters[-1, best]))
        graph = series(static=self.g.transformed(self.of_y), linear=linear, output_offset=offset)
        spread = energies[best] - abs(gram[best, -1]) ** 2 / (gram[-1, -1].real or 1)
        return Equaliser(graph, self.delay + best, costs[best] / (spread or 1))


def _centring(standardiser: Affine) -> Offset:
    return Offset(standardiser.shift / standardiser.gain)
