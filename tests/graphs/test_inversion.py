import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from user_blocks import Backlash

from blocktap.blocks import (
    FIR,
    IIR,
    DeadZone,
    Delay,
    Envelope,
    Gain,
    GaussianNoise,
    Offset,
    PiecewiseLinear,
    Polynomial,
    Quantiser,
    Rapp,
    Saleh,
    Saturation,
    Spline,
    StateSpace,
    Static,
    Tanh,
    white,
)
from blocktap.graphs import feedback, hammerstein, inverse, lnl, nln, parallel, series, wiener

U = white(1500, 0.3, distribution="uniform", seed=0)
BASEBAND = white(1500, 0.2, distribution="uniform", dtype=complex, seed=0)


def error(first, second, u, delay):
    """The largest error of the two in series, after the start."""
    y = series(first, second).without_noise().simulate(u)["y"]
    return np.abs(y[delay:] - u[: len(u) - delay])[200:].max()


@pytest.mark.parametrize(
    ("plant", "u"),
    [
        (wiener(IIR([0, 0, 1, 0.5], [1, -0.6]), Tanh(2, 2), GaussianNoise()), U),
        (hammerstein(Polynomial([0.1, 1, 0.3, 0.5]), FIR([1, 0.37, -0.28])), U),
        (lnl(FIR([0.4, 1]), Spline.through([-2, 0, 1, 2], [3, 0, -1, -3]), series(Delay(7), FIR([1, -2.5, 0.3]))), U),
        (nln(PiecewiseLinear([-1, 0, 1], [-3, 0, 1]), StateSpace(0.5, 1, 1), Saturation(9)), U),
        (series(Offset(5), Gain(-2), IIR([[1, 0.5], [0, 2]], [[1, 0.2], [1, -0.4]])), U),
        (wiener(FIR([1, 0.2j]), Saleh()), BASEBAND),
        (lnl(FIR([0.3j, 1]), Rapp(2, 3), IIR([1j], [1, 0.2])), BASEBAND),
        (series(Envelope(Spline.through([0, 0.5, 1], [1, 0.9 + 0.1j, 0.7 + 0.3j]))), BASEBAND),
    ],
)
def test_the_inverse_equalises_and_predistorts(plant, u):
    for undo in inverse(plant), inverse(plant, u):
        assert error(plant, undo, u, undo.delay) < 2e-5
        assert error(undo, plant, u, undo.delay) < 2e-5


def test_a_minimum_phase_filter_is_inverted_exactly_and_another_with_a_delay():
    exact = inverse(series(linear=FIR([0, 2, 1])))
    assert (exact["linear"], exact.delay) == (IIR([1], [2, 1]), 1)
    late = inverse(series(linear=FIR([1, 2])), tolerance=1e-3)
    assert 9 <= late.delay <= 12
    assert_allclose(late["linear"].coefficients[-2::-1], 0.5 * (-0.5) ** np.arange(late.delay))


@pytest.mark.parametrize(
    ("curve", "span"),
    [
        (Tanh(1e6, 1e-6), (-4e-6, 4e-6)),
        (Polynomial([0, 0, 0, 1]), (-1, 2)),
        (Polynomial([0, 0, 1]), (1000, 1001)),
        (Polynomial([0, 0, 1]), (0, 1)),
        (Static(np.log), (0.01, 5)),
        (Static(np.exp), (-5, 5)),
        (Static(lambda x: x + 0.5 * np.abs(x)), (-1, 1.3)),
        (DeadZone(1), (1.5, 4)),
    ],
)
def test_tables_meet_the_tolerance(curve, span):
    x = np.linspace(*span, 9973)
    assert_allclose(inverse(series(curve), span).simulate(curve(x))["y"], x, rtol=0, atol=2e-6 * np.ptp(span))


def test_an_output_out_of_reach_asks_for_the_nearest_one():
    assert 3 < inverse(series(Tanh())).simulate([50.0])["y"][0] < 7
    drive = inverse(series(Saleh())).simulate([5j])["y"]
    assert Saleh()(drive) == pytest.approx(1j * 2.1587 / 2 / np.sqrt(1.1517), rel=1e-3)


def test_a_pair_stands_for_every_signal_between_its_ends():
    plant = wiener(FIR([1, -0.5]), Saturation(1.5))
    worst = np.resize([0.99, -0.99], 300)
    assert error(plant, inverse(plant, (-1, 1)), worst, 0) < 1e-12
    with pytest.raises(ValueError, match=r"from -1\.65 to 1\.65"):
        inverse(plant, (-1.1, 1.1))


def test_regularisation_inverts_a_filter_where_it_passes():
    lowpass = series(IIR(*signal.butter(4, 0.4)))
    with pytest.raises(ValueError, match=r"nothing at 0\.5 cycles.*regularisation"):
        inverse(lowpass)
    undo, tone = inverse(lowpass, regularisation=1e-5), np.sin(np.arange(1500))
    assert error(lowpass, undo, tone, undo.delay) < 1e-4


@pytest.mark.parametrize(
    ("plant", "over", "message"),
    [
        (series(static=Polynomial([0, 3, 0, -1])), (-2, 2), r"'static' has no inverse.*from -1 to 1, .* -2 to 2"),
        (series(Polynomial([0, 3, 0, -1])), None, "has one from -1 to 1"),
        (series(Polynomial([0, 2, 1])), (-3, 3), r"has one from -(1|0\.999)\S* to inf"),
        (series(Saturation(0.5)), (-1, 1), r"has one from -0\.5 to 0\.5"),
        (series(Saleh()), (0, 2), r"amplitudes from 0 to 2.*from 0 to 0\.93"),
        (series(DeadZone(0.5)), None, "no inverse"),
        (series(Quantiser(0.1)), (-1, 1), "no inverse"),
        (series(Polynomial([2])), (-1, 1), "none in any part"),
        (series(Polynomial([0, 1, 0.1])), BASEBAND, "no envelope curve"),
        (series(Static(np.sinh)), None, "no range of its own"),
        (series(Tanh()), (1, -1), "over must be"),
        (series(Gain(0)), None, "passes nothing"),
        (series(Backlash(1)), None, "only filters and curves"),
        (parallel(Tanh(), Gain(1)), None, "in series"),
        (feedback(Delay()), None, "in series"),
    ],
)
def test_refusals_name_the_cause(plant, over, message):
    with pytest.raises(ValueError, match=message):
        inverse(plant, over)


def test_sections_that_only_delay_and_scale_are_undone():
    undone = series(IIR([[0, 2], [0, 3]], [[1], [1]])).inverse()
    assert undone.delay == 2
    assert_allclose(undone.simulate([6, 12, 0])["y"], [1, 2, 0])
