"""A prediction that starts in mid-record, from fewer outputs than the plant's dead time."""

import numpy as np
import pytest
from scipy.signal import lfilter

from blocktap.blocks import IIR, Median, Network
from blocktap.graphs import Graph, series
from blocktap.identifiers.core.starting_state import estimated_state

DEAD = np.zeros(40)
LAG, TANK = (np.r_[DEAD, 0.05], [1, -0.95]), (np.r_[DEAD, 0.01], [1, -1])


def started(plant, u, initial):
    model = series(IIR(*plant))
    return model.simulate(u, state=estimated_state(model, u, initial))["y"]


@pytest.mark.parametrize("plant", [LAG, TANK])
@pytest.mark.parametrize("start", [1500, 1570, 1640])
def test_the_dead_time_holds_the_past_of_a_tone(plant, start):
    u = np.sin(np.arange(2500) / 30)
    y = lfilter(*plant, u)[start:]
    assert np.std(started(plant, u[start:], y[:10]) - y) < 0.03 * y.std()


def test_a_tank_keeps_the_level_that_it_was_seen_at():
    u = np.random.default_rng(0).standard_normal(1000)
    y = lfilter(*TANK, u)[200:] + 5
    assert np.abs(started(TANK, u[200:], y[:10]) - y).max() < 0.2  # 30 unseen inputs add 0.055, as a deviation


@pytest.mark.parametrize("given", [1, 10, 60])
def test_a_step_at_the_first_sample_starts_from_rest(given):
    y = lfilter(*LAG, u := np.ones(200))
    np.testing.assert_allclose(started(LAG, u, y[:given]), y, atol=1e-6)


def test_each_of_a_median_of_networks_starts_from_the_outputs():
    def ringing(scale):
        rotation = 0.999 * np.array([[np.cos(0.3), -np.sin(0.3)], [np.sin(0.3), np.cos(0.3)]])
        seen, none = np.array([[scale, 0]]), np.zeros((1, 1))
        return Network(rotation, 0.05 * seen.T / scale**2, seen, none, 0 * seen.T, 0 * seen, none, none, np.zeros(4))

    model = Graph("u", "y").add("a", ringing(1), "u").add("b", ringing(5), "u")
    model.add("y", Median(2), "a", "b")
    u = np.random.default_rng(0).standard_normal(1500)
    y = model.simulate(u)["y"][1000:]
    run = model.simulate(u[1000:], taps=["a", "b"], state=estimated_state(model, u[1000:], y[:20]))
    assert max(np.abs(run[tap] - y).max() for tap in "aby") < 0.01 * y.std()
