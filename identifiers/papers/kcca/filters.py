"""Kernel recursive least squares: online estimates of a static curve, y[k] ≈ f(u[k])."""

import numpy as np

from ....blocks import Affine, Curve
from ....blocks.arrays import Array, Sample
from ....blocks.settings import flag, whole
from ....graphs import Graph, series
from ....graphs.attachments import Estimate, no_advance
from ...core.normalisation import standardiser
from ...online.base import OnlineIdentifier
from ...online.glitches import is_suspect, new_screen
from ...online.learner import State
from ...online.struct import Struct
from .features import KernelSettings
from .recursions import Filter, dictionary_filter, evaluate, expansion, learn, window_filter

MAX_WINDOW = 1_000_000

_LARGEST = 1e12

_LEVELS = 1000
"""Samples of u within 1/this of its range count once towards its spread, or a level that it rests at would decide."""


class Standardiser(Struct):
    """The map gain·sample + shift."""

    gain: float
    shift: float


class Units(Struct):
    """What every kernel identifier's settings hold."""

    of_u: Standardiser
    of_y: Standardiser


def standardised(units: Standardiser, sample: float) -> float:
    """A sample in the warm-up's standard deviations, bounded so that its powers are finite. NaN stays NaN."""
    value = units.gain * sample + units.shift
    return np.sign(value) * _LARGEST if abs(value) > _LARGEST else value


def restored(units: Standardiser, sample: float) -> float:
    """A standardised sample in the user's units."""
    return (sample - units.shift) / units.gain


class OnlineKernelIdentifier(OnlineIdentifier, KernelSettings):
    """An identifier that holds a kernel RLS filter, and whose settings are `Units`."""

    def _standardisers(self, u: Array, y: Array) -> tuple[Affine, Affine]:
        of_u, of_y = (Affine() if np.isnan(signal).all() else standardiser(signal) for signal in (u, y))
        return of_u, of_y

    def _units(self) -> tuple[Affine, Affine]:
        return Affine(*self._settings[0].of_u.item()), Affine(*self._settings[0].of_y.item())

    def _kernel_filter(self, gain: float, window: int) -> Filter:
        """An empty filter for a signal that was standardised with this gain."""
        if self.method == "ald":
            return dictionary_filter(self._kernel(gain), self.threshold)
        components = self.components * (self.method == "pca")
        return window_filter(self._kernel(gain), self.width is None, window, self.regularisation, components)


class KernelRLS(OnlineKernelIdentifier):
    """What the three filters share.

    `kernel` is "gaussian" or "polynomial", of the given `degree`. Its `width` is in the units of u: by default
    0.3 of u's standard deviation, or for the polynomial kernel all of it. The warm-up is 64 samples. With
    `outliers=False`, a far sample of u is learned even if y does not answer it.

    Attributes:
        model_: The block "static" alone. It is straight beyond the samples that the filter remembers.
        curve_: That block.
    """

    warm_up = 64
    window = 0
    remedy = "widen its kernel or regularise it more"

    def _memory(self) -> int:
        return 1

    def _restarts(self) -> bool:
        """Only a dictionary keeps the width that the warm-up gave it."""
        return self.method == "ald" and self.width is None

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        width = np.ptp(u) if len(u) else 0.0
        levels = np.unique(np.rint((u - u[:1]) * _LEVELS / (width or 1.0)), return_index=True)[1]
        of_u, of_y = self._standardisers(u[levels], y)
        state = *self._kernel_filter(of_u.gain, self.window), new_screen(u, y, 1, self.outliers)
        return Units.new(of_u=tuple(of_u), of_y=tuple(of_y)), state

    @staticmethod
    def output(settings: Array, state: State, x: Sample) -> Sample:
        return _curve(settings, state, x[0])

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        if not is_suspect(state[3], 1, x, x[1]) and x[1] == x[1]:
            u, y = standardised(settings[0].of_u, x[0]), standardised(settings[0].of_y, x[1])
            learn((state[0], state[1], state[2]), u, y)

    def _estimate(self) -> Estimate:
        return Estimate(_follow, no_advance, 0)

    @property
    def curve_(self) -> Curve:
        """The present estimate of f."""
        curve: Curve = self.model_["static"]
        return curve

    def _model(self) -> Graph:
        (of_u, of_y), (figures, table, pairs, _) = self._units(), self._state
        return series(static=expansion((figures, table, pairs)).transformed(of_u, of_y.inverse()))


