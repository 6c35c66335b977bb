"""Choose each curve's family and size: fit a spline, and see which simpler curves it resembles."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from ...blocks import (
    Affine,
    Curve,
    DeadZone,
    Envelope,
    Exponential,
    PiecewiseLinear,
    Polynomial,
    Saturation,
    Spline,
    Tanh,
)
from ...blocks.arrays import Array
from ..core.criterion import EXACT
from ..curves.bases import CUBIC, MARGIN, basis, polynomial_over
from ..curves.knots import FIRST_INTERVALS, INTERVALS, SAMPLES_PER_KNOT, spline_like, thinned
from .candidate import Candidate, curves_of
from .tracing import traced
from .workbench import Workbench

FAMILIES = {
    "polynomial": Polynomial,
    "tanh": Tanh,
    "exponential": Exponential,
    "saturation": Saturation,
    "dead_zone": DeadZone,
    "piecewise": PiecewiseLinear,
    "spline": Spline,
}

_HIGHEST_DEGREE = 7
_BINS, _CORNERS = 96, 36

_ROUGH = 13
"""A spline that needs more knots than this may be rounding a jump."""

_KINKS_MAY_GAIN = 0.2
"""In log(error), what true kinks may gain on a spline that rounds them."""

_WORTH_MORE_KNOTS = 1.3
"""A spline with more than this many times a simple curve's error will not catch up on more knots."""

_RECOGNISABLE = 0.02
"""The share of a piecewise-linear curve's variance that a saturation or a dead zone may miss, and still be tried."""

_FAR = 10
"""In ranges of its input, where a kink goes that the records do not show."""

_FREE_FORM = 0.05
"""What a spline or a high degree must gain on a coloured residual, where it can also absorb the errors of other
blocks. A simple curve extrapolates better."""

_HUGE = 1e12


def covering(curve: Curve | Envelope, x: Array) -> Curve | Envelope:
    """The curve with its limits or end knots moved to where x now reaches."""
    if isinstance(curve, Envelope):
        return curve.replace(reach=float(np.abs(x).max()) or None)
    if isinstance(curve, Polynomial) and curve.limits is not None:
        return curve.replace(limits=polynomial_over(x, curve.degree).limits)
    if isinstance(curve, Exponential):  # as a cubic does, it holds to 1.5 times the range
        return curve.replace(limit=float(np.max(curve.rate * x) + min(MARGIN * np.ptp(curve.rate * x), 1)))
    if isinstance(curve, PiecewiseLinear):
        inner = curve.knots[1:-1]
        knots = np.concatenate([[x.min()], inner[(inner > x.min()) & (inner < x.max())], [x.max()]])
        return PiecewiseLinear(knots, curve(knots)) if knots[-1] > knots[0] else curve
    return curve


def without_idle_kinks(bench: Workbench, candidate: Candidate) -> Candidate:
    """The candidate with each kink of a saturation or a dead zone far away, unless the records show that it is there.

    A sensor that clips on one side would otherwise get a second limit, just where the records happen to end.
    """
    for path, curve in curves_of(candidate.graph).items():
        if isinstance(curve, Saturation | DeadZone) and path not in candidate.rules.kept_forms:
            x = bench.inputs(candidate)[path]
            lower, upper = min(curve.lower, x.min()) - _FAR * np.ptp(x), max(curve.upper, x.max()) + _FAR * np.ptp(x)
            for side in {"lower": lower}, {"upper": upper}:
                other = bench.fit(candidate.changed({path: candidate.graph[path].replace(**side)}), 0)
                candidate = other if other.behind(candidate) < bench.criterion.parameter_cost else candidate
    return candidate


class Likeness(NamedTuple):
    """A simple curve, and its mean squared distance from a spline, over the spline's variance."""

    curve: Curve
    distance: float


