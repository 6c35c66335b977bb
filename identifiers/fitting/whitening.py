"""Weight residuals by an autoregressive model of their noise, across gaps."""

from collections.abc import Sequence

import numpy as np

from ...blocks import IIR, ColouredNoise, GaussianNoise, Noise
from ...blocks.arrays import Array, is_complex
from ...blocks.compiling import kernel


class Whitener:
    """The filter that turns noise with A(z)·v = std·e into e, of unit variance.

    Row m of `table` is the best predictor of order m, divided by its error's standard deviation. After a gap
    or a record's start, each sample uses the highest order for which it has a past.
    """

    def __init__(self, table: Array) -> None:
        self.table = table

    @classmethod
    def white(cls, std: float) -> "Whitener":
        """For white noise."""
        return cls(np.array([[1 / std]]))

    @classmethod
    def estimated(cls, residuals: Sequence[Array], most_order: int = 12) -> "Whitener":
        """From residuals with gaps, by Burg's method, with the order that the Bayesian criterion prefers."""
        forward = backward = np.concatenate([np.append(residual, np.nan) for residual in residuals])
        count = int(np.count_nonzero(~np.isnan(forward)))
        variance = float(np.nansum(np.abs(forward) ** 2)) / max(count, 1) or 1e-300
        predictors, variances = [np.ones(1, forward.dtype)], [variance]
        for _ in range(min(most_order, count // 20)):
            forward, backward = forward[1:], backward[:-1]
            known = ~np.isnan(forward + backward)
            f, b = forward[known], backward[known]
            power = np.vdot(f, f).real + np.vdot(b, b).real
            if len(f) < count // 4 or not power > 1e-12 * variance * count:
                break
            reflection = -2 * np.vdot(b, f) / power * (1 - 1e-9)
            forward, backward = forward + reflection * backward, backward + np.conj(reflection) * forward
            longer = np.append(predictors[-1], 0)
            predictors.append(longer + reflection * longer[::-1].conj())
            variances.append(variances[-1] * (1 - abs(reflection) ** 2))
        order = int(np.argmin(count * np.log(variances) + 1.5 * np.log(max(count, 2)) * np.arange(len(variances))))
        rows = [np.pad(predictors[m], (0, order - m)) / np.sqrt(variances[m]) for m in range(order + 1)]
        return cls(np.array(rows))

    @property
    def order(self) -> int:
        """The order of A."""
        return len(self.table) - 1

    def noise(self, scale: float = 1.0) -> Noise:
        """The noise block that this filter whitens, times `scale`."""
        white = GaussianNoise(scale / float(self.table[-1, 0].real))
        return ColouredNoise(IIR([1], self.table[-1] / self.table[-1, 0]), white) if self.order else white

    def apply(self, rows: Array, gaps: Array, past: tuple[Array, int] | None = None) -> tuple[Array, tuple[Array, int]]:
        """The rows whitened, with 0 at the gaps, and the `past` to give with their next chunk."""
        history, known = past or (np.zeros((len(rows), self.order), rows.dtype), 0)
        line = np.concatenate((history, rows), axis=1) if self.order else rows
        line = np.ascontiguousarray(line, complex if is_complex(self.table) else None)
        white = np.empty(rows.shape, line.dtype)
        known = _whiten(self.table, line, gaps, known, white)
        return white, (line[:, rows.shape[1] :], known)

    def whitened(self, residual: Array) -> Array:
        """One record's residual whitened, with its gaps kept."""
        gaps = np.isnan(residual)
        return np.where(gaps, np.nan, self.apply(residual[np.newaxis], gaps)[0][0])


@kernel
def _whiten(table: Array, line: Array, gaps: Array, known: int, white: Array) -> int:
    order = len(table) - 1
    places, orders, count = np.empty(len(gaps), np.int64), np.empty(len(gaps), np.int64), 0
    for k in range(len(gaps)):
        if gaps[k] or known < order:
            places[count], orders[count], count = k, -1 if gaps[k] else known, count + 1
        known = 0 if gaps[k] else known + 1
    for r in range(len(white)):
        out, weight, lagged = white[r], table[order, 0], line[r, order:]
        for k in range(len(out)):
            out[k] = weight * lagged[k]
        for i in range(1, order + 1):
            weight, lagged = table[order, i], line[r, order - i :]
            for k in range(len(out)):
                out[k] += weight * lagged[k]
        for j in range(count):
            out[places[j]] = 0.0
            for i in range(orders[j] + 1):
                out[places[j]] += table[orders[j], i] * line[r, order + places[j] - i]
    return known
