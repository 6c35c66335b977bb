"""A start that is drawn for signals of unit size must serve in any units."""

import numpy as np
import pytest
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, Envelope, Offset, Polynomial, Saturation, Sum, Tanh, white
from blocktap.graphs import Graph, series, wiener
from blocktap.identifiers import IdentificationWarning, OutputError, RecursiveOutputError

U, NOISE = white(2200, seed=0), white(2200, 0.02, seed=1)
UNIT = IIR([1, 0], [1, 0])


def slow(x):
    return lfilter([0.3, 0.1], [1, -0.9], x)


def loop(b, a, curve):
    graph = Graph("u", "y").add("level", Offset(0), "u").add("e", Sum("+-"), "level", "back")
    return graph.add("x", IIR([0, b], [1, a]), "e").add("back", curve, "x").add("y", Offset(0), "x")


def error(identifier, clean, u_gain, u_level, y_gain, y_level):
    """The free-run error, over the noise, after a fit to a record that starts in motion."""
    u, y = u_gain * U + u_level, y_gain * (clean + NOISE) + y_level
    predicted = (identifier.fit(u[200:], y[200:]).predict(u) - y_level) / y_gain
    return np.sqrt(np.mean((predicted - clean)[500:] ** 2)) / NOISE.std()


@pytest.mark.parametrize("kind", [OutputError, RecursiveOutputError])
@pytest.mark.parametrize("units", [(1e3, 0, 1e3, 0), (1e-3, 0, 1, 0), (1e6, 0, 1e-6, 0), (5, 300, 0.01, 2)])
def test_a_saturating_curve(kind, units):
    assert error(kind(series(UNIT, Offset(0), Tanh(), Offset(0))), np.tanh(slow(U)), *units) < 0.3


@pytest.mark.parametrize("units", [(1e-3, 0, 1e-3, 0), (1, 300, 1, 0), (1e3, 1e4, 1e-3, 5)])
def test_kinks_and_loops(units):
    assert error(OutputError(series(Saturation(), UNIT, Offset(0))), slow(np.clip(U, -0.5, 0.8)), *units) < 0.3
    clean = loop(0.4, -0.6, Tanh(width=0.5)).simulate(U)["y"]
    assert error(OutputError(loop(0.5, -0.3, Tanh())), clean, *units) < 0.3


def test_a_start_that_suits_the_input_alone():
    start = series(Saturation(295, 305), UNIT, Offset(0))
    assert error(OutputError(start), slow(np.clip(U, -0.5, 0.8)), 5, 300, 1e-6, 0) < 0.3


def test_frozen_and_bounded_parameters_stay_so():
    start = wiener(FIR([1, 0]), Tanh())
    fit = OutputError(start, frozen="linear.coefficients[0]", bounds={"static.gain": (0, 1.9)})
    fit.fit(1e6 * U, 2 * np.tanh(lfilter([0.5, 0.25], 1, U)))
    assert fit.model_["linear"].coefficients == pytest.approx([1, 0.5], abs=0.01)
    assert fit.model_["static"].gain == 1.9


def test_complex_signals():
    u = white(1000, dtype=complex, seed=0)
    y = wiener(FIR([1, 0.3j]), Envelope(Polynomial([1, 0.1j, -0.05]))).simulate(u)["y"]
    fit = OutputError(wiener(FIR([1 + 0j, 0]), Envelope(Polynomial([1 + 0j, 0, 0])))).fit(1e6 * u, 1e-6 * y)
    np.testing.assert_allclose(1e6 * fit.predict(1e6 * u), y, atol=1e-6)


@pytest.mark.parametrize("kind", [OutputError, RecursiveOutputError])
def test_a_level_that_no_free_parameter_takes_up_is_reported(kind):
    with pytest.warns(IdentificationWarning, match="nothing|Offset"):
        kind(series(UNIT, Offset(0), Tanh(), Offset(0)), free="block3").fit(U + 300, np.tanh(slow(U)))
