"""A long FIR filter that needs no step size and no detector of double talk."""

import numpy as np

from ....blocks import FIR, Block, Offset
from ....blocks.arrays import Array, rms
from ....blocks.settings import flag, whole
from ....graphs import Graph
from ..base import OnlineIdentifier
from ..channels import all_mixed, mixing_for, summed
from ..learner import State
from . import equations
from .equations import LEAST_DRIFT, Filter, Settings
from .fft import fft_tables

MAX_LENGTH, MAX_COEFFICIENTS = 2**16, 2**20

_PRIOR_GAIN, _PRIOR_DECAY = 6.0, 0.01
"""The power gain that the filter may have, over the warm-up's, and its last partition's share beside the first's."""


class PartitionedKalman(OnlineIdentifier):
    """A partitioned frequency-domain Kalman filter, for echoes and other long responses of real signals.

    G. Enzner and P. Vary, "Frequency-domain adaptive Kalman filter for acoustic echo control in hands-free
    telephones", Signal Processing 86(6), 1140–1156, 2006, in the partitioned form of F. Kuech, E. Mabande and
    G. Enzner, "State-space architecture of the partitioned-block-based acoustic echo controller", ICASSP,
    1295–1299, 2014.

    For each partition of B ≈ √(32·length) coefficients and each frequency, with X the input's spectrum, E that of a
    block's errors, and Ψ the recent mean of |E|²:

        K = V/(Σ V·|X|² + Ψ)        W ← W + K·conj(X)·E        V ← (1 − K·|X|²)·V + process noise

    So it all but stops where something else sounds in y. The process noise is no setting: it rises while the error is
    coherent with the prediction or with the recent corrections, as it is only when the system has changed. The filter
    learns once a block, and predicts each sample with no delay. A warm-up of max(256, length) samples sets the units.

    Args:
        length: The number of coefficients for each input, up to 65,536.
        outliers: False lets a false sample of u set the units.
    """

    several_inputs, _runs_model = True, True
    remedy = "give it more samples, or a length that covers the response"
    _decorrelates = True

    output = staticmethod(equations.output)
    advance = staticmethod(equations.advance)

    def __init__(self, length: int, *, outliers: bool = True) -> None:
        self.length, self.outliers = whole(length, "length", 1, MAX_LENGTH), flag(outliers, "outliers")
        self.warm_up = max(256, self.length)

    @property
    def _block(self) -> int:
        """The power of two that balances the first partition's work for a sample against the others' for a block."""
        return max(16, 1 << round(np.log2(32 * self.length) / 2))

    @property
    def _work(self) -> int:
        return super()._work // self._block + 1

    def _memory(self) -> int:
        return self.length + self._block

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        u, known, block = np.atleast_2d(u), y[~np.isnan(y)], self._block
        whole(len(u) * self.length, f"length times the {len(u)} inputs", 1, MAX_COEFFICIENTS)
        mixing, centre = mixing_for(u, True, self._decorrelates), known.mean() if len(known) else 0.0
        mixing[:-1] /= rms(all_mixed(mixing, u)) or 1.0
        shape = len(u), -(-self.length // block)
        prior = _PRIOR_DECAY ** (np.arange(shape[1]) / shape[1])
        settings = Settings.new(
            length=self.length,
            partitions=shape[1],
            y_centre=centre,
            y_spread=rms(known - centre) or 1.0,
            level_variance=1.0,
            drift=LEAST_DRIFT,
        )
        order, fft_table = fft_tables(block)
        state = Filter(
            mixing=mixing,
            inputs=np.zeros((len(u), 2 * block)),
            heads=np.zeros((len(u), block + 1)),
            signals=np.zeros((4, 2 * block)),
            X=np.zeros((*shape, 2, block + 1)),
            W=np.zeros((*shape, 2, block + 1)),
            trend=np.zeros((*shape, 2, block + 1)),
            V=np.ones((*shape, block + 1)) * (_PRIOR_GAIN / len(u) * prior / prior.sum())[:, np.newaxis],
            spectra=np.zeros((3, 2, block + 1)),
            powers=np.zeros((3, block + 1)),
            order=order,
            fft_table=fft_table,
        )
        return settings, tuple(state)

    @property
    def _filter(self) -> Filter:
        return Filter(*self._state[: equations.ARRAYS])

    def _forget_signals(self) -> None:
        for array in (self._filter.inputs, self._filter.signals, self._filter.X, self._filter.spectra):
            array[:] = 0
        self._settings["position"] = self._settings["measured"] = 0

    def _paths(self, coefficients: Array) -> list[dict[str, Block]]:
        """The blocks for each centred input, given its filter."""
        return [{"linear": FIR(row)} for row in coefficients]

    def _model(self) -> Graph:
        s, W, mixing = self._settings[0], self._filter.W, self._filter.mixing
        rows = np.fft.irfft(W[:, :, 0] + 1j * W[:, :, 1])[:, :, : self._block].reshape(len(W), -1)[:, : self.length]
        pairs = zip(mixing[-1], self._paths(s.y_spread * mixing[:-1].T @ rows), strict=True)
        paths = [{"input_offset": Offset(-centre)} | path for centre, path in pairs]
        return summed(self._names[0], self._names[1][0], paths, s.y_centre + s.y_spread * s.level)

    @property
    def coefficients_(self) -> Array:
        """The filter of `model_`, as `scipy.signal.lfilter` takes it. With several inputs, it has a row for each."""
        rows = [block.coefficients for block in self.model_.blocks.values() if isinstance(block, FIR)]
        return np.array(rows if len(rows) > 1 else rows[0])
