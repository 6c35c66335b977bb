"""Predistorters, ACPR and EVM."""

import numpy as np
import pytest
from predistortion import WIDTH, captured, sagging, transmission
from scipy.signal import welch

from blocktap.blocks import FIR, Delay, Envelope, Polynomial, Rapp, white
from blocktap.graphs import hammerstein, load, parallel, series, wiener
from blocktap.identifiers import acpr, evm, plot_amplifier, plot_spectrum, predistorter
from blocktap.identifiers.amplifiers.measures import spectrum

U, FRESH = transmission(0)[:2500], 0.95 * transmission(1)[:4000]


def tone(frequency, samples=8192):
    return np.exp(2j * np.pi * frequency * np.arange(samples))


def test_acpr_is_that_of_the_worse_neighbour():
    y = tone(0.03) + 0.01 * tone(-0.21) + 0.001 * tone(0.17) + 0.5 * tone(0.4)
    assert acpr(y, 0.2) == pytest.approx(-40, abs=0.01)
    assert acpr(1e-9 * y, 2e6, 3.5e6, sample_rate=1e7) == pytest.approx(20 * np.log10(0.5), abs=0.01)
    assert acpr(white(100_000, dtype=complex, seed=0), 0.1) == pytest.approx(0, abs=0.2)
    with pytest.raises(ValueError, match="give sample_rate"):
        acpr(y, 20e6)
    with pytest.raises(ValueError, match="needs 400"):
        acpr(y[:300], 0.2)


@pytest.mark.parametrize(("samples", "bins", "dtype"), [(30_000, 1001, complex), (5000, 1024, float), (65, 400, float)])
def test_the_spectrum_is_welchs(samples, bins, dtype):
    x, length = white(samples, dtype=dtype, seed=0), min(bins, samples // 2)
    expected = welch(x, 1, "blackmanharris", length, 3 * length // 4, detrend=False, return_onesided=False)
    np.testing.assert_allclose(spectrum(x, bins), np.fft.fftshift(expected, axes=1))


def test_acpr_counts_a_short_burst_alike_wherever_it_falls():
    burst = np.pad(0.1 * tone(0.2, 100) * np.hanning(100), (3500, 4592))
    assert np.ptp([acpr(tone(0.03) + np.roll(burst, shift), 0.2) for shift in range(0, 1000, 125)]) < 0.5


@pytest.mark.parametrize("delay", [0, 7, -30, 2.4])
def test_evm_ignores_gain_and_delay_and_can_keep_to_the_channel(delay):
    u, middle = transmission(2), slice(8000, 12_000)
    u, late = (
        u[middle],
        (2 - 1j) * np.fft.ifft(np.fft.fft(u) * np.exp(-2j * np.pi * np.fft.fftfreq(len(u)) * delay))[middle],
    )
    y = late + 0.03 * late.std() * tone(0.3, len(late))
    assert evm(u, late) < 0.01 and evm(u, y, WIDTH) < 0.01 and evm(u, y) == pytest.approx(3, rel=0.03)


def test_a_parallel_model_is_linearised_at_the_gain_and_delay_that_are_stated(tmp_path):
    cubic = hammerstein(Envelope(Polynomial([0, 0, 0.005j])), FIR([0.5, 1]))
    amplifier = series(Delay(5), parallel(wiener(FIR([3j, 0.4]), Rapp(1, 11, 1.5)), cubic))
    made = predistorter(amplifier, U)
    made.save(tmp_path / "predistorter.json")
    assert load(tmp_path / "predistorter.json") == made and load(tmp_path / "predistorter.json").gain == made.gain
    y = amplifier.simulate(load(tmp_path / "predistorter.json").simulate(FRESH)["y"])["y"]
    error = (y[made.delay :] - made.gain * FRESH[: -made.delay])[100:]
    assert error.std() < 2e-3 * y.std() and acpr(y[100:], WIDTH) < acpr(amplifier.simulate(FRESH)["y"], WIDTH) - 15


@pytest.mark.thorough
def test_a_capture_with_a_lead_and_a_frequency_offset_linearises_an_amplifier_that_is_no_cascade():
    y = captured(sagging, U, 0) * tone(1e-4, len(U))
    sent = sagging(predistorter(U[:-3], y[3:]).simulate(FRESH)["y"])
    assert acpr(sent[200:], WIDTH) < acpr(sagging(FRESH), WIDTH) - 15 and evm(FRESH, sent) < evm(U, sagging(U)) / 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((U.real, U.real), "complex baseband"),
        ((U[:200], U[:200]), "at least 1000"),
        ((U, FRESH[: len(U)]), "nothing like"),
        ((U, 0 * U), "nothing like"),
        ((np.where(np.arange(len(U)) == 9, np.nan, U), U), "9"),
        (("amplifier", U), "u"),
    ],
)
def test_what_cannot_be_linearised_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        predistorter(*arguments)


def test_a_lone_block_is_linearised_and_a_long_record_has_the_evm_of_its_parts():
    amplifier, u = Rapp(1, 1.5 * np.abs(U).max(), 1), np.tile(U[:1000], 100)
    assert evm(u, amplifier(u)) == pytest.approx(evm(u[:20_000], amplifier(u[:20_000])), rel=0.01)
    assert evm(u, amplifier(predistorter(amplifier, U[:1000]).simulate(u)["y"])) < evm(u, amplifier(u)) / 10


def test_the_plots_show_the_curve_and_the_tones():
    amplifier = series(Delay(3), Envelope(Polynomial([2j, 0, -0.1j])))
    amplitude, phase, _ = plot_amplifier(amplifier, U, amplifier.simulate(U)["y"])
    drive, output = amplitude.lines[0].get_data()
    np.testing.assert_allclose(output, 2 * drive - 0.1 * drive**3)
    np.testing.assert_allclose(phase.lines[1].get_ydata(), 90)
    first, second = plot_spectrum({"a": tone(0.125), "b": 0.1 * tone(-0.25)}, sample_rate=8).lines
    assert first.get_xdata()[first.get_ydata().argmax()] == 1 and second.get_ydata().max() == pytest.approx(-20)
