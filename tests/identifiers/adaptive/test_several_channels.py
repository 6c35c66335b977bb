"""Online identifiers with several references, or several outputs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, Delay, Gain, Sum
from blocktap.graphs import Follower, Graph
from blocktap.identifiers import LMS, NLMS, RLS, LyapunovWiener, RecursiveOutputError, Wilcoxon

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

RANDOM = np.random.default_rng(0)
U = RANDOM.standard_normal((8000, 1)) + 0.3 * RANDOM.standard_normal((8000, 3))  # correlated by 0.92
H = RANDOM.standard_normal((3, 8)) * 0.7 ** np.arange(8)
CLEAN = sum(lfilter(h, 1, u) for h, u in zip(H, U.T, strict=True))
NOISE = 0.01 * RANDOM.standard_normal((2, 8000))
Y = CLEAN + NOISE[0]


def test_rls_is_the_joint_least_squares_fit():
    rows = np.hstack([toeplitz(u, np.zeros(8)) for u in U.T])
    assert_allclose(RLS(8).fit(U, Y).coefficients_.ravel(), np.linalg.lstsq(rows, Y)[0], atol=1e-7)


def test_nlms_with_given_settings_is_the_textbook_recursion_on_all_channels():
    nlms, w = NLMS(8, 0.5, 0.1), np.zeros((3, 8))
    for k, x in enumerate(np.stack([toeplitz(u[:50], np.zeros(8)) for u in U.T], axis=1)):
        assert nlms.update(U[k], Y[k]) == pytest.approx(np.sum(w * x))
        w = w + 0.5 * (Y[k] - np.sum(w * x)) * x / (0.1 + np.sum(x * x))
    assert_allclose(nlms.coefficients_, w)


@pytest.mark.parametrize("kind", [LMS, NLMS, RLS, Wilcoxon])
def test_correlated_references_in_any_units_are_told_apart(kind):
    units = np.array([1e-6, 1, 1e6])
    fit = kind(8).fit(U * units, Y)
    assert_allclose(fit.coefficients_ * units[:, np.newaxis], H, atol=0.02)
    assert np.std(fit.predict(U * units) - CLEAN) < 0.01


def test_a_reference_that_wakes_late_in_other_units_is_learned():
    u = U * np.where(np.arange(8000)[:, np.newaxis] < 2000, [1, 1, 0], 1)
    fit = NLMS(8).fit(u * [1, 1, 1e-4], sum(lfilter(h, 1, row) for h, row in zip(H, u.T, strict=True)) + NOISE[0])
    assert_allclose(fit.coefficients_ * [[1], [1], [1e-4]], H, atol=0.02)


def test_chunks_single_samples_and_taps_agree():
    u, y, chunked, single, attached = U[:600], Y[:600], NLMS(8), NLMS(8), NLMS(8)
    for chunk in zip(*(np.split(signal, [1, 1, 3, 300]) for signal in (u, y)), strict=True):
        chunked = pickle.loads(pickle.dumps(chunked.partial_fit(*chunk)))
    errors = [y_k - single.update(list(u_k), y_k) for u_k, y_k in zip(u, y, strict=True)]
    graph = Graph(["a", "b", "c", "y"], "it/error").attach(attached, ["a", "b", "c"], "y", "it")
    assert_allclose(graph.simulate(np.c_[u, y])["it/error"], errors, atol=1e-10)
    for other in (chunked, single, attached):
        assert_allclose(other.coefficients_, NLMS(8).fit(u, y).coefficients_, atol=1e-10)


def test_several_references_inside_a_loop():
    graph = (
        Graph(["a", "b", "c", "y"], ["x", "it/error"]).add("late", Delay(1), "it/error").add("back", Gain(0.01), "late")
    )
    graph.add("x", Sum("++"), "a", "back").attach(NLMS(8, 0.5, 0.1), ["x", "b", "c"], "y", "it")
    run = graph.simulate(np.c_[U, Y][:300])
    assert_allclose(
        run["it/error"], Y[:300] - NLMS(8, 0.5, 0.1).learn(np.c_[run["x"], U[:300, 1:]].T, Y[:300]), atol=1e-10
    )


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(U, columns=["left", "right", "sum"])
    fit = RLS(8).fit(frame[:500], Y[:500]).partial_fit(frame[500:][["sum", "left", "right"]], Y[500:])
    assert fit.update(frame.iloc[0][::-1], np.nan) == pytest.approx(RLS(8).fit(U, Y).update(U[0], np.nan))
    assert_allclose(fit.predict(frame[["right", "sum", "left"]]), CLEAN, atol=0.01)


def test_the_wrong_number_of_channels_is_refused_and_changes_nothing():
    fit = NLMS(8).fit(U, Y)
    fit.update(U[0], Y[0])
    before = fit.coefficients_
    for call in (
        lambda: fit.partial_fit(U[:, :2], Y),
        lambda: fit.update(U[0, :2], 1.0),
        lambda: fit.update(1.0, 1.0),
        lambda: fit.update([1, np.nan, 2], 1.0),
        lambda: fit.fit(U, U),
    ):
        with pytest.raises(ValueError, match=r"channel|outputs"):
            call()
    assert_allclose(fit.coefficients_, before, rtol=0)
    with pytest.raises(ValueError, match="takes one input tap"):
        Graph(["a", "b"], "a").attach(LyapunovWiener(2), ["a", "b"], "a")
    graph = Graph(["a", "b", "c", "y"], "copy").attach(NLMS(8, 0.5, 0.1), ["a", "b", "c"], "y", "it")
    with pytest.raises(ValueError, match="offers no running estimate"):
        graph.add("copy", Follower("it"), "a").simulate(np.c_[U, Y])


def coupled(b, pole, gain):
    """Two outputs that share a lag."""
    graph = Graph(["a", "b"], ["first", "second"]).add("filter", FIR(b), "a").add("sum", Sum("++"), "filter", "b")
    return graph.add("first", IIR([1], [1, -pole]), "sum").add("second", FIR([0, gain]), "first")


@pytest.mark.thorough
def test_gauss_newton_takes_any_graphs_inputs_and_outputs():
    first = lfilter([1], [1, -0.7], lfilter([0.5, -0.3], 1, U[:, 0]) + U[:, 1])
    y = np.c_[first + 30 * NOISE[0], lfilter([0, 1000], 1, first) + 1000 * NOISE[1]]
    y[::7, 0] = y[::11, 1] = np.nan
    fit = RecursiveOutputError(coupled([1, 0], 0.1, 500), frozen="first.b")
    found = fit.fit(U[:, :2], y).parameters_
    assert_allclose(list(found.values()), [0.5, -0.3, -0.7, 1000], rtol=2e-3)  # as the quiet output alone allows

    u, y = U[:400, :2], np.c_[first, lfilter([0, 1000], 1, first)][:400] + NOISE.T[:400]
    graph = Graph(["a", "b", "p", "q"], ["it/error/0", "it/error/1"]).attach(fit, ["a", "b"], ["p", "q"], "it")
    errors = np.column_stack(list(graph.simulate(np.c_[u, y]).values()))
    fit.reset()
    assert_allclose([y_k - fit.update(u_k, y_k) for u_k, y_k in zip(u, y, strict=True)], errors, atol=1e-6)
