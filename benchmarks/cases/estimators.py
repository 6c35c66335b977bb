"""Identifiers, each beside plain NumPy, SciPy or Python that estimates the same model from the same record."""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import kcca
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import Legendre, Polynomial
from scipy import linalg, optimize, stats
from scipy.signal import lfilter

from blocktap import blocks as bt
from blocktap import identifiers as it
from blocktap.graphs import feedback, wiener

from .systems import RESONATOR, resonator_loop

PROBE = np.random.default_rng(1).uniform(-0.8, 0.8, 600)


class Estimator(NamedTuple):
    """An identifier, the `plant` that it learns, and `plain(u, y)`, which returns a function like `predict`.

    The plain code runs on at most `stretch` samples. On `PROBE`, the two agree to within `tolerance` of the output's
    spread: where that is not tiny, the algorithms differ. `reading` takes the place of `predict`. An identifier
    that `does_more` finds something that the plain code is told, or leaves out.
    """

    name: str
    identifier: Any
    plant: Callable
    plain: Callable
    stretch: int | None = None
    tolerance: float = 0.1
    reading: Callable | None = None
    inputs: Callable | None = None
    does_more: bool = False
    has_real_plain_code: bool = False

    @property
    def real_only(self):
        return self.has_real_plain_code or not getattr(self.identifier, "accepts_complex", False)


def lagged(u, length):
    return sliding_window_view(np.concatenate([np.zeros(length - 1), u]), length)[:, ::-1]


def regress(rows, y):
    return np.linalg.lstsq(rows, y)[0]


def bend(x):
    return x + 0.4 * x**2


def channel(u):
    return lfilter([1, 0.5, -0.3], 1, u)


def resonator(u):
    return lfilter(RESONATOR.b, RESONATOR.a, u)


def wiener_plant(u):
    return np.tanh(channel(u))


def lms(u, y, length, step, regularisation=None):
    w = np.zeros(length, u.dtype)
    for x, target in zip(lagged(u, length), y, strict=True):
        size = 1 if regularisation is None else regularisation + np.vdot(x, x).real
        w += step * (target - w @ x) / size * x.conj()
    return partial(lfilter, w, 1)


def rls_step(P, slopes):
    spread = P @ slopes.conj()
    gain = spread / (1 + (slopes @ spread).real)
    P -= np.outer(gain, spread.conj())
    return gain


def rls(u, y):
    w, P = np.zeros(48, u.dtype), 10 * np.eye(48, dtype=u.dtype)
    for x, target in zip(lagged(u, 48), y, strict=True):
        w += rls_step(P, x) * (target - w @ x)
    return partial(lfilter, w, 1)


def wilcoxon(u, y):
    w, errors = np.zeros(32), np.zeros(128)
    for k, (x, target) in enumerate(zip(lagged(u, 32), y, strict=True)):
        errors[k % 128] = error = target - w @ x
        w += 0.002 * 12**0.5 * np.sign(np.count_nonzero(errors <= error) / 129 - 0.5) * x
    return partial(lfilter, w, 1)


def gradient_wiener(u, y):
    b, c, powers = np.eye(8)[0], np.eye(6)[1], np.arange(6)
    for x, target in zip(lagged(u, 8), y, strict=True):
        X = (b @ x) ** powers
        error, slope = target - c @ X, (powers * c)[1:] @ X[:-1]
        b += 0.1 * error * np.sign(slope) / (1 + x @ x) * x
        c += 0.1 * error / (X @ X) * X
    return lambda u: Polynomial(c)(lfilter(b, 1, u))


def recursive_gauss_newton(u, y):
    theta, P = np.eye(22, dtype=u.dtype)[0], 0.1 * np.eye(22, dtype=u.dtype)
    for x, target in zip(lagged(u, 20), y, strict=True):
        v, (offset, square) = theta[:20] @ x, theta[20:]
        theta += rls_step(P, np.append((1 + 2 * square * v) * x, [1, v * v])) * (target - offset - v - square * v * v)
    return lambda u: Polynomial([theta[20], 1, theta[21]])(lfilter(theta[:20], 1, u))


def kernel_rls(kind, u, y):
    curve = kind()
    for z, target in zip(u, y, strict=True):
        curve.learn(z, kcca.kernel(curve.centres, z), target)
    return lambda x: kcca.kernel(x[:, np.newaxis], curve.centres) @ curve.alpha


def running_means(u, y):
    counts, sums = [0] * 64, [0.0] * 64
    for x, target in zip(u.tolist(), y.tolist(), strict=True):
        cell = min(max(int(32 * (x + 1)), 0), 63)
        counts[cell] += 1
        sums[cell] += target
    return lambda x: np.interp(x, (np.arange(64) + 0.5) / 32 - 1, np.divide(sums, counts))


