import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from blocktap.blocks import FIR, Delay, Gain, GaussianNoise, Sum, Tanh, white
from blocktap.graphs import Follower, Graph, lnl, series
from blocktap.identifiers import LMS, NLMS, RLS, LeastSquaresFIR, StaticCurve

H = np.array([1.0, -0.5, 0.25, 0.1])
KINDS = [LMS, NLMS, RLS]


def record(u, h=H, noise=0.01):
    return u, lfilter(h, 1, u) + white(len(u), noise, seed=99)


@pytest.mark.parametrize("dtype", [float, complex])
def test_lms_and_nlms_are_the_textbook_recursions(dtype):
    u, y = record(white(200, dtype=dtype, seed=0))
    for identifier, gain in [
        (LMS(4, step=0.05), lambda x: 0.05),
        (NLMS(4, step=0.7, regularisation=0.1), lambda x: 0.7 / (0.1 + np.vdot(x, x).real)),
    ]:
        w = np.zeros(4, dtype)
        for x, u_k, y_k in zip(toeplitz(u, np.zeros(4)), u, y, strict=True):
            assert identifier.update(u_k, y_k) == pytest.approx(w @ x)
            w = w + gain(x) * (y_k - w @ x) * x.conj()
        assert_allclose(identifier.coefficients_, w)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("forgetting", [1, 0.97])
def test_rls_solves_regularised_least_squares(dtype, forgetting):
    u, y = record(white(150, dtype=dtype, seed=1), noise=0.3)
    X, weights = toeplitz(u, np.zeros(4)), forgetting ** np.arange(150.0)[::-1]
    gram = X.conj().T * weights @ X + 2 * forgetting**150 * np.eye(4)
    expected = np.linalg.solve(gram, X.conj().T * weights @ y)
    assert_allclose(RLS(4, forgetting, regularisation=2).fit(u, y).coefficients_, expected)


@pytest.mark.parametrize(
    "u",
    [
        white(10**6, seed=0),
        np.r_[np.sin(0.3 * np.arange(10**6)), white(2000, seed=0)],
        np.r_[white(2000, seed=0), np.zeros(10**5), white(2000, seed=1)],
        np.r_[white(2000, seed=0), white(10**5, 1e-9, seed=2), white(2000, seed=1)],
        np.r_[white(2000, 1e-7, seed=0), white(2000, seed=1)],
    ],
    ids=["white", "sine", "silence", "hiss", "quiet start"],
)
def test_rls_survives_poor_excitation(u):
    assert_allclose(RLS(17, 0.99).fit(*record(u)).coefficients_, np.pad(H, (0, 13)), atol=0.01)


def test_complex_rls_stays_converged():
    u, y = record(white(200_000, dtype=complex, seed=0), H * 1j + H[::-1])
    assert_allclose(RLS(4, 0.95).fit(u, y).coefficients_, H * 1j + H[::-1], atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_defaults_do_not_depend_on_units(kind, scale):
    u, y = record(np.r_[np.zeros(500), white(1500, seed=2)])
    reference = kind(4).fit(u, y).coefficients_
    assert_allclose(reference, H, atol=0.02)
    assert_allclose(kind(4).fit(scale * u, scale * y).coefficients_, reference, rtol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_complex_coefficients_reproduce_predict(kind):
    h = H * 1j + H[::-1]
    u, y = record(white(2000, dtype=complex, seed=3), h)
    fit = kind(4).fit(u, y)
    assert_allclose(fit.coefficients_, h, atol=0.02)
    assert_allclose(lfilter(fit.coefficients_, 1, u), fit.predict(u))


@pytest.mark.parametrize("kind", KINDS)
def test_an_offset_is_learned_when_asked(kind):
    u, y = record(white(3000, seed=4))
    assert kind(4, offset=True).fit(u, y + 3).offset_ == pytest.approx(3, abs=0.02)


def test_default_lms_survives_a_louder_input():
    u, y = record(np.r_[white(200, 0.01, seed=0), white(3000, seed=1)])
    assert_allclose(LMS(4).fit(u, y).coefficients_, H, atol=0.02)


def test_the_warm_up_predicts_zero_and_still_gives_a_model():
    rls = RLS(4)
    assert [rls.update(*sample) for sample in zip(*record(white(30, seed=0), noise=0), strict=True)] == [0] * 30
    assert_allclose(rls.coefficients_, H, atol=1e-5)


def test_divergence_names_the_sample_and_changes_nothing():
    u, y = record(white(2000, seed=5))
    lms = LMS(4, step=0.05).fit(u, y)
    before = lms.coefficients_
    with pytest.raises(ValueError, match=r"diverged at sample 20\d\d: lower its step"):
        lms.partial_fit(100 * u, 100 * y)
    assert_array_equal(lms.coefficients_, before)


def test_identifiers_attach_to_inner_taps():
    plant = lnl(FIR(H), Tanh(), FIR([0.5, 0.5]), GaussianNoise(0.01))
    first, curve, second = RLS(4), StaticCurve(), LeastSquaresFIR(2)
    plant.attach(first, "u", "linear1").attach(curve, "linear1", "static").attach(second, "static", "y")
    assert list(plant.simulate(white(3000, seed=0), seed=0)) == ["y"]
    assert_allclose(first.coefficients_, H, atol=1e-7)
    assert_allclose(curve.curve_([-1, 0.5]), np.tanh([-1, 0.5]), atol=1e-4)
    assert_allclose(second.coefficients_, [0.5, 0.5], atol=0.002)


def echo_loop(identifier):
    """The identifier's error is fed back into its own input."""
    graph = Graph("u", ["x", "y", "it/error"]).add("x", Sum("++"), "u", "back")
    graph.add("late", Delay(1), "it/error").add("back", Gain(0.3), "late")
    return graph.add("clean", FIR(H), "x").add("y", GaussianNoise(0.01), "clean").attach(identifier, "x", "y", "it")


@pytest.mark.parametrize("kind", KINDS)
def test_an_identifier_inside_a_loop_does_what_update_does(kind):
    run, outside = echo_loop(kind(4)).simulate(white(600, seed=0), seed=0), kind(4)
    errors = [y - outside.update(x, y) for x, y in zip(run["x"], run["y"], strict=True)]
    assert_allclose(run["it/error"], errors, atol=1e-9)


def test_a_stream_resumes_with_its_identifiers_and_rolls_them_back():
    u, whole = white(600, seed=0), RLS(4)
    expected = echo_loop(whole).simulate(u, seed=1)["it/error"]
    stream = echo_loop(RLS(4)).stream(seed=1)
    pieces = [stream.push(u[:40])["it/error"]]
    with pytest.raises(ValueError, match="sample"):
        stream.push(np.r_[u[:100], np.full(9, 1.7e308) * (-1) ** np.arange(9)])
    stream = pickle.loads(pickle.dumps(stream))
    assert_array_equal(np.r_[pieces[0], stream.push(u[40:])["it/error"]], expected)
    assert_array_equal(stream.identifiers["it"].coefficients_, whole.coefficients_)


def test_a_follower_uses_the_estimate_of_the_sample_before():
    graph = series(FIR(H)).attach(NLMS(4), "u", "y").add("copy", Follower("nlms"), "u")
    run = graph.simulate(white(300, seed=0), taps=["copy", "nlms/prediction"])
    assert_allclose(run["copy"][68:], run["nlms/prediction"][68:], atol=1e-12)