class _Outline:
    """A spline on a histogram of its input, in coordinates where distance is the mean squared difference.

    Other curves are compared after they are projected onto the spline's basis, since it cannot show their kinks.
    """

    def __init__(self, spline: Spline | PiecewiseLinear, x: Array) -> None:
        self.samples = x = thinned(x, 4000)
        bins = np.minimum((x - x.min()) * (_BINS / (np.ptp(x) or 1)), _BINS - 1).astype(int)
        counts = np.bincount(bins)
        self.x = np.bincount(bins, x)[counts > 0] / counts[counts > 0]
        self._weights = counts[counts > 0] / len(x)
        self._values = spline(self.x)
        rows = basis(spline, self.x)
        vectors, sizes, _ = np.linalg.svd((self._centred(rows) * np.sqrt(self._weights)).T, full_matrices=False)
        self._projection = vectors[:, sizes > 1e-7 * sizes[0]] * np.sqrt(self._weights)[:, np.newaxis]
        self._target = self._centred(self._values) @ self._projection
        shares = np.linspace(0.02, 0.98, _CORNERS)
        quantiles = np.quantile(x, shares)
        self.corners = (2 * quantiles + np.linspace(quantiles[0], quantiles[-1], _CORNERS)) / 3
        self.corners += np.arange(_CORNERS) * 1e-6 * (np.ptp(x) or 1)

    def _centred(self, rows: Array) -> Array:
        return np.asarray(rows - (rows @ self._weights)[..., np.newaxis])

    def closest(self, options: Array) -> tuple[int, Array, float, float]:
        """Of options, each some rows of functions on `x`, the best: its index, weights, offset and distance."""
        seen = self._centred(options) @ self._projection
        gram, moment = seen @ seen.swapaxes(1, 2), seen @ self._target
        ridge = (1e-11 * gram + 1e-30) * np.eye(options.shape[1])
        weights = np.linalg.solve(gram + ridge, moment[..., np.newaxis])[..., 0]
        explained = (weights * moment).sum(axis=1) / (self._target @ self._target or 1)
        best = int(np.argmax(explained))
        offset = (self._values - weights[best] @ options[best]) @ self._weights
        return best, weights[best], offset, max(1 - explained[best], 0)

    def polynomials(self) -> Iterator[Likeness]:
        for degree in range(1, min(_HIGHEST_DEGREE, max(len(self._target) - 1, 1)) + 1):
            _, weights, offset, distance = self.closest(self.x ** np.arange(1, degree + 1)[np.newaxis, :, np.newaxis])
            yield Likeness(polynomial_over(self.samples, degree).replace(coefficients=[offset, *weights]), distance)

    def tanh(self) -> Likeness:
        centre, width = self.x @ self._weights, np.sqrt(self._centred(self.x) ** 2 @ self._weights) or 1
        grid = np.linspace(-1, 1, 9)
        for reach in (2.0, 0.5, 0.12):
            centres, widths = (
                side.ravel() for side in np.meshgrid(centre + width * reach * grid, width * 3 ** (reach * grid))
            )
            best, weights, offset, distance = self.closest(
                np.tanh((self.x - centres[:, None, None]) / widths[:, None, None])
            )
            centre, width = centres[best], widths[best]
        return Likeness(Tanh(weights[0], width, centre, offset), distance)

    def exponential(self) -> Likeness:
        centre = self.x @ self._weights
        width = (
            max(float(np.ptp(self.x)), abs(float(centre)) / 16) or 1
        )  # far from the origin, a steeper one would overflow
        rates = np.outer([1, -1], np.geomspace(1, 16, 25)).ravel() / width
        best, (gain,), offset, distance = self.closest(np.exp(rates[:, None, None] * (self.x - centre)))
        return Likeness(Exponential(gain, rates[best], offset).transformed(Affine(1.0, -centre)), distance)

    def clipped(self, corners: Array) -> Iterator[Likeness]:
        """The best saturation and the best dead zone between two of the corners."""
        lower, upper = (corners[side] for side in np.triu_indices(len(corners), 1))
        clipped = np.clip(self.x, lower[:, None, None], upper[:, None, None])
        for family, options in ((Saturation, clipped), (DeadZone, self.x - clipped)):
            best, weights, offset, distance = self.closest(options)
            yield Likeness(family(lower[best], upper[best], weights[0], offset), distance)

    def kinked(self) -> Iterator[Likeness]:
        yield from self.clipped(self.corners)
        yield self._piecewise(self.corners[:, np.newaxis])
        yield (two := self._piecewise(self.corners[np.column_stack(np.triu_indices(_CORNERS, 1))[::2]]))
        assert isinstance(two.curve, PiecewiseLinear)
        kept = two.curve.knots[1:-1]
        yield self._piecewise(np.sort([[*kept, corner] for corner in self.corners if corner not in kept]))

    def _piecewise(self, corners: Array) -> Likeness:
        """The best of the curves with kinks at each row of `corners`."""
        margin = 1e-3 * (np.ptp(self.samples) or 1)
        starts = np.column_stack([np.full(len(corners), self.samples.min() - margin), corners])
        best, weights, offset, distance = self.closest(np.maximum(self.x - starts[..., np.newaxis], 0))
        knots = np.append(starts[best], self.samples.max() + margin)
        return Likeness(
            PiecewiseLinear(knots, offset + weights @ np.maximum(knots - starts[best, :, None], 0)), distance
        )


