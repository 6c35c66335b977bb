"""Online identifiers after an unlucky warm-up, their verdict on themselves, and their screening switched off."""

import threading
import warnings

import numpy as np
import pytest
from effort import on_seeds
from numpy.polynomial.polynomial import polyval
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import fftconvolve, lfilter

from blocktap.blocks import FIR, Polynomial
from blocktap.graphs import Graph, wiener
from blocktap.identifiers import (
    LMS,
    NLMS,
    RLS,
    AdaptiveHammerstein,
    AdaptiveKCCA,
    IdentificationWarning,
    LyapunovWiener,
    OnlineRegression,
    PartitionedKalman,
    PrincipalKRLS,
    RecursiveOutputError,
    SlidingWindowKRLS,
    SparseKRLS,
    Wilcoxon,
)
from blocktap.identifiers.core.identifier import warn, withheld_warnings

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

N = 20_000
SAMPLE = np.arange(N)
U, NOISE, FRESH = np.random.default_rng(0).standard_normal((3, N))
PULSES = np.random.default_rng(1).random(N) < 0.01


def linear(u):
    return lfilter([0.3, 1, -0.5], 1, u)


def quadratic(u):
    return linear(u) + 0.3 * linear(u) ** 2


def error(fit, plant, u=FRESH):
    return np.sqrt(np.mean((fit.predict(u) - plant(u))[10:] ** 2)) / plant(u).std()


def saturated(u):
    return np.tanh(0.6 * linear(u))


def distorted(u):
    return lfilter([1, 0.4], 1, np.tanh(u))


# With each plant, the most error that a sparse input may leave: there are only 200 pulses, and a window holds fewer.
CASES = {
    "LMS": (LMS(3), linear, 0.02),
    "NLMS": (NLMS(3), linear, 0.02),
    "RLS": (RLS(3, 0.99), linear, 0.02),
    "Wilcoxon": (Wilcoxon(3), linear, 0.02),
    "long Wilcoxon": (Wilcoxon(32), linear, 0.03),
    "Kalman": (PartitionedKalman(64), linear, 0.03),
    "Hammerstein": (AdaptiveHammerstein(64), distorted, 0.05),
    "Lyapunov": (LyapunovWiener(3, 2), quadratic, 0.02),
    "Lyapunov of degree 7": (LyapunovWiener(3, 7), quadratic, 0.02),
    "output error": (RecursiveOutputError(wiener(FIR([1, 0.1, 0.1]), Polynomial([0, 1, 0]))), quadratic, 0.02),
    "Wiener KCCA": (AdaptiveKCCA(3), saturated, 0.05),
    "Hammerstein KCCA": (AdaptiveKCCA(8, "hammerstein"), distorted, 0.05),
    "window": (SlidingWindowKRLS(), np.tanh, 0.08),
    "components": (PrincipalKRLS(), np.tanh, 0.08),
    "dictionary": (SparseKRLS(), np.tanh, 0.05),
    "cells": (OnlineRegression(), np.tanh, 0.03),
}
UNLUCKY = {
    "silence first": lambda u: u * (SAMPLE > 5000),
    "dither first": lambda u: np.where(SAMPLE < 8000, 1e-5 * u, u),
    "another level first": lambda u: np.where(SAMPLE < 5000, 3 + 0.01 * u, u),
    "one tone first": lambda u: np.where(SAMPLE < 5000, np.sin(0.05 * SAMPLE), u),
    "a burst first": lambda u: np.where(SAMPLE < 100, 100 * u, u),
    "a constant stretch": lambda u: np.where(abs(SAMPLE - 10_000) < 6000, 0.7, u),
    "a constant end": lambda u: np.where(SAMPLE > 6000, 0.7, u),
}
RARE = {
    "pulses": lambda random: random.standard_normal(N) * (random.random(N) < 0.01),
    "one-sided pulses": lambda random: (1 + abs(random.standard_normal(N))) * (random.random(N) < 0.01),
    "long tails": lambda random: random.standard_t(3, N) / 1.7,
}


def learned_error(name, u, fresh, random):
    identifier, plant, _ = CASES[name]
    fit = identifier.fit(u, plant(u) + 0.01 * random.standard_normal(N))
    remembered = np.r_[0, u[u != 0][-fit.window :]] if isinstance(fit, SlidingWindowKRLS | PrincipalKRLS) else u
    return error(fit, plant, fresh.clip(remembered.min(), remembered.max()))


@pytest.mark.parametrize("kind", UNLUCKY)
@pytest.mark.parametrize("name", CASES)
@on_seeds(2, of=3)
def test_an_uninformative_stretch_does_no_lasting_harm(name, kind, seed):
    warnings.filterwarnings("ignore", "the graph explains nothing")
    random = np.random.default_rng(seed)
    assert learned_error(name, UNLUCKY[kind](random.standard_normal(N)), FRESH, random) < 0.02


@pytest.mark.parametrize("kind", RARE)
@pytest.mark.parametrize("name", CASES)
@on_seeds(4, of=5)
def test_rare_events_are_learned_from(name, kind, seed):
    random = np.random.default_rng(seed)
    assert learned_error(name, RARE[kind](random), RARE[kind](random), random) < CASES[name][2]


