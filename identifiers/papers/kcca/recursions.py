"""The per-sample equations of the three kernel RLS filters.

Each filter is least squares on features φ for which φ(a)ᵀφ(b) = κ(a, b), so its state is the weights w and the
inverse P of the features' Gram matrix. A sample enters, and leaves a window, by the same rank-one update.

- Over a window, Gaussian features are narrower Gaussians on an even lattice, of which 22 are non-zero at any point.
  They give κ to 10⁻⁹. At intervals the lattice, P and w are made afresh from the window, so nothing drifts.
- With a dictionary, φ = G⁻¹·κ(dictionary, ·), where G is the Cholesky factor of the dictionary's Gram matrix.
  The table holds G⁻ᵀ.
- A window can also hold the broken line of `knots.py`, whose knots move whenever P and w are made afresh.

Each call is compiled in full where it stands, so two like calls are one loop. Such a loop must not single out a turn
that is known to be its first, or LLVM peels that off, and compiles the body twice after all.
"""

import numpy as np

from ....blocks import Curve
from ....blocks.arrays import Array
from ....blocks.compiling import borrowed
from ....blocks.static.expansion import continuation, similarity
from ...online.excitation import MOVE, Rest, is_acting
from ...online.struct import Struct
from ...online.vectors import dot
from .features import Kernel
from .knots import KNOTS, broken_line, line_features, line_slope, move_knots
from .smoothing import likeliest_ridge

Filter = tuple[Array, Array, Array]
"""`Figures`; a table of the rows that are named below; and the window's (z, target) pairs."""

CAPACITY = 128

_COLUMNS = CAPACITY + 8
"""Rows that were a power of two apart would compete for the same lines of the processor's cache."""


class Figures(Struct):
    """A filter's settings and running figures."""

    degree: int  # 0 for the Gaussian kernel
    given_width: float
    relative_width: float  # in the window's standard deviations, if none is given
    given_ridge: float
    components: int
    threshold: float  # 0 unless there is a dictionary
    is_line: bool
    interval: int  # between two rebuilds
    origin: float
    width: float
    level: float  # the targets' mean
    low: float  # with `high`, the range of the samples
    high: float
    covers_from: float  # with `covers_to`, the range that the features can represent
    covers_to: float
    features: int
    seen: int
    next_rebuild: int
    features_of: float  # the z whose features the table holds
    rest: Rest


# The table's rows. P and G take `CAPACITY` each.
_WEIGHTS, _FEATURES, _GAIN, _CENTRES, _P = range(5)
_G = _P + CAPACITY

_SPACING, _SPAN, _MARGIN = 0.45, 22, 3
"""The lattice's step in kernel widths, the nodes that a point reaches, and the spare nodes at each end."""

_HEIGHT = float(np.sqrt(_SPACING / np.sqrt(np.pi / 2)))
_DECAY = float(np.exp(-2 * _SPACING**2))
_LEAST_RIDGE, _PCA_RIDGE = 1e-4, 1e-6
_WIDTHS_IN_RANGE, _WIDEST = 11, 0.75
"""A default kernel widens with the range, up to these deviations, or it would sag between the samples of a tail."""

_LEAST_KEPT = 200
"""A broken line's window drops its first samples only while it holds so many, and has room for so many."""

_LONGEST_SCAN = 2048
"""A longer window's range shrinks only when it is rebuilt, since a ramp would have it scanned at every sample."""


