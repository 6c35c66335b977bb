"""The inverse of a static curve or of an envelope curve, as a table that is refined until it is accurate."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...blocks import (
    Affine,
    Block,
    DeadZone,
    Envelope,
    PiecewiseLinear,
    Polynomial,
    Rapp,
    Rescaled,
    Saleh,
    Saturation,
    Spline,
    Tanh,
)
from ...blocks.arrays import Array, is_complex

Span = tuple[float, float]
ENVELOPES = (Envelope, Saleh, Rapp)

_GRID = 4001
"""The points at which a curve is searched for a turn. Every hundredth is a knot of the first table."""

_MARGIN = 100.0
"""The table goes on for up to this many times the range asked for, on each side."""

_SLOPES = (1e-4, 1e6)
"""In that margin it stops where the slope, relative to the mean slope, leaves these limits."""

_MOST_KNOTS: dict[type, int] = {Spline: 600, PiecewiseLinear: 5000}
"""A curve that needs a longer spline has kinks, and gets straight pieces. One that needs more of those is refused."""

_HARD_LIMIT = 1e9
"""The smoothness at which a `Rapp` block clips the amplitude."""


def own_span(curve: Any) -> Span | None:
    """The inputs over which a curve takes its shape, where its form tells them."""
    if isinstance(curve, Spline | PiecewiseLinear):
        return curve.knots[0], curve.knots[-1]
    if isinstance(curve, Polynomial) and curve.limits is not None:
        return curve.limits[0], curve.limits[1]
    if isinstance(curve, Polynomial):
        reach = 2 * np.abs(np.roots(np.polyder(curve.coefficients[::-1]))).max(initial=0.0) or 1.0
        return -reach, reach
    if isinstance(curve, Saturation):
        return curve.lower, curve.upper
    if isinstance(curve, DeadZone):
        return 2 * curve.lower - curve.upper - 1, 2 * curve.upper - curve.lower + 1
    if isinstance(curve, Tanh):
        return curve.centre - 3 * curve.width, curve.centre + 3 * curve.width
    if isinstance(curve, Rapp):
        return 0.0, curve.saturation / curve.gain
    if isinstance(curve, Saleh):
        return 0.0, 0.95 / np.sqrt(curve.beta_amplitude or 1.0)
    if isinstance(curve, Rescaled) and (inner := own_span(curve.curve)):
        low, high = np.sort(Affine(*curve.maps[:2].real).inverse()(np.array(inner)))
        return low, high
    if isinstance(curve, Envelope) and (isinstance(curve.curve, Spline | PiecewiseLinear) or curve.curve.real_only):
        return own_span(curve.curve)
    return None


@np.errstate(all="ignore")
def inverse_curve(name: str, curve: Any, span: Span, tolerance: float) -> dict[str, Block]:
    """The blocks that undo a curve whose inputs lie in `span`: a limiter where its outputs end, and a table."""
    envelope = isinstance(curve, ENVELOPES)
    low, high = (1e-9 * span[1], span[1]) if envelope else span
    if not low < high:
        raise ValueError(f"the input of curve {name!r} is constant, at {high:g}, over the range asked for; widen it")

    def height(x: Array) -> Array:
        return np.asarray(np.abs(curve(x)) if envelope else curve(x))

    margin = (high - low) * np.geomspace(1 / _GRID, _MARGIN, 1000)
    below = np.empty(0) if envelope else low - margin[::-1]
    x = np.concatenate([below, np.linspace(low, high, _GRID), high + margin])
    if is_complex(y := height(x)):
        raise ValueError(f"curve {name!r} is complex but no envelope curve, so it cannot be inverted; see Envelope")
    first, last = _branch(name, x, y, slice(len(below), len(below) + _GRID), envelope)
    ends = x[[first, last]]

    def entries(x: Array) -> tuple[Array, Array, Array]:
        """The table's inputs and values for these inputs of the curve, and the errors that they may have."""
        allowed = tolerance * (high - low + 100 * np.maximum(np.maximum(low - x, x - high), 0)) / 2
        return (height(x), x / curve(x), allowed / height(x)) if envelope else (height(x), x, allowed)

    if isinstance(curve, PiecewiseLinear | Saturation | DeadZone):
        corners = curve.knots if isinstance(curve, PiecewiseLinear) else np.empty(0)
        nodes = np.unique([*ends, *corners[(corners > ends[0]) & (corners < ends[1])]])
        table = _through(PiecewiseLinear, height(nodes), nodes)
    else:
        nodes = np.unique([*ends, *x[first:last:100][1:-1]])
        table = _refined(Spline, entries, nodes) or _refined(PiecewiseLinear, entries, nodes)
    if table is None:
        raise ValueError(f"the inverse of curve {name!r} is too rough to tabulate to {tolerance:g}; raise tolerance")
    lower, upper = sorted(y[[first, last]])
    if envelope:
        return {f"{name}_limit": Rapp(1.0, upper, _HARD_LIMIT), name: Envelope(table)}
    return (
        {name: table} if (first, last) == (0, len(x) - 1) else {f"{name}_limit": Saturation(lower, upper), name: table}
    )


