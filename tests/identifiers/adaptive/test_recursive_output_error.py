"""Recursive Gauss-Newton from a given graph. The plants are simulated with SciPy."""

import pickle

import numpy as np
import pytest
from effort import on_seeds
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, Envelope, Offset, Polynomial, Sum, white
from blocktap.graphs import Follower, Graph, series, wiener
from blocktap.identifiers import LyapunovWiener, OutputError, RecursiveOutputError, Wilcoxon

NOISE = 0.02
U, FRESH = white(8000, seed=0), white(2000, seed=1)
GUESS = wiener(IIR([1, 0], [1, 0]), Polynomial([0, 1, 0, 0]))


def plant(u, b=(0.5, 0.3), pole=0.6, square=0.2):
    x = lfilter(b, [1, -pole], u)
    return x + square * x**2 - 0.05 * x**3


def noisy(y):
    return y + white(len(y), NOISE, seed=2, dtype=complex if np.iscomplexobj(y) else float)


def miss(fit, **changes):
    """The free-running error on fresh input, over the noise's standard deviation."""
    return np.sqrt(np.mean((fit.predict(FRESH) - plant(FRESH, **changes)) ** 2)) / NOISE


def test_one_pass_is_nearly_as_good_as_the_batch_fit():
    y = noisy(plant(U))
    assert miss(RecursiveOutputError(GUESS).fit(U, y)) < 1.5 * miss(OutputError(GUESS).fit(U, y)) < 0.1


def test_frozen_parameters_stay_and_free_ones_are_reported():
    start = wiener(IIR([0.5, 0], [1, 0]), Polynomial([0, 1, 0, 0]))
    fit = RecursiveOutputError(start, frozen=["linear.b[0]", "static.coefficients[0]"]).fit(U, noisy(plant(U)))
    assert fit.model_["linear"].b[0] == 0.5
    assert list(fit.parameters_)[:2] == ["linear.b[1]", "linear.a[1]"]
    assert_allclose(list(fit.parameters_.values()), [0.3, -0.6, 1, 0.2, -0.05], atol=0.003)


@pytest.mark.parametrize("change", [{"b": (0.2, -0.6)}, {"pole": -0.3}, {"square": -0.3}], ids=str)
@pytest.mark.parametrize("samples", [1, 3000], ids=["abrupt", "drift"])
@on_seeds(3, of=5)
def test_forgetting_tracks_either_block(change, samples, seed):
    u = white(8000, seed=10 + seed)
    share = np.clip((np.arange(8000) - 3000) / samples, 0, 1)
    y = noisy((1 - share) * plant(u) + share * plant(u, **change))
    assert (tracked := miss(RecursiveOutputError(GUESS, forgetting=0.99).fit(u, y), **change)) < 0.7
    assert miss(RecursiveOutputError(GUESS).fit(u, y), **change) > 3 * tracked


@pytest.mark.parametrize(
    "u",
    [
        np.r_[np.zeros(5000), U],
        np.r_[U, np.zeros(100_000)],
        np.r_[U, np.ones(100_000), U[:500]],
        np.r_[U, np.sin(0.2 * np.arange(100_000)), U[:1000]],
        np.r_[1e-6 * U, U],
    ],
    ids=["late start", "silence", "constant", "sine", "quiet start"],
)
@pytest.mark.filterwarnings("ignore:the graph explains nothing")
def test_poor_excitation_does_no_harm(u):
    assert miss(RecursiveOutputError(GUESS, forgetting=0.99).fit(u, noisy(plant(u)))) < 0.7


@pytest.mark.parametrize("size", [2, 1e6])
def test_outliers_gaps_and_a_stuck_sensor_do_no_harm(size):
    y, random = noisy(plant(U)), np.random.default_rng(3)
    y += (random.random(8000) < 0.05) * size * random.standard_normal(8000)
    y[random.random(8000) < 0.1] = y[3000:5000] = np.nan
    y[7000:7300] = 50
    assert miss(RecursiveOutputError(GUESS, forgetting=0.998).fit(U, y)) < 0.7


def test_units_do_not_matter():
    start = wiener(IIR([1e6, 0], [1, 0]), Polynomial([0, 1e6, 0, 0]))
    y = noisy(plant(U))
    scaled = RecursiveOutputError(start).fit(1e-6 * U, 1e6 * y).predict(1e-6 * FRESH) / 1e6
    assert_allclose(scaled, RecursiveOutputError(GUESS).fit(U, y).predict(FRESH), atol=0.2 * NOISE)


@pytest.mark.parametrize("pole", [0.995, 1])
def test_a_pole_slower_than_the_forgetting_is_found_and_stays_stable(pole):
    fit = RecursiveOutputError(GUESS, free="linear", forgetting=0.99).fit(U, noisy(lfilter([0.1], [1, -pole], U)))
    assert_allclose(list(fit.parameters_.values()), [0.1, 0, -pole], atol=0.005)
    assert abs(fit.model_["linear"].a[1]) < 1


