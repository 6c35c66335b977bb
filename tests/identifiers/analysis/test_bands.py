import pickle

import numpy as np
import pytest
from effort import on_seeds
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.signal import butter, lfilter

from blocktap.blocks import FIR, IIR, Envelope, Polynomial, Saturation, Static, Tanh, white
from blocktap.graphs import Graph, hammerstein, lnl, series, wiener
from blocktap.identifiers import IdentificationWarning, OutputError, identify
from blocktap.identifiers.core.normalisation import scaled, signed_gain
from blocktap.identifiers.plots.truth import aligned

G, CUBIC = IIR([1, 0.5], [1, -0.6]), Polynomial([0, 1, 0.2, -0.05])
U = white(600, seed=1000)
LAGS = linalg.toeplitz(U, np.zeros(3))


def noise(seed, pole=0.0, samples=600, dtype=float):
    return lfilter([1], [1, -pole], white(samples, 0.05, dtype=dtype, seed=seed))


def held(band, truth):
    return np.mean((band.lower <= truth) & (truth <= band.upper))


def test_a_linear_regression_has_the_textbook_errors_and_bands():
    y = LAGS @ [1, 0.5, 0.2] + noise(0)
    fit = OutputError(series(linear=FIR([1, 0, 0]))).fit(U, y)
    covariance = np.linalg.lstsq(LAGS, y)[1] / (600 - 3) * np.linalg.inv(LAGS.T @ LAGS)
    assert_allclose(list(fit.standard_errors_.values()), np.sqrt(covariance.diagonal()), rtol=1e-4)
    band = pickle.loads(pickle.dumps(fit)).output_band(U, level=0.9)
    widths = stats.t.ppf(0.95, 597) * np.sqrt(np.einsum("ki,ij,kj->k", LAGS, covariance, LAGS))
    assert_allclose(band.upper - band.estimate, widths, rtol=1e-4)
    assert_allclose(band.estimate, fit.predict(U))


def test_coloured_noise_gives_the_sandwich_covariance():
    u = lfilter([1], [1, -0.8], white(4000, seed=1))
    lags = linalg.toeplitz(u, np.zeros(2))
    fit = OutputError(series(linear=FIR([1, 0]))).fit(u, lags @ [1, 0.5] + noise(0, 0.8, 4000))
    influence = 0.05 * lfilter([1], [1, -0.8], np.linalg.pinv(lags)[:, ::-1])
    assert_allclose(list(fit.standard_errors_.values()), np.linalg.norm(influence, axis=1), rtol=0.1)


def shares_held(plant, fit):
    curve = fit.curve_band("static")
    shares = [held(fit.output_band(U[::-1]), plant.simulate(U[::-1])["y"])]
    truth = aligned(fit.model_, plant, U, {"static": curve.x})
    shares.append(held(curve, truth.pop("static")(curve.x)))
    for name, block in truth.items():
        for part, of in ("magnitude", np.abs), ("phase", np.angle):
            band = fit.response_band(name, np.linspace(0.02, 0.48, 20), part=part)
            shares.append(held(band, of(block.frequency_response(band.x))))
    return shares


@pytest.mark.thorough
@pytest.mark.parametrize(
    "plant", [wiener(G, Tanh(2, 2)), hammerstein(CUBIC, G), lnl(IIR([0.5, 0.3], [1, -0.5]), CUBIC, FIR([1, -0.4]))]
)
def test_bands_cover_a_cascade_under_coloured_noise(plant):
    y = plant.simulate(U)["y"]
    shares = np.mean([shares_held(plant, OutputError(plant).fit(U, y + noise(s, 0.7))) for s in range(250)], axis=0)
    # A curve's level is allowed some slow noise that is not there, which holds the truth in 3 more cases of 1000.
    assert ((shares > 0.9) & (shares < np.where(np.arange(len(shares)) == 1, 0.983, 0.98))).all(), shares


def test_bands_allow_for_the_error_of_a_form_that_the_search_chose():
    plant = hammerstein(Static(lambda x: x + np.sin(1.5 * x)), G)
    y = plant.simulate(U)["y"]
    fits = [identify(U, y + noise(seed), "hammerstein", orders=1) for seed in range(15)]
    assert_allclose(np.mean([shares_held(plant, fit)[:2] for fit in fits], axis=0), 0.94, atol=0.06)