def test_new_starts_do_not_depend_on_the_chunks():
    u = UNLUCKY["dither first"](U)[6000:10_000]
    y, single, attached = linear(u) + 0.01 * NOISE[:4000], Wilcoxon(3), Wilcoxon(3)
    predictions = [single.update(*sample) for sample in zip(u, y, strict=True)]
    stream = Graph(["u", "y"], "it/prediction").attach(attached, "u", "y", "it").stream()
    pushed = [stream.push({"u": u[k : k + 77], "y": y[k : k + 77]})["it/prediction"] for k in range(0, 4000, 77)]
    assert_allclose(np.concatenate(pushed), predictions, atol=1e-9)
    assert_allclose(Wilcoxon(3).fit(u, y).coefficients_, single.coefficients_, atol=1e-9)


def test_rls_outgrows_weights_that_it_fitted_to_noise():
    for seed in range(30):
        u, noise = np.random.default_rng(seed).standard_normal((2, 2500))
        u[:2000] *= 1e-7
        assert error(RLS(17, 0.99).fit(u, linear(u) + 0.01 * noise), linear) < 0.01


def test_nlms_cancels_an_echo_after_dither_as_it_does_without(measured):
    speech = np.load(measured("audio/speech.npz"))["far"][2800:200_000]
    room, removed = U[:2048] * np.exp(-np.arange(2048) / 300) / 12, []
    for dither in (0, 1e-5, 1e-4):
        u = np.r_[dither * FRESH[:8000], speech]
        echo = fftconvolve(u, room)[: len(u)]
        left = echo - NLMS(2048).learn(u, echo + 1e-3 * np.random.default_rng(2).standard_normal(len(u)))
        removed.append(10 * np.log10(echo[-32_000:].var() / left[-32_000:].var()))
    assert min(removed) > max(30, removed[0] - 1)


def test_a_curve_of_degree_nine_is_not_thrown_by_the_tails_of_jings_example():
    def plant(u):
        return polyval(lfilter([1, 2], 1, u), [0.0001, 0.001, 0.015, -0.0005, -0.0001])

    fits = []
    for seed in range(10):
        u, noise = np.random.default_rng(seed).standard_normal((2, 5000))
        y = plant(u) + noise * np.sqrt(np.mean(plant(u) ** 2)) / 2
        fits.append(100 * (1 - error(LyapunovWiener(2, 9).fit(u, y, passes=3), plant)))
    assert np.median(fits) > 90
    assert min(fits) > 80


@pytest.mark.parametrize(
    ("identifier", "y"),
    [
        (NLMS(8, step=1.5), NOISE),
        (LMS(3, step=0.3), NOISE),
        (LyapunovWiener(3, 2, method="paper", average=False), 0.05 * quadratic(U) + 0.05 * NOISE),
    ],
    ids=["NLMS", "LMS", "Lyapunov"],
)
def test_a_result_that_is_worse_than_nothing_says_so_however_it_was_fed(identifier, y):
    with pytest.warns(IdentificationWarning, match="predicts the latest samples of y worse than"):
        identifier.fit(U, y)
    Graph(["u", "y"], "y").attach(identifier, "u", "y").simulate({"u": U, "y": y})
    with pytest.warns(IdentificationWarning, match="worse than"):
        identifier.predict(U)


def test_with_outliers_false_rls_is_least_squares_on_every_sample():
    u, y = np.where(np.isin(SAMPLE, [20, 900]), 100, U)[:2000], linear(U)[:2000]
    expected = np.linalg.lstsq(toeplitz(u, np.zeros(3)), y)[0]
    assert_allclose(RLS(3, outliers=False).fit(u, y).coefficients_, expected, atol=1e-6)
    assert_allclose(RLS(3).fit(u, y).coefficients_, [0.3, 1, -0.5], atol=1e-3)


def test_with_outliers_false_rare_large_outputs_count_towards_the_mean():
    y, start = linear(U) + 20 * PULSES, wiener(FIR([1, 0.1, 0.1]), Polynomial([0, 1, 0]))
    for make in (
        lambda **setting: RecursiveOutputError(start, **setting),
        lambda **setting: LyapunovWiener(3, 2, **setting),
        lambda **setting: AdaptiveKCCA(3, forgetting=0.9998, **setting),
    ):
        screened, plain = (np.mean(make(outliers=it).fit(U, y).predict(U) - linear(U)) for it in (True, False))
        assert abs(screened) < 0.06
        assert plain == pytest.approx(20 * PULSES.mean(), abs=0.06)


def test_warnings_that_one_thread_withholds_leave_the_others_alone():
    filters = list(warnings.filters)
    with withheld_warnings() as withheld:
        assert warnings.filters == filters
        warn("here")
        with pytest.warns(IdentificationWarning, match="there"):
            (thread := threading.Thread(target=warn, args=["there"])).start()
            thread.join()
    assert withheld == ["here"]
