"""Linear models by least squares."""

import numpy as np

from ...blocks import FIR, IIR, ColouredNoise, GaussianNoise, Noise, Offset
from ...blocks.arrays import Array
from ...blocks.linear.history import MAX_DELAY
from ...blocks.settings import whole
from ...graphs import series
from ..core.identifier import Identifier, warn
from ..core.least_squares import NormalEquations, pseudo_inverse
from ..core.normalisation import standardiser
from ..core.objective import MAX_UNKNOWNS
from ..core.records import Records
from ..core.regressors import regression, with_whole_past


def arx_equations(pairs: list[tuple[Array, Array]], poles: int, length: int, delay: int) -> NormalEquations:
    """The regression of y[k] on `length` inputs from u[k − delay] back, on `poles` past outputs, and on 1."""
    kind = np.result_type(float, *(side for pair in pairs for side in pair)).type
    equations = NormalEquations(length + poles + 1, kind)
    for u, y in pairs:
        regression(with_whole_past(y, poles), (u, delay, length), (y, 1, poles), into=equations)
    return equations


def require_rows(equations: NormalEquations, owner: Identifier, remedy: str = "a shorter filter") -> None:
    """Refuse a regression on past samples that has fewer rows than unknowns."""
    if equations.samples < len(equations.moment):
        raise ValueError(
            f"{owner!r} has {len(equations.moment)} unknowns, but only {equations.samples} samples have a "
            f"complete past; give a longer record or {remedy}"
        )


def too_few_frequencies(length: int) -> str:
    """The reason to doubt a filter that its input does not excite."""
    return f"the input has too few frequencies to determine {length} coefficients"


class ARX(Identifier):
    """Least squares on y[k] + Σ a[i]·y[k−i] = Σ b[i]·u[k − delay − i] + c + e[k] (Ljung, 1999).

    It needs no start, but is biased unless e is white, which noise added to the output is not. For that,
    give the result to `OutputError`.

    Args:
        poles: The number of past outputs.
        length: The number of input coefficients; by default one more than `poles`.
        delay: The lag of the first of them.

    Attributes:
        model_: The block "linear" between two offsets.
        b_, a_: Its coefficients, as `scipy.signal.lfilter` takes them.
        noise_: The noise at the output.
    """

    accepts_complex = True

    def __init__(self, poles: int = 2, length: int | None = None, delay: int = 0) -> None:
        self.poles = whole(poles, "poles", 0, MAX_UNKNOWNS)
        self.length = whole(self.poles + 1 if length is None else length, "length", 1, MAX_UNKNOWNS)
        self.delay = whole(delay, "delay", 0, MAX_DELAY)

    def _fit(self, records: Records) -> None:
        records.require_variation()
        of_u, of_y = (standardiser(side[0]) for side in records.joined())
        pairs = [(of_u(u), of_y(y)) for u, y in records.pairs()]
        equations = arx_equations(pairs, self.poles, self.length, self.delay)
        require_rows(equations, self)
        if pseudo_inverse(equations.gram[: self.length, : self.length])[1] < self.length:
            warn(too_few_frequencies(self.length))
        solution = equations.solve()
        self.b_ = np.concatenate([np.zeros(self.delay), solution[: self.length] * of_u.gain / of_y.gain])
        self.a_ = np.concatenate([[1.0], -solution[self.length : -1]])
        linear = IIR(self.b_, self.a_) if self.poles else FIR(self.b_)
        level = of_y.inverse()(solution[-1] / (self.a_.sum() or 1.0))
        self.model_ = series(input_offset=Offset(of_u.shift / of_u.gain), linear=linear, output_offset=Offset(level))
        white = GaussianNoise(np.sqrt(equations.cost(solution) / equations.samples) / of_y.gain)
        self.noise_: Noise = ColouredNoise(IIR([1], self.a_), white) if self.poles else white
        if self.poles and (radius := np.abs(linear.poles()).max(initial=0)) > 1 + 1e-9:
            warn(f"the ARX model is unstable, with a pole at radius {radius:.6g}; identify(u, y, 'linear') is not")


class LeastSquaresFIR(ARX):
    """Least squares on y[k] = Σ h[i]·u[k − delay − i] + c + e[k], over the samples whose past is in the record.

    Attributes:
        model_: The block "linear" between two offsets.
        coefficients_: h, after `delay` zeros.
        noise_: White noise of the residual's size.
    """

    def __init__(self, length: int, delay: int = 0) -> None:
        super().__init__(0, whole(length, "length"), delay)

    def _fit(self, records: Records) -> None:
        super()._fit(records)
        self.coefficients_ = self.b_
