"""Kernel canonical correlation analysis of whole records."""

from functools import cached_property, partial

import numpy as np

from ....blocks import Affine, Curve, GaussianNoise
from ....blocks.arrays import Array, rms
from ....blocks.linear.history import MAX_DELAY
from ....blocks.settings import flag, one_of, whole
from ....graphs import Graph
from ...batch.envelopes import envelope_like, flat_envelope
from ...batch.refinement import refined_cascade
from ...batch.screening import screened_start
from ...core.delay import peak_lag
from ...core.identifier import Identifier, simulate, warn
from ...core.least_squares import NormalEquations
from ...core.normalisation import standardiser
from ...core.outliers import some_of
from ...core.records import Records
from ...curves.knots import condensed
from ..assumptions import least_samples
from . import canonical, diagnosis
from .alignment import STRUCTURES, best_delay, first_lag, sides
from .canonical import Pairs, Scatter
from .features import Expansion, Features, Kernel, KernelSettings, argument, dictionary
from .forward import Forward
from .models import Equaliser, InnerSignal, Match

MAX_LENGTH = 512
MAX_DENSE_SAMPLES = 2000

_FOLDS, _FILLING_ROUNDS = 4, 4

_PLAIN, _SAMPLES_PER_UNKNOWN = 0.9, 10
"""A correlation this high on so many samples is trusted. A few far samples, which no other fold has seen, can spoil
the held-out correlation of a sound match."""

_CLEARLY_WORSE, _HELD_OUT_RIDGE = 0.9, 1e-3


