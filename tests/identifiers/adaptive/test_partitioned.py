"""The frequency-domain Kalman filters, on recorded speech and on plants that SciPy simulates."""

import numpy as np
import pytest
from echo import AFTER_A_CHANGE, DOUBLE_TALK, removed, room, scene
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve, lfilter

from blocktap.graphs import Graph
from blocktap.identifiers import AdaptiveHammerstein, PartitionedKalman
from blocktap.identifiers.online.partitioned.fft import fft_tables, irfft, rfft

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

U, NOISE, OTHER = np.random.default_rng(0).standard_normal((3, 40_000))
H = room(np.random.default_rng(1), 300)
SAMPLE = np.arange(len(U))


@pytest.fixture
def speech(measured):
    return {name: signal.astype(float) for name, signal in np.load(measured("audio/speech.npz")).items()}


def decibels(error, signal):
    return 10 * np.log10(np.mean(error**2) / signal.var())


@pytest.mark.parametrize("size", [16, 32, 128])
def test_the_fft_is_numpys(size):
    spectrum, back = np.zeros((2, size + 1)), np.zeros(2 * size)
    rfft(*fft_tables(size), U[: 2 * size], spectrum)
    irfft(*fft_tables(size), spectrum, back)
    assert_allclose(spectrum[0] + 1j * spectrum[1], np.fft.rfft(U[: 2 * size]), atol=1e-12)
    assert_allclose(back, U[: 2 * size], atol=1e-12)


@pytest.mark.parametrize("seed", range(100, 104))
@pytest.mark.parametrize(
    ("kind", "settings", "spans", "least"),
    [
        (PartitionedKalman, {}, DOUBLE_TALK, [30, 25, 30]),
        (PartitionedKalman, {"changes": True}, AFTER_A_CHANGE[2:], [28]),
        (AdaptiveHammerstein, {"clip": 0.25}, DOUBLE_TALK, [28, 22, 28]),
    ],
    ids=["double talk", "new room", "clipping"],
)
def test_the_echo_of_speech_is_removed(speech, kind, settings, spans, least, seed):
    echo, microphone = scene(speech, seed, **settings)
    assert (removed(echo, kind(2048).learn(speech["far"], microphone), spans) > least).all()


@pytest.mark.parametrize("length", [1, 5, 16, 17, 100, 300])
def test_the_coefficients_are_found_with_offsets_gaps_and_any_units(length):
    y = np.where(OTHER > 1.3, np.nan, lfilter(H[:length], 1, U) + 0.001 * NOISE)
    fit = PartitionedKalman(length).fit(1e-6 * (U + 50), 1e6 * (y - 9))
    assert_allclose(fit.coefficients_ / 1e12, H[:length], atol=5e-4)
    assert_allclose(fit.predict(1e-6 * (U + 50))[300:] / 1e6 + 9, lfilter(H[:length], 1, U)[300:], atol=0.005)


def test_the_longest_filter_learns_an_echo_that_arrives_late():
    u = np.random.default_rng(2).standard_normal(800_000)
    echo = fftconvolve(u, np.r_[np.zeros(50_000), H])[: len(u)]
    assert decibels((echo - PartitionedKalman(65_536).learn(u, echo))[-50_000:], echo) < -25


@pytest.mark.parametrize("kind", [PartitionedKalman, AdaptiveHammerstein])
@pytest.mark.parametrize(
    ("loudness", "volume"),
    [
        (np.where(SAMPLE < 8000, 1e-5, 1), 1),
        (1, SAMPLE > 8000),
        (np.geomspace(0.01, 1, len(U)), 1),
        (abs(SAMPLE - 20_000) > 9000, 1),
    ],
    ids=["dither", "muted", "crescendo", "silence"],
)
def test_an_unlucky_record_is_recovered_from(kind, loudness, volume):
    u = loudness * lfilter([0.5], [1, -0.8], U)
    echo = volume * lfilter(H, 1, u)
    assert decibels((echo - kind(300).learn(u, echo + 0.003 * NOISE))[-5000:], echo[-5000:]) < -35


@pytest.mark.parametrize(
    "curve", [np.tanh, lambda u: np.clip(u, -0.7, 2), lambda u: u - np.clip(u, -0.4, 0.4), lambda u: u + 0.3 * u**2]
)
def test_the_model_holds_the_curve(curve):
    fit, truth = AdaptiveHammerstein(300).fit(U, lfilter(H, 1, curve(U)) + 0.003 * NOISE), lfilter(H, 1, curve(OTHER))
    assert decibels((fit.predict(OTHER) - truth)[300:], truth) < -35
    assert_allclose(abs(fit.coefficients_), abs(H) / np.linalg.norm(H), atol=0.002)


@pytest.mark.thorough
@pytest.mark.parametrize(("kind", "curve"), [(PartitionedKalman, lambda u: u), (AdaptiveHammerstein, np.tanh)])
def test_two_correlated_loudspeakers_attached_to_a_stream(kind, curve):
    u = np.c_[U, 0.8 * lfilter([0.8, 0.6], 1, U) + 0.4 * OTHER]
    echo = lfilter(H, 1, curve(u[:, 0])) + lfilter(H[::-1], 1, curve(u[:, 1]))
    signals, canceller = np.c_[u * [1, 1000], echo + 0.003 * NOISE], kind(300)
    stream = Graph(["left", "right", "y"], "it/error").attach(canceller, ["left", "right"], "y", "it").stream()
    error = np.concatenate([stream.push(chunk)["it/error"] for chunk in np.array_split(signals, 97)])
    assert decibels(error[-5000:], echo) < -30
    assert_allclose(canceller.coefficients_, kind(300).fit(signals[:, :2], signals[:, 2]).coefficients_, atol=1e-9)


def test_too_long_a_filter_is_refused():
    with pytest.raises(ValueError, match="length"):
        PartitionedKalman(65_537)