def likenesses(spline: Spline, x: Array, families: Collection[str]) -> list[Likeness]:
    """The simple curves of these families that are nearest the spline where x lies."""
    outline = _Outline(spline, x)
    found = [*outline.polynomials(), outline.tanh(), outline.exponential(), *outline.kinked()]
    return [likeness for likeness in found if _is_among(likeness.curve, families)]


def _form(curve: Curve) -> tuple[type, int]:
    """The family, and the number of parameters that the search moves."""
    return type(curve), len(curve.parameter_values()) - 2 * isinstance(curve, PiecewiseLinear)


def _flexible(bench: Workbench, candidate: Candidate, path: str, x: Array) -> Candidate:
    """The candidate with a spline at `path`, on fresh knots, and with more of them for as long as that pays."""
    curve = candidate.graph[path]
    intervals = len(curve.knots) - 1 if isinstance(curve, Spline) else FIRST_INTERVALS
    best = bench.fit(candidate.changed({path: spline_like(curve, x, intervals)}), 10, 0.2)
    finer = [count for count in INTERVALS if intervals < count < bench.count / SAMPLES_PER_KNOT]
    while (
        finer and best.error > EXACT and (best.error < _WORTH_MORE_KNOTS * candidate.error or isinstance(curve, Spline))
    ):
        if not _is_usable(x := bench.inputs(best)[path]):
            break
        trial = bench.fit(best.changed({path: spline_like(best.graph[path], x, finer.pop(0))}), 10, 0.2)
        if bench.score(trial) >= bench.score(best) and finer[2:]:  # steps and ripples show only on many knots
            trial = bench.fit(best.changed({path: spline_like(best.graph[path], x, finer[-2])}), 1)
            finer = finer[-1:]
        if bench.score(trial) >= bench.score(best):
            break
        best = trial
    return best


def _is_among(curve: Curve | Envelope, families: Collection[str]) -> bool:
    return any(type(getattr(curve, "curve", curve)) is FAMILIES[name] for name in families)


def conforms(candidate: Candidate) -> bool:
    """Whether the candidate's curves are of the families that its rules ask for."""
    curves = curves_of(candidate.graph).items()
    return all(_is_among(curve, candidate.rules.families(path) or FAMILIES) for path, curve in curves)


