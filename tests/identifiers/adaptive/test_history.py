import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from blocktap.blocks import white
from blocktap.graphs import Follower, Graph
from blocktap.identifiers import NLMS

U = white(300, seed=0)
Y = lfilter([1, -0.5, 0.2], 1, U) + 3 + white(300, 0.1, seed=1)


class ReadFromModel(NLMS):
    """An identifier that does not say where its parameters lie."""

    def _recorded_weights(self):
        return None


def by_fit(identifier):
    return identifier.fit(U, Y)


def by_chunks(identifier):
    for part in np.split(np.arange(300), [1, 50, 70, 71, 200]):
        identifier = pickle.loads(pickle.dumps(identifier.partial_fit(U[part], Y[part])))
        with pytest.raises(ValueError, match="NaN"):
            identifier.partial_fit([1, np.nan], [0, 0])
    return identifier


def by_update(identifier):
    for sample in zip(U, Y, strict=True):
        identifier.update(*sample)
    return identifier


def attached(identifier):
    Graph(["u", "y"], "y").attach(identifier, "u", "y").simulate({"u": U, "y": Y})
    return identifier


def streamed_in_a_loop(identifier):
    stream = Graph(["u", "y"], "copy").attach(identifier, "u", "y", "it").add("copy", Follower("it"), "u").stream()
    for part in np.split(np.arange(300), [30, 100]):
        stream.push({"u": U[part], "y": Y[part]})
    return identifier


@pytest.mark.parametrize("feed", [by_fit, by_chunks, by_update, attached, streamed_in_a_loop])
@pytest.mark.parametrize("kind", [NLMS, ReadFromModel])
def test_a_snapshot_is_the_estimate_after_that_many_samples(kind, feed):
    history = feed(kind(3, offset=True).record_history(7)).history_
    assert_array_equal(history.samples, np.arange(7, 301, 7))
    assert history.names == (*(f"linear.coefficients[{i}]" for i in range(3)), "output_offset.offset")
    for row in (9, 20, -1):
        shorter = NLMS(3, offset=True).fit(U[: history.samples[row]], Y[: history.samples[row]])
        assert_allclose(history["linear"][row], shorter.coefficients_)
        assert_allclose(history["output_offset.offset"][row], shorter.offset_)


def test_a_history_longer_than_the_tape_is_whole():
    u = white(3000, seed=2)
    fit = NLMS(200).record_history(1).fit(u, u)
    assert_array_equal(fit.history_.samples, np.arange(1, 3001))
    assert_array_equal(fit.history_.values[-1], fit.coefficients_)


def test_the_warm_up_has_a_history_and_fit_forgets_it():
    nlms = NLMS(3).record_history(10).partial_fit(U[:30], Y[:30])
    assert list(nlms.history_.samples) == [10, 20, 30]
    assert len(nlms.partial_fit(U[30:], Y[30:]).history_.samples) == 30
    assert len(nlms.fit(U[:100], Y[:100]).history_.samples) == 10


def test_a_history_must_be_asked_for():
    with pytest.raises(ValueError, match="call record_history"):
        NLMS(3).fit(U, Y).history_  # noqa: B018
    with pytest.raises(ValueError, match="stride must be a whole number"):
        NLMS(3).record_history(0)
