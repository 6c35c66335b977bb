"""Choose each envelope curve's family and size."""

import numpy as np

from ...blocks import Envelope, Polynomial, Spline
from ...blocks.arrays import Array
from ..core.criterion import EXACT
from ..core.least_squares import NormalEquations
from ..curves.bases import LinearCurve, roughness, spline_over, with_weights
from ..curves.knots import SAMPLES_PER_KNOT, thinned
from .candidate import Candidate
from .workbench import Workbench

_SIZES = {"polynomial": (1, 2, 3, 4, 5, 6, 8), "spline": (2, 3, 4, 6, 9, 13, 18, 25)}
_FIRST_DEGREE = 4


def _blank(family: str, size: int, r: Array) -> Envelope:
    curve = Polynomial(np.zeros(size + 1)) if family == "polynomial" else spline_over(thinned(r), size)
    return Envelope(with_weights(curve, curve.coefficients + 0j), float(r.max()) or 1.0)


def flat_envelope(x: Array) -> Envelope:
    """A curve that passes x as it is, with room to bend."""
    return Envelope(Polynomial(np.eye(1, _FIRST_DEGREE + 1, dtype=complex)[0]), float(np.abs(x).max()) or 1.0)


def envelope_like(form: Envelope, x: Array, y: Array) -> Envelope:
    """The curve of this form that takes x nearest to y."""
    assert isinstance(form.curve, LinearCurve)
    bends = roughness(form.curve)
    equations = NormalEquations(len(bends), complex)
    equations.add(form.run_partials(form.packed, (np.ascontiguousarray(x, complex),), len(bends))[0], y)
    return form.replace(curve=with_weights(form.curve, equations.solve(1e-6 * np.var(x) * bends)))


def revised_envelope(bench: Workbench, candidate: Candidate, path: str) -> Candidate:
    """The candidate with the curve at `path` that scores best: one that grows while that pays, or a likeness of it."""
    x = bench.inputs(candidate)[path]
    r, families = np.abs(x), candidate.rules.families(path) or _SIZES
    if not 0 < r.max() < np.inf:
        return candidate
    x = np.append(x[:: len(x) // 1500 | 1], x[np.argsort(r)[-20:]])
    forms = [_blank(family, size, r) for family in _SIZES if family in families for size in _SIZES[family]]
    forms = [form for form in forms if _size(form) < max(bench.count / SAMPLES_PER_KNOT, _FIRST_DEGREE + 2)]

    def refitted(start: Candidate, form: Envelope, iterations: int) -> Candidate:
        return bench.fit(start.changed({path: envelope_like(form, x, start.graph[path](x))}), iterations, 0.2)

    own = candidate.graph[path]
    best = candidate if any(type(form.curve) is type(own.curve) for form in forms) else refitted(candidate, forms[0], 6)
    flexible, widest = best, [form for form in forms if type(form.curve) is type(forms[-1].curve)]
    for form in (form for form in widest if _size(form) > _size(own) + 1 and best.error > EXACT):
        flexible = refitted(flexible, form, 3)
        if bench.best(best, flexible) is best:
            break
        best = flexible
    simpler = [refitted(flexible, form, 0) for form in forms if _size(form) < _size(flexible.graph[path])]
    return bench.best(best, bench.fit(bench.best(*simpler), 6, 0.1)) if simpler else best


def _size(envelope: Envelope) -> int:
    assert isinstance(envelope.curve, Polynomial | Spline)
    return len(envelope.curve.coefficients)
