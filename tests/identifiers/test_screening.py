"""What the identifiers share before they fit: the lags at which an input acts, and the outliers."""

import numpy as np
import pytest
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, Tanh, white
from blocktap.graphs import series, wiener
from blocktap.identifiers import (
    KCCA,
    IdentificationWarning,
    KernelRegression,
    NonparametricWiener,
    OutputError,
    StructureSearch,
)
from blocktap.identifiers.core.influence import influences

U = white(1500, seed=0)
NOISE = white(1500, 0.02, seed=1)
LAGS = np.arange(-500, 500)


@pytest.mark.parametrize("curve", [np.tanh, np.abs])
@pytest.mark.parametrize("lag", [-40, 0, 300])
def test_influence_peaks_at_the_lag_despite_colour_and_an_even_curve(curve, lag):
    u = lfilter([1], [1, -0.8], U)
    assert LAGS[influences(u, np.roll(curve(u), lag) + NOISE, LAGS).max(axis=0).argmax()] == lag


def test_chance_gives_unrelated_slow_signals_an_influence_of_about_one():
    u, y = lfilter([1], [1, -0.9], [U, NOISE])
    assert 0.6 < influences(u, y, LAGS).mean() < 1.2


@pytest.mark.parametrize(
    ("identifier", "b"),
    [
        (KCCA(4), [0] * 9 + [1, 0.5]),
        (NonparametricWiener(2), [0] * 9 + [1, 0.5]),
        (StructureSearch("wiener"), [0] * 9 + [1, 0.5]),
        (KernelRegression(), [1]),
        (OutputError(wiener(FIR([1, 0]), Tanh())), [1, 0.5]),
    ],
    ids=lambda it: type(it).__name__,
)
def test_outliers_are_given_as_indices_into_each_record(identifier, b):
    y = np.tanh(lfilter(b, 1, U)) + NOISE
    y[[100, 333, 1200]] += 10
    y[::97] = np.nan
    identifier.fit([U[:600], U[600:]], [y[:600], y[600:]])
    assert [own.tolist() for own in identifier.outliers_] == [[100, 333], [600]]


def test_outliers_keep_their_indices_where_a_far_input_cuts_the_record():
    u, y = U.copy(), np.tanh(lfilter([0] * 9 + [1, 0.5], 1, U)) + NOISE
    u[400], y[[100, 1200]] = 1e3, 10
    with pytest.warns(IdentificationWarning, match="far outside"):
        assert NonparametricWiener(2).fit(u, y).outliers_[0].tolist() == [100, 1200]


SCREENING = {
    "KCCA": lambda **settings: KCCA(4, **settings),
    "KCCA alone": lambda **settings: KCCA(4, refine=False, **settings),
    "NonparametricWiener": lambda **settings: NonparametricWiener(2, **settings),
    "its stages alone": lambda **settings: NonparametricWiener(2, refine=False, **settings),
    "identify": lambda **settings: StructureSearch("wiener", **settings),
    "OutputError": lambda **settings: OutputError(wiener(FIR([1, 0]), Tanh()), **settings),
}


@pytest.mark.parametrize("name", SCREENING)
def test_thirty_spikes_of_fifty_deviations_are_found_alike_or_kept_on_request(name):
    y, spiked = np.tanh(lfilter([1, 0.5], 1, U)) + NOISE, np.arange(25, len(U), 50)
    y[spiked] += np.random.default_rng(0).choice([-1, 1], 30)
    assert SCREENING[name]().fit(U, y).outliers_[0].tolist() == spiked.tolist()
    assert not len(SCREENING[name](outliers=False).fit(U, y).outliers_[0])


def test_a_regression_keeps_its_outliers_on_request():
    y = np.tanh(U) + NOISE + 50 * (np.arange(len(U)) == 7)
    assert [len(KernelRegression(outliers=it).fit(U, y).outliers_[0]) for it in (True, False)] == [1, 0]


def test_kcca_withstands_many_outliers_of_moderate_size():
    clean = np.tanh(lfilter([1, 0.5], 1, U))
    y = clean + NOISE + 3 * clean.std() * (np.arange(len(U)) % 20 == 15)
    assert np.std(KCCA(4).fit(U, y).predict(U) - clean) < 0.01


@pytest.mark.parametrize("size", [10, 1e6, 30j])
def test_output_error_withstands_outliers(size):
    u = U + 1j * U[::-1] if size.imag else U
    y = lfilter([0.5], [1, -0.7], u) + NOISE + size * (np.arange(len(U)) % 100 == 15)
    fit = OutputError(series(linear=IIR([1], [1, 0]))).fit(u, y)
    assert fit.outliers_[0].tolist() == list(range(15, len(U), 100))
    assert abs(fit.parameters_["linear.a[1]"] + 0.7) < 0.002


def test_output_error_keeps_the_samples_that_a_wrong_graph_misses():
    u = 1.0 * (np.arange(len(U)) % 500 == 50)
    y = lfilter([1, -0.5], [1, -1.6, 0.8], u) + NOISE / 100
    assert not len(OutputError(series(linear=IIR([1], [1, 0]))).fit(u, y).outliers_[0])