def _branch(name: str, x: Array, y: Array, asked: slice, envelope: bool) -> tuple[int, int]:
    """The first and last points of the strictly monotonic stretch that includes those `asked` for."""
    rises = np.nan_to_num(np.diff(y), nan=0, posinf=0, neginf=0)
    directions = np.sign(rises) * (np.abs(rises) > 1e-15 * np.abs(y[1:]))
    bounds = np.concatenate([[0], np.flatnonzero(np.diff(directions)) + 1, [len(rises)]])
    overlaps = np.diff(np.clip(bounds, asked.start, asked.stop - 1)) * (directions[bounds[:-1]] != 0)
    best = int(np.argmax(overlaps * (bounds[:-1] == 0) if envelope else overlaps))
    around_origin = np.flatnonzero((x[bounds[:-1]] < 0) & (x[bounds[1:]] > 0) & (overlaps > 0))
    best = around_origin[0] if len(around_origin) else best
    first, last = int(bounds[best]), int(bounds[best + 1])
    if first > asked.start or last < asked.stop - 1 or not overlaps[best]:
        kind, shown = ("amplitudes", np.where(np.arange(len(x)), [x, y], 0)) if envelope else ("inputs", [x, y])
        start, stop = (
            (-np.inf if not (first or envelope) else shown[0][first]),
            np.inf if last == len(rises) else x[last],
        )
        remedy = f"It has one from {start:.4g} to {stop:.4g}"
        if np.isfinite(start + stop):
            remedy += f", where its output goes from {shown[1][first]:.4g} to {y[last]:.4g}"
        raise ValueError(
            f"curve {name!r} has no inverse over the {kind} from {shown[0][asked.start]:.4g} to "
            f"{x[asked.stop - 1]:.4g}, where it turns back, is flat or is undefined. "
            + (f"{remedy}; keep within that with over=" if overlaps[best] else "It has none in any part of them")
        )
    mean_slope = abs(y[asked][-1] - y[asked][0]) / np.ptp(x[asked])
    slopes = np.abs(rises) / np.diff(x) / mean_slope
    extreme = np.flatnonzero((slopes < _SLOPES[0]) | (slopes > _SLOPES[1]))
    # The interval in which the curve turns is left out, unless it was asked for.
    first = min(max(first + 2 * (first > 0), extreme[extreme < asked.start].max(initial=-2) + 2), asked.start)
    last = min(last - 2 * (last < len(rises)), extreme[extreme >= asked.stop - 1].min(initial=len(x)) - 1)
    return first, max(last, asked.stop - 1)


def _through(kind: type, keys: Array, values: Array) -> Any:
    order = 1 if keys[-1] > keys[0] else -1
    return (Spline.through if kind is Spline else PiecewiseLinear)(keys[::order], values[::order])


def _refined(kind: type, entries: Callable[[Array], tuple[Array, Array, Array]], nodes: Array) -> Any:
    """A table of this kind, whose intervals are halved until it is accurate within each; None if that fails."""
    while len(nodes) <= _MOST_KNOTS[kind]:
        keys, values, _ = entries(nodes)
        if not (np.diff(keys) * (keys[-1] - keys[0]) > 0).all():
            break
        table = _through(kind, keys, values)
        probes = nodes[:-1] + np.outer([0.25, 0.5, 0.75], np.diff(nodes))
        keys, values, allowed = entries(probes)
        # Where the curve is nearly flat, the rounding of its output limits what any inverse can tell.
        blur = 1e-14 * np.abs(keys) * np.abs((values[2] - values[0]) / (keys[2] - keys[0]))
        found = Envelope(table)(keys) / keys if is_complex(values) else table(keys)
        excess = (np.abs(found - values) / (allowed + blur)).max(axis=0)
        if not (excess > 1).any():
            return table
        finer = np.union1d(nodes, probes[1, excess > max(1, excess.max() / 100)])
        if len(finer) == len(nodes):
            break
        nodes = finer
    return None
