"""The error that a curve's form leaves, where a search chose that form from the same records.

The true curve is taken to be the fitted form plus a fine spline with the coefficients φ. The residual's scores
for φ, scaled to ζ ~ N(μ, I), have ‖ζ‖² near their number n if the form is right. With the prior μ ~ N(0, τ²·I)
and λ = τ²/(1 + τ²) estimated from ‖ζ‖², μ has the second moment λ²·ζ·ζᵀ + λ·I (empirical Bayes).
Leaving φ out moves the fitted parameters by H⁻¹·B·φ, with B the curvature between the two.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import block_diag

from ...blocks import Curve, Envelope, Spline
from ...blocks.arrays import Array, is_complex
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter
from ..core.least_squares import null_space
from .covariance import Information
from .probes import Probed, curve_probe, outside_feedback

_KNOTS, _MOST_COEFFICIENTS = 18, 240
"""Of each fine spline, and of them all together, which bounds the cost for a model of many curves."""

_ABSORBED = 1e-7
"""A move of φ that the fitted parameters undo, but for this share of its energy, is no misfit."""


def with_fine_splines(model: Graph, parameters: Sequence[Parameter], inputs: Mapping[str, Array]) -> Probed:
    """The model with a probe beside each fitted curve. `inputs` has values of the input of each block to probe."""
    fitted = {parameter.path for parameter in parameters}
    paths = [path for path in outside_feedback(model) if path in fitted and path in inputs]
    paths = [path for path in paths if isinstance(model[path], Curve | Envelope)]
    room = _MOST_COEFFICIENTS // max(sum(1 + is_complex(inputs[path]) for path in paths), 1)
    count = int(np.clip(room - 2, 2, _KNOTS))
    probes = {path: curve_probe(inputs[path], count, complex if is_complex(inputs[path]) else float) for path in paths}
    return Probed(model, parameters, {path: probe for path, probe in probes.items() if probe is not None})


def _normalised_moves(model: Graph, probed: Probed, inputs: Mapping[str, Array]) -> Array:
    """A basis of the φ that leave each curve's value at 0 and its spread alone, as the normalisation does."""
    blocks = []
    for path in probed.columns:
        y, rows = model[path](inputs[path]), probed.curve_gradients(path, np.append(inputs[path], 0))
        origin, spread = rows[:, -1], rows[:, :-1] @ np.conj(y - y.mean())
        held = origin.real, origin.imag, spread.real, spread.imag
        blocks.append(null_space(np.array([row / (np.linalg.norm(row) or 1) for row in held])))
    return np.asarray(block_diag(*blocks))


def misfit_errors(
    model: Graph, probed: Probed, inputs: Mapping[str, Array], information: Information, inverse: Array
) -> Array:
    """A factor of the second moment of the errors of all unknowns, where `inverse` is H⁻¹ for those but φ."""
    curvature, moves = information.curvature, _normalised_moves(model, probed, inputs)
    added = np.isin(np.arange(len(curvature)), np.concatenate([*probed.columns.values()]))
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
    has_spline = any(isinstance(getattr(block, "curve", block), Spline) for block in model.blocks.values())
    share = _share_of_misfit(scores, may_be_exact=not has_spline)
    return np.asarray(errors * deviations @ np.column_stack([share * scores, np.sqrt(share) * np.eye(len(scores))]))


def _share_of_misfit(scores: Array, may_be_exact: bool) -> float:
    """The likeliest λ, which is often 0; or its mean from a uniform prior, given which 1 − λ is a cut-off gamma."""
    from scipy.special import gammainc

    shape, rate = len(scores) / 2, max(float(scores @ scores) / 2, len(scores) / 8, 1e-3)
    if may_be_exact:
        return max(1 - shape / rate, 0.0)
    return float(1 - (shape + 1) / rate * gammainc(shape + 2, rate) / gammainc(shape + 1, rate))