def test_bands_cover_a_complex_curve():
    plant = wiener(FIR([1, 0.3j]), Envelope(Polynomial([1, -0.1 + 0.1j])))
    u, x, shares = white(600, dtype=complex, seed=1000), np.linspace(0.2, 2, 10), []
    for seed in range(120):
        fit = OutputError(plant).fit(u, plant.simulate(u)["y"] + noise(seed, 0.5j, dtype=complex))
        gain = signed_gain(fit.model_["linear"]) / signed_gain(plant["linear"])
        curve, response = plant["static"](x / gain), fit.response_band("linear")
        shares.append(
            [
                held(fit.curve_band("static", x), np.abs(curve)),
                held(fit.curve_band("static", x, part="phase"), np.angle(curve)),
                held(response, np.abs(scaled(plant["linear"], gain).frequency_response(response.x))),
            ]
        )
    assert_allclose(np.mean(shares, axis=0), 0.94, atol=0.04)


@pytest.mark.thorough
def test_errors_of_outputs_with_correlated_noises_match_their_scatter():
    plant = Graph("u", ["p", "q"]).add("p", FIR([1, 0.5]), "u").add("q", FIR([2e3]), "p")
    clean, fits = np.column_stack(list(plant.simulate(U).values())), []
    for seed in range(150):
        noises = np.column_stack([noise(2 * seed), noise(2 * seed + 1)]) @ [[1, 2e3], [0, 1e3]]
        fits.append(OutputError(plant, initial_state="rest").fit(U, clean + noises))
    stated = np.mean([list(fit.standard_errors_.values()) for fit in fits], axis=0)
    assert_allclose(stated, np.std([list(fit.parameters_.values()) for fit in fits], axis=0), rtol=0.15)


def test_the_share_of_gain_between_blocks_does_not_change_the_bands():
    y = hammerstein(CUBIC, G).simulate(U)["y"] + noise(0)
    widths = []
    for gain in 1, -1e4:
        fit = OutputError(hammerstein(Polynomial(gain * CUBIC.coefficients), scaled(G, 1 / gain))).fit(U, y)
        bands = fit.curve_band("static", [-1, 2]), fit.response_band("linear", [0.1, 0.3])
        widths.append([(band.upper - band.lower) / np.abs(band.estimate) for band in bands])
    assert_allclose(*widths, rtol=1e-3)
    assert np.max(widths) < 0.1


def test_what_the_records_do_not_determine_is_unbounded():
    with pytest.warns(IdentificationWarning):
        fit = OutputError(wiener(FIR([1, 0]), Saturation(50))).fit(U, U + noise(0))
    band = fit.curve_band("static", [1, 60])
    assert np.isfinite(band.upper).tolist() == [True, False]


def test_the_training_range_is_that_of_the_fitted_samples():
    for seed in range(3):
        fit = identify(U, wiener(G, Tanh(2, 2)).simulate(U)["y"] + noise(seed), "wiener")
        inner = fit.model_.simulate(U, taps="linear")["linear"]
        assert_allclose(fit.training_range("linear"), [inner.min(), inner.max()], rtol=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.curve_band("linear"), r"static block.*\['static'\]"),
        (lambda fit: fit.response_band("static"), r"linear block.*\['linear'\]"),
        (lambda fit: fit.curve_band("statik"), "did you mean 'static'"),
        (lambda fit: fit.output_band(U, level=95), "level"),
        (lambda fit: fit.response_band("linear", part="gain"), "part"),
        (lambda fit: fit.curve_band("static", [np.nan]), "x"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(OutputError(hammerstein(CUBIC, G)).fit(U, U + noise(0)))


@pytest.mark.parametrize("samples", [1000, 70_000])
@on_seeds(3, of=5)
def test_a_filter_of_high_order_has_the_bands_that_the_svd_of_its_jacobian_gives(samples, seed):
    """The condition of the Jacobian is above 10⁸, so its normal equations alone would give infinite bands."""
    (b, a), u = butter(8, 0.1), lfilter(*butter(6, 0.2), white(samples, seed=2 * seed))
    y = lfilter(b, a, u) + white(samples, 0.001, seed=2 * seed + 1)
    fit = OutputError(series(linear=IIR(b, a)), initial_state="rest", iterations=1, tolerance=0.9).fit(u, y)
    b, a = fit.model_["linear"].b, fit.model_["linear"].a
    inner, outer = lfilter([1], a, [u, -lfilter(b, a, u)])
    columns = [np.pad(x, (lag, 0))[:samples] for x, first in ((inner, 0), (outer, 1)) for lag in range(first, 9)]
    z = np.exp(-2j * np.pi * np.array([0.02, 0.1, 0.3]) * np.arange(9)[:, np.newaxis])
    slopes = np.vstack([z, -z[1:] * (b @ z) / (a @ z)]) / (a @ z)
    _, sizes, axes = np.linalg.svd(np.transpose(columns), full_matrices=False)
    expected = 1.96 * 0.001 * np.linalg.norm(axes @ slopes.real / sizes[:, np.newaxis], axis=0)
    band = fit.response_band("linear", [0.02, 0.1, 0.3], part="real")
    assert_allclose(band.upper - band.estimate, expected, rtol=0.1)