def _curve(settings: Array, state: State, u: float) -> float:
    return restored(settings[0].of_y, evaluate((state[0], state[1], state[2]), standardised(settings[0].of_u, u)))


def _follow(p: tuple[Array, State], s: Array, x: Sample) -> Sample:
    return _curve(p[0], p[1], x)


class SlidingWindowKRLS(KernelRLS):
    """Kernel ridge regression over the last `window` samples: α = (K + regularisation·I)⁻¹·(y − level).

    S. Van Vaerenbergh, J. Vía and I. Santamaría, "Adaptive Kernel Canonical Correlation Analysis Algorithms for
    Nonparametric Identification of Wiener and Hammerstein Systems", EURASIP Journal on Advances in Signal Processing,
    2008, article 875351, doi:10.1155/2008/875351, section 4.2.1.

    It is solved among fixed features, so that a step costs the same for any window. The level is the window's mean
    output. It, the default width and the default regularisation (that of greatest marginal likelihood) are renewed
    every few hundred samples. With the default width, a u that rests enters the window only after 1, 2, 4, … samples.
    The default Gaussian kernel widens to 1/11 of the window's range, but not beyond 0.75 standard deviations, and any
    is widened while the window spans more than 45 widths. See `KernelRLS` for the rest.
    """

    def __init__(
        self,
        window: int = 500,
        regularisation: float | None = None,
        *,
        kernel: str = "gaussian",
        width: float | None = None,
        degree: int = 3,
        outliers: bool = True,
    ) -> None:
        self.outliers = flag(outliers, "outliers")
        self.window = whole(window, "window", 2, MAX_WINDOW)
        self._choose_kernel(kernel, width, degree)
        self._choose_method("l2", regularisation)


class PrincipalKRLS(KernelRLS):
    """Least squares on the leading kernel principal components of the last `window` samples: α = V·Σ⁻¹·Vᵀ·(y − level).

    S. Van Vaerenbergh, J. Vía and I. Santamaría, "Adaptive Kernel Canonical Correlation Analysis Algorithms for
    Nonparametric Identification of Wiener and Hammerstein Systems", EURASIP Journal on Advances in Signal Processing,
    2008, article 875351, doi:10.1155/2008/875351, section 4.2.2.

    It finds the components exactly four times a window instead of tracking them, and adds 10⁻⁶ to Σ, since the
    kernel's rank may be below `components`. With the default kernel and width it adds the likeliest ridge instead, or
    the curve would swing between the window's outer samples. See `SlidingWindowKRLS` for the rest.
    """

    def __init__(
        self,
        window: int = 500,
        components: int = 15,
        *,
        kernel: str = "gaussian",
        width: float | None = None,
        degree: int = 3,
        outliers: bool = True,
    ) -> None:
        self.outliers = flag(outliers, "outliers")
        self.window = whole(window, "window", 2, MAX_WINDOW)
        self._choose_kernel(kernel, width, degree)
        self._choose_method("pca", components=components)


class SparseKRLS(KernelRLS):
    """Kernel RLS with a dictionary: α = K_D⁻¹·(AᵀA)⁻¹·Aᵀ·(y − level).

    Y. Engel, S. Mannor and R. Meir, "The Kernel Recursive Least Squares Algorithm", IEEE Transactions on Signal
    Processing 52(8), 2275–2285, 2004.

    A sample joins the dictionary, of at most 128, if the squared distance of its image from the others' span
    exceeds `threshold`. Nothing is forgotten. The level and the default width come from the warm-up. See
    `KernelRLS` for the rest.
    """

    def __init__(
        self,
        threshold: float = 1e-2,
        *,
        kernel: str = "gaussian",
        width: float | None = None,
        degree: int = 3,
        outliers: bool = True,
    ) -> None:
        self.outliers = flag(outliers, "outliers")
        self._choose_kernel(kernel, width, degree)
        self._choose_method("ald", threshold=threshold)
