"""Responses that outlast the ordinary filters, and more inputs than those can take."""

from functools import cache

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import fftconvolve, lfilter

from blocktap.blocks import white
from blocktap.identifiers import IdentificationWarning, identify, load, validate
from blocktap.identifiers.batch.long.lagged import Lagged

U, FRESH, NOISE = (white(12_000, seed=seed) for seed in range(3))


def room(length=600, delay=300):
    response = white(length, seed=5) * np.exp(-5 * np.arange(length) / length)
    return np.r_[np.zeros(delay), response / np.linalg.norm(response)]


def through(response, x):
    return fftconvolve(x, response)[: len(x)]


def nmse(predicted, clean, skip=2000):
    return 10 * np.log10(np.mean((predicted - clean)[skip:] ** 2) / np.var(clean))


def test_the_ffts_are_the_dense_regression():
    random = np.random.default_rng(0)
    x, filters, y = (random.standard_normal(shape) for shape in ((3, 50), (3, 8), (1, 50)))
    dense = np.hstack([toeplitz(np.r_[row, np.zeros(7)], np.zeros(8)) for row in x])
    lagged, gram = Lagged(x, 8), dense.T @ dense
    np.testing.assert_allclose(lagged.outputs(filters), dense[:50] @ filters.ravel(), atol=1e-12)
    np.testing.assert_allclose(lagged.moments(y)[:, :, 0].T.ravel(), y[0] @ dense[:50], atol=1e-12)
    np.testing.assert_allclose(lagged.gram.times(filters).ravel(), gram @ filters.ravel(), atol=1e-11)
    onto = np.kron(np.eye(3), filters[:2].T)
    np.testing.assert_allclose(lagged.gram.of_shapes(filters[:2]), onto.T @ gram @ onto, atol=1e-10)


PLANTS = {
    "linear": lambda u: through(room(), u),
    "hammerstein": lambda u: through(room(), np.tanh(u + 0.3)),
    "wiener": lambda u: np.tanh(through(room(), u) + 0.3),
}


@cache
def fitted(name):
    return identify(1e3 * U[1000:] + 50, 1e-3 * (PLANTS[name](U) + 0.01 * NOISE)[1000:] - 7)


@pytest.mark.parametrize("name", PLANTS)
def test_each_cascade_is_found_in_any_units_from_a_record_in_motion(name):
    fit = fitted(name)
    assert fit.structure_ == name and 290 <= fit.delay_ <= 300 and fit.regularised_ == ["linear"]
    assert nmse(1e3 * (fit.predict(1e3 * FRESH + 50) + 7), PLANTS[name](FRESH)) < -44
    assert fit.free_run_.rmse == pytest.approx(1e-5, rel=0.1) and len(str(fit)) < 2000


def test_a_long_fit_saves_and_validates_and_claims_no_band(tmp_path):
    fit, u = fitted("linear"), 1e3 * FRESH + 50
    fit.save(tmp_path / "room.json")
    saved = load(tmp_path / "room.json")
    np.testing.assert_array_equal(saved.predict(u), fit.predict(u))
    assert validate(fit, u, 1e-3 * (PLANTS["linear"](FRESH) + 0.01 * NOISE) - 7).nmse < -39
    for each in (fit, saved):
        with pytest.raises(ValueError, match="long filter"):
            each.response_band("linear")


def test_the_prior_beats_least_squares_of_the_true_length():
    """Least squares leaves length/samples of the noise's power."""
    response = lfilter([0.2], [1, -0.8], room(1000, 0))
    fit = identify(U, through(response, U) + 0.3 * NOISE, "linear")
    assert np.var(fit.predict(FRESH) - through(response, FRESH)) < 0.6 * 0.3**2 * 1000 / len(U)


def test_gaps_outliers_and_several_records_of_a_coloured_input():
    u = lfilter([0.4], [1, -0.9], U)
    y = through(room(300, 0), u) + 0.01 * NOISE
    y[5::97], y[3000:3100] = 15, np.nan
    fit = identify([u[:7000], u[7000:]], [y[:7000], y[7000:]], "linear")
    assert nmse(fit.predict(u), through(room(300, 0), u)) < -45


def test_a_periodic_input_does_not_let_a_long_filter_pass_for_a_curve():
    u = np.tile(U[:300], 12)
    fit = identify(u, lfilter([1], [1, -0.5], u + 0.3 * u**2) + 0.01 * NOISE[: len(u)])
    assert fit.structure_ == "hammerstein" and not fit.regularised_


def test_a_response_beyond_the_longest_filter_is_reported():
    response = np.r_[room(300, 0), np.zeros(4500), 0.3]
    with pytest.warns(IdentificationWarning, match="still answers the input after 4800"):
        identify(U, through(response, U) + 0.01 * NOISE, "linear")


@pytest.mark.parametrize("shares", [True, False])
def test_many_channels_share_a_shape_only_if_they_do(shares):
    random = np.random.default_rng(0)
    u, lags = random.standard_normal((2, 5000, 70)), np.arange(12)
    shape = np.sin(lags / 2) * np.exp(-lags / 4)
    filters = np.outer(random.standard_normal(70), shape) if shares else random.standard_normal((70, 12))
    filters /= np.linalg.norm(filters)
    clean, fresh = (np.logaddexp(0, 2 * sum(map(through, filters, each.T))) for each in u)
    fit = identify(u[0], clean + 0.1 * NOISE[:5000])
    assert fit.structure_ == "wiener" and ("share 1 shape" in str(fit)) == shares
    assert nmse(fit.predict(u[1]), fresh, 50) < (-33 if shares else -23)


def test_too_many_channels_are_refused():
    with pytest.raises(ValueError, match=r"number of inputs.*256"):
        identify(np.random.default_rng(0).standard_normal((400, 300)), NOISE[:400])


def test_many_channels_and_a_constant_output():
    with pytest.warns(IdentificationWarning, match="does not depend"):
        assert identify(U[:10_000].reshape(100, 100)[:, :70], np.ones(100), "linear").rmse_ == 0