def loop(b, a, cube):
    graph = Graph("u", "y").add("e", Sum("+-"), "u", "back").add("y", IIR(b, a), "e")
    return graph.add("back", Polynomial([0, 0, 0, cube]), "y")


@pytest.mark.thorough
def test_a_loop_is_fitted():
    u, y, e = 0.7 * U, np.zeros(8002), np.zeros(8002)
    for k in range(2, 8002):
        y[k] = 0.2 * e[k - 1] + 0.1 * e[k - 2] + 1.2 * y[k - 1] - 0.5 * y[k - 2]
        e[k] = u[k - 2] - 0.3 * y[k] ** 3
    fit = RecursiveOutputError(loop([0, 0.1, 0], [1, -0.5, 0], 0), free=["y", "back.coefficients[3]"])
    assert_allclose(list(fit.fit(u, noisy(y[2:])).parameters_.values()), [0.2, 0.1, -1.2, 0.5, 0.3], atol=0.01)


@pytest.mark.thorough
def test_a_complex_amplifier_is_tracked():
    def amplifier(u, gain):
        x = lfilter([1, 0.2 - 0.3j], 1, u)
        return x * (1 + gain * abs(x) ** 2)

    u, fresh = (white(samples, 0.5, seed=samples, dtype=complex) for samples in (6000, 1000))
    y = noisy(np.where(np.arange(6000) < 3000, amplifier(u, -0.1 + 0.1j), amplifier(u, -0.2 - 0.1j)))
    fit = RecursiveOutputError(wiener(FIR([1 + 0j, 0]), Envelope(Polynomial([1 + 0j, 0, 0]))), forgetting=0.995)
    for part, gain in ((slice(3000), -0.1 + 0.1j), (slice(3000, None), -0.2 - 0.1j)):
        assert np.std(fit.partial_fit(u[part], y[part]).predict(fresh) - amplifier(fresh, gain)) < 0.4 * NOISE


@pytest.mark.parametrize("identifier", [Wilcoxon(3), LyapunovWiener(2)], ids=repr)
def test_real_identifiers_refuse_complex_data_by_name(identifier):
    message = f"{type(identifier).__name__} is for real signals"
    graph = Graph("u", "y").add("y", FIR([1j]), "u").attach(identifier, "u", "y")
    for call in (identifier.fit, identifier.partial_fit, lambda u, y: graph.simulate(u)):
        with pytest.raises(ValueError, match=message):
            call(U, 1j * U)
    with pytest.raises(ValueError, match=message):
        identifier.fit(U, U).update(1j, 1.0)


@pytest.mark.thorough
def test_a_follower_and_a_history_agree_with_the_model_across_a_pickle():
    graph = Graph(["u", "y"], "copy").attach(RecursiveOutputError(GUESS).record_history(1000), "u", "y", "it")
    stream, y = graph.add("copy", Follower("it"), "u").stream(), noisy(plant(U))
    stream.push({"u": U[:3500], "y": y[:3500]})
    stream = pickle.loads(pickle.dumps(stream))
    assert_allclose(stream.push({"u": U[3500:], "y": y[3500:]})["copy"][-500:], plant(U)[-500:], atol=NOISE)
    whole = RecursiveOutputError(GUESS).fit(U, y).parameters_
    assert_allclose([stream.identifiers["it"].history_[name][-1] for name in whole], list(whole.values()), atol=1e-8)


def test_divergence_names_the_sample_and_changes_nothing():
    fit = RecursiveOutputError(GUESS).fit(U, noisy(plant(U)))
    before = fit.predict(FRESH)
    with pytest.raises(ValueError, match=r"diverged at sample 8\d\d\d: u jumps to a size of \S+ at sample 80\d\d"):
        fit.partial_fit(1e6 * U, U)
    assert_array_equal(fit.predict(FRESH), before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"graph": "weiner"}, "structure must be"),
        ({"graph": "wiener", "frozen": "linear2"}, "has no block 'linear2'"),
        ({"graph": FIR([1])}, "wrap a block in series"),
        ({"graph": Graph(["u", "v"], "u")}, "no block of the graph reads its input"),
        ({"graph": GUESS, "free": "statik"}, "no block or parameter 'statik'"),
        ({"graph": GUESS, "forgetting": 1.1}, "forgetting"),
    ],
)
def test_bad_settings_are_refused_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        RecursiveOutputError(**arguments)


@pytest.mark.thorough
@pytest.mark.parametrize(("gain", "level"), [(1e6, 0), (1, 1e4)])
def test_output_in_other_units_than_the_start(gain, level):
    start = series(linear=GUESS["linear"], static=GUESS["static"], level=Offset(0))
    fit = RecursiveOutputError(start, frozen="static.coefficients[0]").fit(U, gain * noisy(plant(U)) + level)
    assert np.std((fit.predict(FRESH) - level) / gain - plant(FRESH)) < 0.2 * NOISE