class KCCA(Identifier, KernelSettings):
    """Kernel canonical correlation analysis.

    S. Van Vaerenbergh, J. Vía and I. Santamaría, "Adaptive Kernel Canonical Correlation Analysis Algorithms for
    Nonparametric Identification of Wiener and Hammerstein Systems", EURASIP Journal on Advances in Signal Processing,
    2008, article 875351, doi:10.1155/2008/875351, section 3.

    It finds the filter h and the kernel expansion g whose outputs are most correlated:

        Wiener, y = f(b∗u):       (h∗u)[k − delay] ≈ g(y[k])       h is b, and g undoes f
        Hammerstein, y = b∗f(u):  (h∗y)[k + delay] ≈ g(u[k])       g is f, and h undoes b

    The block that was found as an inverse is then fitted forwards, by regression on the inner signal. Unlike the
    paper, it centres both sides, factors the kernel matrix instead of forming it, and sets outliers aside. For complex
    signals the kernel is a·b̄·κ(|a|, |b|), so that the curve is an `Envelope`, and nothing is centred.

    Args:
        length: The number of coefficients of h. Too many cost little.
        structure: "wiener", whose curve must have an inverse, or "hammerstein".
        delay: As above. By default it is found from the data.
        method: What restrains g: "l2", a ridge; "pca", the leading kernel principal components; or "ald", a
            dictionary of samples that are not approximately linearly dependent.
        kernel: "gaussian" or "polynomial".
        width: The kernel's, in the units of the signal that g takes. By default 0.3 of that signal's standard
            deviation, or for the polynomial kernel all of it.
        degree: The polynomial kernel's.
        regularisation: The ridge c of "l2". By default, the one of greatest marginal likelihood.
        components: How many "pca" keeps.
        threshold: The squared distance ν from the span of its dictionary at which "ald" adds a sample.
        solver: "direct", or "iterative" for the paper's two coupled regressions.
        constraint: "power" is kernel CCA. The paper's baselines are "coefficient", which fixes h[fixed_lag], and
            "norm", which fixes the norm of all coefficients and needs the whole kernel matrix.
        fixed_lag: See `constraint`.
        refine: Whether to go on to lower the output error and choose the curve's form as `identify` does, if the errors
            plainly show that this can gain. The paper has no such step, and its baselines never take it.
        outliers: Whether to leave out the samples of y that are false.

    Attributes:
        model_: The normalised cascade of "linear" and "static".
        coefficients_: Its filter.
        inner_: The signal between its blocks, as an `InnerSignal`; a list of them for several records.
        inverse_: The graph from y back to that signal. A Hammerstein system's lags by `delay_`.
        correlation_, held_out_correlation_: Of the two outputs, on the training samples and across four folds.
        refined_: Whether the model was refined.
        delay_, regularisation_, iterations_: What was used.
        outliers_: For each record, the indices of the samples that were left out as outliers.
        noise_: White noise of the residual's size.
    """

    accepts_complex = True

    def __init__(
        self,
        length: int,
        structure: str = "wiener",
        delay: int | None = None,
        *,
        method: str = "l2",
        kernel: str = "gaussian",
        width: float | None = None,
        degree: int = 3,
        regularisation: float | None = None,
        components: int = 15,
        threshold: float = 1e-2,
        solver: str = "direct",
        constraint: str = "power",
        fixed_lag: int = 0,
        refine: bool = True,
        outliers: bool = True,
    ) -> None:
        self.length = whole(length, "length", 1, MAX_LENGTH)
        self.structure = one_of(structure, "structure", STRUCTURES)
        self.delay = None if delay is None else whole(delay, "delay", 0, MAX_DELAY)
        self._choose_kernel(kernel, width, degree)
        self._choose_method(method, regularisation, components, threshold)
        self.solver = one_of(solver, "solver", ("direct", "iterative"))
        self.constraint = one_of(constraint, "constraint", ("power", "coefficient", "norm"))
        self.fixed_lag = whole(fixed_lag, "fixed_lag", 0, self.length - 1)
        self.refine, self.outliers = flag(refine, "refine"), flag(outliers, "outliers")
        if constraint != "power" and (solver, method) != ("direct", "l2"):
            raise ValueError(f"constraint={constraint!r} goes only with solver='direct' and method='l2'")
        if fixed_lag and constraint != "coefficient":
            raise ValueError(f"fixed_lag belongs to the constraint 'coefficient', but the constraint is {constraint!r}")
        if regularisation is not None and constraint == "norm":
            raise ValueError("the constraint 'norm' has no regularisation, since that norm restrains g itself")

    @cached_property
    def _signals_(self) -> list[InnerSignal]:
        return [self._match_.inner(u, y) for u, y in self._pairs_]

    @property
    def inner_(self) -> InnerSignal | list[InnerSignal]:
        """The signal between the model's blocks."""
        signals = [
            InnerSignal(self._inner_tap(self._match_.of_u.inverse()(u)), self._units_(it.from_output))
            for (u, _), it in zip(self._pairs_, self._signals_, strict=True)
        ]
        return signals if len(signals) > 1 else signals[0]

    def _inner_tap(self, u: Array) -> Array:
        tap = "linear" if self.structure == "wiener" else "static"
        return self.model_.simulate(u, taps=tap)[tap]

    @cached_property
    def _equaliser_(self) -> Equaliser:
        return self._match_.equaliser([u for u, _ in self._pairs_], [it.from_output for it in self._signals_])

    @property
    def equaliser_(self) -> Graph:
        """The graph from y back to u. Reading it warns if it missed more than a fifth of u's variance."""
        return self._equaliser_.checked()

    @property
    def equaliser_delay_(self) -> int:
        """The lag of `equaliser_`."""
        return self._equaliser_.delay

    def _fit(self, records: Records) -> None:
        records.require_variation()
        records.require_samples(least_samples(2 * self.length), f"KCCA of length {self.length}")
        if self.constraint == "norm" and records.samples > MAX_DENSE_SAMPLES:
            raise ValueError(
                f"constraint='norm' needs the whole kernel matrix, so it is limited to {MAX_DENSE_SAMPLES} samples, "
                f"but got {records.samples}; the other constraints have no limit"
            )
        (start, messages), self.outliers_ = screened_start(self._identified, records, self.outliers)
        (self.model_, self._units_), self._match_ = start.match.model(start.rest, start.level), start.match
        self.noise_ = GaussianNoise(rms(np.concatenate(start.errors)) / start.match.of_y.gain)
        self.refined_ = (
            self.refine and self.constraint == "power" and not messages and start.is_improvable(self._pairs_)
        )
        if self.refined_:
            self._refine(start, records)
        self.coefficients_, self.inverse_ = self.model_["linear"].coefficients, start.match.inverse(self._units_)
        for message in messages:
            warn(message)

    def _refine(self, start: Forward, records: Records) -> None:
        """Lower the model's output error, and restate the match in the units of its new inner tap."""
        feed, curve = "linear" if self.structure == "wiener" else "input_offset", self.model_["static"]
        x = np.concatenate([self.model_.simulate(u, taps=feed)[feed] for u, _ in records.pairs()])
        if records.is_complex:
            curve = envelope_like(flat_envelope(x), some_of(x), curve(some_of(x)))
        else:
            curve = condensed(curve, x, self.noise_.std**2)
        self.model_, self.outliers_ = refined_cascade(
            [self.model_.with_blocks({"static": curve})], records, self.outliers
        )
        errors = [y - simulate(self.model_, u) for u, y in records.pairs()]
        for error, left_out in zip(errors, self.outliers_, strict=True):
            error[left_out] = error[: start.transient - 1] = np.nan
        self.noise_ = GaussianNoise(rms(np.concatenate(errors)))
        tap = np.concatenate([self._inner_tap(u) for u, _ in records.pairs()])
        gain, shift = np.polyfit(np.concatenate(start.inner), tap, 1)
        self._units_ = Affine(gain, 0.0 if records.is_complex else shift)

    def _identified(self, records: Records) -> tuple[tuple[Forward, list[str]], Array]:
        """The model that kernel CCA gives, with the warnings that it calls for; and its prediction."""
        (u,), (y,) = records.joined()
        if not rms(y - y[~np.isnan(y)][0]):
            raise ValueError("the output y is constant, so nothing can be learned")
        of_u, of_y = (Affine(1 / rms(it)) if records.is_complex else standardiser(it) for it in (u, y))
        pairs = [(of_u(u), of_y(y)) for u, y in records.pairs()]
        lag = peak_lag(pairs) or 0
        # The inverse of a Hammerstein channel reads many outputs at once, so scattered gaps have to be filled.
        scattered = self.structure == "hammerstein" and diagnosis.has_scattered_gaps(pairs, self.length)
        filled = [(u, np.nan_to_num(y)) for u, y in pairs] if scattered else pairs
        for _ in range(_FILLING_ROUNDS if scattered else 1):
            self.delay_ = best_delay(self.structure, filled, self.length, lag) if self.delay is None else self.delay
            matched, self._pairs_ = sides(self.structure, filled), filled
            if scattered:  # an input whose main response was filled in would only confirm the filling
                matched = [(x, z + 0 * np.roll(y, -lag)) for (x, z), (_, y) in zip(matched, pairs, strict=True)]
            h, g, messages = self._matched(matched, (of_y if self.structure == "wiener" else of_u).gain)
            model = Forward.fitted(Match(self.structure, h, g, self.delay_, of_u, of_y), pairs)
            if scattered:
                filled = [(u, np.where(np.isnan(y), it, y)) for (u, y), it in zip(pairs, model.outputs, strict=True)]
        if isinstance(model.rest, Curve):
            messages += diagnosis.turns_back(
                model.rest, np.concatenate([r[model.transient - 1 :] for r in model.inner])
            )
        errors = np.concatenate([error[model.transient - 1 :] for error in model.errors])
        unknowns = self.length + len(g.parameter_values())
        is_plain = self.correlation_ > _PLAIN and len(errors) > _SAMPLES_PER_UNKNOWN * unknowns
        agreement = self.correlation_ if is_plain else self.held_out_correlation_
        messages = diagnosis.weak_evidence(self.structure, agreement, errors, lag) or messages
        predicted = [np.where(np.arange(len(it)) < model.transient - 1, np.nan, it) for it in model.outputs]
        return (model, messages), of_y.inverse()(np.concatenate(predicted))

    def _matched(self, pairs: Pairs, gain: float) -> tuple[Array, Expansion, list[str]]:
        """h and g for pairs of the filter's signal and the kernel's, which was standardised with this gain."""
        first = first_lag(self.structure, self.delay_)
        z = canonical.matchable(pairs, first, self.length)
        if len(z) < (least := least_samples(self.length)):
            raise ValueError(
                f"{self!r} needs at least {least} samples whose {self.length} lags, at the delay "
                f"{self.delay_}, are all in the record, but got {len(z)}; give more data or a shorter filter"
            )
        features = Features(self._kernel(gain), z)
        folds = canonical.summed(pairs, first, self.length, features, _FOLDS)
        scatter = Scatter.of(folds, self.length)
        excited = scatter.whitener().shape[1]
        if not excited:
            raise ValueError("the filter's signal is constant wherever y is measured, so nothing can be learned")
        ridge = canonical.suitable_ridge(scatter)
        self.held_out_correlation_ = canonical.held_out_correlation(folds, self.length, max(ridge, _HELD_OUT_RIDGE))
        has_ridge = self.method == "l2" and self.constraint != "norm"
        self.regularisation_ = (self.regularisation or ridge) if has_ridge else 0.0
        self.iterations_ = 0
        if self.constraint == "norm":
            h, g = self._fixed_norm(pairs, first, features.kernel, argument(z))
        else:
            h, w = self._solved(scatter, self._basis(features, folds, z))
            self.correlation_ = canonical.correlation(scatter.products(h, w))
            g = features.curve(w, scatter.x_mean @ h - scatter.f_mean @ w)
        messages = diagnosis.poor_excitation(self.structure, excited, self.length, z)
        if self.correlation_ < _CLEARLY_WORSE * self.held_out_correlation_:
            messages.append(
                f"{self!r} reaches a correlation of {self.correlation_:.2f}, where the default settings reach "
                f"{self.held_out_correlation_:.2f}"
            )
        return h, g, messages

    def _basis(self, features: Features, folds: list[NormalEquations], z: Array) -> Array:
        """The directions among the features that the method allows."""
        if self.method == "ald":
            return np.linalg.qr(features(dictionary(features.kernel, argument(z), self.threshold, in_order=True)[0]))[0]
        if self.method == "pca":
            eigenvalues, vectors = np.linalg.eigh(sum(fold.gram[self.length :, self.length :] for fold in folds))
            return np.asarray(vectors[:, eigenvalues > 1e-10 * eigenvalues[-1]][:, -self.components :])
        return np.eye(len(features.centres))

    def _solved(self, scatter: Scatter, basis: Array) -> tuple[Array, Array]:
        scatter = scatter.projected(basis)
        if self.constraint == "coefficient":
            h, w = canonical.fixed_coefficient(scatter, self.regularisation_, self.fixed_lag)
        elif self.solver == "iterative":
            h, w, self.iterations_ = canonical.coupled_least_squares(scatter, self.regularisation_)
        else:
            h, w = canonical.canonical_pair(scatter, self.regularisation_)
        return h, basis @ w

    def _fixed_norm(self, pairs: Pairs, first: int, kernel: Kernel, centres: Array) -> tuple[Array, Expansion]:
        scatter = Scatter.of(canonical.summed(pairs, first, self.length, partial(kernel.columns, centres)), self.length)
        h, alpha = canonical.fixed_norm(scatter)
        self.correlation_ = canonical.correlation(scatter.products(h, alpha))
        offset = scatter.x_mean @ h - scatter.f_mean @ alpha
        return h, kernel.curve(centres, alpha, offset, (centres.min(), centres.max()))
