"""The error that a curve's form leaves, where a search chose that form from the same records.

The true curve is taken to be the fitted form plus a fine spline with the coefficients φ. The residual's scores
for φ, scaled to ζ ~ N(μ, I), have ‖ζ‖² near their number n if the form is right. With the prior μ ~ N(0, τ²·I)
and λ = τ²/(1 + τ²) estimated from ‖ζ‖², μ has the second moment λ²·ζ·ζᵀ + λ·I (empirical Bayes).
Leaving φ out moves the fitted parameters by H⁻¹·B·φ, with B the curvature between the two.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ...blocks import Curve, Envelope, Spline
from ...blocks.arrays import Array, is_complex
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter
from ..core.least_squares import null_space
from .covariance import Information
from .probes import Probed, curve_probe, outside_feedback

_KNOTS = 18
_MOST_COEFFICIENTS = 240
_ABSORBED = 1e-7


def with_fine_splines(model: Graph, parameters: Sequence[Parameter], met: Mapping[str, Array]) -> Probed:
    """The model with a probe beside each fitted curve. `met` has values of the input of each block to probe."""
    fitted = {parameter.path for parameter in parameters}
    paths = [path for path in outside_feedback(model) if path in fitted and path in met]
    paths = [path for path in paths if isinstance(model[path], Curve | Envelope)]
    room = _MOST_COEFFICIENTS // max(sum(1 + is_complex(met[path]) for path in paths), 1)
    count = int(np.clip(room - 2, 2, _KNOTS))
    probes = {path: curve_probe(met[path], count, complex if is_complex(met[path]) else float) for path in paths}
    return Probed(model, parameters, {path: probe for path, probe in probes.items() if probe is not None})


def has_spline(model: Graph) -> bool:
    """Whether a curve is a spline, which only ever approximates a real one."""
    return any(isinstance(getattr(block, "curve", block), Spline) for block in model.blocks.values())


def normalised_moves(model: Graph, probed: Probed, met: Mapping[str, Array]) -> Array:
    """A basis of the φ that leave each curve's value at 0 and its spread alone, as the normalisation does."""
    held = []
    for path, columns in probed.columns.items():
        x = np.append(met[path], 0)
        y, rows = model[path](x[:-1]), np.zeros((len(probed.parameters), len(x)), x.dtype)
        rows[columns] = probed.curve_gradients(path, x)
        origin, spread = rows[:, -1], rows[:, :-1] @ np.conj(y - y.mean())
        held += [origin.real, origin.imag, spread.real, spread.imag]
    added = [column for columns in probed.columns.values() for column in columns]
    return null_space(np.array([row[added] / (np.linalg.norm(row) or 1) for row in held]))


def form_errors(information: Information, added: Array, moves: Array, inverse: Array, may_be_exact: bool) -> Array:
    """A factor of the second moment of the errors of all unknowns. `added` marks φ, and `inverse` is H⁻¹."""
    curvature = information.curvature
    sizes = np.sqrt(np.einsum("ij,ij->j", moves, curvature[np.ix_(added, added)] @ moves))
    moves = moves / np.where(sizes > 1e-6 * sizes.max(initial=0.0), sizes, np.inf)
    errors = np.zeros((len(added), moves.shape[1]))
    errors[added], errors[~added] = moves, -inverse @ curvature[np.ix_(~added, added)] @ moves
    strengths, directions = np.linalg.eigh(errors.T @ curvature @ errors)
    errors = errors @ (directions[:, strengths > _ABSORBED] / np.sqrt(strengths[strengths > _ABSORBED]))
    variances, axes = np.linalg.eigh(errors.T @ information.scatter @ errors)
    noisy = variances > 1e-12 * variances.max(initial=0.0)
    errors, deviations = errors @ axes[:, noisy], np.sqrt(variances[noisy])
    scores = errors.T @ information.moment / deviations
    share = _share_of_misfit(scores, may_be_exact)
    return np.asarray(errors * deviations @ np.column_stack([share * scores, np.sqrt(share) * np.eye(len(scores))]))


def _share_of_misfit(scores: Array, may_be_exact: bool) -> float:
    """The likeliest λ, which is often 0; or its mean from a uniform prior, given which 1 − λ is a cut-off gamma."""
    from scipy.special import gammainc

    shape, rate = len(scores) / 2, max(float(scores @ scores) / 2, len(scores) / 8, 1e-3)
    if may_be_exact:
        return max(1 - shape / rate, 0.0)
    return float(1 - (shape + 1) / rate * gammainc(shape + 2, rate) / gammainc(shape + 1, rate))
