"""Signals with pandas time indexes are paired by time, and not by position."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from blocktap.blocks import IIR, Tanh
from blocktap.graphs import series
from blocktap.identifiers import ARX, OutputError, identify, validate

RANDOM = np.random.default_rng(0)
TIMES = pd.date_range("2026-03-01", periods=600, freq="2s", tz="Europe/Oslo")
U = pd.Series(np.repeat(RANDOM.integers(0, 5, 60), 10).astype(float), TIMES)
CLEAN = lfilter([0, 0, 0, 0.3], [1, -0.8], U)
Y = pd.Series(CLEAN + 0.01 * RANDOM.standard_normal(600), TIMES)
JITTER = pd.to_timedelta(RANDOM.uniform(-0.1, 0.1, 600), unit="s")


@pytest.mark.parametrize(
    ("u", "y"),
    [
        (U, Y),
        (U[:-20], Y[20:]),
        (U[20:], Y[:-20]),
        (U[::-1], Y[::-1]),
        (U, Y[RANDOM.random(600) > 0.2]),
        (U.to_frame(), Y.tz_convert("UTC").to_frame()),
        (U[U.diff() != 0], Y),
        (U[U.diff() != 0], Y[Y.round(1).diff() != 0]),
        (U.set_axis(TIMES + JITTER), Y.set_axis(TIMES + JITTER)),
        (U.set_axis(TIMES - TIMES[0]), Y.set_axis(TIMES - TIMES[0])),
        (U, Y.to_numpy()),
    ],
)
def test_the_same_plant_and_rate_are_found(u, y):
    fit = identify(u, y)
    assert (fit.structure_, fit.delay_) == ("process", 3)
    assert fit.model_.sample_rate == pytest.approx(0.5, rel=1e-3)
    np.testing.assert_allclose(fit.model_["linear"].poles(), [0.8], atol=0.003)


def test_a_prediction_has_the_rows_of_its_input():
    fit = identify(U, Y)
    whole, moves = fit.predict(U, initial=Y[:30]), (U.diff() != 0).to_numpy()
    np.testing.assert_allclose(whole, CLEAN, atol=0.02)
    np.testing.assert_allclose(fit.predict(U[::-1], initial=Y[:30][::-1]), whole[::-1])
    np.testing.assert_allclose(fit.predict(U[moves]), fit.predict(U)[moves])


def test_every_identifier_aligns_and_keeps_the_rate():
    for identifier in (ARX(1, 1, 3), OutputError(series(linear=IIR([0, 0, 0, 1], [1, -0.5])))):
        model = identifier.fit(U[:-20], Y[20:][::-1]).model_
        assert model.sample_rate == 0.5
        np.testing.assert_allclose(model["linear"].poles(), [0.8], atol=0.003)


def test_arrays_take_a_rate():
    assert identify(U.to_numpy(), Y.to_numpy(), sample_rate=50).model_.sample_rate == 50


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (TIMES[0] + pd.to_timedelta(np.cumsum(RANDOM.uniform(1, 9, 600)), unit="s"), "unevenly spaced"),
        (TIMES[:300].append(TIMES[:300]), "repeats"),
        (TIMES[:-1].append(pd.DatetimeIndex([pd.NaT], tz=TIMES.tz)), "lacks an instant"),
        (TIMES[:300].append(TIMES[300:] + pd.Timedelta(days=900)), "give each stretch as a record"),
    ],
)
def test_a_clock_that_cannot_be_followed_is_refused(times, message):
    with pytest.raises(ValueError, match=message):
        identify(U.set_axis(times), Y.set_axis(times))


def test_rates_and_spans_that_disagree_are_refused():
    with pytest.raises(ValueError, match=r"sampled every 2 s.*1 s"):
        identify(U, Y, sample_rate=1)
    with pytest.raises(ValueError, match="do not overlap"):
        identify(U[:200], Y[300:])
    with pytest.raises(ValueError, match="only some signals have a time index"):
        identify(U[::-1], Y.to_numpy())


@pytest.mark.parametrize("rows", [np.arange(600)[::-1], np.flatnonzero(U.diff() != 0)], ids=["reversed", "moves"])
def test_a_band_and_a_training_range_follow_the_index(rows):
    fit = OutputError(series(IIR([0, 0, 0, 0.3], [1, -0.8]))).fit(U, Y)
    np.testing.assert_allclose(fit.output_band(U.iloc[rows]), np.array(fit.output_band(U))[:, rows])
    model, known = series(fit.model_, Tanh(), sample_rate=0.5), slice(rows.max() + 1)
    found, expected = (validate(model, U, Y, training=it).ranges for it in (U.iloc[rows], U[known].to_numpy()))
    assert found == expected


def test_validate_reads_initial_by_its_index_and_refuses_another_rate():
    model, late = series(IIR([0, 0, 0, 0.3], [1, -0.8]), sample_rate=0.5), slice(100, None)
    sparse = Y[late][:21:5]
    found, expected = (validate(model, U[late], Y[late], it) for it in (sparse, sparse.asfreq("2s").to_numpy()))
    assert (found.skipped, found.rmse) == (21, expected.rmse)
    with pytest.raises(ValueError, match="sampled every 4 s, and not every 2 s"):
        validate(model, U[::2], Y[::2])


@pytest.mark.parametrize("method", ["score", "forecast"])
def test_a_fit_refuses_records_at_another_rate(method):
    fit = OutputError(series(IIR([0, 0, 0, 0.3], [1, -0.8]))).fit(U, Y)
    with pytest.raises(ValueError, match="sampled every 4 s, and not every 2 s"):
        getattr(fit, method)(U[::2], Y[::2])
