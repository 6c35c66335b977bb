"""Test whether one output's residual depends on the input, and say how.

Dependence is tested by regression on the `Alternatives` (a score test; Ljung, System Identification, 1999).
The residual and the regressors are whitened alike, so that coloured noise raises no alarm. With Q an orthonormal
basis of the regressors, the scores s = Qᵀe of a true model have the covariance σ²·I + (QᵀJ)·cov·(QᵀJ)ᵀ. The second
term is the error that the training noise left in the parameters, and slow noise adds a third of the same form.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array
from ..core.least_squares import NormalEquations
from .alternatives import Regressors
from .noise import SlowNoise
from .residual import Residual

GAIN, DYNAMICS, NONLINEARITY = "A gain or an offset is wrong", "Dynamics remain", "Nonlinearity remains"

_SIDE_EFFECT, _GAIN_STANDS_OUT = 0.1, 3
"""One fault leaves traces of other kinds, as a rule below this share of its own strength. Almost any also moves the
best gain, so a wrong gain is named first only if it is so many times stronger."""

_LINEAR_SHARES = 0.2, 0.6, 0.2
"""How the linear test spends its false alarms on the gain, the dynamics and far lags."""

_SUGGESTIVE = 0.05
"""The p-value from which a nonlinearity may be what the dynamics seem to show."""

_RANK_TOLERANCE = 1e-9


class Evidence(NamedTuple):
    """A p-value, and the share of the whitened residual's power that some regressors explain beyond chance."""

    p_value: float = 1.0
    share: float = 0.0


