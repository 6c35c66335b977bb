"""Test whether one output's residual depends on the input.

Dependence is tested by regression on suspects (a score test; Ljung, System Identification, 1999).
The residual and the suspects are whitened alike, so that coloured noise raises no alarm. With Q an orthonormal
basis of the suspects, the scores s = Qᵀe of a true model have the covariance σ²·I + (QᵀJ)·cov·(QᵀJ)ᵀ. The second
term is the error that the training noise left in the parameters, and slow noise adds a third of the same form.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array, is_complex, rms
from .noise import SlowNoise
from .residual import Residual, combined
from .suspects import Rows

SIDE_EFFECT = 0.1
"""One fault leaves traces of other kinds, as a rule below this share of its own strength."""

_RANK_TOLERANCE = 1e-9


class Evidence(NamedTuple):
    """A p-value, and the share of the whitened residual's power that the suspects explain beyond chance."""

    p_value: float = 1.0
    share: float = 0.0


class Dependence:
    """How far a residual follows each family of suspects, beyond the families before it.

    `factor` has a row for each fitted parameter, and factor·factorᵀ is their covariance.
    In a `closed_loop` lag 0 is no echo.

    Attributes:
        gain, dynamics, nonlinearity: The `Evidence` for each family.
        echo, echo_lag: That for the strongest correlation which they leave with any lag of an input, and the lag.
    """

    def __init__(self, residual: Residual, rows: Sequence[Rows], factor: Array, closed_loop: bool) -> None:
        self._halves, dtype = residual.halves, residual.white[0].dtype
        most = residual.count // (4 if is_complex(residual.white[0]) or not is_complex(residual.inputs[0]) else 8)
        families = [[_fitting(family[:most], dtype) for family in stretch[:3]] for stretch in rows]
        ends = np.cumsum([len(family) for family in families[0]])
        suspects = [[row for family in stretch for row in family] for stretch in families]
        residual.recolour(suspects)
        gram, moment = np.zeros((ends[-1], ends[-1]), dtype), np.zeros(ends[-1], dtype)
        coupling = np.zeros((ends[-1], len(rows[0].columns)), dtype)
        slow = SlowNoise(len(residual.predicted), ends[-1], dtype)
        for number, (own, stretch) in enumerate(zip(suspects, rows, strict=True)):
            for chunk, white in residual.whitened_alike([*own, *stretch.fitted], number):
                z, fitted = chunk[: len(own)], chunk[len(own) :]
                conjugate = z.conj() if is_complex(z) else z
                gram += conjugate @ z.T
                moment += conjugate @ white
                coupling += conjugate @ fitted.T
                slow.add(white, conjugate, np.arange(len(own)))
        wander: Any = np.linalg.qr(slow.factor().T / np.sqrt(self._halves), mode="r")
        parts = [wander.T, 1j * wander.T][: self._halves]
        errors = np.hstack([coupling @ factor[rows[0].columns] / residual.unit, *parts])
        self._freedom = sum(int(np.count_nonzero(~np.isnan(white))) for white in residual.white)
        self._left = self._energy = rms(np.concatenate(residual.white)) ** 2 * self._freedom
        bases = _orthonormal(gram, ends)
        self.gain, self.dynamics, self.nonlinearity = (
            self._evidence(basis.conj().T @ moment, basis.conj().T @ errors) for basis in bases
        )
        if self.nonlinearity.p_value < 0.05:  # a wrong curve can explain nearly all that the dynamics seemed to
            first, second, third = np.split(np.arange(len(gram)), ends[:-1])
            order = np.concatenate([first, third, second])
            last = _orthonormal(gram[np.ix_(order, order)], np.array([len(gram) - len(second), len(gram)]))[-1]
            alone = float(np.linalg.norm(last.conj().T @ moment[order])) ** 2 / self._energy
            if alone < min(SIDE_EFFECT * self.nonlinearity.share, self.dynamics.share):
                self.dynamics = self.dynamics._replace(share=alone)
        basis = np.hstack(bases)
        weights = basis @ (basis.conj().T @ moment)
        rest = [residual.without(combined(weights, own), number) for number, own in enumerate(suspects)]
        self.echo, self.echo_lag = _echo(residual, rest, int(closed_loop))

    def _evidence(self, scores: Array, errors: Array) -> Evidence:
        """The F test of one family, which then leaves the residual."""
        from scipy.special import fdtrc

        count, explained = len(scores), np.vdot(scores, scores).real
        if not count or not self._energy:
            return Evidence()
        self._left, self._freedom = max(self._left - explained, 1e-14 * self._energy), self._freedom - count
        variance = self._left / self._freedom / self._halves
        if self._halves == 2:
            scores, errors = (np.concatenate([side.real, side.imag]) for side in (scores, errors))
        axes, sizes, _ = np.linalg.svd(errors, full_matrices=False)
        along = axes.T @ scores
        statistic = np.sum((scores - axes @ along) ** 2) / variance + np.sum(along**2 / (variance + sizes**2))
        p_value = fdtrc(len(scores), self._halves * self._freedom, statistic / len(scores))
        return Evidence(float(p_value), max(float(explained - len(scores) * variance) / self._energy, 0.0))


def _fitting(rows: list[Array], dtype: np.dtype[np.generic]) -> list[Array]:
    """Suspects for a residual of this type: a real one is tested against both parts of a complex signal."""
    if dtype.kind == "c":
        return rows
    return [part for row in rows for part in ((row.real, row.imag) if is_complex(row) else (row,))]


def _orthonormal(gram: Array, ends: Array) -> list[Array]:
    """For each family, the weights that make orthonormal signals of it, orthogonal to the families before it."""
    scale = np.sqrt(gram.diagonal().real)
    unit = np.eye(len(gram)) / np.where(scale > 0, scale, np.inf)
    bases, before = [], np.zeros((len(gram), 0))
    for family in np.split(unit, ends[:-1], axis=1):
        overlap = before.conj().T @ gram
        for _ in range(2):  # the second pass removes what rounding left
            family = family - before @ (overlap @ family)
        powers, directions = np.linalg.eigh(family.conj().T @ gram @ family)
        firm = powers > _RANK_TOLERANCE
        bases.append(family @ directions[:, firm] / np.sqrt(powers[firm]))
        before = np.hstack([before, bases[-1]])
    return bases


def _echo(residual: Residual, rest: Sequence[Array], first: int) -> tuple[Evidence, int]:
    from scipy.special import chdtrc

    powers = np.abs([residual.cross_correlation(i, residual.lags, rest) for i in range(len(residual.inputs[0]))]) ** 2
    powers[:, :first] = 0
    p_value = least_of(chdtrc(residual.halves, residual.halves * powers.max()), powers.size)
    return Evidence(p_value, float(powers.max()) / residual.count), int(powers.max(axis=0).argmax())


def least_of(p_value: float, tests: float) -> float:
    """The chance that the least of so many independent p-values is this small (Šidák)."""
    return float(-np.expm1(tests * np.log1p(-p_value))) if p_value < 1 else 1.0
