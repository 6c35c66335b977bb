"""Starts that come from a fitted model: simpler structures, and neighbours that no small step reaches."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from ...blocks import Affine, Curve, Offset, Polynomial
from ...blocks.arrays import Array
from ...graphs import series
from ..core.normalisation import Filter, scaled, signed_gain, static_gain
from ..core.regressors import regression
from .dealing import factors_of, product
from .linear import stable
from .orders import coefficients, delayed, filter_of, shape_of, truncated
from .starts import response
from .workbench import Candidate


def with_one_filter(lnl: Candidate, u: Array) -> Iterator[Candidate]:
    """The Hammerstein and the Wiener model that an L-N-L model is, if one of its filters is little but a gain."""
    front, curve, back, offset = lnl.graph.blocks.values()
    assert isinstance(front, Filter) and isinstance(curve, Curve) and isinstance(back, Filter)
    both, x = filter_of(*map(np.convolve, coefficients(front), coefficients(back))), response(front, u)
    first, second = (
        np.sign(signed_gain(block).real) * response(block, signal).std() / signal.std() or 1.0
        for block, signal in ((front, u), (back, curve(x) + 1e-9 * u))
    )
    static, linear = curve.transformed(Affine(first)), scaled(both, 1 / first)
    yield Candidate("hammerstein", series(static=static, linear=linear, output_offset=offset))
    static = curve.transformed(outer=Affine(second, offset.parameter_values()[0]))
    yield Candidate("wiener", series(linear=scaled(both, 1 / second), static=static))


def with_one_curve(nln: Candidate, u: Array) -> Iterator[Candidate]:
    """The Hammerstein and the Wiener model that an N-L-N model is, if one of its curves is nearly straight."""
    first, linear, last = nln.graph.blocks.values()
    assert isinstance(first, Curve) and isinstance(linear, Filter) and isinstance(last, Curve)
    x = response(linear, first(u))
    slope, level = regression(last(x), (x, 0, 1)).solve_with_ridge()
    yield Candidate(
        "hammerstein", series(static=first, linear=scaled(linear, slope or 1e-6), output_offset=Offset(level))
    )
    slope, level = regression(first(u), (u, 0, 1)).solve_with_ridge()
    inner = Affine(slope or 1e-6, level * static_gain(linear))
    states = {key: inner.inverse()(value) for key, value in nln.states.items()}  # a jump gives them no gradient
    yield Candidate("wiener", series(linear=linear, static=last.transformed(inner)), states)


def as_linear(cascade: Candidate) -> Candidate | None:
    """The linear model that a cascade is if all its curves are straight."""
    b, a, level = np.ones(1), np.ones(1), 0.0
    for block in cascade.graph.blocks.values():
        if isinstance(block, Filter):
            b, a = map(np.convolve, (b, a), coefficients(block))
            level *= static_gain(block)
        elif isinstance(block, Offset) or (isinstance(block, Polynomial) and block.degree == 1):
            b, level = b * (block(1.0) - block(0.0)), block(level)
        else:
            return None
    return Candidate("linear", series(linear=filter_of(b, a), output_offset=Offset(level)))


def variations(candidate: Candidate, filters: Mapping[str, Filter], modes: list[Array]) -> Iterator[Candidate]:
    """Neighbours that no small step reaches: a zero mirrored in the unit circle, or one more mode.

    Each of `modes` is a denominator, which enters together with a numerator that nearly cancels it.
    """
    for path, block in filters.items():
        b, a = coefficients(block)
        zeros = factors_of(b)
        for i, zero in enumerate(zeros):
            if 0.3 < abs(zero[-1]) ** (1 / (len(zero) - 1)) < 3.5 and len(zeros) <= 4:
                mirrored = b[block.delay] * product([*zeros[:i], zero[::-1], *zeros[i + 1 :]])
                mirrored *= np.sign(mirrored[0] * b[block.delay]) if abs(b.sum()) < 0.1 * np.abs(b).sum() else 1
                yield candidate.restarted(path, delayed(filter_of(mirrored, a), block.delay))
        for mode in modes:
            nearly = mode * 0.998 ** np.arange(len(mode))
            yield candidate.restarted(path, filter_of(np.convolve(b, nearly), np.convolve(a, mode)))


def other_forms(block: Filter, x: Array, tolerance: float) -> Iterator[Filter]:
    """Filters that do to x nearly what this one does: the smallest within `tolerance`, and for a large one an FIR.

    An input of narrow band lets a filter wander to a form from which single steps do not lead back.
    """
    delay, stop, poles = shape_of(block)
    size, x = stop - delay + poles, x[:2000] - x[:2000].mean()
    if size < 3 or len(x) < delay + 100 or not 0 < x.std() < np.inf:
        return
    y, first = response(block, x), max(delay - 3, 0)
    equations, columns = regression(y, (x, first, 9), (y, 1, 3)), np.eye(13)
    for small in range(1, min(size, 6)):
        fits = []
        for lead, order in itertools.product(range(6), range(max(small - 3, 0), min(small, 4))):
            part = equations.projected(columns[:, [*range(lead, lead + small - order), *range(9, 9 + order), 12]])
            fits.append(
                (part.cost(solution := part.solve_with_ridge()), lead, np.split(solution[:-1], [small - order]))
            )
        _, lead, (b, past) = min(fits, key=lambda fit: fit[0])
        form = filter_of(np.r_[np.zeros(first + lead), b], stable(np.r_[1, -past]))
        if np.var(response(form, x) - y) < 3 * tolerance * np.var(y):
            yield form
            break
    if poles and size > 12:
        yield truncated(block, 64, 0.03 * min(tolerance, 1))