class OutputTests:
    """How far a residual follows each family of regressors, beyond the families before it.

    `factor` has a row for each fitted parameter, and factor·factorᵀ is their covariance.

    Attributes:
        gain, dynamics, nonlinearity: The `Evidence` for each family.
        echo, echo_lag: That for the strongest correlation which they leave with any lag of an input, and the lag.
            In a `closed_loop`, lag 0 is no echo.
        whiteness: The p-value of the residual's autocorrelation.
    """

    def __init__(self, residual: Residual, stretches: Sequence[Regressors], factor: Array, closed_loop: bool) -> None:
        self.residual, self.closed_loop, self.whiteness = residual, closed_loop, residual.whiteness()
        _, ends, columns = stretches[0]
        size, dtype = ends[-1], residual.white[0].dtype
        regressors = [stretch.rows[:size] for stretch in stretches]
        residual.recolour(regressors)
        equations = NormalEquations(size + len(columns), dtype.type)
        slow = SlowNoise(len(residual.predicted), size, dtype)
        for number, ((rows, *_), white) in enumerate(zip(stretches, map(np.nan_to_num, residual.white), strict=True)):
            residual.whiten_alike(rows, number)
            equations.add(rows, white, gaps=False)
            slow.add(white, rows[:size], slice(size))
        gram, moment = equations.gram[:size, :size], equations.moment[:size]
        wander: Any = np.linalg.qr(slow.factor().conj().T / np.sqrt(residual.parts), mode="r")
        misses = equations.gram[:size, size:] @ factor[columns] / residual.unit
        errors = np.hstack([misses, wander.T, 1j * wander.T][: 1 + residual.parts])
        self._freedom = sum(int(np.count_nonzero(~np.isnan(white))) for white in residual.white)
        self._left = self._energy = equations.energy
        gain, dynamics, nonlinearity = np.split(np.arange(size), ends[:-1])
        bases = _orthonormal(gram, [gain, dynamics, nonlinearity])
        self.gain, self.dynamics, self.nonlinearity = (
            self._evidence(basis.conj().T @ moment, basis.conj().T @ errors) for basis in bases
        )
        if self.nonlinearity.p_value < _SUGGESTIVE:
            last = _orthonormal(gram, [np.append(gain, nonlinearity), dynamics])[-1]
            alone = float(np.linalg.norm(last.conj().T @ moment)) ** 2 / self._energy
            if alone < min(_SIDE_EFFECT * self.nonlinearity.share, self.dynamics.share):
                self.dynamics = self.dynamics._replace(share=alone)
        weights = sum(basis @ (basis.conj().T @ moment) for basis in bases)
        self._find_echo([white - weights @ rows for white, rows in zip(residual.white, regressors, strict=True)])

    def _evidence(self, scores: Array, errors: Array) -> Evidence:
        """The F test of one family, which then leaves the residual."""
        from scipy.special import fdtrc

        count, explained, parts = len(scores), np.vdot(scores, scores).real, self.residual.parts
        if not 0 < count < self._freedom or not self._energy:
            return Evidence()
        self._left, self._freedom = max(self._left - explained, 1e-14 * self._energy), self._freedom - count
        variance = self._left / self._freedom / parts
        if parts == 2:
            scores, errors = (np.concatenate([side.real, side.imag]) for side in (scores, errors))
        axes, sizes, _ = np.linalg.svd(errors, full_matrices=False)
        along = axes.T @ scores
        statistic = np.sum((scores - axes @ along) ** 2) / variance + np.sum(along**2 / (variance + sizes**2))
        p_value = fdtrc(len(scores), parts * self._freedom, statistic / len(scores))
        return Evidence(float(p_value), max(float(explained - len(scores) * variance) / self._energy, 0.0))

    def _find_echo(self, rest: Sequence[Array]) -> None:
        from scipy.special import chdtrc

        powers, parts = np.abs(self.residual.cross_correlations(rest)) ** 2, self.residual.parts
        powers[:, : int(self.closed_loop)] = 0
        p_value = least_of(chdtrc(parts, parts * powers.max()), powers.size)
        self.echo = Evidence(p_value, float(powers.max()) / self.residual.count)
        self.echo_lag = int(powers.max(axis=0).argmax())

    def linear_parts(self) -> list[float]:
        """The p-values for the gain, the dynamics and far lags, each allowing for the other two."""
        parts = self.gain, self.dynamics, self.echo
        return [least_of(part.p_value, 1 / share) for part, share in zip(parts, _LINEAR_SHARES, strict=True)]

    def faults(self, where: str, fails: Callable[[float], bool]) -> Iterator[tuple[str, str]]:
        """The headline of each dependence, the strongest first, and a sentence on it."""
        gain, dynamics, echo = self.linear_parts()
        suspected = [
            (GAIN, gain, self.gain.share, "has a mean or follows the prediction"),
            (DYNAMICS, dynamics, self.dynamics.share, "depends linearly on the input's past"),
            (DYNAMICS, echo, self.echo.share, f"follows the input {self.echo_lag} samples earlier"),
            (NONLINEARITY, *self.nonlinearity, "depends nonlinearly on the input"),
        ]
        found = [fault for fault in suspected if fails(fault[1])]
        found.sort(key=lambda fault: -fault[2] / (_GAIN_STANDS_OUT if fault[0] == GAIN else 1))
        strongest = max((fault[2] for fault in found), default=0)
        for rank, (headline, p_value, share, symptom) in enumerate(found):
            evidence = f"({stated(p_value)}, {100 * share:.2g} % of its whitened power)"
            if not rank or (headline != GAIN and share >= _SIDE_EFFECT * strongest):
                yield headline, f"{headline}{where}: the residual {symptom} {evidence}."
            else:
                yield "", f"It also {symptom} {evidence}, which may be a side effect."


def _orthonormal(gram: Array, families: Sequence[Array]) -> list[Array]:
    """For each family, the weights that make orthonormal signals of it, orthogonal to the families before it."""
    scale = np.sqrt(gram.diagonal().real)
    unit = np.eye(len(gram)) / np.where(scale > 0, scale, np.inf)
    bases, before = [], np.zeros((len(gram), 0))
    for family in (unit[:, members] for members in families):
        overlap = before.conj().T @ gram
        for _ in range(2):  # the second pass removes what rounding left
            family = family - before @ (overlap @ family)
        powers, directions = np.linalg.eigh(family.conj().T @ gram @ family)
        firm = powers > _RANK_TOLERANCE
        bases.append(family @ directions[:, firm] / np.sqrt(powers[firm]))
        before = np.hstack([before, bases[-1]])
    return bases


def least_of(p_value: float, tests: float) -> float:
    """The chance that the least of so many independent p-values is this small (Šidák)."""
    return float(-np.expm1(tests * np.log1p(-p_value))) if p_value < 1 else 1.0


def stated(p_value: float) -> str:
    """A p-value as text."""
    return f"p = {p_value:.2g}" if p_value >= 1e-9 else "p < 1e-09"
