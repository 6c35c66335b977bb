"""Captures of amplifiers: look-ahead, gain out of band, and the receiver's carrier."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import firwin, lfilter

from blocktap.blocks import white
from blocktap.identifiers import OutputError, identify, load, plot_output, validate


def transmission(samples, seed, band=0.25):
    u = lfilter(firwin(201, band, window=("kaiser", 10)), 1, white(samples + 400, dtype=complex, seed=seed))[300:]
    return u / u.std()


def capture(seed, samples=3000, band=0.25, noise=1e-3, lead=2):
    """A Wiener amplifier whose strongest coefficient is its third, recorded so many samples early."""
    u = transmission(samples, seed, band)
    x = lfilter([0.1j, -0.2, 1, 0.2 + 0.1j], 1, u)
    y = x * (1 - (0.03 - 0.01j) * np.abs(x) ** 2) + white(len(u), noise, dtype=complex, seed=seed + 50)
    return u[50:][:samples], y[50 + lead :][:samples]


def nmse(y, predicted, skip=10):
    return 10 * np.log10(np.mean(np.abs(y - predicted)[skip:] ** 2) / np.mean(np.abs(y) ** 2))


def turned(y, frequency, phase=0.0):
    return y * np.exp(1j * (2 * np.pi * frequency * np.arange(len(y)) + phase))


@cache
def looking_ahead():
    return identify(*capture(1), "wiener")


def test_precursors_give_a_lead_and_predict_lines_up_to_the_last_sample():
    fit, (u, y) = looking_ahead(), capture(0)
    assert fit.lead_ >= 1 and f"by {fit.lead_} sample" in str(fit) and fit.frequency_offset_ == 0
    assert nmse(y, fit.predict(u)) < -55 and nmse(y, fit.predict(u, initial=y[:20])) < -55
    assert np.abs(y - fit.predict(u))[-3:].max() < 0.01
    np.testing.assert_allclose(fit.predict(u)[: -fit.lead_], fit.model_.simulate(u)["y"][fit.lead_ :])
    assert fit.free_run_.rmse < 1.5e-3 and [len(fit.predict(u[:n])) for n in (0, 1, 9)] == [0, 1, 9]


def test_all_that_reads_a_fit_allows_for_its_lead(tmp_path):
    fit, (u, y) = looking_ahead(), capture(0)
    fit.save(tmp_path / "fit.json")
    np.testing.assert_array_equal(load(tmp_path / "fit.json").predict(u), fit.predict(u))
    checked = validate(fit, u, y, y[:20])
    assert checked.nmse < -55 and checked.skipped == 20 and validate(fit, u, y).nmse < -55 and fit.score(u, y) > 0.999
    assert float(plot_output(fit, u, y, y[:20])[0].get_title().split()[-1]) < 2e-3
    np.testing.assert_allclose(fit.output_band(u).estimate, fit.predict(u))
    for again in (OutputError(fit).fit(u, y), identify(u, y, start=fit)):
        assert again.lead_ >= 1 and nmse(y, again.predict(u)) < -55


@pytest.mark.parametrize("lead", [3, 40])
def test_a_complex_output_may_lead_by_much(lead):
    fit, (u, y) = identify(*capture(1, band=0.9, lead=lead), "wiener"), capture(0, band=0.9, lead=lead)
    assert fit.lead_ == lead and nmse(y[:-lead], fit.predict(u)[:-lead]) < -50


def test_noise_on_a_narrow_input_is_not_amplified():
    u, y = capture(0)
    assert nmse(y, looking_ahead().predict(u + white(len(u), 0.01, dtype=complex, seed=9))) < -38


@pytest.mark.parametrize("seed", range(2))
def test_a_real_model_is_tame_where_the_input_had_no_power(seed):
    """The plant's echo is out of a short filter's reach, which a huge gain could make up for."""
    u = transmission(3000, seed, 0.1).real
    y = lfilter(np.r_[1, np.zeros(14), 0.3], 1, u) + 0.05 * u**2 + white(len(u), 0.003, seed=9)
    fit = identify(u, y, "linear")
    added = fit.predict(u + white(len(u), 0.01, seed=8)) - fit.predict(u)
    assert added.std() < 0.03 and fit.rmse_ < 0.045


@pytest.mark.filterwarnings("error")
def test_a_gain_that_the_records_insist_on_is_kept():
    u = transmission(3000, 0, 0.25).real
    fit = identify(u, lfilter([1, -1.7, 0.8], 1, u) + white(len(u), 1e-3, seed=9), "linear")
    np.testing.assert_allclose(fit.model_.linearise(0).impulse_response(4), [1, -1.7, 0.8, 0], atol=0.05)


@pytest.mark.parametrize("frequency", [1e-6, -0.013])
def test_a_frequency_offset_is_found_and_removed(frequency):
    (u, y), (fresh_u, fresh_y) = capture(1), capture(0)
    fit = identify(u, turned(y, frequency), "wiener", sample_rate=1e6)
    assert fit.frequency_offset_ == pytest.approx(1e6 * frequency, abs=0.02) and "Hz was removed" in str(fit)
    assert nmse(fresh_y, fit.predict(fresh_u)) < -55
    assert validate(fit, fresh_u, turned(fresh_y, frequency, 2.0)).nmse < -55


def test_captures_that_differ_in_phase_give_one_model():
    (u, y), (other_u, other_y) = capture(1), capture(0, 2000)
    fit = identify([u, other_u], [y, turned(other_y, 0, 1.0)], "wiener")
    assert fit.frequency_offset_ == 0 and fit.phase_offsets_ == pytest.approx([0, 1], abs=1e-3) and fit.rmse_ < 1.5e-3


@pytest.mark.parametrize("u", [white(22, dtype=complex, seed=0), np.exp(0.3j * np.arange(400))])
def test_a_short_record_and_a_tone_need_no_lead(u):
    fit = identify(u, 2j * u, "linear")
    assert fit.lead_ == 0 and fit.rmse_ < 1e-6
