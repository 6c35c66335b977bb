"""The structures "state_space" and "network", through `identify`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from blocktap.blocks import StateSpace
from blocktap.graphs import load
from blocktap.identifiers import OutputError, RecursiveOutputError, identify, validate
from blocktap.identifiers.batch.network.race import Race
from blocktap.identifiers.plots import plot_model


def relative(error, y):
    return np.max(np.sqrt(np.mean(error**2, axis=0)) / y.std(axis=0))


def bilinear(u):
    """A lag whose speed depends on its input, in other units. It settles at u/(1 + 0.6u)."""
    x, y = 0.0, []
    for value in u:
        y.append(x)
        x += 0.25 * (value - (1 + 0.6 * value) * x)
    return 300 + 20 * np.array(y)


@pytest.fixture(scope="module")
def case():
    random = np.random.default_rng(0)
    u = np.repeat(random.uniform(-1, 1, 300), 4)
    y = bilinear(u)
    u = 1e-3 * (u + 5)
    return identify(u[:600], y[:600] + 0.05 * random.normal(size=600), sample_rate=10), u[600:], y[600:]


def test_a_network_wins_where_no_cascade_fits_and_leaves_the_best_one_to_take(case):
    fit, u, y = case
    assert (fit.structure_, fit.delay_, fit.candidates_[0].structure) == ("network", 1, "network")
    error = relative(fit.predict(u, initial=y[:10]) - y, y)
    assert error < 0.01
    assert 2 * error < relative((fit.cascade_.simulate(u)["y"] - y)[50:], y) < 0.5
    assert {"linear", "state_space"} < {entry.structure for entry in fit.candidates_}


def test_a_network_is_an_ordinary_graph(case, tmp_path):
    fit, u, y = case
    fit.model_.save(tmp_path / "model.json")
    fit.save(tmp_path / "fit.json")
    assert load(tmp_path / "model.json") == fit.model_ == pickle.loads(pickle.dumps(fit)).model_
    assert "network" in fit.model_.to_svg()
    small = fit.model_.linearise(5e-3)
    assert_allclose(small.gain, 20 / 1e-3, rtol=0.1)
    assert validate(fit, u, y + 0.05 * np.random.default_rng(1).normal(size=len(y))).fit > 98


@pytest.mark.filterwarnings("ignore:OutputError did not converge")
def test_a_network_can_be_refined_and_followed(case):
    fit, u, y = case
    for method in OutputError(fit.model_, iterations=8), RecursiveOutputError(fit.model_):
        assert relative((method.fit(u, y + 2).predict(u) - y - 2)[50:], y) < 0.5 * 2 / y.std()


def test_a_network_rests_at_the_operating_point_and_is_bounded(case):
    fit, u, y = case
    assert np.ptp(fit.predict(np.full(100, -fit.model_["input_offset"].offset))) < 1e-6 * y.std()
    assert all(np.abs(block.linear.poles()).max() < 1 for block in fit.model_.blocks.values() if block.states)
    assert np.abs(fit.predict(np.tile(u - u.mean(), 10) * 100) - y.mean()).max() < 1e5 * y.std()


def test_a_network_prints_and_plots_what_it_does(case):
    fit = case[0]
    rows = {line[:22].strip(): line[22:].split() for line in str(fit).splitlines()}
    levels = np.array(rows["With u held at"], float) * 1e3 - 5
    assert_allclose(np.array(rows["y settles at"], float)[1:], (300 + 20 * levels / (1 + 0.6 * levels))[1:], atol=1)
    assert "curves; at rest, pole" in str(fit) and "cascade_" in str(fit)
    for subject in fit, fit.model_:
        poles, static, steps = plot_model(subject)
        level, settled = static.lines[0].get_xydata()[10]
        assert_allclose(settled, bilinear([1e3 * level - 5] * 100)[-1], atol=0.5)
        assert len(steps.lines) == 3 and poles.get_legend()


def test_a_record_that_a_cascade_explains_does_not_pay_for_a_network(monkeypatch):
    monkeypatch.setattr(Race, "__init__", None)
    random = np.random.default_rng(2)
    u = random.normal(size=500)
    fit = identify(u, signal.lfilter([0, 0.5], [1, -0.7], u + 0.5 * u**2) + 0.05 * random.normal(size=500))
    assert fit.structure_ == "hammerstein"
    assert fit.cascade_ == fit.model_


def modal_plant(random, modes, inputs, outputs, samples):
    poles = random.uniform(0.95, 0.99, modes) * np.exp(1j * np.linspace(0.2, 2.6, modes))
    u = random.normal(size=(samples, inputs))
    x = [signal.lfilter([0, 1], [1, -pole], u @ random.normal(size=inputs)) for pole in poles]
    return poles, u, (np.transpose(x) @ (random.normal(size=(modes, outputs)) + 1j)).real


def test_channels_that_share_many_poles_get_one_state_space_block():
    random = np.random.default_rng(3)
    poles, u, y = modal_plant(random, 7, 1, 2, 3000)
    noisy = y + 0.02 * y.std(axis=0) * random.normal(size=y.shape)
    noisy[random.random(y.shape) < 0.02] = np.nan
    fit = identify({"linear": 7 + u[500:2000, 0]}, {"a b": 1e-6 * noisy[500:2000, 0], "c": noisy[500:2000, 1]})
    (block,) = (it for it in fit.model_.blocks.values() if isinstance(it, StateSpace))
    assert (fit.structure_, len(block.A), fit.model_.outputs) == ("state_space", 14, ("a b", "c"))
    assert np.abs(block.poles() - poles[:, np.newaxis]).min(axis=1).max() < 1e-3
    assert relative((fit.predict(7 + u) * [1e6, 1] - y)[2000:], y) < 0.01
    assert "14 states" in str(fit)


def test_orders_and_a_delay_may_be_given_and_a_long_delay_is_found():
    random = np.random.default_rng(4)
    u = random.normal(size=800)
    y = signal.lfilter([0] * 40 + [0.5, 0.2], [1, -1.2, 0.5], u) + 0.01 * random.normal(size=800)
    given = identify(u, y, "state_space", orders=2, delay=40)
    assert_allclose(np.poly(given.model_["linear"].A), [1, -1.2, 0.5], atol=0.01)
    for fit in given, identify(u, y, "state_space"):
        assert fit.structure_ == "state_space"
        assert relative((fit.predict(u) - y)[100:], y) < 0.02


def test_unrelated_signals_give_no_network():
    u, y = signal.lfilter([1], [1, -0.9], np.random.default_rng(5).normal(size=(2, 300)))
    with pytest.warns(UserWarning, match="does not depend on u"):
        assert not identify(u, y, "network").candidates_


def test_sizes_past_the_limits_are_refused():
    u = np.random.default_rng(6).normal(size=(100, 49))
    with pytest.raises(ValueError, match="the number of inputs and outputs"):
        identify(u[:, :40], u[:, 40:])
    with pytest.raises(ValueError, match="for a cascade"):
        identify(u[:, :9], u[:, 9:18], "wiener")
    with pytest.raises(ValueError, match="for complex records"):
        identify(u[:, 0] + 1j * u[:, 1], u[:, 2] + 1j, "network")
