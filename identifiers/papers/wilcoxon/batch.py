"""The FIR filter that minimises the Wilcoxon norm over whole records."""

import numpy as np

from ....blocks import FIR, GaussianNoise, Offset
from ....blocks.arrays import Array
from ....blocks.linear.history import MAX_DELAY
from ....blocks.settings import whole
from ....graphs import series
from ...batch.linear_regression import require_rows, too_few_frequencies
from ...core.identifier import Identifier, warn
from ...core.least_squares import pseudo_inverse
from ...core.normalisation import standardiser
from ...core.objective import MAX_UNKNOWNS
from ...core.outliers import MEDIAN_TO_STD, median_distance
from ...core.records import Records
from ..lag_vectors import LagVectors
from .online import ROOT_12

_SETTLED = 0.01
"""A step, in standard errors, that is not worth taking."""


class WilcoxonFIR(Identifier):
    """The FIR filter that minimises the Wilcoxon norm over whole records: the batch rank estimator.

    From least squares it repeats h ← h + τ·(XᵀX)⁻¹·Xᵀa, with X the centred regressors, a = √12·(rank/(N + 1) − ½) the
    errors' scores, and τ their robust spread. The offset is the median error. Under Gaussian noise it is nearly as
    accurate as `LeastSquaresFIR`, whose arguments it shares.

    The norm is that of S. Dash and M. N. Mohanty, "Variable Sign-Sign Wilcoxon Algorithm: A Novel Approach for System
    Identification", International Journal of Electrical and Computer Engineering 2(4), 481–486, 2012.

    Attributes:
        model_: The block "linear" between two offsets.
        coefficients_: h, after `delay` zeros.
        noise_: White noise of the errors' robust spread, which leaves the outliers out.
    """

    def __init__(self, length: int, delay: int = 0) -> None:
        self.length, self.delay = whole(length, "length", 1, MAX_UNKNOWNS), whole(delay, "delay", 0, MAX_DELAY)

    def _fit(self, records: Records) -> None:
        records.require_variation()
        of_u = standardiser(records.joined().u[0])
        lags = LagVectors.of([(of_u(u), y) for u, y in records.pairs()], self.length, self.delay)
        equations = lags.equations()
        require_rows(equations, self)
        inverse, rank = pseudo_inverse(equations.gram)
        if rank <= self.length:
            warn(too_few_frequencies(self.length))
        h, errors = _rank_regression(lags.u, lags.y[self.length - 1 :], inverse[:-1, :-1])
        self.coefficients_ = np.concatenate([np.zeros(self.delay), h * of_u.gain])
        self.model_ = series(
            input_offset=Offset(-of_u.inverse().shift),
            linear=FIR(self.coefficients_),
            output_offset=Offset(np.median(errors)),
        )
        self.noise_ = GaussianNoise(MEDIAN_TO_STD * median_distance(errors))


def _ranks(values: Array) -> Array:
    """Ranks from 1, with ties sharing their mean: `scipy.stats.rankdata` without its slow, stable sort."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places])


def _rank_regression(u: Array, y: Array, inverse: Array) -> tuple[Array, Array]:
    """The filter and its errors, given the inverse Gram matrix of the centred regressors."""
    known, scores = ~np.isnan(y), np.zeros(len(y))
    scores[known] = y[known] - y[known].mean()
    h, size = inverse @ np.correlate(u, scores, "valid")[::-1], median_distance(y[known])
    errors = (y - np.convolve(u, h, "valid"))[known]
    if (spread := median_distance(errors)) > size:  # outliers have made least squares worse than no filter
        h, errors, spread = 0 * h, y[known], size
    last_slope, share = np.zeros(len(h)), 1.0
    for _ in range(200):
        scores[known] = ROOT_12 * (_ranks(errors) / (len(errors) + 1) - 0.5)
        slope = np.correlate(u, scores, "valid")[::-1]
        step = inverse @ slope
        share /= 2 if step @ last_slope < -(step @ slope) / 2 else 1  # the last step went well past the minimum
        if share * np.sqrt(abs(step @ slope)) < _SETTLED or spread <= 1e-13 * size:
            break
        h, last_slope = h + share * MEDIAN_TO_STD * spread * step, slope
        errors = (y - np.convolve(u, h, "valid"))[known]
        spread = float(np.median(np.abs(errors - np.median(errors))))
    return h, errors