def arx(u, y, poles, length):
    rows = np.column_stack([lagged(u, length), -lagged(y, poles + 1)[:, 1:], np.ones(len(u))])
    solution = regress(rows[length:], y[length:])
    return partial(lfilter, solution[:length], np.append(1, solution[length:-1]))


def rank_regression(u, y):
    rows = lagged(u, 16).copy()

    def dispersion(h):
        errors = y - rows @ h
        scores = stats.rankdata(errors) / (len(y) + 1) - 0.5
        return scores @ errors / len(y), -scores @ rows / len(y)

    return partial(lfilter, optimize.minimize(dispersion, regress(rows, y), jac=True).x, 1)


def output_error(model, start):
    """Fit model(parameters, u) by `scipy.optimize.least_squares`, from `start`."""

    def plain(u, y):
        first = np.array(start, y.dtype).view(float)
        found = optimize.least_squares(lambda p: (model(p.view(y.dtype), u) - y).view(float), first, method="lm")
        return partial(model, found.x.view(y.dtype))

    return plain


def loop_model(p, u):
    return np.array([*resonator_loop(lambda y: p[0] * y + p[1] * y * y * y)(u.tolist())])


def svd_wiener(u, y):
    x = lagged(u, 3)
    terms = [term for degree in range(4) for term in combinations_with_replacement(range(3), degree)]
    weights = regress(np.column_stack([x[:, term].prod(axis=1) for term in terms]), y)
    matrix = np.column_stack([weights[1:4], weights[4:7] * [1, 0.5, 0.5]])
    b = np.linalg.svd(matrix)[0][:, 0]
    return lambda new, curve=Polynomial.fit(x @ b, y, 3): curve(lfilter(b, 1, new))  # noqa: B008


def nadaraya_watson(x, y):
    grid = np.linspace(x.min(), x.max(), 100)
    weights = (np.exp(-0.5 * ((x - point) / 0.03) ** 2) for point in grid)
    return partial(np.interp, xp=grid, fp=[w @ y / w.sum() for w in weights])


def kernel_hammerstein(u, y):
    curve = nadaraya_watson(u, y)
    solution = regress(np.column_stack([lagged(curve(u), 3), np.ones(len(u))]), y)
    return lambda new: lfilter(solution[:3], 1, curve(new)) + solution[3]


def kernel_wiener(u, y):
    b = regress(lagged(u, 3), y)
    curve = nadaraya_watson(lfilter(b, 1, u), y)
    return lambda new: curve(lfilter(b, 1, new))


def canonical_filter(u, y):
    """The leading pair of canonical directions, between the lags of u and Gaussian features of y."""
    features = kcca.kernel(y[:, np.newaxis], np.linspace(y.min(), y.max(), 20))
    covariance = np.cov(np.column_stack([lagged(u, kcca.LENGTH), features]), rowvar=False)
    x, z = slice(kcca.LENGTH), slice(kcca.LENGTH, None)
    explained = covariance[x, z] @ np.linalg.solve(covariance[z, z] + 1e-9 * np.eye(20), covariance[z, x])
    return filtering(linalg.eigh(explained, covariance[x, x])[1][:, -1])


def filtering(h):
    """The filter at the scale and sign of the true one."""
    return partial(lfilter, h * (h @ kcca.CHANNEL) / (h @ h), 1)


def cosine_density(x, _):
    low, span = x.min(), np.ptp(x)
    weights = [np.cos(i * np.pi / span * (x - low)).mean() * (2 - (i == 0)) / span for i in range(12)]
    return lambda new: np.cos(np.pi / span * np.outer(new - low, range(12))) @ weights


def triangular(random, samples):
    return random.triangular(-1, 0, 1, samples)


