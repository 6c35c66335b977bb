"""`identify` with default settings on the public benchmark records."""

import measured as records
import numpy as np
import pytest

from blocktap.identifiers import identify

pytestmark = pytest.mark.thorough


def test_wiener_hammerstein(measured):
    measured("wiener_hammerstein")
    training, test = records.wiener_hammerstein()
    fit = identify(*training)
    assert fit.structure_ == "lnl"
    assert test.rmse(fit) < 0.28e-3


def test_silverbox(measured):
    measured("silverbox")
    training, *tests = records.silverbox()
    fit = identify(*training)
    assert fit.structure_ == "feedback"
    np.testing.assert_array_less([test.rmse(fit) for test in tests], [0.28e-3, 0.40e-3, 0.27e-3])


def test_cascaded_tanks(measured):
    measured("cascaded_tanks")
    training, test = records.cascaded_tanks()
    assert test.rmse(identify(*training)) < 0.35


def test_amplifier(measured):
    measured("amplifier")
    training, test = records.amplifier()
    fit = identify(*training)
    assert test.nmse(fit) < -38.5
    assert len(fit.parameters_) < 590


def test_ph(measured):
    measured("daisy")
    training, test = records.daisy("pHdata", [1, 2], 3, 1000)
    # The test skirts the titration's jump, so a fit's error is much a matter of chance.
    errors = [test.rmse(identify(training.u[:stop], training.y[:stop])) for stop in range(996, 1001)]
    assert np.median(errors) < 0.5 * test.rmse(identify(*training, "linear"))