def window_filter(shape: Kernel, follows: bool, window: int, ridge: float | None, components: int = 0) -> Filter:
    """An empty filter over a window. If it `follows`, the kernel's width counts the window's standard deviations."""
    is_pure = components and (shape.degree or not follows)
    figures = Figures.new(
        degree=shape.degree,
        width=shape.width,
        relative_width=shape.width * follows,
        given_width=shape.width * (not follows),
        given_ridge=_PCA_RIDGE if is_pure else ridge or 0,
        components=components or CAPACITY,
        interval=max(window // 4, 16) if components else max(window, 600),
    )
    return figures, np.zeros((_G, _COLUMNS)), np.zeros((window, 2))


def line_filter(window: int) -> Filter:
    """An empty filter over a window, whose curve is a broken line."""
    figures, table, pairs = window_filter(Kernel(1.0), True, window, None)
    figures["is_line"], figures["interval"] = True, max(window // 2, 150)
    return figures, table, pairs


def dictionary_filter(shape: Kernel, threshold: float) -> Filter:
    """An empty filter with a dictionary."""
    figures = Figures.new(degree=shape.degree, width=shape.width, threshold=threshold)
    return figures, np.zeros((_G + CAPACITY, _COLUMNS)), np.zeros((0, 2))


def evaluate(state: Filter, z: float) -> float:
    """The curve at z, continued beyond the range of the samples as its block is."""
    f, table = borrowed(state[0])[0], borrowed(state[1])
    end, within, chords = (z, z, 0.0) if f.is_line else continuation(z, f.low, f.high)
    total: float = f.level
    share = 1 + chords  # of the curve at the end; the rest is of that within
    for _ in range(1 + (chords > 0) if f.features else 0):
        first, stop = _features(f, table, end)
        total += share * _fitted(table, first, stop)
        end, within, share = within, end, 1 - share
    return total


def slope_of_line(state: Filter, z: float) -> float:
    """The slope at z of a `line_filter`'s curve."""
    f, table = state[0][0], state[1]
    return line_slope(table[_CENTRES, :KNOTS], f.width, table[_WEIGHTS], z)


def learn(state: Filter, z: float, target: float) -> None:
    """Take in a sample. While z rests, a default window takes ever fewer, which would only push the curve out of it."""
    f, table, pairs = borrowed(state[0])[0], borrowed(state[1]), borrowed(state[2])
    if f.relative_width and not is_acting(f.rest, z, 1) and f.rest.samples & (f.rest.samples - 1):  # no power of 2
        return
    if f.is_line and f.next_rebuild <= f.seen and _LEAST_KEPT < f.seen < len(pairs) - _LEAST_KEPT:
        _drop_oldest(f, pairs)
    seen = f.seen
    f.low, f.high, f.seen = min(f.low, z) if seen else z, max(f.high, z) if seen else z, seen + 1
    is_full, oldest, its_target = seen >= len(pairs) > 0, 0.0, 0.0
    if len(pairs):
        slot = seen % len(pairs)
        oldest, its_target = pairs[slot, 0], pairs[slot, 1]
        pairs[slot, 0], pairs[slot, 1] = z, target
    sound = len(pairs) == 0 or (seen < f.next_rebuild and f.covers_from <= z <= f.covers_to)
    sign = 1.0  # the sample enters, and then the oldest leaves
    for _ in range(1 + is_full):
        if sound:
            first, stop = _features(f, table, z if sign > 0 else oldest)
            error = (target if sign > 0 else its_target) - f.level - _fitted(table, first, stop)
            spread = _spread(table, f.features, first, stop)
            if len(pairs) or not _admitted(f, table, z, spread, error):
                sound = _rank_one(table, f.features, spread, error, sign)
        sign = -sign
    if not sound and len(pairs):
        _rebuild(f, table, pairs[: seen + 1])
    elif is_full and len(pairs) <= _LONGEST_SCAN and not f.low < oldest < f.high:
        _measure_range(f, pairs)  # or the curve would sag to its level where the window no longer has samples


def _drop_oldest(f: Figures, pairs: Array) -> None:
    """Forget a third of a window that is still filling. Its first z came from a filter that has since improved."""
    dropped = f.seen // 3
    f.seen, f.next_rebuild = f.seen - dropped, 0
    for k in range(f.seen):
        pairs[k, 0], pairs[k, 1] = pairs[k + dropped, 0], pairs[k + dropped, 1]


def _features(f: Figures, table: Array, z: float) -> tuple[int, int]:
    """Put φ(z) in its row of the table, and return the span of the entries that count."""
    phi, v, degree, size = table[_FEATURES], (z - f.origin) / f.width, f.degree, f.features
    if f.threshold:
        if z != f.features_of:  # a sample is evaluated, and then learned
            for i in range(size):
                table[_GAIN, i] = similarity(degree, v, table[_CENTRES, i])
            _combine(table, _G, 0, size, _GAIN, _FEATURES, size)
            f.features_of = z
        return 0, size
    if f.is_line:
        line_features(table[_CENTRES, :size], f.width, z, phi)
        return 0, size
    if degree:
        phi[0] = 1.0
        for j in range(1, size):  # √(degree choose j)·vʲ
            phi[j] = phi[j - 1] * v * np.sqrt((size - j) / j)
        return 0, size
    first = min(max(int(v / _SPACING), 0), size - _SPAN)
    gap = v - _node(first)
    height, ratio = _HEIGHT * np.exp(-gap * gap), np.exp(_SPACING * (2 * gap - _SPACING))
    for j in range(first, first + _SPAN):  # each exp(−(v − node)²) follows from the last by two products
        phi[j], height, ratio = height, height * ratio, ratio * _DECAY
    return first, first + _SPAN


def _node(j: int | Array) -> float | Array:
    return (j - (_SPAN // 2 - 1)) * _SPACING


def _fitted(table: Array, first: int, stop: int) -> float:
    return float(dot(table[_WEIGHTS, first:stop], table[_FEATURES, first:stop]))


def _padded(size: int) -> int:
    """A row's length in whole vector registers. The matrices are 0 beyond their size."""
    return (size + 15) // 16 * 16


def _combine(table: Array, matrix: int, first: int, stop: int, weights: int, result: int, size: int) -> None:
    """Put in the row `result` the sum of a matrix's rows from `first` to `stop`, each times its entry of `weights`."""
    total = table[result]
    for j in range(_padded(size)):
        total[j] = 0.0
    for i in range(first, stop):
        row, weight = table[matrix + i], table[weights, i]
        for j in range(_padded(size)):
            total[j] += weight * row[j]


def _spread(table: Array, size: int, first: int, stop: int) -> float:
    """Put P·φ in the row of the gain, and return φᵀ·P·φ."""
    _combine(table, _P, first, stop, _FEATURES, _GAIN, size)
    return float(dot(table[_FEATURES, first:stop], table[_GAIN, first:stop]))


def _rank_one(table: Array, size: int, spread: float, error: float, sign: float) -> bool:
    """Add (`sign` = 1) or remove (−1) a sample of this `_spread`, unless that would lose too many digits."""
    denominator = 1.0 + sign * spread
    if not denominator > 1e-5:
        return False
    gain, scale = table[_GAIN], 1 / np.sqrt(denominator)
    for j in range(size):
        gain[j] *= scale
        table[_WEIGHTS, j] += sign * error * scale * gain[j]
    for i in range(size):
        row, weight = table[_P + i], sign * gain[i]
        for j in range(_padded(size)):
            row[j] -= weight * gain[j]
    return True


def _admitted(f: Figures, table: Array, z: float, spread: float, error: float) -> bool:
    """Add z to the dictionary, and update w, if its image lies beyond the threshold from the others' span."""
    v, size = (z - f.origin) / f.width, f.features
    distance = similarity(f.degree, v, v)
    for j in range(size):
        distance -= table[_FEATURES, j] ** 2
    if size == (f.degree + 1 if f.degree else CAPACITY) or not distance > f.threshold:
        return False
    root = np.sqrt(distance)
    for j in range(size):
        table[_G + j, size] = -dot(table[_G + j, :size], table[_FEATURES]) / root
        table[_P + size, j] = table[_P + j, size] = -table[_GAIN, j] / root
    table[_G + size, size], table[_P + size, size] = 1 / root, (1 + spread) / distance
    table[_CENTRES, size], table[_WEIGHTS, size], f.features = v, error / root, size + 1
    f.features_of = np.nan
    return True


def _rebuild(f: Figures, table: Array, pairs: Array) -> None:
    """Lay the features over the window, and solve for P and w directly."""
    _survey(f, pairs)
    size = f.features
    if f.is_line:
        move_knots(table[_CENTRES, :size], table[_WEIGHTS], pairs, f.low, f.high)
    gram, moment, energy = np.zeros((size, size)), np.zeros(size), 0.0
    for k in range(len(pairs)):
        first, stop = _features(f, table, pairs[k, 0])
        phi, target = table[_FEATURES, first:stop], pairs[k, 1] - f.level
        energy += target * target
        for i in range(len(phi)):
            row = gram[first + i, first:stop]
            moment[first + i] += phi[i] * target
            for j in range(len(phi)):
                row[j] += phi[i] * phi[j]
    eigenvalues, vectors, moments = _principal_axes(gram, moment)
    ridge = f.given_ridge or max(likeliest_ridge(eigenvalues, moments, energy, len(pairs))[0], _LEAST_RIDGE)
    _solve(table, eigenvalues, vectors, moments, ridge, f.components)
    f.next_rebuild = f.seen + min(f.seen, f.interval)


def _measure_range(f: Figures, pairs: Array) -> None:
    low, high = np.inf, -np.inf
    for k in range(len(pairs)):
        low, high = min(low, pairs[k, 0]), max(high, pairs[k, 0])
    f.low, f.high = low, high


def _survey(f: Figures, pairs: Array) -> None:
    """Set the range, the targets' level, the kernel's width and origin, and the number of features."""
    _measure_range(f, pairs)
    low, high, mean, level, variance = f.low, f.high, 0.0, 0.0, 0.0
    for k in range(len(pairs)):
        mean, level = mean + pairs[k, 0] / len(pairs), level + pairs[k, 1] / len(pairs)
    for k in range(len(pairs)):
        variance += (pairs[k, 0] - mean) ** 2 / len(pairs)
    width = f.given_width or f.relative_width * max(np.sqrt(variance), 1e-3, 1e-9 * abs(mean))
    if f.is_line:
        margin, f.features = width, KNOTS
    elif f.degree:
        margin, f.origin, f.features = high - low, mean, f.degree + 1
    else:
        width = max(width, 0.0 if f.given_width else min((high - low) / _WIDTHS_IN_RANGE, _WIDEST * np.sqrt(variance)))
        width = max(width, (high - low) / (_SPACING * (CAPACITY - _SPAN - 2 * _MARGIN)))
        margin = _MARGIN * _SPACING * width
        f.origin, f.features = low - margin, int((high - low) / (_SPACING * width)) + 2 * _MARGIN + _SPAN
    f.covers_from, f.covers_to = low - margin, high + margin
    f.width, f.level, f.rest.largest_tolerance = width, level, MOVE * np.sqrt(variance)


def _principal_axes(gram: Array, moment: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues, the eigenvectors in rows, and the moment along each."""
    eigenvalues, columns = np.linalg.eigh(gram)
    vectors, moments = columns.T, np.zeros(len(moment))
    for m in range(len(moment)):
        for j in range(len(moment)):
            moments[m] += vectors[m, j] * moment[j]
    return eigenvalues, vectors, moments


def _solve(table: Array, eigenvalues: Array, vectors: Array, moments: Array, ridge: float, components: int) -> None:
    """P = Σ v·vᵀ/(eigenvalue + ridge) over the leading components. Later updates keep w within their span."""
    size = len(eigenvalues)
    for i in range(size):
        table[_WEIGHTS, i] = 0.0
        for j in range(CAPACITY):
            table[_P + i, j] = 0.0
    for m in range(max(size - components, 0), size):
        vector, spread = vectors[m], max(eigenvalues[m], 1e-14 * eigenvalues[-1]) + ridge
        for i in range(size):
            row, weight = table[_P + i], vector[i] / spread
            table[_WEIGHTS, i] += weight * moments[m]
            for j in range(size):
                row[j] += weight * vector[j]


def expansion(state: Filter) -> Curve:
    """The filter's curve as a block."""
    f, table = state[0][0], state[1]
    shape, size, limits = Kernel(f.width, int(f.degree), f.origin), f.features, (f.low, f.high)
    weights = table[_WEIGHTS, :size]
    if not size:
        return shape.expansion(np.zeros(1), np.zeros(1), 0.0, limits)
    if f.is_line:
        return broken_line(table[_CENTRES, :size], f.width, weights, f.level)
    if f.threshold:
        sites, coefficients = table[_CENTRES, :size], table[_G:][:size, :size] @ weights
    elif shape.degree:
        sites = 2 * np.cos(np.linspace(np.pi, 0, size))
        steps = np.outer(np.sqrt(np.arange(size - 1, 0, -1) / np.arange(1, size)), sites)
        coefficients = np.linalg.solve(np.cumprod(np.vstack([np.ones(size), steps]), axis=0), weights)
    else:
        centres = shape.origin + shape.width * np.asarray(_node(np.arange(size)))
        return Kernel(shape.width / np.sqrt(2), 0, shape.origin).expansion(centres, _HEIGHT * weights, f.level, limits)
    return shape.expansion(shape.origin + shape.width * sites, coefficients, f.level, limits)