def revised_curve(bench: Workbench, candidate: Candidate, path: str) -> Candidate:
    """The candidate with the curve at `path` that scores best among the families."""
    x, families = bench.inputs(candidate)[path], candidate.rules.families(path) or FAMILIES
    if not _is_usable(x):
        return candidate
    flexible = _flexible(bench, candidate, path, x)
    spline, x = flexible.graph[path], bench.inputs(flexible)[path]
    if not np.isfinite(flexible.error) or not _is_usable(x) or not _is_usable(spline(x)):
        return candidate
    fits = [c for c in (candidate, flexible) if _is_among(c.graph[path], families)]
    energy = np.mean([whitener.weight**2 for whitener in candidate.noise] or 1.0)
    if bench.weights is not None and len(bench.weights[0]) == 1:  # compare curves where the samples count
        weights = np.concatenate(bench.weights, axis=1)[0, bench.counted] ** 2
        seen = x[np.searchsorted(np.cumsum(weights), np.linspace(0, weights.sum(), len(x), endpoint=False))]
        energy *= (
            weights.mean()
            * np.nanvar(bench.joined.y - bench.residuals(flexible))
            * spline(seen).var()
            / spline(x).var()
        )
        x = np.append(seen, [x.min(), x.max()])

    def promise(likeness: Likeness) -> float:
        size = flexible.size - _form(spline)[1] + _form(likeness.curve)[1]
        return bench.score(flexible._replace(error=flexible.error + 0.5 * energy * likeness.distance, size=size))

    smaller = [count for count in INTERVALS if count < len(spline.knots) - 1][-3:] * ("spline" in families)
    options = likenesses(spline, x, families) + [_coarser(spline, x, count) for count in smaller]
    options = [option for option in options if _form(option.curve) != _form(candidate.graph[path]) or not fits]
    for option in sorted(options, key=promise)[:3]:
        leader = bench.best(*fits or [flexible])
        leeway = 0.0  # a kinked curve can beat the spline that it resembles, and the more so the better that fits
        if not isinstance(option.curve, Polynomial | Spline):
            leeway = 2 * bench.criterion.parameter_cost
            leeway = max(leeway, _KINKS_MAY_GAIN) if isinstance(leader.graph[path], Spline) else leeway
        if fits and promise(option) > bench.score(bench.best(flexible, leader)) + leeway:
            continue
        fits.append(bench.fit(flexible.changed({path: option.curve}), 12, 0.1))
    if "piecewise" in families and len(spline.knots) > _ROUGH and (stepped := traced(bench, flexible, path, x)):
        fits.append(stepped)
    surcharge = _FREE_FORM * (1 - 1 / bench.inflation)
    best = min(fits or [flexible], key=lambda fit: bench.score(fit) + surcharge * _is_free_form(fit.graph[path]))
    return _recognised(bench, best, path, families)


def _is_free_form(curve: Curve) -> bool:
    return isinstance(curve, Spline) or (isinstance(curve, Polynomial) and curve.degree > CUBIC)


def _recognised(bench: Workbench, candidate: Candidate, path: str, families: Collection[str]) -> Candidate:
    """The candidate with a saturation or a dead zone, if that is what its piecewise-linear curve has become."""
    curve = candidate.graph[path]
    if not isinstance(curve, PiecewiseLinear) or len(curve.knots[1:-1]) < 2 or len(families) == 1:
        return candidate
    outline = _Outline(curve, np.linspace(curve.knots[0], curve.knots[-1], 500))
    nearest = min(outline.clipped(curve.knots[1:-1]), key=lambda likeness: likeness.distance)
    if nearest.distance > _RECOGNISABLE:
        return candidate
    return bench.best(bench.fit(candidate.changed({path: nearest.curve}), 8, 0.1), candidate)


def _is_usable(x: Array) -> bool:
    """Whether a signal varies, on a scale whose powers are numbers. That of an idle path may drift anywhere."""
    return bool(max(np.abs(x).max(), 1) / _HUGE < np.ptp(x) < _HUGE)


def _coarser(spline: Spline, x: Array, intervals: int) -> Likeness:
    curve, points = spline_like(spline, x, intervals), thinned(x)
    values = spline(points)
    return Likeness(curve, float(np.mean((curve(points) - values) ** 2) / (values.var() or 1)))