def then_binary(random, samples):
    return np.append(random.uniform(-1, 1, samples - samples // 4), random.choice([-0.7, 1], samples // 4))


def lnl_model(p, u):
    return lfilter([1, p[0]], 1, Polynomial(p[2:])(lfilter([1, p[1]], 1, u)))


def nln_model(p, u):
    return Polynomial(p[3:])(lfilter([1, *p[:2]], 1, u + p[2] * u * u))


def case(identifier, detail, *rest, **more):
    return Estimator(f"`{type(identifier).__name__}`{detail and ', ' + detail}", identifier, *rest, **more)


def searching(*arguments, **more):
    return case(*arguments, does_more=True, **more)


def of_kcca(identifier, plain, stretch):
    def plant(u):
        return np.tanh(lfilter(kcca.CHANNEL, 1, u))

    return searching(
        identifier,
        "length 17",
        plant,
        plain,
        stretch,
        reading=lambda fit: filtering(fit.coefficients_),
        has_real_plain_code=True,
    )


EXACT, LOOP = 1e-6, 4000
_START = wiener(bt.IIR([0, 0.3, 0], [1, -1, 0.4]), bt.Polynomial([0, 1, 0]))
_LINEAR_FIT = output_error(lambda p, u: lfilter([0, *p[:2]], [1, *p[2:]], u), [0.3, 0, -1, 0.4])
_WIENER_FIT = output_error(
    lambda p, u: Polynomial([p[4], 1, p[5]])(lfilter([0, *p[:2]], [1, *p[2:4]], u)), [0.3, 0, -1, 0.4, 0, 0]
)

ESTIMATORS = [
    case(it.LMS(64, 0.005), "length 64", channel, partial(lms, length=64, step=0.005), LOOP, EXACT),
    case(
        it.NLMS(1000, 0.5, 0.1),
        "length 1000",
        channel,
        partial(lms, length=1000, step=0.5, regularisation=0.1),
        LOOP,
        EXACT,
    ),
    case(it.RLS(48, 1.0, 0.1), "length 48", channel, rls, LOOP, EXACT),
    case(it.Wilcoxon(32), "length 32", channel, wilcoxon, LOOP),
    case(it.LyapunovWiener(8, 5), "length 8, degree 5", wiener_plant, gradient_wiener, LOOP),
    case(
        it.RecursiveOutputError(wiener(bt.FIR(np.eye(20)[0]), bt.Polynomial([0, 1, 0]))),
        "23 parameters",
        lambda u: bend(channel(u)),
        recursive_gauss_newton,
        LOOP,
    ),
    case(it.SlidingWindowKRLS(kcca.WINDOW, width=kcca.WIDTH), "", bend, partial(kernel_rls, kcca.SlidingWindow), 1000),
    case(it.PrincipalKRLS(kcca.WINDOW, width=kcca.WIDTH), "", bend, partial(kernel_rls, kcca.PrincipalComponents), 400),
    case(it.SparseKRLS(width=kcca.WIDTH), "", bend, partial(kernel_rls, kcca.Dictionary), LOOP),
    of_kcca(it.AdaptiveKCCA(kcca.LENGTH), lambda u, y: filtering(kcca.transcription(u, y, kcca.SlidingWindow())), 1500),
    case(it.OnlineRegression(), "", bend, running_means, 10**5),
    case(it.LeastSquaresFIR(100), "length 100", channel, partial(arx, poles=0, length=100), 10**5, 1e-3),
    case(it.ARX(8), "8 poles", resonator, partial(arx, poles=8, length=9), None, 1e-3),
    case(it.WilcoxonFIR(16), "length 16", channel, rank_regression, 10**5),
    case(it.StaticCurve("polynomial", 9), "degree 9", np.tanh, partial(Polynomial.fit, deg=9), None, 1e-3),
    case(it.SVDWiener(3), "", lambda u: bend(channel(u)), svd_wiener),
    case(it.OutputError(_START), "Wiener", lambda u: bend(resonator(u)), _WIENER_FIT, 10**5),
    case(
        it.OutputError(feedback(RESONATOR, bt.Static(lambda y, p: p[0] * y + p[1] * y * y * y, [0, 0])), "backward"),
        "loop with a user's function",
        feedback(RESONATOR, bt.Polynomial([0, 0.2, 0, 0.05])),
        output_error(loop_model, [0, 0]),
        LOOP,
    ),
    searching(it.StructureSearch("linear", orders=2), "linear, order given", resonator, _LINEAR_FIT, 10**5),
    of_kcca(it.KCCA(kcca.LENGTH), canonical_filter, None),
    case(it.KernelRegression(0.03), "", bend, nadaraya_watson, 10**5),
    case(it.SeriesRegression(12), "12 terms", np.tanh, partial(Legendre.fit, deg=11)),
    case(
        it.KernelDensity(0.04), "", bend, lambda x, _: stats.gaussian_kde(x, 0.04 / x.std()), 10**4, inputs=triangular
    ),
    case(it.SeriesDensity(12), "12 terms", bend, cosine_density, inputs=triangular),
    searching(it.NonparametricHammerstein(3), "", lambda u: channel(bend(u)), kernel_hammerstein, 10**5),
    searching(it.NonparametricWiener(3), "", wiener_plant, kernel_wiener, 10**5),
    searching(
        it.NonparametricLNL(),
        "",
        partial(lnl_model, [-0.4, 0.5, 0, 1, 0.3]),
        output_error(lnl_model, [0, 0, 0, 1, 0.1, 0]),
        10**5,
    ),
    searching(
        it.NonparametricNLN(3),
        "",
        partial(nln_model, [0.6, 0.3, 0.4, 0, 1, 0, 0.05]),
        output_error(nln_model, [0, 0, 0, 0, 1, 0, 0]),
        10**5,
        inputs=then_binary,
    ),
]
